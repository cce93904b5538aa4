//! Determines which of a client's migrations of one record type a table has yet to go through.

use foldhash::HashSet;

use super::upgrade::MigrationStep;
use crate::catalog::compatibility::matches_version;
use crate::catalog::declaration::Declaration;
use crate::catalog::definition::TableDefinition;
use crate::types::descriptor::{Node, Shape};

/// A step, with its index among all the migrations of the client.
pub(super) type IndexedStep<'a> = (usize, MigrationStep<'a>);

/// The migrations of one record type in declaration order, compared with its table.
pub(super) struct MigrationChain<'a> {
    table: &'a TableDefinition,
    steps: Vec<IndexedStep<'a>>,
}

impl<'a> MigrationChain<'a> {
    pub fn new(table: &'a TableDefinition, steps: impl Iterator<Item = IndexedStep<'a>>) -> Self {
        Self { table, steps: steps.collect() }
    }

    /// The steps that the catalog does not record as applied.
    pub fn list_pending(&self) -> Vec<IndexedStep<'a>> {
        let pending = (0..self.steps.len()).filter(|&position| !self.is_applied(position));
        pending.map(|position| self.steps[position]).collect()
    }

    /// The step to run because its old type is the table's latest version.
    pub fn find_exact(&self) -> Option<IndexedStep<'a>> {
        let mut candidates = self.list_pending();
        candidates.retain(|(_, (old, _))| matches_version(&old.shape, self.table.latest()));
        // An old type declares no key, so only the new types locate a table among key changes.
        let current = candidates.iter().rposition(|&(_, step)| self.is_noop(step));
        let remaining = &candidates[current.map_or(0, |position| position + 1)..];
        let key_change = remaining.iter().find(|&&(_, step)| is_key_change(step));
        // The caller rejects a no-op, unless the table has been through a migration of this shape.
        let noop = current
            .map(|position| &candidates[position])
            .filter(|(_, (old, _))| self.count_migrations_from(&old.shape) == 0);
        key_change.or(remaining.last()).or(noop).copied()
    }

    /// The steps after the last one that the table is known to be past. Recording a compatible
    /// change while there is one could skip its conversion permanently.
    pub fn list_outstanding(&self) -> &[IndexedStep<'a>] {
        let last_passed = (0..self.steps.len()).rfind(|&position| {
            let ((_, (old, new)), stored) = (self.steps[position], self.table.latest());
            // A table that a client without the migration created has no record of it.
            let has_converted_fields = !is_extension(&old.shape, &new.shape)
                && (is_extension(stored, &new.shape) || is_extension(&new.shape, stored))
                && new.has_key(stored, self.table);
            self.is_applied(position)
                || new.find_version_in(self.table).is_some()
                || has_converted_fields
        });
        &self.steps[last_passed.map_or(0, |position| position + 1)..]
    }

    /// Whether the new type of `step` has the fields and the key that are already stored.
    pub fn is_noop(&self, (_, new): MigrationStep<'_>) -> bool {
        new.find_version_in(self.table) == Some(self.table.versions.len() - 1)
    }

    fn is_applied(&self, position: usize) -> bool {
        let (_, step @ (old, new)) = self.steps[position];
        let applied_count = self.count_migrations_from(&old.shape);
        if applied_count == 0 || !matches_version(&old.shape, self.table.latest()) {
            return applied_count > 0;
        }
        // The latest shape is also a former one, after a key change or a cycle of migrations.
        // Each migration from it added one entry to `migrated_versions`.
        let earlier_steps = self.steps[..position].iter();
        let earlier_count = earlier_steps
            .filter(|(_, (earlier, _))| matches_version(&earlier.shape, &old.shape))
            .count();
        // The client may have removed earlier steps, so a change of shape needs more evidence.
        let is_confirmed = || {
            if is_key_change(step) {
                return self.may_have_had_key(new);
            }
            self.count_migrations_from(&new.shape) > 0
                || self.steps[position + 1..].iter().any(|(_, (later, _))| {
                    !matches_version(&later.shape, &old.shape)
                        && self.count_migrations_from(&later.shape) > 0
                })
        };
        applied_count > earlier_count && is_confirmed()
    }

    /// Whether the table has the fields and the key of `declaration`, or may have had them before.
    fn may_have_had_key(&self, declaration: &Declaration) -> bool {
        declaration.find_version_in(self.table).is_some()
            || self.table.migrated_versions.iter().any(|version| {
                matches_version(&declaration.shape, &version.shape)
                    && version.key.as_ref().is_none_or(|key| key == declaration.key)
            })
    }

    fn count_migrations_from(&self, shape: &Shape) -> usize {
        self.table
            .migrated_versions
            .iter()
            .filter(|former| matches_version(shape, &former.shape))
            .count()
    }
}

fn is_key_change((old, new): MigrationStep<'_>) -> bool {
    matches_version(&old.shape, &new.shape)
}

/// Whether `extended` has every field and variant of `base`, with the same name and type.
pub(super) fn is_extension(base: &Shape, extended: &Shape) -> bool {
    let (mut pending, mut visited) = (vec![(Shape::ROOT, Shape::ROOT)], HashSet::default());
    while let Some((from, to)) = pending.pop() {
        match (&base[from], &extended[to]) {
            _ if !visited.insert((from, to)) => {}
            (Node::Scalar(a), Node::Scalar(b)) if a == b => {}
            (Node::Option(a), Node::Option(b)) | (Node::List(a, _), Node::List(b, _)) => {
                pending.push((*a, *b));
            }
            (Node::Map(a_key, a), Node::Map(b_key, b)) => {
                pending.extend([(*a_key, *b_key), (*a, *b)]);
            }
            (Node::Struct(a), Node::Struct(b)) | (Node::Enum(a), Node::Enum(b)) => {
                for member in &a.list {
                    let Some(counterpart) = b.named(&member.name) else { return false };
                    pending.push((member.node, counterpart.node));
                }
            }
            _ => return false,
        }
    }
    true
}
