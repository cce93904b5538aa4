//! What transactions do, as plain data.

use fastrand::Rng;
use record_layer::ErrorKind;

use super::model::{ACCOUNT_COUNT, Account, CITY_COUNT, Release, TAG_COUNT, TASK_COUNT};
use super::query::{AccountQuery, Filter};

/// One step of a writing transaction.
#[derive(Clone, Debug, Hash)]
pub enum Operation {
    Insert(Account),
    InsertMany(Vec<Account>),
    Put(Account),
    /// Gives each result the email of the next one, with one `put_many`.
    RotateEmails(AccountQuery),
    Delete(u8),
    DeleteAll(AccountQuery),
    Add {
        id: u8,
        amount: i32,
    },
    Enqueue {
        task: u8,
        owner: u8,
    },
    /// Claims and deletes a task. With `min_owner`, it is chosen by a planned query.
    Claim {
        min_owner: Option<u8>,
    },
    Read(Read),
}

impl Operation {
    pub fn generate(random: &mut Rng, release: Release) -> Self {
        // Low ids are contended, and high ones often stay unchanged.
        let id = random.u8(..ACCOUNT_COUNT).min(random.u8(..ACCOUNT_COUNT));
        match random.u8(..26) {
            0..2 => Self::Insert(Account::generate(random, id)),
            2 => {
                let ids = [id, random.u8(..ACCOUNT_COUNT)];
                Self::InsertMany(ids.map(|id| Account::generate(random, id)).into())
            }
            3..7 => Self::Put(Account::generate(random, id)),
            7 => Self::RotateEmails(AccountQuery::generate_limited(random, release, 3)),
            8 => Self::Delete(id),
            9 => Self::DeleteAll(AccountQuery::generate_limited(random, release, 2)),
            10..15 => Self::Add { id, amount: random.i32(-5..6) },
            15..18 => Self::Enqueue { task: random.u8(..TASK_COUNT), owner: id },
            18 => Self::Claim { min_owner: random.bool().then_some(id) },
            19..21 => {
                // Its result changes with most concurrent writes of a task.
                let filter = Filter::Not(Box::new(Filter::OwnsTaskBelow(TASK_COUNT)));
                Self::Read(Read::Planned(AccountQuery::new(filter), Output::Fields))
            }
            _ => Self::Read(Read::generate(random, release)),
        }
    }
}

#[derive(Clone, Debug, Hash)]
pub enum Read {
    Named(NamedRead),
    Planned(AccountQuery, Output),
}

impl Read {
    pub fn generate(random: &mut Rng, release: Release) -> Self {
        if random.bool() {
            Self::Named(random.choice(NamedRead::list_all(release)).unwrap())
        } else {
            Self::generate_planned(random, release)
        }
    }

    /// Planned reads for which each index that is ever built is the best choice once it is ready.
    pub fn list_index_probes() -> Vec<Self> {
        use Output::*;
        let (all, local) = (Filter::All(Vec::new()), Filter::CityIn(vec![0]));
        let probes = [(&all, Sum), (&all, Max), (&all, Groups), (&local, Fields)];
        let probes = probes.into_iter().chain([(&Filter::Tagged(0), Count), (&local, Count)]);
        probes
            .map(|(filter, output)| Self::Planned(AccountQuery::new(filter.clone()), output))
            .collect()
    }

    pub fn generate_planned(random: &mut Rng, release: Release) -> Self {
        use Output::*;
        let outputs =
            [Records, Records, Fields, Count, Sum, Max, Groups, WithTasks, TasksWithOwners];
        let output = random.choice(outputs).unwrap();
        let query = match output {
            // Stored aggregates serve these, unless their index is dropped or still building.
            Count | Sum | Max | Groups if random.bool() => {
                let city = Filter::CityIn(vec![random.u8(..CITY_COUNT)]);
                AccountQuery::new(if random.bool() { city } else { Filter::All(Vec::new()) })
            }
            TasksWithOwners => AccountQuery::new(Filter::generate(random, release)),
            _ => AccountQuery::generate(random, release),
        };
        Self::Planned(query, output)
    }
}

/// What a planned read returns for the results of its query.
#[derive(Clone, Copy, Debug, Hash)]
pub enum Output {
    Records,
    /// The id and balance of each, ordered by id. An index can cover them.
    Fields,
    Count,
    /// The sum of the balances.
    Sum,
    /// The greatest balance.
    Max,
    /// For each city, the number of accounts and the sum of their balances.
    Groups,
    /// Each account with its tasks, through `include_many`.
    WithTasks,
    /// Each task whose owner `matches` the filter, with that owner, through `include`.
    TasksWithOwners,
}

/// A read that names its index.
#[derive(Clone, Copy, Debug, Hash)]
pub enum NamedRead {
    All,
    Get(u8),
    ByEmail(u8),
    BalanceBelow(i32),
    Tagged(u8),
    CountIn(u8),
    Sum,
    TasksOf(u8),
    // The rest need indexes that the first release lacks.
    InCity(u8),
    SumIn(u8),
    MaxBalance,
    Rank(u8),
    Mentions(u8),
}

impl NamedRead {
    pub fn list_all(release: Release) -> Vec<Self> {
        use NamedRead::*;
        let mut reads = vec![All, Sum, BalanceBelow(5), BalanceBelow(i32::MAX)];
        reads.extend((0..ACCOUNT_COUNT).step_by(3).flat_map(|n| [Get(n), ByEmail(n), TasksOf(n)]));
        reads.extend((0..CITY_COUNT).map(CountIn).chain((0..TAG_COUNT).map(Tagged)));
        if release > Release::First {
            reads.extend((0..CITY_COUNT).flat_map(|city| [InCity(city), SumIn(city)]));
            reads.extend((0..TAG_COUNT).map(Mentions));
            reads.extend([MaxBalance, Rank(0), Rank(1), Rank(5)]);
        }
        reads
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Outcome {
    Done,
    /// There was no such record.
    NotFound,
    /// The operation failed, and its transaction continued.
    Rejected(ErrorKind),
    /// The operation's future was dropped, and its transaction continued.
    Cancelled,
    Accounts(Vec<Account>),
    AccountsWithTasks(Vec<(Account, Vec<u8>)>),
    Numbers(Vec<i64>),
}

impl Outcome {
    pub fn from_numbers<T: TryInto<i64>>(numbers: impl IntoIterator<Item = T>) -> Self {
        Self::Numbers(numbers.into_iter().map(|number| number.try_into().ok().unwrap()).collect())
    }

    pub fn from_accounts(accounts: impl IntoIterator<Item: Into<Account>>) -> Self {
        Self::Accounts(accounts.into_iter().map(Into::into).collect())
    }
}
