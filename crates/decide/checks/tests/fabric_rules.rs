//! The fabric's faults that ibsim cannot have, on made-up evidence. The others are injected in the binary's tests.

use checks::Severity;
use fabric::{
    End, Evidence, Guid, Kind, Node, Observation, Physical, Port, PortState, Speed, Status, Tiers, Topology,
    Width,
    counters::{Counter, Counters, Reading},
    generate,
    managers::{Info, Manager, Role},
    slurm_tree::slurm_tree,
    tables::Routing,
};

struct Scene(Evidence);

impl Scene {
    fn new(hosts: usize) -> Self {
        let names: Vec<_> = (1..=hosts).map(|number| format!("n{number}")).collect();
        let mut topology = generate::fat_tree(&names, "4x HDR".parse().unwrap());
        let (widths, speeds) = (
            [Width::X1, Width::X2, Width::X4].into_iter().collect(),
            [Speed::Edr, Speed::Hdr].into_iter().collect(),
        );
        let ends: Vec<_> =
            topology.nodes().iter().flat_map(|node| node.outer_ports()).map(|(end, _)| end).collect();
        for end in ends {
            let port = topology.port_mut(end).unwrap();
            let (state, physical) = if port.peer.is_some() {
                (PortState::Active, Physical::LinkUp)
            } else {
                (PortState::Down, Physical::Polling)
            };
            port.status = Some(Status {
                state,
                physical,
                widths_supported: widths,
                widths_enabled: widths,
                speeds_supported: speeds,
                speeds_enabled: speeds,
                mtu: Some(4096),
                mtu_supported: Some(4096),
                manager_lid: None,
                runs_manager: false,
            });
        }
        let (counters, routing) = (Some(Observation::default()), Some(Routing::default()));
        let mut scene = Self(Evidence { topology, managers: None, counters, routing, baseline: None });
        scene.manage("n1", "n2");
        scene
    }

    fn topology(&mut self) -> &mut Topology {
        &mut self.0.topology
    }

    fn end(&self, name: &str, port: u8) -> End {
        self.0.topology.find_port(name, Some(port)).unwrap()
    }

    fn manage(&mut self, master: &str, standby: &str) {
        let manager = |name, role| Manager {
            end: self.0.topology.find_port(name, None).unwrap(),
            info: Some(Info { role, priority: 0, activity: 0 }),
        };
        self.0.managers = Some(vec![manager(master, Role::Master), manager(standby, Role::Standby)]);
    }

    fn status(&mut self, name: &str, port: u8) -> &mut Status {
        let end = self.end(name, port);
        self.topology().port_mut(end).unwrap().status.as_mut().unwrap()
    }

    fn train(&mut self, host: &str, rate: &str) {
        for end in self.0.topology.cable(self.end(host, 1)).unwrap().ends {
            self.topology().port_mut(end).unwrap().rate = rate.parse().ok();
        }
    }

    fn pull(&mut self, near: End) {
        for end in self.0.topology.cable(near).unwrap().ends {
            let port = self.topology().port_mut(end).unwrap();
            (port.peer, port.rate) = (None, None);
            port.status = port.status.map(|status| Status {
                state: PortState::Down,
                physical: Physical::Polling,
                ..status
            });
        }
    }

    fn raise(&mut self, name: &str, port: u8, counter: Counter, by: u64) {
        let reading = |time, value| {
            let mut counters = Counters::default();
            counters.record(counter, value, u64::MAX);
            Reading { end: self.end(name, port), time, counters, failure: None }
        };
        let change = reading(2.0, by).since(Some(&reading(1.0, 0)));
        self.0.counters.as_mut().unwrap().ports.push(change);
    }

    /// After a trip over the wire.
    fn findings(&self) -> Vec<String> {
        let evidence: Evidence = serde_json::from_str(&serde_json::to_string(&self.0).unwrap()).unwrap();
        assert_eq!(evidence, self.0);
        let findings = checks::fabric::check(&evidence, None).findings;
        findings.iter().map(|finding| format!("{}: {}", finding.rule, finding.message)).collect()
    }
}

#[test]
fn an_mtu_that_differs_between_the_ends_or_from_the_rest() {
    let mut scene = Scene::new(8);
    assert_eq!(scene.findings(), [""; 0]);
    scene.status("n3", 1).mtu = Some(2048);
    assert_eq!(
        scene.findings(),
        ["ib-mtu-mismatch: the ends of n3 mlx5_0 port 1 <-> leaf2 port 1 disagree on the MTU"]
    );
    scene.status("leaf2", 1).mtu = Some(2048);
    assert_eq!(
        scene.findings(),
        ["ib-mtu-mismatch: n3 mlx5_0 port 1 <-> leaf2 port 1 has an MTU of 2048, where most have 4096"]
    );
}

