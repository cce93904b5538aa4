//! Planned queries as plain data, and their results in the model.

use std::ops::Range;

use fastrand::Rng;

use super::model::{
    ACCOUNT_COUNT, Account, BALANCES, CITY_COUNT, EMAIL_COUNT, Release, State, TAG_COUNT,
    TASK_COUNT,
};

/// A predicate on an account.
#[derive(Clone, Debug, Hash)]
pub enum Filter {
    IdBelow(u8),
    IdIn(Vec<u8>),
    EmailIn(Vec<u8>),
    CityIn(Vec<u8>),
    BalanceIn(Range<i32>),
    Tagged(u8),
    /// The first release does not declare the field.
    HasNickname,
    OwnsTaskBelow(u8),
    All(Vec<Filter>),
    Any(Vec<Filter>),
    Not(Box<Filter>),
}

impl Filter {
    pub fn generate(random: &mut Rng, release: Release) -> Self {
        Self::generate_tree(random, release, 2)
    }

    fn generate_tree(random: &mut Rng, release: Release, max_depth: u8) -> Self {
        let generate_values = |random: &mut Rng, max_count: u8, end: u8| {
            (0..random.u8(1..=max_count)).map(|_| random.u8(..end)).collect()
        };
        let generate_operand =
            |random: &mut Rng| Self::generate_tree(random, release, max_depth - 1);
        match random.u8(..if max_depth == 0 { 12 } else { 18 }) {
            0 => Self::IdBelow(random.u8(..ACCOUNT_COUNT)),
            1 => Self::IdIn(generate_values(random, 3, ACCOUNT_COUNT)),
            2 => Self::EmailIn(generate_values(random, 5, EMAIL_COUNT)),
            3..5 => Self::CityIn(generate_values(random, 2, CITY_COUNT)),
            5..7 => Self::Tagged(random.u8(..TAG_COUNT)),
            7 => Self::OwnsTaskBelow(random.u8(1..=TASK_COUNT)),
            8 if release > Release::First => Self::HasNickname,
            8..12 => {
                let start = random.i32(BALANCES);
                Self::BalanceIn(start..start + random.i32(1..15))
            }
            12 => Self::All(Vec::new()),
            13..15 => Self::All(vec![generate_operand(random), generate_operand(random)]),
            15..17 => Self::Any(vec![generate_operand(random), generate_operand(random)]),
            _ => Self::Not(Box::new(generate_operand(random))),
        }
    }

    fn uses_email(&self) -> bool {
        match self {
            Self::All(operands) | Self::Any(operands) => operands.iter().any(Self::uses_email),
            Self::Not(operand) => operand.uses_email(),
            _ => matches!(self, Self::EmailIn(_)),
        }
    }

    pub fn matches(&self, account: &Account, state: &State) -> bool {
        match self {
            Self::IdBelow(end) => account.id < *end,
            Self::IdIn(ids) => ids.contains(&account.id),
            Self::EmailIn(emails) => emails.contains(&account.email),
            Self::CityIn(cities) => cities.contains(&account.city),
            Self::BalanceIn(range) => range.contains(&account.balance),
            Self::Tagged(tag) => account.has_tag(*tag),
            Self::HasNickname => account.nickname.is_some(),
            Self::OwnsTaskBelow(end) => state.list_tasks(account.id).iter().any(|task| task < end),
            Self::All(operands) => operands.iter().all(|filter| filter.matches(account, state)),
            Self::Any(operands) => operands.iter().any(|filter| filter.matches(account, state)),
            Self::Not(operand) => !operand.matches(account, state),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Hash)]
pub enum SortField {
    Id,
    City,
    Balance,
}

#[derive(Clone, Copy, Debug, Hash)]
pub struct SortTerm {
    pub field: SortField,
    pub is_descending: bool,
}

/// A query for accounts. Only one with a total order has an offset or a limit, so the model can
/// predict which accounts it yields.
#[derive(Clone, Debug, Hash)]
pub struct AccountQuery {
    pub filter: Filter,
    pub order: Vec<SortTerm>,
    pub offset: usize,
    pub limit: Option<usize>,
}

impl AccountQuery {
    pub fn new(filter: Filter) -> Self {
        Self { filter, order: Vec::new(), offset: 0, limit: None }
    }

