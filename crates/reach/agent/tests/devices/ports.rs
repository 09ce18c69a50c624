//! Drivers, modes, links and firmware.

use checks::{Finding, Severity, cluster::health::may_pass};
use fixtures::{desktop, roce, unplug};
use protocol::rdma::{IpoibMode, RoceVersion};

use crate::rig::{AURA, IGNIS, IPOIB, NONE, Node, RYMPHA, Rig};

fn train(adapter: usize, rate: &str) -> impl Fn(&mut Node) {
    move |node| node.port(adapter).rate = rate.parse().ok()
}

fn as_ethernet(adapter: usize) -> impl Fn(&mut Node) {
    move |node| *node.port(adapter) = roce(1, &format!("enp{adapter}"), [10, 9, 0, 1].into(), RoceVersion::V2)
}

pub fn of_the_sweep(rule: &str, nodes: &[&str]) -> Finding {
    Finding::new(rule, Severity::Warning, "as the sweep says")
        .on(nodes)
        .seen("at leaf1 port 3")
        .fix("mend it")
}

#[test]
fn each_part_of_the_driver_is_named_and_explains_the_lost_address() {
    let fault = "error rdma-driver-not-loaded ignis";
    let unloaded = Rig::servers().with(IGNIS, |node| node.hardware.adapters.clear());
    unloaded.finds(fault, "modprobe mlx5_ib");
    unloaded.finds(fault, "it should have 10.10.0.3");
    assert_eq!(unloaded.health(), [fault]);
    Rig::of(IPOIB, desktop)
        .with_text("HDR", "FDR")
        .with_all(|node| node.hardware.adapters.clear())
        .finds("error rdma-driver-not-loaded aura,rympha,ignis", "modprobe mlx4_ib");
    let no_ipoib = |node: &mut Node| (0..2).for_each(|adapter| node.port(adapter).interfaces.clear());
    Rig::servers().with(IGNIS, no_ipoib).finds(fault, "modprobe ib_ipoib");
    Rig::servers()
        .with(IGNIS, |node| drop(node.files.remove("dev/infiniband/uverbs0")))
        .finds(fault, "modprobe ib_uverbs");
    // A spare card needs no driver.
    assert_eq!(Rig::servers().with(IGNIS, |node| drop(node.hardware.adapters.pop())).health(), NONE);
}

#[test]
fn devices_that_cannot_be_read_are_not_healthy() {
    let rig = Rig::servers()
        .with(IGNIS, |node| node.edit = |found| found.devices = Some(Err("no answer within 5 s".into())));
    assert_eq!(rig.health(), ["error rdma-driver-not-loaded ignis"]);
    assert!(rig.skips("ib-port-down") && rig.skips("gpu-error"));
    assert_eq!(rig.undeclared().health(), ["error gpu-missing ignis"]);
    assert!(may_pass(&rig.health_report()) && may_pass(&rig.undeclared().health_report()));
}

#[test]
fn a_card_that_is_gone_is_no_fault_of_the_driver() {
    let gone = Rig::servers().with(IGNIS, |node| {
        node.hardware.adapters.clear();
        node.hardware.devices.retain(|device| device.is_gpu());
    });
    gone.finds("error hca-missing ignis", "no RDMA adapter");
    let fallen =
        Rig::servers().with(IGNIS, |node| node.put("sys/bus/pci/devices/0000:13:00.0/config", [0xff; 64]));
    fallen.finds("error hca-missing ignis", "mlx5_0 has fallen off");
    Rig::servers()
        .declaring("rdma_ports = [\"mlx5_4\"]")
        .finds("error hca-missing rympha,ignis", "no port mlx5_4:1");
}

#[test]
fn a_port_in_the_wrong_mode_is_one_finding() {
    let both = Rig::servers().with(IGNIS, as_ethernet(0)).with(IGNIS, as_ethernet(1));
    both.finds("error hca-wrong-mode ignis", "hca set-mode ib -w ignis");
    assert_eq!(both.health(), ["error hca-wrong-mode ignis"]);

    let second = Rig::servers().with(IGNIS, as_ethernet(1)).with(RYMPHA, as_ethernet(1));
    for fitting in ["", "port_modes = \"vpi\"", "port_modes = { mlx5_0 = \"ib\", mlx5_1 = \"eth\" }"] {
        assert_eq!(second.declaring(fitting).health(), NONE, "{fitting}");
    }
    let named = second.declaring("port_modes = { mlx5_1 = \"ib\" }");
    assert_eq!(named.health(), ["warning hca-wrong-mode ignis"]);

    let dark = second.with(IGNIS, |node| unplug(node.port(1)));
    for (line, severity) in [("port_modes = \"ib\"", "warning"), ("rdma_ports = [\"mlx5_1\"]", "error")] {
        assert_eq!(second.declaring(line).health(), NONE, "{line}");
        assert_eq!(dark.declaring(line).health(), [format!("{severity} hca-wrong-mode ignis")]);
    }
}

