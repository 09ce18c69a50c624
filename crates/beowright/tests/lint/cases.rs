//! Reads `cases.txt`.

const BASE: &str = "ClusterName=c
SlurmctldHost=head
SelectType=select/linear
ProctrackType=proctrack/linuxproc
NodeName=n[1-2] CPUs=2 RealMemory=1000
PartitionName=p Nodes=n[1-2] Default=YES
";

pub const RELEASES: [&str; 2] = ["22.05", "24.11"];

pub struct Case {
    pub line: usize,
    /// For each of [`RELEASES`].
    pub expected: [&'static str; 2],
    /// Names and texts, `slurm.conf` first.
    pub files: Vec<(&'static str, String)>,
}

pub fn all() -> Vec<Case> {
    let mut cases: Vec<Case> = Vec::new();
    for (index, line) in include_str!("cases.txt").lines().enumerate() {
        if let Some(expected) = line.strip_prefix("--- ") {
            let expected = expected.split_once(" | ").unwrap_or((expected, expected)).into();
            cases.push(Case { line: index + 1, expected, files: vec![("slurm.conf", BASE.to_owned())] });
            continue;
        }
        let Some(Case { files, .. }) = cases.last_mut() else { continue };
        if let Some(key) = line.strip_prefix("@without ") {
            let kept = files[0].1.split_inclusive('\n').filter(|line| !line.starts_with(&format!("{key}=")));
            files[0].1 = kept.collect();
        } else if let Some(name) = line.strip_prefix('@') {
            files.push((name, String::new()));
        } else {
            files.last_mut().unwrap().1 += &format!("{line}\n");
        }
    }
    cases
}
