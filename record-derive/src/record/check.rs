//! The rules that span several options or several indexes.

use quote::{ToTokens, quote};

use super::Record;
use super::condition::Condition;
use super::index::{Index, Kind};
use crate::errors::{Errors, find_duplicates};

/// The longest tuple that is a `Field`.
const COVERED_FIELDS: usize = 12;

impl Record {
    /// Reports every broken rule, and drops the indexes whose constructors cannot be generated.
    pub(super) fn check(&mut self, errors: &Errors) {
        let mut kept = Vec::new();
        for mut index in self.indexes.drain(..) {
            check_duplicates(&index, errors);
            check_each(&index, errors);
            check_column_options(&index, errors);
            check_text(&index, errors);
            check_covering(&mut index, errors);
            if check_distinct(&index, &kept, errors) {
                kept.push(index);
            }
        }
        self.indexes = kept;
    }
}

fn check_duplicates(index: &Index, errors: &Errors) {
    let columns = find_duplicates(index.split().0, |a, b| {
        a.path.names == b.path.names && a.get_transform() == b.get_transform()
    });
    let equalities = Vec::from_iter(index.when.iter().filter_map(Condition::get_equality_path));
    let conditions = find_duplicates(&equalities, |a, b| a.names == b.names);
    let covered = find_duplicates(&index.covering, |a, b| a.names == b.names);
    let paths = (columns.map(|(_, column)| &column.path))
        .chain(conditions.map(|(_, path)| *path))
        .chain(covered.map(|(_, field)| field));
    for path in paths {
        let name = path.join(".");
        let hint = match &*name {
            "rank" | "text" => format!(", and write the option as `{name} = true`"),
            _ => String::new(),
        };
        errors.add(&path.names[0], format_args!("`{name}` is listed twice; keep one{hint}"));
    }
}

fn check_each(index: &Index, errors: &Errors) {
    let mut spread = index.columns.iter().filter_map(|column| column.each.as_ref());
    let Some(first) = spread.next() else { return };
    if let Some(each) = index.split().1.and_then(|measured| measured.each.as_ref()) {
        errors.add(each, "a total measures one value of each record; keep that value in a field");
    }
    for extra in spread {
        errors.add(extra, "an index has one `each` at most; declare another index for this field");
    }
    if matches!(index.kind, Kind::Rank) {
        errors.add(first, "a record has one position in a `rank` index; remove `each` or `rank`");
    }
    if !index.covering.is_empty() {
        errors.add(first, "an `each` index cannot be covering; remove `each` or `covering`");
    }
}

fn check_column_options(index: &Index, errors: &Errors) {
    let (plain, reason) = match index.kind {
        Kind::Text => (&index.columns[..], "words are already case-folded and have no order"),
        Kind::Reference { .. } => {
            (&index.columns[..], "a reference holds its target's key as it is")
        }
        _ => (&index.columns[index.split().0.len()..], "a measured field is taken as it is"),
    };
    for option in plain.iter().flat_map(|column| column.desc.iter().chain(column.get_transform())) {
        errors.add(option, format_args!("{reason}; remove `{option}`"));
    }
    for column in &index.columns {
        if let (Some(lowercase), Some(_)) = (&column.lowercase, &column.casefold) {
            errors.add(lowercase, "`casefold` already ignores case; remove `lowercase`");
        }
    }
}

fn check_text(index: &Index, errors: &Errors) {
    if let (Kind::Text, Some(extra)) = (&index.kind, index.columns.get(1)) {
        errors.add(&extra.path.names[0], "a `text` index has one field; declare one for each");
    }
}

fn check_covering(index: &mut Index, errors: &Errors) {
    let (allowed, message) = match index.kind {
        Kind::Text => (0, "a `text` index cannot be covering; remove `covering`".into()),
        _ => (COVERED_FIELDS, format!("an index covers at most {COVERED_FIELDS} fields")),
    };
    if let Some(extra) = index.covering.get(allowed) {
        errors.add(&extra.names[0], message);
        index.covering.truncate(allowed);
    }
}

/// Whether the index's constructors can stand beside those of the `earlier` ones.
fn check_distinct(index: &Index, earlier: &[Index], errors: &Errors) -> bool {
    let taken = |name: &String| {
        name == "all" || earlier.iter().flat_map(Index::constructor_names).any(|each| each == *name)
    };
    let collision = index.constructor_names().find(taken);
    if index.incomplete {
        return collision.is_none();
    }
    let own = definition(index);
    if let Some(twin) = earlier.iter().find(|other| !other.incomplete && definition(other) == own) {
        let message = format!("this index is the same as `{}`; remove one", twin.stored_name());
        errors.add(&index.origin, message);
    } else if let Some(name) = &collision {
        let at = index.name.as_ref().map_or(index.origin.clone(), ToTokens::to_token_stream);
        let message = format!("`{name}()` already exists; give this index another `name = ..`");
        errors.add(at, message);
    }
    collision.is_none()
}

/// Everything about an index but its name, in a form that can be compared.
fn definition(index: &Index) -> impl PartialEq {
    let target = match &index.kind {
        Kind::Reference { target, .. } => target.to_string(),
        _ => String::new(),
    };
    let columns = index.columns.iter().map(|column| (column.path.join("."), column.flags()));
    let when = index.when.iter().map(|condition| quote!(#condition).to_string());
    (
        (std::mem::discriminant(&index.kind), target),
        columns.collect::<Vec<_>>(),
        when.collect::<std::collections::BTreeSet<_>>(),
        index.covering.iter().map(|field| field.join(".")).collect::<Vec<_>>(),
    )
}
