//! A database with every feature in use. The files in `tests/fixtures` are copies of it, so add
//! to it only along with a new format.

use std::collections::BTreeMap;

use jiff::Timestamp;
use record_layer::prelude::*;
use record_layer::{Result, StoreBuilder};
use rust_decimal::Decimal;
use uuid::Uuid;

const BOOK_COUNT: u64 = 12;
/// The books below this were written before their type changed.
const OLD_BOOK_COUNT: u64 = 5;
/// What the unfinished job has processed.
const DISCOUNTED_COUNT: u64 = 4;
pub const JOB_NAME: &str = "discount";

#[record]
#[derive(Debug, PartialEq)]
pub struct Author {
    #[key]
    pub id: u32,
    #[unique(lowercase)]
    pub name: String,
    pub portrait: Vec<u8>,
}

/// An `Author` before its migration.
#[record(name = "Author")]
struct SplitAuthor {
    #[key]
    id: u32,
    name: (String, String),
}

#[derive(Field, Clone, Copy, Debug, PartialEq)]
pub enum Binding {
    Digital,
    #[field(was = "Soft")]
    Paper,
    Cloth,
}

#[derive(Field, Debug, PartialEq)]
pub enum Contents {
    Chapter { pages: u16 },
    Part(String, Vec<Contents>),
}

#[derive(Field, Debug, PartialEq)]
pub struct Edition {
    pub code: Uuid,
    pub printed: Timestamp,
    pub price: Decimal,
    pub weight: f64,
    pub stock: BTreeMap<char, i128>,
    #[field(self_describing)]
    pub extra: serde_json::Value,
}

#[derive(Field)]
pub enum OldBinding {
    Cloth,
    Soft,
}

#[record(name = "Book")]
pub struct OldBook {
    #[key]
    id: u64,
    #[references(Author, cascade)]
    author: u32,
    name: String,
    shelf: String,
    score: i16,
    binding: OldBinding,
    tags: Vec<String>,
    contents: Contents,
}

#[record(
    retired(shelf),
    count,
    sum(score, by(binding)),
    sum(edition.price),
    min(score),
    max(score, by(author)),
    index(binding, desc(score), covering(title)),
    index(edition.printed, when(binding = Binding::Paper), name = paperbacks),
    index(edition.code, edition.price, edition.weight, name = by_edition),
)]
#[derive(Debug, PartialEq)]
pub struct Book {
    #[key]
    pub id: u64,
    #[index(text)]
    #[field(was = "name")]
    pub title: String,
    #[references(Author, cascade)]
    pub author: u32,
    #[index(rank)]
    pub score: i64,
    pub binding: Binding,
    #[index(each)]
    pub tags: Vec<String>,
    pub contents: Contents,
    #[index]
    #[field(default = "en")]
    pub language: String,
    pub edition: Option<Edition>,
}

/// A type that declares the fields of `Review`, with or without indexes whose build is unfinished.
macro_rules! review {
    ($name:ident $(, $($indexes:tt)*)?) => {
        #[record(name = "Review" $(, $($indexes)*)?)]
        pub struct $name {
            #[key]
            pub book: u64,
            #[key]
            pub stamp: Stamp,
            #[index]
            pub stars: u8,
        }
    };
}
review!(Review);
review!(CountedReview, sum(stars, by(book)));

pub fn declare_store(db: &Database) -> StoreBuilder<'static> {
    db.store("library").with::<Author>().with::<Book>()
}

fn create_author(id: u32, portrait_bytes: usize) -> Author {
    let portrait = (0..portrait_bytes).map(|offset| (offset % 251) as u8).collect();
    Author { id, name: format!("Writer {id}"), portrait }
}