#[test]
fn infiniband_rails_may_stand_beside_a_roce_network() {
    let rig = Rig::servers()
        .with_text("kind = \"ipoib\"", "kind = \"roce\"")
        .with_text("interface = \"ib0\"", "interface = \"eth1\"")
        .with_text("link = \"4x HDR\"", "")
        .declaring("rdma_ports = [\"mlx5_1\"]")
        .with_all(|node| *node.port(0) = roce(1, "eth1", [10, 10, 0, 3].into(), RoceVersion::V2));
    assert_eq!(rig.health(), NONE);
    assert_eq!(rig.with(IGNIS, |node| unplug(node.port(1))).health(), ["error ib-port-down ignis"]);
}

#[test]
fn a_declared_port_that_is_down_is_a_fault_and_a_spare_is_none() {
    let first = Rig::servers().with(IGNIS, |node| unplug(node.port(0)));
    first.finds("error ib-port-down ignis", "ib0 has 10.10.0.3, but is down");
    assert_eq!(first.health(), ["error ib-port-down ignis"]);

    let second = Rig::servers().with(IGNIS, |node| unplug(node.port(1)));
    assert_eq!(second.health(), NONE);
    // Its GPUs on that side are now far from an adapter, which is all.
    assert_eq!(second.found(), ["info gpu-far-from-adapter ignis"]);
    let declared = second.declaring("rdma_ports = [\"mlx5_0\", \"mlx5_1\"]");
    declared.finds("error ib-port-down ignis", "mlx5_1:1 is down (InfiniBand, Polling)");
    assert_eq!(declared.health(), ["error ib-port-down ignis"]);

    let both = first.with(IGNIS, |node| unplug(node.port(1)));
    assert!(both.undeclared().found().contains(&"warning ib-port-down ignis".to_owned()));
}

#[test]
fn a_link_below_the_files_is_an_error_and_one_below_its_peers_a_warning() {
    let narrow = Rig::servers().with(IGNIS, train(0, "2x HDR"));
    narrow.finds("error ib-link-degraded ignis", "mlx5_0:1 runs at 2x HDR, not 4x HDR");
    assert_eq!(narrow.health(), ["error ib-link-degraded ignis"]);
    assert_eq!(narrow.with(RYMPHA, train(0, "2x HDR")).declaring("link = \"2x HDR\"").found(), NONE);
    narrow.undeclared().finds("warning ib-link-degraded ignis", "on most nodes");

    let spare = Rig::servers().with(IGNIS, train(1, "1x SDR"));
    assert_eq!(spare.health(), NONE);
    assert_eq!(
        spare
            .declaring("rdma_ports = [\"mlx5_0\"]")
            .report()
            .findings
            .iter()
            .filter(|finding| finding.severity != Severity::Info)
            .count(),
        0
    );
}

#[test]
fn what_the_sweep_has_seen_too_is_told_once() {
    let with_sweep = |rig: &Rig, finding| Rig { swept: vec![finding], ..rig.clone() };
    let narrow = Rig::servers().with(IGNIS, train(0, "1x HDR"));
    with_sweep(&narrow, of_the_sweep("ib-link-degraded", &["ignis"]))
        .finds("error ib-link-degraded ignis", "at leaf1 port 3");

    let down = Rig::servers().with(IGNIS, |node| unplug(node.port(0)));
    with_sweep(&down, of_the_sweep("ib-node-missing", &["ignis"]))
        .finds("error ib-port-down ignis", "as the sweep says");
    let dead_switch =
        Finding { sufferers: vec!["rympha".into(), "ignis".into()], ..of_the_sweep("ib-port-down", &[]) };
    with_sweep(&down.with(RYMPHA, |node| unplug(node.port(0))), dead_switch)
        .finds("error ib-port-down ", "rympha,ignis: its port mlx5_0:1 is down");
    assert_eq!(with_sweep(&down, of_the_sweep("ib-node-missing", &["aura"])).found().len(), 2);
}

#[test]
fn an_ipoib_mode_explains_its_mtu() {
    let set = |mode, mtu| {
        move |node: &mut Node| {
            let interface = &mut node.port(0).interfaces[0];
            (interface.mode, interface.mtu, interface.can_connect) = (Some(mode), Some(mtu), true);
        }
    };
    let connected = Rig::servers().with_all(set(IpoibMode::Connected, 65520));
    assert_eq!(connected.found(), NONE);
    connected
        .with(AURA, set(IpoibMode::Datagram, 2044))
        .finds("error ipoib-mode-mismatch aura", "is 2044, not 65520");
    connected
        .with(IGNIS, set(IpoibMode::Connected, 2044))
        .finds("error mtu-mismatch ignis", "ip link set ib0 mtu 65520");
    let declared = Rig::servers().with_text("kind = \"ipoib\"", "kind = \"ipoib\"\nmode = \"connected\"");
    declared.finds("warning ipoib-mode-mismatch aura,rympha,ignis", "has no connected mode");
}

#[test]
fn firmware_is_compared_within_a_psid() {
    let old =
        Rig::servers().with(IGNIS, |node| node.hardware.adapters[1].firmware = Some("20.31.1014".into()));
    old.finds("warning hca-firmware-mixed ignis", "mlx5_1 runs 20.31.1014");
    let other_board =
        old.with(IGNIS, |node| node.hardware.adapters[1].board_id = Some("NVD0000000024".into()));
    assert_eq!(other_board.found(), NONE);
    Rig::of(IPOIB, desktop)
        .with_text("HDR", "FDR")
        .finds("info hca-oem-firmware aura,rympha,ignis", "ISL1090110018");
}
