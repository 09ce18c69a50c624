//! `[monitor]` and `[alerts]`.

use std::{
    net::{IpAddr, Ipv4Addr, SocketAddr},
    path::PathBuf,
};

#[derive(Debug, Clone, PartialEq)]
pub struct Monitor {
    /// Off loopback, there is a token or a password.
    pub listen: SocketAddr,
    /// `None` leaves it to `serve`, and so does the next.
    pub interval_seconds: Option<u32>,
    pub max_store_bytes: Option<u64>,
    pub token_file: Option<SecretFile>,
    pub password_file: Option<SecretFile>,
    pub tls: Option<Tls>,
    /// Where Prometheus listens, if `apply` is to set it up.
    pub prometheus: Option<SocketAddr>,
}

impl Monitor {
    pub const USUAL_ADDRESS: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::LOCALHOST), 9315);
}

#[derive(Debug, Clone, PartialEq)]
pub struct Tls {
    pub cert_file: SecretFile,
    pub key_file: SecretFile,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Alerts {
    /// `None` leaves it to `serve`.
    pub symbol_errors_per_hour: Option<u32>,
    pub slack_webhook_file: Option<SecretFile>,
    pub webhook_file: Option<SecretFile>,
    pub alertmanagers: Vec<Alertmanager>,
    pub drain: bool,
}

/// A file on the machine where `serve` runs.
#[derive(Debug, Clone, PartialEq)]
pub struct SecretFile {
    /// The key that names it.
    pub key: &'static str,
    /// Absolute, but not known to exist.
    pub path: PathBuf,
    /// As written it depends on where the cluster file is, or on whose home.
    pub is_relative: bool,
}

/// The parts of its URL, which holds no password.
#[derive(Debug, Clone, PartialEq)]
pub struct Alertmanager {
    pub scheme: &'static str,
    /// With the port, if one is given.
    pub host: String,
    /// Empty, or from a `/` on and without a last one.
    pub path: String,
}

impl Alertmanager {
    pub fn url(&self) -> String {
        format!("{}://{}{}", self.scheme, self.host, self.path)
    }
}

impl crate::Cluster {
    /// Those without which `serve` does not start.
    pub fn access_files(&self) -> impl Iterator<Item = &SecretFile> {
        let Monitor { token_file, password_file, tls, .. } = &self.monitor;
        let tls = tls.iter().flat_map(|tls| [&tls.cert_file, &tls.key_file]);
        token_file.iter().chain(password_file).chain(tls)
    }

    pub fn webhook_files(&self) -> impl Iterator<Item = &SecretFile> {
        self.alerts.slack_webhook_file.iter().chain(&self.alerts.webhook_file)
    }
}
