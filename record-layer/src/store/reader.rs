//! Reading more of a store than one transaction can.

use std::sync::Arc;

use super::StoreContext;
use crate::context::ReadContext;
use crate::error::Result;
use crate::metadata::schema::Schema;
use crate::storage::batch_reader::BatchReader;

/// A [`BatchReader`], and the schema for each of its transactions.
pub(crate) struct LongReader {
    pub raw: BatchReader,
    store: StoreContext,
    /// Kept here so that each batch does not put an old schema back into the store's cache.
    pinned_schema: Option<Arc<Schema>>,
}

impl LongReader {
    pub async fn pin_if_supported(store: &StoreContext) -> Result<Self> {
        let raw = BatchReader::pin_if_supported(&store.database.raw).await?;
        let pinned_schema = match raw.get_snapshot() {
            Some(tx) => Some(store.get_schema(tx).await?),
            None => None,
        };
        Ok(Self { raw, store: store.clone(), pinned_schema })
    }

    pub fn without_snapshot(store: &StoreContext) -> Self {
        let raw = BatchReader::without_snapshot(&store.database.raw);
        Self { raw, store: store.clone(), pinned_schema: None }
    }

    pub fn is_snapshot(&self) -> bool {
        self.pinned_schema.is_some()
    }

    /// The schema of the pinned snapshot, or else the current one.
    pub async fn get_schema(&self) -> Result<Arc<Schema>> {
        match &self.pinned_schema {
            Some(schema) => Ok(schema.clone()),
            None => self.store.read_schema().await,
        }
    }

    /// The context for `tx`, which is a transaction of [`Self::raw`].
    pub async fn create_context(&self, tx: kv_core::ReadTx) -> Result<ReadContext> {
        match &self.pinned_schema {
            Some(schema) => Ok(ReadContext::new(tx, schema.clone())),
            None => self.store.start_read(tx).await,
        }
    }
}
