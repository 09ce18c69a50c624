use protocol::{Problem, update::OtherSlurm};
use slurm::{Step, Version};

use crate::{Rule, cluster::case::Case};

pub const RULE: Rule = Rule {
    id: "slurm-upgrade-ahead",
    summary: "A node's package sources would bring a Slurm that cannot follow the installed one",
    effect: "None yet. After the next upgrade of its packages, the daemons refuse to start on the old state and \
        database, and running jobs are lost. The step from Debian 12 to 13 is of this kind.",
    detection: "The package manager is asked which Slurm it would install. A source that has not been fetched yet \
        is judged by the name of its suite.",
    fix: "Point the sources back. Upgrade Slurm through the releases that the finding names, and the system afterwards.",
};

/// `None` where the one release may follow the other.
pub fn too_far(other: &OtherSlurm) -> Option<Problem> {
    let (from, to): (Version, Version) = (other.installed.parse().ok()?, other.offered.parse().ok()?);
    let Step::TooFar { via } = from.step_to(to) else { return None };
    Some(Problem::new(
        format!(
            "its package sources would bring Slurm {to}, which cannot read the jobs and records of {from}"
        ),
        format!(
            "point the sources back, and take Slurm from {}: name each release with `source` under [slurm], and apply",
            Step::path(from, &via, to)
        ),
    ))
}

pub fn judge(case: &mut Case) {
    for node in case.nodes.clone() {
        match node.inventory().and_then(|inventory| inventory.other_slurm.as_ref()) {
            Some(Ok(other)) => {
                let Some(Problem { cause, next }) = too_far(other) else { continue };
                case.blame(node.name, RULE.warning(cause).fix(next.unwrap_or_default()), Vec::new());
            }
            Some(Err(why)) => case.skip(&RULE, node.name, why),
            None => {}
        }
    }
}
