//! Decodes the results of a query, which are records or projections, as structs.

use std::borrow::Cow;
use std::sync::Arc;

use super::RecordType;
use super::field_ref::FieldRef;
use super::relation::Relation;
use crate::codec::decode_value::decode_value;
use crate::codec::row::Decoder;
use crate::error::Result;
use crate::metadata::table::Table;
use crate::query_core::logical::Cardinality;
use crate::types::descriptor::Shape;
use crate::types::value::Value;

/// Mirrors the query's [`Projection`](crate::query_core::logical::Projection), with names and types.
#[derive(Clone)]
pub(super) struct RowDecoder {
    pub record_type: RecordType,
    /// The selected fields, or `None` for the whole record.
    pub fields: Option<Vec<FieldRef>>,
    pub inclusions: Vec<Inclusion>,
}

#[derive(Clone)]
pub(super) enum Inclusion {
    Targets(Relation),
    Sources { name: Arc<str>, decoder: RowDecoder },
}

impl RowDecoder {
    pub fn new(record_type: RecordType) -> Self {
        Self { record_type, fields: None, inclusions: Vec::new() }
    }

    pub fn yields_records(&self) -> bool {
        self.fields.is_none() && self.inclusions.is_empty()
    }

    /// How many levels of subqueries it has.
    pub fn get_depth(&self) -> usize {
        let depths = self.inclusions.iter().map(|inclusion| match inclusion {
            Inclusion::Targets(_) => 0,
            Inclusion::Sources { decoder, .. } => 1 + decoder.get_depth(),
        });
        depths.max().unwrap_or(0)
    }

    /// The encoded fields of the result that has this `key` and `value`.
    pub fn get_fields<'a>(
        &self,
        table: &Table,
        key: &[u8],
        value: &'a [u8],
    ) -> Result<Cow<'a, [u8]>> {
        if self.yields_records() { table.fields(key, value) } else { Ok(value.into()) }
    }

    /// Decodes what [`Self::get_fields`] returned.
    pub fn decode_row<'a>(&'a self, key: &[u8], fields: &'a [u8]) -> Result<Value<'a>> {
        Decoder::decode_exact(fields, |input| self.decode_struct(input))
            .map_err(|error| self.record_type.table().add_record_context(key, error))
    }

    fn decode_struct<'a>(&'a self, input: &mut Decoder<'a>) -> Result<Value<'a>> {
        let mut row = match &self.fields {
            None => decode_value(self.record_type.shape(), Shape::ROOT, input)?,
            Some(fields) => {
                let decode_field =
                    |field: &'a FieldRef| Ok((field.name().into(), field.decode_projected(input)?));
                Value::Struct(fields.iter().map(decode_field).collect::<Result<_>>()?)
            }
        };
        if let Value::Struct(fields) = &mut row {
            for inclusion in &self.inclusions {
                fields.push(inclusion.decode(input)?);
            }
        }
        Ok(row)
    }
}

impl Inclusion {
    fn decode<'a>(&'a self, input: &mut Decoder<'a>) -> Result<(Cow<'a, str>, Value<'a>)> {
        Ok(match self {
            Self::Targets(Relation { source, target, cardinality, .. }) => {
                let decode_target =
                    |input: &mut Decoder<'a>| decode_value(target.shape(), Shape::ROOT, input);
                let value = match cardinality {
                    Cardinality::Many => Value::List(input.list(decode_target)?),
                    Cardinality::Optional if !input.take::<bool>()? => Value::None,
                    _ => decode_target(input)?,
                };
                (source.name[..].into(), value)
            }
            Self::Sources { name, decoder } => {
                (name[..].into(), Value::List(input.list(|input| decoder.decode_struct(input))?))
            }
        })
    }
}
