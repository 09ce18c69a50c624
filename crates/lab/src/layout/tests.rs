use super::*;

const NETWORKS: &str = "name = 'c'\nssh.network = 'a'\n\
                        networks.a.subnet = '10.0.0.0/24'\nnetworks.b.subnet = '10.0.1.0/24'\n";
const HEAD: &str = "[[nodes]]\nnames = 'head'\nroles = ['controller', 'compute']\n\
                    addresses = { a = '10.0.0.1', b = '10.0.1.1' }\n";
const MANAGED: &str = "networks.a.interface = 'eth0'\nnetworks.b.interface = 'eth1'\n";
const FAR: &str = "ssh_host = 'far.example.org'\n";

fn parse(text: &str) -> Cluster {
    spec::Source::new("cluster.toml", text).parse().unwrap()
}

fn update(layout: &Layout, text: &str) -> Result<Layout, Error> {
    layout.updated(&parse(&format!("{NETWORKS}{text}")), &|_| false)
}

fn first(text: &str) -> Layout {
    update(&Layout::default(), text).unwrap()
}

fn group(names: &str, hosts: &str) -> String {
    format!("[[nodes]]\nnames = '{names}'\naddresses = {{ a = '10.0.0.{hosts}', b = '10.0.1.{hosts}' }}\n")
}

fn ports(node: &Node) -> Vec<String> {
    let describe = |port: &Port| match port.start {
        Start::Down => format!("{} down", port.interface),
        Start::At { address, .. } => format!("{} {address}", port.interface),
        Start::Uplink(outside) => format!("{} {}", port.interface, outside.gateway()),
    };
    node.machine.ports.iter().map(describe).collect()
}

#[test]
fn interface_names_outlive_the_keys_that_gave_them() {
    let worker = group("n", "2");
    let first =
        first(&format!("networks.b.interface = 'eno1'\n{HEAD}{worker}interfaces = {{ b = 'ib0' }}\n"));
    assert_eq!(ports(&first.nodes[0]), ["eno2 10.0.0.1/24", "eno1 down"]);
    assert_eq!(ports(&first.nodes[1]), ["eno1 10.0.0.2/24", "ib0 down"]);
    let second = update(&first, &format!("{HEAD}{worker}")).unwrap();
    assert_eq!(ports(&second.nodes[1]), ["eno1 10.0.0.2/24", "ib0 10.0.1.2/24"]);
}

#[test]
fn a_node_that_leaves_the_file_stays_until_its_address_is_taken() {
    let first = first(&format!("{HEAD}{}", group("n[1-2]", "[2-3]")));
    let second = update(&first, &format!("{HEAD}{}", group("new", "3"))).unwrap();
    let nodes: Vec<_> = second.nodes.iter().map(|node| (node.name.as_str(), node.number)).collect();
    assert_eq!(nodes, [("head", 1), ("new", 4), ("n1", 2)]);
}

#[test]
fn the_admins_address_is_free_and_stays_put() {
    let keys = "networks.a.gateway = '10.0.0.254'\nnetworks.a.dhcp = '10.0.0.200-10.0.0.253'\n";
    let first = first(&format!("{MANAGED}{keys}{HEAD}"));
    assert_eq!(first.segments[0].admin.to_string(), "10.0.0.199");
    assert_eq!(first.segments[0].stand_ins, [Ipv4Addr::new(10, 0, 0, 254)]);
    assert_eq!(update(&first, HEAD).unwrap().segments[0].admin, first.segments[0].admin);
    let crowded = update(&first, &format!("{HEAD}{}", group("n", "199"))).unwrap();
    assert_eq!(crowded.segments[0].admin.to_string(), "10.0.0.254");
}

#[test]
fn a_full_subnet_is_reached_from_a_link_local_address() {
    let text = format!("{NETWORKS}{HEAD}{}", group("n", "2")).replace("/24", "/30");
    let layout = Layout::default().updated(&parse(&text), &|_| false).unwrap();
    let start = layout.nodes[0].machine.ports[0].start;
    assert!(matches!(start, Start::At { far_admin: Some(admin), .. } if admin.is_link_local()), "{start:?}");
}

