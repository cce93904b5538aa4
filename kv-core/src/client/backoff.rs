//! Exponential backoff between attempts, on FoundationDB's schedule.

use std::time::Duration;

use super::Client;
use crate::error::Error;

const FIRST_DELAY: Duration = Duration::from_millis(10);
/// The maximum delay after an error that means that the cluster is out of memory.
const OVERLOAD_DELAY: Duration = Duration::from_secs(30);

/// Random delays below a ceiling that doubles.
#[derive(Default)]
pub(crate) struct Backoff {
    doublings: u32,
}

impl Backoff {
    pub async fn sleep(&mut self, client: &Client, error: &Error) {
        let max_delay = client.options().max_retry_delay;
        let delay = match error.code() {
            // There is no contention: the attempt only needs a newer version, or the storage to
            // catch up.
            Some(1007 | 1009) => FIRST_DELAY.min(max_delay),
            Some(1042 | 1078) => self.next_jittered_delay(client, OVERLOAD_DELAY),
            _ => self.next_jittered_delay(client, max_delay),
        };
        client.env().clock().sleep(delay).await;
    }

    fn next_jittered_delay(&mut self, client: &Client, max_delay: Duration) -> Duration {
        let ceiling = max_delay.min(FIRST_DELAY * 2u32.saturating_pow(self.doublings));
        self.doublings = self.doublings.saturating_add(1);
        ceiling / 1024 * (client.env().random() % 1024) as u32
    }
}
