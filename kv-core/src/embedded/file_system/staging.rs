//! The temporary directory in which a copy is written, and the move to its destination.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tempfile::TempDir;

use super::directory::{Directory, FileName, io_error};
use super::interface::Disk;
use super::os::{OsFileSystem, get_parent};
use crate::error::{Error, ErrorKind, Result};

const PREFIX: &str = ".unfinished-copy-";

/// An unpublished database directory, which is removed on drop.
pub struct Staging {
    destination: PathBuf,
    /// The destination itself if it exists, since it may be a mount point. Otherwise its parent.
    host: OsFileSystem,
    is_in_destination: bool,
    disk: Arc<OsFileSystem>,
    /// The path of `disk` within `host`.
    relative_path: PathBuf,
    _temporary_directory: TempDir,
}

fn report_error(destination: &Path, error: io::Error) -> Error {
    if error.kind() != io::ErrorKind::AlreadyExists {
        return io_error("create", destination, error);
    }
    let message = format!("{} already exists, and a copy replaces nothing", destination.display());
    Error::new(ErrorKind::InvalidInput, message)
}

impl Staging {
    /// Fails with `InvalidInput` unless `destination` is absent or an empty directory.
    pub fn create(destination: &Path) -> Result<Self> {
        Self::try_create(destination).map_err(|error| report_error(destination, error))
    }

    fn try_create(destination: &Path) -> io::Result<Self> {
        let destination = std::path::absolute(destination)?;
        let is_in_destination = destination.is_dir();
        let host_path = if is_in_destination { &destination } else { get_parent(&destination) };
        let host = OsFileSystem::open_path(host_path)?;
        let is_occupied = if is_in_destination {
            !host.list()?.is_empty()
        } else {
            destination.symlink_metadata().is_ok()
        };
        if is_occupied {
            return Err(io::ErrorKind::AlreadyExists.into());
        }
        let temporary = TempDir::with_prefix_in(PREFIX, host_path)?;
        let relative_path =
            Path::new(temporary.path().file_name().unwrap_or_default()).join("database");
        let disk = Arc::new(host.create_directory(&relative_path)?);
        Ok(Self {
            destination,
            host,
            is_in_destination,
            disk,
            relative_path,
            _temporary_directory: temporary,
        })
    }

    pub fn to_directory(&self) -> Directory {
        Directory::new(self.disk.clone(), &self.destination)
    }

    /// Moves the finished database to the destination, durably.
    pub fn publish(self) -> Result<()> {
        let result = if self.is_in_destination { self.move_files() } else { self.move_directory() };
        result.map_err(|error| report_error(&self.destination, error))
    }

    fn move_directory(&self) -> io::Result<()> {
        let name = self.destination.file_name().unwrap_or_default();
        self.host.move_entry(&self.relative_path, &self.host, name.as_ref())?;
        self.host.sync()
    }

    fn move_files(&self) -> io::Result<()> {
        let _lock = self.host.lock_directory()?;
        if self.host.list()?.iter().any(|name| !name.starts_with(PREFIX)) {
            return Err(io::ErrorKind::AlreadyExists.into());
        }
        let mut names = self.disk.list()?;
        // The manifest goes last, so that a partial copy never opens.
        names.sort_by_key(|name| FileName::parse(name) == Some(FileName::Manifest));
        let result = names.iter().try_for_each(|name| {
            self.disk.move_entry(name.as_ref(), &self.host, name.as_ref())?;
            self.host.sync()
        });
        result.inspect_err(|_| names.iter().rev().for_each(|name| drop(self.host.remove(name))))
    }
}
