//! Generates `Field`, and the traits that follow from a type's form.

use proc_macro2::TokenStream;
use quote::{format_ident, quote, quote_spanned};
use syn::{DeriveInput, Expr, ExprLit, Generics, Lit, Type, parse_quote};

use super::accessors::implement_accessors;
use super::bounds::with_field_bounds;
use super::{Body, Field, Fields, Variant};
use crate::crate_path::field_number;
use crate::syntax::Name;

/// The bodies of `Field`'s methods.
struct Methods {
    shape: TokenStream,
    encode: TokenStream,
    decode: TokenStream,
}

/// Every impl that `#[derive(Field)]` gives a type.
pub fn implement(input: &DeriveInput, body: &Body<'_>) -> TokenStream {
    let generics = with_field_bounds(&input.generics, body);
    let accessors = implement_accessors(input, body);
    let Methods { shape, encode, decode } = match body {
        Body::Struct(fields) => struct_methods(fields),
        Body::Newtype(field) => newtype_methods(field),
        Body::Enum(variants) => enum_methods(variants),
        Body::Invalid => return TokenStream::from_iter([expand_fallback(input), accessors]),
    };
    let header = impl_header(input, &generics, quote!(__field::Field));
    let key_traits = key_traits(input, &generics, body);
    let field_types = field_types(input, body);
    quote! {
        #header {
            fn shape(__shapes: &mut __schema::ShapeBuilder) -> __schema::Node {
                #shape
            }

            fn encode(&self, __out: &mut __field::Encoder) -> __private::Result<()> {
                #encode
            }

            #[inline]
            fn decode(__input: &mut __field::Decoder<'_>) -> __private::Result<Self> {
                #decode
            }
        }
        #key_traits
        #field_types
        #accessors
    }
}

