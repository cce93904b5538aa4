//! Loading a segment: the rows from one that violates a constraint until all violations are resolved.
//!
//! Nothing is written until the segment is known to be valid. Its rows are then stored after those
//! that they depend on, with each cycle in one transaction.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::constraints::{ConstraintReader, hash_constraints};
use super::detach::detach_row;
use super::graph::{Component, DependencyGraph};
use super::{Input, Loader, Phase, save_rows};
use crate::error::{Error, ErrorKind, Result, error};
use crate::jobs::batch::BatchCommitter;
use crate::limits;
use crate::metadata::row::Row;
use crate::metadata::table::Table;
use crate::storage::batch_size::BATCH_BYTE_LIMIT;
use crate::storage::spill::SpillVec;

/// Memory for the graph of a segment, and for its rows. The excess goes to temporary files.
const GRAPH_MEMORY_BYTES: usize = 64 << 20;
const ROW_MEMORY_BYTES: usize = 8 << 20;

/// The rows of a segment, by index.
struct RowBuffer<'a> {
    table: &'a Table,
    fields: SpillVec<u8>,
    /// The start and end of each row in `fields`.
    ranges: SpillVec<[u64; 2]>,
}

impl<'a> RowBuffer<'a> {
    fn new(table: &'a Table) -> Self {
        let (fields, ranges) =
            (SpillVec::new(ROW_MEMORY_BYTES), SpillVec::new(ROW_MEMORY_BYTES / 4));
        Self { table, fields, ranges }
    }

    fn push(&mut self, row: &Row) -> Result<()> {
        let start = self.fields.len();
        self.fields.extend(row.fields())?;
        self.ranges.push(&[start, self.fields.len()])
    }

    fn get(&mut self, row_index: u64) -> Result<Row> {
        let [start, end] = self.ranges.get(row_index)?;
        let fields = self.fields.get_range(start..end)?;
        self.table.row(|out| {
            out.put_raw(&fields);
            Ok(())
        })
    }
}

struct Segment<'a> {
    loader: Loader<'a>,
    rows: RowBuffer<'a>,
    graph: DependencyGraph,
    /// The length of the longest prefix of `rows` that satisfies the constraints.
    valid_length: u64,
}

/// Loads the next segment of `input`, or else its longest valid prefix and fails.
pub(super) async fn load_segment(loader: Loader<'_>, input: &mut Input<'_>) -> Result<()> {
    let (store, max_rows) = (&loader.job.store, loader.job.get_max_batch_size());
    let schema = store.read_schema().await?;
    let table = schema.resolve_table(loader.table)?;
    let reader = ConstraintReader { store, schema: &schema, table };
    let mut segment = Segment {
        loader,
        rows: RowBuffer::new(table),
        graph: DependencyGraph::new(GRAPH_MEMORY_BYTES),
        valid_length: 0,
    };
    loop {
        loader.job.check_cancelled()?;
        let batch = input.take_batch(max_rows);
        for (row, constraints) in batch.iter().zip(reader.read_constraints(&batch).await?) {
            match constraints {
                Ok(constraints) => {
                    segment.graph.add_row(&hash_constraints(row, &constraints)).await?
                }
                Err(error) => {
                    input.fail(error);
                    break;
                }
            }
            segment.rows.push(row)?;
            if segment.graph.is_valid() {
                segment.valid_length = segment.graph.get_row_count();
            }
        }
        if segment.graph.is_valid() {
            return segment.commit().await;
        } else if input.is_exhausted() {
            break;
        }
    }
    let Segment { mut rows, graph, valid_length, .. } = segment;
    let error = match input.take_error() {
        Some(error) => {
            drop(graph);
            error
        }
        None => {
            let (row_index, violations) = graph.find_violations().await?;
            let row = rows.get(row_index)?;
            reader.describe_violation(&row, &violations, |index| rows.get(index)).await?
        }
    };
    loader.load_rows(&mut (0..valid_length).map(|index| rows.get(index))).await?;
    Err(error)
}

