//! Loads the Chinook sample database, and answers fourteen questions from indexes.
//!
//! `cargo run --release --example chinook -- DIRECTORY`, where the directory has each table as JSON
//! Lines. The data set is by Luis Rocha (`lerocha/chinook-database`).

use std::cmp::Reverse;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use record_layer::prelude::*;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::json;

#[record]
#[derive(Deserialize)]
struct Artist {
    #[key]
    id: u32,
    name: String,
}

#[record]
#[derive(Deserialize)]
struct Album {
    #[key]
    id: u32,
    title: String,
    #[references(Artist)]
    artist_id: u32,
}

#[record]
#[derive(Deserialize)]
struct Genre {
    #[key]
    id: u32,
    name: String,
}

#[record(index(genre_id, milliseconds), sum(unit_price_cents))]
#[derive(Deserialize)]
struct Track {
    #[key]
    id: u32,
    #[index]
    name: String,
    #[references(Album)]
    album_id: u32,
    media_type_id: u32,
    #[references(Genre)]
    genre_id: u32,
    #[index]
    composer: Option<String>,
    milliseconds: u32,
    bytes: u64,
    unit_price_cents: u32,
    #[index(each)]
    playlists: Vec<u32>,
}

#[record(index(country, city))]
#[derive(Deserialize)]
struct Customer {
    #[key]
    id: u32,
    first_name: String,
    last_name: String,
    #[index]
    company: Option<String>,
    address: String,
    city: String,
    state: Option<String>,
    country: String,
    postal_code: Option<String>,
    phone: Option<String>,
    fax: Option<String>,
    #[unique]
    email: String,
    support_rep_id: u32,
}

#[record(count(by(billing_country)), sum(total_cents, by(billing_country)))]
#[derive(Deserialize)]
struct Invoice {
    #[key]
    id: u32,
    #[references(Customer)]
    customer_id: u32,
    invoice_date: String,
    billing_address: String,
    billing_city: String,
    billing_state: Option<String>,
    billing_country: String,
    billing_postal_code: Option<String>,
    total_cents: u32,
}

#[record]
#[derive(Deserialize)]
struct InvoiceLine {
    #[key]
    id: u32,
    #[references(Invoice, cascade)]
    invoice_id: u32,
    #[references(Track)]
    track_id: u32,
    unit_price_cents: u32,
    quantity: u32,
}

const ROCK: u32 = 1;

#[tokio::main]
async fn main() -> Result<()> {
    let directory = PathBuf::from(std::env::args_os().nth(1).context("usage: chinook DIRECTORY")?);
    let scratch = tempfile::tempdir()?;
    let music = Database::open(scratch.path())
        .await?
        .store("chinook")
        .with::<Artist>()
        .with::<Album>()
        .with::<Genre>()
        .with::<Track>();
    let store = music.with::<Customer>().with::<Invoice>().with::<InvoiceLine>().open().await?;

    // Each type comes after those that it refers to.
    load::<Artist>(&store, &directory.join("artists.jsonl")).await?;
    load::<Album>(&store, &directory.join("albums.jsonl")).await?;
    load::<Genre>(&store, &directory.join("genres.jsonl")).await?;
    load::<Track>(&store, &directory.join("tracks.jsonl")).await?;
    load::<Customer>(&store, &directory.join("customers.jsonl")).await?;
    load::<Invoice>(&store, &directory.join("invoices.jsonl")).await?;
    load::<InvoiceLine>(&store, &directory.join("invoice_lines.jsonl")).await?;

    let mut answers = store.read(questions).await?;
    let raise = async |tx: &WriteTx, track: Track| {
        tx.put(&Track { unit_price_cents: track.unit_price_cents + 10, ..track }).await
    };
    store.job("dearer-rock").for_each(Track::by_genre_id().eq(ROCK), raise).await?;
    let raised = store.read(async |tx| tx.total(Track::sum_unit_price_cents()).await).await?;
    answers["the same sum after a job adds 10 cents to each track of genre 1"] = json!([raised]);

    println!("{answers:#}");
    Ok(())
}

async fn load<T: Record + DeserializeOwned>(store: &Store, file: &Path) -> Result<()> {
    let read = || -> Result<Vec<T>> {
        let text = std::fs::read_to_string(file)?;
        Ok(serde_json::Deserializer::from_str(&text).into_iter().collect::<Result<_, _>>()?)
    };
    store.load(read().with_context(|| format!("reading {}", file.display()))?).await?;
    Ok(())
}

async fn questions(tx: &ReadTx) -> record_layer::Result<serde_json::Value> {
    let customer_ids =
        |customers: Vec<Customer>| Vec::from_iter(customers.iter().map(|customer| customer.id));
    let track_ids = |tracks: Vec<Track>| Vec::from_iter(tracks.iter().map(|track| track.id));
    let (rock, rock_by_length) =
        (Track::by_genre_id().eq(ROCK), Track::by_genre_id_milliseconds().eq(ROCK));
    let playlist = |id: u32| Track::by_playlists().eq(id);

    let mut billed = tx.groups(Invoice::sum_total_cents_by_billing_country()).await?;
    billed.sort_by_key(|&(_, cents)| Reverse(cents));
    let mut billed_most = Vec::new();
    for (country, cents) in billed.iter().take(3) {
        billed_most.push((
            country,
            tx.total(Invoice::count_by_billing_country().eq(country)).await?,
            cents,
        ));
    }

    Ok(json!({
        "id of the customer whose email is luisg@embraer.com.br":
            customer_ids(tx.fetch(Customer::by_email().eq("luisg@embraer.com.br")).await?),
        "customer ids in Brazil, ordered by (city, id)":
            customer_ids(tx.fetch(Customer::by_country_city().eq("Brazil")).await?),
        "count of customers with no company": [tx.count(Customer::by_company().is_none()).await?],
        "count of tracks with no composer": [tx.count(Track::by_composer().is_none()).await?],
        "ids of the 5 longest tracks of genre 1, longest first":
            track_ids(tx.fetch(rock_by_length.clone().reverse().limit(5)).await?),
        "count of tracks of genre 1 with milliseconds in 200000..=300000":
            [tx.count(rock_by_length.range(200_000..=300_000)).await?],
        "track ids whose name starts with \"Água\", ordered by (name, id)":
            track_ids(tx.fetch(Track::by_name().starts_with("Água")).await?),
        "count of tracks in playlist 17": [tx.count(playlist(17)).await?],
        "count of distinct tracks in any of playlists 11..=17":
            [tx.count(Track::by_playlists().range(11..=17)).await?],
        "count of tracks in playlist 5 and of genre 1":
            [tx.count(playlist(5).and(rock.clone())).await?],
        "count of tracks in playlist 5 or of genre 1": [tx.count(playlist(5).or(rock)).await?],
        "[country, invoice count, total cents] of the 3 countries billed most": billed_most,
        "sum of all track prices in cents": [tx.total(Track::sum_unit_price_cents()).await?],
    }))
}
