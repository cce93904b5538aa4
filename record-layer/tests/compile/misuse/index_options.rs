use record_layer::prelude::*;

#[record(
    index(),
    index(city, desc),
    index(city, city),
    index(rank, rank),
    index(age, sorted(city)),
    index(each(tags), each(scores)),
    index(city, age, when(age % 3), covering(home.zip)),
    index(city, home, text, name = "not a name"),
    count(city),
    count(by(), name = everything),
    sum(age, rank),
    max(desc(age)),
    sum(each(scores)),
    references(User),
    references(by(age))
)]
struct User {
    #[key]
    id: u64,
    #[index(unique)]
    #[index(age, desc, name = by_town)]
    city: String,
    #[unique(rank, name = unique_age)]
    age: u32,
    rank: u32,
    #[index(each, rank, covering(city))]
    tags: Vec<String>,
    scores: Vec<u32>,
    #[index(text, rank, lowercase, covering(age))]
    about: String,
    #[unique(lowercase, casefold)]
    home: String,
}

fn main() {}
