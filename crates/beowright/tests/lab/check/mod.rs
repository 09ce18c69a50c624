//! `check` and the health check against real faults. Each step leaves the lab as it found it.

pub mod devices;
mod faults;
mod health;
mod jobs;
mod users;

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::harness::{ALL, Lab, MINIMAL};

const STEPS: &[&[fn(&Lab)]] = &[
    &[a_healthy_cluster_has_no_findings],
    faults::STEPS,
    users::STEPS,
    jobs::STEPS,
    health::STEPS,
    devices::STEPS,
];

#[test]
fn on_debian_12() {
    // The agent brings the host's C library along, into which a newer libfaketime cannot be loaded.
    faults::clocks(&story("debian-12"));
}

#[test]
#[ignore = "slow: scripts/test --slow runs it"]
fn on_debian_13() {
    drop(story("debian-13"));
}

fn story(release: &str) -> Lab {
    let lab = Lab::up(&format!("packages = [\"libfaketime\"]\n{MINIMAL}"), release);
    lab.run(&["check"]).exits(1).says("aura,rympha,ignis: Slurm is not installed");
    lab.apply().exits(0);
    STEPS.iter().copied().flatten().for_each(|step| step(&lab));
    lab
}

pub fn a_healthy_cluster_has_no_findings(lab: &Lab) {
    let footprint = || {
        let look = "find /etc /srv/shared /tmp -type f -printf '%p %T@\n' | sort; ls -A /var/lib/beowright";
        ALL.map(|node| lab.root(node, look) + &lab.daemon_starts(node))
    };
    let before = footprint();
    lab.run(&["check"]).exits(0).says("No findings.");
    let report = lab.run(&["check", "--deep", "--json"]).exits(0).json();
    assert_eq!(report["findings"], json!([]));
    let skipped: Vec<_> = report["skipped"].as_array().unwrap().iter().map(|skip| &skip["rule"]).collect();
    assert!(skipped.iter().all(|rule| *rule == "node-hardware-mismatch"), "{report:#}");
    assert_eq!(footprint(), before);
}

/// Its compute nodes got slurmctld too, which has failed there and does no harm.
pub fn a_hand_built_cluster_is_judged_too(lab: &Lab) {
    lab.run(&["run", "--sudo", "--", "systemctl reset-failed"]).exits(0);
    finds(lab, "logout-removes-ipc", &ALL, "RemoveIPC=yes");
    let keep = "echo RemoveIPC=no >>/etc/systemd/logind.conf; systemctl restart systemd-logind";
    lab.run(&["run", "--sudo", "--", keep]).exits(0);
    is_silent(lab);
}

fn rules(report: &Value) -> Vec<&str> {
    report["findings"].as_array().unwrap().iter().map(|finding| finding["rule"].as_str().unwrap()).collect()
}

/// Slurm and systemd take a moment to notice a change, so the check is repeated until it fits.
#[track_caller]
fn check_until(lab: &Lab, options: &[&str], fits: impl Fn(&Value) -> bool) -> Value {
    let began = Instant::now();
    loop {
        let report = lab.run(&[&["check", "--json"], options].concat()).json();
        if fits(&report) {
            return report;
        }
        assert!(began.elapsed() < Duration::from_secs(40), "{:#}", report["findings"]);
    }
}

/// The only finding is of this rule on these nodes, and has these words in it.
#[track_caller]
fn finds(lab: &Lab, rule: &str, nodes: &[&str], words: &str) -> Value {
    let report = check_until(lab, &[], |report| {
        let first = &report["findings"][0];
        rules(report) == [rule] && first["nodes"] == json!(nodes) && first.to_string().contains(words)
    });
    let finding = &report["findings"][0];
    assert!(["message", "evidence", "fix"].iter().all(|key| finding[key] != ""), "{finding:#}");
    finding.clone()
}

#[track_caller]
fn is_silent(lab: &Lab) {
    check_until(lab, &[], |report| rules(report).is_empty());
}

/// Injects a fault on a node, sees its rule alone, repairs it and sees silence.
#[track_caller]
fn fault(lab: &Lab, node: &str, inject: &str, (rule, words): (&str, &str), repair: &str) {
    lab.root(node, inject);
    finds(lab, rule, &[node], words);
    lab.root(node, repair);
    is_silent(lab);
}

/// systemd refuses the sixth start within ten seconds.
const RESTART_SLURMD: &str = "systemctl reset-failed slurmd; systemctl restart slurmd";
