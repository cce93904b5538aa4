//! Interleaved transactions against an ordered map: every read, every commit result, the final
//! state.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use futures_util::TryStreamExt;
use futures_util::future::join_all;
use kv_core::testing::{self, Fault, Faulty, RoundTrips};
use kv_core::{Atomic, Database, ErrorKind, Options, Pairs, Transaction};

use crate::support::{add, create_simulated_database, number, rows};

type Map = BTreeMap<Vec<u8>, Vec<u8>>;
type Keys = BTreeSet<Vec<u8>>;
/// A key, then an atomic and its operand, or else the new value.
type Write = (Vec<u8>, Option<Atomic>, Option<Vec<u8>>);

const ATOMICS: [Atomic; 10] = {
    use Atomic::*;
    [Add, BitAnd, BitOr, BitXor, Min, Max, ByteMin, ByteMax, AppendIfFits, CompareAndClear]
};

struct Model {
    random: Rng,
    /// The keys and bounds that operations use.
    keys: Vec<Vec<u8>>,
    /// Those and the key after each. Two ranges overlap exactly if they share one of these.
    points: Keys,
    stored: Map,
    /// What each commit wrote.
    history: Vec<Keys>,
}

/// A real transaction beside its model.
struct Client {
    tx: Transaction,
    /// The length of the history when it began.
    began: usize,
    snapshot: Map,
    known: Keys,
    read: Keys,
    written: Keys,
    /// The writes, to repeat on the stored map.
    writes: Vec<Write>,
}

fn apply(map: &mut Map, key: &[u8], atomic: Option<Atomic>, param: Option<&[u8]>) {
    let value = match atomic {
        Some(atomic) => atomic.apply(map.get(key).map(Vec::as_slice), param.unwrap()),
        None => param.map(<[u8]>::to_vec),
    };
    match value {
        Some(value) => map.insert(key.to_vec(), value),
        None => map.remove(key),
    };
}

impl Client {
    fn record_write(&mut self, key: &[u8], atomic: Option<Atomic>, param: Option<&[u8]>) {
        apply(&mut self.snapshot, key, atomic, param);
        self.known.extend(atomic.is_none().then(|| key.to_vec()));
        self.written.insert(key.to_vec());
        self.writes.push((key.to_vec(), atomic, param.map(<[u8]>::to_vec)));
    }

    fn record_reads(&mut self, keys: impl IntoIterator<Item = Vec<u8>>) {
        self.read.extend(keys.into_iter().filter(|key| !self.known.contains(key)));
    }
}

impl Model {
    fn new(seed: u64) -> Self {
        let mut random = Rng::with_seed(seed);
        let count = random.choice([3, 8, 90]).unwrap();
        // A long shared middle makes sorting look past its first bytes.
        let middle = vec![7; random.choice([0, 0, 20]).unwrap()];
        let mut keys = vec![vec![], vec![0], vec![0, 0], vec![0xfb]];
        keys.extend((0..count).map(|i: u8| [&[1 + i / 50][..], &middle, &[i]].concat()));
        keys.sort();
        let points = keys.iter().flat_map(|key| [key.clone(), [key, &[0][..]].concat()]).collect();
        Self { random, keys, points, stored: Map::new(), history: Vec::new() }
    }

    fn key(&mut self) -> Vec<u8> {
        self.random.choice(&self.keys).unwrap().clone()
    }

    fn value(&mut self) -> Vec<u8> {
        (0..self.random.usize(..3)).map(|_| self.random.choice([0, 1, 255]).unwrap()).collect()
    }

    fn points_in(&self, begin: &[u8], end: &[u8]) -> Vec<Vec<u8>> {
        self.points.range(begin.to_vec()..end.to_vec()).cloned().collect()
    }

    async fn begin(&self, db: &Database) -> Client {
        let tx = db.begin();
        tx.read_version().await.unwrap();
        let (known, read, written, writes) = Default::default();
        let (began, snapshot) = (self.history.len(), self.stored.clone());
        Client { tx, began, snapshot, known, read, written, writes }
    }

