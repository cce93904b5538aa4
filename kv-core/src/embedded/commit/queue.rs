//! The queue of requests for the committer.

use std::collections::VecDeque;

use parking_lot::Mutex;

use crate::embedded::read::snapshot::ReadVersion;
use crate::embedded::responder::{Responder, closed_error, create_response_channel};
use crate::engine::Commit;
use crate::engine::reply::Reply;
use crate::error::{Error, Result};
use crate::mutation::Versionstamp;

#[expect(clippy::large_enum_variant, reason = "nearly every request is a commit")]
pub enum Request {
    /// A commit, with its read version.
    Commit(Commit, Option<ReadVersion>, Responder<Versionstamp>),
    /// Freezes the memtable, then requests a full compaction.
    Compact(Responder<()>),
    /// Shrinks the WAL, as the last step of a manual compaction.
    Trim(Responder<()>),
}

impl Request {
    pub fn reject(self, reason: Error) {
        match self {
            Self::Commit(.., responder) => responder.send(Err(reason)),
            Self::Compact(responder) | Self::Trim(responder) => responder.send(Err(reason)),
        }
    }
}

#[derive(Default)]
enum Phase {
    #[default]
    Open,
    /// Holds the callers of `close`.
    Closing(Vec<Responder<()>>),
    Closed,
}

#[derive(Default)]
pub struct RequestQueue(Mutex<(VecDeque<Request>, Phase)>);

impl RequestQueue {
    pub fn push(&self, request: Request) {
        let mut guard = self.0.lock();
        if let (requests, Phase::Open) = &mut *guard {
            requests.push_back(request);
        } else {
            drop(guard);
            request.reject(closed_error());
        }
    }

    pub fn len(&self) -> usize {
        self.0.lock().0.len()
    }

    pub fn pop_if(&self, predicate: impl FnOnce(&mut Request) -> bool) -> Option<Request> {
        self.0.lock().0.pop_front_if(predicate)
    }

    /// Rejects new requests. The reply comes once [`RequestQueue::finish_closing`] has been called.
    pub fn begin_closing(&self) -> Reply<()> {
        let (responder, reply) = create_response_channel();
        match &mut self.0.lock().1 {
            phase @ Phase::Open => *phase = Phase::Closing(vec![responder]),
            Phase::Closing(waiting) => waiting.push(responder),
            Phase::Closed => return Ok(()).into(),
        }
        reply
    }

    /// Whether a commit may bypass the queue. Any other kind of request needs such commits to
    /// pause.
    pub fn allows_direct_commit(&self) -> bool {
        let (requests, phase) = &*self.0.lock();
        matches!((phase, requests.front()), (Phase::Open, None | Some(Request::Commit(..))))
    }

    /// Whether the queue is empty and accepts no more requests.
    pub fn is_drained(&self) -> bool {
        matches!(&*self.0.lock(), (requests, Phase::Closing(_) | Phase::Closed) if requests.is_empty())
    }

    pub fn finish_closing(&self, result: &Result<()>) {
        let phase = std::mem::replace(&mut self.0.lock().1, Phase::Closed);
        if let Phase::Closing(waiting) = phase {
            waiting.into_iter().for_each(|responder| responder.send(result.clone()));
        }
    }
}
