//! Slurm's packages, folders and daemons.

use std::{collections::BTreeSet, path::Path};

use askama::Template;
use platform::{Platform, Software};
use protocol::{Bytes, Change, Effect, Permissions, Resource, Wanted};
use slurm::Version;

use super::{opensm, rdma, slurm_auth, slurm_conf::log_file};
use crate::{
    NodePlan, Stage,
    context::Context,
    derived::options::option,
    node_plan::Daemon,
    template::{fixed, managed, managed_script, render},
};

pub const SLURMCTLD: &str = "slurmctld";
pub const SLURMD: &str = "slurmd";
pub(crate) const CONTROLLER: Daemon = Daemon::new(SLURMCTLD, Stage::Controller);
pub(crate) const WORKER: Daemon = Daemon::new(SLURMD, Stage::Workers);
/// At the same place in every release, since all nodes share one `slurm.conf`.
pub(crate) const TASK_PROLOG: &str = "/etc/beowright/task-prolog";

/// What users notice of a change, if anything.
pub fn interruption(change: &Change) -> Option<&'static str> {
    change.effects.iter().find_map(|effect| match effect {
        Effect::Restarts(unit) if unit == SLURMCTLD => Some("Slurm's commands wait for a moment; jobs go on"),
        Effect::MovesState(unit) if unit == SLURMCTLD => {
            Some("slurmctld is stopped while its state is copied; jobs go on")
        }
        Effect::Stops(unit) if unit == SLURMCTLD => Some("Slurm stops"),
        Effect::ResetsInterface(_) => {
            Some("its connections may drop; the node goes back by itself if SSH is lost")
        }
        Effect::ChangesLogins => Some("the node goes back by itself unless a new login with sudo works"),
        Effect::Unmounts(_) => Some("the folder is unmounted"),
        Effect::Restarts(unit) | Effect::Stops(unit) if opensm::is_manager(unit) => {
            Some("no port comes up until a subnet manager runs again; standbys go first, and traffic goes on")
        }
        _ => None,
    })
}

