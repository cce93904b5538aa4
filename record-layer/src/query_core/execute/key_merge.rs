//! `and` and `or`: merges of index ranges that are each in key order.
//!
//! The tree is asked for its first key from some boundary on. It answers from what its leaves hold, or
//! says from where it does not know; the leaves that it lacks are then read, all at once. An `and`
//! sends each operand ahead to where the others are, which is what skips. Where one operand has
//! many entries between the keys of another, it looks those keys up instead of reading on.

use std::collections::binary_heap::PeekMut;
use std::collections::{BinaryHeap, VecDeque};
use std::ops::Range;

use futures_util::future::{BoxFuture, try_join_all};
use kv_core::{Pairs, RangeRequest};

use super::batch::RowBatch;
use super::filter::passes_filters;
use super::merge_key::MergeKey;
use super::{BATCH_BYTES, MAX_BATCH_ROWS, Operator, OperatorContext};
use crate::error::Result;
use crate::keyspace;
use crate::metadata::table::Table;
use crate::query_core::index_ranges::IndexRanges;
use crate::query_core::logical::RowFilter;
use crate::query_core::plan::KeySet;
use crate::storage::key_range::KeyRange;

/// How much is read for one batch before it is handed on, however few keys it has.
const BATCH_COST: usize = 4096;

/// A lookup costs about as much as reading this many entries in a row.
const LOOKUP_COST: usize = 4;
/// For fewer keys than this, a seek does as well, and may skip further.
const MIN_LOOKUP_COUNT: usize = 4;

/// Listing visits every leaf, so with more of them seeking is quicker.
const MAX_LISTED_LEAVES: usize = 32;

/// No key of a node lies before `boundary`.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Head {
    boundary: MergeKey,
    /// Unless a key is at the boundary, the round of reading in which that was found to be unknown.
    unknown_in: Option<usize>,
}

enum MergeNode {
    Leaf(usize),
    And(Vec<MergeNode>),
    /// The operands, and the last known head of each that has not ended.
    Or(Vec<MergeNode>, BinaryHeap<std::cmp::Reverse<(Head, usize)>>),
}

/// One combination of an index's columns.
struct Leaf<'p> {
    ranges: &'p IndexRanges<'p>,
    prefix: &'p [u8],
    filters: &'p [RowFilter<'p>],
    /// Whether the prefix is a whole key, so that it has one record at most.
    is_point: bool,
    keys: VecDeque<MergeKey>,
    /// From where keys have not been read, unless all have.
    next_unread_key: Option<MergeKey>,
    needs_read: bool,
    /// Another operand of the same `and`, which holds the next keys that can matter.
    driving_operand: Option<usize>,
    /// How many entries were last read in a row, and how many of them a seek has landed on.
    batch: usize,
    seek_hit_count: usize,
    /// How many keys it has looked up since reading on last paid.
    lookups: usize,
}

struct Leaves<'p> {
    all: Vec<Leaf<'p>>,
    pending_reads: Vec<usize>,
    round: usize,
}

pub(super) struct KeyMerge<'p> {
    tx: &'p kv_core::ReadTx,
    table: &'p Table,
    root: MergeNode,
    leaves: Leaves<'p>,
    reached: MergeKey,
    stop: MergeKey,
}

impl<'p> KeyMerge<'p> {
    pub fn new(context: OperatorContext<'p>, keys: &'p KeySet<'p>, range: &KeyRange) -> Self {
        let (tx, table, reverse) = (context.tx, context.plan.table, context.is_reversed);
        let boundary = |bytes: &[u8]| MergeKey::new(bytes, reverse);
        let (start, stop) =
            if reverse { (range.end(), &range.begin[..]) } else { (&range.begin[..], range.end()) };
        let mut leaves = Leaves { all: Vec::new(), pending_reads: Vec::new(), round: 1 };
        let root = MergeNode::new(keys, &boundary(start), &mut leaves.all);
        Self { tx, table, root, leaves, reached: boundary(start), stop: boundary(stop) }
    }

