//! Drivers, IPoIB, RoCE, OpenSM and GPUs, from made-up machines.

use plan::Stage;
use protocol::{
    FoundLink, Gpu, LinkManager,
    rdma::{Inventory, LinkLayer, NvidiaDriver, RoceVersion},
};

use crate::scene::{Scene, assert_has};

const NODES: [&str; 3] = ["head", "n1", "n2"];

/// `network` goes into `[networks.fast]`, whose interface is `ib0` unless it is RoCE.
pub fn scene(network: &str, more: &str, machines: [Inventory; 3]) -> Scene {
    let interface = if network.contains("roce") { "eth8" } else { "ib0" };
    let mut scene = Scene::of(&format!(
        "name = 'test'\nssh.network = 'lan'\nnetworks.lan.subnet = '10.0.0.0/24'\n\
         [networks.fast]\nsubnet = '10.1.0.0/24'\ninterface = '{interface}'\n{network}\n\
         [[nodes]]\nnames = 'head'\nroles = ['controller'{}]\naddresses = {{ lan = '10.0.0.1', fast = '10.1.0.1' }}\n\
         [[nodes]]\nnames = 'n[1-2]'\naddresses = {{ lan = '10.0.0.[2-3]', fast = '10.1.0.[2-3]' }}\n{more}",
        if network.contains("roce") { "" } else { ", 'subnet-manager'" }
    ));
    for (name, machine) in NODES.into_iter().zip(machines) {
        let facts = scene.node(name);
        for interface in machine.ports().flat_map(|(_, port)| &port.interfaces) {
            let link = FoundLink { name: interface.name.clone(), ..facts.networking.links[0].clone() };
            facts.networking.links.push(link);
        }
        facts.networking.usual_manager = Some(LinkManager::Networkd);
        facts.gpus =
            machine.gpus.iter().map(|gpu| Gpu { minor: gpu.minor, model: gpu.model.clone() }).collect();
        facts.gpu_cards = machine.gpus.len() as u32;
        facts.rdma = machine;
    }
    scene
}

fn desktops() -> [Inventory; 3] {
    [1, 2, 3].map(fixtures::desktop)
}

pub fn servers() -> [Inventory; 3] {
    [1, 2, 3].map(fixtures::gpu_server)
}

fn warnings(scene: &Scene) -> String {
    scene.warnings().join("\n")
}

#[test]
fn ipoib_is_connected_only_where_every_node_can_be() {
    let mut all = scene("kind = 'ipoib'", "", desktops());
    assert_has(
        &all.resources(1),
        &["MTUBytes=65520", "echo connected >/sys/class/net/ib0/mode", "mlx4_ib\nib_uverbs"],
    );
    all.node("n1")
        .networking
        .links
        .iter_mut()
        .for_each(|link| link.manager = Some(LinkManager::NetworkManager));
    assert_has(&all.resources(1), &["type=infiniband", "[infiniband]\ntransport-mode=connected\nmtu=65520"]);

    let mixed = || [fixtures::desktop(1), fixtures::desktop(2), fixtures::gpu_server(3)];
    let mut scene_of_both = scene("kind = 'ipoib'", "", mixed());
    assert_has(&scene_of_both.resources(1), &["MTUBytes=2044", "echo datagram >"]);
    // The node that limits the others may be off.
    scene_of_both.roster = Some(scene_of_both.site().roster);
    scene_of_both.facts.remove("n2");
    assert_has(&scene_of_both.resources(1), &["MTUBytes=2044"]);

    for keys in ["mode = 'connected'", "mtu = 9000"] {
        let refusals = scene(&format!("kind = 'ipoib'\n{keys}"), "", mixed()).refusals();
        assert_has(&refusals.concat(), &["n2: its adapter on the network fast has no connected mode"]);
    }
    assert_has(&scene("kind = 'ipoib'\nmtu = 4092", "", mixed()).resources(0), &["ipoib, mtu=5 : ALL=full"]);
}

