//! The tasks that use the database.

use std::cell::RefCell;
use std::time::Duration;

use fastrand::Rng;
use futures_util::future::{join, try_join_all};
use record_layer::Result;
use record_layer::prelude::*;

use super::application::{BONUS, CommitLogEntry, Item, ORDERED_INDEXES, append_commit_log};
use super::history::{Attempt, Event, History, Job, Observation};
use super::model::{ACCOUNT_COUNT, Account, Release};
use super::operation::{NamedRead, Operation, Outcome, Read};
use super::pagination::{PageRead, Pagination};
use super::query::{AccountQuery, Filter, SortField, SortTerm};
use crate::support::executor::cancel_after_polls;

/// A page that takes less time than this is never cut short.
const MIN_SHORT_PAGE_TIME: Duration = Duration::from_secs(1);
const JOB_NAMES: [&str; 2] = ["first bonus", "second bonus"];

/// One release's connection to the store.
pub struct Client<'a> {
    history: &'a RefCell<History>,
    store: Store,
    release: Release,
    random: Rng,
}

/// Panics on any error that faults and other clients' schema changes do not explain.
pub fn ignore_expected_error<T>(result: Result<T>) -> Option<T> {
    use ErrorKind::*;
    let error = match result {
        Ok(value) => return Some(value),
        Err(error) => error,
    };
    let expected = [Io, OutcomeUnknown, TimedOut, TooOld, SchemaMismatch, IndexNotReady];
    assert!(expected.contains(&error.kind()), "errors: {:?}: {error}", error.kind());
    None
}

impl<'a> Client<'a> {
    /// Opens the store, which builds the release's indexes and runs its migration.
    pub async fn open(
        history: &'a RefCell<History>,
        db: &Database,
        release: Release,
        mut random: Rng,
    ) -> Result<Self> {
        let batch_size = random.usize(2..10);
        let open = |release: Release| release.declare_store(db).chunk_records(batch_size).open();
        let store = match open(release).await {
            // The migration is rejected until the previous release has finished its jobs.
            Err(error) if error.to_string().contains("over it are unfinished") => {
                let (previous_release, random) = (Release::Extended, random.fork());
                let store = open(previous_release).await?;
                Self { history, store, release: previous_release, random }.finish_jobs().await?;
                open(release).await?
            }
            result => result?,
        };
        Ok(Self { history, store, release, random })
    }

    async fn finish_jobs(&mut self) -> Result<()> {
        let names = Vec::from_iter(self.history.borrow().jobs.keys().copied());
        for name in names {
            self.run_job(name).await?;
        }
        Ok(())
    }

    /// Makes a random call, and sometimes drops its future before it completes.
    pub async fn run_random_call(&mut self) {
        let max_polls = if self.random.u8(..10) == 0 { self.random.u32(1..6) } else { u32::MAX };
        let result = cancel_after_polls(max_polls, async {
            match self.random.u8(..44) {
                0..22 => {
                    let operations: Vec<_> = (0..self.random.u8(1..4))
                        .map(|_| Operation::generate(&mut self.random, self.release))
                        .collect();
                    self.write(&operations).await
                }
                22..30 => {
                    let reads = [(); 3].map(|()| Read::generate(&mut self.random, self.release));
                    self.read(&reads).await
                }
                30..36 => self.read_page().await,
                36..39 => {
                    let name = self.random.choice(JOB_NAMES).unwrap();
                    self.run_job(name).await
                }
                39 => self.load_and_delete_items().await,
                40..42 => self.rebuild_index().await,
                42 => self.verify_store().await,
                _ => self.store.database().compact().await,
            }
        });
        result.await.map(ignore_expected_error);
    }

    pub async fn populate_store(&mut self) -> Result<()> {
        let generate = |id| Account { email: id, ..Account::generate(&mut self.random, id) };
        let accounts = (0..ACCOUNT_COUNT).map(generate).collect();
        let tasks = [1, 4, 6].map(|task| Operation::Enqueue { task, owner: task + 2 });
        self.write(&[&[Operation::InsertMany(accounts)], &tasks[..]].concat()).await
    }

