use text::size::in_words;

use crate::{
    Rule,
    cluster::case::{Case, Effect},
};

pub const RULE: Rule = Rule {
    id: "quota-off",
    summary: "A share does not hold its users to its `quota`",
    effect: "One user can fill the share for everybody.",
    detection: "The server is asked whether quotas are on, which limit new users get, and whether the unit runs that \
        gives it to them. A limit that was set by hand for one user gets a note.",
    fix: "Run `apply`.",
};

pub fn judge(case: &mut Case) {
    for node in case.nodes.clone() {
        for (wanted, share) in node.expected.shares.iter().zip(&node.found.shares) {
            let (Some(wanted), Some(found), path) = (&wanted.quota, &share.quota, &share.path) else {
                continue;
            };
            let found = match found {
                Ok(found) => found,
                Err(why) => {
                    case.skip(&RULE, node.name, &format!("{path}: {why}"));
                    continue;
                }
            };
            let units = node.inventory().and_then(|inventory| inventory.units.as_ref().ok());
            let is_stopped =
                units.is_some_and(|units| units.get(&wanted.unit).is_none_or(|unit| unit.state != "active"));
            let fault = if !found.is_enforced {
                Some(RULE.warning(format!("quotas are off on {path}")))
            } else if found.bytes != Some(wanted.bytes) {
                let limit = found.bytes.map_or("not set".to_owned(), in_words);
                Some(RULE.warning(format!("the quota on {path} is {limit}")))
            } else {
                is_stopped.then(|| {
                    RULE.warning(format!("new users get no quota on {path}"))
                        .seen(format!("{} does not run", wanted.unit))
                })
            };
            if let Some(finding) = fault {
                let finding = finding
                    .seen(format!("the cluster file gives each user {} there", in_words(wanted.bytes)));
                case.blame(
                    node.name,
                    finding.fix("run `beowright apply`"),
                    vec![Effect::mention(&wanted.unit)],
                );
            } else if !found.by_hand.is_empty() {
                let finding = RULE.info(format!("some users have a limit on {path} that was set by hand"));
                let finding = found.by_hand.iter().fold(finding, |finding, user| {
                    finding.seen(format!("{}: {}", user.user, in_words(user.limit)))
                });
                let fix = format!(
                    "they keep it; `setquota -u USER 0 0 0 0 {path}` there gives one the share's again"
                );
                case.blame(node.name, finding.fix(fix), Vec::new());
            }
        }
    }
}
