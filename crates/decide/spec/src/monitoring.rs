//! `[monitor]` and `[alerts]`.

use std::{
    fmt,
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
    /// Where people reach the page.
    pub url: Option<Url>,
    /// One for each subnet: a device, and maybe its port.
    pub adapters: Vec<String>,
    pub m_key_file: Option<SecretFile>,
    /// Where Prometheus listens, if `apply` is to set it up.
    pub prometheus: Option<SocketAddr>,
}

impl Monitor {
    pub const USUAL_ADDRESS: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::LOCALHOST), 9315);
}

#[derive(Debug, Clone, PartialEq)]
pub struct Tls {
    pub certificate_file: SecretFile,
    pub key_file: SecretFile,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Alerts {
    /// `None` leaves each of these four to `serve`.
    pub symbol_errors_per_hour: Option<u32>,
    pub link_errors_per_hour: Option<u32>,
    pub flaps_per_hour: Option<u32>,
    pub unusual_ports: Option<bool>,
    pub slack_webhook_file: Option<SecretFile>,
    pub webhook_file: Option<SecretFile>,
    pub alertmanager: Option<Url>,
    /// Whole addresses. Empty without `[mail]`.
    pub mail: Vec<String>,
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

/// It holds no password.
#[derive(Debug, Clone, PartialEq)]
pub struct Url {
    pub scheme: &'static str,
    /// With the port, if one is given.
    pub host: String,
    /// Empty, or from a `/` on and without a last one.
    pub path: String,
}

impl fmt::Display for Url {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}://{}{}", self.scheme, self.host, self.path)
    }
}

impl crate::Cluster {
    /// Those without which `serve` does not start.
    pub fn access_files(&self) -> impl Iterator<Item = &SecretFile> {
        let Monitor { token_file, password_file, m_key_file, tls, .. } = &self.monitor;
        let tls = tls.iter().flat_map(|tls| [&tls.certificate_file, &tls.key_file]);
        token_file.iter().chain(password_file).chain(m_key_file).chain(tls)
    }

    pub fn webhook_files(&self) -> impl Iterator<Item = &SecretFile> {
        self.alerts.slack_webhook_file.iter().chain(&self.alerts.webhook_file)
    }
}
