//! A query with criteria, compiled against one version of the catalog.

use std::sync::{Arc, LazyLock};

use xxhash_rust::xxh3::xxh3_64;

use super::logical::{
    Cardinality, LogicalQuery, OrderTerm, Projection, ProjectionItem, QuerySource,
};
use crate::codec::row::Encoder;
use crate::error::Result;
use crate::expression::binder::{Binder, intern_column, resolve_path};
use crate::expression::bound_predicate::BoundPredicate;
use crate::expression::display::describe_predicate;
use crate::expression::key::{Column, ColumnSpec};
use crate::expression::predicate::{
    LogicalPredicate, RelationDirection, RelationRef, RelationTest, TableRef,
};
use crate::metadata::index::{Index, IndexedRecord};
use crate::metadata::schema::Schema;
use crate::metadata::table::Table;
use crate::types::descriptor::MemberId;

pub(crate) struct BoundQuery<'p> {
    pub table: &'p Table,
    /// The version in which rows are evaluated. That is the latest, so that a value which this
    /// client cannot hold is compared like any other, unless it has retired one of the fields.
    pub row_version: usize,
    /// The columns that slots name, all ascending.
    pub columns: Vec<Column>,
    pub predicate: BoundPredicate,
    pub relations: Vec<BoundRelation<'p>>,
    /// The requested order, without columns that the predicate fixes to one value.
    pub order: Vec<OrderColumn>,
    pub items: Vec<BoundItem<'p>>,
    /// The columns that an aggregate reads.
    pub aggregated_slots: Vec<usize>,
    pub logical: &'p LogicalQuery<'p>,
    pub requires_index: bool,
    /// A hash of the table, predicate and order that is the same for every client.
    pub fingerprint: u64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct OrderColumn {
    pub slot: usize,
    pub is_descending: bool,
}

/// A reference, and a query over the table that it is followed to.
pub(crate) struct BoundRelation<'p> {
    pub reference: BoundReference<'p>,
    pub direction: RelationDirection,
    pub query: Arc<BoundQuery<'p>>,
    /// Towards the sources: the slots in `query` of the reference's columns.
    pub reference_slots: Vec<usize>,
    /// In a predicate, if the reference has one column: the slot of the outer query that holds
    /// the target's key.
    pub joined_slot: Option<usize>,
}

#[derive(Clone, Copy)]
pub(crate) struct BoundReference<'p> {
    pub source: &'p Table,
    pub index: &'p Index,
    pub target: &'p Table,
}

/// A [`ProjectionItem`], compiled.
pub(crate) enum BoundItem<'p> {
    Record,
    /// A field, as a column in this client's version.
    Field {
        column: Column,
        adds_option: bool,
    },
    Targets(BoundReference<'p>, Cardinality),
    Sources(BoundRelation<'p>),
}

/// Stands for the options of a subquery that is only a predicate.
static PLAIN_QUERY: LazyLock<LogicalQuery<'static>> = LazyLock::new(|| {
    LogicalQuery::over_table(TableRef::Stored { store_uid: 0, id: 0, version: 0 })
});

impl<'p> BoundQuery<'p> {
    /// Compiles `query`, and also the fields at `aggregated_paths`.
    pub fn new(
        schema: &'p Schema,
        query: &'p LogicalQuery<'p>,
        aggregated_paths: &[&[u16]],
    ) -> Result<Self> {
        let table = schema.resolve_table(query.table)?;
        let criteria = match &query.source {
            QuerySource::Criteria(criteria) => criteria,
            QuerySource::Invalid(error) => return Err(error.clone()),
            QuerySource::Indexes { .. } => {
                unreachable!("a query that names its indexes is not bound")
            }
        };
        let mut bound =
            Self::bind(schema, table, &criteria.predicate, &criteria.order, aggregated_paths)?;
        if let Projection::Items(items) = &query.projection {
            bound.items =
                items.iter().map(|item| bind_item(schema, table, item)).collect::<Result<_>>()?;
        }
        Ok(Self { logical: query, requires_index: criteria.requires_index, ..bound })
    }

