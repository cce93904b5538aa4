//! Partial indexes on predicates, against the same predicates as Rust closures.

use std::collections::BTreeMap;

use fastrand::Rng;
use record_layer::prelude::*;
use record_layer::query::Bounded;

use crate::support::{
    assert_fails, assert_verifies, choose_one, delete, dump_rows, fetch, open, put, try_open,
};

#[derive(Field, Clone, Debug, PartialEq)]
enum State {
    Draft,
    Open { since: u32 },
    Closed(String),
}

#[derive(Field, Clone, Debug, PartialEq)]
struct Address {
    zip: u16,
}

macro_rules! declare_member {
    ($name:ident $(, $($indexes:tt)*)?) => {
        #[record(name = "Member" $(, $($indexes)*)?)]
        #[derive(Clone, Debug, PartialEq)]
        struct $name {
            #[key]
            id: u32,
            age: i16,
            score: Option<f64>,
            name: String,
            is_active: bool,
            tags: Vec<String>,
            address: Option<Address>,
            state: Option<State>,
        }
    };
}

declare_member!(Unindexed);
declare_member!(
    Member,
    index(id, when(score != None), name = scored),
    index(id, when(age >= 18 && (name == "ab" || !(score < 0.5))), name = nested),
    index(id, when(-2 < age, age <= 18, is_active = true), name = bounded),
    index(id, when(score <= 0.0 || score > 0.5), name = outliers),
    index(id, when(score != 0.5, !is_active), name = inactive),
    index(id, when(address.is_none() || address.zip >= 2), name = remote),
    index(id, when(age.any_of([-2, 17]), address != None), name = listed),
    index(
        id,
        when(name.starts_with("a") && !name.ends_with("b") || name.contains("\0")),
        name = named
    ),
    index(id, when(tags.contains("a"), !tags.contains("ab"), name > "a"), name = tagged),
    index(id, when(matches!(state, State::Open { .. } | State::Draft)), name = unfinished),
    index(id, when(!matches!(state, State::Closed(_))), name = not_closed),
    index(id, when(age < 0 && age > 0), name = contradictory),
    sum(age, when(age > 0)),
);

type Oracle = fn(&Member) -> bool;

