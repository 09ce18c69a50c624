use plan::Stage;
use protocol::{FileState, LinkManager, PathInfo, Resolver, Resource};

use crate::scene::{Scene, assert_has};

const ROUTED: &str = "interface = \"eno1\"\nmtu = 9000\ngateway = \"10.0.0.254\"\ndns = [\"192.0.2.53\"]";

#[test]
fn each_node_gets_the_file_of_its_own_manager() {
    let mut scene = Scene::with_network(ROUTED, "");
    for (manager, parts) in [
        (
            LinkManager::Networkd,
            ["05-beowright-eno1.network", "MTUBytes=9000", "DNS=192.0.2.53", "Gateway=10.0.0.254"],
        ),
        (
            LinkManager::Netplan,
            ["90-beowright-eno1.yaml", "mtu: 9000", "addresses: [192.0.2.53]", "via: 10.0.0.254"],
        ),
        (
            LinkManager::NetworkManager,
            ["beowright-eno1.nmconnection", "mtu=9000", "dns=192.0.2.53;", "gateway=10.0.0.254"],
        ),
        (
            LinkManager::Ifupdown,
            [
                "source /etc/network/interfaces.d/beowright-*",
                "mtu 9000",
                "dns-nameservers 192.0.2.53",
                "gateway 10.0.0.254",
            ],
        ),
    ] {
        scene.node("n1").networking.links[0].manager = Some(manager);
        assert_has(&scene.resources(1), &parts);
    }
}

#[test]
fn an_interface_that_is_absent_bonded_or_the_wrong_one_is_not_touched() {
    let mut scene = Scene::with_network(ROUTED, "");
    scene.node("n1").networking.links[0].name = "enp3s0".into();
    scene.node("n2").networking.links[0].is_complex = true;
    let unfit = scene.site().unfit;
    assert_has(&unfit[0].1.message.to_string(), &["has no interface eno1; it has enp3s0"]);
    assert_has(&unfit[1].1.message.to_string(), &["in a bond, bridge or VLAN"]);
    scene.node("n2").networking.links[0].is_complex = false;
    scene.node("n2").addresses[0].0 = "eno2".into();
    assert_has(
        &scene.site().unfit[1].1.message.to_string(),
        &["has 10.0.0.3 on eno2, and the file names eno1"],
    );
}

#[test]
fn only_a_gateway_without_a_packet_filter_makes_the_others_wait_for_its_packages() {
    let mut scene =
        Scene::with_network("interface = \"eno1\"\ngateway = { node = \"head\", uplink = \"wan\" }", "");
    assert_eq!(scene.refusals(), ["head: it has no uplink interface wan; it has eno1"]);
    let early = |scene: &Scene| {
        scene
            .plan(0)
            .items_of(Stage::Uplink)
            .iter()
            .map(|item| item.resource.id().to_string())
            .collect::<Vec<_>>()
            .join("\n")
    };
    assert_has(&early(&scene), &["packages\nfile /etc/beowright/nat\n"]);
    scene
        .node("head")
        .paths
        .0
        .insert("/usr/sbin/iptables".into(), PathInfo::File { uid: 0, size: 1, content: None });
    assert!(early(&scene).starts_with("file /etc/beowright/nat\n"));
    assert!(!scene.resources(0).contains("Gateway="));
}

#[test]
fn a_node_is_remembered_at_its_old_address_until_it_is_seen_at_the_new() {
    let mut scene = Scene::with_network(ROUTED, "");
    let old = "10.0.0.99".parse().unwrap();
    let mut roster = scene.site().roster;
    roster.members[1].address = old;
    scene.roster = Some(roster);
    let arrived = scene.facts.remove("n1").unwrap();
    for _ in 0..2 {
        scene.roster = Some(scene.site().roster);
        assert_eq!(scene.site().roster.members[1].former, Some(old));
    }
    scene.facts.insert("n1".parse().unwrap(), arrived);
    assert_eq!(scene.site().roster.members[1].former, None);
}

#[test]
fn thunderbolt_authorises_its_peers_by_id() {
    let cable = r#"[networks.cable]
        subnet = "10.1.0.0/30"
        interface = "thunderbolt0"
        [ssh]
        network = "lan"
        [[nodes]]
        names = "t[1-2]"
        addresses = { lan = "10.0.0.[8-9]", cable = "10.1.0.[1-2]" }"#;
    let mut scene = Scene::new(cable);
    for (node, id) in [("t1", "a1"), ("t2", "a2"), ("n1", "b1")] {
        scene.node(node).networking.thunderbolt_ids = vec![id.into()];
        scene.node(node).networking.usual_manager = Some(LinkManager::Networkd);
    }
    let resources = scene.resources(3);
    assert_has(&resources, &["ATTR{unique_id}==\"a2\", ATTR{authorized}=\"1\"", "RequiredForOnline=no"]);
    assert_eq!(resources.matches("unique_id").count(), 1);
}

#[test]
fn a_nodes_only_way_out_is_not_dropped_in_silence() {
    let with_router = |keys| {
        let mut scene = Scene::with_network(keys, "");
        scene.node("n1").networking.links[0].gateway = "10.0.0.254".parse().ok();
        scene.refusals()
    };
    assert_has(
        &with_router("interface = \"eno1\"")[0],
        &["n1: its only default route is via 10.0.0.254 on eno1"],
    );
    assert_eq!(with_router(ROUTED), [""; 0]);
}

