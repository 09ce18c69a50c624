//! Starts the threads, and ends them.

use std::{
    collections::HashSet,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{Arc, Mutex},
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use protocol::Problem;

use super::{Log, Role, Service, Shared, Wakeup, delivery, drain, feeds, reading::PRIVACY, subnets};
use crate::{
    ClusterStatus, Error, Feeds, Privacy, Settings,
    alerts::{
        AlertLog, RETURN_SECONDS,
        cluster::{SERVE, evaluate_sources},
        upgrade_silence,
    },
    api::{EventKind, Source, SourceState},
    deliver::{self, Outbox},
    lock, now, secret,
    status::STORE,
    store::{Recovered, Store, Write},
    watch::{Censuses, Reader, Watcher, source_name},
};

const TICK: Duration = Duration::from_millis(500);
const VERIFY_EVERY: Duration = Duration::from_secs(24 * 3600);
/// A sweep that is under way gets this long to end.
const LAST_WAIT: Duration = Duration::from_secs(3);

/// The running sources. Dropping it ends them.
pub struct Monitor {
    service: Service,
    /// Only ever stopped, to end the threads that sleep on it.
    pub(super) wakeup: Arc<Wakeup>,
    /// Those that are waited for.
    threads: Vec<JoinHandle<()>>,
}

impl Monitor {
    pub fn start(settings: Settings, feeds: Feeds, log: Log) -> Result<Self, Error> {
        let settings = Arc::new(settings);
        check(&settings, &feeds)?;
        let readers = settings
            .subnets
            .iter()
            .map(|subnet| Reader::new(&subnet.origin, &settings.names, &settings.state));
        let readers = readers.collect::<Result<Vec<_>, _>>()?;
        let store = Store::open(&settings.state, settings.max_store_bytes)?;
        let recovered = store.recovered()?;
        store.record_start(now());
        let censuses = Censuses::default();
        let watchers = settings
            .subnets
            .iter()
            .map(|subnet| Watcher::new(&subnet.name, settings.clone(), censuses.clone(), &store, now()));
        let watchers = watchers.collect::<Result<Vec<_>, _>>()?;

        let alert_log = last_alert_log(&store, &recovered, &watchers);
        let sources = sources(&settings, &feeds);
        let names: HashSet<_> = sources.iter().map(|source| source.name.clone()).collect();
        let status = ClusterStatus {
            name: settings.name.clone(),
            started: now(),
            sources,
            ..ClusterStatus::default()
        };
        let privacy = store.load_state(PRIVACY)?.or(feeds.slurm.is_none().then(Privacy::default));
        let own_token = (!settings.http.has_secret()).then(|| secret::own_token(&settings.state, &log));
        let shared = Shared {
            privacy: Mutex::new(privacy),
            own_token: own_token.transpose()?,
            status: tokio::sync::watch::Sender::new(Arc::new(status)),
            alert_log: Mutex::new(alert_log),
            unplugged: Mutex::new(store.load_state(feeds::UNPLUGGED)?.unwrap_or_default()),
            outboxes: Outbox::for_each(&settings.alerts.targets, &recovered.notifications),
            routes: Mutex::default(),
            watchers: Iterator::zip(settings.subnets.iter(), &watchers)
                .map(|(subnet, watcher)| {
                    (subnet.name.clone(), (Mutex::new(watcher.unplugged_hosts()), Wakeup::default()))
                })
                .collect(),
            streaks: Mutex::default(),
            settings: settings.clone(),
            store,
            log,
        };
        let service = Service(Arc::new(shared), Role::Admin);
        let orphans =
            recovered.notifications.iter().filter(|notification| !names.contains(&notification.target));
        service.update_alerts(
            orphans.map(|notification| Write::NotificationDone(notification.id)).collect(),
            |alert_log, now| {
                if service.store().may_lack_ids {
                    alert_log.skip_ids(now);
                }
                alert_log.note(
                    EventKind::Started,
                    SERVE.to_owned(),
                    format!("Beowright {} has started", env!("CARGO_PKG_VERSION")),
                    now,
                );
                alert_log.resolve_where(now, "no longer watched", |entry| {
                    entry.alert.source != SERVE && !names.contains(&entry.alert.source)
                });
            },
        );

        delivery::announce_to_new_receivers(&service, &service.0.outboxes)?;

        let mut monitor = Self { service, wakeup: Arc::default(), threads: Vec::new() };
        for ((subnet, reader), watcher) in settings.subnets.iter().zip(readers).zip(watchers) {
            let name = subnet.name.clone();
            let thread =
                monitor.spawn("sweep", move |service| subnets::watch(service, &name, reader, watcher));
            monitor.threads.push(thread);
        }
        for outbox in monitor.service.0.outboxes.clone() {
            let (primary, folder) = (feeds.primary.clone(), feeds.receivers_folder.clone());
            let thread = monitor
                .spawn("deliver", move |service| delivery::run(service, &outbox, primary, folder.as_deref()));
            monitor.threads.push(thread);
        }
        let Feeds { slurm, health, gpus, job_report, drain, primary, .. } = feeds;
        feeds::start(&monitor, slurm, health, gpus, job_report);
        if let Some(action) = drain.filter(|_| settings.alerts.drain) {
            let wakeup = monitor.wakeup.clone();
            monitor.spawn("drain", move |service| drain::run(service, &wakeup, action, primary));
        }
        let wakeup = monitor.wakeup.clone();
        monitor.spawn("verify", move |service| verify(service, &wakeup));
        let wakeup = monitor.wakeup.clone();
        let thread = monitor.spawn("tick", move |service| tick(service, &wakeup));
        monitor.threads.push(thread);
        Ok(monitor)
    }

    pub fn service(&self) -> &Service {
        &self.service
    }

    pub(super) fn spawn(&self, name: &str, work: impl FnOnce(&Service) + Send + 'static) -> JoinHandle<()> {
        let service = self.service.clone();
        thread::Builder::new()
            .name(name.to_owned())
            .spawn(move || work(&service))
            .expect("the system allows a few threads")
    }
}

impl Drop for Monitor {
    fn drop(&mut self) {
        let shared = &self.service.0;
        self.wakeup.stop();
        shared.watchers.values().for_each(|(_, wakeup)| wakeup.stop());
        shared.outboxes.iter().for_each(|outbox| outbox.wakeup.stop());
        let started = Instant::now();
        while started.elapsed() < LAST_WAIT && !self.threads.iter().all(JoinHandle::is_finished) {
            thread::sleep(Duration::from_millis(10));
        }
        shared.store.commit(Vec::new());
    }
}

/// The alert log as the last run left it.
fn last_alert_log(store: &Store, recovered: &Recovered, watchers: &[Watcher]) -> AlertLog {
    let mut recovered = recovered.clone();
    for silence in &mut recovered.silences {
        upgrade_silence(silence, |name| watchers.iter().any(|watcher| watcher.remembers_device(name)));
    }
    let mut alert_log = AlertLog::new(&recovered);
    // The store itself tells of damage there, which is no reason not to start.
    alert_log.recall(store.resolved_since(now() - RETURN_SECONDS).unwrap_or_default());
    alert_log
}

fn check(settings: &Settings, feeds: &Feeds) -> Result<(), Error> {
    let mut names = HashSet::new();
    if let Some(subnet) = settings.subnets.iter().find(|subnet| !names.insert(&subnet.name)) {
        return Err(Error::new(format!("the subnet {} is named twice", subnet.name), "name each once"));
    }
    if settings.alerts.drain && feeds.drain.is_none() {
        return Err(Error::new(
            "nodes cannot be drained, since there is no way to Slurm",
            "leave draining off, or run this where Slurm's commands work",
        ));
    }
    settings.alerts.targets.iter().try_for_each(deliver::client::check)
}

fn sources(settings: &Settings, feeds: &Feeds) -> Vec<Source> {
    let subnets = settings.subnets.iter().map(|subnet| (source_name(&subnet.name), Some(settings.interval)));
    let feeds = feeds::intervals(feeds).map(|(name, interval)| (name.to_owned(), Some(interval)));
    let targets = settings.alerts.targets.iter().map(|target| target.kind.name());
    let sinks = [STORE].into_iter().chain(targets).map(|name| (name.to_owned(), None));
    let source = |(name, interval): (String, Option<Duration>)| Source {
        name,
        state: if interval.is_some() { SourceState::Starting } else { SourceState::Ok },
        error: None,
        interval_seconds: interval.map(|interval| interval.as_secs_f64()),
        last_success: None,
        duration_seconds: None,
        successes: 0,
        failures: 0,
    };
    subnets.chain(feeds).chain(sinks).map(source).collect()
}

fn verify(service: &Service, wakeup: &Wakeup) {
    let mut pause = Duration::ZERO;
    while wakeup.sleep(std::mem::replace(&mut pause, VERIFY_EVERY)) {
        service.store().verify();
    }
}

/// Does what depends only on time: expiry, trimming and retrying the store, and alerts about failing sources.
fn tick(service: &Service, wakeup: &Wakeup) {
    const TICKS_PER_TRIM: u32 = 120;
    for tick in 0u32.. {
        let was_failing = !service.status().is_fresh(STORE, now());
        service.store().recover();
        match service.store().fault() {
            Some(error) => service.failed(STORE, error),
            None if was_failing => service.succeeded(STORE, 0.0, |_| {}),
            None => {}
        }
        if service.store().failure().is_some() || tick % TICKS_PER_TRIM == 0 {
            service.store().trim(now());
        }
        let sources: Vec<_> = service.status().sources(now()).collect();
        let evaluation = evaluate_sources(&sources, &lock(&service.0.streaks));
        service.update_alerts(Vec::new(), |alert_log, now| {
            alert_log.apply(evaluation, now);
            alert_log.expire(now);
        });
        if !wakeup.sleep(TICK) {
            break;
        }
    }
}

/// Calls `work` each `interval` until `wakeup` is stopped. An error or a panic marks the source as failing.
pub(super) fn repeat(
    service: &Service,
    source: &str,
    interval: Duration,
    wakeup: &Wakeup,
    mut work: impl FnMut(Instant) -> Result<(), Problem>,
) {
    const LONGEST_RETRY: Duration = Duration::from_secs(30);
    loop {
        let started = Instant::now();
        let step = activity::Step::begin(format_args!("read {source}"));
        let outcome = catch_unwind(AssertUnwindSafe(|| step.end_with(work(started))));
        let outcome = outcome.unwrap_or_else(|_| {
            Err(Problem::new("Beowright has a fault", "report it, with the service's log"))
        });
        let pause = if outcome.is_ok() { interval } else { interval.min(LONGEST_RETRY) };
        outcome.unwrap_or_else(|error| service.failed(source, error));
        if !wakeup.sleep(pause.saturating_sub(started.elapsed())) {
            return;
        }
    }
}
