use std::collections::HashMap;

use protocol::evidence::Decoded;

use crate::{
    Rule,
    cluster::{
        case::{Case, Effect},
        words::duration,
    },
};

pub const RULE: Rule = Rule {
    id: "clock-skew",
    summary: "A node's clock differs from the others'",
    effect: "Past the life of a munge credential, 300 seconds, Slurm logs \"Expired credential\" or \
        \"Rewound credential\" and the node drops out. Long before that, `make` and log files go \
        wrong.",
    detection: "All clocks are read at once and compared with their median, allowing for the round trip. \
        Over 2 seconds is a warning. It is an error when munge refuses a credential for its \
        time.",
    fix: "Run chrony against one source, and step the clock with `chronyc makestep`.",
};

const TOLERATED_SECONDS: f64 = 2.0;
const CREDENTIAL_SECONDS: f64 = 300.0;

pub fn judge(case: &mut Case) {
    let records = case.evidence.nodes.iter().filter(|record| record.found.is_ok());
    let mut clocks: Vec<_> = records.filter_map(|record| Some((&record.expected, record.clock?))).collect();
    clocks.sort_by(|a, b| a.1.ahead.total_cmp(&b.1.ahead));
    // Of two in the middle, the one nearer to this machine's clock has one more witness.
    let middle = clocks.iter().skip(clocks.len().saturating_sub(1) / 2).take(2 - clocks.len() % 2);
    let Some(&(reference, usual)) = middle.min_by(|a, b| a.1.ahead.abs().total_cmp(&b.1.ahead.abs())) else {
        return;
    };
    let refusals = refusals(case);
    for (node, clock) in clocks {
        let (ahead, margin) = (clock.ahead - usual.ahead, clock.margin + usual.margin);
        if ahead.abs() <= TOLERATED_SECONDS + margin {
            continue;
        }
        let refusal = refusals.get(node.name.as_str());
        let is_refused = refusal.is_some() || ahead.abs() >= CREDENTIAL_SECONDS;
        let side = if ahead > 0.0 { "ahead of" } else { "behind" };
        let message = format!("its clock is {} {side} the others'", duration(ahead.round() as i64));
        let finding = if is_refused { RULE.error(message) } else { RULE.warning(message) }
            .seen(format!("{ahead:+.1} s against {}, give or take {margin:.1} s", reference.name))
            .seen(refusal.map_or("", String::as_str))
            .fix("run `chronyc makestep` there; if chrony does not run, `beowright apply` sets it up");
        let mut effects = ["chrony", "timesyncd", "ntp"].map(Effect::mention).to_vec();
        if is_refused {
            effects.extend([
                Effect::Contact,
                Effect::mention("credential"),
                Effect::mention("authentication"),
            ]);
        }
        case.blame(node.name.as_str(), finding, effects);
    }
}

/// For each node, one credential that munge refused between it and another.
fn refusals<'a>(case: &Case<'a>) -> HashMap<&'a str, String> {
    let mut found = HashMap::new();
    for node in &case.nodes {
        for peer in node.peers() {
            if let Some(Decoded::WrongTime(words)) = &peer.credential {
                let line = format!("a credential from {} gives \"{words}\" on {}", peer.name, node.name);
                found.extend([node.name, peer.name.as_str()].map(|end| (end, line.clone())));
            }
        }
    }
    found
}
