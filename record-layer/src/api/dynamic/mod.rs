//! A store without Rust types, for tools that must work with any application's data.
//!
//! A [`RecordType`] describes one stored type, and reads and writes its records as [`Value`]s in
//! ordinary transactions. Indexes, totals and references are kept as for typed writes.
//!
//! ```
//! # use record_layer::prelude::*;
//! use record_layer::dynamic::Value;
//! # #[record] struct User { #[key] id: u64, #[index] city: String, nickname: Option<String> }
//! # #[tokio::main] async fn main() -> record_layer::Result<()> {
//! # let db = Database::memory();
//! # db.store("shop").with::<User>().open().await?;
//!
//! let store = db.store("shop").existing().open().await?;
//! let users = store.record_type("User").await?;
//!
//! let ada = Value::from_fields([("id", 7.into()), ("city", "Oslo".into())]);
//! store.write(async |tx| users.put(tx, &ada).await).await?;
//!
//! let in_oslo = users.find().filter(users.field("city")?.eq("Oslo"));
//! let page = store.read(async |tx| in_oslo.page(tx, 50, None).await).await?;
//! assert_eq!(page.items[0].field("id"), Some(&Value::Integer(7)));
//! assert_eq!(page.items[0].field("nickname"), Some(&Value::None));
//! # Ok(()) }
//! ```
//!
//! [`RecordType::find`] leaves the choice of indexes to the planner, and [`RecordType::query`]
//! names one.
//!
//! A write is rejected with `InvalidInput` unless the application's type could hold the value:
//! see [`Domain`](crate::schema::Domain) and [`ListKind`](crate::schema::ListKind). The store knows
//! nothing of the type behind a self-describing field, so there any well-formed CBOR is taken.

mod aggregate;
mod check;
mod describe;
mod field_ref;
mod load;
mod predicate;
mod query;
mod records;
mod relation;
mod row_decoder;
mod scan;
mod select;

use std::sync::Arc;

use super::read_tx::ReadTx;
use super::store::Store;
use crate::error::Result;
use crate::expression::predicate::TableRef;
use crate::metadata::schema::Schema;
use crate::metadata::table::Table;

pub use self::aggregate::{Aggregate, Group, Grouped};
pub use self::check::LoadCheck;
pub use self::describe::{Column, IndexInfo};
pub use self::field_ref::{FieldRef, Order};
pub use self::load::Encoded;
pub use self::predicate::Predicate;
pub use self::query::Query;
pub use self::relation::Relation;
pub use self::scan::{Chunk, Scan, Usage};
pub use self::select::Select;
pub use crate::jobs::load::report::{Checked, Objection};
pub use crate::types::value::{Fields, Value};

/// A stored type, as it was when [`Store::record_type`] looked it up.
///
/// Once another program changes its fields or drops it, operations fail with `SchemaMismatch`.
#[derive(Clone)]
pub struct RecordType {
    store: Store,
    schema: Arc<Schema>,
    position: usize,
}

impl RecordType {
    pub(super) fn new(store: &Store, schema: &Arc<Schema>, table: &Table) -> Self {
        let position =
            schema.tables.iter().position(|other| other.definition.id == table.definition.id);
        let position = position.expect("the table is the schema's");
        Self { store: store.clone(), schema: schema.clone(), position }
    }

    /// The store that holds it.
    pub fn store(&self) -> &Store {
        &self.store
    }

    fn table(&self) -> &Table {
        &self.schema.tables[self.position]
    }

    fn get_table_ref(&self) -> TableRef {
        self.schema.get_table_ref(self.table())
    }

    /// This type's table as `tx` sees it, which may have other indexes by now.
    fn table_in<'t>(&self, tx: &'t ReadTx) -> Result<&'t Table> {
        tx.context
            .schema
            .resolve_table(self.get_table_ref())
            .map_err(|error| self.table().attach_names(error).context(self.name()))
    }
}

impl std::fmt::Debug for RecordType {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("RecordType").field(&self.name()).finish()
    }
}
