//! References, found by the name of their index, as relations between record types.

use super::RecordType;
use super::field_ref::Origin;
use super::predicate::Predicate;
use crate::error::{Result, error};
use crate::expression::predicate::{IndexRef, LogicalPredicate, RelationDirection, RelationRef};
use crate::query_core::logical::Cardinality;

/// A reference from one record type to another, from [`RecordType::relation`].
#[derive(Clone)]
pub struct Relation {
    /// The referencing type, and the name of its index.
    pub(super) source: Origin,
    pub(super) target: RecordType,
    pub(super) cardinality: Cardinality,
    index: IndexRef,
}

impl RecordType {
    /// This type's reference whose index is called `index`, such as `by_author`.
    pub fn relation(&self, index: &str) -> Result<Relation> {
        let source = Origin { record_type: self.clone(), name: index.into() };
        let found = self.own_indexes().find(|own| own.definition.name == index);
        let Some((index, target)) = found
            .and_then(|index| Some((index, index.definition.spec.kind.get_referenced_type()?)))
        else {
            let references =
                self.own_indexes().filter(|own| own.definition.spec.kind.is_foreign_key());
            let names: Vec<_> = references.map(|own| &own.definition.name).collect();
            return Err(error!(InvalidInput, "{source} is not one of the references {names:?}"));
        };
        let cardinality = if index.args.iter().any(|column| column.is_each()) {
            Cardinality::Many
        } else if index.args.iter().any(|column| column.codec.optional) {
            Cardinality::Optional
        } else {
            Cardinality::One
        };
        Ok(Relation {
            source,
            target: Self::new(&self.store, &self.schema, self.schema.named(target)?),
            cardinality,
            index: IndexRef::Stored(index.definition.id),
        })
    }
}

impl Relation {
    /// The type that has the reference.
    pub fn source(&self) -> &RecordType {
        &self.source.record_type
    }

    /// The type that it references.
    pub fn target(&self) -> &RecordType {
        &self.target
    }

    /// That the referenced record satisfies `predicate`. A reference that is `None` does not, and
    /// one with `each` does if any of its targets does.
    pub fn matches(&self, predicate: Predicate) -> Predicate {
        let relation = self.get_relation_ref(RelationDirection::ToTarget);
        let predicate = predicate.into_logical(&self.target);
        Predicate::new(&self.source, LogicalPredicate::from_relation(relation, predicate))
    }

    pub(super) fn get_relation_ref(&self, direction: RelationDirection) -> RelationRef {
        let (source, target) = (self.source().get_table_ref(), self.target.get_table_ref());
        RelationRef { source, index: self.index, target, direction }
    }

    /// The name of the reference as its target sees it, such as `Comment.by_article`.
    pub(super) fn get_reverse_origin(&self) -> Origin {
        let name = format!("{}.{}", self.source().name(), self.source.name);
        Origin { record_type: self.target.clone(), name: name.into() }
    }
}

impl Predicate {
    /// That some record which references this one through `relation` satisfies `predicate`.
    pub fn exists(relation: &Relation, predicate: Self) -> Self {
        let logical = LogicalPredicate::from_relation(
            relation.get_relation_ref(RelationDirection::ToSources),
            predicate.into_logical(relation.source()),
        );
        Self::new(&relation.get_reverse_origin(), logical)
    }
}

debug_as_name!(Relation);
