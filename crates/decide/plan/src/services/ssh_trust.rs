//! Lets each listed user go from node to node as themselves, on the word of the node's host key.
//!
//! Host-based trust needs no key in anyone's home. So root never writes where a user could have laid a link,
//! and it works alike for local, shared and directory homes. It never applies to root.

use askama::Template;
use platform::{Platform, Software};
use protocol::{Bytes, Place, Wanted};
use spec::Cluster;

use crate::{
    Member, NodePlan, Site, Stage,
    context::Context,
    node_plan::Daemon,
    template::{managed, render},
};

pub fn service(platform: &Platform) -> Daemon {
    Daemon { reloads: true, ..Daemon::new(platform.units.sshd, Stage::Files) }
}

pub struct Files {
    known_hosts: Bytes,
    trusted_addresses: Bytes,
    client: Bytes,
    server: String,
}

impl Files {
    pub fn new(cluster: &Cluster, site: &Site) -> Self {
        let members = site.members();
        Self {
            known_hosts: render(KnownHosts { members }).into(),
            trusted_addresses: render(TrustedHosts { members }).into(),
            client: managed(&render(Client { members })).into(),
            server: render(Server { users: cluster.users.iter().map(|user| user.name.as_str()).collect() }),
        }
    }
}

pub(crate) fn plan(plan: &mut NodePlan, at: &Context, files: &Files) {
    plan.install(at.platform, &[Software::SshClient]);
    plan.block("/etc/ssh/ssh_known_hosts", Place::First, files.known_hosts.clone());
    if !at.cluster.users.is_empty() || at.cluster.directory.is_some() {
        plan.block("/etc/ssh/shosts.equiv", Place::Last, files.trusted_addresses.clone());
        plan.file("/etc/ssh/ssh_config.d/90-beowright.conf", files.client.clone());
    }
    if !at.cluster.users.is_empty() {
        plan.file("/etc/ssh/sshd_config.d/90-beowright.conf", managed(&files.server))
            .restarts(&[at.platform.units.sshd]);
    }
    plan.service(&service(at.platform), Wanted::Current);
}

#[derive(Template)]
#[template(path = "etc/ssh/ssh_known_hosts", escape = "none")]
struct KnownHosts<'a> {
    members: &'a [Member],
}

#[derive(Template)]
#[template(path = "etc/ssh/shosts.equiv", escape = "none")]
struct TrustedHosts<'a> {
    members: &'a [Member],
}

#[derive(Template)]
#[template(path = "etc/ssh/ssh_config.d/90-beowright.conf", escape = "none")]
struct Client<'a> {
    members: &'a [Member],
}

#[derive(Template)]
#[template(path = "etc/ssh/sshd_config.d/90-beowright.conf", escape = "none")]
struct Server<'a> {
    users: Vec<&'a str>,
}