    /// Up to `max_count` keys from `head` on, as far as every leaf has been read. Merging those as
    /// sorted lists costs far less than seeking each one.
    fn list_known_keys<'k>(&'k self, head: &'k MergeKey, max_count: usize) -> Vec<&'k MergeKey> {
        let unread = self.leaves.all.iter().filter_map(|leaf| leaf.next_unread_key.as_ref());
        let end =
            (self.leaves.all.len() <= MAX_LISTED_LEAVES).then(|| unread.fold(&self.stop, Ord::min));
        let Some(end) = end.filter(|&end| head < end) else { return vec![head] };
        let mut keys = self.root.list_keys(&(head..end), &self.leaves);
        keys.truncate(max_count);
        keys
    }

    /// The keys of the next records, with no values; or with `skips` only their number.
    async fn merge(&mut self, row_count: usize, skips: bool) -> Result<RowBatch<'p>> {
        let (mut keys, mut has_more, mut scanned_count) = (Pairs::default(), true, 0);
        let (start, row_count, mut key_count) =
            (self.reached.clone(), row_count.min(MAX_BATCH_ROWS), 0);
        while key_count < row_count {
            let head = self
                .root
                .seek(&self.reached, &mut self.leaves)
                .filter(|head| head.boundary < self.stop);
            let Some(Head { boundary, unknown_in }) = head else {
                has_more = false;
                break;
            };
            if unknown_in.is_none() {
                let known = self.list_known_keys(&boundary, row_count - key_count);
                if !skips {
                    if keys.is_empty() {
                        keys = Pairs::with_capacity(known.len(), 16 * known.len());
                    }
                    for key in &known {
                        key.with_tuple(|primary_key| {
                            keys.push_joined(&[&self.table.prefix, primary_key], &[])
                        });
                    }
                }
                let (known_count, last) = (known.len(), known[known.len() - 1].clone());
                key_count += known_count;
                if known_count > 1 {
                    self.leaves
                        .all
                        .iter_mut()
                        .for_each(|leaf| leaf.seek_hit_count += known_count - 1);
                }
                self.reached = last.get_successor();
            } else {
                self.reached = boundary;
                // The first round alone can cost this much, and the caller may not ask for more.
                if scanned_count >= BATCH_COST && self.reached != start {
                    break;
                }
                scanned_count += self.leaves.read(self.tx, self.table, &self.reached).await?;
            }
        }
        Ok(RowBatch {
            scanned_count,
            skipped_count: key_count - keys.len(),
            ..RowBatch::new(keys, None, self.table.prefix.len(), has_more)
        })
    }
}

impl<'p> Operator<'p> for KeyMerge<'p> {
    fn next_batch(&mut self, row_count: usize) -> BoxFuture<'_, Result<RowBatch<'p>>> {
        Box::pin(self.merge(row_count, false))
    }

    fn skip_batch(&mut self, row_count: usize) -> BoxFuture<'_, Result<RowBatch<'p>>> {
        Box::pin(self.merge(row_count, true))
    }

    fn get_boundary(&self) -> Vec<u8> {
        self.reached.after(&[])
    }
}

