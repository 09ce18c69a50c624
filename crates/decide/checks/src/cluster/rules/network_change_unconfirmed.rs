use crate::{
    Rule,
    cluster::case::{Case, Effect},
};

pub const RULE: Rule = Rule {
    id: "network-change-unconfirmed",
    summary: "A node took its last network change back",
    effect: "`apply` changed an address or an interface, and no new connection arrived in time. The \
        node runs with its earlier settings, which are not those of the cluster file.",
    detection: "The node keeps a note of the revert until the next `apply`.",
    fix: "Correct the address or the interface in the cluster file, and apply again.",
};

pub fn judge(case: &mut Case) {
    for node in case.nodes.clone() {
        if let Some(why) = &node.found.reverted {
            let finding = RULE.warning("it took its last network change back").seen(why);
            let fix = "correct its address or interface in the cluster file, then run `beowright apply`";
            let lacks_address = node
                .expected
                .ports
                .iter()
                .any(|port| node.found.interface_with(port.address.addr()).is_none());
            case.blame(node.name, finding.fix(fix), Vec::from_iter(lacks_address.then_some(Effect::Traffic)));
        }
    }
}
