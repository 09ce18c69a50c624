use super::{
    RdmaPort,
    verdicts::{Blamed, Verdict},
};
use crate::{Finding, Rule};

pub const RULE: Rule = Rule {
    id: "rdma-node-slow",
    summary: "One node's RDMA is slow with every partner",
    effect: "Every job that has this node runs at its pace. The cause is in the node or on its one cable: \
        the adapter, its slot, errors on the link, power saving, or for GPU memory the way between GPU and \
        adapter.",
    detection: "perftest gets under half of what link and slot allow, or over twice the expected latency, \
        with all of the node's partners, while these do well with others.",
    fix: "Look at the adapter with `beowright hca list`, and at its link with `beowright fabric check`. If \
        only GPU memory is slow, `beowright check` looks at ACS and at how far the GPU is from the adapter.",
};

pub(super) const GPU_FIX: &str =
    "run `beowright check` for ACS and GPUDirect, and `beowright node topology` for the way to the adapter";

pub(super) fn check(verdict: &Verdict, ports: &[RdmaPort]) -> Option<Finding> {
    let Blamed::Node(node) = &verdict.blamed else { return None };
    let when = match verdict.thin.iter().filter(|flow| flow.from == *node).count() {
        _ if verdict.thin.is_empty() => "",
        0 => " when it receives",
        sent if sent == verdict.thin.len() => " when it sends",
        _ => "",
    };
    let message =
        format!("{} {}{when}, with every partner", verdict.port_of(node, ports), verdict.shortfall());
    let (finding, fix) = if verdict.thin.is_empty() {
        (
            RULE.warning(message),
            format!("on {node}, look for other work, and for power saving of CPU and PCIe"),
        )
    } else if verdict.is_only_from_gpus() {
        (RULE.error(message), GPU_FIX.to_owned())
    } else {
        let fix = "then at its link's errors; then swap its cable, the switch's port and the slot in turn";
        (RULE.error(message), format!("look at `beowright hca list -w {node}`, {fix}"))
    };
    Some(finding.on([node]).seen(verdict.evidence()).fix(fix))
}
