//! The interceptor that keeps all keys of a database under a prefix of another.

use std::borrow::Cow;
use std::sync::Arc;

use super::intercept::Interceptor;
use super::reply::Reply;
use super::{Batch, Commit, METADATA_VERSION_KEY, RangeRequest, Snapshot};
use crate::error::{Error, Result, code};
use crate::limits;
use crate::mutation::{Mutation, Mutations, Op, split_stamp_offset};
use crate::pairs::Pairs;

#[derive(Clone)]
pub(crate) struct KeyPrefix(pub Arc<[u8]>);

impl KeyPrefix {
    /// The prefix for `key`, which is empty for the metadata version and the bound after it.
    fn select_prefix(&self, key: &[u8]) -> &[u8] {
        if key.starts_with(METADATA_VERSION_KEY) { &[] } else { &self.0 }
    }

    fn map_ranges(&self, ranges: &Pairs) -> Pairs {
        let mut prefixed = Pairs::default();
        for (begin, end) in ranges.iter() {
            prefixed
                .push_joined(&[self.select_prefix(begin), begin], &[self.select_prefix(end), end]);
        }
        prefixed
    }

    fn map_mutations(&self, mutations: &Mutations) -> Result<Mutations> {
        let mut prefixed = Mutations::default();
        for Mutation { op, key, param } in mutations.iter() {
            let (prefix, limit) = (self.select_prefix(key), limits::KEY_BYTES);
            let key_len = prefix.len() + key.len();
            match op {
                Op::ClearRange => prefixed.push_joined(op, &[prefix, key], &[prefix, param]),
                Op::Clear if key_len > limit => {}
                _ if key_len > limit => {
                    let message = format!(
                        "a key of {key_len} bytes, with its database's prefix, exceeds the limit of {limit}"
                    );
                    return Err(Error::coded(code::KEY_TOO_LARGE, message));
                }
                Op::SetStampedKey if let Some((key, offset)) = split_stamp_offset(key) => {
                    let offset = ((prefix.len() + offset) as u32).to_le_bytes();
                    prefixed.push_joined(op, &[prefix, key, &offset], &[param]);
                }
                _ => prefixed.push_joined(op, &[prefix, key], &[param]),
            }
        }
        Ok(prefixed)
    }
}

impl Interceptor for KeyPrefix {
    const ALLOWS_SPECULATION: bool = true;

    fn map_key<'a>(&self, key: &'a [u8]) -> Cow<'a, [u8]> {
        [self.select_prefix(key), key].concat().into()
    }

    fn map_commit(&self, commit: Cow<'_, Commit>) -> Result<Commit> {
        Ok(Commit {
            snapshot: None,
            priority: commit.priority,
            mutations: self.map_mutations(&commit.mutations)?,
            read_conflicts: self.map_ranges(&commit.read_conflicts),
            write_conflicts: self.map_ranges(&commit.write_conflicts),
        })
    }

    fn map_commit_result<T>(&self, result: Result<T>) -> Result<T> {
        result.map_err(|error| {
            match error.conflicting_key().and_then(|key| key.strip_prefix(&*self.0)) {
                Some(key) => Error::conflict(Some(key)),
                None => error,
            }
        })
    }

    fn unmap_key<'a>(&self, key: &'a [u8]) -> &'a [u8] {
        &key[self.0.len()..]
    }

    fn read_range(&self, inner: &dyn Snapshot, request: RangeRequest<'_>) -> Reply<Batch> {
        let prefix_len = self.0.len();
        inner.range(request).map(move |batch| {
            let Batch { rows, more } = batch?;
            let rows = rows.iter().map(|(key, value)| (&key[prefix_len..], value)).collect();
            Ok(Batch { rows, more })
        })
    }
}
