//! Catalogs from a later release: the tests edit the stored CBOR as that release would.

use ciborium::{Value, cbor};
use record_layer::kv::tuple::{pack, unpack};
use record_layer::prelude::*;

use crate::support::{
    assert_fails, assert_verifies, delete, dump_rows, fetch, fetch_all, get, put,
};

#[record]
#[derive(Debug, PartialEq)]
struct Owner {
    #[key]
    id: u32,
}

#[record(sum(size))]
#[derive(Debug, PartialEq)]
struct Document {
    #[key]
    id: u32,
    #[references(Owner, cascade)]
    owner: u32,
    #[unique]
    title: String,
    size: u64,
    digest: Vec<u8>,
}

#[record(name = "Document")]
#[derive(Debug)]
struct IndexedDocument {
    #[key]
    id: u32,
    owner: u32,
    title: String,
    #[index]
    size: u64,
    digest: Vec<u8>,
}

#[record]
#[derive(Debug, PartialEq)]
struct Note {
    #[key]
    id: u32,
    #[index]
    text: String,
}

fn create_document(id: u32) -> Document {
    Document { id, owner: 1, title: format!("title {id}"), size: 0, digest: vec![1, 2] }
}

async fn open_store(db: &Database) -> Store {
    db.store("test").with::<Owner>().with::<Document>().open().await.unwrap()
}

async fn create_store() -> Store {
    let store = open_store(&crate::database().await).await;
    put(&store, Owner { id: 1 }).await.unwrap();
    put(&store, create_document(1)).await.unwrap();
    store
}

fn encode(value: &Value) -> Vec<u8> {
    let mut bytes = Vec::new();
    ciborium::into_writer(value, &mut bytes).unwrap();
    bytes
}

/// The key and the decoded value of the catalog.
pub async fn read_catalog(db: &Database) -> (Vec<u8>, Value) {
    let rows = dump_rows(db).await;
    let to_key = |tuple: Vec<u8>| [vec![0xFD], tuple].concat();
    let store_id: u64 = unpack(&rows[&to_key(pack(&(0, "test")))]).unwrap();
    let key = to_key(pack(&(store_id, 0, 0)));
    assert_eq!(rows[&key][0], 2);
    let catalog = ciborium::from_reader(&rows[&key][1..]).unwrap();
    (key, catalog)
}

pub async fn edit_catalog(db: &Database, edit: impl FnOnce(&mut Value)) -> Value {
    let (key, mut catalog) = read_catalog(db).await;
    edit(&mut catalog);
    let bytes = [vec![2], encode(&catalog)].concat();
    let write = db.raw().write(async |tx| tx.set(&key, &bytes).and(tx.bump_metadata_version()));
    write.await.unwrap();
    catalog
}

/// The field `name` of a map, which is added as null if it is absent.
pub fn get_field<'a>(map: &'a mut Value, name: &str) -> &'a mut Value {
    let fields = map.as_map_mut().unwrap();
    let position = fields.iter().position(|(key, _)| key.as_text() == Some(name));
    let position = position.unwrap_or_else(|| {
        fields.push((name.into(), Value::Null));
        fields.len() - 1
    });
    &mut fields[position].1
}

pub fn get_items<'a>(map: &'a mut Value, name: &str) -> &'a mut Vec<Value> {
    get_field(map, name).as_array_mut().unwrap()
}

/// The item of the array `list` whose field `name` is `value`.
fn find_item<'a>(map: &'a mut Value, list: &str, name: &str, value: &str) -> &'a mut Value {
    let field = (name.into(), value.into());
    get_items(map, list).iter_mut().find(|item| item.as_map().unwrap().contains(&field)).unwrap()
}

fn get_document_table(catalog: &mut Value) -> &mut Value {
    find_item(catalog, "tables", "name", "Document")
}

/// Edits the CBOR document inside a byte string.
fn edit_nested(bytes: &mut Value, edit: impl FnOnce(&mut Value)) {
    let mut nested = ciborium::from_reader(&bytes.as_bytes().unwrap()[..]).unwrap();
    edit(&mut nested);
    *bytes = Value::Bytes(encode(&nested));
}

fn edit_title_spec(table: &mut Value, edit: impl FnOnce(&mut Value)) {
    edit_nested(get_field(find_item(table, "indexes", "name", "by_title"), "spec"), edit);
}

fn edit_type(table: &mut Value, kind: &str, edit: impl FnOnce(&mut Value)) {
    let descriptor = &mut get_items(table, "versions")[0];
    edit_nested(descriptor, |descriptor| edit(find_item(descriptor, "types", "kind", kind)));
}