fn list_cases() -> [(Query<'static, Member, Bounded>, Oracle); 12] {
    [
        (Member::scored().boxed(), |m| m.score.is_some()),
        (Member::nested().boxed(), |m| {
            m.age >= 18 && (m.name == "ab" || m.score.is_none_or(|score| score >= 0.5))
        }),
        (Member::bounded().boxed(), |m| (-1..=18).contains(&m.age) && m.is_active),
        (Member::outliers().boxed(), |m| m.score.is_some_and(|score| score <= 0.0 || score > 0.5)),
        (Member::inactive().boxed(), |m| m.score != Some(0.5) && !m.is_active),
        (Member::remote().boxed(), |m| m.address.as_ref().is_none_or(|address| address.zip >= 2)),
        (Member::listed().boxed(), |m| [-2, 17].contains(&m.age) && m.address.is_some()),
        (Member::named().boxed(), |m| {
            m.name.starts_with('a') && !m.name.ends_with('b') || m.name.contains('\0')
        }),
        (Member::tagged().boxed(), |m| {
            m.tags.contains(&"a".into()) && !m.tags.contains(&"ab".into()) && *m.name > *"a"
        }),
        (Member::unfinished().boxed(), |m| {
            matches!(m.state, Some(State::Open { .. } | State::Draft))
        }),
        (Member::not_closed().boxed(), |m| !matches!(m.state, Some(State::Closed(_)))),
        (Member::contradictory().boxed(), |_| false),
    ]
}

fn generate_member(rng: &mut Rng) -> Member {
    let generate_text =
        |rng: &mut Rng| choose_one(rng, &["", "a", "a\0", "ab", "abc", "b"]).to_string();
    let states = [State::Draft, State::Open { since: 1 }, State::Closed("a".into())];
    Member {
        id: rng.u32(..60),
        age: choose_one(rng, &[i16::MIN, -2, -1, 0, 17, 18, 19, 300]),
        score: choose_one(rng, &[None, Some(-1.0), Some(-0.0), Some(0.25), Some(0.5), Some(9.0)]),
        name: generate_text(rng),
        is_active: rng.bool(),
        tags: (0..rng.u8(..3)).map(|_| generate_text(rng)).collect(),
        address: rng.bool().then(|| Address { zip: rng.u16(..4) }),
        state: (rng.u8(..4) > 0).then(|| choose_one(rng, &states)),
    }
}

/// Writes random changes through a client that declares no index.
async fn write_undeclared(store: &Store, model: &mut BTreeMap<u32, Member>, rng: &mut Rng) {
    for _ in 0..80 {
        let member = generate_member(rng);
        let Member { id, age, score, name, is_active, tags, address, state } = member.clone();
        if rng.u8(..5) == 0 {
            assert_eq!(delete::<Unindexed>(store, id).await.unwrap(), model.remove(&id).is_some());
        } else {
            let record = Unindexed { id, age, score, name, is_active, tags, address, state };
            put(store, record).await.unwrap();
            model.insert(id, member);
        }
    }
}

#[tokio::test]
async fn builds_and_undeclaring_writers_index_exactly_the_matching_records() {
    let (db, mut rng, mut model) = (crate::database().await, Rng::with_seed(1), BTreeMap::new());
    let writer = open::<Unindexed>(&db).await;
    for _ in 0..4 {
        write_undeclared(&writer, &mut model, &mut rng).await;
        let store = open::<Member>(&db).await;
        for (case, (query, oracle)) in list_cases().into_iter().enumerate() {
            let expected = Vec::from_iter(model.values().filter(|member| oracle(member)).cloned());
            assert_eq!(fetch(&store, query).await, expected, "case {case}");
        }
        let sum = store.read(async |tx| tx.total(Member::sum_age()).await).await.unwrap();
        assert_eq!(sum, model.values().map(|member| i64::from(member.age.max(0))).sum::<i64>());
        assert_verifies(&store).await;
    }
}

#[tokio::test]
async fn the_planner_uses_an_index_only_if_the_query_implies_its_condition() {
    declare_member!(Adult, index(name, when(age >= 18 && score != None)));
    let store = open::<Adult>(&crate::database().await).await;
    let fields = Adult::fields();
    for (predicate, is_implied) in [
        (fields.age().gt(20).and(fields.score().lt(1.0)), true),
        (fields.age().eq(18).and(fields.score().is_some()), true),
        (fields.age().ge(17).and(fields.score().is_some()), false),
        (fields.age().ge(18).and(fields.score().ne(1.0)), false),
    ] {
        let query = Adult::find().filter(fields.name().eq("a")).filter(predicate);
        let plan = store.read(async |tx| tx.explain(query.clone()).await).await.unwrap();
        assert_eq!(plan.contains("by_name"), is_implied, "{plan}");
    }
}

#[tokio::test]
async fn a_tested_byte_string_cannot_be_widened_to_a_list() {
    #[record(name = "Blob", count(when(data != b"a")))]
    struct Narrow {
        #[key]
        id: u32,
        data: Vec<u8>,
    }
    #[record(name = "Blob")]
    struct Wide {
        #[key]
        id: u32,
        data: Vec<u16>,
    }
    let db = crate::database().await;
    open::<Narrow>(&db).await;
    assert_fails(try_open::<Wide>(&db).await, ErrorKind::SchemaMismatch, &["`data`", "count_all"]);
}

#[tokio::test]
async fn the_deepest_condition_that_compiles_can_be_stored() {
    macro_rules! declare_nested {
        ([] $condition:expr) => {
            declare_member!(Deep, count(when($condition)));
        };
        ([$value:literal $($rest:literal)*] $condition:expr) => {
            declare_nested!([$($rest)*] age == $value || (is_active && $condition));
        };
    }
    declare_nested!([0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15] age == 16);
    let db = crate::database().await;
    open::<Deep>(&db).await;
    let mut rng = Rng::with_seed(0);
    write_undeclared(&open::<Unindexed>(&db).await, &mut BTreeMap::new(), &mut rng).await;
    assert_verifies(&open::<Deep>(&db).await).await;
}

#[tokio::test]
async fn the_stored_conditions_are_described() {
    let db = crate::database().await;
    open::<Member>(&db).await;
    let untyped = db.store("test").open().await.unwrap().record_type("Member").await.unwrap();
    let conditions = untyped.indexes().unwrap().into_iter().map(|index| index.when.join(", "));
    let expected = [
        "score != None",
        r#"age >= 18, name == "ab" || !(score < 0.5)"#,
        "age > -2, age <= 18, is_active = true",
        "score <= 0.0 || score > 0.5",
        "score != 0.5, is_active != true",
        "address == None || address.zip >= 2",
        "age == -2 || age == 17, address != None",
        r#"(name.starts_with("a") && !(name.ends_with("b"))) || name.contains("\0")"#,
        r#"tags.contains("a"), !(tags.contains("ab")), name > "a""#,
        "state == Open || state == Draft",
        "state != Closed",
        "age < 0, age > 0",
        "age > 0",
    ];
    assert_eq!(Vec::from_iter(conditions), expected);
}

#[tokio::test]
async fn equalities_are_the_same_index_in_either_syntax() {
    declare_member!(Assigned, count(when(is_active = true, age = 1, score = None)));
    declare_member!(Compared, count(when(is_active && 1 == age, score.is_none())));
    let db = crate::database().await;
    open::<Assigned>(&db).await;
    let before = dump_rows(&db).await;
    open::<Compared>(&db).await;
    assert_eq!(dump_rows(&db).await, before);
}

#[tokio::test]
async fn the_required_feature_is_listed_while_an_index_needs_it() {
    declare_member!(Adult, count(when(age >= 18), name = adults), count(when(age = 1)));
    let store = open::<Adult>(&crate::database().await).await;
    let is_listed = async || {
        let mut values = dump_rows(store.database()).await.into_values();
        values.any(|value| String::from_utf8_lossy(&value).contains("index_predicate"))
    };
    assert!(is_listed().await);
    store.drop_index("Member", "adults").await.unwrap();
    assert!(!is_listed().await);
    // The dropped definition is remembered, so the same client does not bring it back.
    open::<Adult>(store.database()).await;
    assert!(!is_listed().await);
}

#[tokio::test]
async fn a_partial_unique_index_constrains_only_matching_records() {
    #[record(unique(email, when(deleted_at == None || deleted_at > 100)))]
    struct Account {
        #[key]
        id: u32,
        email: String,
        deleted_at: Option<u32>,
    }
    let store = open::<Account>(&crate::database().await).await;
    let save =
        async |id, deleted_at| put(&store, Account { id, email: "a".into(), deleted_at }).await;
    for (id, deleted_at) in [(1, None), (2, Some(100)), (3, Some(100))] {
        save(id, deleted_at).await.unwrap();
    }
    assert_fails(save(2, Some(101)).await, ErrorKind::UniqueViolation, &["by_email"]);
}

#[tokio::test]
async fn a_condition_survives_compatible_changes_and_keeps_its_fields_from_being_retired() {
    #[record(name = "Item", index(id, when(size < 200), name = small))]
    struct Narrow {
        #[key]
        id: u32,
        size: u8,
    }
    #[record(name = "Item", index(id, when(length < 200), name = small))]
    #[derive(Debug, PartialEq)]
    struct Wide {
        #[field(was = "size")]
        length: Option<i64>,
        #[key]
        id: u32,
    }
    #[record(name = "Item", retired(length))]
    struct Retired {
        #[key]
        id: u32,
    }
    let db = crate::database().await;
    let narrow = open::<Narrow>(&db).await;
    narrow.load([Narrow { id: 1, size: 199 }, Narrow { id: 2, size: 200 }]).await.unwrap();
    let wide = open::<Wide>(&db).await;
    wide.load([Wide { id: 3, length: None }, Wide { id: 4, length: Some(-300) }]).await.unwrap();
    put(&narrow, Narrow { id: 5, size: 0 }).await.unwrap();
    let ids = fetch(&wide, Wide::small()).await.into_iter().map(|item| item.id);
    assert_eq!(Vec::from_iter(ids), [1, 4, 5]);
    assert_eq!(wide.record_type("Item").await.unwrap().indexes().unwrap().len(), 1);
    assert_fails(try_open::<Retired>(&db).await, ErrorKind::SchemaMismatch, &["small"]);
}
