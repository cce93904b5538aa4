//! A record that can be written can also be deleted, reindexed and migrated.

use record_layer::Result;
use record_layer::prelude::*;

use crate::support::{
    assert_fails, assert_verifies, create_store_with, delete, dump_rows, fetch_all, get, open, put,
    try_open,
};

/// Every index entry holds the key, so a long one makes few entries fill a transaction.
fn format_key() -> String {
    "k".repeat(3000)
}

macro_rules! declare_document {
    ($type:ident, [$($tags:meta)?], [$($body:meta)?], [$($notes:meta)?]) => {
        #[record(name = "Document", count)]
        #[derive(Clone, Debug, Default, PartialEq)]
        struct $type {
            #[key]
            key: String,
            $(#[$tags])?
            tags: Vec<u16>,
            $(#[$body])?
            body: String,
            $(#[$notes])?
            notes: Vec<Option<String>>,
        }
    };
}

declare_document!(Document, [index(each)], [index(text)], [index(text, each)]);
declare_document!(Unindexed, [], [], []);
declare_document!(TagsIndexed, [index(each)], [], []);

fn format_words(range: std::ops::Range<u16>) -> String {
    range.map(|number| format!("é{number} ")).collect()
}

/// Stores `create(size)` in ever smaller steps, and returns the largest size that was accepted.
async fn grow_to_limit<T: Record>(store: &Store, create: impl Fn(u16) -> T, words: &[&str]) -> u16 {
    let mut size = 0;
    for step in [256, 32, 4, 1] {
        let error = loop {
            assert!(size < 4000, "the record grew past the size of a transaction");
            match put(store, create(size + step)).await {
                Ok(()) => size += step,
                error => break error,
            }
        };
        assert_fails(error, ErrorKind::TooLarge, words);
    }
    size
}

#[tokio::test]
async fn the_largest_record_can_be_reindexed_migrated_and_deleted() -> Result<()> {
    #[record(name = "Document", count)]
    struct Migrated {
        #[key]
        key: String,
        #[index(each)]
        tags: Vec<u32>,
        revision: u8,
        #[index(text)]
        body: String,
    }
    let db = crate::database().await;
    let store = open::<Document>(&db).await;
    let create =
        |size| Document { key: format_key(), tags: (0..size).collect(), ..Document::default() };
    let size = grow_to_limit(&store, create, &["Document", "Document::by_tags", "9900000"]).await;
    assert!(size > 1000, "{size}");

    store.drop_index("Document", "by_tags").await?;
    store.restore_index("Document", "by_tags").await?;
    store.build_indexes().await?;
    assert_eq!(store.read(async |tx| tx.count(Document::by_tags().eq(size - 1)).await).await?, 1);
    let convert = |Document { key, tags, body, .. }| Migrated {
        key,
        tags: tags.into_iter().map(u32::from).collect(),
        revision: 0,
        body,
    };
    let store = db.store("test").with::<Migrated>().migrate(convert).open().await?;
    assert!(delete::<Migrated>(&store, format_key()).await?);
    assert_verifies(&store).await;
    Ok(())
}

#[tokio::test]
async fn text_and_counted_lists_stop_growing_while_they_can_be_deleted() {
    let store = create_store_with::<Document>([]).await;
    let create =
        |size| Document { key: format_key(), body: format_words(0..size), ..Document::default() };
    grow_to_limit(&store, create, &["Document::search_body"]).await;
    assert!(delete::<Document>(&store, format_key()).await.unwrap());

    // Removing an entry of an aggregate takes two mutations, and adding it one.
    #[record(count(by(group, each(tags))))]
    struct Counted {
        #[key]
        id: u8,
        group: String,
        tags: Vec<u16>,
    }
    let store = create_store_with::<Counted>([]).await;
    let create = |size| Counted { id: 0, group: format_key(), tags: (0..size).collect() };
    grow_to_limit(&store, create, &["Counted 0"]).await;
    assert!(delete::<Counted>(&store, 0).await.unwrap());
}

#[tokio::test]
async fn an_index_build_that_would_take_a_record_past_the_limit_fails() {
    let db = crate::database().await;
    let document = TagsIndexed {
        key: format_key(),
        tags: (0..700).collect(),
        body: format_words(0..700),
        notes: vec![],
    };
    let store = open::<TagsIndexed>(&db).await;
    put(&store, document).await.unwrap();
    let result = try_open::<Document>(&db).await;
    assert_fails(result, ErrorKind::TooLarge, &["Document::search_body", "9900000"]);
    assert!(delete::<TagsIndexed>(&store, format_key()).await.unwrap());
}

/// A store with a record that has `size` entries in each index, as a release without the limit
/// could grow it. Its index entries are collected from smaller versions of the record.
async fn create_oversized_record(size: u16) -> Store {
    let create = |range: std::ops::Range<u16>| Document {
        key: format_key(),
        tags: range.clone().collect(),
        body: format_words(range.clone()),
        notes: vec![None, Some(format_words(range)), Some("last".into())],
    };
    let (store, unindexed) =
        (create_store_with::<Document>([]).await, create_store_with::<Unindexed>([]).await);
    let Document { key, tags, body, notes } = create(0..size);
    put(&unindexed, Unindexed { key, tags, body, notes }).await.unwrap();
    let is_row = |key: &[u8], value: &[u8]| key.len() > 3000 && !value.is_empty();
    let mut rows = dump_rows(unindexed.database()).await.into_iter();
    let (_, row) = rows.find(|(key, value)| is_row(key, value)).unwrap();

    let mut pairs = std::collections::BTreeMap::new();
    for start in (0..size).step_by(125) {
        put(&store, create(start..start + 125)).await.unwrap();
        pairs.extend(dump_rows(store.database()).await);
    }
    for batch in Vec::from_iter(pairs).chunks(500) {
        let write = store.database().raw().write(async |tx| {
            batch.iter().try_for_each(|(key, value)| {
                tx.set(key, if is_row(key, value) { &row } else { value })
            })
        });
        write.await.unwrap();
    }
    assert_eq!(get::<Document>(&store, format_key()).await, Some(create(0..size)));
    store
}

#[tokio::test]
async fn a_record_that_is_already_past_the_limit_can_shrink_and_be_deleted() {
    let store = create_oversized_record(750).await;
    let update = async |change: fn(&mut Document)| {
        store.write(async |tx| tx.update::<Document>(format_key(), change).await).await
    };
    assert_fails(update(|document| document.tags.push(9999)).await, ErrorKind::TooLarge, &[]);
    assert!(update(|document| _ = document.tags.pop()).await.unwrap());
    let result = delete::<Document>(&store, format_key()).await;
    assert_fails(result, ErrorKind::TooLarge, &["Document", "delete_all"]);

    // The record stops matching this query when its last tags are removed.
    assert_eq!(store.delete_all(Document::by_tags().eq(748)).await.unwrap(), 1);
    assert_eq!(fetch_all::<Document>(&store).await, []);
    assert_verifies(&store).await;
}
