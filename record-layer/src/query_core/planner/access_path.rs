//! The ways of reading a superset of a predicate's matches from the key and the indexes.

use std::cmp::Reverse;
use std::ops::Range;

use smallvec::SmallVec;

use crate::codec::key_bounds::VALUES_END;
use crate::error::Result;
use crate::expression::bound_predicate::{BoundPredicate, BoundTest};
use crate::expression::interval_set::IntervalSet;
use crate::expression::key::Column;
use crate::limits;
use crate::metadata::index::Index;
use crate::metadata::table::Table;
use crate::query_core::bound_query::{BoundQuery, OrderColumn};
use crate::query_core::index_ranges::IndexRanges;
use crate::query_core::plan::KeySet;

/// Planning time is bounded by trying no more than this many conjuncts of each costly kind.
const MAX_ALTERNATIVES: usize = 8;
const MAX_UNION_BRANCHES: usize = 256;
/// An operand of an intersection reads each of its prefixes apart.
const MAX_OPERAND_PREFIXES: usize = 64;

pub(super) type ConjunctSet = SmallVec<usize, 4>;

#[derive(Clone)]
pub(super) struct AccessPath<'p> {
    pub source: AccessSource<'p>,
    /// The conjuncts that narrow what is read.
    pub used: ConjunctSet,
    /// Those of them that every row satisfies, so that they need no recheck.
    pub satisfied: ConjunctSet,
    /// Whether it fixes a column or bounds one on both sides, which a full scan rarely beats.
    pub is_selective: bool,
}

#[derive(Clone)]
pub(super) enum AccessSource<'p> {
    Scan(IndexRanges<'p>),
    KeyMerge(KeySet<'p>),
    Concatenate(Vec<IndexRanges<'p>>),
}

/// The conjuncts of a predicate, and then those of the branches of its disjunctions.
pub(super) struct Conjuncts {
    pub all: Vec<BoundPredicate>,
    pub top_level_count: usize,
}

impl Conjuncts {
    pub fn new(predicate: BoundPredicate) -> Self {
        let all = match predicate {
            BoundPredicate::And(all) => all,
            only => vec![only],
        };
        Self { top_level_count: all.len(), all }
    }
}

impl<'p> AccessPath<'p> {
    pub fn list_scans(&self) -> Vec<&IndexRanges<'p>> {
        match &self.source {
            AccessSource::Scan(ranges) => vec![ranges],
            AccessSource::KeyMerge(keys) => keys.list_scans(),
            AccessSource::Concatenate(parts) => parts.iter().collect(),
        }
    }

    pub fn count_ranges(&self) -> usize {
        match &self.source {
            AccessSource::Scan(ranges) => ranges.get_range_count(),
            _ => self.list_scans().iter().map(|ranges| ranges.get_range_count()).sum(),
        }
    }

    /// The most records that it yields, if it only looks up whole keys.
    pub fn get_point_count(&self) -> Option<usize> {
        match &self.source {
            AccessSource::Scan(ranges) if ranges.are_points => Some(ranges.prefixes.len()),
            AccessSource::KeyMerge(KeySet::Union(operands)) if operands.is_empty() => Some(0),
            _ => None,
        }
    }

    pub fn uses_all_of(&self, other: &Self) -> bool {
        other.used.iter().all(|conjunct| self.used.contains(conjunct))
    }

    /// Orders paths by how narrow they are likely to be, where there are no statistics.
    pub fn get_rank(&self) -> impl Ord + use<> {
        (self.get_point_count().is_some(), self.is_selective, self.used.len(), self.satisfied.len())
    }

    /// Its keys in order, if it reads them so.
    fn to_key_set(&self, table: &Table) -> Option<KeySet<'p>> {
        match &self.source {
            AccessSource::Scan(ranges) => {
                let column_count =
                    ranges.index.map_or(table.key.len(), |index| index.columns.len());
                let is_whole = matches!(&ranges.suffixes[..], [(begin, end)] if begin.is_empty() && **end == *VALUES_END);
                (ranges.fixed_column_count == column_count
                    && is_whole
                    && ranges.prefixes.len() <= MAX_OPERAND_PREFIXES)
                    .then(|| KeySet::Scan { ranges: ranges.clone(), filters: &[] })
            }
            AccessSource::KeyMerge(keys) => Some(keys.clone()),
            AccessSource::Concatenate(_) => None,
        }
    }
}

