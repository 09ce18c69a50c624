use fabric::counters::{Change, Counter};

use super::{Verdicts, View, words};
use crate::Rule;

pub static RULE: Rule = Rule {
    id: "ib-congestion",
    summary: "Ports spend much of their time waiting to send",
    effect: "Latency rises for every job that shares those links, since the wait spreads back from switch to switch.",
    detection: "`xmit_wait` rises by a million ticks a second, and by more than a tenth of the words sent. A tick's length \
                depends on the device.",
    fix: "Look at the receiver nearest the worst port: many may be sending to it at once, or its PCIe slot may be slow.",
};

const TICKS_PER_SECOND: f64 = 1e6;
const TICKS_PER_WORD: f64 = 0.1;

fn waiting(change: &Change) -> Option<f64> {
    let words = change.per_second(Counter::XmitBytes).unwrap_or(0.0) / 4.0;
    change
        .per_second(Counter::XmitWait)
        .filter(|&ticks| ticks >= TICKS_PER_SECOND && ticks > words * TICKS_PER_WORD)
}

pub fn check(view: &View, verdicts: &mut Verdicts) {
    if view.evidence.managers.is_none() {
        return verdicts.skip(&RULE, words::NOT_LIVE);
    }
    let mut ports: Vec<_> =
        view.changes.iter().filter_map(|(&end, change)| Some((end, waiting(change)?))).collect();
    ports.sort_by(|a, b| b.1.total_cmp(&a.1));
    let Some(&(worst, _)) = ports.first() else { return };
    let lines = ports
        .iter()
        .map(|&(end, ticks)| format!("{}: xmit_wait rises by {ticks:.0} ticks a second", view.cable(end)));
    if let Some(cause) = verdicts.cause_at([worst]) {
        return lines.for_each(|line| verdicts.symptom(cause, line));
    }
    let others = if ports.len() > 1 {
        format!(", and so are {}", words::counted(ports.len() - 1, "other port"))
    } else {
        String::new()
    };
    let receiver =
        view.far_end(worst).map_or_else(|| "the receiver".into(), |far| view.topology.unique_name(far.guid));
    let finding = RULE.warning(format!("{} is congested{others}", view.cable(worst))).seen(words::lines(lines)).fix(format!(
        "{receiver} takes data more slowly than it comes: many send to it at once, routes are unbalanced, or a host's PCIe link is slow. \
         `beowright fabric top` shows where the traffic goes"
    ));
    verdicts.add(finding, ports.iter().map(|&(end, _)| end));
}
