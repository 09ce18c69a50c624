//! `bench`, on a lab of examples/minimal.toml that has been applied. The lab is left as it was found.

use std::fs;

use serde_json::{Value, json};

use crate::harness::{ALL, Lab, MINIMAL, eventually};

const NET: [&str; 5] = ["bench", "net", "--seconds", "0.2", "--json"];
/// Prints nothing where nothing is left.
const LEFT_BEHIND: &str =
    "ls -d /var/lib/beowright/bench-* /run/beowright-bench-* /dev/shm/*_segment* 2>/dev/null
    grep -lsa -e '^salloc' -e '^srun' -e '^mpirun' -e '^sleep.2999' /proc/[0-9]*/cmdline
    squeue -h -n beowright-bench";

pub fn story(lab: &Lab) {
    a_node_that_sends_slowly_is_blamed(lab);
    a_node_that_loses_packets_is_named_first(lab);
    a_busy_node_is_left_alone(lab);
    mpi_names_its_transports(lab);
    scaling_is_measured_and_marked(lab);
    a_killed_run_leaves_nothing(lab);
}

/// Every way to start MPI, on the release that CI's story leaves out, and with Slurm stopped.
#[test]
#[ignore = "slow: scripts/test --slow runs it"]
fn on_debian_12_and_without_slurm() {
    let lab = Lab::up(MINIMAL, "debian-12");
    lab.apply().exits(0);
    story(&lab);
    mpirun_spans_the_nodes(&lab, "[[ $* != *--mpi=* ]]");
    lab.root("aura", "systemctl stop slurmctld");
    assert_eq!(lab.run(&NET).exits(0).json()["jobs"], json!([]));
    mpirun_spans_the_nodes(&lab, "");
}

fn mpirun_spans_the_nodes(lab: &Lab, setup: &str) {
    let measured = lab.run(&["bench", "mpi", "--json", "--setup", setup]).json();
    assert_eq!(measured["launcher"], "mpirun");
    assert_eq!(column(&measured["ping_pong"], "transport"), ["shared-memory", "tcp", "tcp"], "{measured:#}");
}

fn column<'a>(rows: &'a Value, key: &str) -> Vec<&'a Value> {
    rows.as_array().unwrap().iter().map(|row| &row[key]).collect()
}

fn a_node_that_sends_slowly_is_blamed(lab: &Lab) {
    let healthy = lab.run(&[&NET[..], &["--save", "net.json"]].concat()).exits(0).json();
    assert_eq!(
        (column(&healthy["pairs"], "link_speed"), &healthy["nodes"]),
        (vec![&json!(1.25e9); 6], &json!(ALL))
    );
    assert_eq!(healthy["jobs"].as_array().unwrap().len(), 1);

    lab.root("ignis", "tc qdisc add dev eno1 root tbf rate 50mbit burst 64k latency 50ms");
    let ran = lab.run(&[&NET[..], &["--baseline", "net.json"]].concat());
    lab.root("ignis", "tc qdisc del dev eno1 root");
    let sick = ran.exits(1).json();
    assert_eq!(column(&sick["findings"], "rule"), ["link-asymmetric"], "{sick:#}");
    let finding = &sick["findings"][0];
    assert_eq!(finding["nodes"], json!(["ignis"]));
    assert!(finding["message"].as_str().unwrap().contains("sends slowly"));
    assert!(finding["symptoms"].to_string().contains("in the baseline"));
    for flow in sick["pairs"].as_array().unwrap().iter().filter(|flow| flow["from"] == "ignis") {
        assert!(flow["bandwidth"].as_f64().unwrap() < 100e6 / 8.0, "{flow}");
    }
    lab.run(&["bench", "mpi", "--baseline", "net.json"]).exits(2).says("is a baseline of `bench net`");
    fs::remove_file(lab.path("net.json")).unwrap();
}

fn a_node_that_loses_packets_is_named_first(lab: &Lab) {
    let lose = "nft add table ip t; nft add chain ip t c '{type filter hook input priority 0;}'
        nft add rule ip t c ip saddr 192.168.0.0/29 numgen random mod 10 0 drop";
    lab.root("ignis", lose);
    let ran = lab.run(&NET);
    lab.root("ignis", "nft delete table ip t");
    let sick = ran.exits(1).json();
    assert_eq!(column(&sick["findings"], "rule"), ["packet-loss"], "{sick:#}");
    assert_eq!(sick["findings"][0]["nodes"], json!(["ignis"]));
}

/// This also sees silence from the node that was repaired.
fn a_busy_node_is_left_alone(lab: &Lab) {
    let job = lab.sleeper("-w rympha", "RUNNING");
    let measured = lab.run(&[&NET[..], &["--wait", "0"]].concat()).exits(0).json();
    assert_eq!(measured["nodes"], json!(["aura", "ignis"]));
    assert_eq!(column(&measured["skipped"], "reason"), ["rympha left out: busy"]);
    assert_eq!(lab.job_state(&job), "RUNNING");
    lab.cancel_all();
}

fn mpi_names_its_transports(lab: &Lab) {
    let measured = lab.run(&["bench", "mpi", "--json"]).json();
    let pairs = &measured["ping_pong"];
    assert_eq!(column(pairs, "transport"), ["shared-memory", "tcp", "tcp"], "{measured:#}");
    assert_eq!(pairs[1]["device"], "eno1");
    assert_eq!(column(&measured["all_reduce"], "ranks"), [2, 2, 3, 3]);
    // How fast it is depends on what else this machine is doing.
    assert!(column(&measured["findings"], "rule").iter().all(|&rule| rule == "mpi-slow"), "{measured:#}");

    let no_shared_memory =
        ["bench", "mpi", "-w", "aura", "--setup", "export OMPI_MCA_pml=ob1 OMPI_MCA_btl=self,tcp"];
    lab.run(&no_shared_memory).exits(1).says("mpi-wrong-transport").says("ranks on one node talk over TCP");
}

fn scaling_is_measured_and_marked(lab: &Lab) {
    let cores: u32 =
        lab.root("aura", "lscpu -p=socket,core | grep -v '#' | sort -u | wc -l").parse().unwrap();
    let ranks = format!("1,{}", cores.min(6) * 2 + 1);
    let measured = lab.run(&["bench", "scale", "-w", "aura,rympha", "--ranks", &ranks, "--json"]).json();
    let steps = &measured["steps"];
    assert_eq!(column(steps, "first_off_node"), [false, true], "{measured:#}");
    assert_eq!(column(steps, "exceeds_cores"), [false, cores <= 6]);
    assert!(!measured["findings"].to_string().contains("bench-failed"), "{measured:#}");
}

fn a_killed_run_leaves_nothing(lab: &Lab) {
    let program = "id -un >ran-as; exec sleep 2999";
    let mut run =
        lab.command(&["bench", "scale", "--ranks", "1", "--", "sh", "-c", program]).spawn().unwrap();
    eventually("the program runs", || lab.alice("cat ran-as || true") == "alice");
    run.kill().unwrap();
    run.wait().unwrap();
    for node in ALL {
        eventually("nothing is left", || lab.root(node, &format!("set +e; {LEFT_BEHIND}")).is_empty());
    }
    lab.alice("rm ran-as");
}
