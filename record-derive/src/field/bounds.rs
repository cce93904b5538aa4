//! What a generic type needs of its parameters to be a `Field`.
//!
//! The bounds are on the parameters that the fields mention. Bounds on the fields' whole types
//! would be exact, but the compiler could not prove them for a type that holds itself.

use syn::visit::{self, Visit};
use syn::{Generics, TypePath, parse_quote};

use super::Body;

pub fn with_field_bounds(generics: &Generics, body: &Body<'_>) -> Generics {
    let mut bounded = generics.clone();
    let predicates = &mut bounded.make_where_clause().predicates;
    for parameter in generics.type_params().map(|parameter| &parameter.ident) {
        predicates.push(parse_quote!(#parameter: 'static));
    }
    for field in body.fields() {
        let (ty, codec) = (field.ty(), field.codec());
        let mut uses = Uses { generics, found: Vec::new() };
        uses.visit_type(ty);
        if !field.self_describing {
            for used in uses.found {
                predicates.push(parse_quote!(#used: #codec));
            }
        } else if !uses.found.is_empty() {
            predicates.push(parse_quote!(#ty: #codec));
        }
    }
    bounded
}

/// Finds `T`, `T::Item` and `<T as Trait>::Item` in a type, where `T` is one of `generics`.
struct Uses<'a> {
    generics: &'a Generics,
    found: Vec<&'a TypePath>,
}

impl<'a> Visit<'a> for Uses<'a> {
    fn visit_type_path(&mut self, ty: &'a TypePath) {
        let segments = &ty.path.segments;
        if segments.last().is_some_and(|last| last.ident == "PhantomData") {
            return;
        }
        let before = self.found.len();
        visit::visit_type_path(self, ty);
        let is_use = match ty.qself {
            Some(_) => self.found.len() > before,
            None => self.generics.type_params().any(|each| each.ident == segments[0].ident),
        };
        if is_use {
            self.found.truncate(before);
            self.found.push(ty);
        }
    }
}
