//! The transactions' inputs, and the business rules that both backends share.

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use fastrand::Rng;

use super::Output;
use super::schema::*;

// The constants of `NURand` during the run.
const LAST_NAME_CONSTANT: u32 = 223;
const CUSTOMER_CONSTANT: u32 = 259;
const ITEM_CONSTANT: u32 = 7911;

/// Fixed, so that the backends' rows can be compared.
pub const RUN_DATE: i64 = 1_900_000_000;

/// The specification's `NURand`.
pub fn choose_non_uniform(
    rng: &mut Rng,
    mask: u32,
    constant: u32,
    range: RangeInclusive<u32>,
) -> u32 {
    let (min, max) = (*range.start(), *range.end());
    ((rng.u32(0..=mask) | rng.u32(range)) + constant) % (max - min + 1) + min
}

pub fn create_last_name(number: u32) -> String {
    const SYLLABLES: [&str; 10] =
        ["BAR", "OUGHT", "ABLE", "PRI", "PRES", "ESE", "ANTI", "CALLY", "ATION", "EING"];
    [number / 100, number / 10 % 10, number % 10].map(|digit| SYLLABLES[digit as usize]).concat()
}

pub enum Input {
    NewOrder(OrderInput),
    Payment(PaymentInput),
    OrderStatus(CustomerSelector),
    Delivery { warehouse: u32, carrier: u32 },
    StockLevel { warehouse: u32, district: u32, threshold: u32 },
}

pub struct OrderInput {
    pub warehouse: u32,
    pub district: u32,
    pub customer: u32,
    pub lines: Vec<LineInput>,
}

pub struct LineInput {
    pub item: u32,
    pub supplier: u32,
    pub quantity: u32,
}

pub struct PaymentInput {
    pub history_id: i64,
    pub warehouse: u32,
    pub district: u32,
    pub customer: CustomerSelector,
    pub amount: i64,
}

pub struct CustomerSelector {
    pub warehouse: u32,
    pub district: u32,
    pub key: CustomerKey,
}

pub enum CustomerKey {
    Id(u32),
    /// Selects the middle customer, in order of first name.
    LastName(String),
}

/// The rows that a database must have once every created input has run.
pub struct Counters {
    pub history_count: AtomicU64,
    pub order_count: AtomicU64,
}

pub struct Terminal {
    warehouse: u32,
    /// The district of its Stock-Level transactions.
    district: u32,
    warehouse_count: u32,
    counters: Arc<Counters>,
}

impl Terminal {
    pub fn new(index: usize, warehouse_count: u32, counters: Arc<Counters>) -> Self {
        let warehouse = index as u32 % warehouse_count + 1;
        let district = index as u32 / warehouse_count % DISTRICTS_PER_WAREHOUSE + 1;
        Self { warehouse, district, warehouse_count, counters }
    }

    pub fn create_input(&self, rng: &mut Rng) -> Input {
        let (warehouse, district) = (self.warehouse, choose_district(rng));
        match rng.u8(..100) {
            0..45 => Input::NewOrder(self.create_order(rng, district)),
            45..88 => {
                let customer = match self.choose_warehouse(rng, 15) {
                    home if home == warehouse => choose_customer(rng, home, district),
                    remote => {
                        let district = choose_district(rng);
                        choose_customer(rng, remote, district)
                    }
                };
                let history_id = self.counters.history_count.fetch_add(1, Relaxed) as i64;
                let amount = rng.i64(100..=500_000);
                Input::Payment(PaymentInput { history_id, warehouse, district, customer, amount })
            }
            88..92 => Input::OrderStatus(choose_customer(rng, warehouse, district)),
            92..96 => Input::Delivery { warehouse, carrier: rng.u32(1..=10) },
            _ => Input::StockLevel {
                warehouse,
                district: self.district,
                threshold: rng.u32(10..=20),
            },
        }
    }

    fn create_order(&self, rng: &mut Rng, district: u32) -> OrderInput {
        let line_count = rng.usize(5..=15);
        let create_line = |_| LineInput {
            item: choose_non_uniform(rng, 8191, ITEM_CONSTANT, 1..=ITEM_COUNT),
            supplier: self.choose_warehouse(rng, 1),
            quantity: rng.u32(1..=10),
        };
        let mut lines: Vec<_> = (0..line_count).map(create_line).collect();
        if rng.u8(..100) == 0 {
            lines[line_count - 1].item = ITEM_COUNT + 1;
        } else {
            self.counters.order_count.fetch_add(1, Relaxed);
        }
        OrderInput { warehouse: self.warehouse, district, customer: choose_customer_id(rng), lines }
    }

    fn choose_warehouse(&self, rng: &mut Rng, remote_percentage: u8) -> u32 {
        if self.warehouse_count == 1 || rng.u8(..100) >= remote_percentage {
            return self.warehouse;
        }
        (self.warehouse - 1 + rng.u32(1..self.warehouse_count)) % self.warehouse_count + 1
    }
}

