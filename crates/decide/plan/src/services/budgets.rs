//! Each account's budget as a QOS, and the timer that starts it anew with each period.

use askama::Template;
use protocol::{Figures, Permissions, Row, Topic, Wanted};
use spec::Cluster;

use crate::{
    NodePlan, Stage,
    context::Context,
    node_plan::Daemon,
    template::{fixed, managed, managed_script, render},
};

/// Each account that has a budget, with its period. Users may read it wherever they submit.
pub const PERIODS: &str = "/etc/beowright/budgets";
pub const TIMER: &str = "beowright-budgets.timer";
const PROGRAM: &str = "/etc/beowright/renew-budgets";

pub(crate) fn rows(cluster: &Cluster) -> impl Iterator<Item = (Row, Figures)> {
    cluster.budgets().flat_map(|(account, budget)| {
        let minutes = [("gres/gpu", budget.gpu_hours), ("cpu", budget.core_hours)]
            .into_iter()
            .filter_map(|(name, hours)| Some((format!("{name}{}", Row::MINUTES), u64::from(hours?) * 60)));
        let flags = Row::BUDGET_FLAGS.map(|flag| (flag.to_owned(), 1));
        // With no other QOS to choose, no job gets around it.
        let only_qos =
            [Row::ALLOWED_QOS, Row::DEFAULT_QOS].map(|key| (format!("{key}{}", Row::budget_qos(account)), 1));
        [
            (Row::Budget { account: account.to_owned() }, minutes.chain(flags).collect()),
            (Row::Charging { cluster: cluster.name.clone(), account: account.to_owned() }, only_qos.into()),
        ]
    })
}

pub(crate) fn plan(plan: &mut NodePlan, at: &Context) {
    if !at.cluster.has_budgets() || !(at.node.roles.controller || at.node.roles.login) {
        return;
    }
    plan.section(Stage::Accounts, Topic::Budgets, |plan| {
        let line = |(account, budget): (&str, spec::Budget)| format!("{account} {}\n", budget.period.name());
        plan.file(PERIODS, managed(&at.cluster.budgets().map(line).collect::<String>()));
        // A reset goes through slurmdbd, which runs only there.
        if at.is_primary() {
            let script = render(Renewal { cluster: &at.cluster.name, state_dir: &at.site.roster.state_dir });
            plan.file_as(PROGRAM, managed_script(&script), Permissions::of("root", 0o755));
            plan.file("/etc/systemd/system/beowright-budgets.service", managed(&render(Unit)));
            plan.file(
                format!("/etc/systemd/system/{TIMER}"),
                managed(fixed!("etc/systemd/system/beowright-budgets.timer")),
            );
            plan.service(&Daemon::named(TIMER), Wanted::On);
        }
    });
}

#[derive(Template)]
#[template(path = "etc/beowright/renew-budgets", escape = "none")]
struct Renewal<'a> {
    cluster: &'a str,
    state_dir: &'a str,
}

#[derive(Template)]
#[template(path = "etc/systemd/system/beowright-budgets.service", escape = "none")]
struct Unit;
