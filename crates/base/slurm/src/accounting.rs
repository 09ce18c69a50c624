//! The associations and each QOS of the accounting database, as `sacctmgr` lists them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{Error, error::excerpt};

/// Values by the names under which `sacctmgr` both lists and sets them. One that is left out is not set.
pub type Limits = BTreeMap<String, String>;

const ASSOCIATION_LIMITS: &str = "GrpJobs,GrpJobsAccrue,GrpSubmitJobs,GrpTRES,GrpTRESMins,GrpTRESRunMins,GrpWall,\
    MaxJobs,MaxJobsAccrue,MaxSubmitJobs,MaxTRES,MaxTRESPerNode,MaxTRESMins,MaxWall,Priority,QOS,DefaultQOS";
const QOS_LIMITS: &str = "GrpJobs,GrpJobsAccrue,GrpSubmitJobs,GrpTRES,GrpTRESMins,GrpTRESRunMins,GrpWall,\
    MaxTRES,MaxTRESPerNode,MaxTRESMins,MaxWall,MinTRES,MaxJobsPerUser,MaxSubmitJobsPerUser,MaxTRESPerUser,\
    MaxJobsPerAccount,MaxSubmitJobsPerAccount,MaxTRESPerAccount,Priority,Preempt,UsageFactor";
