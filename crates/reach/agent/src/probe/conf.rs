//! This node's `slurm.conf`.

use std::{collections::BTreeMap, fs};

use protocol::{
    evidence::{NodeLine, Probed, SlurmConf},
    without_secrets,
};
use slurm::{Conf, ConfNode};

use crate::probe::{files, installation::Installation};

/// `names` are those under which the file may list this node.
pub fn read(installation: &Installation, names: [&str; 2], nonce: &str) -> Probed<SlurmConf> {
    let path = installation.conf.as_ref().ok_or(SlurmConf::ABSENT)?;
    let name = path.to_string_lossy().into_owned();
    let read = |path: &str| match fs::read(path) {
        Ok(bytes) => Ok(String::from_utf8_lossy(&bytes).into_owned()),
        Err(error) => Err(error.to_string()),
    };
    let main = read(&name).map_err(|why| format!("cannot read {name}: {why}"))?;
    let mut whole = main.clone();
    let parsed = Conf::parse(&name, &main, &mut |path| read(path).inspect(|text| whole.extend(["\n", text])));
    let conf = parsed.as_ref().ok();
    let cgroup = files::assignments(&crate::files::text(path.with_file_name("cgroup.conf")));
    let partitions = conf.iter().flat_map(|conf| conf.partitions());
    Ok(SlurmConf {
        path: name,
        tag: files::tag(nonce, whole.as_bytes()),
        text: without_secrets(&whole).into_owned(),
        options: parsed
            .as_ref()
            .map(options)
            .map_err(|error| without_secrets(&error.to_string()).into_owned()),
        own_line: conf.and_then(|conf| own_line(conf, names)),
        partition_states: partitions
            .filter_map(|partition| Some((partition.name.clone(), partition.get("State")?.to_uppercase())))
            .collect(),
        cgroup_options: cgroup.into_iter().map(|(key, value)| (key.to_ascii_lowercase(), value)).collect(),
        environment: installation.environment(),
    })
}

fn options(conf: &Conf) -> BTreeMap<String, String> {
    let safe = |key: &str, value: &str| {
        let pair = format!("{key}=\"{value}\"");
        without_secrets(&pair)[key.len() + 1..].trim_matches('"').to_owned()
    };
    conf.globals()
        .map(|setting| (setting.key.to_ascii_lowercase(), safe(&setting.key, &setting.value)))
        .collect()
}

fn own_line(conf: &Conf, names: [&str; 2]) -> Option<NodeLine> {
    let has_name = |node: &ConfNode, name: &str| node.name == name || node.get("NodeHostname") == Some(name);
    let node = names.iter().find_map(|name| conf.nodes().iter().find(|node| has_name(node, name)))?;
    let (sockets, cores) = node.layout();
    Some(NodeLine {
        name: node.name.clone(),
        cpus: node.cpus(),
        threads: sockets.saturating_mul(cores).saturating_mul(node.threads()),
        memory_mib: node.settings.find("RealMemory").and_then(|setting| setting.number()).unwrap_or(1),
        address: node.get("NodeAddr").map(str::to_owned),
        port: node.get("Port").and_then(|port| port.parse().ok()),
        gres: node.get("Gres").map(str::to_owned),
    })
}

/// A path that an option names, with `%n` and `%h` filled in.
pub fn path_of(conf: &SlurmConf, key: &str, hostname: &str) -> Option<String> {
    let name = conf.own_line.as_ref().map_or(hostname, |line| &line.name);
    Some(conf.get(key).filter(|path| path.starts_with('/'))?.replace("%n", name).replace("%h", hostname))
}

/// The first and the last of a port or a range of ports.
pub fn ports(conf: Option<&SlurmConf>, key: &str) -> Option<(u16, u16)> {
    let value = conf?.get(key)?;
    let (first, last) = value.split_once('-').unwrap_or((value, value));
    Some((first.parse().ok()?, last.parse().ok()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn includes_count_and_secrets_do_not_leave_the_node() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("slurm.conf");
        fs::write(&path, "JobCompPass=hunter2\nSlurmdSpoolDir=/s/%n\nSlurmdPort=7000\nInclude nodes\n")
            .unwrap();
        fs::write(folder.path().join("nodes"), "NodeName=n1 NodeHostname=pc CPUs=4 RealMemory=900\n")
            .unwrap();
        let mut installation = Installation::default();
        installation.conf = Some(path);
        let conf = read(&installation, ["other", "pc"], "").unwrap();
        assert!(conf.text.contains("RealMemory=900") && !format!("{conf:?}").contains("hunter2"));
        assert_eq!(conf.own_line.as_ref().map(|line| (line.cpus, line.memory_mib)), Some((4, 900)));
        assert_eq!(path_of(&conf, "SlurmdSpoolDir", "pc").as_deref(), Some("/s/n1"));
        assert_eq!(ports(Some(&conf), "SlurmdPort"), Some((7000, 7000)));
    }
}
