//! Gives each account one uid and one gid on every node. An existing account is never renumbered.

use std::collections::{BTreeMap, HashSet};

use protocol::{Account, AccountKind, Facts};
use spec::{Cluster, User};

use super::{Known, Notes, Refusal, directory::Directory, notes::refusals_of};
use crate::Roster;

const SLURM: &str = "slurm";
const MUNGE: &str = "munge";
/// Those that the roster holds beside the people.
pub const OWN_ACCOUNTS: [&str; 3] = [SLURM, Account::PROOF, MUNGE];
/// Debian reserves this number for Slurm.
const SLURM_UID: u32 = 64030;
/// Installers count up from 1000, so numbers from here on are rarely taken on a node that joins later.
const FIRST_PERSON: u32 = 2000;
/// Packages count up from 100, and systemd down from 999.
const FIRST_SYSTEM: u32 = 801;
/// Above munge's spares, and below the monitor's number.
const PROOF_UID: u32 = 840;

pub struct Ids {
    pub all: BTreeMap<String, (u32, u32)>,
    pub people: Vec<Account>,
    pub directory: Vec<Account>,
}

/// What a directory such as LDAP must be asked about, since it cannot be listed.
pub fn keys_to_look_up(cluster: &Cluster, roster: Option<&Roster>) -> Vec<String> {
    let is_new =
        |user: &&User| user.uid.is_none() && roster.is_none_or(|roster| !roster.ids.contains_key(&user.name));
    let candidates = match cluster.users.iter().filter(is_new).count() {
        0 => 0,
        new => new + cluster.users.len() + 200,
    };
    let numbers = cluster.users.iter().filter_map(|user| user.uid).chain((FIRST_PERSON..).take(candidates));
    let numbers = numbers.chain((PROOF_UID..).take(10));
    let names = cluster.users.iter().map(|user| user.name.as_str()).chain(OWN_ACCOUNTS);
    names.map(str::to_owned).chain(numbers.map(|number| number.to_string())).collect()
}

/// Numbers in use anywhere, for a user or for a group.
struct Taken {
    uids: HashSet<u32>,
    gids: HashSet<u32>,
}

impl Taken {
    fn on<'a>(nodes: impl Iterator<Item = &'a Facts> + Clone) -> Self {
        Self {
            uids: nodes.clone().flat_map(|facts| &facts.users).map(|user| user.uid).collect(),
            gids: nodes.flat_map(|facts| &facts.groups).map(|group| group.gid).collect(),
        }
    }

    fn first_free(&self, candidates: impl IntoIterator<Item = u32>) -> u32 {
        candidates
            .into_iter()
            .find(|id| !self.uids.contains(id) && !self.gids.contains(id))
            .unwrap_or(u32::MAX)
    }

    fn take(&mut self, (uid, gid): (u32, u32)) {
        self.uids.insert(uid);
        self.gids.insert(gid);
    }
}

pub fn settle(
    cluster: &Cluster,
    known: &Known,
    roster: Option<&Roster>,
    directory: &Directory,
    notes: &mut Notes,
) -> Ids {
    let mut ids = Ids {
        all: roster.map(|roster| roster.ids.clone()).unwrap_or_default(),
        people: Vec::new(),
        directory: Vec::new(),
    };
    let mut taken = Taken::on(known.iter().map(|(_, facts)| *facts));
    ids.all.values().for_each(|&pair| taken.take(pair));
    taken.uids.extend(cluster.users.iter().filter_map(|user| user.uid));
    taken.uids.extend(directory.listing.people.iter().map(|person| person.uid));
    taken.gids.extend(directory.listing.groups.iter().map(|group| group.gid));

    // Where nodes differ, the controller is right: it holds Slurm's state.
    let head = known.iter().filter(|(name, _)| **name == cluster.controller().name);
    let nodes: Vec<_> = head.chain(known).map(|(_, facts)| *facts).collect();
    let existing =
        |name: &str| nodes.iter().find_map(|facts| facts.user(name)).map(|user| (user.uid, user.gid));

    for (name, usual) in [(SLURM, SLURM_UID), (MUNGE, FIRST_SYSTEM), (Account::PROOF, PROOF_UID)] {
        let fresh = taken.first_free([usual].into_iter().chain(if name == Account::PROOF {
            PROOF_UID..
        } else {
            FIRST_SYSTEM..
        }));
        let pair = existing(name).or(ids.all.get(name).copied()).unwrap_or((fresh, fresh));
        taken.take(pair);
        ids.all.insert(name.to_owned(), pair);
    }
    notes.refusals.extend(uid_conflicts(SLURM, ids.slurm_uid(), known));
    // A job has one uid and one gid on all of its nodes.
    let proof = system_account(Account::PROOF, ids.all[Account::PROOF]);
    notes.refusals.extend(conflicts(&proof, known));

    let mut next_person = FIRST_PERSON;
    for user in cluster.users.iter().filter(|user| !directory.waiting_users.contains(&user.name)) {
        let is_local = nodes.iter().any(|facts| facts.user(&user.name).is_some_and(|found| found.local));
        let listed = directory.listing.person(&user.name).filter(|_| !is_local);
        next_person = taken.first_free(next_person..);
        let remembered = ids.all.get(&user.name).copied();
        let earlier = remembered.filter(|&pair| {
            nodes.iter().any(|facts| facts.user(&user.name).is_some_and(|u| (u.uid, u.gid) == pair))
        });
        let earlier = earlier
            .or(existing(&user.name))
            .or(listed.map(|person| (person.uid, person.gid)))
            .or(remembered)
            .filter(|(uid, _)| user.uid.is_none_or(|declared| declared == *uid));
        let uid = user.uid.or(earlier.map(|(uid, _)| uid)).unwrap_or(next_person);
        let groups = || nodes.iter().flat_map(|facts| &facts.groups);
        let gid = earlier
            .map(|(_, gid)| gid)
            .or_else(|| groups().find(|group| group.name == user.name).map(|group| group.gid));
        let gid = gid.unwrap_or(if taken.gids.contains(&uid) { next_person } else { uid });
        // The group is named as on a node that has the user, such as `users`.
        let has_user = |facts: &&&Facts| facts.user(&user.name).is_some_and(|found| found.gid == gid);
        let named =
            nodes.iter().filter(has_user).flat_map(|facts| &facts.groups).find(|group| group.gid == gid);
        let group = named.map_or(&user.name, |group| &group.name).clone();
        let account =
            Account { name: user.name.clone(), uid, group, gid, kind: AccountKind::Person, home: None };

        let in_directory = roster.is_some_and(|roster| roster.directory_users.contains(&user.name))
            || nodes.iter().any(|facts| facts.user(&user.name).is_some_and(|found| !found.local))
            || listed.is_some();
        // A node that does not know a directory's user yet gets no account that could be in the way.
        let concerned = known.iter().filter(|(_, facts)| !in_directory || facts.user(&user.name).is_some());
        notes.refusals.extend(conflicts(&account, &concerned.copied().collect::<Vec<_>>()));
        taken.take((uid, gid));
        ids.all.insert(user.name.clone(), (uid, gid));
        if in_directory {
            warn_if_unknown(&user.name, cluster, known, directory, notes);
            ids.directory.push(account);
        } else {
            ids.people.push(account)
        }
    }
    ids
}

