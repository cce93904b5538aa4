use std::collections::BTreeSet;
use std::time::{Duration, SystemTime};

use record_layer::prelude::*;

use crate::articles::*;
use crate::error::{ConduitError, Result};
use crate::lists::*;
use crate::model::{Article, Comment, Favorite, User, open_store};
use crate::users::*;

const NAMES: [&str; 5] = ["ada", "bob", "eve", "kim", "lee"];
const TAGS: [&str; 3] = ["cats", "rust", "tea"];

fn get_time(seconds: u64) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_secs(seconds)
}

/// A transaction on a new store that has a user for each of `NAMES`.
async fn create_site() -> Result<(Transaction, Vec<User>)> {
    let tx = open_store(&Database::memory()).await?.begin().await?;
    let mut users = Vec::new();
    for name in NAMES {
        users.push(register_user(&tx, name, &format!("{name}@example.com"), "hash").await?);
    }
    Ok((tx, users))
}

/// What was written, as plain collections.
#[derive(Default)]
struct Model {
    users: Vec<User>,
    /// Newest first.
    articles: Vec<Article>,
    follows: BTreeSet<(u64, u64)>,
    favorites: BTreeSet<(u64, u64)>,
}

impl Model {
    async fn populate(tx: &WriteTx, users: Vec<User>) -> Result<Self> {
        let (mut rng, mut model) = (fastrand::Rng::with_seed(1), Self::default());
        for number in 0..60 {
            let tags: Vec<_> = TAGS.into_iter().filter(|_| rng.bool()).collect();
            let draft =
                Draft { title: &format!("Article {number}"), tags: &tags, ..Draft::default() };
            let author = users[rng.usize(..users.len() - 1)].id;
            let article = create_article(tx, author, draft, get_time(rng.u64(..40))).await?;
            for user in users.iter().filter(|_| rng.u8(..3) == 0) {
                set_favorited(tx, user.id, &article.slug, true).await?;
                model.favorites.insert((user.id, article.id));
            }
            model.articles.push(article);
        }
        for follower in &users[1..] {
            for followee in users.iter().filter(|_| rng.bool()) {
                set_followed(tx, follower.id, &followee.username, true).await?;
                model.follows.insert((follower.id, followee.id));
            }
        }
        model.articles.sort_by_key(|article| std::cmp::Reverse((article.created_at, article.id)));
        Ok(Self { users, ..model })
    }

    fn find_id(&self, name: &str) -> Option<u64> {
        self.users.iter().find(|user| user.username == name).map(|user| user.id)
    }

    /// Asserts that pages of `query` hold the articles that pass `is_match`, as `viewer` sees them.
    async fn assert_pages(
        &self,
        tx: &ReadTx,
        viewer: Option<u64>,
        query: Select<Article>,
        is_match: impl Fn(&Article) -> bool,
    ) -> Result<()> {
        let matches: Vec<_> = self.articles.iter().filter(|article| is_match(article)).collect();
        let has_pair =
            |pairs: &BTreeSet<_>, id| viewer.is_some_and(|viewer| pairs.contains(&(viewer, id)));
        for (offset, limit) in [(0, 20), (3, 4), (100, 20)] {
            let list = list_articles(tx, viewer, query.clone(), Paging { offset, limit }).await?;
            let expected = matches.iter().skip(offset).take(limit).map(|article| {
                let favorite_count =
                    self.favorites.iter().filter(|(_, id)| *id == article.id).count();
                let author = (Some(article.author), has_pair(&self.follows, article.author));
                (article.id, author, has_pair(&self.favorites, article.id), favorite_count as u64)
            });
            let actual = list.articles.iter().map(|view| {
                let author = (self.find_id(&view.author.username), view.author.is_followed);
                (view.article.id, author, view.is_favorited, view.favorite_count)
            });
            assert_eq!(actual.collect::<Vec<_>>(), expected.collect::<Vec<_>>());
            assert_eq!(list.total_count, matches.len() as u64);
        }
        Ok(())
    }
}

