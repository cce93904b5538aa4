//! Random records whose values repeat often, so that predicates match and orders have ties.

use fastrand::Rng;
use record_layer::Result;
use record_layer::prelude::*;
use rust_decimal::Decimal;

use crate::schema::{Address, Attachment, Author, Comment, Post, Status, open_with_random_indexes};

pub const AUTHOR_COUNT: u32 = 8;

/// All the records of the store, in key order.
#[derive(Clone, Debug, Default)]
pub struct Dataset {
    pub authors: Vec<Author>,
    pub posts: Vec<Post>,
    pub comments: Vec<Comment>,
}

pub fn choose<T: Clone>(rng: &mut Rng, choices: &[T]) -> T {
    rng.choice(choices).unwrap().clone()
}

pub fn generate_text(rng: &mut Rng) -> String {
    choose(rng, &["", "a", "A", "ab", "aB", "a\0", "a\0b", "abc", "b", "ba", "é", "\u{10FFFF}"])
        .into()
}

pub fn generate_score(rng: &mut Rng) -> i32 {
    if rng.u8(..10) == 0 { choose(rng, &[i32::MIN, -256, 255, i32::MAX]) } else { rng.i32(-4..5) }
}

pub fn generate_rating(rng: &mut Rng) -> f64 {
    f64::from(rng.i8(-4..5)) / 2.0
}

pub fn generate_price(rng: &mut Rng) -> Decimal {
    Decimal::new(rng.i64(-3..4) * 50, rng.u32(..3))
}

pub fn generate_status(rng: &mut Rng) -> Status {
    choose(rng, &[Status::Draft, Status::Published, Status::Published, Status::Archived])
}

/// A distinct value for each post, in another order than the keys.
pub fn get_serial(site: u8, number: u32) -> u64 {
    (u64::from(number) * 3 + u64::from(site)) * 7919 % 100_003
}

fn generate_option<T>(rng: &mut Rng, generate: impl FnOnce(&mut Rng) -> T) -> Option<T> {
    (rng.u8(..4) > 0).then(|| generate(rng))
}

pub fn generate_author(rng: &mut Rng, id: u32) -> Author {
    Author { id, name: generate_text(rng), city: generate_option(rng, generate_text) }
}

pub fn generate_post(rng: &mut Rng, site: u8, number: u32) -> Post {
    let serial = get_serial(site, number);
    let attachments =
        [Attachment::Missing, Attachment::Link("a".into()), Attachment::Image { width: 3 }];
    Post {
        site,
        number,
        author: rng.u32(..AUTHOR_COUNT).min(rng.u32(..AUTHOR_COUNT)),
        editor: rng.bool().then(|| rng.u32(..AUTHOR_COUNT)),
        slug: generate_option(rng, |_| format!("s{serial}")),
        serial,
        aliases: (0..rng.u64(..3)).map(|alias| serial * 2 + alias).collect(),
        title: generate_text(rng),
        score: generate_score(rng),
        rating: generate_option(rng, generate_rating),
        status: generate_status(rng),
        is_pinned: rng.u8(..3) == 0,
        tags: (0..rng.u8(..4)).map(|_| generate_text(rng)).collect(),
        address: generate_option(rng, |rng| Address {
            zip: rng.u16(..4),
            street: generate_option(rng, generate_text),
        }),
        price: generate_price(rng),
        attachment: choose(rng, &attachments),
        // A few records are split across keys.
        body: "x".repeat(if rng.u8(..100) == 0 { 110_000 } else { rng.usize(..20) }),
    }
}

pub fn generate_comment(rng: &mut Rng, id: u32, post: &Post) -> Comment {
    Comment {
        id,
        site: post.site,
        post: post.number,
        mentions: (0..rng.u8(..3)).map(|_| rng.u32(..AUTHOR_COUNT)).collect(),
        is_spam: rng.u8(..4) == 0,
        votes: rng.i16(-2..3),
    }
}

impl Dataset {
    pub fn generate(rng: &mut Rng, posts_per_site: u32) -> Self {
        let authors = (0..AUTHOR_COUNT).map(|id| generate_author(rng, id)).collect();
        let keys = (0..3).flat_map(|site| (0..posts_per_site).map(move |number| (site, number)));
        let posts = Vec::from_iter(keys.map(|(site, number)| generate_post(rng, site, number)));
        let comments = (0..posts.len() as u32).map(|id| {
            let post = &posts[rng.usize(..posts.len())];
            generate_comment(rng, id, post)
        });
        Self { authors, comments: comments.collect(), posts }
    }

    /// Reads every record by key, which involves no planner.
    pub async fn read(tx: &ReadTx) -> Result<Self> {
        Ok(Self {
            authors: tx.fetch(Author::all()).await?,
            posts: tx.fetch(Post::all()).await?,
            comments: tx.fetch(Comment::all()).await?,
        })
    }

    pub async fn load(&self, store: &Store) {
        store.load(self.authors.clone()).await.unwrap();
        store.load(self.posts.clone()).await.unwrap();
        store.load(self.comments.clone()).await.unwrap();
    }

    pub fn get_author(&self, id: u32) -> &Author {
        &self.authors[id as usize]
    }

    pub fn find_post(&self, key: (u8, u32)) -> Option<&Post> {
        let index = self.posts.binary_search_by_key(&key, |post| (post.site, post.number));
        Some(&self.posts[index.ok()?])
    }

    pub fn list_comments(&self, post: &Post) -> impl Iterator<Item = &Comment> {
        let key = (post.site, post.number);
        self.comments.iter().filter(move |comment| (comment.site, comment.post) == key)
    }
}

/// A store of random records with a random set of indexes.
pub async fn create_random_store(rng: &mut Rng) -> (Store, Dataset) {
    let probability = choose(rng, &[0.1, 0.3, 0.6, 1.0]);
    let store = open_with_random_indexes(&crate::create_database().await, probability, rng).await;
    let posts_per_site = choose(rng, &[2, 15, 15, 70]);
    let dataset = Dataset::generate(rng, posts_per_site);
    dataset.load(&store).await;
    (store, dataset)
}
