use std::collections::BTreeMap;

use fabric::{Cable, PortState};

use super::{Verdicts, View, words};
use crate::Rule;

pub static RULE: Rule = Rule {
    id: "ib-mtu-mismatch",
    summary: "A link's ends disagree on the MTU, or it has a smaller one than the rest",
    effect: "Large packets are dropped there. A port with a small MTU cannot join IPoIB's broadcast group.",
    detection: "The MTU that the subnet manager has set is compared between the ends of each active link, with what each \
                end supports, and with that of most links.",
    fix: "`beowright fabric sm --sweep` has the master set it anew. A port that supports less needs other firmware \
          settings.",
};

pub fn check(view: &View, verdicts: &mut Verdicts) {
    // iblinkinfo shows states without MTUs.
    if !view
        .topology
        .addressable_ports()
        .any(|(_, port)| port.status.is_some_and(|status| status.mtu.is_some()))
    {
        return verdicts.skip(&RULE, words::NOT_LIVE);
    }
    let active = view.topology.cables().filter(|cable| cable.state() == Some(PortState::Active));
    let known = |cable: Cable<'_>| {
        let [a, b] = cable.statuses()?;
        Some((cable.ends, [a.mtu?, b.mtu?], a.mtu_supported.zip(b.mtu_supported).map(|(a, b)| a.min(b))))
    };
    let mut agreed: BTreeMap<u16, Vec<_>> = BTreeMap::new();
    for (ends, [a, b], supported) in active.filter_map(known) {
        if a == b && supported.is_none_or(|most| a <= most) {
            agreed.entry(a).or_default().push(ends);
            continue;
        }
        let finding = RULE
            .error(format!("the ends of {} disagree on the MTU", view.cable(ends[0])))
            .on(view.hosts(ends[0]))
            .seen(format!(
                "{} sends up to {a} bytes, and {} up to {b}",
                view.label(ends[0]),
                view.label(ends[1])
            ))
            .seen(supported.map(|most| format!("both support {most}")).unwrap_or_default())
            .fix("it was set by hand, or the master was interrupted. Run `beowright fabric sm --sweep`");
        verdicts.add(finding, ends);
    }
    let Some((&usual, _)) = agreed.iter().max_by_key(|(_, cables)| cables.len()) else { return };
    for (mtu, cables) in agreed.range(..usual) {
        let first = view.cable(cables[0][0]);
        let which = if cables.len() == 1 {
            format!("{first} has")
        } else {
            format!("{} links, such as {first}, have", cables.len())
        };
        let finding = RULE
            .warning(format!("{which} an MTU of {mtu}, where most have {usual}"))
            .on(cables.iter().flat_map(|ends| view.hosts(ends[0])))
            .seen(words::lines(cables.iter().map(|ends| view.cable(ends[0]))))
            .fix("an older device, or one with more virtual lanes, supports less. Raise its MTU, or keep the partitions' `mtu` at this one");
        verdicts.add(finding, []);
    }
}
