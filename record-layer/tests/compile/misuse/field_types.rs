use record_layer::prelude::*;

struct Plain;

#[record]
struct User {
    #[key]
    id: u64,
    plain: Plain,
    #[field(self_describing)]
    not_serde: Plain,
    #[field(default = true)]
    age: u32,
}

fn main() {}
