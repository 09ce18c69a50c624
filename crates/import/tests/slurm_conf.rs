use std::net::Ipv4Addr;

use import::{Draft, SshSettings};
use proptest::{prelude::*, sample::select, test_runner::RngSeed};
use slurm::{Conf, Setting};
use spec::{Cluster, SlurmOption};

fn conf(text: &str) -> Conf {
    Conf::parse("slurm.conf", text, &mut |_| Err(String::new())).unwrap()
}

/// Knows `head` and `n1` to `n99`, and gives `own` the loopback address that Debian's installer does.
fn lookup(name: &str) -> Option<Ipv4Addr> {
    match name {
        "head" => Some(Ipv4Addr::new(10, 0, 0, 100)),
        "own" => Some(Ipv4Addr::new(127, 0, 1, 1)),
        _ => Some(Ipv4Addr::new(10, 0, 0, name.split('.').next()?.strip_prefix('n')?.parse().ok()?)),
    }
}

fn draft(text: &str) -> Draft {
    import::from_slurm_conf(&conf(text), &SshSettings::default(), &lookup).unwrap()
}

fn cluster(draft: &Draft) -> Cluster {
    spec::Source::new("cluster.toml", &draft.text).parse().unwrap()
}

fn has_note(draft: &Draft, part: &str) -> bool {
    draft.notes.iter().any(|note| note.contains(part))
}

#[test]
fn writes_the_recorded_file() {
    assert_eq!(draft(include_str!("data/slurm.conf")).text, include_str!("data/cluster.toml"));
}

#[test]
fn never_invents_an_address() {
    let draft =
        draft("SlurmctldHost=own\nNodeName=own,n1,x[1-2]\nNodeName=far NodeAddr=192.0.2.1\nNodeName=n2");
    assert!(!draft.complete && has_note(&draft, "for own,x[1-2]: none") && has_note(&draft, "for far: what"));
    let error = spec::Source::new("cluster.toml", &draft.text).parse().unwrap_err();
    assert!(error.message().contains("FILL-IN"), "{error}");
}

#[test]
fn knows_the_controller_under_another_name() {
    for lines in [
        "SlurmctldHost=n1.example.org\nNodeName=n1",
        "SlurmctldHost=gate(10.0.0.1)\nNodeName=n1",
        "SlurmctldHost=gate\nNodeName=n1 NodeHostname=gate",
        "ControlMachine=localhost\nNodeName=localhost NodeAddr=10.0.0.1",
    ] {
        assert_eq!(cluster(&draft(lines)).nodes.len(), 1, "{lines}");
    }
}

#[test]
fn partitions_follow_renamed_nodes() {
    let draft = draft("SlurmctldHost=head\nNodeName=n[1-2].lan\nPartitionName=p Nodes=n2.lan,gone");
    assert!(has_note(&draft, "became n[1-2]") && has_note(&draft, "without gone"));
    assert_eq!(cluster(&draft).slurm.partitions[0].nodes, [2]);
}

#[test]
fn nodes_may_still_claim_more_than_they_have() {
    let draft = draft("SlurmctldHost=head\nFastSchedule=2\nSlurmdParameters=shutdown_on_reboot\nNodeName=n1");
    assert_eq!(cluster(&draft).slurm.options[0].value, "shutdown_on_reboot,config_overrides");
}

#[test]
fn secrets_stay_behind() {
    let draft = draft(
        "SlurmctldHost=head\nAccountingStoragePass=sesame\nAccountingStoragePass=sesame\nJobCompPas=sesame\n\
         JobCompLoc=http://me:sesame@db/jobs\nJobCompParams=password=sesame\nNodeName=n1 JobCompPass=sesame",
    );
    assert!(!format!("{draft:?}").contains("sesame"));
    assert!(has_note(&draft, "slurm.conf:3: AccountingStoragePass: it may hold a secret"));
}

#[test]
fn a_part_of_a_file_is_refused() {
    for text in ["", "SlurmctldHost=head", "NodeName=n1"] {
        assert!(import::from_slurm_conf(&conf(text), &SshSettings::default(), &lookup).is_err());
    }
}

const GLOBALS: &str = "ClusterName=c ClusterName=$x StateSaveLocation=/tmp StateSaveLocation=rel SlurmUser=root \
    FastSchedule=1 killwait=30 KillWait=007 SelectType=select/linear SchedulerType=sched/wiki Odd=1 Sockets=2 \
    BackupController=b SlurmctldHost=n1 ControlMachine=x GresTypes=gpu MailProg=`x` Prolog=/a\\#b JobCompPass=x \
    MailDomain=\u{1b}[2J DownNodes=n1 SlurmctldAddr=vip";