    async fn step(&mut self, client: &mut Client) {
        let (key, other, value) = (self.key(), self.key(), self.value());
        let (begin, end) = ((&key).min(&other), (&key).max(&other));
        let span = self.points_in(begin, end);
        let tx = (*client.tx).clone();
        match self.random.u8(..20) {
            0..3 => {
                tx.set(&key, &value).unwrap();
                client.record_write(&key, None, Some(&value));
            }
            3..5 => {
                tx.clear(&key).unwrap();
                client.record_write(&key, None, None);
            }
            5..8 => {
                let atomic = self.random.choice(ATOMICS).unwrap();
                for operand in (0..self.random.u8(1..3)).map(|_| self.value()) {
                    tx.atomic(atomic, &key, &operand).unwrap();
                    client.record_write(&key, Some(atomic), Some(&operand));
                }
            }
            8 => {
                tx.clear_range(begin, end).unwrap();
                span.iter().for_each(|key| client.record_write(key, None, None));
            }
            9 => {
                let value = self.random.bool().then_some(&value[..]);
                for key in self.keys.iter().filter(|key| (begin..end).contains(key)) {
                    value.map_or_else(|| tx.clear(key), |value| tx.set(key, value)).unwrap();
                    client.record_write(key, None, value);
                }
            }
            10 if self.random.bool() => {
                tx.add_write_conflict(begin, end).unwrap();
                client.written.extend(span);
            }
            10 => {
                tx.add_read_conflict(begin, end).unwrap();
                client.record_reads(span);
            }
            11..14 => self.get(client, key, other).await,
            _ => self.scan(client, begin, end).await,
        }
    }

    async fn get(&mut self, client: &mut Client, key: Vec<u8>, other: Vec<u8>) {
        let snapshot = self.random.bool();
        let reader = if snapshot { client.tx.snapshot() } else { (**client.tx).clone() };
        let (found, keys) = match self.random.bool() {
            true => (vec![reader.get(&key).await.unwrap()], vec![key]),
            false => (reader.get_many(&[&key, &other]).await.unwrap(), vec![key, other]),
        };
        let expected = keys.iter().map(|key| client.snapshot.get(key).cloned().map(Into::into));
        assert_eq!(found, Vec::from_iter(expected), "get {keys:?}");
        client.record_reads(keys.into_iter().filter(|_| !snapshot));
    }

    async fn scan(&mut self, client: &mut Client, begin: &[u8], end: &[u8]) {
        let (snapshot, reverse) = (self.random.u8(..3) > 0, self.random.bool());
        let limit = self.random.choice([1, 1, 2, 5, usize::MAX]).unwrap();
        let reader = if snapshot { client.tx.snapshot() } else { (**client.tx).clone() };
        let read = reader.range(begin, end).limit(limit);
        let read = if reverse { read.reverse() } else { read };
        let found: Pairs = match self.random.bool() {
            true => read.fetch().await.unwrap(),
            false => read.stream().try_collect::<Vec<_>>().await.unwrap().into_iter().collect(),
        };

        let mut span = self.points_in(begin, end);
        if reverse {
            span.reverse();
        }
        let mut expected = Pairs::default();
        for key in span {
            if expected.len() < limit {
                client.snapshot.get(&key).inspect(|value| expected.push(&key, value));
                client.record_reads((!snapshot).then_some(key));
            }
        }
        assert_eq!(found, expected, "range {begin:?}..{end:?}, {limit} rows, reverse: {reverse}");
    }

    /// Returns whether it was a conflict.
    async fn commit(&mut self, mut client: Client) -> bool {
        let stale = self.history[client.began..].iter().any(|keys| !keys.is_disjoint(&client.read));
        let outcome = client.tx.commit().await.map(|stamp| stamp.is_some());
        let expected = match client.written.is_empty() {
            false if stale => Err(ErrorKind::Conflict),
            read_only => Ok(!read_only),
        };
        assert_eq!(outcome.map_err(|error| error.kind()), expected);
        if expected.is_ok() {
            for (key, atomic, param) in &client.writes {
                apply(&mut self.stored, key, *atomic, param.as_deref());
            }
            self.history.push(client.written);
        }
        expected.is_err()
    }
}

