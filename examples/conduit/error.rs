//! The errors that an HTTP layer would turn into statuses.

use derive_more::{Display, Error};
use record_layer::ErrorKind;

pub type Result<T> = std::result::Result<T, ConduitError>;

#[derive(Debug, Display, Error)]
pub enum ConduitError {
    /// 404
    #[display("the {resource} does not exist")]
    NotFound { resource: &'static str },
    /// 403
    #[display("the {resource} belongs to another user")]
    Forbidden { resource: &'static str },
    /// 422
    #[display("the {field} has already been taken")]
    Taken { field: &'static str },
    /// 500
    Storage(record_layer::Error),
}

impl From<record_layer::Error> for ConduitError {
    fn from(error: record_layer::Error) -> Self {
        match (error.kind(), error.index_name()) {
            (ErrorKind::UniqueViolation, Some("by_username")) => Self::Taken { field: "username" },
            (ErrorKind::UniqueViolation, Some("by_email")) => Self::Taken { field: "email" },
            (ErrorKind::UniqueViolation, Some("by_slug")) => Self::Taken { field: "slug" },
            _ => Self::Storage(error),
        }
    }
}
