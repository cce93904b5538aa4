//! The same three record types as two clients declare them: without optional indexes, and with many.

use record_layer::prelude::*;

#[derive(Field, Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Status {
    Draft,
    Published,
    Archived,
}

#[derive(Field, Clone, Debug, PartialEq)]
pub enum Attachment {
    Missing,
    Link(String),
    Image { width: u16 },
}

#[derive(Field, Clone, Debug, PartialEq)]
pub struct Address {
    pub zip: u16,
    pub street: Option<String>,
}

macro_rules! declare_types {
    (Author($($author:tt)*), Post($($post:tt)*), Comment($($comment:tt)*)) => {
        #[record($($author)*)]
        #[derive(Clone, Debug, PartialEq)]
        pub struct Author {
            #[key]
            pub id: u32,
            pub name: String,
            pub city: Option<String>,
        }

        #[record($($post)*)]
        #[derive(Clone, Debug, PartialEq)]
        pub struct Post {
            #[key]
            pub site: u8,
            #[key]
            pub number: u32,
            #[references(Author)]
            pub author: u32,
            #[references(Author)]
            pub editor: Option<u32>,
            pub slug: Option<String>,
            pub serial: u64,
            pub aliases: Vec<u64>,
            pub title: String,
            pub score: i32,
            pub rating: Option<f64>,
            pub status: Status,
            pub is_pinned: bool,
            pub tags: Vec<String>,
            pub address: Option<Address>,
            pub price: rust_decimal::Decimal,
            pub attachment: Attachment,
            pub body: String,
        }

        #[record(references(Post, by(site, post), cascade), $($comment)*)]
        #[derive(Clone, Debug, PartialEq)]
        pub struct Comment {
            #[key]
            pub id: u32,
            pub site: u8,
            pub post: u32,
            #[references(Author, each)]
            pub mentions: Vec<u32>,
            pub is_spam: bool,
            pub votes: i16,
        }
    };
}

declare_types!(Author(), Post(), Comment());

pub mod indexed {
    use super::*;

    declare_types!(
        Author(index(name), index(city)),
        Post(
            unique(slug),
            unique(desc(serial), covering(score)),
            unique(site, serial),
            unique(each(aliases)),
            unique(status, slug),
            index(title),
            index(lowercase(title), name = by_lowercase_title),
            index(title, text),
            index(score, rank),
            index(desc(score), title, covering(price, rating)),
            index(desc(rating)),
            index(desc(title), desc(editor)),
            index(author, desc(score)),
            index(author, status, serial),
            index(status),
            index(status, rating),
            index(is_pinned),
            index(number),
            index(price),
            index(each(tags)),
            index(each(tags), score),
            index(status, lowercase(each(tags))),
            index(address.zip),
            index(address.street, address.zip),
            index(score, when(status = Status::Published), name = published_by_score),
            index(author, when(is_pinned = true, editor = None), name = pinned_by_author),
            count,
            count(by(status)),
            count(by(site, status)),
            count(by(author), when(is_pinned = true), name = count_pinned),
            sum(score),
            sum(score, by(status)),
            sum(price, by(status)),
            min(score),
            min(score, by(status)),
            max(rating),
            max(rating, by(status)),
        ),
        Comment(index(site, post, desc(votes)), index(is_spam), index(votes))
    );
}

/// The store `blog` through the client that declares every index.
pub async fn open_indexed(db: &Database) -> Store {
    let builder = db.store("blog").with::<indexed::Author>().with::<indexed::Post>();
    builder.with::<indexed::Comment>().open().await.unwrap()
}

/// The store `blog` through the client that declares only the references.
pub async fn open_plain(db: &Database) -> Store {
    db.store("blog").with::<Author>().with::<Post>().with::<Comment>().open().await.unwrap()
}

/// A store that has each optional index with the given probability.
pub async fn open_with_random_indexes(
    db: &Database,
    probability: f64,
    rng: &mut fastrand::Rng,
) -> Store {
    open_indexed(db).await;
    let store = open_plain(db).await;
    let references = ["by_author", "by_editor", "by_site_post", "by_mentions"];
    for record_type in store.record_types().await.unwrap() {
        for index in record_type.indexes().unwrap() {
            if !references.contains(&&*index.name) && rng.f64() >= probability {
                store.drop_index(record_type.name(), &index.name).await.unwrap();
            }
        }
    }
    store
}