fn choose_district(rng: &mut Rng) -> u32 {
    rng.u32(1..=DISTRICTS_PER_WAREHOUSE)
}

fn choose_customer_id(rng: &mut Rng) -> u32 {
    choose_non_uniform(rng, 1023, CUSTOMER_CONSTANT, 1..=CUSTOMERS_PER_DISTRICT)
}

fn choose_customer(rng: &mut Rng, warehouse: u32, district: u32) -> CustomerSelector {
    let key = match rng.u8(..100) {
        0..60 => CustomerKey::LastName(create_last_name(choose_non_uniform(
            rng,
            255,
            LAST_NAME_CONSTANT,
            0..=999,
        ))),
        _ => CustomerKey::Id(choose_customer_id(rng)),
    };
    CustomerSelector { warehouse, district, key }
}

impl Input {
    pub fn has_unused_item(&self) -> bool {
        matches!(self, Self::NewOrder(order) if order.lines.iter().any(|line| line.item > ITEM_COUNT))
    }
}

impl OrderInput {
    pub fn create_header(&self, id: u32) -> (OrderHeader, NewOrder) {
        let Self { warehouse, district, customer, ref lines } = *self;
        let header = OrderHeader {
            warehouse,
            district,
            id,
            customer,
            entry_date: RUN_DATE,
            carrier: None,
            line_count: lines.len() as u32,
            is_all_local: lines.iter().all(|line| line.supplier == warehouse),
        };
        (header, NewOrder { warehouse, district, order_id: id })
    }

    /// Takes the line at `index` from `stock`, adds it to `output` and returns its row.
    pub fn fill_line(
        &self,
        order_id: u32,
        index: usize,
        item: Item,
        stock: &mut Stock,
        output: &mut Output,
    ) -> OrderLine {
        let LineInput { supplier, quantity, .. } = self.lines[index];
        let restocked = if stock.quantity < quantity + 10 { 91 } else { 0 };
        stock.quantity = stock.quantity + restocked - quantity;
        stock.ytd += quantity;
        stock.order_count += 1;
        stock.remote_count += u32::from(supplier != self.warehouse);
        let amount = item.price * i64::from(quantity);
        let is_brand = item.data.contains("ORIGINAL") && stock.data.contains("ORIGINAL");
        output.numbers.extend([stock.quantity.into(), is_brand.into(), amount]);
        output.strings.push(item.name);
        OrderLine {
            warehouse: self.warehouse,
            district: self.district,
            order_id,
            number: index as u32 + 1,
            item: item.id,
            supplier,
            delivery_date: None,
            quantity,
            amount,
            district_info: stock.get_district_info(self.district).into(),
        }
    }
}

impl Output {
    pub fn add_total(&mut self, lines: &[OrderLine], tax: i64, customer: Customer) {
        let amount: i64 = lines.iter().map(|line| line.amount).sum();
        let total = amount * (10_000 - customer.discount) * (10_000 + tax) / 100_000_000;
        self.numbers.extend([total, customer.has_bad_credit.into()]);
        self.strings.push(customer.last_name);
    }

    pub fn from_customer(customer: Customer) -> Self {
        let Customer { id, balance, first_name, last_name, address, .. } = customer;
        Self { numbers: vec![id.into(), balance], strings: vec![first_name, last_name, address] }
    }

    pub fn add_order(&mut self, order: &OrderHeader, lines: &[OrderLine]) {
        self.numbers.extend([order.id.into(), order.carrier.map_or(0, i64::from)]);
        for line in lines {
            self.numbers.extend([line.item.into(), line.amount, line.delivery_date.unwrap_or(0)]);
        }
    }
}

impl PaymentInput {
    pub fn charge_customer(&self, customer: &mut Customer) {
        let Self { warehouse, district, amount, .. } = *self;
        customer.balance -= amount;
        customer.ytd_payment += amount;
        customer.payment_count += 1;
        if customer.has_bad_credit {
            let key = format!("{} {} {}", customer.id, customer.district, customer.warehouse);
            customer.data.insert_str(0, &format!("{key} {district} {warehouse} {amount} "));
            customer.data.truncate(MAX_CUSTOMER_DATA_BYTES);
        }
    }

    pub fn create_history(
        &self,
        customer: u32,
        warehouse: &Warehouse,
        district: &District,
    ) -> History {
        History {
            id: self.history_id,
            customer_warehouse: self.customer.warehouse,
            customer_district: self.customer.district,
            customer,
            warehouse: self.warehouse,
            district: self.district,
            date: RUN_DATE,
            amount: self.amount,
            data: format!("{}    {}", warehouse.name, district.name),
        }
    }
}
