use record_layer::prelude::*;

#[derive(Field)]
struct Labels {
    names: Vec<String>,
}

#[record]
struct Labelled {
    #[key]
    labels: Labels,
}

#[derive(Field)]
struct OrderId {
    shop: String,
    number: u64,
}

#[record]
struct Order {
    #[key]
    id: OrderId,
}

#[record]
struct Line {
    #[key]
    id: u64,
    #[references(Order)]
    order: u64,
}

fn main() {}
