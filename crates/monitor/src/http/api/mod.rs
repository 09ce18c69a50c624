//! Our own API. Its types are in `crate::api`.

mod alerts;
mod cluster;
mod fabric;
mod overview;
mod search;
#[cfg(test)]
mod tests;
mod view;

use aide::{
    OperationInput,
    axum::{
        ApiRouter,
        routing::{delete_with, get_with, post_with},
    },
    generate::GenContext,
    openapi::Operation,
};
use axum::{
    Json,
    extract::{FromRequestParts, Query},
    http::request::Parts,
};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;

use super::{
    access,
    openapi::{describe_input, summary},
    reply::Refusal,
};
use crate::{Service, api::Silence};

type Answer<T> = Result<T, Refusal>;

pub fn routes() -> ApiRouter<Service> {
    let silence = post_with(alerts::silence, |operation| {
        operation.summary("Silence alerts").response::<201, Json<Silence>>()
    });
    ApiRouter::new()
        .api_route("/api/v1/overview", get_with(overview::overview, summary("What is wrong, and the totals")))
        .api_route("/api/v1/trends", get_with(overview::trends, summary("Totals over time")))
        .api_route("/api/v1/map", get_with(fabric::map, summary("All devices and links of a subnet")))
        .api_route("/api/v1/links", get_with(fabric::links, summary("Links, with the jobs that cross them")))
        .api_route(
            "/api/v1/search",
            get_with(search::search, summary("The devices, ports and jobs that a text names")),
        )
        .api_route("/api/v1/devices/{guid}", get_with(fabric::device, summary("A device and its ports")))
        .api_route(
            "/api/v1/ports/{guid}/{port}",
            get_with(fabric::port, summary("A port, its counters and its link")),
        )
        .api_route(
            "/api/v1/ports/{guid}/{port}/history",
            get_with(fabric::history, summary("How a port's counters rose")),
        )
        .api_route(
            "/api/v1/nodes",
            get_with(cluster::nodes, summary("Nodes, with their state, health, jobs and GPUs")),
        )
        .api_route("/api/v1/jobs", get_with(cluster::jobs, summary("The queue")))
        .api_route(
            "/api/v1/jobs/{id}",
            get_with(cluster::job, summary("A job, with its links and their errors")),
        )
        .api_route("/api/v1/findings", get_with(cluster::findings, summary("What the checks have found")))
        .api_route("/api/v1/report", get_with(cluster::report, summary("The job report")))
        .api_route("/api/v1/alerts", get_with(alerts::alerts, summary("Alerts")))
        .api_route(
            "/api/v1/alerts/{id}/accept",
            post_with(alerts::accept, summary("Accept a lost link or switch as normal")),
        )
        .api_route(
            "/api/v1/alerts/{id}/unsilence",
            post_with(alerts::unsilence_alert, summary("End every silence for this alert alone")),
        )
        .api_route("/api/v1/silences", get_with(alerts::silences, summary("Silences")))
        .api_route("/api/v1/silences/{id}", delete_with(alerts::unsilence, summary("End a silence")))
        .api_route("/api/v1/events", get_with(alerts::events, summary("Events")))
        .api_route("/api/v1/access", get_with(access::describe, summary("Whether the request is signed in")))
        .api_route("/api/v1/silences", silence)
        .api_route("/api/v1/live", get_with(overview::live, overview::describe_live))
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

impl<T: JsonSchema> OperationInput for ApiQuery<T> {
    fn operation_input(context: &mut GenContext, operation: &mut Operation) {
        describe_input::<Query<T>>(context, operation);
    }
}

fn paged<T>(items: Vec<T>, offset: Option<usize>, limit: Option<usize>) -> impl Iterator<Item = T> {
    items.into_iter().skip(offset.unwrap_or(0)).take(limit.unwrap_or(usize::MAX))
}
