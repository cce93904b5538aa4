//! The three releases of the simulated application: their types, and their code for each operation.

use record_layer::prelude::*;
use record_layer::{Appended, Result, StoreBuilder};

use super::history::Job;
use super::model::{self, Release, TAG_COUNT};
use super::operation::{NamedRead, Operation, Outcome, Output, Read};
use super::query::{AccountQuery, Filter, SortField, SortTerm};

/// What a job adds to each balance, which moves the record ahead of a scan by balance.
pub const BONUS: i32 = 4;

/// The droppable indexes of the later releases that can give a planned query its order.
pub const ORDERED_INDEXES: [&str; 2] = ["by_city_balance", "local_by_balance"];

/// Appended by every writing attempt, so the store itself lists those that committed, in order.
#[record(count)]
pub struct CommitLogEntry {
    #[key]
    pub stamp: Stamp,
    pub attempt: usize,
}

/// What `load` writes.
#[record(count(by(load_id)))]
pub struct Item {
    #[key]
    pub load_id: usize,
    #[key]
    pub number: u64,
}

/// Records a handler's attempt on an account, and returns the attempt's index.
pub type AttemptRecorder<'a> = &'a dyn Fn(u8, Outcome) -> usize;

type AccountPage = (Vec<model::Account>, Option<Cursor>);

pub async fn append_commit_log(tx: &WriteTx, attempt: usize) -> Result<Appended> {
    tx.append(&CommitLogEntry { stamp: Stamp::default(), attempt }).await
}

fn list_tags(account: model::Account) -> impl Iterator<Item = u16> {
    (0..TAG_COUNT).filter(move |&tag| account.has_tag(tag)).map(u16::from)
}

fn create_bio(account: model::Account) -> String {
    list_tags(account).map(|tag| format!("word{tag} ")).collect()
}

/// The planner must avoid an index that is dropped or still building.
fn assert_indexes_ready(error: &record_layer::Error) {
    assert_ne!(error.kind(), ErrorKind::IndexNotReady, "errors: a planned query failed: {error}");
}

