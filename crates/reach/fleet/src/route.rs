//! The ways to a node that may have moved. Its host key tells whether what answers elsewhere is the same machine.

use std::{
    fs::OpenOptions,
    io::{self, Write},
    net::Ipv4Addr,
    process::Command,
};

use nodeset::NodeName;

use crate::{Fault, Settings};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Target {
    pub name: NodeName,
    /// What `ssh` is given.
    pub host: String,
    /// Where it is looked for when it is not at `host`.
    pub elsewhere: Option<Ipv4Addr>,
}

#[derive(Debug, Clone)]
pub struct Route {
    pub name: NodeName,
    pub host: String,
    /// For `ssh`, ahead of all others.
    pub options: Vec<String>,
    /// Whatever answers here may be a stranger, so its key is never taken on trust.
    pub is_guess: bool,
}

impl Target {
    pub(crate) fn usual_route(&self) -> Route {
        Route { name: self.name.clone(), host: self.host.clone(), options: Vec::new(), is_guess: false }
    }

    /// The first route on which `attempt` gets as far as the node. If none does, the fault is the usual route's.
    pub(crate) async fn try_routes<T>(
        &self,
        settings: &Settings,
        attempt: impl AsyncFn(Route) -> Result<T, Fault>,
    ) -> Result<T, Fault> {
        let (first, address) = match (attempt(self.usual_route()).await, self.elsewhere) {
            (Err(fault), Some(address)) if fault.may_be_wrong_place() => (fault, address),
            (outcome, _) => return outcome,
        };
        let guess = Route { is_guess: true, ..self.usual_route() };
        let mut outcome = Err(Fault::NotConnected);
        if let Some(known) = Lookup::of(settings, &self.host) {
            let options = [format!("HostName={address}"), format!("HostKeyAlias={}", known.key_name)];
            let options = options.into_iter().chain(["CheckHostIP=no".to_owned()]).collect();
            outcome = attempt(Route { options, ..guess.clone() }).await;
        }
        // A colleague's machine may know the key only under the new address.
        if matches!(outcome, Err(Fault::HostKeyUnknown(_) | Fault::NotConnected)) {
            outcome = attempt(Route { host: address.to_string(), ..guess }).await;
        }
        outcome.map_err(|fault| match fault {
            Fault::HostKeyUnknown(_) if matches!(first, Fault::Unreachable(_)) => fault,
            _ if fault.may_be_wrong_place() => first,
            _ => fault,
        })
    }
}

/// Where `ssh` looks for a host's key.
#[derive(Debug, PartialEq)]
struct Lookup {
    key_name: String,
    file: Option<String>,
}

impl Lookup {
    fn of(settings: &Settings, host: &str) -> Option<Self> {
        let output = Command::new("ssh").args(settings.identity()).args(["-G", "--", host]).output().ok()?;
        Self::parse(&String::from_utf8_lossy(&output.stdout))
    }

    fn parse(config: &str) -> Option<Self> {
        let value = |key: &str| config.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix(' '));
        let key_name = match (value("hostkeyalias"), value("hostname")?, value("port")?) {
            (Some(alias), ..) => alias.to_owned(),
            (None, host, "22") => host.to_owned(),
            (None, host, port) => format!("[{host}]:{port}"),
        };
        // The files are parted by spaces, which a name may also hold.
        let file = value("userknownhostsfile").and_then(|files| files.split(" /").next()?.split(" ~").next());
        let home = std::env::var("HOME").unwrap_or_default();
        let file = file.map(|file| file.strip_prefix('~').map_or(file.to_owned(), |rest| home + rest));
        Some(Self { key_name, file })
    }
}

/// Adds a key that a verified connection has told us, unless `host` has one already.
pub fn remember_key(settings: &Settings, host: &str, key: &str) -> io::Result<()> {
    let Some(Lookup { key_name, file: Some(file) }) = Lookup::of(settings, host) else { return Ok(()) };
    if Command::new("ssh-keygen").args(["-F", &key_name, "-f", &file]).output()?.status.success() {
        return Ok(());
    }
    let is_unfinished = std::fs::read(&file).is_ok_and(|text| text.last().is_some_and(|&end| end != b'\n'));
    let line = format!("{}{key_name} {key}\n", if is_unfinished { "\n" } else { "" });
    OpenOptions::new().append(true).create(true).open(file)?.write_all(line.as_bytes())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_is_filed_under_its_alias_or_else_its_host_and_port() {
        let name = |config: &str| Lookup::parse(config).unwrap().key_name;
        assert_eq!(name("hostname a\nport 22\n"), "a");
        assert_eq!(name("hostname a\nport 2222\n"), "[a]:2222");
        assert_eq!(name("hostname a\nport 2222\nhostkeyalias b\n"), "b");
        let found = Lookup::parse("hostname a\nport 22\nuserknownhostsfile /my lab/hosts /other\n").unwrap();
        assert_eq!(found.file.as_deref(), Some("/my lab/hosts"));
    }
}