#[test]
fn an_interface_may_come_with_its_driver_but_a_wrong_name_is_told() {
    let mut machines = servers();
    machines[1].adapters.clear();
    machines[2].adapters[0].ports[0].interfaces[0].name = "ibp19s0".into();
    let scene = scene("kind = 'ipoib'", "", machines);
    let later = scene.plan(1).items_of(Stage::RdmaNetwork);
    assert!(later.iter().any(|item| item.resource.id() == protocol::ResourceId::Interface("ib0".into())));
    let unfit = scene.site().unfit;
    assert_eq!(unfit.len(), 1);
    assert_has(&unfit[0].1.message.to_string(), &["has no interface ib0; it has eno1, ibp19s0"]);
}

#[test]
fn roce_is_the_newest_version_that_all_have() {
    let machines = |oldest| {
        [(1, RoceVersion::V2), (2, RoceVersion::V2), (3, oldest)].map(|(serial, version)| {
            let mut machine = fixtures::gpu_server(serial);
            machine.adapters[1].ports[0] =
                fixtures::roce(1, "eth8", [10, 1, 0, serial as u8].into(), version);
            machine
        })
    };
    let new = scene("kind = 'roce'\nmtu = 4200", "", machines(RoceVersion::V2)).resources(1);
    assert_has(
        &new,
        &["roce eth8 2", "MTUBytes=4200", "NCCL_IB_HCA==mlx5_1:1\n", "VERSION_NUM=2", "offer_gid 2"],
    );
    assert!(!new.contains("ib_ipoib"));
    assert_has(&scene("kind = 'roce'", "", machines(RoceVersion::V1)).resources(1), &["roce eth8 1"]);
    let refusals = scene("kind = 'roce'\nversion = 2", "", machines(RoceVersion::V1)).refusals();
    assert_has(&refusals.concat(), &["n2: its adapter on the network fast has only RoCE v1"]);
}

#[test]
fn gpudirect_takes_the_way_that_the_facts_allow() {
    let told = |edit: fn(&mut Inventory)| {
        let mut machines = servers();
        machines.iter_mut().for_each(edit);
        let scene = scene("", "[infiniband]\ngpudirect = true", machines);
        let resources = scene.resources(1);
        (resources.contains("nvidia_peermem"), resources.contains("NCCL_NET_GDR_LEVEL=PXB"), warnings(&scene))
    };
    fn open(machine: &mut Inventory) {
        machine.stack.nvidia = Some(NvidiaDriver { version: "560.35.03".into(), is_open: true });
    }
    assert_eq!(
        told(|machine| machine.stack.ofed = Some("MLNX_OFED_LINUX-24.10".into())),
        (true, true, String::new())
    );
    assert_eq!(told(open), (false, true, String::new()));
    let (peermem, level, why) = told(|machine| {
        open(machine);
        machine.stack.kernel = "5.4.0-200-generic".into();
    });
    assert!(!peermem && !level);
    assert_has(&why, &["nvidia-peermem needs OFED; DMA-BUF needs Linux 5.12, and this is 5.4.0"]);
}

#[test]
fn an_installed_ofed_keeps_its_packages() {
    let mut machines = servers();
    machines[1].stack.ofed = Some("MLNX_OFED_LINUX-24.10".into());
    let scene = scene("kind = 'ipoib'", "[infiniband]\ndriver = 'distribution'", machines);
    let installs = |position| {
        scene.plan(position).items().into_iter().any(|item| {
            matches!(item.resource, protocol::Resource::Packages(all) if all.names.contains(&"rdma-core".to_owned()))
        })
    };
    assert_eq!([installs(1), installs(2)], [false, true]);
    assert_has(&warnings(&scene), &["n1: it has MLNX_OFED_LINUX-24.10, which stays"]);
}

#[test]
fn ofed_goes_only_where_it_has_a_driver_and_then_stays() {
    let machines = [fixtures::gpu_server(1), fixtures::gpu_server(2), fixtures::desktop(3)];
    let mixed = scene("", "[infiniband]\nofed_archive = 'ofed.tgz'", machines);
    assert_has(
        &mixed.resources(1),
        &["mlnx-ofed-basic", "\"linux-headers-6.1.0-28-amd64\", \"linux-headers-amd64\""],
    );
    assert!(!mixed.resources(2).contains("ofed"));
    let unpacks = |plan: plan::NodePlan| {
        plan.items().iter().any(|item| item.resource.id() == protocol::ResourceId::Ofed)
    };
    assert!(unpacks(mixed.plan(1)));
    assert_has(&warnings(&mixed), &["n2: it keeps the distribution's drivers"]);

    let mut without_keys = Scene::new("");
    without_keys.node("n1").topics.insert(protocol::Topic::Ofed);
    assert_has(&without_keys.resources(1), &["mlnx-ofed-basic", "beowright-ofed.list"]);
    assert!(!unpacks(without_keys.plan(1)));
}

