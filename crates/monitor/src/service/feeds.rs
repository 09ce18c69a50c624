//! The threads of the feeds.

use std::{sync::Arc, time::Duration};

use super::{Monitor, Service, start::repeat};
use crate::{
    ClusterStatus, Feed, Feeds,
    alerts::{
        Unplugged,
        cluster::{evaluate_health, evaluate_slurm},
        gpus::{FullSets, NormalRows, Wanted, evaluate_gpus},
    },
    feed::{Gpus, Health, JobReport, Node, Slurm},
    lock, now,
    status::{GPUS, HEALTH, JOB_REPORT, SLURM},
    store::Write,
};

/// Their names among the store's saved states.
const NORMAL_ROWS: &str = "gpus/normal-rows";
const FULL_SETS: &str = "gpus/full-sets";
pub const UNPLUGGED: &str = "unplugged";

/// Of the feeds that there are, by the name of their source.
pub fn intervals(feeds: &Feeds) -> impl Iterator<Item = (&'static str, Duration)> + use<> {
    let all = [
        feeds.slurm.as_ref().map(|feed| (SLURM, feed.interval)),
        feeds.health.as_ref().map(|feed| (HEALTH, feed.interval)),
        feeds.gpus.as_ref().map(|feed| (GPUS, feed.interval)),
        feeds.job_report.as_ref().map(|feed| (JOB_REPORT, feed.interval)),
    ];
    all.into_iter().flatten()
}

pub fn start(
    monitor: &Monitor,
    slurm: Option<Feed<Slurm>>,
    health: Option<Feed<Health>>,
    gpus: Option<Feed<Gpus>>,
    job_report: Option<Feed<JobReport>>,
) {
    run(monitor, SLURM, slurm);
    run(monitor, HEALTH, health);
    run(monitor, GPUS, gpus);
    run(monitor, JOB_REPORT, job_report);
}

trait Reading: Send + Sync + 'static {
    /// Runs before the reading is published.
    fn prepare(&self, _: &Service) {}

    fn show(self: Arc<Self>, status: &mut ClusterStatus);

    /// Evaluates and stores the reading, after it was published.
    fn follow_up(&self, _: &Service) {}
}

fn run<T: Reading>(monitor: &Monitor, name: &'static str, feed: Option<Feed<T>>) {
    let Some(Feed { interval, mut read }) = feed else { return };
    let wakeup = monitor.wakeup.clone();
    monitor.spawn(name, move |service| {
        repeat(service, name, interval, &wakeup, |started| {
            let reading = Arc::new(read()?);
            reading.prepare(service);
            service.succeeded(name, started.elapsed().as_secs_f64(), |status| reading.clone().show(status));
            reading.follow_up(service);
            Ok(())
        });
    });
}

/// Must come after the alert log is read: a watcher records an accepted loss before its alert resolves.
fn unplugged(service: &Service, nodes: &[Node]) -> Unplugged {
    let mut unplugged = lock(&service.0.unplugged);
    let losses: Vec<_> = service.0.watchers.values().flat_map(|(hosts, _)| lock(hosts).clone()).collect();
    let before = unplugged.clone();
    unplugged.update(&losses, nodes, now());
    if *unplugged != before {
        service.store().commit(vec![Write::state(UNPLUGGED.to_owned(), &*unplugged)]);
    }
    unplugged.clone()
}

impl Reading for Slurm {
    fn prepare(&self, service: &Service) {
        service.set_privacy(self.privacy);
    }

    fn show(self: Arc<Self>, status: &mut ClusterStatus) {
        status.slurm = Some(self);
        status.update.slurm += 1;
    }

    fn follow_up(&self, service: &Service) {
        service.trace(None);
        let causes = service.alert_log().causes();
        service
            .record_evaluation(evaluate_slurm(self, &causes, &unplugged(service, &self.nodes)), Vec::new());
        let summary = self.summary();
        let trends = [
            ("jobs_running", Some(summary.jobs_running as f64)),
            ("jobs_pending", Some(summary.jobs_pending as f64)),
            ("cpus_allocated", summary.cpus_allocated.map(|cpus| cpus as f64)),
            ("nodes_unavailable", Some(summary.nodes_unavailable as f64)),
        ];
        service.store().record_trends(now(), &trends);
    }
}

impl Reading for Health {
    fn show(self: Arc<Self>, status: &mut ClusterStatus) {
        status.health = Some(self);
        status.update.health += 1;
    }

    fn follow_up(&self, service: &Service) {
        let causes = service.alert_log().causes();
        service.record_evaluation(evaluate_health(self, &causes, &unplugged(service, &[])), Vec::new());
    }
}

impl Reading for Gpus {
    fn show(self: Arc<Self>, status: &mut ClusterStatus) {
        status.gpus = Some(self);
        status.update.gpus += 1;
    }

    fn follow_up(&self, service: &Service) {
        let status = service.status();
        let wanted = match (&status.slurm, status.source(SLURM, now())) {
            (Some(slurm), _) => Wanted::By(slurm),
            (None, Some(_)) => Wanted::NotYetKnown,
            (None, None) => Wanted::NoSlurm,
        };
        let stored: NormalRows = service.store().load_state(NORMAL_ROWS).ok().flatten().unwrap_or_default();
        let mut normal = stored.clone();
        normal.accept(self, &service.alert_log().accepted(GPUS));
        let state = (normal != stored).then(|| Write::state(NORMAL_ROWS.to_owned(), &normal));
        let known: FullSets = service.store().load_state(FULL_SETS).ok().flatten().unwrap_or_default();
        let mut full = known.clone();
        full.learn(self, wanted);
        let learned = (full != known).then(|| Write::state(FULL_SETS.to_owned(), &full));
        service.record_evaluation(
            evaluate_gpus(self, wanted, &normal, &full),
            state.into_iter().chain(learned).collect(),
        );
        service.store().record_trends(now(), &[("gpu_utilization", self.summary().utilization)]);
    }
}

impl Reading for JobReport {
    fn show(self: Arc<Self>, status: &mut ClusterStatus) {
        status.job_report = Some(self);
        status.update.job_report += 1;
    }
}
