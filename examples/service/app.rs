//! The service's records, its tenants and its background work.

use std::collections::HashMap;
use std::sync::{Arc, RwLock};

use record_layer::Result;
use record_layer::prelude::*;
use serde::Serialize;
use tokio_util::task::TaskTracker;

#[record]
#[derive(Serialize)]
pub struct Note {
    #[key]
    pub id: u64,
    #[unique(casefold)]
    pub slug: String,
    pub text: String,
    #[index]
    pub archived: bool,
}

#[derive(Clone)]
pub struct App {
    pub db: Database,
    /// Opening a store reads its catalog, so handles are kept.
    tenants: Arc<RwLock<HashMap<String, Store>>>,
    jobs: TaskTracker,
    stopping: CancellationToken,
}

impl App {
    /// Resumes the jobs that the last shutdown or crash interrupted.
    pub async fn start(db: Database) -> Result<Self> {
        let app = Self {
            db,
            tenants: Arc::default(),
            jobs: TaskTracker::new(),
            stopping: CancellationToken::new(),
        };
        for name in app.db.stores().await? {
            let store = app.tenant(&name).await?;
            for job in store.jobs().await?.into_iter().filter(|job| !job.finished) {
                app.archive_all(store.clone(), job.name);
            }
        }
        Ok(app)
    }

    pub async fn create_tenant(&self, name: &str) -> Result<()> {
        self.db.store(name).with::<Note>().open().await.map(drop)
    }

    pub async fn tenant(&self, name: &str) -> Result<Store> {
        if let Some(store) = self.tenants.read().expect("no holder panics").get(name) {
            return Ok(store.clone());
        }
        let store = self.db.store(name).with::<Note>().existing().open().await?;
        Ok(self
            .tenants
            .write()
            .expect("no holder panics")
            .entry(name.into())
            .or_insert(store)
            .clone())
    }

    /// Archives every note in the background. Asking twice under one name does it once.
    pub fn archive_all(&self, store: Store, name: String) {
        let job = store.job(name).cancel_on(self.stopping.clone()).throttle(2000);
        self.jobs.spawn(async move {
            let archive =
                async |tx: &WriteTx, note: Note| tx.put(&Note { archived: true, ..note }).await;
            match job.for_each(Note::by_archived().eq(false), archive).await {
                Err(error) if error.kind() != ErrorKind::Cancelled => {
                    tracing::error!(%error, "a job stopped")
                }
                _ => {}
            }
        });
    }

    pub async fn stop(self) -> Result<()> {
        self.stopping.cancel();
        self.jobs.close();
        self.jobs.wait().await;
        self.db.close().await
    }
}
