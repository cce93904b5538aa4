//! A query that is read one page to a transaction, by any clients and across restarts.

use super::history::CallId;
use super::model::{Account, Release, State};
use super::query::AccountQuery;

#[derive(Clone, Debug, Hash)]
pub struct Pagination {
    pub query: AccountQuery,
    pub first_call: CallId,
    /// The release that read the first page.
    pub first_release: Release,
    /// The results of all pages so far.
    pub results: Vec<Account>,
    /// The text of the cursor. It is `None` before the first page and after the last.
    pub cursor: Option<String>,
    /// Whether the read of a page was so slow that it may have ended early, at an unknown position.
    pub may_have_short_page: bool,
}

impl Pagination {
    /// Whether the results so far determine the cursor's position.
    fn has_known_position(&self) -> bool {
        self.query.has_total_order() && !self.may_have_short_page
    }
}

#[derive(Debug, Hash)]
pub struct PageRead {
    /// The pagination, with this page at the end of its results.
    pub pagination: Pagination,
    pub previous_count: usize,
    pub page_size: usize,
}

impl PageRead {
    /// Returns true if a transaction of `release` could have read this page in `state`.
    pub fn is_consistent_with(&self, state: &State, release: Release) -> bool {
        let Pagination { query, results, cursor, .. } = &self.pagination;
        let (previous, page) = results.split_at(self.previous_count);
        let mut matches = query.list_matches(state, release);
        let get_key = |account: &Account| query.get_sort_key(account);
        if !self.pagination.has_known_position() {
            // `check_complete` finds omissions.
            let may_be_short = cursor.is_none() || self.pagination.may_have_short_page;
            let has_duplicate = (1..page.len()).any(|index| page[..index].contains(&page[index]));
            return !has_duplicate
                && results.is_sorted_by_key(get_key)
                && page.iter().all(|account| matches.contains(account))
                && (page.len() == self.page_size || page.len() < self.page_size && may_be_short);
        }
        match previous.last() {
            Some(last) => matches.retain(|account| get_key(account) > get_key(last)),
            None => _ = matches.drain(..query.offset.min(matches.len())),
        }
        matches.truncate(query.limit.map_or(usize::MAX, |limit| limit - previous.len()));
        *page == matches[..self.page_size.min(matches.len())]
            && cursor.is_some() == (matches.len() > self.page_size)
    }

    /// After the last page, checks that each account which did not move was returned exactly once.
    /// `states` includes those of all the pages.
    pub fn check_complete(&self, states: &[State]) {
        let Pagination { query, results, cursor, .. } = &self.pagination;
        if cursor.is_some() || query.offset > 0 || query.limit.is_some() {
            return;
        }
        for id in query.list_stable_ids(&states[0], states.array_windows()) {
            // The planner may have ordered ties by any index.
            let is_unchanged = |state: &State| state.accounts[&id] == states[0].accounts[&id];
            if states.iter().all(is_unchanged) {
                let count = results.iter().filter(|account| account.id == id).count();
                assert_eq!(count, 1, "pages: account {id} is {count} times in {self:?}");
            }
        }
    }
}
