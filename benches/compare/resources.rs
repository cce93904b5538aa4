//! The process's use of the disk, the page cache and the CPU.

use std::fs::{File, Metadata};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use cpu_time::ProcessTime;

/// The write-ahead logs of SQLite, record-layer and fjall.
const LOG_SUFFIXES: [&str; 3] = ["-wal", ".log", ".jnl"];

/// The allocated size of a database's files.
#[derive(Clone, Copy, Default)]
pub struct DiskUsage {
    pub data_bytes: u64,
    pub log_bytes: u64,
}

impl DiskUsage {
    pub fn measure(directory: &Path) -> Result<Self> {
        let mut usage = Self::default();
        for (path, metadata) in list_files(directory)? {
            let bytes = cfg_select! {
                unix => std::os::unix::fs::MetadataExt::blocks(&metadata) * 512,
                _ => metadata.len(),
            };
            match LOG_SUFFIXES.iter().any(|suffix| path.to_string_lossy().ends_with(suffix)) {
                true => usage.log_bytes += bytes,
                false => usage.data_bytes += bytes,
            }
        }
        Ok(usage)
    }

    pub fn get_total_bytes(self) -> f64 {
        (self.data_bytes + self.log_bytes) as f64
    }

    pub fn merge_peaks(self, other: Self) -> Self {
        Self {
            data_bytes: self.data_bytes.max(other.data_bytes),
            log_bytes: self.log_bytes.max(other.log_bytes),
        }
    }
}

fn list_files(directory: &Path) -> io::Result<Vec<(PathBuf, Metadata)>> {
    let mut files = Vec::new();
    for entry in directory.read_dir()? {
        let path = entry?.path();
        match path.metadata() {
            Ok(metadata) if metadata.is_dir() => files.extend(list_files(&path)?),
            Ok(metadata) => files.push((path, metadata)),
            // A compaction deleted the file after it was listed.
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            Err(error) => return Err(error),
        }
    }
    Ok(files)
}

/// Evicts the files in `directory` from the page cache. Mapped pages would stay, so the database
/// must be closed.
pub fn evict_files(directory: &Path) -> Result<()> {
    for (path, _) in list_files(directory)? {
        let file = File::open(&path)?;
        // Dirty pages would stay too.
        file.sync_all()?;
        let result: io::Result<()> = cfg_select! {
            target_os = "linux" => {
                rustix::fs::fadvise(&file, 0, None, rustix::fs::Advice::DontNeed).map_err(Into::into)
            }
            _ => Err(ErrorKind::Unsupported.into()),
        };
        result.with_context(|| format!("cannot evict {} from the page cache", path.display()))?;
    }
    Ok(())
}

/// Reads the files in `directory` into the page cache, which may have evicted them while they were
/// idle during another backend's turn.
pub fn cache_files(directory: &Path) -> Result<()> {
    for (path, _) in list_files(directory)? {
        io::copy(&mut io::BufReader::with_capacity(1 << 20, File::open(path)?), &mut io::sink())?;
    }
    Ok(())
}

/// Returns the bytes that this process has passed to write calls, or NaN outside Linux.
pub fn get_written_bytes() -> Result<f64> {
    if cfg!(not(target_os = "linux")) {
        return Ok(f64::NAN);
    }
    // `write_bytes` would count a complete folio, of up to 2 MiB, for each write that dirties one.
    let counters = std::fs::read_to_string("/proc/self/io")?;
    let value = counters.lines().find_map(|line| line.strip_prefix("wchar: "));
    Ok(value.context("/proc/self/io has no `wchar` line")?.parse()?)
}

/// Runs `work`, and meanwhile calls `poll` every 20 ms to update `state`.
pub async fn monitor_work<T, S: Send + 'static>(
    work: impl Future<Output = Result<T>>,
    mut state: S,
    poll: impl Fn(S) -> Result<S> + Send + 'static,
) -> Result<(T, S)> {
    let (sender, receiver) = mpsc::channel::<()>();
    let monitor = tokio::task::spawn_blocking(move || {
        while receiver.recv_timeout(Duration::from_millis(20)) == Err(RecvTimeoutError::Timeout) {
            state = poll(state)?;
        }
        poll(state)
    });
    let output = work.await;
    drop(sender);
    Ok((output?, monitor.await??))
}

/// Waits until background work has stopped, so that it does not slow another backend's sample.
pub async fn wait_until_idle() -> Result<()> {
    // Longer than record-layer's delay before its idle maintenance.
    const INTERVAL: Duration = Duration::from_millis(500);
    const TIMEOUT: Duration = Duration::from_mins(5);
    let started_at = Instant::now();
    loop {
        let cpu_time = ProcessTime::now();
        tokio::time::sleep(INTERVAL).await;
        if cpu_time.elapsed() < INTERVAL / 25 {
            return Ok(());
        }
        ensure!(started_at.elapsed() < TIMEOUT, "background work still runs after {TIMEOUT:?}");
    }
}
