//! A worker that `claim` gave `None` wakes when the record that it skipped is released.

use futures_util::FutureExt;
use record_layer::prelude::*;
use record_layer::{Error, Transaction, Watch};

use crate::support::open;

#[record]
#[derive(Debug, PartialEq)]
struct Task {
    #[key]
    id: u32,
}

/// Two separately opened handles to a store with one task, and a transaction that has claimed it.
async fn claim_only_task() -> (Store, Store, Transaction) {
    let db = crate::database().await;
    let (first, second) = (open::<Task>(&db).await, open::<Task>(&db).await);
    first.load([Task { id: 1 }]).await.unwrap();
    drop(first.watch::<Task>().await.unwrap());
    let holder = first.begin().await.unwrap();
    assert_eq!(holder.claim(Task::all()).await.unwrap(), Some(Task { id: 1 }));
    (first, second, holder)
}

async fn claim_task(store: &Store) -> Option<Task> {
    store.write(async |tx| tx.claim(Task::all()).await).await.unwrap()
}

fn has_fired(watch: &mut Watch) -> bool {
    watch.now_or_never().transpose().unwrap().is_some()
}

#[tokio::test]
async fn watch_fires_when_the_holder_is_dropped_reset_or_commits_no_change() {
    for ending in ["drop", "reset", "commit"] {
        let (_, store, mut holder) = claim_only_task().await;
        let mut watch = store.watch::<Task>().await.unwrap();
        assert_eq!(claim_task(&store).await, None);
        assert!(!has_fired(&mut watch), "{ending}");
        match ending {
            "drop" => drop(holder),
            "reset" => holder.reset().await.unwrap(),
            _ => holder.commit().await.unwrap(),
        }
        assert!(has_fired(&mut watch), "{ending}");
        assert_eq!(claim_task(&store).await, Some(Task { id: 1 }), "{ending}");
    }
}

#[tokio::test]
async fn watch_fires_when_the_holder_ended_during_the_skipping_transaction() {
    let (_, store, holder) = claim_only_task().await;
    let mut watch = store.watch::<Task>().await.unwrap();
    let skipping = store.begin().await.unwrap();
    drop(holder);
    assert_eq!(skipping.claim(Task::all()).await.unwrap(), None);
    assert!(has_fired(&mut watch));
}

#[tokio::test]
async fn failed_claim_fires_the_watch_only_if_another_worker_skipped_its_record() {
    for is_skipped in [true, false] {
        let (store, other_store, holder) = claim_only_task().await;
        drop(holder);
        let mut watch = other_store.watch::<Task>().await.unwrap();
        let result = store.write(async |tx| {
            tx.claim(Task::all()).await?.unwrap();
            assert_eq!(tx.claim(Task::all()).await?, None);
            if is_skipped {
                assert_eq!(claim_task(&other_store).await, None);
            }
            Err::<(), _>(Error::custom("the handler failed"))
        });
        result.await.unwrap_err();
        assert_eq!(has_fired(&mut watch), is_skipped);
    }
}
