//! Planned queries, beside SQLite and beside the same queries with their index named.

use std::fmt::Debug;

use anyhow::{Result, ensure};
use fastrand::Rng;
use record_layer::prelude::*;
use rusqlite::{Connection, Row, params, params_from_iter};

use super::sqlite_comparison::SqliteComparison;
use crate::backends::sqlite::{execute, select};
use crate::bench::{Bench, Sampler, Until};
use crate::dataset;
use crate::report::Metric;
use crate::text;

#[record]
#[derive(Debug, PartialEq)]
struct User {
    #[key]
    id: u32,
    name: String,
    city: String,
}

#[record(index(author, desc(created)))]
#[derive(Debug, PartialEq)]
struct Article {
    #[key]
    id: u32,
    #[unique]
    slug: String,
    #[references(User)]
    author: u32,
    #[index]
    created: i64,
    /// Nine in ten are 0, here and in `language`. Each other value has about 20 articles.
    #[index]
    category: u32,
    #[index]
    language: u32,
    month: u8,
    views: u32,
    title: String,
    summary: String,
}

const SCHEMA: &str = "
    CREATE TABLE users (id INTEGER PRIMARY KEY, name TEXT, city TEXT);
    CREATE TABLE articles (id INTEGER PRIMARY KEY, slug TEXT, author INTEGER, created INTEGER,
        category INTEGER, language INTEGER, month INTEGER, views INTEGER, title TEXT, summary TEXT);
    CREATE UNIQUE INDEX by_slug ON articles (slug);
    CREATE INDEX by_author ON articles (author);
    CREATE INDEX by_author_created ON articles (author, created DESC);
    CREATE INDEX by_created ON articles (created);
    CREATE INDEX by_category ON articles (category);
    CREATE INDEX by_language ON articles (language);";

const FOLLOWED_COUNT: usize = 50;

#[derive(Clone, Copy)]
struct Dataset {
    article_count: u32,
}

impl Dataset {
    fn get_user_count(self) -> u32 {
        self.article_count / 50
    }

    fn choose_user(self, rng: &mut Rng) -> u32 {
        rng.u32(..self.get_user_count())
    }

    fn choose_rare_value(self, rng: &mut Rng) -> u32 {
        rng.u32(1..=self.article_count / 200)
    }

    fn choose_slug(self, rng: &mut Rng) -> String {
        create_slug(rng.u32(..self.article_count))
    }

    fn create_article(self, id: u32) -> Article {
        let rng = &mut Rng::with_seed(id.into());
        let mut choose_skewed = || if rng.u8(..10) == 0 { self.choose_rare_value(rng) } else { 0 };
        let (category, language) = (choose_skewed(), choose_skewed());
        Article {
            id,
            slug: create_slug(id),
            author: self.choose_user(rng),
            // Distinct, and in another order than the keys.
            created: (dataset::create_id(id.into()) >> 20) as i64,
            category,
            language,
            month: rng.u8(1..=12),
            views: rng.u32(..1_000_000),
            title: text::create_text(id.into(), 30),
            summary: text::create_text((!id).into(), 100),
        }
    }
}

fn create_slug(id: u32) -> String {
    format!("{:x}", dataset::create_id(id.into()))
}

fn decode_article(row: &Row<'_>) -> rusqlite::Result<Article> {
    let (id, slug, author, created, category, language, month, views, title, summary) =
        row.try_into()?;
    Ok(Article { id, slug, author, created, category, language, month, views, title, summary })
}

fn decode_user(row: &Row<'_>, first_column: usize) -> rusqlite::Result<User> {
    let (name, city) = (row.get(first_column + 1)?, row.get(first_column + 2)?);
    Ok(User { id: row.get(first_column)?, name, city })
}

