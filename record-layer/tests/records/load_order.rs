//! `load` with records that depend on later ones gives one result at every batch size.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use record_layer::dynamic::{Checked, Value};
use record_layer::kv::testing::Fault;
use record_layer::prelude::*;
use record_layer::{Error, Result};

use crate::support::{
    assert_fails, assert_verifies, cancel_after_records, create_store_with, fetch_all, open,
    wrap_with_faults, wrap_with_latency,
};

#[record(count)]
#[derive(Clone, Debug, Default, PartialEq)]
struct Node {
    #[key]
    id: u32,
    #[unique]
    code: Option<u32>,
    #[references(Self)]
    next: Option<u32>,
    payload: Vec<u8>,
}

fn create_node(id: u32, code: Option<u32>, next: Option<u32>) -> Node {
    Node { id, code, next, payload: Vec::new() }
}

/// Nodes with sequential codes, of which 30 exceed one transaction.
fn create_large_nodes(first_code: u32) -> Vec<Node> {
    let create = |id| Node {
        payload: vec![first_code as u8; 400_000],
        ..create_node(id, Some((first_code + id) % 30), None)
    };
    (0..30).map(create).collect()
}

/// The records after `input` is put over `stored`, if they satisfy both constraints.
fn apply_to_model(stored: &[Node], input: &[Node]) -> Option<Vec<Node>> {
    let nodes: BTreeMap<_, _> = stored.iter().chain(input).map(|node| (node.id, node)).collect();
    let mut codes = BTreeSet::new();
    let is_valid = nodes.values().all(|node| {
        node.code.is_none_or(|code| codes.insert(code))
            && node.next.is_none_or(|next| nodes.contains_key(&next))
    });
    is_valid.then(|| nodes.into_values().cloned().collect())
}

/// Stored nodes, and an input that permutes their codes and adds nodes, with up to two defects.
fn generate_case(rng: &mut Rng, repeats_keys: bool) -> (Vec<Node>, Vec<Node>) {
    let stored = Vec::from_iter((0..rng.u32(..16)).map(|id| create_node(id, Some(id), None)));
    let (mut input, mut first_id) = (Vec::new(), 0);
    // Each group depends only on itself and on earlier groups, so that some prefixes are valid.
    while first_id < 24 {
        let ids = first_id..first_id + rng.u32(1..12);
        let mut codes = Vec::from_iter(ids.clone());
        rng.shuffle(&mut codes);
        for (id, code) in ids.clone().zip(codes) {
            let (code, next) = (Some(code), rng.bool().then(|| rng.u32(..ids.end)));
            input.push(create_node(id, code.filter(|_| rng.u8(..8) > 0), next));
        }
        first_id = ids.end;
    }
    for _ in 0..rng.usize(..3) {
        let id = if repeats_keys { rng.u32(..first_id) } else { 100 + input.len() as u32 };
        let node = create_node(id, Some(rng.u32(..50)), Some(rng.u32(..50)));
        input.insert(rng.usize(..=input.len()), node);
    }
    (stored, input)
}

async fn check_import(store: &Store, input: &[Node], memory_bytes: usize) -> Checked {
    let record_type = store.record_type("Node").await.unwrap();
    let mut check = record_type.check_load(true, memory_bytes).await.unwrap();
    for (number, node) in (0..).zip(input) {
        let convert = |value: Option<u32>| value.map_or(Value::None, Value::from);
        let record = Value::from_fields([
            ("id", node.id.into()),
            ("code", convert(node.code)),
            ("next", convert(node.next)),
            ("payload", node.payload.clone().into()),
        ]);
        check.add(number, &record_type.encode(&record).unwrap()).await.unwrap();
    }
    check.finish().await.unwrap()
}

