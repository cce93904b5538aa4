use record_layer::prelude::*;

#[derive(Field)]
struct Borrowed<'a> {
    text: &'a str,
}

#[derive(Field)]
union Bits {
    number: u32,
}

#[derive(Field)]
#[field(retired(street, road), default)]
struct Address {
    #[field(was = "road")]
    street: String,
    #[field(rename = "code", default = 1, default = 2)]
    zip: u32,
    #[field(was = 1.5)]
    floor: u8,
}

#[derive(Field)]
struct Id(#[field(default = 1)] u64);

#[derive(Field)]
#[field(retired(Gone))]
enum Status {
    #[field(default, was = "Old")]
    Open,
    #[field(was = "Old")]
    Closed,
}

#[derive(Field)]
struct Holder(Borrowed<'static>, Bits, Address, Id, Status);

fn main() {}
