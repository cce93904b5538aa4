//! Keeping appends ordered after stamps from another database, whose versions are unrelated.

use crate::context::WriteContext;
use crate::error::{Result, error};
use crate::metadata::row::Row;
use crate::metadata::table::Table;
use crate::types::stamp::Stamp;

impl WriteContext {
    /// The epoch of the store, including any increase by this transaction.
    pub(super) fn get_epoch(&self) -> u16 {
        let effects = self.state.effects.lock();
        effects
            .raised_epochs
            .get(&self.schema.store.subspace.store)
            .copied()
            .unwrap_or(self.schema.epoch)
    }

    /// Raises the store's epoch if an append could otherwise sort before one of `rows`.
    pub(super) async fn raise_epoch(&self, table: &Table, rows: &[Row]) -> Result<()> {
        let Some(stamp) = rows.iter().filter_map(|row| table.get_stamp(row)).max() else {
            return Ok(());
        };
        let mut version = [0xFF; 10];
        version[..8].copy_from_slice(&self.raw().read_version().await?.to_be_bytes());
        if stamp <= Stamp::new(self.get_epoch(), version, u32::MAX) {
            return Ok(());
        }
        let [high, low, ..] = stamp.to_bytes();
        let epoch = u16::from_be_bytes([high, low])
            .checked_add(1)
            .ok_or_else(|| error!(Overflow for table, "{table}: no stamp could follow {stamp}"))?;
        let update = self.update_catalog(|catalog, _| {
            catalog.epoch = catalog.epoch.max(epoch);
            Ok(catalog.epoch)
        });
        let epoch = update.await?;
        self.state.effects.lock().raised_epochs.insert(self.schema.store.subspace.store, epoch);
        Ok(())
    }
}
