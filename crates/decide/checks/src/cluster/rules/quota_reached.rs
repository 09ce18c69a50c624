use std::path::Path;

use protocol::quota::UserQuota;
use text::size::in_words;

use crate::{
    Rule,
    cluster::case::{Case, Seen},
};

pub const RULE: Rule = Rule {
    id: "quota-reached",
    summary: "A user has used up their quota in a share",
    effect: "Their writes fail with \"Disk quota exceeded\", and their jobs with them.",
    detection: "On the server of each share with a `quota`, each user's files are compared with their limit. From 99% \
        on it counts as reached.",
    fix: "Have the user delete files, or raise `quota`.",
};

/// Each with the share's path.
fn full_users<'a>(server: Seen<'a>) -> impl Iterator<Item = (&'a str, &'a UserQuota)> {
    server.found.shares.iter().flat_map(|share| {
        share.quota.iter().flatten().flat_map(|quota| &quota.full).map(|user| (share.path.as_str(), user))
    })
}

/// Whether this rule has said why the user cannot write there.
pub fn explains(case: &Case, user: &str, place: &str) -> bool {
    let mut all = case.nodes.iter().copied().flat_map(full_users);
    all.any(|(share, full)| full.user == user && Path::new(place).starts_with(share))
}

pub fn judge(case: &mut Case) {
    for node in case.nodes.clone() {
        for (share, UserQuota { user, used, limit }) in full_users(node) {
            let finding = RULE
                .warning(format!("{user} has used up their quota in {share}"))
                .seen(format!("{} of {}", in_words(*used), in_words(*limit)))
                .fix(format!("have {user} delete files there, or raise `quota`"));
            case.blame(node.name, finding, Vec::new());
        }
    }
}
