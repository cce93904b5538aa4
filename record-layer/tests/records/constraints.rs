//! A client does not write while a constraint that it declares is unenforced.

use record_layer::prelude::*;

use crate::support::{
    assert_fails, assert_verifies, create_store_with, delete, fetch_all, open, put,
};

#[record(name = "User")]
#[derive(Debug, PartialEq)]
struct UniqueUser {
    #[key]
    id: u32,
    #[unique]
    name: u32,
}

#[record(name = "User")]
struct IndexedUser {
    #[key]
    id: u32,
    #[index]
    name: u32,
}

#[record]
struct Post {
    #[key]
    id: u32,
    #[references(IndexedUser)]
    author: u32,
}

#[record(name = "Post")]
struct UncheckedPost {
    #[key]
    id: u32,
    author: u32,
}

/// Opens a client whose index builds are cancelled before their first batch.
async fn open_without_building<T: Record>(db: &Database) -> Store {
    let token = CancellationToken::new();
    token.cancel();
    db.store("test").with::<T>().build_in_background().cancel_on(token).open().await.unwrap()
}

#[tokio::test]
async fn a_dropped_unique_index_rejects_writes_of_declaring_clients_until_restored() {
    let running = create_store_with([1, 2].map(|id| UniqueUser { id, name: id })).await;
    running.drop_index("User", "by_name").await.unwrap();
    let reopened = open::<UniqueUser>(running.database()).await;
    let duplicate = || UniqueUser { id: 3, name: 1 };
    for store in [&running, &reopened] {
        let words = ["User::by_name", "restore_index"];
        assert_fails(put(store, duplicate()).await, ErrorKind::IndexNotReady, &words);
        assert_fails(store.load([duplicate()]).await, ErrorKind::IndexNotReady, &words);
    }
    assert!(delete::<UniqueUser>(&running, 2).await.unwrap());
    reopened.restore_index("User", "by_name").await.unwrap();
    assert_fails(put(&running, duplicate()).await, ErrorKind::UniqueViolation, &[]);
    assert_eq!(fetch_all::<UniqueUser>(&running).await, [UniqueUser { id: 1, name: 1 }]);
}

#[tokio::test]
async fn an_unfinished_or_failed_unique_index_rejects_writes_of_declaring_clients() {
    let old = create_store_with([1, 2].map(|id| IndexedUser { id, name: 1 })).await;
    let new = open_without_building::<UniqueUser>(old.database()).await;
    let (duplicate, words) = (|| UniqueUser { id: 3, name: 1 }, ["User::by_name", "build_indexes"]);
    assert_fails(put(&new, duplicate()).await, ErrorKind::IndexNotReady, &words);
    assert_fails(new.build_indexes().await, ErrorKind::UniqueViolation, &[]);
    assert_fails(put(&new, duplicate()).await, ErrorKind::IndexNotReady, &words);
    put(&old, IndexedUser { id: 2, name: 2 }).await.unwrap();
    new.build_indexes().await.unwrap();
    put(&new, UniqueUser { id: 3, name: 3 }).await.unwrap();
}

#[tokio::test]
async fn a_dropped_or_failed_reference_protects_both_types_from_declaring_clients() {
    let db =
        create_store_with([1, 2].map(|id| IndexedUser { id, name: id })).await.database().clone();
    let store = db.store("test").with::<IndexedUser>().with::<Post>().open().await.unwrap();
    put(&store, Post { id: 1, author: 1 }).await.unwrap();
    let assert_rejected = async |remedy| {
        let (orphan, words) = (Post { id: 3, author: 9 }, ["Post::by_author", remedy]);
        assert_fails(put(&store, orphan).await, ErrorKind::IndexNotReady, &words);
        assert_fails(delete::<IndexedUser>(&store, 1).await, ErrorKind::IndexNotReady, &words);
        put(&store, IndexedUser { id: 3, name: 3 }).await.unwrap();
    };
    store.drop_index("Post", "by_author").await.unwrap();
    assert_rejected("restore_index").await;

    put(&open::<UncheckedPost>(&db).await, UncheckedPost { id: 2, author: 9 }).await.unwrap();
    let restored = store.restore_index("Post", "by_author").await;
    assert_fails(restored, ErrorKind::ReferenceViolation, &["Post 2"]);
    assert_rejected("build_indexes").await;
    assert!(delete::<IndexedUser>(&open::<IndexedUser>(&db).await, 2).await.unwrap());

    delete::<Post>(&store, 2).await.unwrap();
    store.build_indexes().await.unwrap();
    assert_fails(delete::<IndexedUser>(&store, 1).await, ErrorKind::ReferenceViolation, &[]);
    assert_verifies(&store).await;
}

#[tokio::test]
async fn a_constraint_missing_from_a_recreated_type_can_be_restored() {
    let running = create_store_with([UniqueUser { id: 1, name: 1 }]).await;
    running.drop_type("User").await.unwrap();
    put(&open::<IndexedUser>(running.database()).await, IndexedUser { id: 1, name: 1 })
        .await
        .unwrap();
    let duplicate = || UniqueUser { id: 2, name: 1 };
    assert_fails(put(&running, duplicate()).await, ErrorKind::IndexNotReady, &["restore_index"]);
    running.restore_index("User", "by_name").await.unwrap();
    assert_fails(put(&running, duplicate()).await, ErrorKind::UniqueViolation, &[]);
}

#[tokio::test]
async fn drop_index_rejects_an_ambiguous_name_and_accepts_each_listed_name() {
    for (index_name, is_unique) in [("by_name@2", false), ("by_name@3", true)] {
        let db = create_store_with([UniqueUser { id: 1, name: 1 }]).await.database().clone();
        let store = open::<IndexedUser>(&db).await;
        let words = ["\"by_name@2\" (Unique", "\"by_name@3\" (Value"];
        assert_fails(store.drop_index("User", "by_name").await, ErrorKind::InvalidInput, &words);
        store.drop_index("User", index_name).await.unwrap();
        assert_eq!(put(&store, IndexedUser { id: 2, name: 1 }).await.is_err(), is_unique);
        let count = store.read(async |tx| tx.count(IndexedUser::by_name()).await).await;
        assert_eq!(count.is_err(), is_unique);
    }
}
