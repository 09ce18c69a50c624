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

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use protocol::Problem;

pub use feed::{Feed, Feeds};
pub use privacy::Privacy;
pub use service::{Monitor, Service};
pub use settings::Settings;
pub use status::ClusterStatus;
use tokio_rustls::rustls::crypto::{self, CryptoProvider};
pub use watch::has_watched;

/// Seconds since 1970.
pub type Time = f64;

const HOUR: f64 = 3600.0;

pub fn now() -> Time {
    std::time::SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64()
}

/// Why the monitor cannot start.
pub type Error = Problem;

/// The cryptography of both the server and the client.
#[allow(
    deprecated,
    reason = "ring lacks post-quantum key exchange, but the other provider is a far heavier build"
)]
fn crypto_provider() -> Arc<CryptoProvider> {
    Arc::new(crypto::ring::default_provider())
}

/// One source's panic must not end the others.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
