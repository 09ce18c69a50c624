//! `bench rdma` and `hca list` with real perftest on Soft-RoCE, in a lab of roce.toml that has been applied.
//! The lab is left as it was found.

use serde_json::json;

use crate::harness::{Lab, eventually};

const NODES: [&str; 2] = ["aura", "ignis"];
const WRITES: [&str; 5] = ["bench", "rdma", "--json", "--verbs", "write"];
/// Prints nothing where nothing is left.
const LEFT_BEHIND: &str = "grep -lsE '^ib_(write|read|send)_' /proc/[0-9]*/comm || true";

pub fn story(lab: &Lab) {
    let listed = &lab.run(&["hca", "list", "--json"]).exits(0).json()["adapters"][0];
    assert_eq!((&listed["model"], &listed["roce_versions"]), (&json!("software"), &json!([2])), "{listed:#}");
    every_test_gives_a_figure(lab);
    blocked_packets_are_named(lab);
    a_killed_run_leaves_no_server(lab);
}

fn every_test_gives_a_figure(lab: &Lab) {
    let measured = lab.run(&["bench", "rdma", "--json"]).json();
    let pairs = measured["pairs"].as_array().unwrap();
    assert_eq!((pairs.len(), &measured["ports"][0]["link"]), (6, &json!("RoCE v2")), "{measured:#}");
    for figure in pairs.iter().flat_map(|pair| [&pair["bandwidth"], &pair["latency"]]) {
        assert!(figure.as_f64().is_some_and(|figure| figure > 0.0), "{measured:#}");
    }
    // How even the two directions are depends on what else this machine is doing.
    let findings = measured["findings"].as_array().unwrap();
    assert!(findings.iter().all(|finding| finding["rule"] == "rdma-path-slow"), "{measured:#}");
}

fn blocked_packets_are_named(lab: &Lab) {
    let chain = "chain input { type filter hook input priority 0; udp dport 4791 drop; }";
    lab.root("ignis", &format!("nft 'table inet blocked {{ {chain}; }}'"));
    let ran = lab.run(&WRITES);
    lab.root("ignis", "nft delete table inet blocked");
    ran.exits(1).says("bench-failed").says("UDP 4791");
    NODES.iter().for_each(|node| assert_eq!(lab.root(node, LEFT_BEHIND), ""));
}

fn a_killed_run_leaves_no_server(lab: &Lab) {
    let mut run = lab.command(&[&WRITES[..], &["--seconds", "60"]].concat()).spawn().unwrap();
    eventually("the server runs", || !lab.root("ignis", "ss -Htnp | grep ib_write_bw || true").is_empty());
    run.kill().unwrap();
    run.wait().unwrap();
    for node in NODES {
        eventually("nothing is left", || lab.root(node, &format!("{LEFT_BEHIND}; squeue -h")).is_empty());
    }
}