pub(crate) fn plan(plan: &mut NodePlan, at: &Context, conf: &Bytes) {
    let roles = at.node.roles;
    let packages = plan.install(at.platform, &[Software::SlurmClient]);
    packages.frozen.extend(at.platform.packaging.slurm_prefixes.iter().map(|&prefix| prefix.to_owned()));
    packages.held_units.extend([SLURMCTLD, SLURMD].map(str::to_owned));

    let log_files =
        [(roles.controller, SLURMCTLD), (roles.compute, SLURMD)].into_iter().filter(|(wanted, _)| *wanted);
    let log_folders = log_files
        .filter_map(|(_, daemon)| Some(log_file(at.cluster, at.site, daemon).rsplit_once('/')?.0.to_owned()));
    for folder in log_folders.collect::<BTreeSet<_>>() {
        own_folder(plan, &folder, Permissions::of("slurm", 0o755));
    }

    if roles.controller {
        plan.install(at.platform, &[Software::Slurmctld]);
        // Its state or its database may be on a machine that boots later.
        let unit = fixed!("etc/systemd/system/slurmctld.service.d/beowright.conf");
        plan.file("/etc/systemd/system/slurmctld.service.d/beowright.conf", managed(unit));
    }
    // On a share, root is nobody everywhere but on the server.
    let state_dir = &at.site.roster.state_dir;
    let share = at.cluster.shares.iter().find(|share| Path::new(state_dir).starts_with(&share.path));
    match share.and_then(|share| Some((share, share.export.as_ref()?))) {
        Some((share, _)) if share.path == *state_dir => {}
        Some((_, export)) if export.server != at.position => {}
        None if !at.is_primary() => {}
        _ => own_folder(plan, state_dir, Permissions::of("slurm", 0o755)),
    }
    super::state_move::plan(plan, at);
    let readers = slurm_auth::readers(at);
    plan.file(at.servable_file("slurm.conf"), conf.clone()).restarts(&readers).bears_on_jobs();
    if readers.contains(&slurm_auth::SACKD) && !at.uses_slurm_auth() {
        // The site runs it only to fetch the files.
        plan.service(&slurm_auth::KIOSK, Wanted::Current);
    }
    if roles.compute && at.fetches() {
        // A `--conf-server` of the site's own wins.
        let port =
            option(&at.cluster.slurm.options, "SlurmctldPort").and_then(|ports| ports.split('-').next());
        let server = format!("{}:{}", at.cluster.controller().address, port.unwrap_or("6817"));
        let unit = managed(&render(FetchingUnit { server }));
        plan.file("/etc/systemd/system/slurmd.service.d/beowright-configless.conf", unit).restarts(&[SLURMD]);
    }
    if roles.compute {
        // slurmd asks systemd for its cgroup over D-Bus.
        plan.install(at.platform, &[Software::Slurmd, Software::Dbus]);
        own_folder(plan, &at.site.roster.spool_dir, Permissions::of("slurm", 0o755));
        plan.file_as(TASK_PROLOG, task_prolog(at), Permissions::of("root", 0o755)).bears_on_jobs();
        let unit = managed(&render(WorkerUnit { has_gpus: !at.site.gpus[at.position].is_empty() }));
        plan.file("/etc/systemd/system/slurmd.service.d/beowright.conf", unit)
            .restarts(&[SLURMD])
            .bears_on_jobs();
    }

    let controller = if roles.controller && !at.is_primary() {
        Daemon::new(SLURMCTLD, Stage::Standby)
    } else {
        CONTROLLER
    };
    for (wanted, daemon, key, usual) in
        [(roles.controller, controller, "SlurmctldPort", 6817), (roles.compute, WORKER, "SlurmdPort", 6818)]
    {
        let own = option(&at.node.options, "Port").filter(|_| daemon.unit == SLURMD);
        let port = own
            .or(option(&at.cluster.slurm.options, key))
            .map_or(Some(usual), |port| port.split('-').next()?.parse().ok());
        let log_file = Some(log_file(at.cluster, at.site, &daemon.unit));
        plan.service(&Daemon { port, log_file, ..daemon }, if wanted { Wanted::On } else { Wanted::Off })
            .bears_on_jobs();
    }
}

/// Slurm fills in `%n` and `%h` itself, and makes such a folder on its own.
fn own_folder(plan: &mut NodePlan, path: &str, permissions: Permissions) {
    let is_slurms = ["/var/lib/slurm", "/var/log/slurm"].iter().any(|top| Path::new(path).starts_with(top));
    if path.starts_with('/') && !path.contains('%') {
        plan.folder(path, permissions, !is_slurms);
    }
}

pub(crate) fn retire(plan: &mut NodePlan, platform: &Platform) {
    for daemon in [WORKER, CONTROLLER] {
        plan.service(&daemon, Wanted::Off).in_stage(Stage::Files);
    }
    plan.add(Resource::File { path: platform.slurm_conf(), state: None, secret: false });
}

/// Slurm runs this before each task, and puts what it exports into the task's environment.
fn task_prolog(at: &Context) -> String {
    let binding = match at.platform.paths.prrte_params {
        Some(_) => "PRTE_MCA_hwloc_default_binding_policy",
        None => "OMPI_MCA_hwloc_base_binding_policy",
    };
    managed_script(&render(TaskProlog {
        binding,
        job_environment: at.site.rdma.is_used.then_some(rdma::JOB_ENVIRONMENT),
        srun_forgets_cpus: at.profile.slurm < Version::new(23, 11),
    }))
}

#[derive(Template)]
#[template(path = "etc/beowright/task-prolog", escape = "none")]
struct TaskProlog {
    binding: &'static str,
    job_environment: Option<&'static str>,
    srun_forgets_cpus: bool,
}

#[derive(Template)]
#[template(path = "etc/systemd/system/slurmd.service.d/beowright.conf", escape = "none")]
struct WorkerUnit {
    has_gpus: bool,
}

#[derive(Template)]
#[template(path = "etc/systemd/system/slurmd.service.d/beowright-configless.conf", escape = "none")]
struct FetchingUnit {
    server: String,
}
