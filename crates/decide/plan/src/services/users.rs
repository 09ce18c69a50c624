//! Accounts, groups and the keys that people log in with.

use std::path::Path;

use askama::Template;
use protocol::{Account, AccountKind, Home, Resource};

use crate::{
    NodePlan, Stage,
    context::Context,
    derived::paths::SSHD,
    template::{managed, render},
};

/// Outside the homes, so that root never writes where a user could have laid a link.
const KEYS: &str = "/etc/beowright/authorized_keys";
const USUAL_KEY_FILES: &str = ".ssh/authorized_keys .ssh/authorized_keys2";

pub fn plan(plan: &mut NodePlan, at: &Context) {
    for account in at.profile.own_accounts.iter().chain(&at.site.people) {
        let home = home(at, account);
        plan.add(Resource::Account(Account { home, ..account.clone() })).in_stage(Stage::Base);
    }
    for (name, gid) in at.site.groups.iter().cloned() {
        plan.add(Resource::Group { name, gid }).in_stage(Stage::Base);
    }
    let directory = &at.site.directory;
    let found = |group: &str| at.facts().and_then(|facts| facts.group(group));
    let is_local = |group: &&String| {
        found(group).is_none_or(|found| found.local) && !directory.outside_groups.contains(*group)
    };
    for user in at.cluster.users.iter().filter(|user| !directory.waiting_users.contains(&user.name)) {
        let is_outside = at.site.roster.directory_users.contains(&user.name);
        let is_known = !is_outside
            || directory.listing.person(&user.name).is_some()
            || at.facts().is_some_and(|facts| facts.user(&user.name).is_some());
        // Someone whom the node does not know can stay in a group, but cannot join one.
        let can_be_in = |group: &&String| {
            is_known || found(group).is_some_and(|found| found.members.contains(&user.name))
        };
        for group in user.groups.iter().filter(is_local).filter(can_be_in).cloned() {
            let stage = if is_outside { Stage::Directory } else { Stage::Base };
            plan.add(Resource::Membership { user: user.name.clone(), group }).in_stage(stage);
        }
    }
    keys(plan, at);
}

/// Where the controller has it, if that is in a share. A node that joins later must agree with the others.
fn home(at: &Context, account: &Account) -> Option<Home> {
    let existing = at
        .site
        .controller
        .facts
        .as_ref()
        .and_then(|facts| facts.user(&account.name))
        .map(|user| user.home.clone());
    let new = || {
        at.cluster
            .shares
            .iter()
            .find(|share| share.homes)
            .map(|share| format!("{}/{}", share.path, account.name))
    };
    let path = existing.or_else(new).filter(|_| account.kind == AccountKind::Person)?;
    let share = at.cluster.shares.iter().find(|share| Path::new(&path).starts_with(&share.path))?;
    Some(Home { path, is_remote: share.export.as_ref().is_some_and(|export| export.server != at.position) })
}

fn keys(plan: &mut NodePlan, at: &Context) {
    let holders: Vec<_> = at.cluster.users.iter().filter(|user| !user.ssh_keys.is_empty()).collect();
    if holders.is_empty() {
        return;
    }
    for user in &holders {
        plan.file(format!("{KEYS}/{}", user.name), managed(&(user.ssh_keys.join("\n") + "\n")));
    }
    // The setting has one value, so ours must repeat the node's own.
    let ours = format!("{KEYS}/%u");
    let shown = at.facts().and_then(|facts| facts.probes.get(SSHD)).map_or("", |output| &output.stdout);
    let theirs =
        shown.lines().find_map(|line| line.strip_prefix("authorizedkeysfile ")).unwrap_or(USUAL_KEY_FILES);
    let files: Vec<_> =
        theirs.split(' ').filter(|file| *file != ours && *file != "none").chain([&*ours]).collect();
    let users = holders.iter().map(|user| user.name.as_str()).collect();
    let text = render(KeyFiles { files, users });
    plan.file("/etc/ssh/sshd_config.d/90-beowright-keys.conf", managed(&text))
        .restarts(&[at.platform.units.sshd]);
}

#[derive(Template)]
#[template(path = "etc/ssh/sshd_config.d/90-beowright-keys.conf", escape = "none")]
struct KeyFiles<'a> {
    files: Vec<&'a str>,
    users: Vec<&'a str>,
}
