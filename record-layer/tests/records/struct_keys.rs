//! A struct as a compound key.

use record_layer::Result;
use record_layer::dynamic::Value;
use record_layer::prelude::*;

use crate::generic_keys::assert_found_by_primary_key;
use crate::support::{
    assert_fails, assert_verifies, create_store_with, delete, dump_rows, fetch_all, get, open, put,
    try_open,
};

#[derive(Field, Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct OrderId {
    shop: String,
    number: u32,
}

#[record]
#[derive(Clone, Debug, PartialEq)]
struct Order {
    cents: u32,
    #[key]
    id: OrderId,
}

#[record]
#[derive(Clone, Debug, PartialEq)]
struct Line {
    #[key]
    #[references(Order, cascade)]
    order: OrderId,
    #[key]
    position: u8,
    #[references(Order)]
    replaces: Option<OrderId>,
}

fn create_id(shop: &str, number: u32) -> OrderId {
    OrderId { shop: shop.into(), number }
}

/// In key order. One shop's name is a prefix of another's.
fn list_orders() -> Vec<Order> {
    let ids = ["a", "ab", "b"]
        .into_iter()
        .flat_map(|shop| [1, 2, 300].map(|number| create_id(shop, number)));
    ids.zip(0..).map(|(id, cents)| Order { id, cents }).collect()
}

async fn open_shop() -> Result<Store> {
    let store = crate::database().await.store("shop").with::<Order>().with::<Line>().open().await?;
    store.load(list_orders().into_iter().rev()).await?;
    Ok(store)
}

