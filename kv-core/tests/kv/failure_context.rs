//! The text that a transaction adds to its final `TooOld` or `TimedOut` error.

use std::time::Duration;

use kv_core::{Error, ErrorKind, Options, ReadTx, Result};

use crate::support::{create_simulated_database, set};

const CONTEXT: &str = "full scan of User; add an index";

/// Only the first attempt sets the context, so later attempts must keep it.
async fn read_slowly(tx: &ReadTx) -> Result<()> {
    if tx.attempt() == 0 {
        tx.set_failure_context(CONTEXT);
    }
    tx.get(b"a").await?;
    tokio::time::sleep(Duration::from_secs(6)).await;
    tx.get(b"b").await.map(drop)
}

#[tokio::test(start_paused = true)]
async fn the_final_error_of_a_slow_transaction_includes_its_context_once() {
    let db = create_simulated_database(0);
    set(&db, b"a", b"").await;
    for (options, expected_kind) in [
        (Options::default(), ErrorKind::TooOld),
        (Options::default().retry_limit(0), ErrorKind::TooOld),
        (Options::default().timeout(Duration::from_secs(1)), ErrorKind::TimedOut),
        (Options::default().timeout(Duration::from_secs(8)), ErrorKind::TimedOut),
    ] {
        let db = db.with_options(options);
        let mut manual = db.begin();
        let manual_error = loop {
            let error = read_slowly(&manual).await.unwrap_err();
            if let Err(error) = manual.on_error(error).await {
                break error;
            }
        };
        for error in [
            db.read(async |tx| read_slowly(tx).await).await.unwrap_err(),
            db.write(async |tx| read_slowly(tx).await).await.unwrap_err(),
            manual_error,
        ] {
            assert_eq!(error.kind(), expected_kind, "{error}");
            assert_eq!(error.to_string().matches(CONTEXT).count(), 1, "{error}");
        }
    }
}

#[tokio::test]
async fn other_errors_omit_the_context() {
    let db = create_simulated_database(0).with_options(Options::default().retry_limit(0));
    let result = db.write(async |tx| {
        tx.set_failure_context(CONTEXT);
        Err::<(), _>(Error::conflict(None))
    });
    assert_eq!(result.await.unwrap_err().to_string(), Error::conflict(None).to_string());
}
