//! What a verification found.

use std::collections::BTreeSet;

use crate::keyspace::Id;
use crate::metadata::index::Index;
use crate::metadata::table::Table;

/// The maximum number of problems that are listed.
const MAX_LISTED: usize = 1000;

/// What [`Store::verify`](crate::Store::verify) found.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Verification {
    /// The records that were checked.
    pub records: u64,
    /// The index entries that were checked.
    pub entries: u64,
    /// The first thousand problems.
    pub problems: Vec<Problem>,
    /// The number of all problems.
    pub problem_count: u64,
    pub(super) corrupt_indexes: BTreeSet<Id>,
    /// The table and key of each record that cannot be read.
    pub(super) unreadable: Vec<(Id, Vec<u8>)>,
}

/// A difference between records and an index, or a record that cannot be read.
#[derive(Clone, Debug, PartialEq, Eq, derive_more::Display)]
#[display("{record_type}{}: {description}", index.as_ref().map(|index| format!("::{index}")).unwrap_or_default())]
#[non_exhaustive]
pub struct Problem {
    /// The stored name of the type.
    pub record_type: String,
    /// The index, unless the record itself is corrupt.
    pub index: Option<String>,
    /// What is wrong.
    pub description: String,
}

impl Verification {
    /// Whether nothing is wrong.
    pub fn is_clean(&self) -> bool {
        self.problem_count == 0
    }

    pub(super) fn add_problem(
        &mut self,
        table: &Table,
        index: Option<&Index>,
        description: String,
    ) {
        self.problem_count += 1;
        self.corrupt_indexes.extend(index.map(|index| index.definition.id));
        if self.problems.len() < MAX_LISTED {
            let index = index.map(|index| index.definition.name.clone());
            self.problems.push(Problem {
                record_type: table.definition.name.clone(),
                index,
                description,
            });
        }
    }

    pub(super) fn merge(&mut self, other: Self) {
        self.records += other.records;
        self.entries += other.entries;
        self.problem_count += other.problem_count;
        self.problems.extend(other.problems.into_iter().take(MAX_LISTED - self.problems.len()));
        self.corrupt_indexes.extend(other.corrupt_indexes);
        self.unreadable.extend(other.unreadable);
    }
}
