//! Reads the declaration of one index, on the struct or on a field.

use quote::{ToTokens, quote};
use syn::spanned::Spanned;
use syn::{Expr, ExprLit, Ident, Lit};

use super::condition::parse_conjuncts;
use super::index::{Column, Index, Kind, Path};
use super::parse::Scope;
use crate::errors::format_name_list;
use crate::syntax::{ArgumentKind, Name, classify_argument, parse_dotted_path, set_once, ungroup};

/// The word that starts a declaration.
#[derive(Clone, Copy, PartialEq)]
pub enum Keyword {
    Index,
    Unique,
    References,
    Count,
    Sum,
    Min,
    Max,
}

impl Keyword {
    pub fn parse(word: &str) -> Option<Self> {
        Some(match word {
            "index" => Self::Index,
            "unique" => Self::Unique,
            "references" => Self::References,
            "count" => Self::Count,
            "sum" => Self::Sum,
            "min" => Self::Min,
            "max" => Self::Max,
            _ => return None,
        })
    }

    /// The options that a declaration takes, as they are written.
    fn options(self, on_field: bool) -> Vec<&'static str> {
        let (anywhere, field_only, struct_only): (&[_], &[_], &[_]) = match self {
            Self::Index => {
                (&["rank", "text", "name = ..", "when(..)", "covering(..)"], &Column::OPTIONS, &[])
            }
            Self::Unique => (&["name = ..", "when(..)", "covering(..)"], &Column::OPTIONS, &[]),
            Self::References => (&["cascade", "name = .."], &["each"], &["by(..)"]),
            Self::Count | Self::Sum | Self::Min | Self::Max => {
                (&["name = ..", "when(..)"], &[], &["by(..)"])
            }
        };
        [if on_field { field_only } else { struct_only }, anywhere].concat()
    }
}

pub struct IndexParser<'a> {
    scope: &'a Scope<'a>,
    keyword: Keyword,
    index: Index,
    earlier_errors: usize,
}

impl<'a> IndexParser<'a> {
    pub fn new(scope: &'a Scope<'a>, keyword: Keyword, origin: impl ToTokens) -> Self {
        let kind = match keyword {
            // A reference gets its kind along with its target.
            Keyword::Index | Keyword::References => Kind::Value,
            Keyword::Unique => Kind::Unique,
            Keyword::Count => Kind::Count,
            Keyword::Sum => Kind::Sum,
            Keyword::Min => Kind::Min,
            Keyword::Max => Kind::Max,
        };
        let index = Index { origin: origin.into_token_stream(), kind, ..Index::default() };
        Self { scope, keyword, index, earlier_errors: scope.errors.count() }
    }

    fn finish(self) -> Index {
        Index { incomplete: self.scope.errors.count() > self.earlier_errors, ..self.index }
    }

    /// Reads an attribute of `field`, such as `#[index(desc)]`.
    pub fn on_field(mut self, field: &Name, mut arguments: Vec<&Expr>) -> Index {
        self.index.columns.push(Column::plain(self.scope.resolve(vec![field.clone()])));
        self.target(&mut arguments);
        for argument in arguments {
            if !self.option(argument, true) {
                self.unknown_option(argument, true);
            }
        }
        self.finish()
    }

    /// Reads an option of the struct, such as `index(city, desc(age))`.
    pub fn on_struct(mut self, mut arguments: Vec<&Expr>) -> Option<Index> {
        self.target(&mut arguments);
        let takes_columns = !matches!(self.keyword, Keyword::References | Keyword::Count);
        let mut columns = Vec::new();
        for argument in arguments {
            let is_field = matches!(classify_argument(argument), (word, ArgumentKind::Word) if self.scope.has_field(&word));
            if !(is_field && takes_columns) && self.option(argument, false) {
                continue;
            }
            match self.column(argument, takes_columns) {
                Some(column) => columns.push(column),
                None => self.unknown_option(argument, false),
            }
        }
        let missing = match self.keyword {
            Keyword::Index | Keyword::Unique if columns.is_empty() => {
                Some("name at least one field, as in `index(city, age)`")
            }
            Keyword::References if self.index.columns.is_empty() => {
                Some("name the fields that refer, as in `references(Order, by(shop, number))`")
            }
            Keyword::Sum | Keyword::Min | Keyword::Max if columns.len() != 1 => Some(
                "name one field to measure, and any group in `by`, as in `sum(credit, by(city))`",
            ),
            _ => None,
        };
        if let Some(message) = missing {
            self.scope.errors.add(&self.index.origin, message);
            return None;
        }
        self.index.columns.extend(columns);
        Some(self.finish())
    }