pub async fn run(bench: &mut Bench<'_>) -> Result<()> {
    for row_count in bench.get_row_counts(&[10_000, 1_000_000]) {
        let dataset = Dataset { article_count: row_count.try_into()? };
        let pair = load_dataset(bench, dataset).await?;
        compare_with_sqlite(bench, &pair, dataset).await?;
        bench.end_table(format!("Planned queries, {row_count} rows"));
        compare_with_named_indexes(bench, &pair.store, dataset).await?;
        bench.end_table(format!("The cost of planning, {row_count} rows"));
    }
    Ok(())
}

async fn load_dataset(bench: &mut Bench<'_>, dataset: Dataset) -> Result<SqliteComparison> {
    let pair =
        SqliteComparison::with_types(bench, |store| store.with::<User>().with::<Article>(), SCHEMA)
            .await?;
    let create_user = |id: u32| User {
        id,
        name: text::create_word(id.into()),
        city: dataset::create_city((id % 100).into()),
    };
    let users = Vec::from_iter((0..dataset.get_user_count()).map(create_user));
    pair.load(bench, "Load the users", &users, |sqlite, User { id, name, city }| {
        execute(sqlite, "INSERT INTO users VALUES (?, ?, ?)", params![id, name, city])
    })
    .await?;
    let articles = Vec::from_iter((0..dataset.article_count).map(|id| dataset.create_article(id)));
    pair.load(bench, "Load the articles", &articles, |sqlite, article| {
        let Article { id, slug, author, created, category, language, month, views, title, summary } =
            article;
        let values =
            params![id, slug, author, created, category, language, month, views, title, summary];
        execute(sqlite, "INSERT INTO articles VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", values)
    })
    .await?;
    Ok(pair)
}

fn sort_by_id(mut articles: Vec<Article>) -> Vec<Article> {
    articles.sort_unstable_by_key(|article| article.id);
    articles
}