impl MergeNode {
    fn new<'p>(keys: &'p KeySet<'p>, start: &MergeKey, leaves: &mut Vec<Leaf<'p>>) -> Self {
        let operands: Vec<MergeNode> = match keys {
            KeySet::Intersection(operands) | KeySet::Union(operands) => {
                operands.iter().map(|keys| Self::new(keys, start, leaves)).collect()
            }
            KeySet::Scan { ranges, filters } => (ranges.prefixes.iter())
                .map(|prefix| {
                    let next_unread_key = Some(start.clone());
                    leaves.push(Leaf {
                        ranges,
                        prefix,
                        is_point: ranges.is_whole_key(prefix),
                        filters,
                        keys: VecDeque::new(),
                        next_unread_key,
                        needs_read: false,
                        driving_operand: None,
                        batch: 16,
                        seek_hit_count: 8,
                        lookups: 0,
                    });
                    Self::Leaf(leaves.len() - 1)
                })
                .collect(),
        };
        match (keys, <[MergeNode; 1]>::try_from(operands)) {
            (_, Ok([only])) => only,
            (KeySet::Intersection(_), Err(operands)) => Self::And(operands),
            (_, Err(operands)) => {
                let unknown = Head { boundary: start.clone(), unknown_in: Some(0) };
                let heads = (0..operands.len())
                    .map(|operand| std::cmp::Reverse((unknown.clone(), operand)))
                    .collect();
                Self::Or(operands, heads)
            }
        }
    }

    /// The node's keys within `range`, all of which its leaves hold.
    fn list_keys<'l>(&self, range: &Range<&MergeKey>, leaves: &'l Leaves<'_>) -> Vec<&'l MergeKey> {
        match self {
            Self::Leaf(leaf) => {
                let keys = &leaves.all[*leaf].keys;
                let [start, end] =
                    [range.start, range.end].map(|bound| keys.partition_point(|key| key < bound));
                keys.range(start..end).collect()
            }
            Self::And(operands) => {
                let mut keys = operands[0].list_keys(range, leaves);
                for operand in &operands[1..] {
                    let mut others = operand.list_keys(range, leaves).into_iter().peekable();
                    keys.retain(|key| {
                        while others.next_if(|other| other < key).is_some() {}
                        others.peek() == Some(key)
                    });
                }
                keys
            }
            Self::Or(operands, _) => {
                let lists = operands.iter().map(|operand| operand.list_keys(range, leaves));
                lists.reduce(|a, b| unite_sorted(&a, &b)).unwrap_or_default()
            }
        }
    }

    /// The node's head from `target` on, or `None` if it has ended. Targets never go back.
    fn seek(&mut self, target: &MergeKey, leaves: &mut Leaves<'_>) -> Option<Head> {
        match self {
            Self::Leaf(leaf) => leaves.seek(*leaf, target),
            Self::And(operands) => {
                let (mut head, mut agreed) =
                    (Head { boundary: target.clone(), unknown_in: None }, 0);
                for operand in (0..operands.len()).cycle() {
                    let own = operands[operand].seek(&head.boundary, leaves)?;
                    agreed = if own.boundary == head.boundary { agreed + 1 } else { 1 };
                    head = head.max(own);
                    if agreed == operands.len() {
                        if head.unknown_in.is_some() {
                            leaves.choose_driving_operand(operands);
                        }
                        return Some(head);
                    }
                }
                None
            }
            Self::Or(operands, heads) => loop {
                let mut first = heads.peek_mut()?;
                let (head, operand) = &first.0;
                if head.boundary >= *target
                    && head.unknown_in.is_none_or(|round| round == leaves.round)
                {
                    return Some(head.clone());
                }
                match operands[*operand].seek(target.max(&head.boundary), leaves) {
                    Some(head) => first.0.0 = head,
                    None => _ = PeekMut::pop(first),
                }
            },
        }
    }
}

