//! Searches through `ldapsearch`. It uses SSSD's library, so it judges a certificate as SSSD does.

use std::io::{self, Write};

use protocol::{
    ldap::{Fault, Server},
    wire::{Exec, Output},
};
use tempfile::NamedTempFile;

use super::entry::{self, Entry};
use crate::{error::Error, process::execute};

const FIRST_ANSWER_SECONDS: u64 = 10;
const SEARCH_SECONDS: u64 = 30;
/// Servers commonly stop at 500 entries.
const TERMS_AT_ONCE: usize = 100;
const ATTRIBUTES: [&str; 9] = [
    "objectClass",
    "cn",
    "uid",
    "uidNumber",
    "gidNumber",
    "homeDirectory",
    "memberUid",
    "member",
    "uniqueMember",
];

// LDAP's result codes, which are ldapsearch's exit codes.
const SIZE_LIMIT: i32 = 4;
const ADMIN_LIMIT: i32 = 11;
const NO_SUCH_OBJECT: i32 = 32;
const INVALID_CREDENTIALS: i32 = 49;
const INSUFFICIENT_ACCESS: i32 = 50;

pub struct Client<'a> {
    server: &'a Server,
    url: &'a str,
    ca: Option<NamedTempFile>,
}

impl<'a> Client<'a> {
    /// To the first of the servers that shows a user.
    pub fn connect(server: &'a Server) -> Result<Self, Fault> {
        let keep =
            |ca: &[u8]| NamedTempFile::new_in("/run").and_then(|mut file| file.write_all(ca).map(|()| file));
        let ca = server.ca.as_deref().map(keep).transpose();
        let ca = ca.map_err(|error| Fault::Other(format!("cannot write in /run: {error}")))?;
        let (mut client, mut worst) = (Self { server, url: "", ca }, None);
        for url in &server.urls {
            client.url = url;
            match client.try_out() {
                Ok(()) => return Ok(client),
                Err(fault) if worst.is_none() || fault.is_in_settings() => worst = Some(fault),
                Err(_) => {}
            }
        }
        Err(worst.unwrap_or_else(|| Fault::Other("no server is named".to_owned())))
    }

    /// All entries that meet `condition` and any of the terms.
    pub fn find(&self, condition: &str, terms: &[String]) -> Result<Vec<Entry>, Fault> {
        let mut entries = Vec::new();
        for terms in terms.chunks(TERMS_AT_ONCE) {
            entries.extend(self.search(&format!("(&{condition}(|{}))", terms.concat()), &[0])?);
        }
        Ok(entries)
    }

    /// As many as the server gives out.
    pub fn find_some(&self, filter: &str) -> Result<Vec<Entry>, Fault> {
        self.search(filter, &[0, SIZE_LIMIT, ADMIN_LIMIT])
    }

    fn search(&self, filter: &str, good_codes: &[i32]) -> Result<Vec<Entry>, Fault> {
        let words = [&["-E", "pr=500/noprompt", filter], &ATTRIBUTES[..]].concat();
        self.entries(self.run(&words, true, SEARCH_SECONDS)?, good_codes)
    }

    fn try_out(&self) -> Result<(), Fault> {
        let output =
            self.run(&["-z", "1", "(objectClass=posixAccount)", "1.1"], true, FIRST_ANSWER_SECONDS)?;
        if self.entries(output, &[0, SIZE_LIMIT, ADMIN_LIMIT])?.is_empty() {
            return Err(Fault::Empty { url: self.url.to_owned(), base: self.server.base.clone() });
        }
        Ok(())
    }

