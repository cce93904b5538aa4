//! Random queries, run in every way, against filtering and sorting a `Vec`.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::{Bound, RangeBounds};
use std::sync::Arc;

use fastrand::Rng;
use record_layer::field::{Column, OrderedKey};
use record_layer::kv::testing::Fault;
use record_layer::prelude::*;
use record_layer::query::Open;
use record_layer::{Arg, Result};

use crate::support::{choose_one, create_store_with, fetch, fetch_pages, open, wrap_with_faults};

#[record(
    index(name, desc(age)),
    index(desc(lowercase(name)), name = by_name_down),
    index(home.zip),
    index(age, when(status = Status::Open), name = open_by_age),
    index(status, each(tags), age),
    index(desc(each(tags)), name = by_tags_down),
    unique(age, badge),
)]
#[derive(Clone, Debug, PartialEq)]
struct Person {
    #[key]
    team: String,
    #[key]
    id: i32,
    #[index]
    age: i32,
    #[index(lowercase)]
    name: String,
    #[index(desc)]
    nickname: Option<String>,
    #[index(each)]
    tags: Vec<String>,
    #[unique]
    badge: Option<i32>,
    #[unique(each)]
    phones: Vec<i32>,
    #[index]
    status: Status,
    home: Option<Home>,
}

#[derive(Field, Clone, Copy, Debug, PartialEq)]
enum Status {
    Open,
    Held,
    Closed,
}

#[derive(Field, Clone, Debug, PartialEq)]
struct Home {
    street: String,
    zip: Option<i32>,
}

/// Strings that are prefixes of each other, or that the tuple format has to escape.
fn generate_text(rng: &mut Rng) -> String {
    choose_one(rng, &["", "\0", "a", "A", "a\0", "a\0b", "ab", "aB", "b", "é", "É", "\u{10FFFF}"])
        .into()
}

/// Numbers on both sides of each change in the width of their encoding.
fn generate_number(rng: &mut Rng) -> i32 {
    choose_one(rng, &[i32::MIN, -256, -255, -1, 0, 1, 2, 255, 256, i32::MAX])
}

fn generate_serial(rng: &mut Rng) -> i32 {
    rng.i32(-150..150)
}

fn generate_status(rng: &mut Rng) -> Status {
    choose_one(rng, &[Status::Open, Status::Held, Status::Closed])
}

fn make_optional<T>(draw: fn(&mut Rng) -> T) -> impl Fn(&mut Rng) -> Option<T> {
    move |rng| (rng.u8(..4) > 0).then(|| draw(rng))
}

/// Unique values follow from the id, and the team does too, so that no two people share them.
fn generate_person(rng: &mut Rng) -> Person {
    let id = generate_serial(rng);
    Person {
        team: generate_text(&mut Rng::with_seed(id as u64)),
        id,
        age: generate_number(rng),
        name: generate_text(rng),
        nickname: make_optional(generate_text)(rng),
        tags: (0..rng.usize(..4)).map(|_| generate_text(rng)).collect(),
        badge: rng.bool().then_some(-id),
        phones: [id, id + 1000, id].into_iter().filter(|_| rng.bool()).collect(),
        status: generate_status(rng),
        home: rng
            .bool()
            .then(|| Home { street: generate_text(rng), zip: make_optional(generate_number)(rng) }),
    }
}

/// A column's value in the model, ordered as Rust orders it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Value {
    None,
    Number(i32),
    Text(String),
}

trait ToValue {
    fn value(&self) -> Value;
}

impl ToValue for i32 {
    fn value(&self) -> Value {
        Value::Number(*self)
    }
}

impl ToValue for String {
    fn value(&self) -> Value {
        Value::Text(self.clone())
    }
}

impl ToValue for Status {
    fn value(&self) -> Value {
        Value::Number(*self as i32)
    }
}

impl<T: ToValue> ToValue for Option<T> {
    fn value(&self) -> Value {
        self.as_ref().map_or(Value::None, T::value)
    }
}

