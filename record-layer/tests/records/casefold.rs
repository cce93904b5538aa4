//! Columns with `casefold` treat all spellings of a string as one value.

use record_layer::prelude::*;

use crate::support::*;

#[record(index(desc(casefold(each(tags)))), count(by(casefold(city))))]
#[derive(Clone, Debug, Default, PartialEq)]
struct User {
    #[key]
    id: u32,
    #[unique(casefold)]
    name: String,
    #[index(lowercase)]
    city: String,
    tags: Vec<String>,
}

fn create_user(id: u32, name: &str) -> User {
    User { id, name: name.into(), city: name.into(), tags: vec![name.into()] }
}

const SPELLINGS: [[&str; 3]; 5] = [
    ["Straße", "STRASSE", "strasse"],
    ["Jose\u{301}", "JOSÉ", "josé"],
    ["ＡＤＡ", "Ada", "ada"],
    ["ﬁona", "FIONA", "fiona"],
    ["ΟΔΟΣ", "οδος", "οδοσ"],
];

async fn create_store() -> Store {
    create_store_with((0..).zip(SPELLINGS).map(|(id, spellings)| create_user(id, spellings[0])))
        .await
}

#[tokio::test]
async fn every_spelling_finds_the_record_and_violates_its_unique_value() {
    let store = create_store().await;
    for (id, spellings) in (0..).zip(SPELLINGS) {
        let expected = [create_user(id, spellings[0])];
        for name in spellings {
            assert_eq!(fetch(&store, User::by_name().eq(name)).await, expected);
            assert_eq!(fetch(&store, User::by_name().starts_with(name)).await, expected);
            assert_eq!(fetch(&store, User::by_tags().eq(name)).await, expected);
            let count = store.read(async |tx| tx.total(User::count_by_city().eq(name)).await).await;
            assert_eq!(count.unwrap(), 1);
            let duplicate = put(&store, create_user(9, name)).await;
            assert_fails(duplicate, ErrorKind::UniqueViolation, &["by_name"]);
        }
    }
    // Accents still count, and `lowercase` neither normalizes nor folds.
    put(&store, create_user(9, "Jose")).await.unwrap();
    assert_eq!(fetch(&store, User::by_city().any_of(["STRASSE", "josé", "ada"])).await, []);
    assert_verifies(&store).await;
}

#[tokio::test]
async fn predicates_compare_the_stored_spelling() {
    let (store, name) = (create_store().await, User::fields().name());
    let find_names = async |query| {
        let select = User::find().filter(query).select(name);
        store.read(async |tx| tx.fetch(select.clone()).await).await.unwrap()
    };
    assert_eq!(find_names(name.eq("Straße")).await, ["Straße"]);
    assert_eq!(find_names(name.eq("strasse")).await, [""; 0]);
    assert_eq!(find_names(name.starts_with("Jose")).await, ["Jose\u{301}"]);
    let by_index = User::find().filter(name.eq("ＡＤＡ")).require_index();
    assert_eq!(store.read(async |tx| tx.count(by_index.clone()).await).await.unwrap(), 1);
}

#[tokio::test]
async fn a_client_without_the_type_sees_and_applies_the_option() {
    let typed = create_store().await;
    let store = typed.database().store("test").open().await.unwrap();
    let users = store.record_type("User").await.unwrap();
    let query = users.query("by_name").unwrap();
    let column = &query.open_columns()[0];
    assert!(column.casefold && !column.lowercase);
    let query = query.eq("STRASSE");
    assert_eq!(store.read(async |tx| query.count(tx).await).await.unwrap(), 1);
}
