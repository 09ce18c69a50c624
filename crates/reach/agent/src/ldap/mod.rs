//! Asks an LDAP server itself. SSSD answers from its cache, and cannot tell "nobody" from "I could not ask".

mod client;
mod entry;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use protocol::{
    MANAGED_NOTICE, UserEntry,
    ldap::{
        Answer, AskDirectory, Bind, Fault, Group, Listing, PASSWORD_CONF, Present, Query, SSSD, SSSD_CONF,
        Schema, Server,
    },
};

use self::{
    client::Client,
    entry::{Dn, Entry, term},
};
use crate::{error::Result, files, systemd};

/// SSSD follows groups within groups this deep.
const NESTING: usize = 2;
const PERSON: &str = "(objectClass=posixAccount)";
const GROUP: &str = "(objectClass=posixGroup)";

/// As SSSD's files have it now. `None` where those are not ours.
pub fn server_of_sssd() -> Option<Server> {
    let conf = files::text(SSSD_CONF) + "\n" + &files::text(PASSWORD_CONF);
    let value = |key: &str| {
        let mut pairs = conf.lines().filter_map(|line| line.split_once('='));
        pairs.rfind(|(name, _)| name.trim() == key).map(|(_, value)| value.trim())
    };
    let bind =
        |dn: &str| Bind { dn: dn.to_owned(), password: value("ldap_default_authtok").unwrap_or("").into() };
    conf.starts_with(MANAGED_NOTICE).then_some(())?;
    Some(Server {
        urls: value("ldap_uri")?.split(',').map(|url| url.trim().to_owned()).collect(),
        base: value("ldap_search_base")?.to_owned(),
        ca: value("ldap_tls_cacert").map(|path| files::read_bounded(path.as_ref()).unwrap_or_default()),
        bind: value("ldap_default_bind_dn").map(bind),
    })
}

pub fn ask(call: &AskDirectory) -> Result<Answer> {
    let present = match server_of_sssd() {
        Some(server) if server == call.server => Present::Same,
        Some(server) if Client::connect(&server).is_ok() => Present::Working,
        None if systemd::observe(&[SSSD])?.values().any(|state| state.running) => Present::Working,
        _ => Present::Useless,
    };
    Ok(Answer { listing: list(&call.server, &call.query), present })
}

pub fn list(server: &Server, query: &Query) -> std::result::Result<Listing, Fault> {
    let client = Client::connect(server)?;
    let key_terms = |name: &'static str, number: &'static str| {
        query.keys.iter().map(move |key| term(if key.parse::<u32>().is_ok() { number } else { name }, key))
    };
    let terms: Vec<_> =
        query.groups.iter().map(|name| term("cn", name)).chain(key_terms("cn", "gidNumber")).collect();
    let found = client.find(GROUP, &terms)?;
    let is_asked =
        |entry: &&Entry| entry.values("cn").any(|name| query.groups.iter().any(|asked| asked == name));

    let mut by_dn = HashMap::new();
    let mut open: HashSet<_> = found.iter().filter(is_asked).flat_map(member_dns).collect();
    for _ in 0..=NESTING {
        let terms = Vec::from_iter(open.iter().filter_map(Dn::term).collect::<BTreeSet<_>>());
        let entries = client.find(&format!("(|{PERSON}{GROUP})"), &terms)?;
        by_dn
            .extend(entries.into_iter().map(|entry| (entry.dn(), entry)).filter(|(dn, _)| open.contains(dn)));
        open = by_dn.values().flat_map(member_dns).filter(|dn| !by_dn.contains_key(dn)).collect();
    }

    let groups =
        found.iter().flat_map(|entry| entry.values("cn").filter_map(|name| group(name, entry, &by_dn)));
    let groups: Vec<_> = groups.collect();
    let names: BTreeSet<_> =
        found.iter().filter(is_asked).flat_map(|entry| entry.values("memberUid")).collect();
    let terms: Vec<_> =
        names.iter().map(|name| term("uid", name)).chain(key_terms("uid", "uidNumber")).collect();
    let mut entries = client.find(PERSON, &terms)?;
    let asked = groups.iter().filter(|group| query.groups.contains(&group.name));
    let primaries: String = asked.map(|group| term("gidNumber", &group.gid.to_string())).collect();
    if !primaries.is_empty() {
        entries.extend(client.find_some(&format!("(&{PERSON}(|{primaries}))"))?);
    }
    let people = entries.iter().chain(by_dn.values()).filter_map(person);
    let people: BTreeMap<_, _> = people.map(|person| (person.name.clone(), person)).collect();
    Ok(Listing { people: people.into_values().collect(), groups })
}

fn member_dns(entry: &Entry) -> impl Iterator<Item = Dn> {
    entry.values("member").chain(entry.values("uniqueMember")).map(Dn::of)
}

fn group(name: &str, entry: &Entry, by_dn: &HashMap<Dn, Entry>) -> Option<Group> {
    let mut members: BTreeSet<_> = entry.values("memberUid").map(str::to_owned).collect();
    let mut level: HashSet<_> = member_dns(entry).collect();
    for _ in 0..=NESTING {
        let entries: Vec<_> = level.iter().filter_map(|dn| by_dn.get(dn)).collect();
        members.extend(entries.iter().copied().filter_map(person).map(|person| person.name));
        level = entries.into_iter().flat_map(member_dns).collect();
    }
    let is_used = |schema: &Schema| entry.values(schema.attribute()).any(|value| !value.is_empty());
    let schemas = Schema::ALL.into_iter().filter(is_used).collect();
    Some(Group { name: name.to_owned(), gid: entry.number("gidNumber")?, members, schemas })
}

/// Whoever has a name that could pass for an option, a list or a path is left out.
fn person(entry: &Entry) -> Option<UserEntry> {
    let name = entry.values("uid").next().filter(|name| entry.is_a("posixAccount") && is_plain_name(name))?;
    Some(UserEntry {
        name: name.to_owned(),
        uid: entry.number("uidNumber")?,
        gid: entry.number("gidNumber")?,
        home: entry.values("homeDirectory").next().unwrap_or_default().to_owned(),
        local: false,
    })
}

pub fn is_plain_name(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_')
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "._-@".contains(c))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn members_come_by_name_by_dn_and_through_groups_that_hold_each_other() {
        let user = |dn: &str, name: &str| {
            format!("dn: {dn}\nobjectClass: posixAccount\nuid: {name}\nuidNumber: 7\ngidNumber: 7\n\n")
        };
        let ldif = "dn: cn=top\ngidNumber: 5\nmemberUid: a\nmember: UID=b\nmember: cn=inner\nmember: uid=gone\n\n\
            dn: cn=inner\nmember: cn=top\nmember: cn=C Q\nmember: uid=odd\n\n";
        let entries =
            entry::parse(&[ldif, &user("uid=b", "b"), &user("cn=c q", "c"), &user("uid=odd", "-x")].concat());
        let by_dn = entries.iter().map(|entry| (entry.dn(), entry.clone())).collect();
        let top = group("top", &entries[0], &by_dn).unwrap();
        assert_eq!(Vec::from_iter(top.members), ["a", "b", "c"]);
        assert_eq!(top.schemas, [Schema::MemberUid, Schema::Member]);
    }
}
