//! native_db, which keeps indexes over redb 2.

use std::ops::RangeInclusive;
use std::path::Path;
use std::sync::{Arc, LazyLock};

use anyhow::{Context, Result};
use native_db::transaction::RwTransaction;
use native_db::{Builder, Database, Models, ToKey, native_db};
use native_model::{Model, native_model};
use serde::{Deserialize, Serialize};

use super::user_table::NativeUser;
use super::{BATCH_ROWS, Backend, PersonTable, Settings};
use crate::dataset::{AGES, Person, SEEN_INCREMENT, create_seen};

#[derive(Clone, Serialize, Deserialize)]
#[native_model(id = 1, version = 1)]
#[native_db(
    primary_key(id -> u64),
    secondary_key(email -> String, unique),
    secondary_key(city_age -> (String, u32)),
    secondary_key(seen -> u64),
)]
struct Stored {
    person: Person,
}

impl Stored {
    fn id(&self) -> u64 {
        self.person.id
    }

    fn email(&self) -> &str {
        &self.person.email
    }

    fn city_age(&self) -> (&str, u32) {
        (&self.person.city, self.person.age)
    }

    fn seen(&self) -> u64 {
        self.person.seen
    }

    fn update(self, tx: &RwTransaction<'_>) -> Result<()> {
        let mut new = self.clone();
        new.person.seen += SEEN_INCREMENT;
        Ok(tx.update(self, new)?)
    }
}

#[derive(Serialize, Deserialize)]
#[native_model(id = 2, version = 1)]
#[native_db]
struct Job {
    #[primary_key]
    id: u8,
    position: u64,
}

static MODELS: LazyLock<Models> = LazyLock::new(|| {
    let mut models = Models::new();
    let results =
        [models.define::<Stored>(), models.define::<Job>(), models.define::<NativeUser>()];
    assert!(results.iter().all(Result::is_ok), "cannot define the models: {results:?}");
    models
});

#[derive(Clone)]
pub struct Native(pub Arc<Database<'static>>);

impl Backend for Native {
    async fn open(directory: &Path, settings: Settings) -> Result<Self> {
        let db = Builder::new()
            .set_cache_size(settings.budget_bytes)
            .create(&MODELS, directory.join("native"))?;
        Ok(Self(Arc::new(db)))
    }
}

impl PersonTable for Native {
    async fn load(&mut self, people: &[Person], batch_rows: usize) -> Result<()> {
        for batch in people.chunks(batch_rows) {
            let tx = self.0.rw_transaction()?;
            for person in batch {
                tx.insert(Stored { person: person.clone() })?;
            }
            tx.commit()?;
        }
        Ok(())
    }

    async fn get(&mut self, id: u64) -> Result<Option<Person>> {
        let stored = self.0.r_transaction()?.get().primary::<Stored>(id)?;
        Ok(stored.map(|stored| stored.person))
    }

    async fn find_by_email(&mut self, email: &str) -> Result<Option<Person>> {
        let stored = self.0.r_transaction()?.get().secondary::<Stored>(StoredKey::email, email)?;
        Ok(stored.map(|stored| stored.person))
    }

    async fn list_by_age(&mut self, city: &str, age: u32, limit: usize) -> Result<Vec<Person>> {
        let (tx, mut people) = (self.0.r_transaction()?, Vec::with_capacity(limit));
        let index = tx.scan().secondary::<Stored>(StoredKey::city_age)?;
        // A scan gathers all the keys of its range before it yields any, so ranges are kept short.
        for age in age..AGES.end {
            let key = (city.to_owned(), age);
            for stored in index.range(key.clone()..=key)? {
                people.push(stored?.person);
                if people.len() == limit {
                    return Ok(people);
                }
            }
        }
        Ok(people)
    }

    async fn list_newest(
        &mut self,
        seen: RangeInclusive<u64>,
        limit: usize,
    ) -> Result<Vec<Person>> {
        let (tx, mut people) = (self.0.r_transaction()?, Vec::with_capacity(limit));
        let index = tx.scan().secondary::<Stored>(StoredKey::seen)?;
        // Short ranges again: the first spans `limit` rows as loaded, and each next one is double.
        let (mut end, mut width) = (seen.end() + 1, create_seen(limit as u64) - create_seen(0));
        while end > *seen.start() && people.len() < limit {
            let begin = (end - width).max(*seen.start());
            for stored in index.range(begin..=end - 1)?.rev().take(limit - people.len()) {
                people.push(stored?.person);
            }
            (end, width) = (begin, width * 2);
        }
        Ok(people)
    }

    async fn count_filtered(&mut self, city: &str, min_text: &str) -> Result<u64> {
        let (tx, mut count) = (self.0.r_transaction()?, 0);
        let range = (city.to_owned(), AGES.start)..=(city.to_owned(), AGES.end);
        for stored in tx.scan().secondary::<Stored>(StoredKey::city_age)?.range(range)? {
            count += u64::from(*stored?.person.text >= *min_text);
        }
        Ok(count)
    }

    async fn scan(&mut self, mut visit: impl FnMut(Person)) -> Result<()> {
        for stored in self.0.r_transaction()?.scan().primary::<Stored>()?.all()? {
            visit(stored?.person);
        }
        Ok(())
    }

    async fn update(&mut self, id: u64) -> Result<()> {
        let tx = self.0.rw_transaction()?;
        tx.get()
            .primary::<Stored>(id)?
            .with_context(|| format!("person {id} is missing"))?
            .update(&tx)?;
        Ok(tx.commit()?)
    }

    async fn overwrite(&mut self, people: &[Person]) -> Result<()> {
        let tx = self.0.rw_transaction()?;
        for person in people {
            tx.upsert(Stored { person: person.clone() })?;
        }
        Ok(tx.commit()?)
    }

    async fn update_all(&mut self) -> Result<()> {
        let mut position = 0;
        loop {
            let tx = self.0.rw_transaction()?;
            let batch = (tx.scan().primary::<Stored>()?.range(position..)?.take(BATCH_ROWS))
                .collect::<Result<Vec<_>, _>>()?;
            let Some(last) = batch.last() else { return Ok(()) };
            position = last.id() + 1;
            batch.into_iter().try_for_each(|stored| stored.update(&tx))?;
            tx.upsert(Job { id: 1, position })?;
            tx.commit()?;
        }
    }
}
