//! A stored `ZonedDateTime` does not depend on the system's time zone database.

use std::process::Command;

use jiff::Timestamp;
use record_layer::prelude::*;
use record_layer::{Result, dynamic::Value};

use crate::{fetch_all, holder, open, put};

holder!(Zoned: jiff::ZonedDateTime);

/// jiff reads `TZDIR` once per process, so the test runs itself in a child process.
#[tokio::test]
async fn a_zone_that_the_system_lacks_is_readable_and_writable() -> Result<()> {
    const CHILD_MARKER: &str = "RECORD_LAYER_TEST_MINIMAL_TZDIR";
    if std::env::var_os(CHILD_MARKER).is_none() {
        // jiff ignores an empty directory.
        let zone_directory = tempfile::tempdir().unwrap();
        std::fs::write(zone_directory.path().join("Placeholder"), "TZif").unwrap();
        let output = Command::new(std::env::current_exe().unwrap())
            .arg("a_zone_that_the_system_lacks")
            .env(CHILD_MARKER, "1")
            .env("TZDIR", zone_directory.path())
            .output()
            .unwrap();
        let stdout = String::from_utf8_lossy(&output.stdout);
        assert!(output.status.success() && stdout.contains("1 passed"), "{stdout}");
        return Ok(());
    }
    assert!(jiff::tz::TimeZone::get("Europe/Oslo").is_err());
    let store = open::<Zoned>(&Database::memory()).await?;
    let record_type = store.record_type("Holder").await?;
    let zoned = [("timestamp", Value::Timestamp(0)), ("time_zone", "Europe/Oslo".into())];
    let fields = [("id", 0.into()), ("value", Value::from_fields(zoned)), ("after", 0.into())];
    let record = Value::from_fields(fields);
    store.write(async |tx| record_type.put(tx, &record).await).await?;

    let stored = fetch_all::<Zoned>(&store).await?.remove(0);
    assert_eq!(stored.value.timestamp(), Timestamp::UNIX_EPOCH);
    assert_eq!(stored.value.to_string(), "1970-01-01T01:00:00+01:00[Europe/Oslo]");
    put(&store, &stored).await
}
