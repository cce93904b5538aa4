//! Generates `Record`, whose declaration describes the key and the indexes as data.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote};
use syn::{DeriveInput, parse_quote};

use super::index::{Index, Kind, Path};
use super::{Record, types};

impl Record {
    pub(super) fn expand(&self, input: &DeriveInput) -> TokenStream {
        let (ident, name) = (&input.ident, &self.name);
        let key = self.key.as_deref().unwrap_or_default();
        let (mut key_type, mut key_columns) = match &self.key {
            Some(key) => (
                types::key(key.iter().map(Path::ty).collect(), Span::call_site()),
                types::list_key_columns(key),
            ),
            None => (types::unknown(), types::unknown()),
        };
        let key_names = key.iter().map(|path| &path.names[0]);
        let mut key_value = match &self.key {
            Some(key) => types::key(key.iter().map(Path::clone_key).collect(), Span::call_site()),
            None => quote!(loop {}),
        };
        let assertions = self.indexes.iter().map(Index::assertions);
        let specs = self.indexes.iter().map(Index::spec);
        let constructors = self.constructors(&input.vis);

        // Only a type that has been rejected is generic.
        let mut generics = input.generics.clone();
        if !generics.params.is_empty() {
            let bound = parse_quote!(Self: ::core::marker::Send + ::core::marker::Sync + 'static);
            generics.make_where_clause().predicates.push(bound);
        }
        let (parameters, arguments, bounds) = generics.split_for_impl();
        let implementation = if self.has_private_key {
            // As with `FieldAt`, a bound may name a private type where an associated type may not.
            let bounds = quote! {
                #key_type: __private::Identity<Type = __Key>,
                #key_columns: __private::Identity<Type = __Columns>,
            };
            key_value = quote!(<#key_type as __private::Identity>::into_type(#key_value));
            (key_type, key_columns) = (quote!(__Key), quote!(__Columns));
            quote! {
                impl<__Key: __field::Field + __field::Arg<__Key>, __Columns> __private::Record
                    for #ident
                where #bounds
            }
        } else {
            quote!(impl #parameters __private::Record for #ident #arguments #bounds)
        };
        let declaration = quote!(__private::Result<__private::Declaration>);
        quote! {
            #[automatically_derived]
            #implementation {
                type Key = #key_type;
                type KeyColumns = #key_columns;
                const NAME: &'static str = #name;

                fn primary_key(&self) -> #key_type {
                    #key_value
                }

                fn declaration() -> &'static #declaration {
                    static DECLARATION: ::std::sync::OnceLock<#declaration> =
                        ::std::sync::OnceLock::new();
                    // As a pointer, it shares one copy of `get_or_init` with all other records.
                    DECLARATION.get_or_init(Self::__declare as fn() -> _)
                }
            }

            #[allow(dead_code, non_snake_case, private_interfaces)]
            #[allow(clippy::must_use_candidate, clippy::type_complexity)]
            impl #parameters #ident #arguments #bounds {
                #[doc(hidden)]
                fn __declare() -> #declaration {
                    #(#assertions)*
                    let __indexes = ::std::vec![#(#specs),*];
                    __private::Declaration::new::<Self>(&[#(#key_names),*], __indexes)
                }

                #constructors
            }
        }
    }
}

impl Index {
    /// The index's name and its `IndexSpec`.
    fn spec(&self) -> TokenStream {
        let (name, kind) = (self.stored_name(), &self.kind);
        let columns = self.columns.iter().map(|column| {
            let (path, flags) = (&column.path.names, column.flags());
            quote!((&[#(#path),*], [#(#flags),*]))
        });
        let when = &self.when;
        let covering = self.covering.iter().map(|path| &path.names[0]);
        let parts = quote!(#kind, &[#(#columns),*], &[#(#when),*], &[#(#covering),*]);
        quote!((#name, __private::index_spec(#parts)))
    }
}

impl ToTokens for Kind {
    fn to_tokens(&self, tokens: &mut TokenStream) {
        let variant = match self {
            Self::Value => quote!(Value),
            Self::Unique => quote!(Unique),
            Self::Text => quote!(Text),
            Self::Rank => quote!(Rank),
            Self::Reference { target, cascade } => quote!(Reference {
                target: ::std::string::String::from(<#target as __private::Record>::NAME),
                cascade: #cascade,
            }),
            Self::Count => quote!(Count),
            Self::Sum => quote!(Sum),
            Self::Min => quote!(Min),
            Self::Max => quote!(Max),
        };
        tokens.extend(quote!(__schema::IndexKind::#variant));
    }
}
