//! Indexes that were built with other Unicode tables. The tests edit the catalog and the entries to
//! be what a client with those tables would have stored.

use ciborium::Value;
use record_layer::prelude::*;
use record_layer::schema::IndexState;

use crate::required_features::{edit_catalog, get_field, get_items, read_catalog};
use crate::support::*;

/// Unicode 16 added this as the upper case of `ƛ`.
const RECENT_LETTER: char = '\u{A7DC}';
/// An unassigned code point.
const FUTURE_LETTER: char = '\u{50000}';
/// Stored character classes.
const UNASSIGNED: u32 = 1;
const CASED_LETTER: u32 = 2;

#[record]
#[derive(Clone, Debug, PartialEq)]
struct User {
    #[key]
    id: u32,
    #[unique(casefold)]
    name: String,
    #[unique(lowercase)]
    email: String,
    #[index(text)]
    bio: String,
}

fn create_user(id: u32, text: &str) -> User {
    User { id, name: text.into(), email: text.into(), bio: text.into() }
}

/// The ids that each of the three indexes finds for `text`, which must be the same.
async fn find_ids(store: &Store, text: &str) -> Vec<u32> {
    let by_name = fetch(store, User::by_name().eq(text)).await;
    assert_eq!(fetch(store, User::by_email().eq(text)).await, by_name);
    assert_eq!(fetch(store, User::search_bio().all_words(text)).await, by_name);
    by_name.iter().map(|user| user.id).collect()
}

async fn assert_queries_fail(store: &Store, text: &str, kind: ErrorKind, code_point: &str) {
    for query in [
        User::by_name().eq(text).boxed(),
        User::by_email().starts_with(text).boxed(),
        User::search_bio().any_word(text).boxed(),
        User::search_bio().prefix(text).boxed(),
    ] {
        let count = store.read(async |tx| tx.count(query.clone()).await).await;
        assert_fails(count, kind, &["User::", code_point]);
    }
}

async fn list_index_states(store: &Store) -> Vec<(String, IndexState)> {
    let indexes = store.record_type("User").await.unwrap().indexes().unwrap().into_iter();
    let mut states = Vec::from_iter(indexes.map(|index| (index.name, index.state)));
    states.sort_by(|a, b| a.0.cmp(&b.0));
    states
}

/// Unlike [`list_index_states`], this includes the successors of indexes.
async fn count_stored_indexes(store: &Store) -> usize {
    let (_, mut catalog) = read_catalog(store.database()).await;
    get_items(&mut get_items(&mut catalog, "tables")[0], "indexes").len()
}

async fn assert_rebuilt(store: &Store) {
    assert_eq!(count_stored_indexes(store).await, 3);
    let expected =
        ["by_email", "by_name", "search_bio"].map(|name| (name.into(), IndexState::Ready));
    assert_eq!(list_index_states(store).await, expected);
    assert_verifies(store).await;
    let before = dump_rows(store.database()).await;
    open::<User>(store.database()).await;
    assert_eq!(dump_rows(store.database()).await, before, "a second open rebuilds nothing");
}

async fn edit_indexes(db: &Database, edit: impl Fn(&mut Value)) {
    let edit_all = |catalog: &mut Value| {
        get_items(&mut get_items(catalog, "tables")[0], "indexes").iter_mut().for_each(edit)
    };
    edit_catalog(db, edit_all).await;
}

/// Makes the indexes those of a client whose tables have `class` for `character`.
async fn set_stored_class(db: &Database, character: char, class: u32) {
    let edit = |index: &mut Value| {
        let (analysis, config) = (get_field(index, "analysis"), bincode::config::standard());
        let classes = get_field(analysis, "classes").as_bytes_mut().unwrap();
        let (mut runs, _): (Vec<u32>, _) = bincode::decode_from_slice(classes, config).unwrap();
        let (mut position, mut offset) = (0, u32::from(character));
        while offset >= runs[position] >> 4 {
            (position, offset) = (position + 1, offset - (runs[position] >> 4));
        }
        let (length, other) = (runs[position] >> 4, runs[position] & 15);
        let split = [offset << 4 | other, 1 << 4 | class, (length - offset - 1) << 4 | other];
        runs.splice(position..=position, split);
        *classes = bincode::encode_to_vec(runs, config).unwrap();
        let count = get_field(analysis, "assigned_count");
        let change = if class == UNASSIGNED { -1 } else { 1 };
        *count = (count.deserialized::<i64>().unwrap() + change).into();
    };
    edit_indexes(db, edit).await;
}

