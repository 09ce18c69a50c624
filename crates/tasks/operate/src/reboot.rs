//! `node reboot`: reboots nodes once their jobs have ended, and puts them back into service.
//!
//! Slurm's own `scontrol reboot` knows only compute nodes, and would take a file server down beside its clients.

use std::collections::HashSet;

use connection::{
    Access, Connection, Error, NodeChange, Plan, Report, Selection, Slurm, all_failures,
    drain::{Drain, Rollout, Work},
    reboot::{cycle, missed},
    registration, target,
};
use nodeset::NodeName;
use protocol::{Action, Change, Problem, ResourceId};
use spec::Cluster;

use crate::nodes::selected;

const REBOOT: Drain = Drain::new("Beowright is rebooting this node");

fn restart() -> Change {
    Change::new(ResourceId::Machine, Action::Restart, "once its jobs have ended\n")
}

pub fn reboot(cluster: &Cluster, selection: &Selection, access: &Access) -> Result<Report, Error> {
    let mut connection = Connection::to_slurm(cluster, access)?;
    connection.reach(&selection.nodes(cluster).map(|node| target(cluster, node)).collect::<Vec<_>>())?;
    let nodes: Vec<_> = selection.nodes(cluster).filter(|node| connection.is_in(&node.name)).collect();
    let mut plan = Plan { failures: connection.failures.clone(), ..Plan::default() };
    nodes.iter().for_each(|node| plan.add_changes(&node.name, &[restart()]));
    plan.warnings
        .extend(nodes.iter().filter_map(|node| Some(format!("{}: {}", node.name, missed(cluster, node)?))));
    // Nobody is asked to agree to what a silent Slurm rules out.
    selected(&connection, selection)?;
    if !nodes.is_empty() {
        access.console.confirm(&plan)?;
    }

    // Someone may have drained a node while the question stood.
    let names = || nodes.iter().map(|node| node.name.clone());
    let mut rollout = Rollout::new(REBOOT, access);
    rollout.drain(&connection.slurm(), &selected(&connection, &Selection::of(names()))?)?;

    // Those that others rest on go last and alone, the standby before the primary.
    let (plain, mut servers): (Vec<&spec::Node>, Vec<_>) =
        nodes.iter().partition(|node| missed(cluster, node).is_none());
    let master = cluster.subnet_managers().next().map(|node| &node.name);
    servers.sort_by_key(|node| (node.name == cluster.controller().name, Some(&node.name) == master));
    let plain = plain.into_iter().map(|node| node.name.clone()).collect();
    let groups = [plain].into_iter().chain(servers.into_iter().map(|node| vec![node.name.clone()]));

    let mut reboots = Reboots { connection, cluster, tried: HashSet::new(), report: Report::default() };
    let outcome = rollout.run(groups, &mut reboots);
    let Reboots { connection, tried, mut report, .. } = reboots;
    let rest: Vec<_> = names().filter(|name| !tried.contains(name)).collect();
    report.warnings.extend((!rest.is_empty()).then(|| {
        let cause = format!("{}: not rebooted, and a compute node stays drained", nodeset::fold(&rest));
        Problem::new(cause, "mend the failure below, and run this again")
    }));
    report.failures = all_failures(&connection, outcome.err())?;
    Ok(report)
}

struct Reboots<'a> {
    connection: Connection<'a>,
    cluster: &'a Cluster,
    tried: HashSet<NodeName>,
    report: Report,
}

impl Work for Reboots<'_> {
    type Stop = Error;

    fn slurm(&self) -> Slurm<'_> {
        self.connection.slurm()
    }

    fn act(&mut self, _: &mut Rollout, idle: &[NodeName]) -> Result<Vec<NodeName>, Error> {
        self.tried.extend(idle.iter().cloned());
        let back = cycle(&mut self.connection, self.cluster, idle.to_vec())?;
        self.report
            .changes
            .extend(back.iter().map(|node| NodeChange { node: node.clone(), change: restart() }));
        Ok(back)
    }

    fn prove(&mut self, rollout: &Rollout, back: &[NodeName]) -> Result<(), Error> {
        rollout.wait_for_controller(&self.slurm());
        let back = Selection::of(back.iter().cloned());
        let workers =
            back.nodes(self.cluster).filter(|node| node.roles.compute).map(|node| node.name.clone());
        registration::wait(&mut self.connection, workers.collect(), None, &mut self.report)?;
        if self.tried.iter().all(|node| self.connection.is_in(node)) {
            return Ok(());
        }
        // The connection has the causes.
        Err(Error::Nodes { failures: Vec::new(), unreachable: Vec::new() })
    }
}
