use protocol::hca::is_oem_psid;

use crate::{
    Rule,
    cluster::{case::Case, ports},
};

pub const RULE: Rule = Rule {
    id: "hca-oem-firmware",
    summary: "A ConnectX card has a server vendor's firmware",
    effect: "NVIDIA's images are refused with \"PSID mismatch\". The card works, so this is a note.",
    detection: "The card's PSID starts with none of Mellanox's and NVIDIA's own prefixes. `hca firmware` compares it with an image's.",
    fix: "Use that vendor's image. Another PSID's can leave the card dead, and `hca firmware` burns one only if you name both.",
};

pub fn judge(case: &mut Case) {
    for (node, devices) in ports::equipped(case, &RULE) {
        let inventory = &devices.inventory;
        for adapter in &inventory.adapters {
            let is_connectx =
                inventory.device_of(adapter).map_or(adapter.name.starts_with("mlx"), |device| {
                    device.is_mellanox_adapter() && !device.is_virtual
                });
            let is_oem = |psid: &&String| is_connectx && is_oem_psid(psid);
            if let Some(psid) = adapter.board_id.as_ref().filter(is_oem) {
                let finding = RULE
                    .info(format!("its card has a server vendor's PSID, {psid}"))
                    .seen(format!(
                        "{} runs firmware {}",
                        adapter.name,
                        adapter.firmware.as_deref().unwrap_or("of no version")
                    ))
                    .fix("take firmware for it from that vendor, since NVIDIA's images are for other PSIDs");
                case.blame(node.name, finding, Vec::new());
            }
        }
    }
}
