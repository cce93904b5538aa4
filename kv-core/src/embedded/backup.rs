//! Copying a database, at one version, into a new one.

use std::path::Path;

use super::file_system::directory::Directory;
use super::file_system::staging::Staging;
use super::format::manifest::Manifest;
use super::format::wal::Wal;
use super::handle::Embedded;
use super::options::{EmbeddedOptions, Sizes};
use super::sstable::builder::SsTableBuilder;
use crate::engine::{Engine, RangeRequest};
use crate::error::Result;
use crate::keys::successor;
use crate::limits;
use crate::pairs::Pairs;
use crate::runtime::spawn_blocking;

const BATCH_BYTES: usize = 256 << 10;
/// A restore reads each block once, so it needs little cache.
const RESTORE_BUDGET_BYTES: usize = 16 << 20;

/// Copies a live database, as of one version, into a new database at `dest`.
///
/// Writers continue meanwhile. `dest` must not exist or be an empty directory, and appears only
/// once the copy is complete and durable. An engine without [`Engine::pin`] returns `Unsupported`.
pub async fn backup(engine: &dyn Engine, dest: impl AsRef<Path>) -> Result<()> {
    let snapshot = engine.pin().await?;
    let manifest = Manifest { version: snapshot.version(), ..Manifest::new(engine.env().random()) };
    let dest = dest.as_ref().to_owned();
    let mut writer = spawn_blocking(move || BackupWriter::begin(&dest, manifest)).await?;
    let (mut begin, end) = (Vec::new(), vec![0xff; limits::KEY_BYTES + 1]);
    loop {
        let request = RangeRequest {
            begin: &begin,
            end: &end,
            reverse: false,
            limit: usize::MAX,
            target_bytes: BATCH_BYTES,
        };
        let batch = snapshot.range(request).await?;
        let next = batch.rows.last().filter(|_| batch.more).map(|(key, _)| successor(key));
        writer = spawn_blocking(move || writer.add(&batch.rows).map(|()| writer)).await?;
        match next {
            Some(next) => begin = next,
            None => return spawn_blocking(move || writer.finish()).await,
        }
    }
}

/// Makes a new database at `dest` from a backup, checking all of its data on the way.
///
/// `dest` is treated as in [`backup`](fn@backup), and the backup is not changed.
pub async fn restore(backup: impl AsRef<Path>, dest: impl AsRef<Path>) -> Result<()> {
    let (path, options) = (
        backup.as_ref().to_owned(),
        EmbeddedOptions::default().memory_budget(RESTORE_BUDGET_BYTES),
    );
    let source = spawn_blocking(move || Embedded::open_read_only(path, options)).await?;
    self::backup(&source, dest).await
}

/// A database being written, which is removed if it is dropped.
struct BackupWriter {
    builder: SsTableBuilder,
    directory: Directory,
    manifest: Manifest,
    staging: Staging,
}

impl BackupWriter {
    fn begin(dest: &Path, mut manifest: Manifest) -> Result<Self> {
        let staging = Staging::create(dest)?;
        let directory = staging.to_directory();
        let builder = SsTableBuilder::create(
            &directory,
            manifest.salt,
            manifest.next_sstable_id,
            Sizes::default(),
        )?;
        manifest.next_sstable_id += 1;
        Ok(Self { builder, directory, manifest, staging })
    }

    fn add(&mut self, rows: &Pairs) -> Result<()> {
        rows.iter().try_for_each(|(key, value)| self.builder.push(key, Some(value)))
    }

    fn finish(self) -> Result<()> {
        let Self { mut builder, directory, mut manifest, staging } = self;
        manifest.sstables.extend(builder.finish(&Pairs::default())?);
        drop(builder);
        Wal::create(&directory, Sizes::default())?;
        manifest.write(&directory)?;
        staging.publish()
    }
}