#[tokio::test]
async fn load_stores_the_longest_valid_prefix_at_every_batch_size() {
    let mut failure_count = 0;
    for seed in 0..40 {
        let (stored, input) = generate_case(&mut Rng::with_seed(seed), seed % 2 == 0);
        let (prefix_length, expected) = (0..=input.len())
            .rev()
            .find_map(|length| Some((length, apply_to_model(&stored, &input[..length])?)))
            .unwrap();
        let is_valid = prefix_length == input.len();
        let mut messages = BTreeSet::new();
        for batch_size in [1, 3, 8, 100] {
            let (db, faults) = wrap_with_faults(&wrap_with_latency(&crate::database().await), seed);
            let store = open::<Node>(&db).await;
            store.load(&stored).await.unwrap();
            faults.set_rate(Fault::LostReply, 0.03);
            faults.set_rate(Fault::Conflict, 0.03);
            let result = store.bulk().chunk_records(batch_size).load(&input).await;
            messages.insert(format!("{result:?}"));
            let count = prefix_length as u64;
            let expected_result = if is_valid { Ok(count) } else { Err(Some(count)) };
            assert_eq!(result.map_err(|error| error.committed()), expected_result, "seed {seed}");
            assert_eq!(fetch_all::<Node>(&store).await, expected, "seed {seed}");
            assert_verifies(&store).await;
        }
        assert_eq!(messages.len(), 1, "seed {seed}: {messages:?}");
        failure_count += u32::from(!is_valid);
    }
    assert!((8..32).contains(&failure_count), "{failure_count}");
}

#[tokio::test]
async fn check_load_accepts_exactly_what_load_accepts() {
    for seed in 0..40 {
        let (stored, input) = generate_case(&mut Rng::with_seed(seed), false);
        let is_valid = apply_to_model(&stored, &input).is_some();
        let report =
            check_import(&create_store_with(stored).await, &input, seed as usize % 2 * 99_999)
                .await;
        assert_eq!(report.objection_count == 0, is_valid, "seed {seed}: {report:?}");
    }
}

#[tokio::test]
async fn load_accepts_a_reference_cycle_and_exchanged_values_across_default_batches() {
    const COUNT: u32 = 10_000;
    let ring = (0..COUNT).map(|id| create_node(id, Some(id), Some((id + 1) % COUNT)));
    let store = create_store_with(ring).await;
    let rotated =
        Vec::from_iter((0..COUNT).map(|id| create_node(id, Some((id + 1) % COUNT), Some(0))));
    assert_eq!(store.load(&rotated).await.unwrap(), COUNT.into());
    assert!(fetch_all::<Node>(&store).await == rotated);
}

#[tokio::test]
async fn load_accepts_a_reference_cycle_larger_than_a_transaction() {
    #[record]
    #[derive(Debug, PartialEq)]
    struct Link {
        #[key]
        id: u32,
        #[references(Self)]
        next: u32,
        #[references(Self)]
        previous: Option<u32>,
        payload: Vec<u8>,
    }
    // The second cycle fits by the size of its records, but not with their keys and index entries.
    for (count, payload_bytes) in [(30, 400_000), (100, 99_800)] {
        let links = Vec::from_iter((0..count).map(|id| Link {
            id,
            next: (id + 1) % count,
            previous: id.checked_sub(1),
            payload: vec![1; payload_bytes],
        }));
        let store = open::<Link>(&crate::database().await).await;
        assert_eq!(store.load(&links).await.unwrap(), count.into());
        assert!(fetch_all::<Link>(&store).await == links);
        assert_verifies(&store).await;
    }
}

#[tokio::test]
async fn only_a_cycle_of_unique_values_must_fit_one_transaction() {
    let (stored, rotated) = (create_large_nodes(0), create_large_nodes(1));
    let store = create_store_with(stored.clone()).await;
    let report = check_import(&store, &rotated, 0).await;
    assert_eq!((report.objection_count, report.objections[0].number), (1, 0));
    let error = assert_fails(store.load(&rotated).await, ErrorKind::TooLarge, &["30 records"]);
    assert_eq!(error.committed(), Some(0));
    assert!(fetch_all::<Node>(&store).await == stored);

    let mut shifted = rotated;
    shifted[29].code = Some(30);
    assert_eq!(check_import(&store, &shifted, 0).await.objections, []);
    assert_eq!(store.load(&shifted).await.unwrap(), 30);
    assert!(fetch_all::<Node>(&store).await == shifted);
}

