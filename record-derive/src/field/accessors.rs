//! Generates the methods by which a query names the fields and variants of a type.
//!
//! They are on a proxy type, so that they collide with none of the type's own methods.

use heck::ToSnakeCase;
use proc_macro2::{Ident, TokenStream};
use quote::{format_ident, quote};
use syn::ext::IdentExt;
use syn::{DeriveInput, Member, parse_quote};

use super::expand::{impl_header, is_option};
use super::{Body, Field, Variant};
use crate::crate_path::field_number;

/// The `HasFields` impl, and the proxy `__Accessors` with its methods.
pub(super) fn implement_accessors(input: &DeriveInput, body: &Body<'_>) -> TokenStream {
    let mut generics = input.generics.clone();
    generics.make_where_clause().predicates.push(parse_quote!(Self: 'static));
    let methods = match body {
        Body::Struct(fields) => fields.list.iter().zip(0..).map(expand_field_accessor).collect(),
        Body::Enum(variants) => expand_variant_tests(variants),
        Body::Invalid => TokenStream::new(),
        Body::Newtype(field) => {
            // As with `FieldAt`, a bound may name a private type where an associated type may not.
            let inner = field.path_type();
            generics.params.push(parse_quote!(__Inner: __private::HasFields));
            generics
                .make_where_clause()
                .predicates
                .push(parse_quote!(#inner: __private::Identity<Type = __Inner>));
            let header = impl_header(input, &generics, quote!(__private::HasFields));
            return implement_trait(
                header,
                quote!(__Inner::Accessors<__R, __P>),
                quote!(__Inner::get_accessors()),
            );
        }
    };
    let header = impl_header(input, &generics, quote!(__private::HasFields));
    let proxy = quote!(&__Accessors(::core::marker::PhantomData));
    let implementation = implement_trait(header, quote!(__Accessors<__R, __P, Self>), proxy);
    let is_scalar = matches!(body, Body::Enum(_)) && body.fields().is_empty();
    let non_scalar = (!is_scalar).then(implement_non_scalar);
    quote! {
        #[doc(hidden)]
        #[allow(missing_debug_implementations, unreachable_pub)]
        pub struct __Accessors<R, P, S>(::core::marker::PhantomData<fn(R, P) -> S>);

        #[allow(dead_code, missing_docs, non_snake_case, unreachable_pub, clippy::all, clippy::pedantic)]
        impl<__R, __P: __private::TypedPath, __S> __Accessors<__R, __P, __S> { #methods }

        #non_scalar

        #implementation
    }
}

/// Leads a call such as `desc()`, which no field accessor matches, to a clear compile error.
fn implement_non_scalar() -> TokenStream {
    quote! {
        impl<__R, __P, __S: 'static> ::core::ops::Deref for __Accessors<__R, __P, __S> {
            type Target = __private::NonScalar<__S>;

            fn deref(&self) -> &Self::Target {
                &__private::NonScalar::NEW
            }
        }
    }
}

fn implement_trait(header: TokenStream, accessors: TokenStream, value: TokenStream) -> TokenStream {
    quote! {
        #[doc(hidden)]
        #header {
            type Accessors<__R: 'static, __P: __private::TypedPath> = #accessors;

            fn get_accessors<__R: 'static, __P: __private::TypedPath>() -> &'static Self::Accessors<__R, __P> {
                #value
            }
        }
    }
}

fn expand_field_accessor((field, position): (&Field<'_>, u16)) -> TokenStream {
    let name = match &field.member {
        Member::Named(name) => name.clone(),
        Member::Unnamed(number) => format_ident!("_{}", number.index),
    };
    let number = field_number(&field.name.text);
    let alias = if is_option(field.ty()) && !field.self_describing {
        quote!(OptionField)
    } else {
        quote!(RequiredField)
    };
    quote! {
        pub fn #name(&self) -> __private::#alias<__R, __P, __S, #number, #position>
        where __S: __private::FieldAt<#number> { __private::FieldRef::NEW }
    }
}

/// `is_card()` for the variant `Card`. Of two variants that give one name, the first has it.
fn expand_variant_tests(variants: &[Variant<'_>]) -> TokenStream {
    let to_name = |variant: &Variant<'_>| {
        format_ident!("is_{}", variant.ident.unraw().to_string().to_snake_case())
    };
    let names: Vec<Ident> = variants.iter().map(to_name).collect();
    let distinct = names
        .iter()
        .zip(0_u32..)
        .filter(|&(name, position)| !names[..position as usize].contains(name));
    let expand_test = |(name, position)| quote!(pub fn #name(&self) -> __private::Predicate<__R> { __private::Predicate::has_variant::<__P>(#position) });
    distinct.map(expand_test).collect()
}
