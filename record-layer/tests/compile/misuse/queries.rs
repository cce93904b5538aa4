use record_layer::prelude::*;

#[derive(Field)]
enum Role {
    Admin,
    Guest,
}

#[record(index(city, age), sum(age, by(city)))]
struct User {
    #[key]
    id: u64,
    city: String,
    #[index]
    age: u32,
    #[index]
    role: Role,
}

async fn wrong_types(tx: &ReadTx) {
    User::by_age().eq("thirty");
    User::by_age().range("a".."b");
    tx.get::<User>("seven");
    tx.get::<Role>(7);
}

fn wrong_steps() {
    User::by_role().range(Role::Admin..Role::Guest);
    User::by_age().starts_with("3");
    User::by_age().is_none();
    User::by_age().eq(30).eq(31);
}

async fn unfixed_columns(tx: &ReadTx) {
    User::by_city_age().eq("Oslo").and(User::by_age().eq(30));
    User::by_age().eq(30).or(User::by_age().range(60..));
    tx.total(User::sum_age_by_city());
}

async fn write_in_a_read(store: &Store, user: &User) {
    store.read(async |tx| tx.put(user).await).await;
    store.read(async |tx| tx.update::<User>(7, |user| user.age += 1).await).await;
}

fn main() {}
