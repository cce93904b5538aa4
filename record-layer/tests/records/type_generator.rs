//! Record types made at run time: random type descriptors, random changes to them, and values that fit them.

use std::cell::RefCell;
use std::collections::BTreeMap;

use fastrand::Rng;
use record_layer::__private::{Declaration, index_spec};
use record_layer::schema::{IndexKind, ListKind, Member, Members, Node, NodeId, ShapeBuilder};
use record_layer::{Decoder, Encoder, Field, Record, Result};

use crate::support::choose_one;

#[derive(Clone, Debug)]
pub enum Type {
    /// An unsigned integer of this many bits.
    Number(u32),
    Text,
    Option(Box<Type>),
    List(Box<Type>),
    /// A map from `u8`.
    Map(Box<Type>),
    /// The fields, and the names of retired ones.
    Struct(Vec<Part>, Vec<String>),
    Enum(Vec<Part>),
}

/// A field or a variant.
#[derive(Clone, Debug)]
pub struct Part {
    /// What it is known by in values, whatever its name.
    pub id: u32,
    name: String,
    was: Vec<String>,
    pub ty: Type,
    /// The version that added it to stored records, and their value for it.
    pub added: Option<(usize, Value)>,
}

/// A value of any type. `Some(x)` is just `x`.
#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    None,
    Number(u64),
    Text(String),
    /// A list by position, or a map.
    Items(BTreeMap<u32, Value>),
    Struct(BTreeMap<u32, Value>),
    Variant(u32, Box<Value>),
}

/// The id of the key field.
pub const KEY: u32 = 0;

impl Part {
    fn new(name: Option<&str>, ty: Type, rng: &mut Rng) -> Self {
        let id = if name == Some("key") { KEY } else { rng.u32(1..) };
        let name = name.map_or(format!("f{id}"), Into::into);
        Self { id, name, was: Vec::new(), ty, added: None }
    }

    fn variant(depth: u32, rng: &mut Rng) -> Self {
        Self::new(None, Type::fields(rng.usize(..3), depth, rng), rng)
    }

    /// The fields that the key and the index name keep their names.
    fn is_named(&self) -> bool {
        !self.name.starts_with('f')
    }
}

impl Type {
    pub fn record(rng: &mut Rng) -> Self {
        let fields = [
            (Some("key"), Self::Number(8)),
            (None, Self::generate(3, rng)),
            (Some("covered"), Self::generate(2, rng)),
            (Some("indexed"), Self::Number(8)),
        ];
        Self::Struct(fields.map(|(name, ty)| Part::new(name, ty, rng)).into(), Vec::new())
    }

    fn generate(depth: u32, rng: &mut Rng) -> Self {
        match if depth == 0 { rng.u8(..2) } else { rng.u8(..8) } {
            0 => Self::Number(choose_one(rng, &[8, 16])),
            1 => Self::Text,
            2 => Self::generate(depth - 1, rng).optional(),
            3 => Self::List(Self::fields(2, depth - 1, rng).into()),
            4 => Self::Map(Self::generate(depth - 1, rng).into()),
            5 => Self::Enum(vec![Part::variant(depth - 1, rng), Part::variant(depth - 1, rng)]),
            _ => Self::fields(2, depth - 1, rng),
        }
    }

    fn fields(count: usize, depth: u32, rng: &mut Rng) -> Self {
        let fields = (0..count).map(|_| Part::new(None, Self::generate(depth, rng), rng));
        Self::Struct(fields.collect(), Vec::new())
    }

    fn optional(self) -> Self {
        if matches!(self, Self::Option(_)) { self } else { Self::Option(self.into()) }
    }

