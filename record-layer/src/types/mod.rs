//! The data model: types and values, with no I/O and no Rust record types.

pub(crate) mod descriptor;
pub(crate) mod equivalence;
pub(crate) mod scalar;
pub(crate) mod stamp;
pub(crate) mod value;
