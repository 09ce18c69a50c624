//! The JSON of our own API. Times are seconds since 1970, sizes are bytes, and unknown is `null`.
//! What may be old has a [`Seen`], and what may have been counted in part is a [`Count`].
//! `http::api::routes` lists the routes.
//!
//! A refusal is a [`Problem`].

mod alerts;
mod cluster;
mod fabric;
mod overview;
mod search;
mod seen;

pub use self::{alerts::*, cluster::*, fabric::*, overview::*, search::*, seen::*};
