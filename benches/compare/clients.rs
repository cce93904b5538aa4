//! Concurrent clients in a closed loop: each starts an operation when its previous one returns.

use std::time::Instant;

use anyhow::Result;
use fastrand::Rng;
use tokio::task::JoinSet;

use crate::bench::{Sampler, compute_rate};
use crate::latency::Latencies;

pub trait Client: Send + 'static {
    /// Whether operations block, so that the client needs a thread instead of a task.
    const IS_BLOCKING: bool;

    fn run_operation(&mut self, rng: &mut Rng) -> impl Future<Output = Result<()>> + Send;
}

/// Clients that run for the duration of a sample.
pub struct RunningClients<C> {
    started_at: Instant,
    tasks: JoinSet<Result<(C, Latencies)>>,
}

impl<C: Client> RunningClients<C> {
    pub fn start(clients: impl IntoIterator<Item = C>, sampler: &mut Sampler) -> Self {
        let (started_at, mut tasks) = (Instant::now(), JoinSet::new());
        for client in clients {
            let task = run_client(client, sampler.rng.fork(), started_at + sampler.duration);
            match C::IS_BLOCKING {
                true => tasks.spawn_blocking(|| pollster::block_on(task)),
                false => tasks.spawn(task),
            };
        }
        Self { started_at, tasks }
    }

    /// Returns the operations per second, their latencies, and the clients.
    pub async fn join(self) -> Result<(f64, Latencies, Vec<C>)> {
        let (mut latencies, mut clients) = (Latencies::default(), Vec::new());
        for result in self.tasks.join_all().await {
            let (client, client_latencies) = result?;
            latencies.append(client_latencies);
            clients.push(client);
        }
        Ok((compute_rate(latencies.get_count(), self.started_at), latencies, clients))
    }
}

async fn run_client<C: Client>(
    mut client: C,
    mut rng: Rng,
    deadline: Instant,
) -> Result<(C, Latencies)> {
    let (mut latencies, mut started_at) = (Latencies::default(), Instant::now());
    while started_at < deadline {
        client.run_operation(&mut rng).await?;
        let ended_at = Instant::now();
        latencies.push(ended_at - started_at);
        started_at = ended_at;
    }
    Ok((client, latencies))
}
