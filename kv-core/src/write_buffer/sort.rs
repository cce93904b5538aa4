//! Sorting keys that share long prefixes.

use crate::keys::{common_prefix_len, load_prefix_u128};

/// What is sorted is this much of each key, and its index, as one number.
const PREFIX_BYTES: usize = size_of::<u128>() - size_of::<u32>();

/// The indexes below `len`, ordered by their keys.
///
/// Two fixed-size prefixes after the common one decide most comparisons, without following a
/// pointer.
pub(super) fn sort_indexes_by_key<'a>(
    len: usize,
    key: impl Fn(usize) -> &'a [u8],
) -> impl Iterator<Item = usize> {
    let shared =
        (0..len).map(&key).reduce(|prefix, other| &prefix[..common_prefix_len(prefix, other)]);
    let skip = shared.map_or(0, <[u8]>::len);
    let item = |index: usize, skip: usize| {
        let prefix = load_prefix_u128(key(index).get(skip..).unwrap_or_default());
        prefix >> u32::BITS << u32::BITS | index as u128
    };
    let index = |item: u128| item as u32 as usize;
    let is_tie = |a: &u128, b: &u128| (a ^ b) >> u32::BITS == 0;

    let mut order: Vec<_> = (0..len).map(|index| item(index, skip)).collect();
    order.sort_unstable();
    for ties in order.chunk_by_mut(is_tie).filter(|ties| ties.len() > 1) {
        ties.iter_mut().for_each(|tie| *tie = item(index(*tie), skip + PREFIX_BYTES));
        ties.sort_unstable();
        for ties in ties.chunk_by_mut(is_tie) {
            ties.sort_unstable_by_key(|&tie| key(index(tie)));
        }
    }
    order.into_iter().map(index)
}
