//! The homes of a directory's users. On a share, only the server's root can make them.

use std::path::{Component, Path};

use protocol::{UserEntry, people::Homes};

use super::Census;
use crate::{error::Result, resources::account};

pub fn missing(wanted: &Homes, census: &Census) -> Result<Vec<UserEntry>> {
    let Ok(listing) = &census.listing else { return Ok(Vec::new()) };
    let named = listing.people_of(&wanted.groups, &wanted.users).into_iter();
    let in_local_groups = wanted.groups.iter().flat_map(|group| census.membership(group, &[]).members);
    let names: std::collections::HashSet<_> =
        named.map(|person| person.name.clone()).chain(in_local_groups.map(|person| person.name)).collect();
    let mut missing = Vec::new();
    for person in census.outside_people().filter(|person| names.contains(&person.name)) {
        let moved = wanted.moved_to.as_ref().map(|folder| format!("{folder}/{}", person.name));
        let home = moved.unwrap_or_else(|| person.home.clone());
        if !wanted.barred.contains(&person.name)
            && can_be_home(&home)
            && wanted.makes(&home)
            && !account::home_exists(&home)?
        {
            missing.push(UserEntry { home, ..person.clone() });
        }
    }
    Ok(missing)
}

/// Not `/nonexistent`, `/dev/null` or the like, which stand for no home.
fn can_be_home(home: &str) -> bool {
    const SYSTEM: [&str; 7] = ["/dev", "/proc", "/sys", "/etc", "/run", "/nonexistent", "/var/empty"];
    let path = Path::new(home);
    path.is_absolute()
        && !home.contains(char::is_control)
        && path.components().all(|part| part != Component::ParentDir)
        && !SYSTEM.iter().any(|folder| path.starts_with(folder))
}

/// One that fails does not keep the others from theirs.
pub fn make(people: &[UserEntry]) -> Result<()> {
    let make_one = |person: &UserEntry| {
        if account::home_exists(&person.home)? {
            return Ok(());
        }
        // The timer or another node may have been quicker.
        account::draft_home(person)
            .or_else(|error| account::home_exists(&person.home)?.then_some(()).ok_or(error))
    };
    people.iter().map(make_one).collect::<Vec<_>>().into_iter().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_that_stands_for_no_home_is_not_made() {
        let homes = ["/home/a", "", "home/a", "/nonexistent", "/home/../etc/cron.d/a", "/dev/null"];
        assert_eq!(homes.map(can_be_home), [true, false, false, false, false, false]);
    }
}