    pub fn generate(random: &mut Rng, release: Release) -> Self {
        let mut query = Self::generate_unlimited(random, release);
        if query.has_total_order() {
            query.offset = random.usize(..5).saturating_sub(2);
            query.limit = random.bool().then(|| random.usize(1..6));
        }
        query
    }

    /// A query without an offset or a limit.
    fn generate_unlimited(random: &mut Rng, release: Release) -> Self {
        let mut query = Self::new(Filter::generate(random, release));
        let fields = [(SortField::City, 0.2), (SortField::Balance, 0.5), (SortField::Id, 0.5)];
        for (field, probability) in fields {
            if random.f64() < probability {
                query.order.push(SortTerm { field, is_descending: random.bool() });
            }
        }
        query
    }

    /// A query that is the same in every release, as a job's name requires. The migration changes
    /// the type of `email`.
    pub fn generate_for_job(random: &mut Rng) -> Self {
        loop {
            let query = Self::generate_unlimited(random, Release::First);
            if !query.filter.uses_email() {
                return query;
            }
        }
    }

    /// A query for at most `limit` accounts.
    pub fn generate_limited(random: &mut Rng, release: Release, limit: usize) -> Self {
        loop {
            let query = Self::generate(random, release);
            if query.has_total_order() {
                return Self { limit: Some(limit), ..query };
            }
        }
    }

    pub fn has_total_order(&self) -> bool {
        self.order.iter().any(|term| term.field == SortField::Id)
    }

    pub fn get_sort_key(&self, account: &Account) -> Vec<i32> {
        let get_value = |term: &SortTerm| {
            let value = match term.field {
                SortField::Id => account.id.into(),
                SortField::City => account.city.into(),
                SortField::Balance => account.balance,
            };
            if term.is_descending { -value } else { value }
        };
        self.order.iter().map(get_value).collect()
    }

    /// Orders by id each run of `rows` whose order the query leaves unspecified.
    pub fn sort_ties<T>(&self, rows: &mut [T], get_account: impl Fn(&T) -> Account) {
        let get_key = |row: &T| self.get_sort_key(&get_account(row));
        for ties in rows.chunk_by_mut(|a, b| get_key(a) == get_key(b)) {
            ties.sort_by_key(|row| get_account(row).id);
        }
    }

    /// All the matches, whatever the offset and the limit, with ties ordered by id.
    pub fn list_matches(&self, state: &State, release: Release) -> Vec<Account> {
        let mut matches =
            state.list_accounts(release, |account| self.filter.matches(account, state));
        matches.sort_by_cached_key(|account| self.get_sort_key(account));
        matches
    }

    pub fn evaluate(&self, state: &State, release: Release) -> Vec<Account> {
        let matches = self.list_matches(state, release).into_iter();
        matches.skip(self.offset).take(self.limit.unwrap_or(usize::MAX)).collect()
    }

    /// Returns the ids of the accounts that match, with one sort key, before and after each of
    /// `transitions`. A scan of several transactions must not miss them.
    pub fn list_stable_ids<'a>(
        &self,
        initial: &State,
        transitions: impl Iterator<Item = &'a [State; 2]>,
    ) -> Vec<u8> {
        let get_position = |state: &State, id: u8| {
            let account = state.accounts.get(&id).filter(|it| self.filter.matches(it, state));
            account.map(|account| self.get_sort_key(account))
        };
        let mut ids = Vec::from_iter(0..ACCOUNT_COUNT);
        ids.retain(|&id| get_position(initial, id).is_some());
        for [before, after] in transitions {
            ids.retain(|&id| get_position(before, id) == get_position(after, id));
        }
        ids
    }
}