#[tokio::test]
async fn error_names_the_violation_that_no_later_record_resolves() {
    let store = create_store_with([create_node(7, Some(7), None)]).await;
    let (valid, forward) = (create_node(0, None, None), create_node(1, Some(1), Some(3)));
    for (invalid, kind, text) in [
        (create_node(2, None, Some(9)), ErrorKind::ReferenceViolation, "Node 2 refers"),
        (create_node(2, Some(1), None), ErrorKind::UniqueViolation, "Node 2 and Node 1"),
        (create_node(2, Some(7), None), ErrorKind::UniqueViolation, "Node 2 and Node 7"),
    ] {
        let input = [&valid, &forward, &invalid, &create_node(3, None, None)];
        let error = assert_fails(store.load::<Node>(input).await, kind, &[text]);
        assert_eq!(error.committed(), Some(1));
    }
}

#[tokio::test]
async fn input_error_after_a_forward_reference_leaves_the_valid_prefix() {
    let store = create_store_with::<Node>([]).await;
    let record_type = store.record_type("Node").await.unwrap();
    let encode = |id: u32, next: u32| -> Result<_> {
        let payload = ("payload", Vec::<u8>::new().into());
        record_type.encode(&Value::from_fields([("id", id.into()), ("next", next.into()), payload]))
    };
    let input = [encode(0, 1), encode(1, 0), encode(2, 3), Err(Error::custom("no")), encode(3, 3)];
    let result = store.bulk().chunk_records(1).load_encoded(&record_type, input).await;
    assert_eq!(assert_fails(result, ErrorKind::Custom, &[]).committed(), Some(2));
    assert_eq!(fetch_all::<Node>(&store).await.len(), 2);
}

#[tokio::test]
async fn missing_record_of_another_type_stops_an_endless_load() {
    #[record]
    struct Child {
        #[key]
        id: u32,
        #[references(Self)]
        sibling: u32,
        #[references(Node)]
        node: u32,
    }
    let db = crate::database().await;
    let store = db.store("s").with::<Node>().with::<Child>().open().await.unwrap();
    store.load([create_node(0, None, None)]).await.unwrap();
    let children = (0..).map(|id| Child { id, sibling: id ^ 1, node: id / 5 });
    let result = store.bulk().chunk_records(3).load(children).await;
    let error = assert_fails(result, ErrorKind::ReferenceViolation, &["Child 5", "Node 1"]);
    assert_eq!((error.committed(), fetch_all::<Child>(&store).await.len()), (Some(4), 4));
}

#[tokio::test]
async fn cancelled_load_resumes_from_its_committed_count() {
    let input = Vec::from_iter((0..60).map(|id| create_node(id, Some(id), Some(59 - id))));
    let (store, token) = (create_store_with::<Node>([]).await, CancellationToken::new());
    let bulk = store
        .bulk()
        .chunk_records(4)
        .on_progress(cancel_after_records(20, &token))
        .cancel_on(token);
    let error = assert_fails(bulk.load(&input).await, ErrorKind::Cancelled, &[]);
    let (committed, remaining) = input.split_at(error.committed().unwrap() as usize);
    let stored = fetch_all::<Node>(&store).await;
    assert!(!committed.is_empty() && stored.starts_with(committed));
    assert!(stored.len() < input.len() && stored.iter().all(|node| input.contains(node)));
    assert_verifies(&store).await;
    store.load(remaining).await.unwrap();
    assert_eq!(fetch_all::<Node>(&store).await, input);
}

#[tokio::test]
async fn older_client_exchanges_values_and_preserves_unknown_unique_fields() {
    #[record(name = "User")]
    struct OldUser {
        #[key]
        id: u32,
        #[unique]
        code: u32,
    }
    #[record(name = "User")]
    #[derive(Debug, PartialEq)]
    struct NewUser {
        #[key]
        id: u32,
        #[unique]
        code: u32,
        #[unique]
        #[field(default)]
        badge: u32,
    }
    let db = crate::database().await;
    let (old_store, new_store) = (open::<OldUser>(&db).await, open::<NewUser>(&db).await);
    new_store.load((0..4).map(|id| NewUser { id, code: id, badge: id })).await.unwrap();
    let reversed = (0..4).map(|id| OldUser { id, code: 3 - id });
    old_store.bulk().chunk_records(1).load(reversed).await.unwrap();
    let expected = Vec::from_iter((0..4).map(|id| NewUser { id, code: 3 - id, badge: id }));
    assert_eq!(fetch_all::<NewUser>(&new_store).await, expected);
}
