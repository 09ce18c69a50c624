//! The service on a share's server that turns its quotas on at boot, and gives each new user the share's limit.

use std::{collections::BTreeSet, thread, time::Duration};

use protocol::Problem;

use super::{Table, enforce, lock};
use crate::{accounts::Accounts, error::Result, files};

const PAUSE: Duration = Duration::from_secs(10);
/// The directory is asked only in every so many rounds.
const ROUNDS_PER_LOOKUP: u64 = 6;

/// Takes `start` or `keep`, the share's path, and the file that lists its users. Only `start` ever ends.
pub fn keep(arguments: &[String]) -> std::result::Result<(), Problem> {
    match arguments {
        [verb, path, users] if verb == "start" => {
            enforce(path, false)?;
            Ok(round(path, &expected_users(users))?)
        }
        [verb, path, users] if verb == "keep" => {
            let (mut expected, mut complaint) = (BTreeSet::new(), None);
            for number in 0.. {
                thread::sleep(PAUSE);
                if number % ROUNDS_PER_LOOKUP == 0 {
                    expected = expected_users(users);
                }
                let now = round(path, &expected).err().map(|error| error.to_string());
                now.iter().filter(|_| now != complaint).for_each(|words| eprintln!("{words}"));
                complaint = now;
            }
            Ok(())
        }
        _ => Err("this is started by a share's quota unit".into()),
    }
}

fn round(path: &str, expected: &BTreeSet<u32>) -> Result<()> {
    let _turn = lock()?;
    Table::read(path)?.limit_newcomers(path, expected)
}

/// Each line is a uid, or `@` and a group. While the directory is down, its users get the limit with their first file.
fn expected_users(file: &str) -> BTreeSet<u32> {
    let text = files::text(file);
    let groups: Vec<_> = text.lines().filter_map(|line| line.strip_prefix('@')).map(str::to_owned).collect();
    let listed = text.lines().filter_map(|line| line.parse().ok());
    listed.chain(members(&groups).unwrap_or_default()).filter(|&uid| uid != 0).collect()
}

fn members(groups: &[String]) -> Result<Vec<u32>> {
    let found = Accounts::with_directory(groups)?;
    let names = groups.iter().filter_map(|name| found.group(name)).flat_map(|group| &group.members);
    let names: BTreeSet<_> = names.cloned().collect();
    let users = Accounts::with_directory(&Vec::from_iter(names.iter().cloned()))?.users;
    Ok(users.into_iter().filter(|user| names.contains(&user.name)).map(|user| user.uid).collect())
}