pub fn create_book(id: u64) -> Book {
    let is_new = id >= OLD_BOOK_COUNT;
    Book {
        id,
        title: format!("Volume {id}: {}", ["Ærø by night", "Tides"][id as usize % 2]),
        author: id as u32 % 3,
        score: id as i64 * 7 % 12 - 4,
        binding: [Binding::Paper, Binding::Cloth, Binding::Digital]
            [id as usize % (2 + usize::from(is_new))],
        tags: (0..id % 3).map(|tag| format!("tag\0{tag}")).collect(),
        contents: Contents::Part("I".into(), vec![Contents::Chapter { pages: 100 * id as u16 }]),
        language: if is_new { "da" } else { "en" }.into(),
        edition: is_new.then(|| Edition {
            code: Uuid::from_u128(u128::MAX / u128::from(id)),
            printed: Timestamp::UNIX_EPOCH + std::time::Duration::from_hours(id * 9000),
            price: Decimal::new(id as i64 * 125, 2),
            weight: 1.0 / id as f64,
            stock: [('å', i128::MIN), ('b', id.into())].into(),
            extra: serde_json::json!({ "awards": [id, null, "none"] }),
        }),
    }
}

pub fn create_old_book(id: u64) -> OldBook {
    let Book { author, title, score, binding, tags, contents, .. } = create_book(id);
    let binding = if binding == Binding::Paper { OldBinding::Soft } else { OldBinding::Cloth };
    let (shelf, score) = ("top".into(), score as i16);
    OldBook { id, author, name: title, shelf, score, binding, tags, contents }
}

fn apply_discount(book: Book) -> Book {
    Book { score: book.score + 100, ..book }
}

/// Writes the database. Past 100,000 `portrait_bytes`, a record is split over several values.
pub async fn write(db: &Database, portrait_bytes: usize) -> Result<()> {
    db.store("other\0store").with::<Author>().open().await?.load([create_author(7, 0)]).await?;
    let store = db.store("library").with::<SplitAuthor>().open().await?;
    store
        .load((0..2).map(|id| SplitAuthor { id, name: ("Writer".into(), id.to_string()) }))
        .await?;
    let join = |SplitAuthor { id, name }| Author {
        name: format!("{} {}", name.0, name.1),
        ..create_author(id, 0)
    };
    let store = db.store("library").migrate(join).with::<OldBook>().open().await?;
    store
        .write(async |tx| {
            tx.insert(&create_author(tx.next_key::<Author>().await?, portrait_bytes)).await
        })
        .await?;
    store.load((0..OLD_BOOK_COUNT).map(create_old_book)).await?;

    let store = declare_store(db).with::<Review>().open().await?;
    store.load((OLD_BOOK_COUNT..BOOK_COUNT + 1).map(create_book)).await?;
    store.drop_index("Book", "by_language").await?;
    drop(store.watch::<Review>().await?);
    db.compact().await?;

    store.write(async |tx| tx.delete::<Book>(BOOK_COUNT).await).await?;
    for stars in 1..=5 {
        let review = Review { book: 1, stamp: Stamp::default(), stars };
        store.write(async |tx| tx.append(&review).await).await?;
    }
    store.job("idle").for_each(Author::all(), async |_, _| Ok(())).await?;
    let (token, cancel) = cancel_after_first_batch();
    let job = store
        .job(JOB_NAME)
        .chunk_records(DISCOUNTED_COUNT as usize)
        .cancel_on(token)
        .on_progress(cancel);
    assert_eq!(run_discount_job(job).await.unwrap_err().kind(), ErrorKind::Cancelled);
    let (token, cancel) = cancel_after_first_batch();
    let build = declare_store(db).with::<CountedReview>().chunk_records(2).cancel_on(token);
    assert_eq!(build.on_progress(cancel).open().await.unwrap_err().kind(), ErrorKind::Cancelled);
    Ok(())
}

