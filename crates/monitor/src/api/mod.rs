//! The JSON of our own API. Times are seconds since 1970, sizes are bytes, and unknown is `null`.
//! What may be old has a [`Seen`], and what may have been counted in part is a [`Count`].
//!
//! | Under `/api/v1` | Query or body | Answer |
//! |---|---|---|
//! | `GET /overview` | | [`Overview`] |
//! | `GET /live` | | Server-sent events, each an [`Update`] |
//! | `GET /map` | [`SubnetQuery`] | [`Map`] |
//! | `GET /links` | [`LinkQuery`] | [`Links`] |
//! | `GET /search` | [`SearchQuery`] | [`Found`] |
//! | `GET /devices/GUID` | [`SubnetQuery`] | [`DeviceDetail`] |
//! | `GET /ports/GUID/NUMBER` | [`SubnetQuery`] | [`PortDetail`] |
//! | `GET /ports/GUID/NUMBER/history` | [`HistoryQuery`] | [`PortHistory`] |
//! | `GET /trends` | [`HistoryQuery`] | [`Trends`] |
//! | `GET /nodes` | | [`Nodes`] |
//! | `GET /jobs` | [`JobQuery`] | [`Jobs`] |
//! | `GET /jobs/ID` | | [`JobDetail`] |
//! | `GET /findings` | | [`Findings`] |
//! | `GET /report` | | [`Report`] |
//! | `GET /alerts` | [`AlertQuery`] | [`Alerts`] |
//! | `POST /alerts/ID/accept` | | 204 |
//! | `POST /alerts/ID/unsilence` | | 204 |
//! | `GET /silences` | | [`Silences`] |
//! | `POST /silences` | [`NewSilence`] | 201 and the [`Silence`] |
//! | `DELETE /silences/ID` | | 204 |
//! | `GET /events` | [`EventQuery`] | [`Events`] |
//! | `GET /access` | | [`Access`] |
//! | `GET /openapi.json` | | The OpenAPI document |
//!
//! A refusal is a [`Problem`].

mod alerts;
mod cluster;
mod fabric;
mod overview;
mod search;
mod seen;

pub use self::{alerts::*, cluster::*, fabric::*, overview::*, search::*, seen::*};
