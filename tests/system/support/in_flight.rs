//! A database that is upgraded while its clients hold cursors and a migration is unfinished.
//! Format fixtures are copies of it, so change it only along with a new format.

use record_layer::prelude::*;
use record_layer::query::Bounded;
use record_layer::{Progress, Result, StoreBuilder};

const ORDER_COUNT: u32 = 12;
const PAGE_SIZE: usize = 2;
/// The number of invoices that the unfinished migration has converted.
const CONVERTED_COUNT: u32 = 3;
const INVOICE_COUNT: u32 = 8;
const JOB_NAME: &str = "ship";

#[record(
    index(desc(total), when(is_open = true, coupon = None), covering(email), name = open_by_total),
    index(total, rank)
)]
#[derive(Debug, PartialEq)]
struct Order {
    #[key]
    id: u32,
    #[unique(lowercase)]
    email: String,
    #[references(Order, cascade)]
    parent: Option<u32>,
    #[index(each)]
    tags: Vec<u8>,
    total: u32,
    is_open: bool,
    coupon: Option<String>,
}

#[record(name = "Invoice")]
struct OldInvoice {
    #[key]
    id: u32,
    dollars: u32,
}

#[record]
#[derive(Debug, PartialEq)]
struct Invoice {
    #[key]
    id: u32,
    #[index]
    cents: u64,
}

fn create_order(id: u32) -> Order {
    Order {
        id,
        email: format!("User{id}@example.com"),
        parent: (id > 0).then_some(0),
        tags: vec![id as u8 % 2, 2 + id as u8 % 3],
        total: id * 7 % ORDER_COUNT,
        is_open: !id.is_multiple_of(4),
        coupon: None,
    }
}

fn list_queries() -> [Query<'static, Order, Bounded>; 7] {
    [
        Order::all().reverse().boxed(),
        Order::by_email().boxed(),
        Order::by_parent().eq(0).boxed(),
        Order::by_total().range(3..).boxed(),
        Order::open_by_total().boxed(),
        Order::by_tags().eq(1).and(Order::by_parent().eq(0)).boxed(),
        Order::by_tags().eq(0).or(Order::by_tags().eq(3)).boxed(),
    ]
}

/// The application key that holds the cursor of one of [`list_queries`].
fn get_cursor_key(query_index: usize) -> Vec<u8> {
    format!("cursor {query_index}").into_bytes()
}

fn declare_migration(db: &Database) -> StoreBuilder<'static> {
    let convert = |OldInvoice { id, dollars }| Invoice { id, cents: u64::from(dollars) * 100 };
    db.store("shop").with::<Order>().migrate(convert)
}

async fn run_job(job: record_layer::Job<'_>) -> Result<record_layer::Report> {
    let query = Order::by_tags().eq(0).or(Order::by_tags().eq(1));
    job.for_each(query, async |_, _| Ok(())).await
}

fn cancel_after_first_batch() -> (CancellationToken, impl Fn(Progress<'_>)) {
    let token = CancellationToken::new();
    (token.clone(), move |_| token.cancel())
}

pub async fn write(db: &Database) -> Result<()> {
    let store = db.store("shop").with::<Order>().with::<OldInvoice>().open().await?;
    store.load((0..ORDER_COUNT).map(create_order)).await?;
    store.load((0..INVOICE_COUNT).map(|id| OldInvoice { id, dollars: id })).await?;
    for (query_index, query) in list_queries().iter().enumerate() {
        let save_cursor = store.write(async |tx| {
            let cursor = tx.page(query.clone(), PAGE_SIZE, None).await?.next.unwrap();
            Ok(tx.raw().set(&get_cursor_key(query_index), cursor.to_string().as_bytes())?)
        });
        save_cursor.await?;
    }
    let (token, cancel) = cancel_after_first_batch();
    let job = store.job(JOB_NAME).chunk_records(5).cancel_on(token).on_progress(cancel);
    assert_eq!(run_job(job).await.unwrap_err().kind(), ErrorKind::Cancelled);
    let (token, cancel) = cancel_after_first_batch();
    let builder = declare_migration(db).chunk_records(CONVERTED_COUNT as usize).cancel_on(token);
    assert_eq!(builder.on_progress(cancel).open().await.unwrap_err().kind(), ErrorKind::Cancelled);
    Ok(())
}

/// Checks the stored cursors and job states without writing.
pub async fn check_reads(db: &Database) -> Result<()> {
    let store = db.store("shop").with::<Order>().with::<OldInvoice>().open().await?;
    for (query_index, query) in list_queries().iter().enumerate() {
        let read_remainder = store.read(async |tx| {
            let text = tx.raw().get(&get_cursor_key(query_index)).await?.unwrap();
            let cursor = str::from_utf8(&text).unwrap().parse()?;
            let page = tx.page(query.clone(), 100, Some(&cursor)).await?;
            Ok((page.items, tx.fetch(query.clone()).await?))
        });
        let (remainder, all_orders) = read_remainder.await?;
        assert_eq!(remainder, all_orders[PAGE_SIZE..], "query {query_index}");
    }
    let invoice_count = store.read(async |tx| tx.count(OldInvoice::all()).await).await?;
    assert_eq!(invoice_count, u64::from(INVOICE_COUNT));
    let jobs = store.jobs().await?.into_iter().map(|job| (job.processed, job.finished));
    assert_eq!(Vec::from_iter(jobs), [(5, false), (CONVERTED_COUNT.into(), false)]);
    Ok(())
}

/// Resumes the migration and the job, and checks their results.
pub async fn check_resumption(db: &Database) -> Result<()> {
    #[record(name = "Order")]
    struct BareOrder {
        #[key]
        id: u32,
    }
    let blocked = db.store("shop").migrate(|Order { id, .. }| BareOrder { id }).open().await;
    let error = blocked.unwrap_err();
    assert!(error.to_string().contains(JOB_NAME), "{error}");

    let store = declare_migration(db).open().await?;
    let expected = (0..INVOICE_COUNT).map(|id| Invoice { id, cents: u64::from(id) * 100 });
    let invoices: Vec<_> = store.scan(Invoice::by_cents()).try_collect().await?;
    assert_eq!(invoices, Vec::from_iter(expected));
    let report = run_job(store.job(JOB_NAME)).await?;
    assert_eq!((report.processed, report.total), ((ORDER_COUNT - 5).into(), ORDER_COUNT.into()));
    assert_eq!(store.verify().await?.problems, []);
    Ok(())
}
