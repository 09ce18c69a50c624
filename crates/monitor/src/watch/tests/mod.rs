//! What takes hours on a fabric, with made-up counters and a made-up clock.

mod outages;

use std::collections::HashMap;

use fabric::{
    counters::{self, Counters, Reading},
    generate,
};

use super::*;
use crate::{
    HOUR,
    alerts::{AlertLog, Announcement},
};

const INTERVAL: f64 = 30.0;
const COUNTERS: &[Counter] = &[
    Counter::SymbolError,
    Counter::LinkDowned,
    Counter::RcvErrors,
    Counter::XmitDiscards,
    Counter::XmitWait,
    Counter::XmitBytes,
];

struct Rig {
    folder: tempfile::TempDir,
    store: Store,
    watcher: Watcher,
    alert_log: AlertLog,
    topology: Topology,
    counts: HashMap<(End, usize), u64>,
    /// The ports whose reading fails, each with the counters that it still gives.
    failing: HashMap<End, &'static [Counter]>,
    now: Time,
    is_live: bool,
    /// From the next restart on.
    cluster: Option<Arc<spec::Cluster>>,
}

impl Rig {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::open(folder.path(), 1 << 30).unwrap();
        let hosts: Vec<_> = (1..=16).map(|number| format!("n{number}")).collect();
        let mut topology = generate::fat_tree(&hosts, "4x HDR".parse().unwrap());
        topology.sort();
        let watcher = Watcher::new(
            "ib",
            Arc::new(Settings::new(folder.path().into())),
            Censuses::default(),
            &store,
            0.0,
        )
        .unwrap();
        let mut rig = Self {
            folder,
            store,
            watcher,
            alert_log: AlertLog::default(),
            topology,
            counts: HashMap::new(),
            failing: HashMap::new(),
            now: 0.0,
            is_live: false,
            cluster: None,
        };
        assert_eq!(rig.sweep(), NOTHING);
        rig
    }

    fn restart(&mut self) {
        self.watcher = Watcher::new(
            "ib",
            Arc::new(Settings { cluster: self.cluster.clone(), ..Settings::new(self.folder.path().into()) }),
            Censuses::default(),
            &self.store,
            self.now,
        )
        .unwrap();
    }

    fn end(&self, name: &str, port: u8) -> End {
        self.topology.find_port(name, Some(port)).unwrap()
    }

    fn raise(&mut self, name: &str, port: u8, counter: Counter, rise: u64) {
        *self.counts.entry((self.end(name, port), counter as usize)).or_default() += rise;
    }

    fn remove(&mut self, names: &[&str]) {
        let lost: Vec<_> = names.iter().map(|name| self.end(name, 1).guid).collect();
        let left = self.topology.nodes().iter().filter(|node| !lost.contains(&node.guid)).cloned();
        let left = left.map(|mut node| {
            node.ports
                .iter_mut()
                .for_each(|port| port.peer = port.peer.filter(|far| !lost.contains(&far.guid)));
            node
        });
        self.topology = left.collect();
    }

    /// What fired, as `+kind: summary`, and what resolved, as `-kind`.
    fn sweep(&mut self) -> Vec<String> {
        self.now += INTERVAL;
        let reading = |end| {
            let mut counters = Counters::default();
            let left = self.failing.get(&end).copied();
            for &counter in left.unwrap_or(COUNTERS) {
                let most = if counter.is_error() { 65535 } else { u64::MAX };
                counters.record(
                    counter,
                    self.counts.get(&(end, counter as usize)).map_or(0, |&count| count.min(most)),
                    most,
                );
            }
            Reading { end, time: self.now, counters, failure: left.map(|_| fabric::Failure::NoAnswer) }
        };
        let cabled = counters::all_ports(&self.topology).into_iter().map(reading);
        let counters = Arc::new(Sweep { readings: cabled.collect() });
        let result = SweepResult {
            topology: self.topology.clone(),
            counters,
            managers: self.is_live.then(Vec::new),
            routing: None,
            tables_seconds: None,
        };
        self.watcher.accept(&self.alert_log.accepted("fabric:ib"), &result.topology);
        let Outcome { evaluation, saved_states, .. } = self.watcher.process(result, self.now);
        self.store.commit(saved_states);
        self.alert_log.apply(evaluation, self.now);
        let news =
            self.alert_log.take_effects().announcements.into_iter().map(|Announcement { alert, .. }| {
                match alert.resolved {
                    None => format!("+{}: {}", alert.kind.name(), alert.summary),
                    Some(_) => format!("-{}", alert.kind.name()),
                }
            });
        news.collect()
    }

    fn run(&mut self, seconds: f64, mut before_each: impl FnMut(&mut Self, u32)) -> Vec<String> {
        let sweeps = (0..(seconds / INTERVAL) as u32).flat_map(|sweep| {
            before_each(self, sweep);
            self.sweep()
        });
        sweeps.collect()
    }
}

