//! What a node should have.

use serde::{Deserialize, Serialize};

use crate::{Bytes, Figures, Link, MountLimits, Row, StateMove, Volume, hca::PortSetting};

pub const BLOCK_BEGIN: &str = "# BEGIN Beowright";
pub const BLOCK_END: &str = "# END Beowright";

/// A block as it stands in a file.
pub fn marked(body: &[u8]) -> Vec<u8> {
    [format!("{BLOCK_BEGIN}: `apply` rewrites these lines\n").as_bytes(), body, BLOCK_END.as_bytes(), b"\n"]
        .concat()
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Item {
    pub resource: Resource,
    /// Units that read this resource when they start.
    pub restarts: Vec<String>,
    /// The part of the cluster file that it serves. A service that has one stops when it is no longer wanted.
    pub topic: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Resource {
    /// A whole file, or its absence.
    File {
        path: String,
        state: Option<FileState>,
        secret: bool,
    },
    /// Marked lines in a file whose other lines belong to others.
    Block {
        path: String,
        place: Place,
        body: Bytes,
    },
    /// A hosts file in which no loopback line holds a name from our block, nor one of this node's own.
    OffLoopback {
        path: String,
        own_names: Vec<String>,
    },
    /// One of ifupdown's files, with its IPv4 settings for this interface commented out.
    SetAside {
        path: String,
        interface: String,
    },
    Directory(Directory),
    Hostname(String),
    Packages(Packages),
    Account(Account),
    Group {
        name: String,
        gid: u32,
    },
    Membership {
        user: String,
        group: String,
    },
    Service(Service),
    Link(Link),
    Volume(Volume),
    /// Of whatever is mounted there now. Nothing is unmounted for it.
    MountLimits {
        path: String,
        limits: MountLimits,
    },
    StateMove(StateMove),
    Accounting(Row, Figures),
    /// From the next boot on.
    PortMode(PortSetting),
}

impl Resource {
    pub const PACKAGES: &str = "packages";

    /// Names the resource in plans and in the journal.
    pub fn id(&self) -> String {
        match self {
            Self::File { path, .. } => format!("file {path}"),
            Self::Block { path, .. } => format!("block {path}"),
            Self::OffLoopback { path, .. } => format!("loopback {path}"),
            Self::Directory(directory) => Self::folder_id(&directory.path),
            Self::Hostname(_) => "hostname".to_owned(),
            Self::Packages(_) => Self::PACKAGES.to_owned(),
            Self::Account(account) => format!("{}{}", Account::ID_PREFIX, account.name),
            Self::SetAside { path, interface } => format!("stanza {interface} in {path}"),
            Self::Group { name, .. } => format!("group {name}"),
            Self::Membership { user, group } => format!("member {user} of {group}"),
            Self::Service(service) => Self::service_id(&service.unit),
            Self::Link(link) => Link::id(&link.name),
            Self::Volume(volume) => format!("volume {}/{}", volume.group, volume.name),
            Self::MountLimits { path, .. } => format!("options of {path}"),
            Self::StateMove(moved) => StateMove::id(&moved.unit),
            Self::Accounting(row, _) => row.id(),
            Self::PortMode(setting) => PortSetting::id(&setting.address, setting.port),
        }
    }

    pub fn folder_id(path: &str) -> String {
        format!("folder {path}")
    }

    /// The unit, if `id` names a service.
    pub fn unit_of(id: &str) -> Option<&str> {
        id.strip_prefix("service ")
    }

    pub fn service_id(unit: &str) -> String {
        format!("service {unit}")
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum FileState {
    Regular { content: Bytes, permissions: Permissions },
    Link { target: String },
}

/// Owner and group are names, or numbers where the node has no name for them.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Permissions {
    pub owner: String,
    pub group: String,
    pub mode: u32,
}

impl Permissions {
    /// For an owner whose group has the same name.
    pub fn of(owner: &str, mode: u32) -> Self {
        Self { owner: owner.to_owned(), group: owner.to_owned(), mode }
    }
}

/// Where a new block goes: first where the first match wins, last where the last does.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Place {
    First,
    Last,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Directory {
    pub path: String,
    pub permissions: Permissions,
    /// Leaves a folder alone that is in use, since it may be `/tmp` or `/var/spool`.
    pub only_if_unused: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Packages {
    pub names: Vec<String>,
    /// Package and rival, where installing the first removes the second. No other removal is accepted.
    pub replaces: Vec<(String, String)>,
    /// Name prefixes of packages that must not be upgraded on the way.
    pub frozen: Vec<String>,
    /// Units that must not start before their configuration is in place.
    pub held_units: Vec<String>,
    /// Not wanted, but not removed either.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub spared: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Account {
    pub name: String,
    pub uid: u32,
    pub group: String,
    pub gid: u32,
    pub kind: AccountKind,
    /// `None` is `/home/NAME`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub home: Option<Home>,
}

impl Account {
    pub const ID_PREFIX: &str = "user ";
    /// The user, and the Slurm account, of our own trial jobs.
    pub const PROOF: &str = "beowright-proof";
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Home {
    /// For a new account.
    pub path: String,
    /// Another node makes the folder, and this one mounts it.
    pub is_remote: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum AccountKind {
    Person,
    System,
    /// A system account with a shell, which sshd needs in order to run a forced command.
    Robot,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Service {
    pub unit: String,
    pub wanted: Wanted,
    /// A reload is enough for it to take up new files.
    pub reloads: bool,
    /// It has started once it listens on this TCP port.
    pub port: Option<u16>,
    /// Where it writes the complaints that the journal does not get.
    pub log_file: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Wanted {
    On,
    Off,
    /// On or off as it is, but with its current files.
    Current,
    /// As it is now, and on from the next boot.
    AtBoot,
}
