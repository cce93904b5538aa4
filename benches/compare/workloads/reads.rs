//! Read-only workloads, and the checks of their results.

use std::hint::black_box;
use std::time::Instant;

use anyhow::{Result, ensure};
use fastrand::Rng;

use super::Distribution;
use super::table::{Model, Table};
use crate::backends::PersonTable;
use crate::bench::Sampler;
use crate::dataset::{self, AGES, CITY_SIZE, Person, SEEN_INCREMENT};

const PAGE_ROWS: usize = 100;
const NEWEST_ROWS: usize = 20;
/// About half of the texts sort after this.
const MIN_TEXT: &str = "i";

fn check_row_number(found: Option<Person>, expected: u64) -> Result<()> {
    let found = black_box(found).map(|person| person.get_row_number());
    ensure!(found == Some(expected), "expected row {expected}, found {found:?}");
    Ok(())
}

pub async fn get_row(client: &mut impl PersonTable, number: u64) -> Result<()> {
    check_row_number(client.get(dataset::create_id(number)).await?, number)
}

/// Lists the newest rows up to row `last`, among those that were written equally often.
pub async fn list_newest(client: &mut impl PersonTable, model: &Model, last: u64) -> Result<()> {
    let write_count = model.get_version(last).write_count;
    let [begin, end] = [0, last]
        .map(|number| dataset::create_seen(number) + u64::from(write_count) * SEEN_INCREMENT);
    let found = black_box(client.list_newest(begin..=end, NEWEST_ROWS).await?);
    let expected =
        (0..=last).rev().filter(|&number| model.get_version(number).write_count == write_count);
    let is_correct = expected.take(NEWEST_ROWS).eq(found.iter().map(Person::get_row_number));
    ensure!(is_correct, "wrong rows for `seen` in {begin}..={end}");
    Ok(())
}

impl<B: PersonTable> Table<B> {
    pub async fn measure_gets(
        &mut self,
        distribution: Distribution,
        sampler: Sampler,
    ) -> Result<Vec<f64>> {
        let (client, dataset) = (self.instance.get_client(), self.model.dataset);
        let get =
            async |rng: &mut Rng| get_row(client, distribution.choose_row(dataset, rng)).await;
        Ok(vec![sampler.measure_rate(get).await?])
    }

    pub async fn measure_email_lookups(&mut self, sampler: Sampler) -> Result<Vec<f64>> {
        let client = self.instance.get_client();
        let find = async |rng: &mut Rng| {
            let number = self.model.dataset.choose_row(rng);
            check_row_number(client.find_by_email(&dataset::create_email(number)).await?, number)
        };
        Ok(vec![sampler.measure_rate(find).await?])
    }

    pub async fn measure_pages(&mut self, sampler: Sampler) -> Result<Vec<f64>> {
        let client = self.instance.get_client();
        let ages_per_page = (PAGE_ROWS * AGES.len()).div_ceil(CITY_SIZE as usize) as u32;
        let list = async |rng: &mut Rng| {
            let city = dataset::create_city(rng.u64(..self.model.dataset.get_city_count()));
            let age = rng.u32(AGES.start..=AGES.end - ages_per_page);
            let page = black_box(client.list_by_age(&city, age, PAGE_ROWS).await?);
            let is_correct = page.len() == PAGE_ROWS
                && page[0].age == age
                && page.is_sorted_by(|a, b| (a.age, a.id) < (b.age, b.id))
                && page.iter().all(|row| row.city == city && row.age < age + ages_per_page);
            ensure!(is_correct, "wrong rows for {city} from age {age}");
            Ok(())
        };
        Ok(vec![sampler.measure_rate(list).await?])
    }

    pub async fn measure_newest(&mut self, sampler: Sampler) -> Result<Vec<f64>> {
        let (client, model) = (self.instance.get_client(), &self.model);
        let list =
            async |rng: &mut Rng| list_newest(client, model, model.dataset.choose_row(rng)).await;
        Ok(vec![sampler.measure_rate(list).await?])
    }

    pub async fn measure_filtered_counts(&mut self, sampler: Sampler) -> Result<Vec<f64>> {
        let (client, dataset) = (self.instance.get_client(), self.model.dataset);
        let city_count = dataset.get_city_count();
        let mut expected_counts = vec![0; city_count as usize];
        for number in 0..dataset.row_count {
            let text = dataset.get_text(number, self.model.get_version(number));
            expected_counts[(number % city_count) as usize] += u64::from(text >= MIN_TEXT);
        }
        let count = async |rng: &mut Rng| {
            let number = rng.u64(..city_count);
            let (city, expected) = (dataset::create_city(number), expected_counts[number as usize]);
            let found = client.count_filtered(&city, MIN_TEXT).await?;
            ensure!(found == expected, "counted {found} rows in {city}, expected {expected}");
            Ok(())
        };
        Ok(vec![sampler.measure_rate(count).await?])
    }

    pub async fn measure_scans(&mut self, sampler: Sampler) -> Result<Vec<f64>> {
        let (client, row_count) = (self.instance.get_client(), self.model.dataset.row_count);
        let scan = async |_: &mut Rng| {
            let (mut sum, expected) = (0, row_count * (row_count + 1) / 2);
            client.scan(|person| sum += black_box(person).get_row_number() + 1).await?;
            ensure!(sum == expected, "the scanned row numbers sum to {sum}, expected {expected}");
            Ok(())
        };
        Ok(vec![sampler.measure_rate(scan).await? * row_count as f64])
    }

    pub async fn measure_reopen(&mut self) -> Result<Vec<f64>> {
        self.instance.close();
        let started_at = Instant::now();
        self.instance.reopen().await?;
        get_row(self.instance.get_client(), 0).await?;
        Ok(vec![started_at.elapsed().as_secs_f64()])
    }
}
