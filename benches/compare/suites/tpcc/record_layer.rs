//! The transactions on record-layer. All are serializable: snapshot reads, which add no conflicts,
//! are used only for fields that no transaction changes.

use std::path::Path;

use anyhow::{Context, Result};
use record_layer::prelude::*;

use super::input::{CustomerKey, CustomerSelector, Input, OrderInput, PaymentInput, RUN_DATE};
use super::schema::*;
use super::{Output, TpccBackend, UnusedItem};
use crate::backends::{Backend, Settings, open_database};

#[derive(Clone)]
pub struct RecordLayerTpcc(Store);

impl Backend for RecordLayerTpcc {
    const IS_BLOCKING: bool = false;
    const IS_LSM: bool = true;

    async fn open(directory: &Path, settings: Settings) -> Result<Self> {
        let database = open_database(directory, settings).await?;
        let store =
            database.store("tpcc").with::<Warehouse>().with::<District>().with::<Customer>();
        let store = store.with::<History>().with::<OrderHeader>().with::<NewOrder>();
        Ok(Self(store.with::<OrderLine>().with::<Item>().with::<Stock>().open().await?))
    }
}

impl TpccBackend for RecordLayerTpcc {
    async fn load_tables(&mut self, tables: &Tables) -> Result<()> {
        self.0.load::<Item>(&tables.items).await?;
        self.0.load::<Warehouse>(&tables.warehouses).await?;
        self.0.load::<Stock>(&tables.stock).await?;
        self.0.load::<District>(&tables.districts).await?;
        self.0.load::<Customer>(&tables.customers).await?;
        self.0.load::<History>(&tables.history).await?;
        self.0.load::<OrderHeader>(&tables.orders).await?;
        self.0.load::<NewOrder>(&tables.new_orders).await?;
        self.0.load::<OrderLine>(&tables.order_lines).await?;
        Ok(())
    }

    async fn read_tables(&mut self) -> Result<Tables> {
        let tx = self.0.snapshot().await?;
        let mut tables = Tables {
            warehouses: tx.fetch(Warehouse::all()).await?,
            districts: tx.fetch(District::all()).await?,
            customers: tx.fetch(Customer::all()).await?,
            history: tx.fetch(History::all()).await?,
            orders: tx.fetch(OrderHeader::all()).await?,
            new_orders: tx.fetch(NewOrder::all()).await?,
            order_lines: tx.fetch(OrderLine::all()).await?,
            items: tx.fetch(Item::all()).await?,
            stock: tx.fetch(Stock::all()).await?,
            ..Tables::default()
        };
        for warehouse in &tables.warehouses {
            let ytd = History::sum_amount_by_warehouse().eq(warehouse.id);
            tables.warehouse_ytd.push(tx.total(ytd).await?);
        }
        for &District { warehouse, id, .. } in &tables.districts {
            let ytd = History::sum_amount_by_warehouse_district().eq(warehouse).eq(id);
            tables.district_ytd.push(tx.total(ytd).await?);
        }
        Ok(tables)
    }

    async fn run_transaction(&mut self, input: &Input) -> Result<Output> {
        let store = &self.0;
        match *input {
            Input::NewOrder(ref order) => {
                store.try_write(async |tx| enter_order(tx, order).await).await
            }
            Input::Payment(ref payment) => {
                store.try_write(async |tx| record_payment(tx, payment).await).await
            }
            Input::OrderStatus(ref customer) => {
                store.try_read(async |tx| get_order_status(tx, customer).await).await
            }
            Input::Delivery { warehouse, carrier } => {
                store.try_write(async |tx| deliver_orders(tx, warehouse, carrier).await).await
            }
            Input::StockLevel { warehouse, district, threshold } => {
                store
                    .try_read(async |tx| count_low_stock(tx, warehouse, district, threshold).await)
                    .await
            }
        }
    }

    fn get_retry_count(&self) -> Option<u64> {
        Some(self.0.database().stats().retries)
    }
}

fn require<T: Record>(record: Option<T>) -> Result<T> {
    record.with_context(|| format!("a required {} record is missing", T::NAME))
}

