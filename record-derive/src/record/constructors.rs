//! Generates the functions that start a query, such as `User::by_city()`.

use proc_macro2::{Ident, Literal, Span, TokenStream};
use quote::{quote, quote_spanned};
use syn::Visibility;

use super::Record;
use super::index::{Column, Index, Kind, Path};
use crate::errors::format_name_list;

impl Record {
    pub(super) fn constructors(&self, vis: &Visibility) -> TokenStream {
        let indexes = self.indexes.iter().enumerate();
        let constructors = indexes.map(|(position, index)| index.constructors(vis, position));
        quote! {
            /// A query for every record, over the key's columns.
            #vis fn all<'a>() -> __private::Query<'a, Self, <Self as __private::Record>::KeyColumns> {
                <Self as __private::Record>::all()
            }

            #(#constructors)*
        }
    }
}

impl Index {
    /// `position` is the index's position in the declaration.
    fn constructors(&self, vis: &Visibility, position: usize) -> TokenStream {
        let (group, measured) = self.split();
        // A column whose type cannot be worked out fails again in each signature and body. With
        // the column's span, those errors are identical and Cargo prints one.
        let computed = self.columns.iter().find(|column| column.is_computed()).or(measured);
        let span = computed.map_or(Span::call_site(), |column| column.path.span());
        let function = |name: String, summary: String, generics, output, start| {
            let (name, doc) = (Ident::new_raw(&name, Span::call_site()), self.doc(&summary));
            let position = Literal::usize_unsuffixed(position);
            let rest =
                quote_spanned!(span=> -> __private::#output { __private::#start(#position) });
            quote!(#[doc = #doc] #vis fn #name #generics() #rest)
        };
        let columns = self.list_columns(group);
        let by = format_name_list(group.iter().map(|column| column.path.join(".")));
        let name = self.stored_name();

        if let Some((what, measure)) = self.measure(measured) {
            let summary = if by.is_empty() { what } else { format!("{what}, grouped by {by}") };
            let output = quote_spanned!(span=> Total<Self, #columns, #measure>);
            return function(name, summary, quote!(), output, quote!(Total::over_index));
        }
        if matches!(self.kind, Kind::Text) {
            let (summary, output) =
                (format!("A search for words in {by}"), quote_spanned!(span=> Text<Self>));
            return function(name, summary, quote!(), output, quote!(Text::over_index));
        }

        let summary = format!("A query over the index on {by}");
        let output = quote_spanned!(span=> Query<'a, Self, #columns>);
        let mut functions =
            function(name, summary, quote!(<'a>), output, quote!(Query::over_index));
        if let Some(name) = self.covered_name() {
            let fields = format_name_list(self.covering.iter().map(|path| path.join(".")));
            let summary = format!("A query that reads {fields} from the index on {by} alone");
            let row = self.covering.iter().map(Path::ty);
            let output = quote_spanned!(span=> Query<'a, Self, #columns, (#(#row,)*)>);
            functions.extend(function(name, summary, quote!(<'a>), output, quote!(Query::covered)));
        }
        if let Some(name) = self.rank_name() {
            let summary = format!("The positions of records in the order of {by}");
            let output = quote_spanned!(span=> Ranking<Self, #columns>);
            functions.extend(function(
                name,
                summary,
                quote!(),
                output,
                quote!(Ranking::over_index),
            ));
        }
        functions
    }

    /// For a total, what it measures as a string and as a type.
    fn measure(&self, measured: Option<&Column>) -> Option<(String, TokenStream)> {
        if matches!(self.kind, Kind::Count) {
            return Some(("The number of records".into(), quote!(__private::Count)));
        }
        let (path, value) = (&measured?.path, measured?.value_type());
        let (what, measure) = match self.kind {
            Kind::Sum => {
                let total = quote_spanned!(path.span()=> <#value as __field::Summable>::Total);
                ("sum of", quote!(__private::Sum<#total>))
            }
            Kind::Min => ("least", quote!(__private::Extreme<#value>)),
            _ => ("greatest", quote!(__private::Extreme<#value>)),
        };
        Some((format!("The {what} `{}`", path.join(".")), measure))
    }

    fn doc(&self, summary: &str) -> String {
        let conditions =
            (self.when_arguments.iter()).map(|argument| argument.to_string().replace(" :: ", "::"));
        match format_name_list(conditions) {
            conditions if conditions.is_empty() => format!("{summary}."),
            conditions => format!("{summary}, among the records with {conditions}."),
        }
    }
}
