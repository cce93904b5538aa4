//! Searching a text index.

use std::marker::PhantomData;

use super::columns::Bounded;
use super::index_query::Query;
use super::record::{Record, get_table_ref};
use crate::expression::predicate::IndexRef;
use crate::query_core::text_search::TextSearch;

/// A text index of `T`, from `T::search_<field>()`.
///
/// Text is split into words by Unicode's rules. Case, Unicode composition, character width and the
/// style of apostrophes make no difference. What is searched for is split the same way, so it has
/// no syntax of its own.
///
/// In scripts without spaces, such as Chinese, Japanese and Thai, a searched run of characters is
/// one word, and matches wherever those characters are adjacent.
#[must_use = "a query does nothing until a transaction runs it"]
pub struct Text<T> {
    position: usize,
    record: PhantomData<fn() -> T>,
}

impl<T> Clone for Text<T> {
    fn clone(&self) -> Self {
        Self { ..*self }
    }
}

impl<T: Record> Text<T> {
    #[doc(hidden)]
    pub fn over_index(position: usize) -> Self {
        Self { position, record: PhantomData }
    }

    /// The records that have every word of `text`, in key order. No words match nothing.
    pub fn all_words<'a>(self, text: &str) -> Query<'a, T, ()> {
        self.search(TextSearch::AllWords(text))
    }

    /// The records that have at least one word of `text`, in key order.
    pub fn any_word<'a>(self, text: &str) -> Query<'a, T, ()> {
        self.search(TextSearch::AnyWord(text))
    }

    /// The records with a word that starts with `prefix`, in the order of those words. The
    /// prefix is not split, so one that spans a space matches nothing. In a script without
    /// spaces, a word can start at any character.
    pub fn prefix<'a>(self, prefix: &str) -> Query<'a, T, Bounded> {
        self.search(TextSearch::Prefix(prefix))
    }

    fn search<'a, C>(self, search: TextSearch<'_>) -> Query<'a, T, C> {
        Query::new(search.into_query(get_table_ref::<T>(), IndexRef::Declared(self.position)))
    }
}

debug_as_name!(Text<T>);
