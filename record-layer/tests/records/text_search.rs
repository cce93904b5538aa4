//! Text searches match what people type.

use record_layer::prelude::*;

use crate::support::*;

#[record]
#[derive(Debug)]
struct Note {
    #[key]
    id: usize,
    #[index(text)]
    body: String,
    #[index(text, each)]
    lines: Vec<String>,
}

async fn create_store(bodies: &[impl AsRef<str> + Sync]) -> Store {
    let notes = bodies.iter().map(AsRef::as_ref).enumerate().map(|(id, body)| Note {
        id,
        body: body.into(),
        lines: body.split(' ').map(String::from).collect(),
    });
    create_store_with(notes).await
}

/// The ids that `query` finds, ascending, after checking that counting and paging agree.
async fn find_ids<C>(store: &Store, query: Query<'static, Note, C>) -> Vec<usize> {
    let query = query.boxed();
    let read = store.read(async |tx| {
        let mut ids = Vec::from_iter(tx.fetch(query.clone()).await?.iter().map(|note| note.id));
        assert_eq!(tx.count(query.clone()).await?, ids.len() as u64);
        let paged = fetch_pages(tx, &query, 3).await?;
        assert_eq!(Vec::from_iter(paged.iter().flatten().map(|note| note.id)), ids);
        ids.sort_unstable();
        Ok(ids)
    });
    read.await.unwrap()
}

#[tokio::test]
async fn composition_case_width_and_apostrophes_make_no_difference() {
    let spellings: [&[&str]; 7] = [
        &["cafe\u{301}", "café", "CAFÉ"],
        &["Gießen", "GIESSEN", "GIEẞEN"],
        &["Don’t", "don't", "DON´T"],
        &["ＲＵＳＴ", "rust", "ru\u{AD}st"],
        &["İzmir", "izmir"],
        &["ｶﾞｲﾄﾞ", "ガイド", "カ\u{3099}イト\u{3099}"],
        &["한글", "\u{1112}\u{1161}\u{11AB}글"],
    ];
    let bodies = spellings.concat();
    let store = create_store(&bodies).await;
    for group in spellings {
        let expected = Vec::from_iter((0..bodies.len()).filter(|&id| group.contains(&bodies[id])));
        for text in group {
            let search = Note::search_body;
            assert_eq!(find_ids(&store, search().all_words(text)).await, expected, "{text}");
            assert_eq!(find_ids(&store, search().any_word(text)).await, expected, "{text}");
            assert_eq!(find_ids(&store, search().prefix(text)).await, expected, "{text}");
        }
    }
}

#[tokio::test]
async fn scripts_without_spaces_match_by_adjacency() {
    let bodies = [
        "京都の東",
        "東京に行く",
        "東京と京都",
        "東京都庁",
        "ฉันรักภาษาไทย",
        "新しいTシャツ",
        "t シャツ",
    ];
    let store = create_store(&bodies).await;
    let search = Note::search_body;
    for (text, expected) in [
        ("東", &[0, 1, 2, 3][..]),
        ("東京", &[1, 2, 3]),
        ("東京都", &[3]),
        ("行く", &[1]),
        ("ภาษา", &[4]),
        ("ไทยภาษา", &[]),
    ] {
        assert_eq!(find_ids(&store, search().all_words(text)).await, expected, "{text}");
        assert_eq!(find_ids(&store, search().prefix(text)).await, expected, "{text}");
    }
    assert_eq!(find_ids(&store, search().all_words("東京　京都")).await, [2, 3]);
    assert_eq!(find_ids(&store, search().any_word("東京都、行く")).await, [1, 3]);
    assert_eq!(find_ids(&store, search().all_words("東京都").or(Note::all().eq(0))).await, [0, 3]);
    assert_eq!(find_ids(&store, search().all_words("東京都").and(Note::all().eq(2))).await, []);
    assert_eq!(find_ids(&store, search().prefix("tシャ")).await, [5]);
    assert_eq!(find_ids(&store, search().prefix("しいt")).await, [5]);
    assert_eq!(find_ids(&store, search().prefix("t シャ")).await, []);

    let notes = store.record_type("Note").await.unwrap();
    let index = || notes.query("search_body").unwrap();
    for query in
        [index().all_words("東京都"), index().any_word("東京都"), index().word_prefix("東京都")]
    {
        assert_eq!(store.read(async |tx| query.count(tx).await).await.unwrap(), 1);
    }
}

#[tokio::test]
async fn searches_without_spaces_agree_with_substring_tests() {
    let mut rng = fastrand::Rng::with_seed(1);
    let mut generate_text = |alphabet: &[char], max_length: usize| -> String {
        (0..rng.usize(1..=max_length)).map(|_| choose_one(&mut rng, alphabet)).collect()
    };
    let bodies = Vec::from_iter((0..40).map(|_| generate_text(&['東', '京', 'の', ' '], 12)));
    let store = create_store(&bodies).await;
    let select = |test: &dyn Fn(&str) -> bool| {
        Vec::from_iter((0..bodies.len()).filter(|&id| test(&bodies[id])))
    };
    for _ in 0..25 {
        let [first, second] = [5, 3].map(|length| generate_text(&['東', '京', 'の'], length));
        let text = format!("{first} {second}");
        for search in [Note::search_body(), Note::search_lines()] {
            let both = select(&|body| body.contains(&first) && body.contains(&second));
            assert_eq!(find_ids(&store, search.clone().all_words(&text)).await, both, "{text}");
            let either = select(&|body| body.contains(&first) || body.contains(&second));
            assert_eq!(find_ids(&store, search.clone().any_word(&text)).await, either, "{text}");
            let expected = select(&|body| body.contains(&first));
            assert_eq!(find_ids(&store, search.prefix(&first)).await, expected, "{first}");
        }
    }
    assert_verifies(&store).await;
}
