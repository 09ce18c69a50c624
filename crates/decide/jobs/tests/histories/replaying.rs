use jobs::{
    Period,
    policy::Policy,
    replay::{Outcome, Replays, Schedule, Scheduler, Workload},
};
use proptest::prelude::*;

use crate::{GPU_IB, corpus, policy, read, replay, sample, seeded};

const HEADER: &str = "JobID|User|Partition|Submit|Start|End|TimelimitRaw|ReqTRES\n";
const MIXED: &str = "SelectType=select/cons_tres\nSelectTypeParameters=CR_Core_Memory\nPriorityWeightFairshare=100\n\
    SchedulerParameters=default_queue_depth=3,bf_max_job_test=8\n\
    NodeName=a[1-3] CPUs=8 RealMemory=8000 Gres=gpu:v100:2,gpu:t4:1\nNodeName=b[1-2] CPUs=12 RealMemory=6000\n\
    PartitionName=p0 Nodes=ALL Default=YES DefMemPerCPU=500 DefCpuPerGPU=2\n\
    PartitionName=p1 Nodes=a[2-3],b1 OverSubscribe=EXCLUSIVE\nPartitionName=p2 Nodes=a1 MaxCPUsPerNode=4 DefMemPerCPU=100\n";

fn starts(replays: &Replays) -> Vec<i64> {
    let start =
        |outcome: &Outcome| if let Outcome::Ran(run) = outcome { run.start - 1_700_000_000 } else { -1 };
    replays.policies[0].schedule.outcomes.iter().map(start).collect()
}

/// Each job is its user, submission, run time and request.
fn history(jobs: &[(&str, i64, i64, &str)]) -> jobs::History {
    let row = |(id, (user, submit, run, tres)): (usize, &(&str, i64, i64, &str))| {
        let submit = 1_700_000_000 + submit;
        format!("{id}|{user}|gpu8|{submit}|{submit}|{}|{}|{tres}\n", submit + run, run / 60)
    };
    read(HEADER.to_owned() + &jobs.iter().enumerate().map(row).collect::<String>())
}

#[test]
#[ignore = "needs the files of BEOWRIGHT_CORPUS: scripts/test runs it where that is set"]
fn kth_sp2_of_the_corpus_gives_the_published_slowdowns() {
    let history = read(std::fs::read(corpus().join("KTH-SP2.swf.gz")).unwrap());
    for (scheduler, published) in [(Scheduler::Easy, 92.58), (Scheduler::Fcfs, 6814.97)] {
        let found =
            replay(&history, &Policy::flat(100), scheduler).subject.figures.bounded_slowdown.mean.unwrap();
        assert!((found / published - 1.0).abs() < 0.01, "{found} for {published}");
    }
}

#[test]
fn histories_of_real_slurm_are_reproduced() {
    for name in ["exclusive", "shared", "defaults"] {
        let policy = policy(&String::from_utf8(sample(&format!("recorded/{name}.toml"))).unwrap());
        let fidelity = replay(&read(sample(&format!("recorded/{name}-1.sacct"))), &policy, Scheduler::Slurm)
            .fidelity
            .unwrap();
        assert!(
            fidelity.same_resources == 220 && fidelity.mean_wait_error.unwrap().abs() < 0.1,
            "{name}: {fidelity:?}"
        );
    }
}

#[test]
fn backfill_lets_only_harmless_jobs_ahead() {
    let jobs = history(&[
        ("a", 0, 6000, "cpu=3"),
        ("a", 100, 600, "cpu=4"),
        ("a", 200, 9000, "cpu=1"),
        ("a", 300, 600, "cpu=1"),
        ("a", 400, 60, "cpu=5"),
    ]);
    assert_eq!(starts(&replay(&jobs, &Policy::flat(4), Scheduler::Fcfs)), [0, 6000, 6600, 6600, -1]);
    assert_eq!(starts(&replay(&jobs, &Policy::flat(4), Scheduler::Easy)), [0, 6000, 6600, 300, -1]);
    assert_eq!(starts(&replay(&jobs, &Policy::flat(4), Scheduler::Slurm)), [0, 6001, 6602, 300, -1]);
}

