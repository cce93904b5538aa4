//! Recovery: detects or creates a database, and replays its WAL.

use std::path::Path;
use std::sync::Arc;
use std::{fs, io};

use super::cache::Cache;
use super::file_system::directory::{Directory, FileName, io_error};
use super::file_system::memory::MemoryFileSystem;
use super::file_system::os::{OsFileSystem, get_parent};
use super::format::manifest::Manifest;
use super::format::wal::Wal;
use super::format::wal_segment::WalSegment;
use super::format::write_batch;
use super::memtable::table::MemTable;
use super::options::EmbeddedOptions;
use super::read::snapshot_manager::CommitVersion;
use super::read::super_version::SuperVersion;
use super::sstable::table::SsTable;
use crate::engine::METADATA_VERSION_KEY;
use crate::error::{Error, ErrorKind, Result};

/// The maximum attempts of a read-only open while the lock holder keeps changing the files.
const MAX_READ_ATTEMPTS: usize = 100;
/// A read-only open reports corruption after this many identical errors, since one may be a race
/// with the lock holder's writes.
const CORRUPTION_RETRY_LIMIT: usize = 3;

/// A database after recovery.
pub struct RecoveredState {
    pub directory: Directory,
    pub manifest: Manifest,
    pub super_version: SuperVersion,
    pub durable: CommitVersion,
    pub cache: Arc<Cache>,
    pub wal: Option<Wal>,
    pub lock: Option<Box<dyn Send + Sync>>,
}

/// The files that make up one state of the database.
struct StoredFiles {
    manifest: Manifest,
    sstables: Vec<Arc<SsTable>>,
    wal_segments: Vec<WalSegment>,
}

impl StoredFiles {
    fn read(directory: &Directory, manifest: Manifest, cache: &Arc<Cache>) -> Result<Self> {
        let sstables = manifest
            .sstables
            .iter()
            .map(|&metadata| SsTable::open(directory, manifest.salt, metadata, cache));
        let sstables = sstables.collect::<Result<_>>()?;
        Ok(Self { sstables, wal_segments: WalSegment::read_all(directory, &manifest)?, manifest })
    }

    fn replay(self, directory: Directory, cache: Arc<Cache>) -> Result<RecoveredState> {
        let Self { manifest, sstables, wal_segments } = self;
        let mut version = manifest.version;
        let mut super_version =
            SuperVersion { active: MemTable::new(version, &cache), immutable: None, sstables };
        for (index, wal_segment) in wal_segments.into_iter().enumerate() {
            if index > 0 {
                super_version.active.freeze();
                let next = MemTable::new(version, &cache);
                super_version.immutable = Some(std::mem::replace(&mut super_version.active, next));
            }
            let writes = wal_segment.payloads().flat_map(write_batch::decode);
            version = super_version.active.apply(version, writes);
        }
        let stamp = super_version.get(METADATA_VERSION_KEY, version)?;
        let metadata_version = stamp.and_then(|stamp| stamp[..].try_into().ok());
        Ok(RecoveredState {
            directory,
            manifest,
            super_version,
            durable: CommitVersion { version, metadata_version, epoch: 0 },
            cache,
            wal: None,
            lock: None,
        })
    }
}

impl RecoveredState {
    pub fn create_in_memory(options: &EmbeddedOptions) -> Self {
        let directory = Directory::new(Arc::new(MemoryFileSystem::default()), Path::new("memory"));
        let stored = StoredFiles {
            manifest: Manifest::new(0),
            sstables: Vec::new(),
            wal_segments: Vec::new(),
        };
        stored
            .replay(directory, Cache::new(options.sizes.budget))
            .expect("there is no file to read")
    }

    pub fn open_read_write(path: &Path, options: &EmbeddedOptions) -> Result<Self> {
        let directory = open_directory(path, options, options.create)?;
        // Check before locking, so that no lock file is created in a directory that is then
        // rejected.
        if find_manifest(&directory)?.is_none() && !options.create {
            return Err(not_found_error(path));
        }
        let lock = directory.lock()?;
        let manifest = match find_manifest(&directory)? {
            Some(manifest) => manifest,
            None => {
                let manifest = Manifest::new(options.env.random());
                Wal::create(&directory, options.sizes)?;
                manifest.write(&directory).map(|()| manifest)?
            }
        };
        let cache = Cache::new(options.sizes.budget);
        let stored = StoredFiles::read(&directory, manifest, &cache)?;

        // The last lock holder may have stopped before its manifest was durable.
        directory.sync()?;
        let last = stored.wal_segments.last().expect("the first WAL segment is always read");
        let wal = Wal::resume(&directory, &stored.manifest, last, options.sizes)?;
        for name in directory.list()?.into_iter().flatten() {
            let is_unused = |id| stored.manifest.sstables.iter().all(|sstable| sstable.id != id);
            if matches!(name, FileName::SsTable(id) if is_unused(id))
                || name == FileName::NewManifest
            {
                directory.remove(name)?;
            }
        }
        Ok(Self { wal: Some(wal), lock: Some(lock), ..stored.replay(directory, cache)? })
    }