/// Every path worth comparing. The first reads the records themselves. With `needs_records`, an
/// index is of no use unless it narrows or orders them.
pub(super) fn list_access_paths<'p>(
    query: &BoundQuery<'p>,
    conjuncts: &mut Conjuncts,
    needs_records: bool,
) -> Result<Vec<AccessPath<'p>>> {
    let top_level = 0..conjuncts.top_level_count;
    if conjuncts.all == [BoundPredicate::FALSE] {
        let (source, used) =
            (AccessSource::KeyMerge(KeySet::Union(Vec::new())), ConjunctSet::from([0]));
        return Ok(vec![AccessPath { source, satisfied: used.clone(), used, is_selective: true }]);
    }
    let is_useful = |index: &Index| {
        let has_first_term = |term: &OrderColumn| {
            index
                .columns
                .iter()
                .chain(&query.table.key)
                .any(|column| column.has_same_values(&query.columns[term.slot]))
        };
        !needs_records || query.order.first().is_some_and(has_first_term)
    };
    let mut paths = list_scans(query, conjuncts, top_level.clone(), is_useful)?;
    let is_disjunction = |&conjunct: &usize| matches!(&conjuncts.all[conjunct], BoundPredicate::Or(branches) if branches.len() <= MAX_UNION_BRANCHES);
    for conjunct in ConjunctSet::from_iter(top_level.filter(is_disjunction).take(MAX_ALTERNATIVES))
    {
        paths.extend(build_union(query, conjuncts, conjunct)?);
    }
    paths.extend(build_intersection(query.table, &paths));
    Ok(paths)
}

/// A scan of the records, and of each index that the conjuncts in `scope` narrow or that `is_useful`.
fn list_scans<'p>(
    query: &BoundQuery<'p>,
    conjuncts: &Conjuncts,
    scope: Range<usize>,
    is_useful: impl Fn(&Index) -> bool,
) -> Result<Vec<AccessPath<'p>>> {
    let mut paths = Vec::with_capacity(3);
    paths.extend(build_scan(query, conjuncts, scope.clone(), None, None)?);
    for index in query
        .table
        .indexes
        .iter()
        .filter(|index| index.is_readable() && index.get_maintainer().has_entry_per_value())
    {
        let is_tested = |column| {
            conjuncts.all[scope.clone()]
                .iter()
                .any(|conjunct| get_values(query, conjunct, column).is_some())
        };
        if !(index.columns.first().is_some_and(is_tested)
            || index.condition != BoundPredicate::TRUE
            || is_useful(index))
        {
            continue;
        }
        let known = || {
            conjuncts.all[..conjuncts.top_level_count].iter().chain(&conjuncts.all[scope.clone()])
        };
        let is_implied = |required| {
            known().any(|known| known.implies(&query.columns, required, &index.condition_columns))
        };
        if !index.condition.get_conjuncts().iter().all(is_implied) {
            continue;
        }
        let Some(collection) = index.columns.iter().find(|column| column.is_each()) else {
            paths.extend(build_scan(query, conjuncts, scope.clone(), Some(index), None)?);
            continue;
        };
        // A record can have two required elements, and then either finds it.
        let tests = scope
            .clone()
            .filter(|&conjunct| get_values(query, &conjuncts.all[conjunct], collection).is_some());
        for conjunct in tests.take(MAX_ALTERNATIVES) {
            paths.extend(build_scan(query, conjuncts, scope.clone(), Some(index), Some(conjunct))?);
        }
    }
    Ok(paths)
}

/// The values to which `conjunct` limits the field of `column`.
fn get_values<'c>(
    query: &BoundQuery<'_>,
    conjunct: &'c BoundPredicate,
    column: &Column,
) -> Option<&'c IntervalSet> {
    let (slot, values) = match conjunct {
        BoundPredicate::In { slot, values } => (slot, values),
        BoundPredicate::Test {
            test: BoundTest::HasElement { slot, values },
            is_negated: false,
        } => (slot, values),
        _ => return None,
    };
    let spec = &query.columns[*slot].spec;
    (spec.path == column.spec.path && spec.each == column.spec.each).then_some(values)
}

