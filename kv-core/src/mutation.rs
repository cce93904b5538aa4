//! Writes, as a transaction hands them to an engine.

use crate::limits;
use crate::pairs::Pairs;

/// A commit's position in commit order: its version (8 bytes) and batch position (2), both
/// big-endian.
pub type Versionstamp = [u8; 10];

/// A stamped key or value without its last four bytes, and the stamp's offset that those hold, if
/// the stamp fits there.
pub(crate) fn split_stamp_offset(stamped: &[u8]) -> Option<(&[u8], usize)> {
    let (bytes, offset) = stamped.split_last_chunk()?;
    let offset = u32::from_le_bytes(*offset) as usize;
    (offset <= bytes.len().checked_sub(size_of::<Versionstamp>())?).then_some((bytes, offset))
}

/// A change to a value that needs no read, so that writers of one key do not conflict.
///
/// On a missing key each one stores its operand, except `CompareAndClear`. The numeric and bitwise
/// ones first cut or zero-extend the old value to the operand's length.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Atomic {
    /// Little-endian wrapping addition.
    Add,
    /// Bitwise and.
    BitAnd,
    /// Bitwise or.
    BitOr,
    /// Bitwise exclusive or.
    BitXor,
    /// The lesser, as unsigned little-endian numbers.
    Min,
    /// The greater, as unsigned little-endian numbers.
    Max,
    /// The lesser byte string.
    ByteMin,
    /// The greater byte string.
    ByteMax,
    /// Concatenation, or no change if the result would pass the value limit.
    AppendIfFits,
    /// Clears the key if its value equals the operand.
    CompareAndClear,
}

impl Atomic {
    /// The value after this operation; `None` is a missing key.
    pub fn apply(self, old: Option<&[u8]>, operand: &[u8]) -> Option<Vec<u8>> {
        let Some(old) = old else {
            return (self != Self::CompareAndClear).then(|| operand.to_vec());
        };
        let fitted = || (0..operand.len()).map(|i| old.get(i).copied().unwrap_or(0));
        let bytewise = |combine: &mut dyn FnMut(u8, u8) -> u8| {
            fitted().zip(operand).map(|(a, &b)| combine(a, b)).collect()
        };
        Some(match self {
            Self::Add => {
                let mut carry = false;
                bytewise(&mut |a, b| {
                    let sum;
                    (sum, carry) = a.carrying_add(b, carry);
                    sum
                })
            }
            Self::BitAnd => bytewise(&mut |a, b| a & b),
            Self::BitOr => bytewise(&mut |a, b| a | b),
            Self::BitXor => bytewise(&mut |a, b| a ^ b),
            Self::Min | Self::Max => {
                let old_is_less = fitted().rev().lt(operand.iter().copied().rev());
                if old_is_less == (self == Self::Min) {
                    fitted().collect()
                } else {
                    operand.to_vec()
                }
            }
            Self::ByteMin => old.min(operand).to_vec(),
            Self::ByteMax => old.max(operand).to_vec(),
            Self::AppendIfFits if old.len() + operand.len() > limits::VALUE_BYTES => old.to_vec(),
            Self::AppendIfFits => [old, operand].concat(),
            Self::CompareAndClear if old == operand => return None,
            Self::CompareAndClear => old.to_vec(),
        })
    }
}

/// What a [`Mutation`] does with its key and parameter.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    /// Stores the parameter under the key.
    Set,
    /// Removes the key. The parameter is empty.
    Clear,
    /// Removes the keys from the key up to, but excluding, the parameter.
    ClearRange,
    /// Combines the stored value with the parameter.
    Atomic(Atomic),
    /// `Set`, where the key ends in the 4-byte little-endian offset of ten bytes that the commit
    /// replaces with its [`Versionstamp`].
    SetStampedKey,
    /// Likewise, with the offset at the end of the value.
    SetStampedValue,
}

/// One write.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mutation<'a> {
    /// What to do.
    pub op: Op,
    /// The key, or the start of the range.
    pub key: &'a [u8],
    /// The value, the operand or the end of the range.
    pub param: &'a [u8],
}

/// A list of writes, to be applied in order.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Mutations {
    ops: Vec<Op>,
    arguments: Pairs,
}

impl Mutations {
    /// An empty list with capacity for `count` writes of `bytes` bytes in all.
    pub fn with_capacity(count: usize, bytes: usize) -> Self {
        Self { ops: Vec::with_capacity(count), arguments: Pairs::with_capacity(count, bytes) }
    }

    /// Appends a write.
    #[inline]
    pub fn push(&mut self, op: Op, key: &[u8], param: &[u8]) {
        self.push_joined(op, &[key], &[param]);
    }

    /// Appends a write whose key and parameter each come in pieces.
    #[inline]
    pub fn push_joined(&mut self, op: Op, key: &[&[u8]], param: &[&[u8]]) {
        self.ops.push(op);
        self.arguments.push_joined(key, param);
    }

    /// The writes in order.
    #[inline]
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = Mutation<'_>> + ExactSizeIterator {
        let writes = self.ops.iter().zip(self.arguments.iter());
        writes.map(|(&op, (key, param))| Mutation { op, key, param })
    }

    /// The number of writes.
    pub fn len(&self) -> usize {
        self.ops.len()
    }

    /// Whether there are no writes.
    pub fn is_empty(&self) -> bool {
        self.ops.is_empty()
    }

    /// The bytes in all keys and parameters together.
    pub fn byte_len(&self) -> usize {
        self.arguments.byte_len()
    }

    /// Removes all writes and keeps the memory.
    pub fn clear(&mut self) {
        self.ops.clear();
        self.arguments.clear();
    }
}
