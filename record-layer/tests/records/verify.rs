//! `verify` and `repair` against injected corruption, with and without pinned snapshots.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::sync::Arc;

use fastrand::Rng;
use futures_util::future::{join, join3};
use record_layer::kv::engine::{Commit, Engine, Priority, Reply, Snapshot};
use record_layer::kv::{self, Bytes, Env, Versionstamp, tuple};
use record_layer::prelude::*;

use crate::index_model::{IndexModel, Player};
use crate::support::{assert_fails, assert_verifies, dump_rows, put, wrap_with_latency};

/// An engine that has no pinned snapshots, like a cluster.
struct Unpinned(Arc<dyn Engine>);

impl Engine for Unpinned {
    fn env(&self) -> &Env {
        self.0.env()
    }

    fn snapshot(&self, priority: Priority) -> Reply<Arc<dyn Snapshot>> {
        self.0.snapshot(priority)
    }

    fn commit(&self, commit: Commit) -> Reply<Versionstamp> {
        self.0.commit(commit)
    }

    fn loses_replies(&self) -> bool {
        self.0.loses_replies()
    }

    fn watch(&self, key: &[u8], baseline: Option<Bytes>) -> Reply<()> {
        self.0.watch(key, baseline)
    }

    fn split_points(&self, begin: &[u8], end: &[u8], chunk_bytes: u64) -> Reply<Vec<Bytes>> {
        self.0.split_points(begin, end, chunk_bytes)
    }

    fn estimated_size(&self, begin: &[u8], end: &[u8]) -> Reply<u64> {
        self.0.estimated_size(begin, end)
    }

    fn close(&self) -> Reply<()> {
        self.0.close()
    }
}

async fn create_unpinned_database() -> Database {
    let engine = Unpinned(crate::database().await.raw().engine().clone());
    Database::from_raw(kv::Database::from_engine(Arc::new(engine)))
}

/// The ids that a new store gives its two types. Its indexes get those after them.
const TEAMS: i64 = 1;
const PLAYERS: i64 = 2;

type Rows = Vec<(Vec<u8>, Vec<u8>)>;

/// The keys and values under each id. A skip list lies under its index's id, negated.
async fn group_rows_by_id(db: &Database) -> BTreeMap<i64, Rows> {
    let mut groups = BTreeMap::<_, Rows>::new();
    for (key, value) in dump_rows(db).await {
        let elements: Vec<tuple::Element> = tuple::unpack(&key[1..]).unwrap();
        if let Some(id) = elements[1].as_i64().filter(|&id| id != 0) {
            groups.entry(id).or_default().push((key, value));
        }
    }
    groups
}

async fn write_raw_key(db: &Database, key: &[u8], value: Option<&[u8]>) {
    let write =
        async |tx: &kv::WriteTx| value.map_or_else(|| tx.clear(key), |value| tx.set(key, value));
    db.raw().write(write).await.unwrap();
}

/// Damages every index in one way, and expects `verify` to name each and `repair` to mend it.
async fn corrupt_every_index(db: Database, seed: u64) {
    let rng = &mut Rng::with_seed(seed);
    let league = IndexModel::new(24, rng);
    let store = league.store(&db).await;
    for damage in ["lost", "changed", "added", "garbled"] {
        let mut indexes = group_rows_by_id(&db).await;
        indexes.retain(|&id, _| id > PLAYERS);
        for rows in indexes.values() {
            let (key, value) = rng.choice(rows).unwrap();
            match damage {
                "changed" if let [_, rest @ ..] = &value[..] => {
                    write_raw_key(&db, key, Some(&[&[0x77], rest].concat())).await;
                }
                "lost" | "changed" => write_raw_key(&db, key, None).await,
                "added" => {
                    write_raw_key(&db, &[key, &tuple::pack(&7)[..]].concat(), Some(value)).await
                }
                _ => write_raw_key(&db, &[key, &[0xEE][..]].concat(), Some(&[0xEE])).await,
            }
        }
        let found = store.bulk().chunk_records(9).verify().await.unwrap();
        let mut named: Vec<_> = found.problems.iter().map(|p| p.index.clone().unwrap()).collect();
        named.sort();
        named.dedup();
        assert_eq!(named.len(), indexes.len(), "{damage}: only {named:?}");
        assert!(!store.repair().await.unwrap().is_clean());
        assert_verifies(&store).await;
        league.check(&store).await;
        assert_eq!(group_rows_by_id(&db).await.range(PLAYERS + 1..).count(), indexes.len());
    }
}

#[tokio::test]
async fn corruption_to_any_index_is_found_and_repaired() {
    corrupt_every_index(crate::database().await, 1).await;
}

#[tokio::test]
async fn corruption_is_found_and_repaired_without_pinned_snapshots() {
    corrupt_every_index(create_unpinned_database().await, 2).await;
}

#[tokio::test]
async fn corruption_to_a_skip_list_is_found_and_repaired() {
    let (db, league) = (crate::database().await, IndexModel::new(60, &mut Rng::with_seed(3)));
    let store = league.store(&db).await;
    for damage in ["lost", "changed", "short", "added", "added last"] {
        let (_, fences) = group_rows_by_id(&db).await.pop_first().unwrap();
        let (key, count) = &fences[0];
        let stray = |position| [key, &tuple::pack(&position)[..]].concat();
        match damage {
            "lost" => write_raw_key(&db, key, None).await,
            "changed" => write_raw_key(&db, key, Some(&1000_u64.to_le_bytes())).await,
            "short" => write_raw_key(&db, key, Some(&[1])).await,
            "added" => write_raw_key(&db, &stray("Paris"), Some(count)).await,
            _ => write_raw_key(&db, &stray("Zagreb"), Some(count)).await,
        }
        let found = store.bulk().chunk_records(20).repair().await.unwrap();
        let index = found.problems.first().and_then(|problem| problem.index.as_deref());
        assert_eq!(index, Some("by_city_score"), "{damage}");
        assert_verifies(&store).await;
    }
    league.check(&store).await;
}

