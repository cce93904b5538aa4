//! Finds a column's values in a record's encoded fields.

use serde::{Deserialize, Serialize};

use super::interval_set::IntervalSet;
use crate::codec::key::KeyCodec;
use crate::codec::row::{Decoder, Encoder};
use crate::codec::skip::RecordFields;
use crate::error::{Result, error};
use crate::types::descriptor::{ListKind, Member, MemberId, Node, NodeId, Shape};
use crate::types::scalar::Scalar;
use crate::types::value::Value;
use crate::unicode::case::CaseTransform;

/// One column of an index.
// Catalogs store it. A new option is skipped at its default, and has a required feature.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ColumnSpec<F> {
    /// A field of the record, then fields within it.
    pub path: Vec<F>,
    /// Whether the field is a collection with an entry for each element. One column at most is.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub each: bool,
    /// Whether greater values come first.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub desc: bool,
    /// Whether strings are indexed, and looked up, in lower case.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub lowercase: bool,
    /// Whether strings are indexed, and looked up, in NFKC with full case folding.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub casefold: bool,
}

impl<F> ColumnSpec<F> {
    /// A column with no options.
    pub fn plain(path: Vec<F>) -> Self {
        Self { path, each: false, desc: false, lowercase: false, casefold: false }
    }

    /// Whether different values can have the same element.
    pub(crate) fn is_transformed(&self) -> bool {
        self.get_transform().is_some()
    }

    pub(crate) fn get_transform(&self) -> Option<CaseTransform> {
        let lowercase = self.lowercase.then_some(CaseTransform::Lowercase);
        self.casefold.then_some(CaseTransform::Casefold).or(lowercase)
    }
}

/// A [`ColumnSpec`] compiled against one version of a type.
#[derive(Clone, Debug)]
pub(crate) struct Column {
    /// The path, such as `address.zip`.
    pub name: String,
    pub spec: ColumnSpec<MemberId>,
    /// The position of the record's field where the path starts.
    pub field: usize,
    pub codec: KeyCodec,
    /// From the start of the field to the value, or to the collection for `each`.
    route: Vec<RouteStep>,
    /// How many steps of the route lead to the last field, before any options of its own.
    steps_to_field: usize,
    /// The type of the last field, and that of the column's values.
    field_type: NodeId,
    value_type: NodeId,
    /// For `each`, from the start of an element to its value.
    element_route: Option<Vec<RouteStep>>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum RouteStep {
    /// Enter an option. `None` anywhere on the way makes the column `None`.
    Unwrap,
    Skip(NodeId),
}

impl Column {
    /// A column of a key or an index.
    pub fn new(shape: &Shape, spec: &ColumnSpec<MemberId>) -> Result<Self> {
        let column = Self::for_any_type(shape, spec.clone())?;
        let is_unit = |variant: &Member| matches!(&shape[variant.node], Node::Struct(fields) if fields.list.is_empty());
        match &shape[column.value_type] {
            Node::Enum(variants) if variants.list.iter().all(is_unit) => Ok(column),
            _ if column.codec.scalar().is_some() => Ok(column),
            _ => Err(error!(
                SchemaMismatch,
                "`{}` is {}, which cannot be a column",
                column.name,
                shape.describe(column.value_type)
            )),
        }
    }

