//! A web service on axum: a store for each tenant, paged lists, a background job and a graceful
//! shutdown.
//!
//! `cargo run --release --example service [PATH [ADDRESS]]`, and then:
//!
//! ```sh
//! curl -X PUT localhost:3000/tenants/acme
//! curl localhost:3000/tenants/acme/notes --json '{"slug": "hello", "text": "Hello, world"}'
//! curl 'localhost:3000/tenants/acme/notes?size=10'
//! curl -X PUT localhost:3000/tenants/acme/archivals/spring
//! ```
//!
//! It authenticates nobody: a real service takes the tenant from the caller's credentials.

mod app;
mod routes;
#[cfg(test)]
mod tests;

use record_layer::prelude::*;
use tokio::net::TcpListener;

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    // `RUST_LOG=kv_core=debug,record_layer=debug` shows transactions, retries and chunks.
    tracing_subscriber::fmt::init();
    let mut args = std::env::args().skip(1);
    let db = Database::open(args.next().unwrap_or("service.db".into())).await?;
    let listener = TcpListener::bind(args.next().unwrap_or("127.0.0.1:3000".into())).await?;
    println!("listening on http://{}", listener.local_addr()?);
    serve(db, listener, async { _ = tokio::signal::ctrl_c().await }).await
}

/// Serves until `shutdown`, then finishes the requests under way, stops the jobs between two
/// chunks, and closes the database.
async fn serve(
    db: Database,
    listener: TcpListener,
    shutdown: impl Future<Output = ()> + Send + 'static,
) -> anyhow::Result<()> {
    let app = app::App::start(db).await?;
    axum::serve(listener, routes::router(app.clone())).with_graceful_shutdown(shutdown).await?;
    Ok(app.stop().await?)
}
