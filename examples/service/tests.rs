//! The service over real HTTP on loopback.

use std::path::Path;
use std::time::Duration;

use record_layer::prelude::*;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::task::{JoinHandle, spawn_blocking};

use crate::app::Note;

struct Server {
    url: String,
    shutdown: CancellationToken,
    task: JoinHandle<anyhow::Result<()>>,
}

impl Server {
    async fn start(path: &Path) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (url, shutdown) =
            (format!("http://{}", listener.local_addr().unwrap()), CancellationToken::new());
        let serving = crate::serve(
            Database::open(path).await.unwrap(),
            listener,
            shutdown.clone().cancelled_owned(),
        );
        Self { url, shutdown, task: tokio::spawn(serving) }
    }

    async fn call(&self, method: &str, path: &str, body: Value) -> (u16, Value) {
        let request =
            axum::http::Request::builder().method(method).uri(format!("{}{path}", self.url));
        let request =
            request.header("content-type", "application/json").body(body.to_string()).unwrap();
        let client = ureq::config::Config::builder()
            .proxy(None)
            .http_status_as_error(false)
            .build()
            .new_agent();
        let exchange = move || {
            let mut response = client.run(request).unwrap();
            let body = serde_json::from_reader(response.body_mut().as_reader()).unwrap_or_default();
            (response.status().as_u16(), body)
        };
        spawn_blocking(exchange).await.unwrap()
    }

    async fn get(&self, path: &str) -> (u16, Value) {
        self.call("GET", path, Value::Null).await
    }

    async fn put(&self, path: &str) -> u16 {
        self.call("PUT", path, Value::Null).await.0
    }

    async fn add(&self, tenant: &str, slug: &str) -> u16 {
        self.call(
            "POST",
            &format!("/tenants/{tenant}/notes"),
            json!({ "slug": slug, "text": "Hello" }),
        )
        .await
        .0
    }

    async fn wait_for(&self, path: &str, is_ready: impl Fn(&Value) -> bool) -> Value {
        loop {
            match self.get(path).await {
                (200, body) if is_ready(&body) => return body,
                _ => tokio::time::sleep(Duration::from_millis(5)).await,
            }
        }
    }

    async fn stop(self) {
        self.shutdown.cancel();
        self.task.await.unwrap().unwrap();
    }
}

#[tokio::test]
async fn tenants_page_through_their_own_notes_and_errors_have_statuses() {
    let scratch = tempfile::tempdir().unwrap();
    let server = Server::start(scratch.path()).await;
    assert_eq!(server.add("acme", "early").await, 404);
    assert_eq!([server.put("/tenants/acme").await, server.put("/tenants/other").await], [204; 2]);
    let slugs = ["a", "b", "c", "d", "e"];
    for slug in slugs {
        assert_eq!(server.add("acme", slug).await, 201);
    }
    assert_eq!([server.add("acme", "A").await, server.add("other", "A").await], [409, 201]);
    assert_eq!(server.add("acme", &"long".repeat(5000)).await, 413);
    assert_eq!(server.get("/tenants/acme/notes/2").await.1["slug"], "b");
    assert_eq!(server.get("/tenants/other/notes/2").await.0, 404);

    let (mut page, mut listed) = (server.get("/tenants/acme/notes?size=2").await.1, Vec::new());
    loop {
        listed.extend(page["items"].as_array().unwrap().iter().map(|note| note["slug"].clone()));
        let Some(cursor) = page["next"].as_str() else { break };
        assert_eq!(server.get(&format!("/tenants/other/notes?cursor={cursor}")).await.0, 400);
        page = server.get(&format!("/tenants/acme/notes?size=2&cursor={cursor}")).await.1;
    }
    assert_eq!(listed, slugs);
    assert_eq!(server.get("/tenants/acme/notes?cursor=nonsense").await.0, 400);
    assert!(server.get("/stats").await.1["commits"].as_u64() > Some(6));
    server.stop().await;
}

#[tokio::test]
async fn a_job_goes_on_after_a_restart() {
    let scratch = tempfile::tempdir().unwrap();
    let store = Database::open(scratch.path())
        .await
        .unwrap()
        .store("acme")
        .with::<Note>()
        .open()
        .await
        .unwrap();
    let notes =
        (0..3000).map(|id| Note { id, slug: id.to_string(), text: String::new(), archived: false });
    store.load(notes).await.unwrap();
    drop(store);

    let (server, job) = (Server::start(scratch.path()).await, "/tenants/acme/archivals/spring");
    assert_eq!(server.put(job).await, 202);
    server.wait_for(job, |status| status["processed"] != 0).await;
    server.stop().await;

    let server = Server::start(scratch.path()).await;
    assert_eq!(server.wait_for(job, |status| status["finished"] == true).await["processed"], 3000);
    assert_eq!(server.get("/tenants/acme/notes").await.1["items"], json!([]));
    server.stop().await;
}
