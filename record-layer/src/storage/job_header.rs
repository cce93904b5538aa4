//! The header of a job: five positional fields, then any others in a CBOR map.

use crate::codec::row::{Decoder, Encoder};
use crate::codec::tagged::{MapReader, MapWriter, UnknownFields, decode_cbor, encode_cbor};
use crate::error::Result;
use crate::keyspace::Id;

#[derive(Clone, Debug, Default)]
pub(crate) struct JobHeader {
    /// The query as text, and a hash of its plan. A rename changes one, and a migration the other.
    pub description: String,
    pub fingerprint: u64,
    /// The records that no partition accounts for: all of them, once the job has finished.
    pub processed: u64,
    pub finished: bool,
    pub failure: Option<String>,
    /// The table that a named job scans. Format 1 did not store it.
    pub table_id: Option<Id>,
    pub unknown_fields: UnknownFields,
}

impl JobHeader {
    pub fn encode(&self) -> Vec<u8> {
        let mut out = Encoder::default();
        out.put_bytes(self.description.as_bytes());
        out.put((self.fingerprint, self.processed, self.finished, self.failure.is_some()));
        if let Some(failure) = &self.failure {
            out.put_bytes(failure.as_bytes());
        }
        let map = MapWriter::default().put_optional("table", self.table_id);
        out.put_raw(&encode_cbor(&map.finish(&self.unknown_fields)));
        out.bytes
    }

    pub fn decode(bytes: &[u8]) -> Result<Self> {
        let mut input = Decoder::new(bytes);
        let description = input.take_str()?.into();
        let (fingerprint, processed, finished, has_failure): (_, _, _, bool) = input.take()?;
        let failure = has_failure.then(|| input.take_str()).transpose()?.map(String::from);
        let header =
            Self { description, fingerprint, processed, finished, failure, ..Self::default() };
        if input.rest.is_empty() {
            return Ok(header);
        }
        let stored = decode_cbor(input.rest)?;
        let mut map = MapReader::new(&stored)?;
        let table_id = map.take_optional("table")?;
        Ok(Self { table_id, unknown_fields: map.into_unknown_fields(), ..header })
    }

    /// Whether this named job scans the table with the given id and name.
    pub fn scans_table(&self, id: Id, name: &str) -> bool {
        if let Some(table_id) = self.table_id {
            return table_id == id;
        }
        // In format 1 the description starts with `Type::index`, after any opening parentheses.
        let prefix = format!("{}::", name.trim_start_matches('('));
        self.description.trim_start_matches('(').starts_with(&prefix)
    }
}
