//! Links and switches of the PCI bus.

use protocol::rdma::PciLink;

use crate::rig::{GPUS, IGNIS, NONE, Node, Rig, SMI, smi_rows};

const ADAPTER: usize = 0;
const GPU: usize = 1;
const DEGRADED: &str = "warning pcie-link-degraded ignis";

fn train(device: usize, width: u32, megatransfers: u32) -> impl Fn(&mut Node) {
    move |node| node.hardware.devices[device].link = Some(PciLink { width, megatransfers })
}

fn bridge(address: &str, which: &str, width: u32, speed: &str) -> impl Fn(&mut Node) {
    move |node| {
        node.put(&format!("sys/bus/pci/devices/{address}/{which}_link_width"), format!("{width}\n"));
        node.put(
            &format!("sys/bus/pci/devices/{address}/{which}_link_speed"),
            format!("{speed} GT/s PCIe\n"),
        );
    }
}

/// Error reporting at 0x100, and then ACS with this control word.
fn acs(address: &str, control: u8) -> impl Fn(&mut Node) {
    let mut config = [0; 4096];
    config[0x100..0x104].copy_from_slice(&[0x01, 0x00, 0x41, 0xf2]);
    config[0xf24..0xf2c].copy_from_slice(&[0x0d, 0x00, 0x01, 0x00, 0x7f, 0x00, control, 0x00]);
    move |node| node.put(&format!("sys/bus/pci/devices/{address}/config"), config)
}

#[test]
fn an_adapter_needs_its_width_and_its_speed() {
    Rig::servers()
        .with(IGNIS, train(ADAPTER, 8, 16_000))
        .finds(DEGRADED, "runs at PCIe 4.0 x8, and it and its slot allow PCIe 4.0 x16");
    let slow = Rig::servers().with(IGNIS, train(ADAPTER, 16, 8_000));
    slow.finds(DEGRADED, "reseat");

    let old_slot = slow.with(IGNIS, bridge("0000:12:00.0", "max", 16, "8.0"));
    old_slot.finds(DEGRADED, "which carries 15.8 GB/s; its port carries 25.0 GB/s");
    let enough = old_slot.with_text("HDR", "EDR").with_all(|node| node.port(0).rate = "4x EDR".parse().ok());
    assert_eq!(enough.found(), NONE);
}

#[test]
fn an_idle_gpu_may_be_slow_but_not_narrow() {
    let idle = Rig::servers().with(IGNIS, train(GPU, 16, 2_500));
    assert_eq!(idle.found(), NONE);
    let busy = idle
        .with(IGNIS, |node| node.says(SMI, &(smi_rows(&GPUS[1..]) + "00000000:14:00.0, 0, No, 98, 1, 3")));
    busy.finds(DEGRADED, "is busy at PCIe 1.0, and could do 3.0");

    let narrow = Rig::servers().with(IGNIS, train(GPU, 8, 2_500));
    narrow.finds(DEGRADED, "0000:14:00.0 runs at x8");
    assert_eq!(narrow.with(IGNIS, bridge("0000:12:01.0", "max", 8, "8.0")).found(), NONE);
    assert!(
        Rig::servers().with(IGNIS, |node| node.hardware.devices[GPU].link = None).skips("pcie-link-degraded")
    );
}

#[test]
fn a_switchs_narrow_uplink_is_one_finding_for_all_beneath_it() {
    let switch = Rig::servers().with(IGNIS, bridge("0000:11:00.0", "max", 16, "16.0"));
    assert_eq!(switch.with(IGNIS, bridge("0000:11:00.0", "current", 16, "2.5")).found(), NONE);
    switch
        .with(IGNIS, bridge("0000:11:00.0", "current", 4, "16.0"))
        .finds(DEGRADED, "the switch at 0000:11:00.0 runs at x4");
}

#[test]
fn acs_counts_only_on_the_switch_ports_between_peers() {
    let (redirecting, validating) = (0x1d, 0x01);
    Rig::servers()
        .with(IGNIS, acs("0000:12:01.0", redirecting))
        .finds("warning pci-acs-enabled ignis", "on at 0000:12:01.0");
    assert_eq!(Rig::servers().with(IGNIS, acs("0000:12:01.0", validating)).found(), NONE);
    assert_eq!(Rig::servers().with(IGNIS, acs("0000:10:01.0", redirecting)).found(), NONE);
    let unread =
        Rig::servers().with(IGNIS, |node| node.put("sys/bus/pci/devices/0000:12:01.0/config", [0; 256]));
    assert!(unread.skips("pci-acs-enabled"));
}
