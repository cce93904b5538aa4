//! Reading and changing the catalog of one store, which may have been dropped meanwhile.

use std::sync::Arc;

use kv_core::{Bytes, Mutations};

use super::definition::Catalog;
use crate::error::{Error, Result, error};
use crate::keyspace::StoreSubspace;

#[derive(Clone)]
pub(crate) struct StoreIdentity {
    pub name: Arc<str>,
    pub subspace: StoreSubspace,
    /// That of its catalog. Another store may have drawn the id of this one since it was dropped.
    pub uid: u64,
}

impl StoreIdentity {
    /// The catalog's first value, which differs after any change.
    pub async fn read_catalog_head(&self, tx: &kv_core::ReadTx) -> Result<Bytes> {
        tx.get(&self.subspace.get_catalog_key()).await?.ok_or_else(|| self.report_dropped())
    }

    pub async fn load_catalog(&self, tx: &kv_core::ReadTx, head: Bytes) -> Result<Catalog> {
        let catalog = Catalog::load(tx, self.subspace, head).await?;
        if catalog.uid == self.uid { Ok(catalog) } else { Err(self.report_dropped()) }
    }

    fn report_dropped(&self) -> Error {
        error!(NotFound, "store {:?} was dropped", self.name)
    }

    /// Changes the catalog in `tx`, along with any other writes that `change` plans.
    pub async fn update_catalog<T>(
        &self,
        tx: &kv_core::WriteTx,
        change: impl FnOnce(&mut Catalog, &mut Mutations) -> Result<T>,
    ) -> Result<T> {
        let before = self.load_catalog(tx, self.read_catalog_head(tx).await?).await?;
        let (mut catalog, mut out) = (before.clone(), Mutations::default());
        let outcome = change(&mut catalog, &mut out)?;
        if catalog != before {
            before.check_update(&catalog)?;
            catalog.save(self.subspace, &mut out);
            tx.bump_metadata_version()?;
        }
        tx.apply(&out)?;
        Ok(outcome)
    }
}
