//! Watches a cluster and its fabric.
//!
//! Each source runs on a thread of its own and hands what it read to the [`Service`]. That judges it, stores it, and
//! publishes a new [`Picture`], which never changes. Requests read only the newest picture and the store, so none
//! waits for a sweep.

pub mod api;
pub mod feed;
pub mod http;
pub mod picture;
mod service;
pub mod settings;
pub mod sources;

pub use feed::{Feed, Feeds};
pub use picture::Picture;
pub use service::Service;
pub use settings::Settings;

/// Seconds since 1970.
pub type Time = f64;

pub fn now() -> Time {
    std::time::SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64()
}
