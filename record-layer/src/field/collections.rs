//! Options, pointers and collections as fields.

use std::any::type_name;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque};
use std::hash::{BuildHasher, Hash};
use std::sync::Arc;

use super::Field;
use super::key::{BytesKey, OrderedKey};
use super::shape_builder::ShapeBuilder;
use crate::codec::row::{Decoder, Encoder};
use crate::error::{Result, error};
use crate::types::descriptor::{Domain, ListKind, Node};
use crate::types::scalar::Scalar;

impl<T: Field> Field for Option<T> {
    fn shape(shapes: &mut ShapeBuilder) -> Node {
        Node::Option(shapes.of::<T>())
    }

    #[inline]
    fn encode(&self, out: &mut Encoder) -> Result<()> {
        out.put(self.is_some());
        self.as_ref().map_or(Ok(()), |value| value.encode(out))
    }

    #[inline]
    fn decode(input: &mut Decoder<'_>) -> Result<Self> {
        input.take::<bool>()?.then(|| T::decode(input)).transpose()
    }
}

/// A pointer is stored as what it holds. It counts as a level, since a type can hold itself by it.
macro_rules! pointers {
    ($($pointer:ident),*) => {$(
        impl<T: Field> Field for $pointer<T> {
            fn shape(shapes: &mut ShapeBuilder) -> Node {
                T::shape(shapes)
            }

            fn encode(&self, out: &mut Encoder) -> Result<()> {
                out.nested(|out| T::encode(self, out))
            }

            fn decode(input: &mut Decoder<'_>) -> Result<Self> {
                input.nested(T::decode).map(Self::new)
            }
        }
    )*};
}
pointers!(Box, Arc);

macro_rules! lists {
    ($($list:ty: $encode:expr;)*) => {$(
        impl<T: Field> Field for $list {
            fn shape(shapes: &mut ShapeBuilder) -> Node {
                T::list_shape(shapes)
            }

            fn encode(&self, out: &mut Encoder) -> Result<()> {
                $encode(self, out)
            }

            fn decode(input: &mut Decoder<'_>) -> Result<Self> {
                T::decode_list(input).map(Self::from)
            }
        }
    )*};
}
lists! {
    Vec<T>: T::encode_list;
    Box<[T]>: T::encode_list;
    VecDeque<T>: |items: &Self, out: &mut Encoder| out.list(items.iter(), T::encode);
}

impl<T: Field, const N: usize> Field for [T; N] {
    fn shape(shapes: &mut ShapeBuilder) -> Node {
        match T::list_shape(shapes) {
            Node::List(item, _) => Node::List(item, ListKind::Fixed(N)),
            // Bytes stay one string, so that a hash can be a key.
            _ => shapes.limited(Scalar::Bytes, Domain::Length(N)),
        }
    }

    fn encode(&self, out: &mut Encoder) -> Result<()> {
        T::encode_list(self, out)
    }

    fn decode(input: &mut Decoder<'_>) -> Result<Self> {
        T::decode_list(input)?.try_into().map_err(|items: Vec<T>| {
            let (length, name) = (items.len(), type_name::<Self>());
            error!(SchemaMismatch, "a stored list of {length} items is not a {name}")
        })
    }
}

macro_rules! byte_strings {
    ($([$($generics:tt)*] $bytes:ty),*) => {$(
        key_field!([$($generics)*] $bytes);
        impl<$($generics)*> OrderedKey for $bytes {}
        impl<$($generics)*> BytesKey for $bytes {}
    )*};
}
byte_strings!([] Vec<u8>, [] Box<[u8]>, [const N: usize] [u8; N]);

macro_rules! sets {
    ($([$($generics:tt)*] $set:ty: $write_list:path;)*) => {$(
        impl<$($generics)*> Field for $set {
            fn shape(shapes: &mut ShapeBuilder) -> Node {
                Node::List(shapes.of::<T>(), ListKind::Set)
            }

            fn encode(&self, out: &mut Encoder) -> Result<()> {
                $write_list(out, self.iter(), T::encode)
            }

            fn decode(input: &mut Decoder<'_>) -> Result<Self> {
                collect_distinct(input.list(T::decode)?, Self::len)
            }
        }
    )*};
}
sets! {
    [T: Field + Ord] BTreeSet<T>: Encoder::list;
    [T: Field + Eq + Hash, S: BuildHasher + Default + 'static] HashSet<T, S>: sorted_list;
}

macro_rules! maps {
    ($([$($generics:tt)*] $map:ty: $write_list:path;)*) => {$(
        impl<V: Field, $($generics)*> Field for $map {
            fn shape(shapes: &mut ShapeBuilder) -> Node {
                Node::Map(shapes.of::<K>(), shapes.of::<V>())
            }

            fn encode(&self, out: &mut Encoder) -> Result<()> {
                $write_list(out, self.iter(), |(key, value), out| {
                    key.encode(out)?;
                    value.encode(out)
                })
            }

            fn decode(input: &mut Decoder<'_>) -> Result<Self> {
                collect_distinct(input.list(<(K, V)>::decode)?, Self::len)
            }
        }
    )*};
}
maps! {
    [K: Field + Ord] BTreeMap<K, V>: Encoder::list;
    [K: Field + Eq + Hash, S: BuildHasher + Default + 'static] HashMap<K, V, S>: sorted_list;
}

/// Writes a list in the order of its items' bytes, so that equal hash tables are stored alike.
fn sorted_list<T>(
    out: &mut Encoder,
    items: impl ExactSizeIterator<Item = T>,
    mut write: impl FnMut(T, &mut Encoder) -> Result<()>,
) -> Result<()> {
    let mut places = Vec::with_capacity(items.len());
    out.list(items, |item, out| {
        let start = out.bytes.len();
        write(item, out)?;
        places.push(start..out.bytes.len());
        Ok(())
    })?;
    if let Some(first) = places.first() {
        let mut items: Vec<_> = places.iter().map(|place| &out.bytes[place.clone()]).collect();
        items.sort_unstable();
        let sorted = items.concat();
        out.bytes[first.start..].copy_from_slice(&sorted);
    }
    Ok(())
}

/// Collects a set or a map, unless that would drop an item that compares equal to another.
fn collect_distinct<T, C: FromIterator<T>>(items: Vec<T>, length: fn(&C) -> usize) -> Result<C> {
    let stored = items.len();
    let collection = C::from_iter(items);
    if length(&collection) < stored {
        return Err(error!(SchemaMismatch, "a stored {} has two equal keys", type_name::<C>()));
    }
    Ok(collection)
}
