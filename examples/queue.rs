//! A work queue: producers append, and workers claim each task exactly once without polling.
//!
//! `cargo run --release --example queue`

use record_layer::Result;
use record_layer::prelude::*;
use tokio::task::JoinSet;

#[record(count)]
struct Task {
    /// Filled in by the commit, so tasks are in the order in which they became visible.
    #[key]
    id: Stamp,
    number: u64,
}

#[record(count(by(worker)), sum(square))]
struct Outcome {
    #[key]
    task: Stamp,
    worker: u32,
    square: u64,
}

const PRODUCERS: u64 = 4;
const TASKS_EACH: u64 = 500;
const WORKERS: u32 = 16;

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let scratch = tempfile::tempdir()?;
    let db = Database::open(scratch.path()).await?;
    let store = db.store("queue").with::<Task>().with::<Outcome>().open().await?;

    let stop = CancellationToken::new();
    let workers: JoinSet<_> =
        (0..WORKERS).map(|worker| work(store.clone(), worker, stop.clone())).collect();
    let producers: JoinSet<_> =
        (0..PRODUCERS).map(|producer| produce(store.clone(), producer * TASKS_EACH)).collect();
    producers.join_all().await.into_iter().collect::<Result<()>>()?;
    stop.cancel();
    workers.join_all().await.into_iter().collect::<Result<()>>()?;

    let (left, squares, by_worker) = store
        .read(async |tx| {
            Ok((
                tx.total(Task::count_all()).await?,
                tx.total(Outcome::sum_square()).await?,
                tx.groups(Outcome::count_by_worker()).await?,
            ))
        })
        .await?;
    println!("tasks done by each worker: {by_worker:?}");
    println!("{} commits and {} retries", db.stats().commits, db.stats().retries);
    assert_eq!(
        (left, squares),
        (0, (0..PRODUCERS * TASKS_EACH).map(|number| number * number).sum())
    );
    Ok(())
}

async fn produce(store: Store, first: u64) -> Result<()> {
    for number in first..first + TASKS_EACH {
        store.write(async |tx| tx.append(&Task { id: Stamp::default(), number }).await).await?;
    }
    Ok(())
}

/// Works until it is told to stop and the queue is empty.
async fn work(store: Store, worker: u32, stop: CancellationToken) -> Result<()> {
    loop {
        // The watch comes before the look at the queue, so that no task slips in between.
        let (changed, is_last_look) = (store.watch::<Task>().await?, stop.is_cancelled());
        while store.write(async |tx| take_one(tx, worker).await).await? {}
        if is_last_look {
            return Ok(());
        }
        stop.run_until_cancelled(changed).await.transpose()?;
    }
}

/// The task leaves the queue in the commit that stores its outcome.
async fn take_one(tx: &WriteTx, worker: u32) -> Result<bool> {
    let Some(task) = tx.claim(Task::all()).await? else { return Ok(false) };
    tx.insert(&Outcome { task: task.id, worker, square: task.number * task.number }).await?;
    tx.delete::<Task>(task.id).await
}
