use record_layer::prelude::*;

#[record]
struct Order {
    #[key]
    shop: String,
    #[key]
    number: u64,
}

struct Plain;

#[record(references(Order, by(number, shop)))]
struct Line {
    #[key]
    id: u64,
    shop: String,
    number: u64,
    #[references(Self)]
    parent: Option<u32>,
    #[references(Plain)]
    plain: u64,
}

fn main() {}