async fn enter_order(tx: &WriteTx, input: &OrderInput) -> Result<Output> {
    let (snapshot, mut output) = (tx.snapshot(), Output::default());
    let increment = |district: &mut District| {
        district.next_order += 1;
        anyhow::Ok(())
    };
    let district = require(tx.try_update((input.warehouse, input.district), increment).await?)?;
    let warehouse = require(snapshot.get::<Warehouse>(input.warehouse).await?)?;
    let customer_key = (input.warehouse, input.district, input.customer);
    let customer = require(snapshot.get::<Customer>(customer_key).await?)?;
    let (header, new_order) = input.create_header(district.next_order - 1);
    let mut lines = Vec::with_capacity(input.lines.len());
    for (index, line) in input.lines.iter().enumerate() {
        let item = snapshot.get::<Item>(line.item).await?.ok_or(UnusedItem)?;
        let fill = |stock: &mut Stock| {
            lines.push(input.fill_line(header.id, index, item, stock, &mut output))
        };
        tx.update((line.supplier, line.item), fill).await?;
    }
    tx.insert(&header).await?;
    tx.insert(&new_order).await?;
    tx.insert_many::<OrderLine>(&lines).await?;
    output.add_total(&lines, warehouse.tax + district.tax, customer);
    Ok(output)
}

async fn find_customer_id(tx: &ReadTx, selector: &CustomerSelector) -> Result<u32> {
    match &selector.key {
        CustomerKey::Id(id) => Ok(*id),
        CustomerKey::LastName(name) => {
            let query = Customer::covered_by_name().eq(selector.warehouse).eq(selector.district);
            let ids = tx.fetch(query.eq(name)).await?;
            Ok(ids[(ids.len() - 1) / 2].0)
        }
    }
}

async fn record_payment(tx: &WriteTx, input: &PaymentInput) -> Result<Output> {
    let snapshot = tx.snapshot();
    let warehouse = require(snapshot.get::<Warehouse>(input.warehouse).await?)?;
    let district = require(snapshot.get::<District>((input.warehouse, input.district)).await?)?;
    let id = find_customer_id(&snapshot, &input.customer).await?;
    let charge = |customer: &mut Customer| {
        input.charge_customer(customer);
        anyhow::Ok(())
    };
    let key = (input.customer.warehouse, input.customer.district, id);
    let customer = require(tx.try_update(key, charge).await?)?;
    tx.insert(&input.create_history(id, &warehouse, &district)).await?;
    Ok(Output::from_customer(customer))
}

async fn get_order_status(tx: &ReadTx, selector: &CustomerSelector) -> Result<Output> {
    let CustomerSelector { warehouse, district, .. } = *selector;
    let id = find_customer_id(tx, selector).await?;
    let mut output =
        Output::from_customer(require(tx.get::<Customer>((warehouse, district, id)).await?)?);
    let orders = OrderHeader::by_customer().eq(warehouse).eq(district).eq(id);
    let order = require(tx.first(orders.reverse()).await?)?;
    output.add_order(
        &order,
        &tx.fetch(OrderLine::all().eq(warehouse).eq(district).eq(order.id)).await?,
    );
    Ok(output)
}

async fn deliver_orders(tx: &WriteTx, warehouse: u32, carrier: u32) -> Result<Output> {
    let mut output = Output::default();
    for district in 1..=DISTRICTS_PER_WAREHOUSE {
        let oldest = tx.first(NewOrder::all().eq(warehouse).eq(district)).await?;
        let Some(NewOrder { order_id, .. }) = oldest else { continue };
        let key = (warehouse, district, order_id);
        tx.delete::<NewOrder>(key).await?;
        let set_carrier = |order: &mut OrderHeader| {
            order.carrier = Some(carrier);
            anyhow::Ok(())
        };
        let order = require(tx.try_update(key, set_carrier).await?)?;
        let mut lines = tx.fetch(OrderLine::all().eq(warehouse).eq(district).eq(order_id)).await?;
        for line in &mut lines {
            line.delivery_date = Some(RUN_DATE);
        }
        tx.put_many::<OrderLine>(&lines).await?;
        let credit = |customer: &mut Customer| {
            customer.balance += lines.iter().map(|line| line.amount).sum::<i64>();
            customer.delivery_count += 1;
        };
        tx.update((warehouse, district, order.customer), credit).await?;
        output.numbers.push(order_id.into());
    }
    Ok(output)
}

async fn count_low_stock(
    tx: &ReadTx,
    warehouse: u32,
    district: u32,
    threshold: u32,
) -> Result<Output> {
    let end = require(tx.get::<District>((warehouse, district)).await?)?.next_order;
    let lines = tx.fetch(OrderLine::all().eq(warehouse).eq(district).range(end - 20..end)).await?;
    let mut keys: Vec<_> = lines.iter().map(|line| (warehouse, line.item)).collect();
    keys.sort_unstable();
    keys.dedup();
    let stock = tx.get_many::<Stock>(keys).await?;
    let count = stock.iter().flatten().filter(|stock| stock.quantity < threshold).count();
    Ok(Output { numbers: vec![count as i64], ..Output::default() })
}
