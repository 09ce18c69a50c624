//! Subnet managers, as the nodes' own ports show them.

use checks::cluster::{Absence, AbsenceKind, judge};
use fixtures::unplug;
use protocol::rdma::PortState;

use crate::{
    ports::of_the_sweep,
    rig::{AURA, IGNIS, NONE, Node, RYMPHA, Rig, is_only},
};

fn wait(node: &mut Node) {
    for adapter in 0..2 {
        let port = node.port(adapter);
        (port.state, port.lid, port.sm_lid) = (PortState::Init, None, None);
    }
}

fn run_manager(node: &mut Node) {
    node.port(0).has_manager = true;
}

fn led_by(rig: &Rig, master: usize) -> Rig {
    let lid = rig.nodes[master].hardware.adapters[0].ports[0].lid;
    rig.with(master, run_manager).with_all(|node| (0..2).for_each(|adapter| node.port(adapter).sm_lid = lid))
}

/// aura is to be the subnet manager.
fn planned() -> Rig {
    Rig::servers().with_text("\"controller\", ", "\"controller\", \"subnet-manager\", ")
}

#[test]
fn ports_that_stay_in_init_are_one_finding_on_whoever_should_manage_them() {
    let unmanaged = Rig::servers().with_all(wait);
    unmanaged.finds("error sm-missing aura,rympha,ignis", "mlx5_0:1 is initializing (InfiniBand, LinkUp)");
    assert_eq!(unmanaged.health(), ["error sm-missing ignis"]);
    assert!(unmanaged.undeclared().found().contains(&"error sm-missing aura,rympha,ignis".to_owned()));
    planned().with_all(wait).finds("error sm-missing aura", "aura,rympha,ignis: mlx5_0:1 is initializing");

    for rig in [unmanaged, planned().with_all(wait)] {
        Rig { swept: vec![of_the_sweep("sm-missing", &[])], ..rig }
            .finds("error sm-missing ", "as the sweep says");
    }
    let spare = Rig::servers().with(IGNIS, |node| node.port(1).state = PortState::Init);
    assert_eq!(spare.health(), NONE);
}

#[test]
fn a_master_that_has_stopped_is_found_while_all_ports_are_still_active() {
    let healthy = led_by(&planned(), AURA);
    assert_eq!(healthy.found(), NONE);
    healthy
        .with(AURA, |node| node.port(0).has_manager = false)
        .finds("error sm-missing aura", "where none runs now");
    healthy.with(IGNIS, wait).finds("error ib-port-inactive ignis", "does not become active");
}

#[test]
fn a_manager_that_is_away_or_unplugged_is_the_cause() {
    let unmanaged = planned().with_all(wait);
    let unplugged = unmanaged.with(AURA, |node| unplug(node.port(0)));
    unplugged.finds("error ib-port-down aura", "rympha,ignis: mlx5_0:1 is initializing");
    let mut evidence = unmanaged.evidence();
    evidence.nodes[AURA].found =
        Err(Absence { cause: "off".into(), next: "on".into(), kind: AbsenceKind::Silent });
    is_only(&judge(&evidence), "error node-unreachable aura", "no subnet manager is master");
}

#[test]
fn a_planned_standby_is_fine_and_an_unplanned_master_is_not() {
    let all_planned = planned().declaring("roles = [\"compute\", \"subnet-manager\"]").with_all(run_manager);
    assert_eq!(led_by(&all_planned, AURA).found(), NONE);
    assert_eq!(led_by(&all_planned, RYMPHA).found(), NONE);
    assert_eq!(led_by(&Rig::servers().with(IGNIS, run_manager), RYMPHA).found(), NONE);

    let displaced = planned().with(AURA, run_manager);
    displaced.finds("warning sm-duplicate aura", "the subnet manager at LID 1");
    let stray = led_by(&displaced, IGNIS);
    stray.finds("warning sm-duplicate ignis", "is master there");
    led_by(&planned().with(IGNIS, run_manager), AURA).finds("warning sm-duplicate ignis", "stands by there");
    Rig { swept: vec![of_the_sweep("sm-duplicate", &["ignis"])], ..stray }
        .finds("warning sm-duplicate ignis", "as the sweep says");
}
