//! The dependencies between the rows of a load.
//!
//! A row depends on a key if it refers to that record and none is stored, or if it takes a unique
//! value from the record stored there. The last row with a key supersedes the earlier ones.

use std::ops::Range;

use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::key_table::{KeyHash, KeyTable};
use super::yield_periodically;
use crate::error::Result;
use crate::limits;
use crate::storage::spill::SpillVec;

/// The constraints of one row.
pub(super) struct RowConstraints {
    pub key: KeyHash,
    pub dependencies: Vec<KeyHash>,
    pub unique_values: Vec<KeyHash>,
    /// The estimated share of a transaction.
    pub byte_count: u64,
    /// Whether one of the dependencies is a reference.
    pub has_missing_target: bool,
}

impl RowConstraints {
    pub fn new(key: KeyHash, byte_count: usize) -> Self {
        let (dependencies, unique_values) = Default::default();
        let byte_count = byte_count as u64;
        Self { key, dependencies, unique_values, byte_count, has_missing_target: false }
    }

    pub fn add_missing_target(&mut self, target_key: &[u8]) {
        self.dependencies.push(KeyHash::new(target_key));
        self.has_missing_target = true;
    }

    /// Records that the row takes the unique index entry `entry_key` from the record `holder_key`.
    pub fn add_holder(&mut self, holder_key: &[u8], entry_key: &[u8]) {
        self.dependencies.push(KeyHash::new(holder_key));
        // The entry is read, cleared and set, each with a conflict range.
        self.byte_count += 8 * entry_key.len() as u64 + 160;
    }
}

#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Node {
    key: KeyHash,
    /// Offsets in `links`: the dependencies, and from `unique_start` on the unique values.
    link_start: u64,
    unique_start: u64,
    link_end: u64,
    byte_count: u64,
    has_missing_target: u64,
    /// [`UNVISITED`], [`EMITTED`], or the node's depth on the stack of the search.
    stack_depth: u64,
}

const UNVISITED: u64 = 0;
const EMITTED: u64 = u64::MAX;

/// A suspended call of the depth-first search.
#[derive(Clone, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Frame {
    next_link: u64,
    link_end: u64,
    stack_depth: u64,
    /// The lowest stack depth that is reachable from the node.
    low_link: u64,
}

/// A constraint that a row violates if no more rows are added.
pub(super) struct Violation {
    /// The dependency that no row satisfies, or the repeated unique value.
    pub link: KeyHash,
    /// The earlier row with the same unique value.
    pub other_row_index: Option<u64>,
}

/// A strongly connected component: rows that have to be stored in one transaction.
pub(super) struct Component {
    /// Positions for [`DependencyGraph::get_member`].
    pub members: Range<u64>,
    pub byte_count: u64,
    pub has_missing_target: bool,
    /// How many leading rows are stored, or superseded, by this component and the earlier ones.
    pub prefix_length: u64,
}

impl Component {
    pub fn get_row_count(&self) -> u64 {
        self.members.end - self.members.start
    }

    pub fn is_oversized(&self) -> bool {
        self.get_row_count() > 1 && self.byte_count > limits::TRANSACTION_BYTES as u64
    }
}

/// Rows are added first, and then either searched for a violation or split into components.
pub(super) struct DependencyGraph {
    keys: KeyTable,
    nodes: SpillVec<Node>,
    links: SpillVec<KeyHash>,
    violation_count: u64,
    next_root: u64,
    frames: SpillVec<Frame>,
    stack: SpillVec<u64>,
    members: SpillVec<u64>,
}

impl DependencyGraph {
    pub fn new(memory_bytes: usize) -> Self {
        Self {
            keys: KeyTable::new(memory_bytes / 2),
            nodes: SpillVec::new(memory_bytes / 4),
            links: SpillVec::new(memory_bytes / 8),
            violation_count: 0,
            next_root: 0,
            frames: SpillVec::new(memory_bytes / 16),
            stack: SpillVec::new(memory_bytes / 32),
            members: SpillVec::new(memory_bytes / 32),
        }
    }

    pub fn get_row_count(&self) -> u64 {
        self.nodes.len()
    }

    /// Whether putting all rows so far would satisfy the constraints.
    pub fn is_valid(&self) -> bool {
        self.violation_count == 0
    }

    pub async fn add_row(&mut self, row: &RowConstraints) -> Result<()> {
        let (row_index, link_start) = (self.nodes.len(), self.links.len());
        yield_periodically(row_index).await;
        self.keys.reserve(1 + row.dependencies.len() + row.unique_values.len()).await?;
        let previous = self.keys.update(row.key, |state| {
            state.set_row(row_index);
            state.row_count = 0;
        })?;
        self.violation_count -= previous.row_count;
        if let Some(superseded) = previous.get_row() {
            let node = self.nodes.get(superseded)?;
            self.count_links(&node, -1)?;
        }
        self.links.extend(&row.dependencies)?;
        self.links.extend(&row.unique_values)?;
        let node = Node {
            key: row.key,
            link_start,
            unique_start: link_start + row.dependencies.len() as u64,
            link_end: self.links.len(),
            byte_count: row.byte_count,
            has_missing_target: row.has_missing_target.into(),
            stack_depth: UNVISITED,
        };
        self.nodes.push(&node)?;
        self.count_links(&node, 1)
    }

