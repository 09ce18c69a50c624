//! The read routes of NVIDIA's UFM, in the shapes that its public clients expect.

mod counters;
mod events;
mod fabrics;
mod links;
mod names;
mod ports;
mod query;
mod schemas;
mod systems;

use aide::axum::{
    ApiRouter,
    routing::{get_with, post_with},
};
use axum::Json;
use schemars::JsonSchema;
use serde::Serialize;

use super::openapi::summary;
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

pub fn routes() -> ApiRouter<Service> {
    let version = async || Json(VERSION);
    let routes = ApiRouter::new()
        .api_route(
            "/app/ufm_version",
            get_with(version, summary("The release of UFM that these routes follow")),
        )
        .api_route("/app/events", get_with(events::events, summary("Events, oldest first")))
        .api_route("/app/events/{id}", get_with(events::event, summary("One event")))
        .api_route("/app/alarms", get_with(events::alarms, summary("The alerts that fire")))
        .api_route("/app/alarms/{id}", get_with(events::alarm, summary("One alert that fires")))
        .api_route("/resources/systems", get_with(systems::list, summary("Switches, adapters and routers")))
        .api_route(
            "/resources/systems/{names}",
            get_with(systems::named, summary("Systems by GUID or name, with commas")),
        )
        .api_route("/resources/ports", get_with(ports::list, summary("Ports")))
        .api_route("/resources/ports/{names}", get_with(ports::named, summary("Ports by name, with commas")))
        .api_route("/resources/links", get_with(links::list, summary("The cables that are up")))
        .api_route(
            "/monitoring/snapshot",
            post_with(counters::snapshot, summary("Counters by time, class and name")),
        )
        .api_route(
            "/monitoring/session/0/data",
            get_with(counters::default_session, summary("Counters of all ports, by time, class and name")),
        )
        .api_route(
            "/monitoring/ports/counters",
            get_with(counters::list, summary("Ports' counters. UFM lacks this route")),
        )
        .with_path_items(|item| item.tag("UFM"));
    PREFIXES.into_iter().fold(ApiRouter::new(), |all, prefix| all.nest(prefix, routes.clone()))
}
