//! Limits, versionstamps, watches and the life of a transaction.

use std::time::Duration;

use futures_util::future::try_join_all;
use futures_util::{FutureExt, StreamExt, TryStreamExt, stream};
use kv_core::engine::METADATA_VERSION_KEY;
use kv_core::limits::{KEY_BYTES, VALUE_BYTES, WATCHES};
use kv_core::testing::{RoundTrips, Trips, database};
use kv_core::{Atomic, Mutations, Op, Pairs};

use crate::support::{code, create_simulated_database, get, rows, set, stamped};

fn mutations(writes: &[(Op, &[u8], &[u8])]) -> Mutations {
    let mut list = Mutations::default();
    writes.iter().for_each(|&(op, key, param)| list.push(op, key, param));
    list
}

#[tokio::test]
async fn limits_are_inclusive_and_a_rejected_write_changes_nothing() {
    let db = create_simulated_database(0);
    let mut tx = db.begin();
    let (key, value) = (vec![b'k'; KEY_BYTES + 1], vec![b'v'; VALUE_BYTES + 1]);
    assert_eq!(code(tx.set(&key, b"")), 2102);
    assert_eq!(code(tx.watch(&key).await), 2102);
    assert_eq!(code(tx.set(b"a", &value)), 2103);
    assert_eq!(code(tx.atomic(Atomic::Add, b"a", &value)), 2103);
    assert_eq!(code(tx.apply(&mutations(&[(Op::Set, b"a", b""), (Op::Set, &key, b"")]))), 2102);
    let (good, bad) = (mutations(&[(Op::Set, b"a", b"")]), mutations(&[(Op::Set, b"\xff", b"")]));
    assert_eq!(code(tx.apply_with_deferred(&good, &bad)), 2004);

    tx.set(&key[1..], &value[1..]).unwrap();
    tx.clear(&key).unwrap();
    assert_eq!(tx.get(&key).await.unwrap(), None);
    assert_eq!(tx.range(b"", &[&key[..], b"k"].concat()).fetch().await.unwrap().len(), 1);
    tx.commit().await.unwrap();
    assert_eq!(rows(&db, b"", b"\xff").await, Pairs::from_iter([(&key[1..], &value[1..])]));
}

#[tokio::test]
async fn invalid_keys_and_ranges_are_rejected() {
    let mut tx = database().await.begin();
    assert_eq!(code(tx.get(b"\xff").await), 2004);
    assert_eq!(code(tx.clear(METADATA_VERSION_KEY)), 2004);
    assert_eq!(code(tx.set(METADATA_VERSION_KEY, b"")), 2000);
    assert_eq!(code(tx.range(b"", b"\xff\0").fetch().await), 2004);
    assert_eq!(code(tx.clear_range(b"", b"\xff\0")), 2004);
    assert_eq!(code(tx.clear_range(b"b", b"a")), 2005);
    assert_eq!(code(tx.add_read_conflict(b"b", b"a")), 2005);
    assert_eq!(code(tx.add_write_conflict(b"b", b"a")), 2005);
    assert_eq!(code(tx.set_stamped_key(b"abc", b"")), 2000);
    assert_eq!(code(tx.set_stamped_value(b"a", &[&[0; 10][..], &[1, 0, 0, 0]].concat())), 2000);
    assert!(tx.range(b"b", b"a").fetch().await.unwrap().is_empty());
    assert_eq!(tx.commit().await.unwrap(), None);
}

#[tokio::test]
async fn the_size_limit_counts_coalesced_writes() {
    let db = database().await;
    let mut tx = db.begin();
    tx.set(b"first", b"kept").unwrap();
    tx.atomic(Atomic::Add, b"sum", &[1]).unwrap();
    tx.atomic(Atomic::Max, b"sum", &[7]).unwrap();
    for round in 0..=255 {
        tx.set(b"same", &[round; VALUE_BYTES]).unwrap();
        assert_eq!(tx.range(b"", b"g").fetch().await.unwrap().len(), 1);
    }
    let fitted = (0..=255).take_while(|&key| tx.set(&[0, key], &[0; VALUE_BYTES]).is_ok()).count();
    assert_eq!(fitted, 98);
    assert_eq!(code(tx.set(b"more", &[0; VALUE_BYTES])), 2101);
    tx.clear_range(&[0], &[1]).unwrap();
    assert!((VALUE_BYTES..VALUE_BYTES + 1000).contains(&tx.approximate_size()));
    tx.commit().await.unwrap();
    let expected = [("first", &b"kept"[..]), ("same", &[255; VALUE_BYTES]), ("sum", &[7])];
    assert_eq!(rows(&db, b"", b"z").await, Pairs::from_iter(expected));
}

#[tokio::test]
async fn read_conflicts_count_toward_the_size_limit() {
    let mut tx = database().await.begin();
    tx.set(b"a", b"").unwrap();
    for index in 0..600u16 {
        let key = [&index.to_be_bytes()[..], &[0; 9000]].concat();
        tx.add_read_conflict(&key, &[&key[..], b"z"].concat()).unwrap();
    }
    assert_eq!(code(tx.commit().await), 2101);
}