    /// Adds `delta` to the row count of each unique value and unsatisfied dependency of `node`.
    fn count_links(&mut self, node: &Node, delta: i64) -> Result<()> {
        for (link, is_unique_value) in self.read_links(node)? {
            let before = self.keys.update(link, |state| {
                if state.get_row().is_none() {
                    state.row_count = state.row_count.strict_add_signed(delta);
                }
            })?;
            let other_row_count = before.row_count.saturating_add_signed(delta.min(0));
            let is_violation =
                if is_unique_value { other_row_count > 0 } else { before.get_row().is_none() };
            if is_violation {
                self.violation_count = self.violation_count.strict_add_signed(delta);
            }
        }
        Ok(())
    }

    /// The links of `node`, each with whether it is a unique value.
    fn read_links(&mut self, node: &Node) -> Result<impl Iterator<Item = (KeyHash, bool)> + use<>> {
        let (range, unique_start) = (node.link_start..node.link_end, node.unique_start);
        let links = self.links.get_range(range.clone())?;
        Ok(links.into_iter().zip(range.map(move |offset| offset >= unique_start)))
    }

    /// The index of the first row with violations, and those, in a graph that is not valid.
    pub async fn find_violations(mut self) -> Result<(u64, Vec<Violation>)> {
        let mut violations = Vec::new();
        for row_index in 0..self.nodes.len() {
            yield_periodically(row_index).await;
            let node = self.nodes.get(row_index)?;
            if self.keys.get(node.key)?.get_row() != Some(row_index) {
                continue;
            }
            for (link, is_unique_value) in self.read_links(&node)? {
                let other_row_index = self.keys.get(link)?.get_row();
                if other_row_index.is_some() == is_unique_value {
                    violations.push(Violation { link, other_row_index });
                } else if is_unique_value {
                    self.keys.update(link, |state| state.set_row(row_index))?;
                }
            }
            if !violations.is_empty() {
                return Ok((row_index, violations));
            }
        }
        unreachable!("violation_count is {}, but no row has a violation", self.violation_count)
    }

    /// The next component, after all that it depends on and otherwise in row order (Tarjan's
    /// algorithm). Superseded rows are in no component.
    pub async fn find_next_component(&mut self) -> Result<Option<Component>> {
        for step in 0.. {
            yield_periodically(step).await;
            let Some(mut frame) = self.frames.pop()? else {
                if self.next_root == self.nodes.len() {
                    break;
                }
                let key = self.nodes.get(self.next_root)?.key;
                self.next_root += 1;
                self.visit_key(key, None)?;
                continue;
            };
            if frame.next_link < frame.link_end {
                let key = self.links.get(frame.next_link)?;
                frame.next_link += 1;
                self.visit_key(key, Some(frame))?;
            } else if frame.low_link == frame.stack_depth {
                return self.pop_component(frame.stack_depth).await.map(Some);
            } else {
                let parent = self.frames.pop()?.expect("a root has the lowest stack depth");
                let low_link = parent.low_link.min(frame.low_link);
                self.frames.push(&Frame { low_link, ..parent })?;
            }
        }
        Ok(None)
    }

    /// Suspends `parent`, and enters the last row with `key` unless it was visited before.
    fn visit_key(&mut self, key: KeyHash, parent: Option<Frame>) -> Result<()> {
        let row_index = self.keys.get(key)?.get_row();
        let node = row_index.map(|index| self.nodes.get(index)).transpose()?;
        if let Some(parent) = parent {
            let depth = node.map(|node| node.stack_depth).filter(|&depth| depth != UNVISITED);
            let low_link = parent.low_link.min(depth.unwrap_or(EMITTED));
            self.frames.push(&Frame { low_link, ..parent })?;
        }
        if let Some((row_index, node)) = row_index.zip(node)
            && node.stack_depth == UNVISITED
        {
            self.stack.push(&row_index)?;
            let stack_depth = self.stack.len();
            self.nodes.set(row_index, &Node { stack_depth, ..node })?;
            let (next_link, link_end) = (node.link_start, node.unique_start);
            self.frames.push(&Frame { next_link, link_end, stack_depth, low_link: stack_depth })?;
        }
        Ok(())
    }

    async fn pop_component(&mut self, stack_depth: u64) -> Result<Component> {
        let (start, mut byte_count, mut has_missing_target) = (self.members.len(), 0, false);
        while self.stack.len() >= stack_depth
            && let Some(row_index) = self.stack.pop()?
        {
            yield_periodically(self.members.len()).await;
            let node = self.nodes.get(row_index)?;
            self.nodes.set(row_index, &Node { stack_depth: EMITTED, ..node })?;
            self.members.push(&row_index)?;
            byte_count += node.byte_count;
            has_missing_target |= node.has_missing_target != 0;
        }
        let prefix_length = self.next_root - u64::from(self.frames.len() > 0);
        let members = start..self.members.len();
        Ok(Component { members, byte_count, has_missing_target, prefix_length })
    }

    /// The index of a component's row. The row at which the search entered it comes last.
    pub fn get_member(&mut self, position: u64) -> Result<u64> {
        self.members.get(position)
    }

    /// The number of rows in the components so far.
    pub fn get_member_count(&self) -> u64 {
        self.members.len()
    }

    pub fn has_missing_target(&mut self, row_index: u64) -> Result<bool> {
        Ok(self.nodes.get(row_index)?.has_missing_target != 0)
    }
}
