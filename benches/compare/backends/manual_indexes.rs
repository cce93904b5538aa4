//! Records and manually maintained indexes, on any ordered key-value store.

use std::ops::Bound::{self, Excluded, Included, Unbounded};
use std::ops::RangeInclusive;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use bincode::config::standard;
use serde::{Deserialize, Serialize};

use super::{BATCH_ROWS, Backend, PersonTable, Settings};
use crate::dataset::{Person, SEEN_INCREMENT};

#[derive(Clone, Copy)]
pub enum Tree {
    People,
    Email,
    CityAge,
    Seen,
    Job,
    Users,
}

/// Every tree, in the order of its discriminant.
pub const TREES: [Tree; 6] =
    [Tree::People, Tree::Email, Tree::CityAge, Tree::Seen, Tree::Job, Tree::Users];

impl Tree {
    pub fn get_name(self) -> &'static str {
        ["people", "email", "city_age", "seen", "job", "users"][self as usize]
    }

    pub fn has_records(self) -> bool {
        matches!(self, Self::People | Self::Users)
    }
}

pub type KeyRange<'a> = (Bound<&'a [u8]>, Bound<&'a [u8]>);

#[derive(Clone, Copy)]
pub enum Order {
    Ascending,
    Descending,
}

/// Takes a key and its value, and returns whether to continue.
pub type Visit<'a> = &'a mut dyn FnMut(&[u8], &[u8]) -> Result<bool>;

/// Calls `visit` for each of `entries` until it returns false.
pub fn visit_entries<T, E: Into<anyhow::Error>>(
    entries: impl Iterator<Item = Result<T, E>>,
    mut visit: impl FnMut(T) -> Result<bool>,
) -> Result<()> {
    for entry in entries {
        if !visit(entry.map_err(Into::into)?)? {
            break;
        }
    }
    Ok(())
}

pub trait KeyValueStore: Clone + Send + 'static {
    /// See [`Backend::IS_LSM`].
    const IS_LSM: bool = false;

    fn open(directory: &Path, settings: Settings) -> Result<Self>;
    fn read<T>(&self, body: impl FnOnce(&dyn Reader) -> Result<T>) -> Result<T>;
    fn write<T>(&self, body: impl FnOnce(&mut dyn Writer) -> Result<T>) -> Result<T>;
}

pub trait Reader {
    /// Passes the value of `key` to `visit`, if there is one.
    fn get(&self, tree: Tree, key: &[u8], visit: &mut dyn FnMut(&[u8])) -> Result<()>;
    fn scan(&self, tree: Tree, range: KeyRange<'_>, order: Order, visit: Visit<'_>) -> Result<()>;
}

pub trait Writer: Reader {
    /// Adds a key, and returns whether it is new.
    fn insert(&mut self, tree: Tree, key: &[u8], value: &[u8]) -> Result<bool>;
    fn put(&mut self, tree: Tree, key: &[u8], value: &[u8]) -> Result<()>;
    fn remove(&mut self, tree: Tree, key: &[u8]) -> Result<()>;
}

#[derive(Clone)]
pub struct ManualIndexes<T>(pub T);

/// A [`Person`]'s fields, decoded without allocating.
type BorrowedPerson<'a> = (u64, &'a str, &'a str, u32, u64, &'a str);

pub fn encode(record: &impl Serialize) -> Result<Vec<u8>> {
    Ok(bincode::serde::encode_to_vec(record, standard())?)
}

pub fn decode<'a, T: Deserialize<'a>>(value: &'a [u8]) -> Result<T> {
    Ok(bincode::serde::borrow_decode_from_slice(value, standard())?.0)
}

/// Returns `map` of the value at `key`, if there is one.
pub fn map_value<T>(
    tx: &dyn Reader,
    tree: Tree,
    key: &[u8],
    map: impl Fn(&[u8]) -> Result<T>,
) -> Result<Option<T>> {
    let mut output = None;
    tx.get(tree, key, &mut |value| output = Some(map(value)))?;
    output.transpose()
}

fn get_person(tx: &dyn Reader, key: &[u8]) -> Result<Option<Person>> {
    map_value(tx, Tree::People, key, |value| decode(value))
}

fn get_existing(tx: &dyn Reader, id: u64) -> Result<Person> {
    get_person(tx, &id.to_be_bytes())?.with_context(|| format!("person {id} is missing"))
}

fn create_city_key(city: &str, age: u32, id: u64) -> Vec<u8> {
    [city.as_bytes(), &[0], &age.to_be_bytes(), &id.to_be_bytes()].concat()
}

fn create_seen_key(seen: u64, id: u64) -> [u8; 16] {
    (u128::from(seen) << 64 | u128::from(id)).to_be_bytes()
}

/// Returns the primary key that ends the key of an index entry.
fn get_primary_key(index_key: &[u8]) -> &[u8] {
    &index_key[index_key.len() - size_of::<u64>()..]
}

fn scan_city(tx: &dyn Reader, city: &str, min_age: u32, visit: Visit<'_>) -> Result<()> {
    let (begin, end) = (create_city_key(city, min_age, 0), create_city_key(city, u32::MAX, 0));
    tx.scan(Tree::CityAge, (Included(&begin), Excluded(&end)), Order::Ascending, visit)
}

