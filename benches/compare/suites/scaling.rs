//! Costs that could grow faster than the work: the rate of each, at two sizes ten times apart.

use std::time::Instant;

use anyhow::{Result, ensure};
use record_layer::prelude::*;

use super::sqlite_comparison::create_database;
use crate::bench::{Bench, Until, compute_rate};
use crate::dataset;
use crate::report::Metric;

#[record]
struct Item {
    #[key]
    id: u64,
    value: u64,
}

pub async fn run(bench: &mut Bench<'_>) -> Result<()> {
    compare_sizes(bench, "Puts in one transaction, with gets between", async |store, size| {
        let body = async |tx: &WriteTx| {
            for number in 0..size {
                tx.put(&Item { id: dataset::create_id(number) >> 32, value: number }).await?;
                assert!(tx.get::<Item>(dataset::create_id(number / 2) >> 32).await?.is_some());
            }
            Ok(())
        };
        measure_rate(size, store.write(body)).await
    })
    .await?;

    compare_sizes(bench, "Puts in one transaction, with queries between", async |store, size| {
        let body = async |tx: &WriteTx| {
            for id in 0..size {
                tx.put(&Item { id: size - id, value: id }).await?;
                assert_eq!(tx.first(Item::all()).await?.map(|item| item.value), Some(id));
            }
            Ok(())
        };
        measure_rate(size, store.write(body)).await
    })
    .await?;

    compare_sizes(
        bench,
        "Range clears, 100 to a transaction, with reads between",
        async |store, size| {
            let key = |number: u64| (dataset::create_id(number) >> 8).to_be_bytes();
            let clear = async {
                for first in (0..size).step_by(100) {
                    let body = async |tx: &WriteTx| {
                        for number in first..first + 100 {
                            tx.raw()
                                .clear_range(&key(number), &[&key(number)[..], &[9]].concat())?;
                            assert!(tx.raw().get(&key(number / 2)).await?.is_none());
                        }
                        Ok(())
                    };
                    store.write(body).await?;
                }
                Ok(())
            };
            measure_rate(size, clear).await
        },
    )
    .await?;

    compare_sizes(bench, "Reads past as many deleted records", async |store, size| {
        store.load((0..=size).map(|id| Item { id, value: id })).await?;
        store.delete_all(Item::all().range(..size)).await?;
        let started_at = Instant::now();
        for _ in 0..size {
            let first = store.read(async |tx| tx.first(Item::all()).await).await?;
            ensure!(first.is_some_and(|item| item.id == size), "another record is first");
        }
        Ok(compute_rate(size, started_at))
    })
    .await?;

    compare_sizes(bench, "Taking from a queue's head, 10 to a transaction", async |store, size| {
        store.load((0..size).map(|id| Item { id, value: id })).await?;
        let take = async |tx: &WriteTx| {
            let items = tx.fetch(Item::all().limit(10)).await?;
            for item in &items {
                tx.delete::<Item>(item.id).await?;
            }
            Ok(items.len())
        };
        measure_rate(size, async {
            while store.write(take).await? > 0 {}
            Ok(())
        })
        .await
    })
    .await?;
    bench.end_table("Growth with size".into());
    Ok(())
}

async fn measure_rate(
    size: u64,
    work: impl Future<Output = record_layer::Result<()>>,
) -> Result<f64> {
    let started_at = Instant::now();
    work.await?;
    Ok(compute_rate(size, started_at))
}

/// `rate` gets an empty store. It should fall to no less than half at the larger size.
async fn compare_sizes(
    bench: &mut Bench<'_>,
    name: &str,
    rate: impl AsyncFn(&Store, u64) -> Result<f64>,
) -> Result<()> {
    let args = bench.args;
    let sample = async |column: usize, _| {
        let (_dir, db) = create_database(args).await?;
        let store = db.store("bench").with::<Item>().open().await?;
        Ok(vec![rate(&store, [50_000, 5_000][column]).await?])
    };
    let metric = Metric::rate(name).target(0.5);
    bench.compare(&[metric], Until::Done, &["50,000", "5,000"], sample).await
}
