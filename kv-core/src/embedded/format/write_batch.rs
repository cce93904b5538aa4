//! Plain writes, as the WAL stores them and the memtable applies them.
//!
//! Atomic operations and versionstamps are resolved first, so no later stage handles them.

use std::borrow::Cow;
use std::collections::BTreeMap;

use bytes::Bytes;

use super::coding::{Reader, put_length_prefixed};
use crate::error::{Error, Result, code};
use crate::limits;
use crate::mutation::{Mutation, Mutations, Op, Versionstamp, split_stamp_offset};

/// The maximum total size of the results of one commit's atomic operations.
const MAX_ATOMIC_RESULT_BYTES: usize = 10 * limits::TRANSACTION_BYTES;

/// One change, which takes one version.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Write<'a> {
    /// Sets a key, or with `None` clears it.
    Put(&'a [u8], Option<&'a [u8]>),
    /// Clears a range that is not empty.
    ClearRange(&'a [u8], &'a [u8]),
    /// Consumes a version, so that a commit without effect still has its own.
    NoOp,
}

impl<'a> Write<'a> {
    #[inline]
    fn encode(self, out: &mut Vec<u8>) {
        let (tag, fields) = match self {
            Self::NoOp => (0, [None, None]),
            Self::Put(key, None) => (1, [Some(key), None]),
            Self::Put(key, value) => (2, [Some(key), value]),
            Self::ClearRange(begin, end) => (3, [Some(begin), Some(end)]),
        };
        out.push(tag);
        fields.into_iter().flatten().for_each(|field| put_length_prefixed(out, field));
    }

    #[inline]
    fn decode(input: &mut Reader<'a>) -> Option<Self> {
        let tag = *input.0.split_off_first()?;
        let mut field = |limit| input.read_length_prefixed().filter(|bytes| bytes.len() <= limit);
        match tag {
            0 => Some(Self::NoOp),
            1 => Some(Self::Put(field(limits::KEY_BYTES)?, None)),
            2 => Some(Self::Put(field(limits::KEY_BYTES)?, Some(field(limits::VALUE_BYTES)?))),
            3 => {
                let (begin, end) = (input.read_length_prefixed()?, input.read_length_prefixed()?);
                (begin < end).then_some(Self::ClearRange(begin, end))
            }
            _ => None,
        }
    }

    /// Whether this write changes `key`.
    #[inline]
    pub fn touches(self, key: &[u8]) -> bool {
        match self {
            Self::Put(written, _) => written == key,
            Self::ClearRange(begin, end) => (begin..end).contains(&key),
            Self::NoOp => false,
        }
    }
}

/// The writes in `bytes`, up to the first that is malformed.
pub fn decode(bytes: &[u8]) -> impl Iterator<Item = Write<'_>> {
    let mut input = Reader(bytes);
    std::iter::from_fn(move || Write::decode(&mut input))
}

/// How many writes `bytes` holds, or `None` if any is malformed.
pub fn count_writes(bytes: &[u8]) -> Option<u64> {
    let (mut input, mut count) = (Reader(bytes), 0);
    while !input.0.is_empty() {
        Write::decode(&mut input)?;
        count += 1;
    }
    Some(count)
}

/// Appends the writes of a commit that follows `version`, and returns its stamp.
///
/// `read` gives the value of a key before the commit. After an error, `out` ends in a part of it.
pub fn resolve(
    mutations: &Mutations,
    version: u64,
    read: impl Fn(&[u8]) -> Result<Option<Bytes>>,
    out: &mut Vec<u8>,
) -> Result<Versionstamp> {
    let mut stamp = Versionstamp::default();
    stamp[..8].copy_from_slice(&(version + mutations.len().max(1) as u64).to_be_bytes());
    if mutations.is_empty() {
        Write::NoOp.encode(out);
    }

    // The values that earlier mutations of this commit gave to the keys of its atomic operations.
    let atomics = mutations.iter().filter(|mutation| matches!(mutation.op, Op::Atomic(_)));
    let mut changed: BTreeMap<&[u8], Option<Option<Bytes>>> =
        atomics.map(|mutation| (mutation.key, None)).collect();
    let mut atomic_bytes = 0;

    for Mutation { op, key, param } in mutations.iter() {
        let (mut key, mut value) = (Cow::Borrowed(key), Some(Cow::Borrowed(param)));
        match op {
            Op::Set => {}
            Op::SetStampedKey => key = fill_versionstamp(&key, stamp)?.into(),
            Op::SetStampedValue => value = Some(fill_versionstamp(param, stamp)?.into()),
            Op::Clear if key.len() <= limits::KEY_BYTES => value = None,
            Op::ClearRange if *key < *param => {
                let range = (std::ops::Bound::Included(&*key), std::ops::Bound::Excluded(param));
                changed.range_mut::<[u8], _>(range).for_each(|(_, state)| *state = Some(None));
                Write::ClearRange(&key, param).encode(out);
                continue;
            }
            Op::Clear | Op::ClearRange => {
                Write::NoOp.encode(out);
                continue;
            }
            Op::Atomic(atomic) => {
                let old = changed[&*key].clone().map_or_else(|| read(&key), Ok)?;
                value = atomic.apply(old.as_deref(), param).map(Cow::Owned);
                atomic_bytes += value.as_ref().map_or(0, |value| value.len());
            }
        }
        let value = value.as_deref();
        check_limits(&key, value.unwrap_or_default(), atomic_bytes)?;
        if let Some(state) = changed.get_mut(&*key) {
            *state = Some(value.map(Bytes::copy_from_slice));
        }
        Write::Put(&key, value).encode(out);
    }
    Ok(stamp)
}

#[inline]
fn check_limits(key: &[u8], value: &[u8], atomic_bytes: usize) -> Result<()> {
    let (code, subject, size, limit) = if key.len() > limits::KEY_BYTES {
        (code::KEY_TOO_LARGE, "a key", key.len(), limits::KEY_BYTES)
    } else if value.len() > limits::VALUE_BYTES {
        (code::VALUE_TOO_LARGE, "a value", value.len(), limits::VALUE_BYTES)
    } else if atomic_bytes > MAX_ATOMIC_RESULT_BYTES {
        (
            code::TRANSACTION_TOO_LARGE,
            "an output of atomic operations",
            atomic_bytes,
            MAX_ATOMIC_RESULT_BYTES,
        )
    } else {
        return Ok(());
    };
    Err(Error::coded(code, format!("{subject} of {size} bytes exceeds the limit of {limit}")))
}

/// Puts `stamp` at the offset that ends `bytes`, and removes that offset.
fn fill_versionstamp(bytes: &[u8], stamp: Versionstamp) -> Result<Vec<u8>> {
    let filled = split_stamp_offset(bytes).and_then(|(bytes, offset)| {
        let mut bytes = bytes.to_vec();
        *bytes.get_mut(offset..)?.first_chunk_mut()? = stamp;
        Some(bytes)
    });
    let message = "the versionstamp does not fit at its offset";
    filled.ok_or_else(|| Error::coded(code::CLIENT_INVALID_OPERATION, message))
}
