//! Waiting for keys to change.

use std::collections::BTreeMap;
use std::mem::DropGuard;
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;

use crate::embedded::format::write_batch::Write;
use crate::embedded::read::snapshot::EmbeddedSnapshot;
use crate::embedded::read::snapshot_manager::SnapshotManager;
use crate::embedded::responder::{Responder, create_response_channel};
use crate::engine::reply::Reply;
use crate::error::Error;

/// The key, and a sequence number that distinguishes its watches.
type WatchId = (Bytes, u64);

#[derive(Default)]
struct Registry {
    waiting: BTreeMap<WatchId, (Option<Bytes>, Responder<()>)>,
    last_id: u64,
    /// Set once no key can change again.
    terminal_error: Option<Error>,
}

#[derive(Default)]
pub struct Watches(Arc<Mutex<Registry>>);

impl Watches {
    pub fn add(
        &self,
        snapshots: &SnapshotManager,
        key: &[u8],
        baseline: Option<Bytes>,
    ) -> Reply<()> {
        // Reading under the lock means that a commit is either seen here or sees this watch.
        let mut registry = self.0.lock();
        match snapshots.take_snapshot().and_then(|snapshot| {
            snapshot.read(|super_version| super_version.get(key, snapshot.version))
        }) {
            Ok(value) if value == baseline => {}
            changed => return changed.map(drop).into(),
        }
        if let Some(error) = &registry.terminal_error {
            return Err(error.clone()).into();
        }
        registry.last_id += 1;
        let (id, (responder, fired)) =
            ((Bytes::copy_from_slice(key), registry.last_id), create_response_channel());
        registry.waiting.insert(id.clone(), (baseline, responder));
        let registration = DropGuard::new((self.0.clone(), id), |(registry, id)| {
            registry.lock().waiting.remove(&id);
        });
        Reply::later(async move {
            let _registration = registration;
            fired.await
        })
    }

    /// Fires the watches whose keys `writes` changed. The snapshot holds those writes.
    pub fn fire<'a>(&self, writes: impl Iterator<Item = Write<'a>>, snapshot: &EmbeddedSnapshot) {
        let mut registry = self.0.lock();
        if registry.waiting.is_empty() {
            return;
        }
        let mut fired = Vec::new();
        for write in writes {
            let id = |key, sequence| (Bytes::copy_from_slice(key), sequence);
            let touched = match write {
                Write::Put(key, _) => id(key, 0)..id(key, u64::MAX),
                Write::ClearRange(begin, end) => id(begin, 0)..id(end, 0),
                Write::NoOp => continue,
            };
            let mut outcomes = Vec::new();
            let changed = registry.waiting.extract_if(touched, |(key, _), (baseline, _)| {
                match snapshot.shared.read(|super_version| super_version.get(key, snapshot.version))
                {
                    Ok(value) if value == *baseline => return false,
                    changed => outcomes.push(changed.map(drop)),
                }
                true
            });
            let responders: Vec<_> = changed.map(|(_, (_, responder))| responder).collect();
            fired.extend(responders.into_iter().zip(outcomes));
        }
        drop(registry);
        fired.into_iter().for_each(|(responder, outcome)| responder.send(outcome));
    }

    /// Fails every current and future watch with `error`.
    pub fn fail_all(&self, error: &Error) {
        let mut registry = self.0.lock();
        registry.terminal_error = Some(error.clone());
        let waiting = std::mem::take(&mut registry.waiting);
        drop(registry);
        waiting.into_values().for_each(|(_, responder)| responder.send(Err(error.clone())));
    }
}
