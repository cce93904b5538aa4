//! Each attribute of the macros reaches the store with its meaning.

use std::time::Duration;

use record_layer::Result;
use record_layer::prelude::*;
use rust_decimal::Decimal;

use crate::{fetch_all, open, put};

#[derive(Field, Clone, Copy, Debug, PartialEq)]
enum Status {
    Open,
    Closed,
}

#[derive(Field, Clone, Copy, Debug, PartialEq)]
struct Cents(i64);

#[derive(Field, Clone, Debug, PartialEq)]
struct Place {
    city: Option<String>,
    position: (i16, i16),
}

#[record(index(place.city, desc(place.position.1)), index(lowercase(each(tags))))]
#[record(index(id, when(status = Status::Open, parent = None), covering(title), name = roots))]
#[record(count(by(status)), sum(price), sum(tax), sum(time, by(status)), min(price), max(tax))]
#[derive(Clone, Debug, PartialEq)]
struct Task {
    #[key]
    id: u8,
    #[index(text)]
    title: String,
    status: Status,
    #[references(Self, cascade)]
    parent: Option<u8>,
    place: Option<Box<Place>>,
    tags: Vec<String>,
    price: Cents,
    tax: Option<Decimal>,
    time: Duration,
}

async fn create_task_store() -> Result<Store> {
    let task = |id: u8, status, parent, y: Option<i16>| Task {
        id,
        title: format!("task {id}"),
        status,
        parent,
        place: y.map(|y| Box::new(Place { city: Some("Oslo".into()), position: (-y, y) })),
        tags: vec!["All".into(), format!("Only{id}")],
        price: Cents(i64::from(id) * 100 - 150),
        tax: parent.map(|_| Decimal::new(125, id.into())),
        time: Duration::from_millis(600),
    };
    let store = open::<Task>(&Database::memory()).await?;
    put(&store, &task(1, Status::Open, None, Some(10))).await?;
    put(&store, &task(2, Status::Open, Some(1), Some(20))).await?;
    put(&store, &task(3, Status::Closed, Some(2), None)).await?;
    put(&store, &task(4, Status::Closed, None, None)).await?;
    Ok(store)
}

fn list_ids(tasks: Vec<Task>) -> Vec<u8> {
    tasks.iter().map(|task| task.id).collect()
}

#[tokio::test]
async fn columns_and_conditions() -> Result<()> {
    let check = async |tx: &ReadTx| {
        let by_place = Task::by_place_city_place_position_1;
        assert_eq!(list_ids(tx.fetch(by_place().eq("Oslo")).await?), [2, 1]);
        assert_eq!(list_ids(tx.fetch(by_place().is_none()).await?), [3, 4]);
        assert_eq!(list_ids(tx.fetch(Task::by_tags().eq("ONLY3")).await?), [3]);
        assert_eq!(list_ids(tx.fetch(Task::roots()).await?), [1]);
        assert_eq!(tx.fetch(Task::covered_roots()).await?, [("task 1".into(),)]);
        Ok(())
    };
    create_task_store().await?.read(check).await
}

#[tokio::test]
async fn totals_have_their_columns_types() -> Result<()> {
    let check = async |tx: &ReadTx| {
        assert_eq!(tx.total(Task::count_by_status().eq(Status::Open)).await?, 2);
        assert_eq!(tx.total(Task::sum_price()).await?, Cents(400));
        assert_eq!(tx.total(Task::sum_tax()).await?, Decimal::new(1375, 3));
        let time = tx.total(Task::sum_time_by_status().eq(Status::Closed)).await?;
        assert_eq!(time, Duration::from_millis(1200));
        assert_eq!(tx.total(Task::min_price()).await?, Some(Cents(-50)));
        assert_eq!(tx.total(Task::max_tax()).await?, Some(Decimal::new(125, 2)));
        Ok(())
    };
    create_task_store().await?.read(check).await
}

#[tokio::test]
async fn a_reference_cascades() -> Result<()> {
    let store = create_task_store().await?;
    store.write(async |tx| tx.delete::<Task>(1).await).await?;
    assert_eq!(list_ids(fetch_all(&store).await?), [4]);
    Ok(())
}

#[tokio::test]
async fn old_names_and_defaults() -> Result<()> {
    #[derive(Field)]
    enum OldShape {
        Round { radius: u8, color: u8 },
    }

    #[record(name = "Drawing")]
    struct Old {
        #[key]
        id: u8,
        r#type: OldShape,
        gone: bool,
    }

    #[derive(Field, Debug, PartialEq)]
    enum Shape {
        Dot,
        #[field(was = "Disc", was = "Round", retired(color))]
        Circle {
            #[field(was = "radius")]
            size: u8,
        },
    }

    #[record(retired(gone))]
    #[derive(Debug, PartialEq)]
    struct Drawing {
        #[field(was = "type")]
        shape: Shape,
        #[key]
        id: u8,
        #[field(default = "untitled")]
        title: String,
        #[field(default = vec![1, 2])]
        layers: Vec<u64>,
        #[field(default)]
        shared: bool,
        #[field(self_describing, default = serde_json::json!([1]))]
        style: serde_json::Value,
        #[field(self_describing)]
        extra: Option<serde_json::Value>,
    }

    let db = Database::memory();
    let old = Old { id: 1, r#type: OldShape::Round { radius: 5, color: 9 }, gone: true };
    put(&open::<Old>(&db).await?, &old).await?;
    let expected = Drawing {
        shape: Shape::Circle { size: 5 },
        id: 1,
        title: "untitled".into(),
        layers: vec![1, 2],
        shared: false,
        style: serde_json::json!([1]),
        extra: None,
    };
    assert_eq!(fetch_all::<Drawing>(&open::<Drawing>(&db).await?).await?, [expected]);
    Ok(())
}
