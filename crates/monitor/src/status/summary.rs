//! Totals of subnets, jobs and nodes.

use std::collections::{BTreeSet, HashSet};

use fabric::Kind;

use super::{ClusterStatus, HEALTH, Subnet};
use crate::{
    Time,
    api::{Count, Crossing, Finding, GpuSummary, Health, Manager, SlurmSummary, SubnetSummary},
    feed::{Gpus, Job, Node, Slurm},
};

impl ClusterStatus {
    /// `None` unless the job runs and some subnet's paths are known.
    pub fn crossing(&self, job: &Job, now: Time) -> Option<Crossing> {
        let of_subnets = self.views(now).filter_map(|view| {
            let (links, is_all) = view.links_of(job)?;
            let sickness = |&link: &usize| match view.health(link) {
                Health::Ok => Count::Exactly(0),
                Health::Unknown => Count::UNKNOWN,
                Health::Error | Health::Warning => Count::Exactly(1),
            };
            let of_the_rest = Count::new(0, is_all);
            Some(Crossing {
                links: Count::new(links.len() as u64, is_all),
                sick: links.iter().map(sickness).chain([of_the_rest]).sum(),
                errors: links.iter().map(|&link| view.link_errors(link)).chain([of_the_rest]).sum(),
            })
        });
        let both = |one, other| [one, other].into_iter().sum();
        of_subnets.reduce(|a, b| Crossing {
            links: both(a.links, b.links),
            sick: both(a.sick, b.sick),
            errors: both(a.errors, b.errors),
        })
    }

    /// The ids of those that firing alerts name, and that had ended when Slurm was last read.
    pub fn ended_jobs(&self) -> Vec<String> {
        let Some(slurm) = &self.slurm else { return Vec::new() };
        let under_way = slurm.jobs.iter().filter(|job| job.is_running() || job.state == "suspended");
        let under_way: HashSet<_> = under_way.map(|job| &job.id).collect();
        let named: BTreeSet<_> =
            self.alerts.iter().flat_map(|alert| &alert.jobs).map(|job| &job.id).collect();
        named.into_iter().filter(|id| !under_way.contains(id)).cloned().collect()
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
        let is_down = |link: &usize| layout.links[*link].is_down();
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
            blind: layout.is_blind(),
            switches: layout.known.of_kind(Kind::Switch).count(),
            hosts: layout.known.of_kind(Kind::Host).count(),
            links: layout.links.len(),
            links_down: (0..layout.links.len()).filter(is_down).count(),
            links_sick: (0..layout.links.len()).filter(|link| !is_down(link)).filter(is_sick).count(),
            links_unseen: (0..layout.links.len()).filter(|&link| layout.hides(link)).count(),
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
