//! Manual compactions: the callers of `compact`.

use parking_lot::Mutex;

use crate::embedded::responder::Responder;

/// The waiting callers, each with the version that must be flushed before its compaction starts.
#[derive(Default)]
pub struct CompactionRequests(Mutex<Vec<(u64, Responder<()>)>>);

impl CompactionRequests {
    pub fn push(&self, version: u64, responder: Responder<()>) {
        self.0.lock().push((version, responder));
    }

    pub fn is_empty(&self) -> bool {
        self.0.lock().is_empty()
    }

    pub fn take_ready(&self, flushed_version: u64) -> Vec<Responder<()>> {
        let mut requests = self.0.lock();
        let ready = requests.extract_if(.., |(version, _)| *version <= flushed_version);
        ready.map(|(_, responder)| responder).collect()
    }

    pub fn take_all(&self) -> Vec<Responder<()>> {
        self.take_ready(u64::MAX)
    }
}