#[test]
fn a_split_port_and_an_older_card_are_no_fault_but_a_lost_lane_is() {
    let mut scene = Scene::new(8);
    scene.train("n3", "2x HDR");
    assert_eq!(
        scene.findings(),
        ["ib-link-degraded: n3 mlx5_0 port 1 <-> leaf2 port 1 runs at 2x HDR, not 4x HDR"]
    );
    scene.status("leaf2", 1).widths_enabled = [Width::X1, Width::X2].into_iter().collect();
    scene.train("n4", "4x EDR");
    scene.status("n4", 1).speeds_supported = [Speed::Edr].into_iter().collect();
    assert_eq!(scene.findings(), [""; 0]);
}

#[test]
fn a_port_that_keeps_training() {
    let mut scene = Scene::new(8);
    scene.pull(scene.end("leaf2", 20));
    scene.status("leaf2", 20).physical = Physical::Training;
    scene.status("spine2", 2).physical = Physical::Training;
    assert_eq!(scene.findings(), ["ib-port-down: a link does not stay up: leaf2 port 20 <-> spine2 port 2"]);
}

#[test]
fn a_switchs_manager_that_displaces_a_hosts() {
    let mut scene = Scene::new(8);
    scene.manage("spine1", "n1");
    assert_eq!(
        scene.findings(),
        ["sm-duplicate: the switch spine1 is master, so the subnet manager on n1 mlx5_0 only stands by"]
    );
}

#[test]
fn a_manager_is_a_stray_only_where_the_file_plans_others() {
    let file = "name = 'c'\n[networks.a]\nsubnet = '10.0.0.0/24'\n\
        [[nodes]]\nnames = 'n[1-2]'\nroles = ['controller', 'subnet-manager']\naddresses = { a = '10.0.0.[1-2]' }\n\
        [[nodes]]\nnames = 'n[3-8]'\naddresses = { a = '10.0.0.[3-8]' }\n\
        [shares.s]\npath = '/s'\n[slurm]\nstate_dir = '/s/state'\n";
    let cluster = spec::Source::new("cluster.toml", file).parse().unwrap();
    let mut scene = Scene::new(8);
    for (master, standby, strays) in [
        ("n2", "n1", None),
        ("n1", "spine1", None),
        ("n5", "n1", Some("n5 mlx5_0 is master")),
        ("n1", "n5", Some("n5 mlx5_0 is standby")),
    ] {
        scene.manage(master, standby);
        assert_eq!(scene.findings(), [""; 0]);
        let findings = checks::fabric::check(&scene.0, Some(&cluster)).findings;
        let told: Vec<_> =
            findings.iter().map(|finding| finding.message.rsplit(": ").next().unwrap()).collect();
        assert_eq!(told, Vec::from_iter(strays));
    }
}

#[test]
fn drops_and_waiting_are_symptoms_of_a_bad_cable_and_findings_without_one() {
    let mut scene = Scene::new(8);
    scene.raise("leaf1", 19, Counter::RcvRemotePhysicalErrors, 5);
    scene.raise("leaf2", 1, Counter::XmitWait, 90_000_000);
    let wanted = [
        "ib-congestion: leaf2 port 1 <-> n3 mlx5_0 port 1 is congested",
        "ib-packets-dropped: rcv_remote_physical_errors is rising at leaf1 port 19 <-> spine1 port 1",
    ];
    assert_eq!(scene.findings(), wanted);
    scene.raise("n3", 1, Counter::LinkErrorRecovery, 1);
    assert_eq!(scene.findings(), ["ib-link-degraded: n3 mlx5_0 port 1 <-> leaf2 port 1 has rising errors"]);
}

#[test]
fn a_switch_that_is_gone_from_three_levels_is_one_finding() {
    for (name, findings) in [("core5", 1), ("spine20", 1), ("leaf30", 0)] {
        let mut scene = Scene::new(700);
        let switch = scene.0.topology.find(name).unwrap().0.clone();
        let hosts: Vec<_> = switch
            .cabled()
            .map(|(_, far)| far.guid)
            .filter(|&guid| !scene.0.topology.is_switch(guid))
            .collect();
        switch.cabled().for_each(|(near, _)| scene.pull(near));
        let rest = scene
            .0
            .topology
            .nodes()
            .iter()
            .filter(|node| node.guid != switch.guid && !hosts.contains(&node.guid));
        scene.0.topology = rest.cloned().collect();
        assert_eq!(scene.findings().len(), findings, "{name}: {:?}", scene.findings());
    }
}

#[test]
fn a_management_host_leaves_a_spine_or_a_core_what_it_is() {
    // The last leaf has one host, and stays a leaf.
    for places in [&["core1"][..], &["core1", "core2"], &["spine1"]] {
        let mut scene = Scene::new(685);
        for (name, number) in places.iter().zip(1..) {
            let (guid, switch) = (Guid(number), scene.end(name, 1).guid);
            let topology = scene.topology();
            topology
                .add(Node { description: format!("ufm{number} mlx5_0"), ..Node::new(guid, Kind::Host, 1) });
            topology.node_mut(switch).unwrap().ports.push(Port::default());
            topology.connect(End { guid, port: 1 }, End { guid: switch, port: 37 });
        }
        assert_eq!(scene.findings(), [""; 0]);
        let tiers = Tiers::new(&scene.0.topology);
        let levels = ["leaf1", "leaf39", "spine1", "core1"].map(|name| tiers.level(scene.end(name, 1).guid));
        assert_eq!(levels, [0, 0, 1, 2], "{places:?}");

        let conf = slurm_tree(&scene.0.topology, |host| Some(host.to_owned())).to_string();
        assert!(conf.contains(&format!("SwitchName={}-hosts Nodes=ufm1\n", places[0])), "{conf}");
        assert!(conf.contains("SwitchName=spine19 Switches=leaf[19-36]\n"), "{conf}");
        assert!(slurm::topology::Tree::parse(&conf).is_ok());
    }
}

