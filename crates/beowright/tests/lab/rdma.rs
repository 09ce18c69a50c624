//! Two GPU servers joined by two cables and no switch. Their sysfs is made up, and real OpenSM runs on an ibsim.

use std::fs;

use serde_json::json;

use crate::{
    harness::{Lab, eventually},
    made_up::FOLDER,
};

const NODES: [&str; 2] = ["aura", "ignis"];
const INFINIBAND: &str = "\n[infiniband]\ngpudirect = true\n\n[infiniband.qos.mpi]\nservice_level = 5\nweight = 192\n\
                          nodes = \"aura,ignis\"\n";

#[test]
fn two_hosts_on_two_cables() {
    let lab = Lab::up(include_str!("rdma.toml"), "debian-12");
    build_the_machines(&lab);
    lab.run(&["node", "topology"]).exits(0).says("aura,ignis: 2 sockets").says(
        "    PCIe switch 0000:81:00.0\n      0000:83:00.0  mlx5_1: port 1 InfiniBand 4x HDR, active\n      \
         0000:84:00.0  GPU 2: Tesla V100-SXM2-32GB; nearest mlx5_1 (same PCIe switch)",
    );
    lab.edit("\"compute\"]", "\"compute\", \"subnet-manager\"]");
    lab.edit("interface = \"ib0\"", "interface = \"ib0\"\nkind = \"ipoib\"");
    lab.write_file(&(lab.file() + INFINIBAND));
    another_master_stops_apply(&lab);

    let first = lab.run(&["apply", "--yes"]).exits(0).says("An MPI job ran on aura,ignis");
    first.says("GPUDirect cannot work: nvidia-peermem needs OFED; DMA-BUF needs NVIDIA's open kernel driver");
    lab.assert_settled();
    let link = "cd /sys/class; cat net/ib0/mode net/ib0/mtu infiniband/mlx5_1/node_desc";
    assert_eq!(lab.root("ignis", link), "connected\n65520\nignis mlx5_1");
    each_cable_has_a_master_and_a_standby(&lab);
    a_standby_that_does_not_work_spares_the_master(&lab);
    a_job_gets_what_is_near_its_gpus(&lab);
    nccl_gets_the_gpus_from_slurm(&lab);
    ofed_comes_from_its_archive(&lab);

    while !lab.undo().exits(0).json()["run"].is_null() {}
    let left = "cat /sys/class/net/ib0/mode; pgrep -c opensm || true; ls /etc/beowright /etc/opensm 2>/dev/null || true";
    assert_eq!(NODES.map(|node| lab.root(node, left)), ["datagram\n0"; 2]);
}

/// The id of a made-up port's adapter in ibsim, which numbers a port on from it.
fn id(serial: u64, adapter: u64) -> String {
    format!("H-{:016x}", 0x0002_c903_0000_0000 + 16 * serial + adapter)
}

fn build_the_machines(lab: &Lab) {
    let mut net = String::new();
    for (serial, node) in (1..).zip(NODES) {
        let mut machine = fixtures::gpu_server(serial as u16);
        machine.adapters[0].ports[0].interfaces[0].can_connect = true;
        machine.adapters[1].ports[0].interfaces.clear();
        // The host may have no more processors than these two.
        machine.numa_nodes.iter_mut().for_each(|node| node.cpus = format!("{0}-{0}", node.id));
        lab.fit(node, &machine);
        lab.root(node, include_str!("rdma_stand_ins.sh"));
        for adapter in 0..2 {
            let (own, peer) = (id(serial, adapter), id(3 - serial, adapter));
            net += &format!("caguid=0x{}\nCa 1 \"{own}\" # \"{node}\"\n[1] \"{peer}\"[1]\n\n", &own[2..]);
        }
    }
    lab.root("aura", &format!("echo '{net}' >/tmp/net; systemd-run --quiet ibsim -r -n -s /tmp/net"));
}

fn another_master_stops_apply(lab: &Lab) {
    let sim = lab.run(&["lab", "up", "--json", "--dir", "other", "--fabric", "pair"]).exits(0).json();
    let ask = |verb| lab.run(&[verb, "--yes", "--diff", "--sim", sim["sim"].as_str().unwrap()]);
    let refused = ask("apply");
    lab.edit("gpudirect", "take_over = true\ngpudirect");
    let allowed = ask("plan");
    lab.run(&["lab", "down", "--dir", "other"]).exits(0);
    refused
        .exits(1)
        .says("a subnet manager that is not ours is master, with priority 14: on the adapter \"node1");
    assert_eq!(lab.root("aura", "ls /etc/opensm /etc/beowright 2>/dev/null || true"), "");
    allowed.exits(0).says("+sm_priority 15");
}

/// The priority of the master that ignis sees on each cable.
fn masters(lab: &Lab) -> [String; 2] {
    let ask = |adapter| format!("simulated {} sminfo | grep -o 'priority.*MASTER'", id(2, adapter));
    [0, 1].map(|adapter| lab.try_as("root", "ignis", &ask(adapter)).stdout.trim().to_owned())
}

fn each_cable_has_a_master_and_a_standby(lab: &Lab) {
    let ruled_by =
        |priority| masters(lab).iter().all(|master| master.starts_with(&format!("priority {priority} ")));
    eventually("aura is master", || ruled_by(15));
    let weights = lab.root("ignis", &format!("simulated {} smpquery -D vlarb 0", id(2, 1)));
    assert!(weights.contains("WEIGHT: |0x40|0xC0|"), "{weights}");
    lab.root("aura", "systemctl stop beowright-opensm");
    eventually("ignis has taken over", || ruled_by(14));
    assert_eq!(lab.apply().exits(0).changes(), ["aura start service beowright-opensm.service"]);
}