const NOTHING: [&str; 0] = [];

/// The news of these kinds, without the summaries.
fn of_kinds(wanted: &[&str], news: Vec<String>) -> Vec<String> {
    let kinds = news.iter().filter_map(|line| line.split(':').next());
    kinds.filter(|kind| wanted.contains(&&kind[1..])).map(str::to_owned).collect()
}

fn of_cables(news: Vec<String>) -> Vec<String> {
    of_kinds(&["link-errors", "link-flapping"], news)
}

#[test]
fn the_threshold_counts_the_last_hour_and_survives_a_restart() {
    let mut rig = Rig::new();
    rig.raise("n1", 1, Counter::SymbolError, 100);
    assert_eq!(rig.run(HOUR + 60.0, |_, _| {}), NOTHING);
    rig.raise("n1", 1, Counter::SymbolError, 60);
    assert_eq!(rig.sweep(), NOTHING);
    rig.restart();
    assert_eq!(rig.sweep(), NOTHING);
    rig.raise("n1", 1, Counter::SymbolError, 41);
    assert_eq!(
        rig.sweep(),
        [
            "+link-errors: leaf1 port 1 <-> n1 mlx5_0 port 1 has had 101 symbol errors within an hour, over the limit of 100"
        ]
    );
    rig.restart();
    assert_eq!(rig.run(19.0 * INTERVAL, |_, _| {}), NOTHING);
    assert_eq!(rig.sweep(), ["-link-errors"]);
}

#[test]
fn errors_in_bursts_are_not_a_new_alert_each_time() {
    let mut rig = Rig::new();
    let news = rig.run(2.0 * HOUR, |rig, sweep| {
        rig.raise("leaf2", 19, Counter::RcvErrors, if sweep % 30 == 0 { 50 } else { 0 })
    });
    assert_eq!(
        news.iter().map(|line| &line[..12]).collect::<Vec<_>>(),
        ["+link-errors", "-link-errors", "+link-errors"]
    );
}

#[test]
fn a_counter_that_fills_up_at_once_is_over_the_threshold() {
    let mut rig = Rig::new();
    rig.raise("n1", 1, Counter::SymbolError, 1 << 20);
    assert!(matches!(&rig.sweep()[..], [one] if one.contains("has had 65535 symbol errors")));
}

#[test]
fn a_full_counter_is_one_alert_until_it_is_reset() {
    let mut rig = Rig::new();
    rig.is_live = true;
    rig.run(HOUR, |_, _| {});
    rig.raise("n1", 1, Counter::SymbolError, 1 << 20);
    assert_eq!(of_cables(rig.sweep()), ["+link-errors"]);
    assert!(rig.alert_log.entries().any(|entry| entry.alert.fix.contains("--reset-saturated")));
    for _ in 0..3 {
        assert_eq!(rig.run(0.75 * HOUR, |_, _| {}), NOTHING);
        rig.restart();
    }
    rig.counts.clear();
    assert_eq!(rig.run(HOUR, |_, _| {}), ["-link-errors"]);
}

#[test]
fn a_port_departs_from_its_peers() {
    let mut rig = Rig::new();
    let news =
        rig.run(HOUR, |rig, sweep| rig.raise("n5", 1, Counter::SymbolError, u64::from(sweep % 3 == 0)));
    let line = "+port-unusual: leaf2 port 1 <-> n5 mlx5_0 port 1 has had 20 errors within an hour, where the other links of its switch have 0";
    assert_eq!(news, [line]);
}

