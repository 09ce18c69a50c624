//! Watches a cluster and its fabric.
//!
//! Each source runs on a thread of its own and hands what it read to the [`Service`]. The service turns that into
//! alerts, stores it, and publishes a new, immutable [`ClusterStatus`]. Requests read only the newest status and the
//! store, so no request waits for a sweep.

mod alerts;
pub mod api;
mod deliver;
pub mod feed;
pub mod http;
mod metrics;
mod pieces;
mod privacy;
pub mod secret;
mod service;
pub mod settings;
pub mod sources;
pub mod status;
mod store;
mod wakeup;
mod watch;

use std::sync::{Mutex, MutexGuard, PoisonError};

use protocol::Problem;

pub use feed::{Feed, Feeds};
pub use privacy::Privacy;
pub use service::{Monitor, Service};
pub use settings::Settings;
pub use status::ClusterStatus;
pub use watch::has_watched;

/// Seconds since 1970.
pub type Time = f64;

const HOUR: f64 = 3600.0;

pub fn now() -> Time {
    std::time::SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64()
}

/// Why the monitor cannot start.
pub type Error = Problem;

/// One source's panic must not end the others.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
