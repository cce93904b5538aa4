//! A file system that injects failures and loses unsynced writes, deterministically from a seed.

use std::collections::BTreeMap;
use std::io;
use std::mem::DropGuard;
use std::sync::Arc;

use fastrand::Rng;
use parking_lot::{Mutex, MutexGuard};

use super::interface::{Disk, DiskFile, Space};
use super::memory::{read_from, write_into};

/// Unsynced writes survive a power loss in pieces of this size, far below a real sector's.
const SECTOR_BYTES: usize = 64;

/// The faults of a [`SimulatedDisk`]. The default is none.
///
/// A failed write may have written any prefix of its bytes. A failed sync may have made any of the
/// pending writes durable, and no later sync writes the rest, though reads still show them.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Faults {
    /// The probability that a read, a listing or opening a file fails.
    pub read_failure: f64,
    /// The probability that a change to a file or to the directory fails.
    pub write_failure: f64,
    /// The probability that a sync fails.
    pub sync_failure: f64,
    /// The maximum total size of the files. A sparse region takes no space until it is written.
    pub capacity: Option<u64>,
    /// The operation that fails, counted as in [`SimulatedDisk::operations`], from zero.
    pub fail_at: Option<u64>,
    /// The first of the operations that all fail, as after a power loss.
    pub fail_from: Option<u64>,
    /// Whether every read needs the device, so that a non-blocking one fails.
    pub is_cache_cold: bool,
}

/// A [`Disk`] in memory that tracks what is durable. Clones are the same disk.
#[derive(Clone)]
pub struct SimulatedDisk(Arc<Mutex<State>>);

struct State {
    random: Rng,
    faults: Faults,
    operations: u64,
    locked: bool,
    before_read: Option<Box<dyn FnOnce() + Send>>,
    names: BTreeMap<String, Inode>,
    durable_names: BTreeMap<String, Inode>,
    pending_names: Vec<NameChange>,
}

type Inode = Arc<Mutex<Contents>>;
/// A change to the directory: a removed name, and an added one.
type NameChange = (Option<String>, Option<(String, Inode)>);

#[derive(Default)]
struct Contents {
    visible: Vec<u8>,
    /// For each visible byte, 1 unless it is in a sparse region.
    written: Vec<u8>,
    durable: Vec<u8>,
    pending: Vec<Change>,
}

enum Change {
    Write(usize, Vec<u8>),
    Truncate(usize),
}

impl Contents {
    /// Makes durable each piece of the pending changes for which `survives` returns true.
    fn persist(&mut self, mut survives: impl FnMut() -> bool) {
        for change in self.pending.drain(..) {
            match change {
                Change::Truncate(size) if survives() => self.durable.truncate(size),
                Change::Truncate(_) => {}
                Change::Write(offset, bytes) => {
                    for (index, sector) in bytes.chunks(SECTOR_BYTES).enumerate() {
                        if survives() {
                            write_into(&mut self.durable, offset + index * SECTOR_BYTES, sector);
                        }
                    }
                }
            }
        }
    }

    fn inode(bytes: Vec<u8>) -> Inode {
        let (visible, written) = (bytes.clone(), vec![1; bytes.len()]);
        Arc::new(Mutex::new(Self { visible, written, durable: bytes, pending: Vec::new() }))
    }
}

impl State {
    /// Counts an operation, and decides whether it fails.
    fn begin_operation(&mut self, probability: impl FnOnce(&Faults) -> f64) -> io::Result<()> {
        let number = self.operations;
        self.operations += 1;
        let planned = self.faults.fail_at == Some(number)
            || self.faults.fail_from.is_some_and(|from| number >= from);
        let fails = planned || self.random.f64() < probability(&self.faults);
        if fails {
            Err(io::Error::other(format!("simulated failure of operation {number}")))
        } else {
            Ok(())
        }
    }

