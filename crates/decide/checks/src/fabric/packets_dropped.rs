use fabric::counters::Counter;

use super::{
    Verdicts, View, congestion, device_silent, duplicate_guid, duplicate_lid, link_degraded, mtu_mismatch,
    node_missing, port_down, port_inactive, route_hole, route_loop, uplinks_uneven, view::Rise, words,
};
use crate::{Finding, Rule, Severity, Variant};

pub static RULE: Rule = Rule {
    id: "ib-packets-dropped",
    summary: "Ports are dropping packets for a reason other than their own cable",
    effect: "Senders retry, which costs time, and give up if it goes on.",
    detection: "A counter of discards, relay errors, constraint errors, damaged packets from elsewhere or dropped \
                management packets rises, and no other finding explains it. Under 100 relay errors a second \
                are a note, since ordinary multicast makes some.",
    fix: "The counter tells the cause: a jam or a dead port, a stale LID, a partition, a bad cable upstream, or too \
          many management requests.",
};

/// Over a long time, a few drops come with every reboot.
const PER_HOUR: f64 = 3600.0;
/// A switch also counts each multicast packet that has no member behind it.
const RELAY_ERRORS_PER_SECOND: f64 = 100.0;

pub fn check(view: &View, verdicts: &mut Verdicts) {
    if !view.has_rates() {
        return verdicts.skip(&RULE, words::NOT_LIVE);
    }
    let upstream = [
        &duplicate_guid::RULE,
        &duplicate_lid::RULE,
        &port_down::RULE,
        &device_silent::RULE,
        &port_inactive::RULE,
        &uplinks_uneven::RULE,
        &node_missing::RULE,
        &mtu_mismatch::RULE,
        &route_loop::RULE,
        &route_hole::RULE,
    ];
    for counter in Counter::all().filter(|counter| counter.is_error() && !counter.is_physical()) {
        let elsewhere = match counter {
            Counter::RcvRemotePhysicalErrors => verdicts.cause_among(view, &[&link_degraded::RULE]),
            Counter::XmitDiscards => {
                verdicts.cause_among(view, &upstream).or(verdicts.cause_among(view, &[&congestion::RULE]))
            }
            Counter::RcvSwitchRelayErrors => verdicts.cause_among(view, &upstream),
            _ => None,
        };
        let (mut open, mut harmless) = (Vec::new(), Vec::new());
        for (&end, change) in &view.changes {
            let Some(rise) = view.rise(change, counter, PER_HOUR) else { continue };
            let line = format!(
                "{}: {} rose by {} in {}",
                view.cable(end),
                counter.name(),
                rise.count,
                words::duration(rise.seconds)
            );
            match verdicts.cause_at([end]).or(elsewhere) {
                Some(cause) => verdicts.symptom(cause, line),
                None if is_harmless(counter, &rise) => harmless.push((end, line)),
                None => open.push((end, line)),
            }
        }
        // A note explains nothing, or it would swallow what the next counters show at its ports.
        let explained: Vec<_> = open.iter().map(|&(end, _)| end).collect();
        let (severity, ports) =
            if open.is_empty() { (Severity::Info, harmless) } else { (Severity::Warning, open) };
        let Some(&(first, _)) = ports.first() else { continue };
        let place = if ports.len() == 1 { String::new() } else { format!("{} ports, such as ", ports.len()) };
        let message = format!("{} is rising at {place}{}", counter.name(), view.cable(first));
        let lines = words::lines(ports.into_iter().map(|(_, line)| line));
        verdicts.add(
            Finding::new(RULE.id, severity, message)
                .variant(Variant::Rising(counter))
                .seen(lines)
                .fix(fix(counter)),
            explained,
        );
    }
}

fn is_harmless(counter: Counter, rise: &Rise) -> bool {
    counter == Counter::RcvSwitchRelayErrors
        && (rise.count as f64) < RELAY_ERRORS_PER_SECOND * rise.seconds.max(1.0)
}

fn fix(counter: Counter) -> &'static str {
    match counter {
        Counter::XmitDiscards => {
            "packets wait too long for the other end, or are too large for it. Look at that device, and at `beowright fabric top`"
        }
        Counter::RcvSwitchRelayErrors => {
            "someone sends to a LID that has gone, or to a multicast group without members. Look for a job that has lost a node"
        }
        Counter::RcvRemotePhysicalErrors => {
            "packets arrive marked as damaged on an earlier cable. Look upstream with `beowright fabric counters --errors`"
        }
        Counter::XmitConstraintErrors | Counter::RcvConstraintErrors => {
            "a host uses a partition that it is not in. Check partitions.conf"
        }
        _ => {
            "management requests come faster than they are served. Look for a tool that floods the fabric, or lower --window"
        }
    }
}
