use crate::{
    Rule,
    cluster::{
        case::Case,
        odd::{self, Among, Traits},
    },
};

pub const RULE: Rule = Rule {
    id: "kernel-differs",
    summary: "A node runs another kernel than its peers",
    effect: "Drivers, cgroups and speed differ from node to node. Mostly the node was not rebooted \
        after an upgrade, or was the only one to get it.",
    detection: "It is compared among the compute nodes, and among other nodes of the same roles. All \
        nodes of another size may differ together.",
    fix: "Install the same kernel, and use `node reboot`.",
};

pub fn judge(case: &mut Case) {
    let traits = |node: crate::cluster::case::Seen| {
        Some(Traits::from([("kernel".to_owned(), Some(node.inventory()?.kernel.clone()))]))
    };
    let oddities = odd::oddities(case, Among::SameSystem, traits);
    odd::report(case, oddities, |_| {
        RULE.warning("it runs another kernel than its peers")
            .fix("install the same kernel, and reboot it with `beowright node reboot`")
    });
}