/// What a QOS shows where nothing was set.
const QOS_DEFAULTS: [(&str, &str); 2] = [("Priority", "0"), ("UsageFactor", "1.000000")];
/// Every database starts with this QOS, and all accounts inherit it.
pub const USUAL_QOS: &str = "normal";

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Association {
    pub account: String,
    /// Empty for the account itself.
    pub user: String,
    /// Empty where it holds in all.
    pub partition: String,
    /// Of an account, except `root`.
    pub parent: String,
    /// `None` where it competes as a part of its parent.
    pub shares: Option<u64>,
    /// Its own, without those that it inherits.
    pub limits: Limits,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Qos {
    pub flags: Vec<String>,
    pub limits: Limits,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Database {
    /// By user, account and partition.
    associations: Vec<Association>,
    pub qos: BTreeMap<String, Qos>,
}

impl Database {
    /// The commands whose output [`Self::parse`] reads.
    pub fn commands(cluster: &str) -> [Vec<String>; 3] {
        let list = |words: &[&str]| {
            ["sacctmgr", "--noheader", "--parsable2", "list"]
                .iter()
                .chain(words)
                .map(|&word| word.to_owned())
                .collect()
        };
        let columns = format!("format=Account,User,Partition,ParentName,Share,{ASSOCIATION_LIMITS}");
        let cluster = format!("cluster={cluster}");
        [
            list(&["association", &cluster, "WOPLimits", &columns]),
            // The first shows `QOS+=a` as if it were `QOS=a`, and `QOS-=a` not at all.
            list(&["association", &cluster, "format=Account,User,Partition,QOS"]),
            list(&["qos", &format!("format=Name,Flags,{QOS_LIMITS}")]),
        ]
    }

    pub fn parse([associations, allowed_qos, qos]: &[String; 3]) -> Result<Self, Error> {
        let association = |([account, user, partition, parent, shares], limits): ([String; 5], _)| {
            Association { account, user, partition, parent, shares: shares.parse().ok(), limits }
        };
        let named_qos = |([name, flags], mut limits): ([String; 2], Limits)| {
            limits.retain(|key, value| !QOS_DEFAULTS.contains(&(key.as_str(), value.as_str())));
            (name, Qos { flags: flags.split_terminator(',').map(str::to_owned).collect(), limits })
        };
        let mut associations: Vec<_> =
            rows(associations, ASSOCIATION_LIMITS)?.into_iter().map(association).collect();
        let allowed: BTreeMap<_, _> = rows::<3>(allowed_qos, "QOS")?.into_iter().collect();
        let allowed =
            |key: [&str; 3]| allowed.get(&key.map(str::to_owned)).and_then(|limits| limits.get("QOS"));
        for row in &mut associations {
            let parent = if row.user.is_empty() { &row.parent } else { &row.account };
            let inherited = allowed([parent, "", ""]);
            let own = allowed([&row.account, &row.user, &row.partition]);
            if let Some(own) = own.filter(|_| row.limits.contains_key("QOS") || own != inherited) {
                row.limits.insert("QOS".to_owned(), own.clone());
            }
        }
        associations.sort_by(|a, b| a.key().cmp(&b.key()));
        Ok(Self { associations, qos: rows(qos, QOS_LIMITS)?.into_iter().map(named_qos).collect() })
    }

    pub fn associations(&self) -> &[Association] {
        &self.associations
    }

    /// With an empty name, the accounts themselves.
    pub fn of_user(&self, user: &str) -> &[Association] {
        let rest = &self.associations[self.associations.partition_point(|row| row.user.as_str() < user)..];
        &rest[..rest.partition_point(|row| row.user == user)]
    }

    /// One that holds in all partitions comes before those that do not.
    pub fn association(&self, user: &str, account: &str) -> Option<&Association> {
        let own = self.of_user(user);
        own.get(own.partition_point(|row| row.account.as_str() < account))
            .filter(|row| row.account == account)
    }

    pub fn account(&self, name: &str) -> Option<&Association> {
        self.association("", name)
    }

    /// The account, its parent, and so on up to `root`.
    pub fn lineage(&self, account: &str) -> impl Iterator<Item = &Association> {
        std::iter::successors(self.account(account), |row| self.account(&row.parent))
            .take(self.associations.len())
    }

    pub fn insert(&mut self, association: Association) {
        let at = self.associations.partition_point(|row| row.key() < association.key());
        self.associations.insert(at, association);
    }

    pub fn remove(&mut self, user: &str, account: &str) {
        self.associations.retain(|row| row.user != user || row.account != account);
    }
}

impl Association {
    fn key(&self) -> [&str; 3] {
        [&self.user, &self.account, &self.partition]
    }
}

/// The first `N` fields of each line, and the limits that follow them.
fn rows<const N: usize>(text: &str, limits: &str) -> Result<Vec<([String; N], Limits)>, Error> {
    let row = |line: &str| {
        let fields: Vec<_> = line.split('|').map(str::trim).collect();
        let parts =
            fields.split_first_chunk::<N>().filter(|(_, rest)| rest.len() == limits.split(',').count());
        let (first, rest) = parts.ok_or_else(|| {
            Error::new(format!(
                "this line of sacctmgr lacks the fields that were asked for: {}",
                excerpt(line)
            ))
        })?;
        let set = limits.split(',').zip(rest).filter(|(_, value)| !value.is_empty());
        Ok((first.map(str::to_owned), set.map(|(key, &value)| (key.to_owned(), value.to_owned())).collect()))
    };
    text.lines().filter(|line| !line.trim().is_empty()).map(row).collect()
}

/// Reads `cpu=4,mem=2G`, with memory in MiB.
pub fn resources(text: &str) -> impl Iterator<Item = (String, u64)> {
    text.split(',').filter_map(|pair| {
        let (name, amount) = pair.split_once('=')?;
        let figure = amount.trim_end_matches(['M', 'G', 'T', 'P']);
        let power = "MGTP".find(&amount[figure.len()..]).unwrap_or(0);
        Some((name.to_owned(), (figure.parse::<f64>().ok()? * 1024f64.powi(power as i32)).round() as u64))
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn memory_is_read_in_whatever_unit_slurm_chose() {
        let read = |text| resources(text).map(|(_, figure)| figure).collect::<Vec<_>>();
        assert_eq!(
            read("cpu=4,gres/gpu=2,mem=1500M,mem=1.50G,mem=2T,odd,x=MG,"),
            [4, 2, 1500, 1536, 2 << 20]
        );
    }

    #[test]
    fn each_row_has_its_own_limits() {
        let rest = "|".repeat(16);
        let text = format!(
            "root||||1|{rest}\nlab|bob|gpu||1|{rest}\nlab|bob|||parent|3{rest}\nlab|||root|2|{rest}\n"
        );
        let qos = format!("normal|{}|0||1.000000\n", "|".repeat(18));
        let database = Database::parse(&[text, "root|||a,b\nlab|||a\nlab|bob||a\n".to_owned(), qos]).unwrap();
        assert_eq!(database.account("lab").unwrap().limits["QOS"], "a");
        let bob = database.association("bob", "lab").unwrap();
        assert_eq!((bob.shares, &bob.limits), (None, &Limits::from([("GrpJobs".into(), "3".into())])));
        assert!(database.lineage("lab").map(|row| &row.account).eq(["lab", "root"]));
        assert_eq!(database.qos["normal"], Qos { flags: Vec::new(), limits: Limits::new() });
        assert!(Database::parse(&["sacctmgr: error: no connection", "", ""].map(str::to_owned)).is_err());
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn survives_any_text(text in r"([a1é=,M]{0,2}\|){20,23}\n?") {
            let _ = resources(&text).count();
            if let Ok(database) = Database::parse(&[text, String::new(), String::new()]) {
                prop_assert!(database.lineage("a").count() <= 1);
            }
        }
    }
}
