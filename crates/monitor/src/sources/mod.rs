//! The feeds for Slurm, node health, GPUs and the job report.

pub(crate) mod gpus;
mod health;
pub mod slurm;
mod standby;

use std::time::Duration;

use diagnose::watch::{ClusterAccess, ConnectionPool, SlurmHost};
use protocol::evidence::MonitorState;

use self::slurm::{Broker, Direct, SlurmSource};
use crate::{Feed, Feeds};

/// It reads a month of jobs.
const REPORT_INTERVAL: Duration = Duration::from_secs(600);

/// Without a cluster file: whatever this machine has.
pub fn of_this_machine(interval: Duration) -> Feeds {
    let has_slurm = SlurmHost::is_installed_here();
    let feeds = has_slurm.then(|| of_slurm(interval, || Direct::new(SlurmHost::Here, None)));
    let feeds = feeds.unwrap_or_default();
    Feeds {
        gpus: gpus::without_a_file(has_slurm).map(|read| Feed::new(interval, read)),
        job_report: feeds.job_report.filter(|_| SlurmHost::may_have_history_here()),
        ..feeds
    }
}

/// On the admin's machine, or with the monitor's key on the node `installed_on`.
pub fn of_cluster(access: &ClusterAccess, installed_on: Option<&str>, interval: Duration) -> Feeds {
    let feeds = if access.has_key {
        of_slurm(interval, Broker::default)
    } else {
        let host = || SlurmHost::Controller(ConnectionPool::new(access.clone()).into());
        of_slurm(interval, || Direct::new(host(), Some(access.cluster.clone())))
    };
    let has_log = installed_on.is_none_or(|node| node == access.cluster.controller().name.as_str());
    let gpu_nodes = gpus::GpuNodes::default();
    let read_gpus = gpus::of_cluster(access, gpu_nodes.clone());
    Feeds {
        slurm: feeds.slurm.map(|Feed { interval, mut read }| {
            Feed::new(interval, move || read().inspect(|slurm| gpu_nodes.take_from(slurm)))
        }),
        primary: installed_on.and_then(|node| standby::primary(access, node)),
        receivers_folder: installed_on.map(|_| MonitorState::RECEIVERS_FOLDER.into()),
        job_report: feeds.job_report.filter(|_| has_log || access.cluster.slurm.accounting.is_some()),
        health: Some(health::feed(access.clone())),
        gpus: read_gpus.map(|read| Feed::new(interval, read)),
        ..feeds
    }
}

/// Each task has its own connection to Slurm, so a long report delays neither the queue nor a drain.
fn of_slurm<D: SlurmSource + Send + 'static>(interval: Duration, source: impl Fn() -> D) -> Feeds {
    let [mut viewer, mut reporter, mut drainer] = [source(), source(), source()];
    Feeds {
        slurm: Some(Feed::new(interval, move || viewer.view())),
        job_report: Some(Feed::new(REPORT_INTERVAL, move || reporter.job_report())),
        drain: Some(Box::new(move |node, reason| drainer.drain(node, reason))),
        ..Feeds::default()
    }
}

/// The same cases on every run.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(9400);
    proptest::test_runner::Config { rng_seed, failure_persistence: None, ..Default::default() }
}
