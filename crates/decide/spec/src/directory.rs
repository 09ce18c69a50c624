//! `[directory]`: the LDAP directory that people come from.

use protocol::ldap::Server;

use crate::{Cluster, SlurmAccount};

#[derive(Debug, Clone, PartialEq)]
pub struct Directory {
    /// Its certificate and its password are empty after `Source::parse`.
    pub server: Server,
    /// Their members may log in. Where the file names none, those of the Slurm accounts.
    pub groups: Vec<String>,
}

impl Cluster {
    /// Each Slurm account that follows a Unix group, with that group.
    pub fn group_accounts(&self) -> impl Iterator<Item = (&SlurmAccount, &String)> {
        let accounts = self.slurm.accounting.iter().flat_map(|accounting| &accounting.accounts);
        accounts.filter_map(|account| Some((account, account.group.as_ref()?)))
    }

    /// The groups whose members may log in or have a Slurm account, each once.
    pub fn member_groups(&self) -> Vec<String> {
        let logins = self.directory.iter().flat_map(|directory| &directory.groups);
        let mut groups: Vec<_> =
            logins.chain(self.group_accounts().map(|(_, group)| group)).cloned().collect();
        groups.sort();
        groups.dedup();
        groups
    }
}