    /// Makes changes that need no migration, each with a small chance, at every depth.
    pub fn change(&mut self, version: usize, rng: &mut Rng) {
        let now_and_then = |rng: &mut Rng| rng.u8(..7) == 0;
        let parts = match self {
            Self::Number(bits) if *bits < 64 && now_and_then(rng) => return *bits *= 2,
            Self::Number(_) | Self::Text => return,
            Self::Option(inner) | Self::List(inner) | Self::Map(inner) => {
                return inner.change(version, rng);
            }
            Self::Struct(parts, _) | Self::Enum(parts) => parts,
        };
        for part in parts.iter_mut().filter(|part| part.id != KEY) {
            part.ty.change(version, rng);
        }
        if now_and_then(rng) {
            rng.shuffle(parts);
        }
        for part in parts.iter_mut().filter(|part| !part.is_named()) {
            if now_and_then(rng) {
                part.was.push(std::mem::replace(&mut part.name, format!("f{}", rng.u32(..))));
            } else if now_and_then(rng) {
                part.was.clear();
            }
        }
        match self {
            Self::Enum(variants) if rng.u8(..3) == 0 => variants.push(Part::variant(1, rng)),
            Self::Struct(fields, retired) => {
                for field in fields.iter_mut().filter(|field| field.id != KEY) {
                    if rng.u8(..15) == 0 {
                        field.ty = field.ty.clone().optional();
                    }
                }
                let is_spare = |field: &Part| !field.is_named() && field.was.is_empty();
                if fields.len() > 1 && is_spare(&fields[0]) && now_and_then(rng) {
                    retired.push(fields.remove(0).name);
                }
                if rng.u8(..4) == 0 {
                    let ty = Self::generate(1, rng);
                    let ty = if rng.bool() { ty.optional() } else { ty };
                    let added = Some((version, ty.value(rng)));
                    fields.insert(
                        rng.usize(..=fields.len()),
                        Part { added, ..Part::new(None, ty, rng) },
                    );
                }
            }
            _ => {}
        }
    }

    /// The type without its attributes.
    pub fn outline(&self) -> String {
        match self {
            Self::Struct(parts, _) | Self::Enum(parts) => {
                parts.iter().map(|part| format!("{}({})", part.name, part.ty.outline())).collect()
            }
            Self::Option(inner) => format!("{}?", inner.outline()),
            Self::List(inner) | Self::Map(inner) => inner.outline(),
            scalar => format!("{scalar:?}"),
        }
    }

    pub fn value(&self, rng: &mut Rng) -> Value {
        match self {
            Self::Number(bits) if rng.u8(..6) == 0 => Value::Number(rng.u64(..) >> (64 - bits)),
            Self::Number(_) => Value::Number(rng.u64(..2)),
            Self::Text => Value::Text(choose_one(rng, &["", "text"]).into()),
            Self::Option(_) if rng.u8(..4) == 0 => Value::None,
            Self::Option(inner) => inner.value(rng),
            Self::List(item) | Self::Map(item) => {
                Value::Items((0..rng.u32(..4)).map(|place| (place, item.value(rng))).collect())
            }
            Self::Struct(fields, _) => {
                Value::Struct(fields.iter().map(|field| (field.id, field.ty.value(rng))).collect())
            }
            Self::Enum(variants) => {
                let variant = rng.choice(variants).unwrap();
                Value::Variant(variant.id, variant.ty.value(rng).into())
            }
        }
    }

    /// Changes `value` in one place.
    pub fn edit(&self, value: &mut Value, rng: &mut Rng) {
        match (self, value) {
            (Self::Option(inner), value) if *value != Value::None => match rng.u8(..5) {
                0 => *value = Value::None,
                _ => inner.edit(value, rng),
            },
            (Self::List(item) | Self::Map(item), Value::Items(items)) => {
                rng.choice(items.values_mut()).into_iter().for_each(|value| item.edit(value, rng));
            }
            (Self::Struct(fields, _), Value::Struct(values)) => {
                if let Some(field) = rng.choice(fields).filter(|field| field.id != KEY) {
                    field.ty.edit(values.get_mut(&field.id).unwrap(), rng);
                }
            }
            (Self::Enum(variants), Value::Variant(id, fields)) => {
                match rng.choice(variants).unwrap() {
                    same if same.id == *id => same.ty.edit(fields, rng),
                    other => (*id, **fields) = (other.id, other.ty.value(rng)),
                }
            }
            (_, value) => *value = self.value(rng),
        }
    }

    fn node(&self, shapes: &mut ShapeBuilder) -> Node {
        let mut members = |parts: &[Part], retired: &[String]| {
            let member = |part: &Part| {
                let member =
                    Member::new(&part.name, part.ty.add(shapes), &to_str_slices(&part.was));
                match &part.added {
                    // Only the version that adds a field says what the default is.
                    Some((version, default)) if *version == DESCRIBED.get() => {
                        shapes.with_default(member, |out| part.ty.encode(default, out))
                    }
                    _ => member,
                }
            };
            Members::new(parts.iter().map(member).collect(), &to_str_slices(retired))
        };
        match self {
            Self::Number(8) => u8::shape(shapes),
            Self::Number(16) => u16::shape(shapes),
            Self::Number(32) => u32::shape(shapes),
            Self::Number(_) => u64::shape(shapes),
            Self::Text => String::shape(shapes),
            Self::Option(inner) => Node::Option(inner.add(shapes)),
            Self::List(item) => Node::List(item.add(shapes), ListKind::Any),
            Self::Map(value) => Node::Map(shapes.of::<u8>(), value.add(shapes)),
            Self::Struct(fields, retired) => Node::Struct(members(fields, retired)),
            Self::Enum(variants) => Node::Enum(members(variants, &[])),
        }
    }

