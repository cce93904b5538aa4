//! A database with the features that format 2 added. Its fixture pins how they are stored, so
//! rewrite the fixture after adding one here.

use record_layer::Result;
use record_layer::prelude::*;
use record_layer::schema::IndexState;

#[record(
    index(id, when(due != None && (due < 5 || !(priority >= 2)), priority <= 3), name = urgent),
    count(when(title.starts_with("a") || title.ends_with("z") || title.contains("m"))),
    sum(priority, when(labels.contains(1), priority > 0))
)]
struct Task {
    #[key]
    id: u8,
    title: String,
    priority: u8,
    due: Option<u8>,
    labels: Vec<u16>,
}

fn create_task(id: u8) -> Task {
    let title = ["ab", "yz", "lmn", "b"][usize::from(id % 4)].into();
    Task { id, title, priority: id % 5, due: (id > 1).then_some(id), labels: vec![(id % 2).into()] }
}

pub async fn write(db: &Database) -> Result<()> {
    db.store("tasks").with::<Task>().open().await?.load((0..8).map(create_task)).await.map(drop)
}

/// Takes a read-only `db`, in which an index whose stored identity changed cannot be rebuilt.
pub async fn check(db: &Database) -> Result<()> {
    let store = db.store("tasks").with::<Task>().open().await?;
    let indexes = store.record_type("Task").await?.indexes()?;
    assert!(indexes.iter().all(|index| index.state == IndexState::Ready));
    let urgent_ids: Vec<_> =
        store.scan(Task::urgent()).map_ok(|task| task.id).try_collect().await?;
    assert_eq!(urgent_ids, [2, 3, 5, 6]);
    let aggregates = store.read(async |tx| {
        Ok((tx.total(Task::count_all()).await?, tx.total(Task::sum_priority()).await?))
    });
    assert_eq!(aggregates.await?, (6, 6));
    assert_eq!(store.verify().await?.problems, []);
    Ok(())
}
