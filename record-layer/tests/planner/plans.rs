//! The plans of typical queries, pinned in `plans.txt`. `UPDATE_PLANS=1` rewrites that file.

use std::fmt::Write as _;

use record_layer::prelude::*;

#[record]
struct User {
    #[key]
    id: u32,
    #[unique(lowercase)]
    email: String,
    #[index]
    city: String,
}

#[record(
    index(author, desc(created)),
    index(created, covering(title)),
    index(views, when(is_draft = false), name = published_by_views),
    count(by(category)),
    sum(views, by(category))
)]
struct Article {
    #[key]
    id: u32,
    #[unique]
    slug: String,
    #[references(User)]
    author: u32,
    created: u32,
    title: String,
    /// Nearly all are in category 0, and nearly all have language 0.
    #[index]
    category: u8,
    #[index]
    language: u8,
    #[index(each)]
    tags: Vec<String>,
    views: u32,
    likes: u32,
    is_draft: bool,
}

const ARTICLE_COUNT: u32 = 3000;

async fn create_store() -> Store {
    // Size estimates differ between engines, and the file pins one choice.
    let store = Database::memory().store("plans").with::<User>().with::<Article>();
    let store = store.open().await.unwrap();
    let create_user =
        |id| User { id, email: format!("{id}@example.com"), city: format!("city {}", id % 20) };
    store.load((0..100).map(create_user)).await.unwrap();
    let create_article = |id: u32| Article {
        id,
        slug: format!("article-{id}"),
        author: id % 100,
        created: id * 7 % ARTICLE_COUNT,
        title: format!("Title {id}"),
        category: u8::from(id % 300 == 1),
        language: u8::from(id % 300 == 2),
        tags: vec![format!("tag {}", id % 50)],
        views: id * 11 % ARTICLE_COUNT,
        likes: id % 13,
        is_draft: id.is_multiple_of(10),
    };
    store.load((0..ARTICLE_COUNT).map(create_article)).await.unwrap();
    store
}

#[tokio::test]
#[rustfmt::skip]
async fn plans_match_the_golden_file() {
    let (u, a, mut plans) = (User::fields(), Article::fields(), String::new());
    let tx = create_store().await.snapshot().await.unwrap();
    let find = |predicate| Article::find().filter(predicate);
    let newest = |query: Select<Article>| query.order_by(a.created().desc()).limit(20);
    macro_rules! explain {
        ($($title:literal: $query:expr $(, $aggregates:expr)?;)*) => {$(
            writeln!(plans, "# {}\n{}\n", $title, explain!($query $(, $aggregates)?).await.unwrap()).unwrap();
        )*};
        ($query:expr) => { tx.explain($query) };
        ($query:expr, $aggregates:expr) => { tx.explain_aggregate($query, $aggregates) };
    }
    explain! {
        "The key": find(a.id().eq(7));
        "A unique value, and a residual filter": find(a.slug().eq("article-7").and(a.likes().gt(1)));
        "A lowercase index needs a recheck": User::find().filter(u.email().eq("7@example.com"));
        "A contradiction": find(a.views().lt(3).and(a.views().gt(5)));
        "An equality prefix and a range": find(a.author().eq(7).and(a.created().ge(2000)));
        "An element of a list": find(a.tags().contains("tag 7"));
        "Two rare values intersect": find(a.tags().contains("tag 1").and(a.category().eq(1)));
        "Skew: the category is rare": find(a.category().eq(1).and(a.language().eq(0)));
        "Skew: the language is rare": find(a.category().eq(0).and(a.language().eq(1)));
        "Skew: the range is narrow": find(a.category().eq(0).and(a.created().range(10..20)));
        "Skew: the range is wide": find(a.category().eq(1).and(a.created().range(10..2900)));
        "A union in key order": find(a.category().eq(1).or(a.language().eq(1)));
        "A union of ranges": find(a.created().range(5..10).or(a.slug().starts_with("article-77")));
        "A disjunction with an unindexed branch": find(a.category().eq(1).or(a.likes().eq(1)));
        "Order from an index, in reverse": newest(Article::find());
        "A feed merges ranges": newest(find(a.author().any_of(0..50)));
        "A rare value is sorted": newest(find(a.category().eq(1)));
        "A common value is filtered in index order": newest(find(a.category().eq(0)));
        "Ties are sorted": Article::find().order_by(a.created().asc()).order_by(a.likes().desc()).limit(20);
        "Top-k with no index": Article::find().order_by(a.likes().desc()).limit(20);
        "An offset skips entries": newest(Article::find()).offset(1000);
        "A covering read": newest(Article::find()).select((a.id(), a.title()));
        "The predicate implies a partial index": find(a.is_draft().eq(false).and(a.views().range(5..10)));
        "The predicate does not imply it": find(a.views().range(5..10));
        "Few targets match": find(a.author().matches(u.city().eq("city 3")));
        "Many targets may match": newest(find(a.author().matches(u.email().ends_with(".com"))));
        "Includes": User::find().filter(Predicate::exists(a.author(), a.likes().eq(1))).limit(5).include_many(a.author());
        "Stored aggregates": Article::find().group_by(a.category()), (Aggregate::count(), a.views().sum());
        "A count reads only entries": find(a.language().eq(1)), Aggregate::count();
        "A maximum reads one entry": Article::find(), a.created().max();
        "Groups from an index": Article::find().group_by(a.author()), a.created().max();
        "Groups from the records": Article::find().group_by(a.likes()), a.views().avg();
    }
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/planner/plans.txt");
    if std::env::var_os("UPDATE_PLANS").is_some() {
        std::fs::write(path, &plans).unwrap();
    }
    for (actual, expected) in plans.split("\n\n").zip(std::fs::read_to_string(path).unwrap().split("\n\n")) {
        assert_eq!(actual, expected);
    }
    assert_eq!(plans, std::fs::read_to_string(path).unwrap());
}
