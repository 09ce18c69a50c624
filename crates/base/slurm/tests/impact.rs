use slurm::{Conf, Version, impact, queue};

const BEFORE: &str = "ClusterName=c\nSlurmctldHost=head\nSelectType=select/cons_res\n\
    NodeName=n[1-2] CPUs=4\nNodeName=n3 CPUs=4 Gres=gpu:1\nPartitionName=a Nodes=ALL\nPartitionName=b Nodes=n1\n";

const QUEUE: &str = "1|RUNNING|a|n1|||u\n2|SUSPENDED|a|n3|||u\n3|PENDING|a,b||||u\n\
    4|PENDING|a||n3||u\n5|PENDING|a|||n3|u\n";

fn hazards(before: &str, after: &str, version: &str) -> Vec<impact::Hazard> {
    let conf = |text| Conf::parse("slurm.conf", text, &mut |_| Err(String::new())).unwrap();
    impact::hazards(&conf(before), &conf(after), version.parse::<Version>().unwrap())
}

/// Each hazard of one edit, with the ids of the jobs that it hits.
fn outcome(old: &str, new: &str, version: &str) -> Vec<String> {
    let jobs = queue::parse(QUEUE).unwrap();
    let after = if old.is_empty() { format!("{BEFORE}{new}") } else { BEFORE.replace(old, new) };
    let describe = |hazard: &impact::Hazard| {
        let ids: String = jobs.iter().filter(|job| hazard.hits(job)).map(|job| job.id.as_str()).collect();
        format!("{hazard}: {ids}")
    };
    hazards(BEFORE, &after, version).iter().map(describe).collect()
}

#[test]
fn names_what_kills_jobs() {
    for (old, new, expected) in [
        ("NodeName=n3", "NodeName=n4", "node n3 is removed: 245"),
        ("Name=b", "Name=c", "partition b is removed: 3"),
        ("2] CPUs=4", "2] CPUs=2", "nodes n[1-2] get another core count: 1"),
        (" Gres=gpu:1", "", "node n3 loses or changes its Gres: 2"),
        ("", "DownNodes=n1", "node n1 is set DOWN: 1"),
        ("SelectType=select/cons_res", "", "SelectType changes from select/cons_res to select/linear: 12345"),
        ("", "SlurmdPort=7000", "SlurmdPort changes from 6818 to 7000: 12"),
        ("=head", "=n1", "the controller changes from head to n1: 12"),
    ] {
        assert_eq!(outcome(old, new, "22.05"), [expected]);
    }
}

#[test]
fn is_silent_about_what_jobs_survive() {
    for (old, new) in [
        ("n[1-2] CPUs=4", "n[0-2] Sockets=1 CoresPerSocket=4 ThreadsPerCore=2 RealMemory=9"),
        ("Nodes=ALL", "Nodes=n2 MaxTime=1"),
        ("cons_res", "cons_tres"),
        ("ClusterName=c", "ClusterName=C"),
        ("=head", "=head(10.0.0.1)"),
        ("", "SlurmdSpoolDir=/var/spool/slurmd/ SwitchType=switch/none SlurmctldPort=6817"),
        (
            "",
            "ProctrackType=proctrack/pgid TaskPlugin=task/affinity SelectTypeParameters=CR_Core MpiDefault=pmix",
        ),
        ("", "DownNodes=n1 State=DRAIN"),
    ] {
        assert_eq!(outcome(old, new, "22.05"), [""; 0], "{new}");
    }
}

#[test]
fn follows_the_release() {
    assert!(outcome("SelectType=select/cons_res", "", "23.11").is_empty());
    assert_eq!(outcome("", "JobAcctGatherType=jobacct_gather/linux", "22.05").len(), 1);
    assert!(outcome("", "JobAcctGatherType=jobacct_gather/linux", "23.02").is_empty());
}

#[test]
fn says_how_to_keep_the_old_value() {
    let found = hazards("SlurmdSpoolDir=/tmp/slurmd", "", "24.11");
    assert_eq!(found[0].remedy().unwrap(), r#"set SlurmdSpoolDir = "/tmp/slurmd" under [slurm.options]"#);
}
