//! Required features: what a client must implement to write a record type.
//!
//! A client that lacks one reads the type through the indexes that it understands, and changes
//! neither its records nor its definition. To add an index kind or option, give it a name in
//! [`SUPPORTED_FEATURES`] and return that name from [`IndexSpec::list_required_features`].

use std::collections::BTreeSet;

use super::definition::{Catalog, TableDefinition};
use super::index_spec::{IndexKind, IndexSpec};
use crate::error::{Result, error};
use crate::expression::key::ColumnSpec;

/// A column with `casefold`.
const CASEFOLD: &str = "casefold";

/// A partial index whose condition is more than equalities.
const INDEX_PREDICATE: &str = "index_predicate";

/// A key field that is a struct, which stands for the columns of its own fields.
const STRUCT_KEY: &str = "struct_key";

/// The features that this release implements. Catalogs store these names.
const SUPPORTED_FEATURES: &[&str] = &[CASEFOLD, INDEX_PREDICATE, STRUCT_KEY];

pub(super) fn is_feature_supported(name: &str) -> bool {
    SUPPORTED_FEATURES.contains(&name)
}

impl<F> IndexSpec<F> {
    /// The features that maintaining this index requires: none if format 1 could express it.
    ///
    /// The patterns are exhaustive so that a new kind or option does not compile until it is here.
    pub(crate) fn list_required_features(&self) -> BTreeSet<String> {
        use IndexKind::{Count, Max, Min, Rank, Reference, Sum, Text, Unique, Value};
        let Self { kind, columns, when, covering: _ } = self;
        match kind {
            Value | Unique | Text | Rank | Count | Sum | Min | Max => {}
            Reference { target: _, cascade: _ } => {}
        }
        let mut features = BTreeSet::new();
        for ColumnSpec { path: _, each: _, desc: _, lowercase: _, casefold } in columns {
            features.extend(casefold.then(|| CASEFOLD.into()));
        }
        if when.iter().any(|condition| condition.as_equality().is_none()) {
            features.insert(INDEX_PREDICATE.into());
        }
        features
    }
}

impl TableDefinition {
    /// Whether this release implements every feature that the table requires.
    #[inline]
    pub fn is_supported(&self) -> bool {
        self.preserved.missing_features.is_empty()
    }

    /// Returns `NewerFormat` unless this release can write the table.
    #[inline]
    pub fn check_supported(&self) -> Result<()> {
        if self.is_supported() {
            return Ok(());
        }
        Err(error!(
            NewerFormat,
            "record type {} requires the features {:?}, which this release lacks; upgrade this \
             client to write the type, change its definition or use the indexes that need them",
            self.name,
            self.preserved.missing_features
        )
        .with_record_type(&self.name))
    }
}

impl Catalog {
    /// The features that writers of `table` need. Deletes enforce the foreign keys that reference
    /// the table, so those count too.
    pub(super) fn list_required_features(&self, table: &TableDefinition) -> BTreeSet<String> {
        let foreign_keys = self
            .tables
            .iter()
            .flat_map(|other| &other.indexes)
            .filter(|index| index.spec.kind.get_referenced_type() == Some(&table.name));
        let indexes = table.indexes.iter().chain(foreign_keys);
        let key_features = table.has_struct_key().then(|| STRUCT_KEY.into());
        indexes.flat_map(|index| index.spec.list_required_features()).chain(key_features).collect()
    }

    /// Whether this release can change the record type `name`, and any migration of it.
    pub fn is_type_supported(&self, name: &str) -> bool {
        self.tables.iter().all(|table| table.name != name || table.is_supported())
    }

    /// Rejects `updated` if it changes or removes an unsupported table. Watching one is allowed.
    pub fn check_update(&self, updated: &Self) -> Result<()> {
        for table in self.tables.iter().filter(|table| !table.is_supported()) {
            let is_unchanged = |other: &TableDefinition| {
                TableDefinition { watched: table.watched, ..other.clone() } == *table
            };
            if !updated.tables.iter().any(|other| other.id == table.id && is_unchanged(other)) {
                return table.check_supported();
            }
        }
        Ok(())
    }
}
