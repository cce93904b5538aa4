//! Loading any number of records.

use super::RecordType;
use crate::api::bulk::Bulk;
use crate::codec::encode_value::encode_record;
use crate::error::{Result, error};
use crate::expression::predicate::TableRef;
use crate::jobs::load::detach::detach_record;
use crate::jobs::load::load_rows;
use crate::metadata::row::Row;
use crate::types::value::Value;

/// A record that fits its type and is ready to be stored, from [`RecordType::encode`].
#[derive(Clone)]
pub struct Encoded {
    pub(super) row: Row,
    /// The store, table and version that it was encoded for.
    made_for: TableRef,
}

impl std::fmt::Debug for Encoded {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Encoded").finish_non_exhaustive()
    }
}

impl RecordType {
    /// Checks `record` against the type's shape, for [`Bulk::load_encoded`].
    pub fn encode(&self, record: &Value<'_>) -> Result<Encoded> {
        let table = self.table();
        let row = table.row(|out| encode_record(table.shape(), record, out))?;
        Ok(Encoded { row, made_for: self.get_table_ref() })
    }

    /// Makes `record` refer to no other record of its own type.
    ///
    /// A reference becomes `None` or an empty list where it can, and otherwise the record's own key.
    pub fn detach(&self, record: &mut Value<'_>) {
        detach_record(self.table(), record);
    }

    pub(super) fn check_own(&self, record: &Encoded) -> Result<()> {
        if record.made_for == self.get_table_ref() {
            return Ok(());
        }
        Err(error!(
            InvalidInput,
            "the record was encoded for another type than this {}",
            self.name()
        ))
    }
}

impl Bulk<'_> {
    /// Like [`load`](Self::load), for records without a Rust type. An `Err` among them ends the
    /// load after the records before it.
    pub fn load_encoded(
        self,
        record_type: &RecordType,
        records: impl IntoIterator<Item = Result<Encoded>, IntoIter: Send>,
    ) -> impl Future<Output = Result<u64>> + Send {
        let records = records.into_iter();
        async move {
            let store = &self.store;
            store.read(async |tx| record_type.table_in(tx).map(drop)).await?;
            let mut rows = records.map(|record| {
                let record = record?;
                record_type.check_own(&record).map(|()| record.row)
            });
            load_rows(
                store.context(),
                &self.job_options,
                record_type.get_table_ref(),
                record_type.name(),
                &mut rows,
            )
            .await
        }
    }
}
