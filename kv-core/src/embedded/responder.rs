//! The channel on which a background thread completes a caller's request.

use tokio::sync::oneshot;

use crate::engine::reply::Reply;
use crate::error::{Error, ErrorKind, Result};

pub fn closed_error() -> Error {
    Error::new(ErrorKind::Closed, "the database is closed")
}

/// The sending half of a reply. Dropping it sends `Closed`.
pub struct Responder<T>(oneshot::Sender<Result<T>>);

impl<T> Responder<T> {
    pub fn send(self, result: Result<T>) {
        // The caller may have dropped the reply.
        drop(self.0.send(result));
    }
}

pub fn create_response_channel<T: Send + 'static>() -> (Responder<T>, Reply<T>) {
    let (sender, receiver) = oneshot::channel();
    let reply = Reply::later(async { receiver.await.unwrap_or_else(|_| Err(closed_error())) });
    (Responder(sender), reply)
}
