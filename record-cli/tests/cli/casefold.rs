use record_layer::prelude::*;

use crate::support::Fixture;

#[record]
struct Member {
    #[key]
    id: u32,
    #[unique(casefold)]
    name: String,
}

#[tokio::test]
async fn commands_show_and_apply_casefold() {
    let club = Fixture::new();
    club.store("club").await.with::<Member>().open().await.unwrap();
    let schema = club.run("schema club Member --format csv").ok();
    assert!(schema.contains("unique(casefold(name))"), "{schema}");

    std::fs::write(club.path("members.csv"), "id,name\n1,Straße\n2,STRASSE\n").unwrap();
    let import = club.run("import club Member members.csv");
    assert!(import.code != 0 && import.err.contains("unique"), "{import:?}");
    std::fs::write(club.path("members.csv"), "id,name\n1,Straße\n").unwrap();
    club.run("import club Member members.csv").ok();
    assert_eq!(club.run("query club Member by_name STRASSE").column("id"), [1]);
}
