//! Every kind of index against a model, under concurrent writers.

use std::cell::Cell;
use std::collections::BTreeSet;

use fastrand::Rng;
use futures_util::future::{join, join_all};
use record_layer::kv::testing::Fault;
use record_layer::kv::tuple;
use record_layer::prelude::*;
use record_layer::{Result, limits};
use xxhash_rust::xxh3::xxh3_64;

use crate::index_model::{self, IndexModel, Player, TEAM_COUNT, Team};
use crate::support::{
    assert_fails, assert_verifies, choose_one, create_store_with, delete, dump_rows, fetch, open,
    put, wrap_with_faults, wrap_with_latency,
};

#[derive(Clone, Debug)]
enum Operation {
    Insert(Player),
    Put(Player),
    Score(u32, i64),
    Delete(u32),
    Found(u8),
    Disband(u8),
}

/// Whether the record was there, or why the operation was rejected.
type Outcome = Result<bool, ErrorKind>;

impl Operation {
    /// An operation on so few records that many collide, and many violate a constraint.
    fn generate(rng: &mut Rng) -> Self {
        let id = rng.u32(..40);
        let player = Player {
            shirt: rng.bool().then(|| rng.u32(..40)),
            coach: (rng.u8(..4) == 0).then(|| rng.u32(..40)),
            ..Player::generate_valid(id, rng)
        };
        match rng.u8(..20) {
            0..3 => Self::Insert(player),
            3..10 => Self::Put(player),
            10..13 => Self::Score(id, rng.i64(-5..5)),
            13..16 => Self::Delete(id),
            16..19 => Self::Found(rng.u8(..TEAM_COUNT)),
            _ => Self::Disband(rng.u8(..TEAM_COUNT)),
        }
    }

    async fn run(&self, tx: &WriteTx) -> Result<Outcome> {
        let outcome = match *self {
            Self::Insert(ref player) => tx.insert(player).await.map(|()| true),
            Self::Put(ref player) => tx.put(player).await.map(|()| true),
            Self::Score(id, more) => tx.update::<Player>(id, |player| player.score += more).await,
            Self::Delete(id) => tx.delete::<Player>(id).await,
            Self::Found(id) => tx.put(&Team { id }).await.map(|()| true),
            Self::Disband(id) => tx.delete::<Team>(id).await,
        };
        match outcome {
            Err(error) if error.is_retryable() => Err(error),
            outcome => Ok(outcome.map_err(|error| error.kind())),
        }
    }

    /// Makes the change regardless, and keeps it if the whole league still satisfies the constraints.
    fn model(&self, league: &mut IndexModel) -> Outcome {
        let mut next = league.clone();
        let found = match *self {
            Self::Insert(Player { id, .. }) if next.players.contains_key(&id) => {
                return Err(ErrorKind::AlreadyExists);
            }
            Self::Insert(ref player) | Self::Put(ref player) => {
                next.players.insert(player.id, player.clone());
                true
            }
            Self::Score(id, more) => next.players.get_mut(&id).map(|p| p.score += more).is_some(),
            Self::Delete(id) => next.players.remove(&id).is_some(),
            Self::Found(id) => {
                next.teams.insert(id);
                true
            }
            Self::Disband(id) => {
                next.players.retain(|_, player| player.team != Some(id));
                next.teams.remove(&id)
            }
        };
        let mut shirts = BTreeSet::new();
        if !next.players.values().filter_map(|p| p.shirt).all(|shirt| shirts.insert(shirt)) {
            return Err(ErrorKind::UniqueViolation);
        }
        let dangles = |player: &Player| {
            player.team.is_some_and(|team| !next.teams.contains(&team))
                || player.coach.is_some_and(|coach| !next.players.contains_key(&coach))
        };
        if next.players.values().any(dangles) {
            return Err(ErrorKind::ReferenceViolation);
        }
        *league = next;
        Ok(found)
    }
}

