//! `delete_all` has the same outcome at every batch size, whatever references the records have.

use std::collections::BTreeSet;

use fastrand::Rng;
use record_layer::kv::testing::Fault;
use record_layer::prelude::*;

use crate::support::{
    assert_fails, assert_verifies, create_store_with, fetch_all, put, wrap_with_faults,
};

#[record(count)]
#[derive(Clone, Debug, Default, PartialEq)]
struct Node {
    #[key]
    id: u32,
    #[references(Self, cascade)]
    parent: Option<u32>,
    #[references(Self, each)]
    dependencies: Vec<u32>,
    #[index]
    group: u8,
}

/// Stores `nodes`, which may reference each other in any order.
async fn store_nodes(store: &Store, nodes: &[Node]) {
    store.load(nodes.iter().map(|node| Node { id: node.id, ..Node::default() })).await.unwrap();
    store.load(nodes).await.unwrap();
}

fn create_node(id: u32, target: Option<u32>, is_cascade: bool) -> Node {
    match is_cascade {
        true => Node { id, parent: target, ..Node::default() },
        false => Node { id, dependencies: Vec::from_iter(target), ..Node::default() },
    }
}

#[tokio::test]
async fn self_references_are_deleted_and_counted_across_batches() {
    const NODE_COUNT: u32 = 257;
    type GetTarget = fn(u32) -> Option<u32>;
    let topologies: [(_, GetTarget); _] = [
        ("star", |_| Some(0)),
        ("chain", |id| id.checked_sub(1)),
        ("reversed chain", |id| (id + 1 < NODE_COUNT).then_some(id + 1)),
        ("cycle", |id| Some((id + 1) % NODE_COUNT)),
    ];
    let store = create_store_with::<Node>([]).await;
    for (name, get_target) in topologies {
        for (is_cascade, batch_size) in [(false, 10_000), (true, 10_000), (false, 7), (true, 7)] {
            let nodes = (0..NODE_COUNT).map(|id| create_node(id, get_target(id), is_cascade));
            store_nodes(&store, &Vec::from_iter(nodes)).await;
            let result = store.bulk().chunk_records(batch_size).delete_all(Node::all()).await;
            let case = format!("{name}, cascade {is_cascade}, batch size {batch_size}");
            assert_eq!(result.expect(&case), u64::from(NODE_COUNT), "{case}");
            assert_eq!(fetch_all::<Node>(&store).await, [], "{case}");
        }
    }
    assert_verifies(&store).await;
}

/// The ids of `roots` and their descendants.
fn compute_cascade(nodes: &[Node], roots: &[u32]) -> BTreeSet<u32> {
    let mut ids = BTreeSet::from_iter(roots.iter().copied());
    while let Some(child) = nodes.iter().find(|node| {
        !ids.contains(&node.id) && node.parent.is_some_and(|parent| ids.contains(&parent))
    }) {
        ids.insert(child.id);
    }
    ids
}

fn generate_nodes(rng: &mut Rng) -> Vec<Node> {
    let (node_count, dependency_rate) = (rng.u32(1..50), rng.f64() * 0.4);
    let generate_node = |id: u32| Node {
        id,
        parent: [None, id.checked_sub(1), id.checked_sub(1), Some(rng.u32(..node_count))]
            [rng.usize(..4)],
        dependencies: (0..2)
            .flat_map(|_| (rng.f64() < dependency_rate).then(|| rng.u32(..node_count)).into_iter())
            .collect(),
        group: rng.u8(..4),
    };
    (0..node_count).map(generate_node).collect()
}

#[tokio::test]
async fn random_reference_graphs_match_a_model_at_every_batch_size() {
    let mut failure_count = 0;
    for seed in 0..60 {
        let rng = &mut Rng::with_seed(seed);
        let nodes = generate_nodes(rng);
        let (min_group, limit, is_reversed) = (rng.u8(..3), rng.usize(1..80), rng.bool());
        let mut matches = Vec::from_iter(nodes.iter().filter(|node| node.group >= min_group));
        matches.retain(|node| node.id % 11 != 5);
        matches.sort_by_key(|node| (node.group, node.id));
        let mut query = Node::by_group().range(min_group..).filter(|node| node.id % 11 != 5);
        if is_reversed {
            matches.reverse();
            query = query.reverse();
        }
        let matches = Vec::from_iter(matches.iter().take(limit).map(|node| node.id));
        let cascade = compute_cascade(&nodes, &matches);
        let survivors = Vec::from_iter(nodes.iter().filter(|n| !cascade.contains(&n.id)).cloned());
        let is_restricted =
            survivors.iter().flat_map(|node| &node.dependencies).any(|id| cascade.contains(id));
        failure_count += u32::from(is_restricted);

        let mut outcomes = Vec::new();
        for batch_size in [1, 3, 10_000] {
            let (db, faults) = wrap_with_faults(&crate::database().await, seed);
            let store = crate::support::open::<Node>(&db).await;
            store_nodes(&store, &nodes).await;
            faults.set_rate(Fault::LostReply, 0.02);
            faults.set_rate(Fault::Conflict, 0.02);
            let bulk = store.bulk().chunk_records(batch_size);
            let result = bulk.delete_all(query.clone().limit(limit)).await;
            let (remaining, case) =
                (fetch_all::<Node>(&store).await, format!("seed {seed}, batch size {batch_size}"));
            if is_restricted {
                // Each match is either deleted with its whole cascade, or keeps all of it.
                let mut deleted = matches.clone();
                deleted.retain(|id| remaining.iter().all(|node| node.id != *id));
                let error = assert_fails(result, ErrorKind::ReferenceViolation, &[]);
                assert_eq!(error.committed(), Some(deleted.len() as u64), "{case}");
                let deleted_count = compute_cascade(&nodes, &deleted).len();
                assert_eq!(remaining.len(), nodes.len() - deleted_count, "{case}");
            } else {
                assert_eq!(result.expect(&case), matches.len() as u64, "{case}");
                assert_eq!(remaining, survivors, "{case}");
            }
            assert_verifies(&store).await;
            outcomes.push(remaining);
        }
        assert!(outcomes.iter().all(|outcome| *outcome == outcomes[0]), "seed {seed}");
    }
    assert!((10..50).contains(&failure_count), "{failure_count}");
}

