use record_layer::prelude::*;

#[record]
struct NoKey {
    #[index]
    id: u64,
}

#[record]
struct Generic<T> {
    #[key]
    id: T,
}

#[record]
struct Tuple(u64, String);

#[record]
enum Choice {
    Yes,
}

#[record]
#[derive(Clone, Field)]
struct DerivedTwice {
    #[key]
    id: u64,
}

#[record(key(id), indexes(id), name = "A", name = "B")]
#[index(id)]
struct Options {
    #[key(desc)]
    #[key]
    id: u64,
}

#[rustfmt::skip]
#[record]
struct LongKey {
    #[key] a: u8, #[key] b: u8, #[key] c: u8, #[key] d: u8,
    #[key] e: u8, #[key] f: u8, #[key] g: u8, #[key] h: u8,
    #[key] i: u8,
}

// None of the above makes this fail as well.
async fn uses(tx: &ReadTx) -> record_layer::Result<()> {
    tx.get::<NoKey>(7).await?;
    tx.fetch(NoKey::by_id().eq(7)).await?;
    tx.fetch(Generic::<u8>::all()).await?;
    tx.fetch(Tuple::all()).await?;
    tx.get::<DerivedTwice>(7).await?.clone();
    Ok(())
}

fn main() {}