/// Commits random transactions, rejected operations and all, and returns each with its stamp.
async fn run_random_writes(store: &Store, seed: u64) -> Vec<([u8; 10], Vec<(Operation, Outcome)>)> {
    let (rng, mut history) = (&mut Rng::with_seed(seed), Vec::new());
    for _ in 0..25 {
        let operations: Vec<_> = (0..rng.usize(1..4)).map(|_| Operation::generate(rng)).collect();
        let attempts = store.write(async |tx| {
            let mut done = Vec::new();
            for operation in &operations {
                done.push((operation.clone(), operation.run(tx).await?));
            }
            // Only a transaction that writes has a place in commit order.
            tx.raw().set(&seed.to_be_bytes(), &[])?;
            Ok((tx.raw().versionstamp(), done))
        });
        let (stamp, done) = attempts.await.unwrap();
        history.push((stamp.await.unwrap(), done));
    }
    history
}

#[tokio::test]
async fn concurrent_writers_act_as_if_in_commit_order() {
    let (db, faults) = wrap_with_faults(&wrap_with_latency(&crate::database().await), 1);
    let mut league = IndexModel::new(30, &mut Rng::with_seed(1));
    let (store, mut refusals) = (league.store(&db).await, BTreeSet::new());
    for round in 0..4 {
        faults.set_all_rates(if round % 2 == 0 { 0.0 } else { 0.005 });
        let writers = (0..6).map(|writer| run_random_writes(&store, round * 10 + writer));
        let mut history = join_all(writers).await.concat();
        history.sort_by_key(|(stamp, _)| *stamp);
        for (operation, outcome) in history.into_iter().flat_map(|(_, done)| done) {
            assert_eq!(outcome, operation.model(&mut league), "{operation:?}");
            refusals.extend(outcome.err().map(|kind| format!("{kind:?}")));
        }
        faults.set_all_rates(0.0);
        league.check(&store).await;
        assert_verifies(&store).await;
    }
    assert!(db.stats().conflicts > 0 && refusals.len() == 3, "{refusals:?}");
}

/// A player as a client from before all the indexes has it.
#[record(name = "Player")]
struct Unindexed {
    #[key]
    id: u32,
    shirt: Option<u32>,
    city: String,
    score: i64,
    bonus: Option<i32>,
    tags: Vec<String>,
    bio: String,
    team: Option<u8>,
    coach: Option<u32>,
}

impl From<Player> for Unindexed {
    fn from(Player { id, shirt, city, score, bonus, tags, bio, team, coach }: Player) -> Self {
        Self { id, shirt, city, score, bonus, tags, bio, team, coach }
    }
}

#[tokio::test]
async fn two_builders_with_lost_replies_are_exact_under_an_older_writer() {
    let (db, mut league) =
        (wrap_with_latency(&crate::database().await), IndexModel::new(90, &mut Rng::with_seed(2)));
    let old = db.store("test").with::<Team>().with::<Unindexed>().open().await.unwrap();
    old.load(league.teams.iter().map(|&id| Team { id })).await.unwrap();
    old.load(league.players.values().cloned().map(Unindexed::from)).await.unwrap();
    let is_built = Cell::new(false);
    let build = async |seed| {
        let (db, faults) = wrap_with_faults(&db, seed);
        for fault in [Fault::LostReply, Fault::LateLanding, Fault::ShortBatch] {
            faults.set_rate(fault, 0.1);
        }
        let builder = db.store("test").with::<Team>().with::<Player>().chunk_records(16);
        builder.open().await.unwrap()
    };
    // Each writer has its own ids, so the order of their commits does not matter.
    let write = async |writer: u32| {
        let (rng, mut writes) = (&mut Rng::with_seed(writer.into()), Vec::new());
        while !is_built.get() {
            let id = 1 + writer + 2 * rng.u32(..60);
            let player = Player::generate_valid(id, rng);
            if rng.u8(..4) > 0 {
                put(&old, Unindexed::from(player.clone())).await.unwrap();
                writes.push((id, Some(player)));
            } else if let Err(error) = delete::<Unindexed>(&old, id).await {
                // Nobody knows what refers to a player until `by_coach` is complete.
                assert_fails::<()>(Err(error), ErrorKind::IndexNotReady, &["by_coach"]);
            } else {
                writes.push((id, None));
            }
        }
        writes
    };
    let builders = async {
        join(build(1), build(2)).await;
        is_built.set(true);
    };
    let writes = join(builders, join_all([0, 1].map(write))).await.1.concat();
    assert!(writes.len() > 20, "only {} writes overlapped the builds", writes.len());
    for (id, player) in writes {
        league.players.remove(&id);
        league.players.extend(player.map(|player| (id, player)));
    }
    let new = index_model::open(&db).await;
    league.check(&new).await;
    assert_verifies(&new).await;
    assert_eq!(new.jobs().await.unwrap(), []);
}

