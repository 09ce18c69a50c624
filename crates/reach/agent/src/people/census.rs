//! Who is in a group, by the node's own files and by its directory.

use std::collections::{HashMap, HashSet};

use protocol::{
    UserEntry,
    ldap::{Fault, Group, Listing, Query, Server},
};

use crate::{
    accounts::{Accounts, locked_users},
    error::Result,
    ldap,
};

pub struct Census {
    local: Accounts,
    locked: HashSet<String>,
    pub listing: std::result::Result<Listing, Fault>,
    /// It is the server's own word, so whoever it lacks does not exist.
    is_first_hand: bool,
}

/// A group's members today.
#[derive(Debug, Default)]
pub struct Membership {
    pub members: Vec<UserEntry>,
    /// Of the users who were asked about, those who are certainly not among them.
    pub outsiders: Vec<String>,
}

impl Census {
    /// Without a `server`, it asks whatever `nsswitch.conf` names.
    pub fn take(server: Option<&Server>, groups: &[String], users: &[String]) -> Result<Self> {
        let local = Accounts::local()?;
        let in_local_groups =
            groups.iter().filter_map(|name| local.group(name)).flat_map(|group| &group.members);
        let keys = users.iter().chain(in_local_groups).filter(|name| local.user(name).is_none());
        let query = Query { groups: groups.to_vec(), keys: keys.cloned().collect() };
        let listing = match server {
            Some(server) => ldap::list(server, &query),
            None => by_name_service(query).map_err(|error| Fault::Other(error.to_string())),
        };
        Ok(Self { local, locked: locked_users()?, listing, is_first_hand: server.is_some() })
    }

    /// For a directory that has failed a moment ago.
    pub fn without_directory(fault: Fault) -> Result<Self> {
        Ok(Self {
            local: Accounts::local()?,
            locked: locked_users()?,
            listing: Err(fault),
            is_first_hand: false,
        })
    }

    /// The directory's people, but for those whose name or uid a local user has.
    pub fn outside_people(&self) -> impl Iterator<Item = &UserEntry> {
        let names: HashSet<_> = self.local.users.iter().map(|user| &user.name).collect();
        let uids: HashSet<_> = self.local.users.iter().map(|user| user.uid).collect();
        let people = self.listing.iter().flat_map(|listing| &listing.people);
        people.filter(move |person| !names.contains(&person.name) && !uids.contains(&person.uid))
    }

    pub fn membership(&self, group: &str, asked: &[String]) -> Membership {
        let listing = self.listing.as_ref().ok();
        let (local, outside) = (self.local.group(group), listing.and_then(|listing| listing.group(group)));
        let local_names: HashSet<_> = local.iter().flat_map(|group| &group.members).collect();
        let is_named = |name: &String| {
            local_names.contains(name) || outside.is_some_and(|group| group.members.contains(name))
        };
        let gids = [local.map(|group| group.gid), outside.map(|group| group.gid)];
        let people: HashMap<_, _> = self
            .local
            .users
            .iter()
            .chain(self.outside_people())
            .map(|person| (&person.name, person))
            .collect();
        let is_member = |person: &UserEntry| {
            (is_named(&person.name) || gids.contains(&Some(person.gid)))
                && person.uid != 0
                && !self.locked.contains(&person.name)
        };
        // A name service that fails knows nobody, so its silence counts only while it knows some other member.
        let is_alive = local.is_some()
            || outside.is_some_and(|group| group.members.iter().any(|name| people.contains_key(name)));
        let is_outsider = |name: &&String| match people.get(name) {
            Some(person) => !is_member(person),
            None => self.is_first_hand || is_alive && !is_named(name),
        };
        let is_known = listing.is_some() && gids != [None, None];
        let mut members: Vec<_> =
            people.values().copied().filter(|person| is_member(person)).cloned().collect();
        members.sort_by(|a, b| a.name.cmp(&b.name));
        Membership {
            members,
            outsiders: asked.iter().filter(|name| is_known && is_outsider(name)).cloned().collect(),
        }
    }
}

fn by_name_service(Query { groups, mut keys }: Query) -> Result<Listing> {
    let group = |found: protocol::GroupEntry| Group {
        name: found.name,
        gid: found.gid,
        members: found.members.into_iter().collect(),
        schemas: Vec::new(),
    };
    let found = Accounts::with_directory(&groups)?.groups.into_iter().filter(|group| !group.local);
    let groups: Vec<_> = found.map(group).collect();
    keys.extend(groups.iter().flat_map(|group| &group.members).cloned());
    keys.retain(|name| ldap::is_plain_name(name));
    keys.sort();
    keys.dedup();
    Ok(Listing { people: Accounts::directory_users(&keys)?, groups })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn person(name: &str, uid: u32, gid: u32) -> UserEntry {
        UserEntry { name: name.into(), uid, gid, home: "/".into(), local: false }
    }

    /// The members of `lab`, and who of ann and bea is certainly outside it.
    fn count(listing: std::result::Result<Listing, Fault>, is_first_hand: bool) -> (String, String) {
        let local = Accounts { users: vec![person("admin", 1000, 1000)], groups: Vec::new() };
        let census = Census { local, locked: HashSet::new(), listing, is_first_hand };
        let found = census.membership("lab", &["ann".into(), "bea".into()]);
        let names: Vec<_> = found.members.into_iter().map(|person| person.name).collect();
        (names.join(" "), found.outsiders.join(" "))
    }

    fn listing(members: &[&str], people: &[UserEntry]) -> std::result::Result<Listing, Fault> {
        let members = members.iter().map(|&name| name.to_owned()).collect();
        let group = Group { name: "lab".into(), gid: 50, members, schemas: Vec::new() };
        Ok(Listing { people: people.to_vec(), groups: vec![group] })
    }

    #[test]
    fn a_primary_group_counts_and_a_local_users_uid_does_not() {
        let people =
            [person("ann", 1, 9), person("bea", 2, 9), person("cy", 3, 50), person("twin", 1000, 50)];
        assert_eq!(count(listing(&["ann", "twin"], &people), true), ("ann cy".into(), "bea".into()));
    }

    #[test]
    fn a_failure_or_a_missing_group_puts_nobody_outside() {
        let nobody = (String::new(), String::new());
        assert_eq!(count(Err(Fault::NoClient), true), nobody);
        assert_eq!(
            count(Ok(Listing { people: vec![person("ann", 1, 9)], groups: Vec::new() }), true),
            nobody
        );
        assert_eq!(count(listing(&[], &[]), false), nobody);
        assert_eq!(count(listing(&["ann"], &[]), false), nobody);
    }

    #[test]
    fn the_servers_own_word_removes_a_deleted_user_and_the_last_member() {
        assert_eq!(count(listing(&["ann"], &[]), true).1, "ann bea");
        assert_eq!(count(listing(&[], &[person("ann", 1, 9)]), false).1, "ann");
    }
}
