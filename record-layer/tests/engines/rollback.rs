//! An older client meets a tenant that a newer one created.

use record_layer::kv::testing;
use record_layer::prelude::*;

#[record(name = "User")]
#[derive(Debug, PartialEq)]
struct First {
    #[key]
    id: u32,
    #[index]
    name: String,
    level: Level,
}

#[derive(Field, Debug, PartialEq)]
enum Level {
    Low,
    High,
}

#[record(name = "User")]
#[derive(Debug, PartialEq)]
struct Second {
    #[index]
    #[field(default = 7)]
    credit: i64,
    #[key]
    id: u64,
    #[index]
    #[field(was = "name")]
    full_name: String,
    nickname: Option<String>,
    #[index]
    level: Grade,
}

#[derive(Field, Debug, PartialEq)]
enum Grade {
    Middle,
    #[field(was = "High")]
    Top,
    Low,
}

fn create_second(id: u64, name: &str, credit: i64, nickname: Option<&str>) -> Second {
    let (full_name, nickname) = (name.into(), nickname.map(Into::into));
    Second { credit, id, full_name, nickname, level: Grade::Top }
}

#[tokio::test]
async fn an_older_client_opens_once_another_store_shows_that_it_is_older() {
    let db = Database::from_raw(testing::database().await);
    let newer = db.store("new tenant").with::<Second>().open().await.unwrap();
    newer.load([create_second(1, "Ada", 50, Some("A"))]).await.unwrap();
    let roll_back = async || db.store("new tenant").with::<First>().open().await;
    assert_eq!(roll_back().await.unwrap_err().kind(), ErrorKind::SchemaMismatch);

    db.store("old tenant").with::<First>().open().await.unwrap();
    let older = roll_back().await.unwrap();
    let first = |id, name: &str| First { id, name: name.into(), level: Level::High };
    let found = older.read(async |tx| tx.fetch(First::by_name().eq("Ada")).await).await;
    assert_eq!(found.unwrap(), [first(1, "Ada")]);
    older.load([first(1, "Ada L."), first(2, "Bob")]).await.unwrap();

    for newer in [newer, db.store("new tenant").with::<Second>().open().await.unwrap()] {
        let found = newer.read(async |tx| tx.fetch(Second::by_level().eq(Grade::Top)).await).await;
        assert_eq!(
            found.unwrap(),
            [create_second(1, "Ada L.", 50, Some("A")), create_second(2, "Bob", 7, None)]
        );
        assert_eq!(newer.verify().await.unwrap().problems, []);
    }
}

#[tokio::test]
async fn a_type_that_cannot_be_an_earlier_version_is_rejected() {
    #[record(name = "User")]
    struct Unrelated {
        #[key]
        id: u32,
        name: u8,
    }
    let db = Database::from_raw(testing::database().await);
    db.store("one").with::<Second>().open().await.unwrap();
    db.store("other").with::<Unrelated>().open().await.unwrap();
    let refusal = db.store("one").with::<Unrelated>().open().await.unwrap_err();
    assert_eq!(refusal.kind(), ErrorKind::SchemaMismatch);
}
