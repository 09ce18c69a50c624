//! Runs Slurm's commands, and reads what they print.

use std::sync::Arc;

use connection::{SlurmError, SlurmErrorKind};
use diagnose::watch::SlurmHost;
use jobs::{
    Period,
    policy::Policy,
    render,
    report::{self, Report},
};
use protocol::Problem;
use slurm::{
    nodes::{Detail, NodeStatus},
    queue_detail,
};
use spec::{Cluster, Health};

use super::{SlurmSource, privacy::PrivacyReader};
use crate::{
    Privacy,
    feed::{Job, JobReport, Node, Slurm},
};

const REPORT_DAYS: i64 = 30;

pub struct Direct {
    host: SlurmHost,
    cluster: Option<Arc<Cluster>>,
    privacy: PrivacyReader,
}

impl Direct {
    pub fn new(host: SlurmHost, cluster: Option<Arc<Cluster>>) -> Self {
        Self { host, cluster, privacy: PrivacyReader::default() }
    }

    fn nodes(&mut self) -> Result<Vec<(NodeStatus, Detail)>, Problem> {
        self.host.slurm().nodes_in_detail().map_err(silent)
    }
}

/// The name and the address of each node that Slurm gives GPUs.
pub fn gpu_nodes() -> Result<Vec<(String, String)>, Problem> {
    let nodes = Direct::new(SlurmHost::Here, None).nodes()?.into_iter();
    let with_gpus = nodes.filter(|(_, detail)| detail.gpus > 0);
    Ok(with_gpus
        .map(|(status, detail)| (status.name.clone(), detail.address.unwrap_or(status.name)))
        .collect())
}

fn silent(error: SlurmError) -> Problem {
    match error.kind {
        SlurmErrorKind::Unreadable => error.problem,
        _ => error.problem.context("Slurm does not answer").or_next("`beowright check` names the cause"),
    }
}

impl SlurmSource for Direct {
    fn view(&mut self) -> Result<Slurm, Problem> {
        let nodes = self.nodes()?.into_iter().map(node).collect();
        let mark = getrandom::u64().map_err(|error| format!("no random numbers: {error}"))?;
        let jobs = self.host.slurm().jobs_in_detail(mark).map_err(silent)?;
        // After the queue, so that no job is shown under settings that are older than it is.
        let privacy = self.privacy.read(&self.host.slurm(), crate::now());
        Ok(Slurm { nodes, jobs: jobs.into_iter().map(job).collect(), privacy })
    }

    fn job_report(&mut self) -> Result<JobReport, Problem> {
        let period = Period { since: Some(crate::now() as i64 - REPORT_DAYS * 86_400), until: None };
        let (history, roster) = self.host.history(period)?;
        // Without the nodes' sizes, the report leaves capacity out.
        let policy = self
            .cluster
            .as_ref()
            .and_then(|cluster| Policy::of_cluster(cluster.name.clone(), cluster, roster.as_ref()).ok());
        let options = report::Options { period, cluster: policy.as_ref(), ..Default::default() };
        let report = Report::new(&history, &options).map_err(|error| error.to_string())?;
        let document = render::report_document(&report, &report::days(&history, &options), &history.zone);
        let json = serde_json::to_value(&report).map_err(|error| error.to_string())?;
        // Without accounting this fails, and the history is a log on the controller.
        let config = self.host.slurm().database_settings();
        let is_public = config.is_ok_and(|shown| !Privacy::of_accounting(&shown).history);
        Ok(JobReport { json, html: Some(render::html_page(&document)), is_public })
    }

    fn drain(&mut self, node: &str, reason: &str) -> Result<bool, Problem> {
        let limit = match &self.cluster {
            Some(cluster) => cluster.health.max_drained,
            None => Health::share_of(self.nodes()?.len(), Health::USUAL_DRAINED_PERCENT),
        };
        self.host.drain(node, reason, limit)
    }
}

fn node((status, detail): (NodeStatus, Detail)) -> Node {
    Node {
        name: status.name,
        state: status.state,
        flags: status.flags,
        reason_user: status.reason.as_ref().and_then(|reason| reason.user.clone()),
        reason_time: status.reason.as_ref().and_then(|reason| reason.time.as_ref()?.parse().ok()),
        reason: status.reason.map(|reason| reason.text),
        partitions: status.partitions,
        cpus: Some(status.cpus),
        cpus_allocated: Some(status.cpus_allocated),
        memory_bytes: status.memory_mib.checked_mul(1 << 20),
        memory_allocated_bytes: status.memory_allocated_mib.checked_mul(1 << 20),
        gpus: Some(detail.gpus),
        gpus_allocated: detail.gpus_allocated,
        // Slurm keeps showing the last load of a node that has stopped answering.
        load: detail.load.filter(|_| status.responding && status.registered),
    }
}

fn job(job: queue_detail::Job) -> Job {
    Job {
        id: job.core.id,
        name: job.name,
        user: job.core.user,
        account: job.account,
        partition: job.core.partitions.join(","),
        state: job.core.state.to_ascii_lowercase(),
        reason: job.reason,
        nodes: job.core.nodes,
        cpus: job.cpus,
        gpus: job.gpus,
        submitted: job.submitted.map(|second| second as f64),
        started: job.started.map(|second| second as f64),
        time_limit_seconds: job.limit_minutes.map(|minutes| u64::from(minutes) * 60),
    }
}
