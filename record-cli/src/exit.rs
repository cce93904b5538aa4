//! Exit codes, by what a script should do next.

use std::io;
use std::process::ExitCode;

use record_layer::ErrorKind;

/// Why a command failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ExitStatus {
    Other = 1,
    Usage = 2,
    NotFound = 3,
    InvalidInput = 4,
    Busy = 5,
    Corrupt = 6,
}

#[derive(Debug, derive_more::Display, derive_more::Error)]
#[display("{message}")]
struct Failure {
    status: ExitStatus,
    message: String,
}

impl ExitStatus {
    /// An error that ends the program with this status.
    pub fn with_message(self, message: impl std::fmt::Display) -> anyhow::Error {
        Failure { status: self, message: format!("{message:#}") }.into()
    }

    fn of(cause: &(dyn std::error::Error + 'static)) -> Option<Self> {
        use ErrorKind::*;
        if let Some(error) = cause.downcast_ref::<io::Error>() {
            return (error.kind() == io::ErrorKind::NotFound).then_some(Self::NotFound);
        }
        let Some(error) = cause.downcast_ref::<record_layer::Error>() else {
            return cause.downcast_ref::<Failure>().map(|failure| failure.status);
        };
        Some(match error.kind() {
            NotFound | NotADatabase => Self::NotFound,
            AlreadyExists | UniqueViolation | ReferenceViolation | TooLarge | InvalidCursor
            | InvalidInput => Self::InvalidInput,
            Locked | Conflict | Unavailable | TimedOut | IndexNotReady => Self::Busy,
            Corrupt => Self::Corrupt,
            _ => Self::Other,
        })
    }
}

/// Prints `error`, and returns its exit code.
pub fn report(error: &anyhow::Error) -> ExitCode {
    // The reader closed the pipe, as with `records export .. | head`.
    if error
        .downcast_ref::<io::Error>()
        .is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
    {
        return ExitCode::SUCCESS;
    }
    crate::terminal::print_status(format_args!("error: {error:#}"));
    ExitCode::from(error.chain().find_map(ExitStatus::of).unwrap_or(ExitStatus::Other) as u8)
}