fn insert_person(tx: &mut dyn Writer, person: &Person) -> Result<()> {
    let Person { id, ref email, ref city, age, seen, .. } = *person;
    let key = id.to_be_bytes();
    ensure!(tx.insert(Tree::People, &key, &encode(person)?)?, "person {id} already exists");
    ensure!(tx.insert(Tree::Email, email.as_bytes(), &key)?, "email {email} already exists");
    tx.put(Tree::CityAge, &create_city_key(city, age, id), &[])?;
    tx.put(Tree::Seen, &create_seen_key(seen, id), &[])
}

fn replace_person(tx: &mut dyn Writer, old_seen: u64, person: &Person) -> Result<()> {
    tx.remove(Tree::Seen, &create_seen_key(old_seen, person.id))?;
    tx.put(Tree::Seen, &create_seen_key(person.seen, person.id), &[])?;
    tx.put(Tree::People, &person.id.to_be_bytes(), &encode(person)?)
}

fn update_person(tx: &mut dyn Writer, person: Person) -> Result<()> {
    replace_person(tx, person.seen, &Person { seen: person.seen + SEEN_INCREMENT, ..person })
}

impl<T: KeyValueStore> Backend for ManualIndexes<T> {
    const IS_LSM: bool = T::IS_LSM;

    async fn open(directory: &Path, settings: Settings) -> Result<Self> {
        T::open(directory, settings).map(Self)
    }
}

impl<T: KeyValueStore> PersonTable for ManualIndexes<T> {
    async fn load(&mut self, people: &[Person], batch_rows: usize) -> Result<()> {
        people.chunks(batch_rows).try_for_each(|batch| {
            self.0.write(|tx| batch.iter().try_for_each(|person| insert_person(tx, person)))
        })
    }

    async fn get(&mut self, id: u64) -> Result<Option<Person>> {
        self.0.read(|tx| get_person(tx, &id.to_be_bytes()))
    }

    async fn find_by_email(&mut self, email: &str) -> Result<Option<Person>> {
        self.0.read(|tx| {
            Ok(map_value(tx, Tree::Email, email.as_bytes(), |key| get_person(tx, key))?.flatten())
        })
    }

    async fn list_by_age(&mut self, city: &str, age: u32, limit: usize) -> Result<Vec<Person>> {
        let mut people = Vec::with_capacity(limit);
        self.0.read(|tx| {
            scan_city(tx, city, age, &mut |index_key, _| {
                people.extend(get_person(tx, get_primary_key(index_key))?);
                Ok(people.len() < limit)
            })
        })?;
        Ok(people)
    }

    async fn list_newest(
        &mut self,
        seen: RangeInclusive<u64>,
        limit: usize,
    ) -> Result<Vec<Person>> {
        let (begin, end) = (create_seen_key(*seen.start(), 0), create_seen_key(seen.end() + 1, 0));
        let (range, mut people) =
            ((Included(&begin[..]), Excluded(&end[..])), Vec::with_capacity(limit));
        self.0.read(|tx| {
            tx.scan(Tree::Seen, range, Order::Descending, &mut |index_key, _| {
                people.extend(get_person(tx, get_primary_key(index_key))?);
                Ok(people.len() < limit)
            })
        })?;
        Ok(people)
    }

    async fn count_filtered(&mut self, city: &str, min_text: &str) -> Result<u64> {
        let is_match = |value: &[u8]| Ok(decode::<BorrowedPerson<'_>>(value)?.5 >= min_text);
        let mut count = 0;
        self.0.read(|tx| {
            scan_city(tx, city, 0, &mut |index_key, _| {
                let is_match = map_value(tx, Tree::People, get_primary_key(index_key), is_match)?;
                count += u64::from(is_match == Some(true));
                Ok(true)
            })
        })?;
        Ok(count)
    }

    async fn scan(&mut self, mut visit: impl FnMut(Person)) -> Result<()> {
        self.0.read(|tx| {
            tx.scan(Tree::People, (Unbounded, Unbounded), Order::Ascending, &mut |_, value| {
                visit(decode(value)?);
                Ok(true)
            })
        })
    }

    async fn update(&mut self, id: u64) -> Result<()> {
        self.0.write(|tx| {
            let person = get_existing(tx, id)?;
            update_person(tx, person)
        })
    }

    async fn overwrite(&mut self, people: &[Person]) -> Result<()> {
        self.0.write(|tx| {
            people.iter().try_for_each(|new| {
                let old = get_existing(tx, new.id)?;
                replace_person(tx, old.seen, new)
            })
        })
    }

    async fn update_all(&mut self) -> Result<()> {
        let mut position = Some(0_u64);
        while let Some(begin) = position.map(u64::to_be_bytes) {
            self.0.write(|tx| {
                let mut batch = Vec::<Person>::with_capacity(BATCH_ROWS);
                let range = (Included(&begin[..]), Unbounded);
                tx.scan(Tree::People, range, Order::Ascending, &mut |_, value| {
                    batch.push(decode(value)?);
                    Ok(batch.len() < BATCH_ROWS)
                })?;
                position = batch.get(BATCH_ROWS - 1).map(|last| last.id + 1);
                batch.into_iter().try_for_each(|person| update_person(tx, person))?;
                tx.put(Tree::Job, b"update", &position.unwrap_or(u64::MAX).to_be_bytes())
            })?;
        }
        Ok(())
    }
}
