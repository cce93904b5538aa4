//! No name, key or cursor leads from one store to another's data.

use record_layer::prelude::*;

#[record(count)]
#[derive(Debug, PartialEq)]
struct Note {
    #[key]
    key: Vec<u8>,
    #[unique]
    title: String,
    owner: usize,
}

/// Prefixes of one another, and what tuples and paths give a meaning to.
const NAMES: [&str; 12] =
    ["", "\0", "a", "A", "a\0", "a\0\0", "a\0\u{2}b", "a\0ÿ", "a/b", "../a", "é", "e\u{301}"];
const KEYS: [&[u8]; 7] = [b"", b"\0", b"\0\xff", b"\xfc", b"\xfd\x15\x01", b"\xff", b"\xff\xff"];

fn create_notes(owner: usize) -> Vec<Note> {
    let note = |(key, title): (&[u8], &str)| Note { key: key.into(), title: title.into(), owner };
    KEYS.into_iter().zip(["", "\0", "\0\0", "a", "a\0", "ÿ", "\u{10FFFF}"]).map(note).collect()
}

async fn open_store(db: &Database, name: &str) -> Store {
    db.store(name).with::<Note>().open().await.unwrap()
}

async fn create_populated_store(db: &Database, name: &str, owner: usize) -> Store {
    let store = open_store(db, name).await;
    store.load(create_notes(owner)).await.unwrap();
    store
}

async fn assert_notes(store: &Store, expected: &[Note]) {
    let check = store.read(async |tx| {
        assert_eq!(tx.fetch(Note::all()).await?, expected);
        assert_eq!(tx.fetch(Note::by_title().starts_with("")).await?, expected);
        assert_eq!(tx.total(Note::count_all()).await?, expected.len() as u64);
        Ok(())
    });
    check.await.unwrap();
}

#[tokio::test]
async fn names_and_keys_stay_within_their_store() {
    let (db, mut stores) = (Database::memory(), Vec::new());
    // Enough for ids to be neighbours, to collide, and to differ in length.
    let names = NAMES.map(String::from).into_iter().chain((0..120).map(|n| n.to_string()));
    for (owner, name) in names.enumerate() {
        stores.push(create_populated_store(&db, &name, owner).await);
    }
    for (owner, store) in stores.iter().enumerate() {
        match owner % 4 {
            0 => assert!(db.drop_store(store.name()).await.unwrap()),
            1 => store.drop_type("Note").await.unwrap(),
            2 => assert_eq!(store.delete_all(Note::all()).await.unwrap(), KEYS.len() as u64),
            _ => {}
        }
    }
    for (owner, store) in stores.iter().enumerate() {
        let expected = if owner % 4 == 3 { create_notes(owner) } else { Vec::new() };
        assert_notes(&open_store(&db, store.name()).await, &expected).await;
    }
}

#[tokio::test]
async fn a_handle_or_a_cursor_never_reaches_a_store_that_takes_its_name_or_id() {
    let db = Database::memory();
    let get_first_key = async || {
        let rows = db.raw().read(async |tx| tx.range(b"\xfd\x15", b"\xfe").limit(1).fetch().await);
        rows.await.unwrap().at(0).0.to_vec()
    };
    let (old, old_first_key) = (create_populated_store(&db, "a", 0).await, get_first_key().await);
    let cursor = old.read(async |tx| tx.page(Note::all(), 1, None).await).await.unwrap().next;
    let mut open_tx = old.begin().await.unwrap();
    open_tx.put(&create_notes(0)[0]).await.unwrap();
    loop {
        db.drop_store("a").await.unwrap();
        db.store("a").open().await.unwrap();
        if get_first_key().await == old_first_key {
            break;
        }
    }
    let new = create_populated_store(&db, "a", 1).await;

    assert!(open_tx.commit().await.is_err());
    let results = [
        old.read(async |tx| tx.fetch(Note::all()).await).await.map(drop),
        old.load(create_notes(0)).await.map(drop),
        old.delete_all(Note::all()).await.map(drop),
        old.drop_type("Note").await,
        old.drop_index("Note", "by_title").await,
        old.jobs().await.map(drop),
        old.job("any").forget().await.map(drop),
        old.repair().await.map(drop),
        old.watch::<Note>().await.map(drop),
        old.watch_record::<Note>(KEYS[0]).await.map(drop),
        new.write(async |tx| tx.on(&old).await.map(drop)).await,
    ];
    assert_eq!(results.map(|r| r.map_err(|e| e.kind())), [Err(ErrorKind::NotFound); 11]);
    let page = new.read(async |tx| tx.page(Note::all(), 1, cursor.as_ref()).await).await;
    assert_eq!(page.unwrap_err().kind(), ErrorKind::InvalidCursor);
    assert_notes(&new, &create_notes(1)).await;
}

#[cfg(unix)]
#[tokio::test]
async fn only_the_owner_can_read_a_database_its_backup_or_its_restored_copy() {
    use std::os::unix::fs::PermissionsExt;

    let root = tempfile::tempdir().unwrap();
    let [live, backup, restored] =
        ["live", "backup", "restored"].map(|name| root.path().join(name));
    let db = Database::open(&live).await.unwrap();
    create_populated_store(&db, "a", 0).await;
    db.compact().await.unwrap();
    db.backup(&backup).await.unwrap();
    Database::restore(&backup, &restored).await.unwrap();
    db.close().await.unwrap();
    for directory in [live, backup, restored] {
        let files = directory.read_dir().unwrap().map(|file| file.unwrap().path());
        for path in files.chain([directory.clone()]) {
            assert_eq!(path.metadata().unwrap().permissions().mode() & 0o077, 0, "{path:?}");
        }
    }
}