enum Condition {
    AnyOf(Vec<Value>),
    Range(Bound<Value>, Bound<Value>),
    Prefix(String),
}

impl Condition {
    fn holds(&self, value: &Value) -> bool {
        match self {
            Self::AnyOf(values) => values.contains(value),
            Self::Range(start, end) => {
                *value != Value::None && (start.as_ref(), end.as_ref()).contains(value)
            }
            Self::Prefix(prefix) => matches!(value, Value::Text(text) if text.starts_with(prefix)),
        }
    }
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum SortValue {
    Up(Value),
    Down(Reverse<Value>),
}

type People<C = record_layer::query::Bounded> = Query<'static, Person, C>;

/// Where a person has entries within a query's bounds.
type GetSortValues = Box<dyn Fn(&Person) -> Vec<Vec<SortValue>>>;

type Test = Arc<dyn Fn(&Person) -> bool + Send + Sync>;

/// Draws the conditions of one scan, and applies each to both a query and the model.
struct ScanBuilder<'a> {
    rng: &'a mut Rng,
    conditions: Vec<Condition>,
    lowercase: bool,
}

impl<'a> ScanBuilder<'a> {
    fn new(rng: &'a mut Rng) -> Self {
        Self { rng, conditions: Vec::new(), lowercase: false }
    }

    fn seen(&self, value: &impl ToValue) -> Value {
        match value.value() {
            Value::Text(text) if self.lowercase => Value::Text(text.to_lowercase()),
            value => value,
        }
    }

    fn fix<C: Open, A: Arg<C::Next> + ToValue>(
        &mut self,
        query: People<C>,
        draw: impl Fn(&mut Rng) -> A,
    ) -> People<C::Rest> {
        let count = choose_one(self.rng, &[0, 1, 1, 1, 1, 2, 3, 5, 40]);
        let mut values: Vec<_> = (0..count).map(|_| draw(self.rng)).collect();
        self.conditions.push(Condition::AnyOf(values.iter().map(|v| self.seen(v)).collect()));
        if count == 1 { query.eq(values.remove(0)) } else { query.any_of(values) }
    }

    fn range<C: Open<Next: Column<Value = K>>, K: OrderedKey + ToValue>(
        &mut self,
        query: People<C>,
        draw: fn(&mut Rng) -> K,
    ) -> People {
        let mut bound = || match self.rng.u8(..3) {
            0 => Bound::Included(draw(self.rng)),
            1 => Bound::Excluded(draw(self.rng)),
            _ => Bound::Unbounded,
        };
        let (start, end) = (bound(), bound());
        let seen = |bound: &Bound<K>| bound.as_ref().map(|value| self.seen(value));
        let condition = Condition::Range(seen(&start), seen(&end));
        self.conditions.push(condition);
        query.range((start, end))
    }

    /// Leaves the next column open, fixes it or bounds it.
    fn numbers<C: Open<Next: Column<Value = i32>>, A: Arg<C::Next> + ToValue>(
        &mut self,
        query: People<C>,
        draw: impl Fn(&mut Rng) -> A,
    ) -> People {
        match self.rng.u8(..5) {
            0 => query.boxed(),
            1 | 2 => self.fix(query, draw).boxed(),
            _ => self.range(query, generate_number),
        }
    }

    fn texts<C: Open<Next: Column<Value = String>>, A: Arg<C::Next> + ToValue>(
        &mut self,
        query: People<C>,
        draw: impl Fn(&mut Rng) -> A,
    ) -> People {
        match self.rng.u8(..7) {
            0 => query.boxed(),
            1 | 2 => self.fix(query, draw).boxed(),
            3 | 4 => self.range(query, generate_text),
            _ => {
                let prefix = generate_text(self.rng);
                let Value::Text(seen) = self.seen(&prefix) else { unreachable!() };
                self.conditions.push(Condition::Prefix(seen));
                query.starts_with(prefix)
            }
        }
    }

