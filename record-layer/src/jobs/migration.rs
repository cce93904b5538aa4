//! Migrations: converting every record of a type with the application's code.
//!
//! The old table becomes read-only, and is copied into a shadow table that has the new shape and
//! its indexes. One catalog change then swaps them, so no client sees a mixture, and a rollback
//! loses nothing.

use std::any::{Any, TypeId};
use std::borrow::Cow;
use std::panic::{AssertUnwindSafe, catch_unwind};

use super::batch::{BatchLimits, is_permanent_error};
use super::index_build::{describe_table_scan, read_rows};
use super::job_handler::{BatchOutcome, JobExtent, JobHandler};
use super::runner::Runner;
use super::{JobContext, JobOptions};
use crate::catalog::declaration::{Declaration, DeclaredType};
use crate::catalog::definition::TableState;
use crate::context::WriteContext;
use crate::error::{Error, Result, error};
use crate::field::Field;
use crate::keyspace;
use crate::keyspace::Id;
use crate::metadata::row::Row;
use crate::metadata::schema::Schema;
use crate::metadata::table::Table;
use crate::storage::job_header::JobHeader;
use crate::storage::key_range::KeyRange;
use crate::storage::progress::{JobId, JobState};
use crate::store::StoreContext;
use crate::types::descriptor::Shape;
use crate::write::save::OnConflict;

/// Makes a row of the new table from the key and value of one of the old.
type Convert<'a> = Box<dyn Fn(&Table, &[u8], &[u8], &Table) -> Result<Row> + Send + Sync + 'a>;

/// Identifies the old type in a migration's handle, because `Old` and `New` may be one Rust type.
struct OldType;

pub(crate) struct Migration<'a> {
    pub old: DeclaredType,
    pub new: DeclaredType,
    convert: Convert<'a>,
}

impl<'a> Migration<'a> {
    pub fn new<Old: Field, New: Field>(
        new: DeclaredType,
        convert: impl Fn(Old) -> New + Send + Sync + 'a,
    ) -> Result<Self> {
        let shape = Shape::of::<Old>()?;
        shape.check().map_err(|_| {
            let old = std::any::type_name::<Old>();
            error!(InvalidInput, "the old type of a migration must be a struct, which {old} is not")
        })?;
        let declaration = Cow::Owned(Declaration {
            name: new.declaration.name,
            shape,
            key: &[],
            indexes: Vec::new(),
        });
        Ok(Self {
            old: DeclaredType { id: TypeId::of::<OldType>(), declaration, is_shadow: false },
            new,
            convert: Box::new(move |from, key, value, to| {
                let old = from.decode(key, value)?;
                let new = catch_unwind(AssertUnwindSafe(|| convert(old)))
                    .map_err(|payload| from.add_record_context(key, convert_panic(&*payload)))?;
                to.row(|out| new.encode(out))
            }),
        })
    }

    /// The types of the handle that [`Self::run`] takes.
    pub fn list_types(&self) -> [DeclaredType; 2] {
        [self.old.clone(), DeclaredType { is_shadow: true, ..self.new.clone() }]
    }

    /// Runs the migration that the catalog has begun. Rolls it back if a record cannot be converted.
    pub async fn run(&self, store: &StoreContext, job_options: &JobOptions<'_>) -> Result<()> {
        let name = self.new.declaration.name;
        // Another client may have finished it already.
        let Ok(shadow_id) =
            self.get_tables(&store.get_cached_schema()).map(|(_, to)| to.definition.id)
        else {
            return Ok(());
        };
        let job = JobContext::new(store, job_options, format!("migrate {name}"));
        let outcome = Runner {
            job: &job,
            id: JobId::Backfill(shadow_id),
            handler: ShadowBackfill { migration: self, shadow_id },
        }
        .run()
        .await;
        if outcome.as_ref().is_err_and(is_permanent_error) {
            // Another process may have replaced this migration with its own.
            let rollback = store.update_catalog(|catalog, out| {
                if catalog
                    .tables
                    .iter()
                    .any(|table| table.id == shadow_id && table.role == TableState::Shadow)
                {
                    catalog.abandon_migration(name, store.get_subspace(), out)?;
                }
                Ok(())
            });
            rollback.await?;
        }
        outcome
            .map(drop)
            .map_err(|error| error.with_record_type(name).context(format_args!("migrating {name}")))
    }

    fn get_tables<'s>(&self, schema: &'s Schema) -> Result<(&'s Table, &'s Table)> {
        let name = self.new.declaration.name;
        Ok((schema.table_of(self.old.id, name)?, schema.table_of(self.new.id, name)?))
    }
}

fn convert_panic(payload: &(dyn Any + Send)) -> Error {
    let message = (payload.downcast_ref::<String>().map(String::as_str))
        .or_else(|| payload.downcast_ref::<&str>().copied());
    error!(Custom, "the conversion panicked: {}", message.unwrap_or("(no message)"))
}

struct ShadowBackfill<'a> {
    migration: &'a Migration<'a>,
    shadow_id: Id,
}

impl JobHandler for ShadowBackfill<'_> {
    fn describe(&self, tx: &WriteContext) -> Result<Option<(JobHeader, JobExtent)>> {
        match self.migration.get_tables(&tx.schema) {
            Ok((from, to)) if to.definition.id == self.shadow_id => {
                describe_table_scan(&tx.schema, from, format!("migrate {from}")).map(Some)
            }
            _ => Ok(None),
        }
    }

    async fn process_batch(
        &self,
        tx: &WriteContext,
        range: KeyRange,
        _: u64,
        batch_limits: BatchLimits<'_>,
    ) -> Result<BatchOutcome> {
        let (from, to) = self.migration.get_tables(&tx.schema)?;
        let is_referred_to = tx.schema.references_to(&from.definition.name).next().is_some();
        let (old, remaining) = read_rows(tx, from, &range, batch_limits).await?;
        let mut rows = Vec::with_capacity(old.len());
        for (key, value) in old.iter() {
            let row = (self.migration.convert)(from, key, value, to)?;
            if is_referred_to && from.get_primary_key(key) != to.get_primary_key(&row.key) {
                return Err(from.add_record_context(
                    key,
                    error!(
                        ReferenceViolation,
                        "the key cannot change to {} while an index refers to {from}",
                        to.describe(to.get_primary_key(&row.key))
                    ),
                ));
            }
            rows.push(row);
        }
        tx.save_all(to, &rows, OnConflict::Fail).await?;
        Ok(BatchOutcome { remaining, processed: rows.len() as u64 })
    }

    async fn finish(
        &self,
        tx: &WriteContext,
        _: JobState,
        _: BatchLimits<'_>,
    ) -> Result<Option<u64>> {
        let (name, subspace) = (self.migration.new.declaration.name, tx.schema.store.subspace);
        let swap = tx.update_catalog(|catalog, out| {
            let old_table = catalog.named(name)?;
            catalog.remove_table(old_table, subspace, out);
            catalog
                .tables
                .iter_mut()
                .filter(|table| table.id == self.shadow_id)
                .for_each(|table| table.role = TableState::Active);
            keyspace::clear_prefix(&subspace.get_job_prefix(self.shadow_id), out);
            Ok(None)
        });
        swap.await
    }
}