fn cancel_after_first_batch() -> (CancellationToken, impl Fn(record_layer::Progress<'_>)) {
    let token = CancellationToken::new();
    (token.clone(), move |_| token.cancel())
}

pub async fn run_discount_job(job: record_layer::Job<'_>) -> Result<u64> {
    let handler = async |tx: &WriteTx, book: Book| tx.put(&apply_discount(book)).await;
    let unprocessed = Book::by_score().range(..50);
    Ok(job.for_each(unprocessed, handler).await?.processed)
}

/// Reads all that [`write`] wrote, finishes what it left unfinished, and panics on a wrong result.
pub async fn check(db: &Database, portrait_bytes: usize) -> Result<()> {
    assert_eq!(db.stores().await?, ["library", "other\0store"]);
    let other = db.store("other\0store").with::<Author>().open().await?;
    assert_eq!(other.scan(Author::all()).try_collect::<Vec<_>>().await?, [create_author(7, 0)]);

    let store = declare_store(db).with::<Review>().open().await?;
    let authors: Vec<_> = store.scan(Author::all()).try_collect().await?;
    assert!(
        authors == [create_author(0, 0), create_author(1, 0), create_author(2, portrait_bytes)]
    );
    let is_done = |book: &Book| book.score + 4 < DISCOUNTED_COUNT as i64;
    let books = (0..BOOK_COUNT)
        .map(create_book)
        .map(|book| if is_done(&book) { apply_discount(book) } else { book });
    let books: Vec<_> = books.collect();
    store.read(async |tx| check_books(tx, &books).await).await?;
    let jobs = store.jobs().await?.into_iter().map(|job| (job.processed, job.finished));
    assert_eq!(Vec::from_iter(jobs), [(DISCOUNTED_COUNT, false), (3, true), (2, false)]);

    assert_eq!(run_discount_job(store.job(JOB_NAME)).await?, BOOK_COUNT - DISCOUNTED_COUNT);
    let books: Vec<_> = (0..BOOK_COUNT).map(create_book).map(apply_discount).collect();
    store.read(async |tx| check_books(tx, &books).await).await?;
    let store = declare_store(db).with::<CountedReview>().open().await?;
    let review = CountedReview { book: 1, stamp: Stamp::default(), stars: 0 };
    store.write(async |tx| tx.append(&review).await).await?;
    let reviews = store.scan(CountedReview::all()).map_ok(|review| review.stars);
    assert_eq!(reviews.try_collect::<Vec<_>>().await?, [1, 2, 3, 4, 5, 0]);
    let stars = store.read(async |tx| tx.total(CountedReview::sum_stars_by_book().eq(1)).await);
    assert_eq!(stars.await?, 15);
    assert!(store.write(async |tx| tx.next_key::<Author>().await).await? > 2);
    assert_eq!(store.verify().await?.problems, []);
    Ok(())
}

async fn check_books(tx: &ReadTx, books: &[Book]) -> Result<()> {
    let select = |test: fn(&Book) -> bool| books.iter().filter(move |book| test(book));
    let (all, paper) = (select(|_| true), select(|book| book.binding == Binding::Paper));
    for (query, expected) in [
        (Book::all().boxed(), all.clone()),
        (Book::by_author().eq(1).boxed(), select(|book| book.author == 1)),
        (Book::by_tags().eq("tag\x001").boxed(), select(|book| book.tags.len() == 2)),
        (Book::search_title().all_words("ærø").boxed(), select(|book| book.id % 2 == 0)),
        (Book::paperbacks().boxed(), paper.clone()),
        (Book::by_edition().is_none().boxed(), select(|book| book.edition.is_none())),
    ] {
        assert_eq!(Vec::from_iter(&tx.fetch(query).await?), Vec::from_iter(expected));
    }
    assert_eq!(tx.first(Author::by_name().eq("WRITER 1")).await?, Some(create_author(1, 0)));
    let best = paper.clone().max_by_key(|book| book.score).map(|book| (book.title.clone(),));
    assert_eq!(tx.first(Book::covered_by_binding_score().eq(Binding::Paper)).await?, best);

    let score = |book: &Book| book.score;
    let lower = all.clone().filter(|book| book.score < books[3].score).count() as u64;
    assert_eq!(tx.rank(Book::rank_by_score(), 3).await?, Some(lower));
    assert_eq!(tx.total(Book::count_all()).await?, BOOK_COUNT);
    assert_eq!(tx.total(Book::min_score()).await?, all.clone().map(score).min());
    let greatest = select(|book| book.author == 2).map(score).max();
    assert_eq!(tx.total(Book::max_score_by_author().eq(2)).await?, greatest);
    let sum = tx.total(Book::sum_score_by_binding().eq(Binding::Paper)).await?;
    assert_eq!(sum, paper.map(score).sum::<i64>());
    let prices = all.flat_map(|book| &book.edition).map(|edition| edition.price);
    assert_eq!(tx.total(Book::sum_edition_price()).await?, prices.sum::<Decimal>());
    match tx.count(Book::by_language()).await {
        Err(dropped) if dropped.kind() == ErrorKind::IndexNotReady => Ok(()),
        other => other.map(|_| panic!("a dropped index is back")),
    }
}
