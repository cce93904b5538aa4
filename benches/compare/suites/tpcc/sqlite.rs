//! The transactions on SQLite.

use std::path::Path;

use anyhow::{Context, Result};
use rusqlite::{Connection, Params, params, params_from_iter};

use super::input::{CustomerKey, CustomerSelector, Input, OrderInput, PaymentInput, RUN_DATE};
use super::schema::*;
use super::{Output, TpccBackend, UnusedItem};
use crate::backends::sqlite::{execute, select, select_number, select_optional};
use crate::backends::{Backend, Settings, Sqlite};

/// Narrow tables are clustered by key. Wide ones keep their row ids, for a higher fan-out.
const SCHEMA: &str = "
    CREATE TABLE IF NOT EXISTS Warehouse (id INTEGER PRIMARY KEY, name, address, tax,
        ytd DEFAULT 30000000);
    CREATE TABLE IF NOT EXISTS District (warehouse INT, id INT, name, address, tax, next_order,
        ytd DEFAULT 3000000, PRIMARY KEY (warehouse, id)) WITHOUT ROWID;
    CREATE TABLE IF NOT EXISTS Customer (warehouse INT, district INT, id INT, first_name,
        middle_name, last_name, address, phone, since, has_bad_credit, credit_limit, discount,
        balance, ytd_payment, payment_count, delivery_count, data,
        PRIMARY KEY (warehouse, district, id));
    CREATE INDEX IF NOT EXISTS by_name ON Customer (warehouse, district, last_name, first_name, id);
    CREATE TABLE IF NOT EXISTS History (id INTEGER PRIMARY KEY, customer_warehouse,
        customer_district, customer, warehouse, district, date, amount, data);
    CREATE TABLE IF NOT EXISTS OrderHeader (warehouse INT, district INT, id INT, customer INT,
        entry_date, carrier, line_count, is_all_local,
        PRIMARY KEY (warehouse, district, id)) WITHOUT ROWID;
    CREATE INDEX IF NOT EXISTS by_customer ON OrderHeader (warehouse, district, customer, id);
    CREATE TABLE IF NOT EXISTS NewOrder (warehouse INT, district INT, order_id INT,
        PRIMARY KEY (warehouse, district, order_id)) WITHOUT ROWID;
    CREATE TABLE IF NOT EXISTS OrderLine (warehouse INT, district INT, order_id INT, number INT,
        item INT, supplier, delivery_date, quantity, amount, district_info,
        PRIMARY KEY (warehouse, district, order_id, number)) WITHOUT ROWID;
    CREATE TABLE IF NOT EXISTS Item (id INTEGER PRIMARY KEY, image, name, price, data);
    CREATE TABLE IF NOT EXISTS Stock (warehouse INT, item INT, quantity, ytd, order_count,
        remote_count, district_info, data, PRIMARY KEY (warehouse, item));";

#[derive(Clone)]
pub struct SqliteTpcc(Sqlite);

impl Backend for SqliteTpcc {
    async fn open(directory: &Path, settings: Settings) -> Result<Self> {
        Sqlite::create(directory, settings, SCHEMA).map(Self)
    }
}

impl TpccBackend for SqliteTpcc {
    async fn load_tables(&mut self, tables: &Tables) -> Result<()> {
        self.0.write(|tx| {
            insert_rows(tx, &tables.items)?;
            insert_rows(tx, &tables.warehouses)?;
            insert_rows(tx, &tables.stock)?;
            insert_rows(tx, &tables.districts)?;
            insert_rows(tx, &tables.customers)?;
            insert_rows(tx, &tables.history)?;
            insert_rows(tx, &tables.orders)?;
            insert_rows(tx, &tables.new_orders)?;
            insert_rows(tx, &tables.order_lines)?;
            Ok(tx.execute_batch("ANALYZE")?)
        })
    }

    async fn read_tables(&mut self) -> Result<Tables> {
        self.0.read(|tx| {
            let select_ytd = |sql| select(tx, sql, [], |row| row.get(0));
            Ok(Tables {
                warehouses: select_all(tx, "id")?,
                districts: select_all(tx, "warehouse, id")?,
                customers: select_all(tx, "warehouse, district, id")?,
                history: select_all(tx, "id")?,
                orders: select_all(tx, "warehouse, district, id")?,
                new_orders: select_all(tx, "warehouse, district, order_id")?,
                order_lines: select_all(tx, "warehouse, district, order_id, number")?,
                items: select_all(tx, "id")?,
                stock: select_all(tx, "warehouse, item")?,
                warehouse_ytd: select_ytd("SELECT ytd FROM Warehouse ORDER BY id")?,
                district_ytd: select_ytd("SELECT ytd FROM District ORDER BY warehouse, id")?,
            })
        })
    }

