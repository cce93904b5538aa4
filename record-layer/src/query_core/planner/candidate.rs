//! A candidate plan: an access path, and the operators that complete it.

use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::Output;
use super::access_path::{AccessPath, AccessSource, ConjunctSet, Conjuncts};
use super::order::{OrderFit, ResultOrder, SortNeed, build_ordered_scan};
use crate::error::Result;
use crate::expression::key::Column;
use crate::query_core::bound_query::{BoundItem, BoundQuery};
use crate::query_core::index_ranges::IndexRanges;
use crate::query_core::plan::{OrderId, PlanNode};
use crate::query_core::row_reader::RowContent;

pub(super) struct Candidate<'p> {
    pub path: AccessPath<'p>,
    pub fit: OrderFit,
    /// The conjuncts that are tested on entries, on records, and on related records.
    pub entry_conjuncts: ConjunctSet,
    pub record_conjuncts: ConjunctSet,
    pub relation_conjuncts: ConjunctSet,
    /// Whether records are read before the sort and the offset, and not only for the results.
    pub fetches_early: bool,
    pub output_needs_records: bool,
}

impl<'p> Candidate<'p> {
    pub fn new(
        query: &BoundQuery<'p>,
        conjuncts: &Conjuncts,
        path: AccessPath<'p>,
        order: (&ResultOrder, bool),
        output: Output,
    ) -> Self {
        let (order, is_order_required) = order;
        let fit = path.fit_order(query, is_order_required.then_some(order));
        let content = match &path.source {
            AccessSource::Scan(ranges) => ranges.get_content(),
            _ => RowContent::Key,
        };
        // A record that a scan yields may be only the header of a split one.
        let holds = |column: &Column, version: usize, is_exact: bool| {
            !matches!(content, RowContent::Record)
                && content.find_source(query.table, version, column, is_exact).is_some()
        };
        let mut holds_slot = |slot: usize| {
            holds(&query.columns[slot], query.row_version, query.aggregated_slots.contains(&slot))
        };
        let [mut entry_conjuncts, mut record_conjuncts, mut relation_conjuncts] =
            <[ConjunctSet; 3]>::default();
        for conjunct in
            (0..conjuncts.top_level_count).filter(|conjunct| !path.satisfied.contains(conjunct))
        {
            match &conjuncts.all[conjunct] {
                predicate if predicate.has_relation() => relation_conjuncts.push(conjunct),
                predicate if predicate.check_leaves(&mut holds_slot, &mut |_| true) => {
                    entry_conjuncts.push(conjunct)
                }
                _ => record_conjuncts.push(conjunct),
            }
        }
        let fetches_early = !(record_conjuncts.is_empty()
            && relation_conjuncts.is_empty()
            && query.logical.row_filters.is_empty())
            || (fit.sort != SortNeed::None
                && !order.columns.iter().all(|column| holds_slot(column.slot)));
        let holds_item = |item: &BoundItem<'_>| matches!(item, BoundItem::Field { column, .. } if holds(column, query.table.version, true));
        let output_needs_records = match output {
            Output::Keys => !query.aggregated_slots.iter().all(|&slot| holds_slot(slot)),
            Output::Values => query.logical.yields_records() || !query.items.iter().all(holds_item),
        };
        Self {
            path,
            fit,
            entry_conjuncts,
            record_conjuncts,
            relation_conjuncts,
            fetches_early,
            output_needs_records,
        }
    }

    pub fn scans_records(&self) -> bool {
        matches!(&self.path.source, AccessSource::Scan(IndexRanges { index: None, .. }))
    }

    /// Whether it reads each record apart, by its key.
    pub fn looks_up_records(&self) -> bool {
        !self.scans_records() && (self.fetches_early || self.output_needs_records)
    }

    /// Whether it reads only some of the entries, or else reads them in the order that is asked for.
    pub fn uses_index(&self, query: &BoundQuery<'_>) -> bool {
        !self.path.used.is_empty() || (!query.order.is_empty() && self.fit.sort != SortNeed::Full)
    }

    /// A hash that tells this candidate from the others of the same query.
    pub fn get_identity(&self) -> u64 {
        let hash_scan = |seed, ranges: &&IndexRanges<'_>| {
            xxh3_64_with_seed(ranges.prefixes.first().map_or(&[], |prefix| prefix), seed)
        };
        self.path.list_scans().iter().fold(0, hash_scan)
    }

    /// The plan's root, order and direction.
    pub fn build(
        self,
        query: &BoundQuery<'p>,
        order: (ResultOrder, bool),
        output: Output,
    ) -> Result<(PlanNode<'p>, OrderId, bool)> {
        let (order, is_order_required) = order;
        let OrderFit { first_column, is_reversed: is_input_reversed, sort } = self.fit;
        let (id, is_reversed) = match sort == SortNeed::None && !is_order_required {
            true => (
                self.path.get_order_id(query.table, first_column, is_input_reversed),
                is_input_reversed,
            ),
            false => (order.id, order.is_reversed),
        };
        let mut node = match self.path.source {
            AccessSource::Scan(ranges) => build_ordered_scan(ranges, first_column)?,
            AccessSource::KeyMerge(keys) => PlanNode::KeyMerge(keys),
            AccessSource::Concatenate(parts) => PlanNode::Concatenate(parts),
        };
        if !self.entry_conjuncts.is_empty() {
            node = PlanNode::Filter { input: Box::new(node), conjuncts: self.entry_conjuncts };
        }
        if self.fetches_early {
            node = PlanNode::Fetch(Box::new(node));
        }
        if !self.record_conjuncts.is_empty() {
            node = PlanNode::Filter { input: Box::new(node), conjuncts: self.record_conjuncts };
        }
        if !self.relation_conjuncts.is_empty() {
            node = PlanNode::SemiJoin { input: Box::new(node), conjuncts: self.relation_conjuncts };
        }
        if !query.logical.row_filters.is_empty() {
            node = PlanNode::ClosureFilter {
                input: Box::new(node),
                filters: &query.logical.row_filters,
            };
        }
        if sort != SortNeed::None {
            let is_presorted = sort == SortNeed::Ties && !order.columns.is_empty();
            node = PlanNode::Sort {
                input: Box::new(node),
                columns: order.columns,
                is_presorted,
                is_input_reversed,
            };
        }
        if query.logical.get_offset() > 0 {
            node = PlanNode::Skip(Box::new(node));
        }
        if self.output_needs_records && !self.fetches_early {
            node = PlanNode::Fetch(Box::new(node));
        }
        if output == Output::Values && !query.items.is_empty() {
            node = PlanNode::Project(Box::new(node));
        }
        Ok((node, id, is_reversed))
    }
}
