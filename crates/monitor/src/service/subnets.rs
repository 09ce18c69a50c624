//! The thread of one subnet.

use std::{
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use super::{Service, start::repeat};
use crate::{
    api::SourceState,
    lock, now,
    status::{SLURM, Subnet},
    store::Sample,
    watch::{Outcome, Reader, Watcher, source_name},
};

const WAIT_FOR_SLURM: Duration = Duration::from_secs(10);

pub fn watch(service: &Service, name: &str, mut reader: Reader, mut watcher: Watcher) {
    let (settings, source) = (service.settings(), source_name(name));
    let (unplugged, wakeup) = &service.0.watchers[name];
    let has_slurm = service.status().source(SLURM, now()).is_some();
    repeat(service, &source, settings.interval, wakeup, |started| {
        let is_first = watcher.layout().is_none();
        let result = reader.sweep(&settings.names, watcher.layout())?;
        // The alert log keeps each accepted alert until a sweep has processed it, also across a restart.
        let accepted = service.alert_log().accepted(&source);
        watcher.accept(&accepted, &result.topology);
        let Outcome { mut subnet, earlier_counters, evaluation, saved_states } =
            watcher.process(result, now());
        *lock(unplugged) = watcher.unplugged_hosts();
        let samples =
            earlier_counters.changes_until_full(&subnet.counters).filter_map(|change| Sample::of(&change));
        service.store().record_sweep(name, subnet.swept, subnet.counters.readings.len(), samples);
        drop(earlier_counters);
        service
            .store()
            .record_trends(subnet.swept, &[(&format!("bytes_per_second:{name}"), subnet.bytes_per_second())]);
        service.store().trim_if_large(subnet.swept);

        // An alert names the jobs that crossed a link before it failed, and so comes before the new tables. But the
        // first alerts wait for the first tables.
        let mut pending = Some((evaluation, saved_states));
        if let Some((evaluation, saved_states)) = pending.take_if(|_| !(is_first && has_slurm)) {
            service.record_evaluation(evaluation, saved_states);
        }
        let layout = subnet.layout.clone();
        subnet.keep_hidden_troubles(&service.status().alerts);
        publish(service, subnet, started);
        // Without our own cable, the last tables tell more than none.
        if let Some(routes) = reader.routes(&layout).filter(|_| has_slurm && !layout.is_blind()) {
            service.trace(Some((name, routes)));
        }
        if let Some((evaluation, saved_states)) = pending {
            wait_for_slurm(service);
            service.trace(None);
            service.record_evaluation(evaluation, saved_states);
        }
        Ok(())
    });
}

fn publish(service: &Service, subnet: Subnet, started: Instant) {
    let order = |name: &str| service.settings().subnets.iter().position(|subnet| subnet.name == name);
    service.succeeded(&subnet.source.clone(), started.elapsed().as_secs_f64(), |status| {
        status.subnets.retain(|other| other.name != subnet.name);
        status.subnets.push(Arc::new(subnet));
        status.subnets.sort_by_key(|subnet| order(&subnet.name));
        status.update.fabric += 1;
    });
}

fn wait_for_slurm(service: &Service) {
    let started = Instant::now();
    let is_starting =
        || service.status().source(SLURM, now()).is_some_and(|source| source.state == SourceState::Starting);
    while is_starting() && started.elapsed() < WAIT_FOR_SLURM {
        thread::sleep(Duration::from_millis(50));
    }
}
