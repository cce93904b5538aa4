//! YCSB's table on every backend: a string key, ten text fields and no secondary index.

use std::ops::Bound::{Included, Unbounded};
use std::sync::LazyLock;

use anyhow::{Context, Result};
use native_db::{ToKey, native_db};
use native_model::{Model, native_model};
use record_layer::prelude::*;
use rusqlite::{Connection, Row, params_from_iter};
use serde::{Deserialize, Serialize};

use super::manual_indexes::{KeyValueStore, Order, Reader, Tree, decode, encode, map_value};
use super::sqlite::{execute, select_first, select_optional};
use super::{Backend, ManualIndexes, Native, RecordLayer, Sqlite};

pub const FIELD_COUNT: usize = 10;

#[record]
#[derive(Clone, Serialize, Deserialize)]
pub struct User {
    #[key]
    pub key: String,
    pub values: Vec<String>,
}

pub trait UserTable: Backend {
    fn put_users(&mut self, users: &[User]) -> impl Future<Output = Result<()>> + Send;

    fn get_user(&mut self, key: &str) -> impl Future<Output = Result<Option<User>>> + Send;

    /// Returns the first `limit` users from `key` up.
    fn list_users(
        &mut self,
        key: &str,
        limit: usize,
    ) -> impl Future<Output = Result<Vec<User>>> + Send;

    /// Reads a user, and sets its field `index` to `compute` of it.
    fn modify_field(
        &mut self,
        key: &str,
        index: usize,
        compute: impl Fn(&User) -> String + Send + Sync,
    ) -> impl Future<Output = Result<()>> + Send;

    fn set_field(
        &mut self,
        key: &str,
        index: usize,
        value: &str,
    ) -> impl Future<Output = Result<()>> + Send {
        self.modify_field(key, index, move |_| value.into())
    }
}

fn require_user<T>(user: Option<T>, key: &str) -> Result<T> {
    user.with_context(|| format!("user {key} is missing"))
}

impl UserTable for RecordLayer {
    async fn put_users(&mut self, users: &[User]) -> Result<()> {
        Ok(self.0.write(async |tx| tx.put_many::<User>(users).await).await?)
    }

    async fn get_user(&mut self, key: &str) -> Result<Option<User>> {
        Ok(self.0.read(async |tx| tx.get::<User>(key).await).await?)
    }

    async fn list_users(&mut self, key: &str, limit: usize) -> Result<Vec<User>> {
        Ok(self.0.read(async |tx| tx.fetch(User::all().range(key..).limit(limit)).await).await?)
    }

    async fn modify_field(
        &mut self,
        key: &str,
        index: usize,
        compute: impl Fn(&User) -> String + Send + Sync,
    ) -> Result<()> {
        let is_found = self.0.write(async |tx| {
            tx.update::<User>(key, |user| user.values[index] = compute(user)).await
        });
        require_user(is_found.await?.then_some(()), key)
    }
}

/// With a row id, since `WITHOUT ROWID` would move part of each 1 kB row to an overflow page.
pub const SQLITE_SCHEMA: &str = "CREATE TABLE IF NOT EXISTS users (key TEXT PRIMARY KEY, f0, f1, f2, f3, f4, f5, f6, f7, f8, f9)";

fn decode_user(row: &Row<'_>) -> rusqlite::Result<User> {
    let values = (1..=FIELD_COUNT).map(|column| row.get(column)).collect::<Result<_, _>>()?;
    Ok(User { key: row.get(0)?, values })
}

fn select_user(sqlite: &Connection, key: &str) -> Result<Option<User>> {
    select_optional(sqlite, "SELECT * FROM users WHERE key = ?", [key], decode_user)
}

fn update_column(sqlite: &Connection, key: &str, index: usize, value: &str) -> Result<()> {
    static STATEMENTS: LazyLock<[String; FIELD_COUNT]> = LazyLock::new(|| {
        std::array::from_fn(|index| format!("UPDATE users SET f{index} = ? WHERE key = ?"))
    });
    execute(sqlite, &STATEMENTS[index], [value, key])
}

