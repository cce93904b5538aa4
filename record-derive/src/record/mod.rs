//! `#[record]`: a type's key and indexes.

mod check;
mod condition;
mod constructors;
mod expand;
mod index;
mod parse;
mod parse_index;
mod relations;
mod types;

use proc_macro2::TokenStream;
use quote::quote;
use syn::{Data, DataStruct, DeriveInput};

use self::index::{Index, Path};
use crate::crate_path;
use crate::errors::Errors;
use crate::field::{self, Body};
use crate::syntax::Name;

struct Record {
    name: Name,
    /// The key's fields, unless the key has been rejected.
    key: Option<Vec<Path>>,
    /// Whether a key field is less visible than the struct, so that its type may be too.
    has_private_key: bool,
    indexes: Vec<Index>,
}

pub fn derive(input: &DeriveInput) -> TokenStream {
    let errors = Errors::default();
    let (record, body) = match named_fields(input) {
        Ok(fields) => {
            let (mut record, fields) = Record::parse(input, fields, &errors);
            record.check(&errors);
            (record, Body::Struct(fields))
        }
        Err(error) => {
            errors.push(error);
            let name = (&input.ident).into();
            (Record { name, key: None, has_private_key: false, indexes: Vec::new() }, Body::Invalid)
        }
    };
    let (storage, declaration) = (field::implement(input, &body), record.expand(input));
    let relations = record.expand_relations(&input.ident, &body);
    crate_path::wrap_in_const(quote!(#storage #declaration #relations), &errors)
}

/// The fields, if this is the kind of type that can be a record.
fn named_fields(input: &DeriveInput) -> syn::Result<&syn::Fields> {
    match &input.data {
        _ if !input.generics.params.is_empty() => Err(syn::Error::new_spanned(
            &input.generics,
            "a record cannot be generic, since its name stands for one stored shape; put \
             `#[derive(Field)]` on this type and hold it in a record",
        )),
        Data::Struct(DataStruct { fields: fields @ syn::Fields::Named(_), .. }) => Ok(fields),
        _ => Err(syn::Error::new_spanned(
            &input.ident,
            "a record is a struct with named fields; put `#[derive(Field)]` on this type and hold \
             it in a record",
        )),
    }
}
