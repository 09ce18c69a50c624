//! The cluster file, held against one subnet or several.

use fabric::{Topology, formats::dump, generate};
use monitor::api::Findings;

use super::running::Serve;
use crate::harness::{Sim, assert_has, eventually};

const HDR: &str = "[infiniband]\nlink = '4x HDR'\n";

fn subnet(numbers: impl IntoIterator<Item = u8>, rate: &str) -> Topology {
    let hosts: Vec<_> = numbers.into_iter().map(|number| format!("node{number:02}")).collect();
    generate::fat_tree(&hosts, rate.parse().unwrap())
}

/// The summaries of what fires.
fn alerts(sim: &Sim, subnets: &[Topology]) -> Vec<String> {
    let state = tempfile::tempdir().unwrap();
    let mut flags = format!("-f site.toml --state {}", state.path().display());
    for (number, topology) in subnets.iter().enumerate() {
        sim.write(&format!("net{number}"), dump(topology));
        flags += &format!(" --from net{number}");
    }
    let serve = Serve::start(sim, &flags);
    let least = || serve.get::<Findings>("/findings").sources.iter().map(|source| source.successes).min();
    eventually("each subnet is seen", || least() > Some(0));
    let seen = (0..subnets.len()).map(|number| serve.source(&format!("fabric:net{number}")).successes).max();
    eventually("each is judged beside the others", || least() > seen.map(|sweeps| sweeps + 1));
    let mut summaries: Vec<_> = serve.alerts().into_iter().map(|alert| alert.summary).collect();
    summaries.sort();
    summaries
}

#[test]
fn a_subnet_for_storage_is_not_held_against_the_file() {
    let sim = Sim::new("pair");
    sim.declare(HDR);
    for storage in [subnet(1..=4, "4x EDR"), subnet(1..=16, "4x EDR"), subnet(1..=4, "4x HDR")] {
        assert_eq!(alerts(&sim, &[storage, subnet(1..=16, "4x HDR")]), [""; 0]);
    }
    let missing = alerts(&sim, &[subnet(1..=14, "4x HDR"), subnet(12..=15, "4x EDR")]);
    assert!(matches!(&missing[..], [one] if one.starts_with("node16 is not on the fabric")), "{missing:?}");
    assert_eq!(alerts(&sim, &[subnet(1..=16, "4x EDR"), subnet(1..=4, "4x EDR")]).len(), 16 + 16);
}

#[test]
fn a_file_without_infiniband_counts_where_most_of_its_nodes_are() {
    let sim = Sim::new("pair");
    sim.declare("");
    assert_eq!(alerts(&sim, &[subnet(1..=4, "4x EDR")]), [""; 0]);
    assert_has(&sim.run("fabric check -f site.toml --from net0 --json", 0).out, &["declares no InfiniBand"]);
    assert_has(&alerts(&sim, &[subnet(1..=12, "4x EDR")]).concat(), &["node[13-16] are not on the fabric"]);
    assert_has(&sim.run("fabric check -f site.toml --from net0", 1).out, &["node[13-16] are not"]);

    sim.declare("[infiniband]\nlink = '4x EDR'\n");
    sim.write("few", dump(&subnet(1..=4, "4x EDR")));
    assert_has(&sim.run("fabric check -f site.toml --from few", 1).out, &["node[05-16] are not"]);
}

#[test]
fn ignore_silences_findings_and_their_alerts() {
    let sim = Sim::new("pair");
    let mut faulty = subnet(1..=16, "4x HDR");
    let ends = |name, port| faulty.cable(faulty.find_port(name, Some(port)).unwrap()).unwrap().ends;
    let (uplink, slow) = (ends("leaf2", 20), [ends("node03", 1), ends("node04", 1)]);
    uplink.into_iter().for_each(|end| faulty.port_mut(end).unwrap().peer = None);
    slow.concat().into_iter().for_each(|end| faulty.port_mut(end).unwrap().rate = "4x EDR".parse().ok());
    for (ignore, left) in [
        ("", 3),
        ("'ib-uplinks-uneven:node01', 'ib-link-degraded:node03'", 2),
        ("'ib-uplinks-uneven', 'ib-link-degraded:node[03-04]'", 0),
    ] {
        sim.declare(&format!("{HDR}[health]\nignore = [{ignore}]\n"));
        assert_eq!(alerts(&sim, std::slice::from_ref(&faulty)).len(), left, "{ignore}");
        assert_eq!(sim.findings("-f site.toml --from net0").len(), left, "{ignore}");
    }
    assert_has(&sim.run("fabric check -f site.toml --from net0 --json", 0).out, &["its finding is silenced"]);
    sim.declare("[health]\nignore = ['ib-uplinks-unevn']\n");
    assert_has(&sim.run("fabric check -f site.toml --from net0", 2).err, &["did you mean"]);
}
