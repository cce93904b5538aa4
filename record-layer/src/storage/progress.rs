//! A job's position, which commits with each batch's work.
//!
//! A job is a header and partitions, each under its own key so that workers do not conflict. A
//! partition holds the key range that remains to be processed.

use kv_core::{Mutations, Op};
use serde::{Deserialize, Serialize};

use super::job_header::JobHeader;
use super::key_range::KeyRange;
use crate::codec::row::{deserialize, serialize};
use crate::error::Result;
use crate::keyspace;
use crate::keyspace::{Id, StoreSubspace};

#[derive(Clone, Debug)]
pub(crate) enum JobId {
    Named(String),
    /// The job that fills an index, or the shadow table of a migrating table.
    Backfill(Id),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Partition {
    /// Random, and so different if the job is forgotten and begun again.
    pub incarnation: u64,
    pub remaining: Option<KeyRange>,
    pub processed: u64,
}

#[derive(Clone, Debug)]
pub(crate) struct JobState {
    pub header: JobHeader,
    pub partitions: Vec<Partition>,
}

/// A named job, an index build or a migration, as the store has it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct JobStatus {
    /// A job's name, or what is being done, such as `build User::by_age`.
    pub name: String,
    /// The query that the job scans.
    pub query: String,
    /// The number of records processed.
    pub processed: u64,
    /// Whether it has run to its end.
    pub finished: bool,
    /// The error that stopped its last run, if a record caused that.
    pub failure: Option<String>,
}

/// The names of the unfinished named jobs that scan the table with the given id and name.
pub(crate) async fn list_unfinished_jobs(
    tx: &kv_core::ReadTx,
    subspace: StoreSubspace,
    table_id: Id,
    table_name: &str,
) -> Result<Vec<String>> {
    let (prefix, mut job_names) = (subspace.get_job_prefix(()), Vec::new());
    for (key, value) in tx.range(&prefix, &keyspace::get_range_end(&prefix)).fetch().await?.iter() {
        // Only the key of a named job's header is a single string.
        if let Ok(name) = foundationdb_tuple::unpack::<String>(&key[prefix.len()..]) {
            let header = JobHeader::decode(value)?;
            job_names.extend(
                (!header.finished && header.scans_table(table_id, table_name)).then_some(name),
            );
        }
    }
    Ok(job_names)
}

impl JobId {
    pub fn get_key(&self, subspace: StoreSubspace) -> Vec<u8> {
        match self {
            Self::Named(name) => subspace.get_job_prefix(name),
            Self::Backfill(id) => subspace.get_job_prefix(id),
        }
    }

    pub fn get_partition_key(&self, subspace: StoreSubspace, index: usize) -> Vec<u8> {
        let mut key = self.get_key(subspace);
        keyspace::pack(&index, &mut key);
        key
    }
}

impl JobState {
    pub async fn load(
        tx: &kv_core::ReadTx,
        subspace: StoreSubspace,
        id: &JobId,
    ) -> Result<Option<Self>> {
        let key = id.get_key(subspace);
        let rows = tx.range(&key, &keyspace::get_range_end(&key)).fetch().await?;
        let mut values = rows.iter().map(|(_, value)| value);
        let Some(header) = values.next() else { return Ok(None) };
        Ok(Some(Self {
            header: JobHeader::decode(header)?,
            partitions: values.map(deserialize).collect::<Result<_>>()?,
        }))
    }

    /// Replaces the stored state of the job `id`.
    pub fn save(&self, subspace: StoreSubspace, id: &JobId, out: &mut Mutations) {
        keyspace::clear_prefix(&id.get_key(subspace), out);
        out.push(Op::Set, &id.get_key(subspace), &self.header.encode());
        for (index, partition) in self.partitions.iter().enumerate() {
            out.push(Op::Set, &id.get_partition_key(subspace, index), &serialize(partition));
        }
    }

    pub fn get_processed_count(&self) -> u64 {
        self.partitions
            .iter()
            .fold(self.header.processed, |sum, partition| sum.saturating_add(partition.processed))
    }

    pub fn has_passed(&self, position: &[u8]) -> bool {
        !self
            .partitions
            .iter()
            .flat_map(|partition| &partition.remaining)
            .any(|remaining| remaining.contains(position))
    }

    pub fn into_status(self, id: &JobId) -> JobStatus {
        let (processed, JobHeader { description, finished, failure, .. }) =
            (self.get_processed_count(), self.header);
        let name = if let JobId::Named(name) = id { name } else { &description }.clone();
        JobStatus { name, query: description, processed, finished, failure }
    }
}
