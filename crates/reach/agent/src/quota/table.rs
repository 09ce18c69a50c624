//! Each user's use and limit on one file system.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::File,
    os::unix::fs::OpenOptionsExt,
};

use protocol::{
    quota::{QuotaState, UserQuota},
    wire::Exec,
};

use super::{Mode, mode};
use crate::{
    accounts::Accounts,
    error::{At, Error, Result},
    process::{execute, run},
};

/// No system hands out this uid. Its limit is the share's.
const TEMPLATE: u32 = u32::MAX - 1;
const LOCK: &str = "/run/beowright-quota.lock";
/// The tools count in these.
const BLOCK_BYTES: u64 = 1024;
const USERS_NAMED: usize = 100;

#[derive(Debug, Clone, Copy, Default, PartialEq)]
struct Row {
    used: u64,
    /// 0 is none.
    limit: u64,
    /// The soft limit on bytes, and both limits on files, which we leave alone.
    others: [u64; 3],
}

/// By uid.
#[derive(Debug, Default)]
pub struct Table(BTreeMap<u32, Row>);

/// `apply` and the keeper take turns, or the keeper could hand out a limit that has just been changed.
pub fn lock() -> Result<File> {
    let file = File::options().append(true).create(true).mode(0o600).open(LOCK).at("create", LOCK)?;
    file.lock().at("lock", LOCK)?;
    Ok(file)
}

/// Below 1000 and from 60000 to 65535 lie the system's accounts, such as Debian's `slurm` and `nobody`.
fn is_person(uid: u32) -> bool {
    matches!(uid, 1000..60_000 | 65_536..TEMPLATE)
}

impl Table {
    /// The file system must at least count.
    pub fn read(path: &str) -> Result<Self> {
        Ok(Self::parse(&run(&["repquota", "--user", "--verbose", "--no-names", "--output=csv", path])?))
    }

    fn parse(report: &str) -> Self {
        let row = |line: &str| {
            let [uid, _, _, used, soft, hard, _, _, soft_files, hard_files, ..] =
                line.split(',').collect::<Vec<_>>()[..]
            else {
                return None;
            };
            let bytes = |blocks: &str| blocks.parse::<u64>().ok()?.checked_mul(BLOCK_BYTES);
            let others = [bytes(soft)?, soft_files.parse().ok()?, hard_files.parse().ok()?];
            Some((
                uid.strip_prefix('#')?.parse().ok()?,
                Row { used: bytes(used)?, limit: bytes(hard)?, others },
            ))
        };
        Self(report.lines().filter_map(row).collect())
    }

    /// The limit that new users get.
    pub fn usual(&self) -> Option<u64> {
        self.0.get(&TEMPLATE).map(|row| row.limit).filter(|&limit| limit > 0)
    }

    pub fn holds_limits(&self) -> bool {
        self.0.values().any(|row| row.limit > 0 || row.others != [0; 3])
    }

    /// The people who have the usual limit, or none.
    fn followers(&self) -> impl Iterator<Item = (u32, &Row)> {
        let follows = move |uid: u32, row: &Row| match row.limit {
            0 => is_person(uid) && row.others[0] == 0,
            limit => uid != TEMPLATE && Some(limit) == self.usual(),
        };
        self.0.iter().map(|(&uid, row)| (uid, row)).filter(move |(uid, row)| follows(*uid, row))
    }

    /// Those who would be at once over that limit.
    pub fn over(&self, bytes: u64) -> Vec<UserQuota> {
        named(
            self.followers()
                .filter(|(_, row)| row.used > bytes)
                .map(|(uid, row)| (uid, Row { limit: bytes, ..*row })),
        )
    }

    /// The template comes last, so that a change which was cut off is still to be made.
    pub fn set_usual(&self, path: &str, bytes: Option<u64>) -> Result<()> {
        let followers = self.followers().map(|(uid, _)| uid);
        self.set(path, followers.chain([TEMPLATE]), bytes.unwrap_or(0))
    }

