use text::words::counted;

use crate::{
    Rule,
    cluster::{case::Case, ports, words::listed},
};

pub const RULE: Rule = Rule {
    id: "queue-pair-error",
    summary: "A process holds queue pairs that are stuck in the error state",
    effect: "Its job hangs and keeps its nodes. A queue pair enters that state when a link or a peer fails, and does not \
        recover by itself when they are back.",
    detection: "`rdma resource show qp` is read twice, three seconds apart. The process's cgroup or environment gives its job. \
        Queue pairs that a library makes past the kernel's list, as UCX does through DEVX, are not seen.",
    fix: "End or requeue the job, after mending the link that failed.",
};

const NUMBERS_NAMED: usize = 8;

/// It stays a finding beside a link's fault, since mending that does not end it.
pub fn judge(case: &mut Case) {
    for (node, devices) in ports::equipped(case, &RULE) {
        let stuck = match devices.details.as_ref().map(|details| &details.stuck_pairs) {
            Some(Ok(stuck)) => stuck.as_slice(),
            Some(Err(why)) => {
                case.skip(&RULE, node.name, why);
                continue;
            }
            None => continue,
        };
        let users = node.inventory().and_then(|inventory| inventory.users.as_ref().ok());
        for pairs in stuck {
            let user = users
                .into_iter()
                .flatten()
                .find(|user| Some(user.uid) == pairs.uid)
                .map(|user| user.name.clone());
            let owner = user.or(pairs.uid.map(|uid| format!("uid {uid}"))).map(|name| format!(" of {name}"));
            let process = format!("process {} ({})", pairs.pid, pairs.program);
            let (holder, fix) = match pairs.job {
                Some(job) => {
                    (format!("job {job}"), format!("run `scancel {job}` or `scontrol requeue {job}`"))
                }
                None => (process.clone(), "end that process, which is in no job".to_owned()),
            };
            let finding = RULE
                .warning(format!("{holder} holds queue pairs that are stuck in the error state"))
                .seen(format!(
                    "{process}{} has {} in ERR on {}: {}",
                    owner.unwrap_or_default(),
                    counted(pairs.numbers.len(), "queue pair"),
                    pairs.port,
                    listed(pairs.numbers.iter().take(NUMBERS_NAMED))
                ))
                .fix(format!("they do not recover by themselves; {fix}"));
            case.blame(node.name, finding, Vec::new());
        }
    }
}