    /// Returns a predicate that persists none, all, nearly all, or about half of the unsynced
    /// pieces.
    fn create_persistence_predicate(&mut self) -> impl FnMut() -> bool + use<> {
        let (probability, mut random) =
            ([0.0, 1.0, 0.9, 0.5][self.random.usize(..4)], self.random.fork());
        move || random.f64() < probability
    }

    fn change_names(
        &mut self,
        removed: Option<&str>,
        new: Option<(&str, Inode)>,
    ) -> io::Result<()> {
        self.begin_operation(|faults| faults.write_failure)?;
        let change =
            (removed.map(str::to_owned), new.map(|(name, inode)| (name.to_owned(), inode)));
        apply(&mut self.names, change.clone());
        self.pending_names.push(change);
        Ok(())
    }

    fn measure_space(&self) -> Option<Space> {
        let total_bytes = self.faults.capacity?;
        let count_used = |inode: &Inode| memchr::memchr_iter(1, &inode.lock().written).count();
        let used_bytes: usize = self.names.values().map(count_used).sum();
        Some(Space { total_bytes, free_bytes: total_bytes.saturating_sub(used_bytes as u64) })
    }

    fn find(&self, name: &str) -> io::Result<Inode> {
        self.names.get(name).cloned().ok_or(io::ErrorKind::NotFound.into())
    }
}

fn apply(names: &mut BTreeMap<String, Inode>, (removed, new): NameChange) {
    removed.and_then(|name| names.remove(&name));
    names.extend(new);
}

impl SimulatedDisk {
    /// An empty disk without faults.
    pub fn new(seed: u64) -> Self {
        Self::with_files(seed, BTreeMap::new())
    }

    /// A disk without faults on which `files` are durable.
    pub fn with_files(seed: u64, files: BTreeMap<String, Vec<u8>>) -> Self {
        let names: BTreeMap<_, _> =
            files.into_iter().map(|(name, bytes)| (name, Contents::inode(bytes))).collect();
        Self(Arc::new(Mutex::new(State {
            random: Rng::with_seed(seed),
            faults: Faults::default(),
            operations: 0,
            locked: false,
            before_read: None,
            durable_names: names.clone(),
            names,
            pending_names: Vec::new(),
        })))
    }

    /// Replaces the faults from now on.
    pub fn set_faults(&self, faults: Faults) {
        self.0.lock().faults = faults;
    }

    /// Runs `action` inside the next read of a file, to reproduce a race at a known point.
    pub fn before_next_read(&self, action: impl FnOnce() + Send + 'static) {
        self.0.lock().before_read = Some(Box::new(action));
    }

    /// How many operations have been tried, which is also the number of the next.
    pub fn operations(&self) -> u64 {
        self.0.lock().operations
    }

    /// Every file, as a reader would see it now.
    pub fn files(&self) -> BTreeMap<String, Vec<u8>> {
        let state = self.0.lock();
        state
            .names
            .iter()
            .map(|(name, inode)| (name.clone(), inode.lock().visible.clone()))
            .collect()
    }

    /// Simulates a power loss: every later operation on this disk fails.
    ///
    /// Returns the disk as the next boot finds it, without faults. Each unsynced change to the
    /// directory, and each piece of each unsynced write, has survived or not, in any combination.
    #[must_use]
    pub fn power_cut(&self) -> Self {
        let state = &mut *self.0.lock();
        state.faults.fail_from = Some(0);
        let (mut names, mut survives) =
            (state.durable_names.clone(), state.create_persistence_predicate());
        state
            .pending_names
            .drain(..)
            .filter(|_| survives())
            .for_each(|change| apply(&mut names, change));
        let files = names.into_iter().map(|(name, inode)| {
            let mut contents = inode.lock();
            contents.persist(state.create_persistence_predicate());
            (name, contents.durable.clone())
        });
        let files = files.collect();
        Self::with_files(state.random.u64(..), files)
    }

    fn begin_read(&self) -> io::Result<MutexGuard<'_, State>> {
        let mut state = self.0.lock();
        state.begin_operation(|faults| faults.read_failure).map(|()| state)
    }
}

