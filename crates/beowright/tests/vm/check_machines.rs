//! `check` against faults that need a node's own kernel: NFS, cgroup v2 and the clock. Each step leaves the lab as it found it.

use crate::{
    findings::{finds, is_silent},
    harness::Lab,
};

/// The lab is the three-PC example, applied.
pub fn all(lab: &Lab) {
    is_silent(lab, &["--deep"]);
    the_file_server_stops(lab);
    a_firewall_hides_the_file_server(lab);
    the_export_is_withdrawn(lab);
    a_share_of_others_squashes_root(lab);
    the_bus_is_gone(lab);
    a_clock_runs_ahead(lab);
}

#[track_caller]
fn fault(lab: &Lab, (node, inject, repair): (&str, &str, &str), finding: (&str, &str, &str)) {
    lab.root(node, inject);
    finds(lab, &[], finding);
    lab.root(node, repair);
    is_silent(lab, &[]);
}

fn the_file_server_stops(lab: &Lab) {
    let stop = ("aura", "systemctl stop nfs-server", "systemctl start nfs-server");
    fault(lab, stop, ("service-down", "aura", "/mnt/data-aura does not answer"));
}

fn a_firewall_hides_the_file_server(lab: &Lab) {
    let block = "nft add table ip t; nft add chain ip t c '{type filter hook input priority 0;}'
        nft add rule ip t c tcp dport 2049 drop";
    fault(lab, ("aura", block, "nft delete table ip t"), ("port-blocked", "aura", "2049"));
}

fn the_export_is_withdrawn(lab: &Lab) {
    fault(lab, ("aura", "exportfs -ua", "exportfs -ra"), ("share-not-served", "aura", "not exported"));
}

fn a_share_of_others_squashes_root(lab: &Lab) {
    let file = lab.file();
    let is_kept = |line: &&str| !["server =", "lvm ="].iter().any(|key| line.starts_with(key));
    lab.write_file(&file.lines().filter(is_kept).collect::<Vec<_>>().join("\n"));
    finds(lab, &[], ("share-root-squashed", "ignis", "root is nobody"));
    lab.write_file(&file);
}

fn the_bus_is_gone(lab: &Lab) {
    let stop = "systemctl mask --runtime --now dbus.socket dbus.service; rm -f /run/dbus/system_bus_socket
        systemctl restart slurmd || true";
    let start =
        "systemctl unmask --runtime dbus.socket dbus.service; systemctl start dbus.socket dbus.service
        systemctl reset-failed; systemctl restart slurmd";
    fault(lab, ("ignis", stop, start), ("cgroup-unusable", "ignis", "start dbus"));
}

fn a_clock_runs_ahead(lab: &Lab) {
    let skew =
        ("ignis", "systemctl stop chrony; date -s '+10 min'", "date -s '-10 min'; systemctl start chrony");
    fault(lab, skew, ("clock-skew", "ignis", "ahead"));
}
