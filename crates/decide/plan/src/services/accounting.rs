//! slurmdbd with MariaDB on the primary controller, and the accounts and limits in it.

use askama::Template;
use platform::Software;
use protocol::{Account, Figures, Permissions, Resource, Row, Topic, Wanted};
use spec::{Cluster, Partition, UserLimits};

use crate::{
    NodePlan, Stage,
    context::Context,
    derived::options::option,
    node_plan::Daemon,
    template::{managed, render},
};

const SLURMDBD: &str = "slurmdbd";
const DATABASE: &str = "mariadb";
pub(crate) const MARIADB: Daemon = Daemon::new(DATABASE, Stage::Database);
pub const CONF: &str = "slurmdbd.conf";

/// The QOS that holds a partition's limits. Slurm keeps such names in lower case.
pub fn qos(partition: &Partition) -> String {
    format!("{}{}", Row::PARTITION_PREFIX, partition.name.to_ascii_lowercase())
}

/// The rows that hold the file's budgets and its limits for each user.
pub fn limit_rows(cluster: &Cluster) -> Vec<(Row, Figures)> {
    let per_user = cluster
        .slurm
        .partitions
        .iter()
        .filter_map(|partition| Some((Row::Limits(qos(partition)), figures(partition.per_user?))));
    super::budgets::rows(cluster).chain(per_user).collect()
}

pub(crate) fn plan(plan: &mut NodePlan, at: &Context) {
    // The database is job history, which outlives the key that asked for it.
    plan.spare_packages(at.platform, &[Software::MariaDb, Software::Slurmdbd]);
    let Some(accounting) = at.cluster.slurm.accounting.as_ref().filter(|_| at.is_primary()) else {
        return plan.spare(Topic::Accounts);
    };
    plan.install(at.platform, &[Software::Slurmdbd]).held_units.push(SLURMDBD.to_owned());
    let port = option(&at.cluster.slurm.options, "AccountingStoragePort")
        .and_then(|port| port.parse().ok())
        .unwrap_or(6819);
    let log_file = at.platform.slurm_log(SLURMDBD);
    let daemon = Daemon {
        port: Some(port),
        log_file: Some(log_file.clone()),
        ..Daemon::new(SLURMDBD, Stage::Database)
    };
    let path = at.platform.slurm_file(CONF);
    let has_conf = |facts: &protocol::Facts| {
        crate::installed_slurm::file_in_use(facts, CONF).is_some_and(|path| facts.paths.exists(&path))
    };
    if at.facts().is_some_and(|facts| has_conf(facts) && !Topic::Database.is_claimed(facts)) {
        // Someone has set it up already, with a database and a password of their own.
        plan.service(&daemon, Wanted::On);
    } else {
        database(plan, at);
        plan.section(Stage::Database, Topic::Database, |plan| {
            let auth_type = if at.uses_slurm_auth() { "auth/slurm" } else { "auth/munge" };
            let settings = render(Settings { auth_type, port, log_file: &log_file });
            plan.file_as(path, managed(&settings), Permissions::of("slurm", 0o600)).restarts(&[SLURMDBD]);
            let unit = render(Unit { root_login: at.platform.paths.mariadb_root_login });
            plan.file("/etc/systemd/system/slurmdbd.service.d/beowright.conf", managed(&unit))
                .restarts(&[SLURMDBD]);
            plan.service(&daemon, Wanted::On);
        });
    }

    for name in at.cluster.slurm.partitions.iter().filter(|partition| partition.per_user.is_some()).map(qos) {
        plan.add(Resource::Accounting(Row::Qos(name), Figures::new()))
            .in_stage(Stage::Database)
            .about(Topic::Accounts);
    }
    let cluster = || at.cluster.name.clone();
    let figure = |name: &str, value: u32| Figures::from([(name.to_owned(), value.into())]);
    plan.section(Stage::Accounts, Topic::Accounts, |plan| {
        for account in &accounting.accounts {
            let row = Row::Account { cluster: cluster(), name: account.name.clone() };
            plan.add(Resource::Accounting(row, figure(Row::SHARES, account.shares)));
        }
        // Before the users, so that none is in an account without its budget.
        for (row, figures) in limit_rows(at.cluster) {
            plan.add(Resource::Accounting(row, figures));
        }
        for user in
            at.cluster.users.iter().filter(|user| !at.site.directory.waiting_users.contains(&user.name))
        {
            for (position, account) in user.slurm_accounts().map(str::to_owned).enumerate() {
                let row = Row::Association { cluster: cluster(), user: user.name.clone(), account };
                let figures = if position == 0 { figure(Row::IS_DEFAULT, 1) } else { Figures::new() };
                plan.add(Resource::Accounting(row, figures));
            }
        }
        // Apart from everyone's, so that our jobs count against nobody's limits or fair share.
        let proof = || Account::PROOF.to_owned();
        if accounting.accounts.iter().all(|account| account.name != Account::PROOF) {
            let row = Row::Account { cluster: cluster(), name: proof() };
            plan.add(Resource::Accounting(row, figure(Row::SHARES, 1)));
        }
        let row = Row::Association { cluster: cluster(), user: proof(), account: proof() };
        plan.add(Resource::Accounting(row, figure(Row::IS_DEFAULT, 1)));
    });
}

fn database(plan: &mut NodePlan, at: &Context) {
    plan.install(at.platform, &[Software::MariaDb]).held_units.push(DATABASE.to_owned());
    let memory =
        at.site.members()[at.position].hardware.or(at.node.hardware).map_or(0, |found| found.memory_mib());
    let pool_mib = (memory / 20).clamp(128, 4096) / 128 * 128;
    let settings = render(DatabaseSettings { pool_mib });
    // It is read before the distribution's and the site's files, so theirs win.
    plan.file(format!("{}/10-beowright.cnf", at.platform.paths.mariadb_drop_ins), managed(&settings))
        .restarts(&[DATABASE])
        .in_stage(Stage::Database)
        .about(Topic::Database);
    plan.service(&MARIADB, Wanted::On);
}

fn figures(limits: UserLimits) -> Figures {
    let counts = [
        (Row::RUNNING_JOBS, limits.running_jobs),
        (Row::SUBMITTED_JOBS, limits.submitted_jobs),
        ("node", limits.nodes),
        ("cpu", limits.cpus),
        ("gres/gpu", limits.gpus),
    ];
    let all = counts
        .map(|(name, count)| (name, count.map(u64::from)))
        .into_iter()
        .chain([("mem", limits.memory_mib)]);
    all.filter_map(|(name, figure)| Some((name.to_owned(), figure?))).collect()
}

#[derive(Template)]
#[template(path = "etc/slurm/slurmdbd.conf", escape = "none")]
struct Settings<'a> {
    auth_type: &'a str,
    port: u16,
    log_file: &'a str,
}

#[derive(Template)]
#[template(path = "etc/systemd/system/slurmdbd.service.d/beowright.conf", escape = "none")]
struct Unit<'a> {
    root_login: &'a str,
}

#[derive(Template)]
#[template(path = "etc/mysql/mariadb.conf.d/10-beowright.cnf", escape = "none")]
struct DatabaseSettings {
    pool_mib: u64,
}
