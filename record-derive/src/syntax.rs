//! The grammar that all the attributes share. Their arguments parse as Rust expressions.

use std::fmt;

use proc_macro2::{Span, TokenStream};
use quote::ToTokens;
use syn::ext::IdentExt;
use syn::punctuated::Punctuated;
use syn::{Attribute, Expr, ExprLit, Ident, Lit, LitStr, Member, Meta, Token};

use crate::errors::Errors;

/// An argument, classified by its syntax. The string is its leading word.
pub enum ArgumentKind<'a> {
    /// `word`
    Word,
    /// `word = value`
    Value(&'a Expr),
    /// `word(arguments)`
    List(Vec<&'a Expr>),
    /// Anything else. Its word is empty.
    Other,
}

/// An argument's leading word and its kind.
pub fn classify_argument(argument: &Expr) -> (String, ArgumentKind<'_>) {
    let (head, kind) = match ungroup(argument) {
        Expr::Assign(assign) => (&*assign.left, ArgumentKind::Value(ungroup(&assign.right))),
        Expr::Call(call) => {
            (&*call.func, ArgumentKind::List(call.args.iter().map(ungroup).collect()))
        }
        other => (other, ArgumentKind::Word),
    };
    match word(head) {
        Some(word) => (word.unraw().to_string(), kind),
        None => (String::new(), ArgumentKind::Other),
    }
}

/// The arguments of `#[name(..)]`. A bare `#[name]` has none.
pub fn arguments(attribute: &Attribute, errors: &Errors) -> Vec<Expr> {
    if let Meta::Path(_) = attribute.meta {
        return Vec::new();
    }
    let parsed = attribute.parse_args_with(Punctuated::<Expr, Token![,]>::parse_terminated);
    parsed.map(Vec::from_iter).map_err(|error| errors.push(error)).unwrap_or_default()
}

/// The arguments of every attribute called `name`.
pub fn arguments_of(name: &str, attributes: &[Attribute], errors: &Errors) -> Vec<Expr> {
    let named = attributes.iter().filter(|attribute| attribute.path().is_ident(name));
    named.flat_map(|attribute| arguments(attribute, errors)).collect()
}

/// Looks through the invisible brackets that `macro_rules!` puts around a fragment.
pub fn ungroup(expression: &Expr) -> &Expr {
    match expression {
        Expr::Group(group) => ungroup(&group.expr),
        other => other,
    }
}

fn word(expression: &Expr) -> Option<&Ident> {
    match ungroup(expression) {
        Expr::Path(path) if path.qself.is_none() => path.path.get_ident(),
        _ => None,
    }
}

/// Fills `slot` from an option that may be given once.
pub fn set_once<T>(slot: &mut Option<T>, value: Option<T>, option: &Expr, errors: &Errors) {
    if slot.is_some() {
        errors.add(
            option,
            format_args!("`{}` is given twice; keep one", classify_argument(option).0),
        );
    } else {
        *slot = value;
    }
}

/// The stored name of a type, field or variant, and where the user wrote it.
#[derive(Clone)]
pub struct Name {
    pub text: String,
    pub span: Span,
}

impl Name {
    /// Reads an identifier, a string, or the number of a tuple's field.
    pub fn parse(expression: &Expr, errors: &Errors) -> Option<Self> {
        match ungroup(expression) {
            Expr::Lit(ExprLit { lit: Lit::Str(text), .. }) if !text.value().is_empty() => {
                Some(Self { text: text.value(), span: text.span() })
            }
            Expr::Lit(ExprLit { lit: Lit::Int(number), .. }) => {
                Some(Self { text: number.base10_digits().into(), span: number.span() })
            }
            other => word(other).map(Self::from).or_else(|| {
                errors.add(other, "expected a name, as an identifier or a string");
                None
            }),
        }
    }

    pub fn parse_all(expressions: &[&Expr], errors: &Errors) -> Vec<Self> {
        expressions.iter().filter_map(|name| Self::parse(name, errors)).collect()
    }
}

impl From<&Ident> for Name {
    fn from(ident: &Ident) -> Self {
        Self { text: ident.unraw().to_string(), span: ident.span() }
    }
}

impl From<&Member> for Name {
    fn from(member: &Member) -> Self {
        match member {
            Member::Named(ident) => ident.into(),
            Member::Unnamed(index) => Self { text: index.index.to_string(), span: index.span },
        }
    }
}

impl PartialEq for Name {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

/// Expands to a string literal.
impl ToTokens for Name {
    fn to_tokens(&self, tokens: &mut TokenStream) {
        LitStr::new(&self.text, self.span).to_tokens(tokens);
    }
}

/// The names in `a.b.c`, if the expression is such a path.
pub fn parse_dotted_path(expression: &Expr) -> Option<Vec<Name>> {
    match ungroup(expression) {
        Expr::Field(access) => {
            let mut names = parse_dotted_path(&access.base)?;
            names.push((&access.member).into());
            Some(names)
        }
        other => Some(vec![word(other)?.into()]),
    }
}
