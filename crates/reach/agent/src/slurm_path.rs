//! Finds the prefix of a Slurm outside `/usr`, so that every command that we run has it in its `PATH`.
//!
//! It runs no program and looks at nothing under that prefix, which may lie on a share whose server is down.

use std::{
    fs,
    path::{Path, PathBuf},
};

use protocol::slurm_source::{COMMAND_LINKS, SYSTEM_PREFIX};

use crate::files;

/// Where a build from source puts its units, or its admin copies them.
const UNIT_FOLDERS: [&str; 3] =
    ["/etc/systemd/system", "/usr/local/lib/systemd/system", "/lib/systemd/system"];

/// That of the commands in `/usr/local/bin`, or else of the daemons' units.
pub fn prefix() -> Option<PathBuf> {
    let command = Path::new(COMMAND_LINKS).join("sinfo");
    let linked = command.symlink_metadata().ok().map(|_| match fs::read_link(&command) {
        Ok(target) => Path::new(COMMAND_LINKS).join(target),
        Err(_) => command.clone(),
    });
    let program = linked.or_else(|| ["slurmctld", "slurmd", "sackd"].into_iter().find_map(started_by))?;
    let prefix = program.parent()?.parent()?;
    (prefix != Path::new(SYSTEM_PREFIX) && prefix != Path::new("/")).then(|| prefix.to_owned())
}

/// A drop-in wins over the unit.
fn started_by(daemon: &str) -> Option<PathBuf> {
    let drop_ins =
        fs::read_dir(format!("{}/{daemon}.service.d", UNIT_FOLDERS[0])).into_iter().flatten().flatten();
    let units = UNIT_FOLDERS.map(|folder| PathBuf::from(format!("{folder}/{daemon}.service")));
    drop_ins.map(|entry| entry.path()).chain(units).find_map(|path| program_in(&files::text(path), daemon))
}

fn program_in(unit: &str, daemon: &str) -> Option<PathBuf> {
    let command = unit.lines().filter_map(|line| line.trim().strip_prefix("ExecStart=")).next_back()?;
    let program = Path::new(command.split_whitespace().next()?);
    (program.is_absolute() && program.ends_with(daemon)).then(|| program.to_owned())
}

/// The system's folders with Slurm's. Those come last, since they may hang or hold other programs too, unless a
/// second Slurm in `/usr` would then be found instead.
pub fn added_to(system: &str) -> String {
    let Some(prefix) = prefix() else { return system.to_owned() };
    let own = format!("{0}/sbin:{0}/bin", prefix.display());
    let has_rival = Path::new(SYSTEM_PREFIX).join("bin/sinfo").exists();
    if has_rival { format!("{own}:{system}") } else { format!("{system}:{own}") }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_unit_that_starts_the_daemon_itself_names_a_prefix() {
        let found = |line: &str| program_in(&format!("[Service]\n#ExecStart=/x/slurmd\n{line}\n"), "slurmd");
        assert_eq!(found("ExecStart=/apps/sbin/slurmd -D $OPTIONS"), Some("/apps/sbin/slurmd".into()));
        for line in ["", "ExecStart=", "ExecStart=/bin/sh -c slurmd", "ExecStart=slurmd"] {
            assert_eq!(found(line), None, "{line}");
        }
    }
}
