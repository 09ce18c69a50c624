//! Holds `init` against real Slurm: what `scontrol` shows, and the devices that slurmd finds, are as before.
//!
//! BEOWRIGHT_INIT_FILES may name a folder of more sites: a folder for each, with `slurm.conf` and what belongs to it.

#[path = "../init/sites.rs"]
mod sites;

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    process::Command,
};

use self::sites::Folder;
use crate::harness::{Lab, Ran, eventually};

const TWO_NODES: &str = r#"name = "old"
networks.cluster.subnet = "192.168.0.0/24"
[[nodes]]
names = "aura"
roles = ["controller", "compute"]
addresses = { cluster = "192.168.0.1" }
[[nodes]]
names = "rympha"
addresses = { cluster = "192.168.0.2" }
"#;

/// They tell of the moment, not of the configuration.
const PASSING: [&str; 5] = ["BOOT_TIME", "HASH_VAL", "LastBusyTime", "SLURM_CONF", "NEXT_JOB_ID"];

#[test]
#[ignore = "slow: scripts/test --slow runs it"]
fn slurm_22_05_is_as_before() {
    let lab = lab_with_slurm(TWO_NODES, "debian-12");
    compare_sites(&lab, "debian-12", "22.05");
    a_running_cluster_is_taken_over(&lab);
}

#[test]
#[ignore = "slow: scripts/test --slow runs it"]
fn slurm_24_11_is_as_before() {
    let (one_node, _) = TWO_NODES.rsplit_once("[[nodes]]").unwrap();
    compare_sites(&lab_with_slurm(one_node, "debian-13"), "debian-13", "24.11");
}

fn lab_with_slurm(file: &str, release: &str) -> Lab {
    let lab = Lab::up(file, release);
    let script = "set -e; apt-get update; apt-get -qy --no-install-recommends install slurmd slurmctld slurm-client
        echo one-key-that-was-copied-to-each-node-by-hand >/etc/munge/munge.key; systemctl restart munge
        mkdir -p /dev/dri /dev/nvidia-caps; touch /dev/dri/renderD128 /dev/nvidia-caps/nvidia-cap12 /dev/nvidia-caps/nvidia-cap13 \
            /dev/nvidia-caps/nvidia-cap21 /dev/nvidia-caps/nvidia-cap22; for n in 0 1 2 3 4 5 6 7; do touch /dev/nvidia$n; done";
    lab.run(&["run", "--sudo", "--", script]).exits(0);
    lab
}

fn compare_sites(lab: &Lab, release: &str, version: &str) {
    let mut devices = 0;
    for site in sites::all() {
        let folder = Folder::with(&lab.path(&format!("sites/{}", site.name)), &site.files);
        let notes = folder.init(&format!("--slurm-version {version}"));
        folder.render(release);
        let [before, after] = shown(lab, &folder).map(|side| settings(&folder, &side.exits(0).stdout));
        assert!(before.len() > 200, "{before:?}");
        devices += before.keys().filter(|(what, _)| what.ends_with(", line 1")).count();
        let changed = changes(&before, &after);
        assert!(changed.keys().eq(&site.changes), "{}: {changed:#?}", site.name);
        assert!(changed.keys().all(|key| notes.contains(key)), "{notes}");
    }
    assert!(devices >= 6, "slurmd showed the devices of only {devices} nodes");
    match std::env::var("BEOWRIGHT_INIT_FILES") {
        Ok(more) => compare_outside_sites(lab, &more, release, version),
        Err(_) => println!("BEOWRIGHT_INIT_FILES is not set, so no sites from outside were compared"),
    }
}

fn compare_outside_sites(lab: &Lab, more: &str, release: &str, version: &str) {
    let mut unlisted = Vec::new();
    for entry in fs::read_dir(more).unwrap().map(Result::unwrap) {
        let name = entry.file_name().to_string_lossy().into_owned();
        let folder = Folder::with(&lab.path(&format!("sites/outside-{name}")), &[]);
        Ran::from(
            Command::new("cp").arg("-rT").arg(entry.path()).arg(folder.0.join("before")).output().unwrap(),
        )
        .exits(0);
        let notes = folder.init(&format!("--slurm-version {version}")).to_lowercase();
        folder.render(release);
        let [before, after] = shown(lab, &folder);
        if before.code != 0 {
            println!(
                "{name}: Slurm {version} does not start with its own files; with ours, status {}",
                after.code
            );
            continue;
        }
        let changed = changes(&settings(&folder, &before.stdout), &settings(&folder, &after.exits(0).stdout));
        println!("{name}: {changed:?}");
        unlisted.extend(changed.into_iter().filter(|(key, _)| !notes.contains(&key.to_lowercase())));
    }
    assert!(unlisted.is_empty(), "{unlisted:#?}");
}

