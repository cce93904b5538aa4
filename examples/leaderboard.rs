//! A leaderboard: any player's place, and the player at any place, without counting the others.
//!
//! `cargo run --release --example leaderboard`

use record_layer::Result;
use record_layer::prelude::*;

#[record(index(league, desc(points), rank), count(by(league)))]
struct Player {
    #[key]
    id: u32,
    league: League,
    points: u32,
}

#[derive(Field, Clone, Copy)]
enum League {
    Amateur,
    Professional,
}

const PLAYERS: u32 = 20_000;
const ME: u32 = 4242;

#[tokio::main]
async fn main() -> Result<()> {
    let store = Database::memory().store("game").with::<Player>().open().await?;
    let mut random = fastrand::Rng::with_seed(1);
    let league = |id| if id % 10 == 0 { League::Professional } else { League::Amateur };
    store
        .load((0..PLAYERS).map(|id| Player {
            id,
            league: league(id),
            points: random.u32(..1_000_000),
        }))
        .await?;

    store.read(standings).await?.iter().for_each(|line| println!("{line}"));
    store.write(async |tx| tx.update::<Player>(ME, |me| me.points += 50_000).await).await?;
    println!("\nafter winning 50,000 points:");
    store.read(standings).await?.iter().for_each(|line| println!("{line}"));
    Ok(())
}

/// The top three amateurs, and the places around player [`ME`].
async fn standings(tx: &ReadTx) -> Result<Vec<String>> {
    let amateurs = Player::rank_by_league_points().eq(League::Amateur);
    let mine = tx.rank(amateurs.clone(), ME).await?.unwrap_or_default();
    let everyone = tx.total(Player::count_by_league().eq(League::Amateur)).await?;
    let mut lines = Vec::new();
    for rank in (0..3).chain(mine.saturating_sub(1).max(3)..=mine + 1) {
        if let Some(Player { id, points, .. }) = tx.at_rank(amateurs.clone(), rank).await? {
            let marker = if id == ME { "  <- you" } else { "" };
            lines.push(format!("{:>6} of {everyone}: player {id} with {points}{marker}", rank + 1));
        }
    }
    Ok(lines)
}
