//! Reads the options of `#[record(..)]` and the attributes of its fields.

use quote::ToTokens;
use syn::{DeriveInput, Meta};

use super::Record;
use super::index::Path;
use super::parse_index::{IndexParser, Keyword};
use crate::errors::{Errors, format_name_list};
use crate::field::{Field, Fields, KEY_FIELDS};
use crate::syntax::{ArgumentKind, Name, arguments, arguments_of, classify_argument, set_once};

const OPTIONS: &str = "`name = \"..\"`, `index(..)`, `unique(..)`, `count`, `count(..)`, \
                       `sum(..)`, `min(..)`, `max(..)`, `references(..)`, `retired(..)`";

impl Record {
    pub(super) fn parse<'a>(
        input: &DeriveInput,
        fields: &'a syn::Fields,
        errors: &Errors,
    ) -> (Self, Fields<'a>) {
        let options = arguments_of("__record", &input.attrs, errors);
        let (mut name, mut retired, mut declared) = (None, Vec::new(), Vec::new());
        for option in &options {
            let (word, kind) = classify_argument(option);
            match (&*word, kind, Keyword::parse(&word)) {
                ("name", ArgumentKind::Value(value), _) => {
                    set_once(&mut name, Name::parse(value, errors), option, errors);
                }
                ("retired", ArgumentKind::List(names), _) => {
                    retired.extend(Name::parse_all(&names, errors));
                }
                (_, ArgumentKind::List(list), Some(keyword)) => {
                    declared.push((keyword, option, list))
                }
                (_, ArgumentKind::Word, Some(keyword)) => {
                    declared.push((keyword, option, Vec::new()))
                }
                ("key", ..) => errors.add(option, "put `#[key]` on each field of the key instead"),
                _ => errors.add(option, format_args!("unknown option; a record takes {OPTIONS}")),
            }
        }
        check_placement(input, errors);

        let fields = Fields::parse(fields, retired, errors);
        let scope = Scope { record: input, fields: &fields, errors };
        let mut indexes = Vec::new();
        for field in &fields.list {
            for attribute in &field.syntax.attrs {
                let word = attribute.path().get_ident().map(ToString::to_string);
                let Some(keyword @ (Keyword::Index | Keyword::Unique | Keyword::References)) =
                    word.as_deref().and_then(Keyword::parse)
                else {
                    continue;
                };
                let parser = IndexParser::new(&scope, keyword, &attribute.meta);
                let options = arguments(attribute, errors);
                indexes.push(parser.on_field(&field.name, options.iter().collect()));
            }
        }
        for (keyword, option, list) in declared {
            indexes.extend(IndexParser::new(&scope, keyword, option).on_struct(list));
        }
        let name = name.unwrap_or_else(|| (&input.ident).into());
        let key = scope.key();
        let is_private = |path: &Path| {
            let field = scope.field(&path.names[0].text).expect("a key is made of fields");
            field.syntax.vis.to_token_stream().to_string()
                != input.vis.to_token_stream().to_string()
        };
        let has_private_key = key.iter().flatten().any(is_private);
        (Self { name, key, has_private_key, indexes }, fields)
    }
}

/// The compiler accepts a derive's attributes anywhere, but these mean nothing on the struct.
fn check_placement(input: &DeriveInput, errors: &Errors) {
    for attribute in &input.attrs {
        let is = |name| attribute.path().is_ident(name);
        if ["field", "index", "key", "references", "unique"].into_iter().any(is) {
            let message = "this attribute belongs on a field; the struct's own options go inside \
                           `#[record(..)]`";
            errors.add(attribute, message);
        }
    }
}

/// The fields that a key or an index can name.
pub struct Scope<'a> {
    record: &'a DeriveInput,
    fields: &'a Fields<'a>,
    pub errors: &'a Errors,
}

impl Scope<'_> {
    fn field(&self, name: &str) -> Option<&Field<'_>> {
        self.fields.list.iter().find(|field| field.name.text == name)
    }

    pub fn has_field(&self, name: &str) -> bool {
        self.field(name).is_some()
    }

    /// Looks up the first of `names`. The compiler looks up the rest.
    pub fn resolve(&self, names: Vec<Name>) -> Path {
        let first = &names[0];
        let root = match self.field(&first.text) {
            Some(field) if field.self_describing => Err(format!(
                "`{first}` is self-describing, so no key or index can look into it; derive `Field` \
                 for its type, or copy the value to a field of its own"
            )),
            Some(field) => Ok(field.ty().to_token_stream()),
            None => Err(format!(
                "`{}` has no field `{first}`; its fields are {}",
                self.record.ident,
                format_name_list(self.fields.list.iter().map(|field| &field.name)),
            )),
        };
        Path { root: root.map_err(|message| self.errors.add(first, message)).ok(), names }
    }

    fn key(&self) -> Option<Vec<Path>> {
        let mut key = Vec::new();
        for field in &self.fields.list {
            let attributes = field.syntax.attrs.iter();
            let mut marks = attributes.filter(|attribute| attribute.path().is_ident("key"));
            let Some(mark) = marks.next() else { continue };
            if !matches!(mark.meta, Meta::Path(_)) {
                let message = "`#[key]` takes no options; for another order, add an `#[index(..)]`";
                self.errors.add(mark, message);
            }
            marks.for_each(|extra| self.errors.add(extra, "`#[key]` is given twice; keep one"));
            if key.len() == KEY_FIELDS {
                let message = format!("a key has at most {KEY_FIELDS} fields; index the others");
                self.errors.add(mark, message);
                return None;
            }
            key.push(self.resolve(vec![field.name.clone()]));
        }
        if key.is_empty() {
            let message = "a record needs a key; put `#[key]` on the field that identifies it, or \
                           on several for a compound key";
            self.errors.add(&self.record.ident, message);
            return None;
        }
        Some(key)
    }
}
