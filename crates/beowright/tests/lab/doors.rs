//! The munge key as nodes come and go, and a job's shared memory at a logout.

use crate::harness::{ALL, Lab, MINIMAL, eventually};

const KEPT: &str = "/var/lib/beowright/cluster/munge.key";
/// Text, so that it can be searched for.
const KEY: &str = "a-key-of-our-own-that-must-not-leave-the-cluster";
const MUST_CHANGE: &str = "ignis left without being cleaned and may still hold the munge key";

#[test]
#[ignore = "slow: scripts/test --slow runs it"]
fn no_secret_leaves_and_no_bad_key_spreads() {
    let lab = Lab::up(MINIMAL, "debian-12");
    lab.root("aura", &format!("mkdir -p $(dirname {KEPT}); printf {KEY} >{KEPT}"));
    lab.apply().exits(0);
    let whole = lab.file();
    let without_ignis = whole.replace(",ignis", "").replace("[2-3]", "2");
    a_logout_leaves_shared_memory_alone(&lab);
    an_unusable_key_is_refused(&lab);

    lab.write_file(&without_ignis);
    assert!(!lab.apply().exits(0).stderr.contains(MUST_CHANGE));
    assert_eq!(copies_on_ignis(&lab), "");
    lab.undo().exits(0);
    assert_eq!(lab.alice("srun -w ignis hostname"), "ignis");

    // It leaves again, comes back by `apply`, and leaves by `undo`.
    lab.apply().exits(0);
    lab.write_file(&whole);
    lab.apply().exits(0);
    assert!(!lab.undo().exits(0).stderr.contains(MUST_CHANGE));
    assert_eq!(copies_on_ignis(&lab), "");
    lab.undo().exits(0);
    assert_eq!(keys(&lab, &ALL), [KEY; 3].map(hex));

    lab.run(&["lab", "power", "ignis", "off"]).exits(0);
    lab.write_file(&without_ignis);
    lab.apply().exits(0).says(MUST_CHANGE).says("beowright apply --new-munge-key");
    lab.run(&["plan"]).exits(0).says(MUST_CHANGE);
    the_key_changes_with_one_command(&lab);
}

fn hex(text: &str) -> String {
    text.bytes().map(|byte| format!("{byte:02x}")).collect()
}

fn keys(lab: &Lab, nodes: &[&str]) -> Vec<String> {
    nodes.iter().map(|node| lab.root(node, "od -An -v -tx1 /etc/munge/munge.key | tr -d ' \\n'")).collect()
}

fn copies_on_ignis(lab: &Lab) -> String {
    lab.root(
        "ignis",
        &format!("grep -rlsD skip --exclude-dir=agent {KEY} /etc /var/{{lib,backups,log}} /run || true"),
    )
}

fn a_logout_leaves_shared_memory_alone(lab: &Lab) {
    lab.root("ignis", "mkdir -p /run/systemd/logind.conf.d; printf '[Login]\\nUserStopDelaySec=0\\n' >/run/systemd/logind.conf.d/now.conf");
    let memory_outlasts_a_logout = || {
        lab.try_as(
            "alice",
            "aura",
            "ssh -oBatchMode=yes ignis 'loginctl show-user alice && touch /dev/shm/job'",
        )
        .exits(0);
        eventually("alice has logged out", || !lab.root("ignis", "loginctl list-users").contains("alice"));
        lab.try_as("root", "ignis", "test -e /dev/shm/job").code == 0
    };
    // As on a cluster from before this setting.
    lab.root("ignis", "rm /etc/systemd/logind.conf.d/90-beowright.conf; systemctl restart systemd-logind");
    assert!(!memory_outlasts_a_logout());
    let logind = || lab.root("ignis", "systemctl show -p InvocationID systemd-logind");
    let before = logind();
    assert!(lab.apply().exits(0).changes().contains(&"ignis reload service systemd-logind".to_owned()));
    assert!(memory_outlasts_a_logout());
    assert_eq!(logind(), before);
}

fn an_unusable_key_is_refused(lab: &Lab) {
    for (key, cause) in [("", "is empty"), ("short", "has 5 bytes")] {
        lab.root("aura", &format!("printf '{key}' >{KEPT}"));
        assert_eq!(lab.apply().exits(1).says(cause).changes(), [""; 0]);
    }
    lab.root("aura", &format!("rm {KEPT}"));
    assert_eq!(lab.apply().exits(0).changes(), [""; 0]);
    assert_eq!(keys(lab, &ALL), [KEY; 3].map(hex));
}

fn the_key_changes_with_one_command(lab: &Lab) {
    let (change, staying) = (["apply", "--yes", "--new-munge-key"], ["aura", "rympha"]);
    let job = lab.sleeper("-w rympha", "RUNNING");
    lab.run(&change).exits(1).says(&format!("the munge key changes, which would kill job {job}"));
    lab.cancel_all();
    lab.run(&[&change[..], &["-w", "aura"]].concat())
        .exits(1)
        .says("leave rympha with a different munge key");
    assert_eq!(keys(lab, &staying), [KEY; 2].map(hex));

    let held = lab.sleeper("--hold", "PENDING");
    assert!(!lab.run(&change).exits(0).says("An MPI job ran on").stderr.contains(MUST_CHANGE));
    let new = keys(lab, &staying);
    assert!(new[0] == new[1] && new[0].len() == 256, "{new:?}");
    assert_eq!(lab.job_state(&held), "PENDING");
    assert!(!lab.run(&["plan", "--check"]).exits(0).stderr.contains(MUST_CHANGE));

    lab.sleeper("-w rympha", "RUNNING");
    lab.undo().exits(1).says("the munge key changes, which would kill job");
    lab.cancel_all();
    lab.undo().exits(0).says(MUST_CHANGE);
    assert_eq!(keys(lab, &staying), [KEY; 2].map(hex));
    lab.run(&["plan", "--check"]).exits(0).says(MUST_CHANGE);
}
