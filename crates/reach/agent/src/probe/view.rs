//! What slurmctld says of the cluster.

use std::collections::BTreeMap;

use protocol::evidence::{Probed, SlurmView};

use crate::{
    logs,
    probe::{background::Pending, installation::Installation},
};

/// With slurmctld's version.
pub fn ask(installation: &Installation, log_file: Option<&str>) -> Probed<(SlurmView, Option<String>)> {
    let start = |argv: &'static [&'static str]| {
        let installation = installation.clone();
        Pending::of_command(move || installation.stdout(argv))
    };
    let nodes = start(slurm::nodes::COMMAND);
    let partitions = start(&["scontrol", "--all", "--oneliner", "show", "partition"]);
    let config = start(&["scontrol", "show", "config"]);
    let log = log_file.map_or_else(|| logs::of_unit("slurmctld"), logs::of_file);
    let (nodes, partitions, config) = (nodes.wait()??, partitions.wait()??, config.wait()??);
    let view = SlurmView {
        now: logs::now() as i64,
        nodes,
        partitions,
        conf_hash: shown(&config, "HASH_VAL"),
        other_conf: other_conf(&log),
    };
    Ok((view, shown(&config, "SLURM_VERSION")))
}

/// The value on a line of `Key = value`.
pub fn shown(output: &str, key: &str) -> Option<String> {
    let mut pairs = output.lines().filter_map(|line| line.split_once(" = "));
    pairs.find(|(name, _)| name.trim() == key).map(|(_, value)| value.trim().to_owned())
}

/// slurmctld tells only its log that a slurmd has loaded another file.
fn other_conf(log: &[logs::Line]) -> BTreeMap<String, f64> {
    let loads_anew =
        |text: &str| text.contains("slurmctld version") || text.to_ascii_lowercase().contains("reconfigur");
    let since = log.iter().rposition(|line| loads_anew(&line.text)).unwrap_or(0);
    let complaint = |line: &logs::Line| {
        let (before, _) = line.text.split_once(" appears to have a different slurm.conf")?;
        Some((before.rsplit(' ').next()?.to_owned(), line.time))
    };
    log[since..].iter().filter_map(complaint).collect()
}
