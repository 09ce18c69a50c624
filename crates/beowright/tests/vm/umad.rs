//! The kernel's own umad device, as far as a Soft-RoCE port has one: without a queue pair for subnet management.

use crate::harness::{Lab, Ran};

/// Its first GID is the link-local one. The kernel does not match a reply that comes over IPv4 to its request.
const PORT: &str = "/sys/class/infiniband/rxe0/ports/1";

pub fn story(lab: &Lab, node: &str) {
    let discover = |before: &str, flags: &str| -> Ran {
        let agent = "agent=$(ls -d /var/lib/beowright/agent/* | head -1)
                     loader=$(ls $agent/ld-* 2>/dev/null && echo --library-path $agent)";
        let command =
            format!("{agent}; {before} timeout 50 $loader $agent/beowright fabric discover {flags}");
        lab.try_as("root", node, &format!("unshare -m bash <<'END'\n{command}\nEND")).exits(1)
    };
    lab.root(node, "modprobe -r ib_umad");
    discover("", "").says("run `modprobe ib_umad`");
    let shim = include_str!("umad_over_roce.c");
    lab.root(
        node,
        &format!(
            "modprobe ib_umad; udevadm settle; echo InfiniBand >/tmp/layer
             cc -shared -fPIC -o /tmp/umad.so -x c - <<'END'\n{shim}END"
        ),
    );
    discover("", "").says("no port is in InfiniBand mode: rxe0 port 1 (Ethernet)");
    // The port passes for InfiniBand, to this command alone.
    let as_infiniband = format!("mount --bind /tmp/layer {PORT}/link_layer;");
    discover(&as_infiniband, "").says("gives rxe0 port 1 (Active) no queue pair for subnet management");

    // Beowright itself would wait a minute, so ending in time shows that it understood the kernel.
    let exchange = |variables: &str| {
        let before = format!("{as_infiniband} {variables} GID=$(cat {PORT}/gids/0) LD_PRELOAD=/tmp/umad.so");
        let ran = discover(&before, "--mad-timeout 60000 --retries 2");
        ran.stderr
            .lines()
            .filter_map(|line| Some(line.strip_prefix("umad: ")?.to_owned()))
            .collect::<Vec<_>>()
    };
    // The kernel answers that it has no such agent, and a refusal is not repeated.
    assert_eq!(exchange(""), ["sent 312", "got 312 with status 0"]);
    assert_eq!(exchange("LOSE=1"), ["sent 312", "got 80 with status 110"].repeat(3));
    lab.root(node, "rm /tmp/layer /tmp/umad.so");
}
