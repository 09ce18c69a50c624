use crate::{Rule, cluster::case::Case};

pub const RULE: Rule = Rule {
    id: "repository-missing",
    summary: "A node lacks a repository of the cluster file's",
    effect: "Its packages cannot be installed there, and get no updates.",
    detection: "Each of the node's `[repositories]` must have its key, and a source that says what the cluster file says.",
    fix: "Run `apply`.",
};

pub fn judge(case: &mut Case) {
    for node in case.nodes.clone() {
        for name in node.inventory().iter().flat_map(|inventory| &inventory.missing_repositories) {
            let finding = RULE
                .warning(format!("the repository {name} is missing or was changed"))
                .seen(format!("its source or its key is not as [repositories.{name}] has it"));
            case.blame(node.name, finding.fix("run `beowright apply`"), Vec::new());
        }
    }
}
