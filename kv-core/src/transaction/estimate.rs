//! Size estimates, which need no snapshot and add no conflict.

use bytes::Bytes;

use super::validate::validate_range;
use crate::engine::Engine;
use crate::engine::reply::Reply;

pub(crate) fn estimate_size(engine: &dyn Engine, begin: &[u8], end: &[u8]) -> Reply<u64> {
    query_range(begin, end, |begin, end| engine.estimated_size(begin, end))
}

pub(crate) fn find_split_points(
    engine: &dyn Engine,
    begin: &[u8],
    end: &[u8],
    chunk_bytes: u64,
) -> Reply<Vec<Bytes>> {
    query_range(begin, end, |begin, end| engine.split_points(begin, end, chunk_bytes.max(1)))
}

/// Calls `query` only with a valid, non-empty range, as engines require.
fn query_range<T: Default>(
    begin: &[u8],
    end: &[u8],
    query: impl FnOnce(&[u8], &[u8]) -> Reply<T>,
) -> Reply<T> {
    match validate_range(begin, end) {
        Ok((begin, end)) if begin < end => query(begin, end),
        empty_or_invalid => empty_or_invalid.map(|_| T::default()).into(),
    }
}
