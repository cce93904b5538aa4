//! Random queries, each beside plain Rust that computes its results.

use std::cmp::Ordering;
use std::collections::BTreeSet;
use std::ops::Bound;
use std::sync::Arc;

use fastrand::Rng;
use record_layer::prelude::*;

use crate::dataset::*;
use crate::schema::{Attachment, Author, Comment, Post};

type Test<R> = Arc<dyn Fn(&R, &Dataset) -> bool + Send + Sync>;
type Comparator = Arc<dyn Fn(&Post, &Post) -> Ordering + Send + Sync>;

/// A predicate, and the closure that it must agree with.
pub struct Filter<R> {
    pub predicate: Predicate<R>,
    pub test: Test<R>,
}

fn pair<R>(
    predicate: Predicate<R>,
    test: impl Fn(&R, &Dataset) -> bool + Send + Sync + 'static,
) -> Filter<R> {
    Filter { predicate, test: Arc::new(test) }
}

/// A random equality test of `$field`, whose value `$get` gives as an `Option`.
macro_rules! generate_equality {
    ($rng:ident, $field:expr, $get:expr, $value:expr) => {{
        let values = Vec::from_iter((0..choose($rng, &[1, 1, 1, 0, 2, 3, 20])).map(|_| $value));
        let predicate = match &values[..] {
            [only] if $rng.bool() => $field.eq(only),
            [only] => !$field.ne(only),
            _ => $field.any_of(&values),
        };
        pair(predicate, move |record, _| {
            apply($get, record).is_some_and(|value| values.contains(&value))
        })
    }};
}

/// Likewise for an equality or a range.
macro_rules! generate_comparison {
    ($rng:ident, $field:expr, $get:expr, $value:expr) => {{
        let (low, high) = ($value, $value);
        let (predicate, bounds) = match $rng.u8(..6) {
            0 => ($field.lt(&high), (Bound::Unbounded, Bound::Excluded(high))),
            1 => ($field.le(&high), (Bound::Unbounded, Bound::Included(high))),
            2 => ($field.gt(&low), (Bound::Excluded(low), Bound::Unbounded)),
            3 => ($field.ge(&low), (Bound::Included(low), Bound::Unbounded)),
            4 => ($field.range(&low..&high), (Bound::Included(low), Bound::Excluded(high))),
            _ => ($field.range(&low..=&high), (Bound::Included(low), Bound::Included(high))),
        };
        match $rng.bool() {
            true => generate_equality!($rng, $field, $get, $value),
            false => pair(predicate, move |record, _| {
                apply($get, record)
                    .is_some_and(|value| std::ops::RangeBounds::contains(&bounds, &value))
            }),
        }
    }};
}

/// Gives a closure in a macro the type of its parameter.
fn apply<R, T>(get: impl Fn(&R) -> T, record: &R) -> T {
    get(record)
}

fn combine_filters<R: 'static>(
    rng: &mut Rng,
    depth: u32,
    generate_leaf: &impl Fn(&mut Rng) -> Filter<R>,
) -> Filter<R> {
    let kind = if depth == 0 { 9 } else { rng.u8(..8) };
    let operand_count = choose(rng, &[2, 2, 2, 2, 3, 3, 1, 0]);
    let mut generate_operands = || -> (Vec<_>, Vec<_>) {
        let operands = (0..operand_count).map(|_| combine_filters(rng, depth - 1, generate_leaf));
        operands.map(|operand| (operand.predicate, operand.test)).unzip()
    };
    match kind {
        0..3 => {
            let (predicates, tests) = generate_operands();
            pair(Predicate::all(predicates), move |record, dataset| {
                tests.iter().all(|test| test(record, dataset))
            })
        }
        3..5 => {
            let (predicates, tests) = generate_operands();
            pair(Predicate::any(predicates), move |record, dataset| {
                tests.iter().any(|test| test(record, dataset))
            })
        }
        5 => {
            let Filter { predicate, test } = combine_filters(rng, depth - 1, generate_leaf);
            pair(!predicate, move |record, dataset| !test(record, dataset))
        }
        _ => generate_leaf(rng),
    }
}

