use std::path::Path;

use super::{Notes, Subject, mark::brief};
use crate::Rule;

pub const RULE: Rule = Rule {
    id: "state-in-temporary-folder",
    summary: "Slurm keeps its state in a folder that a reboot empties",
    effect: "All works until then. With `StateSaveLocation` the queue and the job numbers are gone \
        afterwards; with `SlurmdSpoolDir`, a cleaner may take a running job's script.",
    detection: "The folder lies under `/tmp`, `/var/tmp`, `/run`, `/var/run` or `/dev/shm`.",
    fix: "Stop the daemon, move the folder under `/var/spool` or `/var/lib`, and set the key to it.",
};

const TEMPORARY: [&str; 5] = ["/tmp", "/var/tmp", "/run", "/var/run", "/dev/shm"];

pub fn check(subject: &Subject, notes: &mut Notes) {
    let keys = [
        ("StateSaveLocation", "the queue", "/var/spool/slurmctld"),
        ("SlurmdSpoolDir", "the state of running jobs", "/var/spool/slurmd"),
    ];
    for (key, content, better) in keys {
        let Some(setting) = subject.conf().setting(key) else { continue };
        if TEMPORARY.iter().any(|folder| Path::new(&setting.value).starts_with(folder)) {
            let message = format!("{content} is kept in {}, a temporary folder", brief(&setting.value));
            let fix = format!("write {key}={better}, and move its files there while the daemon is stopped");
            notes.on(setting, RULE.warning(message).fix(fix));
        }
    }
}