/// Replaces `from` with `to` in the key of every entry.
async fn rewrite_entries(db: &Database, from: &str, to: &str) {
    for (key, value) in dump_rows(db).await {
        if let Some(start) = key.windows(from.len()).position(|part| part == from.as_bytes()) {
            let new_key = [&key[..start], to.as_bytes(), &key[start + from.len()..]].concat();
            db.raw().write(async |tx| tx.clear(&key).and(tx.set(&new_key, &value))).await.unwrap();
        }
    }
}

/// A store whose record 0 was indexed by a client that does not know [`RECENT_LETTER`].
async fn create_outdated_store(others: &[&str]) -> Store {
    let store = create_store_with([create_user(0, &format!("a{RECENT_LETTER}"))]).await;
    rewrite_entries(store.database(), "aƛ", &format!("a{RECENT_LETTER}")).await;
    store.load((1..).zip(others).map(|(id, text)| create_user(id, text))).await.unwrap();
    set_stored_class(store.database(), RECENT_LETTER, UNASSIGNED).await;
    store
}

/// Starts the rebuilds, and stops after the first record.
async fn interrupt_open(db: &Database) {
    let token = CancellationToken::new();
    let builder = db.store("test").with::<User>().chunk_records(1);
    let open = builder.on_progress(cancel_after_records(1, &token)).cancel_on(token).open().await;
    assert_fails(open, ErrorKind::Cancelled, &[]);
}

#[tokio::test]
async fn newer_tables_rebuild_the_indexes_once_and_strand_no_entry() {
    let store = create_outdated_store(&["José"]).await;
    open::<User>(store.database()).await;
    assert_rebuilt(&store).await;
    assert_eq!(find_ids(&store, "Aƛ").await, [0]);
    for id in [0, 1] {
        delete::<User>(&store, id).await.unwrap();
    }
    let empty_store = open::<User>(&crate::database().await).await;
    assert_eq!(
        dump_rows(store.database()).await.len(),
        dump_rows(empty_store.database()).await.len()
    );
}

#[tokio::test]
async fn indexes_answer_and_enforce_uniqueness_during_their_rebuild() {
    let store = create_outdated_store(&["José", "東京", "Zoë"]).await;
    interrupt_open(store.database()).await;
    assert_eq!(count_stored_indexes(&store).await, 6);

    assert_eq!(find_ids(&store, "ZOË").await, [3]);
    assert_fails(put(&store, create_user(9, "ZOË")).await, ErrorKind::UniqueViolation, &[]);
    put(&store, create_user(1, "Łukasz")).await.unwrap();
    delete::<User>(&store, 2).await.unwrap();
    // Only the earlier tables could locate the entries of record 0.
    assert_fails(delete::<User>(&store, 0).await, ErrorKind::IndexNotReady, &["U+A7DC"]);
    let text = format!("a{RECENT_LETTER}");
    assert_queries_fail(&store, &text, ErrorKind::IndexNotReady, "U+A7DC").await;
    assert_verifies(&store).await;

    open::<User>(store.database()).await;
    assert_rebuilt(&store).await;
    for (text, expected) in [("aƛ", &[0][..]), ("łukasz", &[1]), ("josé", &[]), ("東京", &[])]
    {
        assert_eq!(find_ids(&store, text).await, expected);
    }
}

#[tokio::test]
async fn concurrent_opens_share_a_rebuild() {
    let store = create_outdated_store(&["José", "Zoë"]).await;
    let db = wrap_with_latency(store.database());
    tokio::join!(open::<User>(&db), open::<User>(&db), open::<User>(&db));
    assert_rebuilt(&store).await;
}

#[tokio::test]
async fn older_tables_rebuild_nothing_and_reject_only_the_characters_that_they_lack() {
    let text = format!("a{FUTURE_LETTER}");
    let db = create_store_with([create_user(0, &text)]).await.database().clone();
    set_stored_class(&db, FUTURE_LETTER, CASED_LETTER).await;
    let before = dump_rows(&db).await;
    let store = open::<User>(&db).await;
    store.build_indexes().await.unwrap();
    assert_fails(put(&store, create_user(1, &text)).await, ErrorKind::NewerFormat, &["U+50000"]);
    assert_fails(put(&store, create_user(0, "a")).await, ErrorKind::NewerFormat, &["U+50000"]);
    assert_fails(delete::<User>(&store, 0).await, ErrorKind::NewerFormat, &["U+50000"]);
    assert_queries_fail(&store, &text, ErrorKind::NewerFormat, "U+50000").await;
    assert_eq!(dump_rows(&db).await, before);

    for text in ["Zoë", "東京都", "ภาษา", "a\u{1FAFF}", "a\u{50001}"] {
        put(&store, create_user(1, text)).await.unwrap();
        assert_eq!(find_ids(&store, text).await, [1]);
        delete::<User>(&store, 1).await.unwrap();
    }
    assert_eq!(dump_rows(&db).await, before);
}

