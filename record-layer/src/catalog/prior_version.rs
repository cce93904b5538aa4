//! Lets an older client open a store that a newer one created, as happens to new tenants in a
//! rolling deploy or a rollback.
//!
//! Such a store has never had the older shape, which therefore looks like fields removed by
//! accident. That another store of the database has had it is what tells the two apart.

use std::cell::RefCell;

use foldhash::HashMap;

use super::compatibility::derive_next_version;
use super::declaration::Declaration;
use super::definition::{Catalog, TableDefinition};
use crate::types::descriptor::{Node, Shape};
use crate::types::equivalence::is_equivalent;

impl Catalog {
    /// Whether some version of one of this store's types is `declaration`.
    pub fn contains_version(&self, declaration: &Declaration) -> bool {
        let table = self.visible(declaration.name).map(|position| &self.tables[position]);
        table.is_some_and(|table| declaration.find_version_in(table).is_some())
    }

    /// Makes `declaration` an earlier version of its type, if the first one could have come from it.
    pub fn insert_prior_version(&mut self, declaration: &Declaration) {
        if let Some(position) =
            self.visible(declaration.name).filter(|_| !self.contains_version(declaration))
            && self.is_type_supported(declaration.name)
            && let Some(table) = rebuild_with_prior_version(&self.tables[position], declaration)
        {
            self.tables[position] = table;
        }
    }
}

/// Rows name their version by position, so no version can be inserted first. A second copy of the
/// history is appended instead, starting from the older shape.
fn rebuild_with_prior_version(
    table: &TableDefinition,
    declaration: &Declaration,
) -> Option<TableDefinition> {
    let (mut last_member, first) = (table.last_member, &table.versions[0]);
    let older = declaration.derive_first_version(&mut last_member).ok()?;
    let first_again = derive_next_version(first, Some(&older), &mut last_member).ok()?;

    // Each member that the first version has must keep the id that it has there.
    let ids = RefCell::new(HashMap::default());
    let is_consistent =
        is_equivalent((&first_again, Shape::ROOT), (first, Shape::ROOT), |again, first| {
            let mut pairs = again.list.iter().zip(&first.list);
            pairs.all(|(again, first)| {
                *ids.borrow_mut().entry(again.id).or_insert(first.id) == first.id
            })
        });
    let mut rebuilt_history = [older, first_again];
    for node in rebuilt_history.iter_mut().flat_map(|shape| &mut shape.nodes) {
        if let Node::Struct(members) | Node::Enum(members) = node {
            for member in &mut members.list {
                member.id = ids.borrow().get(&member.id).copied().unwrap_or(member.id);
            }
        }
    }
    let versions = [&table.versions[..], &rebuilt_history, &table.versions[1..]].concat();
    (is_consistent && declaration.has_key(&rebuilt_history[0], table)).then(|| TableDefinition {
        versions,
        last_member,
        ..table.clone()
    })
}
