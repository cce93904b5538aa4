//! Mutated input for the decoders of records, keys, catalogs, jobs and cursors.
//!
//! The mutations are written as raw keys and values, so they have valid checksums. Any error is
//! fine, and any result. A panic, a hang or a large allocation fails the test.

use std::time::Duration;

use cpu_time::ThreadTime;
use fastrand::Rng;
use kv_core::embedded::SimulatedDisk;
use kv_core::tuple::{Element, unpack};
use record_layer::Result;
use record_layer::dynamic::RecordType;
use record_layer::prelude::*;

use crate::support::executor::SimulatedClock;
use crate::support::fixture::{self, Author, Binding, Book, CountedReview, OldBook, Review};
use crate::support::simulated_node::SimulatedNode;
use crate::support::{for_each_seed, get_setting};

/// The fixture is about 10 kB, and using it intact takes well under a megabyte.
const MAX_MEMORY_BYTES: u64 = 4 << 20;

type Rows = Vec<(Vec<u8>, Vec<u8>)>;

fn start_node() -> SimulatedNode {
    SimulatedNode::start(&SimulatedDisk::new(0), &SimulatedClock::default(), 1 << 20, 1).unwrap()
}

fn start_fixture_node() -> SimulatedNode {
    let node = start_node();
    node.block_on(fixture::write(&node.db, 0)).unwrap();
    node
}

/// Runs `test` on `default_count` seeds, and on more until it has had `FUZZ_SECONDS` of a core.
fn run_fuzzer(default_count: u64, test: impl Fn(&mut Rng)) {
    let (seeds, start_time) = (crate::support::get_seeds(default_count), ThreadTime::now());
    let budget = Duration::from_secs(get_setting("FUZZ_SECONDS", 0));
    let more = (seeds.end..).take_while(|_| start_time.elapsed() < budget);
    for_each_seed(seeds.chain(more), |seed| {
        let memory = allocation_counter::measure(|| test(&mut Rng::with_seed(seed))).bytes_max;
        assert!(memory < MAX_MEMORY_BYTES, "{memory} bytes were allocated");
    });
}

fn mutate_bytes(bytes: &mut Vec<u8>, other: &[u8], random: &mut Rng) {
    for _ in 0..random.u8(1..4).min(random.u8(1..4)) {
        let start = random.usize(..=bytes.len());
        let part = |random: &mut Rng, of: &[u8]| {
            let start = random.usize(..=of.len());
            of[start..].iter().copied().take(random.usize(1..24)).collect::<Vec<_>>()
        };
        let old = bytes.get(start).copied().unwrap_or(0);
        let (removed, new) = match random.u8(..12) {
            0..2 => (1, vec![random.u8(..)]),
            2..4 => (1, vec![random.u8(..8)]),
            4 => (1, vec![old.wrapping_add_signed(random.i8(-2..3))]),
            5 => (1, vec![old ^ 1 << random.u8(..8)]),
            // A number as large as each width allows, instead of a small one: CBOR, then bincode.
            6 if random.bool() => {
                let width = random.u8(..4);
                (1, [vec![old & 0xE0 | (24 + width)], vec![0xFF; 1 << width]].concat())
            }
            6..8 => {
                let width = random.u8(..4);
                (1, [vec![251 + width], vec![0xFF; 2 << width]].concat())
            }
            8 => (random.choice([1, 2, 8, usize::MAX]).unwrap(), Vec::new()),
            9 => (random.usize(..24), part(random, other)),
            10 => (8, vec![random.choice([0, 0x7F, 0x80, 0xFF]).unwrap(); 8]),
            // Repeats are how recursion gets deep.
            _ => {
                let unit = bytes[start..].iter().copied().take(random.usize(1..5));
                (0, Vec::from_iter(unit).repeat(random.choice([2, 600, 2000]).unwrap()))
            }
        };
        bytes.splice(start..start.saturating_add(removed).min(bytes.len()), new);
    }
}

/// What a key holds, as `docs/storage-format.md` maps it.
#[derive(PartialEq)]
enum RowKind {
    Catalog,
    JobState,
    Data,
}

