//! SQLite in WAL mode, with cached statements, a large cache and a memory map.

use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use parking_lot::Mutex;
use rusqlite::{Connection, OptionalExtension, Params, Row, params};

use super::{BATCH_ROWS, Backend, PersonTable, Settings, user_table};
use crate::dataset::{Person, SEEN_INCREMENT};

/// The key is the row id, so the table is its own primary index.
const SCHEMA: &str = "
    CREATE TABLE IF NOT EXISTS people (
        id INTEGER PRIMARY KEY, email TEXT, city TEXT, age INTEGER, seen INTEGER, text TEXT);
    CREATE UNIQUE INDEX IF NOT EXISTS by_email ON people (email);
    CREATE INDEX IF NOT EXISTS by_city_age ON people (city, age);
    CREATE INDEX IF NOT EXISTS by_seen ON people (seen);
    CREATE TABLE IF NOT EXISTS job (id INTEGER PRIMARY KEY, position INTEGER);";

/// The size of the log that starts a checkpoint.
const CHECKPOINT_BYTES: usize = 128 << 20;

pub struct Sqlite {
    settings: Settings,
    directory: PathBuf,
    reader: Option<Connection>,
    /// Writers queue for one connection. With one each they would sleep in the busy handler, and
    /// every commit would empty the others' caches.
    pub writer: Arc<Mutex<Connection>>,
}

/// A tuned connection to the database in `directory`.
pub fn connect(directory: &Path, settings: Settings) -> Result<Connection> {
    let connection = Connection::open(directory.join("sqlite"))?;
    // `fullfsync` is for macOS, where Rust's own syncs flush the drive's cache too.
    connection.execute_batch(&format!(
        "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;
         PRAGMA cache_size = -{}; PRAGMA mmap_size = {}; PRAGMA temp_store = MEMORY;
         PRAGMA wal_autocheckpoint = {}; PRAGMA journal_size_limit = {};",
        settings.budget_bytes / 1024,
        i32::MAX,
        CHECKPOINT_BYTES / 4096,
        2 * CHECKPOINT_BYTES,
    ))?;
    connection.set_prepared_statement_cache_capacity(64);
    Ok(connection)
}

/// Copies the log into the database. The log keeps its space, since growing it slows every sync.
pub fn checkpoint(connection: &Connection) -> Result<()> {
    Ok(connection.execute_batch("PRAGMA wal_checkpoint(RESTART)")?)
}

pub fn execute(sqlite: &Connection, sql: &str, params: impl Params) -> Result<()> {
    Ok(sqlite.prepare_cached(sql)?.execute(params).map(drop)?)
}

