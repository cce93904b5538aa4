//! CBOR maps with named fields, for metadata that clients of different releases rewrite.

use std::sync::Arc;

use ciborium::Value;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::error::{Result, report_corruption};

/// The fields of a stored map that this release does not know. They are written back unchanged.
#[derive(Clone, Debug, Default)]
pub(crate) struct UnknownFields(Option<Arc<[(Value, Value)]>>);

/// No client modifies unknown fields, so they never distinguish a definition from its update.
impl PartialEq for UnknownFields {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

pub(crate) fn encode_cbor(value: &impl Serialize) -> Vec<u8> {
    let mut bytes = Vec::new();
    ciborium::into_writer(value, &mut bytes).expect("metadata is plain data");
    bytes
}

/// Decodes all of `bytes`.
pub(crate) fn decode_cbor<T: DeserializeOwned>(mut bytes: &[u8]) -> Result<T> {
    let value = ciborium::from_reader(&mut bytes).map_err(report_corruption)?;
    match bytes.len() {
        0 => Ok(value),
        length => {
            Err(report_corruption(format_args!("{length} bytes follow the end of a CBOR value")))
        }
    }
}

/// Reads the fields of a map, and collects those that were not requested.
#[derive(Clone)]
pub(crate) struct MapReader<'a> {
    unread: Vec<&'a (Value, Value)>,
}

impl<'a> MapReader<'a> {
    pub fn new(map: &'a Value) -> Result<Self> {
        let fields = map.as_map().ok_or_else(|| report_corruption("expected a CBOR map"))?;
        Ok(Self { unread: fields.iter().collect() })
    }

    /// The field `name`, without decoding it.
    pub fn take_raw(&mut self, name: &str) -> Option<&'a Value> {
        let position = self.unread.iter().position(|(key, _)| key.as_text() == Some(name))?;
        Some(&self.unread.remove(position).1)
    }

    pub fn take<T: DeserializeOwned>(&mut self, name: &str) -> Result<T> {
        self.take_optional(name)?
            .ok_or_else(|| report_corruption(format_args!("the field {name:?} is missing")))
    }

    pub fn take_optional<T: DeserializeOwned>(&mut self, name: &str) -> Result<Option<T>> {
        let value = self.take_raw(name).map(Value::deserialized).transpose();
        value.map_err(|cause| {
            report_corruption(format_args!("the field {name:?} is invalid: {cause}"))
        })
    }

    /// The items of the array `name`, which has none if it is absent.
    pub fn take_array(&mut self, name: &str) -> Result<&'a [Value]> {
        match self.take_raw(name) {
            None => Ok(&[]),
            Some(Value::Array(items)) => Ok(items),
            Some(_) => Err(report_corruption(format_args!("the field {name:?} is not an array"))),
        }
    }

    pub fn into_unknown_fields(self) -> UnknownFields {
        UnknownFields((!self.unread.is_empty()).then(|| self.unread.into_iter().cloned().collect()))
    }
}

/// Builds a map that [`MapReader`] reads.
#[derive(Default)]
pub(crate) struct MapWriter(Vec<(Value, Value)>);

impl MapWriter {
    pub fn put(self, name: &str, value: &impl Serialize) -> Self {
        self.put_raw(name, Value::serialized(value).expect("metadata is plain data"))
    }

    pub fn put_raw(mut self, name: &str, value: Value) -> Self {
        self.0.push((name.into(), value));
        self
    }

    pub fn put_optional(self, name: &str, value: Option<impl Serialize>) -> Self {
        match value {
            Some(value) => self.put(name, &value),
            None => self,
        }
    }

    /// Adds the array `name`, unless it is empty.
    pub fn put_array(self, name: &str, items: impl IntoIterator<Item = Value>) -> Self {
        match Vec::from_iter(items) {
            items if items.is_empty() => self,
            items => self.put_raw(name, Value::Array(items)),
        }
    }

    pub fn finish(mut self, unknown_fields: &UnknownFields) -> Value {
        self.0.extend_from_slice(unknown_fields.0.as_deref().unwrap_or_default());
        Value::Map(self.0)
    }
}
