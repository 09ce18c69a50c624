use super::NcclRun;
use crate::{Finding, Rule, Severity, bench::rate};

pub const RULE: Rule = Rule {
    id: "nccl-slow",
    summary: "NCCL's all-reduce gets under half of what one adapter allows",
    effect: "Training across nodes waits for the network. If perftest does well, NCCL has fallen back to \
        TCP or goes through host memory.",
    detection: "The bus bandwidth of nccl-tests' `all_reduce_perf` across the GPU nodes, against the slowest \
        node's best port.",
    fix: "Run a job with `NCCL_DEBUG=INFO`, and look for `NET/IB` and `GDRDMA` in its log.",
};

/// A node or path that is slow for perftest too is the cause.
pub(super) fn check(runs: &[NcclRun], findings: &mut Vec<Finding>) {
    for run in runs {
        let Some(expected) = run.expected_bandwidth.filter(|expected| run.bus_bandwidth < expected / 2.0)
        else {
            continue;
        };
        let nodes = nodeset::fold(&run.nodes);
        let seen =
            format!("NCCL's all-reduce on {nodes}: {}, of {}", rate(run.bus_bandwidth), rate(expected));
        let explains = |finding: &&mut Finding| {
            finding.severity == Severity::Error && finding.nodes.iter().all(|node| run.nodes.contains(node))
        };
        match findings.iter_mut().find(explains) {
            Some(cause) => cause.symptoms.push(seen),
            None => findings.push(
                RULE.warning(format!("NCCL gets under half of what the adapters of {nodes} allow"))
                    .on(&run.nodes)
                    .seen(seen)
                    .fix("run a job with NCCL_DEBUG=INFO, and look for NET/IB and GDRDMA in its log"),
            ),
        }
    }
}
