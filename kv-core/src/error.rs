//! Errors, classified by what the caller should do next.

use std::sync::Arc;

use bytes::Bytes;
use derive_more::Display;

/// The result of an operation of this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// FoundationDB's codes for the errors that this crate raises itself.
#[expect(missing_docs, reason = "named as in FoundationDB's documentation")]
pub mod code {
    pub const TRANSACTION_TOO_OLD: u16 = 1007;
    pub const NOT_COMMITTED: u16 = 1020;
    pub const COMMIT_UNKNOWN_RESULT: u16 = 1021;
    pub const TRANSACTION_CANCELLED: u16 = 1025;
    pub const TRANSACTION_TIMED_OUT: u16 = 1031;
    pub const TOO_MANY_WATCHES: u16 = 1032;
    pub const ACCESSED_UNREADABLE: u16 = 1036;
    pub const CLIENT_INVALID_OPERATION: u16 = 2000;
    pub const KEY_OUTSIDE_LEGAL_RANGE: u16 = 2004;
    pub const INVERTED_RANGE: u16 = 2005;
    pub const USED_DURING_COMMIT: u16 = 2017;
    pub const TRANSACTION_INVALID_VERSION: u16 = 2020;
    pub const NO_COMMIT_VERSION: u16 = 2021;
    pub const TRANSACTION_TOO_LARGE: u16 = 2101;
    pub const KEY_TOO_LARGE: u16 = 2102;
    pub const VALUE_TOO_LARGE: u16 = 2103;
}

/// What went wrong, as far as it decides what to do next.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ErrorKind {
    /// Another transaction changed what this one read. Run it again.
    Conflict,
    /// The transaction exceeded the five-second limit. Run it again, or do less in it.
    TooOld,
    /// The cluster is busy or recovering. Run the transaction again later.
    Unavailable,
    /// The commit may or may not have been applied.
    OutcomeUnknown,
    /// The deadline passed, and nothing was committed.
    TimedOut,
    /// The work was cancelled, and nothing was committed.
    Cancelled,
    /// A key, a value, a transaction or the number of watches exceeds its limit.
    TooLarge,
    /// The call is wrong as written.
    InvalidInput,
    /// This engine cannot do that.
    Unsupported,
    /// There is no database at that path.
    NotFound,
    /// Something else is at that path.
    NotADatabase,
    /// A later release wrote this database. Upgrade.
    NewerFormat,
    /// Another handle or process owns the database.
    Locked,
    /// The database was opened read-only.
    ReadOnly,
    /// The database was closed.
    Closed,
    /// Stored data is corrupt. Restore a backup.
    Corrupt,
    /// The disk failed or is full, and nothing was committed. Fix that, then run the transaction
    /// again. The handle resumes by itself, unless the message says to open the database again: a
    /// commit's outcome is unknown, or the files were deleted.
    Io,
}

/// An error, with FoundationDB's code where it has one for it.
#[derive(Clone, Debug, Display, derive_more::Error)]
#[display("{}", _0.message)]
pub struct Error(#[error(not(source))] Arc<Details>);

#[derive(Clone, Debug)]
struct Details {
    kind: ErrorKind,
    code: Option<u16>,
    message: String,
    conflicting_key: Option<Bytes>,
}

impl Error {
    /// An error for which FoundationDB has no code.
    #[cold]
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self(Arc::new(Details { kind, code: None, message: message.into(), conflicting_key: None }))
    }

    /// An error with one of FoundationDB's codes, which decides its kind.
    #[cold]
    pub fn coded(code: u16, message: impl Into<String>) -> Self {
        let kind = match code {
            1020 => ErrorKind::Conflict,
            1007 => ErrorKind::TooOld,
            1009 | 1037 | 1038 | 1042 | 1051 | 1078 | 1213 | 1223 => ErrorKind::Unavailable,
            1021 | 1022 | 1039 => ErrorKind::OutcomeUnknown,
            1025 => ErrorKind::Cancelled,
            1031 => ErrorKind::TimedOut,
            1032 | 2101..=2103 => ErrorKind::TooLarge,
            1036 | 2000..=2999 => ErrorKind::InvalidInput,
            _ => ErrorKind::Io,
        };
        let message = message.into();
        Self(Arc::new(Details { kind, code: Some(code), message, conflicting_key: None }))
    }

    /// A conflict, at `key` if the engine reports one.
    #[cold]
    pub fn conflict(key: Option<&[u8]>) -> Self {
        let message = "another transaction changed what this one read";
        let mut error = Self::coded(code::NOT_COMMITTED, message);
        Arc::make_mut(&mut error.0).conflicting_key = key.map(Bytes::copy_from_slice);
        error
    }

    /// Appends `context` to the message, unless the message already ends with it.
    #[cold]
    pub(crate) fn with_context(mut self, context: &str) -> Self {
        if !self.0.message.ends_with(context) {
            Arc::make_mut(&mut self.0).message.extend(["; ", context]);
        }
        self
    }

    /// What to do next.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// FoundationDB's [`code`] for this error.
    pub fn code(&self) -> Option<u16> {
        self.0.code
    }

    /// For a conflict, the start of a range that this transaction read and another wrote.
    pub fn conflicting_key(&self) -> Option<&[u8]> {
        self.0.conflicting_key.as_deref()
    }

    /// Whether FoundationDB counts this error as worth another attempt.
    pub fn is_retryable(&self) -> bool {
        matches!(self.kind(), ErrorKind::Conflict | ErrorKind::TooOld | ErrorKind::Unavailable)
            || matches!(self.code(), Some(1021 | 1039))
    }
}
