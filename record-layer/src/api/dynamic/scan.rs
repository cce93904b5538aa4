//! Reading more than one transaction can: the results of a query, and the space that a type takes.

use std::sync::Arc;

use kv_core::Pairs;

use super::RecordType;
use super::query::Query;
use super::row_decoder::RowDecoder;
use crate::error::Result;
use crate::jobs::scan::RecordScan;
use crate::jobs::{JobContext, JobOptions};
use crate::query_core::logical::LogicalQuery;
use crate::storage::range_scan::RangeScan;
use crate::store::reader::LongReader;
use crate::types::value::Value;

/// The results of a [`Select`](super::Select) or a [`Query`] of any size, a [`Chunk`] at a time.
pub struct Scan {
    decoder: Arc<RowDecoder>,
    scan: RecordScan<'static>,
}

/// About a megabyte of the records of a [`Scan`].
pub struct Chunk {
    decoder: Arc<RowDecoder>,
    /// Each result's key and encoded fields.
    rows: Pairs,
}

impl Query {
    /// Starts to read all the results: from one snapshot on the embedded engine, and on a cluster in as
    /// many transactions as that takes, like [`Store::scan`](crate::Store::scan).
    pub async fn scan(self) -> Result<Scan> {
        let query = self.get_record_query()?.clone();
        Scan::start(query, RowDecoder::new(self.record_type)).await
    }
}

impl Scan {
    pub(super) async fn start(query: LogicalQuery<'static>, decoder: RowDecoder) -> Result<Self> {
        let store = decoder.record_type.store().context();
        let run = JobContext::new(store, &JobOptions::default(), "scan".into());
        let reader = LongReader::pin_if_supported(&run.store).await?;
        Ok(Self { scan: RecordScan::new(run, reader, query), decoder: Arc::new(decoder) })
    }

    /// Whether all the chunks are from one snapshot.
    pub fn is_snapshot(&self) -> bool {
        self.scan.reader.is_snapshot()
    }

    /// The next records, or `None` at the end.
    pub async fn next(&mut self) -> Result<Option<Chunk>> {
        let Some(batch) = self.scan.next_batch().await? else { return Ok(None) };
        let mut rows = Pairs::with_capacity(batch.rows.len(), batch.rows.byte_len());
        for (key, value) in batch.rows.iter() {
            rows.push(key, &self.decoder.get_fields(batch.get_table(), key, value)?);
        }
        Ok(Some(Chunk { decoder: self.decoder.clone(), rows }))
    }
}

debug_as_name!(Scan, Chunk);

impl Chunk {
    /// The records, which borrow their text from the chunk.
    pub fn records(&self) -> impl ExactSizeIterator<Item = Result<Value<'_>>> {
        self.rows.iter().map(|(key, fields)| self.decoder.decode_row(key, fields))
    }
}

/// The space that a type's records, or one of its indexes, take.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Usage {
    /// The index, or `None` for the records themselves.
    pub index: Option<String>,
    /// The number of records or entries.
    pub rows: u64,
    /// The bytes of their keys and values, before the engine packs them.
    pub bytes: u64,
}

impl RecordType {
    /// Measures the records and then each index, by reading all of them.
    pub async fn usage(&self) -> Result<Vec<Usage>> {
        let (reader, table) =
            (LongReader::pin_if_supported(self.store.context()).await?, self.table());
        let mut subspaces = vec![(None, &table.prefix, &table.segments_prefix)];
        for index in self.own_indexes() {
            subspaces.push((
                Some(index.definition.name.clone()),
                &index.prefix,
                &index.secondary_prefix,
            ));
        }
        let mut usage = Vec::new();
        for (index, prefix, secondary_prefix) in subspaces {
            let (rows, bytes) = measure_subspace(&reader, prefix).await?;
            usage.push(Usage {
                index,
                rows,
                bytes: bytes + measure_subspace(&reader, secondary_prefix).await?.1,
            });
        }
        // A type that was dropped with its store would otherwise seem empty.
        reader.get_schema().await.map(|_| usage)
    }
}

/// The number of keys under `prefix`, and their bytes with their values'.
async fn measure_subspace(reader: &LongReader, prefix: &[u8]) -> Result<(u64, u64)> {
    let (mut scan, mut row_count, mut byte_count) =
        (RangeScan::over_prefix(&reader.raw, prefix), 0, 0);
    while let Some(batch) = scan.read_next().await? {
        row_count += batch.rows.len() as u64;
        byte_count += batch.rows.byte_len() as u64;
    }
    Ok((row_count, byte_count))
}
