//! The shared state of a running monitor: the alert log, the store and the published status.

mod changes;
mod delivery;
mod drain;
mod feeds;
mod reading;
mod start;
mod subnets;
mod update;

use std::{
    collections::{HashMap, HashSet},
    sync::{Arc, Mutex, MutexGuard},
};

pub(crate) use changes::ChangeError;
use fabric::End;
use protocol::Problem;
pub(crate) use reading::Role;
pub use start::Monitor;
use tokio::sync::watch;

use crate::{
    ClusterStatus, Privacy, Settings,
    alerts::{AlertLog, Condition, Evaluation, Unplugged, cluster::LASTING_FAILURES},
    api::{AlertKind, JobRef, SourceState},
    deliver::Outbox,
    lock, now,
    status::{Paths, Routes, SLURM},
    store::{Store, Write},
    wakeup::Wakeup,
};

/// Takes a line for people.
pub type Log = Box<dyn Fn(&str) + Send + Sync>;

/// What handlers read. Cheap to clone.
#[derive(Clone)]
pub struct Service(Arc<Shared>, Role);

struct Shared {
    settings: Arc<Settings>,
    store: Store,
    status: watch::Sender<Arc<ClusterStatus>>,
    /// Held from a change until it is stored and published, so that all three agree on the order.
    alert_log: Mutex<AlertLog>,
    outboxes: Vec<Arc<Outbox>>,
    /// By subnet.
    routes: Mutex<HashMap<String, Arc<Routes>>>,
    /// By subnet: the hosts whose lost link was accepted as normal, and the wakeup of its thread.
    watchers: HashMap<String, (Mutex<Vec<String>>, Wakeup)>,
    unplugged: Mutex<Unplugged>,
    /// By source: failures in a row.
    streaks: Mutex<HashMap<String, u32>>,
    privacy: Mutex<Option<Privacy>>,
    /// Made by the monitor, where the settings name no secret.
    own_token: Option<String>,
    log: Log,
}

impl Service {
    /// The token that the monitor has made for itself, where the settings name no secret.
    pub fn own_token(&self) -> Option<&str> {
        self.0.own_token.as_deref()
    }

    /// For a handler's work that may wait for the disk.
    pub(crate) async fn run_blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Self) -> T + Send + 'static,
    ) -> Result<T, String> {
        let service = self.clone();
        tokio::task::spawn_blocking(move || work(&service)).await.map_err(|error| error.to_string())
    }

    pub(crate) fn settings(&self) -> &Settings {
        &self.0.settings
    }

    pub(crate) fn store(&self) -> &Store {
        &self.0.store
    }

    pub(crate) fn subscribe(&self) -> watch::Receiver<Arc<ClusterStatus>> {
        self.0.status.subscribe()
    }

    fn publish(&self, change: impl FnOnce(&mut ClusterStatus)) {
        let mut old = None;
        self.0.status.send_modify(|status| {
            let mut new = ClusterStatus::clone(status);
            change(&mut new);
            new.update.revision += 1;
            old = Some(std::mem::replace(status, Arc::new(new)));
        });
        // Freeing a large sweep takes a while, for which no reader should wait.
        drop(old);
    }

    /// Adds the affected jobs to each condition, and applies the evaluation to the alert log.
    fn record_evaluation(&self, mut evaluation: Evaluation, also: Vec<Write>) {
        let status = self.status();
        let slurm = status
            .slurm
            .as_ref()
            .filter(|_| status.is_fresh(SLURM, now()) && !evaluation.conditions.is_empty());
        if let Some(slurm) = slurm {
            let mut running = HashMap::<_, Vec<_>>::new();
            for job in slurm.jobs.iter().filter(|job| job.is_running()) {
                job.nodes.iter().for_each(|node| running.entry(node.to_lowercase()).or_default().push(job));
            }
            let off: HashSet<_> = slurm
                .nodes
                .iter()
                .filter(|node| node.is_off_on_purpose())
                .map(|node| node.name.to_lowercase())
                .collect();
            for Condition { alert, is_explained, .. } in &mut evaluation.conditions {
                let nodes = || alert.nodes.iter().map(|node| node.to_lowercase());
                let is_about_a_link = matches!(alert.kind, AlertKind::LinkDown | AlertKind::LinkFlapping);
                *is_explained |= is_about_a_link && nodes().any(|node| off.contains(&node));

                let paths = alert.subnet.as_ref().and_then(|subnet| status.paths.get(subnet));
                let ends = alert.ports.iter().map(|port| End { guid: port.guid, port: port.port });
                let crossing =
                    ends.flat_map(|end| paths.into_iter().flat_map(move |paths| paths.jobs_at(end)));
                let on_its_nodes =
                    nodes().filter(|_| alert.ports.is_empty()).filter_map(|node| running.get(&node));
                let mut named = HashSet::new();
                let jobs =
                    crossing.chain(on_its_nodes.flatten().copied()).filter(|job| named.insert(&job.id));
                alert.jobs = jobs.map(JobRef::from).collect();
            }
        }
        self.update_alerts(also, |alert_log, now| alert_log.apply(evaluation, now));
    }

    /// Maps the jobs to the links anew, after either has changed.
    fn trace(&self, new: Option<(&str, Routes)>) {
        let mut routes = lock(&self.0.routes);
        routes.extend(new.map(|(subnet, routes)| (subnet.to_owned(), Arc::new(routes))));
        let status = self.status();
        let Some(slurm) = status.slurm.as_ref().filter(|_| !routes.is_empty()) else { return };
        let paths = routes.iter().map(|(subnet, routes)| {
            let earlier = status.paths.get(subnet).map(Arc::as_ref);
            let others = status.subnets.iter().filter(|other| other.name != *subnet);
            let others: Vec<_> = others.map(|other| &*other.layout).collect();
            (subnet.clone(), Arc::new(Paths::new(routes.clone(), slurm.clone(), earlier, &others)))
        });
        let paths = paths.collect();
        self.publish(|status| {
            status.paths = paths;
            status.update.slurm += 1;
        });
    }

    /// Publishes what a source has read, together with its success.
    pub(crate) fn succeeded(&self, name: &str, seconds: f64, change: impl FnOnce(&mut ClusterStatus)) {
        if lock(&self.0.streaks).remove(name).is_some() {
            (self.0.log)(&format!("{name} works again"));
        }
        self.publish(|status| {
            change(status);
            for source in status.sources.iter_mut().filter(|source| source.name == name) {
                (source.state, source.error, source.successes) =
                    (SourceState::Ok, None, source.successes + 1);
                (source.last_success, source.duration_seconds) = (Some(now()), Some(seconds));
            }
        });
    }

    pub(crate) fn failed(&self, name: &str, error: Problem) {
        *lock(&self.0.streaks).entry(name.to_owned()).or_default() += 1;
        if self.status().source(name, now()).is_some_and(|source| source.error.as_ref() != Some(&error)) {
            (self.0.log)(&format!("{name}: {error}"));
        }
        self.publish(|status| {
            for source in status.sources.iter_mut().filter(|source| source.name == name) {
                (source.state, source.error, source.failures) =
                    (SourceState::Failing, Some(error.clone()), source.failures + 1);
            }
        });
    }

    /// For a failure that will not pass by itself, and so is an alert at once.
    pub(crate) fn failed_for_good(&self, name: &str, error: Problem) {
        lock(&self.0.streaks).insert(name.to_owned(), LASTING_FAILURES);
        self.failed(name, error);
    }

    pub(crate) fn alert_log(&self) -> MutexGuard<'_, AlertLog> {
        lock(&self.0.alert_log)
    }
}
