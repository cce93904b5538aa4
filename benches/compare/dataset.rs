//! The data: every row follows from its number and version, so any result can be checked.

use std::fmt::Write;

use fastrand::Rng;
use record_layer::prelude::*;
use serde::{Deserialize, Serialize};

use crate::text;

#[record(index(city, age))]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Person {
    #[key]
    pub id: u64,
    #[unique]
    pub email: String,
    pub city: String,
    pub age: u32,
    /// Milliseconds since 1970, ascending in the order of loading.
    #[index]
    pub seen: u64,
    pub text: String,
}

/// What an update adds to `seen`: a month, which moves the index entry to another page.
pub const SEEN_INCREMENT: u64 = 30 * 24 * 3_600_000;

pub const AGES: std::ops::Range<u32> = 18..68;
pub const CITY_SIZE: u64 = 1000;

/// The size of a [`Person`]'s fields other than `text`.
const FIXED_FIELD_BYTES: usize = 56;

/// A table of people.
#[derive(Clone, Copy)]
pub struct Dataset {
    pub row_count: u64,
    pub text_bytes: usize,
}

/// How often a row has been written since it was loaded.
#[derive(Clone, Copy, Default)]
pub struct RowVersion {
    /// Each write advances `seen`.
    pub write_count: u32,
    /// The writes that also replaced `text`.
    pub overwrite_count: u32,
}

impl Dataset {
    pub fn new(row_count: u64) -> Self {
        Self { row_count, text_bytes: 100 }
    }

    pub fn with_row_bytes(row_count: u64, row_bytes: usize) -> Self {
        Self { row_count, text_bytes: row_bytes - FIXED_FIELD_BYTES }
    }

    pub fn get_row_bytes(self) -> usize {
        self.text_bytes + FIXED_FIELD_BYTES
    }

    pub fn get_city_count(self) -> u64 {
        (self.row_count / CITY_SIZE).max(1)
    }

    pub fn get_text(self, number: u64, version: RowVersion) -> &'static str {
        text::get_text(u64::from(version.overwrite_count) << 32 | number, self.text_bytes)
    }

    pub fn create_row(self, number: u64) -> Person {
        self.create_version(number, RowVersion::default())
    }

    pub fn create_version(self, number: u64, version: RowVersion) -> Person {
        Person {
            id: create_id(number),
            email: create_email(number),
            city: create_city(number % self.get_city_count()),
            age: AGES.start + (number / self.get_city_count() % AGES.len() as u64) as u32,
            seen: create_seen(number) + u64::from(version.write_count) * SEEN_INCREMENT,
            text: self.get_text(number, version).into(),
        }
    }

    pub fn iter(self) -> impl Iterator<Item = Person> + Send {
        (0..self.row_count).map(move |number| self.create_row(number))
    }

    pub fn choose_row(self, rng: &mut Rng) -> u64 {
        rng.u64(..self.row_count)
    }
}

impl Person {
    pub fn get_row_number(&self) -> u64 {
        (self.seen - create_seen(0)) % SEEN_INCREMENT / 100
    }
}

/// A random key, of 63 bits so that it sorts the same as SQLite's signed row id.
pub fn create_id(number: u64) -> u64 {
    Rng::with_seed(number).u64(..) >> 1
}

pub fn create_email(number: u64) -> String {
    let mut email = String::with_capacity(32);
    write!(email, "{:x}@example.com", create_id(number).swap_bytes())
        .expect("writing to a string cannot fail");
    email
}

pub fn create_city(number: u64) -> String {
    format!("City {number}")
}

pub fn create_seen(number: u64) -> u64 {
    1_800_000_000_000 + number * 100
}
