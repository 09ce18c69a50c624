//! Who can mount a share, and with which options. Each step leaves the cluster as it found it.

use crate::harness::{ALL, Lab, eventually};

const NODES: &str = "192.168.0.1 192.168.0.2 192.168.0.3";
/// A laptop with an address from the DHCP range. It is a network namespace on the server.
const GUEST_ARRIVES: &str = "mkdir -p /run/guest; ip netns add guest
    ip link add guest0 type veth peer name eth0 netns guest; ip link set guest0 up
    ip route add 192.168.0.150/32 dev guest0
    ip -n guest address add 192.168.0.150/24 dev eth0; ip -n guest link set eth0 up; ip -n guest link set lo up
    ip netns exec guest ping -c1 -w60 192.168.0.1";
const GUEST_LEAVES: &str = "ip link delete guest0; ip netns delete guest";

/// The lab is the three-PC example, applied, with `a.out` in its share.
pub fn all(lab: &Lab) {
    assert_eq!(clients(lab), NODES);
    assert_eq!(ALL.map(|node| limits(lab, node)), ["nosuid nodev"; 3]);
    lab.root("aura", GUEST_ARRIVES);
    assert!(!guest_reads(lab));
    an_open_share_closes_under_a_job(lab);
    a_listed_guest_mounts_it(lab);
    lab.root("aura", GUEST_LEAVES);
}

fn clients(lab: &Lab) -> String {
    lab.root("aura", "exportfs -s | awk '{print $2}' | cut -d'(' -f1 | sort | xargs")
}

/// Of the mount on top, which hides the automount's.
fn limits(lab: &Lab, node: &str) -> String {
    let options = "ls /mnt/data-aura/ >/dev/null; awk '$2 == \"/mnt/data-aura\" {top = $4} END {print top}' /proc/mounts";
    let options = lab.root(node, options);
    options.split(',').filter(|word| ["nosuid", "nodev"].contains(word)).collect::<Vec<_>>().join(" ")
}

fn guest_reads(lab: &Lab) -> bool {
    let visit =
        "ip netns exec guest sh -ec 'mount -t nfs -o vers=4.2,retry=0 192.168.0.1:/mnt/data-aura /run/guest
        ls /run/guest; umount /run/guest'";
    let ran = lab.try_as("root", "aura", visit);
    // 32 is mount's own failure.
    assert!([0, 32].contains(&ran.code), "{}: {}", ran.code, ran.stderr);
    ran.stdout.contains("a.out")
}

/// From the files and mounts that the first release left.
fn an_open_share_closes_under_a_job(lab: &Lab) {
    let open_mount = "sed -i s/,nosuid,nodev// /etc/systemd/system/mnt-data*.mount; systemctl daemon-reload
        mount -i -o remount,bind,suid,dev /mnt/data-aura";
    lab.root("ignis", open_mount);
    assert_eq!(limits(lab, "ignis"), "");
    let open_export = "echo '/mnt/data-aura 192.168.0.0/24(rw,sync,no_subtree_check,root_squash,mountpoint)' \
        >/etc/exports.d/beowright-data.exports; exportfs -r";
    lab.root("aura", open_export);
    eventually("a guest reads the open share", || guest_reads(lab));

    let alice = |script: &str| {
        lab.try_as("alice", "aura", &format!("cd /mnt/data-aura; {script}")).exits(0).stdout.trim().to_owned()
    };
    let job =
        alice("sbatch --parsable --no-requeue -w ignis -o ticks --wrap 'while echo tick; do sleep 1; done'");
    let ticks = || lab.root("ignis", "grep -sc tick /mnt/data-aura/ticks || true").parse().unwrap_or(0_u32);
    eventually("the job writes to the share", || ticks() > 0);
    let mount_ids = || lab.root("ignis", "awk '$5 == \"/mnt/data-aura\" {print $1}' /proc/self/mountinfo");
    let before = mount_ids();

    let changes = lab.apply().exits(0).changes();
    for change in ["ignis update options of /mnt/data-aura", "aura reload service nfs-server"] {
        assert!(changes.iter().any(|made| made == change), "{changes:?}");
    }
    assert_eq!([limits(lab, "ignis"), mount_ids(), clients(lab)], ["nosuid nodev", &before, NODES]);
    let so_far = ticks();
    eventually("the job writes on", || ticks() > so_far + 2);
    assert_eq!(lab.job_state(&job), "RUNNING");
    assert!(!guest_reads(lab));
    lab.cancel_all();
}

fn a_listed_guest_mounts_it(lab: &Lab) {
    let file = lab.file();
    lab.edit("mode = \"2775\"", "mode = \"2775\"\nguests = \"192.168.0.150\"");
    lab.apply().exits(0);
    eventually("the listed guest reads the share", || guest_reads(lab));
    lab.undo().exits(0);
    lab.write_file(&file);
    assert_eq!(clients(lab), NODES);
}