#[tokio::test]
async fn interleaved_transactions_match_an_ordered_map() {
    let (mut conflicts, mut commits) = (0, 0);
    let root = testing::database().await.with_options(Options::default().no_commit_markers());
    for seed in 0..150u64 {
        println!("seed {seed}");
        let mut db = root.prefixed(&seed.to_be_bytes());
        if seed % 2 == 0 {
            let faults;
            (db, faults) = Faulty::wrap(&RoundTrips::wrap(&db).0, seed);
            faults.set_rate(Fault::ShortBatch, 0.5);
        }
        let mut model = Model::new(seed);
        let mut clients = Vec::new();
        for _ in 0..250 {
            if clients.len() < 3 {
                clients.push(model.begin(&db).await);
            }
            let index = model.random.usize(..clients.len());
            if model.random.u64(..4 + seed % 30) == 0 {
                conflicts += u32::from(model.commit(clients.swap_remove(index)).await);
                commits += 1;
            } else {
                model.step(&mut clients[index]).await;
            }
        }
        assert_eq!(rows(&db, b"", b"\xff").await, model.stored.iter().collect());
    }
    assert!((commits / 5..commits * 4 / 5).contains(&conflicts), "{conflicts} of {commits}");
}

/// Runs concurrent transfers under every fault, and returns what each acknowledged one saw, in
/// commit order, after checking that running them one by one in that order gives the same.
async fn faulty_transfers(db: &Database, seed: u64) -> Vec<(u8, u8, i64, i64)> {
    let db =
        db.with_options(Options::default().max_retry_delay(std::time::Duration::from_millis(5)));
    let (db, faults) = Faulty::wrap(&RoundTrips::wrap(&db).0, seed);
    faults.set_all_rates(0.08);
    let client = async |id: u64| {
        let mut random = Rng::with_seed(seed << 8 | id);
        let mut done = Vec::new();
        for _ in 0..15 {
            let (from, to) = (random.u8(..5), random.u8(5..8));
            let transfer = db.write(async |tx| {
                let balances = (add(tx, &[from], -1).await?, add(tx, &[to], 1).await?);
                Ok((tx.versionstamp(), (from, to, balances.0, balances.1)))
            });
            let (stamp, seen) = transfer.await.unwrap();
            done.push((stamp.await.unwrap(), seen));
        }
        done
    };
    let mut done = join_all((0..6).map(client)).await.concat();
    done.sort();

    let mut balances = [0; 8];
    for &(_, (from, to, from_balance, to_balance)) in &done {
        balances[from as usize] -= 1;
        balances[to as usize] += 1;
        assert_eq!((balances[from as usize], balances[to as usize]), (from_balance, to_balance));
    }
    for (account, balance) in (0..).zip(balances) {
        assert_eq!(db.read(async |tx| number(tx, &[account]).await).await.unwrap(), balance);
    }
    assert!(faults.count(Fault::LostReply) + faults.count(Fault::LateLanding) > 0);
    done.into_iter().map(|(_, seen)| seen).collect()
}

#[tokio::test]
async fn transfers_under_faults_are_serializable_and_applied_once() {
    for seed in 0..3 {
        faulty_transfers(&testing::database().await, seed).await;
    }
}

#[tokio::test(start_paused = true)]
async fn one_seed_gives_one_history() {
    let mut histories = BTreeSet::new();
    for seed in 0..20 {
        let history = faulty_transfers(&create_simulated_database(seed), seed).await;
        assert_eq!(
            faulty_transfers(&create_simulated_database(seed), seed).await,
            history,
            "seed {seed}"
        );
        assert!(histories.insert(history));
    }
}
