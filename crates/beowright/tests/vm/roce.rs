//! RDMA for real, on the kernel's Soft-RoCE.

use serde_json::json;

use crate::{check_rdma, harness::Lab, rdma_bench, umad};

#[test]
fn two_nodes_speak_rdma() {
    let lab = Lab::up_vm(include_str!("roce.toml"), "debian-12");
    assert_eq!(lab.apply().exits(0).json()["proven"], json!(["aura", "ignis"]));
    lab.assert_settled();
    all_is_as_declared(&lab);
    rdma_bench::story(&lab);
    check_rdma::all(&lab, ["aura", "ignis"], "eth8");
    umad::story(&lab, "ignis");
    lab.run(&["node", "reboot", "ignis", "--yes"]).exits(0);
    all_is_as_declared(&lab);
    lab.assert_settled();
}

fn all_is_as_declared(lab: &Lab) {
    let set_up =
        "cat /sys/class/infiniband/rxe0/node_desc /sys/kernel/config/rdma_cm/rxe0/ports/1/default_roce_mode
                  ibv_devinfo | awk '/active_mtu/ { print $2 }'";
    assert_eq!(lab.root("ignis", set_up), "ignis rxe0\nRoCE v2\n4096");
    // The proof job's messages did not go over TCP.
    assert_ne!(lab.root("aura", "cat /sys/class/infiniband/rxe0/ports/1/hw_counters/rdma_recvs"), "0");
    let told = "echo $UCX_NET_DEVICES $NCCL_IB_GID_INDEX $NCCL_IB_ROCE_VERSION_NUM; ulimit -l";
    let job = lab.try_as("alice", "aura", &format!("srun -w ignis sh -c '{told}'")).exits(0);
    assert_eq!(job.stdout, "rxe0:1 1 2\nunlimited\n");
    lab.run(&["node", "topology", "ignis"])
        .exits(0)
        .says("rxe0 (not on the PCI bus): port 1 Ethernet, active, eth8");
}