#[tokio::test]
async fn stamps_fill_keys_and_values_in_commit_order() {
    let db = database().await;
    let mut expected = Pairs::default();
    for entry in ["one", "two"] {
        let append = db.write(async |tx| {
            tx.set_stamped_key(&stamped(b"log/"), entry.as_bytes())?;
            tx.set_stamped_value(b"head", &stamped(b"at "))?;
            Ok(tx.versionstamp())
        });
        let stamp = append.await.unwrap().await.unwrap();
        expected.push_joined(&[b"log/", &stamp], &[entry.as_bytes()]);
        assert_eq!(get(&db, b"head").await.unwrap(), [&b"at "[..], &stamp].concat());
    }
    assert_eq!(rows(&db, b"log/", b"log0").await, expected);
}

#[tokio::test]
async fn what_a_stamp_may_touch_is_unreadable() {
    let db = database().await;
    for key in ["a", "b", "z"] {
        set(&db, key.as_bytes(), b"").await;
    }
    let mut tx = db.begin();
    tx.set_stamped_key(&stamped(b"log/"), b"").unwrap();
    assert_eq!(tx.range(b"", b"\xfb").limit(2).fetch().await.unwrap().len(), 2);
    assert_eq!(tx.range(b"", b"\xfb").reverse().limit(1).fetch().await.unwrap().len(), 1);
    assert_eq!(code(tx.range(b"", b"\xfb").limit(3).fetch().await), 1036);
    assert_eq!(code(tx.snapshot().range(b"", b"\xfb").reverse().limit(2).fetch().await), 1036);
    assert_eq!(code(tx.commit().await), 1036, "a failed read fails the commit");

    tx.reset();
    tx.set_stamped_value(b"a", &stamped(b"")).unwrap();
    tx.set(b"a", b"").unwrap();
    assert_eq!(code(tx.get(b"a").await), 1036);

    tx.reset();
    tx.set_stamped_value(b"a", &stamped(b"")).unwrap();
    tx.set_stamped_key(&stamped(b"log/"), b"").unwrap();
    tx.clear(b"a").unwrap();
    tx.clear_range(b"l", b"m").unwrap();
    let expected = Pairs::from_iter([("b", ""), ("z", "")]);
    assert_eq!(tx.range(b"", b"\xfb").fetch().await.unwrap(), expected);
    tx.commit().await.unwrap();
    assert_eq!(rows(&db, b"", b"\xfb").await, expected);
}

#[tokio::test]
async fn deferred_writes_are_invisible_and_come_last() {
    let db = database().await;
    let mut tx = db.begin();
    let deferred =
        [(Op::SetStampedKey, &stamped(b"log/")[..], &b"entry"[..]), (Op::Set, b"a", b"2")];
    tx.defer(&mutations(&deferred)).unwrap();
    tx.set(b"a", b"1").unwrap();
    assert_eq!(tx.range(b"", b"z").fetch().await.unwrap(), Pairs::from_iter([("a", "1")]));
    let entry = [&b"log/"[..], &tx.commit().await.unwrap().unwrap()].concat();
    assert_eq!(rows(&db, b"", b"z").await, Pairs::from_iter([(&b"a"[..], "2"), (&entry, "entry")]));
}

#[tokio::test]
async fn the_metadata_version_conflicts_only_when_read_as_a_key() {
    let db = database().await;
    let (mut free, mut keyed, mut bump) = (db.begin(), db.begin(), db.begin());
    let before = free.metadata_version().await.unwrap();
    keyed.get(METADATA_VERSION_KEY).await.unwrap();
    bump.bump_metadata_version().unwrap();
    let stamp = bump.commit().await.unwrap();
    assert!(before < stamp);
    // Other tests on a shared cluster may bump it further.
    assert!(db.begin().metadata_version().await.unwrap() >= stamp);
    assert!(get(&db, METADATA_VERSION_KEY).await.unwrap()[..] >= stamp.unwrap()[..]);
    free.set(b"a", b"").unwrap();
    keyed.set(b"a", b"").unwrap();
    free.commit().await.unwrap();
    assert_eq!(code(keyed.commit().await), 1020);
}

#[tokio::test]
async fn stamps_and_watches_share_their_transactions_outcome() {
    let db = database().await;
    let mut tx = db.begin();
    let stamp = tx.versionstamp();
    tx.commit().await.unwrap();
    assert_eq!(code(stamp.await), 2021);
    assert_eq!(code(tx.set(b"a", b"")), 2017);
    assert_eq!(code(tx.get(b"a").await), 2017);

    tx.reset();
    let (stamp, watch) = (tx.versionstamp(), tx.watch(b"a").await.unwrap());
    tx.set(b"b", b"").unwrap();
    set(&db, b"a", b"").await;
    assert_eq!(code(tx.commit().await), 1020);
    assert_eq!((code(stamp.await), code(watch.await)), (2020, 1020));

    tx.reset();
    let (stamp, watch, handle) = (tx.versionstamp(), tx.watch(b"a").await.unwrap(), tx.clone());
    drop(tx);
    assert_eq!((code(stamp.await), code(watch.await)), (1025, 1025));
    assert_eq!(code(handle.set(b"b", b"")), 1025);
    assert_eq!(get(&db, b"b").await, None);
}

