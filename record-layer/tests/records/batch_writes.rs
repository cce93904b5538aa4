//! `put_many`, `insert_many`, `delete_all` and `try_update` within a transaction.

use std::collections::{BTreeMap, BTreeSet};

use futures_util::future::join;
use record_layer::prelude::*;
use record_layer::{Error, Result};

use crate::support::{
    assert_fails, assert_verifies, create_store_with, fetch_all, get, open, put, wrap_with_latency,
};

#[record(count, sum(score))]
#[derive(Clone, Debug, PartialEq)]
struct Player {
    #[key]
    id: u32,
    #[unique]
    seat: u32,
    #[index(rank)]
    score: u32,
    #[references(Self)]
    coach: Option<u32>,
}

type Model = BTreeMap<u32, Player>;

fn create_player(id: u32) -> Player {
    Player { id, seat: id, score: id, coach: None }
}

fn satisfies_constraints(model: &Model) -> bool {
    let seats: BTreeSet<_> = model.values().map(|player| player.seat).collect();
    let mut coaches = model.values().filter_map(|player| player.coach);
    seats.len() == model.len() && coaches.all(|coach| model.contains_key(&coach))
}

/// Runs one random operation, and returns whether it succeeded and the state that it should give.
async fn run_operation(
    tx: &WriteTx,
    model: &Model,
    rng: &mut fastrand::Rng,
) -> (bool, Option<Model>) {
    let players: Vec<_> = (0..rng.usize(..4))
        .map(|_| Player {
            id: rng.u32(..8),
            seat: rng.u32(..14),
            score: rng.u32(..10),
            coach: (rng.u8(..3) == 0).then(|| rng.u32(..8)),
        })
        .collect();
    let mut expected = model.clone();
    let operation = rng.u8(..6);
    let (outcome, is_valid) = if operation < 4 {
        expected.extend(players.iter().map(|player| (player.id, player.clone())));
        match operation {
            0 => (tx.insert_many(&players).await, expected.len() == model.len() + players.len()),
            _ => (tx.put_many(&players).await, true),
        }
    } else {
        let (min_score, limit) = (rng.u32(..10), rng.usize(..5));
        let mut matches: Vec<_> =
            model.values().filter(|player| player.score >= min_score).collect();
        matches.sort_by_key(|player| (player.score, player.id));
        matches.iter().take(limit).for_each(|player| _ = expected.remove(&player.id));
        let p = Player::fields();
        let planned = Player::find().filter(p.score().ge(min_score)).limit(limit);
        let outcome = match operation {
            4 => tx.delete_all(Player::by_score().range(min_score..).limit(limit)).await,
            _ => tx.delete_all(planned.order_by(p.score().asc()).order_by(p.id().asc())).await,
        };
        (outcome.map(|count| assert_eq!(count as usize, model.len() - expected.len())), true)
    };
    (outcome.is_ok(), (is_valid && satisfies_constraints(&expected)).then_some(expected))
}

#[tokio::test]
async fn a_batch_succeeds_exactly_if_its_final_state_is_valid_and_otherwise_changes_nothing() {
    let store = create_store_with::<Player>([]).await;
    let (mut rng, mut model, mut failure_count) = (fastrand::Rng::with_seed(1), Model::new(), 0);
    for step in 0..600 {
        // The transaction commits after a failure too, so a partial write would be stored.
        let mut tx = store.begin().await.unwrap();
        let (succeeded, expected) = run_operation(&tx, &model, &mut rng).await;
        tx.commit().await.unwrap();
        assert_eq!(succeeded, expected.is_some(), "step {step}");
        failure_count += usize::from(!succeeded);
        model = expected.unwrap_or(model);
        assert!(fetch_all::<Player>(&store).await.iter().eq(model.values()), "step {step}");
    }
    assert!((100..500).contains(&failure_count), "{failure_count} failures");
    assert_verifies(&store).await;
}

#[tokio::test]
async fn records_swap_unique_values_and_reference_each_other() {
    let store = create_store_with([1, 2].map(create_player)).await;
    let swapped = [(1, 2), (2, 1), (3, 4), (4, 3)].map(|(id, other)| Player {
        seat: other,
        coach: Some(other),
        ..create_player(id)
    });
    store.write(async |tx| tx.put_many(&swapped).await).await.unwrap();
    assert_eq!(fetch_all::<Player>(&store).await, swapped);
    assert_eq!(store.write(async |tx| tx.delete_all(Player::find()).await).await.unwrap(), 4);
    assert_verifies(&store).await;
}