pub fn select<T>(
    sqlite: &Connection,
    sql: &str,
    params: impl Params,
    decode: impl FnMut(&Row<'_>) -> rusqlite::Result<T>,
) -> Result<Vec<T>> {
    select_first(sqlite, sql, params, usize::MAX, decode)
}

/// Stops after `limit` rows. Binding a `LIMIT` parameter would make SQLite plan the query again.
pub fn select_first<T>(
    sqlite: &Connection,
    sql: &str,
    params: impl Params,
    limit: usize,
    decode: impl FnMut(&Row<'_>) -> rusqlite::Result<T>,
) -> Result<Vec<T>> {
    let mut statement = sqlite.prepare_cached(sql)?;
    Ok(statement.query_map(params, decode)?.take(limit).collect::<Result<_, _>>()?)
}

pub fn select_optional<T>(
    sqlite: &Connection,
    sql: &str,
    params: impl Params,
    decode: impl FnOnce(&Row<'_>) -> rusqlite::Result<T>,
) -> Result<Option<T>> {
    Ok(sqlite.prepare_cached(sql)?.query_row(params, decode).optional()?)
}

/// Returns the result of a statement that yields one number.
pub fn select_number(sqlite: &Connection, sql: &str, params: impl Params) -> Result<u64> {
    Ok(sqlite.prepare_cached(sql)?.query_one(params, |row| row.get::<_, i64>(0))? as u64)
}

fn decode_person(row: &Row<'_>) -> rusqlite::Result<Person> {
    Ok(Person {
        id: row.get::<_, i64>(0)? as u64,
        email: row.get(1)?,
        city: row.get(2)?,
        age: row.get(3)?,
        seen: row.get::<_, i64>(4)? as u64,
        text: row.get(5)?,
    })
}

impl Sqlite {
    pub fn create(directory: &Path, settings: Settings, schema: &str) -> Result<Self> {
        let writer = connect(directory, settings)?;
        writer.execute_batch(schema)?;
        let writer = Arc::new(Mutex::new(writer));
        Ok(Self { settings, directory: directory.into(), reader: None, writer })
    }

    /// Runs `body` on this client's own connection, or on the writer's if there is no other client:
    /// a connection keeps its cache and memory map only across its own commits.
    pub fn read<T>(&mut self, body: impl FnOnce(&Connection) -> Result<T>) -> Result<T> {
        if let Some(writer) = Arc::get_mut(&mut self.writer) {
            return body(writer.get_mut());
        }
        match &mut self.reader {
            Some(reader) => body(reader),
            none => body(none.insert(connect(&self.directory, self.settings)?)),
        }
    }

    /// Runs `body` in a transaction, which an error rolls back.
    pub fn write<T>(&self, body: impl FnOnce(&Connection) -> Result<T>) -> Result<T> {
        let writer = self.writer.lock();
        execute(&writer, "BEGIN IMMEDIATE", [])?;
        let output = body(&writer);
        execute(&writer, if output.is_ok() { "COMMIT" } else { "ROLLBACK" }, [])?;
        output
    }
}

impl Clone for Sqlite {
    fn clone(&self) -> Self {
        let (directory, writer) = (self.directory.clone(), self.writer.clone());
        Self { settings: self.settings, directory, reader: None, writer }
    }
}

impl Backend for Sqlite {
    async fn open(directory: &Path, settings: Settings) -> Result<Self> {
        Self::create(directory, settings, &[SCHEMA, user_table::SQLITE_SCHEMA].concat())
    }
}

impl PersonTable for Sqlite {
    async fn load(&mut self, people: &[Person], batch_rows: usize) -> Result<()> {
        for batch in people.chunks(batch_rows) {
            self.write(|tx| {
                let mut insert =
                    tx.prepare_cached("INSERT INTO people VALUES (?, ?, ?, ?, ?, ?)")?;
                for Person { id, email, city, age, seen, text } in batch {
                    insert.execute(params![*id as i64, email, city, age, *seen as i64, text])?;
                }
                Ok(())
            })?;
        }
        Ok(())
    }

    async fn get(&mut self, id: u64) -> Result<Option<Person>> {
        let sql = "SELECT * FROM people WHERE id = ?";
        self.read(|reader| select_optional(reader, sql, [id as i64], decode_person))
    }

    async fn find_by_email(&mut self, email: &str) -> Result<Option<Person>> {
        let sql = "SELECT * FROM people WHERE email = ?";
        self.read(|reader| select_optional(reader, sql, [email], decode_person))
    }

    async fn list_by_age(&mut self, city: &str, age: u32, limit: usize) -> Result<Vec<Person>> {
        let sql = "SELECT * FROM people WHERE city = ? AND age >= ? ORDER BY age, id";
        self.read(|reader| select_first(reader, sql, params![city, age], limit, decode_person))
    }

    async fn list_newest(
        &mut self,
        seen: RangeInclusive<u64>,
        limit: usize,
    ) -> Result<Vec<Person>> {
        let sql = "SELECT * FROM people WHERE seen BETWEEN ? AND ? ORDER BY seen DESC";
        let bounds = [*seen.start() as i64, *seen.end() as i64];
        self.read(|reader| select_first(reader, sql, bounds, limit, decode_person))
    }

    async fn count_filtered(&mut self, city: &str, min_text: &str) -> Result<u64> {
        let sql = "SELECT count(*) FROM people WHERE city = ? AND text >= ?";
        self.read(|reader| select_number(reader, sql, [city, min_text]))
    }

    async fn scan(&mut self, mut visit: impl FnMut(Person)) -> Result<()> {
        let visit_row = |row: &Row<'_>| decode_person(row).map(&mut visit);
        self.read(|reader| select(reader, "SELECT * FROM people", [], visit_row).map(drop))
    }

    async fn update(&mut self, id: u64) -> Result<()> {
        let sql = "UPDATE people SET seen = seen + ? WHERE id = ?";
        execute(&self.writer.lock(), sql, [SEEN_INCREMENT as i64, id as i64])
    }

    async fn overwrite(&mut self, people: &[Person]) -> Result<()> {
        self.write(|tx| {
            let mut update =
                tx.prepare_cached("UPDATE people SET seen = ?, text = ? WHERE id = ?")?;
            for Person { id, seen, text, .. } in people {
                update.execute(params![*seen as i64, text, *id as i64])?;
            }
            Ok(())
        })
    }

    async fn update_all(&mut self) -> Result<()> {
        let update_batch = |tx: &Connection, position: i64| {
            let sql = "SELECT * FROM people WHERE id > ? ORDER BY id";
            let batch = select_first(tx, sql, [position], BATCH_ROWS, decode_person)?;
            let Some(position) = batch.last().map(|last| last.id as i64) else { return Ok(None) };
            let mut update = tx.prepare_cached("UPDATE people SET seen = ? WHERE id = ?")?;
            for person in batch {
                update.execute([(person.seen + SEEN_INCREMENT) as i64, person.id as i64])?;
            }
            execute(tx, "REPLACE INTO job VALUES (1, ?)", [position])?;
            Ok(Some(position))
        };
        let mut position = -1;
        while let Some(next) = self.write(|tx| update_batch(tx, position))? {
            position = next;
        }
        Ok(())
    }
}
