//! What real fabrics and GPU boards need beyond their drivers.

use std::process::Command;

use protocol::rdma::Inventory;

use crate::{
    rdma::{scene, servers},
    scene::{Scene, assert_has},
};

const NONE: [&str; 0] = [];

fn speed_up(machine: &mut Inventory) {
    machine.adapters[0].ports[0].rate = "4x NDR".parse().ok();
}

#[test]
fn only_nvidias_opensm_may_run_an_ndr_fabric() {
    let mut by_port = scene("", "", servers());
    assert_eq!(by_port.refusals(), NONE);
    speed_up(&mut by_port.node("head").rdma);
    let declared =
        ["[infiniband]\nlink = '2x NDR'", "[infiniband]\nswitch_link = '4x XDR'", "link = '4x NDR'"];
    for mut scene in declared.map(|keys| scene("", keys, servers())).into_iter().chain([by_port]) {
        assert_has(&scene.refusals().concat(), &["head: the fabric has", "the distribution's OpenSM"]);
        scene.node("head").rdma.stack.ofed = Some("MLNX_OFED_LINUX-24.10".into());
        assert_eq!(scene.refusals(), NONE);
        scene.node("head").packages.insert("opensm".into(), "3.3.24-3".into());
        assert_has(&scene.refusals().concat(), &["its OpenSM 3.3.24-3"]);
        scene.node("head").rdma.stack.ofed = None;
        scene.node("head").packages.insert("opensm".into(), "5.21.0.MLNX20241126.d9aa3dff-0.1".into());
        assert_eq!(scene.refusals(), NONE);
    }
    let ofed = "[infiniband]\nlink = '4x NDR'\ndriver = 'ofed'\nofed_archive = '/ofed.tgz'";
    assert_eq!(scene("", ofed, servers()).refusals(), NONE);
}

/// What the managers' script prints for `call` on that machine, with an OpenSM of that release.
fn script(machine: &Inventory, release: &str, call: &str) -> String {
    let root = tempfile::tempdir().unwrap();
    fixtures::write(machine, root.path());
    let template =
        include_str!("../../templates/etc/beowright/opensm").replace(r#"{{ ports|join(" ") }}"#, "");
    let (functions, _) = template.split_once("\ncase ${1").unwrap();
    let text = format!(
        "opensm() {{ echo ---; echo OpenSM {release}; }}\n{}\n{call} 2>&1",
        functions.replace("/sys/class", "sys/class")
    );
    let output = Command::new("sh").args(["-c", &text]).current_dir(root.path()).output().unwrap();
    assert_eq!(String::from_utf8(output.stderr).unwrap(), "");
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn the_script_does_not_call_an_old_opensm_ready_on_ndr() {
    let mut machine = fixtures::gpu_server(1);
    let judged = |machine: &Inventory, release| script(machine, release, "await() { echo up; }; ready");
    assert_eq!(judged(&machine, "3.3.23"), "up\nup\n");
    speed_up(&mut machine);
    assert_has(&judged(&machine, "3.3.24"), &["OpenSM 3.3.24 lets only small packets"]);
    assert_eq!(judged(&machine, "5.21.0.MLNX20241126"), "up\nup\n");
}

#[test]
fn no_manager_starts_on_nvlink_or_on_a_port_that_allows_none() {
    let mut machine = fixtures::gpu_server(1);
    fixtures::add_nvlink_bridge(&mut machine);
    machine.adapters[0].ports[0].is_manager_disabled = true;
    assert_eq!(script(&machine, "3.3.23", "ports"), "0x0002c90300000012 4 200 Gb/sec (4X HDR)\n");
    let mut scene = scene("", "", [machine, fixtures::gpu_server(2), fixtures::gpu_server(3)]);
    assert_eq!(scene.refusals(), NONE);
    scene.node("head").rdma.adapters[1].ports[0].is_manager_disabled = true;
    assert_eq!(scene.refusals(), ["head: none of its InfiniBand ports allows a subnet manager"]);
}

#[test]
fn nvswitches_get_their_fabric_manager_or_stop_the_run() {
    let with = |more: &str, packages: &[&str]| {
        let mut machines = servers();
        fixtures::add_nvswitches(&mut machines[1]);
        let mut scene = scene("", more, machines);
        scene.cluster.packages = packages.iter().map(|&name| name.to_owned()).collect();
        scene
    };
    let service = |scene: &Scene, position| {
        scene
            .resources(position)
            .lines()
            .find(|line| line.contains("service nvidia-fabricmanager"))
            .map(str::to_owned)
    };
    assert_has(&with("", &[]).refusals().concat(), &["n1: its GPUs are joined by NVSwitches"]);
    let ignoring = "[health]\nignore = ['gpu-fabric-down:n1']";
    assert_eq!(with(ignoring, &[]).refusals(), NONE);
    assert_has(&service(&with(ignoring, &["nvidia-fabricmanager-550"]), 1).unwrap(), &["wanted: Current"]);
    let mut provided = with("", &["nvidia-fabricmanager-550"]);
    assert_eq!(provided.refusals(), NONE);
    assert_has(&service(&provided, 2).unwrap(), &["wanted: Off"]);
    assert_has(&service(&provided, 1).unwrap(), &["wanted: On"]);
    provided.node("n1").gpus.clear();
    assert_has(&service(&provided, 1).unwrap(), &["wanted: AtBoot"]);
}

#[test]
fn a_monitor_must_reach_the_limited_members_of_the_default_partition() {
    let refusals = |members: &str, monitor: usize| {
        let mut scene =
            scene("", &format!("[infiniband.partitions.default]\npkey = 0x7fff\n{members}"), servers());
        scene.cluster.nodes[monitor].roles.monitor = true;
        scene.refusals()
    };
    for members in ["nodes = 'head'", "limited_nodes = 'n[1-2]'"] {
        assert_has(&refusals(members, 1).concat(), &["n1: it is only a limited member"]);
    }
    // It is full, or the only limited one, or the only subnet manager.
    for (members, monitor) in [("nodes = 'n1'", 1), ("nodes = 'n2'", 1), ("nodes = 'n2'", 0)] {
        assert_eq!(refusals(members, monitor), NONE);
    }
}
