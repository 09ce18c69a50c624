//! From bare machines to MPI jobs, and back.

use serde_json::json;

use crate::harness::{ALL, Lab, MINIMAL, eventually};

#[test]
#[ignore = "slow: scripts/test --slow runs it"]
fn on_debian_12() {
    story("debian-12");
}

#[test]
fn on_debian_13() {
    story("debian-13");
}

fn story(release: &str) {
    let lab = Lab::up(MINIMAL, release);
    let bare = lab.root("ignis", FOOTPRINT);
    plan_changes_nothing(&lab, &bare);
    let mut planned = lab.run(&["plan", "--json"]).exits(0).changes();
    let apply = lab.apply().exits(0).went_as_planned();
    let mut made = apply.changes();
    planned.sort();
    made.sort();
    assert_eq!(planned, made);
    assert_eq!(apply.json()["proven"], json!(ALL));
    nodes_are_set_up(&lab);
    crate::check::a_healthy_cluster_has_no_findings(&lab);
    sixteen_ranks_run_every_way(&lab);
    if release == "debian-13" {
        crate::bench::story(&lab);
    }
    a_second_apply_does_nothing(&lab);
    a_hand_edit_is_repaired_and_undo_brings_it_back(&lab);
    a_rebooted_node_comes_back(&lab);
    hyper_threads_are_not_handed_out(&lab);
    ranks_get_their_cores_on_discovered_hardware(&lab);
    undoing_everything_leaves_bare_machines(&lab, &bare);
}

/// What a node looks like where we would touch it.
const FOOTPRINT: &str = "cat /etc/hosts /etc/hostname; ls /etc/ssh /etc/ssh/*.d /etc/security/limits.d
    ls -d /etc/beowright /etc/slurm/slurm.conf /etc/systemd/system/{sleep.target,slurmd.service.d} 2>/dev/null || true
    dpkg-query -Wf '${db:Status-Abbrev}${Package}\n' | grep ^ii";

fn plan_changes_nothing(lab: &Lab, bare: &str) {
    let summary = lab.run(&["plan"]).exits(0).says("\n  Slurm  ").says("\n  munge  ").says("--diff").stdout;
    assert!(summary.lines().count() <= 50 && !summary.contains("\n  other  "), "{summary}");
    let plan =
        lab.run(&["plan", "--diff"]).exits(0).says("create file /etc/slurm/slurm.conf on aura,rympha,ignis");
    assert_eq!(plan.stdout.matches("+ClusterName=vox-machines").count(), 1);
    assert!(!plan.stdout.contains('\x1b'));
    lab.run(&["plan", "--check"]).exits(1);
    lab.run(&["apply"]).exits(2).says("pass --yes");
    assert_eq!(lab.root("ignis", FOOTPRINT), bare);
}

fn nodes_are_set_up(lab: &Lab) {
    let same = "id alice; id slurm; id munge; sha256sum </etc/munge/munge.key; systemctl is-enabled suspend.target || true
        systemctl is-enabled munge slurmd; systemctl show -p LimitMEMLOCK slurmd; command -v gcc g++ gfortran make mpif90";
    let first = lab.root("aura", same);
    assert!(
        first.starts_with("uid=2001(alice) gid=2001(alice)")
            && first.contains("masked\nenabled\nenabled\nLimitMEMLOCK=infinity"),
        "{first}"
    );
    for (number, node) in (1..).zip(ALL) {
        assert_eq!(lab.root(node, same), first);
        assert_eq!(
            lab.root(node, "getent ahostsv4 $(hostname) | cut -d' ' -f1 | sort -u"),
            format!("192.168.0.{number}")
        );
    }
    assert_eq!(lab.alice("ssh -oBatchMode=yes ignis ssh -oBatchMode=yes rympha 'id -un'"), "alice");
    lab.try_as("alice", "aura", "ssh -oBatchMode=yes admin@ignis true").exits(255);
    lab.try_as("admin", "aura", "ssh -oBatchMode=yes ignis true").exits(255);
    assert_eq!(lab.root("aura", "find /var/lib/beowright/{cluster,journal} -perm /077"), "");
    lab.alice("echo 'int main(){return !LAPACKE_dlamch;}' | gcc -include lapacke.h -xc - -llapacke -lopenblas -o /dev/null");
}

