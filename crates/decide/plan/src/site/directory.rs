//! What follows from the directory's answer, or from its silence: who must not be created, and how SSSD reads it.

use std::{
    collections::{BTreeSet, HashMap},
    path::Path,
};

use protocol::{
    Facts, Problem, UserEntry,
    ldap::{Answer, Fault, Listing, Present, Query, Schema},
};
use spec::Cluster;

use super::{Known, Notes, Refusal, groups, ids};
use crate::roster::{LearnedDirectory, Roster};

#[derive(Debug, Default)]
pub struct Directory {
    /// Empty where the file has no directory, or it is silent.
    pub listing: Listing,
    pub is_silent: bool,
    /// The controller can ask once it has its packages.
    pub awaits_client: bool,
    /// New users of the file, who may be the silent directory's. A local account would hide that one for good.
    pub waiting_users: BTreeSet<String>,
    /// The file's groups that are the directory's, or may be.
    pub outside_groups: BTreeSet<String>,
    /// The run does all else, and then fails with this.
    pub failure: Option<Problem>,
    pub(super) learned: Option<LearnedDirectory>,
}

impl Directory {
    /// Those of its people who may log in or have a Slurm account through a group.
    pub fn members(&self, cluster: &Cluster) -> impl Iterator<Item = &String> + use<'_> {
        self.listing.people_of(&cluster.member_groups(), &[]).into_iter().map(|person| &person.name)
    }
}

/// `logins` are those through which the nodes were reached.
pub fn query(cluster: &Cluster, roster: Option<&Roster>, logins: impl Iterator<Item = String>) -> Query {
    let keys = ids::keys_to_look_up(cluster, roster).into_iter().chain(groups::keys_to_look_up(cluster));
    Query {
        groups: cluster.member_groups(),
        keys: Vec::from_iter(keys.chain(logins).collect::<BTreeSet<_>>()),
    }
}

/// The login through which the node was reached, if it is not a local account.
pub fn outside_login(facts: &Facts) -> Option<&String> {
    facts.login.as_ref().filter(|login| facts.user(login).is_none_or(|user| !user.local))
}

pub(super) fn settle(
    cluster: &Cluster,
    known: &Known,
    roster: Option<&Roster>,
    answer: Option<&Answer>,
    notes: &mut Notes,
) -> Directory {
    let Some(answer) = answer else { return Directory::default() };
    let before = roster.and_then(|roster| roster.directory.as_ref());
    let mut directory = match &answer.listing {
        Ok(listing) => heard(cluster, known, before, listing, notes),
        Err(fault) => silent(cluster, known, roster, fault),
    };
    if let Err(fault) = &answer.listing {
        let is_worse = match answer.present {
            Present::Same => false,
            Present::Working => *fault != Fault::NoClient,
            Present::Useless => fault.is_in_settings(),
        };
        let is_new = |name: &&String| known.iter().all(|(_, facts)| facts.group(name).is_none());
        let new_groups = directory.outside_groups.iter().filter(is_new);
        let waiting: Vec<_> = directory.waiting_users.iter().chain(new_groups).cloned().collect();
        let until = (!waiting.is_empty()).then(|| {
            format!(
                "Until the directory can be asked whether it has {}, none of them is created",
                waiting.join(", ")
            )
        });
        let problem = fault.problem().map_cause(|cause| match &until {
            Some(until) => format!("{cause}. {until}"),
            None => cause.to_owned(),
        });
        if fault.is_in_settings() || directory.awaits_client || until.is_some() || before.is_none() {
            directory.failure = Some(problem.clone());
        }
        match fault {
            _ if is_worse => notes.refusals.push(fault.problem()),
            Fault::NoClient => notes.warnings.push(format!(
                "the directory is asked once the packages are installed, and the rest is then planned again{}",
                until.map(|until| format!(". {until}")).unwrap_or_default()
            )),
            _ => notes.warnings.push(problem.map_cause(|cause| format!("{cause}. Nobody is removed"))),
        }
    }
    if answer.present != Present::Same && !directory.awaits_client {
        let lost = |facts: &Facts| {
            let login = outside_login(facts).filter(|login| directory.listing.person(login).is_none())?;
            Some(format!(
                "this run logs in as {login}, who is no local user, and is not found in this directory"
            ))
        };
        notes.refuse_each(known, lost, "correct [directory], or apply as a local user");
    }
    directory
}

fn silent(cluster: &Cluster, known: &Known, roster: Option<&Roster>, fault: &Fault) -> Directory {
    let is_new_user = |name: &&String| {
        roster.is_none_or(|roster| !roster.ids.contains_key(*name))
            && known.iter().all(|(_, facts)| facts.user(name).is_none())
    };
    let is_own_group = |name: &&String| {
        roster.is_some_and(|roster| roster.groups.contains_key(*name)) || is_local_group(known, name)
    };
    Directory {
        is_silent: true,
        awaits_client: *fault == Fault::NoClient,
        waiting_users: cluster.users.iter().map(|user| &user.name).filter(is_new_user).cloned().collect(),
        outside_groups: groups::names(cluster)
            .into_iter()
            .filter(|name| !is_own_group(name))
            .cloned()
            .collect(),
        learned: roster.and_then(|roster| roster.directory.clone()),
        ..Directory::default()
    }
}

fn is_local_group(known: &Known, name: &str) -> bool {
    known.iter().any(|(_, facts)| facts.group(name).is_some_and(|group| group.local))
}

