//! What `#[record]` says about a type.

use std::any::TypeId;
use std::borrow::Cow;
use std::marker::PhantomData;

use super::field_ref::Fields;
use super::index_query::Query;
use super::select::Select;
use crate::catalog::declaration::{Declaration, DeclaredType};
use crate::catalog::index_spec::IndexSpec;
use crate::error::Result;
use crate::expression::predicate::TableRef;
use crate::field::Field;
use crate::field::key::Arg;
use crate::metadata::schema::Schema;
use crate::metadata::table::Table;
use crate::query_core::logical::LogicalQuery;
use crate::types::descriptor::Shape;

/// A struct that is stored and indexed. Implement it with [`#[record]`](macro@crate::record).
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a record",
    note = "put `#[record]` on the struct, and `#[key]` on one of its fields"
)]
pub trait Record: Field + Send + Sync {
    /// The type of the `#[key]` field, or a tuple of them if there are several.
    type Key: Field + Arg<Self::Key>;

    /// The key's columns, as [`Query`] lists them.
    type KeyColumns;

    /// The name under which the type is stored.
    const NAME: &'static str;

    #[doc(hidden)]
    fn declaration() -> &'static Result<Declaration>;

    /// A copy of the record's key. Whatever takes a key also takes a reference to one.
    fn primary_key(&self) -> Self::Key;

    /// A query for every record, over the key's columns.
    fn all<'a>() -> Query<'a, Self, Self::KeyColumns> {
        Query::over_key()
    }

    /// A query for every record, to narrow by predicates. The planner chooses its indexes.
    #[inline]
    fn find() -> Select<Self> {
        Select::new(LogicalQuery::over_table(get_table_ref::<Self>()))
    }

    /// The record's fields, from which predicates, orders and aggregates are made.
    #[inline]
    fn fields() -> Fields<Self> {
        Fields(PhantomData)
    }
}

impl Declaration {
    /// Describes `T`, given its key fields and its named indexes. Queries refer to an index by its
    /// position here.
    pub fn new<T: Record>(
        key: &'static [&'static str],
        indexes: Vec<(&'static str, IndexSpec<&'static str>)>,
    ) -> Result<Self> {
        let shape = Shape::of::<T>()?;
        shape.check()?;
        Ok(Self { name: T::NAME, shape, key, indexes })
    }
}

impl DeclaredType {
    pub(crate) fn of<T: Record>() -> Result<Self> {
        let declaration = Cow::Borrowed(
            T::declaration().as_ref().map_err(|error| error.clone().with_record_type(T::NAME))?,
        );
        Ok(Self { id: TypeId::of::<T>(), declaration, is_shadow: false })
    }
}

#[inline]
pub(crate) fn get_table_ref<T: Record>() -> TableRef {
    TableRef::Declared(const { &(TypeId::of::<T>(), T::NAME) })
}

impl Schema {
    /// The table of `T`.
    #[inline]
    pub fn table<T: Record>(&self) -> Result<&Table> {
        self.table_of(TypeId::of::<T>(), T::NAME)
    }

    /// The table of `T`, and where in it the record with `key` is.
    #[inline]
    pub fn locate<T: Record>(&self, key: impl Arg<T::Key>) -> Result<(&Table, Vec<u8>)> {
        let table = self.table::<T>()?;
        Ok((table, table.key_of(|out| key.encode_arg(out))?))
    }
}
