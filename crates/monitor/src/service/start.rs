//! Starts the threads, and ends them.

use std::{
    collections::HashSet,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{Arc, Mutex},
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use protocol::Problem;

use super::{Bell, Log, Role, Service, Shared, drain, feeds, reading::PRIVACY, subnets};
use crate::{
    Error, Feeds, Picture, Privacy, Settings,
    alerts::{
        Book, RETURN_SECONDS,
        cluster::{SERVE, judge_sources},
        upgrade_silence,
    },
    api::{EventKind, Source, SourceState},
    deliver::{self, Outbox},
    lock, now,
    picture::STORE,
    secret,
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
    /// Never rung, only stopped.
    pub(super) bell: Arc<Bell>,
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

        let book = last_book(&store, &recovered, &watchers);
        let sources = sources(&settings, &feeds);
        let names: HashSet<_> = sources.iter().map(|source| source.name.clone()).collect();
        let picture = Picture { name: settings.name.clone(), started: now(), sources, ..Picture::default() };
        let privacy = store.memory(PRIVACY)?.or(feeds.slurm.is_none().then(Privacy::default));
        let own_token = (!settings.http.has_secret()).then(|| secret::own_token(&settings.state, &log));
        let shared = Shared {
            privacy: Mutex::new(privacy),
            own_token: own_token.transpose()?,
            picture: tokio::sync::watch::Sender::new(Arc::new(picture)),
            book: Mutex::new(book),
            unplugged: Mutex::new(store.memory(feeds::UNPLUGGED)?.unwrap_or_default()),
            outboxes: Outbox::for_each(&settings.alerts.targets, &recovered.letters),
            routes: Mutex::default(),
            watchers: Iterator::zip(settings.subnets.iter(), &watchers)
                .map(|(subnet, watcher)| {
                    (subnet.name.clone(), (Mutex::new(watcher.unplugged_hosts()), Bell::default()))
                })
                .collect(),
            streaks: Mutex::default(),
            settings: settings.clone(),
            store,
            log,
        };
        let service = Service(Arc::new(shared), Role::Admin);
        let orphans = recovered.letters.iter().filter(|letter| !names.contains(&letter.target));
        service.amend(orphans.map(|letter| Write::LetterDone(letter.id)).collect(), |book, now| {
            if service.store().may_lack_ids {
                book.skip_ids(now);
            }
            book.note(
                EventKind::Started,
                SERVE.to_owned(),
                format!("Beowright {} has started", env!("CARGO_PKG_VERSION")),
                now,
            );
            book.resolve_where(now, "no longer watched", |entry| {
                entry.alert.source != SERVE && !names.contains(&entry.alert.source)
            });
        });

        deliver::introduce(&service, &service.0.outboxes)?;

        let mut monitor = Self { service, bell: Arc::default(), threads: Vec::new() };
        for ((subnet, reader), watcher) in settings.subnets.iter().zip(readers).zip(watchers) {
            let name = subnet.name.clone();
            let thread =
                monitor.spawn("sweep", move |service| subnets::watch(service, &name, reader, watcher));
            monitor.threads.push(thread);
        }
        for outbox in monitor.service.0.outboxes.clone() {
            let (primary, folder) = (feeds.primary.clone(), feeds.receivers_folder.clone());
            let thread = monitor
                .spawn("deliver", move |service| deliver::run(service, &outbox, primary, folder.as_deref()));
            monitor.threads.push(thread);
        }
        let Feeds { slurm, health, gpus, job_report, drain, primary, .. } = feeds;
        feeds::start(&monitor, slurm, health, gpus, job_report);
        if let Some(action) = drain.filter(|_| settings.alerts.drain) {
            let bell = monitor.bell.clone();
            monitor.spawn("drain", move |service| drain::run(service, &bell, action, primary));
        }
        let bell = monitor.bell.clone();
        monitor.spawn("verify", move |service| verify(service, &bell));
        let bell = monitor.bell.clone();
        let thread = monitor.spawn("tick", move |service| tick(service, &bell));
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
        self.bell.stop();
        shared.watchers.values().for_each(|(_, bell)| bell.stop());
        shared.outboxes.iter().for_each(|outbox| outbox.bell.stop());
        let started = Instant::now();
        while started.elapsed() < LAST_WAIT && !self.threads.iter().all(JoinHandle::is_finished) {
            thread::sleep(Duration::from_millis(10));
        }
        shared.store.commit(Vec::new());
    }
}

/// As the last run left it.
fn last_book(store: &Store, recovered: &Recovered, watchers: &[Watcher]) -> Book {
    let mut recovered = recovered.clone();
    for silence in &mut recovered.silences {
        upgrade_silence(silence, |name| watchers.iter().any(|watcher| watcher.remembers_device(name)));
    }
    let mut book = Book::new(&recovered);
    // The store itself tells of damage there, which is no reason not to start.
    book.recall(store.resolved_since(now() - RETURN_SECONDS).unwrap_or_default());
    book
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
    settings.alerts.targets.iter().try_for_each(deliver::check)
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

fn verify(service: &Service, bell: &Bell) {
    let mut pause = Duration::ZERO;
    while bell.sleep(std::mem::replace(&mut pause, VERIFY_EVERY)) {
        service.store().verify();
    }
}

/// What time alone brings about.
fn tick(service: &Service, bell: &Bell) {
    const TICKS_PER_TRIM: u32 = 120;
    for tick in 0u32.. {
        let was_failing = !service.picture().is_fresh(STORE, now());
        service.store().recover();
        match service.store().fault() {
            Some(error) => service.failed(STORE, error),
            None if was_failing => service.succeeded(STORE, 0.0, |_| {}),
            None => {}
        }
        if service.store().failure().is_some() || tick % TICKS_PER_TRIM == 0 {
            service.store().trim(now());
        }
        let sources: Vec<_> = service.picture().sources(now()).collect();
        let judgement = judge_sources(&sources, &lock(&service.0.streaks));
        service.amend(Vec::new(), |book, now| {
            book.judge(judgement, now);
            book.expire(now);
        });
        if !bell.sleep(TICK) {
            break;
        }
    }
}

/// Calls `work` each `interval` until the bell is stopped. An error, or a fault of ours, marks the source as failing.
pub(super) fn repeat(
    service: &Service,
    source: &str,
    interval: Duration,
    bell: &Bell,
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
        if !bell.sleep(pause.saturating_sub(started.elapsed())) {
            return;
        }
    }
}
