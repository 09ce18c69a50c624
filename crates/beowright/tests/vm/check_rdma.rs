//! `check` against real faults of Soft-RoCE. Each step leaves the lab as it found it.

use crate::{
    findings::{finds, is_silent},
    harness::{Lab, eventually},
};

const MPI_SETTINGS: &str = "/etc/openmpi/openmpi-mca-params.conf";

/// The lab is applied and has the user alice. `nodes` run jobs, and are on a `roce` network through `interface`,
/// which does not carry SSH. The first is the controller.
pub fn all(lab: &Lab, nodes: [&str; 2], interface: &str) {
    is_silent(lab, &["--deep"]);
    a_firewall_blocks_roce(lab, nodes[1]);
    a_port_goes_down(lab, nodes[1], interface);
    a_job_holds_a_dead_queue_pair(lab, nodes);
    mpi_falls_back_to_tcp(lab, nodes);
}

fn a_firewall_blocks_roce(lab: &Lab, node: &str) {
    let chain = "nft add table ip t; nft add chain ip t c '{type filter hook input priority 0;}'";
    lab.root(node, &format!("{chain}; nft add rule ip t c udp dport 4791 drop"));
    finds(lab, &[], ("roce-port-blocked", node, "gets no answer"));
    lab.root(node, "nft delete table ip t");
    is_silent(lab, &[]);
}

fn a_port_goes_down(lab: &Lab, node: &str, interface: &str) {
    lab.root(node, &format!("ip link set {interface} down"));
    finds(lab, &[], ("ib-port-down", node, &format!("ip link set {interface} up")));
    lab.try_as("root", node, "/etc/beowright/health-check").exits(1).says("ib-port-down");
    lab.root(node, &format!("ip link set {interface} up"));
    is_silent(lab, &[]);
}

fn a_job_holds_a_dead_queue_pair(lab: &Lab, [controller, node]: [&str; 2]) {
    let source = include_str!("stuck_pair.c");
    lab.root(node, &format!("cc -o /tmp/stuck -x c - -libverbs <<'END'\n{source}END"));
    let submit = format!("sbatch --parsable -D /tmp -o /tmp/stuck.out -w {node} --wrap /tmp/stuck");
    let job = lab.try_as("alice", controller, &submit).exits(0).stdout.trim().to_owned();
    eventually("the pair is stuck", || lab.try_as("root", node, "grep -x stuck /tmp/stuck.out").code == 0);
    finds(lab, &[], ("queue-pair-error", node, "(stuck) of alice has 1 queue pair in ERR"));
    finds(lab, &[], ("queue-pair-error", node, &format!("scancel {job}")));
    lab.root(controller, &format!("scancel {job}; while [ -n \"$(squeue -h)\" ]; do sleep 1; done"));
    lab.root(node, "rm /tmp/stuck /tmp/stuck.out");
    is_silent(lab, &[]);
}

fn mpi_falls_back_to_tcp(lab: &Lab, nodes: [&str; 2]) {
    let edit = |script| nodes.map(|node| lab.root(node, &format!("sed -i '{script}' {MPI_SETTINGS}")));
    edit("s/^pml = ucx/pml = ob1/");
    finds(lab, &["--deep"], ("mpi-wrong-transport", nodes[1], "went over TCP"));
    edit("s/^pml = ob1/pml = ucx/");
}
