//! Managed networks and shares, accounts, limits and a standby: the values that reach the cluster.

use std::net::Ipv4Addr;

use spec::{Cluster, Dhcp, Export, Gateway, Lvm, Nat, NetworkKind, NodeAccess, Sharing, UserLimits};

use crate::{EVERY_KEY, THREE_PC, UNMANAGED, cluster, edited, replaced};

const NAT: &str = r#"{ node = "store", uplink = "wan0" }"#;

fn with(old: &str, new: &str) -> Cluster {
    cluster(&replaced(EVERY_KEY, old, new))
}

fn lan(last: u8) -> Ipv4Addr {
    Ipv4Addr::new(10, 0, 0, last)
}

#[test]
fn networks() {
    let cluster = cluster(EVERY_KEY);
    let (fast, main) = (cluster.mpi_network(), cluster.main_network());
    assert_eq!((fast.name.as_str(), fast.kind, fast.mtu), ("fast", NetworkKind::Thunderbolt, Some(9000)));
    assert_eq!((main.kind, main.mtu), (NetworkKind::Ethernet, None));
    let nat = Some(Nat { node: 2, uplink: "wan0".into() });
    assert_eq!(main.gateway, Some(Gateway { address: lan(3), nat }));
    assert_eq!(main.dns, [Ipv4Addr::new(192, 0, 2, 53), Ipv4Addr::new(192, 0, 2, 54)]);
    assert_eq!(main.dhcp, Some(Dhcp { first: lan(100), last: lan(199), server: 2 }));
    let interfaces = |node: usize| -> Vec<_> {
        cluster.ports(&cluster.nodes[node]).map(|port| port.interface.unwrap_or("-")).collect()
    };
    assert_eq!([0, 2, 3].map(interfaces), [vec!["eno1"], vec!["eth7"], vec!["eno1", "tb0"]]);
    assert_eq!(cluster.notes, [""; 0]);
}

#[test]
fn behind_a_router_the_controller_serves_dhcp_if_it_can() {
    let routed = replaced(EVERY_KEY, NAT, "'10.0.0.254'");
    let served = |text: &str| cluster(text).main_network().dhcp.map(|dhcp| dhcp.server);
    assert_eq!(cluster(&routed).main_network().gateway, Some(Gateway { address: lan(254), nat: None }));
    assert_eq!(served(&routed), Some(0));
    assert_eq!(served(&replaced(&routed, "interface = \"eno1\"", "")), Some(2));
}

#[test]
fn the_kind_follows_from_the_interface() {
    let text = replaced(EVERY_KEY, "kind = \"thunderbolt\"", "");
    assert_eq!(cluster(&text).networks[0].kind, NetworkKind::Ethernet);
    assert_eq!(cluster(&text.replace("tb0", "thunderbolt0")).networks[0].kind, NetworkKind::Thunderbolt);
}

#[test]
fn shares_and_users() {
    let cluster = cluster(EVERY_KEY);
    let lvm = Some(Lvm { group: "vg0".into(), volume: "big".into(), size: 3 << 39 });
    let (owner, group) = (Some("zoe".into()), Some("staff".into()));
    let guests = ["10.0.0.100/30", "10.0.0.104/30", "192.0.2.0/24"].map(|net| net.parse().unwrap()).into();
    assert_eq!(
        cluster.shares[0].export,
        Some(Export { server: 2, owner, group, mode: Some(0o2775), lvm, quota: None, guests })
    );
    assert_eq!((cluster.shares[0].homes, cluster.shares[1].homes), (true, false));
    assert_eq!(cluster.shares[1].export, None);
    let zoe = &cluster.users[0];
    assert!(matches!(&zoe.ssh_keys[..], [key] if EVERY_KEY.contains(&format!("[\"{key}\"]"))));
    assert_eq!(zoe.groups, ["staff", "video"]);
    assert_eq!(zoe.accounts, ["vision"]);
}

#[test]
fn a_share_at_home_holds_the_homes_unless_it_declines() {
    assert!(cluster(UNMANAGED).shares[0].homes);
    assert!(!cluster(&edited("[shares.home]", "[shares.home]\nhomes = false")).shares[0].homes);
    assert!(!with("[shares.state]", "[shares.h]\npath = '/home'\n[shares.state]").shares[1].homes);
}

#[test]
fn slurm() {
    let cluster = cluster(EVERY_KEY);
    assert_eq!(cluster.controller().name.as_str(), "head1");
    assert_eq!(cluster.standby().map(|node| node.name.as_str()), Some("head2"));
    assert_eq!(cluster.slurm.node_access, NodeAccess::Jobs);
    let accounts = cluster.slurm.accounting.iter().flat_map(|accounting| &accounting.accounts);
    let accounts: Vec<_> = accounts.map(|account| (account.name.as_str(), account.shares)).collect();
    assert_eq!(accounts, [("physics", 3), ("vision", 1), ("general", 1)]);

    let [short, whole] = &cluster.slurm.partitions[..] else { panic!("two partitions") };
    assert_eq!((short.sharing, whole.sharing), (Sharing::Cores, Sharing::Exclusive));
    assert_eq!([short.default_minutes, short.cpus_per_gpu, short.max_cpus_per_node], [120, 2, 6].map(Some));
    let [running_jobs, submitted_jobs, nodes, cpus, gpus] = [1, 2, 3, 4, 5].map(Some);
    let limits = UserLimits { running_jobs, submitted_jobs, nodes, cpus, gpus, memory_mib: Some(6144) };
    assert_eq!((short.per_user, whole.per_user), (Some(limits), None));
}

