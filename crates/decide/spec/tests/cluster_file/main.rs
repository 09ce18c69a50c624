mod accepted;
mod backup;
mod directory;
mod faults;
mod gpus;
mod groups;
mod include;
mod infiniband;
mod input;
mod monitoring;
mod mutations;
mod own;
mod policy;
mod public_keys;
mod repositories;
mod schema;
mod site_accepted;
mod site_faults;
mod slurm_source;

use proptest::test_runner::{Config, RngSeed};
use spec::{Cluster, Error, Source};

const EVERY_KEY: &str = include_str!("../data/every-key.toml");
const UNMANAGED: &str = include_str!("../data/unmanaged.toml");
const GPU_IB: &str = include_str!("../data/gpu-ib.toml");
const THREE_PC: &str = include_str!("../../../../../examples/three-pc.toml");
const MINIMAL: &str = include_str!("../../../../../examples/minimal.toml");

fn source(text: &str) -> Source {
    Source::new("/site/cluster.toml", text)
}

fn parse(text: &str) -> Result<Cluster, Error> {
    source(text).parse()
}

fn cluster(text: &str) -> Cluster {
    parse(text).unwrap_or_else(|error| panic!("{error}"))
}

/// `text` with its first `old` replaced.
fn replaced(text: &str, old: &str, new: &str) -> String {
    assert!(text.contains(old), "the fixture has no {old}");
    text.replacen(old, new, 1)
}

fn edited(old: &str, new: &str) -> String {
    replaced(UNMANAGED, old, new)
}

/// The same cases on every run.
fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

/// Each case is: text of the fixture, its replacement with `§` where the fault is, and words of the report.
fn assert_faults(fixture: &str, cases: &[(&str, &str, &str)]) {
    let mut wrong = String::new();
    for (old, new, words) in cases {
        let text = replaced(fixture, old, new);
        let before = text.split('§').next().unwrap();
        let (line, column) =
            (before.split('\n').count(), before.rsplit('\n').next().unwrap().chars().count() + 1);
        let report =
            parse(&text.replace('§', "")).map_or_else(|error| error.to_string(), |_| "accepted".into());
        if !report.starts_with(&format!("/site/cluster.toml:{line}:{column}: ")) || !report.contains(words) {
            wrong += &format!("\n{new}: wanted {words:?} at {line}:{column}\n{report}\n");
        }
    }
    assert!(wrong.is_empty(), "{wrong}");
}