fn get_row_kind(key: &[u8]) -> RowKind {
    match unpack::<Vec<Element>>(&key[1..]).as_deref() {
        Ok([Element::Int(0), ..] | [_, Element::Int(0), Element::Int(0)]) => RowKind::Catalog,
        Ok([_, Element::Int(0), ..]) => RowKind::JobState,
        _ => RowKind::Data,
    }
}

fn list_fixture_rows() -> Rows {
    let node = start_fixture_node();
    let all = node.db.raw().read(async |tx| tx.range(b"\xfd", b"\xfe").fetch().await);
    let all = node.block_on(all).unwrap();
    all.iter().map(|(key, value)| (key.to_vec(), value.to_vec())).collect()
}

fn start_node_with_rows(rows: &Rows) -> SimulatedNode {
    let node = start_node();
    let write_rows =
        node.db.raw().write(async |tx| rows.iter().try_for_each(|(k, v)| tx.set(k, v)));
    node.block_on(write_rows).unwrap();
    node
}

/// Mutates the keys or the values of one kind of row in the fixture, and then uses it.
fn fuzz_rows(kind: RowKind, in_key: impl Fn(&mut Rng) -> bool) {
    fuzz_rows_of(list_fixture_rows(), kind, in_key);
}

fn fuzz_rows_of(intact: Rows, kind: RowKind, in_key: impl Fn(&mut Rng) -> bool) {
    // A larger value has more to mutate.
    let targets = (0..intact.len()).filter(|&row| get_row_kind(&intact[row].0) == kind);
    let targets: Vec<_> = targets.flat_map(|row| vec![row; 1 + intact[row].1.len() / 10]).collect();
    run_fuzzer(30, |random| {
        let mut rows = intact.clone();
        for _ in 0..if kind == RowKind::Data { random.u8(1..6) } else { 1 } {
            let [row, other] = [(); 2].map(|()| *random.choice(&targets).unwrap());
            let ((key, value), (other_key, other_value)) = (&mut rows[row], &intact[other]);
            if in_key(random) {
                let mut rest = key.split_off(key.len().min(5));
                mutate_bytes(&mut rest, other_key, random);
                key.extend(rest.into_iter().take(9000));
            } else {
                mutate_bytes(value, other_value, random);
                value.truncate(100_000);
            }
        }
        let node = start_node_with_rows(&rows);
        node.block_on(use_all_features(&node.db));
    });
}

#[test]
fn values() {
    fuzz_rows(RowKind::Data, |_| false);
}

/// One record at a time, never committed, which allows far more iterations than [`values`] does.
#[test]
fn records() {
    let rows = list_fixture_rows();
    let node = start_node_with_rows(&rows);
    let new = node.block_on(fixture::declare_store(&node.db).open()).unwrap();
    let old = node.block_on(node.db.store("library").with::<OldBook>().open()).unwrap();
    let untyped = node.block_on(new.record_type("Book")).unwrap();
    // Records come before the index that covers their titles.
    let books = [1, 2, 4, 6, 7, 11].map(|id| {
        let title = fixture::create_book(id).title;
        (id, rows.iter().find(|(_, value)| find_text(&title, value).is_some()).unwrap())
    });
    run_fuzzer(500, |random| {
        let [(id, (key, value)), (_, (_, other))] = [(); 2].map(|()| random.choice(books).unwrap());
        let (mut value, operation) = (value.clone(), random.u8(..6));
        mutate_bytes(&mut value, other, random);
        node.block_on(async {
            let tx = if operation < 2 { &old } else { &new }.begin().await.unwrap();
            tx.raw().set(key, &value[..value.len().min(100_000)]).unwrap();
            _ = match operation {
                0 => tx.get::<OldBook>(id).await.map(drop),
                1 => tx.put(&fixture::create_old_book(id)).await,
                2 => tx.update::<Book>(id, |book| book.score /= 2).await.map(drop),
                3 => tx.put(&fixture::create_book(id)).await,
                4 => tx.delete::<Book>(id).await.map(drop),
                _ => match untyped.get(&tx, &[id.into()]).await {
                    Ok(record) => untyped.put(&tx, &record.unwrap()).await,
                    Err(error) => Err(error),
                },
            };
        });
    });
}

#[test]
fn keys() {
    fuzz_rows(RowKind::Data, |_| true);
}

#[test]
fn catalogs() {
    fuzz_rows(RowKind::Catalog, |random| random.u8(..50) == 0);
}