#[test]
fn among_noisy_peers_only_a_departure_from_its_own_history_counts() {
    let mut rig = Rig::new();
    let noise = |rig: &mut Rig, sweep: u32, ports: &[u8]| {
        let others =
            ["leaf2", "leaf3"].into_iter().flat_map(|leaf| [1, 2, 3, 4, 19, 20].map(|port| (leaf, port)));
        for (leaf, port) in ports.iter().map(|&port| ("leaf1", port)).chain(others) {
            rig.raise(leaf, port, Counter::SymbolError, u64::from(sweep.is_multiple_of(4)));
        }
    };
    assert_eq!(rig.run(2.5 * HOUR, |rig, sweep| noise(rig, sweep, &[2, 3, 4, 19, 20])), NOTHING);
    let line = "+port-unusual: leaf1 port 1 <-> n1 mlx5_0 port 1 has had 20 errors within an hour, where it usually has 0.0";
    assert_eq!(rig.run(HOUR, |rig, sweep| noise(rig, sweep, &[1, 2, 3, 4, 19, 20])), [line]);
}

#[test]
fn an_uplink_that_is_idle_beside_busy_ones_is_unusual() {
    let mut rig = Rig::new();
    let half = (25e9 * INTERVAL / 8.0) as u64;
    let busy = |ports: &'static [u8]| {
        move |rig: &mut Rig, _| {
            ports.iter().for_each(|&port| rig.raise("leaf1", port, Counter::XmitBytes, half))
        }
    };
    assert_eq!(rig.run(600.0, busy(&[19, 20])), NOTHING);
    let line = "+port-unusual: spine4 port 1 <-> leaf1 port 22 is idle, while each other uplink of its switch is at 50% or more";
    assert_eq!(rig.run(600.0, busy(&[19, 20, 21])), [line]);
    assert_eq!(rig.run(60.0, busy(&[19, 20, 21, 22])), ["-port-unusual"]);
}

#[test]
fn a_link_that_flaps_between_sweeps_is_one_alert() {
    let mut rig = Rig::new();
    let news = rig.run(600.0, |rig, _| {
        rig.raise("leaf1", 1, Counter::LinkDowned, 1);
        rig.raise("n1", 1, Counter::LinkDowned, 1);
    });
    assert_eq!(
        news,
        [
            "+link-flapping: leaf1 port 1 <-> n1 mlx5_0 port 1 is flapping: it went down 3 times within an hour"
        ]
    );
    assert_eq!(rig.run(660.0, |_, _| {}), ["-link-flapping"]);
}

#[test]
fn a_fault_that_hovers_at_its_limit_is_one_alert() {
    let mut rig = Rig::new();
    let news = rig.run(3.0 * HOUR, |rig, sweep| {
        rig.raise("n1", 1, Counter::SymbolError, u64::from(sweep % 8 != 0));
        rig.raise("n5", 1, Counter::LinkDowned, u64::from(sweep % 50 == 0));
    });
    assert_eq!(of_cables(news), ["+link-flapping", "+link-errors"]);
    assert!(rig.alert_log.entries().all(|entry| entry.alert.summary.contains("within an hour")));
    assert_eq!(of_cables(rig.run(HOUR, |_, _| {})), ["-link-errors", "-link-flapping"]);
}

#[test]
fn a_restart_does_not_bring_back_an_alert_that_has_calmed_down() {
    let mut rig = Rig::new();
    rig.raise("n1", 1, Counter::SymbolError, 500);
    assert_eq!(of_cables(rig.run(900.0, |_, _| {})), ["+link-errors", "-link-errors"]);
    rig.restart();
    assert_eq!(of_cables(rig.run(60.0, |_, _| {})), NOTHING);
}

#[test]
fn time_out_of_sight_is_no_calm() {
    let mut rig = Rig::new();
    rig.raise("n5", 1, Counter::LinkDowned, 3);
    rig.raise("n6", 1, Counter::SymbolError, 500);
    assert_eq!(of_cables(rig.sweep()), ["+link-errors", "+link-flapping"]);
    let whole = rig.topology.clone();
    rig.remove(&["leaf2", "n5", "n6", "n7", "n8"]);
    assert_eq!(of_cables(rig.run(1.5 * HOUR, |_, _| {})), NOTHING);
    rig.topology = whole;
    assert_eq!(of_cables(rig.run(19.0 * INTERVAL, |_, _| {})), NOTHING);
    assert_eq!(of_cables(rig.sweep()), ["-link-errors", "-link-flapping"]);
}