#[record]
#[derive(Clone, Debug, PartialEq)]
struct Runner {
    #[key]
    id: u32,
    #[index(rank)]
    time: u32,
}

/// Runners of whom many are nodes on each of the skip list's first three levels.
fn create_skip_list_nodes() -> Vec<Runner> {
    let mut wanted = [60, 40, 20, 8];
    let is_wanted = |runner: &Runner| {
        let level = xxh3_64(&tuple::pack(&(runner.time, runner.id))).trailing_zeros() / 5;
        let left = &mut wanted[level.min(3) as usize];
        *left -= 1;
        *left >= 0
    };
    (0..).map(|id| Runner { id, time: id % 11 }).filter(is_wanted).take(128).collect()
}

#[tokio::test]
async fn ranks_stay_right_while_skip_list_nodes_change() {
    let (db, pool) = (wrap_with_latency(&crate::database().await), create_skip_list_nodes());
    let store = open::<Runner>(&db).await;
    for round in 0..5 {
        let write = async |writer: u64| {
            let rng = &mut Rng::with_seed(round * 10 + writer);
            for _ in 0..6 {
                let (from, batch) = (rng.u32(..11), rng.choose_multiple(&pool, 12));
                let runner = choose_one(rng, &pool);
                match rng.u8(..5) {
                    0 => _ = store.delete_all(Runner::by_time().range(from..).limit(15)).await?,
                    1 => _ = store.load(batch).await?,
                    2 => _ = delete::<Runner>(&store, runner.id).await?,
                    3 => put(&store, Runner { time: from, ..runner }).await?,
                    _ => put(&store, runner).await?,
                }
            }
            Result::<()>::Ok(())
        };
        store.load(Rng::with_seed(round).choose_multiple(&pool, 60)).await.unwrap();
        join_all((0..5).map(write)).await.into_iter().for_each(Result::unwrap);
        let mut runners = fetch(&store, Runner::all()).await;
        runners.sort_by_key(|runner| runner.time);
        for (rank, runner) in (0..).zip(&runners) {
            let both = store.read(async |tx| {
                let ranking = Runner::rank_by_time;
                Ok((tx.rank(ranking(), runner.id).await?, tx.at_rank(ranking(), rank).await?))
            });
            assert_eq!(both.await.unwrap(), (Some(rank), Some(runner.clone())));
        }
        assert_verifies(&store).await;
    }
    // Beside each record and its entry are the fences.
    let records = fetch(&store, Runner::all()).await.len();
    assert!(dump_rows(&db).await.len() > 2 * records + records / 2);
}

#[record(count, sum(amount), min(amount), sum(huge), count(by(account)))]
#[derive(Debug, Default)]
struct Payment {
    #[key]
    id: u32,
    account: u8,
    amount: i64,
    huge: u128,
}

#[tokio::test]
async fn totals_over_nothing_are_zero_and_leave_no_key() {
    let db = crate::database().await;
    let store = open::<Payment>(&db).await;
    let empty = dump_rows(&db).await;
    for _ in 0..2 {
        let tx = store.begin().await.unwrap();
        assert_eq!(tx.total(Payment::count_all()).await.unwrap(), 0);
        assert_eq!(tx.total(Payment::sum_amount()).await.unwrap(), 0);
        assert_eq!(tx.total(Payment::min_amount()).await.unwrap(), None);
        assert_eq!(tx.groups(Payment::count_by_account()).await.unwrap(), []);
        store
            .load((0..9).map(|id| Payment { id, amount: -3, ..Payment::default() }))
            .await
            .unwrap();
        store.delete_all(Payment::all()).await.unwrap();
        assert_eq!(dump_rows(&db).await, empty);
    }
}