fn heard(
    cluster: &Cluster,
    known: &Known,
    before: Option<&LearnedDirectory>,
    listing: &Listing,
    notes: &mut Notes,
) -> Directory {
    let (asked, named) = (cluster.member_groups(), groups::names(cluster));
    let logins = cluster.directory.iter().flat_map(|directory| &directory.groups);
    for name in asked.iter().filter(|name| listing.group(name).is_none()) {
        if !named.contains(name) && !is_local_group(known, name) {
            notes
                .warnings
                .push(format!("the directory has no POSIX group {name}; nobody joins or leaves through it"));
        } else if logins.clone().any(|login| login == name) {
            notes
                .warnings
                .push(format!("{name} is a local group, so it lets nobody from the directory log in"));
        }
    }
    for user in &cluster.users {
        let holder =
            listing.people.iter().find(|person| Some(person.uid) == user.uid && person.name != user.name);
        if let Some(holder) =
            holder.filter(|_| known.iter().all(|(_, facts)| facts.user(&user.name).is_none()))
        {
            let cause = format!(
                "uid {}, which {} needs, belongs to {} in the directory",
                holder.uid, user.name, holder.name
            );
            notes.refusals.push(Refusal::new(cause, "set another `uid` in the file, or none"));
        }
    }
    let people =
        listing.people_of(&asked, &cluster.users.iter().map(|user| user.name.clone()).collect::<Vec<_>>());
    let mut barred = clashes(&people, known, notes);
    // The local user may be on a node that is away.
    barred.extend(
        before.filter(|_| known.len() < cluster.nodes.len()).into_iter().flat_map(|old| old.barred.clone()),
    );
    barred.retain(|name| known.iter().all(|(_, facts)| facts.login.as_ref() != Some(name)));
    let learned = LearnedDirectory {
        schema: schema(&asked, listing, before.map(|old| old.schema).unwrap_or_default(), notes),
        homes_in: homes_in(cluster, &people, before, notes),
        barred,
    };
    let is_outside = |name: &&String| listing.group(name).is_some() && !is_local_group(known, name);
    Directory {
        outside_groups: named.into_iter().filter(is_outside).cloned().collect(),
        listing: listing.clone(),
        learned: Some(learned),
        ..Directory::default()
    }
}

/// Names them, and returns those who would own a local user's files and have that user's rights.
fn clashes(people: &[&UserEntry], known: &Known, notes: &mut Notes) -> BTreeSet<String> {
    let by_uid: HashMap<_, _> = people.iter().map(|person| (person.uid, person)).collect();
    let by_name: HashMap<_, _> = people.iter().map(|person| (&person.name, person)).collect();
    let (mut barred, mut texts) = (BTreeSet::new(), Vec::new());
    for &(node, facts) in known {
        for UserEntry { name, uid, .. } in facts.users.iter().filter(|user| user.local) {
            if let Some(person) = by_uid.get(uid).filter(|person| person.name != *name) {
                let person = &person.name;
                barred.insert(person.clone());
                texts.push((
                    node,
                    format!(
                        "{person} from the directory has uid {uid}, like the local user {name}, and so gets no login, \
                         home or Slurm account; renumber one of them"
                    ),
                ));
            }
            if let Some(person) = by_name.get(name).filter(|person| person.uid != *uid) {
                let theirs = person.uid;
                texts.push((
                    node,
                    format!("the local user {name} (uid {uid}) hides the directory's {name} (uid {theirs})"),
                ));
            }
        }
    }
    notes.warn(texts);
    barred
}

/// SSSD reads one way only. It stays as it was unless another shows more of the groups.
fn schema(asked: &[String], listing: &Listing, before: Schema, notes: &mut Notes) -> Schema {
    let unread = |schema: Schema| {
        let groups = asked.iter().filter_map(|name| listing.group(name));
        groups.filter(move |group| !group.schemas.is_empty() && !group.schemas.contains(&schema))
    };
    let schema = [before]
        .into_iter()
        .chain(Schema::ALL)
        .min_by_key(|&schema| unread(schema).count())
        .unwrap_or(before);
    notes.warnings.extend(unread(schema).map(|group| {
        let (name, own, usual) = (&group.name, group.schemas[0].attribute(), schema.attribute());
        format!("the group {name} names its members by `{own}` and the others by `{usual}`, so SSSD does not see them")
    }));
    schema
}

/// The share for homes takes them all, unless the directory has them in a share already. That choice then stands.
fn homes_in(
    cluster: &Cluster,
    people: &[&UserEntry],
    before: Option<&LearnedDirectory>,
    notes: &mut Notes,
) -> Option<String> {
    let share = &cluster.shares.iter().find(|share| share.homes)?.path;
    let is_shared = |person: &UserEntry| {
        cluster.shares.iter().any(|share| Path::new(&person.home).starts_with(&share.path))
    };
    let (inside, outside): (Vec<&UserEntry>, Vec<_>) = people.iter().partition(|person| is_shared(person));
    if before.is_some_and(|old| old.homes_in.as_ref() == Some(share))
        || inside.is_empty() && !outside.is_empty()
    {
        return Some(share.clone());
    }
    notes.warnings.extend(outside.first().map(|UserEntry { name, home, .. }| {
        format!(
            "the directory puts the home of {name} at {}, in no share, so it is not made",
            text::printable(home)
        )
    }));
    None
}
