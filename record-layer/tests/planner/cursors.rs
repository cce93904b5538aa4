//! Cursors of planned queries: when they stay valid, and what a wrong one can reach.

use base64::Engine as _;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use fastrand::Rng;
use record_layer::prelude::*;

use crate::dataset::{Dataset, create_random_store};
use crate::oracle::QueryCase;
use crate::schema::{Post, open_indexed, open_with_random_indexes};

async fn read_page(
    store: &Store,
    query: &Select<Post>,
    size: usize,
    cursor: Option<&Cursor>,
) -> record_layer::Result<Page<Post>> {
    store.read(async |tx| tx.page(query.clone(), size, cursor).await).await
}

#[tokio::test]
async fn a_cursor_stays_valid_when_indexes_are_added() {
    for seed in crate::get_seeds(5) {
        let (rng, db) = (&mut Rng::with_seed(seed), crate::create_database().await);
        let (store, dataset) =
            (open_with_random_indexes(&db, 0.2, rng).await, Dataset::generate(rng, 12));
        dataset.load(&store).await;
        let mut first_pages = Vec::new();
        for _ in 0..60 {
            let case = QueryCase::generate(rng).with_random_window(rng);
            let page = read_page(&store, &case.query, rng.usize(1..6), None).await.unwrap();
            first_pages.push((case, page));
        }
        let indexed = open_indexed(&db).await;
        // A client restores no index that was dropped, unless it is asked to.
        for record_type in indexed.record_types().await.unwrap() {
            for index in record_type.indexes().unwrap() {
                indexed.restore_index(record_type.name(), &index.name).await.unwrap();
            }
        }
        indexed.build_indexes().await.unwrap();
        for (case, Page { mut items, mut next }) in first_pages {
            while let Some(cursor) = next {
                let page = read_page(&store, &case.query, 7, Some(&cursor)).await.unwrap();
                items.extend(page.items);
                next = page.next;
            }
            case.assert_results(&dataset, &items, &format!("seed {seed}"));
        }
    }
}

#[tokio::test]
async fn another_query_or_store_rejects_a_cursor() {
    let (p, dataset) = (Post::fields(), Dataset::generate(&mut Rng::with_seed(0), 20));
    let mut stores = Vec::new();
    for _ in 0..2 {
        let db = crate::create_database().await;
        stores.push(open_with_random_indexes(&db, 1.0, &mut Rng::with_seed(0)).await);
        dataset.load(stores.last().unwrap()).await;
    }
    let filter_by = |score| Post::find().filter(p.score().ge(score));
    let queries = [
        Post::find(),
        filter_by(0),
        filter_by(1),
        filter_by(0).filter(p.site().eq(1)),
        filter_by(0).order_by(p.score().asc()),
        filter_by(0).order_by(p.score().desc()),
        filter_by(0).order_by(p.title().desc()),
        filter_by(0).offset(1),
        filter_by(0).limit(30),
    ];
    for (own_index, query) in queries.iter().enumerate() {
        let cursor = read_page(&stores[0], query, 2, None).await.unwrap().next.unwrap();
        for (index, other) in queries.iter().enumerate() {
            let outcome = read_page(&stores[0], other, 2, Some(&cursor)).await;
            let expected = (index != own_index).then_some(ErrorKind::InvalidCursor);
            assert_eq!(outcome.err().map(|error| error.kind()), expected, "{own_index}, {index}");
        }
        let error = read_page(&stores[1], query, 2, Some(&cursor)).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidCursor);
        let named = stores[0].read(async |tx| tx.page(Post::all(), 2, Some(&cursor)).await).await;
        assert_eq!(named.unwrap_err().kind(), ErrorKind::InvalidCursor);
    }
}

#[tokio::test]
async fn an_altered_cursor_is_rejected() {
    for seed in crate::get_seeds(4) {
        let rng = &mut Rng::with_seed(seed);
        let (store, _) = create_random_store(rng).await;
        for _ in 0..40 {
            let query = QueryCase::generate(rng).query;
            let Some(cursor) = read_page(&store, &query, 1, None).await.unwrap().next else {
                continue;
            };
            let original = BASE64_URL_SAFE_NO_PAD.decode(cursor.to_string()).unwrap();
            for _ in 0..10 {
                let (mut bytes, index) = (original.clone(), rng.usize(..original.len()));
                match rng.u8(..3) {
                    0 => bytes[index] ^= rng.u8(1..),
                    1 => bytes.truncate(index),
                    _ => bytes.insert(index, rng.u8(..)),
                }
                let error = match BASE64_URL_SAFE_NO_PAD.encode(bytes).parse::<Cursor>() {
                    Ok(altered) => read_page(&store, &query, 5, Some(&altered)).await.unwrap_err(),
                    Err(error) => error,
                };
                assert_eq!(error.kind(), ErrorKind::InvalidCursor, "seed {seed}: {error}");
            }
        }
    }
}
