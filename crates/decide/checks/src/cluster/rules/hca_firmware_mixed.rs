use std::collections::{BTreeMap, HashMap};

use protocol::rdma::version_numbers;

use crate::{
    Rule,
    cluster::{case::Case, ports},
};

pub const RULE: Rule = Rule {
    id: "hca-firmware-mixed",
    summary: "Cards of one model run different firmware",
    effect: "Links train differently, and a fault that one release has mended shows on some nodes only.",
    detection: "The running firmware is compared among all cards of one PSID, since other boards get other releases. The \
        version of most cards is right, and between equals the newest.",
    fix: "Burn one release on all of them with `hca firmware`.",
};

pub fn judge(case: &mut Case) {
    let mut boards: BTreeMap<&str, Vec<(&str, &str, &str)>> = BTreeMap::new();
    for (node, devices) in ports::equipped(case, &RULE) {
        for adapter in &devices.inventory.adapters {
            let is_card = devices.inventory.device_of(adapter).is_none_or(|device| !device.is_virtual);
            if let Some((board, firmware)) =
                adapter.board_id.as_ref().zip(adapter.firmware.as_ref()).filter(|_| is_card)
            {
                boards.entry(board).or_default().push((node.name, &adapter.name, firmware));
            }
        }
    }
    for (board, cards) in boards {
        let mut votes: HashMap<&str, usize> = HashMap::new();
        cards.iter().for_each(|(_, _, firmware)| *votes.entry(firmware).or_default() += 1);
        let winner =
            votes.into_iter().max_by_key(|&(firmware, count)| (count, version_numbers(firmware), firmware));
        let Some((usual, _)) = winner else { continue };
        let holders = nodeset::fold(cards.iter().filter(|card| card.2 == usual).map(|card| card.0));
        for (node, adapter, firmware) in cards.into_iter().filter(|card| card.2 != usual) {
            let finding = RULE
                .warning(format!("its card {board} runs firmware {firmware}, not {usual}"))
                .seen(format!("{adapter} runs {firmware}; cards of that PSID on {holders} run {usual}"))
                .fix("burn one release on all of them with `beowright hca firmware`; a card that was burnt already needs a reset");
            case.blame(node, finding, Vec::new());
        }
    }
}
