//! Limits, pages and cursors at their edges.

use record_layer::kv::testing::{Fault, RoundTrips};
use record_layer::prelude::*;
use record_layer::{Result, limits};

use crate::support::{
    assert_fails, create_store_with, delete, follow_cursors, open, put, wrap_with_faults,
};

#[record(index(shelf, size))]
#[derive(Clone, Debug, Default, PartialEq)]
struct Item {
    #[key]
    id: u32,
    #[index]
    shelf: u8,
    #[index]
    size: u32,
    #[index(each)]
    tags: Vec<String>,
    body: Vec<u8>,
}

fn create_item(id: u32) -> Item {
    Item { id, shelf: (id % 4) as u8, size: id, ..Item::default() }
}

fn create_tagged_item(id: u32, tags: &[&str]) -> Item {
    Item { tags: tags.iter().map(|&tag| tag.into()).collect(), ..create_item(id) }
}

fn list_ids(items: &[Item]) -> Vec<u32> {
    items.iter().map(|item| item.id).collect()
}

async fn list_page_ids<C>(store: &Store, query: Query<'_, Item, C>, size: usize) -> Vec<Vec<u32>> {
    // A transaction for each page, since only a page is sure to fit in one.
    let pages = follow_cursors(size, async |cursor| {
        store.read(async |tx| tx.page(query.clone(), size, cursor).await).await
    });
    pages.await.unwrap().iter().map(|page| list_ids(page)).collect()
}

async fn read_page<C>(
    store: &Store,
    query: Query<'_, Item, C>,
    cursor: Option<&Cursor>,
) -> Result<Page<Item>> {
    store.read(async |tx| tx.page(query.clone(), 3, cursor).await).await
}

#[tokio::test]
async fn bounds_take_all_the_ties_at_their_ends_or_none() {
    let store = create_store_with((0..12).map(create_item)).await;
    assert_eq!(list_page_ids(&store, Item::by_shelf().range(1..=1), 2).await, [&[1, 5][..], &[9]]);
    assert_eq!(
        list_page_ids(&store, Item::by_shelf().range(..3), 9).await,
        [[0, 4, 8, 1, 5, 9, 2, 6, 10]]
    );
    let (low, high) = (1, 2);
    assert_eq!(list_page_ids(&store, Item::by_shelf().range(high..low), 9).await, [[]]);
}

#[tokio::test]
async fn a_short_batch_does_not_shorten_the_results() {
    let (db, faults) =
        wrap_with_faults(create_store_with((0..60).map(create_item)).await.database(), 1);
    faults.set_rate(Fault::ShortBatch, 1.0);
    let found = list_page_ids(&open::<Item>(&db).await, Item::by_size().limit(50), 50).await;
    assert_eq!(found, [Vec::from_iter(0..50)]);
}

#[tokio::test]
async fn a_limit_counts_whole_records_however_large() {
    let items =
        Vec::from_iter((0..5).map(|id| Item { body: vec![id as u8; 250_000], ..create_item(id) }));
    let store = create_store_with(items.clone()).await;
    for query in [Item::all().boxed(), Item::by_size().boxed()] {
        let found = store.read(async |tx| tx.fetch(query.clone().limit(3)).await).await.unwrap();
        assert!(found == items[..3]);
        assert_eq!(list_page_ids(&store, query.reverse().limit(3), 2).await, [&[4, 3][..], &[2]]);
    }
}

#[tokio::test]
async fn a_record_with_several_entries_comes_once() {
    let items = [
        create_tagged_item(0, &["apple", "apricot"]),
        create_tagged_item(1, &["apply"]),
        create_tagged_item(2, &["a", "apt"]),
    ];
    let store = create_store_with(items).await;
    assert_eq!(list_page_ids(&store, Item::by_tags().starts_with("ap"), 1).await, [[0], [1], [2]]);
    let backward = Item::by_tags().starts_with("ap").reverse();
    assert_eq!(list_page_ids(&store, backward, 1).await, [[2], [0], [1]]);
}