pub fn generate_author_filter(rng: &mut Rng) -> Filter<Author> {
    let a = Author::fields();
    combine_filters(rng, 1, &|rng| match rng.u8(..5) {
        0 => generate_comparison!(rng, a.id(), |a: &Author| Some(a.id), rng.u32(..AUTHOR_COUNT)),
        1 => generate_comparison!(
            rng,
            a.name(),
            |a: &Author| Some(a.name.clone()),
            generate_text(rng)
        ),
        2 => generate_comparison!(rng, a.city(), |a: &Author| a.city.clone(), generate_text(rng)),
        3 => pair(a.city().is_none(), |author, _| author.city.is_none()),
        _ => {
            let votes = rng.i16(-2..3);
            let c = Comment::fields();
            pair(Predicate::exists(c.mentions(), c.votes().eq(votes)), move |author, dataset| {
                let mut comments = dataset.comments.iter();
                comments.any(|c| c.votes == votes && c.mentions.contains(&author.id))
            })
        }
    })
}

pub fn generate_comment_filter(rng: &mut Rng) -> Filter<Comment> {
    let c = Comment::fields();
    combine_filters(rng, 1, &|rng| match rng.u8(..6) {
        0 => generate_comparison!(rng, c.id(), |c: &Comment| Some(c.id), rng.u32(..50)),
        1 | 2 => generate_comparison!(rng, c.votes(), |c: &Comment| Some(c.votes), rng.i16(-2..3)),
        3 => generate_equality!(rng, c.is_spam(), |c: &Comment| Some(c.is_spam), rng.bool()),
        4 => {
            let Filter { predicate, test } = generate_author_filter(rng);
            pair(c.mentions().matches(predicate), move |comment, dataset| {
                comment.mentions.iter().any(|&id| test(dataset.get_author(id), dataset))
            })
        }
        _ => {
            let score = generate_score(rng);
            let predicate = c.by_site_post().matches(Post::fields().score().ge(score));
            pair(predicate, move |comment, dataset| {
                dataset.find_post((comment.site, comment.post)).unwrap().score >= score
            })
        }
    })
}

fn generate_serial(rng: &mut Rng) -> u64 {
    get_serial(rng.u8(..3), rng.u32(..15))
}

