//! Skipping encoded values by their type, and splitting a record into its fields.

use smallvec::SmallVec;

use super::row::{Decoder, MAX_SINGLE_BYTE_INTEGER, U16_MARKER, U32_MARKER, U64_MARKER};
use crate::error::{Result, report_corruption};
use crate::types::descriptor::{Node, NodeId, Shape};
use crate::types::scalar::Scalar;

impl Shape {
    /// Skips one value of type `id`.
    #[inline]
    pub(crate) fn skip(&self, id: NodeId, input: &mut Decoder<'_>) -> Result<()> {
        match &self[id] {
            Node::Scalar(scalar) => scalar.skip(input),
            node => input.nested(|input| self.skip_children(node, input)),
        }
    }

    fn skip_children(&self, node: &Node, input: &mut Decoder<'_>) -> Result<()> {
        match node {
            Node::Scalar(scalar) => scalar.skip(input),
            Node::Option(inner) if input.take()? => self.skip(*inner, input),
            Node::Option(_) => Ok(()),
            Node::List(item, _) => {
                (0..input.take_length()?).try_for_each(|_| self.skip(*item, input))
            }
            Node::Map(key, value) => (0..input.take_length()?).try_for_each(|_| {
                self.skip(*key, input)?;
                self.skip(*value, input)
            }),
            Node::Struct(fields) => {
                fields.list.iter().try_for_each(|field| self.skip(field.node, input))
            }
            Node::Enum(variants) => {
                let position = input.variant(variants.list.len())?;
                self.skip(variants.list[position].node, input)
            }
        }
    }

    /// The bytes of one value of type `id`.
    #[inline]
    pub(crate) fn take<'a>(&self, id: NodeId, input: &mut Decoder<'a>) -> Result<&'a [u8]> {
        input.span(|input| self.skip(id, input))
    }
}

/// Passes over one field, mostly with a single table lookup.
#[derive(Clone, Copy)]
pub(crate) struct FieldSkipper {
    /// The length of a value by its first byte, or zero if that does not tell.
    lengths: &'static [u8; 256],
    node: NodeId,
}

/// A table of `FieldSkipper::lengths`.
macro_rules! tabulate_lengths {
    ($($first_byte:pat => $length:expr),*) => {
        &const {
            let (mut lengths, mut byte) = ([0; 256], 0);
            while byte < lengths.len() {
                lengths[byte] = match byte as u8 { $($first_byte => $length,)* };
                byte += 1;
            }
            lengths
        }
    };
}

impl FieldSkipper {
    pub fn new(shape: &Shape, node: NodeId) -> Self {
        let lengths = match shape[node] {
            Node::Scalar(Scalar::Bool | Scalar::U8 | Scalar::I8) => &[1; 256],
            Node::Scalar(Scalar::F32) => &[4; 256],
            Node::Scalar(Scalar::F64) => &[8; 256],
            Node::Scalar(Scalar::Uuid | Scalar::Stamp) => &[16; 256],
            Node::Scalar(scalar) if scalar.is_integer() => tabulate_lengths!(
                0..=MAX_SINGLE_BYTE_INTEGER => 1, U16_MARKER => 3, U32_MARKER => 5, U64_MARKER => 9, _ => 0
            ),
            Node::Scalar(Scalar::String | Scalar::Bytes) => {
                tabulate_lengths!(length @ 0..=MAX_SINGLE_BYTE_INTEGER => length + 1, _ => 0)
            }
            // `None`, and an empty collection.
            Node::Option(_) | Node::List(..) | Node::Map(..) => tabulate_lengths!(0 => 1, _ => 0),
            _ => &[0; 256],
        };
        Self { lengths, node }
    }

    /// The end of the field that starts at `offset` in `fields`. That of a truncated one may lie
    /// beyond them.
    #[inline(always)]
    pub fn find_end(self, shape: &Shape, fields: &[u8], offset: usize) -> Result<usize> {
        match fields.get(offset).map_or(0, |&byte| self.lengths[usize::from(byte)]) {
            0 => self.find_end_by_type(shape, fields, offset),
            length => Ok(offset + usize::from(length)),
        }
    }

    #[inline(never)]
    fn find_end_by_type(self, shape: &Shape, fields: &[u8], offset: usize) -> Result<usize> {
        let mut input = Decoder::new(get_rest(fields, offset)?);
        shape.skip(self.node, &mut input).map(|()| fields.len() - input.rest.len())
    }
}

/// The fields from `offset` on, which is the end of the field before.
#[inline(always)]
pub(crate) fn get_rest(fields: &[u8], offset: usize) -> Result<&[u8]> {
    fields.get(offset..).ok_or_else(|| report_corruption("a field ends beyond its record"))
}

/// The encoded fields of one record, each on its own.
pub(crate) struct RecordFields<'a> {
    pub shape: &'a Shape,
    pub spans: SmallVec<&'a [u8], 12>,
}

impl<'a> RecordFields<'a> {
    #[inline]
    pub fn split(shape: &'a Shape, mut input: Decoder<'a>) -> Result<Self> {
        let mut spans = SmallVec::new();
        for field in &shape.fields().list {
            spans.push(shape.take(field.node, &mut input)?);
        }
        Ok(Self { shape, spans })
    }
}
