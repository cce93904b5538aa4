//! A later client defines an index differently, while the earlier definition is still there.

use record_layer::Error;
use record_layer::kv::testing;
use record_layer::prelude::*;

#[record]
struct Project {
    #[key]
    id: u32,
}

macro_rules! issue {
    ($name:ident, [$($project:meta)?], $votes:meta) => {
        #[record(name = "Issue")]
        struct $name {
            #[key]
            id: u32,
            $(#[$project])?
            project: u32,
            #[$votes]
            votes: u32,
        }
    };
}
issue!(Cascading, [references(Project, cascade)], index);
issue!(Restricting, [references(Project)], index(desc));
issue!(Unlinked, [], index);

async fn open<T: Record>(db: &Database) -> Store {
    db.store("work").with::<Project>().with::<T>().open().await.unwrap()
}

async fn create_populated_store() -> (Database, Store) {
    let db = Database::from_raw(testing::database().await);
    let store = open::<Cascading>(&db).await;
    store.load([Project { id: 1 }]).await.unwrap();
    store.load((0..20).map(|id| Cascading { id, project: 1, votes: id })).await.unwrap();
    (db, store)
}

#[tokio::test]
async fn a_cascade_deletes_only_for_a_client_that_declares_it() {
    let (db, cascading) = create_populated_store().await;
    let delete = async |store: &Store| store.write(async |tx| tx.delete::<Project>(1).await).await;
    let without_issues = db.store("work").with::<Project>().open().await.unwrap();
    for store in [open::<Unlinked>(&db).await, open::<Restricting>(&db).await, without_issues] {
        assert_eq!(delete(&store).await.unwrap_err().kind(), ErrorKind::ReferenceViolation);
    }
    assert!(delete(&cascading).await.unwrap());
    assert_eq!(cascading.read(async |tx| tx.count(Cascading::all()).await).await.unwrap(), 0);
}

#[tokio::test]
async fn a_job_resumes_on_a_rebuilt_index_but_not_on_a_redefined_one() {
    let (db, store) = create_populated_store().await;
    let run = async |failing_id: u32| {
        let handler = async |_: &WriteTx, issue: Cascading| match issue.id == failing_id {
            true => Err(Error::custom("not now")),
            false => Ok(()),
        };
        store.job("sweep").for_each(Cascading::by_votes(), handler).await
    };
    assert_eq!(run(10).await.unwrap_err().kind(), ErrorKind::Custom);
    store.drop_index("Issue", "by_votes").await.unwrap();

    let descending = open::<Restricting>(&db).await;
    let resumed =
        descending.job("sweep").for_each(Restricting::by_votes(), async |_, _| Ok(())).await;
    assert_eq!(resumed.unwrap_err().kind(), ErrorKind::InvalidInput);

    store.restore_index("Issue", "by_votes").await.unwrap();
    let report = run(u32::MAX).await.unwrap();
    assert_eq!((report.processed, report.total), (10, 20));
}
