//! Helpers over `kv-core` that know no schema.

pub(crate) mod batch_reader;
pub(crate) mod batch_size;
pub(crate) mod external_sort;
pub(crate) mod job_header;
pub(crate) mod key_range;
pub(crate) mod progress;
pub(crate) mod range_scan;
pub(crate) mod spill;
pub(crate) mod split;
