//! `#[derive(Field)]`: how a type is stored.

mod accessors;
mod bounds;
mod expand;
mod key_part;
mod parse;

use proc_macro2::TokenStream;
use syn::{DeriveInput, Expr, Ident, Member, Type};

pub use self::expand::implement;
pub use self::key_part::KEY_FIELDS;
use self::key_part::implement_key_part;
use crate::crate_path;
use crate::errors::Errors;
use crate::syntax::Name;

pub fn derive(input: &DeriveInput) -> TokenStream {
    let errors = Errors::default();
    let body = Body::parse(input, &errors);
    let items = [implement(input, &body), implement_key_part(input, &body)];
    crate_path::wrap_in_const(TokenStream::from_iter(items), &errors)
}

/// The contents of a type.
pub enum Body<'a> {
    Struct(Fields<'a>),
    /// A struct with one unnamed field, which is stored as that field.
    Newtype(Box<Field<'a>>),
    Enum(Vec<Variant<'a>>),
    /// A type that cannot be stored. The reason has been reported.
    Invalid,
}

/// The fields of a struct or a variant.
pub struct Fields<'a> {
    pub list: Vec<Field<'a>>,
    retired: Vec<Name>,
}

pub struct Field<'a> {
    pub syntax: &'a syn::Field,
    pub name: Name,
    pub self_describing: bool,
    member: Member,
    was: Vec<Name>,
    default: Option<Expr>,
}

pub struct Variant<'a> {
    ident: &'a Ident,
    was: Vec<Name>,
    fields: Fields<'a>,
}

impl<'a> Body<'a> {
    /// Every field, those of all variants included.
    fn fields(&self) -> Vec<&Field<'a>> {
        match self {
            Self::Struct(fields) => fields.list.iter().collect(),
            Self::Newtype(field) => vec![field],
            Self::Enum(variants) => variants.iter().flat_map(|each| &each.fields.list).collect(),
            Self::Invalid => Vec::new(),
        }
    }
}

impl Field<'_> {
    pub fn ty(&self) -> &Type {
        &self.syntax.ty
    }
}
