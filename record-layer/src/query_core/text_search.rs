//! Searches of a text index, as queries over its terms.
//!
//! The index has only pairs of the characters of a word without spaces, so for a longer word it
//! yields candidates, and a filter checks the adjacency in each one's text.

use std::borrow::Cow;
use std::sync::Arc;

use super::index_query::{ColumnBound, IndexQuery, IndexScan};
use super::logical::{LogicalQuery, RowFilter};
use crate::error::error;
use crate::expression::predicate::{IndexRef, TableRef};
use crate::expression::tokenizer::{NormalizedText, Word};
use crate::limits;
use crate::metadata::index::IndexedRecord;
use crate::types::value::Value;

/// What a text index is asked for. The text has no syntax of its own.
#[derive(Clone, Copy)]
pub(crate) enum TextSearch<'t> {
    /// The records that have every word, in key order. No words match nothing.
    AllWords(&'t str),
    /// The records that have at least one word, in key order.
    AnyWord(&'t str),
    /// The records with a word that starts with this, in the order of those words.
    Prefix(&'t str),
}

/// The entries that every match has, and the test that separates matches from other candidates.
type SearchPlan<'a> = (IndexQuery<'a>, Option<RowFilter<'a>>);

impl TextSearch<'_> {
    pub fn into_query<'a>(self, table: TableRef, index: IndexRef) -> LogicalQuery<'a> {
        let (Self::AllWords(text) | Self::AnyWord(text) | Self::Prefix(text)) = self;
        let normalized = NormalizedText::new(text);
        let (mut node, filter) = match self {
            Self::AllWords(_) => plan_all_words(index, &normalized),
            Self::AnyWord(_) => plan_any_word(index, &normalized),
            Self::Prefix(_) => plan_prefix(index, &normalized),
        };
        if let Some(scan) = find_first_scan(&mut node).filter(|_| !text.is_ascii()) {
            scan.search_text = Some(text.into());
        }
        let mut query = LogicalQuery::from_index_query(table, node);
        query.row_filters.extend(filter);
        if let (Self::Prefix(_), size, limit) =
            (self, normalized.as_str().trim().len(), limits::PREFIX_BYTES)
            && size > limit
        {
            query.fail(error!(
                TooLarge,
                "the prefix has {size} bytes, and can have at most {limit} bytes"
            ));
        }
        query
    }
}

fn plan_all_words<'a>(index: IndexRef, text: &NormalizedText<'_>) -> SearchPlan<'a> {
    let terms = text.split_words().flat_map(|word| word.list_query_terms());
    let runs = list_distinct(text.split_words().filter(Word::needs_adjacency_check));
    let filter = (!runs.is_empty()).then(|| {
        create_filter(index, move |values| {
            runs.iter().all(|run| values.iter().any(|value| value.as_str().contains(run)))
        })
    });
    (intersect_terms(index, terms.collect()), filter)
}

fn plan_any_word<'a>(index: IndexRef, text: &NormalizedText<'_>) -> SearchPlan<'a> {
    let (runs, others): (Vec<_>, Vec<_>) =
        text.split_words().partition(Word::needs_adjacency_check);
    let terms = Vec::from_iter(others.iter().flat_map(Word::list_query_terms));
    let mut operands = vec![IndexQuery::Scan(scan_terms(index, &terms))];
    operands.extend(runs.iter().map(|run| intersect_terms(index, run.list_query_terms())));
    let filter = (!runs.is_empty()).then(|| {
        let (runs, words) =
            (text.split_words().filter(|word| word.is_unspaced), others.into_iter());
        let (runs, words) = (list_distinct(runs), list_distinct(words));
        create_filter(index, move |values| {
            let is_searched = |word: Word<'_>| words.binary_search_by(|own| (**own).cmp(word.text));
            values.iter().any(|value| {
                runs.iter().any(|run| value.as_str().contains(run))
                    || value.split_words().any(|word| is_searched(word).is_ok())
            })
        })
    });
    (IndexQuery::Or(operands), filter)
}

fn plan_prefix<'a>(index: IndexRef, text: &NormalizedText<'_>) -> SearchPlan<'a> {
    let prefix = text.as_str().trim();
    // Words touch only next to a script without spaces, as in `Tシャツ`. People type them as one.
    let words = Vec::from_iter(text.split_words());
    let is_contiguous = words.iter().map(|word| word.text.len()).sum::<usize>() == prefix.len();
    let first_word = words.first().filter(|_| is_contiguous);
    let term = first_word.map_or(prefix.into(), |word| word.list_query_terms().swap_remove(0));

    let mut scan = scan_terms(index, std::slice::from_ref(&term));
    (scan.value_counts, scan.bound) = (Default::default(), ColumnBound::Prefix);
    let filter = first_word.filter(|_| term != prefix).map(|word| {
        let (prefix, starts_anywhere) = (prefix.to_owned(), word.is_unspaced);
        create_filter(index, move |values| {
            values.iter().any(|value| match starts_anywhere {
                true => value.as_str().contains(&prefix),
                false => (value.split_words())
                    .any(|word| value.as_str()[word.offset..].starts_with(&prefix)),
            })
        })
    });
    (IndexQuery::Scan(scan), filter)
}

/// The entries of any of `terms`.
fn scan_terms<'a>(index: IndexRef, terms: &[Cow<'_, str>]) -> IndexScan<'a> {
    let mut scan = IndexScan::new(index);
    for term in terms {
        scan.arguments.put(true);
        scan.arguments.put_bytes(term.as_bytes());
    }
    scan.value_counts.push(terms.len());
    scan
}

/// The records that have all of `terms`, or none if there are no terms.
fn intersect_terms<'a>(index: IndexRef, mut terms: Vec<Cow<'_, str>>) -> IndexQuery<'a> {
    terms.sort_unstable();
    terms.dedup();
    let scan = |terms| IndexQuery::Scan(scan_terms(index, terms));
    match terms.len() {
        0 => IndexQuery::Or(Vec::new()),
        1 => scan(&terms),
        _ => IndexQuery::And(terms.chunks(1).map(scan).collect()),
    }
}

fn find_first_scan<'n, 'a>(node: &'n mut IndexQuery<'a>) -> Option<&'n mut IndexScan<'a>> {
    match node {
        IndexQuery::Scan(scan) => Some(scan),
        IndexQuery::And(operands) | IndexQuery::Or(operands) => {
            find_first_scan(operands.first_mut()?)
        }
    }
}

/// The texts of `words`, sorted and without duplicates.
fn list_distinct<'w>(words: impl Iterator<Item = Word<'w>>) -> Vec<String> {
    let mut texts = Vec::from_iter(words.map(|word| word.text.to_owned()));
    texts.sort_unstable();
    texts.dedup();
    texts
}

/// A filter that applies `test` to a record's values in the column of `index`.
fn create_filter<'a>(
    index: IndexRef,
    test: impl Fn(&[NormalizedText<'_>]) -> bool + Send + Sync + 'a,
) -> RowFilter<'a> {
    Arc::new(move |table, key, value| {
        let index = table.resolve_index(index)?.expect("a text index is not the primary key");
        let (column, fields) = (&index.columns[0], table.latest_fields(key, value)?);
        let IndexedRecord { fields, .. } = IndexedRecord::new(table, key, &fields)?;
        let mut values = Vec::new();
        column.for_each_value(fields.shape, fields.spans[column.field], |value| {
            if let Some(Value::Text(text)) = value {
                values.push(NormalizedText::new(&text).into_owned());
            }
            Ok(())
        })?;
        Ok(test(&values))
    })
}
