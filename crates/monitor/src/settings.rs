//! What `serve` is told. Secrets are named by their files, and never held here.

use std::{
    net::{Ipv4Addr, SocketAddr},
    path::PathBuf,
    sync::Arc,
    time::Duration,
};

use fabric::{Access, NameMap};

pub const DEFAULT_PORT: u16 = 9315;

#[derive(Debug, Clone)]
pub struct Settings {
    /// The cluster's name, for the page's title and for each alert.
    pub name: Option<String>,
    pub http: Http,
    /// The folder of the store.
    pub state: PathBuf,
    /// The store drops its oldest history to stay below this.
    pub max_store_bytes: u64,
    /// From the start of one sweep of a subnet to the start of the next.
    pub interval: Duration,
    /// None at a site without a fabric.
    pub subnets: Vec<Subnet>,
    pub names: NameMap,
    /// Says which nodes must be on the fabric, and at what rate.
    pub cluster: Option<Arc<spec::Cluster>>,
    pub alerts: Alerts,
}

impl Settings {
    pub fn new(state: PathBuf) -> Self {
        Self {
            name: None,
            http: Http::default(),
            state,
            max_store_bytes: 1 << 30,
            interval: Duration::from_secs(30),
            subnets: Vec::new(),
            names: NameMap::default(),
            cluster: None,
            alerts: Alerts::default(),
        }
    }
}

#[derive(Debug, Clone)]
pub struct Http {
    /// Any but a loopback address needs a token or a password.
    pub listen: SocketAddr,
    /// Sent as `Bearer TOKEN`, as UFM's `Basic TOKEN`, or as the password of any user.
    pub token_file: Option<PathBuf>,
    /// Sent by HTTP Basic, with any user name.
    pub password_file: Option<PathBuf>,
    pub tls: Option<Tls>,
    /// Where people reach the page, such as through a proxy. Alerts link to it, and requests may name its host.
    pub url: Option<String>,
}

impl Http {
    /// With one, every request needs it. Without, the monitor makes a token, and guests may read.
    pub fn has_secret(&self) -> bool {
        self.token_file.is_some() || self.password_file.is_some()
    }
}

impl Default for Http {
    fn default() -> Self {
        let listen = (Ipv4Addr::LOCALHOST, DEFAULT_PORT).into();
        Self { listen, token_file: None, password_file: None, tls: None, url: None }
    }
}

/// Both in PEM.
#[derive(Debug, Clone)]
pub struct Tls {
    pub certificate_file: PathBuf,
    pub key_file: PathBuf,
}

#[derive(Debug, Clone)]
pub struct Subnet {
    /// Unique. History and alerts are stored under it.
    pub name: String,
    pub origin: Origin,
}

#[derive(Debug, Clone)]
pub enum Origin {
    /// An adapter or a simulator.
    Live(Access),
    /// A snapshot or a dump, read again whenever it changes.
    Saved(PathBuf),
}

#[derive(Debug, Clone)]
pub struct Alerts {
    /// More than this at one port within an hour is an alert.
    pub symbol_errors_per_hour: u64,
    /// The same for the other physical errors together.
    pub link_errors_per_hour: u64,
    /// A link that goes down this often within an hour is flapping.
    pub flaps_per_hour: u64,
    /// Whether a port that departs from its history or its peers is an alert.
    pub unusual_ports: bool,
    /// Whether to drain a node whose own cable is at fault. It takes `Feeds::drain`.
    pub drain: bool,
    pub targets: Vec<Target>,
}

impl Default for Alerts {
    fn default() -> Self {
        Self {
            symbol_errors_per_hour: 100,
            link_errors_per_hour: 10,
            flaps_per_hour: 3,
            unusual_ports: true,
            drain: false,
            targets: Vec::new(),
        }
    }
}

/// At most one of each kind.
#[derive(Debug, Clone)]
pub struct Target {
    pub kind: TargetKind,
    pub address: Address,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum TargetKind {
    Slack,
    Webhook,
    /// Its address is the server's own, such as `http://localhost:9093`.
    Alertmanager,
    Mail,
}

impl TargetKind {
    pub fn name(self) -> &'static str {
        ["slack", "webhook", "alertmanager", "mail"][self as usize]
    }
}

#[derive(Debug, Clone)]
pub enum Address {
    /// Holds the URL. It is read for each delivery, so it may come or change later.
    File(PathBuf),
    /// Only for a URL that is no secret.
    Url(String),
    /// A relay, and the recipients.
    Mail(protocol::mail::Mail, Vec<String>),
}
