//! What the validation of a load found.

use super::key_usage::{KeyRole, KeyUsage};
use crate::metadata::table::Table;

const MAX_LISTED_OBJECTIONS: usize = 1000;

/// What a [`LoadCheck`](crate::dynamic::LoadCheck) found. Records go by the numbers that they were
/// added with.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Checked {
    /// Up to a thousand objections, by number.
    pub objections: Vec<Objection>,
    /// The number of all objections.
    pub objection_count: u64,
    /// The records, ascending, that refer to a later one. A load accepts them.
    pub refer_ahead: Vec<u64>,
    /// Always `None`: all records are compared with each other, whatever their number.
    pub partial_from: Option<u64>,
}

/// A reason why one record cannot be loaded.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub struct Objection {
    /// The record's number.
    pub number: u64,
    /// The columns at fault.
    pub columns: Vec<String>,
    /// What is wrong.
    pub reason: String,
    /// The number of the other new record that is involved.
    pub other: Option<u64>,
    /// Whether the objection is that a stored record has its key.
    pub is_stored: bool,
}

impl Checked {
    pub(super) fn add_objection(
        &mut self,
        table: &Table,
        number: u64,
        role: KeyRole,
        reason: String,
        other: Option<u64>,
    ) {
        let columns = match role {
            KeyRole::Primary => &table.key,
            KeyRole::Unique(position) | KeyRole::Target(position) | KeyRole::Holder(position) => {
                &table.indexes[usize::from(position)].columns
            }
        };
        let columns = columns.iter().map(|column| column.name.clone()).collect();
        let is_stored = role == KeyRole::Primary && other.is_none();
        self.push_objection(Objection { number, columns, reason, other, is_stored });
    }

    pub(super) fn push_objection(&mut self, objection: Objection) {
        self.objection_count += 1;
        self.objections.push(objection);
        if self.objections.len() == 2 * MAX_LISTED_OBJECTIONS {
            self.truncate_objections();
        }
    }

    pub(super) fn truncate_objections(&mut self) {
        self.objections.sort_unstable();
        self.objections.truncate(MAX_LISTED_OBJECTIONS);
    }

    /// `owner` is the number of the first other row that has the key of `usage`.
    pub(super) fn check_key_usage(&mut self, table: &Table, usage: KeyUsage, owner: Option<u64>) {
        let reason = match (usage.role, owner) {
            (KeyRole::Primary, _) => "the key is repeated",
            (KeyRole::Unique(_), _) => "the value must be unique, and is repeated",
            (KeyRole::Target(_), None) => {
                "the value refers to a record that is neither stored nor among the new ones"
            }
            (KeyRole::Holder(_), None) => "the value must be unique, and a stored record has it",
            (KeyRole::Target(_), Some(owner)) if owner > usage.number => {
                return self.refer_ahead.push(usage.number);
            }
            (_, Some(_)) => return,
        };
        self.add_objection(table, usage.number, usage.role, reason.into(), owner);
    }
}