#[tokio::test]
async fn an_older_client_does_not_fail_the_build_of_a_newer_one() {
    let store = create_store_with([create_user(0, &format!("a{FUTURE_LETTER}"))]).await;
    set_stored_class(store.database(), FUTURE_LETTER, CASED_LETTER).await;
    edit_indexes(store.database(), |index| *get_field(index, "state") = "Building".into()).await;
    assert_fails(store.build_indexes().await, ErrorKind::NewerFormat, &["U+50000"]);
    assert!(list_index_states(&store).await.iter().all(|index| index.1 == IndexState::Building));
}

#[tokio::test]
async fn unknown_rules_reject_all_text_and_leave_records_readable() {
    let store = create_store_with([create_user(0, "ada")]).await;
    let set_rules =
        |index: &mut Value| *get_field(get_field(index, "analysis"), "rules") = 2.into();
    edit_indexes(store.database(), set_rules).await;
    let store = open::<User>(store.database()).await;
    assert_eq!(fetch_all::<User>(&store).await, [create_user(0, "ada")]);
    assert_fails(delete::<User>(&store, 0).await, ErrorKind::NewerFormat, &["upgrade"]);
    assert_queries_fail(&store, "ada", ErrorKind::NewerFormat, "U+0061").await;
}

#[tokio::test]
async fn values_that_become_duplicates_keep_the_earlier_index_in_use() {
    let db = create_outdated_store(&["aƛ", "Zoë"]).await.database().clone();
    let store = open::<User>(&db).await;
    let before = dump_rows(&db).await;
    open::<User>(&db).await;
    assert_eq!(dump_rows(&db).await, before, "a failed rebuild is not repeated at each open");
    assert_fails(put(&store, create_user(9, "ZOË")).await, ErrorKind::UniqueViolation, &[]);
    assert_fails(store.build_indexes().await, ErrorKind::UniqueViolation, &["User 0", "User 1"]);

    delete::<User>(&store, 1).await.unwrap();
    store.build_indexes().await.unwrap();
    assert_rebuilt(&store).await;
    assert_eq!(find_ids(&store, "aƛ").await, [0]);
}

#[tokio::test]
async fn indexes_without_a_stored_analysis_are_rebuilt_while_writes_continue() {
    let user = User { name: "0".into(), email: "0".into(), ..create_user(0, "Gießen") };
    let store = create_store_with([user.clone(), create_user(1, "Ærø")]).await;
    rewrite_entries(store.database(), "giessen", "gießen").await;
    let remove_analysis = |index: &mut Value| {
        if *get_field(index, "name") != "by_name".into() {
            index.as_map_mut().unwrap().retain(|(name, _)| *name != "analysis".into());
        }
    };
    edit_indexes(store.database(), remove_analysis).await;

    // A client without types starts no rebuild, and never misses a match.
    let before = dump_rows(store.database()).await;
    store.database().store("test").open().await.unwrap();
    assert_eq!(dump_rows(store.database()).await, before);
    assert_eq!(find_ids(&store, "ÆRØ").await, [1]);
    let search = || User::search_bio().all_words("Gießen");
    let count = store.read(async |tx| tx.count(search()).await).await;
    let error = assert_fails(count, ErrorKind::IndexNotReady, &["U+00DF"]);
    assert_eq!(error.index_name(), Some("search_bio"));

    interrupt_open(store.database()).await;
    put(&store, create_user(2, "東京’s Straße")).await.unwrap();
    let duplicate = User { name: "9".into(), ..create_user(9, "ærø") };
    assert_fails(put(&store, duplicate).await, ErrorKind::UniqueViolation, &["by_email"]);

    open::<User>(store.database()).await;
    assert_rebuilt(&store).await;
    assert_eq!(fetch(&store, search()).await, [user]);
}
