//! A record's stored value: a format byte, the version of its shape, and its fields.

use std::borrow::Cow;

use super::table::Table;
use crate::codec::row::{Decoder, Encoder, MAX_SINGLE_BYTE_INTEGER};
use crate::codec::skip::RecordFields;
use crate::codec::transcode::Transcoder;
use crate::codec::unknown_fields::UnknownFieldMerger;
use crate::error::{Result, error, report_corruption};
use crate::field::Field;
use crate::limits;
use crate::types::scalar::Scalar;
use crate::types::stamp::Stamp;

const PLAIN: u8 = 1;

/// The format of an appended record. A commit can stamp a key or a value but not both, so the
/// version is followed by the offset in the fields where the key's stamp belongs.
const STAMPED: u8 = 2;

type Encoded<'a> = Cow<'a, [u8]>;

/// A record that is ready to be stored, in the version of this client.
#[derive(Clone)]
pub(crate) struct Row {
    pub key: Vec<u8>,
    pub value: Vec<u8>,
    fields_start: usize,
}

impl Row {
    pub fn fields(&self) -> &[u8] {
        &self.value[self.fields_start..]
    }
}

impl Table {
    /// The row whose fields `write` encodes.
    #[inline]
    pub fn row(&self, write: impl FnOnce(&mut Encoder) -> Result<()>) -> Result<Row> {
        let mut out = Encoder::with_capacity(256);
        out.put((PLAIN, self.version as u64));
        let fields_start = out.bytes.len();
        let row = write(&mut out).and_then(|()| self.attach_primary_key(out.bytes, fields_start));
        let row = row.map_err(|error| self.attach_names(error).context(self))?;
        check_size(&row.value).map_err(|error| self.add_record_context(&row.key, error))?;
        Ok(row)
    }

    fn attach_primary_key(&self, value: Vec<u8>, fields_start: usize) -> Result<Row> {
        let fields =
            RecordFields::split(self.shape(), Decoder::for_writing(&value[fields_start..]))?;
        let mut key = self.new_key();
        for column in &self.key {
            column.codec.pack(column.value(&fields)?, &mut key);
        }
        drop(fields);
        if key.len() > limits::KEY_BYTES {
            let (size, limit) = (key.len(), limits::KEY_BYTES);
            return Err(error!(TooLarge, "the key is {size} bytes, and the limit is {limit}"));
        }
        Ok(Row { key, value, fields_start })
    }

    /// Whether the last key field is a [`Stamp`], and not a struct that ends in one.
    pub fn has_stamp_key(&self) -> bool {
        self.key.last().is_some_and(|column| {
            column.codec.scalar() == Some(Scalar::Stamp) && column.spec.path.len() == 1
        })
    }

    /// The stamp at the end of the key of `row`, if the table has one.
    pub fn get_stamp(&self, row: &Row) -> Option<Stamp> {
        row.key.last_chunk().filter(|_| self.has_stamp_key()).copied().map(Stamp::from_bytes)
    }

    /// Rejects a row whose key ends in the default stamp, which stands for one not yet assigned.
    pub fn check_stamp(&self, row: &Row) -> Result<()> {
        if self.get_stamp(row) == Some(Stamp::default()) {
            return Err(error!(
                InvalidInput for self,
                "{self}: a record with the default stamp has no key yet; store it with `append`"
            ));
        }
        Ok(())
    }

    /// `row` with `stamp` in its last key field, in the format that takes the stamp from the key.
    pub fn stamped(&self, row: &Row, stamp: Stamp) -> Result<Row> {
        let fields = RecordFields::split(self.shape(), Decoder::new(row.fields()))?;
        let position = self.key.last().expect("a record has a key").field;
        let offset: usize = fields.spans[..position].iter().map(|span| span.len()).sum();
        let mut out = Encoder::with_capacity(row.value.len() + 4);
        out.put((STAMPED, self.version as u64, offset as u64));
        let fields_start = out.bytes.len();
        out.put_raw(row.fields());
        out.bytes[fields_start + offset..][..16].copy_from_slice(&stamp.to_bytes());
        self.attach_primary_key(out.bytes, fields_start)
    }

    /// A stored record as a `T`, which is this client's type.
    #[inline]
    pub fn decode<T: Field>(&self, key: &[u8], value: &[u8]) -> Result<T> {
        Decoder::decode_exact(&self.fields(key, value)?, T::decode)
            .map_err(|error| self.add_record_context(key, error))
    }