#[test]
fn fair_share_and_limits_change_the_order() {
    let all = "cpu=32,gres/gpu=32,node=4";
    let jobs = history(&[("a", 0, 6000, all), ("a", 100, 600, all), ("b", 200, 600, all)]);
    assert_eq!(starts(&replay(&jobs, &policy(GPU_IB), Scheduler::Easy)), [0, 6600, 6000]);
    assert_eq!(starts(&replay(&jobs, &policy(GPU_IB), Scheduler::Slurm)), [0, 6602, 6001]);
    let limited = policy(&GPU_IB.replace("cpus_per_gpu = 4", "per_user = { gpus = 2 }"));
    let two = "cpu=1,gres/gpu=2";
    let jobs = history(&[
        ("a", 0, 600, two),
        ("a", 100, 600, two),
        ("b", 200, 600, two),
        ("b", 300, 60, "cpu=1,gres/gpu=3"),
    ]);
    assert_eq!(starts(&replay(&jobs, &limited, Scheduler::Slurm)), [0, 601, 200, -1]);
}

#[test]
fn a_slurm_conf_gets_the_defaults_of_its_release() {
    let conf = |more: &str| {
        let text =
            format!("{more}\nPriorityWeightFairshare=9\nNodeName=n CPUs=8\nPartitionName=gpu8 Nodes=n\n");
        jobs::policy::PolicyFile::new("policy", &text)
    };
    assert!(!conf("").policy().unwrap().partitions[0].is_exclusive);
    for (more, release, is_exclusive) in [
        ("", "23.02", true),
        ("", "23.11", false),
        ("SelectType=select/linear", "24.11", true),
        ("SelectTypeParameters=CR_Core_Memory,CR_LLN", "22.05", false),
        ("SelectTypeParameters=CR_ONE_TASK_PER_CORE", "22.05", true),
        ("SelectTypeParameters=CR_Memory", "24.11", true),
    ] {
        let mut file = conf(more);
        file.slurm_version = release.parse().unwrap();
        let policy = file.policy().unwrap();
        assert_eq!(policy.partitions[0].is_exclusive, is_exclusive, "{more} {release}");
        assert_eq!(policy.fair_share.is_some(), release >= "23.11");
        let said = replay(&history(&[("a", 0, 600, "cpu=1")]), &policy, Scheduler::Slurm).assumptions;
        assert_eq!(said.concat().contains(&format!("read as by Slurm {release}")), more.is_empty());
    }
}

#[test]
fn each_value_of_exclusive_is_known() {
    let conf = |more| format!("NodeName=n CPUs=8\nPartitionName=p Nodes=n {more}\n");
    for (more, is_exclusive, unmodelled) in [
        ("Exclusive=NODE", true, ""),
        ("exclusive=node OverSubscribe=NO", true, ""),
        ("Exclusive=NO OverSubscribe=EXCLUSIVE", false, ""),
        ("Exclusive=NONE", false, ""),
        ("Exclusive=USER", false, "Exclusive=USER"),
        ("Exclusive=USER OverSubscribe=EXCLUSIVE", true, "Exclusive=USER"),
        ("Exclusive=TOPO", true, "Exclusive=TOPO"),
        ("ExclusiveTopo=YES", true, "Exclusive=TOPO"),
    ] {
        let policy = policy(&conf(more));
        assert_eq!(
            (policy.partitions[0].is_exclusive, &*policy.unmodelled.concat()),
            (is_exclusive, unmodelled),
            "{more}"
        );
    }
    let refusal = jobs::policy::PolicyFile::new("policy", &conf("Exclusive=YES")).policy().unwrap_err();
    assert!(refusal.to_string().contains("NO, NODE, USER or TOPO"), "{refusal}");
}

#[test]
fn a_limit_at_the_recorded_maximum_follows_each_policy() {
    let with = |times: &str| {
        policy(&format!("SelectTypeParameters=CR_Core\nNodeName=n CPUs=4\nPartitionName=p Nodes=n {times}\n"))
    };
    let row = |id: i64, run: i64, minutes: i64, cpus: u32| {
        let submit = 1_700_000_000 + id;
        format!("{id}|a|p|{submit}|{submit}|{}|{minutes}|cpu={cpus},node=1\n", submit + run)
    };
    let jobs = read(
        [HEADER, &row(0, 6000, 100, 3), &row(1, 600, 10, 4), &row(2, 600, 180, 1), &row(3, 9000, 180, 4)]
            .concat(),
    );
    let policies = [with("MaxTime=180"), with("MaxTime=120"), with("MaxTime=180 DefaultTime=20")];
    let workload = Workload::new(&jobs, Period::default(), &policies[0]).unwrap();
    let under = |at: usize| Replays::of(&workload, &policies[at..=at], 0, Scheduler::Easy);
    assert_eq!(
        [0, 1, 2].map(|at| starts(&under(at))),
        [[0, 6000, 6600, 7200], [0, 6000, 6600, -1], [0, 6000, 2, 6600]]
    );
    assert!(
        under(1).subject.figures.rejected == 1
            && workload.assumptions.concat().contains("is longer (jobs: 2)")
    );
}

