use jobs::{Period, policy::PolicyFile, replay::Workload, tune::Tuning};

use crate::{GPU_IB, policy, read};

/// One-GPU jobs of an hour, so many seconds apart.
fn tuned(saved: &str, name: &str, gap: i64) -> Tuning {
    tuned_with_gpus(saved, name, gap, |_| 1).unwrap()
}

fn tuned_with_gpus(
    saved: &str,
    name: &str,
    gap: i64,
    gpus_of: fn(i64) -> u32,
) -> Result<Tuning, jobs::Error> {
    let row = |id: i64| {
        let gpus = gpus_of(id);
        format!(
            "{id}|gpu8|{0}|{0}|{1}|90|cpu=1,gres/gpu={gpus},node=1\n",
            1_700_000_000 + id * gap,
            1_700_003_600 + id * gap
        )
    };
    let history = read(
        "JobID|Partition|Submit|Start|End|TimelimitRaw|ReqTRES\n".to_owned()
            + &(0..60).map(row).collect::<String>(),
    );
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join(name), saved).unwrap();
    let file = PolicyFile::read(&folder.path().join(name)).unwrap();
    Tuning::new(&Workload::new(&history, Period::default(), &file.policy().unwrap()).unwrap(), &file, 2)
}

fn changed_lines(tuning: &Tuning) -> Vec<&str> {
    tuning.diff.as_ref().unwrap().split('\n').skip(2).filter(|line| line.starts_with(['+', '-'])).collect()
}

#[test]
fn the_diff_keeps_comments_and_line_ends() {
    let tuning =
        tuned(&GPU_IB.replace("\"cores\" #", "\"exclusive\" #").replace('\n', "\r\n"), "cluster.toml", 300);
    assert_eq!(
        changed_lines(&tuning),
        ["-sharing = \"exclusive\" # or \"exclusive\"\r", "+sharing = \"cores\" # or \"exclusive\"\r"]
    );
    assert_eq!((tuning.today.earlier.jobs, tuning.today.later.jobs), (40, 20));
}

#[test]
fn a_slurm_conf_is_edited_in_place() {
    let conf = "SelectType=select/cons_tres\nNodeName=n[1-4] CPUs=32 RealMemory=64000 Gres=gpu:8\n\
        PartitionName=gpu8 Nodes=ALL oversubscribe=EXCLUSIVE # ours\n";
    let tuning = tuned(conf, "slurm.conf", 300);
    let new = changed_lines(&tuning)[1];
    assert!(
        new.starts_with("+PartitionName=gpu8 Nodes=ALL OverSubscribe=NO DefMemPerCPU=")
            && new.ends_with(" # ours"),
        "{new}"
    );
}

#[test]
fn an_idle_cluster_needs_no_change() {
    let tuning = tuned(GPU_IB, "cluster.toml", 7200);
    assert!(!tuning.beats_today && tuning.diff.is_none() && tuning.trials.len() > 10);
}

#[test]
fn cpus_for_each_gpu_come_with_the_plugin_that_knows_them() {
    let conf = "SelectType=select/cons_res\nSelectTypeParameters=CR_Core\nNodeName=n[1-4] CPUs=32 Gres=gpu:8\n\
        PartitionName=gpu8 Nodes=ALL\n";
    assert_eq!(policy(&format!("{conf}DefCpuPerGPU=4\n")).partitions[0].cpus_per_gpu, None);
    let tuning = tuned_with_gpus(conf, "slurm.conf", 600, |_| 4).unwrap();
    let lines = changed_lines(&tuning);
    assert!(
        lines.contains(&"+SelectType=select/cons_tres") && lines.concat().contains("DefCpuPerGPU="),
        "{lines:?}"
    );
    assert_eq!(tuning.notes, [""; 0]);
}

#[test]
fn exclusive_is_changed_in_its_own_spelling() {
    let conf = "NodeName=n[1-4] CPUs=32 Gres=gpu:8\nPartitionName=gpu8 Nodes=ALL Exclusive=NODE\n";
    assert_eq!(
        changed_lines(&tuned(conf, "slurm.conf", 300))[1..],
        ["+PartitionName=gpu8 Nodes=ALL Exclusive=NO"]
    );
}

#[test]
fn a_cluster_with_gpus_is_not_tuned_on_jobs_without() {
    let refusal = |gpus_of| tuned_with_gpus(GPU_IB, "cluster.toml", 300, gpus_of).unwrap_err().to_string();
    assert!(refusal(|_| 0).contains("none of the history's jobs names one"));
    assert!(refusal(|id| u32::from(id >= 50)).contains("--since '2023-11-15 02:23'"));
    let without = "NodeName=n[1-4] CPUs=32\nPartitionName=gpu8 Nodes=ALL\n";
    assert_eq!(tuned_with_gpus(without, "slurm.conf", 300, |_| 0).unwrap().today.earlier.jobs, 40);
}
