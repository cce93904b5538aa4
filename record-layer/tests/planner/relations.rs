//! Included records agree with a join by hand.

use fastrand::Rng;
use record_layer::prelude::*;

use crate::dataset::create_random_store;
use crate::oracle::{Filter, QueryCase, generate_author_filter, generate_comment_filter};
use crate::results::read_pages;
use crate::schema::{Author, Comment, Post};

#[tokio::test]
async fn includes_agree_with_a_join_by_hand() {
    let (p, c) = (Post::fields(), Comment::fields());
    for seed in crate::get_seeds(8) {
        let rng = &mut Rng::with_seed(seed);
        let (store, dataset) = create_random_store(rng).await;
        for _ in 0..15 {
            let case = QueryCase::generate(rng).with_total_order().with_random_window(rng);
            let Filter { predicate, test } = generate_comment_filter(rng);
            let (offset, limit) = (rng.usize(..2), rng.usize(..3));
            let top_comments = Comment::find().filter(predicate).order_by(c.votes().desc());
            let top_comments = top_comments.order_by(c.id().asc()).offset(offset).limit(limit);
            let query = case.query.clone().include(p.author()).include(p.editor());
            let query = query.include_many(c.by_site_post());
            let query = query.include_many_with(c.by_site_post(), top_comments.select(c.id()));

            let join = |post: &Post| {
                let comments = Vec::from_iter(dataset.list_comments(post).cloned());
                let mut top = Vec::from_iter(comments.iter().filter(|c| test(c, &dataset)));
                top.sort_by_key(|comment| (-comment.votes, comment.id));
                let top_ids = Vec::from_iter(top.iter().skip(offset).take(limit).map(|c| c.id));
                let editor = post.editor.map(|id| dataset.get_author(id).clone());
                (post.clone(), dataset.get_author(post.author).clone(), editor, comments, top_ids)
            };
            let expected = Vec::from_iter(case.compute_results(&dataset).into_iter().map(join));
            let actual = store.read(async |tx| read_pages(tx, &query, 40).await).await.unwrap();
            assert!(actual == expected, "seed {seed}");
        }
    }
}

#[tokio::test]
async fn includes_nest_and_follow_compound_and_list_references() {
    let (a, c) = (Author::fields(), Comment::fields());
    for seed in crate::get_seeds(6) {
        let rng = &mut Rng::with_seed(seed);
        let (store, dataset) = create_random_store(rng).await;
        let Filter { predicate, test } = generate_author_filter(rng);
        let comments = Comment::find().select((c.id(),));
        let comments = comments.include(c.by_site_post()).include(c.mentions());
        let query = Author::find().filter(predicate).order_by(a.id().asc());
        let query = query.include_many_with(c.mentions(), comments);

        let join_comment = |comment: &Comment| {
            let post = dataset.find_post((comment.site, comment.post)).unwrap().clone();
            let mentions = comment.mentions.iter().map(|&id| dataset.get_author(id).clone());
            (comment.id, post, Vec::from_iter(mentions))
        };
        let join_author = |author: &Author| {
            let comments = dataset.comments.iter().filter(|c| c.mentions.contains(&author.id));
            (author.clone(), Vec::from_iter(comments.map(join_comment)))
        };
        let authors = dataset.authors.iter().filter(|author| test(author, &dataset));
        let actual = store.read(async |tx| tx.fetch(query.clone()).await).await.unwrap();
        assert!(actual == Vec::from_iter(authors.map(join_author)), "seed {seed}");
    }
}
