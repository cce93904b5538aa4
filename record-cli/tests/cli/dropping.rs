use record_layer::prelude::*;

use crate::support::Fixture;

#[tokio::test]
async fn drop_index_accepts_each_qualified_name_of_an_ambiguous_index() {
    #[record(name = "User")]
    struct UniqueUser {
        #[key]
        id: u32,
        #[unique]
        name: String,
    }
    #[record(name = "User")]
    struct IndexedUser {
        #[key]
        id: u32,
        #[index]
        name: String,
    }
    for (position, remaining_kind) in [(0, "Value"), (1, "Unique")] {
        let fixture = Fixture::new();
        fixture.store("s").await.with::<UniqueUser>().open().await.unwrap();
        fixture.store("s").await.with::<IndexedUser>().open().await.unwrap();
        // Without `--yes`, so the name is rejected before the confirmation.
        let output = fixture.run("drop-index s User by_name");
        let mut names = output.err.split('"').filter(|part| part.starts_with("by_name@"));
        let name = names.nth(position).expect(&output.err);
        fixture.run(&format!("drop-index s User {name} --yes")).ok();
        let store = fixture.store("s").await.open().await.unwrap();
        let indexes = store.record_type("User").await.unwrap().indexes().unwrap();
        let kinds = Vec::from_iter(indexes.iter().map(|index| format!("{:?}", index.kind)));
        assert_eq!(kinds, [remaining_kind]);
    }
}

#[tokio::test]
async fn delete_takes_a_cascade_larger_than_a_transaction() {
    #[record]
    struct Directory {
        #[key]
        id: u32,
    }
    #[record]
    struct File {
        #[key]
        id: u32,
        #[references(Directory, cascade)]
        directory: u32,
        content: Vec<u8>,
    }
    let fixture = Fixture::new();
    let open = async || fixture.store("s").await.with::<Directory>().with::<File>().open().await;
    let store = open().await.unwrap();
    store.load([Directory { id: 1 }, Directory { id: 2 }]).await.unwrap();
    let create_file = |id| File { id, directory: 1 + u32::from(id == 0), content: vec![7; 90_000] };
    store.load((0..400).map(create_file)).await.unwrap();
    drop(store);

    fixture.run("delete s Directory 1 --yes").ok();
    let files = fixture.run("query s File all");
    assert_eq!(files.column("id"), [0]);
}