/// Sorts the fields of every map, whose order has no meaning.
fn sort_fields(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(sort_fields),
        Value::Map(fields) => {
            fields.sort_by_key(|(key, _)| encode(key));
            fields.iter_mut().for_each(|(_, value)| sort_fields(value));
        }
        _ => {}
    }
}

/// Makes this release rewrite the catalog, and asserts that only the new `Note` type differs.
async fn assert_rewrite_preserves(db: &Database, mut expected: Value) {
    let store = db.store("test").with::<Note>().open().await.unwrap();
    put(&store, Note { id: 1, text: "a".into() }).await.unwrap();
    assert_eq!(fetch(&store, Note::by_text().eq("a")).await.len(), 1);
    let (_, mut rewritten) = read_catalog(db).await;
    let mut added_table = get_items(&mut rewritten, "tables").pop().unwrap();
    assert_eq!(get_field(&mut added_table, "name").as_text(), Some("Note"));
    *get_field(&mut rewritten, "last_id") = get_field(&mut expected, "last_id").clone();
    sort_fields(&mut expected);
    sort_fields(&mut rewritten);
    assert_eq!(rewritten, expected);
}

/// Adds a field to every map, including those of nested descriptors.
fn add_unknown_fields(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(add_unknown_fields),
        Value::Bytes(_) => edit_nested(value, add_unknown_fields),
        Value::Map(fields) => {
            let nested = fields.iter_mut().filter(|(key, _)| key.as_text() != Some("spec"));
            nested.for_each(|(_, value)| add_unknown_fields(value));
            fields.push(("later".into(), cbor!({ 7 => [u128::MAX, 0.5, null] }).unwrap()));
        }
        _ => {}
    }
}

#[tokio::test]
async fn unknown_fields_at_every_level_survive_a_rewrite_and_restrict_nothing() {
    #[record(name = "Owner")]
    struct WideOwner {
        #[key]
        id: u32,
        rank: u8,
    }
    let db = crate::database().await;
    db.store("test").with::<WideOwner>().open().await.unwrap();
    db.store("test").migrate(|WideOwner { id, .. }| Owner { id }).open().await.unwrap();
    let store = open_store(&db).await;
    let edited = edit_catalog(&db, |catalog| {
        add_unknown_fields(catalog);
        let dropped = Value::Bytes(encode(&cbor!({ "kind" => "Spatial" }).unwrap()));
        *get_field(get_document_table(catalog), "dropped") = Value::Array(vec![dropped]);
    });
    assert_rewrite_preserves(&db, edited.await).await;
    put(&store, Owner { id: 1 }).await.unwrap();
    put(&store, create_document(1)).await.unwrap();
    assert_verifies(&store).await;
}