pub(super) fn impl_header(
    input: &DeriveInput,
    generics: &Generics,
    name: TokenStream,
) -> TokenStream {
    let ident = &input.ident;
    let (parameters, _, bounds) = generics.split_for_impl();
    let (_, arguments, _) = input.generics.split_for_impl();
    quote!(#[automatically_derived] impl #parameters #name for #ident #arguments #bounds)
}

/// Keeps the users of a rejected type from failing as well.
fn expand_fallback(input: &DeriveInput) -> TokenStream {
    let mut generics = input.generics.clone();
    generics.make_where_clause().predicates.push(parse_quote!(Self: 'static));
    let header = impl_header(input, &generics, quote!(__field::Field));
    quote! {
        #header {
            fn shape(_: &mut __schema::ShapeBuilder) -> __schema::Node { loop {} }
            fn encode(&self, _: &mut __field::Encoder) -> __private::Result<()> { loop {} }
            fn decode(_: &mut __field::Decoder<'_>) -> __private::Result<Self> { loop {} }
        }
    }
}

fn struct_methods(fields: &Fields<'_>) -> Methods {
    let (pattern, writes) = fields.encode();
    let values = fields.decode();
    Methods {
        shape: fields.shape(),
        encode: quote!(let Self #pattern = *self; #writes ::core::result::Result::Ok(())),
        decode: quote!(::core::result::Result::Ok(Self #values)),
    }
}

fn newtype_methods(field: &Field<'_>) -> Methods {
    let inner = field.qualified();
    Methods {
        shape: quote!(#inner::shape(__shapes)),
        encode: quote!(#inner::encode(&self.0, __out)),
        decode: quote!(#inner::decode(__input).map(Self)),
    }
}

fn enum_methods(variants: &[Variant<'_>]) -> Methods {
    let members = variants.iter().map(|Variant { ident, was, fields }| {
        let shape = fields.shape();
        member(&Name::from(*ident), quote!({ let __node = #shape; __shapes.add(__node) }), was)
    });
    let encode_arms = variants.iter().zip(0_u32..).map(|(variant, position)| {
        let (ident, (pattern, writes)) = (variant.ident, variant.fields.encode());
        quote!(Self::#ident #pattern => {
            __out.variant(#position);
            #writes
            ::core::result::Result::Ok(())
        })
    });
    let decode_arms = variants.iter().enumerate().map(|(position, variant)| {
        let (ident, values) = (variant.ident, variant.fields.decode());
        quote!(#position => ::core::result::Result::Ok(Self::#ident #values),)
    });
    let count = variants.len();
    Methods {
        shape: quote!(__schema::Node::Enum(__schema::Members::new(
            ::std::vec![#(#members),*],
            &[]
        ))),
        encode: quote!(match *self { #(#encode_arms)* }),
        decode: quote!(match __input.variant(#count)? {
            #(#decode_arms)*
            _ => ::core::unreachable!(),
        }),
    }
}

fn member(name: &Name, node: TokenStream, was: &[Name]) -> TokenStream {
    quote!(__schema::Member::new(#name, #node, &[#(#was),*]))
}

impl Fields<'_> {
    fn shape(&self) -> TokenStream {
        let (members, retired) = (self.list.iter().map(Field::shape), &self.retired);
        let members = quote!(::std::vec![#(#members),*]);
        quote!(__schema::Node::Struct(__schema::Members::new(#members, &[#(#retired),*])))
    }

    /// A pattern that binds every field, and the statements that write them.
    fn encode(&self) -> (TokenStream, TokenStream) {
        let members = self.list.iter().map(|field| &field.member);
        let types = self.list.iter().map(Field::qualified);
        let bindings: Vec<_> = (0..self.list.len()).map(|n| format_ident!("__value{n}")).collect();
        (quote!({ #(#members: ref #bindings),* }), quote!(#(#types::encode(#bindings, __out)?;)*))
    }

    /// The braces of a struct expression that reads every field.
    fn decode(&self) -> TokenStream {
        let members = self.list.iter().map(|field| &field.member);
        let types = self.list.iter().map(Field::qualified);
        quote!({ #(#members: #types::decode(__input)?),* })
    }
}

impl Field<'_> {
    /// The trait whose `shape`, `node`, `encode` and `decode` store this field.
    pub(super) fn codec(&self) -> TokenStream {
        if self.self_describing {
            let optional = is_option(self.ty());
            quote!(__private::SelfDescribing<#optional>)
        } else {
            quote!(__field::Field)
        }
    }

    fn qualified(&self) -> TokenStream {
        let (ty, codec) = (self.ty(), self.codec());
        quote!(<#ty as #codec>)
    }

    fn shape(&self) -> TokenStream {
        let (ty, qualified) = (self.ty(), self.qualified());
        let member = member(&self.name, quote!(#qualified::node(__shapes)), &self.was);
        let default = match &self.default {
            None => return member,
            Some(Expr::Lit(ExprLit { lit: Lit::Str(text), .. })) => {
                quote_spanned!(text.span()=> ::core::convert::From::from(#text))
            }
            Some(value) => quote!(#value),
        };
        quote!({
            let (__member, __default): (_, #ty) = (#member, #default);
            __shapes.with_default(__member, |__out| #qualified::encode(&__default, __out))
        })
    }

    /// The type that a path through this field arrives at.
    pub(super) fn path_type(&self) -> TokenStream {
        let ty = self.ty();
        if self.self_describing { quote!(__private::SelfDescribingValue) } else { quote!(#ty) }
    }
}

pub(super) fn is_option(ty: &Type) -> bool {
    match ty {
        Type::Group(group) => is_option(&group.elem),
        Type::Path(ty) => ty.path.segments.last().is_some_and(|last| last.ident == "Option"),
        _ => false,
    }
}

fn key_traits(input: &DeriveInput, generics: &Generics, body: &Body<'_>) -> TokenStream {
    match body {
        Body::Enum(_) if body.fields().is_empty() => {
            let header = impl_header(input, generics, quote!(__field::KeyField));
            quote!(#header {})
        }
        Body::Newtype(field) if !field.self_describing => {
            let names = ["KeyField", "OrderedKey", "TextKey", "BytesKey", "IntegerKey", "Summable"];
            let impls = names.map(|name| {
                let (inner, name) = (field.ty(), format_ident!("{name}"));
                let mut generics = generics.clone();
                // Without the binder, a bound that is plainly false is an error.
                let bound = parse_quote!(for<'__any> #inner: __field::#name);
                generics.make_where_clause().predicates.push(bound);
                let header = impl_header(input, &generics, quote!(__field::#name));
                let items = match &*name.to_string() {
                    "KeyField" => quote! {
                        fn clone_key(&self) -> Self { Self(<#inner as __field::KeyField>::clone_key(&self.0)) }
                    },
                    "Summable" => quote! { type Total = Self; },
                    _ => TokenStream::new(),
                };
                quote!(#header { #items })
            });
            quote!(#(#impls)*)
        }
        _ => TokenStream::new(),
    }
}

/// The `FieldAt` impls, which let a record's index name a field inside this type.
///
/// A public type's associated type may not name a private one, but its bounds may. So each impl
/// learns the field's type from a bound.
fn field_types(input: &DeriveInput, body: &Body<'_>) -> TokenStream {
    let mut generics = input.generics.clone();
    generics.params.push(parse_quote!(__Type));
    let implement = |mut generics: Generics, number, bound| {
        generics.make_where_clause().predicates.push(bound);
        let header = impl_header(input, &generics, quote!(__private::FieldAt<#number>));
        quote!(#[doc(hidden)] #[diagnostic::do_not_recommend] #header { type Type = __Type; })
    };
    match body {
        Body::Struct(fields) => TokenStream::from_iter(fields.list.iter().map(|field| {
            let (ty, number) = (field.path_type(), field_number(&field.name.text));
            let bound = parse_quote!(#ty: __private::Identity<Type = __Type>);
            implement(generics.clone(), quote!(#number), bound)
        })),
        Body::Newtype(field) => {
            let ty = field.path_type();
            generics.params.push(parse_quote!(const __NAME: u64));
            let bound = parse_quote!(#ty: __private::FieldAt<__NAME, Type = __Type>);
            implement(generics, quote!(__NAME), bound)
        }
        Body::Enum(_) | Body::Invalid => TokenStream::new(),
    }
}