    fn bind(
        schema: &'p Schema,
        table: &'p Table,
        predicate: &'p LogicalPredicate,
        terms: &[OrderTerm],
        aggregated_paths: &[&[u16]],
    ) -> Result<Self> {
        let bind_in = |row_version: usize| {
            let mut binder = Binder::new(table.shape(), &table.definition.versions[row_version]);
            let predicate = binder.bind_predicate(predicate)?;
            let mut order = Vec::with_capacity(terms.len());
            for OrderTerm { path, is_descending } in terms {
                order.push(OrderColumn {
                    slot: binder.bind_path(path, false)?,
                    is_descending: *is_descending,
                });
            }
            let slots = aggregated_paths.iter().map(|path| binder.bind_path(path, false));
            let aggregated_slots = slots.collect::<Result<Vec<_>>>()?;
            Result::<_>::Ok((row_version, binder, predicate, order, aggregated_slots))
        };
        let (
            row_version,
            Binder { mut columns, relations, .. },
            predicate,
            mut order,
            aggregated_slots,
        ) = bind_in(table.latest()).or_else(|_| bind_in(table.version))?;
        let bind_relation = |test: &'p RelationTest| {
            let other = test.relation.get_other_table(schema)?;
            BoundRelation::new(
                schema,
                &test.relation,
                Self::bind(schema, other, &test.predicate, &[], &[])?,
            )
        };
        let mut relations = relations.into_iter().map(bind_relation).collect::<Result<Vec<_>>>()?;

        let mut identity = Encoder::with_capacity(128);
        identity.put_bytes(&table.prefix);
        predicate.write_identity(&mut identity);
        order.iter().for_each(|term| identity.put((term.slot as u64, term.is_descending)));
        columns.iter().for_each(|column| write_column_identity(&column.spec, &mut identity));
        for BoundRelation { reference, direction, query, .. } in &relations {
            identity.put((*direction == RelationDirection::ToTarget, query.fingerprint));
            reference
                .index
                .columns
                .iter()
                .for_each(|column| write_column_identity(&column.spec, &mut identity));
        }

        for relation in &mut relations {
            let is_to_target = relation.direction == RelationDirection::ToTarget;
            if let [column] =
                &if is_to_target { &relation.reference.index.columns } else { &table.key }[..]
            {
                relation.joined_slot = Some(intern_column(
                    &mut columns,
                    &table.definition.versions[row_version],
                    column.spec.clone(),
                )?);
            }
        }
        let predicate = predicate.restrict_to_domains(&columns);
        order.retain(|term| !is_fixed(&predicate, term.slot));
        Ok(Self {
            table,
            row_version,
            columns,
            predicate,
            relations,
            order,
            items: Vec::new(),
            aggregated_slots,
            logical: &PLAIN_QUERY,
            requires_index: false,
            fingerprint: xxh3_64(&identity.bytes),
        })
    }

    /// The slot that has the values of a column of an index or of the key, which is added if it is new.
    pub fn add_slot(&mut self, column: &Column) -> Result<usize> {
        intern_column(
            &mut self.columns,
            &self.table.definition.versions[self.row_version],
            column.spec.clone(),
        )
    }

    /// Whether every result has the same value in `column`.
    pub fn is_constant(&self, column: &Column) -> bool {
        self.columns.iter().enumerate().any(|(slot, own)| {
            own.spec.path == column.spec.path
                && !column.is_each()
                && is_fixed(&self.predicate, slot)
        })
    }

    pub fn describe_predicate(&self, predicate: &BoundPredicate) -> String {
        describe_predicate(predicate, &self.columns, &|relation| {
            let BoundRelation { reference, direction, query, .. } = &self.relations[relation];
            let verb = if *direction == RelationDirection::ToTarget { "matches" } else { "exists" };
            format!("{verb}({}, {})", reference.index, query.describe_predicate(&query.predicate))
        })
    }

    pub fn describe_order(&self, order: &[OrderColumn], is_reversed: bool) -> String {
        let describe_term = |term: &OrderColumn| {
            let direction = if term.is_descending == is_reversed { "" } else { " desc" };
            format!("{}{direction}", self.columns[term.slot].name)
        };
        order.iter().map(describe_term).collect::<Vec<_>>().join(", ")
    }
}

