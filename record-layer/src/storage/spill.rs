//! An array that moves to a temporary file once it exceeds a memory budget.

use std::io::{self, Read, Seek, SeekFrom, Write};
use std::marker::PhantomData;
use std::ops::Range;

use tempfile::SpooledTempFile;
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::error::{Error, Result, error};

/// A growable array of plain values.
pub(crate) struct SpillVec<T> {
    file: SpooledTempFile,
    length: u64,
    item_type: PhantomData<T>,
}

impl<T: Clone + FromBytes + IntoBytes + Immutable> SpillVec<T> {
    pub fn new(memory_bytes: usize) -> Self {
        Self { file: SpooledTempFile::new(memory_bytes), length: 0, item_type: PhantomData }
    }

    pub fn create_zeroed(length: u64, memory_bytes: usize) -> Result<Self> {
        let mut array = Self { length, ..Self::new(memory_bytes) };
        array.file.set_len(length * size_of::<T>() as u64).map_err(convert_spill_error)?;
        Ok(array)
    }

    pub fn len(&self) -> u64 {
        self.length
    }

    pub fn get(&mut self, index: u64) -> Result<T> {
        let mut item = T::new_zeroed();
        self.seek(index)?.read_exact(item.as_mut_bytes()).map_err(convert_spill_error)?;
        Ok(item)
    }

    pub fn get_range(&mut self, range: Range<u64>) -> Result<Vec<T>> {
        let mut items = vec![T::new_zeroed(); (range.end - range.start) as usize];
        self.seek(range.start)?.read_exact(items.as_mut_bytes()).map_err(convert_spill_error)?;
        Ok(items)
    }

    pub fn set(&mut self, index: u64, item: &T) -> Result<()> {
        self.seek(index)?.write_all(item.as_bytes()).map_err(convert_spill_error)
    }

    pub fn push(&mut self, item: &T) -> Result<()> {
        self.extend(std::slice::from_ref(item))
    }

    pub fn extend(&mut self, items: &[T]) -> Result<()> {
        self.seek(self.length)?.write_all(items.as_bytes()).map_err(convert_spill_error)?;
        self.length += items.len() as u64;
        Ok(())
    }

    pub fn pop(&mut self) -> Result<Option<T>> {
        let Some(index) = self.length.checked_sub(1) else { return Ok(None) };
        self.length = index;
        self.get(index).map(Some)
    }

    fn seek(&mut self, index: u64) -> Result<&mut SpooledTempFile> {
        let offset = index * size_of::<T>() as u64;
        self.file.seek(SeekFrom::Start(offset)).map_err(convert_spill_error)?;
        Ok(&mut self.file)
    }
}

pub(crate) fn convert_spill_error(cause: io::Error) -> Error {
    let directory = std::env::temp_dir();
    error!(Io, "cannot use a temporary file in {}: {cause}", directory.display())
}
