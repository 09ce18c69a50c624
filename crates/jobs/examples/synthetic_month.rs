//! Prints `examples/gpu-ib-synthetic-month.txt`: seeded jobs, scheduled by the replay under three policies in turn.

use fastrand::Rng;
use jobs::{
    Period, ReadOptions, Reader,
    policy::{Memory, Policy, PolicyFile},
    replay::{Outcome, Schedule, Scheduler, Workload},
};

const MARCH_1: i64 = 1_709_251_200;
const DAY: i64 = 86_400;
const JOBS_A_DAY: usize = 52;
const USERS: [&str; 9] = ["user1", "user2", "user3", "user4", "user5", "user6", "user7", "user8", "user9"];
const ACCOUNTS: [&str; 3] = ["vision", "speech", "physics"];

struct Request {
    submit: i64,
    run: i64,
    /// User, account and partition.
    owner: String,
    limit: String,
    /// Less the memory, where that is left to the default.
    tres: String,
}

fn request(chance: &mut Rng, day: i64) -> Request {
    let user = chance.usize(..USERS.len()).min(chance.usize(..USERS.len()));
    let (partition, most) = if chance.f64() < 0.65 { ("gpu8", 8) } else { ("gpu4", 4) };
    let gpus = [1, 1, 1, 1, 1, 2, 2, 2, 4, 4, 8][chance.usize(..11)].min(most);
    let cpus = if chance.f64() < 0.3 { gpus * [2, 4][chance.usize(..2)] } else { 1 };
    let memory = if chance.f64() < 0.4 {
        format!("mem={}G,", gpus * [16, 32][chance.usize(..2)])
    } else {
        String::new()
    };
    let hours = (4.0 * -chance.f64().ln()).clamp(0.02, 40.0);
    let limit =
        if chance.f64() < 0.35 { 72.0 } else { (hours * (1.2 + 2.0 * chance.f64())).ceil().min(72.0) };
    // Most come in working hours.
    let second = if chance.f64() < 0.8 { chance.i64(9 * 3600..18 * 3600) } else { chance.i64(0..DAY) };
    Request {
        submit: MARCH_1 + day * DAY + second,
        run: (hours * 3600.0) as i64,
        owner: format!("{}|{}|{partition}", USERS[user], ACCOUNTS[user % ACCOUNTS.len()]),
        limit: slurm::format_minutes(Some(limit as u32 * 60)),
        tres: format!("cpu={cpus},gres/gpu={gpus},{memory}node=1"),
    }
}

fn time(second: i64) -> String {
    jiff::Timestamp::from_second(second).unwrap().strftime("%FT%T").to_string()
}

/// The cluster is emptied for the next policy at `end`.
fn print_era(requests: &[Request], first_id: usize, policy: &Policy, end: i64) {
    let row = |(id, job): (usize, &Request)| {
        format!(
            "{id}|{}|{1}|{1}|{2}|{3}|{4}\n",
            job.owner,
            job.submit,
            job.submit + job.run,
            job.limit,
            job.tres
        )
    };
    let rows: String = requests.iter().enumerate().map(row).collect();
    let mut reader = Reader::new(ReadOptions::default());
    reader
        .add(
            "requests",
            format!("JobID|User|Account|Partition|Submit|Start|End|Timelimit|ReqTRES\n{rows}").as_bytes(),
        )
        .unwrap();
    let history = reader.finish().unwrap();
    let workload = Workload::new(&history, Period::default(), policy).unwrap();
    let schedule = Schedule::of(&workload, requests.len(), policy, Scheduler::Slurm);
    for (id, (job, outcome)) in (first_id..).zip(requests.iter().zip(&schedule.outcomes)) {
        let Outcome::Ran(run) = outcome else { panic!("job {id} cannot run") };
        let (held, node) = (run.held, &policy.nodes[schedule.nodes_of(run)[0] as usize].name);
        let tres = format!("cpu={},gres/gpu={},mem={}M,node=1", held.cpus, held.gpus, held.memory_mib);
        let default = match policy
            .partitions
            .iter()
            .find(|partition| job.owner.ends_with(&partition.name))
            .unwrap()
            .default_memory
        {
            Memory::PerCpu(each) => each * history.jobs().nth(id - first_id).unwrap().asked.cpus,
            _ => held.memory_mib,
        };
        let asked = if job.tres.contains("mem") {
            job.tres.clone()
        } else {
            job.tres.replace("node", &format!("mem={default}M,node"))
        };
        let (start, node, tres) = if run.start < end {
            (time(run.start), node.as_str(), tres)
        } else {
            ("None".to_owned(), "None assigned", String::new())
        };
        let state = if run.start + job.run <= end { "COMPLETED" } else { "CANCELLED" };
        let (submit, ended) = (time(job.submit), time(end.min(run.start + job.run)));
        println!(
            "{id}|{}|{submit}|{submit}|{start}|{ended}|{}|{state}|{node}|{asked}|{tres}",
            job.owner, job.limit
        );
    }
}

fn main() {
    let today =
        PolicyFile::new("gpu-ib.toml", include_str!("../../../examples/gpu-ib.toml")).policy().unwrap();
    let (mut exclusive, mut shared) = (today.clone(), today.clone());
    for partition in &mut exclusive.partitions {
        (partition.is_exclusive, partition.default_memory) = (true, Memory::All);
    }
    shared.partitions.iter_mut().for_each(|partition| partition.cpus_per_gpu = None);

    println!(
        "# Synthetic jobs for gpu-ib.toml, made by `cargo run --example synthetic_month`. No cluster ran them."
    );
    println!(
        "# Nodes are exclusive until 2024-03-11, then shared, and from 2024-03-21 shared with CPUs for each GPU."
    );
    println!(
        "JobID|User|Account|Partition|Submit|Eligible|Start|End|Timelimit|State|NodeList|ReqTRES|AllocTRES"
    );
    let (mut chance, mut first_id) = (Rng::with_seed(2024), 1001);
    for (policy, days, end) in [(exclusive, 0..10, 10), (shared, 10..20, 20), (today, 20..31, 40)] {
        let mut requests = Vec::new();
        for day in days {
            requests.extend((0..JOBS_A_DAY + chance.usize(..20) - 10).map(|_| request(&mut chance, day)));
        }
        requests.sort_by_key(|request| request.submit);
        print_era(&requests, first_id, &policy, MARCH_1 + end * DAY);
        first_id += requests.len();
    }
}