#[tokio::test]
async fn an_intersection_resumes_where_it_stopped() {
    let tags = [&["a", "b"][..], &["a"], &["a"], &["a", "b"], &[], &["b"]];
    let store = create_store_with((0..6).map(|id| create_tagged_item(id, tags[id as usize]))).await;
    let both = Item::by_tags().eq("a").and(Item::by_tags().eq("b"));
    assert_eq!(list_page_ids(&store, both, 1).await, [[0], [3]]);
}

#[tokio::test]
async fn a_rare_value_with_a_common_one_skips_ahead() {
    let tags = |id| if id % 1000 == 999 { &["common", "rare"][..] } else { &["common"] };
    let store = create_store_with((0..3000).map(|id| create_tagged_item(id, tags(id)))).await;
    // With three rows to a batch, the round trips count the entries that are read.
    let (db, faults) = wrap_with_faults(store.database(), 1);
    faults.set_rate(Fault::ShortBatch, 1.0);
    let (raw, trips) = RoundTrips::wrap(db.raw());
    let store = open::<Item>(&Database::from_raw(raw)).await;
    let both = Item::by_tags().eq("common").and(Item::by_tags().eq("rare"));
    assert_eq!(list_page_ids(&store, both, 10).await, [[999, 1999, 2999]]);
    assert!(trips.take().reads < 20);
}

#[tokio::test]
async fn merges_of_values_of_any_rarity_agree_with_filtering() {
    const TAGS: [(&str, f64); 5] = [("a", 0.9), ("b", 0.5), ("c", 0.1), ("d", 0.03), ("e", 0.01)];
    let mut rng = fastrand::Rng::with_seed(1);
    let items = Vec::from_iter((0..3000).map(|id| {
        // In every third stretch the rare tags are the common ones.
        let has = |&(_, share): &(_, f64)| (rng.f64() < share) != (id / 300 % 3 == 2);
        create_tagged_item(id, &Vec::from_iter(TAGS.into_iter().filter(has).map(|(tag, _)| tag)))
    }));
    let store = create_store_with(items.clone()).await;
    let with = |tag| Item::by_tags().eq(tag);
    for _ in 0..60 {
        let [x, y, z] = [(); _].map(|()| rng.choice(TAGS).unwrap().0);
        let (mut query, matches): (_, fn([bool; 4]) -> bool) = match rng.u8(..4) {
            0 => (with(x).and(with(y)).boxed(), |[x, y, ..]| x && y),
            1 => (with(x).and(with(y)).and(with(z)).boxed(), |[x, y, z, _]| x && y && z),
            2 => (with(x).and(with(y).or(with(z))).boxed(), |[x, y, z, _]| x && (y || z)),
            _ => {
                let odd = with(x).and(with(y)).filter(|item| item.id % 2 == 1);
                (odd.or(with(z)).boxed(), |[x, y, z, odd]| x && y && odd || z)
            }
        };
        let mut expected = Vec::from_iter(items.iter().filter_map(|item| {
            let [x, y, z] = [x, y, z].map(|tag| item.tags.iter().any(|own| own == tag));
            matches([x, y, z, item.id % 2 == 1]).then_some(item.id)
        }));
        if rng.bool() {
            query = query.reverse();
            expected.reverse();
        }
        assert_eq!(list_page_ids(&store, query, rng.usize(50..2000)).await.concat(), expected);
    }
}

#[tokio::test]
async fn an_and_conflicts_with_every_record_that_comes_to_match() {
    let tags = |id| if id % 20 == 0 { &["rare"][..] } else { &["common"] };
    let store = create_store_with((0..1000).map(|id| create_tagged_item(id, tags(id)))).await;
    for id in (0..1000).step_by(70) {
        let mut tx = store.begin().await.unwrap();
        let both = Item::by_tags().eq("common").and(Item::by_tags().eq("rare"));
        assert_eq!(tx.count(both).await.unwrap(), 0);
        tx.put(&create_item(5000)).await.unwrap();
        put(&store, create_tagged_item(id, &["common", "rare"])).await.unwrap();
        assert_fails(tx.commit().await, ErrorKind::Conflict, &[]);
        put(&store, create_tagged_item(id, tags(id))).await.unwrap();
    }
}

