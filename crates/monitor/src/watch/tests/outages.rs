//! Switches that die and return at awkward moments, and losses that are accepted.

use fabric::{Physical, PortState, Status};

use super::*;
use crate::watch::steady::{self, Stages};

impl Rig {
    fn cables_of(&self, switch: &str) -> Vec<End> {
        self.topology.node(self.end(switch, 1).guid).unwrap().cabled().map(|(near, _)| near).collect()
    }

    fn accept_all(&mut self) {
        let alerts =
            self.alert_log.entries().map(|entry| entry.alert.clone()).filter(|alert| alert.acceptable);
        for alert in alerts.collect::<Vec<_>>() {
            self.alert_log.mark_accepted(&alert, self.now);
        }
    }
}

/// As a walk finds it that has passed the cable before it went down.
fn darken(topology: &mut Topology, end: End) {
    let (widths, speeds) = (FromIterator::from_iter([]), FromIterator::from_iter([]));
    topology.port_mut(end).unwrap().status = Some(Status {
        state: PortState::Down,
        physical: Physical::Polling,
        widths_supported: widths,
        widths_enabled: widths,
        speeds_supported: speeds,
        speeds_enabled: speeds,
        mtu: None,
        mtu_supported: None,
        manager_lid: None,
        runs_manager: false,
    });
}

/// What a walk finds with these cables out.
fn unplugged(whole: &Topology, ends: &[End]) -> Topology {
    let mut topology = whole.clone();
    for end in ends.iter().flat_map(|&end| [end, whole.peer(end).unwrap()]) {
        darken(&mut topology, end);
        topology.port_mut(end).unwrap().peer = None;
    }
    let (mut found, mut pending) = (HashSet::new(), vec![whole.find("n1").unwrap().0.guid]);
    while let Some(guid) = pending.pop() {
        let cables = topology.node(guid).unwrap().cabled();
        pending.extend(cables.map(|(_, far)| far.guid).filter(|&far| found.insert(far)));
    }
    topology.nodes().iter().filter(|node| found.contains(&node.guid)).cloned().collect()
}

fn kinds(news: Vec<String>) -> Vec<String> {
    news.iter().filter_map(|line| line.split(':').next()).map(str::to_owned).collect()
}

/// A switch dies during the stage of this number, which then sees a part of that.
struct Dying {
    whole: Topology,
    cables: Vec<End>,
    stages_left: i32,
}

impl Stages for Dying {
    fn walk(&mut self) -> Result<Topology, fabric::Error> {
        self.stages_left -= 1;
        let mut topology = self.whole.clone();
        match self.stages_left {
            0.. => {}
            -1 => {
                self.cables[1..].iter().for_each(|&end| darken(&mut topology, self.whole.peer(end).unwrap()))
            }
            _ => topology = unplugged(&self.whole, &self.cables),
        }
        Ok(topology)
    }

    fn read(&mut self, topology: &Topology) -> Result<(Vec<Manager>, Sweep), fabric::Error> {
        self.stages_left -= 1;
        let has_failed = |end| self.stages_left < 0 && end == self.cables[0];
        let failure = |end| has_failed(end).then_some(fabric::Failure::NoAnswer);
        let reading = |end| Reading { end, time: 0.0, counters: Counters::default(), failure: failure(end) };
        Ok((Vec::new(), Sweep { readings: counters::all_ports(topology).into_iter().map(reading).collect() }))
    }
}

#[test]
fn a_sweep_shows_one_moment_at_whichever_stage_a_switch_dies() {
    let rig = Rig::new();
    let (whole, cables) = (rig.topology.clone(), rig.cables_of("spine3"));
    for (last, stages) in [(Some(&whole), 2), (None, 3)] {
        for stages_left in 0..=stages {
            let mut fabric = Dying { whole: whole.clone(), cables: cables.clone(), stages_left };
            let (seen, _, counters) = steady::sweep(&mut fabric, last, &Sweep::default()).unwrap();
            let wanted = if stages_left < stages { unplugged(&whole, &cables) } else { whole.clone() };
            assert!(seen == wanted && counters.failures().count() == 0, "after {stages_left} stages");
        }
    }
}

