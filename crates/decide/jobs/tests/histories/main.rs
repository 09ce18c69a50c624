mod counting;
mod logs;
mod reading;
mod replaying;
mod reporting;
mod tuning;

use std::path::{Path, PathBuf};

use jobs::{
    Error, History, Period, ReadOptions, Reader,
    policy::{Policy, PolicyFile},
    replay::{Replays, Scheduler, Workload},
    report::{Options, Report},
};
use proptest::test_runner::{Config, RngSeed};

const GPU_IB: &str = include_str!("../../../../../examples/gpu-ib.toml");

fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() }
}

fn try_read(files: &[&[u8]], options: ReadOptions) -> Result<History, Error> {
    let mut reader = Reader::new(ReadOptions { keeps_node_lists: true, ..options });
    files.iter().try_for_each(|bytes| reader.add("file", *bytes))?;
    reader.finish()
}

fn read(bytes: impl AsRef<[u8]>) -> History {
    try_read(&[bytes.as_ref()], ReadOptions::default()).unwrap()
}

fn sample(path: &str) -> Vec<u8> {
    std::fs::read(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests").join(path)).unwrap()
}

fn corpus() -> PathBuf {
    Path::new(&std::env::var_os("BEOWRIGHT_CORPUS").expect("BEOWRIGHT_CORPUS names no folder")).join("jobs")
}

fn report(history: &History) -> Report {
    Report::new(history, &Options::default()).unwrap()
}

fn policy(text: &str) -> Policy {
    PolicyFile::new("policy", text).policy().unwrap()
}

fn replay(history: &History, policy: &Policy, scheduler: Scheduler) -> Replays {
    let workload = Workload::new(history, Period::default(), policy).unwrap();
    Replays::of(&workload, std::slice::from_ref(policy), 0, scheduler)
}
