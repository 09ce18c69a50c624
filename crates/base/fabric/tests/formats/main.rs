//! Dumps, snapshots, drawings, Slurm's tree and differences.

mod comparing;
mod port_lists;
mod reading;
mod warnings;
mod writing;

use fabric::{Topology, formats::parse_dump, generate};
use proptest::test_runner::{Config, RngSeed};

/// Made up: two switches, a host with two ports, one with two adapters, and most speeds.
const MIXED: &str = include_str!("../data/mixed.txt");

fn mixed() -> Topology {
    parse_dump(MIXED).unwrap()
}

fn tree(hosts: usize) -> Topology {
    generate::fat_tree(
        &(1..=hosts).map(|number| format!("n{number}")).collect::<Vec<_>>(),
        "4x XDR".parse().unwrap(),
    )
}

fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..Config::default() }
}
