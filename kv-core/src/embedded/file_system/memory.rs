//! An in-memory file system.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use parking_lot::{Mutex, RwLock};

use super::interface::{Disk, DiskFile};

#[derive(Default)]
pub struct MemoryFileSystem(Mutex<BTreeMap<String, MemoryFile>>);

#[derive(Clone, Default)]
struct MemoryFile(Arc<RwLock<Vec<u8>>>);

impl Disk for MemoryFileSystem {
    fn list(&self) -> io::Result<Vec<String>> {
        Ok(self.0.lock().keys().cloned().collect())
    }

    fn open(&self, name: &str, _writable: bool) -> io::Result<Box<dyn DiskFile>> {
        Ok(Box::new(self.0.lock().get(name).ok_or(io::ErrorKind::NotFound)?.clone()))
    }

    fn create(&self, name: &str) -> io::Result<Box<dyn DiskFile>> {
        self.0.lock().insert(name.to_owned(), MemoryFile::default());
        self.open(name, true)
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        let mut files = self.0.lock();
        let file = files.remove(from).ok_or(io::ErrorKind::NotFound)?;
        files.insert(to.to_owned(), file);
        Ok(())
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        self.0.lock().remove(name).map(drop).ok_or(io::ErrorKind::NotFound.into())
    }

    fn sync(&self) -> io::Result<()> {
        Ok(())
    }

    /// No other engine can access this file system.
    fn lock(&self, _name: &str) -> io::Result<Box<dyn Send + Sync>> {
        Ok(Box::new(()))
    }
}

impl DiskFile for MemoryFile {
    fn size(&self) -> io::Result<u64> {
        Ok(self.0.read().len() as u64)
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        read_from(&self.0.read(), offset, buffer)
    }

    fn write_at(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        write_into(&mut self.0.write(), offset as usize, bytes);
        Ok(())
    }

    fn truncate(&self, size: u64) -> io::Result<()> {
        self.0.write().truncate(size as usize);
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        Ok(())
    }
}

pub fn read_from(contents: &[u8], offset: u64, buffer: &mut [u8]) -> io::Result<()> {
    io::Read::read_exact(&mut contents.get(offset as usize..).unwrap_or_default(), buffer)
}

pub fn write_into(contents: &mut Vec<u8>, offset: usize, bytes: &[u8]) {
    contents.resize(contents.len().max(offset), 0);
    let (inside, beyond) = bytes.split_at(bytes.len().min(contents.len() - offset));
    contents[offset..][..inside.len()].copy_from_slice(inside);
    contents.extend_from_slice(beyond);
}
