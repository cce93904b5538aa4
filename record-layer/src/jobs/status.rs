//! Listing the jobs of a store.

use foundationdb_tuple::Element;

use crate::codec::key::split_elements;
use crate::error::{Result, report_corruption};
use crate::keyspace;
use crate::storage::progress::{JobId, JobState, JobStatus};
use crate::store::StoreContext;

/// The named jobs that have not been forgotten, and the builds and migrations under way.
pub(crate) async fn list_jobs(store: &StoreContext) -> Result<Vec<JobStatus>> {
    let prefix = store.get_subspace().get_job_prefix(());
    let (mut jobs, mut begin) = (Vec::new(), prefix.clone());
    loop {
        let (prefix, from) = (&prefix, &begin);
        let next = store.database.raw.retry_read(|tx| async move {
            store.get_schema(&tx).await?;
            let first = tx.range(from, &keyspace::get_range_end(prefix)).limit(1).fetch().await?;
            let Some((key, _)) = first.last() else { return Ok(None) };
            let id = match foundationdb_tuple::unpack(split_elements(&key[prefix.len()..], 1)?.0) {
                Ok(Element::String(name)) => JobId::Named(name.into()),
                Ok(Element::Int(id)) => JobId::Backfill(id.try_into().map_err(report_corruption)?),
                _ => {
                    return Err(report_corruption(format_args!(
                        "the job key {} has no name",
                        key.escape_ascii()
                    )));
                }
            };
            if id.get_key(store.get_subspace()) != key {
                return Err(report_corruption(format_args!("the job {id:?} has no header")));
            }
            Ok(JobState::load(&tx, store.get_subspace(), &id).await?.map(|state| (id, state)))
        });
        let Some((id, state)) = next.await? else { return Ok(jobs) };
        jobs.push(state.into_status(&id));
        begin = keyspace::get_range_end(&id.get_key(store.get_subspace()));
    }
}
