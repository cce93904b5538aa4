//! Reading, writing and deleting single records.

use super::RecordType;
use super::describe::Column;
use crate::api::read_tx::ReadTx;
use crate::api::write_tx::WriteTx;
use crate::codec::decode_value::decode_record;
use crate::context::retry_on_concurrent_write;
use crate::error::{Result, error};
use crate::metadata::table::Table;
use crate::types::value::Value;
use crate::write::save::OnConflict;

impl RecordType {
    /// The record whose key has the values `key`, one for each column.
    pub async fn get(&self, tx: &ReadTx, key: &[Value<'_>]) -> Result<Option<Value<'static>>> {
        let (table, key) = (self.table_in(tx)?, self.key_of(key)?);
        let stored = retry_on_concurrent_write!(tx.context, table.load(tx.raw(), &key))?;
        stored.map(|stored| owned_record(table, &key, &stored)).transpose()
    }

    /// Stores a new record. If its key is taken, fails with `AlreadyExists`.
    pub async fn insert(&self, tx: &WriteTx, record: &Value<'_>) -> Result<()> {
        self.save(tx, record, OnConflict::Fail).await
    }

    /// Stores a record, and replaces any that has its key.
    pub async fn put(&self, tx: &WriteTx, record: &Value<'_>) -> Result<()> {
        self.save(tx, record, OnConflict::Replace).await
    }

    /// Deletes the record at `key`, and returns whether it was there. References cascade as declared.
    pub async fn delete(&self, tx: &WriteTx, key: &[Value<'_>]) -> Result<bool> {
        tx.context.delete_key(self.table_in(tx)?, &self.key_of(key)?).await
    }

    async fn save(&self, tx: &WriteTx, record: &Value<'_>, existing: OnConflict) -> Result<()> {
        let (table, record) = (self.table_in(tx)?, self.encode(record)?);
        tx.context.save(table, &[record.row], existing).await
    }

    fn key_of(&self, values: &[Value<'_>]) -> Result<Vec<u8>> {
        let table = self.table();
        if values.len() != table.key.len() {
            let names: Vec<_> = table.key.iter().map(|column| &column.name[..]).collect();
            let (names, given) = (names.join(", "), values.len());
            return Err(error!(
                InvalidInput for table,
                "the key of {table} is ({names}), not {given} values"
            ));
        }
        let mut columns = table.key.iter().map(Column::of).zip(values);
        table.key_of(|out| columns.try_for_each(|(column, value)| column.encode_arg(value, out)))
    }
}

pub(super) fn owned_record(table: &Table, key: &[u8], stored: &[u8]) -> Result<Value<'static>> {
    let fields = table.fields(key, stored)?;
    let record = decode_record(table.shape(), &fields);
    record.map(Value::into_owned).map_err(|error| table.add_record_context(key, error))
}
