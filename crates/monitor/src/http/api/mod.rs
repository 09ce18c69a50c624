//! Our own API. Its types are in `crate::api`.

mod alerts;
mod cluster;
mod fabric;
mod openapi;
mod overview;
mod search;
#[cfg(test)]
mod tests;
mod view;

use axum::{
    Router,
    extract::{FromRequestParts, Query},
    http::request::Parts,
    routing::{delete, get, post},
};
use serde::de::DeserializeOwned;

use super::reply::Refusal;
use crate::Service;

type Answer<T> = Result<T, Refusal>;

pub fn routes() -> Router<Service> {
    Router::new()
        .route("/api/v1/overview", get(overview::overview))
        .route("/api/v1/live", get(overview::live))
        .route("/api/v1/trends", get(overview::trends))
        .route("/api/v1/map", get(fabric::map))
        .route("/api/v1/links", get(fabric::links))
        .route("/api/v1/search", get(search::search))
        .route("/api/v1/devices/{guid}", get(fabric::device))
        .route("/api/v1/ports/{guid}/{port}", get(fabric::port))
        .route("/api/v1/ports/{guid}/{port}/history", get(fabric::history))
        .route("/api/v1/nodes", get(cluster::nodes))
        .route("/api/v1/jobs", get(cluster::jobs))
        .route("/api/v1/jobs/{id}", get(cluster::job))
        .route("/api/v1/findings", get(cluster::findings))
        .route("/api/v1/report", get(cluster::report))
        .route("/api/v1/alerts", get(alerts::alerts))
        .route("/api/v1/alerts/{id}/accept", post(alerts::accept))
        .route("/api/v1/alerts/{id}/unsilence", post(alerts::unsilence_alert))
        .route("/api/v1/silences", get(alerts::silences).post(alerts::silence))
        .route("/api/v1/silences/{id}", delete(alerts::unsilence))
        .route("/api/v1/events", get(alerts::events))
        .route("/api/v1/openapi.json", get(openapi::document))
}

/// A query, which is refused in JSON like all else.
struct ApiQuery<T>(T);

impl<T: DeserializeOwned> FromRequestParts<Service> for ApiQuery<T> {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, _: &Service) -> Answer<Self> {
        let query =
            Query::try_from_uri(&parts.uri).map_err(|error| Refusal::bad_request(error.body_text()))?;
        Ok(Self(query.0))
    }
}

fn paged<T>(items: Vec<T>, offset: Option<usize>, limit: Option<usize>) -> impl Iterator<Item = T> {
    items.into_iter().skip(offset.unwrap_or(0)).take(limit.unwrap_or(usize::MAX))
}
