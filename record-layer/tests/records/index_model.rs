//! A store with every kind of index, and a model of it that has none.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use record_layer::Result;
use record_layer::prelude::*;

use crate::support::choose_one;

#[record]
#[derive(Clone, Debug, PartialEq)]
pub struct Team {
    #[key]
    pub id: u8,
}

#[record(
    count,
    count(by(city)),
    count(by(each(tags))),
    count(when(bonus = None), name = count_unpaid),
    sum(score),
    sum(bonus, by(city, team)),
    min(score, by(city)),
    max(score, by(desc(city))),
    max(bonus),
    index(city, desc(score), rank, covering(bio))
)]
#[derive(Clone, Debug, PartialEq)]
pub struct Player {
    #[key]
    pub id: u32,
    #[unique(covering(score, tags))]
    pub shirt: Option<u32>,
    pub city: String,
    pub score: i64,
    pub bonus: Option<i32>,
    pub tags: Vec<String>,
    #[index(text)]
    pub bio: String,
    #[references(Team, cascade)]
    pub team: Option<u8>,
    #[references(Self)]
    pub coach: Option<u32>,
}

pub const TEAM_COUNT: u8 = 4;
const CITIES: [&str; 4] = ["", "Oslo", "Oslo\0", "Rome"];
const WORDS: [&str; 6] = ["fast", "faster", "tall", "élan", "can't", "3.14"];

impl Player {
    /// A player who violates no constraint while all the teams and player 0 exist.
    pub fn generate_valid(id: u32, rng: &mut Rng) -> Self {
        let word = |rng: &mut Rng| match choose_one(rng, &WORDS) {
            word if rng.bool() => word.to_uppercase(),
            word => word.into(),
        };
        Self {
            id,
            shirt: rng.bool().then_some(id),
            city: choose_one(rng, &CITIES).into(),
            score: rng.i64(-20..20),
            bonus: rng.bool().then(|| rng.i32(-1000..1000)),
            tags: (0..rng.usize(..3)).map(|_| choose_one(rng, &WORDS).into()).collect(),
            bio: Vec::from_iter((0..rng.usize(..4)).map(|_| word(rng))).join(", "),
            team: rng.bool().then(|| rng.u8(..TEAM_COUNT)),
            coach: (id > 0 && rng.u8(..4) == 0).then_some(0),
        }
    }
}

pub async fn open(db: &Database) -> Store {
    db.store("test").with::<Team>().with::<Player>().open().await.unwrap()
}

/// What the store should hold.
#[derive(Clone, Default)]
pub struct IndexModel {
    pub teams: BTreeSet<u8>,
    pub players: BTreeMap<u32, Player>,
}

impl IndexModel {
    pub fn new(players: u32, rng: &mut Rng) -> Self {
        let players = (0..players).map(|id| (id, Player::generate_valid(id, rng)));
        Self { teams: (0..TEAM_COUNT).collect(), players: players.collect() }
    }

    pub async fn store(&self, db: &Database) -> Store {
        let store = open(db).await;
        store.load(self.teams.iter().map(|&id| Team { id })).await.unwrap();
        store.load(self.players.values()).await.unwrap();
        store
    }

    /// Compares what every index returns with a search of the model.
    pub async fn check(&self, store: &Store) {
        store.read(async |tx| self.check_totals(tx).await).await.unwrap();
        store.read(async |tx| self.check_lookups(tx).await).await.unwrap();
        store.read(async |tx| self.check_words(tx).await).await.unwrap();
        for city in CITIES {
            store.read(async |tx| self.check_ranks(tx, city).await).await.unwrap();
        }
    }

    fn filter_players(&self, test: impl Fn(&Player) -> bool) -> Vec<Player> {
        self.players.values().filter(|player| test(player)).cloned().collect()
    }

    /// For each group, `total` of the values that `get_values` gives it.
    fn groups<K: Ord, V, T>(
        &self,
        get_values: impl Fn(&Player) -> Vec<(K, V)>,
        total: impl Fn(Vec<V>) -> T,
    ) -> Vec<(K, T)> {
        let mut groups = BTreeMap::<K, Vec<V>>::new();
        for (group, value) in self.players.values().flat_map(get_values) {
            groups.entry(group).or_default().push(value);
        }
        groups.into_iter().map(|(group, values)| (group, total(values))).collect()
    }