    /// A column of a query, which can test any field for `None` and yield it.
    pub fn for_any_type(shape: &Shape, spec: ColumnSpec<MemberId>) -> Result<Self> {
        let (mut node, mut field, mut last_field) = (Shape::ROOT, None, (0, Shape::ROOT));
        let (mut route, mut names) = (Vec::new(), Vec::new());
        for &id in &spec.path {
            let found = match &shape[node] {
                Node::Struct(fields) => {
                    fields.find(id).map(|(position, member)| (&fields.list[..position], member))
                }
                _ => None,
            };
            let (earlier, member) =
                found.ok_or_else(|| error!(SchemaMismatch, "a field that it needs is gone"))?;
            match field {
                None => field = Some(earlier.len()),
                Some(_) => route.extend(earlier.iter().map(|member| RouteStep::Skip(member.node))),
            }
            names.push(&member.name[..]);
            last_field = (route.len(), member.node);
            node = unwrap(shape, member.node, &mut route);
        }
        let name = names.join(".");
        let mut element_route = spec.each.then(Vec::new);
        let codec = match (&shape[node], &mut element_route) {
            (_, None) => Some(KeyCodec::new(shape, node)),
            (Node::Scalar(Scalar::Bytes), Some(_)) => Some(KeyCodec::of(Scalar::U8)),
            (Node::List(item, _), Some(route)) => {
                node = unwrap(shape, *item, route);
                Some(KeyCodec::new(shape, node))
            }
            _ => None,
        };
        let (mut codec, field) = codec.zip(field).ok_or_else(|| {
            error!(SchemaMismatch, "`{name}` is {}, which cannot be a column", shape.describe(node))
        })?;
        codec.optional = element_route.as_ref().unwrap_or(&route).contains(&RouteStep::Unwrap);
        (codec.desc, codec.transform) = (spec.desc, spec.get_transform());
        let (steps_to_field, field_type) = last_field;
        Ok(Self {
            name,
            spec,
            field,
            codec,
            route,
            steps_to_field,
            field_type,
            value_type: node,
            element_route,
        })
    }

    /// Whether `other` has the same value for every record, in whichever direction.
    #[inline]
    pub fn has_same_values(&self, other: &Self) -> bool {
        self.spec.path == other.spec.path
            && self.spec.each == other.spec.each
            && self.codec.transform == other.codec.transform
    }

    /// Whether the field's encoding can be made from the column's element.
    pub fn is_restorable_from_element(&self) -> bool {
        self.codec.is_lossless()
            && self.route.iter().filter(|&&step| step == RouteStep::Unwrap).count() <= 1
    }

    pub fn is_each(&self) -> bool {
        self.element_route.is_some()
    }

