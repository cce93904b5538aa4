use crate::support::{Fixture, users};

#[tokio::test]
async fn restored_copied_and_compacted_databases_have_the_same_records() {
    let shop = Fixture::shop(users()).await;
    let records = shop.run("export shop User").ok();
    for line in ["backup saved", "restore saved --db restored", "copy --to-db copied", "compact"] {
        shop.run(line).ok();
    }
    for db in ["restored", "copied", "db"] {
        assert_eq!(shop.run(&format!("export shop User --db {db}")).ok(), records);
    }
    for line in ["backup copied", "restore saved", "copy --to-db restored"] {
        assert_ne!(shop.run(line).code, 0, "{line} wrote over a database");
    }
}

#[tokio::test]
async fn verify_reports_a_missing_entry_and_repair_restores_it() {
    let shop = Fixture::shop(users()).await;
    let store = shop.open_shop().await;
    let damage = store.write(async |tx| {
        let all = tx.raw().range(b"\xFD", b"\xFE").fetch().await?;
        let has_email = |key: &&[u8]| key.ends_with(b"bo@example.com\0");
        Ok(tx.raw().clear(all.iter().map(|(key, _)| key).find(has_email).unwrap())?)
    });
    damage.await.unwrap();
    drop(store);

    let found = shop.run("verify");
    assert!(found.out.contains("by_email"), "{found:?}");
    found.assert_failure(6, "1 problem");
    assert_eq!(shop.run("repair shop").column("index"), ["by_email"]);
    assert_eq!(shop.run("verify").ok(), "");
    assert_eq!(shop.run("query shop User by_email bo@example.com").column("id"), [2]);
}
