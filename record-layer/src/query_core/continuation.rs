//! Where the reading of a query resumes, and the cursor that hands that to a client.
//!
//! A cursor is a checksum of eight bytes, the number of matches so far, for a planned query its
//! order, and a boundary. The checksum covers the store and the query too, so one test rejects both a
//! corrupt cursor and another query's. It is no secret: safety comes from the boundary only ever
//! narrowing the query.

use std::fmt;
use std::str::FromStr;

use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::logical::{LogicalQuery, QuerySource};
use super::plan::OrderId;
use crate::codec::row::{Decoder, Encoder};
use crate::error::{Error, Result, error};
use crate::limits;
use crate::metadata::table::Table;
use crate::storage::key_range::KeyRange;

/// The default is the start.
#[derive(Clone, Default)]
pub(crate) struct Continuation {
    /// The order that a planned query has had so far.
    pub order: Option<OrderId>,
    /// The positions that remain.
    pub range: KeyRange,
    /// The matches so far, those of the offset included.
    pub consumed_count: usize,
}

/// A position in the results of one query. It prints and parses as URL-safe text.
///
/// Another store or another query rejects it, and it never reaches a record that the query which it
/// is given to excludes. It is not encrypted: it holds the key of the last record that was read, and
/// the values by which the results are ordered.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Cursor(Vec<u8>);

const CHECKSUM_BYTES: usize = 8;

impl Cursor {
    pub(super) fn encode(continuation: &Continuation, is_reversed: bool, seed: u64) -> Self {
        let mut body = Encoder::default();
        body.put(continuation.consumed_count);
        match continuation.order {
            None => {}
            Some(OrderId::Requested) => body.put((is_reversed, 0_u8)),
            Some(OrderId::PrimaryKey { .. }) => body.put((is_reversed, 1_u8)),
            Some(OrderId::Index { definition_hash, first_column, .. }) => {
                body.put((is_reversed, 2_u8, definition_hash, first_column))
            }
        }
        body.put_raw(continuation.range.get_start(is_reversed));
        Self([&xxh3_64_with_seed(&body.bytes, seed).to_le_bytes(), &body.bytes[..]].concat())
    }

    /// What the cursor says about `query`, which [`Self::has_checksum`] has yet to confirm.
    pub(super) fn decode(&self, query: &LogicalQuery<'_>) -> Option<Continuation> {
        let mut input = Decoder::new(&self.0[CHECKSUM_BYTES..]);
        let consumed_count = input.take().ok()?;
        let (order, is_reversed) = match query.source {
            QuerySource::Indexes { is_reversed, .. } => (None, is_reversed),
            _ => match input.take::<(bool, u8)>().ok()? {
                (is_reversed, 0) => (Some(OrderId::Requested), is_reversed),
                (is_reversed, 1) => (Some(OrderId::PrimaryKey { is_reversed }), is_reversed),
                (is_reversed, 2) => {
                    let (definition_hash, first_column) = input.take().ok()?;
                    (
                        Some(OrderId::Index { definition_hash, first_column, is_reversed }),
                        is_reversed,
                    )
                }
                _ => return None,
            },
        };
        Some(Continuation {
            order,
            range: KeyRange::default().resume_from(input.rest.to_vec(), is_reversed),
            consumed_count,
        })
    }

    pub(super) fn has_checksum(&self, seed: u64) -> bool {
        let (checksum, body) = self.0.split_at(CHECKSUM_BYTES);
        *checksum == xxh3_64_with_seed(body, seed).to_le_bytes()
    }
}

#[cold]
pub(super) fn reject_cursor(table: &Table) -> Error {
    error!(
        InvalidCursor for table,
        "the cursor is damaged, or belongs to another store, index, direction, order or set of fixed columns and filters than this query of {table}"
    )
}

impl fmt::Display for Cursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&base64::Engine::encode(&BASE64_URL_SAFE_NO_PAD, &self.0))
    }
}

impl fmt::Debug for Cursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Cursor({self})")
    }
}

impl FromStr for Cursor {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        if text.len() > 2 * limits::SORT_KEY_BYTES {
            return Err(error!(
                InvalidCursor,
                "a text of {} bytes is too long to be a cursor",
                text.len()
            ));
        }
        match base64::Engine::decode(&BASE64_URL_SAFE_NO_PAD, text) {
            Ok(bytes) if bytes.len() > CHECKSUM_BYTES => Ok(Self(bytes)),
            Ok(_) => Err(error!(InvalidCursor, "{text:?} is too short to be a cursor")),
            Err(cause) => Err(error!(InvalidCursor, "the text is not a cursor: {cause}")),
        }
    }
}

serde_as_text!(Cursor);