#[rustfmt::skip]
fn generate_post_leaf(rng: &mut Rng) -> Filter<Post> {
    let (p, text) = (Post::fields(), generate_text(rng));
    match rng.u8(..32) {
        0 | 1 => generate_comparison!(rng, p.site(), |p: &Post| Some(p.site), rng.u8(..3)),
        2 => generate_comparison!(rng, p.number(), |p: &Post| Some(p.number), rng.u32(..15)),
        3 | 4 => generate_comparison!(rng, p.author(), |p: &Post| Some(p.author), rng.u32(..AUTHOR_COUNT)),
        5 => generate_comparison!(rng, p.editor(), |p: &Post| p.editor, rng.u32(..AUTHOR_COUNT)),
        6 => generate_comparison!(rng, p.slug(), |p: &Post| p.slug.clone(), format!("s{}", generate_serial(rng))),
        7 => generate_comparison!(rng, p.serial(), |p: &Post| Some(p.serial), generate_serial(rng)),
        8 => generate_comparison!(rng, p.title(), |p: &Post| Some(p.title.clone()), generate_text(rng)),
        9 | 10 => generate_comparison!(rng, p.score(), |p: &Post| Some(p.score), generate_score(rng)),
        11 => generate_comparison!(rng, p.rating(), |p: &Post| p.rating, generate_rating(rng)),
        12 => generate_comparison!(rng, p.price(), |p: &Post| Some(p.price), generate_price(rng)),
        13 => generate_comparison!(rng, p.address().zip(), |p: &Post| p.address.as_ref().map(|a| a.zip), rng.u16(..4)),
        14 => generate_comparison!(rng, p.address().street(), |p: &Post| p.address.clone()?.street, generate_text(rng)),
        15..18 => generate_equality!(rng, p.status(), |p: &Post| Some(p.status), generate_status(rng)),
        18 | 19 => generate_equality!(rng, p.is_pinned(), |p: &Post| Some(p.is_pinned), rng.bool()),
        20 => pair(p.title().starts_with(&text), move |p, _| p.title.starts_with(&text)),
        21 if rng.bool() => pair(p.title().ends_with(&text), move |p, _| p.title.ends_with(&text)),
        21 => pair(p.title().contains(&text), move |p, _| p.title.contains(&text)),
        22 | 23 => pair(p.tags().contains(&text), move |p, _| p.tags.contains(&text)),
        24 => {
            let alias = generate_serial(rng) * 2 + rng.u64(..2);
            pair(p.aliases().contains(alias), move |p, _| p.aliases.contains(&alias))
        }
        25 => pair(p.editor().is_none(), |p, _| p.editor.is_none()),
        26 => match rng.u8(..4) {
            0 => pair(p.slug().is_none(), |p, _| p.slug.is_none()),
            1 => pair(p.rating().is_some(), |p, _| p.rating.is_some()),
            2 => pair(p.address().is_none(), |p, _| p.address.is_none()),
            _ => pair(p.address().street().is_none(), |p, _| p.address.clone().and_then(|a| a.street).is_none()),
        },
        27 => pair(p.attachment().is_link(), |p, _| matches!(p.attachment, Attachment::Link(_))),
        28 => pair(p.slug().starts_with("s7"), |p, _| p.slug.as_ref().is_some_and(|slug| slug.starts_with("s7"))),
        29 => {
            let Filter { predicate, test } = generate_author_filter(rng);
            pair(p.author().matches(predicate), move |p, dataset| test(dataset.get_author(p.author), dataset))
        }
        30 => {
            let Filter { predicate, test } = generate_author_filter(rng);
            pair(p.editor().matches(predicate), move |p, dataset| p.editor.is_some_and(|id| test(dataset.get_author(id), dataset)))
        }
        _ => {
            let Filter { predicate, test } = generate_comment_filter(rng);
            let predicate = Predicate::exists(Comment::fields().by_site_post(), predicate);
            pair(predicate, move |p, dataset| dataset.list_comments(p).any(|c| test(c, dataset)))
        }
    }
}

fn generate_order(rng: &mut Rng) -> (Order<Post>, Comparator) {
    let (p, is_descending) = (Post::fields(), rng.bool());
    macro_rules! order_by {
        ($field:expr, $get:expr) => {{
            let compare = move |a: &Post, b: &Post| {
                let ordering = apply($get, a).partial_cmp(&apply($get, b)).unwrap();
                if is_descending { ordering.reverse() } else { ordering }
            };
            (if is_descending { $field.desc() } else { $field.asc() }, Arc::new(compare))
        }};
    }
    match rng.u8(..14) {
        0 => order_by!(p.site(), |p: &Post| p.site),
        1 => order_by!(p.number(), |p: &Post| p.number),
        2 => order_by!(p.author(), |p: &Post| p.author),
        3 => order_by!(p.editor(), |p: &Post| p.editor),
        4 => order_by!(p.slug(), |p: &Post| p.slug.clone()),
        5 | 6 => order_by!(p.serial(), |p: &Post| p.serial),
        7 => order_by!(p.title(), |p: &Post| p.title.clone()),
        8..11 => order_by!(p.score(), |p: &Post| p.score),
        11 => order_by!(p.rating(), |p: &Post| p.rating),
        12 => order_by!(p.price(), |p: &Post| p.price),
        _ => order_by!(p.address().zip(), |p: &Post| p.address.as_ref().map(|a| a.zip)),
    }
}

