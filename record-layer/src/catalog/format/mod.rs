//! The stored forms of the catalog. `docs/storage-format.md` specifies them.

mod descriptor;
mod version_1;
pub(super) mod version_2;

use super::definition::Catalog;
use super::index_spec::IndexSpec;
use crate::codec::row::serialize;
use crate::codec::tagged::encode_cbor;
use crate::error::{Result, error, report_corruption};
use crate::types::descriptor::MemberId;

/// The first byte of a catalog. It also stands for the formats of all other data in the store.
const CURRENT_FORMAT: u8 = 2;

impl Catalog {
    pub(super) fn encode(&self) -> Vec<u8> {
        [&[CURRENT_FORMAT], &*version_2::encode_catalog(self)].concat()
    }

    pub(super) fn decode(bytes: &[u8]) -> Result<Self> {
        let catalog = match bytes {
            [1, body @ ..] => version_1::decode_catalog(body)?,
            [CURRENT_FORMAT, body @ ..] => version_2::decode_catalog(body)?,
            [format, ..] if *format > CURRENT_FORMAT => {
                return Err(error!(
                    NewerFormat,
                    "format {format} is from a later release; this one reads up to {CURRENT_FORMAT}"
                ));
            }
            _ => return Err(report_corruption("the format byte is missing")),
        };
        catalog.validate_decoded().map(|()| catalog)
    }

    /// Checks the invariants that other code assumes of descriptors and ids.
    fn validate_decoded(&self) -> Result<()> {
        for table in &self.tables {
            if table.versions.is_empty() {
                return Err(report_corruption(format_args!(
                    "record type {} has no version",
                    table.name
                )));
            }
            let migrated = table.migrated_versions.iter().map(|version| &version.shape);
            table.versions.iter().chain(migrated).try_for_each(|shape| shape.check())?;
        }
        let counters = self.tables.iter().map(|table| table.last_member);
        if let Some(counter) = counters.chain([self.last_id]).find(|&last| last > u32::MAX / 2) {
            return Err(report_corruption(format_args!(
                "the id counter {counter} is out of range"
            )));
        }
        let index_ids = self.tables.iter().flat_map(|table| &table.indexes).map(|index| index.id);
        let mut ids = Vec::from_iter(index_ids.chain(self.tables.iter().map(|table| table.id)));
        ids.sort_unstable();
        let mut previous_id = 0;
        for id in ids {
            if id == previous_id || id > self.last_id {
                return Err(report_corruption(format_args!(
                    "the id {id} is duplicated or unallocated"
                )));
            }
            previous_id = id;
        }
        Ok(())
    }
}

/// The bytes that stand for an index, or with `None` for the primary key, in the fingerprints of
/// cursors and jobs. Those outlive an upgrade, so a definition of format 1 keeps that encoding.
pub(crate) fn encode_index_identity(spec: Option<&IndexSpec<MemberId>>) -> Vec<u8> {
    match spec {
        Some(spec) if !spec.list_required_features().is_empty() => encode_cbor(spec),
        _ => serialize(&spec.map(version_1::StoredIndexSpec::from)),
    }
}
