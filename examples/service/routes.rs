//! The HTTP interface.

use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, put};
use axum::{Json, Router};
use derive_more::From;
use record_layer::{Cursor, Error, ErrorKind, Page};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::app::{App, Note};

pub fn router(app: App) -> Router {
    Router::new()
        .route("/stats", get(stats))
        .route("/tenants/{tenant}", put(create_tenant))
        .route("/tenants/{tenant}/notes", get(list_notes).post(add_note))
        .route("/tenants/{tenant}/notes/{id}", get(get_note))
        .route("/tenants/{tenant}/archivals/{name}", put(start_archival).get(get_archival))
        .with_state(app)
}

#[derive(From)]
struct Failure(Error);

type Result<T> = std::result::Result<T, Failure>;

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        use ErrorKind::*;
        let status = match self.0.kind() {
            NotFound => StatusCode::NOT_FOUND,
            AlreadyExists | UniqueViolation | ReferenceViolation => StatusCode::CONFLICT,
            InvalidCursor | InvalidInput => StatusCode::BAD_REQUEST,
            TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            TimedOut | Unavailable | IndexNotReady | Cancelled | Closed => {
                StatusCode::SERVICE_UNAVAILABLE
            }
            _ => StatusCode::INTERNAL_SERVER_ERROR,
        };
        // A server error's message may name files, so it goes only to the log.
        if status.is_server_error() {
            tracing::error!(error = %self.0, "a request failed");
            return status.into_response();
        }
        (status, Json(json!({ "error": self.0.to_string() }))).into_response()
    }
}

fn missing(what: &str) -> Error {
    Error::new(ErrorKind::NotFound, format!("there is no such {what}"))
}

async fn stats(State(app): State<App>) -> Json<Value> {
    let stats = app.db.stats();
    Json(json!({
        "commits": stats.commits,
        "conflicts": stats.conflicts,
        "cache_bytes": stats.storage.cache_bytes,
        "checkpoint_lag_bytes": stats.storage.checkpoint_lag_bytes,
    }))
}

async fn create_tenant(State(app): State<App>, Path(tenant): Path<String>) -> Result<StatusCode> {
    app.create_tenant(&tenant).await?;
    Ok(StatusCode::NO_CONTENT)
}

#[derive(Deserialize)]
struct NewNote {
    slug: String,
    text: String,
}

async fn add_note(
    State(app): State<App>,
    Path(tenant): Path<String>,
    Json(NewNote { slug, text }): Json<NewNote>,
) -> Result<(StatusCode, Json<Note>)> {
    let store = app.tenant(&tenant).await?;
    let note = Note { id: store.next_key::<Note>().await?, slug, text, archived: false };
    store.write(async |tx| tx.insert(&note).await).await?;
    Ok((StatusCode::CREATED, Json(note)))
}

async fn get_note(
    State(app): State<App>,
    Path((tenant, id)): Path<(String, u64)>,
) -> Result<Json<Note>> {
    let note = app.tenant(&tenant).await?.read(async |tx| tx.get::<Note>(id).await).await?;
    Ok(Json(note.ok_or_else(|| missing("note"))?))
}

#[derive(Deserialize)]
struct Listing {
    #[serde(default)]
    archived: bool,
    size: Option<usize>,
    cursor: Option<Cursor>,
}

async fn list_notes(
    State(app): State<App>,
    Path(tenant): Path<String>,
    Query(listing): Query<Listing>,
) -> Result<Json<Page<Note>>> {
    let (query, size) =
        (Note::by_archived().eq(listing.archived), listing.size.unwrap_or(50).min(1000));
    let store = app.tenant(&tenant).await?;
    Ok(Json(store.read(async |tx| tx.page(query, size, listing.cursor.as_ref()).await).await?))
}

async fn start_archival(
    State(app): State<App>,
    Path((tenant, name)): Path<(String, String)>,
) -> Result<StatusCode> {
    app.archive_all(app.tenant(&tenant).await?, name);
    Ok(StatusCode::ACCEPTED)
}

async fn get_archival(
    State(app): State<App>,
    Path((tenant, name)): Path<(String, String)>,
) -> Result<Json<Value>> {
    let status =
        app.tenant(&tenant).await?.job(name).status().await?.ok_or_else(|| missing("job"))?;
    Ok(Json(json!({ "processed": status.processed, "finished": status.finished })))
}
