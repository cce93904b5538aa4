//! The traits behind which a test can replace the file system.

use std::io;

/// The directory that holds one database.
///
/// Creating, renaming and removing are each atomic, and durable only after [`Disk::sync`].
pub trait Disk: Send + Sync + 'static {
    /// The names in the directory.
    fn list(&self) -> io::Result<Vec<String>>;
    /// Opens an existing file.
    fn open(&self, name: &str, writable: bool) -> io::Result<Box<dyn DiskFile>>;
    /// Creates an empty file, replacing any called `name`.
    fn create(&self, name: &str) -> io::Result<Box<dyn DiskFile>>;
    /// Renames a file, replacing any called `to`.
    fn rename(&self, from: &str, to: &str) -> io::Result<()>;
    /// Removes a name. Open handles can still read the file.
    fn remove(&self, name: &str) -> io::Result<()>;
    /// Makes the directory's names durable.
    fn sync(&self) -> io::Result<()>;
    /// Takes the lock called `name` until the result is dropped, or fails with `WouldBlock`.
    fn lock(&self, name: &str) -> io::Result<Box<dyn Send + Sync>>;
    /// The size and the free space of the file system, if they are known.
    fn measure_space(&self) -> Option<Space> {
        None
    }
}

/// The size of a file system.
#[derive(Clone, Copy, Debug)]
pub struct Space {
    /// The capacity.
    pub total_bytes: u64,
    /// What an unprivileged process can still write.
    pub free_bytes: u64,
}

/// An open file. Changes are durable only after [`DiskFile::sync`].
pub trait DiskFile: Send + Sync {
    /// The length in bytes.
    fn size(&self) -> io::Result<u64>;
    /// Fills `buffer`, or fails with `UnexpectedEof`.
    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()>;
    /// Like [`DiskFile::read_at`], but may start the read and fail with `WouldBlock` rather than
    /// wait for the device.
    fn try_read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        self.read_at(offset, buffer)
    }
    /// Writes all of `bytes`. After a failure, any part of them may have been written.
    fn write_at(&self, offset: u64, bytes: &[u8]) -> io::Result<()>;
    /// Allocates disk space for `len` unused bytes at `offset`, which may become zeros.
    fn allocate(&self, offset: u64, len: u64) -> io::Result<()> {
        self.write_at(offset, &vec![0; len as usize])
    }
    /// Whether the file has been removed from its directory.
    fn is_deleted(&self) -> bool {
        false
    }
    /// Truncates the file to `size` bytes.
    fn truncate(&self, size: u64) -> io::Result<()>;
    /// Makes the contents and the length durable.
    fn sync(&self) -> io::Result<()>;
}
