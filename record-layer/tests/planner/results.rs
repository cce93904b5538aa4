//! Every way of reading a query gives the oracle's results.

use fastrand::Rng;
use record_layer::Result;
use record_layer::prelude::*;

use crate::dataset::{Dataset, choose, create_random_store};
use crate::oracle::QueryCase;
use crate::schema::Post;

/// The results of all the pages, with each cursor passed on as text.
pub async fn read_pages<I: Field + Send>(
    tx: &ReadTx,
    query: &Select<Post, I>,
    size: usize,
) -> Result<Vec<I>> {
    let (mut items, mut cursor) = (Vec::new(), None::<Cursor>);
    loop {
        let page = tx.page(query.clone(), size, cursor.as_ref()).await?;
        assert!(page.items.len() <= size);
        items.extend(page.items);
        let Some(next) = page.next else { return Ok(items) };
        cursor = Some(next.to_string().parse()?);
    }
}

/// Checks `fetch`, `first`, `count`, `page` and `stream` for one query.
pub async fn check_reads(
    tx: &ReadTx,
    dataset: &Dataset,
    case: &QueryCase,
    (page_size, seed): (usize, u64),
) -> Result<()> {
    let query = || case.query.clone();
    let plan = format!("seed {seed}\n{}", tx.explain(query()).await?);
    let posts = tx.fetch(query()).await?;
    case.assert_results(dataset, &posts, &format!("fetch, {plan}"));
    assert_eq!(tx.count(query()).await?, posts.len() as u64, "count, {plan}");
    assert_eq!(tx.first(query()).await?.is_some(), !posts.is_empty(), "first, {plan}");
    let paged = read_pages(tx, &case.query, page_size.max(posts.len() / 8)).await?;
    case.assert_results(dataset, &paged, &format!("pages of {page_size}, {plan}"));
    let streamed: Vec<_> = tx.stream(query()).try_collect().await?;
    case.assert_results(dataset, &streamed, &format!("stream, {plan}"));
    Ok(())
}

#[tokio::test]
async fn random_queries_agree_with_filtering_a_vec() {
    for seed in crate::get_seeds(12) {
        let rng = &mut Rng::with_seed(seed);
        let (store, dataset) = create_random_store(rng).await;
        for _ in 0..60 {
            let case = QueryCase::generate(rng).with_random_window(rng);
            let page_size = choose(rng, &[1, 2, 7]);
            let check =
                async |tx: &ReadTx| check_reads(tx, &dataset, &case, (page_size, seed)).await;
            store.read(check).await.unwrap();
        }
    }
}

#[tokio::test]
async fn projections_hold_the_fields_of_the_results() {
    let p = Post::fields();
    for seed in crate::get_seeds(8) {
        let rng = &mut Rng::with_seed(seed);
        let (store, dataset) = create_random_store(rng).await;
        for _ in 0..60 {
            let case = QueryCase::generate(rng).with_total_order().with_random_window(rng);
            let posts = case.compute_results(&dataset);
            // `Debug` also shows the scale of a decimal, which equality ignores.
            macro_rules! check_projection {
                ($fields:expr, $project:expr) => {{
                    let query = case.query.clone().select($fields);
                    let read = async |tx: &ReadTx| {
                        Ok((tx.explain(query.clone()).await?, read_pages(tx, &query, 25).await?))
                    };
                    let (plan, actual) = store.read(read).await.unwrap();
                    let expected = Vec::from_iter(posts.iter().map($project));
                    assert_eq!(
                        format!("{actual:?}"),
                        format!("{expected:?}"),
                        "seed {seed}\n{plan}"
                    );
                }};
            }
            match rng.u8(..6) {
                0 => check_projection!(p.score(), |p| p.score),
                1 => check_projection!((p.number(), p.site()), |p| (p.number, p.site)),
                2 => check_projection!((p.title(), p.price(), p.rating()), |p| {
                    (&p.title, p.price, p.rating)
                }),
                3 => check_projection!((p.slug(), p.status()), |p| (&p.slug, p.status)),
                4 => check_projection!((p.address().zip(), p.address().street()), |p| {
                    let address = p.address.as_ref();
                    (address.map(|a| a.zip), address.and_then(|a| a.street.as_ref()))
                }),
                _ => check_projection!((p.tags(), p.attachment(), p.address()), |p| {
                    (&p.tags, &p.attachment, &p.address)
                }),
            }
        }
    }
}
