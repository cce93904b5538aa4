//! A type descriptor in catalog format 2.

use std::collections::BTreeSet;

use ciborium::Value;
use serde::{Deserialize, Serialize};

use crate::codec::tagged::{decode_cbor, encode_cbor};
use crate::error::{Result, report_corruption};
use crate::types::descriptor::{
    ListKind, Member, MemberId, Members, Node, NodeId, Shape, StoredEncoding,
};
use crate::types::scalar::Scalar;

#[derive(Serialize, Deserialize)]
struct StoredDescriptor {
    types: Vec<StoredType>,
}

#[derive(Default, Serialize, Deserialize)]
struct StoredType {
    /// The name of a composite kind, or of a variant of [`Scalar`].
    kind: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    key: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    item: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    length: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    domain: Option<Value>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    members: Vec<StoredMember>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    retired: Vec<String>,
}

#[derive(Serialize, Deserialize)]
struct StoredMember {
    id: MemberId,
    name: String,
    r#type: u32,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    was: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none", with = "serde_bytes")]
    default: Option<Vec<u8>>,
}

pub(super) fn encode_descriptor(shape: &Shape) -> Value {
    if let StoredEncoding(Some(bytes)) = &shape.stored_encoding {
        debug_assert!(
            decode_descriptor(bytes, &mut BTreeSet::new()).is_ok_and(|stored| stored == *shape),
            "a stored descriptor is never modified"
        );
        return Value::Bytes(bytes.to_vec());
    }
    let types = (0..).zip(&shape.nodes).map(|(id, node)| StoredType {
        domain: shape.domain(NodeId(id)).map(|domain| to_value(&domain)),
        ..encode_type(node)
    });
    Value::Bytes(encode_cbor(&StoredDescriptor { types: types.collect() }))
}

fn to_value(value: &impl Serialize) -> Value {
    Value::serialized(value).expect("a descriptor is plain data")
}

fn encode_type(node: &Node) -> StoredType {
    let create_type = |kind: &str, item: Option<&NodeId>| StoredType {
        kind: kind.into(),
        item: item.map(|item| item.0),
        ..StoredType::default()
    };
    let encode_member = |member: &Member| {
        let Member { name, node, id, was, default } = member.clone();
        StoredMember { id, name, r#type: node.0, was, default }
    };
    let encode_members = |kind: &str, members: &Members| StoredType {
        members: members.list.iter().map(encode_member).collect(),
        retired: members.retired.clone(),
        ..create_type(kind, None)
    };
    match node {
        Node::Scalar(scalar) => {
            create_type(to_value(scalar).as_text().expect("a scalar type is a name"), None)
        }
        Node::Option(item) => create_type("Option", Some(item)),
        Node::List(item, ListKind::Any) => create_type("List", Some(item)),
        Node::List(item, ListKind::Set) => create_type("Set", Some(item)),
        Node::List(item, ListKind::Fixed(length)) => {
            StoredType { length: Some(*length), ..create_type("Array", Some(item)) }
        }
        Node::Map(key, item) => StoredType { key: Some(key.0), ..create_type("Map", Some(item)) },
        Node::Struct(fields) => encode_members("Struct", fields),
        Node::Enum(variants) => encode_members("Enum", variants),
    }
}

/// Decodes a descriptor, and adds its unknown types and domains to `missing_features`.
pub(super) fn decode_descriptor(
    bytes: &[u8],
    missing_features: &mut BTreeSet<String>,
) -> Result<Shape> {
    let StoredDescriptor { types } = decode_cbor(bytes)?;
    let mut shape =
        Shape { stored_encoding: StoredEncoding(Some(bytes.into())), ..Shape::default() };
    for mut stored in types {
        let domain = stored.domain.take().and_then(|domain| {
            let decoded = domain.deserialized().ok();
            missing_features
                .extend(decoded.is_none().then(|| format!("domain of {}", stored.kind)));
            decoded
        });
        let id = shape.add(decode_type(stored, missing_features)?);
        shape.limit(id, domain);
    }
    Ok(shape)
}

fn decode_type(stored: StoredType, missing_features: &mut BTreeSet<String>) -> Result<Node> {
    let StoredType { kind, key, item, length, domain: _, members, retired } = stored;
    let report_missing =
        |name| report_corruption(format_args!("a type of kind {kind} has no {name}"));
    let get_item = || item.map(NodeId).ok_or_else(|| report_missing("item"));
    let decode_members = || {
        let list = members.into_iter().map(|StoredMember { id, name, r#type, was, default }| {
            Member { name, node: NodeId(r#type), id, was, default }
        });
        Members { list: list.collect(), retired }
    };
    Ok(match &*kind {
        "Option" => Node::Option(get_item()?),
        "List" => Node::List(get_item()?, ListKind::Any),
        "Set" => Node::List(get_item()?, ListKind::Set),
        "Array" => Node::List(
            get_item()?,
            ListKind::Fixed(length.ok_or_else(|| report_missing("length"))?),
        ),
        "Map" => Node::Map(NodeId(key.ok_or_else(|| report_missing("key"))?), get_item()?),
        "Struct" => Node::Struct(decode_members()),
        "Enum" => Node::Enum(decode_members()),
        name => {
            let input = serde::de::value::StrDeserializer::<serde::de::value::Error>::new(name);
            // Every later type is encoded like `Bytes`, in rows and in keys.
            Node::Scalar(Scalar::deserialize(input).unwrap_or_else(|_| {
                missing_features.insert(format!("type {name}"));
                Scalar::Bytes
            }))
        }
    })
}
