//! On every node: the account that the monitor logs in to, which can only start the agent that tells of health.

use std::collections::HashSet;

use platform::Software;
use protocol::{Account, AccountKind, Bytes, Home, Permissions, Resource, expected::WatchSettings, stored};
use spec::Cluster;

use super::{NAME, launching, managed};
use crate::{NodePlan, Stage, blueprint::Context};

/// It belongs to root, so the account cannot change what it may do.
const HOME: &str = "/etc/beowright/watch";
const AGENT: &str = "/etc/beowright/watch/agent";
/// Above munge's and its spares, and below those that systemd hands out.
const FIRST_ID: u32 = 850;

fn command() -> String {
    format!("exec /usr/bin/sudo -n {AGENT}")
}

pub fn authorized_key(cluster: &Cluster, public_key: &str) -> String {
    let from: Vec<_> = super::nodes(cluster).map(|node| node.address.to_string()).collect();
    managed(&format!("restrict,from=\"{}\",command=\"{}\" {public_key}\n", from.join(","), command()))
}

pub fn plan(plan: &mut NodePlan, at: &Context, authorized_key: &Bytes) {
    plan.install(at.platform, &[Software::Sudo]);
    plan.add(Resource::Account(account(at))).in_stage(Stage::Base);
    let admin = at.cluster.ssh.user.clone().or_else(|| at.site.roster.admins.first().cloned());
    let settings = WatchSettings { node: at.cluster.expected(at.position), admin };
    if let Ok(settings) = stored::encode_readably(WatchSettings::VERSION, &settings) {
        plan.file_as(WatchSettings::PATH, settings, Permissions::of("root", 0o600));
    }
    plan.file_as(AGENT, launching("agent-watch"), Permissions::of("root", 0o755));
    let sudoers = format!("Defaults:{NAME} !requiretty\n{NAME} ALL=(root) NOPASSWD: {AGENT} \"\"\n");
    plan.file_as(format!("/etc/sudoers.d/{NAME}"), managed(&sudoers), Permissions::of("root", 0o440));
    let keys = format!("{HOME}/.ssh/authorized_keys");
    plan.file(&keys, authorized_key.clone());
    // The site may keep its keys elsewhere, or let certificates in.
    if at.platform.sshd_matches_in_drop_ins {
        let only_that = format!(
            "Match User {NAME}\n    AuthorizedKeysFile {keys}\n    ForceCommand {}\n    \
             DisableForwarding yes\n    PermitTTY no\n",
            command()
        );
        plan.file("/etc/ssh/sshd_config.d/80-beowright-monitor.conf", managed(&only_that))
            .restarts(&[at.platform.units.sshd]);
    }
}

/// Its number may differ from node to node: it owns no shared file, and asks Slurm nothing itself.
fn account(at: &Context) -> Account {
    let planned = at.profile.own_accounts.iter().chain(&at.site.people);
    let mut taken: HashSet<_> = planned.flat_map(|account| [account.uid, account.gid]).collect();
    if let Some(facts) = at.facts() {
        taken.extend(
            facts.users.iter().map(|user| user.uid).chain(facts.groups.iter().map(|group| group.gid)),
        );
    }
    let free = (FIRST_ID..).find(|id| !taken.contains(id)).unwrap_or(FIRST_ID);
    Account {
        name: NAME.to_owned(),
        uid: at.facts().and_then(|facts| facts.user(NAME)).map_or(free, |user| user.uid),
        group: NAME.to_owned(),
        gid: at.facts().and_then(|facts| facts.group(NAME)).map_or(free, |group| group.gid),
        kind: AccountKind::Robot,
        home: Some(Home { path: HOME.to_owned(), is_remote: false }),
    }
}
