//! Single articles, with their favorites and comments.

use std::time::SystemTime;

use record_layer::prelude::*;

use crate::error::{ConduitError, Result};
use crate::lists::{ArticleView, load_views};
use crate::model::{Article, Comment, Favorite};
use crate::users::{Profile, load_profiles};

/// The fields of an article that its author writes.
#[derive(Clone, Copy, Default)]
pub struct Draft<'a> {
    pub title: &'a str,
    pub description: &'a str,
    pub body: &'a str,
    pub tags: &'a [&'a str],
}

impl Draft<'_> {
    fn to_article(self, id: u64, author: u64, now: SystemTime) -> Article {
        let words =
            self.title.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
        Article {
            id,
            slug: words.collect::<Vec<_>>().join("-").to_lowercase(),
            author,
            title: self.title.into(),
            description: self.description.into(),
            body: self.body.into(),
            tags: self.tags.iter().map(|&tag| tag.into()).collect(),
            created_at: now,
            updated_at: now,
        }
    }
}

pub async fn create_article(
    tx: &WriteTx,
    author: u64,
    draft: Draft<'_>,
    now: SystemTime,
) -> Result<Article> {
    let article = draft.to_article(tx.next_key::<Article>().await?, author, now);
    tx.insert(&article).await?;
    Ok(article)
}

pub async fn get_article(tx: &ReadTx, viewer: Option<u64>, slug: &str) -> Result<ArticleView> {
    let view = load_views(tx, viewer, select_by_slug(slug)).await?.pop();
    view.ok_or(ConduitError::NotFound { resource: "article" })
}

pub async fn update_article(
    tx: &WriteTx,
    user: u64,
    slug: &str,
    draft: Draft<'_>,
    now: SystemTime,
) -> Result<Article> {
    let old = find_own_article(tx, user, slug).await?;
    let article = Article { created_at: old.created_at, ..draft.to_article(old.id, user, now) };
    tx.put(&article).await?;
    Ok(article)
}

/// The references cascade, so this also deletes the article's comments and favorites.
pub async fn delete_article(tx: &WriteTx, user: u64, slug: &str) -> Result<()> {
    tx.delete::<Article>(find_own_article(tx, user, slug).await?.id).await?;
    Ok(())
}

pub async fn set_favorited(tx: &WriteTx, user: u64, slug: &str, is_favorited: bool) -> Result<()> {
    let article = find_article(tx, slug).await?.id;
    if is_favorited {
        tx.put(&Favorite { user, article }).await?;
    } else {
        tx.delete::<Favorite>((user, article)).await?;
    }
    Ok(())
}

pub async fn add_comment(
    tx: &WriteTx,
    author: u64,
    slug: &str,
    body: &str,
    now: SystemTime,
) -> Result<Comment> {
    let (id, article) = (tx.next_key::<Comment>().await?, find_article(tx, slug).await?.id);
    let comment = Comment { id, article, author, body: body.into(), created_at: now };
    tx.insert(&comment).await?;
    Ok(comment)
}

/// The comments on an article with their authors, oldest first.
pub async fn list_comments(
    tx: &ReadTx,
    viewer: Option<u64>,
    slug: &str,
) -> Result<Vec<(Comment, Profile)>> {
    let (c, article) = (Comment::fields(), find_article(tx, slug).await?.id);
    let query = Comment::find().filter(c.article().eq(article)).order_by(c.created_at().asc());
    let (comments, authors): (Vec<_>, Vec<_>) =
        tx.fetch(query.include(c.author())).await?.into_iter().unzip();
    Ok(comments.into_iter().zip(load_profiles(tx, viewer, authors).await?).collect())
}

pub async fn delete_comment(tx: &WriteTx, user: u64, id: u64) -> Result<()> {
    let resource = "comment";
    if tx.get::<Comment>(id).await?.ok_or(ConduitError::NotFound { resource })?.author != user {
        return Err(ConduitError::Forbidden { resource });
    }
    tx.delete::<Comment>(id).await?;
    Ok(())
}

fn select_by_slug(slug: &str) -> Select<Article> {
    Article::find().filter(Article::fields().slug().eq(slug))
}

async fn find_article(tx: &ReadTx, slug: &str) -> Result<Article> {
    tx.first(select_by_slug(slug)).await?.ok_or(ConduitError::NotFound { resource: "article" })
}

async fn find_own_article(tx: &ReadTx, user: u64, slug: &str) -> Result<Article> {
    let own = Some(find_article(tx, slug).await?).filter(|article| article.author == user);
    own.ok_or(ConduitError::Forbidden { resource: "article" })
}