#[test]
fn format_1_catalogs() {
    let (copy, runtime) = (crate::format::copy_fixture("format-1"), tokio::runtime::Runtime::new());
    let rows = runtime.unwrap().block_on(async {
        let db = Database::open_read_only(copy.path()).await.unwrap();
        db.raw().read(async |tx| tx.range(b"\xfd", b"\xfe").fetch().await).await.unwrap()
    });
    let rows = rows.iter().map(|(key, value)| (key.to_vec(), value.to_vec()));
    fuzz_rows_of(rows.collect(), RowKind::Catalog, |_| false);
}

#[test]
fn job_states() {
    fuzz_rows(RowKind::JobState, |random| random.u8(..4) == 0);
}

fn find_text(text: &str, bytes: &[u8]) -> Option<usize> {
    bytes.windows(text.len()).position(|part| part == text.as_bytes())
}

/// Calls `edit` with each value that holds `text`, and the offset of the text.
fn assert_corrupt_after(text: &str, edit: impl Fn(&mut Vec<u8>, usize)) {
    let mut rows = list_fixture_rows();
    for (_, value) in &mut rows {
        if let Some(offset) = find_text(text, value) {
            edit(value, offset);
        }
    }
    let node = start_node_with_rows(&rows);
    let jobs = node.block_on(async { node.db.store("library").open().await?.jobs().await });
    assert_eq!(jobs.unwrap_err().kind(), ErrorKind::Corrupt);
}

#[test]
fn a_huge_length_in_a_job_or_a_catalog_is_not_allocated() {
    // A length of 2^62, in bincode and in CBOR.
    let lengths = [
        ("build Review", [253, 0, 0, 0, 0, 0, 0, 0, 0x40]),
        ("by_tags", [0x7B, 0x40, 0, 0, 0, 0, 0, 0, 0]),
    ];
    for (text, length) in lengths {
        assert_corrupt_after(text, |value, offset| _ = value.splice(offset - 1..offset, length));
    }
}

#[test]
fn a_catalog_in_which_two_indexes_share_an_id_is_corrupt() {
    // The id precedes the field name "name" and the length of the index's name.
    assert_corrupt_after("by_tags", |value, offset| value[offset - 7] -= 1);
}

/// Both listings jump past a tuple and all that extend it, which such a key lies beyond.
#[test]
fn a_key_that_is_no_tuple_ends_a_listing() {
    let mut rows = list_fixture_rows();
    for (key, value) in rows.clone() {
        let prefixes = (5..key.len()).filter(|&end| unpack::<Vec<Element>>(&key[1..end]).is_ok());
        rows.extend(prefixes.map(|end| ([&key[..end], b"\xff"].concat(), value.clone())));
    }
    let node = start_node_with_rows(&rows);
    let store = node.block_on(fixture::declare_store(&node.db).open()).unwrap();
    let groups = store.read(async |tx| tx.groups(Book::max_score_by_author().limit(50)).await);
    assert_eq!(node.block_on(groups).unwrap_err().kind(), ErrorKind::Corrupt);
    assert_eq!(node.block_on(store.jobs()).unwrap_err().kind(), ErrorKind::Corrupt);
}

#[test]
fn a_record_as_deep_as_reading_allows_fits_the_stack() {
    let mut rows = list_fixture_rows();
    let (_, book) =
        rows.iter_mut().find(|(_, value)| find_text("Volume 7", value).is_some()).unwrap();
    // A `Part` with one item, which is a variant and a list.
    let part = "\x01\x01I\x01";
    let offset = find_text(part, book).unwrap();
    book.splice(
        offset..offset,
        part.repeat(record_layer::limits::NESTING as usize - 4).into_bytes(),
    );
    let node = start_node_with_rows(&rows);
    let store = node.block_on(fixture::declare_store(&node.db).open()).unwrap();
    let untyped = node.block_on(store.record_type("Book")).unwrap();
    let both = store.read(async |tx| {
        Ok((tx.get::<Book>(7).await?.is_some(), untyped.get(tx, &[7.into()]).await?.is_some()))
    });
    assert_eq!(node.block_on(both).unwrap(), (true, true));
}

