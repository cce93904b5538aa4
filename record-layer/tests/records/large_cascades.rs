//! Cascades that do not fit in one transaction.

use record_layer::prelude::*;

use crate::support::{ManualClock, assert_fails, assert_verifies, delete, fetch_all, put};

#[record]
#[derive(Debug, PartialEq)]
struct Project {
    #[key]
    id: u32,
}

#[record(count)]
#[derive(Debug, PartialEq)]
struct Issue {
    #[key]
    id: u32,
    #[references(Project, cascade)]
    project: u32,
}

#[record]
#[derive(Debug, PartialEq)]
struct Comment {
    #[key]
    id: u32,
    #[references(Issue, cascade)]
    issue: u32,
    #[references(Self)]
    reply_to: Option<u32>,
}

/// Projects 0 and 1. Project 0 has `issue_count` issues, and issue 0 has `comment_count` comments,
/// each a reply to the previous one.
async fn create_store(db: Database, issue_count: u32, comment_count: u32) -> Store {
    let builder = db.store("test").with::<Project>().with::<Issue>().with::<Comment>();
    let store = builder.open().await.unwrap();
    store.load([Project { id: 0 }, Project { id: 1 }]).await.unwrap();
    store.load((0..issue_count).map(|id| Issue { id, project: 0 })).await.unwrap();
    let create_comment = |id: u32| Comment { id, issue: 0, reply_to: id.checked_sub(1) };
    store.load((0..comment_count).map(create_comment)).await.unwrap();
    store
}

async fn count_issues(store: &Store) -> u64 {
    store.read(async |tx| tx.total(Issue::count_all()).await).await.unwrap()
}

#[tokio::test]
async fn a_parent_with_60_000_children_is_rejected_by_delete_and_deleted_by_delete_all() {
    // A stopped clock, because a debug build on a busy machine can exceed the five seconds.
    let store = create_store(ManualClock::database().0, 60_000, 0).await;
    // The transaction stays usable after the rejected operation.
    let rejected = store.write(async |tx| {
        let result = tx.delete::<Project>(0).await;
        tx.put(&Issue { id: 60_000, project: 1 }).await.map(|()| result)
    });
    let words = ["Project 0", "Issue::by_project", "delete_all"];
    assert_fails(rejected.await.unwrap(), ErrorKind::TooLarge, &words);
    assert_eq!(count_issues(&store).await, 60_001);

    assert_eq!(store.delete_all(Project::all().eq(0)).await.unwrap(), 1);
    assert_eq!(fetch_all::<Issue>(&store).await, [Issue { id: 60_000, project: 1 }]);
    assert_verifies(&store).await;
}

#[tokio::test]
async fn a_chain_larger_than_a_transaction_is_deleted() {
    #[record]
    struct Link {
        #[key]
        name: String,
        #[references(Self, cascade)]
        parent: Option<String>,
    }
    let format_name = |id: u32| format!("{id:x<1000}");
    let create_link =
        |id: u32| Link { name: format_name(id), parent: id.checked_sub(1).map(format_name) };
    let store = crate::support::create_store_with((0..2000).map(create_link)).await;
    let words = ["Link::by_parent", "delete_all"];
    assert_fails(delete::<Link>(&store, format_name(0)).await, ErrorKind::TooLarge, &words);
    assert_eq!(store.delete_all(Link::all().eq(format_name(1))).await.unwrap(), 1);
    assert_eq!(fetch_all::<Link>(&store).await.len(), 1);
}

/// Runs `delete_all` on project 0 in batches of 20, and cancels it after `batch_count` of them.
async fn delete_for_batches(store: &Store, batch_count: usize) -> record_layer::Result<u64> {
    let (token, batches) = (CancellationToken::new(), std::sync::Mutex::new(1..batch_count));
    let bulk = store.bulk().chunk_records(20).cancel_on(token.clone()).on_progress(|_| {
        if batches.lock().unwrap().next().is_none() {
            token.cancel();
        }
    });
    bulk.delete_all(Project::all().eq(0)).await
}

#[tokio::test]
async fn an_interrupted_cascade_leaves_a_valid_store_and_can_be_run_again() {
    let store = create_store(crate::database().await, 100, 60).await;
    let mut interruption_count = 0;
    while let Err(error) = delete_for_batches(&store, 2).await {
        assert_eq!((error.kind(), error.committed()), (ErrorKind::Cancelled, Some(0)));
        assert_verifies(&store).await;
        interruption_count += 1;
    }
    assert!(interruption_count > 2, "{interruption_count}");
    assert_eq!(fetch_all::<Project>(&store).await, [Project { id: 1 }]);
    assert_eq!((count_issues(&store).await, fetch_all::<Comment>(&store).await), (0, vec![]));
}

#[tokio::test]
async fn a_restricted_cascade_loses_no_record() {
    let store = create_store(crate::database().await, 100, 60).await;
    put(&store, Issue { id: 100, project: 1 }).await.unwrap();
    put(&store, Comment { id: 60, issue: 100, reply_to: Some(59) }).await.unwrap();
    let result = store.bulk().chunk_records(20).delete_all(Project::all().eq(0)).await;
    assert_fails(result, ErrorKind::ReferenceViolation, &["Comment 59", "Comment 60"]);
    assert_eq!((count_issues(&store).await, fetch_all::<Comment>(&store).await.len()), (101, 61));

    // Project 1 now matches too, so comment 60 restricts nothing.
    assert_eq!(store.bulk().chunk_records(1).delete_all(Project::all()).await.unwrap(), 2);
    assert_verifies(&store).await;
}

#[tokio::test]
async fn a_subtree_that_is_moved_out_of_a_running_cascade_is_kept() {
    let store = create_store(crate::database().await, 1, 300).await;
    let (sender, mut receiver) = tokio::sync::mpsc::unbounded_channel();
    let remote = crate::support::wrap_with_latency(store.database());
    let builder = remote.store("test").with::<Project>().with::<Issue>().with::<Comment>();
    let bulk = builder.open().await.unwrap().bulk().chunk_records(10);
    let deletion = bulk.on_progress(move |_| _ = sender.send(())).delete_all(Project::all().eq(0));
    let mover = async {
        while fetch_all::<Comment>(&store).await.len() == 300 {
            receiver.recv().await.unwrap();
        }
        let move_issue = store.write(async |tx| {
            tx.put(&Issue { id: 0, project: 1 }).await?;
            tx.fetch(Comment::all()).await
        });
        move_issue.await.unwrap()
    };
    let (result, expected) = tokio::join!(deletion, mover);
    assert!(!expected.is_empty());
    assert_eq!((result.unwrap(), fetch_all::<Comment>(&store).await), (1, expected));
}