/// A release's types, with its own for `email` and `balance`, and any further field and options.
macro_rules! define_release {
    ($module:ident, $email:ty, $balance:ty $(, $nickname:ident, $($options:tt)*)?) => {
        mod $module {
            use super::*;

            #[record(count(by(city)), sum(balance) $(, $($options)*)?)]
            pub struct Account {
                #[key]
                pub id: u8,
                #[unique]
                pub email: $email,
                pub city: u8,
                #[index]
                pub balance: $balance,
                #[index(each)]
                pub tags: Vec<u16>,
                pub bio: String,
                pub photo: Vec<u8>,
                $(pub $nickname: Option<u8>,)?
            }

            #[record]
            pub struct Task {
                #[key]
                id: u8,
                #[references(Account, cascade)]
                owner: u8,
            }

            fn to_email(number: u8) -> $email {
                number.to_string().parse().unwrap()
            }

            fn to_balance(amount: i32) -> $balance {
                amount.into()
            }

            impl From<model::Account> for Account {
                fn from(plain: model::Account) -> Self {
                    Self {
                        id: plain.id,
                        email: to_email(plain.email),
                        city: plain.city,
                        balance: to_balance(plain.balance),
                        tags: list_tags(plain).collect(),
                        bio: create_bio(plain),
                        photo: vec![plain.email; plain.photo_bytes],
                        $($nickname: plain.$nickname,)?
                    }
                }
            }

            impl From<Account> for model::Account {
                fn from(stored: Account) -> Self {
                    let plain = Self {
                        id: stored.id,
                        email: stored.email.to_string().parse().unwrap(),
                        city: stored.city,
                        balance: stored.balance.try_into().unwrap(),
                        tags: stored.tags.iter().map(|tag| 1 << tag).sum(),
                        photo_bytes: stored.photo.len(),
                        nickname: None $(.or(stored.$nickname))?,
                    };
                    let photo = vec![plain.email; plain.photo_bytes];
                    let is_intact = stored.bio == create_bio(plain) && stored.photo == photo;
                    assert!(is_intact, "reads: account {} mixes two versions", plain.id);
                    plain
                }
            }

            fn build_predicate(filter: &Filter) -> Predicate<Account> {
                let (account, task) = (Account::fields(), Task::fields());
                match filter {
                    Filter::IdBelow(end) => account.id().lt(*end),
                    Filter::IdIn(ids) => account.id().any_of(ids.clone()),
                    Filter::EmailIn(emails) => {
                        account.email().any_of(emails.iter().copied().map(to_email))
                    }
                    Filter::CityIn(cities) => account.city().any_of(cities.clone()),
                    Filter::BalanceIn(range) => {
                        account.balance().range(to_balance(range.start)..to_balance(range.end))
                    }
                    Filter::Tagged(tag) => account.tags().contains(u16::from(*tag)),
                    Filter::HasNickname => {
                        let predicates: &[Predicate<Account>] = &[$(account.$nickname().is_some())?];
                        predicates.first().expect("the release declares `nickname`").clone()
                    }
                    Filter::OwnsTaskBelow(end) => {
                        Predicate::exists(task.owner(), task.id().lt(*end))
                    }
                    Filter::All(operands) => Predicate::all(operands.iter().map(build_predicate)),
                    Filter::Any(operands) => Predicate::any(operands.iter().map(build_predicate)),
                    Filter::Not(operand) => !build_predicate(operand),
                }
            }

            fn build_select(query: &AccountQuery) -> Select<Account> {
                let account = Account::fields();
                let mut select = Account::find().filter(build_predicate(&query.filter));
                for &SortTerm { field, is_descending } in &query.order {
                    select = select.order_by(match (field, is_descending) {
                        (SortField::Id, false) => account.id().asc(),
                        (SortField::Id, true) => account.id().desc(),
                        (SortField::City, false) => account.city().asc(),
                        (SortField::City, true) => account.city().desc(),
                        (SortField::Balance, false) => account.balance().asc(),
                        (SortField::Balance, true) => account.balance().desc(),
                    });
                }
                query.limit.into_iter().fold(select.offset(query.offset), Select::limit)
            }

            async fn fetch_accounts(tx: &ReadTx, query: &AccountQuery) -> Result<Vec<model::Account>> {
                let accounts = tx.fetch(build_select(query)).await.inspect_err(assert_indexes_ready)?;
                let mut accounts = Vec::from_iter(accounts.into_iter().map(Into::into));
                query.sort_ties(&mut accounts, |account| *account);
                Ok(accounts)
            }

            pub async fn execute(tx: &WriteTx, operation: &Operation) -> Result<Outcome> {
                match *operation {
                    Operation::Insert(account) => tx.insert(&Account::from(account)).await?,
                    Operation::InsertMany(ref accounts) => {
                        tx.insert_many(accounts.iter().copied().map(Account::from)).await?
                    }
                    Operation::Put(account) => tx.put(&Account::from(account)).await?,
                    Operation::RotateEmails(ref query) => {
                        let accounts = fetch_accounts(tx, query).await?;
                        tx.put_many(model::rotate_emails(&accounts).into_iter().map(Account::from)).await?;
                        return Ok(Outcome::Accounts(accounts));
                    }
                    Operation::Delete(id) if tx.delete::<Account>(id).await? => {}
                    Operation::Delete(_) => return Ok(Outcome::NotFound),
                    Operation::DeleteAll(ref query) => {
                        return Ok(Outcome::from_numbers([tx.delete_all(build_select(query)).await?]));
                    }
                    Operation::Add { id, amount } => {
                        let mut outcome = Outcome::NotFound;
                        let add_amount = |account: &mut Account| {
                            account.balance += to_balance(amount);
                            outcome = Outcome::from_numbers([account.balance]);
                        };
                        tx.update::<Account>(id, add_amount).await?;
                        return Ok(outcome);
                    }
                    Operation::Enqueue { task, owner } => tx.put(&Task { id: task, owner }).await?,
                    Operation::Claim { min_owner } => return claim_task(tx, min_owner).await,
                    Operation::Read(ref read) => return execute_read(tx, read).await,
                }
                Ok(Outcome::Done)
            }

            async fn claim_task(tx: &WriteTx, min_owner: Option<u8>) -> Result<Outcome> {
                let owner = Task::fields().owner();
                let task = match min_owner {
                    Some(min_owner) => {
                        tx.claim(Task::find().filter(owner.ge(min_owner)).order_by(owner.desc())).await?
                    }
                    None => tx.claim(Task::all()).await?,
                };
                let Some(task) = task else { return Ok(Outcome::NotFound) };
                tx.delete::<Task>(task.id).await.map(|_| Outcome::from_numbers([task.id]))
            }

            pub async fn execute_read(tx: &ReadTx, read: &Read) -> Result<Outcome> {
                match read {
                    Read::Named(read) => Box::pin(read_named(tx, *read)).await,
                    Read::Planned(query, output) => {
                        Box::pin(read_planned(tx, query, *output)).await.inspect_err(assert_indexes_ready)
                    }
                }
            }

            async fn read_named(tx: &ReadTx, read: NamedRead) -> Result<Outcome> {
                let fetch = async |query| tx.fetch(query).await.map(Outcome::from_accounts);
                Ok(match read {
                    NamedRead::All => fetch(Account::all().boxed()).await?,
                    NamedRead::Get(id) => Outcome::from_accounts(tx.get::<Account>(id).await?),
                    NamedRead::ByEmail(number) => {
                        fetch(Account::by_email().eq(to_email(number)).boxed()).await?
                    }
                    NamedRead::BalanceBelow(end) => {
                        fetch(Account::by_balance().range(..to_balance(end)).boxed()).await?
                    }
                    NamedRead::Tagged(tag) => {
                        fetch(Account::by_tags().eq(u16::from(tag)).boxed()).await?
                    }
                    NamedRead::CountIn(city) => {
                        Outcome::from_numbers([tx.total(Account::count_by_city().eq(city)).await?])
                    }
                    NamedRead::Sum => Outcome::from_numbers([tx.total(Account::sum_balance()).await?]),
                    NamedRead::TasksOf(id) => {
                        let tasks = tx.fetch(Task::by_owner().eq(id)).await?;
                        Outcome::from_numbers(tasks.iter().map(|task| task.id))
                    }
                    $(NamedRead::InCity(city) => {
                        let _ = stringify!($nickname);
                        fetch(Account::by_city_balance().eq(city).boxed()).await?
                    }
                    NamedRead::SumIn(city) => {
                        Outcome::from_numbers([tx.total(Account::sum_balance_by_city().eq(city)).await?])
                    }
                    NamedRead::MaxBalance => Outcome::from_numbers(tx.total(Account::max_balance()).await?),
                    NamedRead::Rank(id) => Outcome::from_numbers(tx.rank(Account::rank_ranked(), id).await?),
                    NamedRead::Mentions(tag) => {
                        fetch(Account::search_bio().all_words(&format!("word{tag}")).boxed()).await?
                    })?
                    #[allow(unreachable_patterns, reason = "only the first release gets here")]
                    _ => unreachable!("this release has no index for {read:?}"),
                })
            }

            async fn read_planned(tx: &ReadTx, query: &AccountQuery, output: Output) -> Result<Outcome> {
                let (account, task, select) = (Account::fields(), Task::fields(), build_select(query));
                Ok(match output {
                    Output::Records => Outcome::Accounts(fetch_accounts(tx, query).await?),
                    Output::Fields => {
                        let mut rows = tx.fetch(select.select((account.id(), account.balance()))).await?;
                        rows.sort_unstable();
                        Outcome::from_numbers(rows.into_iter().flat_map(|(id, balance)| [id.into(), balance]))
                    }
                    Output::Count => Outcome::from_numbers([tx.count(select).await?]),
                    Output::Sum => Outcome::from_numbers([tx.aggregate(select, account.balance().sum()).await?]),
                    Output::Max => Outcome::from_numbers(tx.aggregate(select, account.balance().max()).await?),
                    Output::Groups => {
                        let aggregates = (Aggregate::count(), account.balance().sum());
                        let groups = tx.aggregate(select.group_by(account.city()), aggregates).await?;
                        let to_numbers = |(city, (count, sum)): (u8, (u64, i64))| [city.into(), count as i64, sum];
                        Outcome::from_numbers(groups.into_iter().flat_map(to_numbers))
                    }
                    Output::WithTasks => {
                        let rows = tx.fetch(select.include_many(task.owner())).await?.into_iter();
                        let to_ids = |tasks: Vec<Task>| tasks.iter().map(|task| task.id).collect();
                        let mut rows = Vec::from_iter(rows.map(|(owner, tasks)| (owner.into(), to_ids(tasks))));
                        query.sort_ties(&mut rows, |row| row.0);
                        Outcome::AccountsWithTasks(rows)
                    }
                    Output::TasksWithOwners => {
                        let tasks = Task::find().filter(task.owner().matches(build_predicate(&query.filter)));
                        let rows = tx.fetch(tasks.order_by(task.id().asc()).include(task.owner())).await?;
                        let rows = rows.into_iter().map(|(task, owner)| (owner.into(), vec![task.id]));
                        Outcome::AccountsWithTasks(rows.collect())
                    }
                })
            }

            pub async fn read_page(
                tx: &ReadTx,
                query: &AccountQuery,
                page_size: usize,
                cursor: Option<&Cursor>,
            ) -> Result<AccountPage> {
                let page = tx.page(build_select(query), page_size, cursor).await?;
                Ok((page.items.into_iter().map(Into::into).collect(), page.next))
            }

            pub async fn pay_bonus(
                runner: record_layer::Job<'_>,
                job: &Job,
                record_attempt: AttemptRecorder<'_>,
            ) -> Result<()> {
                let handler = async |tx: &WriteTx, mut account: Account| {
                    account.balance += to_balance(BONUS);
                    tx.put(&account).await?;
                    let attempt = record_attempt(account.id, Outcome::from_numbers([account.balance]));
                    append_commit_log(tx, attempt).await.map(drop)
                };
                if job.is_planned {
                    let report = runner.for_each(build_select(&job.query), handler).await;
                    return report.inspect_err(assert_indexes_ready).map(drop);
                }
                let query = match job.query.order[..] {
                    [] => Account::all().boxed(),
                    _ => Account::by_balance().boxed(),
                };
                runner.for_each(query, handler).await.map(drop)
            }
        }
    };
}