impl Segment<'_> {
    async fn commit(mut self) -> Result<()> {
        let (mut next, mut prefix_length) = (self.graph.find_next_component().await?, 0);
        let max_rows = self.loader.job.get_max_batch_size() as u64;
        while let Some(first) = next {
            let (mut row_count, mut byte_count) = (first.get_row_count(), first.byte_count);
            let mut batch = vec![first];
            loop {
                next = self.graph.find_next_component().await?;
                let Some(component) = next.take_if(|component| {
                    row_count += component.get_row_count();
                    byte_count += component.byte_count;
                    row_count <= max_rows && byte_count <= BATCH_BYTE_LIMIT as u64
                }) else {
                    break;
                };
                batch.push(component);
            }
            let (mut remaining, mut committer) =
                (&batch[..], BatchCommitter::with_initial_size(self.loader.job, batch.len()));
            while !remaining.is_empty() {
                let count = self.commit_components(&mut committer, remaining).await?;
                let committed_length = remaining[count - 1].prefix_length;
                self.loader.committed_count.fetch_add(committed_length - prefix_length, Relaxed);
                (remaining, prefix_length) = (&remaining[count..], committed_length);
            }
        }
        let row_count = self.graph.get_row_count();
        self.loader.committed_count.fetch_add(row_count - prefix_length, Relaxed);
        let superseded_count = row_count - self.graph.get_member_count();
        if superseded_count > 0 {
            self.loader.report_progress(superseded_count).await;
        }
        Ok(())
    }

    /// Commits one or more leading `components`, and returns their number.
    async fn commit_components(
        &mut self,
        committer: &mut BatchCommitter<'_>,
        components: &[Component],
    ) -> Result<usize> {
        let (first, table) = (&components[0], self.loader.table);
        if first.is_oversized() {
            let (size, limit) = (first.byte_count, limits::TRANSACTION_BYTES);
            let error = error!(TooLarge, "about {size} bytes exceed the limit of {limit}");
            return self.load_large_cycle(first, error).await.map(|()| 1);
        }
        let result = committer.commit(|tx, batch_limits| {
            let count = batch_limits.record_count.min(components.len());
            let positions = first.members.start..components[count - 1].members.end;
            let rows: Result<Vec<_>> =
                positions.map(|position| self.get_member(position)).collect();
            async move {
                let rows = rows?;
                save_rows(&tx, table, &rows).await.map(|()| (count, rows.len() as u64))
            }
        });
        match result.await {
            Ok((count, row_count)) => {
                self.loader.report_progress(row_count).await;
                Ok(count)
            }
            Err(error)
                if first.get_row_count() > 1
                    && matches!(error.kind(), ErrorKind::TooLarge | ErrorKind::TooOld) =>
            {
                self.load_large_cycle(first, error).await.map(|()| 1)
            }
            Err(error) => Err(error),
        }
    }

    fn get_member(&mut self, position: u64) -> Result<Row> {
        self.rows.get(self.graph.get_member(position)?)
    }

    /// Loads a component that `error` kept out of one transaction: first without the references
    /// that form its cycles, and then complete. A unique value has no such placeholder.
    async fn load_large_cycle(&mut self, component: &Component, error: Error) -> Result<()> {
        let (table, phase) = (self.rows.table, self.loader.phase);
        let first_row = self.get_member(component.members.end - 1)?;
        let error = error.context(format_args!(
            "{} is in a cycle of {} records that must be written in one transaction",
            table.describe(table.get_primary_key(&first_row.key)),
            component.get_row_count(),
        ));
        if !component.has_missing_target || phase != Phase::Input {
            return Err(error);
        }
        let committed_count = &AtomicU64::new(0);
        let loader = Loader { committed_count, phase: Phase::Detached, ..self.loader };
        let mut detached_rows = component.members.clone().map(|position| {
            let row_index = self.graph.get_member(position)?;
            let row = self.rows.get(row_index)?;
            if !self.graph.has_missing_target(row_index)? {
                return Ok(row);
            }
            // A reference that is part of the key cannot be detached.
            let detached = detach_row(table, &row)?;
            if detached.key == row.key { Ok(detached) } else { Err(error.clone()) }
        });
        loader.load_rows(&mut detached_rows).await?;
        let mut rows = component.members.clone().map(|position| self.get_member(position));
        Loader { phase: Phase::Reattached, ..loader }.load_rows(&mut rows).await
    }
}
