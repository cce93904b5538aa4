//! The expected contents of the store, and the expected outcome of each operation.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use fastrand::Rng;
use record_layer::ErrorKind;

use super::operation::{NamedRead, Operation, Outcome, Output, Read};
use super::query::AccountQuery;

pub const ACCOUNT_COUNT: u8 = 12;
/// Few enough for emails to collide.
pub const EMAIL_COUNT: u8 = 20;
pub const CITY_COUNT: u8 = 3;
pub const TAG_COUNT: u8 = 3;
pub const TASK_COUNT: u8 = 8;
/// The balances of new accounts.
pub const BALANCES: Range<i32> = -5..15;

/// The versions of the application that share the store.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Release {
    First,
    /// Adds a field, widens another, and adds indexes of every other kind.
    Extended,
    /// Changes a field's type, with a migration.
    Migrated,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Account {
    pub id: u8,
    pub email: u8,
    pub city: u8,
    pub balance: i32,
    /// A bit for each tag.
    pub tags: u8,
    pub photo_bytes: usize,
    /// The first release does not declare it, and must preserve it.
    pub nickname: Option<u8>,
}

impl Account {
    pub fn generate(random: &mut Rng, id: u8) -> Self {
        Self {
            id,
            email: random.u8(..EMAIL_COUNT),
            city: random.u8(..CITY_COUNT),
            balance: random.i32(BALANCES),
            tags: random.u8(..1 << TAG_COUNT),
            // Some are split over several values.
            photo_bytes: if random.u16(..500) == 0 { 110_000 } else { random.usize(..40) },
            nickname: random.bool().then(|| random.u8(..)),
        }
    }

    pub fn has_tag(&self, tag: u8) -> bool {
        self.tags >> tag & 1 == 1
    }
}

/// Gives each of `accounts` the email of the next one.
pub fn rotate_emails(accounts: &[Account]) -> Vec<Account> {
    let pairs = accounts.iter().zip(accounts.iter().cycle().skip(1));
    pairs.map(|(account, next)| Account { email: next.email, ..*account }).collect()
}

fn sum_balances(accounts: &[Account]) -> i32 {
    accounts.iter().map(|account| account.balance).sum()
}

/// The contents of the store.
#[derive(Clone, Debug, Default)]
pub struct State {
    pub accounts: BTreeMap<u8, Account>,
    task_owners: BTreeMap<u8, u8>,
}

impl State {
    /// Applies `operation` and returns its expected outcome. `actual` decides if several are valid.
    pub fn apply(&mut self, release: Release, operation: &Operation, actual: &Outcome) -> Outcome {
        use Outcome::{Cancelled, Done, NotFound, Numbers, Rejected};
        match *operation {
            _ if *actual == Cancelled => Cancelled,
            Operation::Insert(account) => self.insert(release, &[account]),
            Operation::InsertMany(ref accounts) => self.insert(release, accounts),
            Operation::Put(account) => self.put(release, &[account]),
            Operation::RotateEmails(ref query) => {
                let accounts = query.evaluate(self, release);
                assert_eq!(self.put(release, &rotate_emails(&accounts)), Done);
                Outcome::Accounts(accounts)
            }
            Operation::Delete(id) => self.delete(id),
            Operation::DeleteAll(ref query) => {
                let accounts = query.evaluate(self, release);
                accounts.iter().for_each(|account| _ = self.delete(account.id));
                Outcome::from_numbers([accounts.len()])
            }
            Operation::Add { id, amount } => {
                self.accounts.get_mut(&id).map_or(NotFound, |account| {
                    account.balance += amount;
                    Outcome::from_numbers([account.balance])
                })
            }
            Operation::Enqueue { owner, .. } if !self.accounts.contains_key(&owner) => {
                Rejected(ErrorKind::ReferenceViolation)
            }
            Operation::Enqueue { task, owner } => {
                self.task_owners.insert(task, owner);
                Done
            }
            // A claim may skip any task, since another worker may have claimed it.
            Operation::Claim { min_owner } => match actual {
                Numbers(task)
                    if let Some(owner) = self.task_owners.remove(&(task[0] as u8))
                        && owner >= min_owner.unwrap_or(0) =>
                {
                    actual.clone()
                }
                _ => NotFound,
            },
            Operation::Read(ref read) => self.read(release, read),
        }
    }

    fn insert(&mut self, release: Release, accounts: &[Account]) -> Outcome {
        let mut ids = BTreeSet::from_iter(self.accounts.keys());
        if accounts.iter().any(|account| !ids.insert(&account.id)) {
            return Outcome::Rejected(ErrorKind::AlreadyExists);
        }
        self.put(release, accounts)
    }

