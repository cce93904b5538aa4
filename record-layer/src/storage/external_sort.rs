//! An external merge sort of fixed-size byte strings, within a memory budget.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::Range;

/// The minimum number of items per read or write, however small the budget.
const MIN_BUFFER_ITEMS: usize = 16;

/// Collects items of `N` bytes, and spills each full buffer to a temporary file as a sorted run.
pub(crate) struct ExternalSorter<const N: usize> {
    buffer: Vec<[u8; N]>,
    max_items: usize,
    file: Option<File>,
    /// The byte range of each run in `file`.
    runs: Vec<Range<u64>>,
}

impl<const N: usize> ExternalSorter<N> {
    pub fn new(memory_bytes: usize) -> Self {
        let max_items = (memory_bytes / N).max(MIN_BUFFER_ITEMS);
        Self { buffer: Vec::new(), max_items, file: None, runs: Vec::new() }
    }

    pub fn push(&mut self, item: [u8; N]) -> io::Result<()> {
        if self.buffer.len() == self.max_items {
            self.spill_buffer()?;
        }
        let length = self.buffer.len();
        if length == self.buffer.capacity() {
            // `Vec`'s own doubling could exceed the budget.
            self.buffer.reserve_exact(length.clamp(1, self.max_items - length));
        }
        self.buffer.push(item);
        Ok(())
    }

    fn spill_buffer(&mut self) -> io::Result<()> {
        let file = match &mut self.file {
            Some(file) => file,
            None => self.file.insert(tempfile::tempfile()?),
        };
        self.buffer.sort_unstable();
        let (start, bytes) =
            (self.runs.last().map_or(0, |run| run.end), self.buffer.as_flattened());
        file.seek(SeekFrom::Start(start))?;
        file.write_all(bytes)?;
        self.runs.push(start..start + bytes.len() as u64);
        self.buffer.clear();
        Ok(())
    }

    /// Calls `visit` with every item, in ascending order.
    pub fn for_each_sorted(mut self, mut visit: impl FnMut([u8; N])) -> io::Result<()> {
        if self.file.is_some() {
            self.spill_buffer()?;
        }
        let Some(file) = self.file else {
            self.buffer.sort_unstable();
            self.buffer.into_iter().for_each(visit);
            return Ok(());
        };
        drop(self.buffer);
        let batch_size = (self.max_items / self.runs.len()).max(MIN_BUFFER_ITEMS);
        let create_reader = |unread| RunReader { unread, batch_size, batch: Vec::new() };
        let mut readers: Vec<_> = self.runs.into_iter().map(create_reader).collect();
        let mut heap = BinaryHeap::with_capacity(readers.len());
        for (index, reader) in readers.iter_mut().enumerate() {
            heap.extend(reader.read_item(&file)?.map(|item| Reverse((item, index))));
        }
        while let Some(Reverse((item, index))) = heap.pop() {
            visit(item);
            heap.extend(readers[index].read_item(&file)?.map(|item| Reverse((item, index))));
        }
        Ok(())
    }
}

struct RunReader<const N: usize> {
    unread: Range<u64>,
    batch_size: usize,
    /// The buffered items, in descending order.
    batch: Vec<[u8; N]>,
}

impl<const N: usize> RunReader<N> {
    fn read_item(&mut self, mut file: &File) -> io::Result<Option<[u8; N]>> {
        if self.batch.is_empty() && !self.unread.is_empty() {
            let remaining_items = (self.unread.end - self.unread.start) as usize / N;
            self.batch.resize(remaining_items.min(self.batch_size), [0; N]);
            file.seek(SeekFrom::Start(self.unread.start))?;
            file.read_exact(self.batch.as_flattened_mut())?;
            self.unread.start += (self.batch.len() * N) as u64;
            self.batch.reverse();
        }
        Ok(self.batch.pop())
    }
}