    /// The model of the scan, given each person's entries and which column, if any, is `desc`.
    fn over(
        self,
        desc: Option<usize>,
        entries: fn(&Person) -> Vec<Vec<Value>>,
    ) -> impl Fn(&Person) -> Vec<Vec<SortValue>> + Send + Sync + use<> {
        let conditions = self.conditions;
        move |person| {
            let place = |(column, value)| match desc == Some(column) {
                true => SortValue::Down(Reverse(value)),
                false => SortValue::Up(value),
            };
            (entries(person).into_iter())
                .filter(|entry| conditions.iter().zip(entry).all(|(test, value)| test.holds(value)))
                .map(|entry| entry.into_iter().enumerate().map(place).collect())
                .collect()
        }
    }
}

type Entries = fn(&Person) -> Vec<Vec<Value>>;

const KEY: Entries = |p| vec![vec![p.team.value(), p.id.value()]];
const AGE: Entries = |p| vec![vec![p.age.value()]];
const NAME: Entries = |p| vec![vec![p.name.to_lowercase().value()]];
const NAME_AGE: Entries = |p| vec![vec![p.name.value(), p.age.value()]];
const NICKNAME: Entries = |p| vec![vec![p.nickname.value()]];
const TAGS: Entries = |p| p.tags.iter().map(|tag| vec![tag.value()]).collect();
const BADGE: Entries = |p| vec![vec![p.badge.value()]];
const AGE_BADGE: Entries = |p| vec![vec![p.age.value(), p.badge.value()]];
const PHONES: Entries = |p| p.phones.iter().map(|phone| vec![phone.value()]).collect();
const STATUS: Entries = |p| vec![vec![p.status.value()]];
const ZIP: Entries = |p| vec![vec![p.home.as_ref().and_then(|home| home.zip).value()]];
const OPEN_AGE: Entries = |p| if p.status == Status::Open { AGE(p) } else { Vec::new() };
const STATUS_TAGS_AGE: Entries =
    |p| p.tags.iter().map(|tag| vec![p.status.value(), tag.value(), p.age.value()]).collect();

fn generate_scan(rng: &mut Rng) -> (People, GetSortValues) {
    let (choice, mut draft) = (rng.u8(..16), ScanBuilder::new(rng));
    draft.lowercase = matches!(choice, 3 | 4);
    let d = &mut draft;
    let (query, desc, entries) = match choice {
        0 => (d.texts(Person::all(), generate_text), None, KEY),
        1 => {
            let teams = d.fix(Person::all(), generate_text);
            (d.numbers(teams, generate_serial), None, KEY)
        }
        2 => (d.numbers(Person::by_age(), generate_number), None, AGE),
        3 => (d.texts(Person::by_name(), generate_text), None, NAME),
        4 => (d.texts(Person::by_name_down(), generate_text), Some(0), NAME),
        5 => {
            let names = d.fix(Person::by_name_age(), generate_text);
            (d.numbers(names, generate_number), Some(1), NAME_AGE)
        }
        6 => (d.texts(Person::by_nickname(), make_optional(generate_text)), Some(0), NICKNAME),
        7 => (d.texts(Person::by_tags(), generate_text), None, TAGS),
        8 => (d.texts(Person::by_tags_down(), generate_text), Some(0), TAGS),
        9 => (d.numbers(Person::by_badge(), make_optional(generate_serial)), None, BADGE),
        10 => {
            let ages = d.fix(Person::by_age_badge(), generate_number);
            (d.numbers(ages, make_optional(generate_serial)), None, AGE_BADGE)
        }
        11 => (d.numbers(Person::by_phones(), generate_serial), None, PHONES),
        12 => (d.numbers(Person::by_home_zip(), make_optional(generate_number)), None, ZIP),
        13 => (d.numbers(Person::open_by_age(), generate_number), None, OPEN_AGE),
        _ => {
            // Variants have no order, so a scan fixes just one.
            let status = generate_status(d.rng);
            d.conditions.push(Condition::AnyOf(vec![status.value()]));
            let query = Person::by_status_tags_age().eq(status);
            if choice == 14 {
                (d.texts(query, generate_text), None, STATUS_TAGS_AGE)
            } else {
                let tags = d.fix(query, generate_text);
                (d.numbers(tags, generate_number), None, STATUS_TAGS_AGE)
            }
        }
    };
    (query, Box::new(draft.over(desc, entries)))
}