    async fn check_totals(&self, tx: &ReadTx) -> Result<()> {
        let players = || self.players.values();
        assert_eq!(tx.total(Player::count_all()).await?, players().count() as u64);
        let unpaid = players().filter(|player| player.bonus.is_none()).count();
        assert_eq!(tx.total(Player::count_unpaid()).await?, unpaid as u64);
        assert_eq!(tx.total(Player::sum_score()).await?, players().map(|p| p.score).sum::<i64>());
        assert_eq!(tx.total(Player::max_bonus()).await?, players().filter_map(|p| p.bonus).max());

        let scores = |player: &Player| vec![(player.city.clone(), player.score)];
        let counts = self.groups(scores, |scores| scores.len() as u64);
        assert_eq!(tx.groups(Player::count_by_city()).await?, counts);
        let some = counts.into_iter().filter(|(city, _)| &**city >= "Oslo").take(2);
        let listed = tx.groups(Player::count_by_city().range("Oslo"..).limit(2)).await?;
        assert_eq!(listed, Vec::from_iter(some));
        let least = self.groups(scores, |scores| scores.into_iter().min());
        assert_eq!(tx.groups(Player::min_score_by_city()).await?, least);
        let mut greatest = self.groups(scores, |scores| scores.into_iter().max());
        greatest.reverse();
        assert_eq!(tx.groups(Player::max_score_by_city()).await?, greatest);

        let tags = |player: &Player| {
            Vec::from_iter(player.tags.iter().map(|tag| (tag.clone(), player.id)))
        };
        let counts = self.groups(tags, |ids| BTreeSet::from_iter(ids).len() as u64);
        assert_eq!(tx.groups(Player::count_by_tags()).await?, counts);

        let bonuses = |p: &Player| Vec::from_iter(p.bonus.map(|n| ((p.city.clone(), p.team), n)));
        let sums = self.groups(bonuses, |bonuses| bonuses.into_iter().sum::<i32>().into());
        assert_eq!(tx.groups(Player::sum_bonus_by_city_team()).await?, sums);
        for city in CITIES {
            let scores = || players().filter(|p| p.city == city).map(|p| p.score);
            assert_eq!(tx.total(Player::count_by_city().eq(city)).await?, scores().count() as u64);
            assert_eq!(tx.total(Player::min_score_by_city().eq(city)).await?, scores().min());
            assert_eq!(tx.total(Player::max_score_by_city().eq(city)).await?, scores().max());
            let own = sums.iter().filter(|(group, _)| group.0 == city);
            let by_team: Vec<_> = own.map(|((_, team), sum)| (*team, *sum)).collect();
            assert_eq!(tx.groups(Player::sum_bonus_by_city_team().eq(city)).await?, by_team);
        }
        Ok(())
    }

    async fn check_lookups(&self, tx: &ReadTx) -> Result<()> {
        let teams = tx.fetch(Team::all()).await?;
        assert_eq!(BTreeSet::from_iter(teams.iter().map(|team| team.id)), self.teams);
        let mut players = self.filter_players(|_| true);
        assert_eq!(tx.fetch(Player::all()).await?, players);
        players.sort_by_key(|player| (player.team, player.id));
        assert_eq!(tx.fetch(Player::by_team()).await?, players);
        players.sort_by_key(|player| (player.coach, player.id));
        assert_eq!(tx.fetch(Player::by_coach()).await?, players);
        players.sort_by_key(|player| (player.shirt, player.id));
        let covered: Vec<_> = players.iter().map(|p| (p.score, p.tags.clone())).collect();
        assert_eq!(tx.fetch(Player::covered_by_shirt()).await?, covered);
        Ok(())
    }

    async fn check_words(&self, tx: &ReadTx) -> Result<()> {
        let has =
            |player: &Player, word: &str| player.bio.to_lowercase().split(", ").any(|w| w == word);
        for [a, b] in WORDS.array_windows() {
            let text = format!("{a}! {}", b.to_uppercase());
            let both = tx.fetch(Player::search_bio().all_words(&text)).await?;
            assert_eq!(both, self.filter_players(|player| has(player, a) && has(player, b)));
            let either = tx.fetch(Player::search_bio().any_word(&text)).await?;
            assert_eq!(either, self.filter_players(|player| has(player, a) || has(player, b)));
        }
        let mut fast = self.filter_players(|player| has(player, "fast") || has(player, "faster"));
        fast.sort_by_key(|player| !has(player, "fast"));
        assert_eq!(tx.fetch(Player::search_bio().prefix("FA")).await?, fast);
        Ok(())
    }

    async fn check_ranks(&self, tx: &ReadTx, city: &str) -> Result<()> {
        let mut players = self.filter_players(|player| player.city == city);
        players.sort_by_key(|player| Reverse(player.score));
        let bios: Vec<_> = players.iter().map(|player| (player.bio.clone(),)).collect();
        assert_eq!(tx.fetch(Player::covered_by_city_score().eq(city)).await?, bios);
        let (ranking, count) = (Player::rank_by_city_score().eq(city), players.len() as u64);
        for (rank, player) in (0..).zip(&players).step_by(players.len() / 2 + 1) {
            assert_eq!(tx.rank(ranking.clone(), player.id).await?, Some(rank));
            let from_last = tx.at_rank(ranking.clone().reverse(), count - 1 - rank).await?;
            assert_eq!(from_last.as_ref(), Some(player));
        }
        assert_eq!(tx.at_rank(ranking.clone(), count).await?, None);
        assert_eq!(tx.at_rank(ranking.reverse(), count).await?, None);
        Ok(())
    }
}
