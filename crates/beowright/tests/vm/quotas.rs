//! A quota comes to a share that is in use, changes, outlasts a reboot, and goes again.

use crate::{
    findings,
    harness::{Lab, eventually},
};

const FILE: &str = r#"name = "site"
ssh.user = "admin"
networks.lan.subnet = "192.168.0.0/24"
users.alice = {}

[[nodes]]
names = "aura"
roles = "controller"
addresses.lan = "192.168.0.1"
hardware = { cores_per_socket = 1, memory = "1G" }

[[nodes]]
names = "ignis"
roles = ["compute", "login"]
addresses.lan = "192.168.0.2"
hardware = { cores_per_socket = 1, memory = "1G" }

[shares.home]
path = "/srv/home"
server = "aura"
homes = true
lvm = { group = "vg", size = "256M" }
"#;

/// From the client.
fn can_store(lab: &Lab, user: &str, mebibytes: u32) -> bool {
    let ran =
        lab.try_as(user, "ignis", &format!("dd if=/dev/zero of=~/big bs=1M count={mebibytes} conv=fsync"));
    ran.code == 0 || ran.says("Disk quota exceeded").code == 0
}

fn limit_of(lab: &Lab, uid: u32) -> String {
    lab.root("aura", &format!("repquota -n -O csv /srv/home | awk -F, '$1 == \"#{uid}\" {{print $6}}'"))
}

#[test]
#[ignore = "slow: scripts/test --vm runs it"]
fn a_share_in_use_gets_a_quota() {
    let lab = Lab::up_vm(FILE, "debian-12");
    lab.apply().exits(0);
    let alice = |script: &str| lab.try_as("alice", "ignis", &format!("cd; {script}")).exits(0).stdout;
    alice("head -c 3M /dev/urandom >thesis; sha256sum thesis >sum");
    let job = alice("sbatch --parsable --no-requeue -o ticks --wrap 'while echo tick; do sleep 5; done'");
    eventually("the job runs", || lab.job_state(job.trim()) == "RUNNING");

    lab.edit("homes = true", "homes = true\nquota = \"8M\"");
    lab.edit("users.alice = {}", "users.alice = {}\nusers.bob = {}");
    lab.apply().exits(0);
    assert_eq!(lab.job_state(job.trim()), "RUNNING");
    lab.cancel_all();
    assert_eq!([can_store(&lab, "bob", 6), can_store(&lab, "alice", 6)], [true, false]);
    assert!(alice("sha256sum -c sum; quota -v || true").contains("8192"));
    assert!(alice("cat /etc/beowright/guide.md").contains("8 MiB under /srv/home"));
    findings::finds(&lab, &[], ("quota-reached", "aura", "alice"));
    // As a user of a directory would: the cluster file does not know this one.
    lab.root("aura", "install -d -o 1500000 /srv/home/carol");
    eventually("a stranger has the limit", || limit_of(&lab, 1_500_000) == "8192");

    lab.edit("\"8M\"", "\"16M\"");
    assert_eq!(lab.apply().exits(0).went_as_planned().changes()[0], "aura update quota on /srv/home");
    assert_eq!(limit_of(&lab, 1_500_000), "16384");
    lab.root("aura", "quotaoff /srv/home");
    findings::finds(&lab, &[], ("quota-off", "aura", "are off"));
    lab.root("aura", "sync");
    for state in ["off", "on"] {
        lab.run(&["lab", "power", "aura", state]).exits(0);
    }
    assert_eq!([can_store(&lab, "bob", 12), can_store(&lab, "bob", 20)], [true, false]);

    lab.edit("quota = \"16M\"", "");
    lab.apply().exits(0);
    assert!(can_store(&lab, "bob", 20));
    assert_eq!(lab.root("aura", "ls /srv/home | xargs"), "alice bob carol lost+found");
}
