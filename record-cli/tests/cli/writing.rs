use crate::support::{Fixture, Order, users};

#[tokio::test]
async fn put_replaces_a_record_only_with_the_replace_flag() {
    let shop = Fixture::shop(Vec::new()).await;
    let bo = r#"{"id": 2, "email": "bo@example.com", "city": "Tromsø", "age": 20,
                 "credit": -0.25, "born": "2006-01-02"}"#;
    shop.run_with_stdin("put shop User -", bo.replace("20,", "19,")).ok();
    shop.run_with_stdin("put shop User -", bo).assert_failure(4, "pass --replace");
    shop.run_with_stdin("put shop User - --replace", bo).ok();
    for (from, to, cause) in [
        ("\"id\": 2", "\"id\": 5", "unique"),
        ("20,", "256,", "field `age`: 256 does not fit"),
        ("\"age\": 20,", "", "field `age` is missing"),
        ("\"age\"", "\"years\"", "there is no field \"years\""),
        ("20,", "20, \"age\": 21,", "twice"),
        ("\"Tromsø\"", "7", "expected String"),
        ("}", "", "invalid JSON"),
    ] {
        shop.run_with_stdin("put shop User - --replace", bo.replace(from, to))
            .assert_failure(4, cause);
    }
    assert_eq!(shop.users().await, users()[1..2]);
}

#[tokio::test]
async fn destructive_commands_need_confirmation() {
    let shop = Fixture::shop(users()).await;
    let store = shop.open_shop().await;
    store.load([Order { id: 1, user: 2 }, Order { id: 2, user: 3 }]).await.unwrap();
    store.job("done").for_each(Order::all(), async |_, _| Ok(())).await.unwrap();
    drop(store);
    for (command, listing, trace) in [
        ("delete shop User 2", "export shop Order", "\"user\":2"),
        ("forget-job shop done", "jobs", "done"),
        ("drop-index shop User by_note", "schema shop", "by_note"),
        ("drop-type shop Order", "schema shop", "Order"),
        ("drop-store shop", "stores", "shop"),
    ] {
        shop.run(command).assert_failure(2, "pass --yes");
        assert!(shop.run(listing).ok().contains(trace), "{command}");
        shop.run(&format!("{command} --yes")).ok();
        assert!(!shop.run(listing).ok().contains(trace), "{command}");
        shop.run(&format!("{command} --yes")).assert_failure(3, "there is no");
    }
}

#[tokio::test]
async fn an_export_replaces_a_file_only_with_confirmation() {
    let shop = Fixture::shop(users()).await;
    std::fs::write(shop.path("users.tsv"), "precious").unwrap();
    shop.run("export shop User users.tsv").assert_failure(2, "pass --yes");
    assert_eq!(std::fs::read(shop.path("users.tsv")).unwrap(), b"precious");
    shop.run("export shop User users.tsv --yes").ok();
    assert!(std::fs::read(shop.path("users.tsv")).unwrap().starts_with(b"id\temail\t"));
    shop.run("export shop User users.xlsx").assert_failure(2, "--format");
}
