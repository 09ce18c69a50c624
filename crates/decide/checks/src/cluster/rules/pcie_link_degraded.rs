use protocol::{
    evidence::Details,
    rdma::{Adapter, Inventory, PciDevice, PciLink, Port},
};

use crate::{
    Finding, Rule,
    cluster::{
        case::{Case, Seen},
        gpus, ports,
    },
};

pub const RULE: Rule = Rule {
    id: "pcie-link-degraded",
    summary: "An adapter's or a GPU's PCIe link is narrower or slower than it should be",
    effect: "Every counter of the network is clean, and the node moves half the data or less.",
    detection: "The link of each GPU and each working adapter is compared with the best that both card and slot allow, and \
        so are the widths of the switches above it. A GPU slows its link when it is idle, so its speed counts only while it \
        is busy. A slot that is too small for the adapter's own port counts too.",
    fix: "Reseat the card and its riser, and check the slot's speed and bifurcation in the firmware.",
};

const RESEAT: &str =
    "reseat the card and its riser, and check the slot's speed and bifurcation in the firmware";

pub fn judge(case: &mut Case) {
    for (node, devices) in ports::equipped(case, &RULE) {
        let Some(details) = &devices.details else { continue };
        let inventory = &devices.inventory;
        let is_there = |device: &&PciDevice| !device.is_virtual && !devices.fallen.contains(&device.address);
        for (adapter, port) in ports::working(node, inventory) {
            let Some(device) = inventory.device_of(adapter).filter(is_there) else { continue };
            let lines = shortfalls(case, node, details, device);
            let finding = match lines.is_empty() {
                true => small_slot(inventory, adapter, port, device),
                false => Some(degraded(lines)),
            };
            finding.into_iter().for_each(|finding| case.blame(node.name, finding, Vec::new()));
        }
        for card in
            gpus::cards(inventory).into_iter().filter(is_there).filter(|_| gpus::wanted(node).is_some())
        {
            let mut lines = shortfalls(case, node, details, card);
            let state =
                details.gpus.iter().flat_map(|report| &report.gpus).find(|gpu| gpu.pci == card.address);
            let slow = state
                .filter(|gpu| gpu.is_busy)
                .and_then(|gpu| gpu.generations)
                .filter(|(now, best)| now < best);
            lines.extend(slow.map(|(now, best)| {
                format!("{} is busy at PCIe {now}.0, and could do {best}.0", card.address)
            }));
            if !lines.is_empty() {
                case.blame(node.name, degraded(lines), Vec::new());
            }
        }
    }
}

fn degraded(lines: Vec<String>) -> Finding {
    lines.into_iter().fold(RULE.warning("a PCIe link has trained low"), Finding::seen).fix(RESEAT)
}

/// Of the device's own link, and of those between the switches above it.
fn shortfalls(case: &mut Case, node: Seen, details: &Details, device: &PciDevice) -> Vec<String> {
    let bridge = |address: &String| details.bridges.get(address);
    let best = |own: PciLink, above: Option<&String>| {
        let other = above.and_then(|address| bridge(address)?.max_link).unwrap_or(own);
        PciLink {
            width: own.width.min(other.width),
            megatransfers: own.megatransfers.min(other.megatransfers),
        }
    };
    let mut lines = Vec::new();
    match device.link.zip(device.max_link) {
        None => case.skip(&RULE, node.name, "the kernel does not show the PCIe link of a card"),
        Some((link, max)) => {
            let best = best(max, device.upstream.last());
            if device.is_gpu() && link.width < best.width {
                lines.push(format!(
                    "{} runs at x{}, and it and its slot allow x{}",
                    device.address, link.width, best.width
                ));
            } else if !device.is_gpu() && link.bytes_per_second() < best.bytes_per_second() {
                lines.push(format!("{} runs at {link}, and it and its slot allow {best}", device.address));
            }
        }
    }
    // After the host bridge, each port that faces down is followed by one that faces up.
    for [above, below] in device.upstream.get(1..).unwrap_or_default().as_chunks().0 {
        if let Some((link, max)) = bridge(below).and_then(|bridge| bridge.link.zip(bridge.max_link)) {
            let width = best(max, Some(above)).width;
            lines
                .extend((link.width < width).then(|| {
                    format!("the switch at {below} runs at x{}, and could do x{width}", link.width)
                }));
        }
    }
    lines
}

fn small_slot(inventory: &Inventory, adapter: &Adapter, port: &Port, device: &PciDevice) -> Option<Finding> {
    let (link, max) = device.link.zip(device.max_link)?;
    let needs = port
        .rate
        .map(|rate| rate.bytes_per_second())
        .or(port.megabits.map(|megabits| megabits.saturating_mul(125_000)))?;
    // A Socket Direct card takes half of its lanes from each of two slots.
    let is_split = inventory.adapters.iter().any(|other| {
        other.system_guid.is_some()
            && other.system_guid == adapter.system_guid
            && inventory
                .device_of(other)
                .is_some_and(|other| !other.is_virtual && other.slot() != device.slot())
    });
    let gigabytes = |bytes: u64| format!("{:.1} GB/s", bytes as f64 / 1e9);
    (link.bytes_per_second() < needs.min(max.bytes_per_second()) && !is_split).then(|| {
        RULE.warning("an adapter's slot is too small for its port")
            .seen(format!(
                "{} gets {link}, which carries {}; its port carries {}",
                device.address,
                gigabytes(link.bytes_per_second()),
                gigabytes(needs)
            ))
            .fix(format!("move the card to a slot of {max}"))
    })
}
