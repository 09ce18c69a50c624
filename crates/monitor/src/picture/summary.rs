//! Totals of subnets, jobs and nodes.

use std::sync::Arc;

use fabric::Kind;

use super::{HEALTH, Picture, Subnet};
use crate::{
    Time,
    api::{Finding, GpuSummary, Health, LinkState, Manager, SlurmSummary, SubnetSummary},
    feed::{Gpus, Job, Node, Slurm},
};

/// What a job's paths cross.
#[derive(Debug, Clone, Copy, Default)]
pub struct Crossing {
    pub links: usize,
    pub sick: usize,
    /// Physical errors within the last hour, of the links whose counters were read.
    pub errors: Option<u64>,
}

impl Picture {
    /// Each as a subnet and a position in its links. `None` unless the job runs and some subnet's paths are known.
    pub fn links_of(&self, job: &Job, now: Time) -> Option<Vec<(&Arc<Subnet>, usize)>> {
        let of_subnets = self.subnets.iter().filter_map(|subnet| {
            let ends = self.paths(&subnet.name, now)?.links_of(&job.id)?;
            Some(ends.filter_map(|end| Some((subnet, subnet.layout.link_at(end)?))).collect::<Vec<_>>())
        });
        of_subnets.reduce(|all, more| [all, more].concat())
    }

    pub fn crossing(&self, job: &Job, now: Time) -> Option<Crossing> {
        let links = self.links_of(job, now)?;
        let errors = links.iter().filter_map(|(subnet, link)| subnet.link_errors(*link));
        Some(Crossing {
            links: links.len(),
            sick: links.iter().filter(|(subnet, link)| subnet.link_health(*link) <= Health::Warning).count(),
            errors: errors.reduce(u64::saturating_add).or(links.is_empty().then_some(0)),
        })
    }

    /// The worst first.
    pub fn findings(&self) -> Vec<Finding> {
        let of_nodes = self.health.iter().flat_map(|health| &health.report.findings);
        let of_nodes = of_nodes.map(|finding| Finding::new(HEALTH, finding, Vec::new()));
        let of_fabrics = self.subnets.iter().flat_map(|subnet| subnet.findings.iter().cloned());
        let mut findings: Vec<_> = of_fabrics.chain(of_nodes).collect();
        findings.sort_by_key(|finding| finding.severity);
        findings
    }
}

impl Subnet {
    pub fn summary(&self) -> SubnetSummary {
        let layout = &self.layout;
        let is_down = |link: &usize| layout.links[*link].state == LinkState::Down;
        let is_sick =
            |link: &usize| layout.links[*link].rate.is_some() && self.link_health(*link) <= Health::Warning;
        let manager = |manager: &fabric::managers::Manager| Manager {
            at: layout.port_ref(manager.end),
            state: manager.role_name().to_owned(),
            priority: manager.info.map(|info| info.priority),
        };
        SubnetSummary {
            name: self.name.clone(),
            live: self.is_live,
            swept: self.swept,
            switches: layout.known.of_kind(Kind::Switch).count(),
            hosts: layout.known.of_kind(Kind::Host).count(),
            links: layout.links.len(),
            links_down: (0..layout.links.len()).filter(is_down).count(),
            links_sick: (0..layout.links.len()).filter(|link| !is_down(link)).filter(is_sick).count(),
            bytes_per_second: self.bytes_per_second(),
            managers: self.all_managers().map(|managers| managers.iter().map(manager).collect()),
        }
    }
}

impl Slurm {
    pub fn summary(&self) -> SlurmSummary {
        let sum =
            |cpus: fn(&Node) -> Option<u32>| self.nodes.iter().map(|node| cpus(node).map(u64::from)).sum();
        SlurmSummary {
            nodes: self.nodes.len(),
            nodes_unavailable: self.nodes.iter().filter(|node| node.is_down() || node.is_drained()).count(),
            cpus: sum(|node| node.cpus),
            cpus_allocated: sum(|node| node.cpus_allocated),
            jobs_running: self.jobs.iter().filter(|job| job.is_running()).count(),
            jobs_pending: self.jobs.iter().filter(|job| job.state == "pending").map(|job| job.tasks()).sum(),
        }
    }
}

impl Gpus {
    pub fn summary(&self) -> GpuSummary {
        let known: Vec<_> = self.gpus.iter().filter_map(|gpu| gpu.utilization).collect();
        let utilization = (!known.is_empty()).then(|| known.iter().sum::<f64>() / known.len() as f64);
        let gpus = Some(self.gpus.len()).filter(|&count| count > 0 || self.unreachable.is_empty());
        GpuSummary { gpus, utilization, nodes_unreachable: self.unreachable.len() }
    }
}
