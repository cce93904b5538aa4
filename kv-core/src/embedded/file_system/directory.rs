//! The files of a database, with errors that name their paths.

use std::io;
use std::path::Path;
use std::sync::Arc;

use super::interface::{Disk, DiskFile, Space};
use super::non_blocking::{is_non_blocking, set_would_block};
use crate::error::{Error, ErrorKind, Result};

/// The files that make up a database.
#[derive(Clone, Copy, Debug, PartialEq, Eq, derive_more::Display)]
pub enum FileName {
    #[display("kv.lock")]
    Lock,
    #[display("kv.manifest")]
    Manifest,
    #[display("kv.manifest.new")]
    NewManifest,
    #[display("kv-{_0}.log")]
    Wal(u64),
    #[display("kv-{_0:06}.run")]
    SsTable(u64),
}

impl FileName {
    /// `None` for a name that this engine never writes.
    pub fn parse(name: &str) -> Option<Self> {
        let sstable =
            name.strip_prefix("kv-").and_then(|rest| rest.strip_suffix(".run")?.parse().ok());
        [Self::Lock, Self::Manifest, Self::NewManifest, Self::Wal(0), Self::Wal(1)]
            .into_iter()
            .chain(sstable.map(Self::SsTable))
            .find(|known| known.to_string() == name)
    }
}

/// A [`Disk`] whose errors are this crate's, and name the path.
#[derive(Clone)]
pub struct Directory {
    disk: Arc<dyn Disk>,
    path: Arc<Path>,
}

impl Directory {
    pub fn new(disk: Arc<dyn Disk>, path: &Path) -> Self {
        Self { disk, path: path.into() }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The directory's entries, with `None` for each one that the engine did not create.
    pub fn list(&self) -> Result<Vec<Option<FileName>>> {
        let names = self.disk.list().map_err(|error| io_error("list", &self.path, error))?;
        Ok(names.iter().map(|name| FileName::parse(name)).collect())
    }

    /// Opens a file that must exist.
    pub fn open(&self, name: FileName, writable: bool) -> Result<File> {
        let path = self.path_of(name);
        match self.disk.open(&name.to_string(), writable) {
            Ok(file) => Ok(File { file, path }),
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                Err(corruption_error(&path, "the file is missing"))
            }
            Err(error) => Err(io_error("open", &path, error)),
        }
    }

    pub fn create(&self, name: FileName) -> Result<File> {
        let file = self.disk.create(&name.to_string());
        Ok(File { file: self.check("create", name, file)?, path: self.path_of(name) })
    }

    pub fn rename(&self, from: FileName, to: FileName) -> Result<()> {
        self.check("replace", to, self.disk.rename(&from.to_string(), &to.to_string()))
    }

    pub fn remove(&self, name: FileName) -> Result<()> {
        self.check("remove", name, self.disk.remove(&name.to_string()))
    }

    pub fn sync(&self) -> Result<()> {
        self.disk.sync().map_err(|error| io_error("sync", &self.path, error))
    }

    pub fn measure_space(&self) -> Option<Space> {
        self.disk.measure_space()
    }

    pub fn lock(&self) -> Result<Box<dyn Send + Sync>> {
        match self.disk.lock(&FileName::Lock.to_string()) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                let path = self.path.display();
                let message = format!("{path} is already open, in this process or another");
                Err(Error::new(ErrorKind::Locked, message))
            }
            lock => self.check("lock", FileName::Lock, lock),
        }
    }

    /// The error for corruption that is not specific to one file.
    pub fn corruption_error(&self, problem: &str) -> Error {
        corruption_error(&self.path, problem)
    }

    fn path_of(&self, name: FileName) -> Box<Path> {
        self.path.join(name.to_string()).into()
    }

    fn check<T>(&self, action: &str, name: FileName, result: io::Result<T>) -> Result<T> {
        result.map_err(|error| io_error(action, &self.path_of(name), error))
    }
}

/// A [`DiskFile`] whose errors are this crate's, and name the path.
pub struct File {
    file: Box<dyn DiskFile>,
    path: Box<Path>,
}

impl File {
    pub fn size(&self) -> Result<u64> {
        self.file.size().map_err(|error| io_error("measure", &self.path, error))
    }

    /// Reads bytes that must exist. The caller has checked `range` against the file's size.
    pub fn read(&self, range: std::ops::Range<u64>) -> Result<Vec<u8>> {
        let mut bytes = vec![0; (range.end - range.start) as usize];
        self.read_into(range.start, &mut bytes).map(|()| bytes)
    }

    /// Like [`File::read`], into `buffer`.
    pub fn read_into(&self, offset: u64, buffer: &mut [u8]) -> Result<()> {
        let result = if is_non_blocking() {
            self.file.try_read_at(offset, buffer).inspect_err(|error| {
                if error.kind() == io::ErrorKind::WouldBlock {
                    set_would_block();
                }
            })
        } else {
            self.file.read_at(offset, buffer)
        };
        result.map_err(|error| match error.kind() {
            io::ErrorKind::UnexpectedEof => {
                let end = offset + buffer.len() as u64;
                self.corruption_error(format_args!("the file ends before byte {end}"))
            }
            _ => io_error("read", &self.path, error),
        })
    }

    pub fn read_all(&self) -> Result<Vec<u8>> {
        self.read(0..self.size()?)
    }

    pub fn write(&self, offset: u64, bytes: &[u8]) -> Result<()> {
        self.file.write_at(offset, bytes).map_err(|error| io_error("write", &self.path, error))
    }

    pub fn allocate(&self, offset: u64, len: u64) -> Result<()> {
        self.file.allocate(offset, len).map_err(|error| io_error("extend", &self.path, error))
    }

    /// Fails if the file has been deleted, since writes to it succeed and are lost.
    pub fn check_not_deleted(&self) -> Result<()> {
        if self.file.is_deleted() {
            let message = format!("{} was deleted while in use", self.path.display());
            return Err(Error::new(ErrorKind::Io, message));
        }
        Ok(())
    }

    pub fn truncate(&self, size: u64) -> Result<()> {
        self.file.truncate(size).map_err(|error| io_error("truncate", &self.path, error))
    }

    pub fn sync(&self) -> Result<()> {
        self.file.sync().map_err(|error| io_error("sync", &self.path, error))
    }

    /// The error for corruption of this file.
    pub fn corruption_error(&self, problem: impl std::fmt::Display) -> Error {
        corruption_error(&self.path, problem)
    }

    pub fn truncation_error(&self, size: u64) -> Error {
        self.corruption_error(format_args!("the file has been truncated to {size} bytes"))
    }
}

fn corruption_error(path: &Path, problem: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Corrupt, format!("{} is corrupt: {problem}", path.display()))
}

pub fn io_error(action: &str, path: &Path, error: io::Error) -> Error {
    Error::new(ErrorKind::Io, format!("cannot {action} {}: {error}", path.display()))
}
