//! Lets the compiler explain a write in a read transaction, where it would only miss a method.
//!
//! These methods can never be called. A `WriteTx` finds its own first. They are not `async`,
//! since the compiler would repeat the error for the future and for its `.await`.

use std::future::Ready;

use super::read_tx::ReadTx;
use crate::error::Result;
use crate::write::append::Appended;

/// Implemented by nothing.
#[diagnostic::on_unimplemented(
    message = "cannot write in a read transaction",
    label = "this needs a `&WriteTx`",
    note = "use `store.write(..)` in place of `store.read(..)`, and pass helpers a `&WriteTx`"
)]
pub trait NeedsWriteTx {}

#[doc(hidden)]
impl ReadTx {
    pub fn insert<T: NeedsWriteTx>(&self, _record: &T) -> Ready<Result<()>> {
        unreachable!()
    }

    pub fn put<T: NeedsWriteTx>(&self, _record: &T) -> Ready<Result<()>> {
        unreachable!()
    }

    pub fn insert_many(&self, _records: impl NeedsWriteTx) -> Ready<Result<()>> {
        unreachable!()
    }

    pub fn put_many(&self, _records: impl NeedsWriteTx) -> Ready<Result<()>> {
        unreachable!()
    }

    pub fn append<T: NeedsWriteTx>(&self, _record: &T) -> Ready<Result<Appended>> {
        unreachable!()
    }

    pub fn try_update<T: NeedsWriteTx, E>(
        &self,
        _key: impl Sized,
        _change: impl FnOnce(&mut T) -> Result<(), E>,
    ) -> Ready<Result<Option<T>, E>> {
        unreachable!()
    }

    pub fn delete_all(&self, _query: impl NeedsWriteTx) -> Ready<Result<u64>> {
        unreachable!()
    }

    pub fn update<T: NeedsWriteTx>(
        &self,
        _key: impl Sized,
        _change: impl FnOnce(&mut T),
    ) -> Ready<Result<bool>> {
        unreachable!()
    }

    pub fn delete<T: NeedsWriteTx>(&self, _key: impl Sized) -> Ready<Result<bool>> {
        unreachable!()
    }
}