fn is_fixed(predicate: &BoundPredicate, fixed_slot: usize) -> bool {
    predicate.get_conjuncts().iter().any(|conjunct| {
        matches!(conjunct, BoundPredicate::In { slot, values } if *slot == fixed_slot && values.get_single_point().is_some())
    })
}

pub(crate) fn write_column_identity(spec: &ColumnSpec<MemberId>, out: &mut Encoder) {
    out.put((spec.path.len() as u64, spec.each, spec.desc, spec.is_transformed()));
    if spec.casefold {
        out.put_bytes(b"casefold");
    }
    spec.path.iter().for_each(|&id| out.put(id));
}

fn bind_item<'p>(
    schema: &'p Schema,
    table: &'p Table,
    item: &'p ProjectionItem,
) -> Result<BoundItem<'p>> {
    Ok(match item {
        ProjectionItem::Record => BoundItem::Record,
        ProjectionItem::Field { path, adds_option } => {
            let spec = ColumnSpec::plain(resolve_path(table.shape(), path)?);
            BoundItem::Field {
                column: Column::for_any_type(table.shape(), spec)?,
                adds_option: *adds_option,
            }
        }
        ProjectionItem::Targets { relation, cardinality } => {
            BoundItem::Targets(relation.resolve(schema)?, *cardinality)
        }
        ProjectionItem::Sources { relation, query } => BoundItem::Sources(BoundRelation::new(
            schema,
            relation,
            BoundQuery::new(schema, query, &[])?,
        )?),
    })
}

impl<'p> BoundRelation<'p> {
    fn new(schema: &'p Schema, relation: &RelationRef, mut query: BoundQuery<'p>) -> Result<Self> {
        let (reference, mut reference_slots) = (relation.resolve(schema)?, Vec::new());
        if relation.direction == RelationDirection::ToSources {
            for column in &reference.index.columns {
                reference_slots.push(query.add_slot(column)?);
            }
        }
        Ok(Self {
            reference,
            direction: relation.direction,
            query: Arc::new(query),
            reference_slots,
            joined_slot: None,
        })
    }
}

impl RelationRef {
    fn resolve<'p>(&self, schema: &'p Schema) -> Result<BoundReference<'p>> {
        let source = schema.resolve_table(self.source)?;
        let index = source.resolve_index(self.index)?.expect("a reference has an index");
        Ok(BoundReference { source, index, target: schema.resolve_table(self.target)? })
    }

    fn get_other_table<'p>(&self, schema: &'p Schema) -> Result<&'p Table> {
        schema.resolve_table(match self.direction {
            RelationDirection::ToTarget => self.target,
            RelationDirection::ToSources => self.source,
        })
    }
}

impl BoundReference<'_> {
    /// Calls `visit` with the primary key of each record that the stored source record references,
    /// in the order of its fields.
    pub fn for_each_target(
        &self,
        key: &[u8],
        value: &[u8],
        mut visit: impl FnMut(&[u8]),
    ) -> Result<()> {
        let fields = self.source.latest_fields(key, value)?;
        let (record, index) = (IndexedRecord::new(self.source, key, &fields)?, self.index);
        index.for_each_key(index.columns.len(), &record, &mut |entry_key, has_none| {
            if !has_none {
                visit(&entry_key[index.prefix.len()..]);
            }
            Ok(())
        })
    }
}
