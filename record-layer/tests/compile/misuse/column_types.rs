use record_layer::prelude::*;

#[derive(Field)]
enum Color {
    Red,
}

#[derive(Field)]
struct Details {
    tags: Vec<String>,
    #[field(self_describing)]
    extra: u32,
}

#[record(
    index(details),
    index(details.tags),
    index(details.extra),
    sum(weight),
    min(color),
    count(when(size = "large"))
)]
struct Item {
    #[key]
    id: Option<u64>,
    #[index]
    tags: Vec<String>,
    #[index(each)]
    name: String,
    #[index(lowercase)]
    size: u32,
    #[index(text)]
    weight: f64,
    #[index(desc)]
    color: Color,
    details: Details,
}

fn main() {}
