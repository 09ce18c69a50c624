//! An LDAP directory: how it is reached, what it is asked, and what it answers.

use std::{collections::BTreeSet, fmt};

use serde::{Deserialize, Serialize};

use crate::{Bytes, Problem, UnitState, UserEntry};

pub const SSSD: &str = "sssd";
pub const SSSD_CONF: &str = "/etc/sssd/sssd.conf";
/// Apart from the rest, so that a plan can show every other change.
pub const PASSWORD_CONF: &str = "/etc/sssd/conf.d/beowright-password.conf";

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Server {
    /// In the order in which they are tried. `ldap://` means StartTLS.
    pub urls: Vec<String>,
    pub base: String,
    /// `None` leaves it to the system's authorities.
    pub ca: Option<Bytes>,
    pub bind: Option<Bind>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Bind {
    pub dn: String,
    pub password: Bytes,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Query {
    /// Each is listed with all of its members.
    pub groups: Vec<String>,
    /// Names and numbers to look up among users and groups.
    pub keys: Vec<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Listing {
    pub people: Vec<UserEntry>,
    pub groups: Vec<Group>,
}

impl Listing {
    pub fn person(&self, name: &str) -> Option<&UserEntry> {
        self.people.iter().find(|person| person.name == name)
    }

    pub fn group(&self, name: &str) -> Option<&Group> {
        self.groups.iter().find(|group| group.name == name)
    }

    /// Those in any of these groups, and those with any of these names.
    pub fn people_of<'a>(&'a self, groups: &[String], names: &[String]) -> Vec<&'a UserEntry> {
        let groups: Vec<_> = groups.iter().filter_map(|name| self.group(name)).collect();
        let names: BTreeSet<_> = names.iter().collect();
        let belongs = |person: &&UserEntry| {
            names.contains(&person.name) || groups.iter().any(|group| group.has(person))
        };
        self.people.iter().filter(belongs).collect()
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Group {
    pub name: String,
    pub gid: u32,
    /// With those of the groups within it. A name may belong to nobody.
    pub members: BTreeSet<String>,
    /// The ways in which it names them.
    pub schemas: Vec<Schema>,
}

impl Group {
    pub fn has(&self, person: &UserEntry) -> bool {
        person.gid == self.gid || self.members.contains(&person.name)
    }
}

/// How a group names its members.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Schema {
    /// RFC 2307: by login name.
    #[default]
    MemberUid,
    /// RFC 2307bis: by DN.
    Member,
    UniqueMember,
}

impl Schema {
    pub const ALL: [Self; 3] = [Self::MemberUid, Self::Member, Self::UniqueMember];

    pub fn attribute(self) -> &'static str {
        match self {
            Self::MemberUid => "memberUid",
            Self::Member => "member",
            Self::UniqueMember => "uniqueMember",
        }
    }
}

/// Why a directory gives no answer that can be trusted.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Fault {
    /// The node lacks `ldapsearch`.
    NoClient,
    Unreachable {
        url: String,
        why: String,
    },
    Certificate {
        url: String,
        why: String,
    },
    Password {
        url: String,
        dn: String,
    },
    Base {
        url: String,
        base: String,
    },
    /// It shows nobody, as a server does that hides its entries or has lost them.
    Empty {
        url: String,
        base: String,
    },
    Other(String),
}

impl Fault {
    /// The server is there, and waiting will not help.
    pub fn is_in_settings(&self) -> bool {
        matches!(self, Self::Certificate { .. } | Self::Password { .. } | Self::Base { .. })
    }

    pub fn problem(&self) -> Problem {
        let next = match self {
            Self::NoClient => "run `beowright apply`",
            Self::Unreachable { .. } => "start the LDAP server, or correct `ldap` in [directory]",
            Self::Certificate { .. } => {
                "set `ca` in [directory] to the CA that signed it, and `ldap` to a name that it bears; then apply"
            }
            Self::Password { .. } => {
                "correct `bind_dn` or the file that `bind_password_file` names, then apply"
            }
            Self::Base { .. } | Self::Empty { .. } => {
                "correct `base` in [directory], or give a `bind_dn` that may read it"
            }
            Self::Other(_) => "see the LDAP server's log",
        };
        Problem::new(self.to_string(), next)
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NoClient => f.write_str("ldapsearch is not installed"),
            Self::Unreachable { url, why } => write!(f, "the directory {url} does not answer: {why}"),
            Self::Certificate { url, why } => {
                write!(f, "the certificate of the directory {url} is not trusted: {why}")
            }
            Self::Password { url, dn } => write!(f, "the directory {url} refuses the bind password of {dn}"),
            Self::Base { url, base } => {
                write!(f, "the directory {url} has no {base}, or does not let us read it")
            }
            Self::Empty { url, base } => write!(f, "the directory {url} shows no POSIX users under {base}"),
            Self::Other(why) => write!(f, "the directory cannot be searched: {why}"),
        }
    }
}

/// Asks with the cluster file's settings, which the node may not have yet.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct AskDirectory {
    pub server: Server,
    pub query: Query,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Answer {
    pub listing: Result<Listing, Fault>,
    pub present: Present,
}

/// The settings that the node's SSSD has now, beside those that were asked with.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Present {
    Same,
    /// Others, which work.
    Working,
    /// None, or others that do not work either.
    Useless,
}

/// What `check` finds on a node.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct DirectoryEvidence {
    pub sssd: UnitState,
    pub last_words: Option<String>,
    /// `nsswitch.conf` sends the questions for users and for groups to SSSD.
    pub is_consulted: bool,
    /// With the settings in SSSD's files; `None` where those are not ours. Only the primary lists anybody.
    pub listing: Option<Result<Listing, Fault>>,
    /// Those of the file's groups that are in `/etc/group`.
    pub local_groups: Vec<String>,
    /// The timer that makes homes and follows groups is installed, and does not run.
    pub is_timer_stopped: bool,
}
