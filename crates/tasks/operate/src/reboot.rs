//! `node reboot`: reboots nodes once their jobs have ended, and puts them back into service.
//!
//! Slurm's own `scontrol reboot` knows only compute nodes, and would take a file server down beside its clients.

use std::{collections::HashSet, num::NonZeroUsize};

use connection::{
    Access, Connection, Error, NodeChange, NodeFailure, Plan, Report, Selection, Slurm, all_failures,
    drain::{Drain, Rollout, Work, batch_size},
    reboot, registration, target,
};
use nodeset::NodeName;
use protocol::{Action, Change, Problem, ResourceId};
use spec::Cluster;

use crate::nodes::selected;

const REBOOT: Drain = Drain::new("Beowright is rebooting this node");

fn restart() -> Change {
    Change::new(ResourceId::Machine, Action::Restart, "once its jobs have ended\n")
}

pub fn reboot(
    cluster: &Cluster,
    selection: &Selection,
    batch: Option<NonZeroUsize>,
    access: &Access,
) -> Result<Report, Error> {
    let mut connection = Connection::to_slurm(cluster, access)?;
    connection.reach(&selection.nodes(cluster).map(|node| target(cluster, node)).collect::<Vec<_>>())?;
    let asked: Vec<_> = selection.nodes(cluster).map(|node| node.name.clone()).collect();
    let mut boots = reboot::examine(&mut connection, &asked);
    for (node, why) in boots.iter().filter_map(|(node, boot)| Some((node, boot.unfit.as_ref()?))) {
        connection.drop_out(NodeFailure::new(node, ResourceId::Machine, why));
    }
    boots.retain(|(node, _)| connection.is_in(node));
    let (names, own) = (|| boots.iter().map(|(node, _)| node.clone()), reboot::own_machine(&boots));

    let mut plan = Plan { failures: connection.failures.clone(), ..Plan::default() };
    names().for_each(|node| plan.add_changes(&node, &[restart()]));
    plan.warnings.extend(reboot::warnings(cluster, &boots, ""));
    plan.warnings.extend(own.map(|node| {
        let next = format!("if it runs jobs, run `beowright node resume {node}` afterwards");
        Problem::new(format!("{node}: this command runs on it, and ends with its reboot"), next)
    }));
    // Nobody is asked to agree to what a silent Slurm rules out.
    selected(&connection, selection)?;
    if !boots.is_empty() {
        access.console.confirm(&plan)?;
    }

    let groups = reboot::in_order(cluster, Selection::of(names()).nodes(cluster), own);
    let mut reboots = Reboots { connection, cluster, tried: HashSet::new(), report: Report::default() };
    let outcome = Rollout::new(REBOOT, access).roll(groups, batch_size(cluster, batch), &mut reboots);
    let Reboots { connection, tried, mut report, .. } = reboots;
    let rest: Vec<_> = names().filter(|name| !tried.contains(name)).collect();
    report.warnings.extend((!rest.is_empty()).then(|| {
        let cause = format!("{}: not rebooted", nodeset::fold(&rest));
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

    fn act(&mut self, rollout: &mut Rollout, idle: &[NodeName]) -> Result<Vec<NodeName>, Error> {
        self.tried.extend(idle.iter().cloned());
        reboot::reconnect(&mut self.connection, idle)?;
        let back = reboot::when_free(&mut self.connection, self.cluster, rollout, idle)?;
        self.report
            .changes
            .extend(back.iter().map(|node| NodeChange { node: node.clone(), change: restart() }));
        Ok(back)
    }

    fn prove(&mut self, _: &Rollout, back: &[NodeName]) -> Result<(), Error> {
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
