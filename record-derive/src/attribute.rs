//! `#[record]` itself, which hands its work to a hidden derive.
//!
//! An attribute macro sees a struct before `#[cfg]` and `#[cfg_attr]` are applied to its fields,
//! and a derive sees it afterwards.

use proc_macro2::TokenStream;
use quote::quote;
use syn::punctuated::Punctuated;
use syn::{Attribute, DeriveInput, Meta, Path, Token, parse_quote};

use crate::crate_path;
use crate::errors::Errors;

pub fn expand(options: TokenStream, mut item: DeriveInput) -> TokenStream {
    let errors = Errors::default();
    for attribute in &mut item.attrs {
        if attribute.path().is_ident("derive") {
            remove_field_derive(attribute, &errors);
        } else if let Meta::Path(path) | Meta::List(syn::MetaList { path, .. }) =
            &mut attribute.meta
            && ends_with(path, "record")
        {
            // A further `#[record(..)]` adds its options to the first.
            *path = parse_quote!(__record);
        }
    }
    let library = crate_path::path();
    quote! {
        #[derive(#library::__private::DeriveRecord)]
        #[__record(#options)]
        #item
        #errors
    }
}

fn remove_field_derive(attribute: &mut Attribute, errors: &Errors) {
    let Ok(derives) = attribute.parse_args_with(Punctuated::<Path, Token![,]>::parse_terminated)
    else {
        return;
    };
    let (fields, others): (Vec<_>, Vec<_>) =
        derives.into_iter().partition(|derive| ends_with(derive, "Field"));
    if let (Some(field), Meta::List(list)) = (fields.first(), &mut attribute.meta) {
        errors.add(field, "`#[record]` already implements `Field`; remove it from this list");
        list.tokens = quote!(#(#others),*);
    }
}

fn ends_with(path: &Path, name: &str) -> bool {
    path.segments.last().is_some_and(|segment| segment.ident == name)
}