    async fn write(&mut self, operations: &[Operation]) -> Result<()> {
        let (history, release) = (self.history, self.release);
        let (call, random) = (history.borrow_mut().start_call(), RefCell::new(self.random.fork()));
        let clock = self.store.database().raw().env().clock();
        let write = self.store.write(async |tx| {
            let (mut steps, mut random) = (Vec::new(), random.borrow_mut().fork());
            for operation in operations {
                // A claim is followed by a delete, so it need not be atomic.
                let cancels = random.u8(..10) == 0 && !matches!(operation, Operation::Claim { .. });
                let max_polls = if cancels { random.u32(1..3) } else { u32::MAX };
                let outcome = cancel_after_polls(max_polls, release.execute(tx, operation)).await;
                steps.push((operation.clone(), outcome.unwrap_or(Ok(Outcome::Cancelled))?));
                clock.sleep(Duration::from_millis(random.u64(..3))).await;
            }
            let attempt = history.borrow_mut().record_attempt(Attempt { call, release, steps });
            Ok((attempt, append_commit_log(tx, attempt).await?))
        });
        match write.await {
            Ok((attempt, appended)) => {
                let stamp = appended.await.expect("a committed append has its key");
                history.borrow_mut().record_event(Event::Acknowledged { attempt, stamp });
                Ok(())
            }
            Err(error) if error.kind() == ErrorKind::OutcomeUnknown => Err(error),
            Err(error) => {
                history.borrow_mut().record_event(Event::Failed(call));
                history.borrow_mut().io_error_count += usize::from(error.kind() == ErrorKind::Io);
                Err(error)
            }
        }
    }

    async fn read(&self, reads: &[Read]) -> Result<()> {
        let (call, release) = (self.history.borrow_mut().start_call(), self.release);
        let outcomes = self
            .store
            .read(async |tx| try_join_all(reads.iter().map(|read| release.read(tx, read))).await);
        let results = reads.iter().cloned().zip(outcomes.await?).collect();
        self.history.borrow_mut().record_read(call, release, Observation::Reads(results));
        Ok(())
    }

    /// Continues the pagination that any client started, or starts one.
    async fn read_page(&mut self) -> Result<()> {
        let (call, release) = (self.history.borrow_mut().start_call(), self.release);
        let mut pagination =
            self.history.borrow().pagination.clone().unwrap_or_else(|| Pagination {
                query: AccountQuery::generate(&mut self.random, Release::First),
                first_call: call,
                first_release: release,
                results: Vec::new(),
                cursor: None,
                may_have_short_page: false,
            });
        let (page_size, previous_count) = (self.random.usize(1..4), pagination.results.len());
        let cursor: Option<Cursor> = pagination.cursor.as_deref().map(str::parse).transpose()?;
        let page = self.store.read(async |tx| {
            release.read_page(tx, &pagination.query, page_size, cursor.as_ref()).await
        });
        let clock = self.store.database().raw().env().clock();
        let start_time = clock.now();
        let (accounts, next) = match page.await {
            Err(error) if error.kind() == ErrorKind::InvalidCursor => {
                let is_across_migration = (pagination.first_release == Release::Migrated)
                    != (release == Release::Migrated);
                let mut history = self.history.borrow_mut();
                assert!(
                    is_across_migration || history.has_dropped_ordered_index,
                    "pages: {release:?} cannot continue {pagination:?}: {error}"
                );
                history.pagination = None;
                return Ok(());
            }
            page => page?,
        };
        pagination.results.extend(accounts);
        pagination.may_have_short_page |= clock.now() - start_time >= MIN_SHORT_PAGE_TIME;
        pagination.cursor = next.as_ref().map(Cursor::to_string);
        let mut history = self.history.borrow_mut();
        history.pagination = next.map(|_| pagination.clone());
        let page = PageRead { pagination, previous_count, page_size };
        history.record_read(call, release, Observation::Page(page));
        Ok(())
    }

    /// Starts, joins or resumes the job `name`.
    async fn run_job(&mut self, name: &'static str) -> Result<()> {
        let (history, release) = (self.history, self.release);
        let (call, is_planned) = (history.borrow_mut().start_call(), self.random.bool());
        let query = if is_planned {
            AccountQuery::generate_for_job(&mut self.random)
        } else {
            let by_balance = SortTerm { field: SortField::Balance, is_descending: false };
            let order = Vec::from_iter(self.random.bool().then_some(by_balance));
            AccountQuery { order, ..AccountQuery::new(Filter::All(Vec::new())) }
        };
        let job = Job { call, query, is_planned };
        let job = history.borrow_mut().jobs.entry(name).or_insert(job).clone();
        let record_attempt = |id, outcome| {
            let steps = vec![(Operation::Add { id, amount: BONUS }, outcome)];
            history.borrow_mut().record_attempt(Attempt { call: job.call, release, steps })
        };
        let runner = self.store.job(name).chunk_records(self.random.usize(1..7));
        release.pay_bonus(runner, &job, &record_attempt).await
    }