fn a_standby_that_does_not_work_spares_the_master(lab: &Lab) {
    lab.root("ignis", "for file in /run/beowright-opensm/*.up; do echo PARSE ERROR >$file; done");
    lab.root("aura", "echo >>/etc/opensm/opensm.conf");
    let before = lab.root("aura", "cat /run/beowright-opensm/0x????????????????");
    lab.apply().exits(1).says("since that of ignis failed");
    assert_eq!(lab.root("aura", "cat /run/beowright-opensm/0x????????????????"), before);
    lab.root("ignis", "rm /run/beowright-opensm/*.up");
    lab.apply().exits(0);
}

fn nccl_gets_the_gpus_from_slurm(lab: &Lab) {
    let install = format!(
        "cd /usr/local/bin; install /dev/stdin ib_write_bw <<'END'\n{}END\n\
         ln ib_write_bw ib_write_lat; ln ib_write_bw all_reduce_perf
         echo '[[ $name != all* || $CUDA_VISIBLE_DEVICES == 0,1,2,3 ]] || exit 1' >/var/lib/madeup/perftest",
        include_str!("hca/perftest.sh")
    );
    NODES.iter().for_each(|node| drop(lab.root(node, &format!("mkdir -p /var/lib/madeup; {install}"))));
    let measured = lab.run(&["bench", "rdma", "--json", "--adapter", "mlx5_0", "--verbs", "write"]);
    // The stand-in's figure is under half of HDR's.
    let measured = measured.exits(1).json();
    assert_eq!(
        (&measured["nccl"][0]["gpus"], &measured["findings"][0]["rule"]),
        (&json!(8), &json!("nccl-slow"))
    );
}

fn a_job_gets_what_is_near_its_gpus(lab: &Lab) {
    assert!(lab.root("ignis", "cat /etc/slurm/gres.conf").ends_with("File=/dev/nvidia3 Cores=4-7"));
    let told = "echo $UCX_IB_SL $NCCL_IB_SL $NCCL_IB_HCA $UCX_NET_DEVICES";
    let job = |start: &str| lab.alice(&format!("{start} sh -c '{told}'"));
    assert_eq!(job("srun -w ignis"), "5 5 =mlx5_0:1,mlx5_1:1 mlx5_0:1,mlx5_1:1,eno1");
    assert_eq!(job("srun -w ignis --gres=gpu:2"), "5 5 =mlx5_0:1 mlx5_0:1,eno1");
    lab.sleeper("-w ignis --gres=gpu:2", "RUNNING");
    assert_eq!(job("UCX_IB_SL=0 srun -w ignis --gres=gpu:2"), "0 5 =mlx5_1:1 mlx5_1:1,eno1");
    let cores = lab.alice(
        "srun -w ignis --gres=gpu:1 -c2 sh -c 'scontrol -d show job $SLURM_JOB_ID' | grep -o 'CPU_IDs=.'",
    );
    assert!(["CPU_IDs=4", "CPU_IDs=5", "CPU_IDs=6"].contains(&cores.as_str()), "{cores}");
    // What the batch script got on its own node must not follow srun to the other.
    lab.alice(&format!(
        "sbatch -W -N2 --gres=gpu:2 -o both --wrap \"srun -l sh -c '{}'\"",
        told.replace('$', "\\$")
    ));
    assert_eq!(lab.alice("sort both"), "0: 5 5 =mlx5_0:1 mlx5_0:1,eno1\n1: 5 5 =mlx5_1:1 mlx5_1:1,eno1");

    let state = format!("{FOLDER}/sys/class/infiniband/mlx5_1/ports/1/state");
    lab.root("ignis", &format!("echo '1: DOWN' >{state}"));
    assert_eq!(job("srun -w ignis --gres=gpu:2"), "5 5 =mlx5_0:1 mlx5_0:1,eno1");
    lab.assert_settled();
    lab.root("ignis", &format!("echo '4: ACTIVE' >{state}"));
    lab.cancel_all();
}

fn ofed_comes_from_its_archive(lab: &Lab) {
    lab.edit("gpudirect", "driver = \"ofed\"\ngpudirect");
    lab.apply().exits(1).says("aura,ignis: the file asks for OFED, which is not installed");
    lab.edit("gpudirect", "ofed_archive = \"ofed.tgz\"\ngpudirect");
    lab.apply().exits(1).says("ofed.tgz cannot be read");
    let pack = |release: &str| {
        let encoded = lab.root("aura", &format!("pack-ofed {release} | base64"));
        fs::write(lab.path("ofed.txt"), encoded).unwrap();
        let decoded = std::process::Command::new("base64").arg("-d").arg(lab.path("ofed.txt")).output();
        fs::write(lab.path("lab/ofed.tgz"), decoded.unwrap().stdout).unwrap();
    };
    pack("ubuntu22.04");
    lab.apply().exits(1).says("it is for ubuntu22.04, and this node runs debian 12");
    pack("debian12.5");
    let made = lab.apply().exits(0).says("at the next boot").json();
    assert_eq!(made["proven"], json!(NODES));
    let has = "ofed_info; grep peermem /etc/modules-load.d/beowright-rdma.conf; grep GDR /etc/nccl.conf";
    assert_eq!(
        lab.root("ignis", has),
        "MLNX_OFED_LINUX-24.10-1.1.4.0:\nnvidia_peermem\nNCCL_NET_GDR_LEVEL=PXB"
    );
    fs::remove_file(lab.path("lab/ofed.tgz")).unwrap();
    lab.assert_settled();
}