impl Disk for SimulatedDisk {
    fn list(&self) -> io::Result<Vec<String>> {
        Ok(self.begin_read()?.names.keys().cloned().collect())
    }

    fn open(&self, name: &str, _writable: bool) -> io::Result<Box<dyn DiskFile>> {
        Ok(Box::new(SimulatedFile { inode: self.begin_read()?.find(name)?, disk: self.clone() }))
    }

    fn create(&self, name: &str) -> io::Result<Box<dyn DiskFile>> {
        let inode = Inode::default();
        self.0.lock().change_names(None, Some((name, inode.clone())))?;
        Ok(Box::new(SimulatedFile { inode, disk: self.clone() }))
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        let mut state = self.0.lock();
        let inode = state.find(from)?;
        state.change_names(Some(from), Some((to, inode)))
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        let mut state = self.0.lock();
        state.find(name)?;
        state.change_names(Some(name), None)
    }

    fn sync(&self) -> io::Result<()> {
        let mut state = self.0.lock();
        state.begin_operation(|faults| faults.sync_failure)?;
        state.durable_names = state.names.clone();
        state.pending_names.clear();
        Ok(())
    }

    fn measure_space(&self) -> Option<Space> {
        self.0.lock().measure_space()
    }

    fn lock(&self, _name: &str) -> io::Result<Box<dyn Send + Sync>> {
        if std::mem::replace(&mut self.begin_read()?.locked, true) {
            return Err(io::ErrorKind::WouldBlock.into());
        }
        Ok(Box::new(DropGuard::new(self.clone(), |disk| disk.0.lock().locked = false)))
    }
}

struct SimulatedFile {
    disk: SimulatedDisk,
    inode: Inode,
}

impl DiskFile for SimulatedFile {
    fn size(&self) -> io::Result<u64> {
        let _state = self.disk.begin_read()?;
        Ok(self.inode.lock().visible.len() as u64)
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        let staged = self.disk.0.lock().before_read.take();
        if let Some(action) = staged {
            action();
        }
        let _state = self.disk.begin_read()?;
        read_from(&self.inode.lock().visible, offset, buffer)
    }

    fn try_read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        if self.disk.0.lock().faults.is_cache_cold {
            return Err(io::ErrorKind::WouldBlock.into());
        }
        self.read_at(offset, buffer)
    }

    fn write_at(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        let (mut state, offset) = (self.disk.0.lock(), offset as usize);
        let mut result = state.begin_operation(|faults| faults.write_failure);
        let mut len = if result.is_ok() { bytes.len() } else { state.random.usize(..=bytes.len()) };
        if let Some(Space { free_bytes, .. }) = state.measure_space() {
            let written = &self.inode.lock().written;
            let mut new = (0..len).filter(|index| written.get(offset + index) != Some(&1));
            if let Some(first_excess_index) = new.nth(free_bytes as usize) {
                (len, result) = (first_excess_index, Err(io::ErrorKind::StorageFull.into()));
            }
        }
        if len > 0 {
            let mut contents = self.inode.lock();
            write_into(&mut contents.visible, offset, &bytes[..len]);
            write_into(&mut contents.written, offset, &vec![1; len]);
            contents.pending.push(Change::Write(offset, bytes[..len].to_vec()));
        }
        result
    }

    fn truncate(&self, size: u64) -> io::Result<()> {
        let mut state = self.disk.0.lock();
        state.begin_operation(|faults| faults.write_failure)?;
        let mut contents = self.inode.lock();
        contents.visible.truncate(size as usize);
        contents.written.truncate(size as usize);
        contents.pending.push(Change::Truncate(size as usize));
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        let mut state = self.disk.0.lock();
        let result = state.begin_operation(|faults| faults.sync_failure);
        let contents = &mut *self.inode.lock();
        if result.is_ok() {
            contents.persist(|| true);
            contents.durable.resize(contents.visible.len(), 0);
        } else {
            contents.persist(state.create_persistence_predicate());
        }
        result
    }
}
