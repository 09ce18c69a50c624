use crate::{
    Rule,
    cluster::{
        case::{Case, Seen},
        odd::{self, Among, Traits},
    },
};

pub const RULE: Rule = Rule {
    id: "packages-differ",
    summary: "A node has other packages than its peers",
    effect: "A job works on some nodes and fails on others, or ranks load different libraries.",
    detection: "The release of the system and every package's version are compared. A controller, login \
        node or server may have more packages, and all nodes of another size may differ \
        together.",
    fix: "Install, upgrade or remove the packages that are named. List those that every node needs \
        under `packages`.",
};

pub fn judge(case: &mut Case) {
    for node in case.nodes.clone() {
        if let Some(Err(why)) = node.inventory().map(|inventory| &inventory.packages) {
            case.skip(&RULE, node.name, why);
        }
    }
    let system =
        |node: Seen| Some(Traits::from([("the system".to_owned(), Some(node.inventory()?.system.clone()))]));
    let packages = |node: Seen| {
        let versions = node.inventory()?.packages.as_ref().ok()?;
        Some(
            versions
                .iter()
                .map(|(name, version)| (format!("package {name}"), Some(version.clone())))
                .collect(),
        )
    };
    let mut oddities = odd::oddities(case, Among::Peers, system);
    oddities.extend(odd::oddities(case, Among::SameSystem, packages));
    odd::report(case, oddities, |names| {
        RULE.warning(format!("it differs from its peers in {names}"))
            .fix("install, upgrade or remove them there")
    });
}