/// A query of posts, and what decides its results.
#[derive(Clone)]
pub struct QueryCase {
    pub query: Select<Post>,
    tests: Vec<Test<Post>>,
    comparators: Vec<Comparator>,
    offset: usize,
    limit: usize,
}

impl QueryCase {
    /// Random filters and a random order.
    pub fn generate(rng: &mut Rng) -> Self {
        let (mut query, mut tests, mut comparators) = (Post::find(), Vec::new(), Vec::new());
        for _ in 0..choose(rng, &[0, 1, 1, 1, 2, 2, 3]) {
            let depth = choose(rng, &[0, 0, 0, 1, 1, 3]);
            let Filter { predicate, test } = combine_filters(rng, depth, &generate_post_leaf);
            query = query.filter(predicate);
            tests.push(test);
        }
        if rng.u8(..12) == 0 {
            query = query.filter_fn(|post| post.body.len() % 2 == 0);
            tests.push(Arc::new(|post, _| post.body.len() % 2 == 0));
        }
        for _ in 0..choose(rng, &[0, 0, 1, 1, 1, 2, 3]) {
            let (order, compare) = generate_order(rng);
            query = query.order_by(order);
            comparators.push(compare);
        }
        Self { query, tests, comparators, offset: 0, limit: usize::MAX }
    }

    /// Breaks all ties, so that an offset and a limit select certain records.
    pub fn with_total_order(mut self) -> Self {
        let p = Post::fields();
        self.query = self.query.order_by(p.site().asc()).order_by(p.number().asc());
        self.comparators.push(Arc::new(|a, b| (a.site, a.number).cmp(&(b.site, b.number))));
        self
    }

    /// Adds an offset, a limit, both or neither.
    pub fn with_random_window(mut self, rng: &mut Rng) -> Self {
        if rng.u8(..3) == 0 {
            self.offset = choose(rng, &[1, 2, 5, 40]);
            self.query = self.query.offset(self.offset);
        }
        if rng.bool() {
            self.limit = choose(rng, &[0, 1, 1, 3, 10, 100]);
            self.query = self.query.limit(self.limit);
        }
        self
    }

    pub fn is_match(&self, post: &Post, dataset: &Dataset) -> bool {
        self.tests.iter().all(|test| test(post, dataset))
    }

    fn compare(&self, a: &Post, b: &Post) -> Ordering {
        self.comparators.iter().fold(Ordering::Equal, |order, compare| order.then(compare(a, b)))
    }

    /// The results, with ties in key order.
    pub fn compute_results<'d>(&self, dataset: &'d Dataset) -> Vec<&'d Post> {
        let mut posts = Vec::from_iter(dataset.posts.iter().filter(|p| self.is_match(p, dataset)));
        posts.sort_by(|a, b| self.compare(a, b));
        posts.into_iter().skip(self.offset).take(self.limit).collect()
    }

    /// Asserts that `actual` are the results, in any order among ties.
    #[track_caller]
    pub fn assert_results(&self, dataset: &Dataset, actual: &[Post], context: &str) {
        let expected = self.compute_results(dataset);
        let is_equivalent = |(actual, expected): (&Post, &&Post)| {
            dataset.find_post((actual.site, actual.number)) == Some(actual)
                && self.is_match(actual, dataset)
                && self.compare(actual, expected).is_eq()
        };
        let (actual_keys, expected_keys) = (list_keys(actual), list_keys(expected.iter().copied()));
        assert!(
            actual.len() == expected.len()
                && BTreeSet::from_iter(&actual_keys).len() == actual.len()
                && actual.iter().zip(&expected).all(is_equivalent),
            "{context}\noffset {}, limit {}\nactual {actual_keys:?}\nexpected {expected_keys:?}",
            self.offset,
            self.limit
        );
    }
}

pub fn list_keys<'p>(posts: impl IntoIterator<Item = &'p Post>) -> Vec<(u8, u32)> {
    posts.into_iter().map(|post| (post.site, post.number)).collect()
}
