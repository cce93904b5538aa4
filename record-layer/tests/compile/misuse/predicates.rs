use record_layer::prelude::*;

#[derive(Field)]
enum Role {
    Admin,
    Guest,
}

#[derive(Field)]
struct Address {
    zip: String,
}

#[record]
struct User {
    #[key]
    id: u64,
    name: String,
    age: u32,
    role: Role,
    tags: Vec<String>,
    address: Address,
}

#[record]
struct Post {
    #[key]
    id: u64,
    #[references(User)]
    author: u64,
    editor: u64,
}

fn wrong_value_type() {
    let u = User::fields();
    _ = u.age().eq("thirty");
    _ = u.age().ge(1.5);
    _ = u.tags().contains(7);
    _ = u.tags().eq("admin");
}

fn field_of_another_record() {
    let (u, p) = (User::fields(), Post::fields());
    _ = Post::find().filter(u.age().ge(18));
    _ = Post::find().order_by(u.age().desc());
    _ = Post::find().select((p.id(), u.name()));
}

fn unordered_type() {
    let u = User::fields();
    _ = u.role().asc();
    _ = u.role().desc();
    _ = u.role().range(Role::Admin..Role::Guest);
    _ = u.role().lt(Role::Guest);
    _ = u.address().asc();
    let _: Order<User> = u.address().desc();
    let _: Order<User> = u.tags().desc();
}

fn wrong_kind_of_argument() {
    let u = User::fields();
    _ = User::find().filter(|user: &User| user.age >= 18);
    _ = User::find().order_by(u.age());
}

fn not_a_reference() {
    let p = Post::fields();
    _ = Post::find().include(p.editor());
    _ = User::find().include(p.author());
}

fn sum_of_text() {
    let u = User::fields();
    _ = u.name().sum();
}

fn main() {}