#[test]
fn all_keep_tcp_when_one_has_no_port_for_jobs() {
    assert_has(&scene("", "", servers()).resources(1), &["offer_ports 'eno1' alone mlx5_0:1 mlx5_1:1"]);
    let mut machines = servers();
    for adapter in &mut machines[2].adapters {
        adapter.ports[0].layer = LinkLayer::Ethernet;
    }
    machines[1]
        .devices
        .iter_mut()
        .filter(|device| device.numa_node == Some(1))
        .for_each(|device| device.is_virtual = true);
    assert_has(&scene("", "", machines).resources(1), &["offer_ports 'eno1' always mlx5_0:1\n"]);
}

#[test]
fn a_driver_that_is_too_old_for_cuda_is_told() {
    let mut machines = servers();
    machines[1].stack.cuda = Some("13.0".into());
    assert_has(&warnings(&scene("", "", machines)), &["n1: CUDA 13.0 needs NVIDIA's driver 580"]);
}

#[test]
fn a_driver_among_the_packages_is_waited_for() {
    let mut scene = scene("", "hardware.gpus = 4", servers());
    scene.node("n1").gpus.clear();
    assert_has(&scene.refusals().concat(), &["n1: the file gives it 4 GPUs, and it has 0"]);
    scene.cluster.packages.push("nvidia-driver".into());
    assert_eq!(scene.refusals(), [""; 0]);
    scene.node("n1").packages.insert("nvidia-driver".into(), "535".into());
    assert_eq!(scene.refusals().len(), 1);
}

#[test]
fn gpus_get_the_cores_and_the_ports_of_their_own_socket() {
    let mut machines = servers();
    machines[2].devices.iter_mut().for_each(|device| device.numa_node = None);
    let scene = scene("kind = 'ipoib'", "", machines);
    let near = ["nvidia1 Cores=0-3", "nvidia2 Cores=4-7", "near_gpu 2 'mlx5_1:1' 'mlx5_0:1'", "pml = ucx"];
    assert_has(&scene.resources(1), &near);
    assert!(!scene.resources(2).contains("Cores=0"));
}

#[test]
fn partitions_and_classes_list_the_ports_last_seen() {
    let more = "[infiniband.qos.mpi]\nservice_level = 1\nnodes = 'n2'\n\
                [infiniband.partitions.store]\npkey = 0x20\nnodes = 'head'\nlimited_nodes = 'n2'";
    let mut scene = scene("", more, desktops());
    scene.roster = Some(scene.site().roster);
    scene.facts.remove("n2");
    let members =
        "store=0x0020 : 0x0002c90300000011=full, 0x0002c90300000012=full, 0x0002c90300000031=limited";
    assert_has(&scene.resources(0), &[members, "port-guid: 0x0002c90300000031, 0x0002c90300000032\n"]);
    assert_has(&scene.resources(1), &["offer UCX_IB_SL ''"]);
}

#[test]
fn a_file_that_only_checks_the_fabric_sets_nothing_up() {
    let mut scene = Scene::new("[infiniband]\nlink = '4x FDR'");
    scene.node("n1").rdma = fixtures::desktop(1);
    let differing = |other: &Scene| {
        let (ours, theirs) = (scene.plan(1).items(), other.plan(1).items());
        assert_eq!(ours.len(), theirs.len());
        let pairs = ours.into_iter().zip(theirs).filter(|(ours, theirs)| ours.resource != theirs.resource);
        pairs.map(|(ours, _)| ours.resource.id().to_string()).collect::<Vec<_>>()
    };
    assert_eq!(differing(&Scene::new("")), ["file /etc/beowright/health.json"]);
}
