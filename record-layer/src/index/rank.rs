//! Ranks: a value index, and a skip list that counts its entries.
//!
//! By its hash, one entry in 32 is a *node* on level 1, one in 32 of those also on level 2, and so
//! on. A node's key on a level holds the number of entries from it up to that level's next node.
//! The empty position is a node on every level. Level 0 is the entries themselves.
//!
//! Writers add to counts atomically. They conflict only when one of them adds or removes a node
//! that the other counted under.

use std::collections::BTreeMap;

use futures_util::future::try_join_all;
use kv_core::limits::get_write_bytes;
use kv_core::{Atomic, Mutations, Op, Pairs, ReadTx};
use xxhash_rust::xxh3::xxh3_64;

use super::maintainer::{IndexMaintainer, PendingRead};
use super::update::IndexDelta;
use crate::error::{Result, report_corruption};
use crate::keyspace;
use crate::keyspace::get_key_after;
use crate::limits::KEY_BYTES;
use crate::metadata::index::Index;
use crate::metadata::schema::Schema;

const LEVELS: u32 = 5;
const BITS_PER_LEVEL: u32 = 5;

/// Reading this many nodes in a row costs less than seeking one.
const NODES_PER_SEEK: usize = 8;
/// From this many on, a level is read from its start first, which on the higher ones is all of it.
const MIN_SCANNED_POSITIONS: usize = 8;

/// The maximum number of writes and conflict ranges in the skip list for one entry.
const MAX_ENTRY_OPERATIONS: usize = 25;

/// A position past every entry.
const END: &[u8] = &[0xFF];

pub(super) struct RankMaintainer;

impl IndexMaintainer for RankMaintainer {
    fn check_definition(&self, index: &Index) -> Result<(), &'static str> {
        index
            .get_fan_out_column()
            .map_or(Ok(()), |_| Err("a rank needs one entry for each record, so no `each`"))
    }

    fn measure_entry(&self, key_length: usize, value_length: usize) -> usize {
        get_write_bytes(key_length, value_length)
            + MAX_ENTRY_OPERATIONS * get_write_bytes(key_length, 8)
    }

    fn supports_append(&self) -> bool {
        false
    }

    fn prepare<'a>(&self, update: &'a IndexDelta<'a>, out: &'a mut Mutations) -> PendingRead<'a> {
        Some(Box::pin(async move {
            let list = SkipList { tx: update.tx.raw(), index: update.index };
            let mut changes = BTreeMap::new();
            for (entries, change) in [(update.added, 1), (update.removed, -1)] {
                for (key, _) in entries.iter() {
                    *changes.entry(&key[update.index.prefix.len()..]).or_default() += change;
                }
            }
            changes.retain(|_, change| *change != 0);
            let levels =
                (1..=LEVELS).map(|level| list.plan_level(update.tx.raw(), level, &changes));
            for planned in try_join_all(levels).await? {
                planned.iter().for_each(|write| out.push(write.op, write.key, write.param));
            }
            Ok(())
        }))
    }

    fn scrub<'a>(
        &self,
        tx: &'a ReadTx,
        _: &'a Schema,
        index: &'a Index,
        entries: &'a Pairs,
    ) -> PendingRead<'a, Vec<String>> {
        Some(Box::pin(SkipList { tx, index }.scrub(entries)))
    }
}

/// The skip list of one index. A position is an entry's key without the index's prefix.
#[derive(Clone, Copy)]
pub(crate) struct SkipList<'a> {
    pub tx: &'a ReadTx,
    pub index: &'a Index,
}

