//! The read routes of NVIDIA's UFM, in the shapes that its public clients expect.

mod counters;
mod events;
mod fabrics;
mod links;
mod names;
mod openapi;
mod ports;
mod query;
mod systems;

use axum::{
    Json, Router,
    routing::{get, post},
};
pub use openapi::paths;
use schemars::JsonSchema;
use serde::Serialize;

use crate::Service;

/// UFM takes a password under the first and a token under the second. The guard takes either under both.
const PREFIXES: [&str; 2] = ["/ufmRest", "/ufmRestV3"];

#[derive(Serialize, JsonSchema)]
struct UfmVersion {
    /// The release of UFM whose shapes these routes follow.
    ufm_release_version: &'static str,
    beowright_version: &'static str,
}

const VERSION: UfmVersion =
    UfmVersion { ufm_release_version: "6.23.1-0", beowright_version: env!("CARGO_PKG_VERSION") };

/// None of them changes anything, whatever its method.
pub fn is_route(path: &str) -> bool {
    PREFIXES.iter().any(|prefix| path.strip_prefix(prefix).is_some_and(|rest| rest.starts_with('/')))
}

pub fn routes() -> Router<Service> {
    let routes = Router::new()
        .route("/app/ufm_version", get(async || Json(VERSION)))
        .route("/app/events", get(events::events))
        .route("/app/events/{id}", get(events::event))
        .route("/app/alarms", get(events::alarms))
        .route("/app/alarms/{id}", get(events::alarm))
        .route("/resources/systems", get(systems::list))
        .route("/resources/systems/{names}", get(systems::named))
        .route("/resources/ports", get(ports::list))
        .route("/resources/ports/{names}", get(ports::named))
        .route("/resources/links", get(links::list))
        .route("/monitoring/snapshot", post(counters::snapshot))
        .route("/monitoring/session/0/data", get(counters::default_session))
        .route("/monitoring/ports/counters", get(counters::list));
    PREFIXES.into_iter().fold(Router::new(), |all, prefix| all.nest(prefix, routes.clone()))
}
