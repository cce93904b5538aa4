//! A load and its validation apply the record size limit as a write does.

use record_layer::Result;
use record_layer::dynamic::Value;
use record_layer::prelude::*;

use crate::support::{assert_fails, fetch_all, open};

#[record]
#[derive(Clone, Debug, PartialEq)]
struct Document {
    #[key]
    key: String,
    #[index(each)]
    tags: Vec<u16>,
    #[unique]
    code: u32,
}

/// Every index entry holds the key, so with a long one 4000 tags exceed the limit.
fn create_document(name: &str, tag_count: u16, code: u32) -> Document {
    Document { key: name.repeat(3000), tags: (0..tag_count).collect(), code }
}

#[tokio::test]
async fn check_load_reports_a_record_with_too_many_entries() -> Result<()> {
    let store = open::<Document>(&crate::database().await).await;
    let record_type = store.record_type("Document").await?;
    for allows_replace in [false, true] {
        let mut check = record_type.check_load(allows_replace, 1 << 20).await?;
        let documents = [create_document("a", 3, 1), create_document("b", 4000, 2)];
        for (number, Document { key, tags, code }) in (0..).zip(documents) {
            let tags = Value::List(tags.into_iter().map(Value::from).collect());
            let fields = [("key", key.into()), ("tags", tags), ("code", code.into())];
            check.add(number, &record_type.encode(&Value::from_fields(fields))?).await?;
        }
        let objections = check.finish().await?.objections;
        let [objection] = &objections[..] else { panic!("expected one of {objections:?}") };
        assert_eq!((objection.number, objection.is_stored), (1, false));
        assert_eq!(objection.columns, ["tags"]);
        assert!(objection.reason.contains("Document::by_tags"), "{}", objection.reason);
    }
    Ok(())
}

#[tokio::test]
async fn load_stores_only_the_prefix_before_an_oversized_record() -> Result<()> {
    let store = open::<Document>(&crate::database().await).await;
    store.load([create_document("d", 0, 1)]).await?;
    // The first record takes the code of the third, which is therefore written before the second.
    let documents =
        [create_document("a", 0, 1), create_document("b", 4000, 2), create_document("d", 0, 3)];
    let error = assert_fails(store.load(&documents).await, ErrorKind::TooLarge, &["by_tags"]);
    assert_eq!(error.committed(), Some(0));
    assert!(fetch_all::<Document>(&store).await == [create_document("d", 0, 1)]);
    Ok(())
}
