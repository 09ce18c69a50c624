//! Homes for a directory's users and Slurm accounts for a group's members, and the timer that keeps both current.

use askama::Template;
use protocol::{
    Permissions, Resource, Topic, Wanted,
    people::{GroupAccount, Homes, PeopleSettings, UNIT},
    stored,
};
use spec::{Cluster, Share};

use super::launcher;
use crate::{
    NodePlan, Site, Stage,
    context::Context,
    node_plan::Daemon,
    template::{fixed, managed, render},
};

const PROGRAM: &str = "/etc/beowright/follow-groups";

/// Whether the node at `position` has the timer.
fn has_timer(cluster: &Cluster, site: &Site, position: usize) -> bool {
    homes(cluster, site, position).is_some()
        || is_primary(cluster, position) && cluster.group_accounts().next().is_some()
}

fn is_primary(cluster: &Cluster, position: usize) -> bool {
    cluster.nodes[position].name == cluster.controller().name
}

/// Before Slurm's accounts change, so that the timer never works against them.
pub(crate) fn plan(plan: &mut NodePlan, at: &Context) {
    if !has_timer(at.cluster, at.site, at.position) {
        return;
    }
    let (homes, server) = (homes(at.cluster, at.site, at.position), server(at));
    let settings =
        PeopleSettings { asks_ldap: server.is_some(), homes: homes.clone(), accounts: accounts(at) };
    let shares = homes.as_ref().map(|homes| homes.own_shares.clone()).unwrap_or_default();
    if let Some(homes) = homes {
        // After the mounts, and before any of the site's own files that lie in a home.
        plan.add(Resource::Homes { homes, server }).in_stage(Stage::Mounts);
    }
    plan.section(Stage::Accounts, Topic::People, |plan| {
        if let Ok(settings) = stored::encode_readably(PeopleSettings::VERSION, &settings) {
            plan.file_as(PeopleSettings::PATH, settings, Permissions::of("root", 0o600));
        }
    });
    plan.section(Stage::Monitor, Topic::People, |plan| {
        plan.file_as(PROGRAM, launcher::script("agent-people"), Permissions::of("root", 0o755));
        plan.file(format!("/etc/systemd/system/{UNIT}.service"), managed(&render(Unit { shares })));
        let timer = format!("{UNIT}.timer");
        let text = managed(fixed!("etc/systemd/system/beowright-people.timer"));
        plan.file(format!("/etc/systemd/system/{timer}"), text).restarts(&[&timer]);
        plan.service(&Daemon::named(&timer), Wanted::On);
    });
}

/// After the accounts themselves.
pub(crate) fn members(plan: &mut NodePlan, at: &Context) {
    for account in accounts(at) {
        plan.add(Resource::Members { account, server: server(at) })
            .in_stage(Stage::Accounts)
            .about(Topic::Accounts);
    }
    // Whoever is waiting may be someone whom the controller has forgotten, and who has an association.
    if !at.site.directory.waiting_users.is_empty() {
        plan.spare(Topic::Accounts);
    }
}

fn server(at: &Context) -> Option<protocol::ldap::Server> {
    at.cluster.directory.as_ref().map(|directory| directory.server.clone())
}

fn barred(site: &Site) -> Vec<String> {
    site.roster.directory.iter().flat_map(|learned| learned.barred.iter().cloned()).collect()
}

fn accounts(at: &Context) -> Vec<GroupAccount> {
    let account = |(account, group): (&spec::SlurmAccount, &String)| {
        let listed =
            at.cluster.users.iter().filter(|user| user.slurm_accounts().any(|own| own == account.name));
        GroupAccount {
            cluster: at.cluster.name.clone(),
            account: account.name.clone(),
            group: group.clone(),
            listed: listed.map(|user| user.name.clone()).collect(),
            barred: barred(at.site),
        }
    };
    at.cluster.group_accounts().filter(|_| at.is_primary()).map(account).collect()
}

/// In a share, its server makes them, or the controller where we do not serve it. Without a share for homes, every
/// node makes its own.
fn homes(cluster: &Cluster, site: &Site, position: usize) -> Option<Homes> {
    let (groups, users) = (cluster.member_groups(), &site.roster.directory_users);
    let is_local = |name: &String| {
        site.groups.iter().any(|(own, _)| own == name)
            || site.controller.facts.iter().any(|facts| facts.group(name).is_some_and(|group| group.local))
    };
    if cluster.directory.is_none() && users.is_empty() && groups.iter().all(is_local) {
        return None;
    }
    let is_own = |share: &&Share| {
        share.export.as_ref().map_or(is_primary(cluster, position), |export| export.server == position)
    };
    let (own, others): (Vec<_>, Vec<_>) = cluster.shares.iter().partition(is_own);
    let paths = |shares: Vec<&Share>| shares.into_iter().map(|share| share.path.clone()).collect();
    let unshared = cluster.shares.iter().all(|share| !share.homes);
    (unshared || !own.is_empty()).then(|| Homes {
        groups,
        users: users.clone(),
        barred: barred(site),
        moved_to: site.roster.directory.as_ref().and_then(|learned| learned.homes_in.clone()),
        own_shares: paths(own),
        other_shares: paths(others),
        unshared,
    })
}

#[derive(Template)]
#[template(path = "etc/systemd/system/beowright-people.service", escape = "none")]
struct Unit {
    shares: Vec<String>,
}
