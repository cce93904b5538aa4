//! Keys in code that is generic over the record type.

use std::fmt::Debug;

use record_layer::prelude::*;

use crate::support::create_store_with;

/// Reads, updates and deletes `record` by a reference to its key, with no bound on that key.
pub async fn assert_found_by_primary_key<T: Record + Debug + PartialEq>(record: T) {
    let (store, key) = (create_store_with::<T>([]).await, record.primary_key());
    let tx = store.begin().await.unwrap();
    tx.insert(&record).await.unwrap();
    assert_eq!(tx.get_many::<T>([&key]).await.unwrap().pop().flatten().as_ref(), Some(&record));
    assert_eq!(tx.get::<T>(&key).await.unwrap(), Some(record));
    assert!(tx.update::<T>(&key, |_| {}).await.unwrap());
    assert!(tx.delete::<T>(&key).await.unwrap());
    assert_eq!(tx.get::<T>(key).await.unwrap(), None);
}

#[derive(Field, Debug, PartialEq)]
struct NotClone<T>(T);

#[derive(Field, Debug, PartialEq)]
enum Region {
    North,
    South,
}

#[record]
#[derive(Debug, PartialEq)]
struct Single {
    #[key]
    name: String,
}

#[record]
#[derive(Debug, PartialEq)]
pub struct Compound {
    #[key]
    region: Region,
    size: u8,
    #[key]
    r#type: NotClone<u64>,
}

#[tokio::test]
async fn a_reference_to_any_primary_key_finds_its_record() {
    assert_found_by_primary_key(Single { name: "Ada".into() }).await;
    let compound = Compound { region: Region::South, size: 1, r#type: NotClone(7) };
    assert_eq!(compound.primary_key(), (Region::South, NotClone(7)));
    assert_found_by_primary_key(compound).await;
}

#[test]
fn primary_key_copies_a_value_that_cannot_be_stored() {
    #[record]
    struct Reading {
        #[key]
        time: NotClone<chrono::NaiveTime>,
    }
    let leap_second = chrono::NaiveTime::from_hms_milli_opt(23, 59, 59, 1500).unwrap();
    assert_eq!(Reading { time: NotClone(leap_second) }.primary_key(), NotClone(leap_second));
}
