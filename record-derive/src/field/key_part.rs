//! Generates `KeyPart`, which makes a struct of key fields a compound key.

use proc_macro2::TokenStream;
use quote::quote;
use syn::{DeriveInput, parse_quote};

use super::bounds::with_field_bounds;
use super::expand::{impl_header, is_option};
use super::{Body, Field};

/// The most fields of a key: that of the longest tuple that `record-layer` accepts as one.
pub const KEY_FIELDS: usize = 8;

/// The impl holds only if every field is a `KeyPart`, which the compiler decides.
pub(super) fn implement_key_part(input: &DeriveInput, body: &Body<'_>) -> TokenStream {
    let Body::Struct(fields) = body else { return TokenStream::new() };
    let is_excluded = |field: &Field<'_>| field.self_describing || is_option(field.ty());
    if !(1..=KEY_FIELDS).contains(&fields.list.len()) || fields.list.iter().any(is_excluded) {
        return TokenStream::new();
    }
    let (members, types): (Vec<_>, Vec<_>) =
        fields.list.iter().map(|field| (&field.member, field.ty())).unzip();
    let layout = types.iter().rfold(quote!(()), |rest, ty| quote!((#ty, #rest)));

    let mut generics = with_field_bounds(&input.generics, body);
    generics.params.push(parse_quote!(__Layout: __private::KeyLayout));
    let predicates = &mut generics.make_where_clause().predicates;
    // As with `FieldAt`, a bound may name a private type where an associated type may not.
    // In a tuple, so that a record's bound on its key's columns, an equal type, does not shadow it.
    predicates.push(parse_quote!((#layout,): __private::Identity<Type = (__Layout,)>));
    for ty in &types {
        // Without the binder, a bound that is plainly false is an error.
        predicates.push(parse_quote!(for<'__any> #ty: __field::KeyPart));
    }
    let header = impl_header(input, &generics, quote!(__field::KeyPart));
    quote! {
        #[diagnostic::do_not_recommend]
        #header {
            type Layout = __Layout;

            fn encode_columns(&self, __out: &mut __field::Encoder) -> __private::Result<()> {
                #(<#types as __field::KeyPart>::encode_columns(&self.#members, __out)?;)*
                ::core::result::Result::Ok(())
            }

            fn clone_part(&self) -> Self {
                Self { #(#members: <#types as __field::KeyPart>::clone_part(&self.#members)),* }
            }
        }
    }
}
