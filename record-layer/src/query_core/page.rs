//! Reading a query one page at a time.

use super::continuation::{Continuation, Cursor, reject_cursor};
use super::execute::driver::{ScanLimits, ScanRow};
use super::logical::LogicalQuery;
use super::planner::Output;
use super::run::QueryRun;
use crate::context::ReadContext;
use crate::error::{Result, error};
use crate::limits;
use crate::metadata::table::Table;

/// Some results of a query.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
pub struct Page<T> {
    /// The results, in order.
    pub items: Vec<T>,
    /// Where the next page starts, or `None` at the end.
    pub next: Option<Cursor>,
}

/// The page after `cursor` of what `decode` makes of the rows. `None` from it rejects a row.
pub(crate) async fn read_page<I: Send>(
    context: &ReadContext,
    query: &LogicalQuery<'_>,
    (size, cursor): (usize, Option<&Cursor>),
    decode: impl Fn(&Table, ScanRow<'_>) -> Result<Option<I>> + Send + Sync,
) -> Result<Page<I>> {
    let table = context.schema.resolve_table(query.table)?;
    if size == 0 {
        return Err(error!(InvalidInput, "a page needs a size of at least 1"));
    }
    let from = cursor
        .map_or(Some(Continuation::default()), |cursor| cursor.decode(query))
        .ok_or_else(|| reject_cursor(table))?;
    // One result more than the page holds tells whether there is a next page.
    let limits = ScanLimits::for_rows(size.saturating_add(1)).bound_to_transaction();
    let run = QueryRun::prepare(context, query, &from, limits, Output::Values).await?;
    let seed = run.plan.get_cursor_fingerprint() ^ context.schema.store.uid;
    if cursor.is_some_and(|cursor| !cursor.has_checksum(seed)) {
        return Err(reject_cursor(table));
    }
    let (mut items, mut last_position, mut is_full) = (Vec::new(), Vec::new(), false);
    let mut visit = |row: ScanRow<'_>| {
        let Some(item) = decode(table, row)? else { return Ok(false) };
        is_full = items.len() == size;
        if !is_full {
            items.push(item);
            row.position.clone_into(&mut last_position);
        }
        Ok(true)
    };
    let mut next = run.visit_rows(&mut visit).await?;
    if is_full {
        let consumed_count = from.consumed_count.max(query.get_offset()).saturating_add(size);
        next = Some(run.continue_from(run.plan.get_boundary_past(&last_position), consumed_count));
    }
    let position_bytes =
        next.as_ref().map_or(0, |next| next.range.get_start(run.plan.is_reversed).len());
    if position_bytes > limits::SORT_KEY_BYTES {
        let limit = limits::SORT_KEY_BYTES;
        return Err(error!(
            TooLarge for table,
            "a {table} is ordered by {position_bytes} bytes, and a cursor holds at most {limit}; order by shorter fields"
        ));
    }
    Ok(Page { next: next.map(|next| Cursor::encode(&next, run.plan.is_reversed, seed)), items })
}
