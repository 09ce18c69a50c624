//! The monitor as `apply` installs it, with real Slurm and Prometheus, and a simulated fabric.

mod alerts;
mod by_hand;
mod confinement;
mod lifecycle;
mod page;
mod prometheus;

use serde_json::{Value, json};

use crate::harness::{Lab, eventually};

const TOKEN: &str = "a-token-for-the-lab-alone";
/// A job's name, which must stay text.
const JOB_NAME: &str = "<b>a|b\n9|root";

#[test]
fn on_debian_12() {
    confinement::by_default_only_root_has_the_link(&story("debian-12"));
}

#[test]
#[ignore = "slow: scripts/test --slow runs it"]
fn on_debian_13() {
    let lab = story("debian-13");
    lifecycle::it_follows_a_new_build(&lab);
    lifecycle::it_leaves_and_comes_back_with_its_store(&lab);
    prometheus::it_follows_tls_and_a_password(&lab);
}

fn story(release: &str) -> Lab {
    let lab = Lab::up(include_str!("cluster.toml"), release);
    install(&lab);
    let job = lab.sleeper(&format!("-N3 --mem=100M -J '{JOB_NAME}'"), "RUNNING");
    every_source_tells(&lab, &job);
    confinement::the_units_are_hardened(&lab);
    confinement::the_key_can_only_ask_for_health(&lab);
    alerts::a_bad_cable_names_its_job_and_drains_within_the_limit(&lab, &job);
    page::it_shows_real_slurm_and_the_paths_of_its_jobs(&lab, &job);
    alerts::two_monitors_tell_once(&lab);
    prometheus::every_query_finds_data(&lab);
    by_hand::beside_the_cluster_file(&lab, &job);
    by_hand::on_a_node_without_a_file(&lab, &job);
    alerts::a_gpu_that_slurm_counts_is_missed(&lab);
    alerts::the_standby_tells_when_the_primary_is_gone(&lab);
    lifecycle::it_survives_a_reboot(&lab);
    lab
}

/// Only aura has the fabric. rympha has a stand-in for nvidia-smi, and ignis one for DCGM's exporter.
fn install(lab: &Lab) {
    let fabric = lab.run(&["lab", "up", "--fabric", "cluster", "--on", "aura", "--json"]).exits(0).json();
    lab.root("aura", &format!("echo BEOWRIGHT_SIM={} >/etc/default/beowright-monitor", fabric["sim"]));
    lab.apply().exits(1).says("the `token_file` /root/token is missing");
    for node in ["aura", "rympha"] {
        lab.root(
            node,
            &format!("umask 077; echo {TOKEN} >/root/token; echo http://192.168.0.3:9400/ >/root/webhook"),
        );
    }
    let smi =
        "#!/bin/sh\nfor n in 0 1; do echo $n, GPU-$n, 97, 512, 32768, 61, 251.30, [N/A], Tesla V100; done";
    lab.root("rympha", &format!("install /dev/stdin /usr/local/bin/nvidia-smi <<'END'\n{smi}\nEND"));
    let applied = lab.apply().exits(0);
    assert!(!applied.stdout.contains(TOKEN) && !applied.stdout.contains("PRIVATE KEY"));
    lab.assert_settled();
    let receiver = include_str!("receiver.py");
    lab.root(
        "ignis",
        &format!("cat >/run/receiver.py <<'END'\n{receiver}END\nsystemd-run python3 /run/receiver.py"),
    );
}

/// `Null` while it does not answer.
fn api(lab: &Lab, node: &str, route: &str) -> Value {
    let get = format!("curl -sf -H 'Authorization: Bearer {TOKEN}' 'http://127.0.0.1:9315/api/v1/{route}'");
    serde_json::from_str(&lab.try_as("root", node, &get).stdout).unwrap_or_default()
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// The sources that are well, by name.
fn well(overview: &Value) -> Vec<&str> {
    let sources = list(&overview["sources"]).iter().filter(|source| source["state"] == "ok");
    sources.filter_map(|source| source["name"].as_str()?.split(':').next()).collect()
}

/// The first GPU of each node that has one.
fn gpus(nodes: &Value) -> Value {
    let first = |node: &Value| {
        Some(json!([node["name"], node["gpus"].get(0)?["read_from"], node["gpus"][0]["utilization"]]))
    };
    let mut all: Vec<_> = list(&nodes["nodes"]).iter().filter_map(first).collect();
    all.sort_by_key(Value::to_string);
    all.into()
}

fn both_kinds_of_gpus() -> Value {
    json!([["ignis", "dcgm", 0.4], ["rympha", "nvidia-smi", 0.97]])
}

fn every_source_tells(lab: &Lab, job: &str) {
    eventually("every source is well", || {
        let overview = api(lab, "aura", "overview");
        ["fabric", "slurm", "health", "gpus", "job-report"].iter().all(|name| well(&overview).contains(name))
    });
    eventually("both kinds of GPUs are read", || gpus(&api(lab, "aura", "nodes")) == both_kinds_of_gpus());
    let with_gpu = lab.sleeper("-w ignis --gres=gpu:1 --mem=100M -t 90", "RUNNING");
    let detail = || api(lab, "aura", &format!("jobs/{with_gpu}"))["job"].clone();
    eventually("it has the second job", || detail()["state"] == "running");
    assert_eq!((&detail()["gpus"], &detail()["time_limit_seconds"]), (&json!(1), &json!(5400)));
    eventually("it has that job's GPU", || {
        list(&api(lab, "aura", "nodes")["nodes"]).iter().any(|node| node["slurm"]["gpus_allocated"] == 1)
    });
    let first = &api(lab, "aura", &format!("jobs/{job}"))["job"];
    assert_eq!(
        (&first["name"], &first["user"], list(&first["nodes"]).len()),
        (&json!(JOB_NAME), &json!("alice"), 3)
    );

    // A sound cluster raises nothing, through the key or through the admin's login.
    lab.run(&["check"]).exits(0).says("No findings.");
    eventually("no alert fires", || api(lab, "aura", "overview")["alerts_firing"] == 0);
    lab.try_as("root", "ignis", "curl -s -o /dev/null -w '%{http_code}' http://aura:9315/metrics")
        .says("401");
}
