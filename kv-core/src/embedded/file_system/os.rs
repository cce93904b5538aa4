//! A directory of the operating system, accessed through a handle so that its path may change.

use std::fs::File;
use std::io;
use std::mem::DropGuard;
#[cfg(unix)]
use std::os::unix::fs::{FileExt, MetadataExt, fchown};
#[cfg(windows)]
use std::os::windows::fs::FileExt;
use std::path::Path;

use cap_std::fs::{Dir, DirBuilder, OpenOptions};
#[cfg(unix)]
use cap_std::fs::{DirBuilderExt, OpenOptionsExt};

#[cfg(unix)]
use super::interface::Space;
use super::interface::{Disk, DiskFile};

/// The directory that `mkfs` creates at the root of a volume.
const LOST_AND_FOUND: &str = "lost+found";

pub struct OsFileSystem {
    directory: Dir,
    /// The same directory, open for reading: `Dir` may use `O_PATH`, which cannot sync or lock.
    #[cfg(unix)]
    file: File,
}

impl OsFileSystem {
    /// Opens the directory that is at `path` now.
    pub fn open_path(path: &Path) -> io::Result<Self> {
        Self::from_handle(Dir::open_ambient_dir(path, cap_std::ambient_authority())?)
    }

    fn from_handle(directory: Dir) -> io::Result<Self> {
        Ok(Self {
            #[cfg(unix)]
            file: directory.open(".")?.into_std(),
            directory,
        })
    }

    /// Creates a private directory at `relative_path`, with the owner of this one.
    pub fn create_directory(&self, relative_path: &Path) -> io::Result<Self> {
        let mut builder = DirBuilder::new();
        #[cfg(unix)]
        builder.mode(0o700);
        self.directory.create_dir_with(relative_path, &builder)?;
        let created = Self::from_handle(self.directory.open_dir(relative_path)?)?;
        #[cfg(unix)]
        self.copy_owner_to(&created.file)?;
        self.sync().map(|()| created)
    }

    /// Renames an entry of this directory to `to` in the directory `target`.
    pub fn move_entry(&self, from: &Path, target: &Self, to: &Path) -> io::Result<()> {
        self.directory.rename(from, &target.directory, to)
    }

    /// Locks the directory itself until the result is dropped, or fails with `WouldBlock`.
    pub fn lock_directory(&self) -> io::Result<Option<Box<dyn Send + Sync>>> {
        cfg_select! {
            unix => lock_file(self.directory.open(".")?.into_std()).map(Some),
            _ => Ok(None),
        }
    }

    fn create_new_file(&self, name: &str) -> io::Result<File> {
        let mut options = OpenOptions::new();
        #[cfg(unix)]
        options.mode(0o600);
        options.read(true).write(true).create_new(true);
        let file = self.directory.open_with(name, &options)?.into_std();
        #[cfg(unix)]
        self.copy_owner_to(&file)?;
        Ok(file)
    }

    fn open_file(&self, name: &str, writable: bool) -> io::Result<File> {
        let file = self.directory.open_with(name, OpenOptions::new().read(true).write(writable))?;
        Ok(file.into_std())
    }

    /// Keeps a write by root from locking the directory's owner out of a new file.
    #[cfg(unix)]
    fn copy_owner_to(&self, created: &File) -> io::Result<()> {
        use io::ErrorKind::{InvalidInput, PermissionDenied, Unsupported};
        let directory = self.file.metadata()?;
        if created.metadata()?.uid() == directory.uid() {
            return Ok(());
        }
        match fchown(created, Some(directory.uid()), Some(directory.gid())) {
            // An unprivileged process, an unmapped user ID, or a file system without owners.
            Err(error) if matches!(error.kind(), PermissionDenied | InvalidInput | Unsupported) => {
                Ok(())
            }
            result => result,
        }
    }
}

