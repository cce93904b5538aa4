//! A shop in a file: buyers race for the last items, then come queries and a job.
//!
//! `cargo run --release --example shop [PATH]`. Each run restocks and adds to the same orders.

use record_layer::Result;
use record_layer::prelude::*;

#[record(index(category, price_cents))]
#[derive(Debug)]
struct Product {
    #[key]
    sku: String,
    category: String,
    price_cents: u32,
    stock: u32,
}

#[record(count(by(sku)), sum(paid_cents))]
#[derive(Debug)]
struct Order {
    #[key]
    id: u64,
    #[references(Product)]
    sku: String,
    #[index]
    buyer: String,
    paid_cents: u32,
    #[index]
    status: Status,
}

#[derive(Field, Debug)]
enum Status {
    Paid,
    Shipped,
}

const TEAPOTS: u32 = 5;
const BUYERS: u32 = 50;

#[tokio::main]
async fn main() -> Result<()> {
    let path = std::env::args_os().nth(1).unwrap_or("shop.db".into());
    let db = Database::open(path).await?;
    let store = db.store("shop").with::<Product>().with::<Order>().open().await?;

    let shelf = [
        ("teapot", "kitchen", 2400, TEAPOTS),
        ("mug", "kitchen", 900, 40),
        ("kettle", "kitchen", 5900, 12),
        ("lamp", "light", 4500, 7),
    ];
    let products = shelf.map(|(sku, category, price_cents, stock)| Product {
        sku: sku.into(),
        category: category.into(),
        price_cents,
        stock,
    });
    store.load(products).await?;

    let mut buyers = tokio::task::JoinSet::new();
    for buyer in 1..=BUYERS {
        buyers.spawn(buy(store.clone(), format!("buyer {buyer}"), "teapot"));
    }
    let orders: Vec<Option<u64>> = buyers.join_all().await.into_iter().collect::<Result<_>>()?;
    let orders: Vec<u64> = orders.into_iter().flatten().collect();
    println!("{BUYERS} buyers raced for {TEAPOTS} teapots, and {} got one", orders.len());
    assert_eq!(orders.len(), TEAPOTS as usize);

    let cheap = Product::by_category_price_cents().eq("kitchen").range(..5000);
    println!("\n{}", cheap.explain());
    for Product { sku, price_cents, stock, .. } in
        store.read(async |tx| tx.fetch(cheap).await).await?
    {
        println!("  {sku}: {price_cents} cents, {stock} left");
    }

    // A job's name runs once, so each delivery has its own.
    let delivery = store.job(format!("ship-with-order-{}", orders[0]));
    let report = delivery
        .for_each(Order::by_status().eq(Status::Paid), async |tx, order| {
            tx.put(&Order { status: Status::Shipped, ..order }).await
        })
        .await?;
    println!("\nshipped {} orders", report.processed);

    let (sold, cents) = store
        .read(async |tx| {
            Ok((
                tx.total(Order::count_by_sku().eq("teapot")).await?,
                tx.total(Order::sum_paid_cents()).await?,
            ))
        })
        .await?;
    println!("over all runs: {sold} teapots sold, {cents} cents taken");
    db.close().await
}

/// Takes one item off the shelf and returns the order's number, unless it is sold out.
async fn buy(store: Store, buyer: String, sku: &str) -> Result<Option<u64>> {
    store
        .write(async |tx| {
            let in_stock = tx.get::<Product>(sku).await?.filter(|product| product.stock > 0);
            let Some(product) = in_stock else { return Ok(None) };
            let (id, paid_cents) = (tx.next_key::<Order>().await?, product.price_cents);
            tx.put(&Product { stock: product.stock - 1, ..product }).await?;
            tx.insert(&Order { id, sku: sku.into(), buyer, paid_cents, status: Status::Paid })
                .await?;
            Ok(Some(id))
        })
        .await
}
