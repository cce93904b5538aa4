//! Compares a client's shape with a stored one, and derives the next version from it.
//!
//! A client knows its fields and variants by name. The catalog gives each an id, and a member
//! that keeps its name, or declares what it `was`, keeps that id in the next version.

use std::cell::OnceCell;

use foldhash::HashMap;

use crate::error::Result;
use crate::types::descriptor::{Domain, ListKind, Member, MemberId, Members, Node, NodeId, Shape};
use crate::types::equivalence::is_equivalent;
use crate::types::scalar::Scalar;

/// Whether `stored` is the version that a client with the shape `declared` reads and writes.
///
/// A client that declares more renamed or retired members than `stored` has is a later one.
pub(crate) fn matches_version(declared: &Shape, stored: &Shape) -> bool {
    let is_subset = |new: &[String], old: &[String]| new.iter().all(|name| old.contains(name));
    is_equivalent((declared, Shape::ROOT), (stored, Shape::ROOT), |new, old| {
        let same_member =
            |(new, old): (&Member, &Member)| new.name == old.name && is_subset(&new.was, &old.was);
        is_subset(&new.retired, &old.retired) && new.list.iter().zip(&old.list).all(same_member)
    })
}

/// A member of `next` that is another in `earlier`, if the two shapes look the same without their
/// attributes. Nothing would then tell which of them a client means.
pub(crate) fn find_ambiguous_member(next: &Shape, earlier: &Shape) -> Option<String> {
    let other = OnceCell::new();
    let has_same_structure =
        is_equivalent((next, Shape::ROOT), (earlier, Shape::ROOT), |new, old| {
            let mut pairs = new.list.iter().zip(&old.list);
            if let Some((member, _)) = pairs.clone().find(|(new, old)| new.id != old.id) {
                other.get_or_init(|| member.name.clone());
            }
            pairs.all(|(new, old)| new.name == old.name)
        });
    other.into_inner().filter(|_| has_same_structure)
}

/// `declared` with ids, as the version after `previous`; or else each difference that forbids it.
pub(crate) fn derive_next_version(
    declared: &Shape,
    previous: Option<&Shape>,
    last_member: &mut MemberId,
) -> Result<Shape, Vec<String>> {
    let empty_shape = Shape::default();
    let mut builder = VersionBuilder {
        declared,
        previous: previous.unwrap_or(&empty_shape),
        next: Shape::default(),
        derived_nodes: HashMap::default(),
        last_member: *last_member,
        differences: Vec::new(),
    };
    builder.derive_node(Shape::ROOT, previous.map(|_| Shape::ROOT), "");
    if !builder.differences.is_empty() {
        return Err(builder.differences);
    }
    *last_member = builder.last_member;
    Ok(builder.next)
}

struct VersionBuilder<'a> {
    declared: &'a Shape,
    previous: &'a Shape,
    next: Shape,
    /// One Rust type may replace different stored ones, and then needs a node for each.
    derived_nodes: HashMap<(NodeId, Option<NodeId>), NodeId>,
    last_member: MemberId,
    differences: Vec<String>,
}

impl<'a> VersionBuilder<'a> {
    fn derive_node(&mut self, new: NodeId, old: Option<NodeId>, path: &str) -> NodeId {
        if let Some(&id) = self.derived_nodes.get(&(new, old)) {
            return id;
        }
        let id = self.next.reserve();
        self.derived_nodes.insert((new, old), id);
        let (declared, previous) = (self.declared, self.previous);
        let fixes_length = matches!(declared.domain(new), Some(Domain::Length(_)))
            && old.is_some_and(|old| previous.domain(old) != declared.domain(new));
        let item_path = format!("{path}[]");
        let node = match (&declared[new], old.map(|old| &previous[old])) {
            (&Node::Scalar(to), Some(Node::Scalar(from)))
                if from.widens_to(to) && !fixes_length =>
            {
                Node::Scalar(to)
            }
            (&Node::Option(to), Some(&Node::Option(from))) => {
                Node::Option(self.derive_node(to, Some(from), path))
            }
            (&Node::Option(to), _) => Node::Option(self.derive_node(to, old, path)),
            (&Node::List(to, kind), Some(&Node::List(from, old_kind))) if kind == old_kind => {
                Node::List(self.derive_node(to, Some(from), &item_path), kind)
            }
            // A list of `u8` is stored as bytes, and widens like any other.
            (&Node::List(to, ListKind::Any), Some(Node::Scalar(Scalar::Bytes)))
                if let Node::Scalar(item) = declared[declared.required(to)]
                    && Scalar::U8.widens_to(item) =>
            {
                Node::List(self.derive_node(to, None, &item_path), ListKind::Any)
            }
            (&Node::Map(to_key, to), Some(&Node::Map(from_key, from))) => {
                let key = self.derive_node(to_key, Some(from_key), &format!("{path}[key]"));
                Node::Map(key, self.derive_node(to, Some(from), &item_path))
            }
            (Node::Struct(to), Some(Node::Struct(from))) => {
                Node::Struct(self.derive_fields(to, from, path))
            }
            (Node::Enum(to), Some(Node::Enum(from))) => {
                Node::Enum(self.derive_variants(to, from, path))
            }
            (node, _) => {
                if let Some(old) = old {
                    let (from, to) = (previous.describe(old), declared.describe(new));
                    self.differences.push(format!(
                        "`{path}` changed from {from} to {to}: convert the records with `.migrate(..)`"
                    ));
                }
                self.create_type(node, path)
            }
        };
        self.next.fill(id, node);
        self.next.limit(id, declared.domain(new));
        id
    }