    fn put(&mut self, release: Release, accounts: &[Account]) -> Outcome {
        let mut updated = self.accounts.clone();
        for mut account in accounts.iter().copied() {
            if release == Release::First {
                account.nickname = updated.get(&account.id).and_then(|old| old.nickname);
            }
            updated.insert(account.id, account);
        }
        let emails = BTreeSet::from_iter(updated.values().map(|it| it.email));
        if emails.len() < updated.len() {
            return Outcome::Rejected(ErrorKind::UniqueViolation);
        }
        self.accounts = updated;
        Outcome::Done
    }

    fn delete(&mut self, id: u8) -> Outcome {
        self.task_owners.retain(|_, owner| *owner != id);
        self.accounts.remove(&id).map_or(Outcome::NotFound, |_| Outcome::Done)
    }

    /// The accounts that satisfy `predicate`, ordered by id, with the fields that `release` declares.
    pub fn list_accounts(
        &self,
        release: Release,
        predicate: impl Fn(&Account) -> bool,
    ) -> Vec<Account> {
        let project = |account: &Account| Account {
            nickname: account.nickname.filter(|_| release > Release::First),
            ..*account
        };
        self.accounts.values().map(project).filter(predicate).collect()
    }

    pub fn list_tasks(&self, owner: u8) -> Vec<u8> {
        self.task_owners.iter().filter(|task| *task.1 == owner).map(|task| *task.0).collect()
    }

    pub fn read(&self, release: Release, read: &Read) -> Outcome {
        match read {
            Read::Named(read) => self.read_named(release, *read),
            Read::Planned(query, output) => self.read_planned(release, query, *output),
        }
    }

    fn read_named(&self, release: Release, read: NamedRead) -> Outcome {
        use Outcome::Accounts;
        let select = |predicate: &dyn Fn(&Account) -> bool| self.list_accounts(release, predicate);
        let select_by_balance = |predicate: &dyn Fn(&Account) -> bool| {
            let mut accounts = select(predicate);
            accounts.sort_by_key(|account| account.balance);
            accounts
        };
        match read {
            NamedRead::All => Accounts(select(&|_| true)),
            NamedRead::Get(id) => Accounts(select(&|a| a.id == id)),
            NamedRead::ByEmail(email) => Accounts(select(&|a| a.email == email)),
            NamedRead::BalanceBelow(end) => Accounts(select_by_balance(&|a| a.balance < end)),
            NamedRead::Tagged(tag) | NamedRead::Mentions(tag) => {
                Accounts(select(&|a| a.has_tag(tag)))
            }
            NamedRead::CountIn(city) => Outcome::from_numbers([select(&|a| a.city == city).len()]),
            NamedRead::Sum => Outcome::from_numbers([sum_balances(&select(&|_| true))]),
            NamedRead::TasksOf(id) => Outcome::from_numbers(self.list_tasks(id)),
            NamedRead::InCity(city) => Accounts(select_by_balance(&|a| a.city == city)),
            NamedRead::SumIn(city) => {
                Outcome::from_numbers([sum_balances(&select(&|a| a.city == city))])
            }
            NamedRead::MaxBalance => {
                Outcome::from_numbers(self.accounts.values().map(|a| a.balance).max())
            }
            NamedRead::Rank(id) => {
                Outcome::from_numbers(select_by_balance(&|_| true).iter().position(|a| a.id == id))
            }
        }
    }

    fn read_planned(&self, release: Release, query: &AccountQuery, output: Output) -> Outcome {
        let mut accounts = query.evaluate(self, release);
        match output {
            Output::Records => Outcome::Accounts(accounts),
            Output::Fields => {
                accounts.sort_by_key(|account| account.id);
                Outcome::from_numbers(accounts.iter().flat_map(|a| [a.id.into(), a.balance]))
            }
            Output::Count => Outcome::from_numbers([accounts.len()]),
            Output::Sum => Outcome::from_numbers([sum_balances(&accounts)]),
            Output::Max => Outcome::from_numbers(accounts.iter().map(|a| a.balance).max()),
            Output::Groups => {
                accounts.sort_by_key(|account| account.city);
                Outcome::from_numbers(accounts.chunk_by(|a, b| a.city == b.city).flat_map(
                    |group| [group[0].city.into(), group.len() as i32, sum_balances(group)],
                ))
            }
            Output::WithTasks => Outcome::AccountsWithTasks(
                accounts.into_iter().map(|owner| (owner, self.list_tasks(owner.id))).collect(),
            ),
            Output::TasksWithOwners => {
                let tasks = self.task_owners.iter().filter_map(|(&task, &owner)| {
                    Some((*accounts.iter().find(|account| account.id == owner)?, vec![task]))
                });
                Outcome::AccountsWithTasks(tasks.collect())
            }
        }
    }
}