fn system_account(name: &str, (uid, gid): (u32, u32)) -> Account {
    Account { name: name.to_owned(), uid, group: name.to_owned(), gid, kind: AccountKind::System, home: None }
}

fn conflicts(account: &Account, known: &Known) -> Vec<Refusal> {
    let of_uid = uid_conflicts(&account.name, account.uid, known);
    if of_uid.is_empty() { gid_conflicts(account, known) } else { of_uid }
}

fn uid_conflicts(name: &str, uid: u32, known: &Known) -> Vec<Refusal> {
    let conflict = |facts: &Facts| match facts.user(name) {
        Some(user) => (user.uid != uid)
            .then(|| format!("{name} has uid {} there, and must have {uid} everywhere", user.uid)),
        None => facts
            .users
            .iter()
            .find(|user| user.uid == uid)
            .map(|user| format!("uid {uid}, which {name} needs, belongs to {}", user.name)),
    };
    let next = "renumber the account there with `usermod --uid` and `chown` its files, or set another `uid` in the file";
    let next = if [SLURM, Account::PROOF].contains(&name) {
        next.split(", or").next().unwrap_or(next)
    } else {
        next
    };
    refusals_of(known, conflict, next)
}

fn gid_conflicts(account: &Account, known: &Known) -> Vec<Refusal> {
    let Account { name, group, gid, .. } = account;
    let conflict = |facts: &Facts| match facts.user(name) {
        Some(user) => (user.gid != *gid)
            .then(|| format!("{name} has gid {} there, and must have {gid} everywhere", user.gid)),
        None => {
            (facts.groups.iter().find(|found| (found.gid == *gid) != (found.name == *group))).map(|found| {
                format!(
                    "{name} needs the group {group} with gid {gid}, but {} has gid {}",
                    found.name, found.gid
                )
            })
        }
    };
    refusals_of(known, conflict, "renumber the group there with `groupmod --gid` and `chgrp` its files")
}

/// That stops no run: the user may have been deleted, and nobody else should wait for that.
fn warn_if_unknown(name: &str, cluster: &Cluster, known: &Known, directory: &Directory, notes: &mut Notes) {
    if cluster.directory.is_none() {
        let text = format!(
            "{name} comes from LDAP or SSSD, and is unknown there; check that directory, or take {name} out of the file"
        );
        notes.warn_each(known, |facts| facts.user(name).is_none().then(|| text.clone()));
    } else if !directory.is_silent && directory.listing.person(name).is_none() {
        notes.warnings.push(format!("{name} is no longer in the directory; take {name} out of the file"));
    }
}

impl Ids {
    pub fn slurm_uid(&self) -> u32 {
        self.all.get(SLURM).map_or(SLURM_UID, |(uid, _)| *uid)
    }

    /// Slurm's uid and the proof job's numbers must be the same everywhere. The others are, where the node has them free.
    pub fn own_accounts(&self, facts: Option<&Facts>) -> Vec<Account> {
        let mut taken = Taken::on(facts.into_iter());
        let account = |name: &str| {
            let (uid, gid) = *self.all.get(name)?;
            let spare = taken.first_free(FIRST_SYSTEM + 10..);
            let group = facts.and_then(|facts| facts.groups.iter().find(|group| group.name == name));
            let (uid, gid) =
                facts.and_then(|facts| facts.user(name)).map(|user| (user.uid, user.gid)).unwrap_or((
                    if taken.uids.contains(&uid) { spare } else { uid },
                    group.map_or(if taken.gids.contains(&gid) { spare } else { gid }, |group| group.gid),
                ));
            taken.take((uid, gid));
            Some(system_account(name, (uid, gid)))
        };
        // Dropping a local account from the plan would lock it.
        let is_local =
            |user: &&Account| facts.and_then(|facts| facts.user(&user.name)).is_some_and(|found| found.local);
        OWN_ACCOUNTS
            .into_iter()
            .filter_map(account)
            .chain(self.directory.iter().filter(is_local).cloned())
            .collect()
    }
}
