//! What it takes to send alerts to Slack, a webhook, Alertmanager and a mail relay: a queue for each, their formats, and the client.
//!
//! A notification is stored in the same transaction as the change that it reports, and removed once the receiver has
//! accepted it. So it arrives at least once, and in order.

pub mod client;
pub mod formats;
pub mod mail;
mod marker;
mod outbox;
#[cfg(test)]
mod tests;

pub use marker::Marker;
pub use outbox::{Outbox, Selection, is_about};
