//! Errors, classified by what the caller should do next.

use std::error::Error as StdError;
use std::fmt;
use std::sync::Arc;

/// The result of an operation of this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, as far as it decides what to do next.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A record with that key exists. Use `put` to replace it.
    AlreadyExists,
    /// Another record has that value in a unique index.
    UniqueViolation,
    /// A reference points to no record, or a record that others refer to cannot be deleted.
    ReferenceViolation,
    /// There is no database, store, record type or index of that name.
    NotFound,
    /// A key, a record, a query or a transaction is past its limit.
    TooLarge,
    /// A total or a generated key does not fit its type.
    Overflow,
    /// This client's type and the stored one differ in a way that would lose or misread data.
    SchemaMismatch,
    /// The index is still being built, failed to build or was dropped. A write gets this if
    /// the index is a constraint that the client declares.
    IndexNotReady,
    /// The cursor is corrupt or belongs to another query.
    InvalidCursor,
    /// The call is wrong as written.
    InvalidInput,
    /// This engine or this record type cannot do that.
    Unsupported,
    /// Another transaction changed what this one read. Run it again.
    Conflict,
    /// The transaction outlived the five-second window. Do less in it, or use a scan or a job.
    TooOld,
    /// The cluster is busy or recovering. Try again later.
    Unavailable,
    /// The deadline passed, and the transaction did not commit.
    TimedOut,
    /// The transaction may or may not have committed.
    OutcomeUnknown,
    /// The work was cancelled, and its last transaction did not commit.
    Cancelled,
    /// Something other than a database is at that path.
    NotADatabase,
    /// A later release wrote this data. Upgrade.
    NewerFormat,
    /// Another handle or process owns the database.
    Locked,
    /// The database was opened read-only.
    ReadOnly,
    /// The database was closed.
    Closed,
    /// Stored data is corrupt. Repair the store, or restore a backup.
    Corrupt,
    /// A disk failed or is full, and the transaction did not commit. Fix that and try again: the
    /// same handle resumes, unless the database's files were deleted or an earlier commit on the
    /// embedded engine ended with `OutcomeUnknown`. Then it has to be opened again.
    Io,
    /// The application's own error, from [`Error::custom`].
    Custom,
}

impl From<kv_core::ErrorKind> for ErrorKind {
    fn from(kind: kv_core::ErrorKind) -> Self {
        use kv_core::ErrorKind as Raw;
        match kind {
            Raw::Conflict => Self::Conflict,
            Raw::TooOld => Self::TooOld,
            Raw::Unavailable => Self::Unavailable,
            Raw::OutcomeUnknown => Self::OutcomeUnknown,
            Raw::TimedOut => Self::TimedOut,
            Raw::Cancelled => Self::Cancelled,
            Raw::TooLarge => Self::TooLarge,
            Raw::InvalidInput => Self::InvalidInput,
            Raw::Unsupported => Self::Unsupported,
            Raw::NotFound => Self::NotFound,
            Raw::NotADatabase => Self::NotADatabase,
            Raw::NewerFormat => Self::NewerFormat,
            Raw::Locked => Self::Locked,
            Raw::ReadOnly => Self::ReadOnly,
            Raw::Closed => Self::Closed,
            Raw::Corrupt => Self::Corrupt,
            Raw::Io => Self::Io,
        }
    }
}

/// An error: a [`kind`](Self::kind) to match on, and a human-readable message.
#[derive(Clone, derive_more::Display)]
#[display("{}", _0.message)]
pub struct Error(Box<Details>);

#[derive(Clone)]
struct Details {
    kind: ErrorKind,
    message: String,
    cause: Cause,
    committed: Option<u64>,
    record_type: Option<Box<str>>,
    index_name: Option<Box<str>>,
}

#[derive(Clone)]
enum Cause {
    None,
    Raw(kv_core::Error),
    Custom(Arc<dyn StdError + Send + Sync>),
}

