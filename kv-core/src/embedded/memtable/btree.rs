//! The ordered index of a memtable: an insert-only B+ tree.
//!
//! Each slot stores the newest sequence number in its subtree, so a traversal can skip everything
//! older than a range tombstone or a read version.

use std::ops::ControlFlow;

use super::arena::{Address, Arena, Entry, SequenceNumber};
use crate::embedded::direction::Direction;
use crate::embedded::prefetch::prefetch;
use crate::keys::load_prefix_u128;

const FANOUT: usize = 32;
/// A tree of fewer nodes is likely to be in the processor's cache.
const CACHED_NODE_COUNT: usize = 1 << 10;

/// In a leaf, a key. In an inner node, a child with its lowest key, which may be stale in the first
/// slot.
#[derive(Clone, Copy, Default)]
struct Slot {
    entry: Address,
    newest: SequenceNumber,
    child: u32,
}

#[derive(Default)]
struct Node {
    len: usize,
    /// The prefix of each slot's key, which decides most comparisons without the arena.
    key_prefixes: [u128; FANOUT],
    slots: [Slot; FANOUT],
}

#[derive(Clone, Copy)]
struct Target<'a> {
    arena: &'a Arena,
    key: &'a [u8],
    key_prefix: u128,
}

impl<'a> Target<'a> {
    fn new(arena: &'a Arena, key: &'a [u8]) -> Self {
        Self { arena, key, key_prefix: load_prefix_u128(key) }
    }
}

struct Walk<'a, F> {
    arena: &'a Arena,
    direction: Direction,
    min_sequence: SequenceNumber,
    visit: F,
}

impl Node {
    /// A binary search of the slots from `first` on.
    #[inline]
    fn search(&self, first: usize, target: Target<'_>) -> Result<usize, usize> {
        let key_prefixes = &self.key_prefixes[..self.len];
        let low = first
            + key_prefixes[first..].partition_point(|&key_prefix| key_prefix < target.key_prefix);
        let ties = key_prefixes[low..]
            .iter()
            .take_while(|&&key_prefix| key_prefix == target.key_prefix)
            .count();
        self.slots[low..low + ties]
            .binary_search_by(|slot| target.arena.entry(slot.entry).key.cmp(target.key))
            .map(|index| low + index)
            .map_err(|index| low + index)
    }

    #[inline]
    fn find_child(&self, target: Target<'_>) -> usize {
        self.search(1, target).unwrap_or_else(|above| above - 1)
    }

    /// Whether there is a slot at `index`, with a key at or below the target.
    #[inline]
    fn is_reached(&self, index: usize, target: Target<'_>) -> bool {
        let by_key = || target.arena.entry(self.slots[index].entry).key.cmp(target.key);
        index < self.len
            && self.key_prefixes[index].cmp(&target.key_prefix).then_with(by_key).is_le()
    }

    fn insert(&mut self, index: usize, (key_prefix, slot): (u128, Slot)) {
        self.key_prefixes.copy_within(index..self.len, index + 1);
        self.slots.copy_within(index..self.len, index + 1);
        (self.key_prefixes[index], self.slots[index]) = (key_prefix, slot);
        self.len += 1;
    }
}

/// A slot of a node.
#[derive(Clone, Copy)]
struct PathEntry {
    node: u32,
    index: usize,
}

pub struct BTree {
    #[expect(clippy::vec_box, reason = "growing must not copy the nodes while readers wait")]
    nodes: Vec<Box<Node>>,
    root: u32,
    /// The levels above the leaves.
    height: u32,
    /// The path from the root to the last inserted key, unless that split a node. A commit's keys
    /// ascend, so the next one usually shares most of it.
    path: Vec<PathEntry>,
}

impl Default for BTree {
    fn default() -> Self {
        Self { nodes: vec![Box::default()], root: 0, height: 0, path: Vec::new() }
    }
}

impl BTree {
    /// Prefetches the leaf that `key` most likely belongs in.
    #[inline]
    pub fn prefetch(&self, key: &[u8]) {
        if self.nodes.len() < CACHED_NODE_COUNT {
            return;
        }
        let (target_prefix, mut node) = (load_prefix_u128(key), &*self.nodes[self.root as usize]);
        for _ in 0..self.height {
            let index = node.key_prefixes[1..node.len]
                .partition_point(|&key_prefix| key_prefix <= target_prefix);
            node = &self.nodes[node.slots[index].child as usize];
            prefetch(node);
        }
    }

    /// Points `key` to the entry at `address`. No entry may have a greater sequence number.
    pub fn put(&mut self, arena: &Arena, key: &[u8], address: Address, sequence: SequenceNumber) {
        let target = Target::new(arena, key);
        self.path.truncate(self.count_shared_levels(target));
        let mut id = self.root;
        for level in 0..self.height as usize {
            let node = &mut *self.nodes[id as usize];
            if level == self.path.len() {
                self.path.push(PathEntry { node: id, index: node.find_child(target) });
            }
            let slot = &mut node.slots[self.path[level].index];
            (slot.newest, id) = (sequence, slot.child);
        }
        let leaf = &mut *self.nodes[id as usize];
        let (found, slot) =
            (leaf.search(0, target), Slot { entry: address, newest: sequence, child: 0 });
        let (Ok(index) | Err(index)) = found;
        self.path.push(PathEntry { node: id, index });
        match found {
            Ok(_) => leaf.slots[index] = slot,
            Err(_) if leaf.len < FANOUT => leaf.insert(index, (target.key_prefix, slot)),
            Err(_) => self.split_path((target.key_prefix, slot)),
        }
    }

