//! The consistency conditions of the specification's clause 3.3.2, by their numbers there.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::{Result, ensure};

use super::input::Counters;
use super::schema::{Customer, District, OrderHeader, Tables};

/// The orders of each district that are loaded as delivered.
const INITIAL_DELIVERED_COUNT: i64 = 2100;

fn group_rows<T, K: Eq + Hash>(rows: &[T], get_key: impl Fn(&T) -> K) -> HashMap<K, Vec<&T>> {
    let mut groups = HashMap::<K, Vec<&T>>::new();
    for row in rows {
        groups.entry(get_key(row)).or_default().push(row);
    }
    groups
}

fn get_group<T, K: Eq + Hash>(groups: &HashMap<K, Vec<T>>, key: K) -> &[T] {
    groups.get(&key).map_or(&[], Vec::as_slice)
}

fn check_equal(condition: u8, key: impl std::fmt::Debug, left: i64, right: i64) -> Result<()> {
    ensure!(left == right, "consistency condition {condition} fails at {key:?}: {left} != {right}");
    Ok(())
}

pub fn check_tables(tables: &Tables, counters: &Counters) -> Result<()> {
    let found = [tables.orders.len(), tables.history.len()].map(|count| count as u64);
    let expected =
        [&counters.order_count, &counters.history_count].map(|count| count.load(Relaxed));
    ensure!(found == expected, "found {found:?} orders and payments, expected {expected:?}");
    check_warehouses(tables)?;
    check_districts(tables)?;
    check_customers(tables, &check_orders(tables)?)
}

fn check_warehouses(tables: &Tables) -> Result<()> {
    for (warehouse, &ytd) in tables.warehouses.iter().zip(&tables.warehouse_ytd) {
        let districts = tables.districts.iter().zip(&tables.district_ytd);
        let districts = districts.filter(|(district, _)| district.warehouse == warehouse.id);
        check_equal(1, warehouse.id, ytd, districts.map(|(_, ytd)| ytd).sum())?;
        let payments = tables.history.iter().filter(|row| row.warehouse == warehouse.id);
        check_equal(8, warehouse.id, ytd, payments.map(|row| row.amount).sum())?;
    }
    Ok(())
}

fn check_districts(tables: &Tables) -> Result<()> {
    let orders = group_rows(&tables.orders, |row| (row.warehouse, row.district));
    let new_orders = group_rows(&tables.new_orders, |row| (row.warehouse, row.district));
    let lines = group_rows(&tables.order_lines, |row| (row.warehouse, row.district));
    let payments = group_rows(&tables.history, |row| (row.warehouse, row.district));
    let customers = group_rows(&tables.customers, |row| (row.warehouse, row.district));
    for (district, &ytd) in tables.districts.iter().zip(&tables.district_ytd) {
        let District { warehouse, id, next_order, .. } = *district;
        let (key, last_order) = ((warehouse, id), i64::from(next_order) - 1);
        let (orders, new_orders) = (get_group(&orders, key), get_group(&new_orders, key));
        check_equal(2, key, last_order, orders.last().map_or(0, |order| order.id.into()))?;
        if let Some((first, last)) = new_orders.first().zip(new_orders.last()) {
            check_equal(2, key, last_order, last.order_id.into())?;
            check_equal(
                3,
                key,
                (last.order_id - first.order_id + 1).into(),
                new_orders.len() as i64,
            )?;
        }
        let line_count = orders.iter().map(|order| i64::from(order.line_count)).sum();
        check_equal(4, key, line_count, get_group(&lines, key).len() as i64)?;
        check_equal(9, key, ytd, get_group(&payments, key).iter().map(|row| row.amount).sum())?;
        // As specified, 11 holds only before the first Delivery, so the deliveries are added.
        let deliveries = get_group(&customers, key).iter().map(|row| i64::from(row.delivery_count));
        let delivered_count = INITIAL_DELIVERED_COUNT + deliveries.sum::<i64>();
        check_equal(11, key, (orders.len() - new_orders.len()) as i64, delivered_count)?;
    }
    Ok(())
}

type DeliveredAmounts = HashMap<(u32, u32, u32), i64>;

/// Returns the amount of each customer's delivered order lines.
fn check_orders(tables: &Tables) -> Result<DeliveredAmounts> {
    let new_orders =
        group_rows(&tables.new_orders, |row| (row.warehouse, row.district, row.order_id));
    let lines = group_rows(&tables.order_lines, |row| (row.warehouse, row.district, row.order_id));
    let mut amounts = DeliveredAmounts::new();
    for &OrderHeader { warehouse, district, id, customer, carrier, line_count, .. } in
        &tables.orders
    {
        let key = (warehouse, district, id);
        check_equal(5, key, carrier.is_none().into(), get_group(&new_orders, key).len() as i64)?;
        check_equal(6, key, line_count.into(), get_group(&lines, key).len() as i64)?;
        for line in get_group(&lines, key) {
            check_equal(7, key, carrier.is_some().into(), line.delivery_date.is_some().into())?;
            if line.delivery_date.is_some() {
                *amounts.entry((warehouse, district, customer)).or_default() += line.amount;
            }
        }
    }
    Ok(amounts)
}

fn check_customers(tables: &Tables, delivered_amounts: &DeliveredAmounts) -> Result<()> {
    let payments = group_rows(&tables.history, |row| {
        (row.customer_warehouse, row.customer_district, row.customer)
    });
    for &Customer { warehouse, district, id, balance, ytd_payment, .. } in &tables.customers {
        let key = (warehouse, district, id);
        let delivered = delivered_amounts.get(&key).copied().unwrap_or(0);
        let paid: i64 = get_group(&payments, key).iter().map(|row| row.amount).sum();
        check_equal(10, key, balance, delivered - paid)?;
        check_equal(12, key, balance + ytd_payment, delivered)?;
    }
    Ok(())
}