impl UserTable for Sqlite {
    async fn put_users(&mut self, users: &[User]) -> Result<()> {
        let sql = "REPLACE INTO users VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)";
        self.write(|tx| {
            users.iter().try_for_each(|User { key, values }| {
                execute(tx, sql, params_from_iter(std::iter::once(key).chain(values)))
            })
        })
    }

    async fn get_user(&mut self, key: &str) -> Result<Option<User>> {
        self.read(|reader| select_user(reader, key))
    }

    async fn list_users(&mut self, key: &str, limit: usize) -> Result<Vec<User>> {
        let sql = "SELECT * FROM users WHERE key >= ? ORDER BY key";
        self.read(|reader| select_first(reader, sql, [key], limit, decode_user))
    }

    async fn modify_field(
        &mut self,
        key: &str,
        index: usize,
        compute: impl Fn(&User) -> String + Send + Sync,
    ) -> Result<()> {
        self.write(|tx| {
            update_column(tx, key, index, &compute(&require_user(select_user(tx, key)?, key)?))
        })
    }

    async fn set_field(&mut self, key: &str, index: usize, value: &str) -> Result<()> {
        update_column(&self.writer.lock(), key, index, value)
    }
}

#[derive(Clone, Serialize, Deserialize)]
#[native_model(id = 3, version = 1)]
#[native_db(primary_key(get_key -> String))]
pub struct NativeUser {
    user: User,
}

impl NativeUser {
    fn get_key(&self) -> &str {
        &self.user.key
    }
}

impl UserTable for Native {
    async fn put_users(&mut self, users: &[User]) -> Result<()> {
        let tx = self.0.rw_transaction()?;
        for user in users {
            tx.upsert(NativeUser { user: user.clone() })?;
        }
        Ok(tx.commit()?)
    }

    async fn get_user(&mut self, key: &str) -> Result<Option<User>> {
        Ok(self.0.r_transaction()?.get().primary::<NativeUser>(key)?.map(|stored| stored.user))
    }

    async fn list_users(&mut self, key: &str, limit: usize) -> Result<Vec<User>> {
        let tx = self.0.r_transaction()?;
        let table = tx.scan().primary::<NativeUser>()?;
        table.range(key..)?.take(limit).map(|stored| Ok(stored?.user)).collect()
    }

    async fn modify_field(
        &mut self,
        key: &str,
        index: usize,
        compute: impl Fn(&User) -> String + Send + Sync,
    ) -> Result<()> {
        let tx = self.0.rw_transaction()?;
        let old = require_user(tx.get().primary::<NativeUser>(key)?, key)?;
        let mut new = old.clone();
        new.user.values[index] = compute(&old.user);
        tx.update(old, new)?;
        Ok(tx.commit()?)
    }
}

fn read_user(tx: &dyn Reader, key: &str) -> Result<Option<User>> {
    map_value(tx, Tree::Users, key.as_bytes(), |value| decode(value))
}

impl<T: KeyValueStore> UserTable for ManualIndexes<T> {
    async fn put_users(&mut self, users: &[User]) -> Result<()> {
        self.0.write(|tx| {
            users
                .iter()
                .try_for_each(|user| tx.put(Tree::Users, user.key.as_bytes(), &encode(user)?))
        })
    }

    async fn get_user(&mut self, key: &str) -> Result<Option<User>> {
        self.0.read(|tx| read_user(tx, key))
    }

    async fn list_users(&mut self, key: &str, limit: usize) -> Result<Vec<User>> {
        let (range, mut users) = ((Included(key.as_bytes()), Unbounded), Vec::with_capacity(limit));
        self.0.read(|tx| {
            tx.scan(Tree::Users, range, Order::Ascending, &mut |_, value| {
                users.push(decode(value)?);
                Ok(users.len() < limit)
            })
        })?;
        Ok(users)
    }

    async fn modify_field(
        &mut self,
        key: &str,
        index: usize,
        compute: impl Fn(&User) -> String + Send + Sync,
    ) -> Result<()> {
        self.0.write(|tx| {
            let mut user = require_user(read_user(tx, key)?, key)?;
            user.values[index] = compute(&user);
            tx.put(Tree::Users, key.as_bytes(), &encode(&user)?)
        })
    }
}
