//! record-layer, through its public interface.

use std::ops::RangeInclusive;
use std::path::Path;

use anyhow::Result;
use record_layer::EmbeddedOptions;
use record_layer::prelude::*;

use super::user_table::User;
use super::{BATCH_ROWS, Backend, PersonTable, Settings};
use crate::dataset::{Person, SEEN_INCREMENT};

#[derive(Clone)]
pub struct RecordLayer(pub Store);

pub async fn open_database(directory: &Path, settings: Settings) -> Result<Database> {
    let options = EmbeddedOptions::default().memory_budget(settings.budget_bytes);
    Ok(Database::open_with(directory, options).await?)
}

impl Backend for RecordLayer {
    const IS_BLOCKING: bool = false;
    const IS_LSM: bool = true;

    async fn open(directory: &Path, settings: Settings) -> Result<Self> {
        let database = open_database(directory, settings).await?;
        Ok(Self(database.store("bench").with::<Person>().with::<User>().open().await?))
    }

    async fn compact(&mut self) -> Result<bool> {
        self.0.database().compact().await?;
        Ok(true)
    }
}

impl PersonTable for RecordLayer {
    async fn load(&mut self, people: &[Person], batch_rows: usize) -> Result<()> {
        self.0.bulk().chunk_records(batch_rows).load(people).await?;
        Ok(())
    }

    async fn get(&mut self, id: u64) -> Result<Option<Person>> {
        Ok(self.0.read(async |tx| tx.get::<Person>(id).await).await?)
    }

    async fn find_by_email(&mut self, email: &str) -> Result<Option<Person>> {
        Ok(self.0.read(async |tx| tx.first(Person::by_email().eq(email)).await).await?)
    }

    async fn list_by_age(&mut self, city: &str, age: u32, limit: usize) -> Result<Vec<Person>> {
        let query = || Person::by_city_age().eq(city).range(age..).limit(limit);
        Ok(self.0.read(async |tx| tx.fetch(query()).await).await?)
    }

    async fn list_newest(
        &mut self,
        seen: RangeInclusive<u64>,
        limit: usize,
    ) -> Result<Vec<Person>> {
        let query = || Person::by_seen().range(seen.clone()).reverse().limit(limit);
        Ok(self.0.read(async |tx| tx.fetch(query()).await).await?)
    }

    async fn count_filtered(&mut self, city: &str, min_text: &str) -> Result<u64> {
        let p = Person::fields();
        let query = || Person::find().filter(p.city().eq(city).and(p.text().ge(min_text)));
        Ok(self.0.read(async |tx| tx.count(query()).await).await?)
    }

    async fn scan(&mut self, mut visit: impl FnMut(Person)) -> Result<()> {
        let mut people = self.0.snapshot().await?.stream(Person::all());
        while let Some(person) = people.try_next().await? {
            visit(person);
        }
        Ok(())
    }

    async fn update(&mut self, id: u64) -> Result<()> {
        self.0
            .write(async |tx| tx.update::<Person>(id, |person| person.seen += SEEN_INCREMENT).await)
            .await?;
        Ok(())
    }

    async fn overwrite(&mut self, people: &[Person]) -> Result<()> {
        Ok(self.0.write(async |tx| tx.put_many::<Person>(people).await).await?)
    }

    async fn update_all(&mut self) -> Result<()> {
        let job = || self.0.job("update").chunk_records(BATCH_ROWS);
        job()
            .for_each(Person::all(), async |tx, mut person| {
                person.seen += SEEN_INCREMENT;
                tx.put(&person).await
            })
            .await?;
        job().forget().await?;
        Ok(())
    }
}
