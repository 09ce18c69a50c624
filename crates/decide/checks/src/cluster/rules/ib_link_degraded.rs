use std::collections::HashMap;

use protocol::{
    Rate, Width,
    rdma::{Adapter, Port},
};

pub use crate::fabric::link_degraded::RULE;
use crate::{
    Finding,
    cluster::{case::Case, ports},
    fabric::words::RESEAT,
};

/// Ports of one name on cards of one model should run alike.
type Kind<'a> = (&'a str, u8, Option<&'a str>);

fn kind<'a>(adapter: &'a Adapter, port: &Port) -> Kind<'a> {
    (&adapter.name, port.number, adapter.board_id.as_deref())
}

pub fn judge(case: &mut Case) {
    let nodes = ports::equipped(case, &RULE);
    let usual = usual_rates(nodes.iter().flat_map(|(_, devices)| ports::infiniband(&devices.inventory)));
    for (node, devices) in nodes {
        let rdma = &node.expected.rdma;
        let needed = ports::needed(node, &devices.inventory);
        for (adapter, port) in ports::infiniband(&devices.inventory) {
            let is_needed = needed.iter().any(|needed| std::ptr::eq(needed.port, port));
            // Without `rdma_ports`, jobs use whatever has a link.
            let is_used = rdma.ports.is_empty() && !rdma.is_absent && node.inventory().is_some();
            let Some(rate) = port.rate.filter(|_| is_needed || is_used) else { continue };
            let declared = rdma.link.filter(|_| is_needed);
            let like = usual.get(&kind(adapter, port)).filter(|usual| rate.is_slower_than(**usual));
            let (wanted, why) = match (declared, like) {
                (Some(wanted), _) if rate.is_slower_than(wanted) => {
                    (wanted, format!("the cluster file says {wanted}"))
                }
                (Some(_), _) => continue,
                (None, Some(&wanted)) => (wanted, format!("that port runs at {wanted} on most nodes")),
                (None, None) if rate.width == Width::X1 => (
                    Rate { width: Width::X4, ..rate },
                    "a link falls back to 1x when a lane fails".to_owned(),
                ),
                (None, None) => continue,
            };
            let message = format!("its port {} runs at {rate}, not {wanted}", adapter.name_of(port));
            let finding = if declared.is_some() { RULE.error(message) } else { RULE.warning(message) };
            let is_it =
                |other: &Finding| other.rule == RULE.id && other.nodes.iter().any(|name| name == node.name);
            if !case.defer_to_sweep(node.name, &finding, &[], is_it) {
                case.blame(
                    node.name,
                    finding
                        .seen(why)
                        .fix(format!("a lane has failed, or the cable is of too low a grade. {RESEAT}")),
                    Vec::new(),
                );
            }
        }
    }
}

/// The rate of more than half of each kind.
fn usual_rates<'a>(all: impl Iterator<Item = (&'a Adapter, &'a Port)>) -> HashMap<Kind<'a>, Rate> {
    let (mut tally, mut totals) = (HashMap::<_, usize>::new(), HashMap::<_, usize>::new());
    for (kind, rate) in all.filter_map(|(adapter, port)| Some((kind(adapter, port), port.rate?))) {
        *tally.entry((kind, rate)).or_default() += 1;
        *totals.entry(kind).or_default() += 1;
    }
    tally.into_iter().filter(|((kind, _), count)| count * 2 > totals[kind]).map(|(pair, _)| pair).collect()
}