/// The line of each rank, sorted.
fn ranks(output: &str) -> Vec<&str> {
    let mut lines: Vec<_> = output.lines().filter_map(|line| line.strip_prefix("rank ")).collect();
    lines.sort_unstable();
    assert!(!lines.is_empty(), "{output}");
    lines
}

fn batch(lab: &Lab, options: &str, script: &str) -> String {
    lab.alice(&format!(
        "cat >job.sh <<'END'\n#!/bin/bash\n{script}\nEND\nid=$(sbatch --parsable -t 4 -o log -e err {options} job.sh)
        while [ -n \"$(squeue -h -j $id)\" ]; do sleep 0.3; done; cat log err"
    ))
}

fn sixteen_ranks_run_every_way(lab: &Lab) {
    // The same address on every node, which catches an MPI that is not bound to the cluster network.
    let docker = "ip link add docker0 type veth peer name peer0; ip addr add 172.17.0.1/16 dev docker0; ip link set docker0 up; ip link set peer0 up";
    lab.run(&["run", "--sudo", "--", docker]).exits(0);
    lab.alice(&format!("mpicc -fopenmp -o a.out -xc - <<'END'\n{}\nEND", include_str!("ranks.c")));

    let sixteen = "-N 3 -n 16 --ntasks-per-node=6";
    let headed = "#SBATCH --get-user-env\n#SBATCH -A hiroki\n#SBATCH -p vox\n#SBATCH -N 3 #nodes\n#SBATCH -n 16\n#SBATCH -c 1\n\
        #SBATCH --ntasks-per-node=6\nmpirun -np 16 ./a.out";
    for output in [
        batch(lab, sixteen, "mpirun -np 16 ./a.out"),
        batch(lab, sixteen, "srun ./a.out"),
        batch(lab, "", headed),
        lab.alice("timeout 200 mpirun --machinefile /etc/beowright/machinefile -np 16 ./a.out"),
    ] {
        let lines = ranks(&output);
        assert!(lines.len() == 16 && lines.iter().all(|line| line.contains(" ranks=16 ")), "{output}");
        assert!(ALL.iter().all(|node| output.contains(&format!("host={node} "))), "{output}");
    }
    let demo = batch(lab, "-N 3 -n 16", "srun ./a.out");
    assert!(ranks(&demo).len() == 16 && !demo.contains("srun:"), "{demo}");
    let hybrid = batch(lab, "-N 3 -n 6 -c 3", "mpirun ./a.out\nsrun ./a.out");
    assert_eq!(
        ranks(&hybrid).iter().filter(|line| line.contains("ranks=6 threads=3 ")).count(),
        12,
        "{hybrid}"
    );

    lab.sleeper("-w ignis", "RUNNING");
    lab.sleeper("-w ignis", "RUNNING");
    lab.cancel_all();
}

fn a_second_apply_does_nothing(lab: &Lab) {
    let state = || {
        ALL.map(|node| {
            lab.daemon_starts(node)
                + &lab
                    .root(node, "find /etc /var/lib/beowright /srv/shared -printf '%p %T@\n' | sort | md5sum")
        })
    };
    let before = state();
    let report = lab.apply().exits(0).json();
    assert_eq!(
        (&report["run"], &report["changes"], &report["proven"]),
        (&json!(null), &json!([]), &json!([]))
    );
    assert_eq!(state(), before);
}

fn a_hand_edit_is_repaired_and_undo_brings_it_back(lab: &Lab) {
    let look = "stat -c '%U:%G %a' /etc/slurm/slurm.conf; cat /etc/slurm/slurm.conf";
    let (good, untouched) = (lab.root("ignis", look), lab.daemon_starts("rympha"));
    lab.root("ignis", "echo MaxJobCount=9999 >>/etc/slurm/slurm.conf; chown alice:munge /etc/slurm/slurm.conf; chmod 664 /etc/slurm/slurm.conf");
    let edited = lab.root("ignis", look);
    lab.run(&["plan", "--diff"])
        .exits(0)
        .says("-MaxJobCount=9999")
        .says("-owner alice:munge, mode 0664")
        .says("Last apply: ");
    assert_eq!(
        lab.apply().exits(0).changes(),
        ["ignis update file /etc/slurm/slurm.conf", "ignis restart service slurmd"]
    );
    assert_eq!(lab.root("ignis", look), good);
    lab.undo().exits(0);
    assert_eq!(lab.root("ignis", look), edited);
    assert_eq!(lab.daemon_starts("rympha"), untouched);

    // The controller's own key, overwritten, is put right and not spread.
    let key = lab.root("aura", "sha256sum /etc/munge/munge.key");
    lab.root(
        "aura",
        "echo a-key-that-must-never-show-in-any-plan >/etc/munge/munge.key; systemctl restart munge",
    );
    lab.root("rympha", "systemctl disable --now slurmd");
    let plan = lab
        .run(&["plan", "--diff", "-vv"])
        .exits(0)
        .says("update file /etc/munge/munge.key on aura\n")
        .says("start service slurmd on rympha");
    assert!(!(plan.stdout + &plan.stderr).contains("never-show"));
    assert_eq!(lab.apply().exits(0).json()["proven"], json!(ALL));
    assert_eq!(lab.root("aura", "sha256sum /etc/munge/munge.key"), key);
    lab.assert_settled();
}

fn a_rebooted_node_comes_back(lab: &Lab) {
    for (node, state) in [("aura", "off"), ("ignis", "off"), ("ignis", "on"), ("aura", "on")] {
        lab.run(&["lab", "power", node, state]).exits(0);
    }
    eventually("all nodes take jobs", || lab.try_as("alice", "aura", "srun -I5 -N3 true").code == 0);
    // The controller lost power before it had saved the end of the last proof job.
    lab.cancel_all();
    lab.assert_settled();
}

fn hyper_threads_are_not_handed_out(lab: &Lab) {
    lab.edit("cores_per_socket = 6, threads = 1", "cores_per_socket = 3, threads = 2");
    lab.apply().exits(0);
    lab.sleeper("-w ignis -n 1 -c 2", "RUNNING");
    lab.sleeper("-w ignis -n 1", "RUNNING");
    lab.sleeper("-w ignis -n 1", "PENDING");
    lab.cancel_all();
}

fn ranks_get_their_cores_on_discovered_hardware(lab: &Lab) {
    let claims = |line: &&str| line.starts_with("hardware") || line.starts_with("SlurmdParameters");
    lab.write_file(&lab.file().lines().filter(|line| !claims(line)).collect::<Vec<_>>().join("\n"));
    lab.apply().exits(0);
    let node = &lab.run(&["node", "list", "--json"]).exits(0).json()["nodes"][0];
    let found = lab.root(
        "aura",
        "lscpu -p=socket,core | grep -v '#' | sort -u | wc -l; free -b | awk '/^Mem/ {print $2}'; nproc",
    );
    let [cores, memory, cpus] =
        found.lines().map(|line| line.parse::<u64>().unwrap()).collect::<Vec<_>>()[..]
    else {
        panic!("{found}")
    };
    assert_eq!(node["cpus"], cores);
    assert!((memory * 3 / 4..memory * 97 / 100).contains(&node["memory"].as_u64().unwrap()), "{node}");

    // One rank has all of a node's cores, or each of them has one and they do not crowd together.
    let hybrid = batch(lab, &format!("-N 3 -n 3 -c {cores}"), "mpirun ./a.out\nsrun ./a.out");
    assert_eq!(
        ranks(&hybrid).iter().filter(|line| line.ends_with(&format!("threads={cores} cpus={cpus}"))).count(),
        6,
        "{hybrid}"
    );
    let pure = batch(lab, &format!("-N 2 --ntasks-per-node={cores} -c 1"), "mpirun ./a.out");
    assert!(ranks(&pure).iter().all(|line| line.ends_with(&format!("threads=1 cpus={cpus}"))), "{pure}");
}

fn undoing_everything_leaves_bare_machines(lab: &Lab, bare: &str) {
    let mut last = String::new();
    loop {
        let undo = lab.undo().exits(0).went_as_planned();
        assert!(!undo.stderr.contains("lacks a step"), "{}", undo.stderr);
        if undo.json()["run"].is_null() {
            break;
        }
        last = undo.stderr;
    }
    assert!(last.contains("alice is locked, not deleted"), "{last}");
    assert_eq!(lab.root("ignis", FOOTPRINT), bare);
    lab.root("aura", "test -d /home/alice; test -f /srv/shared/a.out; ! pgrep 'slurm|munge'");
}
