//! The initial rows.

use std::ops::RangeInclusive;

use fastrand::Rng;

use super::input::{choose_non_uniform, create_last_name};
use super::schema::*;

const LOAD_DATE: i64 = 1_800_000_000;
/// The orders of each district from this one on are undelivered.
const FIRST_NEW_ORDER: u32 = 2101;
/// The constant of `NURand` for last names. It must differ from the run's by 65 to 119.
const LAST_NAME_CONSTANT: u32 = 157;

fn create_string(rng: &mut Rng, length: RangeInclusive<usize>) -> String {
    (0..rng.usize(length)).map(|_| rng.alphanumeric()).collect()
}

/// Two streets, a city, a state and a zip code.
fn create_address(rng: &mut Rng) -> String {
    let [first, second, city] = [(); 3].map(|()| create_string(rng, 10..=20));
    format!("{first}{second}{city}{}{:04}11111", create_string(rng, 2..=2), rng.u32(..10_000))
}

fn create_item_data(rng: &mut Rng) -> String {
    let mut data = create_string(rng, 26..=50);
    if rng.u8(..10) == 0 {
        let offset = rng.usize(..=data.len() - 8);
        data.replace_range(offset..offset + 8, "ORIGINAL");
    }
    data
}

pub fn create_tables(warehouse_count: u32) -> Tables {
    let (mut tables, rng) = (Tables::default(), &mut Rng::with_seed(0));
    tables.items.extend((1..=ITEM_COUNT).map(|id| Item {
        id,
        image: rng.u32(1..=10_000),
        name: create_string(rng, 14..=24),
        price: rng.i64(100..=10_000),
        data: create_item_data(rng),
    }));
    let info_bytes = DISTRICT_INFO_BYTES * DISTRICTS_PER_WAREHOUSE as usize;
    for warehouse in 1..=warehouse_count {
        let (name, address, tax) =
            (create_string(rng, 6..=10), create_address(rng), rng.i64(0..=2000));
        tables.warehouses.push(Warehouse { id: warehouse, name, address, tax });
        tables.stock.extend((1..=ITEM_COUNT).map(|item| Stock {
            warehouse,
            item,
            quantity: rng.u32(10..=100),
            ytd: 0,
            order_count: 0,
            remote_count: 0,
            district_info: create_string(rng, info_bytes..=info_bytes),
            data: create_item_data(rng),
        }));
        for id in 1..=DISTRICTS_PER_WAREHOUSE {
            let (name, address) = (create_string(rng, 6..=10), create_address(rng));
            let (tax, next_order) = (rng.i64(0..=2000), CUSTOMERS_PER_DISTRICT + 1);
            tables.districts.push(District { warehouse, id, name, address, tax, next_order });
            add_customers(&mut tables, rng, warehouse, id);
            add_orders(&mut tables, rng, warehouse, id);
        }
    }
    tables
}

fn add_customers(tables: &mut Tables, rng: &mut Rng, warehouse: u32, district: u32) {
    for id in 1..=CUSTOMERS_PER_DISTRICT {
        let name_number = match id {
            ..=1000 => id - 1,
            _ => choose_non_uniform(rng, 255, LAST_NAME_CONSTANT, 0..=999),
        };
        tables.customers.push(Customer {
            warehouse,
            district,
            id,
            first_name: create_string(rng, 8..=16),
            middle_name: "OE".into(),
            last_name: create_last_name(name_number),
            address: create_address(rng),
            phone: (0..16).map(|_| rng.digit(10)).collect(),
            since: LOAD_DATE,
            has_bad_credit: rng.u8(..10) == 0,
            credit_limit: 5_000_000,
            discount: rng.i64(0..=5000),
            balance: -1000,
            ytd_payment: 1000,
            payment_count: 1,
            delivery_count: 0,
            data: create_string(rng, 300..=MAX_CUSTOMER_DATA_BYTES),
        });
        tables.history.push(History {
            id: tables.history.len() as i64,
            customer_warehouse: warehouse,
            customer_district: district,
            customer: id,
            warehouse,
            district,
            date: LOAD_DATE,
            amount: 1000,
            data: create_string(rng, 12..=24),
        });
    }
}

fn add_orders(tables: &mut Tables, rng: &mut Rng, warehouse: u32, district: u32) {
    let mut customers = Vec::from_iter(1..=CUSTOMERS_PER_DISTRICT);
    rng.shuffle(&mut customers);
    for (id, customer) in (1..).zip(customers) {
        let (is_delivered, line_count) = (id < FIRST_NEW_ORDER, rng.u32(5..=15));
        tables.orders.push(OrderHeader {
            warehouse,
            district,
            id,
            customer,
            entry_date: LOAD_DATE,
            carrier: is_delivered.then(|| rng.u32(1..=10)),
            line_count,
            is_all_local: true,
        });
        tables.new_orders.extend((!is_delivered).then_some(NewOrder {
            warehouse,
            district,
            order_id: id,
        }));
        tables.order_lines.extend((1..=line_count).map(|number| OrderLine {
            warehouse,
            district,
            order_id: id,
            number,
            item: rng.u32(1..=ITEM_COUNT),
            supplier: warehouse,
            delivery_date: is_delivered.then_some(LOAD_DATE),
            quantity: 5,
            amount: if is_delivered { 0 } else { rng.i64(1..=999_999) },
            district_info: create_string(rng, DISTRICT_INFO_BYTES..=DISTRICT_INFO_BYTES),
        }));
    }
}