#[tokio::test]
async fn the_struct_is_the_key_and_its_fields_are_the_columns() -> Result<()> {
    let (store, orders) = (open_shop().await?, list_orders());
    assert_eq!(fetch_all::<Order>(&store).await, orders);
    assert_eq!(get::<Order>(&store, create_id("ab", 2)).await.as_ref(), Some(&orders[4]));
    assert_found_by_primary_key(orders[0].clone()).await;

    let tx = store.begin().await?;
    assert_eq!(tx.fetch(Order::all().eq("a")).await?, orders[..3]);
    assert_eq!(tx.fetch(Order::all().range("ab"..)).await?, orders[3..]);
    let query = Order::all().eq("ab").range(2..);
    assert_eq!(query.explain(), r#"Order::all [id.shop = "ab", id.number >= 2]"#);
    assert_eq!(tx.fetch(query).await?, orders[4..6]);
    assert_fails(tx.insert(&orders[0]).await, ErrorKind::AlreadyExists, &[r#"("a", 1)"#]);
    Ok(())
}

#[tokio::test]
async fn the_planner_reads_the_key_for_the_struct_and_for_its_fields() -> Result<()> {
    let (tx, orders, o) = (open_shop().await?.begin().await?, list_orders(), Order::fields());
    let cases = [
        (o.id().eq(&orders[4].id), vec![4]),
        (o.id().any_of([create_id("b", 1), create_id("a", 2), create_id("c", 1)]), vec![1, 6]),
        (o.id().shop().eq("ab").and(o.id().number().lt(300)), vec![3, 4]),
        (o.id().shop().eq("a").and(o.id().ne(create_id("a", 2))), vec![0, 2]),
    ];
    for (predicate, expected) in cases {
        let query = Order::find().filter(predicate).require_index();
        let mut found = tx.fetch(query.select((o.id(), o.cents()))).await?;
        found.sort();
        let expected = expected.into_iter().map(|index| (orders[index].id.clone(), index as u32));
        assert_eq!(found, expected.collect::<Vec<_>>());
    }
    let last = Order::find().order_by(o.id().shop().desc()).order_by(o.id().number().desc());
    assert_eq!(tx.first(last.require_index()).await?.as_ref(), orders.last());
    Ok(())
}

#[tokio::test]
async fn a_field_of_the_struct_type_references_the_record() -> Result<()> {
    let (store, orders, l) = (open_shop().await?, list_orders(), Line::fields());
    let [first, second] = [0, 1].map(|index| orders[index].id.clone());
    let plain = Line { order: first.clone(), position: 0, replaces: None };
    let replacement = Line { position: 1, replaces: Some(second.clone()), ..plain.clone() };
    store.write(async |tx| tx.insert_many([&plain, &replacement]).await).await?;
    let dangling = Line { replaces: Some(create_id("a", 9)), ..plain.clone() };
    assert_fails(put(&store, dangling).await, ErrorKind::ReferenceViolation, &["by_replaces"]);

    let tx = store.begin().await?;
    assert_eq!(tx.get::<Line>((&first, 1)).await?.as_ref(), Some(&replacement));
    assert_eq!(tx.count(Line::by_order().eq("a").eq(1)).await?, 2);
    assert_eq!(tx.count(Line::by_replaces().is_none()).await?, 1);
    let replacing = Line::find().filter(l.replaces().eq(&second)).require_index();
    assert_eq!(tx.fetch(replacing.select(l.position())).await?, [1]);
    let query = Line::find().filter(l.order().matches(Order::fields().cents().eq(0)));
    let included = tx
        .fetch(query.order_by(l.position().asc()).include(l.order()).include(l.replaces()))
        .await?;
    let expected = [
        (plain, orders[0].clone(), None),
        (replacement, orders[0].clone(), Some(orders[1].clone())),
    ];
    assert_eq!(included, expected);

    assert_fails(delete::<Order>(&store, &second).await, ErrorKind::ReferenceViolation, &[]);
    assert!(delete::<Order>(&store, &first).await?);
    assert_eq!(fetch_all::<Line>(&store).await, []);
    assert_verifies(&store).await;
    Ok(())
}

#[tokio::test]
async fn structs_nest_and_a_load_accepts_references_to_later_records() {
    #[derive(Field, Clone, Debug, PartialEq)]
    struct NodeId<T>(OrderId, T);

    #[record]
    #[derive(Clone, Debug, PartialEq)]
    struct Node {
        #[key]
        id: NodeId<Stamp>,
        #[references(Self)]
        next: NodeId<Stamp>,
    }
    let create_node_id = |number: u32| NodeId(create_id("a", number % 50), Stamp::default());
    let nodes: Vec<_> =
        (0..50).map(|n| Node { id: create_node_id(n), next: create_node_id(n + 1) }).collect();
    let store = create_store_with::<Node>([]).await;
    store.bulk().chunk_records(7).load(&nodes).await.unwrap();
    assert_eq!(fetch_all::<Node>(&store).await, nodes);
    assert_verifies(&store).await;
}

#[tokio::test]
async fn a_client_without_the_type_addresses_records_by_column() -> Result<()> {
    let db = crate::database().await;
    open::<Order>(&db).await.load(list_orders()).await?;
    let store = db.store("test").open().await?;
    let (orders, tx) = (store.record_type("Order").await?, store.begin().await?);
    assert!(orders.key().iter().map(|column| &column.name).eq(["id.shop", "id.number"]));
    let key = [Value::from("ab"), Value::from(2_u32)];
    let record = orders.get(&tx, &key).await?.unwrap();
    assert_eq!(record.field("cents"), Some(&Value::from(4_u32)));
    assert!(orders.delete(&tx, &key).await?);
    orders.insert(&tx, &record).await?;
    assert_eq!(orders.get(&tx, &key).await?, Some(record));

    let names_feature = |value: &Vec<u8>| value.windows(10).any(|bytes| bytes == b"struct_key");
    assert!(dump_rows(&db).await.values().any(names_feature));
    Ok(())
}

#[tokio::test]
async fn only_a_migration_changes_the_columns_of_the_struct() -> Result<()> {
    macro_rules! declare {
        ($record:ident, $id:ident { $($fields:tt)* }) => {
            #[derive(Field, Clone)]
            struct $id { $($fields)* }

            #[record(name = "Order")]
            struct $record { cents: u32, #[key] id: $id }
        };
    }
    declare!(Reordered, ReorderedId { number: u32, shop: String });
    declare!(
        Extended,
        ExtendedId {
            shop: String,
            number: u32,
            #[field(default)]
            year: u16
        }
    );
    declare!(
        Renamed,
        RenamedId {
            #[field(was = "shop")]
            seller: String,
            number: u64
        }
    );

    let db = crate::database().await;
    open::<Order>(&db).await.load(list_orders()).await?;
    assert_fails(
        try_open::<Reordered>(&db).await,
        ErrorKind::SchemaMismatch,
        &["the key has other fields"],
    );
    assert_fails(
        try_open::<Extended>(&db).await,
        ErrorKind::SchemaMismatch,
        &["the key has other fields"],
    );

    let reorder = |Order { id: OrderId { shop, number }, cents }| Reordered {
        id: ReorderedId { number, shop },
        cents,
    };
    let store = db.store("test").with::<Reordered>().migrate(reorder).open().await?;
    assert!(
        fetch_all::<Reordered>(&store)
            .await
            .iter()
            .map(|order| order.cents)
            .eq([0, 3, 6, 1, 4, 7, 2, 5, 8])
    );

    let db = crate::database().await;
    open::<Order>(&db).await.load(list_orders()).await?;
    let id = RenamedId { seller: "ab".into(), number: 2 };
    assert_eq!(get::<Renamed>(&open::<Renamed>(&db).await, id).await.unwrap().cents, 4);
    Ok(())
}

mod public {
    use record_layer::prelude::*;

    #[derive(Field, Clone, Debug, PartialEq)]
    pub struct Id {
        pub shop: String,
        pub number: u32,
    }

    #[record]
    #[derive(Clone, Debug, PartialEq)]
    pub struct Invoice {
        #[key]
        id: Id,
    }

    #[tokio::test]
    async fn a_public_record_can_keep_its_struct_key_private() {
        super::assert_found_by_primary_key(Invoice { id: Id { shop: "a".into(), number: 1 } })
            .await;
    }
}