#[test]
fn one_leaf_with_more_uplinks_is_not_the_measure_of_the_others() {
    let mut scene = Scene::new(16);
    let (near, far) = (scene.end("leaf1", 30), scene.end("spine1", 30));
    scene.topology().connect(near, far);
    for name in ["leaf1", "spine1"] {
        *scene.status(name, 30) = *scene.status(name, 1);
    }
    assert_eq!(scene.findings(), [""; 0]);
    scene.pull(scene.end("leaf3", 20));
    assert!(
        matches!(&scene.findings()[..], [one] if one.contains("leaf3 has 3 uplinks, where its like have 4"))
    );
}

#[test]
fn a_few_relay_errors_are_a_note() {
    for (rise, wanted) in [(4, Severity::Info), (99, Severity::Info), (100, Severity::Warning)] {
        let mut scene = Scene::new(8);
        scene.raise("leaf1", 1, Counter::RcvSwitchRelayErrors, rise);
        let findings = checks::fabric::check(&scene.0, None).findings;
        assert_eq!(Vec::from_iter(findings.iter().map(|finding| finding.severity)), [wanted]);
    }
}

#[test]
fn switches_with_the_factorys_name_are_told_apart_by_their_guids() {
    let mut scene = Scene::new(16);
    let (leaf, spine) = (scene.end("leaf3", 20), scene.end("spine2", 3));
    let switches: Vec<_> = scene.0.topology.of_kind(Kind::Switch).map(|switch| switch.guid).collect();
    for guid in switches {
        scene.topology().node_mut(guid).unwrap().description = "Quantum".into();
    }
    scene.pull(leaf);
    let [leaf, spine] = [leaf, spine].map(|end| format!("Quantum ({})", end.guid));
    let wanted =
        format!("{leaf} has 3 uplinks, where its like have 4; no link at {leaf} port 20 <-> {spine} port 3");
    assert_eq!(scene.findings(), [format!("ib-uplinks-uneven: {wanted}")]);
}

#[test]
fn a_half_filled_leaf_below_a_director_stays_a_leaf() {
    // Switches 1 to 6 are leaves, 7 to 10 the director's line boards, and 11 and 12 its fabric boards.
    let uplinks = [[7, 8], [9, 10], [7, 8], [9, 10], [7, 8], [8, 9]].into_iter().zip(1..);
    let uplinks = uplinks.chain((7..=10).map(|board| ([11, 12], board)));
    let hosts = (0..44).map(|host| (host / 8 + 1, 100 + host));
    let mut topology = Topology::default();
    for (lower, upper) in hosts.chain(uplinks.flat_map(|(above, own)| above.map(|upper| (own, upper)))) {
        let [near, far] = [lower, upper].map(|number| {
            let guid = Guid(number);
            topology.add(Node::new(guid, if number < 100 { Kind::Switch } else { Kind::Host }, 36));
            End { guid, port: topology.node(guid).unwrap().cabled().count() as u8 + 1 }
        });
        topology.connect(near, far);
    }
    let tiers = Tiers::new(&topology);
    assert_eq!([1, 6, 8, 11].map(|number| tiers.level(Guid(number))), [0, 0, 1, 2]);
}

#[test]
fn a_silenced_finding_hides_no_fault_elsewhere() {
    let mut scene = Scene::new(8);
    scene.pull(scene.end("leaf2", 20));
    scene.raise("leaf1", 1, Counter::XmitDiscards, 50_000);
    let rules = |ignore: &str| -> Vec<_> {
        let file = format!(
            "name = 't'\n[networks.cluster]\nsubnet = '192.168.0.0/24'\n[[nodes]]\nnames = 'n[2-8]'\n\
             roles = ['compute']\naddresses = {{ cluster = '192.168.0.[2-8]' }}\n[[nodes]]\nnames = 'n1'\n\
             roles = ['controller']\naddresses = {{ cluster = '192.168.0.1' }}\n[health]\nignore = [{ignore}]\n"
        );
        let cluster = spec::Source::new("cluster.toml", file).parse().unwrap();
        let findings = checks::fabric::check(&scene.0, Some(&cluster)).findings;
        findings.into_iter().map(|finding| finding.rule).collect()
    };
    assert_eq!(rules(""), ["ib-uplinks-uneven"]);
    assert_eq!(rules("'ib-uplinks-uneven'"), ["ib-packets-dropped"]);
}
