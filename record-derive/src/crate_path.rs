//! How generated code reaches `record-layer`.

use std::hash::{DefaultHasher, Hash, Hasher};

use proc_macro_crate::{FoundCrate, crate_name};
use proc_macro2::TokenStream;
use quote::{format_ident, quote};

use crate::errors::Errors;

/// The library, under whatever name the user's manifest gives it.
pub fn path() -> TokenStream {
    let name = match crate_name("record-layer") {
        Ok(FoundCrate::Name(name)) => format_ident!("{name}"),
        Ok(FoundCrate::Itself) | Err(_) => format_ident!("record_layer"),
    };
    quote!(::#name)
}

/// A macro's complete output: `errors`, and `items` in a scope where `__private`, `__field` and
/// `__schema` are the library's modules.
pub fn wrap_in_const(items: TokenStream, errors: &Errors) -> TokenStream {
    let library = path();
    // Beside a `compile_error!`, the compiler does not report an undefined name. It then finds no
    // fault with any use of `Unknown`.
    let errors = (errors.count() > 0)
        .then(|| quote!(mod __errors { #errors pub type Unknown = Undefined; }));
    quote! {
        #[allow(deprecated, unused_imports, unused_qualifications)]
        const _: () = {
            use #library::{__private, field as __field, schema as __schema};
            #errors
            #items
        };
    }
}

/// The number that stands for a field's name in `FieldAt`, since a string cannot be a parameter.
/// A tuple's field has its position.
pub fn field_number(name: &str) -> u64 {
    if let Ok(position) = name.parse() {
        return position;
    }
    let mut hasher = DefaultHasher::new();
    name.hash(&mut hasher);
    hasher.finish()
}
