//! The lab's part, and the limits of the simulator's socket.

use std::fs;

use crate::harness::{Sim, assert_has};

#[test]
fn mending_and_ending_leave_nothing_behind() {
    let sim = Sim::new("fat-tree");
    sim.run("fabric discover --save before", 0);
    for fault in ["errors", "power spine1", "no-sm"] {
        sim.run(&format!("lab break {fault}"), 0);
    }
    sim.run("lab mend", 0);
    assert_eq!(sim.findings("--interval 0.2 --against before"), [""; 0]);
    assert_has(&sim.run("lab break cable leaf1 9", 2).err, &["has no cable"]);
    assert_has(&sim.run("fabric hosts --adapter nobody", 2).err, &["has no node `nobody`"]);

    fs::remove_dir_all(sim.path("lab")).unwrap();
    assert_has(&sim.run("lab down", 0).out, &["The lab is gone"]);
    assert_has(&sim.run("fabric hosts", 2).err, &["no simulator runs"]);
    assert_has(&sim.run("lab break cable", 2).err, &["no simulated fabric"]);

    fs::create_dir_all(sim.path("lab/fabric")).unwrap();
    sim.write("lab/fabric/mine", "");
    assert_has(&sim.run("lab up --fabric pair", 2).err, &["was not written by this lab"]);
    sim.run("lab down", 0);
    assert!(sim.path("lab/fabric/mine").exists());
}

#[test]
fn a_cluster_file_gets_a_fabric_of_its_own_nodes() {
    let file = include_bytes!("../../../decide/spec/tests/data/gpu-ib.toml");
    let sim = Sim::with_files("cluster", &[("cluster.toml", file)]);
    let healthy = serde_json::json!({ "findings": [], "skipped": [] });
    assert_eq!(sim.run("fabric check --interval 0 --json", 0).json(), healthy);
    sim.run("lab mend", 0);
    assert_eq!(sim.run("fabric check --interval 0 --json", 0).json(), healthy);
    assert_has(
        &sim.run("fabric topology-conf", 0).out,
        &["SwitchName=leaf2 Nodes=gpu[02-04]\n", "Switches=leaf[1-4]"],
    );
    assert_eq!(
        sim.run("fabric counters --json -w gpu[02-03]", 0).json()["ports"].as_array().unwrap().len(),
        2
    );
}

#[test]
#[ignore = "slow, and needs the files of BEOWRIGHT_CORPUS: scripts/test --slow runs it where that is set"]
fn the_dumps_of_the_corpus_replay_with_their_counts() {
    let corpus = std::env::var_os("BEOWRIGHT_CORPUS").expect("BEOWRIGHT_CORPUS names no folder");
    for name in ["ufm-small", "topograph-ndr", "selene-compute"] {
        let path = std::path::Path::new(&corpus).join(format!("fabric/{name}.txt.gz"));
        let sim = Sim::with_files("dump.gz", &[("dump.gz", &fs::read(path).unwrap())]);
        let [saved, live] =
            [sim.run("fabric discover --json --from dump.gz", 0), sim.umad("fabric discover --json", 0)].map(
                |said| {
                    let seen = said.json();
                    ["switches", "hosts", "links"].map(|key| seen[key].as_array().unwrap().len())
                },
            );
        assert_eq!(saved, live);
    }
}
