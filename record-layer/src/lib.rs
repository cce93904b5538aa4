//! Structs as stored, indexed records, in serializable transactions, on an embedded engine or a
//! FoundationDB cluster.
//!
//! ```
//! use record_layer::prelude::*;
//!
//! #[record]
//! struct Note {
//!     #[key]
//!     id: u64,
//!     #[index]
//!     author: String,
//! }
//!
//! # #[tokio::main] async fn main() -> record_layer::Result<()> {
//! let store = Database::memory().store("notes").with::<Note>().open().await?;
//! store.write(async |tx| tx.insert(&Note { id: 1, author: "Ada".into() }).await).await?;
//! let notes = store.read(async |tx| tx.fetch(Note::by_author().eq("Ada")).await).await?;
//! assert_eq!(notes[0].id, 1);
//! # Ok(()) }
//! ```
//!
//! | To | See |
//! |---|---|
//! | Declare types and indexes | [`record`](macro@record), [`Field`](macro@Field) |
//! | Open data | [`Database`], [`StoreBuilder`] |
//! | Read and write | [`Store`], [`ReadTx`], [`WriteTx`] |
//! | Query | [`Select`], [`Predicate`], [`Aggregate`], and by a named index [`Query`] |
//! | Process any number of records | [`Job`], [`Bulk`] |
//! | Handle failures | [`ErrorKind`], [`limits`] |
//!
//! The feature `fdb` adds `Database::connect`. The features `uuid`, `jiff`, `chrono`,
//! `rust_decimal` and `bytes` make those crates' types fields and keys.

// The modules are layers: `docs/architecture.md` has their order, and a test enforces it.
#[macro_use]
mod macros;

mod api;
mod catalog;
mod codec;
mod context;
mod error;
mod evolution;
mod expression;
pub mod field;
mod index;
mod jobs;
mod keyspace;
pub mod limits;
mod macro_support;
mod metadata;
mod query_core;
mod storage;
mod store;
mod types;
mod unicode;
mod write;

pub use kv_core as kv;
pub use kv_core::embedded::EmbeddedOptions;
pub use kv_core::{CancellationToken, Options, Stats};
#[doc = include_str!("attributes/field.md")]
pub use record_derive::Field;
#[doc = include_str!("attributes/record.md")]
pub use record_derive::record;

pub use self::api::bulk::{Bulk, Loadable};
pub use self::api::database::Database;
pub use self::api::dynamic;
pub use self::api::job::Job;
pub use self::api::read_tx::ReadTx;
pub use self::api::store::Store;
pub use self::api::store_builder::StoreBuilder;
pub use self::api::transaction::Transaction;
pub use self::api::typed::record::Record;
pub use self::api::watch::Watch;
pub use self::api::write_tx::{EndsInStamp, WriteTx};
pub use self::error::{Error, ErrorKind, Result};
pub use self::field::{Arg, Decoder, Encoder, Field, Stamp};
pub use self::jobs::Progress;
pub use self::jobs::copy::DatabaseCopy;
pub use self::jobs::for_each::Report;
pub use self::jobs::verify::report::{Problem, Verification};
pub use self::query::{Aggregate, Cursor, Order, Page, Predicate, Query, Select};
pub use self::storage::progress::JobStatus;
pub use self::write::append::Appended;

/// Queries, and the types that make a wrong one a compile error.
pub mod query {
    pub use crate::api::typed::aggregate::{
        Aggregatable, Aggregate, AggregateList, Grouped, Numeric,
    };
    pub use crate::api::typed::columns::{Bounded, Bounds, Fixed, Group, Open, Optional, Prefix};
    pub use crate::api::typed::field_ref::{FieldRef, Fields};
    pub use crate::api::typed::index_query::Query;
    pub use crate::api::typed::predicate::{Comparable, Contained, Predicate, PredicateOn};
    pub use crate::api::typed::ranking::Ranking;
    pub use crate::api::typed::relation::{Reference, Relation};
    pub use crate::api::typed::select::{Append, FieldList, GroupFields, Order, OrderOf, Select};
    pub use crate::api::typed::sorted::{Fetchable, Sorted};
    pub use crate::api::typed::text::Text;
    pub use crate::api::typed::total::{Count, Extreme, Measure, Sum, Total};
    pub use crate::api::typed::typed_query::IntoQuery;
    pub use crate::query_core::continuation::Cursor;
    pub use crate::query_core::page::Page;
}

/// The schema as data: the shapes of types and the definitions of indexes.
///
/// Applications need this module only to implement [`Field`](trait@Field) by hand, or to read a
/// store through [`dynamic`].
pub mod schema {
    pub use crate::catalog::condition::Condition;
    pub use crate::catalog::definition::IndexState;
    pub use crate::catalog::index_spec::{IndexKind, IndexSpec};
    pub use crate::expression::key::ColumnSpec;
    pub use crate::field::shape_builder::ShapeBuilder;
    pub use crate::types::descriptor::{Domain, ListKind, Member, Members, Node, NodeId, Shape};
    pub use crate::types::scalar::Scalar;
}

/// What most programs need. It leaves `Result` and `Error` alone.
pub mod prelude {
    #[doc(no_inline)]
    pub use futures_util::TryStreamExt as _;

    #[doc(no_inline)]
    pub use crate::{
        Aggregate, Arg, CancellationToken, Cursor, Database, ErrorKind, Field, Order, Page,
        Predicate, Query, ReadTx, Record, Select, Stamp, Store, Transaction, WriteTx, record,
    };
}

/// What the macros' output refers to.
#[doc(hidden)]
pub mod __private {
    pub use crate::api::typed::condition;
    pub use crate::api::typed::field_ref::{
        HasFields, OptionField, RequiredField, RootPath, TypedPath,
    };
    pub use crate::api::typed::non_scalar::NonScalar;
    pub use crate::api::typed::relation::{
        EachColumn, ReferenceAt, ReferenceColumns, ReferenceField,
    };
    pub use crate::catalog::declaration::Declaration;
    pub use crate::field::key_part::KeyLayout;
    pub use crate::field::path::FieldAt;
    pub use crate::macro_support::*;
    pub use crate::query::{
        Count, Extreme, FieldRef, Predicate, Query, Ranking, Reference, Relation, Sum, Text, Total,
    };
    pub use crate::{Decoder, Encoder, Field, Record, Result};
}
