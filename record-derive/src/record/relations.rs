//! Generates what makes each reference a relation, for `include`, `matches` and `exists`.

use proc_macro2::{Ident, Span, TokenStream};
use quote::quote;

use super::Record;
use super::index::{Index, Kind};
use crate::field::Body;

impl Record {
    pub(super) fn expand_relations(&self, ident: &Ident, body: &Body<'_>) -> TokenStream {
        let Body::Struct(fields) = body else { return TokenStream::new() };
        let find_field = |name: &str| fields.list.iter().position(|field| field.name.text == name);
        let (mut tokens, mut related_fields) = (TokenStream::new(), Vec::new());
        for (position, index) in
            self.indexes.iter().enumerate().filter(|(_, index)| !index.incomplete)
        {
            let Kind::Reference { target, .. } = &index.kind else { continue };
            tokens.extend(index.implement_reference(ident, position, target));
            let reference = quote!(__private::Reference<#ident, #position>);
            let field = match &index.columns[..] {
                [only] if only.path.names.len() == 1 => find_field(&only.path.names[0].text),
                _ => None,
            };
            // A field stands for its first reference. Any other has an accessor of its own.
            if let Some(field) = field.filter(|field| !related_fields.contains(field)) {
                related_fields.push(field);
                let field = field as u16;
                tokens.extend(quote! {
                    #[doc(hidden)]
                    impl __private::ReferenceField<#field> for #ident where for<'__any> #reference: __private::Relation {
                        type Reference = #reference;
                    }
                });
            } else if find_field(&index.stored_name()).is_none() {
                let name = Ident::new_raw(&index.stored_name(), Span::call_site());
                tokens.extend(quote! {
                    #[allow(dead_code, missing_docs, non_snake_case, private_interfaces, unreachable_pub)]
                    impl __Accessors<#ident, __private::RootPath, #ident> {
                        pub fn #name(&self) -> #reference { __private::Reference::NEW }
                    }
                });
            }
        }
        tokens
    }
}

impl Index {
    fn implement_reference(
        &self,
        ident: &Ident,
        position: usize,
        target: &TokenStream,
    ) -> TokenStream {
        let columns = match self.columns.iter().any(|column| column.each.is_some()) {
            true => quote!(__private::EachColumn),
            false => self.list_columns(&self.columns),
        };
        // As with `FieldAt`, a bound may name a private type where an associated type may not.
        quote! {
            #[doc(hidden)]
            impl<__Target: __private::Record, __Columns: __private::ReferenceColumns> __private::ReferenceAt<#position> for #ident
            where (#target, #columns): __private::Identity<Type = (__Target, __Columns)>
            {
                type Target = __Target;
                type Columns = __Columns;
            }
        }
    }
}
