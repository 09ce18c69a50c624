use std::collections::HashMap;

use fabric::{Cable, Kind, Rate, Width, counters::Counter};
use spec::Cluster;

use super::{SlowLink, Verdicts, View, words};
use crate::Rule;

pub static RULE: Rule = Rule {
    id: "ib-link-degraded",
    summary: "A link is narrower or slower than it should be, or its errors are rising",
    effect: "Every job with a route over that cable runs at its pace. Errors cause retries and timeouts.",
    detection: "The active width and speed are compared with the cluster file's `link`, with what both ends allow, and \
                with the other cables between the same models. Physical error counters are read twice; with \
                `--against`, they are also compared with the snapshot's. `check` and the health check also read \
                each node's own rate; on a declared port, one below `link` is an error.",
    fix: "Reseat the cable at both ends, and clean it if it is optical. Then replace it, and then try another port.",
};

/// The specification allows a bit error rate of 1e-12, which is this many symbol errors.
const SYMBOL_ERRORS_PER_HOUR: f64 = 120.0;
/// A reboot counts as a lost link, and so makes no finding hours later.
const OTHER_ERRORS_PER_HOUR: f64 = 2.0;

type Models = [(Kind, u16); 2];

pub(super) fn check(view: &View, verdicts: &mut Verdicts) {
    if !view.has_rates() {
        verdicts.skip(&RULE, "widths and speeds were checked, but rising errors need a live fabric");
    }
    let (declared, usual) = (view.cluster.map(declared_links).unwrap_or_default(), usual_rates(view));
    for cable in view.topology.cables() {
        let end = cable.ends[0];
        let wanted = wanted_rate(view, &cable, &declared, &usual).zip(cable.rate());
        let errors = rising_errors(view, &cable);
        let slowness = wanted.as_ref().map(|((wanted, _), rate)| format!("runs at {rate}, not {wanted}"));
        if let Some((((wanted, reason), rate), slowness)) = wanted.clone().zip(slowness.clone()) {
            let fix = fix_for_rate(view, &cable, rate, wanted);
            let hosts = view.hosts(end).map(str::to_owned).collect();
            verdicts.slow_links.push(SlowLink { end, hosts, slowness, reason, fix });
        }
        let what = match (slowness, errors.is_empty()) {
            (None, true) => continue,
            (None, false) => "has rising errors".to_owned(),
            (Some(slowness), true) => slowness,
            (Some(slowness), false) => format!("{slowness}, and has rising errors"),
        };
        let message = format!("{} {what}", view.cable(end));
        if let Some(cause) = verdicts.cause_at(cable.ends) {
            verdicts.symptom(cause, message);
            continue;
        }
        let finding = if errors.is_empty() { RULE.warning(message) } else { RULE.error(message) };
        let fix = match &wanted {
            Some(((wanted, _), rate)) => fix_for_rate(view, &cable, *rate, *wanted),
            None => {
                format!("a connector is loose or dirty, or the cable is bent or failing. {}", words::RESEAT)
            }
        };
        let reason = wanted.map(|((_, reason), _)| reason).unwrap_or_default();
        verdicts.add(finding.on(view.hosts(end)).seen(reason).seen(errors.join("\n")).fix(fix), cable.ends);
    }
}

fn rising_errors(view: &View, cable: &Cable) -> Vec<String> {
    let changes = cable.ends.iter().filter_map(|end| view.changes.get(end));
    let of_port = |change| {
        let change: &fabric::counters::Change = change;
        Counter::all().filter(|counter| counter.is_physical()).filter_map(move |counter| {
            let floor =
                if counter == Counter::SymbolError { SYMBOL_ERRORS_PER_HOUR } else { OTHER_ERRORS_PER_HOUR };
            // A reboot or a reseated cable since the snapshot takes the link down once.
            let is_once =
                |count| counter == Counter::LinkDowned && count <= 1 && change.rise.get(counter) <= Some(0);
            let rise = view.rise(change, counter, floor).filter(|rise| !is_once(rise.count))?;
            let (port, total) = (view.label(change.now.end), change.now.counters.get(counter)?);
            Some(format!(
                "{port}: {} rose by {} in {}, to {total}",
                counter.name(),
                rise.count,
                words::duration(rise.seconds)
            ))
        })
    };
    changes.copied().flat_map(of_port).collect()
}

/// By host name, in lower case.
pub(super) fn declared_links(cluster: &Cluster) -> HashMap<String, Rate> {
    cluster
        .nodes
        .iter()
        .filter_map(|node| Some((node.name.as_str().to_lowercase(), cluster.link_of(node)?)))
        .collect()
}

