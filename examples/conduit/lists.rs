//! The article list and the feed, each as one query.

use std::collections::HashMap;

use record_layer::prelude::*;

use crate::error::Result;
use crate::model::{Article, Favorite, Follow, User};
use crate::users::{Profile, load_profiles};

/// The query parameters of `GET /api/articles`.
#[derive(Clone, Copy, Debug, Default)]
pub struct ArticleFilter<'a> {
    pub tag: Option<&'a str>,
    pub author: Option<&'a str>,
    pub favorited_by: Option<&'a str>,
}

#[derive(Clone, Copy, Debug)]
pub struct Paging {
    pub offset: usize,
    pub limit: usize,
}

/// An article as the viewer of a request sees it.
#[derive(Debug)]
pub struct ArticleView {
    pub article: Article,
    pub author: Profile,
    pub is_favorited: bool,
    pub favorite_count: u64,
}

#[derive(Debug)]
pub struct ArticleList {
    pub articles: Vec<ArticleView>,
    /// The number of matches on all pages.
    pub total_count: u64,
}

/// The articles that satisfy each filter that is given.
pub fn select_articles(filter: ArticleFilter<'_>) -> Select<Article> {
    let (a, u, f) = (Article::fields(), User::fields(), Favorite::fields());
    let predicates = [
        filter.tag.map(|tag| a.tags().contains(tag)),
        filter.author.map(|name| a.author().matches(u.username().eq(name))),
        filter
            .favorited_by
            .map(|name| Predicate::exists(f.article(), f.user().matches(u.username().eq(name)))),
    ];
    Article::find().filter(Predicate::all(predicates.into_iter().flatten()))
}

/// The articles whose authors `viewer` follows.
pub fn select_feed(viewer: u64) -> Select<Article> {
    let f = Follow::fields();
    let is_followed = Predicate::exists(f.followee(), f.follower().eq(viewer));
    Article::find().filter(Article::fields().author().matches(is_followed))
}

/// One page of `matches`, newest first.
pub fn select_page(matches: Select<Article>, paging: Paging) -> Select<Article> {
    let a = Article::fields();
    let newest = matches.order_by(a.created_at().desc()).order_by(a.id().desc());
    newest.offset(paging.offset).limit(paging.limit)
}

/// The response for [`select_articles`] or [`select_feed`].
pub async fn list_articles(
    tx: &ReadTx,
    viewer: Option<u64>,
    matches: Select<Article>,
    paging: Paging,
) -> Result<ArticleList> {
    let total_count = tx.count(matches.clone()).await?;
    Ok(ArticleList {
        articles: load_views(tx, viewer, select_page(matches, paging)).await?,
        total_count,
    })
}

/// The results of `query` with their authors and favorites. No read is repeated for each article.
pub async fn load_views(
    tx: &ReadTx,
    viewer: Option<u64>,
    query: Select<Article>,
) -> Result<Vec<ArticleView>> {
    let (a, f) = (Article::fields(), Favorite::fields());
    let (articles, authors): (Vec<_>, Vec<_>) =
        tx.fetch(query.include(a.author())).await?.into_iter().unzip();
    let ids: Vec<u64> = articles.iter().map(|article| article.id).collect();

    let favorites = Favorite::find().filter(f.article().any_of(&ids));
    let counts = tx.aggregate(favorites.clone().group_by(f.article()), Aggregate::count()).await?;
    let counts: HashMap<u64, u64> = counts.into_iter().collect();
    let favorited = tx.fetch(favorites.filter(f.user().any_of(viewer)).select(f.article())).await?;

    let to_view = |(article, author): (Article, Profile)| ArticleView {
        is_favorited: favorited.contains(&article.id),
        favorite_count: counts.get(&article.id).copied().unwrap_or(0),
        article,
        author,
    };
    Ok(articles.into_iter().zip(load_profiles(tx, viewer, authors).await?).map(to_view).collect())
}

/// Every tag in use, in alphabetical order.
pub async fn list_tags(tx: &ReadTx) -> Result<Vec<String>> {
    let groups = tx.groups(Article::count_by_tags()).await?;
    Ok(groups.into_iter().map(|(tag, _)| tag).collect())
}