async fn compare_with_sqlite(
    bench: &mut Bench<'_>,
    pair: &SqliteComparison,
    dataset: Dataset,
) -> Result<()> {
    let a = Article::fields();
    // Where one plan suits all values, SQLite is quickest if it keeps the cached one.
    set_stable_plans(&pair.sqlite, true)?;
    pair.compare_reads(
        bench,
        "Point lookup",
        |rng| dataset.choose_slug(rng),
        async |tx, slug| tx.fetch(Article::find().filter(a.slug().eq(slug))).await,
        |sqlite, slug| {
            select(sqlite, "SELECT * FROM articles WHERE slug = ?", [slug], decode_article)
        },
    )
    .await?;

    // The subquery sorts index entries, so that SQLite too reads only 20 rows.
    let sql = format!(
        "SELECT articles.* FROM (SELECT id FROM articles WHERE author IN ({})
         ORDER BY created DESC LIMIT 20) CROSS JOIN articles USING (id)",
        ["?"; FOLLOWED_COUNT].join(", ")
    );
    pair.compare_reads(
        bench,
        "Feed over 50 authors",
        |rng| [(); FOLLOWED_COUNT].map(|()| dataset.choose_user(rng)),
        async |tx, authors| {
            let feed = Article::find().filter(a.author().any_of(authors));
            tx.fetch(feed.order_by(a.created().desc()).limit(20)).await
        },
        |sqlite, authors| select(sqlite, &sql, params_from_iter(authors), decode_article),
    )
    .await?;

    // SQLite needs its histograms here, and so plans again for each pair of values.
    set_stable_plans(&pair.sqlite, false)?;
    let sql = "SELECT * FROM articles WHERE category = ? AND language = ?";
    pair.compare_reads(
        bench,
        "Skewed `and`",
        |rng| {
            let rare_value = dataset.choose_rare_value(rng);
            if rng.bool() { [rare_value, 0] } else { [0, rare_value] }
        },
        async |tx, &[category, language]| {
            let predicate = a.category().eq(category).and(a.language().eq(language));
            tx.fetch(Article::find().filter(predicate)).await.map(sort_by_id)
        },
        |sqlite, &values| select(sqlite, sql, values, decode_article).map(sort_by_id),
    )
    .await?;

    set_stable_plans(&pair.sqlite, true)?;
    let sql = "SELECT * FROM articles WHERE category = ? OR language = ?";
    pair.compare_reads(
        bench,
        "`or` across indexes",
        |rng| [dataset.choose_rare_value(rng), dataset.choose_rare_value(rng)],
        async |tx, &[category, language]| {
            let predicate = a.category().eq(category).or(a.language().eq(language));
            tx.fetch(Article::find().filter(predicate)).await.map(sort_by_id)
        },
        |sqlite, &values| select(sqlite, sql, values, decode_article).map(sort_by_id),
    )
    .await?;

    let sql = "SELECT * FROM articles ORDER BY views DESC, id DESC LIMIT 20";
    pair.compare_reads(
        bench,
        "Top 20 with no index",
        |_| (),
        async |tx, ()| {
            tx.fetch(Article::find().order_by(a.views().desc()).order_by(a.id().desc()).limit(20))
                .await
        },
        |sqlite, ()| select(sqlite, sql, [], decode_article),
    )
    .await?;

    let sql = "SELECT * FROM articles ORDER BY created DESC LIMIT 20 OFFSET ?";
    pair.compare_reads(
        bench,
        "Offset of half the table",
        |rng| dataset.article_count / 2 + rng.u32(..100),
        async |tx, &offset| {
            tx.fetch(Article::find().order_by(a.created().desc()).offset(offset as usize).limit(20))
                .await
        },
        |sqlite, &offset| select(sqlite, sql, [offset], decode_article),
    )
    .await?;

    let sql = "SELECT articles.*, users.* FROM articles CROSS JOIN users ON users.id = author
               WHERE created <= ? ORDER BY created DESC LIMIT 20";
    pair.compare_reads(
        bench,
        "20 with `include`",
        |rng| rng.i64(1 << 40..1 << 43),
        async |tx, &before| {
            let newest =
                Article::find().filter(a.created().le(before)).order_by(a.created().desc());
            tx.fetch(newest.limit(20).include(a.author())).await
        },
        |sqlite, &before| {
            select(sqlite, sql, [before], |row| Ok((decode_article(row)?, decode_user(row, 10)?)))
        },
    )
    .await?;

    pair.compare_reads(
        bench,
        "10 with `include_many` of 5",
        |rng| rng.u32(..dataset.get_user_count() - 10),
        async |tx, &first| {
            let users = User::find().filter(User::fields().id().ge(first)).limit(10);
            let newest = Article::find().order_by(a.created().desc()).limit(5);
            tx.fetch(users.include_many_with(a.author(), newest)).await
        },
        |sqlite, &first| {
            let transaction = sqlite.unchecked_transaction()?;
            let sql = "SELECT * FROM users WHERE id >= ? LIMIT 10";
            let users = select(&transaction, sql, [first], |row| decode_user(row, 0))?;
            let sql = "SELECT * FROM articles WHERE author = ? ORDER BY created DESC LIMIT 5";
            let join = |user: User| {
                select(&transaction, sql, [user.id], decode_article)
                    .map(|articles| (user, articles))
            };
            users.into_iter().map(join).collect()
        },
    )
    .await?;

    let sql = "SELECT month, count(*), sum(views) FROM articles GROUP BY month";
    pair.compare_reads(
        bench,
        "`group_by` with no index",
        |_| (),
        async |tx, ()| {
            tx.aggregate(Article::find().group_by(a.month()), (Aggregate::count(), a.views().sum()))
                .await
        },
        |sqlite, ()| {
            select(sqlite, sql, [], |row| {
                let (month, count, views): (u8, i64, i64) = row.try_into()?;
                Ok((month, (count as u64, views.try_into().expect("the sum is positive"))))
            })
        },
    )
    .await?;

    let sql = "SELECT author, count(*) FROM articles GROUP BY author";
    pair.compare_reads(
        bench,
        "`group_by` on an index",
        |_| (),
        async |tx, ()| tx.aggregate(Article::find().group_by(a.author()), Aggregate::count()).await,
        |sqlite, ()| select(sqlite, sql, [], |row| Ok((row.get(0)?, row.get::<_, i64>(1)? as u64))),
    )
    .await
}

