//! The columns of a key or a reference, where a struct stands for each of its fields in order.

use super::definition::TableDefinition;
use crate::types::descriptor::{MemberId, Node, NodeId, Shape};

/// Bounds the work on a corrupt catalog. A struct that is not expanded is rejected as a column.
const MAX_EXPANDED_STRUCTS: usize = 256;

impl TableDefinition {
    /// The path of each key column in `shape`.
    pub fn list_key_paths(&self, shape: &Shape) -> Vec<Vec<MemberId>> {
        self.key.iter().flat_map(|&id| list_column_paths(shape, vec![id])).collect()
    }

    pub fn has_struct_key(&self) -> bool {
        self.list_key_paths(self.latest()).iter().any(|path| path.len() > 1)
    }
}

/// The paths of the fields of the struct at `path`, at any depth, or else `path` itself.
pub(crate) fn list_column_paths(shape: &Shape, path: Vec<MemberId>) -> Vec<Vec<MemberId>> {
    let (mut paths, mut pending, mut struct_count) = (Vec::new(), vec![path], 0);
    while let Some(path) = pending.pop() {
        match find_node(shape, &path).map(|node| &shape[node]) {
            Some(Node::Struct(fields))
                if !fields.list.is_empty() && struct_count < MAX_EXPANDED_STRUCTS =>
            {
                struct_count += 1;
                pending.extend(
                    fields.list.iter().rev().map(|field| [&path[..], &[field.id]].concat()),
                );
            }
            _ => paths.push(path),
        }
    }
    paths
}

/// The type at the end of `path`, without its options.
fn find_node(shape: &Shape, path: &[MemberId]) -> Option<NodeId> {
    path.iter().try_fold(Shape::ROOT, |node, &id| match &shape[node] {
        Node::Struct(fields) => Some(shape.required(fields.find(id)?.1.node)),
        _ => None,
    })
}