#[tokio::test]
async fn indexes_follow_records_that_changed_through_raw_writes() {
    let (db, mut league) = (crate::database().await, IndexModel::new(20, &mut Rng::with_seed(4)));
    let store = league.store(&db).await;
    let before = group_rows_by_id(&db).await.remove(&PLAYERS).unwrap();
    put(&store, Player::generate_valid(5, &mut Rng::with_seed(5))).await.unwrap();
    write_raw_key(&db, &before[5].0, Some(&before[5].1)).await;
    write_raw_key(&db, &before[9].0, None).await;
    league.players.remove(&9);
    let dangling = store.read(async |tx| tx.fetch(Player::by_team()).await).await;
    assert_fails(dangling, ErrorKind::Corrupt, &["Player 9", "repair"]);
    let found = store.repair().await.unwrap();
    let problems: Vec<_> = found.problems.iter().map(ToString::to_string).collect();
    for words in ["Player 5 has no entry", "Player 9, which is missing", "Player::count_all"] {
        assert!(problems.iter().any(|problem| problem.contains(words)), "{words}: {problems:#?}");
    }
    league.check(&store).await;
}

#[tokio::test]
async fn what_repair_cannot_rebuild_is_reported_or_quarantined() {
    remove_team_and_corrupt_players(crate::database().await).await;
    remove_team_and_corrupt_players(create_unpinned_database().await).await;
}

async fn remove_team_and_corrupt_players(db: Database) {
    let mut league = IndexModel::new(20, &mut Rng::with_seed(6));
    let store = league.store(&db).await;
    let keys = group_rows_by_id(&db).await;
    write_raw_key(&db, &keys[&TEAMS][1].0, None).await;
    assert_fails(store.repair().await, ErrorKind::ReferenceViolation, &["Team 1"]);
    put(&store, crate::index_model::Team { id: 1 }).await.unwrap();
    assert_verifies(&store).await;

    for (key, value) in &keys[&PLAYERS][3..5] {
        write_raw_key(&db, key, Some(&value[..value.len() / 2])).await;
    }
    let read = store.read(async |tx| tx.get::<Player>(3).await).await;
    assert_fails(read, ErrorKind::Corrupt, &["Player 3"]);
    let found = store.verify().await.unwrap();
    let problem = found.problems.iter().find(|problem| problem.index.is_none()).unwrap();
    assert!(problem.description.contains("Player 3"), "{problem}");

    store.repair().await.unwrap();
    league.players.retain(|id, _| !(3..5).contains(id));
    let set_aside = group_rows_by_id(&db).await.remove(&-PLAYERS).unwrap();
    assert_eq!(set_aside.len(), 2);
    assert!(keys[&PLAYERS][3].1.starts_with(&set_aside[0].1));
    assert_verifies(&store).await;
    league.check(&store).await;
}

#[tokio::test]
async fn writers_and_other_verifiers_cause_no_false_positives() {
    for db in [
        wrap_with_latency(&crate::database().await),
        wrap_with_latency(&create_unpinned_database().await),
    ] {
        let rng = &mut Rng::with_seed(7);
        let mut league = IndexModel::new(30, rng);
        let (store, is_done) = (league.store(&db).await, Cell::new(false));
        let verify = async |chunk| store.bulk().chunk_records(chunk).verify().await.unwrap();
        let verifiers = async {
            let (first, second) = join(verify(8), verify(11)).await;
            assert_eq!((first.problems, second.problems), (vec![], vec![]));
            is_done.set(true);
        };
        let writer = async {
            while !is_done.get() {
                let player = Player::generate_valid(rng.u32(..40), rng);
                put(&store, player.clone()).await.unwrap();
                league.players.insert(player.id, player);
            }
        };
        join(verifiers, writer).await;
        league.check(&store).await;
    }
}

#[tokio::test]
async fn a_verifier_never_removes_the_copy_that_a_repair_has_adopted() {
    #[record(count(by(group)))]
    struct Row {
        #[key]
        id: u32,
        group: u32,
    }
    for head_start in 0..12 {
        let db = wrap_with_latency(&create_unpinned_database().await);
        let store = crate::support::open::<Row>(&db).await;
        store.load((0..30).map(|id| Row { id, group: id })).await.unwrap();
        write_raw_key(&db, &group_rows_by_id(&db).await[&2][0].0, None).await;
        let slow = async {
            for _ in 0..head_start {
                put(&store, Row { id: 1, group: 1 }).await.unwrap();
            }
            store.bulk().chunk_records(2).verify().await.unwrap()
        };
        let (_, first, second) = join3(slow, store.repair(), store.repair()).await;
        assert!(!(first.unwrap().is_clean() && second.unwrap().is_clean()));
        let groups = store.read(async |tx| tx.groups(Row::count_by_group()).await).await;
        assert_eq!(groups.unwrap(), Vec::from_iter((0..30).map(|group| (group, 1))));
    }
}