/// Whether SQLite keeps a statement's plan whatever values are bound to it.
fn set_stable_plans(sqlite: &Connection, is_stable: bool) -> Result<()> {
    sqlite.set_db_config(rusqlite::config::DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, is_stable)?;
    Ok(())
}

async fn compare_with_named_indexes(
    bench: &mut Bench<'_>,
    store: &Store,
    dataset: Dataset,
) -> Result<()> {
    let a = Article::fields();
    compare_interfaces(
        (bench, store),
        "Planning a point lookup",
        |rng| dataset.choose_slug(rng),
        async |tx, slug| tx.fetch(Article::find().filter(a.slug().eq(slug))).await,
        async |tx, slug| tx.fetch(Article::by_slug().eq(slug)).await,
    )
    .await?;
    for limit in [1, 20] {
        compare_interfaces(
            (bench, store),
            &format!("Planning an author's newest {limit}"),
            |rng| dataset.choose_user(rng),
            async |tx, &author| {
                let articles = Article::find().filter(a.author().eq(author));
                tx.fetch(articles.order_by(a.created().desc()).limit(limit)).await
            },
            async |tx, &author| {
                tx.fetch(Article::by_author_created().eq(author).limit(limit)).await
            },
        )
        .await?;
    }
    compare_interfaces(
        (bench, store),
        "Planning 100 in a range",
        |rng| rng.i64(0..1 << 42),
        async |tx, &from| {
            let articles = Article::find().filter(a.created().ge(from));
            tx.fetch(articles.order_by(a.created().asc()).limit(100)).await
        },
        async |tx, &from| tx.fetch(Article::by_created().range(from..).limit(100)).await,
    )
    .await?;
    compare_interfaces(
        (bench, store),
        "Planning an `or`",
        |rng| [dataset.choose_rare_value(rng), dataset.choose_rare_value(rng)],
        async |tx, &[category, language]| {
            let predicate = a.category().eq(category).or(a.language().eq(language));
            tx.fetch(Article::find().filter(predicate)).await
        },
        async |tx, &[category, language]| {
            tx.fetch(Article::by_category().eq(category).or(Article::by_language().eq(language)))
                .await
        },
    )
    .await
}

/// The rates of one read as a planned query and with its index named.
async fn compare_interfaces<A, T: PartialEq + Debug>(
    (bench, store): (&mut Bench<'_>, &Store),
    name: &str,
    choose_argument: impl Fn(&mut Rng) -> A,
    planned: impl AsyncFn(&ReadTx, &A) -> record_layer::Result<T>,
    named: impl AsyncFn(&ReadTx, &A) -> record_layer::Result<T>,
) -> Result<()> {
    let run = async |interface: usize, argument: &A| match interface {
        0 => store.read(async |tx| planned(tx, argument).await).await,
        _ => store.read(async |tx| named(tx, argument).await).await,
    };
    let argument = choose_argument(&mut Rng::with_seed(0));
    ensure!(run(0, &argument).await? == run(1, &argument).await?, "{name}: the results differ");
    let sample = async |interface, sampler: Sampler| {
        let read = async |rng: &mut Rng| Ok(run(interface, &choose_argument(rng)).await?);
        Ok(vec![sampler.measure_rate(read).await?])
    };
    let metric = Metric::rate(name).target(1.0 / 1.2);
    bench.compare(&[metric], Until::Time, &["record-layer", "Index named"], sample).await
}
