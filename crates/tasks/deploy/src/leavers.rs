//! Sees that no secret stays on a node that leaves, and remembers the nodes that may have taken the key along.

use std::collections::{BTreeSet, HashMap, HashSet};

use connection::{Connection, Error, Identity, KeyHolder, Report, folded_lines, ledger::Ledger};
use nodeset::NodeName;
use plan::{
    Member,
    derived::munge::{NEW_KEY_COMMAND, fingerprint, key_of, key_path},
};
use protocol::{Bytes, Problem, Warning, WarningKind, wire::Look};
use spec::Cluster;

use crate::{inspect::Findings, key_change, vault};

const EXPOSED: &str =
    "left without being cleaned and may still hold the munge key, which gives root on every node";

fn machines<'a>(members: impl IntoIterator<Item = &'a Member>) -> HashSet<Identity<'a>> {
    members.into_iter().map(|member| (&member.name, &member.host_key)).collect()
}

/// Without a machine that only comes back under another name and address.
fn leaving(found: &Findings) -> impl Iterator<Item = &Member> {
    let staying: HashSet<_> = found.site.roster.members.iter().map(|member| member.address).collect();
    found.leavers.iter().filter(move |member| {
        let addresses = found.facts.get(&member.name).into_iter().flat_map(|facts| &facts.addresses);
        !addresses.into_iter().any(|(_, net)| staying.contains(&net.addr()))
    })
}

/// Nodes whose address has gone to another machine with another name. Nobody can reach them to clean them.
fn displaced(found: &Findings) -> impl Iterator<Item = &Member> {
    let members = &found.site.roster.members;
    let names: HashSet<_> = members.iter().map(|member| &member.name).collect();
    let keys: HashMap<_, _> =
        members.iter().filter_map(|member| Some((member.address, member.host_key.as_ref()?))).collect();
    found.ledger.roster().into_iter().flat_map(|roster| &roster.members).filter(move |old| {
        !names.contains(&old.name)
            && keys.get(&old.address).zip(old.host_key.as_ref()).is_some_and(|(new, old)| *new != old)
    })
}

/// For the ledger, before anything changes: each leaver counts as a holder until it has been cleaned.
pub fn key_holders(cluster: &Cluster, found: &Findings) -> Vec<KeyHolder> {
    let back =
        machines(found.site.roster.members.iter().filter(|member| found.facts.contains_key(&member.name)));
    let mut holders = found.ledger.key_holders.clone();
    holders.retain(|holder| !back.contains(&holder.machine()));
    let present = key_of(cluster, &found.facts[&cluster.controller().name]);
    // A key that the controller keeps has been given out, even if an undo has taken it off the controller since.
    let planned =
        (found.has_munge_key || !key_change::is_planned(cluster, found)).then_some(&found.site.munge_key);
    let known: HashSet<_> = holders.iter().map(KeyHolder::machine).collect();
    // One that was listed and never answered was never given the key.
    let has_answered =
        |member: &&Member| member.host_key.is_some() || member.hardware.is_some() || found.has_lost_ledger;
    let new = leaving(found)
        .chain(displaced(found))
        .filter(has_answered)
        .filter(|member| !known.contains(&(&member.name, &member.host_key)));
    let new: Vec<_> = new.map(|member| KeyHolder::new(member, present.into_iter().chain(planned))).collect();
    [holders, new].concat()
}

fn warning(holders: &[KeyHolder], excused: &HashSet<Identity>, key: &[u8]) -> Option<Warning> {
    let key = fingerprint(key);
    let holding =
        holders.iter().filter(|holder| holder.keys.contains(&key) && !excused.contains(&holder.machine()));
    let names: BTreeSet<_> = holding.map(|holder| &holder.name).collect();
    (!names.is_empty()).then(|| {
        let cause = format!("{} {EXPOSED}", nodeset::fold(names));
        Warning::new(
            WarningKind::KeyExposed,
            Problem::new(cause, format!("the key must change: run `{NEW_KEY_COMMAND}`")),
        )
    })
}

/// For a plan. A leaver that answers is about to be cleaned.
pub fn warning_ahead(connection: &Connection, cluster: &Cluster, found: &Findings) -> Option<Warning> {
    let answering = found.leavers.iter().filter(|member| connection.is_in(&member.name));
    let excused = machines(answering.chain(&found.site.roster.members));
    warning(&key_holders(cluster, found), &excused, &found.site.munge_key)
}