    fn add(&self, shapes: &mut ShapeBuilder) -> NodeId {
        let node = self.node(shapes);
        shapes.add(node)
    }

    fn encode(&self, value: &Value, out: &mut Encoder) -> Result<()> {
        match (self, value) {
            (Self::Option(_), Value::None) => false.encode(out),
            (Self::Option(inner), _) => true.encode(out).and_then(|()| inner.encode(value, out)),
            (Self::Number(8), &Value::Number(number)) => (number as u8).encode(out),
            (_, Value::Number(number)) => number.encode(out),
            (_, Value::Text(text)) => text.encode(out),
            (Self::List(item) | Self::Map(item), Value::Items(items)) => {
                (items.len() as u64).encode(out)?;
                items.iter().try_for_each(|(&key, value)| {
                    if let Self::Map(_) = self {
                        (key as u8).encode(out)?;
                    }
                    item.encode(value, out)
                })
            }
            (Self::Struct(fields, _), Value::Struct(values)) => {
                fields.iter().try_for_each(|field| field.ty.encode(&values[&field.id], out))
            }
            (Self::Enum(variants), Value::Variant(id, fields)) => {
                let position = variants.iter().position(|variant| variant.id == *id).unwrap();
                out.variant(position as u32);
                variants[position].ty.encode(fields, out)
            }
            _ => panic!("{value:?} is no {self:?}"),
        }
    }

    fn decode(&self, input: &mut Decoder<'_>) -> Result<Value> {
        Ok(match self {
            Self::Number(8) => Value::Number(u8::decode(input)?.into()),
            Self::Number(_) => Value::Number(u64::decode(input)?),
            Self::Text => Value::Text(String::decode(input)?),
            Self::Option(inner) if bool::decode(input)? => inner.decode(input)?,
            Self::Option(_) => Value::None,
            Self::List(item) | Self::Map(item) => {
                let items = (0..u32::decode(input)?).map(|place| match self {
                    Self::Map(_) => Ok((u8::decode(input)?.into(), item.decode(input)?)),
                    _ => Ok((place, item.decode(input)?)),
                });
                Value::Items(items.collect::<Result<_>>()?)
            }
            Self::Struct(fields, _) => {
                let values = fields.iter().map(|field| Ok((field.id, field.ty.decode(input)?)));
                Value::Struct(values.collect::<Result<_>>()?)
            }
            Self::Enum(variants) => {
                let variant = &variants[input.variant(variants.len())?];
                Value::Variant(variant.id, variant.ty.decode(input)?.into())
            }
        })
    }
}

fn to_str_slices(names: &[String]) -> Vec<&str> {
    names.iter().map(String::as_str).collect()
}

thread_local! {
    /// The shape of each [`Version`].
    pub static VERSIONS: RefCell<Vec<Type>> = const { RefCell::new(Vec::new()) };
    /// The version whose shape is being described.
    static DESCRIBED: std::cell::Cell<usize> = const { std::cell::Cell::new(0) };
}

/// The record type of the client that has shape `N` of [`VERSIONS`].
pub struct Version<const N: usize>(pub Value);

impl<const N: usize> Field for Version<N> {
    fn shape(shapes: &mut ShapeBuilder) -> Node {
        DESCRIBED.set(N);
        VERSIONS.with_borrow(|versions| versions[N].node(shapes))
    }

    fn encode(&self, out: &mut Encoder) -> Result<()> {
        VERSIONS.with_borrow(|versions| versions[N].encode(&self.0, out))
    }

    fn decode(input: &mut Decoder<'_>) -> Result<Self> {
        VERSIONS.with_borrow(|versions| versions[N].decode(input)).map(Self)
    }
}

impl<const N: usize> Record for Version<N> {
    type Key = u8;
    type KeyColumns = (u8, ());
    const NAME: &'static str = "Row";

    fn primary_key(&self) -> Self::Key {
        unreachable!("the type is only opened")
    }

    fn declaration() -> &'static Result<Declaration> {
        let index = index_spec(IndexKind::Value, &[(&["indexed"], [false; 4])], &[], &["covered"]);
        // The first client has to maintain an index that it has never heard of.
        let indexes = Vec::from_iter((N > 0).then_some(("by_indexed", index)));
        Box::leak(Box::new(Declaration::new::<Self>(&["key"], indexes)))
    }
}
