//! Reads a type and its `#[field(..)]` attributes.

use syn::{Data, DeriveInput, Expr, Member, parse_quote_spanned, spanned::Spanned};

use super::{Body, Field, Fields, Variant};
use crate::errors::{Errors, find_duplicates};
use crate::syntax::{ArgumentKind, Name, arguments_of, classify_argument, set_once};

impl<'a> Body<'a> {
    pub fn parse(input: &'a DeriveInput, errors: &Errors) -> Self {
        if let Some(lifetime) = input.generics.lifetimes().next() {
            let message = "a stored type must own its data; remove the lifetime, and use `String` \
                           for `&str` and `Vec<T>` for `&[T]`";
            errors.add(lifetime, message);
            return Self::Invalid;
        }
        let options = arguments_of("field", &input.attrs, errors);
        match &input.data {
            Data::Struct(data) if is_newtype(&data.fields) => {
                let inner = data.fields.iter().next().expect("a newtype has a field");
                Self::newtype(inner, &options, errors)
            }
            Data::Struct(data) => {
                let mut retired = Vec::new();
                for option in &options {
                    match classify_argument(option) {
                        (word, ArgumentKind::List(names)) if word == "retired" => {
                            retired.extend(Name::parse_all(&names, errors));
                        }
                        _ => errors.add(option, "unknown option; a struct takes `retired(..)`"),
                    }
                }
                Self::Struct(Fields::parse(&data.fields, retired, errors))
            }
            Data::Enum(data) => {
                for option in &options {
                    errors
                        .add(option, "an enum takes no options; put this on a variant or a field");
                }
                let variants: Vec<_> =
                    data.variants.iter().map(|variant| Variant::parse(variant, errors)).collect();
                check_old_names(variants.iter().flat_map(|variant| &variant.was), errors);
                Self::Enum(variants)
            }
            Data::Union(data) => {
                errors.add(data.union_token, "a union cannot be stored; use an enum");
                Self::Invalid
            }
        }
    }

    fn newtype(inner: &'a syn::Field, options: &[Expr], errors: &Errors) -> Self {
        let message = "a newtype is stored as the value inside it; put this option on the field \
                       that holds the newtype";
        let field = Field::parse(inner, Member::Unnamed(0.into()), errors);
        options.iter().chain(&field.default).for_each(|option| errors.add(option, message));
        field.was.iter().for_each(|name| errors.add(name, message));
        Self::Newtype(Box::new(field))
    }
}

fn is_newtype(fields: &syn::Fields) -> bool {
    matches!(fields, syn::Fields::Unnamed(fields) if fields.unnamed.len() == 1)
}

impl<'a> Variant<'a> {
    fn parse(variant: &'a syn::Variant, errors: &Errors) -> Self {
        let (mut was, mut retired) = (Vec::new(), Vec::new());
        for option in &arguments_of("field", &variant.attrs, errors) {
            let (word, kind) = classify_argument(option);
            match (&*word, kind) {
                ("was", ArgumentKind::Value(name)) => was.extend(Name::parse(name, errors)),
                ("retired", ArgumentKind::List(names)) => {
                    retired.extend(Name::parse_all(&names, errors))
                }
                _ => errors
                    .add(option, "unknown option; a variant takes `was = \"..\"`, `retired(..)`"),
            }
        }
        Self { ident: &variant.ident, was, fields: Fields::parse(&variant.fields, retired, errors) }
    }
}

impl<'a> Fields<'a> {
    pub fn parse(fields: &'a syn::Fields, retired: Vec<Name>, errors: &Errors) -> Self {
        let members = fields.iter().zip(fields.members());
        let list: Vec<_> =
            members.map(|(field, member)| Field::parse(field, member, errors)).collect();
        for name in retired.iter().filter(|&name| list.iter().any(|field| field.name == *name)) {
            let message = format!("`{name}` is still a field; remove the field, or this mention");
            errors.add(name, message);
        }
        check_old_names(retired.iter().chain(list.iter().flat_map(|field| &field.was)), errors);
        Self { list, retired }
    }
}

/// An old name is either retired or belongs to exactly one member.
fn check_old_names<'a>(names: impl Iterator<Item = &'a Name>, errors: &Errors) {
    for (_, name) in find_duplicates(&names.collect::<Vec<_>>(), PartialEq::eq) {
        errors.add(name, format_args!("the old name `{name}` is given twice; keep one"));
    }
}

impl<'a> Field<'a> {
    fn parse(syntax: &'a syn::Field, member: Member, errors: &Errors) -> Self {
        let (mut self_describing, mut was, mut default) = (false, Vec::new(), None);
        for option in &arguments_of("field", &syntax.attrs, errors) {
            let (word, kind) = classify_argument(option);
            match (&*word, kind) {
                ("default", ArgumentKind::Value(value)) => {
                    set_once(&mut default, Some(value.clone()), option, errors);
                }
                ("default", ArgumentKind::Word) => {
                    let value =
                        parse_quote_spanned!(option.span()=> ::core::default::Default::default());
                    set_once(&mut default, Some(value), option, errors);
                }
                ("was", ArgumentKind::Value(name)) => was.extend(Name::parse(name, errors)),
                ("self_describing", ArgumentKind::Word) => self_describing = true,
                _ => errors.add(
                    option,
                    "unknown option; a field takes `default`, `default = ..`, `was = \"..\"`, \
                     `self_describing`",
                ),
            }
        }
        Self { syntax, name: (&member).into(), self_describing, member, was, default }
    }
}
