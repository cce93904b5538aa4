//! Opening a store: declaring types, and upgrading the catalog to match them.

use kv_core::{Bytes, Mutations};

use super::JobOptions;
use super::migration::Migration;
use crate::catalog::declaration::{Declaration, DeclaredType};
use crate::catalog::definition::{Catalog, TableDefinition};
use crate::catalog::directory;
use crate::catalog::identity::StoreIdentity;
use crate::error::{Error, ErrorKind, Result, error};
use crate::evolution::analysis_upgrade::start_rebuilds;
use crate::evolution::upgrade::reconcile;
use crate::keyspace::StoreSubspace;
use crate::storage::progress::list_unfinished_jobs;
use crate::store::{DatabaseContext, StoreContext, bind_schema};

/// The arguments for opening a store.
pub(crate) struct StoreOpener<'a> {
    pub database: DatabaseContext,
    pub name: String,
    pub types: Vec<DeclaredType>,
    pub migrations: Vec<Migration<'a>>,
    /// Whether a store that does not exist is created.
    pub create: bool,
}

impl StoreOpener<'_> {
    /// Upgrades the catalog to match the types, and runs the migrations that are due.
    pub async fn open(mut self, job_options: &JobOptions<'_>) -> Result<StoreContext> {
        for Migration { new, .. } in self.migrations.iter().rev() {
            if !self.types.iter().any(|declared| declared.declaration.name == new.declaration.name)
            {
                self.types.push(new.clone());
            }
        }
        let store = loop {
            match self.bind().await? {
                (store, None) => break store,
                (_, Some(step)) => {
                    let migration = &self.migrations[step];
                    migration
                        .run(&self.open_unchanged(&migration.list_types()).await?, job_options)
                        .await?;
                }
            }
        };
        Ok(store)
    }

    /// A handle to the store after reconciling its catalog, and any migration that is due.
    async fn bind(&self) -> Result<(StoreContext, Option<usize>)> {
        let attempts = |older| {
            self.database.raw.retry_write(move |tx| async move { self.reconcile(&tx, older).await })
        };
        match attempts(&[]).await {
            // A read-only client can still use the types that the store already has.
            Err(error) if error.kind() == ErrorKind::ReadOnly => {
                Ok((self.open_unchanged(&self.types).await?, None))
            }
            Err(error) if error.kind() == ErrorKind::SchemaMismatch => {
                attempts(&self.find_versions_in_other_stores().await?).await
            }
            outcome => outcome,
        }
    }

    /// The declared types whose shapes one of the database's first stores has had.
    async fn find_versions_in_other_stores(&self) -> Result<Vec<&Declaration>> {
        const MAX_SEARCHED_STORES: usize = 500;
        let mut unknown: Vec<&Declaration> =
            self.types.iter().map(|declared| &*declared.declaration).collect();
        let (mut known, raw) = (Vec::new(), &self.database.raw);
        for (name, _) in &directory::list(raw, MAX_SEARCHED_STORES).await? {
            let catalog = raw.retry_read(|tx| async move {
                let Some(subspace) = directory::find(&tx, name).await? else { return Ok(None) };
                Catalog::read(&tx, subspace).await.map(Some)
            });
            match catalog.await {
                Ok(Some((_, catalog))) => known
                    .extend(unknown.extract_if(.., |declared| catalog.contains_version(declared))),
                Err(error) if error.raw().is_some() => return Err(error),
                // A corrupt catalog in another store must not fail this one.
                _ => {}
            }
            if unknown.is_empty() {
                break;
            }
        }
        Ok(known)
    }

    /// Reconciles the catalog, in which `older` may become earlier versions of their types.
    async fn reconcile(
        &self,
        tx: &kv_core::WriteTx,
        older: &[&Declaration],
    ) -> Result<(StoreContext, Option<usize>)> {
        let types = &self.types[..];
        let (env, mut out) = (self.database.raw.env(), Mutations::default());
        let (subspace, stored) = match directory::find(tx, &self.name).await? {
            Some(subspace) => (subspace, Some(Catalog::read(tx, subspace).await?)),
            None if self.create => (directory::create(tx, env, &self.name, &mut out).await?, None),
            None => return Err(self.report_missing_store()),
        };
        let mut catalog = match &stored {
            Some((_, catalog)) => catalog.clone(),
            None => Catalog { uid: env.random(), ..Catalog::default() },
        };
        let declarations: Vec<&Declaration> =
            types.iter().map(|declared| &*declared.declaration).collect();
        let steps: Vec<_> = self
            .migrations
            .iter()
            .map(|step| (&*step.old.declaration, &*step.new.declaration))
            .collect();
        older.iter().for_each(|declaration| catalog.insert_prior_version(declaration));
        let due_steps = reconcile(&mut catalog, &declarations, &steps)?;
        // Checked for all types first: after one is migrated, the previous client may not open.
        for &step in &due_steps {
            let table = &catalog.tables[catalog.named(steps[step].1.name)?];
            check_jobs_finished(tx, subspace, table).await?;
        }
        if !types.is_empty() {
            start_rebuilds(&mut catalog, subspace, &mut out);
        }
        let step = due_steps.first().copied();
        let is_new = stored.is_none();
        // An upgrade locks out clients of the earlier format, which inspecting a store must not do.
        let needs_upgrade = catalog.has_outdated_format && !types.is_empty();
        let head = match stored {
            Some((head, before)) if before == catalog && !needs_upgrade => head,
            _ => {
                catalog.check()?;
                catalog.save(subspace, &mut out);
                tx.apply(&out)?;
                // No client has cached a store that is new.
                if !is_new {
                    tx.bump_metadata_version()?;
                }
                tx.get(&subspace.get_catalog_key()).await?.expect("the catalog was just written")
            }
        };
        Ok((self.create_context(subspace, head, catalog, types)?, step))
    }

    async fn open_unchanged(&self, types: &[DeclaredType]) -> Result<StoreContext> {
        let attempts = self.database.raw.retry_read(|tx| async move {
            let subspace = directory::find(&tx, &self.name)
                .await?
                .ok_or_else(|| self.report_missing_store())?;
            let (head, catalog) = Catalog::read(&tx, subspace).await?;
            self.create_context(subspace, head, catalog, types)
        });
        attempts.await
    }

    fn create_context(
        &self,
        subspace: StoreSubspace,
        head: Bytes,
        catalog: Catalog,
        types: &[DeclaredType],
    ) -> Result<StoreContext> {
        let identity = StoreIdentity { name: self.name[..].into(), subspace, uid: catalog.uid };
        Ok(StoreContext::new(
            self.database.clone(),
            types.to_vec(),
            bind_schema(identity, head, catalog, types)?,
        ))
    }

    /// Other tenants' names stay out of the message, which may reach this one's users.
    fn report_missing_store(&self) -> Error {
        error!(NotFound, "there is no store {:?}", self.name)
    }
}

/// Rejects a migration of `table`, which would invalidate the position of a job over it.
async fn check_jobs_finished(
    tx: &kv_core::ReadTx,
    subspace: StoreSubspace,
    table: &TableDefinition,
) -> Result<()> {
    let record_type = &table.name;
    match &list_unfinished_jobs(tx, subspace, table.id, record_type).await?[..] {
        [] => Ok(()),
        job_names => Err(error!(
            SchemaMismatch,
            "cannot migrate {record_type} while the jobs {job_names:?} over it are unfinished: finish \
             them with the previous schema, or `forget` those that will never run again"
        ).with_record_type(record_type)),
    }
}
