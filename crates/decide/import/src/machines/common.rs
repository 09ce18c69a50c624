//! The users and shared folders on which the machines agree.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use super::Machine;
use crate::{file::table_name, probe};

/// People who have one uid wherever they exist, and share it with nobody. In order of uid.
pub fn users(machines: &[Machine], notes: &mut Vec<String>) -> Vec<(String, u32)> {
    let mut uids: BTreeMap<&str, BTreeSet<u32>> = BTreeMap::new();
    let mut owners: HashMap<u32, HashSet<&str>> = HashMap::new();
    for (name, uid) in machines.iter().flat_map(|machine| &machine.users) {
        uids.entry(name).or_default().insert(*uid);
        owners.entry(*uid).or_default().insert(name);
    }
    let mut users = Vec::new();
    for (name, uids) in uids {
        let agreed = match Vec::from_iter(&uids)[..] {
            [&uid] if owners[&uid].len() == 1 => probe::user(name, uid).map(|()| uid),
            [&uid] => Err(format!("another user has uid {uid} too")),
            ref several => Err(format!("its uid differs between machines: {several:?}")),
        };
        match agreed {
            Ok(uid) => users.push((name.to_owned(), uid)),
            Err(reason) => notes.push(format!("user {name:?} is left out: {reason}")),
        }
    }
    users.sort_by_key(|(_, uid)| *uid);
    users
}

/// Name and path of what all machines mount, or all but the one that serves it.
pub fn shares(machines: &[Machine], notes: &mut Vec<String>) -> Vec<(String, String)> {
    let mut mounts: BTreeMap<&str, usize> = BTreeMap::new();
    for machine in machines {
        let paths: HashSet<&str> = machine.shared_mounts.iter().map(String::as_str).collect();
        paths.into_iter().for_each(|path| *mounts.entry(path).or_default() += 1);
    }
    let mut taken = HashSet::new();
    let mut shares = Vec::new();
    for (path, count) in mounts {
        let usable = if count + 1 < machines.len() {
            Err(format!("it is mounted on {count} of {} machines", machines.len()))
        } else {
            probe::share(path)
        };
        match usable {
            Ok(()) => {
                let folder = path.rsplit('/').next().unwrap_or_default();
                shares.push((table_name(folder, &mut taken), path.to_owned()));
            }
            Err(reason) => notes.push(format!("{path:?} is not listed as a share: {reason}")),
        }
    }
    if shares.is_empty() && machines.len() > 1 {
        notes.push(
            "no shared folder was found; jobs on several nodes need one, listed under [shares]".to_owned(),
        );
    }
    shares
}
