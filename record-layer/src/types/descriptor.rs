//! The structure of a type at full depth, which decides what its stored bytes mean.

use std::ops::Index;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::scalar::Scalar;
use crate::error::{Result, report_corruption};

/// A type and all the types inside it. They refer to each other by id, so a type may hold itself.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Shape {
    pub(crate) nodes: Vec<Node>,
    pub(crate) domains: Vec<(NodeId, Domain)>,
    #[serde(skip)]
    pub(crate) stored_encoding: StoredEncoding,
}

/// The bytes that a descriptor was decoded from. A rewrite of the catalog copies them, which
/// preserves the parts that this release does not know. Comparisons ignore them.
#[derive(Clone, Default, Eq)]
pub(crate) struct StoredEncoding(pub Option<Arc<[u8]>>);

impl PartialEq for StoredEncoding {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl std::fmt::Debug for StoredEncoding {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("..")
    }
}

/// The index of a [`Node`] in its [`Shape`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct NodeId(pub(crate) u32);

/// What identifies a field or variant across renaming and reordering. The catalog assigns it.
pub(crate) type MemberId = u32;

/// One type. Newtypes and pointers have none of their own: they are stored as what they hold.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Node {
    /// A scalar.
    Scalar(Scalar),
    /// An optional value.
    Option(NodeId),
    /// A sequence of items.
    List(NodeId, ListKind),
    /// A sequence of keys with their values.
    Map(NodeId, NodeId),
    /// Fields. Those of a tuple are named `0`, `1` and so on.
    Struct(Members),
    /// Variants, each of which is a `Struct`.
    Enum(Members),
}

/// The constraint on a list's items. All kinds are stored alike.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ListKind {
    /// Nothing.
    Any,
    /// No two are equal.
    Set,
    /// There are this many.
    Fixed(usize),
}

/// The values of a scalar that a Rust type can hold, where that is not all of them. It keeps a
/// writer without that type from storing what the type could not read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Domain {
    /// The stored number, or a decimal's digits, from the first to the second inclusive.
    Between(i128, i128),
    /// Any integer but zero.
    NonZero,
    /// Exactly this many bytes.
    Length(usize),
    /// A string that names a time zone.
    TimeZone,
}

/// The fields of a struct or the variants of an enum.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Members {
    /// The members, in stored order.
    pub list: Vec<Member>,
    /// The names of fields that were removed on purpose.
    pub retired: Vec<String>,
}

/// A field or a variant.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Member {
    /// Its name.
    pub name: String,
    /// Its type.
    pub node: NodeId,
    pub(crate) id: MemberId,
    pub(crate) was: Vec<String>,
    /// The encoded value for rows that were written before this field was added.
    pub(crate) default: Option<Vec<u8>>,
}

impl Members {
    #[doc(hidden)]
    pub fn new(list: Vec<Member>, retired: &[&str]) -> Self {
        Self { list, retired: retired.iter().map(|&name| name.into()).collect() }
    }

    pub(crate) fn named(&self, name: &str) -> Option<&Member> {
        self.list.iter().find(|member| member.name == name)
    }

    /// The member with this id, and its position.
    pub(crate) fn find(&self, id: MemberId) -> Option<(usize, &Member)> {
        self.list.iter().enumerate().find(|(_, member)| member.id == id)
    }
}

impl Member {
    #[doc(hidden)]
    pub fn new(name: &str, node: NodeId, was: &[&str]) -> Self {
        let was = was.iter().map(|&name| name.into()).collect();
        Self { name: name.into(), node, id: 0, was, default: None }
    }
}

impl Shape {
    /// The outermost type.
    pub const ROOT: NodeId = NodeId(0);

    pub(crate) fn add(&mut self, node: Node) -> NodeId {
        self.nodes.push(node);
        NodeId(self.nodes.len() as u32 - 1)
    }

    /// Reserves an id for a node whose children may refer back to it.
    pub(crate) fn reserve(&mut self) -> NodeId {
        self.add(Node::Struct(Members::default()))
    }

    pub(crate) fn fill(&mut self, id: NodeId, node: Node) {
        self.nodes[id.0 as usize] = node;
    }

    /// The fields of a record.
    pub fn fields(&self) -> &Members {
        match &self[Self::ROOT] {
            Node::Struct(fields) => fields,
            _ => unreachable!("a record's shape is checked to be a struct"),
        }
    }

    /// What the scalar `id` is limited to.
    pub fn domain(&self, id: NodeId) -> Option<Domain> {
        self.domains.iter().find(|(limited, _)| *limited == id).map(|&(_, domain)| domain)
    }

    pub(crate) fn limit(&mut self, id: NodeId, domain: Option<Domain>) {
        self.domains.extend(domain.map(|domain| (id, domain)));
    }

    /// The type inside any `Option`s.
    pub fn required(&self, mut id: NodeId) -> NodeId {
        // Bounded, because a newtype can be an option of itself.
        for _ in 0..self.nodes.len() {
            let Node::Option(inner) = self[id] else { break };
            id = inner;
        }
        id
    }

    /// Checks what the rest of the code assumes of a record's shape.
    pub(crate) fn check(&self) -> Result<()> {
        let exists = |id: &NodeId| (id.0 as usize) < self.nodes.len();
        let is_complete = self.nodes.iter().all(|node| match node {
            Node::Scalar(_) => true,
            Node::Option(inner) | Node::List(inner, _) => exists(inner),
            Node::Map(key, value) => exists(key) && exists(value),
            Node::Struct(members) | Node::Enum(members) => {
                members.list.iter().all(|member| exists(&member.node))
            }
        });
        match self.nodes.first() {
            Some(Node::Struct(_)) if is_complete => Ok(()),
            _ => Err(report_corruption("a record type's shape is incomplete")),
        }
    }

    /// The type `id` as text, such as `Option<Vec<u32>>`. Structs and enums list only names.
    pub fn describe(&self, id: NodeId) -> String {
        self.describe_within(id, 6)
    }

    fn describe_within(&self, id: NodeId, levels: u32) -> String {
        let inner = |id| levels.checked_sub(1).map_or("..".into(), |n| self.describe_within(id, n));
        let names = |members: &Members| {
            members.list.iter().map(|member| &*member.name).collect::<Vec<_>>().join(", ")
        };
        match self[id] {
            Node::Scalar(scalar) => match self.domain(id) {
                Some(Domain::Length(length)) => format!("[u8; {length}]"),
                Some(Domain::NonZero) => format!("NonZero<{scalar}>"),
                _ => scalar.to_string(),
            },
            Node::Option(value) => format!("Option<{}>", inner(value)),
            Node::List(item, ListKind::Any) => format!("Vec<{}>", inner(item)),
            Node::List(item, ListKind::Set) => format!("Set<{}>", inner(item)),
            Node::List(item, ListKind::Fixed(length)) => format!("[{}; {length}]", inner(item)),
            Node::Map(key, value) => format!("Map<{}, {}>", inner(key), inner(value)),
            Node::Struct(ref fields) => format!("struct {{ {} }}", names(fields)),
            Node::Enum(ref variants) => format!("enum {{ {} }}", names(variants)),
        }
    }
}

impl Index<NodeId> for Shape {
    type Output = Node;

    #[inline]
    fn index(&self, id: NodeId) -> &Node {
        &self.nodes[id.0 as usize]
    }
}