#[tokio::test]
async fn the_list_applies_every_combination_of_filters() -> Result<()> {
    let (tx, users) = create_site().await?;
    let model = Model::populate(&tx, users).await?;
    let names = [None, Some("ada"), Some("lee"), Some("unknown")];
    for tag in [None, Some("rust"), Some("unknown")] {
        for (author, favorited_by) in names.into_iter().flat_map(|a| names.map(|b| (a, b))) {
            let is_match = |article: &Article| {
                let is_favorited_by = |name| {
                    model
                        .find_id(name)
                        .is_some_and(|id| model.favorites.contains(&(id, article.id)))
                };
                tag.is_none_or(|tag| article.tags.iter().any(|own| own == tag))
                    && author.is_none_or(|name| model.find_id(name) == Some(article.author))
                    && favorited_by.is_none_or(is_favorited_by)
            };
            let query = select_articles(ArticleFilter { tag, author, favorited_by });
            for viewer in [None, model.find_id("bob")] {
                model.assert_pages(&tx, viewer, query.clone(), is_match).await?;
            }
        }
    }
    Ok(())
}

#[tokio::test]
async fn the_feed_has_the_articles_of_followed_authors() -> Result<()> {
    let (tx, users) = create_site().await?;
    let model = Model::populate(&tx, users).await?;
    for &User { id, .. } in &model.users {
        let is_followed = |article: &Article| model.follows.contains(&(id, article.author));
        model.assert_pages(&tx, Some(id), select_feed(id), is_followed).await?;
    }
    Ok(())
}

#[tokio::test]
async fn accounts_are_unique_and_follows_can_be_undone() -> Result<()> {
    let (tx, users) = create_site().await?;
    let taken = register_user(&tx, "ada", "new@example.com", "hash").await;
    assert!(matches!(taken, Err(ConduitError::Taken { field: "username" })));
    let taken = update_user(&tx, users[0].id, |user| user.email = "bob@example.com".into()).await;
    assert!(matches!(taken, Err(ConduitError::Taken { field: "email" })));

    update_user(&tx, users[0].id, |user| user.bio = Some("Analyst".into())).await?;
    assert_eq!(find_user_by_email(&tx, "ada@example.com").await?.bio.unwrap(), "Analyst");
    for is_followed in [true, false] {
        set_followed(&tx, users[1].id, "ada", is_followed).await?;
        assert_eq!(get_profile(&tx, Some(users[1].id), "ada").await?.is_followed, is_followed);
    }
    Ok(())
}

#[tokio::test]
async fn only_its_author_changes_an_article_or_a_comment() -> Result<()> {
    let (tx, users) = create_site().await?;
    let (ada, bob, now) = (users[0].id, users[1].id, get_time(1));
    let draft = Draft { title: "Hello, world!", tags: &["tea", "cats"], ..Draft::default() };
    create_article(&tx, ada, draft, now).await?;
    let taken = create_article(&tx, bob, draft, now).await;
    assert!(matches!(taken, Err(ConduitError::Taken { field: "slug" })));

    let revised = Draft { title: "Goodbye", tags: &["tea", "rust"], ..draft };
    let forbidden = update_article(&tx, bob, "hello-world", revised, get_time(2)).await;
    assert!(matches!(forbidden, Err(ConduitError::Forbidden { .. })));
    update_article(&tx, ada, "hello-world", revised, get_time(2)).await?;
    let Article { created_at, updated_at, .. } = get_article(&tx, None, "goodbye").await?.article;
    assert_eq!((created_at, updated_at), (now, get_time(2)));
    assert_eq!(list_tags(&tx).await?, ["rust", "tea"]);

    let mut comment_ids = Vec::new();
    for (author, seconds) in [(bob, 5), (ada, 4), (bob, 3)] {
        comment_ids.push(add_comment(&tx, author, "goodbye", "text", get_time(seconds)).await?.id);
    }
    assert!(matches!(
        delete_comment(&tx, ada, comment_ids[0]).await,
        Err(ConduitError::Forbidden { .. })
    ));
    delete_comment(&tx, bob, comment_ids[0]).await?;
    let comments = list_comments(&tx, None, "goodbye").await?;
    assert!(comments.iter().map(|(_, author)| &author.username).eq(["bob", "ada"]));

    set_favorited(&tx, bob, "goodbye", true).await?;
    assert!(matches!(
        delete_article(&tx, bob, "goodbye").await,
        Err(ConduitError::Forbidden { .. })
    ));
    delete_article(&tx, ada, "goodbye").await?;
    assert!(matches!(get_article(&tx, None, "goodbye").await, Err(ConduitError::NotFound { .. })));
    assert_eq!((tx.count(Comment::find()).await?, tx.count(Favorite::find()).await?), (0, 0));
    assert!(list_tags(&tx).await?.is_empty());
    Ok(())
}
