//! The type of a field within another, by its name, for the paths that the macros resolve.

use std::sync::Arc;

/// A struct with a field whose name hashes to `NAME`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` has no stored field of this name",
    label = "unknown field in this path",
    note = "a path leads through structs that derive `Field`, tuples, `Option`, `Box` and `Arc`"
)]
pub trait FieldAt<const NAME: u64> {
    /// The field's type.
    type Type;
}

#[diagnostic::do_not_recommend]
impl<T: FieldAt<NAME>, const NAME: u64> FieldAt<NAME> for Option<T> {
    type Type = Option<T::Type>;
}

#[diagnostic::do_not_recommend]
impl<T: FieldAt<NAME>, const NAME: u64> FieldAt<NAME> for Box<T> {
    type Type = T::Type;
}

#[diagnostic::do_not_recommend]
impl<T: FieldAt<NAME>, const NAME: u64> FieldAt<NAME> for Arc<T> {
    type Type = T::Type;
}