    fn run(&self, words: &[&str], binds: bool, seconds: u64) -> Result<Output, Fault> {
        let mut argv =
            vec!["ldapsearch", "-x", "-LLL", "-o", "nettimeout=5", "-H", self.url, "-b", &self.server.base];
        argv.extend(self.url.starts_with("ldap://").then_some("-ZZ"));
        let bind = self.server.bind.as_ref().filter(|_| binds);
        argv.extend(bind.into_iter().flat_map(|bind| ["-D", &bind.dn, "-y", "/dev/stdin"]));
        argv.extend(words);
        let ca = self.ca.iter().map(|ca| ("LDAPTLS_CACERT".to_owned(), ca.path().display().to_string()));
        let exec = Exec {
            env: ca.chain([("LDAPTLS_REQCERT".to_owned(), "hard".to_owned())]).collect(),
            stdin: bind.map(|bind| bind.password.clone()).unwrap_or_default(),
            ..Exec::new(argv, seconds)
        };
        execute(&exec, None).map_err(|error| match error {
            Error::Io { source, .. } if source.kind() == io::ErrorKind::NotFound => Fault::NoClient,
            other => Fault::Other(other.to_string()),
        })
    }

    fn entries(&self, output: Output, good_codes: &[i32]) -> Result<Vec<Entry>, Fault> {
        let (url, base) = (self.url.to_owned(), self.server.base.clone());
        Err(match (output.code, &self.server.bind) {
            (Some(code), _) if good_codes.contains(&code) => return Ok(entry::parse(&output.stdout)),
            (None, _) => Fault::Unreachable { url, why: "it stays silent".to_owned() },
            (Some(INVALID_CREDENTIALS), Some(bind)) => Fault::Password { url, dn: bind.dn.clone() },
            (Some(NO_SUCH_OBJECT | INSUFFICIENT_ACCESS), _) => Fault::Base { url, base },
            _ => {
                // Only the trace tells a dead server from a bad certificate. It runs without the password.
                let trace = self.run(&["-d", "1", "-s", "base", "1.1"], false, FIRST_ANSWER_SECONDS)?;
                fault_in_trace(&url, &trace.stderr).unwrap_or_else(|| {
                    let lines = output.stderr.lines().filter(|line| !line.starts_with("Warning:"));
                    Fault::Other(format!("{url}: {}", lines.map(str::trim).collect::<Vec<_>>().join("; ")))
                })
            }
        })
    }
}

fn fault_in_trace(url: &str, trace: &str) -> Option<Fault> {
    let line = |words: &str| trace.lines().rfind(|line| line.contains(words));
    let certificate = |why: &str| Some(Fault::Certificate { url: url.to_owned(), why: why.to_owned() });
    let unreachable = |why: &str| Some(Fault::Unreachable { url: url.to_owned(), why: why.to_owned() });
    // GnuTLS words it one way, and OpenSSL another.
    if line("does not match").is_some() {
        certificate("it is made out to another name")
    } else if line("expired").is_some() {
        certificate("it has expired")
    } else if line("untrusted").or(line("certificate verify failed")).or(line("TLS: could not")).is_some() {
        certificate("the CA has not signed it, or it has expired")
    } else if let Some(line) = line("TLS: can't connect") {
        unreachable(line.trim_end_matches('.'))
    } else if line("getaddrinfo failed").is_some() {
        unreachable("its name does not resolve")
    } else if line("Can't contact").is_some() {
        let reason = line("errno").and_then(|line| line.split_once('(')?.1.strip_suffix(')'));
        unreachable(&reason.unwrap_or("no connection").to_lowercase())
    } else {
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_trace_tells_a_dead_server_from_a_bad_certificate() {
        let said =
            |trace: &str| fault_in_trace("U", trace).map(|fault| fault.to_string()).unwrap_or_default();
        let lost = "ldap_sasl_bind(SIMPLE): Can't contact LDAP server (-1)\n";
        let refused = "connect errno: 115\nerror on socket 3: errno: 111 (Connection refused)\n";
        assert_eq!(said(&[refused, lost].concat()), "the directory U does not answer: connection refused");
        let untrusted =
            "TLS: peer cert untrusted or revoked (0x42)\nTLS: can't connect: (unknown error code).\n";
        assert!(said(&[untrusted, lost].concat()).ends_with("the CA has not signed it, or it has expired"));
        assert_eq!(said("ldap_bind: Inappropriate authentication (48)\n"), "");
    }
}