    /// Loads items, and deletes the last few. Whichever step fails, a prefix of them remains.
    async fn load_and_delete_items(&mut self) -> Result<()> {
        const ITEM_COUNT: u64 = 9;
        let (history, batch_size) = (self.history, self.random.usize(2..5));
        let (load_id, delete_count) = (history.borrow().loads.len(), self.random.u64(..6));
        // The least and the greatest number of records that a bulk operation has committed.
        let get_committed_counts = |result: &Result<u64>, expected_count| match result {
            Ok(count) => {
                assert_eq!(*count, expected_count, "loads: the returned count is wrong");
                (expected_count, expected_count)
            }
            Err(error) => {
                let count = error.committed().unwrap_or(0);
                let is_unknown = error.kind() == ErrorKind::OutcomeUnknown;
                (count, if is_unknown { expected_count } else { count })
            }
        };

        history.borrow_mut().loads.push(0..=ITEM_COUNT);
        let items = (0..ITEM_COUNT).map(|number| Item { load_id, number });
        let result = self.store.bulk().chunk_records(batch_size).load(items).await;
        let (min_count, max_count) = get_committed_counts(&result, ITEM_COUNT);
        history.borrow_mut().loads[load_id] = min_count..=max_count;
        result?;

        history.borrow_mut().loads[load_id] = ITEM_COUNT - delete_count..=ITEM_COUNT;
        let item = Item::fields();
        let query = Item::find().filter(item.load_id().eq(load_id)).order_by(item.number().desc());
        let bulk = self.store.bulk().chunk_records(batch_size);
        let result = bulk.delete_all(query.limit(delete_count as usize)).await;
        let (min_count, max_count) = get_committed_counts(&result, delete_count);
        history.borrow_mut().loads[load_id] = ITEM_COUNT - max_count..=ITEM_COUNT - min_count;
        result.map(drop)
    }

    async fn rebuild_index(&mut self) -> Result<()> {
        let index = self.random.choice(self.release.list_droppable_indexes()).unwrap();
        self.history.borrow_mut().has_dropped_ordered_index |= ORDERED_INDEXES.contains(&index);
        match self.store.drop_index("Account", index).await {
            Err(error) if error.kind() != ErrorKind::NotFound => Err(error),
            _ => {
                let store = self.store.clone();
                let (built, ()) =
                    join(store.restore_index("Account", index), self.probe_indexes()).await;
                built
            }
        }
    }

    /// Runs planned reads after a short delay, in which a concurrent build or migration advances.
    pub async fn probe_indexes(&mut self) {
        let delay = Duration::from_micros(self.random.u64(..30_000));
        self.store.database().raw().env().clock().sleep(delay).await;
        ignore_expected_error(self.read(&Read::list_index_probes()).await);
    }

    async fn verify_store(&self) -> Result<()> {
        let problems = self.store.verify().await?.problems;
        assert!(problems.is_empty(), "verify: {problems:?}");
        Ok(())
    }

    /// Finishes all unfinished work, reads through every index, and checks the history.
    pub async fn check_history(&mut self) -> Result<()> {
        // These precede the builds, so that they meet the indexes as the faults left them.
        while self.history.borrow().pagination.is_some() {
            self.read_page().await?;
        }
        let reads = [(); 4].map(|()| Read::generate_planned(&mut self.random, self.release));
        self.read(&reads).await?;

        for index in self.release.list_droppable_indexes() {
            self.store.restore_index("Account", index).await?;
        }
        self.finish_jobs().await?;
        let unfinished_count = self.store.jobs().await?.iter().filter(|job| !job.finished).count();
        assert_eq!(unfinished_count, 0, "progress: unfinished jobs, builds or migrations");
        self.write(&[Operation::Add { id: 0, amount: 1 }]).await?;
        let reads = NamedRead::list_all(self.release).into_iter().map(Read::Named);
        self.read(&Vec::from_iter(reads)).await?;

        let commit_log = self.store.scan(CommitLogEntry::all());
        let commit_log: Vec<_> =
            commit_log.map_ok(|it| (it.stamp, it.attempt)).try_collect().await?;
        self.history.borrow().check(&commit_log);
        let items: Vec<_> = self.store.scan(Item::all()).try_collect().await?;
        for (load_id, expected) in self.history.borrow().loads.iter().enumerate() {
            let numbers = items.iter().filter(|item| item.load_id == load_id).map(|it| it.number);
            let count = numbers.clone().count() as u64;
            assert!(
                expected.contains(&count) && numbers.eq(0..count),
                "loads: {count} items remain, expected a prefix of {expected:?}"
            );
        }
        self.verify_store().await
    }
}