macro_rules! define_later_release {
    ($module:ident, $email:ty) => {
        define_release!(
            $module,
            $email,
            i64,
            nickname,
            index(city, balance),
            unique(email, city),
            sum(balance, by(city)),
            max(balance),
            index(balance, rank, name = ranked),
            index(bio, text),
            index(desc(balance), covering(email), when(city = 0), name = local_by_balance)
        );
    };
}

define_release!(first, u8, i32);
define_later_release!(extended, u8);
define_later_release!(migrated, String);

/// Calls a function of the release's module.
macro_rules! dispatch {
    ($release:expr, $function:ident $arguments:tt) => {
        match $release {
            Release::First => Box::pin(first::$function $arguments).await,
            Release::Extended => Box::pin(extended::$function $arguments).await,
            Release::Migrated => Box::pin(migrated::$function $arguments).await,
        }
    };
}

impl Release {
    pub fn declare_store(self, db: &Database) -> StoreBuilder<'static> {
        let store = db.store("bank");
        let store = match self {
            Self::First => store.with::<first::Account>().with::<first::Task>(),
            Self::Extended => store.with::<extended::Account>().with::<extended::Task>(),
            Self::Migrated => store.with::<migrated::Account>().with::<migrated::Task>().migrate(
                |old: extended::Account| migrated::Account::from(model::Account::from(old)),
            ),
        };
        store.with::<CommitLogEntry>().with::<Item>()
    }

    /// The indexes that are dropped and built again.
    pub fn list_droppable_indexes(self) -> Vec<&'static str> {
        let mut indexes = vec!["by_tags", "sum_balance", "count_by_city"];
        if self > Self::First {
            indexes.extend(ORDERED_INDEXES);
        }
        indexes
    }

    /// A constraint violation is an outcome, so that the transaction commits after a failed operation.
    pub async fn execute(self, tx: &WriteTx, operation: &Operation) -> Result<Outcome> {
        use ErrorKind::{AlreadyExists, ReferenceViolation, UniqueViolation};
        dispatch!(self, execute(tx, operation)).or_else(|error| match error.kind() {
            kind @ (AlreadyExists | UniqueViolation | ReferenceViolation) => {
                Ok(Outcome::Rejected(kind))
            }
            _ => Err(error),
        })
    }

    pub async fn read(self, tx: &ReadTx, read: &Read) -> Result<Outcome> {
        dispatch!(self, execute_read(tx, read))
    }

    pub async fn read_page(
        self,
        tx: &ReadTx,
        query: &AccountQuery,
        page_size: usize,
        cursor: Option<&Cursor>,
    ) -> Result<AccountPage> {
        dispatch!(self, read_page(tx, query, page_size, cursor)).inspect_err(assert_indexes_ready)
    }

    pub async fn pay_bonus(
        self,
        runner: record_layer::Job<'_>,
        job: &Job,
        record_attempt: AttemptRecorder<'_>,
    ) -> Result<()> {
        dispatch!(self, pay_bonus(runner, job, record_attempt))
    }
}
