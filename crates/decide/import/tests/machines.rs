use import::{Companions, Draft, Error, Machine, SlurmFiles, SlurmMachine, SshSettings};
use proptest::{prelude::*, test_runner::RngSeed};
use protocol::Hardware;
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
        slurm_prefix: None,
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

/// Each machine is on two networks, and was typed by its address on the first. Slurm uses the second.
fn with_slurm(conf: &str, file: impl Fn(u8, &str) -> Option<String>) -> (Draft, Cluster) {
    let files = SlurmFiles::read("slurm.conf", conf, None, &mut |name| Ok(file(1, name))).unwrap();
    let visit = |n| SlurmMachine {
        machine: Machine {
            users: vec![("alice".into(), 2001)],
            ..machine(
                &format!("10.0.0.{n}"),
                &format!("n{n}"),
                &format!("eth0=10.0.0.{n}/24 eth1=10.1.0.{n}/16"),
            )
        },
        files: Companions::beside("slurm.conf", &mut |name| Ok(file(n, name))).unwrap(),
    };
    let hosts_file = |name: &str| (name == "n2").then_some([10, 1, 0, 2].into());
    let draft =
        import::from_slurm_machines(&files, &[3, 2, 1].map(visit), &SshSettings::default(), &hosts_file)
            .unwrap();
    let cluster = spec::Source::new("cluster.toml", &draft.text).parse().unwrap();
    (draft, cluster)
}

#[test]
fn a_running_slurm_keeps_its_name_roles_and_network() {
    let (_, cluster) =
        with_slurm("ClusterName=old\nSlurmctldHost=n1\nNodeName=n2\nPartitionName=p Nodes=n2", |_, _| None);
    let nodes = cluster.nodes.iter().map(|node| {
        let spec::Roles { controller, compute, login, .. } = node.roles;
        format!(
            "{} {} {} {controller} {compute} {login}",
            node.name,
            node.address,
            node.ssh_host.as_ref().unwrap()
        )
    });
    assert_eq!(
        nodes.collect::<Vec<_>>(),
        [
            "n1 10.1.0.1 10.0.0.1 true false false",
            "n2 10.1.0.2 10.0.0.2 false true false",
            "n3 10.1.0.3 10.0.0.3 false false true"
        ]
    );
    assert_eq!(
        (cluster.main_network().subnet.to_string(), cluster.networks.len()),
        ("10.1.0.0/16".into(), 2)
    );
    assert_eq!((&*cluster.name, &*cluster.slurm.partitions[0].name, cluster.users.len()), ("old", "p", 1));
}

#[test]
fn a_workstation_that_calls_itself_localhost_gets_its_own_name() {
    let conf =
        "SlurmctldHost=localhost\nNodeName=localhost NodeAddr=127.0.0.1\nPartitionName=p Nodes=localhost";
    let files = SlurmFiles::read("slurm.conf", conf, None, &mut |_| Ok(None)).unwrap();
    let visit = SlurmMachine {
        machine: machine("10.0.0.1", "desk", "eth0=10.0.0.1/24"),
        files: Companions::default(),
    };
    let draft = import::from_slurm_machines(&files, &[visit], &SshSettings::default(), &|_| None).unwrap();
    let cluster = spec::Source::new("cluster.toml", &draft.text).parse().unwrap();
    assert!(
        matches!(&cluster.nodes[..], [only] if only.name.as_str() == "desk" && only.roles.compute),
        "{}",
        draft.text
    );
}

#[test]
fn each_machine_keeps_its_own_files() {
    let conf = "SlurmctldHost=n1\nAccountingStorageType=accounting_storage/slurmdbd\nGresTypes=gpu\nNodeName=n[1-3] Gres=gpu:1";
    let (draft, cluster) = with_slurm(conf, |n, name| match name {
        "gres.conf" => (n < 3).then(|| format!("Name=gpu File=/dev/nvidia{n}")),
        _ => Some(format!("AllowedRAMSpace=9{n}")),
    });
    let device =
        |node: &spec::Node| Some((node.gpus.as_ref()?.len(), node.gres.as_ref()?[0][1].value.clone()));
    let devices: Vec<_> = cluster.nodes.iter().map(device).collect();
    assert_eq!(devices, [Some((1, "/dev/nvidia1".into())), Some((1, "/dev/nvidia2".into())), None]);
    assert!(cluster.slurm.cgroup.is_none() && draft.text.contains("cgroup.conf differs between the nodes"));
    assert!(cluster.users.is_empty(), "a listed user would get another default account");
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

#[test]
fn a_slurm_from_elsewhere_becomes_the_source() {
    let machines = three(|n| Machine { slurm_prefix: (n != 3).then(|| "/opt/slurm".to_owned()), ..fresh(n) });
    let draft = import::from_machines("c", &machines, &Default::default()).unwrap();
    assert!(draft.text.contains("[slurm]\nsource = { installed = \"/opt/slurm\" }\n"), "{}", draft.text);
    assert!(draft.notes.iter().any(|note| note.starts_with("no such Slurm was found under /opt/slurm on")));
}
