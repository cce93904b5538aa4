//! Replacing a record's references to its own type with placeholders that need no other record.

use crate::codec::decode_value::decode_record;
use crate::codec::encode_value::encode_record;
use crate::error::Result;
use crate::metadata::row::Row;
use crate::metadata::table::Table;
use crate::types::descriptor::{ListKind, Node, NodeId, Shape};
use crate::types::value::Value;

pub(super) fn detach_row(table: &Table, row: &Row) -> Result<Row> {
    let mut record = decode_record(table.shape(), row.fields())?;
    detach_record(table, &mut record);
    table.row(|out| encode_record(table.shape(), &record, out))
}

/// Sets each reference to `None` or an empty list if its type allows, and otherwise to the key of
/// `record`.
pub(crate) fn detach_record(table: &Table, record: &mut Value<'_>) {
    for index in &table.indexes {
        if index.definition.spec.kind.get_referenced_type() != Some(&table.definition.name) {
            continue;
        }
        let list_paths = || index.args.iter().map(|column| column.name.split('.'));
        if list_paths().any(|path| clear_field(table.shape(), Shape::ROOT, record, path)) {
            continue;
        }
        for (mut path, key_column) in list_paths().zip(&table.key) {
            let key =
                key_column.name.split('.').try_fold(&*record, |value, name| value.field(name));
            let Some(key) = key.cloned() else { continue };
            match path.try_fold(&mut *record, get_field_mut) {
                Some(Value::List(items)) => items.fill(key),
                Some(field) => *field = key,
                None => {}
            }
        }
    }
}

/// Empties the innermost option or list along `path`, and returns whether there was one.
fn clear_field<'p>(
    shape: &Shape,
    id: NodeId,
    value: &mut Value<'_>,
    mut path: impl Iterator<Item = &'p str>,
) -> bool {
    if let (Some(name), Node::Struct(fields)) = (path.next(), &shape[shape.required(id)])
        && let Some(member) = fields.named(name)
        && get_field_mut(value, name)
            .is_none_or(|field| clear_field(shape, member.node, field, path))
    {
        return true;
    }
    *value = match shape[id] {
        Node::Option(_) => Value::None,
        Node::List(_, ListKind::Any | ListKind::Set) => Value::List(Vec::new()),
        _ => return false,
    };
    true
}

fn get_field_mut<'v, 'a>(value: &'v mut Value<'a>, name: &str) -> Option<&'v mut Value<'a>> {
    match value {
        Value::Some(present) => get_field_mut(present, name),
        Value::Struct(fields) => {
            fields.iter_mut().find(|(own, _)| own == name).map(|(_, field)| field)
        }
        _ => None,
    }
}