fn generate_operand(rng: &mut Rng) -> (People<()>, Test) {
    let (choice, mut draft) = (rng.u8(..10), ScanBuilder::new(rng));
    draft.lowercase = choice == 2;
    let d = &mut draft;
    let (query, entries) = match choice {
        0 => {
            let teams = d.fix(Person::all(), generate_text);
            (d.fix(teams, generate_serial), KEY)
        }
        1 => (d.fix(Person::by_age(), generate_number), AGE),
        2 => (d.fix(Person::by_name(), generate_text), NAME),
        3 => (d.fix(Person::by_nickname(), make_optional(generate_text)), NICKNAME),
        4 => (d.fix(Person::by_tags(), generate_text), TAGS),
        5 => (d.fix(Person::by_badge(), make_optional(generate_serial)), BADGE),
        6 => (d.fix(Person::by_phones(), generate_serial), PHONES),
        7 => (d.fix(Person::open_by_age(), generate_number), OPEN_AGE),
        8 => {
            let ages = d.fix(Person::by_age_badge(), generate_number);
            (d.fix(ages, make_optional(generate_serial)), AGE_BADGE)
        }
        _ => (d.fix(Person::by_status(), generate_status), STATUS),
    };
    let get_sort_values = draft.over(None, entries);
    (query, Arc::new(move |person| !get_sort_values(person).is_empty()))
}

/// A tree of `and` and `or` of this depth at most, with filters at any level.
fn generate_merge(rng: &mut Rng, depth: u32) -> (People<()>, Test) {
    let (query, test): (_, Test) = if depth == 0 {
        generate_operand(rng)
    } else {
        let other_depth = rng.u32(..depth);
        let ((left, a), (right, b)) =
            (generate_merge(rng, depth - 1), generate_merge(rng, other_depth));
        match rng.bool() {
            true => (left.and(right), Arc::new(move |person| a(person) && b(person))),
            false => (left.or(right), Arc::new(move |person| a(person) || b(person))),
        }
    };
    let (is_filtered, divisor) = (rng.u8(..4) == 0, rng.i32(2..5));
    if !is_filtered {
        return (query, test);
    }
    let filter = move |person: &Person| person.id % divisor != 0;
    (query.filter(filter), Arc::new(move |person| test(person) && filter(person)))
}

/// A query, and what it should yield.
struct Case {
    query: People,
    expected: Vec<Person>,
    /// What it should yield when sorted by age.
    sorted: Vec<Person>,
    page_size: usize,
}

impl Case {
    fn new(rng: &mut Rng, people: &BTreeMap<i32, Person>) -> Self {
        let (mut query, get_sort_values): (_, GetSortValues) = if rng.u8(..3) > 0 {
            generate_scan(rng)
        } else {
            let depth = rng.u32(1..4);
            let (query, test) = generate_merge(rng, depth);
            (query.boxed(), Box::new(move |p| Vec::from_iter(test(p).then(Vec::new))))
        };
        let (reverse, is_filtered) = (rng.bool(), rng.u8(..4) == 0);
        let filter = move |person: &Person| !is_filtered || person.id % 3 == 0;
        let mut found: Vec<_> = (people.values().filter(|person| filter(person)))
            .filter_map(|person| {
                let get_sort_values = get_sort_values(person).into_iter();
                let first = if reverse { get_sort_values.max() } else { get_sort_values.min() }?;
                Some(((first, &person.team, person.id), person))
            })
            .collect();
        found.sort_by(|a, b| if reverse { b.0.cmp(&a.0) } else { a.0.cmp(&b.0) });
        let mut expected: Vec<_> = found.into_iter().map(|(_, person)| person.clone()).collect();
        let mut sorted = expected.clone();
        sorted.sort_by_key(|person| person.age);
        if is_filtered {
            query = query.filter(filter);
        }
        if reverse {
            query = query.reverse();
        }
        if rng.u8(..3) == 0 {
            let limit = choose_one(rng, &[0, 1, 2, 7, 20, 130]);
            query = query.limit(limit);
            expected.truncate(limit);
            sorted.truncate(limit);
        }
        let page_size = choose_one(rng, &[1, 2, 7, 50, usize::MAX]).max(expected.len() / 12);
        Self { query, expected, sorted, page_size }
    }