    /// A stored record's fields in this client's version.
    #[inline]
    pub fn fields<'a>(&self, key: &[u8], value: &'a [u8]) -> Result<Cow<'a, [u8]>> {
        self.fields_in(self.version, key, value)
    }

    /// A stored record's fields in the latest version, in which indexes are defined.
    #[inline]
    pub fn latest_fields<'a>(&self, key: &[u8], value: &'a [u8]) -> Result<Cow<'a, [u8]>> {
        self.fields_in(self.latest(), key, value)
    }

    #[inline]
    pub fn fields_in<'a>(
        &self,
        target_version: usize,
        key: &[u8],
        value: &'a [u8],
    ) -> Result<Cow<'a, [u8]>> {
        match value {
            [PLAIN, version @ ..=MAX_SINGLE_BYTE_INTEGER, fields @ ..]
                if usize::from(*version) == target_version =>
            {
                Ok(fields.into())
            }
            _ => self
                .unpack(target_version, key, value)
                .map_err(|error| self.add_record_context(key, error)),
        }
    }

    fn unpack<'a>(
        &self,
        target_version: usize,
        key: &[u8],
        value: &'a [u8],
    ) -> Result<Cow<'a, [u8]>> {
        let mut input = Decoder::new(value);
        let (format, version): (u8, usize) = input.take()?;
        let fields: Cow<[u8]> = match format {
            PLAIN => input.rest.into(),
            STAMPED => {
                let offset: usize = input.take()?;
                let mut fields = input.rest.to_vec();
                let stamp_bytes = fields.get_mut(offset..).and_then(<[u8]>::first_chunk_mut::<16>);
                let (stamp_bytes, stamp) = stamp_bytes.zip(key.last_chunk()).ok_or_else(|| {
                    report_corruption(format_args!("the stamp offset {offset} is out of bounds"))
                })?;
                *stamp_bytes = *stamp;
                fields.into()
            }
            _ => return Err(report_corruption(format_args!("format {format} is unknown"))),
        };
        if version == target_version {
            Ok(fields)
        } else {
            self.convert(version, target_version, &fields).map(Cow::Owned)
        }
    }

    fn convert(&self, from: usize, to: usize, fields: &[u8]) -> Result<Vec<u8>> {
        let versions = &self.definition.versions;
        let transcoders = self
            .transcoders
            .get(from)
            .ok_or_else(|| report_corruption(format_args!("the row version {from} is unknown")))?;
        transcoders[usize::from(to == self.version)]
            .get_or_init(|| Transcoder::new(versions, from, to))
            .convert(versions, fields)
    }

    /// What to store in place of `old`, and its fields in the latest version, as `old`'s are.
    ///
    /// An older client's row stays in its own version unless there is an unknown field to preserve.
    pub fn prepare_update<'a>(
        &self,
        row: &'a Row,
        old: Option<&[u8]>,
    ) -> Result<(Encoded<'a>, Encoded<'a>)> {
        self.check_constraints_enforced()?;
        let (own, latest) = (self.version, self.latest());
        if own == latest {
            return Ok((row.value[..].into(), row.fields().into()));
        }
        let upgraded = self.convert(own, latest, row.fields())?;
        let is_lossless_round_trip = |old: &[u8]| {
            let seen =
                self.convert(latest, own, old).and_then(|seen| self.convert(own, latest, &seen));
            seen.is_ok_and(|seen| seen == old)
        };
        let merged = match old {
            Some(old) if !is_lossless_round_trip(old) => {
                UnknownFieldMerger::new(self.shape(), self.definition.latest())
                    .merge_unknown_fields(&upgraded, old)?
            }
            _ => upgraded.clone(),
        };
        if merged == upgraded {
            return Ok((row.value[..].into(), upgraded.into()));
        }
        if self.convert(latest, own, &merged)? != row.fields() {
            return Err(error!(
                SchemaMismatch,
                "the record has a value in a field that a newer client retired"
            ));
        }
        let value = self.encode_latest_row(&merged);
        check_size(&value)?;
        Ok((value.into(), merged.into()))
    }

    /// The stored value of a record whose `fields` are in the latest version.
    pub fn encode_latest_row(&self, fields: &[u8]) -> Vec<u8> {
        let mut out = Encoder::default();
        out.put((PLAIN, self.latest() as u64));
        out.put_raw(fields);
        out.bytes
    }
}

/// The transaction's own limit is not enough, since it counts only the parts that change.
#[inline]
fn check_size(value: &[u8]) -> Result<()> {
    let (size, limit) = (value.len(), limits::TRANSACTION_BYTES);
    if size > limit {
        return Err(error!(
            TooLarge,
            "the record is {size} bytes, and a transaction holds at most {limit}"
        ));
    }
    Ok(())
}
