//! Users and groups. A static binary cannot load NSS modules, so `getent` asks the directory.

use std::{collections::HashSet, fs::Metadata, os::unix::fs::MetadataExt};

use protocol::{GroupEntry, Permissions, UserEntry, wire::Exec};

use crate::{
    error::{At, Error, Result},
    files::{self, Access},
    process::execute,
};

/// An expiry day long past, which shuts out keys and host trust as well as passwords.
pub const LOCKED_EXPIRY: &str = "1";

pub struct Accounts {
    pub users: Vec<UserEntry>,
    pub groups: Vec<GroupEntry>,
}

fn parse_users(text: &str, local: bool) -> impl Iterator<Item = UserEntry> {
    text.lines().filter_map(move |line| match line.split(':').collect::<Vec<_>>()[..] {
        [name, _, uid, gid, _, home, ..] => Some(UserEntry {
            name: name.to_owned(),
            uid: uid.parse().ok()?,
            gid: gid.parse().ok()?,
            home: home.to_owned(),
            local,
        }),
        _ => None,
    })
}

fn parse_groups(text: &str, local: bool) -> impl Iterator<Item = GroupEntry> {
    text.lines().filter_map(move |line| {
        let mut fields = line.split(':');
        let (name, gid) = (fields.next()?.to_owned(), fields.nth(1)?.parse().ok()?);
        let members = fields.next().unwrap_or_default().split_terminator(',').map(str::to_owned).collect();
        Some(GroupEntry { name, gid, members, local })
    })
}

fn read(path: &str) -> Result<String> {
    Ok(files::read_bounded(path.as_ref()).at("read", path)?.text().into_owned())
}

pub fn locked_users() -> Result<HashSet<String>> {
    let shadow = read("/etc/shadow")?;
    let locked = shadow.lines().filter(|line| line.split(':').nth(7) == Some(LOCKED_EXPIRY));
    Ok(locked.filter_map(|line| Some(line.split_once(':')?.0.to_owned())).collect())
}

/// The day from which a local user cannot log in, counted from 1970.
pub fn expiry(user: &str) -> Result<Option<u32>> {
    let shadow = read("/etc/shadow")?;
    let line = shadow.lines().find(|line| line.split(':').next() == Some(user));
    Ok(line.and_then(|line| line.split(':').nth(7)?.parse().ok()))
}

fn getent<'a>(database: &'a str, keys: impl Iterator<Item = &'a String>) -> Result<String> {
    let mut keys = keys.map(String::as_str).peekable();
    if keys.peek().is_none() {
        return Ok(String::new());
    }
    let output = execute(&Exec::new(["getent", database].into_iter().chain(keys), 20), None)?;
    // Status 2 only says that some key is unknown.
    match output.code {
        Some(0 | 2) => Ok(output.stdout),
        _ => Err(Error::Command { command: format!("getent {database}"), complaint: output.complaint() }),
    }
}

impl Accounts {
    pub fn local() -> Result<Self> {
        Ok(Self {
            users: parse_users(&read("/etc/passwd")?, true).collect(),
            groups: parse_groups(&read("/etc/group")?, true).collect(),
        })
    }

    /// The local accounts, and what LDAP or SSSD holds under these names and numbers.
    pub fn with_directory(keys: &[String]) -> Result<Self> {
        let mut all = Self::local()?;
        let is_user = |key: &String| all.users.iter().any(|u| u.name == *key || key.parse() == Ok(u.uid));
        let is_group = |key: &String| all.groups.iter().any(|g| g.name == *key || key.parse() == Ok(g.gid));
        let users = getent("passwd", keys.iter().filter(|key| !is_user(key)))?;
        let groups = getent("group", keys.iter().filter(|key| !is_group(key)))?;
        all.users.extend(parse_users(&users, false));
        all.groups.extend(parse_groups(&groups, false));
        Ok(all)
    }

    /// What LDAP or SSSD holds under these names.
    pub fn directory_users(names: &[String]) -> Result<Vec<UserEntry>> {
        let found =
            names.chunks(500).map(|names| getent("passwd", names.iter())).collect::<Result<String>>()?;
        Ok(parse_users(&found, false).collect())
    }

    pub fn user(&self, name: &str) -> Option<&UserEntry> {
        self.users.iter().find(|user| user.name == name)
    }

    pub fn group(&self, name: &str) -> Option<&GroupEntry> {
        self.groups.iter().find(|group| group.name == name)
    }

    pub fn user_name(&self, uid: u32) -> String {
        self.users
            .iter()
            .find(|user| user.uid == uid)
            .map_or_else(|| uid.to_string(), |user| user.name.clone())
    }

    pub fn group_name(&self, gid: u32) -> String {
        self.groups.iter().find(|g| g.gid == gid).map_or_else(|| gid.to_string(), |group| group.name.clone())
    }

    pub fn access(&self, permissions: &Permissions) -> Result<Access> {
        let Permissions { owner, group, mode } = permissions;
        let all = Self::with_directory(&[owner.clone(), group.clone()])?;
        let missing =
            |what: &str, name: &str| Error::refused(format!("there is no {what} {name}"), "apply again");
        let uid = self.user(owner).or(all.user(owner)).map(|user| user.uid).or(owner.parse().ok());
        let gid = self.group(group).or(all.group(group)).map(|group| group.gid).or(group.parse().ok());
        Ok(Access {
            uid: uid.ok_or_else(|| missing("user", owner))?,
            gid: gid.ok_or_else(|| missing("group", group))?,
            mode: *mode,
        })
    }

    /// Whether `found`, which has numbers for a directory's users and groups, is what `wanted` names. While the
    /// directory does not know a name, any such number passes for it.
    pub fn are_alike(&self, found: &Permissions, wanted: &Permissions) -> bool {
        let pairs = [("passwd", &found.owner, &wanted.owner), ("group", &found.group, &wanted.group)];
        let is_alike = |(database, found, wanted): (&str, &String, &String)| {
            let entry = || getent(database, [wanted].into_iter()).unwrap_or_default();
            found == wanted
                || found.parse::<u32>().is_ok()
                    && entry().split(':').nth(2).is_none_or(|number| number == found)
        };
        found.mode == wanted.mode && pairs.into_iter().all(is_alike)
    }

    pub fn permissions(&self, found: &Metadata) -> Permissions {
        Permissions {
            owner: self.user_name(found.uid()),
            group: self.group_name(found.gid()),
            mode: found.mode() & 0o7777,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_that_are_no_accounts_are_passed_over() {
        let users: Vec<_> =
            parse_users("+::::::\n\nalice:x:2001:2002:A, B:/home/a:/bin/sh\nshort:x:1\n", true).collect();
        let alice =
            UserEntry { name: "alice".into(), uid: 2001, gid: 2002, home: "/home/a".into(), local: true };
        assert_eq!(users, [alice]);
        assert_eq!(
            parse_groups("+:::\nstaff:x:50:a,b\n", true).collect::<Vec<_>>(),
            [GroupEntry {
                name: "staff".into(),
                gid: 50,
                members: vec!["a".into(), "b".into()],
                local: true
            }]
        );
    }
}
