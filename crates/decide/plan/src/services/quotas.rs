//! A share's limit for each user, and what lets users see theirs from any node.

use askama::Template;
use ipnet::Ipv4Net;
use platform::Software;
use protocol::{Resource, Topic, Wanted, quota};
use spec::Share;

use super::launcher;
use crate::{
    NodePlan, Stage,
    context::Context,
    node_plan::Daemon,
    template::{managed, render},
};

const REPORTER: &str = "beowright-rquotad.service";

pub(crate) fn plan(plan: &mut NodePlan, at: &Context) {
    let mut has_reporter = false;
    for share in &at.cluster.shares {
        let topic = Topic::Quota(share.name.clone());
        let Some(export) = &share.export else {
            if at.facts().is_some_and(|facts| topic.is_claimed(facts)) {
                plan.spare(topic);
                plan.spare_packages(at.platform, &[Software::Quota]);
            }
            continue;
        };
        let Some(bytes) = export.quota else { continue };
        plan.install(at.platform, &[Software::Quota]);
        if export.server != at.position {
            continue;
        }
        let unit = quota::unit(&share.name);
        plan.section(Stage::Exports, topic.clone(), |plan| {
            plan.add(Resource::Quota { path: share.path.clone(), bytes });
            let users = format!("/etc/beowright/quota/{}", share.name);
            plan.file(&users, managed(&expected_users(at))).restarts(&[&unit]);
            let text = render(KeeperUnit {
                share,
                users,
                mount: super::shares::unit_name(&share.path),
                launcher: launcher::path(),
            });
            plan.file(format!("/etc/systemd/system/{unit}"), managed(&text)).restarts(&[&unit]);
            if !std::mem::replace(&mut has_reporter, true) {
                let nodes = at.site.node_addresses(at.cluster).map(Ipv4Net::from);
                let clients = Ipv4Net::aggregate(&nodes.chain(guests(at)).collect());
                plan.own_unit(REPORTER, &render(ReporterUnit { clients }));
            }
        });
        // By then the node knows the directory's users.
        plan.service(&Daemon::named(&unit), Wanted::On).in_stage(Stage::Accounts).about(topic);
    }
}

/// They have the limit before their first file.
fn expected_users(at: &Context) -> String {
    let people = at.site.people.iter().map(|person| format!("{}\n", person.uid));
    people.chain(at.cluster.member_groups().iter().map(|group| format!("@{group}\n"))).collect()
}

fn guests<'a>(at: &'a Context) -> impl Iterator<Item = Ipv4Net> + 'a {
    let exports = at.cluster.shares.iter().filter_map(|share| share.export.as_ref());
    let own = exports.filter(|export| export.server == at.position && export.quota.is_some());
    own.flat_map(|export| export.guests.iter().copied())
}

#[derive(Template)]
#[template(path = "etc/systemd/system/beowright-quota-SHARE.service", escape = "none")]
struct KeeperUnit<'a> {
    share: &'a Share,
    users: String,
    mount: String,
    launcher: String,
}

#[derive(Template)]
#[template(path = "etc/systemd/system/beowright-rquotad.service", escape = "none")]
struct ReporterUnit {
    clients: Vec<Ipv4Net>,
}