    /// The value of a column that is not `each`.
    #[inline]
    pub fn value<'a>(&self, record: &RecordFields<'a>) -> Result<Option<Value<'a>>> {
        self.read_value(record.shape, record.spans[self.field])
    }

    /// Likewise, from bytes that start with the record's field where the path starts.
    #[inline]
    pub fn read_value<'a>(&self, shape: &Shape, field: &'a [u8]) -> Result<Option<Value<'a>>> {
        self.read(&self.route, shape, &mut Decoder::new(field))
    }

    /// The type of a column that [`Self::read_integer`] can read.
    pub fn get_integer_type(&self) -> Option<Scalar> {
        self.codec.scalar().filter(|scalar| scalar.is_integer() && !self.is_each())
    }

    /// Like [`Self::read_value`], for a column of the integer type `scalar`.
    #[inline(always)]
    pub fn read_integer(
        &self,
        scalar: Scalar,
        shape: &Shape,
        field: &[u8],
    ) -> Result<Option<i128>> {
        let mut input = Decoder::new(field);
        match self.route.is_empty() || follow(&self.route, shape, &mut input)? {
            true => scalar.read_integer(&mut input).map(Some),
            false => Ok(None),
        }
    }

    /// The bytes of the last field of the path, unless an option on the way is `None`.
    #[inline]
    pub fn read_span<'a>(&self, shape: &Shape, field: &'a [u8]) -> Result<Option<&'a [u8]>> {
        let mut input = Decoder::new(field);
        follow(&self.route[..self.steps_to_field], shape, &mut input)?
            .then(|| shape.take(self.field_type, &mut input))
            .transpose()
    }

    /// Whether the value, or any element's, is among `values`.
    #[inline]
    pub fn is_in(
        &self,
        shape: &Shape,
        field: &[u8],
        values: &IntervalSet,
        scratch: &mut Vec<u8>,
    ) -> Result<bool> {
        let mut is_found = false;
        self.for_each_value(shape, field, |value| {
            scratch.clear();
            self.codec.pack(value, scratch);
            is_found |= values.contains(scratch);
            Ok(())
        })?;
        Ok(is_found)
    }

    /// Calls `visit` with the value, or with each element's.
    #[inline]
    pub fn for_each_value(
        &self,
        shape: &Shape,
        field: &[u8],
        mut visit: impl FnMut(Option<Value<'_>>) -> Result<()>,
    ) -> Result<()> {
        let Some(element_route) = &self.element_route else {
            return visit(self.read_value(shape, field)?);
        };
        let mut input = Decoder::new(field);
        if follow(&self.route, shape, &mut input)? {
            for _ in 0..input.take_length()? {
                visit(self.read(element_route, shape, &mut input)?)?;
            }
        }
        Ok(())
    }

    /// Whether the type of this column's list or string allows any length.
    pub fn is_resizable(&self, shape: &Shape) -> bool {
        let node = shape.required(self.field_type);
        shape.domain(node).is_none() && !matches!(shape[node], Node::List(_, ListKind::Fixed(_)))
    }

    /// The encoded field without the last `1 / divisor` of this column's list or string, which must
    /// not be empty. With `is_text`, a long last string of a list is shortened instead of removed.
    pub fn truncate_field(
        &self,
        record: &RecordFields<'_>,
        divisor: usize,
        is_text: bool,
    ) -> Result<Vec<u8>> {
        const MIN_SHORTENED_BYTES: usize = 256;
        let (field, shape) = (record.spans[self.field], record.shape);
        let get_offset = |input: &Decoder<'_>| field.len() - input.rest.len();
        let (mut input, mut out) = (Decoder::new(field), Encoder::default());
        follow(&self.route, shape, &mut input)?;
        let start = get_offset(&input);
        if let Some(route) = &self.element_route {
            let length = input.take_length()?;
            let (kept_count, first) = (length - length.div_ceil(divisor), get_offset(&input));
            (0..kept_count).try_for_each(|_| self.read(route, shape, &mut input).map(drop))?;
            let kept_end = get_offset(&input);
            (kept_count..length).try_for_each(|_| self.read(route, shape, &mut input).map(drop))?;
            let removed_bytes = get_offset(&input) - kept_end;
            if !is_text || kept_count + 1 < length || removed_bytes < MIN_SHORTENED_BYTES {
                out.put(kept_count as u64);
                return Ok(
                    [&field[..start], &out.bytes, &field[first..kept_end], input.rest].concat()
                );
            }
            input = Decoder::new(&field[kept_end..]);
            follow(route, shape, &mut input)?;
        }
        let (start, text) = (get_offset(&input), input.take_str()?);
        let end = text.floor_char_boundary(text.len() - text.len().div_ceil(divisor));
        out.put_bytes(&text.as_bytes()[..end]);
        Ok([&field[..start], &out.bytes, input.rest].concat())
    }

    #[inline]
    fn read<'a>(
        &self,
        route: &[RouteStep],
        shape: &Shape,
        input: &mut Decoder<'a>,
    ) -> Result<Option<Value<'a>>> {
        follow(route, shape, input)?.then(|| self.codec.read(input)).transpose()
    }
}

/// Whether there is a value at the end of `route`.
#[inline]
fn follow(route: &[RouteStep], shape: &Shape, input: &mut Decoder<'_>) -> Result<bool> {
    for &step in route {
        match step {
            RouteStep::Unwrap if input.take()? => {}
            RouteStep::Unwrap => return Ok(false),
            RouteStep::Skip(node) => shape.skip(node, input)?,
        }
    }
    Ok(true)
}

/// The type inside any options around `node`, with the steps into them added to `route`.
fn unwrap(shape: &Shape, mut node: NodeId, route: &mut Vec<RouteStep>) -> NodeId {
    let inside = shape.required(node);
    while node != inside
        && let Node::Option(inner) = shape[node]
    {
        route.push(RouteStep::Unwrap);
        node = inner;
    }
    inside
}
