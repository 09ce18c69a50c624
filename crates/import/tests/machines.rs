use import::{Draft, Error, Machine, SshSettings};
use model::Hardware;
use proptest::{prelude::*, test_runner::RngSeed};
use spec::Cluster;

/// `addresses` is written as in "eth0=10.0.0.1/24 ib0=10.1.0.1/24".
fn machine(ssh_host: &str, hostname: &str, addresses: &str) -> Machine {
    let pairs = addresses.split(' ').chain(["lo=127.0.0.1/8"]).filter_map(|pair| pair.split_once('='));
    Machine {
        ssh_host: ssh_host.to_owned(),
        hostname: hostname.to_owned(),
        addresses: pairs.map(|(interface, own)| (interface.to_owned(), own.parse().unwrap())).collect(),
        hardware: Hardware { sockets: 1, cores_per_socket: 6, threads: 2, memory: 32 << 30 },
        runs_controller: false,
        runs_worker: false,
        users: Vec::new(),
        shared_mounts: Vec::new(),
    }
}

fn three(make: impl Fn(u8) -> Machine) -> Vec<Machine> {
    (1..=3).map(make).collect()
}

fn fresh(n: u8) -> Machine {
    let addresses = format!("nat=10.0.2.15/24 docker0=172.17.0.{n}/16 eth0=10.0.0.{n}/24");
    machine(&format!("10.0.0.{n}"), "debian", &addresses)
}

fn try_draft(machines: &[Machine]) -> Result<Draft, Error> {
    import::from_machines("lab", machines, &SshSettings::default())
}

fn convert(machines: &[Machine]) -> (Draft, Cluster) {
    let draft = try_draft(machines).unwrap();
    let cluster = spec::Source::new("cluster.toml", &draft.text).parse().unwrap();
    (draft, cluster)
}

#[test]
fn fresh_machines_get_names_and_one_network() {
    let (draft, cluster) = convert(&three(fresh));
    assert_eq!((cluster.networks.len(), cluster.controller().name.as_str()), (1, "debian1"));
    let group = "[[nodes]]\n# Found on debian[2-3]: 1 socket of 6 cores, 2 threads per core, 32.0 GiB.\n\
        names = \"debian[2-3]\"\naddresses = { cluster = \"10.0.0.[2-3]\" }\n";
    assert!(draft.text.ends_with(group), "{}", draft.text);
}

#[test]
fn the_typed_name_replaces_a_repeated_one() {
    let (_, cluster) = convert(&three(|n| Machine { ssh_host: format!("admin@pc{n}.lan"), ..fresh(n) }));
    assert_eq!(
        (cluster.nodes[2].name.as_str(), cluster.nodes[2].ssh_host.as_deref()),
        ("pc3", Some("pc3.lan"))
    );
    assert_eq!(cluster.ssh.user.as_deref(), Some("admin"));
}

#[test]
fn the_network_that_was_typed_comes_first() {
    let both = |n| format!("eth0=10.0.0.{n}/24 eth1=10.1.0.{n}/16");
    let (_, cluster) = convert(&three(|n| machine(&format!("10.1.0.{n}"), &format!("n{n}"), &both(n))));
    assert_eq!(cluster.main_network().subnet.to_string(), "10.1.0.0/16");
    assert_eq!(cluster.networks[1].name, "eth0");
}

#[test]
fn a_running_controller_keeps_its_roles() {
    let (_, cluster) =
        convert(&three(|n| Machine { runs_controller: n == 2, runs_worker: n != 2, ..fresh(n) }));
    assert!(cluster.nodes[1].roles.controller && !cluster.nodes[1].roles.compute);
}

#[test]
fn routed_machines_get_a_guess_and_strangers_an_error() {
    let (_, cluster) = convert(&three(|n| machine(&format!("n{n}"), "x", &format!("eth0=10.0.{n}.5/32"))));
    assert_eq!(cluster.main_network().subnet.to_string(), "10.0.0.0/22");
    let apart = [machine("a", "a", "eth0=10.0.0.1/24"), machine("b", "b", "eth0=192.168.0.1/24")];
    assert!(try_draft(&apart).unwrap_err().to_string().contains("b: 192.168.0.1/24"));
    assert!(try_draft(&[fresh(1), fresh(1)]).is_err() && try_draft(&[]).is_err());
}

#[test]
fn only_what_agrees_is_carried() {
    let mut machines = three(fresh);
    machines[0].users = vec![("alice".into(), 2001), ("bob".into(), 2002), ("carol".into(), 2004)];
    machines[1].users = vec![("alice".into(), 2001), ("bob".into(), 2003), ("dave".into(), 2004)];
    machines[1].shared_mounts = vec!["/srv/data".into(), "/mnt/data".into(), "/mnt/own".into()];
    machines[2].shared_mounts = vec!["/srv/data".into(), "/mnt/data".into()];
    let (draft, cluster) = convert(&machines);
    assert!(cluster.users.iter().map(|user| (user.name.as_str(), user.uid)).eq([("alice", Some(2001))]));
    assert!(cluster.shares.iter().all(|share| share.export.is_none()));
    assert!(cluster.nodes.iter().flat_map(|node| cluster.ports(node)).all(|port| port.interface.is_none()));
    assert_eq!(cluster.shares.iter().map(|share| &share.name).collect::<Vec<_>>(), ["data", "data-2"]);
    for left_out in ["bob", "carol", "dave", "/mnt/own"] {
        assert!(draft.notes.iter().any(|note| note.contains(left_out)), "{left_out}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(6817),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn text_from_machines_stays_text(text in "([a1/.\"\\\\\n\r\u{1b}\u{202e}é ]|\\[users.x\\]){0,8}") {
        let (draft, cluster) = convert(&three(|n| {
            let mut machine = Machine { hostname: text.clone(), ..fresh(n) };
            machine.addresses.push((text.clone(), format!("10.9.0.{n}/24").parse().unwrap()));
            machine.users.push((text.clone(), 2001));
            machine.shared_mounts.push(format!("/{text}"));
            machine
        }));
        prop_assert!(cluster.users.iter().all(|user| user.name == text));
        prop_assert!(!draft.text.contains(['\r', '\u{1b}', '\u{202e}']), "{:?}", draft.text);
        prop_assert!(draft.notes.iter().all(|note| !note.contains(char::is_control)));
    }
}