    /// Reads without the lock, so the lock holder may remove an SSTable or reuse a WAL file
    /// meanwhile.
    pub fn open_read_only(path: &Path, options: &EmbeddedOptions) -> Result<Self> {
        let directory = open_directory(path, options, false)?;
        let cache = Cache::new(options.sizes.budget);
        let mut manifest = find_manifest(&directory)?.ok_or_else(|| not_found_error(path))?;
        let mut errors = Vec::new();
        for _ in 0..MAX_READ_ATTEMPTS {
            let stored = StoredFiles::read(&directory, manifest.clone(), &cache);
            let previous = std::mem::replace(&mut manifest, Manifest::read(&directory)?);
            match stored {
                Ok(stored) if previous.generation == manifest.generation => {
                    return stored.replay(directory, cache);
                }
                Err(error) if previous == manifest => {
                    let text = error.to_string();
                    if errors.iter().filter(|seen| **seen == text).count() + 1
                        == CORRUPTION_RETRY_LIMIT
                    {
                        return Err(error);
                    }
                    errors.push(text);
                }
                _ => {}
            }
        }
        let message = format!("{} is changing too quickly to be read; try again", path.display());
        Err(Error::new(ErrorKind::Locked, message))
    }
}

fn not_found_error(path: &Path) -> Error {
    Error::new(ErrorKind::NotFound, format!("there is no database at {}", path.display()))
}

fn not_a_database_error(path: &Path, description: &str) -> Error {
    Error::new(
        ErrorKind::NotADatabase,
        format!("{} is not a database, but {description}", path.display()),
    )
}

/// Opens the directory at `path`. With `create`, creates it if `path` is absent or an empty file.
fn open_directory(path: &Path, options: &EmbeddedOptions, create: bool) -> Result<Directory> {
    if let Some(disk) = &options.disk {
        return Ok(Directory::new(disk.clone(), path));
    }
    let to_open_error = |error| io_error("open", path, error);
    let open = || {
        Ok(Directory::new(Arc::new(OsFileSystem::open_path(path).map_err(to_open_error)?), path))
    };
    let is_empty_file = match fs::metadata(path) {
        Ok(metadata) if metadata.is_dir() => return open(),
        Ok(metadata) if metadata.is_file() && metadata.len() == 0 => true,
        Ok(_) => return Err(not_a_database_error(path, "a file")),
        Err(error) if error.kind() == io::ErrorKind::NotFound => false,
        Err(error) => return Err(to_open_error(error)),
    };
    if !create {
        return Err(not_found_error(path));
    }
    if is_empty_file {
        fs::remove_file(path).map_err(to_open_error)?;
    }
    let absolute_path = std::path::absolute(path).map_err(to_open_error)?;
    let name = Path::new(absolute_path.file_name().unwrap_or_default());
    let parent = OsFileSystem::open_path(get_parent(&absolute_path));
    match parent.and_then(|parent| parent.create_directory(name)) {
        Ok(disk) => Ok(Directory::new(Arc::new(disk), path)),
        // Whoever created it first competes for the lock like any other opener.
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => open(),
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            let message =
                format!("cannot create {}: its parent directory is missing", path.display());
            Err(Error::new(ErrorKind::NotFound, message))
        }
        Err(error) => Err(io_error("create", path, error)),
    }
}

/// The manifest, or `None` if the directory is empty or a creation in it never finished.
fn find_manifest(directory: &Directory) -> Result<Option<Manifest>> {
    let names = directory.list()?;
    if names.contains(&Some(FileName::Manifest)) {
        return Manifest::read(directory).map(Some);
    }
    for &name in names.iter().flatten() {
        let has_data = match name {
            FileName::Wal(_) => {
                directory.open(name, false)?.read_all()?.iter().any(|&byte| byte != 0)
            }
            _ => matches!(name, FileName::SsTable(_)),
        };
        if has_data {
            // Either another opener has created it since the listing, or the manifest is lost.
            return Manifest::read(directory).map(Some);
        }
    }
    if names.contains(&None) {
        return Err(not_a_database_error(directory.path(), "a directory with other files"));
    }
    Ok(None)
}
