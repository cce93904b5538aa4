//! `Error::record_type` and `Error::index_name`.

use std::fmt::Debug;

use record_layer::prelude::*;
use record_layer::{Error, Result};

use crate::support::{delete, open, put, try_open};

#[record(name = "User")]
#[derive(Debug)]
struct Account {
    #[key]
    id: u64,
    #[unique]
    email: String,
    #[index]
    credit: u64,
}

#[record]
#[derive(Debug)]
struct Post {
    #[key]
    id: u64,
    #[references(Account)]
    author: u64,
}

fn create_account(id: u64, email: &str) -> Account {
    Account { id, email: email.into(), credit: u64::MAX }
}

async fn open_blog(db: &Database) -> Store {
    let store = db.store("test").with::<Account>().with::<Post>().open().await.unwrap();
    store.load([create_account(1, "ada"), create_account(2, "bob")]).await.unwrap();
    put(&store, Post { id: 1, author: 1 }).await.unwrap();
    store
}

/// Asserts the kind, and the names as `Type` or `Type::index`.
#[track_caller]
fn assert_names<T: Debug>(outcome: Result<T>, kind: ErrorKind, expected: &str) {
    let error = outcome.unwrap_err();
    let names: Vec<_> = error.record_type().into_iter().chain(error.index_name()).collect();
    assert_eq!((error.kind(), &*names.join("::")), (kind, expected), "{error}");
}

#[tokio::test]
async fn a_rejected_write_names_its_constraint() {
    use ErrorKind::{AlreadyExists, ReferenceViolation, TooLarge, UniqueViolation};
    let store = open_blog(&crate::database().await).await;
    let inserted = store.write(async |tx| tx.insert(&create_account(1, "eve")).await);
    assert_names(inserted.await, AlreadyExists, "User");
    assert_names(put(&store, create_account(3, "ada")).await, UniqueViolation, "User::by_email");
    assert_names(store.load([create_account(3, "ada")]).await, UniqueViolation, "User::by_email");
    assert_names(
        put(&store, create_account(3, &"a".repeat(20_000))).await,
        TooLarge,
        "User::by_email",
    );
    assert_names(
        put(&store, Post { id: 2, author: 9 }).await,
        ReferenceViolation,
        "Post::by_author",
    );
    assert_names(delete::<Account>(&store, 1).await, ReferenceViolation, "Post::by_author");
    assert_names(store.drop_type("User").await, ReferenceViolation, "Post::by_author");
}

#[tokio::test]
async fn a_job_keeps_the_names_of_the_write_that_failed() {
    let store = open_blog(&crate::database().await).await;
    let job = store
        .job("copy")
        .for_each(Post::all(), async |tx, _| tx.put(&create_account(3, "ada")).await);
    assert_names(job.await, ErrorKind::UniqueViolation, "User::by_email");
    let job = store.job("fail").for_each(Post::all(), async |_, _| Err(Error::custom("no")));
    assert_names(job.await, ErrorKind::Custom, "Post");
    let custom = store.write(async |_| Result::<()>::Err(Error::custom("no")));
    assert_names(custom.await, ErrorKind::Custom, "");
}

#[tokio::test]
async fn a_failed_query_names_its_type_or_index() -> Result<()> {
    let store = open_blog(&crate::database().await).await;
    store.drop_index("User", "by_credit").await?;
    let (tx, a) = (store.begin().await?, Account::fields());
    assert_names(tx.fetch(Account::by_credit()).await, ErrorKind::IndexNotReady, "User::by_credit");
    let unindexed = Account::find().filter(a.credit().eq(1)).require_index();
    assert_names(tx.fetch(unindexed).await, ErrorKind::InvalidInput, "User");
    assert_names(
        tx.aggregate(Account::find(), a.credit().sum()).await,
        ErrorKind::Overflow,
        "User",
    );
    let cursor = tx.page(Account::all(), 1, None).await?.next;
    assert_names(tx.page(Post::all(), 1, cursor.as_ref()).await, ErrorKind::InvalidCursor, "Post");
    Ok(())
}

#[tokio::test]
async fn a_conflict_names_the_type_or_index_of_its_key() -> Result<()> {
    let store = open_blog(&Database::memory()).await;
    for (id, expected) in [(3, "User"), (4, "User::by_email")] {
        let mut tx = store.begin().await?;
        tx.put(&create_account(3, &format!("{id}"))).await?;
        put(&store, create_account(id, if id == 3 { "other" } else { "4" })).await?;
        assert_names(tx.commit().await, ErrorKind::Conflict, expected);
    }
    Ok(())
}

#[tokio::test]
async fn a_schema_error_names_its_type_or_index() {
    #[record(name = "User")]
    struct Incompatible {
        #[key]
        id: u64,
    }
    #[record(name = "User")]
    struct UniqueCredit {
        #[key]
        id: u64,
        email: String,
        #[unique]
        credit: u64,
    }
    let db = crate::database().await;
    let store = open_blog(&db).await;
    assert_names(try_open::<Incompatible>(&db).await, ErrorKind::SchemaMismatch, "User");
    assert_names(
        try_open::<UniqueCredit>(&db).await,
        ErrorKind::UniqueViolation,
        "User::by_credit",
    );
    assert_names(store.record_type("Usr").await, ErrorKind::NotFound, "Usr");
    assert_names(store.drop_index("User", "by_age").await, ErrorKind::NotFound, "User::by_age");
    let undeclared = open::<Post>(&db).await;
    assert_names(put(&undeclared, create_account(3, "eve")).await, ErrorKind::InvalidInput, "User");
}