    /// Gives the usual limit to the people who have files and no limit, and to those of `expected` who have none.
    pub fn limit_newcomers(&self, path: &str, expected: &BTreeSet<u32>) -> Result<()> {
        let Some(bytes) = self.usual() else { return Ok(()) };
        let lacks_one = |uid: &u32| self.0.get(uid).is_none_or(|row| row.limit == 0 && row.others[0] == 0);
        let all: BTreeSet<_> = self.followers().map(|(uid, _)| uid).chain(expected.iter().copied()).collect();
        self.set(path, all.into_iter().filter(lacks_one), bytes)
    }

    fn set(&self, path: &str, uids: impl Iterator<Item = u32>, bytes: u64) -> Result<()> {
        let blocks = bytes / BLOCK_BYTES;
        let line = |uid| {
            let [_, soft_files, hard_files] = self.0.get(&uid).copied().unwrap_or_default().others;
            format!("{uid} {blocks} {blocks} {soft_files} {hard_files}\n")
        };
        let lines: String = uids.map(line).collect();
        if lines.is_empty() {
            return Ok(());
        }
        let output = execute(
            &Exec { stdin: lines.into(), ..Exec::new(["setquota", "--user", "--batch", path], 600) },
            None,
        )?;
        let failed = || Error::Command { command: format!("setquota {path}"), complaint: output.complaint() };
        output.succeeded().then_some(()).ok_or_else(failed)
    }

    /// For `check`.
    pub fn state(path: &str) -> Result<QuotaState> {
        if mode(path)? != Mode::Enforced {
            return Ok(QuotaState::default());
        }
        let table = Self::read(path)?;
        let limited =
            || table.0.iter().map(|(&uid, &row)| (uid, row)).filter(|(uid, row)| *uid != 0 && row.limit > 0);
        Ok(QuotaState {
            is_enforced: true,
            bytes: table.usual(),
            // A write that does not fit leaves a little room.
            full: named(limited().filter(|(_, row)| row.used >= row.limit - row.limit / 100)),
            by_hand: named(limited().filter(|(_, row)| Some(row.limit) != table.usual())),
        })
    }
}

fn named(rows: impl Iterator<Item = (u32, Row)>) -> Vec<UserQuota> {
    let rows: Vec<_> = rows.take(USERS_NAMED).collect();
    let accounts = Accounts::with_directory(&Vec::from_iter(rows.iter().map(|(uid, _)| uid.to_string())));
    let name =
        |uid: u32| accounts.as_ref().map_or_else(|_| uid.to_string(), |accounts| accounts.user_name(uid));
    rows.into_iter()
        .map(|(uid, row)| UserQuota { user: name(uid), used: row.used, limit: row.limit })
        .collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn system_accounts_and_limits_by_hand_do_not_follow_the_share() {
        let table = Table::parse(
            "User,BlockStatus,FileStatus,BlockUsed,BlockSoftLimit,BlockHardLimit,BlockGrace,FileUsed,FileSoftLimit,FileHardLimit,FileGrace\n\
             #0,ok,ok,20,0,0,,2,0,0,\n#1001,ok,ok,5,100,100,,1,0,0,\n#1002,ok,ok,5,900,900,,1,0,0,\n\
             #1003,ok,ok,5,700,0,,1,0,0,\n#64030,ok,ok,5,0,0,,1,0,0,\n#1500000,ok,ok,5,0,0,,1,0,0,\n\
             #4294967294,ok,ok,0,100,100,,0,0,0,\n",
        );
        assert_eq!(table.usual(), Some(100 << 10));
        assert_eq!(Vec::from_iter(table.followers().map(|(uid, _)| uid)), [1001, 1_500_000]);
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_line_gives_at_most_one_row(line in "#?[0-9]{0,11}(,[0-9]{0,21}){0,12}") {
            prop_assert!(Table::parse(&line).0.len() <= usize::from(line.starts_with('#')));
        }
    }
}