fn models(view: &View, cable: &Cable) -> Option<Models> {
    let [a, b] = cable.ends.map(|end| view.topology.node(end.guid).map(|node| (node.kind, node.device_id)));
    Some([a?.min(b?), a?.max(b?)])
}

/// The rate of three in four of the cables between two models, and how many those are.
fn usual_rates(view: &View) -> HashMap<Models, (Rate, usize)> {
    let (mut tally, mut totals) = (HashMap::<_, usize>::new(), HashMap::<_, usize>::new());
    for (models, rate) in view.topology.cables().filter_map(|cable| models(view, &cable).zip(cable.rate())) {
        *tally.entry((models, rate)).or_default() += 1;
        *totals.entry(models).or_default() += 1;
    }
    let usual = tally.into_iter().filter(|((models, _), count)| count * 4 >= totals[models] * 3);
    usual.map(|((models, rate), count)| (models, (rate, count))).collect()
}

/// The rate that the cable falls short of, and what says so.
fn wanted_rate(
    view: &View,
    cable: &Cable,
    declared: &HashMap<String, Rate>,
    usual: &HashMap<Models, (Rate, usize)>,
) -> Option<(Rate, String)> {
    let (rate, nodes) = (cable.rate()?, cable.ends.map(|end| view.topology.node(end.guid)));
    let nodes = [nodes[0]?, nodes[1]?];
    if nodes.iter().any(|node| node.kind == Kind::Host && !node.is_in_a_machine()) {
        return None;
    }
    let own = view.hosts(cable.ends[0]).filter_map(|host| declared.get(&host.to_lowercase()).copied());
    let declared = own.min_by_key(|rate| rate.bytes_per_second()).or_else(|| {
        let infiniband = &view.cluster?.infiniband;
        if nodes.iter().all(|node| node.is_switch()) { infiniband.switch_link } else { infiniband.link }
    });
    let allowed = cable.shortfall().map(|potential| (potential, format!("its ends allow {potential}")));
    match declared {
        Some(declared) if rate.is_slower_than(declared) => {
            return Some((declared, format!("the cluster file says {declared}")));
        }
        Some(declared) => return allowed.filter(|_| rate != declared),
        None if allowed.is_some() => return allowed,
        None => {}
    }
    let supports = |wanted: Rate| {
        let ends = cable.statuses().into_iter().flatten();
        ends.into_iter().all(|end| {
            end.widths_supported.contains(wanted.width) && end.speeds_supported.contains(wanted.speed)
        })
    };
    let is_split = |usual: Rate| rate == Rate { width: Width::X2, ..usual };
    let like = usual
        .get(&models(view, cable)?)
        .filter(|(usual, _)| rate.is_slower_than(*usual) && !is_split(*usual) && supports(*usual));
    let like = like
        .map(|(usual, count)| (*usual, format!("{count} other cables between these models run at {usual}")));
    let wide = Rate { width: Width::X4, ..rate };
    like.or_else(|| {
        (rate.width == Width::X1 && supports(wide))
            .then(|| (wide, "a link falls back to 1x when a lane fails".to_owned()))
    })
}

fn fix_for_rate(view: &View, cable: &Cable, rate: Rate, wanted: Rate) -> String {
    let is_narrow = rate.width < wanted.width;
    for (end, status) in cable.ends.into_iter().zip(cable.statuses().into_iter().flatten()) {
        let (supported, enabled, setting) = match is_narrow {
            true => (
                status.widths_supported.contains(wanted.width),
                status.widths_enabled.contains(wanted.width),
                format!("width {}", wanted.width),
            ),
            false => (
                status.speeds_supported.contains(wanted.speed),
                status.speeds_enabled.contains(wanted.speed),
                format!("speed {}", wanted.speed),
            ),
        };
        let port = view.label(end);
        if !supported {
            return format!(
                "{port} does not support that, by itself or with this cable. Check the cable's grade, or correct `link` in the cluster file"
            );
        }
        if !enabled {
            return format!(
                "{port} is set to less. Run `beowright fabric port {} {} {setting}`, and then `reset` on it. If it stays so, reseat or replace the cable",
                end.guid, end.port
            );
        }
    }
    let cause = if is_narrow {
        "a lane has failed, from a loose connector or a broken wire or fibre"
    } else {
        "the cable is of too low a grade, too long, or failing"
    };
    format!("{cause}. {}", words::RESEAT)
}
