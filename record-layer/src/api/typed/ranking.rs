//! Positions in a rank index.

use super::columns::Open;
use super::index_query::Query;
use super::record::Record;
use crate::field::key::Arg;
use crate::query_core::logical::LogicalQuery;

/// The order of a rank index, from `T::rank_by_<fields>()`, for [`rank`](crate::ReadTx::rank) and
/// [`at_rank`](crate::ReadTx::at_rank). Ranks start at 0, ties go by key, and both calls take
/// logarithmic time.
#[must_use = "a ranking does nothing until a transaction reads it"]
pub struct Ranking<T, C>(Query<'static, T, C>);

impl<T, C> Clone for Ranking<T, C> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T: Record, C> Ranking<T, C> {
    #[doc(hidden)]
    pub fn over_index(position: usize) -> Self {
        Self(Query::over_index(position))
    }

    /// Ranks only among the records whose next column is `value`.
    pub fn eq(self, value: impl Arg<C::Next>) -> Ranking<T, C::Rest>
    where
        C: Open,
    {
        Ranking(self.0.eq(value))
    }

    /// Counts from the other end.
    pub fn reverse(self) -> Self {
        Self(self.0.reverse())
    }

    pub(in crate::api) fn get_logical(&self) -> &LogicalQuery<'static> {
        &self.0.typed.logical
    }
}

debug_as_name!(Ranking<T, C>);
