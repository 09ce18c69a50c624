use slurm::{ConfPartition, Setting};

use super::{Notes, Subject};
use crate::Rule;

pub const RULE: Rule = Rule {
    id: "no-default-partition",
    summary: "No partition is the default",
    effect: "Slurm rejects every job that does not name one.",
    detection: "No `PartitionName` line has `Default=YES`, and no job submit plugin could choose one.",
    fix: "Add `Default=YES` to one partition.",
};

pub fn check(subject: &Subject, notes: &mut Notes) {
    let conf = subject.conf();
    // A value that cannot be read has a finding already.
    let is_default = |partition: &ConfPartition| {
        partition.settings.find("Default").map(Setting::switch).is_some_and(|switch| switch != Some(false))
    };
    if let Some(first) = conf.partitions().first()
        && !conf.partitions().iter().any(is_default)
        && conf.get("JobSubmitPlugins").is_none()
    {
        let finding = RULE.warning("no partition is the default, so a job without --partition is rejected");
        notes.on(first.settings.head(), finding.fix("add Default=YES to one"));
    }
}
