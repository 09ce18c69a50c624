//! Whose jobs our own trials are: those of `apply`, `check` and `bench`. Never a person's.

use fleet::Fleet;
use nodeset::NodeName;
use plan::derived::options::option;
use protocol::{Account, wire::Exec};
use spec::Cluster;

/// Every Debian system has it, under one number.
const STAND_IN: &str = "nobody";

/// Our own account, or a stand-in until `apply` has made that on all of `nodes`. They include the one that submits.
pub fn choose_user<'n>(fleet: &Fleet, nodes: impl IntoIterator<Item = &'n NodeName>) -> &'static str {
    let nodes: std::collections::HashSet<_> = nodes.into_iter().collect();
    let ask = Exec::new(["id", "-u", Account::PROOF], 20);
    let answers = fleet.call_each(nodes.into_iter().map(|node| (node.clone(), ask.clone())));
    // A node that does not answer gets no job.
    let has_it = answers.into_iter().filter_map(|(_, answer)| answer.ok()).all(|output| output.succeeded());
    if has_it { Account::PROOF } else { STAND_IN }
}

/// How a partition's `AllowAccounts` treats our job. Slurm exempts nobody from it, not even root.
#[derive(Debug, PartialEq)]
pub enum Admission<'a> {
    Open,
    /// Without a database, an account is only a label, and nothing is charged to it.
    Labelled(&'a str),
    Closed,
}

impl<'a> Admission<'a> {
    pub fn to(cluster: &'a Cluster, partition: &str) -> Self {
        let slurm = &cluster.slurm;
        let partition = slurm.partitions.iter().find(|known| known.name == partition);
        let storage = option(&slurm.options, "AccountingStorageType");
        let has_database =
            slurm.accounting.is_some() || storage.is_some_and(|kind| kind.contains("slurmdbd"));
        Self::by(partition.and_then(|partition| option(&partition.options, "AllowAccounts")), has_database)
    }

    fn by(allowed: Option<&'a str>, has_database: bool) -> Self {
        let allowed: Vec<_> =
            allowed.unwrap_or_default().split(',').filter(|name| !name.is_empty()).collect();
        let has = |wanted: &str| allowed.iter().any(|name| name.eq_ignore_ascii_case(wanted));
        match allowed.first().copied() {
            None => Self::Open,
            Some(_) if has("all") || (has_database && has(Account::PROOF)) => Self::Open,
            Some(_) if has_database => Self::Closed,
            Some(_) if has(Account::PROOF) => Self::Labelled(Account::PROOF),
            Some(first) => Self::Labelled(first),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn another_account_is_named_only_where_nothing_is_charged_to_it() {
        for allowed in [None, Some("ALL"), Some("vision,beowright-proof")] {
            assert_eq!(Admission::by(allowed, true), Admission::Open);
        }
        assert_eq!(Admission::by(Some("vision,speech"), true), Admission::Closed);
        assert_eq!(Admission::by(Some("vision,speech"), false), Admission::Labelled("vision"));
    }
}
