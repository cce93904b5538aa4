//! The Rust types of paths and columns, and what the compiler is asked to prove of them.
//!
//! The tokens of each type are moved to where the column is named, so that is where errors point.

use proc_macro2::{Group, Ident, Literal, Span, TokenStream, TokenTree};
use quote::{quote, quote_spanned};
use syn::spanned::Spanned;

use super::index::{Column, Index, Kind, Path};
use crate::crate_path::field_number;

/// A placeholder for a type that a reported error has left unknown.
pub fn unknown() -> TokenStream {
    quote!(__errors::Unknown)
}

fn relocate(tokens: TokenStream, span: Span) -> TokenStream {
    let moved = tokens.into_iter().map(|mut token| {
        let span = token.span().located_at(span);
        if let TokenTree::Group(group) = &token {
            token = Group::new(group.delimiter(), relocate(group.stream(), span)).into();
        }
        token.set_span(span);
        token
    });
    moved.collect()
}

impl Path {
    /// The type at the end of the path, in an `Option` for each one on the way.
    pub fn ty(&self) -> TokenStream {
        let root = relocate(self.root.clone().unwrap_or_else(unknown), self.span());
        self.names[1..].iter().fold(root, |outer, name| {
            let number = Literal::u64_unsuffixed(field_number(&name.text));
            quote_spanned!(self.span()=> <#outer as __private::FieldAt<#number>>::Type)
        })
    }

    /// The type of the path as a column, which has one `Option` at most.
    pub fn column_type(&self) -> TokenStream {
        let ty = self.ty();
        match self.names.len() {
            1 => ty,
            _ => quote_spanned!(self.span()=> <#ty as __private::NestedColumn>::Column),
        }
    }

    /// A copy of this field of `self`, which compiles only if the field can be part of a key.
    pub fn clone_key(&self) -> TokenStream {
        let (ty, name) = (self.ty(), &self.names[0]);
        let field = Ident::new_raw(&name.text, name.span);
        quote!(__private::clone_key::<#ty>(&self.#field))
    }
}

impl Column {
    pub fn ty(&self) -> TokenStream {
        if self.each.is_none() {
            return self.path.column_type();
        }
        let collection = self.path.ty();
        quote_spanned!(self.path.span()=> <#collection as __field::Elements>::Element)
    }

    /// Whether its type is not simply that of a field.
    pub fn is_computed(&self) -> bool {
        self.each.is_some() || self.path.names.len() > 1
    }

    /// For a column of a reference, the type of that part of the key. One with `each` is no struct.
    fn key_part_type(&self) -> TokenStream {
        if self.each.is_some() {
            return self.value_type();
        }
        let ty = self.path.ty();
        quote_spanned!(self.path.span()=> <#ty as __field::OptionalKeyPart>::Part)
    }

    /// The type without its `Option`.
    pub fn value_type(&self) -> TokenStream {
        let ty = self.ty();
        quote_spanned!(self.path.span()=> <#ty as __field::Column>::Value)
    }
}

/// A type-level list, `(A, (B, ()))`.
fn list(types: impl DoubleEndedIterator<Item = TokenStream>) -> TokenStream {
    types.rfold(quote!(()), |rest, ty| quote!((#ty, #rest)))
}

/// The list of the columns of `key`, in which a struct stands for those of its fields.
pub fn list_key_columns(key: &[Path]) -> TokenStream {
    key.iter().rfold(quote!(()), |rest, path| {
        let ty = path.ty();
        quote_spanned!(path.span()=> <<#ty as __field::KeyPart>::Layout as __private::KeyLayout>::Columns<#rest>)
    })
}

/// The type of a key with these parts: the only one, or a tuple of them.
pub fn key(parts: Vec<TokenStream>, span: Span) -> TokenStream {
    match &parts[..] {
        [only] => only.clone(),
        _ => quote_spanned!(span=> (#(#parts),*)),
    }
}

fn assertion(function: TokenStream, arguments: TokenStream) -> TokenStream {
    quote!(let _ = __private::#function::<#arguments>;)
}

impl Index {
    /// The list of `columns`. In a reference, a struct stands for the columns of its fields.
    pub fn list_columns(&self, columns: &[Column]) -> TokenStream {
        if !matches!(self.kind, Kind::Reference { .. }) {
            return list(columns.iter().map(Column::ty));
        }
        columns.iter().rfold(quote!(()), |rest, column| {
            let (ty, path_type) = (column.ty(), column.path.ty());
            match column.each {
                Some(_) => quote!((#ty, #rest)),
                None => quote_spanned!(column.path.span()=> <#path_type as __field::OptionalKeyPart>::Columns<#rest>),
            }
        })
    }

    /// Statements that compile only if each column's type suits its use.
    pub fn assertions(&self) -> TokenStream {
        let (group, measured) = self.split();
        let mut assertions = TokenStream::new();
        // `assert_reference` covers the columns of a reference.
        for column in group.iter().filter(|_| !matches!(self.kind, Kind::Reference { .. })) {
            let function = if column.get_transform().is_some() || matches!(self.kind, Kind::Text) {
                quote!(assert_text)
            } else if column.desc.is_some() {
                quote!(assert_ordered)
            } else {
                quote!(assert_column)
            };
            assertions.extend(assertion(function, column.ty()));
        }
        // A sum needs none, since its constructor names `Summable::Total`.
        match (&self.kind, measured) {
            (Kind::Min | Kind::Max, Some(column)) => {
                assertions.extend(assertion(quote!(assert_ordered), column.ty()));
            }
            (Kind::Reference { target, .. }, _) => {
                let span = group.first().map_or(target.span(), |column| column.path.span());
                let key = key(group.iter().map(Column::key_part_type).collect(), span);
                let arguments = quote!(#key, #target, <#target as __private::Record>::Key);
                assertions.extend(assertion(quote!(assert_reference), arguments));
            }
            _ => {}
        }
        assertions
    }
}
