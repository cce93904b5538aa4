//! The stored records, and their indexes. No query names an index, except those for totals.

use std::time::SystemTime;

use record_layer::Result;
use record_layer::prelude::*;

#[record]
#[derive(Clone, Debug)]
pub struct User {
    #[key]
    pub id: u64,
    #[unique]
    pub username: String,
    #[unique]
    pub email: String,
    pub password_hash: String,
    pub bio: Option<String>,
    pub image: Option<String>,
}

#[record]
pub struct Follow {
    #[key]
    #[references(User, cascade)]
    pub follower: u64,
    #[key]
    #[references(User, cascade)]
    pub followee: u64,
}

#[record(index(author, created_at), index(each(tags), created_at), count(by(each(tags))))]
#[derive(Clone, Debug)]
pub struct Article {
    #[key]
    pub id: u64,
    #[unique]
    pub slug: String,
    #[references(User, cascade)]
    pub author: u64,
    pub title: String,
    pub description: String,
    pub body: String,
    pub tags: Vec<String>,
    #[index]
    pub created_at: SystemTime,
    pub updated_at: SystemTime,
}

// The count is an index and not a field of the article, so concurrent favorites do not conflict.
#[record(count(by(article)))]
pub struct Favorite {
    #[key]
    #[references(User, cascade)]
    pub user: u64,
    #[key]
    #[references(Article, cascade)]
    pub article: u64,
}

#[record]
#[derive(Debug)]
pub struct Comment {
    #[key]
    pub id: u64,
    #[references(Article, cascade)]
    pub article: u64,
    #[references(User, cascade)]
    pub author: u64,
    pub body: String,
    pub created_at: SystemTime,
}

pub async fn open_store(db: &Database) -> Result<Store> {
    let users = db.store("conduit").with::<User>().with::<Follow>();
    users.with::<Article>().with::<Favorite>().with::<Comment>().open().await
}