#[tokio::test]
async fn cascaded_matches_are_counted_for_every_kind_of_query() {
    let node = Node::fields();
    let create_child =
        |id: u32| Node { group: id as u8 % 4, ..create_node(id, id.checked_sub(1), true) };
    let nodes = Vec::from_iter((0..40).map(create_child));
    let store = create_store_with::<Node>([]).await;
    macro_rules! assert_deletes {
        ($query:expr, $match_count:expr, $remaining_count:expr) => {
            for batch_size in [1, 10_000] {
                store.load(&nodes).await.unwrap();
                let result = store.bulk().chunk_records(batch_size).delete_all($query).await;
                assert_eq!(result.unwrap(), $match_count, "batch size {batch_size}");
                assert_eq!(fetch_all::<Node>(&store).await, nodes[..$remaining_count]);
            }
        };
    }
    assert_deletes!(Node::all().range(10..20), 10, 10);
    assert_deletes!(Node::by_group().eq(3).or(Node::all().eq(6)), 11, 3);
    assert_deletes!(
        Node::by_group().eq(3).and(Node::by_parent().any_of([Some(6), Some(30)])),
        2,
        7
    );
    let odd_groups = Node::find().filter(node.group().any_of([1, 3]));
    assert_deletes!(odd_groups.clone(), 20, 1);
    assert_deletes!(odd_groups.clone().order_by(node.id().asc()).offset(2).limit(5), 5, 5);
    let descending = odd_groups.order_by(node.group().desc()).order_by(node.id().desc());
    assert_deletes!(descending.clone().offset(3).limit(2), 2, 23);
    assert_deletes!(Node::find().filter(node.parent().matches(node.group().eq(2))), 10, 3);
    // Deleting the only leaf makes its parent a leaf.
    let leaves = Node::find().filter(!Predicate::exists(node.parent(), node.id().ge(0)));
    assert_deletes!(leaves.clone().order_by(node.id().desc()), 1, 39);
}

#[tokio::test]
async fn a_cycle_with_long_chains_attached_is_deleted() {
    // Nodes 0 to 39 form a cycle, and each has a chain of 20 descendants.
    let get_parent = |id: u32| id.checked_sub(40).unwrap_or((id + 1) % 40);
    let store = create_store_with::<Node>([]).await;
    let nodes = Vec::from_iter((0..840).map(|id| create_node(id, Some(get_parent(id)), true)));
    store_nodes(&store, &nodes).await;
    let result = store.bulk().chunk_records(10).delete_all(Node::all().eq(3)).await;
    assert_eq!((result.unwrap(), fetch_all::<Node>(&store).await), (1, vec![]));
}

#[tokio::test]
async fn a_cycle_larger_than_a_transaction_is_rejected_until_it_is_broken() {
    #[record]
    #[derive(Debug)]
    struct Link {
        #[key]
        name: String,
        #[references(Self, cascade)]
        next: Option<String>,
    }
    const LINK_COUNT: u32 = 600;
    let format_name = |id: u32| format!("{id:x<4000}");
    let create_link =
        |id, next: Option<u32>| Link { name: format_name(id), next: next.map(format_name) };
    let store =
        create_store_with((0..LINK_COUNT).map(|id| create_link(id, id.checked_sub(1)))).await;
    put(&store, create_link(0, Some(LINK_COUNT - 1))).await.unwrap();
    let result = store.delete_all(Link::all()).await;
    assert_fails(result, ErrorKind::TooLarge, &["Link", "cycle", "remove one of its references"]);
    assert_eq!(fetch_all::<Link>(&store).await.len(), LINK_COUNT as usize);

    put(&store, create_link(0, None)).await.unwrap();
    assert_eq!(store.delete_all(Link::all()).await.unwrap(), u64::from(LINK_COUNT));
}