/// The directory that holds the absolute path `path`.
pub fn get_parent(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

fn lock_file(file: File) -> io::Result<Box<dyn Send + Sync>> {
    file.try_lock()?;
    // Closing is not enough: a child between fork and exec shares the descriptor.
    Ok(Box::new(DropGuard::new(file, |file| drop(file.unlock()))))
}

impl Disk for OsFileSystem {
    fn list(&self) -> io::Result<Vec<String>> {
        let entries = self.directory.entries()?;
        let names = entries.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()));
        names.filter(|name| !name.as_ref().is_ok_and(|name| name == LOST_AND_FOUND)).collect()
    }

    fn open(&self, name: &str, writable: bool) -> io::Result<Box<dyn DiskFile>> {
        Ok(Box::new(OsFile(self.open_file(name, writable)?)))
    }

    fn create(&self, name: &str) -> io::Result<Box<dyn DiskFile>> {
        let file = self.create_new_file(name).or_else(|error| match error.kind() {
            io::ErrorKind::AlreadyExists => {
                self.remove(name).and_then(|()| self.create_new_file(name))
            }
            _ => Err(error),
        })?;
        Ok(Box::new(OsFile(file)))
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        self.move_entry(from.as_ref(), self, to.as_ref())
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        self.directory.remove_file(name)
    }

    fn sync(&self) -> io::Result<()> {
        cfg_select! {
            unix => self.file.sync_all(),
            _ => Ok(()),
        }
    }

    /// Locks the directory too, because a user can delete the file.
    fn lock(&self, name: &str) -> io::Result<Box<dyn Send + Sync>> {
        let directory_lock = self.lock_directory()?;
        let file = self.create_new_file(name).or_else(|error| match error.kind() {
            io::ErrorKind::AlreadyExists => self.open_file(name, true),
            _ => Err(error),
        })?;
        Ok(Box::new((lock_file(file)?, directory_lock)))
    }

    #[cfg(unix)]
    fn measure_space(&self) -> Option<Space> {
        // Some FUSE file systems report zero for every count.
        let stats = rustix::fs::fstatvfs(&self.file).ok().filter(|stats| stats.f_blocks > 0)?;
        let [total_bytes, free_bytes] =
            [stats.f_blocks, stats.f_bavail].map(|blocks| blocks.saturating_mul(stats.f_frsize));
        Some(Space { total_bytes, free_bytes })
    }
}

struct OsFile(File);

impl DiskFile for OsFile {
    fn size(&self) -> io::Result<u64> {
        Ok(self.0.metadata()?.len())
    }

    #[cfg(unix)]
    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        self.0.read_exact_at(buffer, offset)
    }

    #[cfg(target_os = "linux")]
    fn try_read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        use rustix::io::{Errno, ReadWriteFlags, preadv2};
        let (len, flags) = (buffer.len(), ReadWriteFlags::NOWAIT);
        match preadv2(&self.0, &mut [io::IoSliceMut::new(buffer)], offset, flags) {
            Ok(read_len) if read_len == len => Ok(()),
            Ok(_) | Err(Errno::AGAIN) => {
                let len = std::num::NonZero::new(len as u64);
                // Only a hint: the blocking read that follows reports any failure.
                _ = rustix::fs::fadvise(&self.0, offset, len, rustix::fs::Advice::WillNeed);
                Err(io::ErrorKind::WouldBlock.into())
            }
            // Some file systems, such as tmpfs, lack the flag.
            Err(_) => self.read_at(offset, buffer),
        }
    }

    #[cfg(unix)]
    fn write_at(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        self.0.write_all_at(bytes, offset)
    }

    #[cfg(windows)]
    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        let whole = self.0.seek_read(buffer, offset)? == buffer.len();
        if whole { Ok(()) } else { Err(io::ErrorKind::UnexpectedEof.into()) }
    }

    #[cfg(windows)]
    fn write_at(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        let whole = self.0.seek_write(bytes, offset)? == bytes.len();
        if whole { Ok(()) } else { Err(io::ErrorKind::WriteZero.into()) }
    }

    #[cfg(target_os = "linux")]
    fn allocate(&self, offset: u64, len: u64) -> io::Result<()> {
        match rustix::fs::fallocate(&self.0, rustix::fs::FallocateFlags::empty(), offset, len) {
            Err(rustix::io::Errno::OPNOTSUPP) => self.write_at(offset, &vec![0; len as usize]),
            result => Ok(result?),
        }
    }

    #[cfg(unix)]
    fn is_deleted(&self) -> bool {
        // Reading a file's timestamps makes Linux update them at the next write, which slows that
        // write's sync by half. So ask for the link count alone.
        #[cfg(target_os = "linux")]
        if let Ok(status) = rustix::fs::statx(
            &self.0,
            "",
            rustix::fs::AtFlags::EMPTY_PATH,
            rustix::fs::StatxFlags::NLINK,
        ) {
            return status.stx_nlink == 0;
        }
        self.0.metadata().is_ok_and(|metadata| metadata.nlink() == 0)
    }

    fn truncate(&self, size: u64) -> io::Result<()> {
        self.0.set_len(size)
    }

    fn sync(&self) -> io::Result<()> {
        self.0.sync_data()
    }
}
