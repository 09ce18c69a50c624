use protocol::evidence::Daemon;

use crate::{
    Rule,
    cluster::{
        case::{Case, Seen},
        odd::{self, Among},
    },
};

pub const RULE: Rule = Rule {
    id: "limits-differ",
    summary: "A node has other resource limits than its peers",
    effect: "Jobs run out of open files, stack or processes on that node only.",
    detection: "The limits of slurmd's process and unit, which jobs inherit, and the entries of `limits.conf` and \
        `limits.d` are compared.",
    fix: "Correct slurmd's unit or the file in `/etc/security`, and restart slurmd.",
};

pub fn judge(case: &mut Case) {
    odd::skip_unread(case, &RULE);
    let traits = |node: Seen| {
        let is_down = node.found.daemons.get(&Daemon::Slurmd).is_some_and(|state| state.process.is_none());
        let inventory = node.inventory().filter(|inventory| !is_down && inventory.unread.is_none())?;
        Some(odd::traits(&inventory.limits))
    };
    let mut oddities = odd::oddities(case, Among::SameSystem, traits);
    oddities.retain(|oddity| !oddity.may_be_declared());
    let fix = "correct the Limit lines of `systemctl cat slurmd` or the files in /etc/security, then restart slurmd";
    odd::report(case, oddities, |names| {
        RULE.warning(format!("it differs from its peers in {names}")).fix(fix)
    });
}
