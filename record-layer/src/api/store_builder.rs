//! Declaring the types of a store, and opening it.

use super::database::Database;
use super::store::Store;
use super::typed::record::Record;
use crate::catalog::declaration::DeclaredType;
use crate::error::{Error, ErrorKind, Result, error};
use crate::field::Field;
use crate::jobs::JobOptions;
use crate::jobs::index_rebuild::{has_open_builds, run_open_builds};
use crate::jobs::migration::Migration;
use crate::jobs::open::StoreOpener;

/// The types of a store that is about to be opened, from [`Database::store`].
#[must_use = "call `open` to get the store"]
pub struct StoreBuilder<'a> {
    database: Database,
    opener: StoreOpener<'a>,
    job_options: JobOptions<'static>,
    in_background: bool,
    error: Option<Error>,
}

impl<'a> StoreBuilder<'a> {
    pub(super) fn new(database: Database, name: String) -> Self {
        let (types, migrations, job_options) = Default::default();
        let opener = StoreOpener {
            database: database.context.clone(),
            name,
            types,
            migrations,
            create: true,
        };
        Self { database, opener, job_options, in_background: false, error: None }
    }

    /// Declares a record type. Others that the store holds are left as they are.
    pub fn with<T: Record>(mut self) -> Self {
        let declared = DeclaredType::of::<T>().and_then(|new| {
            match self.opener.types.iter().find(|other| other.declaration.name == T::NAME) {
                None => self.opener.types.push(new),
                Some(other) if other.id == new.id => {}
                Some(_) => {
                    return Err(error!(
                        InvalidInput,
                        "two types are both stored as {}; give one `#[record(name = ..)]`",
                        T::NAME
                    )
                    .with_record_type(T::NAME));
                }
            }
            Ok(())
        });
        self.error = self.error.or(declared.err());
        self
    }

    /// Converts the records of a type that has changed in a way that needs code.
    ///
    /// `Old` is the struct as it was, with `#[derive(Field)]` or `#[record]`. If the store still has
    /// that shape, `open` converts every record in a resumable job and then switches over at once;
    /// otherwise this does nothing. Several migrations of one type run as a chain, in order.
    /// `convert` may run more than once for a record.
    ///
    /// `open` fails with `SchemaMismatch` if the store is not past the migration and `Old` differs
    /// from the stored type, or if a job over the type is unfinished. A panic in `convert` rolls the
    /// migration back, and is returned as a `Custom` error.
    pub fn migrate<Old: Field, New: Record>(
        mut self,
        convert: impl Fn(Old) -> New + Send + Sync + 'a,
    ) -> Self {
        match DeclaredType::of::<New>().and_then(|new| Migration::new(new, convert)) {
            Ok(migration) => self.opener.migrations.push(migration),
            Err(error) => _ = self.error.get_or_insert(error),
        }
        self
    }

    /// Makes `open` return at once, and build new indexes in a task of their own.
    ///
    /// Queries on them fail with `IndexNotReady` until then, as do this client's writes to a type
    /// with a new unique index or reference. [`Store::build_indexes`] waits for them.
    pub fn build_in_background(self) -> Self {
        Self { in_background: true, ..self }
    }

    /// Makes `open` fail with `NotFound` if there is no such store, instead of creating it.
    pub fn existing(mut self) -> Self {
        self.opener.create = false;
        self
    }

    job_option_setters!('static);

    /// Opens the store, and creates it if it is new.
    ///
    /// Compatible changes to the declared types are recorded, migrations run, and new indexes are
    /// built while other programs continue to write. Any other difference is a `SchemaMismatch` that
    /// changes nothing. Nothing is ever dropped.
    pub fn open(self) -> impl Future<Output = Result<Store>> + Send {
        Box::pin(self.run())
    }

    async fn run(self) -> Result<Store> {
        let Self { database, opener, job_options, in_background, error } = self;
        error.map_or(Ok(()), Err)?;
        let context = opener.open(&job_options).await?;
        if in_background && has_open_builds(&context) {
            let context = context.clone();
            database.spawn(async move {
                if let Err(error) = run_open_builds(&context, &job_options).await {
                    tracing::error!(store = context.name(), %error, "a background build stopped");
                }
            });
        } else if has_open_builds(&context) {
            // A read-only client can still use the indexes that are ready.
            run_open_builds(&context, &job_options).await.or_else(|error| {
                if error.kind() == ErrorKind::ReadOnly { Ok(()) } else { Err(error) }
            })?;
        }
        Ok(Store::new(database, context))
    }
}

debug_as_name!(StoreBuilder<'a>);