    async fn run_transaction(&mut self, input: &Input) -> Result<Output> {
        match *input {
            Input::NewOrder(ref order) => self.0.write(|tx| enter_order(tx, order)),
            Input::Payment(ref payment) => self.0.write(|tx| record_payment(tx, payment)),
            Input::OrderStatus(ref customer) => self.0.read(|reader| {
                let tx = reader.unchecked_transaction()?;
                get_order_status(&tx, customer)
            }),
            Input::Delivery { warehouse, carrier } => {
                self.0.write(|tx| deliver_orders(tx, warehouse, carrier))
            }
            Input::StockLevel { warehouse, district, threshold } => {
                self.0.read(|reader| count_low_stock(reader, warehouse, district, threshold))
            }
        }
    }
}

fn insert_rows<T: SqlRow>(tx: &Connection, rows: &[T]) -> Result<()> {
    let (columns, parameters) = (T::COLUMNS.join(","), ",?".repeat(T::COLUMNS.len() - 1));
    let mut insert =
        tx.prepare_cached(&format!("INSERT INTO {} ({columns}) VALUES (?{parameters})", T::NAME))?;
    for row in rows {
        insert.execute(params_from_iter(row.list_values()))?;
    }
    Ok(())
}

fn select_all<T: SqlRow>(tx: &Connection, key: &str) -> Result<Vec<T>> {
    select(tx, &format!("SELECT * FROM {} ORDER BY {key}", T::NAME), [], T::decode_row)
}

fn select_row<T: SqlRow>(tx: &Connection, sql: &str, params: impl Params) -> Result<T> {
    select_optional(tx, sql, params, T::decode_row)?.with_context(|| format!("no row for `{sql}`"))
}

fn select_warehouse(tx: &Connection, id: u32) -> Result<Warehouse> {
    select_row(tx, "SELECT * FROM Warehouse WHERE id = ?", [id])
}

fn select_district(tx: &Connection, key: [u32; 2]) -> Result<District> {
    select_row(tx, "SELECT * FROM District WHERE warehouse = ? AND id = ?", key)
}

fn select_customer(tx: &Connection, selector: &CustomerSelector) -> Result<Customer> {
    let CustomerSelector { warehouse, district, ref key } = *selector;
    let id = match key {
        CustomerKey::Id(id) => *id,
        CustomerKey::LastName(name) => {
            let sql = "SELECT id FROM Customer WHERE warehouse = ? AND district = ?
                       AND last_name = ? ORDER BY first_name, id";
            let ids = select(tx, sql, params![warehouse, district, name], |row| row.get(0))?;
            ids[(ids.len() - 1) / 2]
        }
    };
    let sql = "SELECT * FROM Customer WHERE warehouse = ? AND district = ? AND id = ?";
    select_row(tx, sql, [warehouse, district, id])
}

fn enter_order(tx: &Connection, input: &OrderInput) -> Result<Output> {
    let (district_key, mut output) = ([input.warehouse, input.district], Output::default());
    let (warehouse, district) =
        (select_warehouse(tx, input.warehouse)?, select_district(tx, district_key)?);
    let sql = "UPDATE District SET next_order = next_order + 1 WHERE warehouse = ? AND id = ?";
    execute(tx, sql, district_key)?;
    let key = CustomerKey::Id(input.customer);
    let customer = select_customer(
        tx,
        &CustomerSelector { warehouse: warehouse.id, district: district.id, key },
    )?;
    let (header, new_order) = input.create_header(district.next_order);
    let mut lines = Vec::with_capacity(input.lines.len());
    for (index, line) in input.lines.iter().enumerate() {
        let item =
            select_optional(tx, "SELECT * FROM Item WHERE id = ?", [line.item], Item::decode_row)?;
        let item = item.ok_or(UnusedItem)?;
        let sql = "SELECT *, rowid FROM Stock WHERE warehouse = ? AND item = ?";
        let found = select_optional(tx, sql, [line.supplier, line.item], |row| {
            Ok((Stock::decode_row(row)?, row.get::<_, u32>(Stock::COLUMNS.len())?))
        })?;
        let (mut stock, row_id) = found.with_context(|| format!("no stock of item {}", item.id))?;
        lines.push(input.fill_line(header.id, index, item, &mut stock, &mut output));
        let sql = "UPDATE Stock SET quantity = ?, ytd = ?, order_count = ?, remote_count = ?
                   WHERE rowid = ?";
        execute(
            tx,
            sql,
            [stock.quantity, stock.ytd, stock.order_count, stock.remote_count, row_id],
        )?;
    }
    insert_rows(tx, &[header])?;
    insert_rows(tx, &[new_order])?;
    insert_rows(tx, &lines)?;
    output.add_total(&lines, warehouse.tax + district.tax, customer);
    Ok(output)
}