impl Error {
    /// An error of the given kind.
    #[cold]
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self::caused(kind, message.into(), Cause::None)
    }

    /// The application's own error or message, to end a closure or a job's handler with.
    #[cold]
    pub fn custom(error: impl Into<Box<dyn StdError + Send + Sync>>) -> Self {
        let error = error.into();
        Self::caused(ErrorKind::Custom, error.to_string(), Cause::Custom(error.into()))
    }

    fn caused(kind: ErrorKind, message: String, cause: Cause) -> Self {
        let (committed, record_type, index_name) = Default::default();
        Self(Box::new(Details { kind, message, cause, committed, record_type, index_name }))
    }

    /// What to do next.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// FoundationDB's code, if the engine raised this error and has a code for it.
    pub fn code(&self) -> Option<u16> {
        self.raw()?.code()
    }

    /// Whether another attempt at the transaction may succeed.
    pub fn is_retryable(&self) -> bool {
        self.raw().is_some_and(kv_core::Error::is_retryable)
    }

    /// For an error from `load` or `delete_all`, how many records were committed before it.
    pub fn committed(&self) -> Option<u64> {
        self.0.committed
    }

    /// The stored name of the record type that the error concerns, such as `User`.
    ///
    /// With an [`index_name`](Self::index_name), this is the type that has the index. So for a
    /// delete that a reference rejects, it is the referencing type.
    pub fn record_type(&self) -> Option<&str> {
        self.0.record_type.as_deref()
    }

    /// The name of the index that the error concerns, which is its constructor's: `by_email`.
    pub fn index_name(&self) -> Option<&str> {
        self.0.index_name.as_deref()
    }

    /// The error that was given to [`Error::custom`], if it is an `E`.
    pub fn downcast_ref<E: StdError + 'static>(&self) -> Option<&E> {
        match &self.0.cause {
            Cause::Custom(error) => error.downcast_ref(),
            _ => None,
        }
    }

    pub(crate) fn raw(&self) -> Option<&kv_core::Error> {
        match &self.0.cause {
            Cause::Raw(error) => Some(error),
            _ => None,
        }
    }

    /// Puts what was being done in front of the message.
    #[cold]
    pub(crate) fn context(mut self, context: impl fmt::Display) -> Self {
        self.0.message = format!("{context}: {}", self.0.message);
        self
    }

    /// Sets the record type, unless a cause has set its own.
    #[cold]
    pub(crate) fn with_record_type(mut self, record_type: &str) -> Self {
        self.0.record_type.get_or_insert_with(|| record_type.into());
        self
    }

    /// Sets the index and the type that has it, unless a cause has set its own index.
    #[cold]
    pub(crate) fn with_index(mut self, record_type: &str, index_name: &str) -> Self {
        if self.0.index_name.is_none() {
            self.0.record_type = Some(record_type.into());
            self.0.index_name = Some(index_name.into());
        }
        self
    }

    pub(crate) fn after_committing(mut self, records: u64) -> Self {
        self.0.committed = Some(records);
        self.context(format_args!("stopped after committing {records} records"))
    }
}

impl From<kv_core::Error> for Error {
    #[cold]
    fn from(error: kv_core::Error) -> Self {
        Self::caused(error.kind().into(), error.to_string(), Cause::Raw(error))
    }
}

// `main` prints a returned error this way, so it has to read well.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {self}", self.kind())
    }
}

impl StdError for Error {
    fn source(&self) -> Option<&(dyn StdError + 'static)> {
        match &self.0.cause {
            // The message already includes the custom error's own.
            Cause::Custom(error) => error.source(),
            _ => None,
        }
    }
}

/// An [`Error`] of the named kind, with a formatted message.
///
/// `error!(Kind for subject, ..)` also sets the names of `subject`, a table or an index.
macro_rules! error {
    ($kind:ident for $subject:expr, $($message:tt)+) => {
        $subject.attach_names($crate::error::error!($kind, $($message)+))
    };
    ($kind:ident, $($message:tt)+) => {
        $crate::error::Error::new($crate::error::ErrorKind::$kind, format!($($message)+))
    };
}
pub(crate) use error;

#[cold]
pub(crate) fn report_corruption(cause: impl std::fmt::Display) -> Error {
    error!(Corrupt, "a stored value is malformed: {cause}")
}

/// The error for a mistyped name, which lists the right ones.
#[cold]
pub(crate) fn report_not_found<'a>(
    what: &str,
    name: &str,
    known: impl Iterator<Item = &'a str>,
) -> Error {
    match known.collect::<Vec<_>>().join(", ") {
        known if known.is_empty() => error!(NotFound, "there is no {what} {name:?}, nor any other"),
        known => error!(NotFound, "there is no {what} {name:?}; there are: {known}"),
    }
}