#[tokio::test]
async fn a_page_that_runs_out_of_budget_is_short_and_continues() {
    // Each value of `any_of` is a key to look up, and a page looks up only so many.
    let store = create_store_with([0, 59_999].map(create_item)).await;
    let sparse = Item::all().any_of(0..60_000);
    for (query, expected) in [(sparse.clone(), [0, 59_999]), (sparse.reverse(), [59_999, 0])] {
        // A slow engine ends pages sooner still.
        let pages = list_page_ids(&store, query, 5).await;
        assert_eq!((pages[0].len(), pages.concat()), (1, expected.into()));
    }

    let store =
        create_store_with((0..20).map(|id| Item { body: vec![0; 1 << 20], ..create_item(id) }))
            .await;
    let last = Item::all().filter(|item| item.id == 19);
    let pages = list_page_ids(&store, last, 5).await;
    assert_eq!((pages[0].len(), pages.concat()), (0, vec![19]));
}

#[tokio::test]
async fn a_merge_that_is_wider_than_its_budget_still_progresses() {
    let store = create_store_with([1, 4999].map(create_item)).await;
    let wide = Item::by_size().any_of(0..5000).or(Item::all().eq(1));
    let found = store.bulk().chunk_records(1).scan(wide).try_collect::<Vec<_>>();
    let found = tokio::time::timeout(std::time::Duration::from_secs(60), found).await;
    assert_eq!(list_ids(&found.expect("it should end").unwrap()), [1, 4999]);
}

#[tokio::test]
async fn a_cursor_outlives_writes_around_it() {
    let store = create_store_with([0, 2, 4, 6, 8].map(create_item)).await;
    let cursor = read_page(&store, Item::by_size(), None).await.unwrap().next;
    delete::<Item>(&store, 4).await.unwrap();
    put(&store, create_item(3)).await.unwrap();
    put(&store, create_item(5)).await.unwrap();
    let reopened = open::<Item>(store.database()).await;
    let rest = read_page(&reopened, Item::by_size(), cursor.as_ref()).await.unwrap();
    assert_eq!((list_ids(&rest.items), rest.next), (vec![5, 6, 8], None));
}

#[tokio::test]
async fn a_cursor_never_reaches_outside_the_bounds() {
    let store = create_store_with((0..30).map(create_item)).await;
    for (from, forward, backward) in
        [(2, &[10, 11, 12][..], &[][..]), (14, &[17, 18, 19], &[11, 10]), (25, &[], &[19, 18, 17])]
    {
        let cursor = read_page(&store, Item::by_size().range(from..), None).await.unwrap().next;
        let found =
            read_page(&store, Item::by_size().range(10..20), cursor.as_ref()).await.unwrap();
        assert_eq!(list_ids(&found.items), forward);
        let down = Item::by_size().reverse();
        let cursor =
            read_page(&store, down.clone().range(..=from.max(3)), None).await.unwrap().next;
        let found = read_page(&store, down.range(10..20), cursor.as_ref()).await.unwrap();
        assert_eq!(list_ids(&found.items), backward);
    }
}

#[tokio::test]
async fn a_cursor_is_rejected_by_any_other_query_or_store() {
    let store = create_store_with((0..40).map(create_item)).await;
    let (shelf, sizes) = (|n| Item::by_shelf().eq(n), Item::by_size().any_of(0..40));
    let queries = [
        Item::all().boxed(),
        Item::by_size().boxed(),
        Item::by_size().reverse().boxed(),
        Item::by_shelf_size().eq(1).boxed(),
        Item::by_shelf_size().any_of([1, 2]).boxed(),
        shelf(1).boxed(),
        shelf(2).boxed(),
        shelf(1).and(sizes.clone()).boxed(),
        shelf(1).or(sizes).boxed(),
    ];
    let other = store.database().store("other").with::<Item>().open().await.unwrap();
    let mut cursors = Vec::new();
    for (own, query) in queries.iter().enumerate() {
        let cursor = read_page(&store, query.clone(), None).await.unwrap().next.unwrap();
        for (position, query) in queries.iter().enumerate() {
            let refusal = read_page(&store, query.clone(), Some(&cursor)).await.err();
            let expected = (position != own).then_some(ErrorKind::InvalidCursor);
            assert_eq!(refusal.map(|error| error.kind()), expected, "{query:?}");
        }
        let foreign = read_page(&other, query.clone(), Some(&cursor)).await;
        assert_fails(foreign, ErrorKind::InvalidCursor, &["another store", "Item"]);
        cursors.push(cursor);
    }
    store.database().drop_store("test").await.unwrap();
    let namesake = open::<Item>(store.database()).await;
    assert_fails(
        read_page(&namesake, Item::all(), cursors.first()).await,
        ErrorKind::InvalidCursor,
        &[],
    );
}

