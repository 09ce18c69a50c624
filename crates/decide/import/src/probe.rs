//! Asks `spec` whether a cluster file may hold a value, by adding it to the smallest valid file.

use protocol::Hardware;
use slurm::options::Section;

use crate::file::{hardware_value, string};

/// Ends inside its node group, so that keys of a group can follow.
const SMALLEST: &str = r#"
name = "probe"
networks.probe.subnet = "10.0.0.0/24"
slurm.defaults = "slurm"
[[nodes]]
names = "probe"
roles = ["controller", "compute"]
addresses.probe = "10.0.0.1"
"#;

/// The reason, if the value is refused.
pub type Verdict = Result<(), String>;

fn ask(text: String) -> Verdict {
    spec::Source::new("cluster.toml", text).parse().map(drop).map_err(|error| error.message().to_owned())
}

fn ask_with(lines: String) -> Verdict {
    ask(format!("{SMALLEST}{lines}\n"))
}

pub fn cluster_name(name: &str) -> Verdict {
    ask(SMALLEST.replacen("\"probe\"", &string(name), 1))
}

pub fn option(section: Section, key: &str, value: &str) -> Verdict {
    let opening = match (section, key) {
        (Section::Global, "NodeSet" | "PowerAction") => "[[slurm.lines]]",
        (Section::Global, _) => "[slurm.options]",
        (Section::Node, _) => "[nodes.options]",
        (Section::Partition, _) => "[slurm.partitions.probe.options]",
        (Section::NodeSet, _) => "[[slurm.lines]]\nNodeSet = \"probe\"",
        (Section::DownNodes, _) => "[[slurm.lines]]\nDownNodes = \"probe\"",
        (Section::PowerAction, _) => "[[slurm.lines]]\nPowerAction = \"probe\"",
        (Section::Cgroup, _) => "[slurm.cgroup]",
        (Section::Gres, "Name") => "[[nodes.gres]]",
        (Section::Gres, _) => "[[nodes.gres]]\nName = \"gpu\"",
        (Section::Frontend, _) => return Err("front-end nodes are not supported".to_owned()),
    };
    ask_with(format!("{opening}\n{} = {}", string(key), string(value)))
}

pub fn hardware(hardware: &Hardware) -> Verdict {
    ask_with(format!("hardware = {}", hardware_value(Some(hardware), None)))
}

pub fn gpus(gpus: &str) -> Verdict {
    ask_with(format!("hardware = {}", hardware_value(None, Some(gpus))))
}

pub fn partition_count(key: &str, count: u64) -> Verdict {
    ask_with(format!("[slurm.partitions.probe]\n{key} = {count}"))
}

pub fn partition_name(name: &str) -> Verdict {
    ask_with(format!("[slurm.partitions.{}]", string(name)))
}

pub fn share(path: &str) -> Verdict {
    ask_with(format!("[shares.probe]\npath = {}", string(path)))
}

pub fn user(name: &str, uid: u32) -> Verdict {
    ask_with(format!("[users.{}]\nuid = {uid}", string(name)))
}

pub fn account(name: &str, shares: u64) -> Verdict {
    ask_with(format!("[slurm.accounts.{}]\nshares = {shares}", string(name)))
}

pub fn per_user(limits: &str) -> Verdict {
    let partition = format!("[slurm.partitions.probe]\nper_user = {limits}\n");
    ask(format!("slurm.accounting = true{SMALLEST}{partition}"))
}