fn any_history() -> impl Strategy<Value = String> {
    let job = (0..3, 0..3, 0..4000_i64, 0..900_i64, 1..30, (1..14_u32, 1..3_u32, 0..3_u32, 0..5_u32));
    let row = |(id, (user, partition, submit, run, limit, (cpus, nodes, gpus, memory))): (
        usize,
        (i32, i32, i64, i64, i32, _),
    )| {
        let (submit, model) = (1_700_000_000 + submit, if id % 3 == 0 { ":v100" } else { "" });
        format!(
            "{id}|u{user}|p{partition}|{submit}|{submit}|{}|{limit}|cpu={cpus},gres/gpu{model}={},mem={memory}G,node={nodes}\n",
            submit + run,
            gpus * nodes
        )
    };
    prop::collection::vec(job, 1..60)
        .prop_map(move |jobs| HEADER.to_owned() + &jobs.into_iter().enumerate().map(row).collect::<String>())
}

proptest! {
    #![proptest_config(seeded(100))]

    #[test]
    fn schedules_are_sound_and_repeatable(text in any_history(), scheduler in prop::sample::select(vec![Scheduler::Fcfs, Scheduler::Easy, Scheduler::Slurm])) {
        let (history, policy) = (read(&text), policy(MIXED));
        let workload = Workload::new(&history, Period::default(), &policy).unwrap();
        let schedule = Schedule::of(&workload, workload.demands.len(), &policy, scheduler);
        prop_assert_eq!(&schedule, &replay(&read(&text), &policy, scheduler).policies[0].schedule);
        let runs: Vec<_> = workload.demands.iter().zip(&schedule.outcomes).filter_map(|(demand, outcome)| match outcome {
            Outcome::Ran(run) => Some((demand, run)),
            Outcome::Rejected(_) => None,
        }).collect();
        for (demand, run) in &runs {
            prop_assert!(run.start >= demand.submit);
            let at_once = || runs.iter().filter(|(other, its)| (its.start..its.start + i64::from(other.run)).contains(&run.start));
            // An uneven job's part of one node is at least the average rounded down. Whole nodes may differ.
            for (index, node) in policy.nodes.iter().enumerate() {
                let here: Vec<_> = at_once().filter(|(_, its)| schedule.nodes_of(its).contains(&(index as u32))).map(|(_, its)| its.held).collect();
                let sum = |part: fn(&jobs::Resources) -> u32| here.iter().filter(|held| here.len() > 1 || held.nodes == 1).map(|held| part(held) / held.nodes).sum::<u32>();
                prop_assert!(sum(|held| held.cpus) <= node.cpus && sum(|held| held.gpus) <= node.gpu_count() && Some(sum(|held| held.memory_mib)) <= node.memory_mib);
            }
            prop_assert!(at_once().map(|(_, its)| u64::from(its.held.cpus)).sum::<u64>() <= policy.cpus());
        }
    }

    #[test]
    fn easy_is_the_same_on_one_node_as_on_a_flat_machine(widths in prop::collection::vec((1..9_u32, 0..500_i64, 1..20_i64), 1..60)) {
        let requests: Vec<_> = widths.iter().map(|job| format!("cpu={},node=1", job.0)).collect();
        let jobs = history(&widths.iter().zip(&requests).map(|(job, tres)| ("a", job.1, job.2 * 60 - 60, tres.as_str())).collect::<Vec<_>>());
        let node = policy("SelectTypeParameters=CR_Core\nNodeName=n CPUs=8\nPartitionName=p Nodes=n\n");
        prop_assert_eq!(starts(&replay(&jobs, &node, Scheduler::Easy)), starts(&replay(&jobs, &Policy::flat(8), Scheduler::Easy)));
    }
}