/// A change to the table, the feature that errors name, and whether `by_title` stays readable.
type LaterChange = (fn(&mut Value), &'static str, bool);

const LATER_CHANGES: [LaterChange; 10] = [
    (|table| *get_field(table, "features") = cbor!(["audit_log"]).unwrap(), "audit_log", true),
    (|table| *get_field(table, "state") = "Draining".into(), "Draining", true),
    (
        |table| {
            *get_field(table, "features") = cbor!(["spatial_index"]).unwrap();
            edit_title_spec(table, |spec| *get_field(spec, "kind") = "Spatial".into());
        },
        "spatial_index",
        false,
    ),
    (
        |table| {
            let kind = cbor!({ "Unique" => { "deferred" => true } }).unwrap();
            edit_title_spec(table, |spec| *get_field(spec, "kind") = kind);
        },
        "by_title",
        false,
    ),
    (|table| edit_title_spec(table, |spec| *get_field(spec, "ttl") = 5.into()), "by_title", false),
    (
        |table| {
            edit_title_spec(table, |spec| {
                *get_field(&mut get_items(spec, "columns")[0], "collation") = "da".into();
            });
        },
        "by_title",
        false,
    ),
    (
        |table| {
            *get_field(find_item(table, "indexes", "name", "by_title"), "state") = "Paused".into();
        },
        "by_title",
        false,
    ),
    (
        |table| edit_type(table, "Bytes", |bytes| *get_field(bytes, "kind") = "Sha256".into()),
        "Sha256",
        true,
    ),
    (
        |table| edit_type(table, "String", |string| *get_field(string, "domain") = "Email".into()),
        "domain of String",
        true,
    ),
    // This release cannot compile a sum over a later type.
    (
        |table| {
            edit_type(table, "Bytes", |bytes| *get_field(bytes, "kind") = "BigInt".into());
            let sum = get_field(find_item(table, "indexes", "name", "sum_size"), "spec");
            edit_nested(sum, |spec| {
                *get_field(spec, "columns") = cbor!([{ "path" => [5] }]).unwrap()
            });
        },
        "BigInt",
        true,
    ),
];

#[tokio::test]
async fn a_type_with_an_unknown_feature_is_read_only_and_others_are_unaffected() {
    for (change, feature, is_index_readable) in LATER_CHANGES {
        let earlier_handle = create_store().await;
        let db = earlier_handle.database();
        let edited = edit_catalog(db, |catalog| change(get_document_table(catalog))).await;
        let before = dump_rows(db).await;
        let assert_rejected = |result: record_layer::Result<()>| {
            assert_fails(result, ErrorKind::NewerFormat, &["Document", feature]);
        };
        for store in [earlier_handle.clone(), open_store(db).await] {
            assert_eq!(get::<Document>(&store, 1).await, Some(create_document(1)));
            assert_eq!(fetch(&store, Document::by_owner().eq(1)).await, [create_document(1)]);
            match store.read(async |tx| tx.count(Document::by_title()).await).await {
                result if is_index_readable => assert_eq!(result.unwrap(), 1),
                result => assert_rejected(result.map(drop)),
            }
            let untyped = store.record_type("Document").await.unwrap();
            let record = store.read(async |tx| untyped.get(tx, &[1.into()]).await).await;
            let record = record.unwrap().unwrap();

            assert_rejected(store.write(async |tx| untyped.put(tx, &record).await).await);
            assert_rejected(put(&store, create_document(2)).await);
            assert_rejected(store.load([create_document(2)]).await.map(drop));
            assert_rejected(delete::<Document>(&store, 1).await.map(drop));
            assert_rejected(delete::<Owner>(&store, 1).await.map(drop));
            assert_rejected(store.delete_all(Document::all()).await.map(drop));
            assert_rejected(store.drop_index("Document", "by_owner").await);
            assert_rejected(store.drop_type("Document").await);
            assert_rejected(store.verify().await.map(drop));
            assert_rejected(store.repair().await.map(drop));
        }
        assert_eq!(dump_rows(db).await, before, "{feature}");
        put(&earlier_handle, Owner { id: 2 }).await.unwrap();
        assert_rewrite_preserves(db, edited).await;
    }
}

#[tokio::test]
async fn opening_neither_indexes_nor_migrates_a_type_with_an_unknown_feature() {
    #[record(name = "Document")]
    #[derive(Debug)]
    struct BareDocument {
        #[key]
        id: u32,
    }
    let db = &create_store().await.database().clone();
    edit_catalog(db, |catalog| LATER_CHANGES[0].0(get_document_table(catalog))).await;
    let before = dump_rows(db).await;

    let store = db.store("test").with::<IndexedDocument>().open().await.unwrap();
    assert_eq!(fetch_all::<IndexedDocument>(&store).await.len(), 1);
    let by_size = store.read(async |tx| tx.count(IndexedDocument::by_size()).await).await;
    assert_fails(by_size, ErrorKind::NewerFormat, &["audit_log"]);

    let builder =
        db.store("test").with::<Owner>().migrate(|Document { id, .. }| BareDocument { id });
    let store = builder.open().await.unwrap();
    assert_eq!(fetch_all::<Owner>(&store).await, [Owner { id: 1 }]);
    let migrated = store.read(async |tx| tx.get::<BareDocument>(1).await).await;
    assert_fails(migrated, ErrorKind::NewerFormat, &["audit_log"]);
    assert_eq!(dump_rows(db).await, before);
}

#[tokio::test]
async fn a_type_with_an_unknown_feature_can_be_watched() {
    let store = create_store().await;
    let db = store.database();
    let mut expected =
        edit_catalog(db, |catalog| LATER_CHANGES[2].0(get_document_table(catalog))).await;
    drop(store.watch::<Document>().await.unwrap());
    *get_field(get_document_table(&mut expected), "watched") = true.into();
    assert_rewrite_preserves(db, expected).await;
}

#[tokio::test]
async fn a_later_catalog_format_is_rejected() {
    let db = &create_store().await.database().clone();
    let (key, _) = read_catalog(db).await;
    db.raw().write(async |tx| tx.set(&key, &[3])).await.unwrap();
    assert_fails(db.store("test").open().await, ErrorKind::NewerFormat, &["format 3"]);
}