#[test]
fn a_counter_that_has_filled_up_is_no_calm() {
    let mut rig = Rig::new();
    rig.is_live = true;
    rig.raise("n1", 1, Counter::RcvErrors, 1 << 20);
    rig.raise("n5", 1, Counter::LinkDowned, 1 << 20);
    rig.raise("leaf2", 1, Counter::LinkDowned, 1 << 20);
    assert_eq!(of_cables(rig.run(1.5 * HOUR, |_, _| {})), ["+link-errors", "+link-flapping"]);
    rig.counts.clear();
    assert_eq!(of_cables(rig.run(900.0, |_, _| {})), ["-link-errors", "-link-flapping"]);
}

#[test]
fn a_store_tells_which_subnets_it_has_watched() {
    let Rig { folder, store, .. } = Rig::new();
    drop(store);
    assert!(has_watched(folder.path(), "ib") && !has_watched(folder.path(), "default"));
    let empty = tempfile::tempdir().unwrap();
    assert!(!has_watched(empty.path(), "ib") && empty.path().read_dir().unwrap().next().is_none());
}

#[test]
fn a_new_switch_ends_the_old_ones_alert_and_inherits_a_host_that_is_still_off() {
    let mut rig = Rig::new();
    let of_outages = |news| of_kinds(&["switch-down", "link-down"], news);
    let (whole, old) = (serde_json::to_string(&rig.topology).unwrap(), rig.end("leaf2", 1).guid);
    let renewed: Topology =
        serde_json::from_str(&whole.replace(&old.to_string(), &fabric::Guid(7).to_string())).unwrap();
    rig.remove(&["leaf2", "n5", "n6", "n7", "n8"]);
    assert_eq!(of_outages(rig.sweep()), ["+switch-down"]);
    rig.topology = renewed.clone();
    rig.remove(&["n8"]);
    assert_eq!(of_outages(rig.sweep()), ["-switch-down"]);
    assert_eq!(rig.run(300.0, |_, _| {}), ["+link-down: leaf2 port 4 <-> n8 mlx5_0 port 1 is down"]);
    rig.topology = renewed;
    assert_eq!(rig.sweep(), ["-link-down"]);
}

#[test]
fn errors_around_failed_readings_count_once() {
    for left in [&[][..], &[Counter::XmitBytes], &[Counter::SymbolError]] {
        let mut rig = Rig::new();
        rig.failing.insert(rig.end("n1", 1), left);
        let mut news = rig.run(2.0 * INTERVAL, |rig, _| rig.raise("n1", 1, Counter::SymbolError, 40));
        rig.failing.clear();
        rig.raise("n1", 1, Counter::SymbolError, 40);
        news.extend(rig.sweep());
        assert!(news.iter().any(|line| line.contains("has had 120 symbol errors")), "{left:?}: {news:?}");
    }
}

#[test]
fn a_jam_that_wanders_is_one_alert_and_only_its_own_ports_hide_its_end() {
    for (counter, rise, rule) in
        [(Counter::XmitWait, 1 << 30, "ib-congestion"), (Counter::XmitDiscards, 9, "ib-packets-dropped")]
    {
        let mut rig = Rig::new();
        let firing = |rig: &Rig| {
            let alerts = rig.alert_log.entries().map(|entry| &entry.alert);
            Vec::from_iter(alerts.filter(|alert| alert.rule.as_deref() == Some(rule)).map(|alert| alert.id))
        };
        let jam = |rig: &mut Rig, sweep: u32| rig.raise("leaf1", 1 + (sweep % 4) as u8, counter, rise);
        rig.is_live = true;
        rig.failing.insert(rig.end("n16", 1), &[]);
        rig.run(4.0 * INTERVAL, jam);
        let first = firing(&rig);
        rig.run(8.0 * INTERVAL, jam);
        assert!(first.len() == 1 && firing(&rig) == first, "{rule}");

        rig.failing.insert(rig.end("leaf1", 4), &[]);
        rig.run(5.0 * INTERVAL, |_, _| {});
        assert_eq!(firing(&rig), first);
        rig.failing.remove(&rig.end("leaf1", 4));
        rig.run(3.0 * INTERVAL, |_, _| {});
        assert!(firing(&rig).is_empty(), "{rule}");
    }
}