#[test]
fn without_dns_an_interface_keeps_its_name_servers_also_once_the_lease_is_gone() {
    for (manager, parts) in [
        (LinkManager::Networkd, ["DNS=192.0.2.53 192.0.2.54\n", "Domains=a.example b.example\n"]),
        (
            LinkManager::Netplan,
            ["{addresses: [192.0.2.53, 192.0.2.54],", "search: [\"a.example\", \"b.example\"]}"],
        ),
        (LinkManager::NetworkManager, ["dns=192.0.2.53;192.0.2.54;", "dns-search=a.example;b.example;"]),
        (
            LinkManager::Ifupdown,
            ["dns-nameservers 192.0.2.53 192.0.2.54\n", "nameserver 192.0.2.54\nsearch a.example b"],
        ),
    ] {
        let mut scene = Scene::with_network("interface = \"eno1\"\ngateway = \"10.0.0.254\"", "");
        scene.node("n1").networking.resolver_is_plain = true;
        let link = &mut scene.node("n1").networking.links[0];
        (link.manager, link.gateway) = (Some(manager), "10.0.0.254".parse().ok());
        link.resolver = Resolver::from_lists("192.0.2.53 192.0.2.54", "a.example b.example");
        let first = scene.resources(1);
        assert_has(&first, &parts);
        assert_eq!(scene.warnings(), [""; 0]);

        let asked = plan::survey::survey(&scene.cluster, None).look.read;
        for item in scene.plan(1).items_of(Stage::Network) {
            if let Resource::File { path, state: Some(FileState::Regular { content, .. }), .. } =
                item.resource
            {
                assert!(asked.contains(&path), "{path}");
                scene
                    .node("n1")
                    .paths
                    .0
                    .insert(path, PathInfo::File { uid: 0, size: 1, content: Some(content) });
            }
        }
        scene.node("n1").networking.links[0].resolver = Resolver::default();
        assert_eq!(scene.resources(1), first);
    }
}

#[test]
fn an_interface_with_a_static_ipv6_address_is_not_taken_over() {
    let mut scene = Scene::with_network("interface = \"eno1\"", "");
    scene.node("n1").networking.links[0].has_static_ipv6 = true;
    assert_has(&scene.site().unfit[0].1.message.to_string(), &["has a static IPv6 address on eno1"]);
}

/// The files and blocks for name servers that n1 gets, where it has this path.
fn resolver_files(is_plain: bool, path: &str) -> Vec<(String, String)> {
    let mut scene = Scene::with_network(ROUTED, "");
    scene.node("n1").networking.resolver_is_plain = is_plain;
    if plan::survey::survey(&scene.cluster, None).look.stat.iter().any(|asked| asked == path) {
        scene.node("n1").paths.0.insert(path.into(), PathInfo::File { uid: 0, size: 1, content: None });
    }
    let file = |item: protocol::Item| match item.resource {
        Resource::Block { path, body, .. } => {
            Some((path, String::from_utf8(protocol::marked(&body)).unwrap()))
        }
        Resource::File { path, state: Some(FileState::Regular { content, .. }), .. } => {
            Some((path, content.text().into_owned()))
        }
        _ => None,
    };
    let files = scene.plan(1).items_of(Stage::Network).into_iter().filter_map(file);
    files.filter(|(path, _)| path.contains("resolv") || path.contains("dhcp")).collect()
}

#[test]
fn only_a_dhcp_client_that_could_erase_the_name_servers_is_told_to_keep_them() {
    let paths =
        |is_plain, path| Vec::from_iter(resolver_files(is_plain, path).into_iter().map(|(path, _)| path));
    assert_eq!(paths(false, "/sbin/dhclient"), [""; 0]);
    assert_eq!(paths(true, "/nothing"), ["/etc/resolv.conf"]);
    assert_eq!(paths(true, "/etc/dhcpcd.conf"), ["/etc/resolv.conf", "/etc/resolv.conf.head"]);
}

#[test]
fn the_name_servers_stay_on_top_when_dhclient_gets_a_lease() {
    let [(_, block), (_, head), (_, hook)] = &resolver_files(true, "/sbin/dhclient")[..] else { panic!() };
    let folder = tempfile::tempdir().unwrap();
    let [conf, head_file] = ["resolv.conf", "resolv.conf.head"].map(|name| folder.path().join(name));
    let after_hook = || {
        let mut shell = std::process::Command::new("sh");
        assert!(
            shell.args(["-c", &hook.replace("/etc/", "./")]).current_dir(&folder).status().unwrap().success()
        );
        std::fs::read_to_string(&conf).unwrap()
    };
    let lease = "nameserver 198.51.100.1\n";
    std::fs::write(&conf, lease).unwrap();
    assert_eq!(after_hook(), lease);
    std::fs::write(head_file, format!("{head}# the site's own\n")).unwrap();
    assert_has(block, &["nameserver 192.0.2.53\n"]);
    assert_eq!([after_hook(), after_hook()], [(); 2].map(|()| format!("{block}{lease}")));
}
