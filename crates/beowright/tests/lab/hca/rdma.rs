use serde_json::{Value, json};

use super::{column, fit};
use crate::harness::{ALL, Lab, eventually};

const ONE_RAIL: [&str; 7] = ["bench", "rdma", "--json", "--adapter", "mlx5_0", "--verbs", "write"];
/// Prints nothing where nothing is left.
const LEFT_BEHIND: &str = "grep -lsa -e '^ib_[a-z]*_' -e '^timeout.--kill' /proc/[0-9]*/cmdline || true";

pub fn story(lab: &Lab) {
    for (node, serial) in ALL.into_iter().zip(1..) {
        let mut machine = fixtures::gpu_server(serial);
        fixtures::load(&mut machine, &["nvidia_peermem"]);
        fit(lab, node, &machine);
    }
    healthy_rails_have_no_findings(lab);
    a_node_is_told_from_a_path(lab);
    failures_are_explained_and_leave_nothing(lab);
}

/// `line` is bash, which each program of the stand-in on that node runs first.
fn with(lab: &Lab, nodes: &[&str], line: &str, arguments: &[&str]) -> Value {
    nodes.iter().for_each(|node| {
        drop(lab.root(node, &format!("cat >/var/lib/madeup/perftest <<'END'\n{line}\nEND")))
    });
    let ran = lab.run(arguments);
    nodes.iter().for_each(|node| drop(lab.root(node, "rm /var/lib/madeup/perftest")));
    let measured = ran.exits(1).json();
    assert_eq!(measured["findings"].as_array().unwrap().len(), 1, "{:#}", measured["findings"]);
    measured["findings"][0].clone()
}

fn address(lab: &Lab, node: &str) -> String {
    lab.root("aura", &format!("getent ahostsv4 {node} | awk '{{ print $1; exit }}'"))
}

fn healthy_rails_have_no_findings(lab: &Lab) {
    let measured =
        lab.run(&["bench", "rdma", "-w", "aura,ignis", "--json", "--save", "rdma.json"]).exits(0).json();
    assert_eq!(
        column(&measured["ports"], "gpu"),
        ["0000:14:00.0", "0000:14:00.0", "0000:84:00.0", "0000:84:00.0"],
        "{measured:#}"
    );
    // Two rails, two kinds of memory, three verbs and two directions.
    assert_eq!(column(&measured["pairs"], "rail").len(), 24);
    let first = &measured["pairs"][0];
    assert_eq!((&first["expected_bandwidth"], &first["expected_latency"]), (&json!(24e9), &json!(1.5e-6)));
    assert_eq!(
        (&measured["nccl"][0]["gpus"], &measured["nccl"][0]["bus_bandwidth"]),
        (&json!(8), &json!(11.5e9))
    );
    assert_eq!(measured["jobs"].as_array().unwrap().len(), 1);
}

fn a_node_is_told_from_a_path(lab: &Lab) {
    let node = with(lab, &["rympha"], "rate=0.05", &ONE_RAIL);
    assert_eq!((&node["rule"], &node["nodes"]), (&json!("rdma-node-slow"), &json!(["rympha"])));
    let towards_ignis = format!("[[ ${{*: -1}} != {} ]] || rate=0.05", address(lab, "ignis"));
    let path = with(lab, &["aura"], &towards_ignis, &ONE_RAIL);
    assert_eq!((&path["rule"], &path["nodes"]), (&json!("rdma-path-slow"), &json!(["aura", "ignis"])));
}

fn failures_are_explained_and_leave_nothing(lab: &Lab) {
    let lost = "[[ $1 == --help || $name == all* || ${*: -2:1} == -p ]] || { echo ' Failed status 12: wr_id 0 syndrom 0x81' >&2; exit 1; }";
    let failed = with(lab, &["ignis"], lost, &ONE_RAIL);
    assert_eq!((&failed["rule"], &failed["nodes"]), (&json!("bench-failed"), &json!(["ignis"])));
    assert!(failed["fix"].as_str().unwrap().starts_with("RDMA packets do not arrive"));
    ALL.iter().for_each(|node| assert_eq!(lab.root(node, LEFT_BEHIND), ""));

    lab.root(
        "aura",
        "echo '[[ $1 == --help ]] || { touch /run/client; sleep 30; }' >/var/lib/madeup/perftest",
    );
    let mut run = lab.command(&[&ONE_RAIL[..], &["-w", "aura,ignis"]].concat()).spawn().unwrap();
    eventually("the client runs", || lab.try_as("root", "aura", "test -e /run/client").code == 0);
    assert_ne!(lab.root("ignis", LEFT_BEHIND), "");
    run.kill().unwrap();
    run.wait().unwrap();
    for node in ALL {
        eventually("nothing is left", || lab.root(node, &format!("{LEFT_BEHIND}; squeue -h")).is_empty());
    }

    lab.root("ignis", "rm /usr/local/bin/ib_write_bw");
    lab.run(&["bench", "rdma", "-w", "rympha,ignis"])
        .exits(1)
        .says("ignis: the package perftest is not installed");
}
