//! Everything that index keys take from Unicode's tables.
//!
//! All of it comes from ICU4X and none from the standard library, so that keys do not depend on the
//! toolchain. ASCII text never reaches a table.

pub(crate) mod case;
pub(crate) mod char_class;
pub(crate) mod class_table;
pub(crate) mod mismatch;
