use std::{fmt::Write, path::Path};

use spec::SlurmOption;

use crate::{MINIMAL, UNMANAGED, cluster, edited};

fn words(options: &[SlurmOption]) -> String {
    options.iter().map(|option| format!("{}={}", option.key, option.value)).collect::<Vec<_>>().join(" ")
}

#[test]
fn the_basic_keys_reach_the_cluster_in_written_order() {
    let cluster = cluster(UNMANAGED);
    assert_eq!(cluster.packages, ["g++", "libstdc++6"]);
    assert_eq!(cluster.ssh.config.as_deref(), Some(Path::new("/site/ssh/config")));
    assert_eq!(cluster.ssh.jump.as_ref(), Some(&cluster.controller().name));
    assert_eq!(cluster.controller().ssh_host.as_deref(), Some("head.example.org"));
    assert_eq!(cluster.main_network().name, "lan");
    assert_eq!(nodeset::fold(cluster.nodes.iter().map(|node| &node.name)), "head,n[08-09],big");
    assert_eq!(cluster.shares[0].path, "/home");
    assert_eq!(cluster.users.iter().map(|user| user.uid).collect::<Vec<_>>(), [Some(2001), None]);
    assert_eq!(
        words(&cluster.slurm.options),
        "SchedulerParameters=bf_continue,bf_window=4320 DisableRootJobs=YES"
    );

    let big = &cluster.nodes[3];
    assert_eq!(big.address.octets(), [10, 0, 0, 20]);
    assert_eq!(big.other_addresses, [(0, [10, 1, 0, 10].into())]);
    assert_eq!(big.hardware.map(|hardware| (hardware.cores(), hardware.memory)), Some((8, 16 << 30)));
    assert_eq!(words(&big.options), "Weight=10 CPUs=8");

    let [short, long] = &cluster.slurm.partitions[..] else { panic!("two partitions") };
    assert_eq!((&short.nodes[..], short.default, short.memory_per_cpu_mib), (&[3, 1][..], false, Some(1536)));
    assert_eq!((&long.nodes[..], long.default, long.max_minutes), (&[1, 2, 3][..], true, None));
}

#[test]
fn a_file_without_partitions_gets_main() {
    let cluster = cluster(MINIMAL.split("[slurm.partitions").next().unwrap());
    let [main] = &cluster.slurm.partitions[..] else { panic!("one partition") };
    assert_eq!((main.name.as_str(), main.nodes.len(), main.default), ("main", 3, true));
}

#[test]
fn other_spellings_give_the_same_cluster() {
    for (old, new) in [
        ("all-keys", "All-Keys"),
        ("\"g++\",", "\"g++\", \"g++\","),
        ("default = true", "nodes = \"ALL\"\noptions.Default = \"yes\""),
        ("max_time = \"1d12h\"", "max_time = \"1-12:00:00\""),
        ("max_time = \"1d12h\"", "max_time = \"36H\""),
        (
            "max_time = \"1d12h\"\nmemory_per_cpu = \"1.5G\"\noptions = {",
            "memory_per_cpu = \"1536M\"\noptions = { MaxTime = 2160,",
        ),
        ("default = true", "default = true\nmax_time = \"infinite\""),
        ("PriorityTier", "Nodes = \"n08,big\", MaxTime = \"36:00:00\", DefMemPerCPU = 1536, PriorityTier"),
        (
            "state_dir = \"/var/spool/state\"\n\n[slurm.options]",
            "[slurm.options]\nStateSaveLocation = \"/var/spool/state/\"",
        ),
        ("Disable", "ClusterName = \"all-keys\"\nSlurmctldHost = \"head(10.0.0.1)\"\nDisable"),
        ("Disable", "SlurmUser = \"slurm\"\nAuthType = \"auth/munge\"\nControlAddr = \"10.0.0.1\"\nDisable"),
    ] {
        assert_eq!(cluster(&edited(old, new)), cluster(UNMANAGED), "{new}");
    }
}

#[test]
fn ten_thousand_separate_tables_load() {
    let mut text = "name = 'big'\nnetworks.lan.subnet = '10.0.0.0/16'\n".to_owned();
    for n in 1..=10_000 {
        let role = if n == 1 { "controller" } else { "compute" };
        let address = format!("10.0.{}.{}", n / 256, n % 256);
        writeln!(text, "[[nodes]]\nnames = 'n{n}'\nroles = '{role}'\naddresses.lan = '{address}'").unwrap();
    }
    assert_eq!(cluster(&text).slurm.partitions[0].nodes.len(), 9_999);
}
