//! TPC-C's nine tables. Money is in cents, rates are in basis points, and an address is one string.

use record_layer::prelude::*;
use rusqlite::{Row, ToSql};

pub const ITEM_COUNT: u32 = 100_000;
pub const DISTRICTS_PER_WAREHOUSE: u32 = 10;
pub const CUSTOMERS_PER_DISTRICT: u32 = 3000;
/// The length of a district's part of [`Stock::district_info`].
pub const DISTRICT_INFO_BYTES: usize = 24;
pub const MAX_CUSTOMER_DATA_BYTES: usize = 500;

/// A record as a row of the SQLite table with the same name.
pub trait SqlRow: Record + Sized {
    const COLUMNS: &[&str];

    fn list_values(&self) -> Vec<&dyn ToSql>;

    /// Decodes a row that starts with [`COLUMNS`](Self::COLUMNS).
    fn decode_row(row: &Row<'_>) -> rusqlite::Result<Self>;
}

macro_rules! define_records {
    ($($(#[$($option:tt)*])* struct $name:ident { $($(#[$($attribute:tt)*])* $field:ident: $type:ident,)* })*) => {$(
        $(#[$($option)*])*
        #[derive(PartialEq)]
        pub struct $name {
            $($(#[$($attribute)*])* pub $field: $type,)*
        }

        impl SqlRow for $name {
            const COLUMNS: &[&str] = &[$(stringify!($field)),*];

            fn list_values(&self) -> Vec<&dyn ToSql> {
                vec![$(&self.$field),*]
            }

            fn decode_row(row: &Row<'_>) -> rusqlite::Result<Self> {
                let mut columns = 0_usize..;
                Ok(Self { $($field: row.get(columns.next().expect("the range has no end"))?,)* })
            }
        }
    )*};
}

type OptionalId = Option<u32>;
type OptionalDate = Option<i64>;

define_records! {
    #[record]
    struct Warehouse {
        #[key] id: u32,
        name: String,
        address: String,
        tax: i64,
    }

    #[record]
    struct District {
        #[key] warehouse: u32,
        #[key] id: u32,
        name: String,
        address: String,
        tax: i64,
        next_order: u32,
    }

    #[record(index(warehouse, district, last_name, first_name, covering(id), name = by_name))]
    struct Customer {
        #[key] warehouse: u32,
        #[key] district: u32,
        #[key] id: u32,
        first_name: String,
        middle_name: String,
        last_name: String,
        address: String,
        phone: String,
        since: i64,
        has_bad_credit: bool,
        credit_limit: i64,
        discount: i64,
        balance: i64,
        ytd_payment: i64,
        payment_count: u32,
        delivery_count: u32,
        data: String,
    }

    /// Its sums are `W_YTD` and `D_YTD`, which commits add to atomically and without conflicts.
    #[record(sum(amount, by(warehouse)), sum(amount, by(warehouse, district)))]
    struct History {
        #[key] id: i64,
        customer_warehouse: u32,
        customer_district: u32,
        customer: u32,
        warehouse: u32,
        district: u32,
        date: i64,
        amount: i64,
        data: String,
    }

    #[record(index(warehouse, district, customer, name = by_customer))]
    struct OrderHeader {
        #[key] warehouse: u32,
        #[key] district: u32,
        #[key] id: u32,
        customer: u32,
        entry_date: i64,
        carrier: OptionalId,
        line_count: u32,
        is_all_local: bool,
    }

    #[record]
    struct NewOrder {
        #[key] warehouse: u32,
        #[key] district: u32,
        #[key] order_id: u32,
    }

    #[record]
    struct OrderLine {
        #[key] warehouse: u32,
        #[key] district: u32,
        #[key] order_id: u32,
        #[key] number: u32,
        item: u32,
        supplier: u32,
        delivery_date: OptionalDate,
        quantity: u32,
        amount: i64,
        district_info: String,
    }

    #[record]
    struct Item {
        #[key] id: u32,
        image: u32,
        name: String,
        price: i64,
        data: String,
    }

    #[record]
    struct Stock {
        #[key] warehouse: u32,
        #[key] item: u32,
        quantity: u32,
        ytd: u32,
        order_count: u32,
        remote_count: u32,
        district_info: String,
        data: String,
    }
}

impl Stock {
    pub fn get_district_info(&self, district: u32) -> &str {
        &self.district_info[(district as usize - 1) * DISTRICT_INFO_BYTES..][..DISTRICT_INFO_BYTES]
    }
}

/// The contents of a database, in key order.
#[derive(Default, PartialEq)]
pub struct Tables {
    pub warehouses: Vec<Warehouse>,
    pub districts: Vec<District>,
    pub customers: Vec<Customer>,
    pub history: Vec<History>,
    pub orders: Vec<OrderHeader>,
    pub new_orders: Vec<NewOrder>,
    pub order_lines: Vec<OrderLine>,
    pub items: Vec<Item>,
    pub stock: Vec<Stock>,
    /// `W_YTD` of each of `warehouses`. Loading ignores it, and `district_ytd`.
    pub warehouse_ytd: Vec<i64>,
    /// `D_YTD` of each of `districts`.
    pub district_ytd: Vec<i64>,
}
