//! Runs that are killed, and runs that meet.

use std::{
    io::{BufRead, BufReader, Write},
    process::{Child, Stdio},
    thread,
    time::Duration,
};

use nix::{
    sys::signal::{Signal, killpg},
    unistd::Pid,
};
use serde_json::json;

use crate::harness::{ALL, Lab, MINIMAL, Ran, eventually};

#[test]
#[ignore = "slow: scripts/test --slow runs it"]
fn a_killed_apply_is_completed_by_the_next() {
    let lab = Lab::up(MINIMAL, "debian-12");
    let hosts = lab.root("ignis", "cat /etc/hosts");
    for milliseconds in [150, 500, 1000] {
        let apply = lab.start_apply();
        thread::sleep(Duration::from_millis(milliseconds));
        kill(apply);
    }
    // One node loses power in the middle of dpkg, and the admin's machine dies too.
    let apply = lab.start_apply();
    eventually("dpkg is at work", || {
        lab.try_as("root", "ignis", "grep -q ' install .*slurm' /var/log/dpkg.log && pgrep dpkg").code == 0
    });
    lab.run(&["lab", "power", "ignis", "off"]).exits(0);
    kill(apply);
    lab.run(&["lab", "power", "ignis", "on"]).exits(0);
    for stage in ["files and helper", "the controller", "the compute nodes", "proof job"] {
        kill_at(&lab, stage);
    }
    assert_eq!(lab.apply().exits(0).json()["proven"], json!(ALL));
    lab.assert_settled();
    assert_eq!(lab.root("ignis", "dpkg --audit; ls /run/systemd/system /usr/sbin/policy-rc.d 2>/dev/null | grep -E 'slurm|munge|policy' || true"), "");
    assert_eq!(lab.run(&["history", "--json"]).json()["runs"].as_array().unwrap().len(), 1);

    a_restart_that_was_cut_off_still_happens(&lab);
    two_at_once_do_not_interleave(&lab);

    while !lab.undo().exits(0).json()["run"].is_null() {}
    assert_eq!(lab.root("ignis", "cat /etc/hosts; command -v munge slurmd || true"), hosts);
    assert_eq!(lab.apply().exits(0).json()["proven"], json!(ALL));
}

/// With its `ssh` processes, which are in its group.
pub fn kill(mut apply: Child) {
    killpg(Pid::from_raw(apply.id().cast_signed()), Signal::SIGKILL).unwrap();
    apply.wait().unwrap();
}

fn kill_at(lab: &Lab, progress: &str) {
    let mut apply = lab.start_apply();
    let mut said = Vec::new();
    let mut lines = BufReader::new(apply.stderr.take().unwrap())
        .lines()
        .map(Result::unwrap)
        .inspect(|line| said.push(line.clone()));
    assert!(lines.any(|line| line.contains(progress)), "it ended before {progress:?}: {said:#?}");
    kill(apply);
}

fn a_restart_that_was_cut_off_still_happens(lab: &Lab) {
    lab.edit("[slurm.options]", "[slurm.options]\nMaxJobCount = 4321");
    let before = lab.daemon_starts("ignis");
    kill_at(lab, "the controller");
    lab.root("ignis", "grep MaxJobCount=4321 /etc/slurm/slurm.conf");
    assert_eq!(lab.daemon_starts("ignis"), before);
    lab.run(&["plan", "--diff"])
        .exits(0)
        .says("it has not finished")
        .says("restart service slurmd on aura,rympha,ignis");
    lab.apply().exits(0);
    assert_ne!(lab.daemon_starts("ignis"), before);
    lab.root("aura", "scontrol show config | grep 'MaxJobCount *= 4321'");
}

fn two_at_once_do_not_interleave(lab: &Lab) {
    std::fs::write(lab.path("lab/stale.toml"), lab.file().replace("4321", "1111")).unwrap();
    lab.edit("4321", "2222");
    // The first waits at its question, with the lock in hand.
    let mut first =
        lab.command(&["apply"]).env("SUDO_USER", "first-admin").stdin(Stdio::piped()).spawn().unwrap();
    eventually("the first holds the lock", || {
        lab.root("aura", "cat /run/beowright.lock").contains("first-admin")
    });
    let second = lab
        .run(&["-f", "lab/stale.toml", "apply", "--yes", "--json"])
        .exits(1)
        .says("another run holds the lock: apply by first-admin@");
    assert_eq!(second.changes(), [""; 0]);
    lab.undo().exits(1).says("another run holds the lock");
    lab.run(&["plan"]).exits(0);
    first.stdin.take().unwrap().write_all(b"y\n").unwrap();
    Ran::from(first.wait_with_output().unwrap()).exits(0);
    lab.run(&["-f", "lab/stale.toml", "plan", "--diff"])
        .exits(0)
        .says("Last apply: first-admin@")
        .says("-MaxJobCount=2222");
}