/// After an apply has taken their files away.
pub fn after_apply(
    connection: &mut Connection,
    (cluster, found): (&Cluster, &Findings),
    ledger: &mut Ledger,
    report: &mut Report,
) -> Result<(), Error> {
    let nodes: Vec<_> = leaving(found).map(|member| member.name.clone()).collect();
    let files = cluster.access_files().chain(cluster.webhook_files()).map(|file| file.path.to_string_lossy());
    let files: Vec<_> = files.collect();
    let theirs = nodes.iter().filter(|node| found.facts.contains_key(*node)).flat_map(|node| {
        let left = files.iter().filter(|path| found.facts[node].paths.exists(path));
        left.map(|path| {
            (node.clone(), format!("the secret that you keep in {path} is still there; delete it"))
        })
    });
    report.warnings.extend(folded_lines(&theirs.collect::<Vec<_>>()));
    see_off(connection, cluster, &nodes, Some(&found.site.munge_key), ledger, report)?;
    // One that answers but has failed, as over a share that is in use, is tried again by the next apply.
    let is_unfinished = |member: &&Member| {
        let is_same = found.facts.get(&member.name).is_some_and(|facts| facts.host_key == member.host_key);
        is_same && !connection.is_in(&member.name)
    };
    ledger.leaving = leaving(found).filter(is_unfinished).cloned().collect();
    Ok(())
}

/// For an apply that has ended early.
pub fn unfinished(ledger: &Ledger) -> Option<String> {
    let names = nodeset::fold(ledger.leaving.iter().map(|member| &member.name));
    (!ledger.leaving.is_empty()).then(|| {
        format!(
            "{names}: not cleaned yet, so the munge key is still there; apply again before you give it away"
        )
    })
}

/// After an undo has taken back the run on `members`, when `ledger` has the roster from before that run.
pub fn after_undo(
    connection: &mut Connection,
    cluster: &Cluster,
    members: &[Member],
    ledger: &mut Ledger,
    report: &mut Report,
) -> Result<(), Error> {
    let staying = || ledger.roster().into_iter().flat_map(|roster| &roster.members);
    let names: HashSet<_> = staying().map(|member| &member.name).collect();
    let host_keys: HashSet<_> = staying().filter_map(|member| member.host_key.as_ref()).collect();
    let is_renamed = |member: &Member| {
        member.host_key.as_ref().is_some_and(|key| host_keys.contains(key))
            && staying().any(|other| other.address == member.address)
    };
    let gone: Vec<_> =
        members.iter().filter(|member| !names.contains(&member.name) && !is_renamed(member)).collect();
    let paths = connection.ask_controller(read_key(cluster))?;
    let key = paths.content(&key_path(cluster)).filter(|_| ledger.applied.is_some());
    let again = machines(gone.iter().copied());
    ledger.key_holders.retain(|holder| !again.contains(&holder.machine()));
    ledger
        .key_holders
        .extend(gone.iter().filter(|_| key.is_some()).map(|member| KeyHolder::new(member, key)));
    let nodes: Vec<_> = gone.into_iter().map(|member| member.name.clone()).collect();
    see_off(connection, cluster, &nodes, key, ledger, report)
}

fn read_key(cluster: &Cluster) -> Look {
    Look { stat: Vec::new(), read: vec![key_path(cluster)] }
}

/// `key` is `None` where no cluster is left.
fn see_off(
    connection: &mut Connection,
    cluster: &Cluster,
    nodes: &[NodeName],
    key: Option<&Bytes>,
    ledger: &mut Ledger,
    report: &mut Report,
) -> Result<(), Error> {
    if !nodes.is_empty() {
        let mut clean = vault::withdraw(connection, nodes)?;
        let answers =
            connection.ask_each(clean.drain().map(|node| (node, read_key(cluster))).collect::<Vec<_>>());
        clean.extend(
            answers
                .into_iter()
                .filter(|(_, paths)| paths.content(&key_path(cluster)) != key)
                .map(|(node, _)| node),
        );
        ledger.key_holders.retain(|holder| !clean.contains(&holder.name));
    }
    let members = machines(ledger.roster().into_iter().flat_map(|roster| &roster.members));
    report.warnings.retain(|warning| warning.kind != Some(WarningKind::KeyExposed));
    report.warnings.extend(key.and_then(|key| warning(&ledger.key_holders, &members, key)));
    Ok(())
}