/// Before and after.
fn shown(lab: &Lab, folder: &Folder) -> [Ran; 2] {
    let archive = folder.0.with_extension("tar");
    fs::write(folder.0.join("show.sh"), include_str!("show.sh")).unwrap();
    Ran::from(
        Command::new("tar").arg("cf").arg(&archive).arg("-C").arg(&folder.0).arg(".").output().unwrap(),
    )
    .exits(0);
    let unpack = "sudo rm -rf /srv/site && sudo mkdir /srv/site && sudo tar x -C /srv/site";
    let mut copy = lab.command(&["lab", "ssh", "aura", "--", unpack]);
    Ran::from(copy.stdin(fs::File::open(archive).unwrap()).output().unwrap()).exits(0);
    let conf = folder.conf("before");
    let with_devices = conf.nodes().iter().skip(1).filter(|node| node.get("Gres").is_some());
    let nodes: Vec<_> = conf.nodes()[..1].iter().chain(with_devices).map(|node| node.name.as_str()).collect();
    ["before", "after"].map(|side| {
        let show =
            format!("bash /srv/site/show.sh /srv/site {side} {} {}", conf.controllers()[0], nodes.join(" "));
        lab.try_as("root", "aura", &format!("unshare --net --uts --mount --pid --fork {show}"))
    })
}

/// By what is shown, and its key.
type Settings = BTreeMap<(String, String), String>;

/// A host may be named, or given by its address.
fn settings(folder: &Folder, shown: &str) -> Settings {
    let hosts = fs::read_to_string(folder.0.join("hosts")).unwrap();
    let name_of = |address: &str| hosts.lines().find_map(|line| line.strip_prefix(&format!("{address} ")));
    let setting = |line: &str| {
        let [what, key, value] = line.splitn(3, '\t').collect::<Vec<_>>()[..] else { return None };
        let value = match key {
            "NodeAddr" => name_of(value).unwrap_or(value),
            "Reason" => value.split('[').next()?,
            _ if key.starts_with("SlurmctldHost") => value.split('(').next()?,
            _ => value,
        };
        (!PASSING.contains(&key)).then(|| ((what.to_owned(), key.to_owned()), value.trim().to_owned()))
    };
    shown.lines().filter_map(setting).collect()
}

/// One example for each key.
fn changes(before: &Settings, after: &Settings) -> BTreeMap<String, String> {
    let all: BTreeSet<_> = before.keys().chain(after.keys()).collect();
    let differing = all.into_iter().filter(|at| before.get(at) != after.get(at));
    differing
        .map(|at| (at.1.clone(), format!("{}: {:?}, then {:?}", at.0, before.get(at), after.get(at))))
        .collect()
}

/// It leaves nearly all to Slurm's defaults, and each node has other devices.
const HAND_MADE: &str = "ClusterName=old
SlurmctldHost=aura
SlurmUser=slurm
StateSaveLocation=/var/lib/slurm/slurmctld
ProctrackType=proctrack/linuxproc
SlurmdParameters=config_overrides
GresTypes=nic
Include nodes.conf
PartitionName=all Nodes=ALL Default=YES
";

fn a_running_cluster_is_taken_over(lab: &Lab) {
    for (node, device, daemons) in [("aura", "null", "slurmctld slurmd"), ("rympha", "zero", "slurmd")] {
        let script = format!(
            "rm -r /dev/nvidia* /dev/dri; sed -i /127.0.1.1/d /etc/hosts; printf '192.168.0.1 aura\\n192.168.0.2 rympha\\n' >>/etc/hosts
            useradd -m -u 2001 alice; cd /etc/slurm; echo 'NodeName=aura,rympha CPUs=2 Gres=nic:1' >nodes.conf
            echo 'Name=nic File=/dev/{device}' >gres.conf; echo 'AllowedRAMSpace=97' >cgroup.conf
            cat >slurm.conf <<'END'\n{HAND_MADE}END
            systemctl disable slurmctld; systemctl enable {daemons}; systemctl restart {daemons}"
        );
        lab.root(node, &script);
    }
    let job = lab.root(
        "aura",
        "sudo -u alice sbatch --parsable -o /dev/null -w rympha --gres=nic:1 --wrap 'sleep 3000'",
    );
    eventually("the job runs", || lab.job_state(&job) == "RUNNING");
    let show = || {
        let passing =
            "Configuration data|BOOT_TIME|HASH_VAL|NEXT_JOB_ID|SlurmctldHost|Time=2|CPULoad|NodeAddr";
        let all = "scontrol show config; scontrol show partition; scontrol show node";
        lab.root("aura", &format!("({all}) | grep -vE '{passing}' | sed 's/FreeMem=[^ ]*//'"))
    };
    eventually("both nodes have registered", || lab.root("aura", "sinfo -h -N -o %T") == "idle\nallocated");
    let before = show();

    let with_file = |words: &[&str]| lab.run(&[&["-f", "found/cluster.toml"], words].concat());
    with_file(&["init", "192.168.0.2", "192.168.0.1", "--ssh-config", "lab/ssh_config"]).exits(0);
    let applied = with_file(&["apply", "--yes", "--json"]).exits(0).json();
    assert_eq!(applied["proven"], serde_json::json!(["aura"]), "{applied}");
    eventually("the proof job is over", || lab.root("aura", "sinfo -h -N -o %T") == "idle\nallocated");
    assert_eq!(show(), before);
    assert_eq!(lab.job_state(&job), "RUNNING");
    let files = "tail -qn +2 /etc/slurm/gres.conf /etc/slurm/cgroup.conf";
    assert_eq!(lab.root("aura", files), "Name=nic File=/dev/null\nAllowedRAMSpace=97");
    assert_eq!(lab.root("rympha", files), "Name=nic File=/dev/zero\nAllowedRAMSpace=97");
    with_file(&["plan", "--check"]).exits(0);
}