#[tokio::test]
async fn a_corrupt_cursor_is_rejected() {
    let store = create_store_with((0..9).map(create_item)).await;
    let text = read_page(&store, Item::by_size(), None).await.unwrap().next.unwrap().to_string();
    assert!(text.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c)), "{text}");
    let mut forgeries = vec![format!("{text}AAAA"), "é".repeat(20), "A".repeat(100_000)];
    for place in 0..text.len() {
        let other = if text[place..].starts_with('A') { 'Q' } else { 'A' };
        forgeries.push(format!("{}{other}{}", &text[..place], &text[place + 1..]));
        forgeries.push(text[..place].into());
    }
    for forgery in forgeries {
        let outcome = async { read_page(&store, Item::by_size(), Some(&forgery.parse()?)).await };
        assert_fails(outcome.await, ErrorKind::InvalidCursor, &["cursor"]);
    }
}

#[tokio::test]
async fn a_query_that_cannot_be_run_says_why() {
    let store = create_store_with((0..9).map(create_item)).await;
    let (tx, shelf) = (store.begin().await.unwrap(), || Item::by_shelf().eq(1));
    assert_fails(tx.page(Item::all(), 0, None).await, ErrorKind::InvalidInput, &["size"]);
    let limited = shelf().limit(1).or(shelf());
    assert_fails(tx.count(limited).await, ErrorKind::InvalidInput, &["`limit`"]);
    assert_fails(tx.count(Item::all().any_of(0..)).await, ErrorKind::TooLarge, &["100000"]);
    let product = Item::by_shelf_size().any_of(0..200).any_of(0..1000);
    assert_fails(tx.count(product).await, ErrorKind::TooLarge, &["combinations"]);
    let nested = |pairs| (0..pairs).fold(shelf(), |inner, _| inner.and(shelf()).or(shelf()));
    assert_eq!(tx.count(nested(limits::QUERY_NESTING / 2)).await.unwrap(), 2);
    assert_fails(tx.count(nested(10_000)).await, ErrorKind::TooLarge, &["nested"]);
}

#[tokio::test]
async fn values_too_long_to_be_stored_match_nothing() {
    let store =
        create_store_with([create_tagged_item(0, &["a"]), create_tagged_item(1, &["z"])]).await;
    let long = "m".repeat(2 * limits::KEY_BYTES);
    assert_eq!(list_page_ids(&store, Item::by_tags().eq(&long), 5).await, [[]]);
    assert_eq!(list_page_ids(&store, Item::by_tags().starts_with(&long), 5).await, [[]]);
    assert_eq!(list_page_ids(&store, Item::by_tags().range(&long..), 5).await, [[1]]);
    assert_eq!(
        list_page_ids(&store, Item::by_tags().eq(&long).or(Item::all().eq(0)), 5).await,
        [[0]]
    );
}

#[test]
fn explain_names_indexes_and_bounds() {
    let either = Item::by_tags().any_of(["a", "b"]).or(Item::by_shelf().eq(1).filter(|_| true));
    assert_eq!(
        either.and(Item::all().eq(7)).limit(2).explain(),
        r#"((Item::by_tags [tags in ("a", "b")] or Item::by_shelf [shelf = 1, filtered]) and Item::all [id = 7]), limit 2"#
    );
    let bounded = Item::by_shelf_size().eq(1).range(2..=5).reverse();
    assert_eq!(bounded.explain(), "Item::by_shelf_size [shelf = 1, size >= 2, size <= 5], reverse");
}
