//! The macros of `record-layer`. Use them through that crate, which also documents them.
//!
//! Each macro parses its input into a model, checks the model, and expands it. Errors are
//! collected on the way and expansion continues regardless, so that one compilation reports all of
//! them and the code that uses the type still compiles. What depends on types is left to the
//! compiler, through bounds that point at the user's tokens.

mod attribute;
mod crate_path;
mod errors;
mod field;
mod record;
mod syntax;

use proc_macro::TokenStream;
use syn::{DeriveInput, parse_macro_input};

/// This macro is defined in `record-derive`.
#[proc_macro_attribute]
pub fn record(options: TokenStream, item: TokenStream) -> TokenStream {
    attribute::expand(options.into(), parse_macro_input!(item as DeriveInput)).into()
}

/// This macro is defined in `record-derive`.
#[proc_macro_derive(Field, attributes(field))]
pub fn derive_field(item: TokenStream) -> TokenStream {
    field::derive(&parse_macro_input!(item as DeriveInput)).into()
}

/// The second half of `#[record]`.
#[doc(hidden)]
#[proc_macro_derive(DeriveRecord, attributes(__record, field, index, key, references, unique))]
pub fn derive_record(item: TokenStream) -> TokenStream {
    record::derive(&parse_macro_input!(item as DeriveInput)).into()
}
