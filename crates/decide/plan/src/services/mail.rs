//! Slurm's mail: a program that puts each message into a spool, and a service that hands them to the relay.
//!
//! Neither is a mail server, so one that the site runs on a controller stays as it is.

use askama::Template;
use protocol::{
    Permissions, Topic,
    mail::{Mail, SPOOL, UNIT},
};
use spec::Cluster;

use super::launcher;
use crate::{
    NodePlan, Stage,
    context::Context,
    derived::options::option,
    template::{managed_script, render},
};

pub(crate) const PROGRAM: &str = "/etc/beowright/mail";

fn chosen_program(cluster: &Cluster) -> Option<&str> {
    option(&cluster.slurm.options, "MailProg")
}

pub(crate) fn is_set_up(cluster: &Cluster) -> bool {
    cluster.mail.is_some() || chosen_program(cluster).is_some()
}

pub(crate) fn plan(plan: &mut NodePlan, at: &Context) {
    let Some(mail) = at.cluster.mail.as_ref().filter(|_| at.node.roles.controller) else {
        // As in a file that `init` wrote for a cluster of ours.
        if chosen_program(at.cluster) == Some(PROGRAM) {
            plan.spare(Topic::Mail);
        }
        return;
    };
    plan.section(Stage::Files, Topic::Mail, |plan| {
        plan.folder(SPOOL, Permissions::of("slurm", 0o700), false);
        plan.file_as(PROGRAM, managed_script(&render(Program)), Permissions::of("root", 0o755));
        plan.own_unit(UNIT, &render(Unit { mail, launcher: launcher::path() }));
    });
}

#[derive(Template)]
#[template(path = "etc/beowright/mail", escape = "none")]
struct Program;

#[derive(Template)]
#[template(path = "etc/systemd/system/beowright-mail.service", escape = "none")]
struct Unit<'a> {
    mail: &'a Mail,
    launcher: String,
}
