//! Validating the records of a load before anything is written.

use super::RecordType;
use super::load::Encoded;
use crate::error::Result;
use crate::jobs::load::report::Checked;
use crate::jobs::load::validator::ImportValidator;

/// A validation of the records of a load, from [`RecordType::check_load`].
///
/// It finds repeated keys, violations of unique indexes, missing references, and records, index
/// entries or cycles of exchanged unique values that are too large. Another writer can still make
/// the load fail afterwards.
pub struct LoadCheck {
    record_type: RecordType,
    validator: ImportValidator,
}

impl RecordType {
    /// Starts to check the records of a load. Unless `replace` is set, a key that is already stored
    /// is an objection. Comparing the records with each other takes 20 bytes for each key and
    /// unique value. What exceeds `memory` bytes goes to temporary files.
    pub async fn check_load(&self, replace: bool, memory: usize) -> Result<LoadCheck> {
        self.table().check_writable()?;
        let (store, schema) = (self.store.context().clone(), self.schema.clone());
        let validator = ImportValidator::new(store, schema, self.get_table_ref(), replace, memory);
        Ok(LoadCheck { record_type: self.clone(), validator: validator.await? })
    }
}

impl LoadCheck {
    /// Checks the next record. `number` names it in the result, and must grow, as a line's does.
    pub async fn add(&mut self, number: u64, record: &Encoded) -> Result<()> {
        self.record_type.check_own(record)?;
        self.validator.add_row(number, &record.row).await
    }

    /// Compares the records with each other, and returns all that was found.
    pub async fn finish(self) -> Result<Checked> {
        self.validator.finish().await
    }
}

debug_as_name!(LoadCheck);