#[tokio::test]
async fn a_sum_never_wraps() {
    let large = |id| Payment { id, account: 0, amount: i64::MIN, huge: u128::MAX };
    let store = create_store_with([large(1), large(2)]).await;
    let tx = store.begin().await.unwrap();
    let amounts = tx.total(Payment::sum_amount()).await;
    assert_fails(amounts, ErrorKind::Overflow, &["Payment::sum_amount", "-18446744073709551616"]);
    assert_fails(tx.total(Payment::sum_huge()).await, ErrorKind::Overflow, &["sum_huge"]);
    tx.delete::<Payment>(1).await.unwrap();
    assert_eq!(tx.total(Payment::sum_amount()).await.unwrap(), i64::MIN);
    assert_eq!(tx.total(Payment::sum_huge()).await.unwrap(), u128::MAX);
}

#[tokio::test]
async fn writers_to_one_group_never_conflict() {
    let db = wrap_with_latency(&crate::database().await);
    let store = open::<Payment>(&db).await;
    let pay = |id| put(&store, Payment { id, amount: 2, ..Payment::default() });
    join_all((0..64).map(pay)).await.into_iter().for_each(Result::unwrap);
    let sum = store.read(async |tx| tx.total(Payment::sum_amount()).await).await.unwrap();
    assert_eq!((sum, db.stats().conflicts), (128, 0));
}

#[tokio::test]
async fn text_has_no_syntax_and_no_limit_on_words() {
    #[record]
    struct Note {
        #[key]
        id: u32,
        #[index(text)]
        body: Option<String>,
    }
    let long = "x".repeat(2 * limits::KEY_BYTES);
    let bodies =
        [Some(format!("{long}a")), Some(format!("{long}b")), Some("ΟΔΟΣ and 東京".into()), None];
    let store = create_store_with((0..).zip(bodies).map(|(id, body)| Note { id, body })).await;
    let ids = async |query: Query<'static, Note>| {
        Vec::from_iter(fetch(&store, query).await.iter().map(|note| note.id))
    };
    let search = Note::search_body;
    assert_eq!(ids(search().all_words(&format!("{long}B")).boxed()).await, [1]);
    assert_eq!(ids(search().prefix("xx")).await.len(), 2);
    assert_eq!(ids(search().all_words("\"οδος\" AND 京*").boxed()).await, [2]);
    assert_eq!(ids(search().all_words(" !? ").boxed()).await, []);
    assert_eq!(ids(search().any_word("").boxed()).await, []);
    assert_eq!(ids(search().any_word("and").or(Note::all().eq(3)).boxed()).await, [2, 3]);
    let too_long = store.read(async |tx| tx.count(search().prefix(&long)).await).await;
    assert_fails(too_long, ErrorKind::TooLarge, &["prefix", "256"]);
}

#[tokio::test]
async fn a_cascade_follows_chains_cycles_lists_and_compound_keys() {
    #[record(count, references(Self, by(parent_site, parent), cascade))]
    struct Folder {
        #[key]
        site: String,
        #[key]
        id: u32,
        parent_site: String,
        parent: Option<u32>,
    }
    #[record]
    struct Task {
        #[key]
        id: u32,
        #[references(Self, each)]
        after: Vec<u32>,
    }
    let db = crate::database().await;
    let store = db.store("test").with::<Folder>().with::<Task>().open().await.unwrap();
    let folder =
        |site: &str, id, parent| Folder { site: site.into(), id, parent_site: site.into(), parent };
    for site in ["a", "a\0"] {
        store.load((0..20).map(|id| folder(site, id, id.checked_sub(1)))).await.unwrap();
    }
    put(&store, folder("a", 0, Some(19))).await.unwrap();
    assert!(delete::<Folder>(&store, ("a", 10)).await.unwrap());
    assert!(delete::<Folder>(&store, ("a\0", 15)).await.unwrap());
    assert_eq!(store.read(async |tx| tx.total(Folder::count_all()).await).await.unwrap(), 15);

    store.load((0..3).map(|id| Task { id, after: (0..id).collect() })).await.unwrap();
    let refused = put(&store, Task { id: 3, after: vec![0, 9] }).await;
    assert_fails(refused, ErrorKind::ReferenceViolation, &["Task 3", "Task::by_after", "Task 9"]);
    let refused = delete::<Task>(&store, 1).await;
    assert_fails(refused, ErrorKind::ReferenceViolation, &["Task 1", "Task 2", "Task::by_after"]);
    assert_eq!(store.delete_all(Task::all()).await.unwrap(), 3);
    assert_verifies(&store).await;
}
