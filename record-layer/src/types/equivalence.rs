//! Comparing the structure of two types.

use foldhash::HashSet;

use super::descriptor::{Members, Node, NodeId, Shape};

/// Whether two types have the same structure, and `agree` accepts every pair of member lists.
pub(crate) fn is_equivalent(
    (left, left_root): (&Shape, NodeId),
    (right, right_root): (&Shape, NodeId),
    agree: impl Fn(&Members, &Members) -> bool,
) -> bool {
    let mut pending = vec![(left_root, right_root)];
    let mut seen = HashSet::default();
    while let Some((a, b)) = pending.pop() {
        if !seen.insert((a, b)) {
            continue;
        }
        let same_domain = left.domain(a) == right.domain(b);
        match (&left[a], &right[b]) {
            (Node::Scalar(a), Node::Scalar(b)) if a == b && same_domain => {}
            (Node::Option(a), Node::Option(b)) => pending.push((*a, *b)),
            (Node::List(a, a_kind), Node::List(b, b_kind)) if a_kind == b_kind => {
                pending.push((*a, *b))
            }
            (Node::Map(a_key, a), Node::Map(b_key, b)) => {
                pending.extend([(*a_key, *b_key), (*a, *b)])
            }
            (Node::Struct(a), Node::Struct(b)) | (Node::Enum(a), Node::Enum(b))
                if a.list.len() == b.list.len() && agree(a, b) =>
            {
                pending.extend(a.list.iter().zip(&b.list).map(|(a, b)| (a.node, b.node)));
            }
            _ => return false,
        }
    }
    true
}
