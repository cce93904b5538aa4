//! The errors found in one item.

use std::cell::RefCell;
use std::fmt::Display;

use proc_macro2::TokenStream;
use quote::ToTokens;

/// Collects errors, and expands to a `compile_error!` for each.
#[derive(Default)]
pub struct Errors(RefCell<Vec<syn::Error>>);

impl Errors {
    pub fn add(&self, at: impl ToTokens, message: impl Display) {
        self.push(syn::Error::new_spanned(at, message));
    }

    pub fn push(&self, error: syn::Error) {
        self.0.borrow_mut().push(error);
    }

    pub fn count(&self) -> usize {
        self.0.borrow().len()
    }
}

impl ToTokens for Errors {
    fn to_tokens(&self, tokens: &mut TokenStream) {
        tokens.extend(self.0.borrow().iter().map(syn::Error::to_compile_error));
    }
}

/// Names for a message, as in "`a`, `b`, `c`".
pub fn format_name_list(names: impl IntoIterator<Item = impl Display>) -> String {
    names.into_iter().map(|name| format!("`{name}`")).collect::<Vec<_>>().join(", ")
}

/// The items that `same` pairs with an earlier one, each after that earlier one.
pub fn find_duplicates<T>(
    items: &[T],
    same: impl Fn(&T, &T) -> bool,
) -> impl Iterator<Item = (&T, &T)> {
    items.iter().enumerate().filter_map(move |(position, item)| {
        Some((items[..position].iter().find(|earlier| same(earlier, item))?, item))
    })
}