const NODE_KEYS: &str = "CPUs=4 Procs=8 CPUs=7 Sockets=2 CoresPerSocket=2 ThreadsPerCore=2 RealMemory=4000 \
    RealMemory=1 RealMemory=0 Weight=3 Feature=a,b Gres=gpu:1 State=UNKNOWN State=DRAIN Odd=1 KillWait=1";
const PARTITION_KEYS: &str = "Nodes=ALL Nodes=n1 Nodes=n1,gone Nodes=\"\" Default=YES Default=NO MaxTime=1-2 \
    MaxTime=0 MaxTime=soon MaxTime=INFINITE DefMemPerCPU=100 DefMemPerCPU=9000 DefMemPerNode=5 Shared=NO Odd=1";

fn pairs(pool: &'static str, between: &'static str) -> impl Strategy<Value = String> {
    let pool: Vec<&str> = pool.split(' ').collect();
    prop::collection::vec(select(pool), 0..7).prop_map(move |pairs| pairs.join(between))
}

fn holds(options: &[SlurmOption], setting: &Setting) -> bool {
    options.iter().any(|option| setting.is(&option.key) && option.value == setting.value)
}

/// Looks for the option's effect in the cluster that `spec` reads from the draft.
fn landed(setting: &Setting, cluster: &Cluster) -> bool {
    let Setting { value, .. } = setting;
    let (nodes, partitions) = (&cluster.nodes, &cluster.slurm.partitions);
    let counted = |count: fn(&model::Hardware) -> u32| {
        nodes.iter().filter_map(|node| node.hardware).any(|hardware| count(&hardware).to_string() == *value)
    };
    let as_own_key = match setting.key.as_str() {
        "ClusterName" => cluster.name == *value,
        "SlurmctldHost" => cluster.controller().name.as_str() == value,
        "StateSaveLocation" => cluster.slurm.state_dir.as_ref() == Some(value),
        "NodeName" => value == "DEFAULT" || nodes.iter().any(|node| node.name.as_str() == value),
        "CPUs" | "Procs" => counted(model::Hardware::cores),
        "Sockets" => counted(|hardware| hardware.sockets),
        "CoresPerSocket" => counted(|hardware| hardware.cores_per_socket),
        "ThreadsPerCore" => counted(|hardware| hardware.threads),
        "PartitionName" => value == "DEFAULT" || partitions.iter().any(|partition| partition.name == *value),
        "Nodes" => {
            partitions.iter().any(|partition| partition.nodes.len() == if value == "ALL" { 2 } else { 1 })
        }
        "Default" => partitions.iter().any(|partition| Some(partition.default) == setting.switch()),
        "MaxTime" => {
            partitions.iter().any(|partition| Ok(partition.max_minutes) == slurm::parse_minutes(value))
        }
        "DefMemPerCPU" => partitions.iter().any(|partition| partition.memory_per_cpu_mib == setting.number()),
        _ => false,
    };
    as_own_key
        || holds(&cluster.slurm.options, setting)
        || nodes.iter().any(|node| holds(&node.options, setting))
        || partitions.iter().any(|partition| holds(&partition.options, setting))
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(6817),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn every_option_lands_or_is_listed(
        globals in pairs(GLOBALS, "\n"),
        [node_default, n1, n2] in prop::array::uniform3(pairs(NODE_KEYS, " ")),
        [partition_default, a, b] in prop::array::uniform3(pairs(PARTITION_KEYS, " ")),
    ) {
        let text = format!(
            "SlurmctldHost=head\n{globals}\nNodeName=DEFAULT {node_default}\nNodeName=n1 {n1}\nNodeName=n2 {n2}\n\
             PartitionName=DEFAULT {partition_default}\nPartitionName=a {a}\nPartitionName=b {b}\n"
        );
        let (conf, draft) = (conf(&text), draft(&text));
        let cluster = cluster(&draft);
        prop_assert!(!draft.text.contains('\x1b'));
        for setting in conf.written() {
            let listing = format!("{}: {}", setting.place, setting.key);
            let listed = has_note(&draft, &listing) && draft.text.contains(&format!("# - {}:", setting.place));
            prop_assert!(listed || landed(setting, &cluster), "{listing} is lost in\n{}", draft.text);
        }
        for (old, new) in conf.nodes().iter().zip(&cluster.nodes[1..]) {
            let Some(hardware) = new.hardware else { continue };
            let option = |key| new.options.iter().find(|option| option.key == key).map(|option| &*option.value);
            prop_assert_eq!(option("CPUs").map_or(hardware.cores(), |cpus| cpus.parse().unwrap()), old.cpus());
            prop_assert_eq!(option("RealMemory"), old.get("RealMemory"));
            prop_assert_eq!((hardware.sockets, hardware.cores_per_socket), old.layout());
        }
    }
}
