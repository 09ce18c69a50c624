//! `serve` on a simulated fabric, with real promtool and Alertmanager.

mod access;
mod alerts;
mod delivery;
mod gpus;
mod guests;
mod jobs;
mod metrics;
mod receiver;
pub mod running;
mod standby;
mod store;
mod subnets;