fn list_queries() -> [Query<'static, Book, record_layer::query::Bounded>; 7] {
    let tagged = || Book::by_tags().eq("tag\x000");
    [
        Book::all().reverse().boxed(),
        Book::by_tags().boxed(),
        Book::by_edition().boxed(),
        Book::by_binding_score().any_of([Binding::Paper, Binding::Cloth]).boxed(),
        Book::search_title().prefix("v"),
        tagged().and(Book::by_author().eq(1)).boxed(),
        tagged().or(Book::search_title().any_word("tides")).reverse().boxed(),
    ]
}

async fn use_all_features(db: &Database) {
    _ = db.stores().await;
    if let Ok(untyped) = db.store("library").existing().open().await {
        for stored in untyped.record_types().await.unwrap_or_default() {
            _ = untyped.write(async |tx| copy_without_types(tx, &stored).await).await;
        }
        _ = untyped.jobs().await;
        _ = untyped.verify().await;
    }
    let Ok(store) = fixture::declare_store(db).with::<Review>().open().await else { return };
    _ = store.read(async |tx| read_all_indexes(tx).await).await;
    let write_all_types = store.write(async |tx| {
        for id in [1, 4, 6, 11] {
            _ = tx.update::<Book>(id, |book| book.score /= 2).await;
            _ = tx.put(&fixture::create_book(id + 1)).await;
        }
        _ = tx.next_key::<Author>().await;
        _ = tx.append(&Review { book: 1, stamp: Stamp::default(), stars: 1 }).await;
        _ = tx.delete::<Author>(0).await;
        Ok(())
    });
    _ = write_all_types.await;
    _ = fixture::run_discount_job(store.job(fixture::JOB_NAME)).await;
    _ = fixture::declare_store(db).with::<CountedReview>().open().await;
    _ = store.repair().await;
}

async fn copy_without_types(tx: &WriteTx, stored: &RecordType) -> Result<()> {
    for index in stored.indexes()? {
        let query = stored.query(&index.name)?;
        _ = query.totals(tx).await;
        _ = query.page(tx, 1, None).await;
    }
    for record in stored.all().page(tx, 8, None).await?.items.iter().step_by(3) {
        stored.put(tx, record).await?;
    }
    Ok(())
}

async fn read_all_indexes(tx: &ReadTx) -> Result<()> {
    for query in list_queries() {
        if let Ok(first) = tx.page(query.clone(), 2, None).await {
            _ = tx.page(query, 50, first.next.as_ref()).await;
        }
    }
    _ = tx.fetch(Author::by_name()).await;
    _ = tx.fetch(Review::by_stars()).await;
    _ = tx.fetch(Book::covered_by_binding_score()).await;
    _ = tx.rank(Book::rank_by_score(), 3).await;
    _ = tx.at_rank(Book::rank_by_score().reverse(), 3).await;
    _ = tx.groups(Book::sum_score_by_binding()).await;
    _ = tx.groups(Book::max_score_by_author()).await;
    _ = tx.total(Book::sum_edition_price()).await;
    _ = tx.total(Book::min_score()).await;
    tx.total(Book::count_all()).await.map(drop)
}

/// The position that a cursor holds is also what a job stores, so `job_states` mutates that.
#[test]
fn cursors() {
    let node = start_fixture_node();
    let store = node.block_on(fixture::declare_store(&node.db).open()).unwrap();
    let page = |query: usize, cursor: Option<&Cursor>| {
        node.block_on(
            store.read(async |tx| tx.page(list_queries()[query].clone(), 1, cursor).await),
        )
    };
    let cursors = [0, 1, 2, 3, 4, 5, 6].map(|query| page(query, None).unwrap().next.unwrap());
    run_fuzzer(500, |random| {
        let [query, other] = [(); 2].map(|()| random.usize(..cursors.len()));
        let mut text = cursors[query].to_string().into_bytes();
        mutate_bytes(&mut text, cursors[other].to_string().as_bytes(), random);
        let parsed = String::from_utf8_lossy(&text).parse::<Cursor>();
        match parsed.and_then(|cursor| page(query, Some(&cursor)).map(|_| cursor)) {
            Ok(accepted) => assert_eq!(accepted, cursors[query]),
            Err(error) => assert_eq!(error.kind(), ErrorKind::InvalidCursor),
        }
    });
}
