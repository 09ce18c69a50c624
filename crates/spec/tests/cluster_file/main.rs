mod accepted;
mod faults;
mod input;
mod mutations;
mod schema;
mod stripping;

use spec::{Cluster, Error, Source};

const EVERY_KEY: &str = include_str!("../data/every-key.toml");
const GPU_IB: &str = include_str!("../data/gpu-ib.toml");
const THREE_PC: &str = include_str!("../data/three-pc.toml");
const MINIMAL: &str = include_str!("../../../../examples/minimal.toml");

fn source(text: &str) -> Source {
    Source::new("/site/cluster.toml", text)
}

fn parse(text: &str) -> Result<Cluster, Error> {
    source(text).parse()
}

fn cluster(text: &str) -> Cluster {
    parse(text).unwrap_or_else(|error| panic!("{error}"))
}

/// `EVERY_KEY` with its first `old` replaced.
fn edited(old: &str, new: &str) -> String {
    assert!(EVERY_KEY.contains(old), "the fixture has no {old}");
    EVERY_KEY.replacen(old, new, 1)
}
