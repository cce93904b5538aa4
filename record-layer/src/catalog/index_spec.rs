//! The definition of an index. It is plain data, so any client can maintain any index.
//!
//! Catalogs store these types by their field and variant names. A new option is a field that is
//! skipped at its default, with a required feature: see [`IndexSpec::list_required_features`].

use serde::{Deserialize, Serialize};

use super::condition::Condition;
use crate::expression::key::ColumnSpec;

/// What an index holds. `F` names a field: by name in a client, and by id in a catalog.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct IndexSpec<F> {
    /// What is done with the columns.
    pub kind: IndexKind,
    /// The columns. For a sum, minimum or maximum, those of the group come before the measured one.
    pub columns: Vec<ColumnSpec<F>>,
    /// Only records that meet all of these are indexed.
    #[serde(default = "Vec::new", skip_serializing_if = "Vec::is_empty")]
    pub when: Vec<Condition<F>>,
    /// The record's own fields that each entry holds a copy of.
    #[serde(default = "Vec::new", skip_serializing_if = "Vec::is_empty")]
    pub covering: Vec<F>,
}

/// The kinds of index.
// Format 1 stores a variant's position, so new ones go last.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub enum IndexKind {
    /// Finds records by the columns' values.
    Value,
    /// Like `Value`, and rejects two records with the same values.
    Unique,
    /// Finds records by the words of its last column.
    Text,
    /// Like `Value`, and also knows each record's position.
    Rank,
    /// Like `Value`, where the columns must be the key of a record of type `target`.
    Reference {
        /// The stored name of the type that is referred to.
        target: String,
        /// Whether deleting the target deletes its referrers, instead of being rejected.
        cascade: bool,
    },
    /// Counts the records of each group.
    Count,
    /// Adds up the last column in each group.
    Sum,
    /// Knows the least value of the last column in each group.
    Min,
    /// Knows the greatest value of the last column in each group.
    Max,
}

/// What the layers below the index maintainers need to know about a kind.
impl IndexKind {
    /// The name of the type that a foreign key references.
    pub(crate) fn get_referenced_type(&self) -> Option<&str> {
        if let Self::Reference { target, .. } = self { Some(target) } else { None }
    }

    pub(crate) fn is_foreign_key(&self) -> bool {
        self.get_referenced_type().is_some()
    }

    pub(crate) fn is_text(&self) -> bool {
        *self == Self::Text
    }

    pub(crate) fn is_cascading(&self) -> bool {
        matches!(self, Self::Reference { cascade: true, .. })
    }

    /// Whether the index can reject a write because of another record.
    pub(crate) fn is_constraint(&self) -> bool {
        self.is_foreign_key() || *self == Self::Unique
    }
}
