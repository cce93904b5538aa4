use record_layer::prelude::*;

#[record]
struct User {
    #[key]
    id: u64,
    age: u32,
}

async fn write_in_a_read(store: &Store, users: Vec<User>) {
    store.read(async |tx| tx.put_many(&users).await).await;
    store.read(async |tx| tx.insert_many(&users).await).await;
    store.read(async |tx| tx.delete_all(User::find()).await).await;
    store.read(async |tx| tx.try_update::<User, _>(7, |user| Ok(user.age += 1)).await).await;
}

fn main() {}