    async fn check(&self, tx: &ReadTx) -> Result<()> {
        let Self { query, expected, .. } = self;
        assert_eq!(&tx.fetch(query.clone()).await?, expected, "fetch {query:?}");
        assert_eq!(tx.first(query.clone()).await?.as_ref(), expected.first(), "first {query:?}");
        assert_eq!(tx.count(query.clone()).await?, expected.len() as u64, "count {query:?}");
        let streamed: Vec<_> = tx.stream(query.clone()).try_collect().await?;
        assert_eq!(&streamed, expected, "stream {query:?}");
        let mut paged = fetch_pages(tx, query, self.page_size).await?;
        paged.retain(|page| !page.is_empty() || !expected.is_empty());
        assert_eq!(paged, Vec::from_iter(expected.chunks(self.page_size)), "pages of {query:?}");
        let sorted = tx.fetch(query.clone().sort_by_key(|person| person.age)).await?;
        assert_eq!(sorted, self.sorted, "sort {query:?}");
        Ok(())
    }
}

async fn populate(db: &Database, rng: &mut Rng) -> (Store, BTreeMap<i32, Person>) {
    let (store, people) =
        (open::<Person>(db).await, Vec::from_iter((0..220).map(|_| generate_person(rng))));
    store.load(&people).await.unwrap();
    (store, people.into_iter().map(|person| (person.id, person)).collect())
}

async fn check_committed(db: &Database, seed: u64, cases: usize) {
    let rng = &mut Rng::with_seed(seed);
    let (store, people) = populate(db, rng).await;
    let mut with_results = 0;
    for _ in 0..cases {
        let case = Case::new(rng, &people);
        store.read(async |tx| case.check(tx).await).await.unwrap();
        let scanned = store.bulk().chunk_records(case.page_size).scan(case.query.clone());
        let scanned: Vec<_> = scanned.try_collect().await.unwrap();
        assert_eq!(scanned, case.expected, "scan {:?}", case.query);
        with_results += usize::from(case.expected.len() > 1);
    }
    assert!(with_results > cases / 3, "only {with_results} queries had results");
}

#[tokio::test]
async fn agree_with_a_vec() {
    check_committed(&crate::database().await, 1, 400).await;
}

#[tokio::test]
async fn agree_when_the_engine_returns_short_batches() {
    let (db, faults) = wrap_with_faults(&crate::database().await, 2);
    faults.set_rate(Fault::ShortBatch, 0.7);
    check_committed(&db, 2, 150).await;
}

#[tokio::test]
async fn see_the_writes_of_their_own_transaction() {
    let rng = &mut Rng::with_seed(3);
    let (db, faults) = wrap_with_faults(&crate::database().await, 3);
    faults.set_rate(Fault::ShortBatch, 0.3);
    let (store, mut people) = populate(&db, rng).await;
    for _ in 0..40 {
        let writes: Vec<_> = (0..15).map(|_| (generate_person(rng), rng.u8(..3) == 0)).collect();
        for (person, is_deleted) in &writes {
            people.remove(&person.id);
            people.extend((!is_deleted).then(|| (person.id, person.clone())));
        }
        let cases: Vec<_> = (0..3).map(|_| Case::new(rng, &people)).collect();
        let write_then_check = async |tx: &WriteTx| {
            for (person, is_deleted) in &writes {
                match is_deleted {
                    true => _ = tx.delete::<Person>((&person.team, person.id)).await?,
                    false => tx.put(person).await?,
                }
            }
            for case in &cases {
                case.check(tx).await?;
            }
            Ok(())
        };
        store.write(write_then_check).await.unwrap();
    }
}

