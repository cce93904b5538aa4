use record_layer::prelude::*;

#[derive(Field)]
struct Address {
    zip: String,
}

#[record(
    index(town, age),
    index(address.postcode),
    sum(credit),
    index(age, name = again),
    index(desc(age)),
    index(id, age, name = all),
    count(when(extra = 1))
)]
struct User {
    #[key]
    id: u64,
    #[index]
    age: u32,
    address: Address,
    #[field(self_describing)]
    extra: u32,
}

// A misspelt column is reported once, however the index is used.
async fn uses(tx: &ReadTx) -> record_layer::Result<()> {
    tx.fetch(User::by_town_age().eq("Oslo").range(18..)).await?;
    tx.total(User::sum_credit()).await?;
    Ok(())
}

fn main() {}
