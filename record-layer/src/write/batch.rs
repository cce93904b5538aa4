//! Saving or deleting many records as one operation, within one transaction.

use foldhash::HashSet;

use super::delete_graph::StoredRecord;
use super::save::OnConflict;
use crate::context::WriteContext;
use crate::error::{Result, error};
use crate::limits;
use crate::metadata::row::Row;
use crate::metadata::table::Table;
use crate::query_core::execute::driver::ScanLimits;
use crate::query_core::logical::LogicalQuery;
use crate::query_core::planner::Output;
use crate::query_core::run::{QueryRun, START};

/// More deletes than this would not fit a transaction.
const MAX_DELETED_RECORDS: usize = limits::TRANSACTION_BYTES / 16;

/// The rows of one operation, whose keys all differ.
pub(crate) struct RowSet<'t> {
    table: &'t Table,
    rows: Vec<Row>,
    on_conflict: OnConflict,
}

impl<'t> RowSet<'t> {
    /// Collects `rows`, and stops once they exceed a transaction. `on_conflict` also applies to a
    /// key that repeats among them.
    pub fn collect(
        table: &'t Table,
        rows: impl Iterator<Item = Result<Row>>,
        on_conflict: OnConflict,
    ) -> Result<Self> {
        let (mut collected, mut byte_count) = (Vec::new(), 0);
        for row in rows {
            let row = row?;
            byte_count += row.key.len() + row.value.len();
            collected.push(row);
            if byte_count > limits::TRANSACTION_BYTES {
                return Err(error!(
                    TooLarge for table,
                    "the first {} records of type {table} are {byte_count} bytes, and a transaction \
                     holds at most {}; store them with `Store::load`",
                    collected.len(),
                    limits::TRANSACTION_BYTES
                ));
            }
        }
        let mut keys = HashSet::with_capacity_and_hasher(collected.len(), Default::default());
        let mut is_last: Vec<bool> =
            collected.iter().rev().map(|row| keys.insert(&row.key[..])).collect();
        if on_conflict == OnConflict::Fail
            && let Some((row, _)) =
                collected.iter().rev().zip(&is_last).find(|(_, is_last)| !**is_last)
        {
            let record = table.describe(table.get_primary_key(&row.key));
            return Err(error!(AlreadyExists for table, "{record} is inserted twice"));
        }
        collected.retain(|_| is_last.pop() == Some(true));
        Ok(Self { table, rows: collected, on_conflict })
    }
}

impl WriteContext {
    pub(crate) async fn save_set(&self, set: RowSet<'_>) -> Result<()> {
        if set.rows.is_empty() {
            return Ok(());
        }
        self.save(set.table, &set.rows, set.on_conflict).await
    }

    /// Deletes the results of `query` as one operation, and returns their number.
    pub(crate) async fn remove_matches(&self, query: &LogicalQuery<'_>) -> Result<u64> {
        let table = self.schema.resolve_table(query.table)?;
        let _write_lock = self.acquire_write_lock(table, &[], &[]).await;
        let scan_limits = ScanLimits {
            byte_count: limits::CASCADE_BYTES,
            ..ScanLimits::for_rows(MAX_DELETED_RECORDS)
        };
        let run = QueryRun::prepare(self, query, &START, scan_limits, Output::Values).await?;
        let (rows, continuation) = run.read_rows().await?;
        if continuation.is_some() {
            return Err(error!(
                TooLarge for table,
                "the query yields over {} records of type {table}, which do not fit one \
                 transaction; use `Store::delete_all`",
                rows.len()
            ));
        }
        let records = Vec::from_iter(rows.into_shared().map(|(key, value)| StoredRecord {
            table,
            key,
            value,
        }));
        self.delete_with_cascades(&Vec::from_iter(&records)).await.map(|()| records.len() as u64)
    }
}