fn record_payment(tx: &Connection, input: &PaymentInput) -> Result<Output> {
    let PaymentInput { warehouse, district, amount, .. } = *input;
    execute(tx, "UPDATE Warehouse SET ytd = ytd + ? WHERE id = ?", (amount, warehouse))?;
    let sql = "UPDATE District SET ytd = ytd + ? WHERE warehouse = ? AND id = ?";
    execute(tx, sql, (amount, warehouse, district))?;
    let (district, warehouse) =
        (select_district(tx, [warehouse, district])?, select_warehouse(tx, warehouse)?);
    let mut customer = select_customer(tx, &input.customer)?;
    input.charge_customer(&mut customer);
    let sql = "UPDATE Customer SET balance = ?, ytd_payment = ?, payment_count = ?, data = ?
               WHERE warehouse = ? AND district = ? AND id = ?";
    let Customer { id, balance, ytd_payment, payment_count, ref data, .. } = customer;
    execute(
        tx,
        sql,
        (balance, ytd_payment, payment_count, data, customer.warehouse, customer.district, id),
    )?;
    insert_rows(tx, &[input.create_history(id, &warehouse, &district)])?;
    Ok(Output::from_customer(customer))
}

fn get_order_status(tx: &Connection, selector: &CustomerSelector) -> Result<Output> {
    let customer = select_customer(tx, selector)?;
    let sql = "SELECT * FROM OrderHeader INDEXED BY by_customer
               WHERE warehouse = ? AND district = ? AND customer = ? ORDER BY id DESC LIMIT 1";
    let order: OrderHeader =
        select_row(tx, sql, [customer.warehouse, customer.district, customer.id])?;
    let sql = "SELECT * FROM OrderLine WHERE warehouse = ? AND district = ? AND order_id = ?";
    let lines =
        select(tx, sql, [order.warehouse, order.district, order.id], OrderLine::decode_row)?;
    let mut output = Output::from_customer(customer);
    output.add_order(&order, &lines);
    Ok(output)
}

fn deliver_orders(tx: &Connection, warehouse: u32, carrier: u32) -> Result<Output> {
    let mut output = Output::default();
    for district in 1..=DISTRICTS_PER_WAREHOUSE {
        let sql = "SELECT order_id FROM NewOrder WHERE warehouse = ? AND district = ?
                   ORDER BY order_id LIMIT 1";
        let oldest = select_optional(tx, sql, [warehouse, district], |row| row.get(0))?;
        let Some(order_id) = oldest else { continue };
        let key = [warehouse, district, order_id];
        let sql = "DELETE FROM NewOrder WHERE warehouse = ? AND district = ? AND order_id = ?";
        execute(tx, sql, key)?;
        let sql =
            "UPDATE OrderHeader SET carrier = ? WHERE warehouse = ? AND district = ? AND id = ?";
        execute(tx, sql, [carrier, warehouse, district, order_id])?;
        let sql = "UPDATE OrderLine SET delivery_date = ?
                   WHERE warehouse = ? AND district = ? AND order_id = ?";
        execute(tx, sql, (RUN_DATE, warehouse, district, order_id))?;
        let sql = "UPDATE Customer SET delivery_count = delivery_count + 1, balance = balance + (
                       SELECT sum(amount) FROM OrderLine
                       WHERE warehouse = ?1 AND district = ?2 AND order_id = ?3)
                   WHERE warehouse = ?1 AND district = ?2 AND id = (
                       SELECT customer FROM OrderHeader
                       WHERE warehouse = ?1 AND district = ?2 AND id = ?3)";
        execute(tx, sql, key)?;
        output.numbers.push(order_id.into());
    }
    Ok(output)
}

fn count_low_stock(
    reader: &Connection,
    warehouse: u32,
    district: u32,
    threshold: u32,
) -> Result<Output> {
    let sql =
        "SELECT count(DISTINCT Stock.item) FROM District CROSS JOIN OrderLine CROSS JOIN Stock
               WHERE District.warehouse = ?1 AND District.id = ?2
               AND OrderLine.warehouse = ?1 AND OrderLine.district = ?2
               AND order_id >= next_order - 20 AND order_id < next_order
               AND Stock.warehouse = ?1 AND Stock.item = OrderLine.item AND Stock.quantity < ?3";
    let count = select_number(reader, sql, [warehouse, district, threshold])?;
    Ok(Output { numbers: vec![count as i64], ..Output::default() })
}
