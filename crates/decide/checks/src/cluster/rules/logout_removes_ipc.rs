use crate::{Rule, cluster::case::Case};

pub const RULE: Rule = Rule {
    id: "logout-removes-ipc",
    summary: "A logout deletes the shared memory of that user's running jobs",
    effect: "When a user's last login on a compute node ends, logind removes that user's files in `/dev/shm` and \
        semaphores. MPI, PyTorch's loaders and Python's multiprocessing then crash.",
    detection: "On compute nodes, the running logind is asked for `RemoveIPC`, and its files are read.",
    fix: "Run `apply`, or set `RemoveIPC=no` in `/etc/systemd/logind.conf.d` and restart logind.",
};

pub fn judge(case: &mut Case) {
    for node in case.nodes.clone().into_iter().filter(|node| node.expected.duties.compute) {
        let Some(words) = node.jobs(case, &RULE).and_then(|jobs| jobs.removes_ipc.as_ref()) else { continue };
        let finding = RULE.warning("a user's logout deletes the shared memory of that user's running jobs");
        let fix = "run `beowright apply`; or set RemoveIPC=no under [Login] in the last file that \
            `systemd-analyze cat-config systemd/logind.conf` shows, and run `systemctl restart systemd-logind`";
        case.blame(node.name, finding.seen(words).fix(fix), Vec::new());
    }
}