    /// Takes a reference's first argument, which is the type that it refers to.
    fn target(&mut self, arguments: &mut Vec<&Expr>) {
        if self.keyword != Keyword::References {
            return;
        }
        if let Some(Expr::Path(target)) = arguments.first().map(|first| ungroup(first)) {
            self.index.kind = Kind::Reference { target: quote!(#target), cascade: false };
            arguments.remove(0);
        } else {
            let message =
                "start with the record type that is referred to, as in `references(User)`";
            self.scope.errors.add(&self.index.origin, message);
        }
    }

    /// Applies `argument`, unless it is no option of this declaration.
    fn option(&mut self, argument: &Expr, on_field: bool) -> bool {
        let (word, mut kind) = classify_argument(argument);
        // `rank = true` is the option even where a field is called `rank`.
        if let ArgumentKind::Value(Expr::Lit(ExprLit { lit: Lit::Bool(flag), .. })) = kind
            && flag.value
        {
            kind = ArgumentKind::Word;
        }
        let spelling = match kind {
            ArgumentKind::Word | ArgumentKind::Other => word.clone(),
            ArgumentKind::Value(_) => format!("{word} = .."),
            ArgumentKind::List(_) => format!("{word}(..)"),
        };
        if !self.keyword.options(on_field).contains(&&*spelling) {
            return false;
        }
        let errors = self.scope.errors;
        match (&*word, kind) {
            ("name", ArgumentKind::Value(value)) => {
                let name = self.constructor_name(value);
                set_once(&mut self.index.name, name, argument, errors);
            }
            (_, ArgumentKind::List(list)) if list.is_empty() => {
                errors.add(argument, format_args!("`{word}` is empty; fill it or remove it"));
            }
            ("by", ArgumentKind::List(list)) => {
                list.into_iter().for_each(|column| self.group(column))
            }
            ("when", ArgumentKind::List(list)) => {
                list.into_iter().for_each(|test| self.condition(test))
            }
            ("covering", ArgumentKind::List(list)) => {
                list.into_iter().for_each(|field| self.cover(field))
            }
            ("rank" | "text", _) if !matches!(self.index.kind, Kind::Value) => {
                errors.add(argument, "an index takes one of `rank` and `text`; declare another");
            }
            ("rank", _) => self.index.kind = Kind::Rank,
            ("text", _) => self.index.kind = Kind::Text,
            ("cascade", _) => {
                if let Kind::Reference { cascade, .. } = &mut self.index.kind {
                    *cascade = true;
                }
            }
            _ => return self.index.columns[0].set(&word, argument.span()),
        }
        true
    }

    fn unknown_option(&self, argument: &Expr, on_field: bool) {
        let options = format_name_list(self.keyword.options(on_field));
        let (word, kind) = classify_argument(argument);
        let message = match (&*word, kind) {
            ("rank" | "text", ArgumentKind::Word) if self.keyword == Keyword::Unique => {
                format!("a unique index cannot have `{word}`; add an `index` with it and a `name`")
            }
            (_, ArgumentKind::Word) if !on_field && Column::OPTIONS.contains(&&*word) => {
                format!("put `{word}` around a column, as in `{word}(field)`")
            }
            ("unique", ArgumentKind::Word) => "write `unique` in place of `index`".into(),
            _ if on_field && self.scope.has_field(&word) => format!(
                "an index on several fields goes on the struct: `#[record(index({}, {word}))]`",
                self.index.columns[0].path.join("."),
            ),
            _ => format!("unknown option; here the options are {options}"),
        };
        self.scope.errors.add(argument, message);
    }

    fn constructor_name(&self, value: &Expr) -> Option<Ident> {
        let name = Name::parse(value, self.scope.errors)?;
        let Ok(mut ident) = syn::parse_str::<Ident>(&format!("r#{name}")) else {
            let message = "this names a function, so it must be an identifier, such as `by_city`";
            self.scope.errors.add(value, message);
            return None;
        };
        ident.set_span(name.span);
        Some(ident)
    }

    /// Reads a path in any number of column options, as in `desc(casefold(name))`.
    fn column(&self, argument: &Expr, allowed: bool) -> Option<Column> {
        let is_option =
            |word: &str| Column::OPTIONS.contains(&word) || matches!(word, "rank" | "text");
        match classify_argument(argument) {
            _ if !allowed => None,
            (word, ArgumentKind::Word) if is_option(&word) && !self.scope.has_field(&word) => None,
            (word, ArgumentKind::List(inner)) if Column::OPTIONS.contains(&&*word) => {
                let mut column = self.column(<[_; 1]>::try_from(inner).ok()?[0], true)?;
                column.set(&word, argument.span());
                Some(column)
            }
            _ => self.path(argument).map(Column::plain),
        }
    }

    fn path(&self, expression: &Expr) -> Option<Path> {
        parse_dotted_path(expression).map(|names| self.scope.resolve(names))
    }

    fn group(&mut self, argument: &Expr) {
        match self.column(argument, true) {
            Some(column) => self.index.columns.push(column),
            None => self.scope.errors.add(argument, "expected a field, as in `by(address.city)`"),
        }
    }

    fn condition(&mut self, argument: &Expr) {
        self.index.when.extend(parse_conjuncts(argument, self.scope));
        self.index.when_arguments.push(argument.to_token_stream());
    }

    fn cover(&mut self, argument: &Expr) {
        match self.path(argument) {
            Some(path) if path.names.len() == 1 => self.index.covering.push(path),
            _ => self.scope.errors.add(argument, "`covering` takes whole fields of the record"),
        }
    }
}
