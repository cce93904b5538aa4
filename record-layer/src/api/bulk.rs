//! Multi-transaction operations that need no name, because they are idempotent.

use futures_util::{Stream, stream};

use super::store::Store;
use super::typed::record::Record;
use super::typed::record_stream::RecordStream;
use super::typed::typed_query::IntoQuery;
use crate::error::Result;
use crate::jobs::delete::delete_all;
use crate::jobs::load::load_rows;
use crate::jobs::scan::RecordScan;
use crate::jobs::verify::repair::repair;
use crate::jobs::verify::report::Verification;
use crate::jobs::verify::verify;
use crate::jobs::{JobContext, JobOptions};
use crate::store::reader::LongReader;

/// Loading, scanning, deleting and verifying with a progress callback or other settings.
#[must_use = "a `Bulk` does nothing until one of its operations is awaited"]
pub struct Bulk<'a> {
    pub(crate) store: Store,
    pub(crate) job_options: JobOptions<'a>,
}

impl<'a> Bulk<'a> {
    job_option_setters!('a);

    /// See [`Store::load`].
    pub fn load<T: Record>(
        self,
        records: impl IntoIterator<Item: Loadable<T>, IntoIter: Send>,
    ) -> impl Future<Output = Result<u64>> + Send {
        let records = records.into_iter();
        async move {
            let schema = self.store.context().read_schema().await?;
            let table = schema.table::<T>()?;
            let mut rows = records.map(|item| table.row(|out| item.record().encode(out)));
            load_rows(
                self.store.context(),
                &self.job_options,
                schema.get_table_ref(table),
                T::NAME,
                &mut rows,
            )
            .await
        }
    }

    /// See [`Store::scan`].
    pub fn scan<'q: 'a, Q: IntoQuery<'q>>(
        self,
        query: Q,
    ) -> impl Stream<Item = Result<Q::Item>> + Send + Unpin + use<'a, 'q, Q> {
        let (query, run) = (
            query.into_typed().into_logical(),
            JobContext::new(self.store.context(), &self.job_options, "scan".into()),
        );
        let (is_record, reader) =
            (query.yields_records(), LongReader::without_snapshot(&run.store));
        // The stream keeps the store's handle, and with it the database, open.
        let batches = stream::try_unfold(
            (RecordScan::new(run, reader, query), self.store),
            async |(mut scan, store)| {
                Result::<_>::Ok(scan.next_batch().await?.map(|batch| (batch, (scan, store))))
            },
        );
        RecordStream::new(batches, is_record)
    }

    /// See [`Store::delete_all`].
    pub fn delete_all<'q, T: Record>(
        self,
        query: impl IntoQuery<'q, Record = T, Item = T>,
    ) -> impl Future<Output = Result<u64>> + Send {
        let query = query.into_typed().into_logical();
        async move { delete_all(self.store.context(), &self.job_options, T::NAME, &query).await }
    }

    /// See [`Store::verify`].
    pub async fn verify(self) -> Result<Verification> {
        Box::pin(verify(self.store.context(), &self.job_options)).await
    }

    /// See [`Store::repair`].
    pub async fn repair(self) -> Result<Verification> {
        Box::pin(repair(self.store.context(), &self.job_options)).await
    }
}

/// A record, or a reference to one.
#[diagnostic::on_unimplemented(message = "`{Self}` is neither a record nor a reference to one")]
pub trait Loadable<T> {
    #[doc(hidden)]
    fn record(&self) -> &T;
}

impl<T: Record> Loadable<T> for T {
    fn record(&self) -> &T {
        self
    }
}

impl<T: Record> Loadable<T> for &T {
    fn record(&self) -> &T {
        self
    }
}

debug_as_name!(Bulk<'a>);