#[tokio::test]
async fn insert_many_names_the_key_that_is_taken_or_repeated() {
    let store = create_store_with([create_player(1)]).await;
    for (ids, message) in
        [([2, 1, 3], "Player 1 already exists"), ([2, 3, 2], "Player 2 is inserted twice")]
    {
        let outcome = store.write(async |tx| tx.insert_many(ids.map(create_player)).await).await;
        assert_fails(outcome, ErrorKind::AlreadyExists, &[message]);
    }
}

#[tokio::test]
async fn a_batch_that_exceeds_a_transaction_names_the_alternative() {
    #[record]
    struct Blob {
        #[key]
        name: String,
    }
    let create_blob = |number: u32| Blob { name: format!("{number:09000}") };
    let store = create_store_with((0..1200).map(create_blob)).await;
    let mut tx = store.begin().await.unwrap();
    assert_fails(tx.put_many((0..).map(create_blob)).await, ErrorKind::TooLarge, &["Store::load"]);
    assert_fails(tx.delete_all(Blob::all()).await, ErrorKind::TooLarge, &["Store::delete_all"]);
    tx.commit().await.unwrap();
    assert_eq!(store.read(async |tx| tx.count(Blob::all()).await).await.unwrap(), 1200);
}

#[tokio::test]
async fn delete_all_conflicts_with_a_new_match_and_sees_its_own_transaction() {
    let store = create_store_with((0..5).map(create_player)).await;
    let mut tx = store.begin().await.unwrap();
    tx.insert(&create_player(5)).await.unwrap();
    let query = Player::find().filter(Player::fields().score().ge(3));
    assert_eq!(tx.delete_all(query).await.unwrap(), 3);
    put(&store, create_player(9)).await.unwrap();
    assert_fails(tx.commit().await, ErrorKind::Conflict, &[]);
}

#[tokio::test]
async fn delete_all_is_serialized_with_a_joined_write() {
    let store = open::<Player>(&wrap_with_latency(&crate::database().await)).await;
    store.load((0..5).map(create_player)).await.unwrap();
    let moved = Player { seat: 20, score: 20, ..create_player(2) };
    let both = store.write(async |tx| {
        let (count, outcome) =
            join(tx.delete_all(Player::by_score().range(..10)), tx.put(&moved)).await;
        outcome.and(count)
    });
    assert_eq!(both.await.unwrap(), 5);
    assert_eq!(fetch_all::<Player>(&store).await, [moved]);
    assert_verifies(&store).await;
}

#[derive(Debug, PartialEq)]
enum UpdateError {
    ScoreTooHigh,
    Storage(ErrorKind),
}

impl From<Error> for UpdateError {
    fn from(error: Error) -> Self {
        Self::Storage(error.kind())
    }
}

#[tokio::test]
async fn try_update_returns_the_new_record_or_leaves_the_old_one() -> Result<()> {
    let store = create_store_with([1, 2].map(create_player)).await;
    let mut tx = store.begin().await?;
    let try_change = async |id: u32, change: fn(&mut Player)| {
        tx.try_update::<Player, _>(id, |player| {
            change(player);
            if player.score > 10 { Err(UpdateError::ScoreTooHigh) } else { Ok(()) }
        })
        .await
    };
    let expected = Player { score: 10, ..create_player(1) };
    assert_eq!(try_change(1, |player| player.score = 10).await, Ok(Some(expected.clone())));
    assert_eq!(try_change(3, |_| unreachable!()).await, Ok(None));
    assert_eq!(try_change(1, |player| player.score = 11).await, Err(UpdateError::ScoreTooHigh));
    let (taken_seat, new_key) = (ErrorKind::UniqueViolation, ErrorKind::InvalidInput);
    assert_eq!(
        try_change(1, |player| player.seat = 2).await,
        Err(UpdateError::Storage(taken_seat))
    );
    assert_eq!(try_change(1, |player| player.id = 7).await, Err(UpdateError::Storage(new_key)));
    tx.commit().await?;
    assert_eq!(get::<Player>(&store, 1).await, Some(expected));
    assert_verifies(&store).await;
    Ok(())
}
