//! Shuts a user out of every node from a certain day on. `submission` does the same for new jobs.

use std::collections::HashSet;

use askama::Template;
use protocol::{Place, Resource};
use spec::{Cluster, EndDate};

use crate::{NodePlan, Refusal, Site, Stage, context::Context, template::render};

/// Each with its user's name.
pub(crate) fn all(cluster: &Cluster) -> impl Iterator<Item = (&str, EndDate)> {
    cluster.users.iter().filter_map(|user| Some((user.name.as_str(), user.expires?)))
}

pub(crate) fn plan(plan: &mut NodePlan, at: &Context) {
    if all(at.cluster).next().is_none() {
        return;
    }
    let ours: HashSet<_> = at.site.people.iter().map(|account| account.name.as_str()).collect();
    let (local, from_directory): (Vec<_>, Vec<_>) =
        all(at.cluster).partition(|(user, _)| ours.contains(user));
    for (user, date) in local {
        plan.add(Resource::EndDate { user: user.to_owned(), day: date.day() }).in_stage(Stage::Base);
    }
    // They have no line in `/etc/shadow`.
    if !from_directory.is_empty() {
        plan.block(at.platform.paths.pam_account, Place::First, render(Gate { users: from_directory }));
    }
}

pub(crate) fn refusals(cluster: &Cluster, site: &Site) -> Vec<Refusal> {
    let refusal = |(user, date)| {
        Refusal::new(
            format!("Beowright logs in as {user}, and would be locked out from {date} on"),
            "remove that user's `expires`, or name another `user` under [ssh]",
        )
    };
    all(cluster).filter(|(user, _)| site.roster.admins.contains(*user)).map(refusal).collect()
}

#[derive(Template)]
#[template(path = "etc/pam.d/common-account", escape = "none")]
struct Gate<'a> {
    users: Vec<(&'a str, EndDate)>,
}
