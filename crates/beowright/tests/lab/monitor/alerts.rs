//! What arrives at the receiver on ignis.

use serde_json::Value;

use super::{JOB_NAME, api};
use crate::harness::{Lab, eventually};

const PRIMARY: &str = "192.168.0.1";
const STANDBY: &str = "192.168.0.2";

/// Each firing alert that has `word` in it, with the address that sent it.
fn received(lab: &Lab, kind: &str, word: &str) -> Vec<(String, Value)> {
    let mut found = Vec::new();
    for line in lab.try_as("root", "ignis", "cat /run/received").stdout.lines() {
        let (sender, body) = line.split_once(' ').unwrap();
        let body: Value = serde_json::from_str(body).unwrap();
        let alert = &body["alert"];
        if body["status"] == "firing" && alert["kind"] == kind && alert.to_string().contains(word) {
            found.push((sender.to_owned(), alert.clone()));
        }
    }
    found
}

fn senders(lab: &Lab, kind: &str, word: &str) -> Vec<String> {
    received(lab, kind, word).into_iter().map(|(sender, _)| sender).collect()
}

fn drained(lab: &Lab) -> String {
    lab.root("aura", "sinfo -hN -t drain -o '%N %E'")
}

pub fn a_bad_cable_names_its_job_and_drains_within_the_limit(lab: &Lab, job: &str) {
    lab.run(&["lab", "break", "errors", "ignis"]).exits(0);
    eventually("the alert arrives", || !received(lab, "link-errors", "ignis").is_empty());
    let (_, alert) = &received(lab, "link-errors", "ignis")[0];
    // The other job is on ignis alone, and crosses no link.
    assert_eq!(alert["jobs"], serde_json::json!([{ "id": job, "name": JOB_NAME, "user": "alice" }]));
    eventually("ignis is drained", || drained(lab).starts_with("ignis beowright alert: "));
    assert_eq!(lab.job_state(job), "RUNNING");

    lab.run(&["lab", "break", "errors", "rympha"]).exits(0);
    eventually("the second drain is refused", || {
        api(lab, "aura", "events").to_string().contains("limit on drained nodes")
    });
    assert_eq!(drained(lab).lines().count(), 1);
    // The health check finds nothing wrong with ignis, and must not take that drain for its own.
    lab.root(
        "ignis",
        "for run in 1 2 3 4; do rm -f /run/beowright-health; /etc/beowright/health-check; done",
    );
    assert!(drained(lab).starts_with("ignis beowright alert: "));
}

pub fn two_monitors_tell_once(lab: &Lab) {
    lab.root("rympha", "touch /run/hot");
    // Each looks at the nodes' health when it starts.
    lab.root("aura", "systemctl restart beowright-monitor");
    lab.root("rympha", "systemctl restart beowright-monitor");
    for monitor in ["aura", "rympha"] {
        eventually("each has the finding", || api(lab, monitor, "alerts").to_string().contains("site-fan"));
    }
    eventually("it arrives", || !senders(lab, "finding", "site-fan").is_empty());
    assert_eq!(senders(lab, "finding", "site-fan"), [PRIMARY]);
}

pub fn the_standby_tells_when_the_primary_is_gone(lab: &Lab) {
    assert_eq!(senders(lab, "finding", "site-fan"), [PRIMARY]);
    assert_eq!(lab.root("aura", "ls /run/beowright-monitor/receivers").trim(), "webhook");
    lab.root(
        "aura",
        "systemctl stop beowright-monitor; scontrol update NodeName=rympha State=DRAIN Reason=unwatched",
    );
    eventually("the standby tells", || senders(lab, "node-drained", "unwatched") == [STANDBY]);
    lab.root("aura", "systemctl start beowright-monitor");
}

pub fn a_gpu_that_slurm_counts_is_missed(lab: &Lab) {
    lab.root("rympha", "sed -i 's/in 0 1;/in 0;/' /usr/local/bin/nvidia-smi");
    eventually("it arrives", || !senders(lab, "gpu-lost", "rympha shows 1 of the 2 GPUs").is_empty());
    lab.root("rympha", "sed -i 's/in 0;/in 0 1;/' /usr/local/bin/nvidia-smi");
}
