use std::collections::BTreeMap;

use super::{Verdicts, View, duplicate_guid, shortfall::Shortfall, words};
use crate::Rule;

pub static RULE: Rule = Rule {
    id: "ib-uplinks-uneven",
    summary: "A switch has fewer uplinks than its like",
    effect: "Its hosts share fewer cables, so jobs that span it are slower. OpenSM's fat-tree routing may give up on the \
             whole fabric and fall back to a plainer one.",
    detection: "Switches of the same level and size are compared. The cabling of the others shows where the missing cable \
                belongs. A leaf with few hosts and few uplinks is taken to be so by design.",
    fix: "Reseat or replace the cable. If the switch above is missing for several at once, check its power.",
};

pub fn check(view: &View, verdicts: &mut Verdicts) {
    if verdicts.has_any_of(&[&duplicate_guid::RULE]) {
        return verdicts.skip(&RULE, "a duplicate GUID confuses the cabling");
    }
    // Switches that reach the same ones above, where no other has a cable more, have lost the same switch.
    let mut groups: BTreeMap<_, Vec<&Shortfall>> = BTreeMap::new();
    for shortfall in &view.shortfalls {
        match verdicts.cause_at(shortfall.ends()) {
            Some(cause) => verdicts.symptom(cause, describe(view, shortfall)),
            None if shortfall.far.is_empty() => {
                groups.entry(Err(&shortfall.above)).or_default().push(shortfall)
            }
            None => groups.entry(Ok(shortfall.switch)).or_default().push(shortfall),
        }
    }
    for group in groups.into_values() {
        let (message, fix) = match group[..] {
            [only] => {
                let place = match (only.cable(), &only.near[..]) {
                    (Some([near, _]), _) | (None, &[near]) => format!("; no link at {}", view.cable(near)),
                    _ => String::new(),
                };
                (describe(view, only) + &place, format!("a cable is out or has failed. {}", words::RESEAT))
            }
            _ => (
                format!(
                    "{} switches lack uplinks to the same place; {}",
                    group.len(),
                    describe(view, group[0])
                ),
                "a switch above them is probably off. Follow one of these cables, and check its power"
                    .to_owned(),
            ),
        };
        let near = group
            .iter()
            .flat_map(|shortfall| &shortfall.near)
            .map(|&end| format!("{} has no link", view.label(end)));
        let far = group
            .iter()
            .flat_map(|shortfall| &shortfall.far)
            .map(|&end| format!("{} is free, and may be the other end", view.label(end)));
        let finding = RULE.warning(message).seen(words::lines(near.chain(far))).fix(fix);
        // A dead spine leaves loose ports on the cores above it too.
        let top = view.tiers.level(group[0].switch) + 2;
        let above = view
            .loose_ports()
            .filter(|&end| group.len() > 1 && view.tiers.level(end.guid) == top && view.was_up(end));
        verdicts.add(finding, group.iter().flat_map(|shortfall| shortfall.ends()).chain(above));
    }
}

fn describe(view: &View, shortfall: &Shortfall) -> String {
    let Shortfall { switch, has, usual, .. } = *shortfall;
    format!(
        "{} has {}, where its like have {usual}",
        view.topology.unique_name(switch),
        words::counted(has, "uplink")
    )
}