#[test]
fn partitions_inherit_sharing() {
    let text = edited("[slurm]", "[slurm]\nsharing = 'exclusive'");
    let sharing = |text: &str| -> Vec<_> {
        cluster(text).slurm.partitions.iter().map(|partition| partition.sharing).collect()
    };
    assert_eq!(sharing(&format!("{text}\nsharing = 'cores'")), [Sharing::Exclusive, Sharing::Cores]);
    assert_eq!(sharing(text.split("[slurm.partitions").next().unwrap()), [Sharing::Exclusive]);
}

#[test]
fn the_three_pc_example_loads_whole() {
    let cluster = cluster(THREE_PC);
    let gateway = cluster.main_network().gateway.clone().unwrap();
    assert_eq!(gateway.nat, Some(Nat { node: 0, uplink: "enp111s0".into() }));
    let lvm = cluster.shares[0].export.clone().unwrap().lvm;
    assert_eq!(lvm, Some(Lvm { group: "ubuntu-vg".into(), volume: "data".into(), size: 3 << 39 }));
    assert_eq!((cluster.notes.len(), cluster.slurm.accounting), (0, None));
}

#[test]
fn keys_without_effect_become_notes() {
    let text = THREE_PC.replace("interface =", "#").replace("server =", "#");
    let idle = cluster(&text.replace("[users.alice]", "[users.alice]\naccount = 'a'"));
    let wanted = [
        "[networks.cluster] has no `interface`, so it is not managed: `gateway`, `dns` and `dhcp` have no effect",
        "[shares.data] has no `server`, so it is not managed: `owner`, `mode` and `lvm` have no effect",
        "[slurm] has no `accounting = true`, so there are no accounts: `account` in [users.NAME] has no effect",
    ];
    assert_eq!(idle.notes, wanted);
    let network = idle.main_network();
    assert_eq!((&network.gateway, network.dhcp, network.dns.len()), (&None, None, 0));
    assert_eq!((&idle.shares[0].export, idle.users[0].accounts.len()), (&None, 0));

    let notes = with("roles = \"login\"", "").notes;
    assert_eq!(notes, ["MPI cannot use `fast` on store, for lack of an address there"]);
}

#[test]
fn other_spellings_and_agreeing_options_give_the_same_cluster() {
    for (old, new) in [
        ("100-10", "100 - 10"),
        ("\"192.0.2.54\"", "\"192.0.2.54\", \" 192.0.2.53\""),
        ("\"video\"", "\"video\", \"staff\""),
        ("Weight", "Gres = 'gpu:v100:1,gpu:a100:2', Weight"),
        ("sharing = \"exclusive\"", "sharing = 'exclusive'\noptions.Shared = 'Exclusive'"),
        ("PriorityTier", "OverSubscribe = false, DefaultTime = '2:00:00', PriorityTier"),
        ("PriorityTier", "DefCpuPerGPU = 2, MaxCPUsPerNode = 6, PriorityTier"),
        ("MaxJob", "SelectType = 'cons_tres'\nProctrackType = 'proctrack/cgroup'\nMaxJob"),
        ("MaxJob", "AccountingStorageType = 'accounting_storage/slurmdbd'\nMaxJob"),
        ("MaxJob", "AccountingStorageHost = 'head1'\nAccountingStoragePort = 6819\nMaxJob"),
        ("MaxJob", "SlurmctldHost = ['head1', 'head2(10.0.0.2)']\nMaxJob"),
        ("MaxJob", "BackupController = 'head2'\nBackupAddr = '10.0.0.2'\nMaxJob"),
    ] {
        assert_eq!(with(old, new), cluster(EVERY_KEY), "{new}");
    }
}

#[test]
fn without_the_key_an_option_stands_in_or_passes() {
    let options = "OverSubscribe = 'EXCLUSIVE', DefaultTime = 30, DefCpuPerGPU = 3";
    let short = cluster(&edited("PriorityTier = 2", options)).slurm.partitions.remove(0);
    assert_eq!((short.sharing, short.default_minutes), (Sharing::Exclusive, Some(30)));
    assert!(short.options.iter().map(|option| &option.key).eq(["DefCpuPerGPU"]));

    let slurm = cluster(&edited("DisableRootJobs = true", "AccountingStorageHost = 'elsewhere'")).slurm;
    assert_eq!((slurm.accounting, slurm.options[1].value.as_str()), (None, "elsewhere"));
}