fn unite_sorted<'k>(mut a: &[&'k MergeKey], mut b: &[&'k MergeKey]) -> Vec<&'k MergeKey> {
    let mut keys = Vec::with_capacity(a.len() + b.len());
    while let ([first_a, ..], [first_b, ..]) = (a, b) {
        let order = first_a.cmp(first_b);
        keys.push(if order.is_le() { *first_a } else { *first_b });
        (a, b) = (&a[usize::from(order.is_le())..], &b[usize::from(order.is_ge())..]);
    }
    keys.extend(a.iter().chain(b));
    keys
}

impl Leaves<'_> {
    fn seek(&mut self, id: usize, target: &MergeKey) -> Option<Head> {
        let leaf = &mut self.all[id];
        if leaf.keys.front().is_some_and(|key| key < target) {
            leaf.seek_hit_count += 1;
            leaf.keys.drain(..leaf.keys.partition_point(|key| key < target));
        }
        if let Some(key) = leaf.keys.front() {
            return Some(Head { boundary: key.clone(), unknown_in: None });
        }
        let next_unread_key = leaf.next_unread_key.as_mut()?;
        if *next_unread_key < *target {
            next_unread_key.clone_from(target);
        }
        if !std::mem::replace(&mut leaf.needs_read, true) {
            self.pending_reads.push(id);
        }
        Some(Head { boundary: next_unread_key.clone(), unknown_in: Some(self.round) })
    }

    /// Gives the leaves among the operands of an `and` the one of them that holds the most keys.
    fn choose_driving_operand(&mut self, operands: &[MergeNode]) {
        let ids = operands.iter().filter_map(|operand| match operand {
            MergeNode::Leaf(id) => Some(*id),
            _ => None,
        });
        let driving_operand = ids.clone().max_by_key(|&id| self.all[id].keys.len());
        ids.for_each(|id| self.all[id].driving_operand = driving_operand);
    }

    /// Reads the leaves that are wanted, and says what that cost.
    async fn read(
        &mut self,
        tx: &kv_core::ReadTx,
        table: &Table,
        reached: &MergeKey,
    ) -> Result<usize> {
        let pending_reads = std::mem::take(&mut self.pending_reads);
        let candidates: Vec<_> =
            pending_reads.iter().map(|&id| self.candidates(id, reached)).collect();
        let mut reads = Vec::with_capacity(pending_reads.len());
        for (&id, candidates) in pending_reads.iter().zip(candidates) {
            reads.push(self.all[id].read(tx, table, reached, candidates));
        }
        let mut cost = 0;
        for (id, (read, entries)) in pending_reads.into_iter().zip(try_join_all(reads).await?) {
            self.all[id] = read;
            cost += entries + 1;
        }
        self.round += 1;
        Ok(cost)
    }

    /// The keys that a leaf should look up, if that is cheaper than reading on.
    fn candidates(&mut self, id: usize, reached: &MergeKey) -> Option<Vec<MergeKey>> {
        let leaf = &self.all[id];
        // Lookups leave no batch, so a seek comes between two rounds of them.
        if leaf.is_point || leaf.batch == 0 {
            return None;
        }
        if leaf.seek_hit_count * LOOKUP_COST >= leaf.batch {
            self.all[id].lookups = 0;
            return None;
        }
        // One long skip wastes a batch too, so lookups start few and grow while the waste goes on.
        let (driving_operand, from) = (leaf.driving_operand?, leaf.start(reached));
        let is_driver_complete = self.all[driving_operand].next_unread_key.is_none();
        let max_count = if is_driver_complete { 64 } else { 8 } + 3 * leaf.lookups;
        let ahead = self.all[driving_operand].keys.iter().filter(|key| *key >= from);
        let keys = Vec::from_iter(ahead.take(max_count).cloned());
        (keys.len() >= MIN_LOOKUP_COUNT).then(|| {
            self.all[driving_operand].seek_hit_count += keys.len();
            self.all[id].lookups += keys.len();
            keys
        })
    }
}

impl<'p> Leaf<'p> {
    /// From where its keys are still needed and not known.
    fn start<'a>(&'a self, reached: &'a MergeKey) -> &'a MergeKey {
        self.next_unread_key
            .as_ref()
            .map_or(reached, |next_unread_key| next_unread_key.max(reached))
    }

    /// This leaf with its next keys, and how many entries were read for them.
    async fn read(
        &self,
        tx: &kv_core::ReadTx,
        table: &Table,
        reached: &MergeKey,
        candidates: Option<Vec<MergeKey>>,
    ) -> Result<(Leaf<'p>, usize)> {
        let (mut leaf, cost) = match candidates {
            Some(candidates) => self.look_up(tx, candidates).await?,
            None => self.scan_next_batch(tx, table, self.start(reached)).await?,
        };
        if !self.filters.is_empty() {
            leaf.keys = Box::pin(self.filter(tx, table, leaf.keys)).await?;
        }
        Ok((leaf, cost))
    }