#[test]
fn nodes_with_an_ssh_host_start_elsewhere() {
    let gateway = "networks.a.gateway = { node = 'head', uplink = 'wan' }\n";
    let text = format!("{MANAGED}{gateway}{HEAD}ssh_host = 'head.example.org'\n{}{FAR}", group("n", "2"));
    let layout = first(&text);
    assert_eq!(ports(&layout.nodes[0]), ["eth0 down", "eth1 down", "wan 198.51.100.2/24"]);
    assert_eq!(ports(&layout.nodes[1]), ["eth0 10.0.0.253/24", "eth1 down"]);
    assert!(layout.nodes[0].machine.behind_nat.is_none() && layout.nodes[1].machine.behind_nat.is_some());
    for text in [text.clone(), text.replace("far.example.org", "10.0.0.253")] {
        assert_eq!(update(&layout, &text).unwrap().nodes, layout.nodes);
    }
    assert_eq!(first(&format!("{HEAD}{FAR}")).nodes[0].ssh_host, None);
}

#[test]
fn a_node_that_apply_moved_is_left_alone() {
    let first = first(&format!("{MANAGED}{HEAD}"));
    let moved = parse(&format!("{NETWORKS}{MANAGED}{}", HEAD.replace("10.0.0.1", "10.0.0.9")));
    assert_eq!(first.updated(&moved, &|_| true).unwrap().nodes[0].machine, first.nodes[0].machine);
    assert_eq!(ports(&first.updated(&moved, &|_| false).unwrap().nodes[0])[0], "eth0 10.0.0.9/24");
}

#[test]
fn the_login_avoids_declared_uids() {
    let layout = first(&format!("users.alice.uid = 1000\nusers.bob.uid = 1001\n{HEAD}"));
    assert_eq!(layout.nodes[0].machine.login, Login { name: "admin".into(), uid: 1002 });
}

fn vms(before: &Layout, text: &str) -> (Layout, Vec<Vm>) {
    let layout = update(&Layout { kind: Kind::Vms, ..before.clone() }, text).unwrap();
    let vms = layout.nodes.iter().flat_map(|node| node.machine.vm.clone()).collect();
    (layout, vms)
}

#[test]
fn a_vm_has_its_declared_hardware_within_reason() {
    let hardware = |sockets, cores, memory| {
        format!(
            "hardware = {{ sockets = {sockets}, cores_per_socket = {cores}, threads = 1, memory = '{memory}' }}"
        )
    };
    for (declared, expected) in [
        (String::new(), (1, 6, 2048)),
        (hardware(2, 2, "3G"), (2, 2, 3072)),
        (hardware(2, 20, "384G"), (2, 8, 4096)),
        (hardware(32, 1, "600M"), (1, 6, 1024)),
    ] {
        let vm = &vms(&Layout::default(), &format!("{HEAD}{declared}")).1[0];
        assert_eq!((vm.cpus.sockets, vm.cpus.cores, vm.memory_mib), expected, "{declared}");
    }
}

#[test]
fn a_volume_group_changes_only_when_its_volumes_outgrow_it() {
    let share = |name: &str, size: &str| {
        format!(
            "shares.{name} = {{ path = '/{name}', server = 'head', lvm = {{ group = 'g', size = '{size}' }} }}\n"
        )
    };
    let file = |size: &str| format!("{}{}{HEAD}{}", share("x", "10G"), share("y", size), group("n", "2"));
    let (layout, first) = vms(&Layout::default(), &file("20G"));
    assert_eq!(first[0].volume_groups, [VolumeGroup { name: "g".into(), bytes: 62 << 30 }]);
    assert_eq!(first[1].volume_groups, []);
    assert_eq!(vms(&layout, &file("50G")).1, first);
    assert_eq!(vms(&layout, HEAD).1, first);
    assert_eq!(vms(&layout, &file("90G")).1[0].volume_groups[0].bytes, 202 << 30);
}

#[test]
fn too_many_nodes_are_bad_input() {
    let error = update(&Layout::default(), &format!("{HEAD}{}", group("n[2-65]", "[2-65]"))).unwrap_err();
    assert!(error.is_bad_input() && error.to_string().contains("at most 64"), "{error}");
}
