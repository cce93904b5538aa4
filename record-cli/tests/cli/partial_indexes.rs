//! Partial indexes, which the binary knows only from the catalog.

use record_layer::prelude::*;

use crate::support::Fixture;

#[record(index(id, when(deleted != None, age >= 18 || !(age < 3)), name = selected))]
struct Person {
    #[key]
    id: u32,
    age: u8,
    deleted: Option<u32>,
}

#[tokio::test]
async fn a_predicate_is_shown_and_maintained() {
    let fixture = Fixture::new();
    fixture.store("s").await.with::<Person>().open().await.unwrap();
    let schema = fixture.run("schema s --format csv").ok();
    assert!(
        schema.contains("index(id) when(deleted != None, age >= 18 || !(age < 3))"),
        "{schema}"
    );

    fixture.run(r#"put s Person {"id":1,"age":3,"deleted":7}"#).ok();
    fixture.run(r#"put s Person {"id":2,"age":2,"deleted":7}"#).ok();
    fixture.run(r#"put s Person {"id":3,"age":20}"#).ok();
    let store = fixture.store("s").await.with::<Person>().open().await.unwrap();
    let ids = store.scan(Person::selected()).map_ok(|person| person.id);
    assert_eq!(ids.try_collect::<Vec<_>>().await.unwrap(), [1]);
}
