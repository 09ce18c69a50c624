use slurm::{
    Version,
    options::{self, Known, Standing},
};

use super::{Notes, Subject};
use crate::Rule;

pub const RULE: Rule = Rule {
    id: "removed-option",
    summary: "This release of Slurm no longer has a key or a value",
    effect: "Slurm ignores some of these, so that the setting silently has no effect, and refuses to start \
        with others. Old guides and upgrades bring them.",
    detection: "Keys and values are looked up in a table made from the source of Slurm 19.05 to 26.05.",
    fix: "Remove it, or write what the finding names in its place.",
};

const SUCCESSORS: [(&str, &str); 8] = [
    ("AccountingStoreJobComment", "write AccountingStoreFlags=job_comment"),
    ("FastSchedule", "remove it; SlurmdParameters=config_overrides does what FastSchedule=2 did"),
    ("MemLimitEnforce", "write JobAcctGatherParams=OverMemoryKill, or use cgroups"),
    ("SallocDefaultCommand", "write LaunchParameters=use_interactive_step"),
    ("TaskAffinity", "remove it, and add task/affinity to TaskPlugin in slurm.conf"),
    ("DefaultStorageHost", "write AccountingStorageHost"),
    ("DefaultStorageType", "write AccountingStorageType"),
    ("AccountingStorageLoc", "remove it; JobCompLoc names a file for ended jobs"),
];

pub fn check(subject: &Subject, notes: &mut Notes) {
    let version = subject.version;
    for pair in subject.pairs() {
        let Some(known) = pair.known else { continue };
        let value = &pair.setting.value;
        if let Some(finding) = of_key(known, value, version).or_else(|| of_value(known, value, version)) {
            notes.on(pair.setting, finding);
        }
    }
}

fn of_key(known: &Known, value: &str, version: Version) -> Option<crate::Finding> {
    known.removed.filter(|&removed| removed <= version)?;
    let key = known.name;
    let finding = if known.refused.is_some_and(|refused| refused <= version)
        || (key == "FastSchedule" && value != "1")
    {
        RULE.error(format!("{key} was removed, and Slurm {version} does not start with it"))
    } else {
        RULE.warning(format!("{key} was removed, and Slurm {version} ignores it"))
    };
    Some(finding.fix(SUCCESSORS.iter().find(|(old, _)| *old == key).map_or("remove it", |(_, fix)| fix)))
}

/// Values that have not come yet are reported here too: the table knows both alike.
fn of_value(known: &Known, value: &str, version: Version) -> Option<crate::Finding> {
    let choices = known.choices()?;
    if let Some((cause, fix)) =
        options::release_problem(known.name, value, version).filter(|_| slurm::unquotable(value).is_none())
    {
        return Some(RULE.error(cause).fix(fix));
    }
    let message =
        choices.items(value, version).into_iter().find_map(|item| match choices.standing(item, version) {
            Standing::Gone(release) => Some(format!("{}={item} went with Slurm {release}", known.name)),
            Standing::Early(release) => {
                Some(format!("{}={item} needs Slurm {release}, not {version}", known.name))
            }
            Standing::Known | Standing::Unknown => None,
        })?;
    let finding = if choices.are_enforced(version) { RULE.error(message) } else { RULE.warning(message) };
    Some(finding.fix("remove that word"))
}
