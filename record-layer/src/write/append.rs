//! Records whose key is their position in commit order.
//!
//! An append is planned as an insert with a placeholder for the commit's versionstamp. Each write
//! that holds the placeholder then becomes one that the engine stamps.

use std::sync::atomic::Ordering;
use std::sync::{Arc, Weak};

use futures_util::future::BoxFuture;
use kv_core::{Mutations, Op, PendingStamp, Versionstamp};

use crate::context::{TransactionState, WriteContext};
use crate::error::{Result, error};
use crate::index::update;
use crate::metadata::row::Row;
use crate::metadata::table::Table;
use crate::types::stamp::Stamp;

/// The [`Stamp`] of an appended record. Await it after the transaction has committed.
#[derive(Clone)]
pub struct Appended {
    version: PendingStamp,
    epoch: u16,
    order: u32,
    attempt: Weak<TransactionState>,
}

impl IntoFuture for Appended {
    type Output = Result<Stamp>;
    type IntoFuture = BoxFuture<'static, Result<Stamp>>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move {
            if self
                .attempt
                .upgrade()
                .is_some_and(|attempt| attempt.is_in_closure.load(Ordering::Relaxed))
            {
                return Err(error!(
                    InvalidInput,
                    "an appended record has no stamp before the commit: return the handle from the closure, and await it outside"
                ));
            }
            Ok(Stamp::new(self.epoch, self.version.await?, self.order))
        })
    }
}

impl WriteContext {
    pub(crate) async fn append_row(&self, table: &Table, row: Row) -> Result<Appended> {
        check_appendable(table)?;
        let _write_lock = self.acquire_write_lock(table, &[], &[]).await;
        let (placeholder, order) = *self.state.effects.lock().appended.get_or_insert_with(|| {
            // Above every real version, and random so that no field can hold it by chance.
            let mut placeholder = [0xFF; 10];
            placeholder[2..].copy_from_slice(&self.raw().env().random().to_le_bytes());
            (placeholder, 0)
        });
        let epoch = self.get_epoch();
        let rows = [table.stamped(&row, Stamp::new(epoch, placeholder, order))?];
        let (mut planned, mut needed) = (Mutations::default(), Vec::new());
        let changes = self.plan_replace(table, &rows, &[None], &mut planned).await?;
        for change in &changes {
            update::list_prefetch_keys(
                self,
                table,
                change.key,
                change.new.as_deref().unwrap_or_default(),
                &mut needed,
            )?;
        }
        self.defer_stamped(&planned)?;
        self.record_written_keys(table, &changes, true);
        let mut effects = self.state.effects.lock();
        effects.appended = Some((placeholder, order + 1));
        effects.needed_by_appends.extend(needed);
        Ok(Appended {
            version: self.raw().versionstamp(),
            epoch,
            order,
            attempt: Arc::downgrade(&self.state),
        })
    }

    /// Makes writes that name appended records at the commit, which fills in their stamps.
    pub(crate) fn defer_stamped(&self, writes: &Mutations) -> Result<()> {
        let (placeholder, _) = self.state.effects.lock().appended.expect("an append has begun");
        Ok(self.raw().defer(&convert_to_stamped(writes, placeholder))?)
    }
}

fn check_appendable(table: &Table) -> Result<()> {
    let stamp =
        table.definition.key.last().and_then(|&id| table.definition.latest().fields().find(id));
    for index in &table.indexes {
        if !index.get_maintainer().supports_append() {
            return Err(error!(
                Unsupported for index,
                "{table} cannot be appended to: index {index} needs the complete key before the commit"
            ));
        }
        if stamp.is_some_and(|(field, _)| index.inputs.contains(&field)) {
            return Err(error!(
                Unsupported for index,
                "{table} cannot be appended to while {index} names its stamp; every index already ends in the key"
            ));
        }
    }
    Ok(())
}

/// `planned`, with the engine told to fill in the placeholder.
fn convert_to_stamped(planned: &Mutations, placeholder: Versionstamp) -> Mutations {
    let offset = |bytes: &[u8]| {
        Some((bytes.array_windows().rposition(|range| *range == placeholder)? as u32).to_le_bytes())
    };
    let mut out = Mutations::default();
    for write in planned.iter() {
        if let Some(offset) = offset(write.key) {
            out.push_joined(Op::SetStampedKey, &[write.key, &offset], &[write.param]);
        } else if let Some(offset) = offset(write.param) {
            out.push_joined(Op::SetStampedValue, &[write.key], &[write.param, &offset]);
        } else {
            out.push(write.op, write.key, write.param);
        }
    }
    out
}

debug_as_name!(Appended);