impl SkipList<'_> {
    /// The number of entries before `position`.
    pub async fn rank(self, position: &[u8]) -> Result<u64> {
        self.count_entries(LEVELS, &[], position).await
    }

    /// The key and value of the entry that has `rank` others before it.
    pub async fn nth(self, mut rank: u64) -> Result<Option<(Vec<u8>, Vec<u8>)>> {
        let (mut from, mut to) = (Vec::new(), END.to_vec());
        for level in (1..=LEVELS).rev() {
            let nodes = self.read_nodes(level, &from, &to).await?;
            let Some(found) = nodes.iter().position(|&(_, count)| {
                rank.checked_sub(count).inspect(|&left| rank = left).is_none()
            }) else {
                return Ok(None);
            };
            from.clone_from(&nodes[found].0);
            to = nodes.get(found + 1).map_or(to, |(next, _)| next.clone());
        }
        let entries = self.read_range(0, &from, &to).await?;
        Ok(entries.iter().nth(rank as usize).map(|(key, value)| (key.to_vec(), value.to_vec())))
    }

    /// The number of entries from the node `from` up to `to`, using the levels from `top` down.
    async fn count_entries(self, top: u32, from: &[u8], to: &[u8]) -> Result<u64> {
        let (mut from, mut total) = (from.to_vec(), 0_u64);
        for level in (1..=top).rev() {
            let mut nodes = self.read_nodes(level, &from, to).await?;
            from = nodes.pop().map_or(from, |(last, _)| last);
            total = nodes.iter().fold(total, |total, (_, count)| total.wrapping_add(*count));
        }
        Ok(total.wrapping_add(self.read_range(0, &from, to).await?.len() as u64))
    }

    /// The writes that update `level` for entries that are added (1) and removed (-1).
    async fn plan_level(
        self,
        tx: &kv_core::WriteTx,
        level: u32,
        changes: &BTreeMap<&[u8], i64>,
    ) -> Result<Mutations> {
        let stored =
            self.find_previous_nodes(level, &Vec::from_iter(changes.keys().copied())).await?;
        let (mut out, mut deltas) = (Mutations::default(), BTreeMap::<&[u8], i64>::new());
        // The last node that was added or removed, and the node that now counts what follows it.
        let mut moved: Option<(&[u8], &[u8])> = None;
        for ((&position, &change), stored) in changes.iter().zip(&stored) {
            let owner =
                moved.filter(|(at, _)| *at >= &stored[..]).map_or(&stored[..], |(_, owner)| owner);
            let key = self.get_key(level, position);
            let delta = if !self.is_node(position, level) {
                change
            } else if change > 0 {
                let before = self.count_entries(level - 1, stored, position).await?;
                let moved_count =
                    self.read_count(level, stored).await?.wrapping_sub(before).cast_signed();
                deltas.insert(position, moved_count.wrapping_add(1));
                moved = Some((position, position));
                moved_count.wrapping_neg()
            } else {
                out.push(Op::Clear, &key, &[]);
                // Whoever counted under this node read from the key after it.
                tx.add_write_conflict(&get_key_after(&key), &[&key[..], &[1]].concat())?;
                moved = Some((position, owner));
                self.read_count(level, position).await?.cast_signed().wrapping_sub(1)
            };
            let sum = deltas.entry(owner).or_default();
            *sum = sum.wrapping_add(delta);
        }
        for (node, delta) in deltas {
            out.push(Op::Atomic(Atomic::Add), &self.get_key(level, node), &delta.to_le_bytes());
        }
        Ok(out)
    }

    /// The last node before each of the ascending `positions`. The conflicts leave out its count,
    /// which others add to.
    async fn find_previous_nodes(self, level: u32, positions: &[&[u8]]) -> Result<Vec<Vec<u8>>> {
        let (snapshot, start) = (self.tx.snapshot(), self.get_key(level, &[]));
        let below = |position| snapshot.range(&start, &self.get_key(level, position));
        let node = |key: Option<&[u8]>| key.map_or(Vec::new(), |key| key[start.len()..].to_vec());
        let mut nodes = Vec::with_capacity(positions.len());
        if let [.., last] = positions
            && positions.len() >= MIN_SCANNED_POSITIONS
        {
            let limit = positions.len() * NODES_PER_SEEK;
            let first = below(last).limit(limit).fetch().await?;
            let keys: Vec<_> = first.iter().map(|(key, _)| key).collect();
            let ranks =
                positions.iter().map(|at| keys.partition_point(|key| key[start.len()..] < **at));
            let known = ranks.take_while(|&rank| rank < limit);
            nodes.extend(known.map(|rank| node(keys[..rank].last().copied())));
        }
        let mut seeks = Vec::new();
        for position in &positions[nodes.len()..] {
            seeks.push(below(position).reverse().limit(1).fetch());
        }
        nodes.extend(
            try_join_all(seeks).await?.iter().map(|found| node(found.last().map(|(key, _)| key))),
        );

        for (number, (node, position)) in nodes.iter().zip(positions).enumerate() {
            // The next position's range holds this one's if they have the same node.
            if nodes.get(number + 1) != Some(node) {
                let (begin, end) = (self.get_key(level, node), self.get_key(level, position));
                self.tx.add_read_conflict(&get_key_after(&begin), &get_key_after(&end))?;
            }
        }
        Ok(nodes)
    }

    /// Checks the count of every node among `entries`, and that no other lies among them.
    async fn scrub(self, entries: &Pairs) -> Result<Vec<String>> {
        let position = |key: &'_ [u8]| key[self.index.prefix.len()..].to_vec();
        let positions: Vec<_> = entries.iter().map(|(key, _)| position(key)).collect();
        let (first, last) = (positions.first().map_or(&[][..], |first| first), positions.last());
        let earlier = self
            .tx
            .range(&self.get_key(0, &[]), &self.get_key(0, first))
            .reverse()
            .limit(1)
            .fetch()
            .await?;
        let from = earlier.last().map_or(Vec::new(), |(key, _)| get_key_after(&position(key)));
        let mut to = last.map_or(END.to_vec(), |last| get_key_after(last));
        // The batch with the last entry also checks any nodes beyond it.
        if self
            .tx
            .range(&self.get_key(0, &to), &self.get_key(0, END))
            .limit(1)
            .fetch()
            .await?
            .is_empty()
        {
            to = END.to_vec();
        }
        let mut problems = Vec::new();
        for level in 1..=LEVELS {
            let mut stored: BTreeMap<_, _> =
                self.read_nodes(level, &from, &to).await?.into_iter().collect();
            let head = from.is_empty().then_some(&from);
            let mut is_consistent = true;
            for node in head
                .into_iter()
                .chain(positions.iter().filter(|position| self.is_node(position, level)))
            {
                let (start, end) =
                    (get_key_after(&self.get_key(level, node)), self.get_key(level, END));
                let next = self.tx.range(&start, &end).limit(1).fetch().await?;
                let next = next.last().map_or(END, |(key, _)| &key[end.len() - END.len()..]);
                is_consistent &= stored.remove(node).unwrap_or(0)
                    == self.count_entries(level - 1, node, next).await?;
            }
            if !is_consistent || !stored.is_empty() {
                problems.push(format!("level {level} of the skip list miscounts its entries"));
            }
        }
        Ok(problems)
    }

    async fn read_count(self, level: u32, node: &[u8]) -> Result<u64> {
        self.tx.get(&self.get_key(level, node)).await?.map_or(Ok(0), |count| decode_count(&count))
    }

    async fn read_nodes(self, level: u32, from: &[u8], to: &[u8]) -> Result<Vec<(Vec<u8>, u64)>> {
        let start = self.get_key(level, &[]).len();
        let rows = self.read_range(level, from, to).await?;
        rows.iter().map(|(key, count)| Ok((key[start..].to_vec(), decode_count(count)?))).collect()
    }

    async fn read_range(self, level: u32, from: &[u8], to: &[u8]) -> Result<Pairs> {
        Ok(self.tx.range(&self.get_key(level, from), &self.get_key(level, to)).fetch().await?)
    }

    /// An entry whose key on `level` would exceed the key size limit is never a node.
    fn is_node(self, position: &[u8], level: u32) -> bool {
        position.is_empty()
            || xxh3_64(position).trailing_zeros() >= level * BITS_PER_LEVEL
                && self.get_key(level, position).len() <= KEY_BYTES
    }

    fn get_key(self, level: u32, position: &[u8]) -> Vec<u8> {
        let mut key =
            if level == 0 { &self.index.prefix } else { &self.index.secondary_prefix }.clone();
        if level > 0 {
            keyspace::pack(&level, &mut key);
        }
        key.extend_from_slice(position);
        key
    }
}

fn decode_count(count: &[u8]) -> Result<u64> {
    count.try_into().map(u64::from_le_bytes).map_err(report_corruption)
}