    /// Counts the inner levels at which the last path also leads to `target`.
    #[inline]
    fn count_shared_levels(&self, target: Target<'_>) -> usize {
        let reaches = |path_entry: &PathEntry, ahead| {
            self.nodes[path_entry.node as usize].is_reached(path_entry.index + ahead, target)
        };
        match self.path.split_last() {
            Some((last, above)) if reaches(last, 0) => {
                above.iter().take_while(|path_entry| !reaches(path_entry, 1)).count()
            }
            _ => 0,
        }
    }

    /// Adds a slot at the end of the path, and splits the full nodes from there up.
    fn split_path(&mut self, mut addition: (u128, Slot)) {
        const HALF: usize = FANOUT / 2;
        while let Some(PathEntry { node: id, index }) = self.path.pop() {
            let node = &mut *self.nodes[id as usize];
            if node.len < FANOUT {
                node.insert(index, addition);
                return self.path.clear();
            }
            let mut right = Box::<Node>::default();
            right.key_prefixes[..HALF].copy_from_slice(&node.key_prefixes[HALF..]);
            right.slots[..HALF].copy_from_slice(&node.slots[HALF..]);
            (node.len, right.len) = (HALF, HALF);
            if index <= HALF {
                node.insert(index, addition)
            } else {
                right.insert(index - HALF, addition)
            }
            let (left, right) = (self.create_parent_slot(id), self.allocate_node(right));
            addition = self.create_parent_slot(right);
            if let Some(parent) = self.path.last_mut() {
                self.nodes[parent.node as usize].slots[parent.index].newest = left.1.newest;
                parent.index += 1;
            }
        }
        let mut root = Box::<Node>::default();
        root.insert(0, self.create_parent_slot(self.root));
        root.insert(1, addition);
        self.root = self.allocate_node(root);
        self.height += 1;
    }

    fn allocate_node(&mut self, node: Box<Node>) -> u32 {
        self.nodes.push(node);
        self.nodes.len() as u32 - 1
    }

    /// What the parent of node `id` holds for it.
    fn create_parent_slot(&self, id: u32) -> (u128, Slot) {
        let node = &self.nodes[id as usize];
        let newest = node.slots[..node.len].iter().map(|slot| slot.newest).max().unwrap_or(0);
        (node.key_prefixes[0], Slot { entry: node.slots[0].entry, newest, child: id })
    }

    /// Visits the newest entry of each key written after sequence number `min_sequence`, starting
    /// at `bound`.
    pub fn walk<'a, B>(
        &self,
        arena: &'a Arena,
        bound: &[u8],
        direction: Direction,
        min_sequence: SequenceNumber,
        visit: impl FnMut(Entry<'a>) -> ControlFlow<B>,
    ) -> Option<B> {
        let start = Some(Target::new(arena, bound));
        let walk = &mut Walk { arena, direction, min_sequence, visit };
        self.walk_subtree(self.root, self.height, start, walk).break_value()
    }

    fn walk_subtree<'a, B>(
        &self,
        id: u32,
        height: u32,
        mut start: Option<Target<'_>>,
        walk: &mut Walk<'a, impl FnMut(Entry<'a>) -> ControlFlow<B>>,
    ) -> ControlFlow<B> {
        let Walk { arena, direction, min_sequence, .. } = *walk;
        let node = &*self.nodes[id as usize];
        prefetch(node);
        let (from, to) = match start {
            None => (0, node.len),
            Some(target) if height == 0 => {
                let (Ok(index) | Err(index)) = node.search(0, target);
                (index, index)
            }
            Some(target) => {
                let index = node.find_child(target);
                (index, index + 1)
            }
        };
        if height == 0 && start.is_none() {
            let slots = node.slots[..node.len].iter().filter(|slot| slot.newest > min_sequence);
            slots.for_each(|slot| arena.prefetch(slot.entry));
        }
        let mut step = |slot: &Slot| match start.take() {
            _ if slot.newest <= min_sequence => ControlFlow::Continue(()),
            _ if height == 0 => (walk.visit)(arena.entry(slot.entry)),
            start => self.walk_subtree(slot.child, height - 1, start, walk),
        };
        match direction {
            Direction::Forward => node.slots[from..node.len].iter().try_for_each(&mut step),
            Direction::Reverse => node.slots[..to].iter().rev().try_for_each(&mut step),
        }
    }

    /// The memory beyond that of an empty tree.
    pub fn bytes(&self) -> usize {
        (self.nodes.len() - 1) * size_of::<Node>()
    }
}
