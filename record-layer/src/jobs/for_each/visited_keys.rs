//! The key sets that make a job visit each record once.
//!
//! A position alone cannot guarantee that, since records move along an index. So a job also stores
//! the keys that are *done*, and those *to revisit* because a handler changed a record other than
//! its own and may have moved it behind the scan.

use foldhash::HashSet;
use kv_core::{Mutations, Op, Pairs};

use crate::context::WriteContext;
use crate::error::Result;
use crate::keyspace;
use crate::metadata::table::Table;
use crate::query_core::outline::QueryOutline;
use crate::store::StoreContext;

/// The prefixes of a job's two key sets.
pub(super) struct VisitedKeys {
    pub all: Vec<u8>,
    done: Vec<u8>,
    pub to_revisit: Vec<u8>,
}

impl VisitedKeys {
    pub fn new(store: &StoreContext, name: &str) -> Self {
        let subspace = store.get_subspace();
        Self {
            all: subspace.get_visited_keys_prefix(name),
            done: subspace.get_visited_keys_prefix((name, 0)),
            to_revisit: subspace.get_visited_keys_prefix((name, 1)),
        }
    }

    /// For each of `records`, whether it is done. A record can only reappear through a write
    /// that conflicts with the scan, so these reads need no conflict of their own.
    pub async fn read_done_flags(
        &self,
        tx: &WriteContext,
        outline: &QueryOutline<'_>,
        records: &Pairs,
    ) -> Result<Vec<bool>> {
        let tx = tx.raw().snapshot();
        // In key order only inserted records are marked, and most handlers insert none.
        if !outline.can_records_move()
            && tx
                .range(&self.done, &keyspace::get_range_end(&self.done))
                .limit(1)
                .fetch()
                .await?
                .is_empty()
        {
            return Ok(vec![false; records.len()]);
        }
        let keys: Vec<_> =
            records.iter().map(|(key, _)| get_mark_key(&self.done, outline.table, key)).collect();
        let values = tx.get_many(&keys.iter().map(Vec::as_slice).collect::<Vec<_>>()).await?;
        Ok(values.iter().map(Option::is_some).collect())
    }

    /// Records what the handler of the record at `key` wrote, and adds the other keys to `stale`.
    pub fn record_writes(
        &self,
        tx: &WriteContext,
        outline: &QueryOutline<'_>,
        key: &[u8],
        stale: &mut HashSet<Vec<u8>>,
    ) -> Result<()> {
        let (mut out, can_move) = (Mutations::default(), outline.can_records_move());
        let get_done_key = |key| get_mark_key(&self.done, outline.table, key);
        if can_move {
            out.push(Op::Set, &get_done_key(key), &[]);
        }
        let written = tx.take_written();
        for written in &written {
            if written.is_appended {
                let mut mark = Mutations::default();
                mark.push(Op::Set, &get_done_key(&written.key), &[]);
                tx.defer_stamped(&mark)?;
            } else if stale.insert(written.key.clone()) && written.is_new {
                // Only a record's first write shows whether it existed before.
                out.push(Op::Set, &get_done_key(&written.key), &[]);
            } else if can_move {
                let mark = get_mark_key(&self.to_revisit, outline.table, &written.key);
                let primary_key = outline.table.get_primary_key(&written.key);
                let is_hashed = mark[self.to_revisit.len()..] != *primary_key;
                out.push(Op::Set, &mark, if is_hashed { primary_key } else { &[] });
            }
        }
        if out.is_empty() { Ok(()) } else { tx.apply(&out) }
    }
}

/// The key under `set` for the record at `key`.
fn get_mark_key(set: &[u8], table: &Table, key: &[u8]) -> Vec<u8> {
    // The mutation that stamps a key appends a 4-byte offset to it.
    let suffix_bytes = if table.has_stamp_key() { 4 } else { 0 };
    keyspace::derive_key(set, table.get_primary_key(key), suffix_bytes)
}
