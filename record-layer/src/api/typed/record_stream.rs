//! A stream of results that are decoded only as they are taken.
//!
//! A caller who drops each record before taking the next then reuses the same few allocations,
//! which is much quicker than making a whole batch of them and freeing it.

use std::marker::PhantomData;
use std::pin::Pin;
use std::task::Poll;

use futures_util::Stream;
use futures_util::stream::BoxStream;

use super::typed_query::decode_item;
use crate::error::Result;
use crate::field::Field;
use crate::query_core::batched_scan::ResultBatch;

/// The results in a series of batches. Only the step from one batch to the next is boxed.
pub(in crate::api) struct RecordStream<'a, I> {
    batch: Option<ResultBatch>,
    taken_count: usize,
    is_record: bool,
    batches: BoxStream<'a, Result<ResultBatch>>,
    item: PhantomData<fn() -> I>,
}

impl<'a, I> RecordStream<'a, I> {
    pub fn new(
        batches: impl Stream<Item = Result<ResultBatch>> + Send + 'a,
        is_record: bool,
    ) -> Self {
        Self {
            batch: None,
            taken_count: 0,
            is_record,
            batches: Box::pin(batches),
            item: PhantomData,
        }
    }
}

impl<I: Field> Stream for RecordStream<'_, I> {
    type Item = Result<I>;

    #[inline]
    fn poll_next(
        self: Pin<&mut Self>,
        context: &mut std::task::Context<'_>,
    ) -> Poll<Option<Result<I>>> {
        let this = self.get_mut();
        loop {
            if let Some(batch) =
                this.batch.as_ref().filter(|batch| this.taken_count < batch.rows.len())
            {
                let (key, value) = batch.rows.at(this.taken_count);
                this.taken_count += 1;
                return Poll::Ready(Some(decode_item(
                    batch.get_table(),
                    this.is_record,
                    key,
                    value,
                )));
            }
            (this.batch, this.taken_count) = (None, 0);
            this.batch = std::task::ready!(this.batches.as_mut().poll_next(context)?);
            if this.batch.is_none() {
                return Poll::Ready(None);
            }
        }
    }
}
