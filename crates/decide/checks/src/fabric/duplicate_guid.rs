use std::collections::{BTreeMap, HashMap};

use fabric::{End, GapKind, Guid};

use super::{Verdicts, View, words};
use crate::Rule;

pub static RULE: Rule = Rule {
    id: "ib-duplicate-guid",
    summary: "Two devices or ports have the same GUID",
    effect: "The subnet manager takes them for one, or stops. One of them stays unreachable.",
    detection: "Discovery meets the same port of the same GUID at the ends of two cables, twice in a row; or two ports \
                report the same port GUID.",
    fix: "The usual cause is a firmware image that was copied from another card. Give one of the two the GUID on its \
          label, with `mstflint --guid GUID sg`.",
};

const FIX: &str = "firmware was probably cloned from one to the other. Unplug one, and give it the GUID on its label \
                   with `mstflint -d DEVICE --guid GUID sg`";

pub fn check(view: &View, verdicts: &mut Verdicts) {
    let topology = view.topology;
    let mut clashes: BTreeMap<Guid, Vec<(End, End)>> = BTreeMap::new();
    for gap in &topology.gaps {
        if let GapKind::Duplicate(twin) = gap.kind {
            clashes.entry(twin.guid).or_default().push((gap.at, twin));
        }
    }
    for (guid, clashes) in clashes {
        let place = |&(at, twin): &(End, End)| {
            let other = topology
                .peer(twin)
                .map_or_else(|| "elsewhere".to_owned(), |peer| format!("at {}", topology.label(peer)));
            format!("its port {} is at {}, and also {other}", twin.port, topology.label(at))
        };
        let finding =
            RULE.error(format!("two devices have the GUID {guid}; one of them is {}", topology.name(guid)));
        let finding = finding
            .on(view.node(guid).and_then(|node| node.host_name()))
            .seen(words::lines(clashes.iter().map(place)));
        let own_ports =
            view.node(guid).into_iter().flat_map(|node| node.cabled()).flat_map(|(near, far)| [near, far]);
        verdicts.add(finding.fix(FIX), clashes.iter().map(|&(at, _)| at).chain(own_ports));
    }

    let mut owners = HashMap::new();
    for (end, guid) in topology.addressable_ports().filter_map(|(end, port)| Some((end, port.guid?))) {
        if let Some(first) = owners.insert(guid, end) {
            let finding = RULE.error(format!(
                "{} and {} have the same port GUID, {guid}",
                view.label(first),
                view.label(end)
            ));
            let finding = finding
                .on(view.hosts(first).chain(view.hosts(end)))
                .seen(view.cable(first))
                .seen(view.cable(end));
            verdicts.add(finding.fix(FIX), view.ends(first).chain(view.ends(end)));
        }
    }
}