#[tokio::test]
async fn a_watch_fires_on_a_different_value_only() {
    let db = database().await;
    let watch = db.write(async |tx| {
        tx.set(b"key", b"old")?;
        tx.watch(b"key").await
    });
    let mut watch = watch.await.unwrap();
    set(&db, b"key", b"old").await;
    assert!(tokio::time::timeout(Duration::from_millis(50), &mut watch).await.is_err());
    set(&db, b"key", b"new").await;
    watch.await.unwrap();
}

#[tokio::test]
async fn only_waiting_watches_count_toward_their_limit() {
    let tx = create_simulated_database(0).begin();
    let mut watches = Vec::new();
    while watches.len() < WATCHES {
        watches.push(tx.watch(b"key").await.unwrap());
    }
    assert_eq!(code(tx.watch(b"key").await), 1032);
    drop(watches.pop());
    assert!(tx.watch(b"key").await.is_ok());
}

#[tokio::test(start_paused = true)]
async fn the_five_second_limit_starts_with_the_read_version() {
    let db = RoundTrips::wrap(&create_simulated_database(0)).0;
    let (mut reader, mut blind, mut writer) = (db.begin(), db.begin(), db.begin());
    reader.get(b"cached").await.unwrap();
    writer.snapshot().get(b"a").await.unwrap();
    writer.set(b"b", b"").unwrap();
    blind.set(b"b", b"").unwrap();
    tokio::time::sleep(Duration::from_secs(6)).await;
    blind.commit().await.unwrap();
    assert_eq!(code(writer.commit().await), 1007);
    assert_eq!(reader.get(b"cached").await.unwrap(), None);
    assert_eq!(code(reader.get(b"other").await), 1007);
    assert_eq!(code(reader.commit().await), 1007);
}

#[tokio::test]
async fn a_prefetch_makes_later_reads_free() {
    let (db, trips) = RoundTrips::wrap(&database().await);
    set(&db, b"a", b"1").await;
    trips.take();
    let read = db.write(async |tx| {
        tx.get_many(&[b"a", b"b"]).await?;
        tx.atomic(Atomic::AppendIfFits, b"a", b"2")?;
        assert_eq!(tx.get(b"b").now_or_never().unwrap()?, None);
        tx.get(b"a").await
    });
    assert_eq!(read.await.unwrap().unwrap(), "12");
    assert_eq!(trips.take(), Trips { read_versions: 1, reads: 1, commits: 1 });

    db.read(async |tx| tx.get(&tx.get(b"a").await?.unwrap()).await).await.unwrap();
    assert_eq!(trips.take(), Trips { read_versions: 1, reads: 2, commits: 0 });
}

#[tokio::test]
async fn concurrent_reads_share_a_round_trip() {
    let (db, trips) = RoundTrips::wrap(&database().await);
    let one = Trips { read_versions: 1, reads: 1, commits: 0 };
    db.read(async |tx| tokio::try_join!(tx.get(b"a"), tx.get(b"b"), tx.get(b"c"))).await.unwrap();
    assert_eq!(trips.take(), one);
    for count in [2, 20, 300] {
        let keys = Vec::from_iter((0..count).map(usize::to_be_bytes));
        db.read(async |tx| try_join_all(keys.iter().map(|key| tx.get(key))).await).await.unwrap();
        assert_eq!(trips.take(), one, "{count} joined");
        let buffered = db.read(async |tx| {
            stream::iter(&keys).map(|key| tx.get(key)).buffered(count).try_collect::<Vec<_>>().await
        });
        buffered.await.unwrap();
        assert_eq!(trips.take(), one, "{count} buffered");
    }
}

#[tokio::test]
async fn reads_of_keys_that_differ_only_far_in_each_keep_their_conflict() {
    let (db, mut random) = (database().await, fastrand::Rng::with_seed(1));
    for _ in 0..60 {
        let mut key = || {
            let mut key = vec![0; random.usize(1..40)];
            for _ in 0..2 {
                let position = random.usize(..key.len());
                key[position] = random.u8(..2);
            }
            key
        };
        let (read, written) = (Vec::from_iter((0..40).map(|_| key())), key());
        for written in [&written, &read[0]] {
            let mut tx = db.begin();
            tx.get_many(&Vec::from_iter(read.iter().map(Vec::as_slice))).await.unwrap();
            tx.set(b"own", b"").unwrap();
            db.write(async |tx| tx.set(written, b"")).await.unwrap();
            assert_eq!(tx.commit().await.is_err(), read.contains(written));
        }
    }
}