    fn with_keys(
        &self,
        keys: VecDeque<MergeKey>,
        next_unread_key: Option<MergeKey>,
        batch: usize,
    ) -> Leaf<'p> {
        Leaf {
            keys,
            next_unread_key,
            needs_read: false,
            driving_operand: None,
            batch,
            seek_hit_count: 0,
            ..*self
        }
    }

    async fn look_up(
        &self,
        tx: &kv_core::ReadTx,
        candidates: Vec<MergeKey>,
    ) -> Result<(Leaf<'p>, usize)> {
        let mut entries = Pairs::default();
        for boundary in &candidates {
            boundary
                .with_tuple(|primary_key| entries.push_joined(&[self.prefix, primary_key], &[]));
        }
        let keys = Vec::from_iter(entries.iter().map(|(key, _)| key));
        let found = tx.snapshot().get_many(&keys).await?;
        // A conflict on each key would count toward the transaction's size.
        if let [first, .., last] = keys[..] {
            tx.add_read_conflict(first.min(last), &keyspace::get_key_after(first.max(last)))?;
        }
        let next_unread_key = candidates.last().map(|last| last.clone().get_successor());
        let keys = candidates
            .into_iter()
            .zip(found)
            .filter_map(|(boundary, found)| found.map(|_| boundary));
        Ok((self.with_keys(keys.collect(), next_unread_key, 0), entries.len()))
    }

    async fn scan_next_batch(
        &self,
        tx: &kv_core::ReadTx,
        table: &Table,
        from: &MergeKey,
    ) -> Result<(Leaf<'p>, usize)> {
        let reverse = from.reverse;
        let (mut begin, mut end) = (self.prefix.to_vec(), keyspace::get_range_end(self.prefix));
        if !self.is_point {
            *(if reverse { &mut end } else { &mut begin }) = from.after(self.prefix);
        }
        // Reading on is cheaper than seeking while one entry in eight is of use.
        let limit =
            if self.seek_hit_count * 8 > self.batch { self.batch * 2 } else { self.batch / 2 }
                .clamp(8, 1024);
        let request =
            RangeRequest { begin: &begin, end: &end, reverse, limit, target_bytes: BATCH_BYTES };
        let batch = if begin < end { tx.batch(request).await? } else { Default::default() };
        let mut keys = VecDeque::with_capacity(batch.rows.len());
        for (key, value) in batch.rows.iter() {
            let primary_key = match self.ranges.index {
                None => table.get_primary_key(key),
                Some(index) if self.is_point => index.parse_entry(key, value)?.primary_key,
                Some(_) => &key[self.prefix.len()..],
            };
            keys.push_back(MergeKey::at(primary_key, reverse));
        }
        let next_unread_key = keys
            .back()
            .filter(|_| batch.more && !self.is_point)
            .map(|last| last.clone().get_successor());
        Ok((self.with_keys(keys, next_unread_key, limit), batch.rows.len()))
    }

    async fn filter(
        &self,
        tx: &kv_core::ReadTx,
        table: &Table,
        boundaries: VecDeque<MergeKey>,
    ) -> Result<VecDeque<MergeKey>> {
        let keys: Vec<_> = boundaries
            .iter()
            .map(|boundary| {
                boundary.with_tuple(|primary_key| [&table.prefix, primary_key].concat())
            })
            .collect();
        let keys: Vec<&[u8]> = keys.iter().map(Vec::as_slice).collect();
        let mut passed = VecDeque::new();
        for ((boundary, key), value) in
            boundaries.into_iter().zip(&keys).zip(table.load_many(tx, &keys).await?)
        {
            let value = value.ok_or_else(|| table.report_dangling_entry(key))?;
            if passes_filters(self.filters, table, (key, &value))? {
                passed.push_back(boundary);
            }
        }
        Ok(passed)
    }
}