#[tokio::test]
async fn delete_all_removes_what_the_query_yields() {
    let rng = &mut Rng::with_seed(4);
    let (store, people) = populate(&crate::database().await, rng).await;
    let everyone = fetch(&store, Person::all()).await;
    for _ in 0..25 {
        let Case { query, expected, page_size, .. } = Case::new(rng, &people);
        let deleted = store.bulk().chunk_records(page_size).delete_all(query.clone()).await;
        assert_eq!(deleted.unwrap(), expected.len() as u64, "{query:?}");
        let left: Vec<_> = everyone.iter().filter(|p| !expected.contains(p)).cloned().collect();
        assert_eq!(fetch(&store, Person::all()).await, left, "{query:?}");
        store.load(expected).await.unwrap();
    }
}

#[tokio::test]
async fn a_job_handles_what_the_query_yields_in_order() {
    let rng = &mut Rng::with_seed(5);
    let (store, people) = populate(&crate::database().await, rng).await;
    for round in 0..40_u8 {
        let Case { query, expected, page_size, .. } = Case::new(rng, &people);
        let job = store.job(round.to_string()).chunk_records(page_size);
        let log = async |tx: &WriteTx, person: Person| {
            let so_far = tx.raw().get(&[round]).await?.unwrap_or_default();
            Ok(tx.raw().set(&[round], &[&so_far[..], &person.id.to_be_bytes()].concat())?)
        };
        let report = job.for_each(query.clone(), log).await.unwrap();
        let log = store.read(async |tx| Ok(tx.raw().get(&[round]).await?)).await.unwrap();
        let ids: Vec<_> = expected.iter().flat_map(|person| person.id.to_be_bytes()).collect();
        assert_eq!(log.unwrap_or_default(), ids, "{query:?}");
        assert_eq!(report.processed, expected.len() as u64);
    }
}

#[tokio::test]
async fn a_record_comes_once_however_many_lie_between_its_entries() {
    #[record]
    struct Pair {
        #[key]
        id: u32,
        #[index(each)]
        ends: Vec<u32>,
    }
    const RECORDS: u32 = 16_000;
    let pairs = (0..RECORDS).map(|id| Pair { id, ends: vec![id, id + RECORDS] });
    let store = create_store_with(pairs).await;
    let count = store.read(async |tx| tx.count(Pair::by_ends()).await).await.unwrap();
    assert_eq!(count, u64::from(RECORDS));
}

#[tokio::test]
async fn merges_keep_the_order_of_keys_of_any_length() {
    #[record]
    struct Flagged {
        #[key]
        name: String,
        #[index(each)]
        flags: Vec<u32>,
    }
    let mut rng = Rng::with_seed(1);
    let name = |rng: &mut Rng| {
        let ending: String =
            (0..rng.usize(..4)).map(|_| choose_one(rng, &['\0', 'a', 'b'])).collect();
        "a".repeat(rng.usize(24..33)) + &ending
    };
    let flags: BTreeMap<_, _> = (0..300).map(|_| (name(&mut rng), rng.u32(..4))).collect();
    let records = flags.iter().map(|(name, bits)| Flagged {
        name: name.clone(),
        flags: [1, 2].into_iter().filter(|flag| bits & flag != 0).collect(),
    });
    let store = create_store_with(records).await;
    let with = |flag| Flagged::by_flags().eq(flag);
    for (query, least_bits) in [(with(1).and(with(2)).boxed(), 3), (with(1).or(with(2)).boxed(), 1)]
    {
        let matching = flags.iter().filter(|(_, bits)| **bits >= least_bits);
        let mut expected: Vec<_> = matching.map(|(name, _)| name).collect();
        for query in [query.clone(), query.reverse()] {
            let found = store.read(async |tx| fetch_pages(tx, &query, 7).await).await.unwrap();
            assert!(found.iter().flatten().map(|record| &record.name).eq(expected.iter().copied()));
            expected.reverse();
        }
    }
}
