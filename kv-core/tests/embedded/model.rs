//! Reads and conflicts against an ordered map, across flushes, compactions and reopens.

use std::sync::Arc;

use fastrand::Rng;
use kv_core::embedded::{Embedded, EmbeddedOptions, SimulatedDisk, Step};
use kv_core::engine::{Engine, Snapshot};
use kv_core::{ErrorKind, RangeRequest};

use crate::harness::{
    END, Map, Rows, TINY_BUDGET_BYTES, TestEngine, expect_ready, get_version, read_all_rows, scan,
    successor, take_snapshot,
};
use crate::workload;

/// With this budget, only compacting ends a memtable.
const LARGE_BUDGET_BYTES: usize = 256 << 20;

fn check_reads(snapshot: &dyn Snapshot, map: &Map, random: &mut Rng) {
    let keys: Vec<_> = (0..random.usize(1..20)).map(|_| workload::key(random)).collect();
    let values =
        expect_ready(snapshot.get_many(&keys.iter().map(|key| &key[..]).collect::<Vec<_>>()))
            .unwrap();
    assert_eq!(values.len(), keys.len());
    for (key, value) in keys.iter().zip(values) {
        assert_eq!(value.as_deref(), map.get(key).map(|value| &value[..]), "{key:?}");
        assert_eq!(expect_ready(snapshot.get(key)).unwrap(), value);
    }

    let (begin, end) =
        if random.u8(..4) == 0 { (Vec::new(), END.to_vec()) } else { workload::range(random) };
    let [limit, target_bytes] =
        [[3, 40, usize::MAX], [100, 5000, usize::MAX]].map(|all| random.choice(all).unwrap());
    let request =
        RangeRequest { begin: &begin, end: &end, reverse: random.bool(), limit, target_bytes };
    let mut expected: Rows =
        map.range(begin.clone()..end.clone()).map(|(k, v)| (k.clone(), v.clone())).collect();
    if request.reverse {
        expected.reverse();
    }
    assert_eq!(scan(snapshot, request).unwrap(), expected, "{request:?}");
}

/// Runs one seeded history, and returns the disk that it leaves.
fn run_history(seed: u64) -> SimulatedDisk {
    let random = &mut Rng::with_seed(seed);
    let budget = random
        .choice([
            TINY_BUDGET_BYTES,
            4 * TINY_BUDGET_BYTES,
            32 * TINY_BUDGET_BYTES,
            LARGE_BUDGET_BYTES,
        ])
        .unwrap();
    let mut engine = TestEngine::open(&SimulatedDisk::new(seed), budget).unwrap();
    let (mut map, mut last_version) = (Map::new(), 0);
    let mut readers: Vec<(Arc<dyn Snapshot>, Map)> = Vec::new();
    let mut compactions = Vec::new();
    let mut history: Vec<(u64, Rows)> = Vec::new();

    for _ in 0..400 {
        match random.u8(..100) {
            0..45 => {
                let group: Vec<_> = (0..random.usize(1..4))
                    .map(|_| {
                        let mut commit = workload::commit(random);
                        let (begin, end) = workload::range(random);
                        if random.u8(..8) == 0 {
                            commit.write_conflicts.push(&begin, &end);
                        } else if let Some((snapshot, _)) = random.choice(&readers)
                            && random.bool()
                        {
                            commit.snapshot = Some(snapshot.clone());
                            commit
                                .read_conflicts
                                .push(&begin, &if random.bool() { end } else { successor(&begin) });
                        }
                        (engine.commit(commit.clone()), commit)
                    })
                    .collect();
                for (reply, commit) in group {
                    let since =
                        commit.snapshot.as_ref().map_or(u64::MAX, |snapshot| snapshot.version());
                    let later = history.iter().filter(|(version, _)| *version > since);
                    let must_conflict = later.flat_map(|(_, written)| written).any(|(from, to)| {
                        commit
                            .read_conflicts
                            .iter()
                            .any(|(begin, end)| **from < *end && *begin < **to)
                    });
                    match engine.wait(reply) {
                        Ok(stamp) => {
                            assert!(!must_conflict, "seed {seed}: a conflict was missed");
                            assert!(get_version(stamp) > last_version);
                            last_version = get_version(stamp);
                            history.push((last_version, workload::apply(&mut map, &commit, stamp)));
                        }
                        Err(error) => {
                            assert_eq!(error.kind(), ErrorKind::Conflict);
                            let (begin, end) = commit.read_conflicts.at(0);
                            assert!((begin..end).contains(&error.conflicting_key().unwrap()));
                            // Only a snapshot that is several memtables old may get a false
                            // conflict.
                            let passed =
                                compactions.iter().filter(|&&version| version >= since).count();
                            assert!(
                                must_conflict || budget < LARGE_BUDGET_BYTES || passed >= 3,
                                "seed {seed}: needless conflict"
                            );
                        }
                    }
                }
            }
            45..55 => {
                readers.truncate(4);
                readers.insert(0, (take_snapshot(&engine), map.clone()));
            }
            55..65 => check_reads(&*take_snapshot(&engine), &map, random),
            65..75 if let Some((snapshot, map)) = random.choice(&readers) => {
                check_reads(&**snapshot, map, random)
            }
            75..82 => _ = engine.step(Step::Checkpoint),
            82..94 => (0..random.u8(..30)).for_each(|_| _ = engine.step(Step::Merge)),
            94..96 => _ = engine.step(Step::Rest),
            96 => {
                engine.wait(engine.compact()).unwrap();
                compactions.push(last_version);
            }
            97 | 98 => {
                let disk =
                    if random.bool() { engine.disk.power_cut() } else { engine.disk.clone() };
                drop(engine);
                readers.clear();
                engine = TestEngine::open(&disk, budget).unwrap();
                assert_eq!(take_snapshot(&engine).version(), last_version);
            }
            _ => {}
        }
    }
    assert_eq!(read_all_rows(&engine).unwrap(), map, "seed {seed}");
    engine.disk.clone()
}

#[test]
fn reads_and_conflicts_agree_with_a_map() {
    crate::seeds(30).for_each(|seed| _ = run_history(seed));
}

#[test]
fn one_seed_gives_one_history() {
    let [first, again, other] =
        [1, 1, 2].map(run_history).map(|disk| (disk.operations(), disk.files()));
    assert!(first == again && first != other);
}

#[tokio::test]
async fn threads_agree_with_a_map_in_memory_and_on_disk() {
    let directory = tempfile::tempdir().unwrap();
    let create_options = || EmbeddedOptions::default().memory_budget(4 * TINY_BUDGET_BYTES);
    for engine in [
        Embedded::memory(create_options()),
        Embedded::open(directory.path(), create_options()).unwrap(),
    ] {
        let (random, mut map) = (&mut Rng::with_seed(3), Map::new());
        for round in 0..500 {
            let commit = workload::commit(random);
            workload::apply(&mut map, &commit, engine.commit(commit.clone()).await.unwrap());
            check_reads(&*take_snapshot(&engine), &map, random);
            if round % 200 == 0 {
                engine.compact().await.unwrap();
            }
        }
        engine.close().await.unwrap();
    }
}
