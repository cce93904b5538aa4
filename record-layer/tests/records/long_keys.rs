//! Every key that is derived from a record's key works up to the key size limit.

use record_layer::limits::{KEY_BYTES, NAME_BYTES};
use record_layer::prelude::*;

use crate::support::{
    assert_verifies, cancel_after_records, delete, dump_rows, fetch_all, open, put,
};

#[record(name = "Page")]
#[derive(Clone, Debug, PartialEq)]
struct Page {
    #[key]
    path: String,
    body: Vec<u8>,
}

/// In memory, because the prefix of a cluster's test database counts toward the key size limit.
async fn create_store<T: Record>(records: impl IntoIterator<Item = T, IntoIter: Send>) -> Store {
    let store = open::<T>(&Database::memory()).await;
    store.load(records).await.unwrap();
    store
}

/// A path that ends in `id`, and makes a stored key of `key_bytes` in the table of `store`.
async fn create_path(store: &Store, key_bytes: usize, id: u8) -> String {
    let probe = Page { path: "probe".into(), body: Vec::new() };
    put(store, probe.clone()).await.unwrap();
    let keys = dump_rows(store.database()).await.into_keys();
    let stored_key = keys.filter(|key| key.ends_with(b"probe\0")).min_by_key(Vec::len).unwrap();
    delete::<Page>(store, "probe").await.unwrap();
    format!("{id:0width$}", width = key_bytes - (stored_key.len() - probe.path.len()))
}

#[tokio::test]
async fn index_build_aborts_a_writer_that_it_overtakes() {
    #[record(name = "Page", count)]
    struct CountedPage {
        #[key]
        path: String,
        body: Vec<u8>,
    }
    for key_bytes in KEY_BYTES - 4..=KEY_BYTES {
        let store = create_store([Page { path: "a".into(), body: Vec::new() }]).await;
        let page = Page { path: create_path(&store, key_bytes, 0).await, body: Vec::new() };
        // Cancellation after the catalog change leaves the index in the building state.
        let builder = store.database().store("test").with::<CountedPage>();
        let token = CancellationToken::new();
        token.cancel();
        builder.cancel_on(token).open().await.unwrap_err();
        let mut writer = store.begin().await.unwrap();
        writer.put(&page).await.unwrap();
        // The build stops after its only batch, before the catalog change that aborts all writers.
        let token = CancellationToken::new();
        let builder = store.database().store("test").with::<CountedPage>();
        let builder = builder.on_progress(cancel_after_records(1, &token)).cancel_on(token);
        builder.open().await.unwrap_err();
        assert_eq!(writer.commit().await.unwrap_err().kind(), ErrorKind::Conflict, "{key_bytes}");
    }
}

#[tokio::test]
async fn delete_aborts_a_writer_that_adds_a_reference() {
    #[record]
    struct Link {
        #[key]
        id: u8,
        #[references(Page)]
        page: String,
    }
    let db = Database::memory();
    let store = db.store("test").with::<Page>().with::<Link>().open().await.unwrap();
    // The index entry of the reference is one byte longer than the key of its target.
    for key_bytes in KEY_BYTES - 4..KEY_BYTES {
        let path = create_path(&store, key_bytes, 0).await;
        put(&store, Page { path: path.clone(), body: Vec::new() }).await.unwrap();
        let mut writer = store.begin().await.unwrap();
        writer.put(&Link { id: 0, page: path.clone() }).await.unwrap();
        assert!(delete::<Page>(&store, &path).await.unwrap());
        assert_eq!(writer.commit().await.unwrap_err().kind(), ErrorKind::Conflict, "{key_bytes}");
    }
}

#[tokio::test]
async fn split_values_are_stored_replaced_and_deleted() {
    let store = create_store::<Page>([]).await;
    let empty_store = dump_rows(store.database()).await;
    for body_bytes in [300_000, 150_000] {
        let mut pages = Vec::new();
        for (key_bytes, id) in [(KEY_BYTES, 0), (KEY_BYTES, 1), (KEY_BYTES - 1, 2)] {
            let path = create_path(&store, key_bytes, id).await;
            pages.push(Page { path, body: vec![id; body_bytes] });
        }
        store.load(&pages).await.unwrap();
        assert!(fetch_all::<Page>(&store).await == pages);
    }
    assert_eq!(store.delete_all(Page::all()).await.unwrap(), 3);
    assert!(dump_rows(store.database()).await == empty_store);
}

#[tokio::test]
async fn repair_quarantines_an_unreadable_record() {
    let store = create_store::<Page>([]).await;
    let path = create_path(&store, KEY_BYTES, 0).await;
    put(&store, Page { path, body: Vec::new() }).await.unwrap();
    let key = dump_rows(store.database()).await.into_keys().max_by_key(Vec::len).unwrap();
    store.write(async |tx| Ok(tx.raw().set(&key, b"\xEEcorrupt")?)).await.unwrap();
    assert!(!store.repair().await.unwrap().is_clean());
    assert_verifies(&store).await;
    assert!(dump_rows(store.database()).await.into_values().any(|value| value == b"\xEEcorrupt"));
}

#[tokio::test]
async fn job_with_a_long_name_visits_each_record_once() {
    #[record]
    #[derive(Debug)]
    struct Entry {
        #[key]
        path: String,
        #[key]
        stamp: Stamp,
        #[index]
        priority: u8,
        visit_count: u8,
    }
    let create_entry = |id: u8, priority| Entry {
        path: format!("{id:09000}"),
        stamp: Stamp::default(),
        priority,
        visit_count: 0,
    };
    let store = open::<Entry>(&Database::memory()).await;
    for id in 1..4 {
        store.write(async |tx| tx.append(&create_entry(id, id)).await).await.unwrap();
    }
    let last = fetch_all::<Entry>(&store).await.pop().unwrap();
    let job = store.job("j".repeat(NAME_BYTES)).chunk_records(1);
    let report = job.for_each(Entry::by_priority(), async |tx, entry| {
        if entry.priority == 1 {
            // One record moves behind the scan, and a new one is appended ahead of it.
            tx.update::<Entry>((&last.path, last.stamp), |entry| entry.priority = 0).await?;
            tx.append(&create_entry(4, 9)).await?;
        }
        tx.put(&Entry { priority: 8, visit_count: entry.visit_count + 1, ..entry }).await
    });
    assert_eq!(report.await.unwrap().processed, 3);
    let visit_counts = fetch_all::<Entry>(&store).await.into_iter().map(|entry| entry.visit_count);
    assert_eq!(Vec::from_iter(visit_counts), [1, 1, 1, 0]);
}

#[tokio::test]
async fn rank_accepts_every_entry_up_to_the_limit() {
    #[record]
    struct Ranked {
        #[key]
        path: String,
        #[index(rank)]
        score: u8,
    }
    let create_record = |id: u32, width| Ranked { path: format!("{id:0width$}"), score: 1 };
    let store = create_store([create_record(0, 100)]).await;
    let entry_bytes =
        dump_rows(store.database()).await.into_keys().map(|key| key.len()).max().unwrap();
    let width = KEY_BYTES - (entry_bytes - 100);
    // One entry in 32 is also a node of the skip list, whose keys are longer.
    store.load((1..200).map(|id| create_record(id, width))).await.unwrap();
    let path = create_record(199, width).path;
    let rank = store.read(async |tx| tx.rank(Ranked::rank_by_score(), &path).await).await;
    assert_eq!(rank.unwrap(), Some(199));
    assert_verifies(&store).await;
}
