//! Makes a database with an empty store `shop`, and prints users as CSV to import into it.
//!
//! `cargo run -p record-cli --example sample -- sample.db 1000 > users.csv`

use std::io::{BufWriter, Write};

use anyhow::Context;
use jiff::Timestamp;
use record_layer::prelude::*;

#[record(index(city, age))]
struct User {
    #[key]
    id: u64,
    #[unique]
    email: String,
    city: String,
    age: u32,
    #[index]
    joined: Timestamp,
    bio: String,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    let arguments = std::env::args().nth(1).zip(std::env::args().nth(2));
    let (path, rows) = arguments.context("usage: sample PATH ROWS")?;
    Database::open(path).await?.store("shop").with::<User>().open().await?;

    let (mut random, mut out) = (fastrand::Rng::with_seed(1), BufWriter::new(std::io::stdout()));
    writeln!(out, "id,email,city,age,joined,bio")?;
    for _ in 0..rows.parse()? {
        // Keys stay below 2^63, so that SQLite can import the same file.
        let (id, name) = (random.u64(..1 << 63), random.u64(..));
        let (city, age) = (random.u32(..1000), random.u32(18..90));
        let joined = Timestamp::from_second(random.i64(1_500_000_000..1_800_000_000))?;
        let bio: String = (0..100).map(|_| random.lowercase()).collect();
        writeln!(out, "{id},{name:x}@example.com,City {city},{age},{joined},{bio}")?;
    }
    Ok(out.flush()?)
}