/// `element_conjunct` fixes the index's collection column. Without that, a record would have any
/// number of entries in the ranges.
fn build_scan<'p>(
    query: &BoundQuery<'p>,
    conjuncts: &Conjuncts,
    scope: Range<usize>,
    index: Option<&'p Index>,
    mut element_conjunct: Option<usize>,
) -> Result<Option<AccessPath<'p>>> {
    let (table, mut satisfied, mut is_selective) = (query.table, ConjunctSet::new(), false);
    let mut ranges = IndexRanges::new(table, index);
    let is_unique = index.is_some_and(|index| index.get_maintainer().is_unique());
    let (index_columns, key_columns) = (
        index.map_or(&[][..], |index| &index.columns),
        if is_unique { &[][..] } else { &table.key },
    );
    let repeats_records = is_unique && element_conjunct.is_some();
    for column in index_columns.iter().chain(key_columns) {
        let mut scope = scope
            .clone()
            .filter(|&conjunct| !column.is_each() || Some(conjunct) == element_conjunct);
        let found = scope.find_map(|conjunct| {
            Some((conjunct, get_values(query, &conjuncts.all[conjunct], column)?))
        });
        let Some((conjunct, values)) = found else { break };
        let (codec, points) = (&column.codec, values.get_points());
        let is_point_set = points.is_some();
        if values.iter().len() * ranges.prefixes.len() > limits::COMBINATIONS
            || (column.spec.is_transformed() && !is_point_set)
        {
            break;
        }
        match points {
            Some(points) => ranges.fix_column(
                points.map(|point| codec.convert_element(point)).collect::<Result<_>>()?,
            ),
            None => {
                ranges.suffixes =
                    values.iter().map(|(begin, end)| codec.convert_interval(begin, end)).collect();
                ranges.suffixes.sort_unstable();
            }
        }
        ranges.conjuncts.push(conjunct);
        satisfied.extend((!column.spec.is_transformed()).then_some(conjunct));
        is_selective |= is_point_set || values.is_bounded();
        element_conjunct.take_if(|_| column.is_each());
        if !is_point_set {
            break;
        }
    }
    if element_conjunct.is_some() {
        return Ok(None);
    }
    ranges.detect_points(table);
    let mut used = ranges.conjuncts.clone();
    if let Some(index) = index.filter(|index| index.condition != BoundPredicate::TRUE) {
        let is_implied = |&conjunct: &usize| {
            index.condition.implies(
                &index.condition_columns,
                &conjuncts.all[conjunct],
                &query.columns,
            )
        };
        for conjunct in scope.filter(is_implied) {
            used.extend((!used.contains(&conjunct)).then_some(conjunct));
            satisfied.push(conjunct);
        }
    }
    // The entries of one record in a unique index share no suffix by which to merge them.
    let source = if repeats_records {
        AccessSource::Concatenate(vec![ranges])
    } else {
        AccessSource::Scan(ranges)
    };
    Ok(Some(AccessPath { source, used, satisfied, is_selective }))
}

/// The union of the narrowest scan for each branch of a disjunction, if each has one.
fn build_union<'p>(
    query: &BoundQuery<'p>,
    conjuncts: &mut Conjuncts,
    disjunction: usize,
) -> Result<Option<AccessPath<'p>>> {
    let BoundPredicate::Or(branches) = conjuncts.all[disjunction].clone() else { return Ok(None) };
    let (mut paths, mut is_exact) = (Vec::with_capacity(branches.len()), true);
    for branch in branches {
        let start = conjuncts.all.len();
        conjuncts.all.append(&mut Conjuncts::new(branch).all);
        let scope = start..conjuncts.all.len();
        let scans = list_scans(query, conjuncts, scope.clone(), |_| false)?.into_iter().rev();
        let Some(path) =
            scans.filter(|path| !path.used.is_empty()).max_by_key(AccessPath::get_rank)
        else {
            return Ok(None);
        };
        is_exact &= scope.into_iter().all(|conjunct| path.satisfied.contains(&conjunct));
        paths.push(path);
    }
    let source = match paths.iter().map(|path| path.to_key_set(query.table)).collect() {
        Some(operands) => AccessSource::KeyMerge(KeySet::Union(operands)),
        None => AccessSource::Concatenate(
            paths.iter().flat_map(AccessPath::list_scans).cloned().collect(),
        ),
    };
    let (satisfied, is_selective) =
        (is_exact.then_some(disjunction), paths.iter().all(|path| path.is_selective));
    Ok(Some(AccessPath {
        source,
        used: [disjunction].into(),
        satisfied: satisfied.into_iter().collect(),
        is_selective,
    }))
}

/// The intersection of the paths in key order that each use some conjunct that the others do not.
fn build_intersection<'p>(table: &Table, paths: &[AccessPath<'p>]) -> Option<AccessPath<'p>> {
    let mut selective = Vec::from_iter(
        paths.iter().filter(|path| path.is_selective && path.get_point_count().is_none()),
    );
    selective.sort_by_key(|path| Reverse(path.used.len()));
    if selective.iter().all(|path| selective[0].uses_all_of(path)) {
        return None;
    }
    let (mut operands, mut used, mut satisfied) =
        (Vec::new(), ConjunctSet::new(), ConjunctSet::new());
    for path in selective {
        let unused = ConjunctSet::from_iter(
            path.used.iter().copied().filter(|conjunct| !used.contains(conjunct)),
        );
        if !unused.is_empty()
            && let Some(keys) = path.to_key_set(table)
        {
            operands.push(keys);
            used.extend(unused);
            satisfied.extend(path.satisfied.iter().copied());
        }
    }
    let source =
        (operands.len() >= 2).then(|| AccessSource::KeyMerge(KeySet::Intersection(operands)))?;
    Some(AccessPath { source, used, satisfied, is_selective: true })
}
