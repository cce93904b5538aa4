//! Counting the rows of ranges on demand. Nothing is stored, so writers share no key for it.

use futures_util::future::try_join_all;
use kv_core::RangeRequest;

use crate::error::Result;
use crate::metadata::table::Table;
use crate::query_core::index_ranges::{IndexRanges, RangeBound};

/// Of more ranges than this, evenly spaced ones stand for all.
const MAX_SAMPLED_RANGES: usize = 16;
const MIN_ROWS_PER_RANGE: usize = 16;
const SAMPLE_BYTES: usize = 64 << 10;

/// How far ranges are read.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum SampleDepth {
    Shallow,
    Deep,
    /// Like `Deep`, and then the engine's estimate of the bytes stands for the rest.
    Extrapolated,
}

impl SampleDepth {
    pub fn deepen(self) -> Option<Self> {
        match self {
            Self::Shallow => Some(Self::Deep),
            Self::Deep => Some(Self::Extrapolated),
            Self::Extrapolated => None,
        }
    }

    fn get_row_limit(self) -> usize {
        match self {
            Self::Shallow => 64,
            Self::Deep | Self::Extrapolated => 1024,
        }
    }
}

#[derive(Clone, Copy, Default)]
pub(super) struct RowCount {
    pub rows: f64,
    /// If not, `rows` is a lower bound.
    pub is_final: bool,
}

impl std::iter::Sum for RowCount {
    fn sum<I: Iterator<Item = Self>>(counts: I) -> Self {
        let add = |sum: Self, count: Self| Self {
            rows: sum.rows + count.rows,
            is_final: sum.is_final && count.is_final,
        };
        counts.fold(Self { rows: 0.0, is_final: true }, add)
    }
}

pub(super) async fn count_rows(
    tx: &kv_core::ReadTx,
    ranges: &IndexRanges<'_>,
    depth: SampleDepth,
) -> Result<RowCount> {
    let range_count = ranges.get_range_count();
    if ranges.are_points || range_count == 0 {
        return Ok(RowCount { rows: range_count as f64, is_final: true });
    }
    let sampled_count = range_count.min(MAX_SAMPLED_RANGES);
    let row_limit = (depth.get_row_limit() / sampled_count).max(MIN_ROWS_PER_RANGE);
    let mut samples = Vec::with_capacity(sampled_count);
    for sample in 0..sampled_count {
        samples.push(count_range(
            tx,
            ranges.get_range(sample * range_count / sampled_count),
            row_limit,
            depth,
        ));
    }
    let count: RowCount = try_join_all(samples).await?.into_iter().sum();
    Ok(RowCount { rows: count.rows * range_count as f64 / sampled_count as f64, ..count })
}

async fn count_range(
    tx: &kv_core::ReadTx,
    (begin, end): (RangeBound, RangeBound),
    limit: usize,
    depth: SampleDepth,
) -> Result<RowCount> {
    let batch = tx
        .batch(RangeRequest {
            begin: &begin,
            end: &end,
            reverse: false,
            limit,
            target_bytes: SAMPLE_BYTES,
        })
        .await?;
    let rows = batch.rows.len() as f64;
    if !batch.more || depth != SampleDepth::Extrapolated {
        return Ok(RowCount { rows, is_final: !batch.more });
    }
    let row_bytes = batch.rows.byte_len() as f64 / rows;
    Ok(RowCount {
        rows: rows.max(tx.estimate_size(&begin, &end).await? as f64 / row_bytes),
        is_final: true,
    })
}

/// About how many records `table` has.
pub(super) async fn estimate_table(tx: &kv_core::ReadTx, table: &Table) -> Result<f64> {
    let now = tx.env().clock().now();
    if let Some(row_count) = table.plan_cache.get_row_count(now) {
        return Ok(row_count);
    }
    let RowCount { rows, .. } =
        count_rows(tx, &IndexRanges::new(table, None), SampleDepth::Extrapolated).await?;
    // A small table is cheap to count again, and can grow many times over in a moment.
    if rows > SampleDepth::Extrapolated.get_row_limit() as f64 {
        table.plan_cache.set_row_count(rows, now);
    }
    Ok(rows)
}