    /// A type that no stored row has had.
    fn create_type(&mut self, node: &Node, path: &str) -> Node {
        let none = Members::default();
        match *node {
            Node::Scalar(scalar) => Node::Scalar(scalar),
            Node::Option(inner) => Node::Option(self.derive_node(inner, None, path)),
            Node::List(item, kind) => {
                if is_zero_sized(self.declared, item, 0) {
                    self.differences.push(format!(
                        "`{path}` lists values that hold nothing: store their number"
                    ));
                }
                Node::List(self.derive_node(item, None, path), kind)
            }
            Node::Map(key, value) => {
                Node::Map(self.derive_node(key, None, path), self.derive_node(value, None, path))
            }
            Node::Struct(ref fields) => Node::Struct(self.derive_members(fields, &none, path).0),
            Node::Enum(ref variants) => Node::Enum(self.derive_members(variants, &none, path).0),
        }
    }

    fn derive_fields(&mut self, new: &Members, old: &'a Members, path: &str) -> Members {
        let (mut fields, mut removed) = self.derive_members(new, old, path);
        removed.retain(|field| !new.retired.contains(&field.name));
        for field in &removed {
            let name = &field.name;
            let attribute = if path.is_empty() { "record" } else { "field" };
            self.differences.push(format!(
                "field `{}` is gone: if it was renamed, put `#[field(was = \"{name}\")]` on the new \
                 field; to discard its data, put `#[{attribute}(retired({name}))]` on the struct",
                join_path(path, name)
            ));
        }
        for (field, declared) in fields.list.iter_mut().zip(&new.list) {
            if old.find(field.id).is_some() {
                continue;
            }
            let none = matches!(self.declared[declared.node], Node::Option(_)).then(|| vec![0]);
            field.default = declared.default.clone().or(none);
            if field.default.is_none() {
                self.differences.push(format!(
                    "field `{}` is new, so stored records have no value for it: make it an `Option`, \
                     or add `#[field(default = ..)]`",
                    join_path(path, &field.name)
                ));
            }
        }
        fields
    }

    fn derive_variants(&mut self, new: &Members, old: &'a Members, path: &str) -> Members {
        let (variants, removed) = self.derive_members(new, old, path);
        for Member { name, .. } in removed {
            self.differences.push(format!(
                "variant `{name}` of `{path}` is gone: if it was renamed, put \
                 `#[field(was = \"{name}\")]` on the new variant; otherwise use `.migrate(..)`"
            ));
        }
        variants
    }

    /// The new members with their ids, and the old ones that none of them continues.
    fn derive_members<'o>(
        &mut self,
        new: &Members,
        old: &'o Members,
        path: &str,
    ) -> (Members, Vec<&'o Member>) {
        let mut removed: Vec<&Member> = old.list.iter().collect();
        let mut take_named =
            |name: &str| Some(removed.remove(removed.iter().position(|old| old.name == name)?));
        // Renames go first, so that another field can take over the name that one releases.
        let mut sources: Vec<Option<&Member>> = Vec::new();
        for member in &new.list {
            let is_self = |old: &&Member| old.name == member.name || member.was.contains(&old.name);
            let applied =
                |name: &&String| old.list.iter().filter(is_self).any(|old| old.was.contains(name));
            sources.push(
                member.was.iter().filter(|name| !applied(name)).find_map(|name| take_named(name)),
            );
        }
        let mut list = Vec::new();
        for (member, source) in new.list.iter().zip(sources) {
            let source = source.or_else(|| take_named(&member.name));
            let id = source.map_or_else(|| self.allocate_member_id(), |old| old.id);
            let node = self.derive_node(
                member.node,
                source.map(|old| old.node),
                &join_path(path, &member.name),
            );
            let default = member.default.clone().filter(|_| source.is_none());
            list.push(Member { id, node, default, ..member.clone() });
        }
        (Members { list, retired: new.retired.clone() }, removed)
    }

    fn allocate_member_id(&mut self) -> MemberId {
        self.last_member += 1;
        self.last_member
    }
}

/// A list of such values would be all length, which a reader could not tell from corruption.
fn is_zero_sized(shape: &Shape, id: NodeId, depth: usize) -> bool {
    let Node::Struct(fields) = &shape[id] else { return false };
    depth < shape.nodes.len()
        && fields.list.iter().all(|field| is_zero_sized(shape, field.node, depth + 1))
}

fn join_path(path: &str, name: &str) -> String {
    if path.is_empty() { name.into() } else { format!("{path}.{name}") }
}
