use proptest::{prelude::*, test_runner::RngSeed};
use slurm::{Conf, Error};

fn parse(text: &str) -> Result<Conf, Error> {
    Conf::parse("etc/slurm.conf", text, &mut |path| match path {
        "etc/lab.d/nodes.conf" => Ok("\nInclude more.conf".to_owned()),
        "etc/lab.d/more.conf" => Ok("# nodes\nNodeName=n1".to_owned()),
        "/loop" => Ok("include /loop".to_owned()),
        _ => Err("no such file".to_owned()),
    })
}

#[test]
fn reads_pairs_as_slurm_does() {
    let conf =
        parse("a=1 B = \"x y\" # c=3\nA=2\nd=x\\#y\\\\\ne=one,\\ # why\ntwo f=\"\"\ng=a\"b\"").unwrap();
    let values = ["a", "b", "c", "d", "e", "f", "g"].map(|key| conf.get(key).unwrap_or("-"));
    assert_eq!(values, ["2", "x y", "-", "x#y\\", "one,two", "", "a\"b\""]);
    assert_eq!(conf.setting("f").unwrap().place.line, 5);
}

#[test]
fn finds_the_controllers() {
    let old = parse("BackupController=b\nControlMachine=a\nControlAddr=10.0.0.1").unwrap();
    let new = parse("ControlMachine=x\nSlurmctldHost=a(10.0.0.1)\nSlurmctldHost=b").unwrap();
    for conf in [old, new] {
        assert_eq!((conf.controllers(), conf.controller_address()), (vec!["a", "b"], Some("10.0.0.1")));
    }
}

#[test]
fn defaults_add_up_and_hold_for_later_lines() {
    let conf = parse(
        "NodeName=a\nNodeName=DEFAULT CPUs=4 Weight=1\nNodeName=default Weight=2\n\
         NodeName=n[1-2] NodeAddr=10.0.0.[8-9]\nPartitionName=DEFAULT Nodes=a\nPartitionName=p",
    )
    .unwrap();
    let [a, _, n2] = conf.nodes() else { panic!() };
    assert_eq!(a.get("CPUs"), None);
    assert_eq!(["cpus", "Weight", "NodeAddr"].map(|key| n2.get(key).unwrap()), ["4", "2", "10.0.0.9"]);
    assert_eq!(conf.partitions()[0].nodes, ["a"]);
}

#[test]
fn partitions_expand_sets_and_all() {
    let conf = parse(
        "PartitionName=all Nodes=ALL\nPartitionName=some Nodes=fast,n3,n1\nPartitionName=none Nodes=\" \"\n\
         NodeName=n[1-2] Feature=x,ssd\nNodeName=n[3-4]\nNodeSet=fast Feature=ssd",
    )
    .unwrap();
    let nodes: Vec<_> = conf.partitions().iter().map(|partition| partition.nodes.join(" ")).collect();
    assert_eq!(nodes, ["n1 n2 n3 n4", "n1 n2 n3", ""]);
}

#[test]
fn infers_the_layout() {
    for (line, layout, cpus) in [
        ("", (1, 1), 1),
        ("Procs=8", (8, 1), 8),
        ("CPUs=16 CoresPerSocket=4 ThreadsPerCore=2", (2, 4), 16),
        ("Sockets=1 CoresPerSocket=6 ThreadsPerCore=2", (1, 6), 12),
        ("CPUs=6 Sockets=1 CoresPerSocket=6 ThreadsPerCore=2", (1, 6), 6),
        ("CPUs=7 Boards=2 SocketsPerBoard=2 CoresPerSocket=3", (4, 3), 12),
        ("Sockets=0 CoresPerSocket=0", (1, 1), 1),
    ] {
        let conf = parse(&format!("NodeName=n {line}")).unwrap();
        assert_eq!((conf.nodes()[0].layout(), conf.nodes()[0].cpus()), (layout, cpus), "{line}");
    }
}

#[test]
fn includes_are_relative_to_the_file_that_names_them() {
    let conf = parse("ClusterName=Lab\nInclude %c.d/nodes.conf").unwrap();
    assert_eq!(conf.nodes()[0].settings.head().place.to_string(), "etc/lab.d/more.conf:2");
}

#[test]
fn errors_name_the_line() {
    let wide = format!("NodeName=n[1-99999]\nPartitionName=p Nodes={}", ["ALL"; 30].join(","));
    for (text, start) in [
        ("NodeName=a \\ \n CPUs=2 \\\nNodeName=b", "etc/slurm.conf:2: the backslash"),
        ("\nInclude gone", "etc/slurm.conf:2: cannot include \"etc/gone\": no such file"),
        ("Include /loop", "/loop:1: includes are over 16 deep"),
        ("a=1\nb=", "etc/slurm.conf:2: b has no value"),
        ("NodeName=a\u{a0}CPUs=2", "etc/slurm.conf:1: Slurm does not take U+00A0"),
        ("NodeName= CPUs=2", "etc/slurm.conf:1: NodeName takes the next key"),
        ("# c\ra=1\r", "etc/slurm.conf:1: lines end in a carriage return"),
        ("some prose", "etc/slurm.conf:1: expected Key=Value"),
        ("NodeName=a RealMemory=16G", "etc/slurm.conf:1: RealMemory must be"),
        ("NodeName=n[1-2]\nNodeName=n2", "etc/slurm.conf:2: node \"n2\" is defined already"),
        ("NodeName=n[1-3] NodeAddr=a,b", "etc/slurm.conf:1: NodeAddr has 2 items for 3 nodes"),
        ("NodeName=n[1-1000000000]", "etc/slurm.conf:1: NodeName="),
        (&wide, "etc/slurm.conf:2: more than 2000000 node names"),
    ] {
        let message = parse(text).unwrap_err().to_string();
        assert!(message.starts_with(start), "{message}");
    }
    assert!(!parse("JobCompPass=open sesame").unwrap_err().to_string().contains("sesame"));
}

const SOUP: &str = r#"(NodeName=|PartitionName=|NodeSet=|Nodes=|CPUs=|DEFAULT|ALL|Include |n\[1-3\]|a=|[a2é ,#"\\\n]){0,25}"#;

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(6817),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn quoted_values_come_back(value in r##"[a =#"\\é\n\u{a0}]{0,8}"##) {
        let quoted = slurm::quote(&value);
        let conf = parse(&format!("A={quoted} B=\"x y\"\nC={quoted}\nD=1")).unwrap();
        prop_assert_eq!(conf.written().len(), 4);
        if slurm::unquotable(&value).is_none() {
            prop_assert_eq!([conf.get("A"), conf.get("C")], [Some(value.as_str()); 2]);
        }
    }

    #[test]
    fn windows_files_read_like_clean_ones(text in SOUP) {
        let read = |text: &str| parse(text).map(|conf| conf.written().cloned().collect::<Vec<_>>());
        prop_assert_eq!(read(&text), read(&format!("\u{feff}{}", text.replace('\n', "\r\n"))));
    }
}