#[test]
fn a_switch_is_one_alert_however_much_of_its_death_a_sweep_sees() {
    for (is_torn, seen_down) in (1..=4).map(|count| (true, count)).chain([(false, 2), (false, 3)]) {
        let mut rig = Rig::new();
        let (whole, cables) = (rig.topology.clone(), rig.cables_of("spine3"));
        if is_torn {
            cables[..seen_down].iter().for_each(|&end| darken(&mut rig.topology, end));
        } else {
            rig.topology = unplugged(&whole, &cables[..seen_down]);
        }
        let mut news = rig.sweep();
        rig.topology = unplugged(&whole, &cables);
        news.extend(rig.run(300.0, |_, _| {}));
        rig.restart();
        news.extend(rig.run(300.0, |_, _| {}));
        assert_eq!(kinds(news), ["+switch-down"], "{is_torn} {seen_down}");
    }
}

#[test]
fn cables_that_went_just_before_their_switch_end_in_its_alert_but_an_older_loss_stays() {
    for (seconds, folded) in [(60.0, 3), (HOUR, 0)] {
        let mut rig = Rig::new();
        let (whole, cables) = (rig.topology.clone(), rig.cables_of("spine3"));
        rig.topology = unplugged(&whole, &cables[..3]);
        assert_eq!(kinds(rig.run(seconds, |_, _| {})), ["+link-down"; 3]);
        rig.topology = unplugged(&whole, &cables);
        assert_eq!(kinds(rig.sweep()), [vec!["+switch-down"], vec!["-link-down"; folded]].concat());
    }
}

#[test]
fn a_switch_that_restarts_between_two_sweeps_is_one_alert_and_its_cables_have_none() {
    let mut rig = Rig::new();
    for _ in 0..4 {
        for leaf in ["leaf1", "leaf2", "leaf3", "leaf4"] {
            rig.raise(leaf, 21, Counter::LinkDowned, 1);
            rig.raise(leaf, 21, Counter::SymbolError, 500);
        }
        assert_eq!(
            rig.run(90.0, |_, _| {}),
            ["+switch-down: the switch spine3 has lost all its links at once", "-switch-down"]
        );
    }
}

#[test]
fn ports_that_come_back_one_by_one_are_no_alerts_unless_one_stays_away() {
    for stays_away in [0, 1] {
        let mut rig = Rig::new();
        let (whole, cables) = (rig.topology.clone(), rig.cables_of("leaf2"));
        rig.topology = unplugged(&whole, &cables);
        let mut news = rig.sweep();
        for down in (stays_away..cables.len()).rev() {
            rig.topology = unplugged(&whole, &cables[..down]);
            rig.restart();
            news.extend(rig.run(4.0 * INTERVAL, |_, _| {}));
            assert_eq!(news.len(), if down > 4 { 1 } else { 2 }, "{down} are down: {news:?}");
        }
        news.extend(rig.run(600.0, |_, _| {}));
        assert_eq!(kinds(news), ["+switch-down", "-switch-down", "+link-down"][..2 + stays_away]);
    }
}

#[test]
fn an_accepted_loss_is_normal_for_every_rule_until_the_cable_is_back() {
    let hosts: String =
        (1..=16).map(|n| format!("[[nodes]]\nnames = 'n{n}'\naddresses.lan = '10.0.0.{n}'\n")).collect();
    let file = format!("name = 'c'\nnetworks.lan.subnet = '10.0.0.0/24'\n{hosts}");
    let file = file.replacen("'n1'\n", "'n1'\nroles = ['controller']\n", 1);
    for (name, port) in [("leaf2", 19), ("n7", 1)] {
        let mut rig = Rig::new();
        rig.cluster = Some(Arc::new(spec::Source::new("c.toml", &file).parse().unwrap()));
        let (whole, end) = (rig.topology.clone(), rig.end(name, port));
        for _ in 0..2 {
            rig.topology = unplugged(&whole, &[end]);
            assert_eq!(kinds(rig.sweep()), ["+link-down"]);
            rig.accept_all();
            rig.restart();
            assert_eq!(rig.run(300.0, |_, _| {}), ["-link-down"]);
            rig.restart();
            assert_eq!(rig.run(300.0, |_, _| {}), NOTHING);
            rig.topology = whole.clone();
            rig.run(HOUR + 60.0, |_, _| {});
        }
    }
}

#[test]
fn accepting_a_cable_forgets_nothing_that_is_only_out_of_sight() {
    let mut rig = Rig::new();
    let (whole, cables) = (rig.topology.clone(), rig.cables_of("leaf2"));
    rig.topology = unplugged(&whole, &cables[..1]);
    rig.sweep();
    rig.accept_all();
    rig.topology = unplugged(&whole, &cables);
    assert_eq!(rig.sweep(), ["+switch-down: the switch leaf2 is down; 3 hosts cut off", "-link-down"]);
}
