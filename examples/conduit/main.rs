//! The data layer of Conduit, the blogging application of the RealWorld specification.
//!
//! Each function takes a transaction, so that a request handler chooses what commits together.
//! `lists.rs` has the article list and the feed. `cargo run --example conduit` prints a feed and
//! its plan.

#![allow(dead_code, reason = "`main` calls only part of the data layer")]

mod articles;
mod error;
mod lists;
mod model;
#[cfg(test)]
mod tests;
mod users;

use std::time::SystemTime;

use record_layer::Database;

use self::articles::{Draft, create_article, set_favorited};
use self::error::Result;
use self::lists::{ArticleView, Paging, list_articles, select_feed, select_page};
use self::users::{register_user, set_followed};

#[tokio::main]
async fn main() -> Result<()> {
    let store = model::open_store(&Database::memory()).await?;
    let now = SystemTime::now();
    let reader = store.try_write(async |tx| {
        let reader = register_user(tx, "reader", "reader@example.com", "hash").await?.id;
        for (name, title) in [("ada", "On engines"), ("bob", "On gardens"), ("eve", "On ciphers")] {
            let author = register_user(tx, name, &format!("{name}@example.com"), "hash").await?;
            create_article(tx, author.id, Draft { title, ..Draft::default() }, now).await?;
            set_followed(tx, reader, name, name != "bob").await?;
        }
        set_favorited(tx, reader, "on-engines", true).await.map(|()| reader)
    });
    let (reader, paging) = (reader.await?, Paging { offset: 0, limit: 20 });

    let feed = store
        .try_read(async |tx| list_articles(tx, Some(reader), select_feed(reader), paging).await);
    for ArticleView { article, author, favorite_count, .. } in feed.await?.articles {
        println!("{}, by {}, favorites: {favorite_count}", article.title, author.username);
    }
    let plan = store.read(async |tx| tx.explain(select_page(select_feed(reader), paging)).await);
    println!("\n{}", plan.await?);
    Ok(())
}
