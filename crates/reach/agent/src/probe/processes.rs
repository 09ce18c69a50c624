//! The daemons' processes, from `/proc`.

use std::{cmp::Reverse, collections::BTreeMap, fs, os::unix::fs::MetadataExt, path::PathBuf};

use protocol::evidence::{Daemon, Process};

use crate::tools::text;

/// The unit of times in `/proc`, on every processor that Slurm runs on.
const TICKS_A_SECOND: f64 = 100.0;
pub const MEMLOCK: &str = "Max locked memory";

#[derive(Clone)]
pub struct Running {
    pub process: Process,
    /// Root or systemd started it. Any user can start a program of that name, and its paths must not
    /// lead root to that user's files.
    pub is_trusted: bool,
}

impl Running {
    pub fn file(&self, name: &str) -> PathBuf {
        format!("/proc/{}/{name}", self.process.pid).into()
    }

    /// Its arguments, or its environment.
    pub fn words(&self, file: &str) -> Vec<String> {
        text(self.file(file)).split('\0').map(str::to_owned).collect()
    }
}

pub type Processes = BTreeMap<Daemon, Running>;

/// Of each daemon's processes the oldest, which started the others.
pub fn find() -> Processes {
    let uptime = text("/proc/uptime").split(' ').next().and_then(|word| word.parse().ok()).unwrap_or(0.0);
    let booted = crate::logs::now() - uptime;
    let pids = fs::read_dir("/proc").into_iter().flatten().flatten();
    let pids = pids.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    let mut found: Vec<_> = pids.filter_map(|pid| read(pid, booted)).collect();
    let rank = |running: &Running| {
        (running.is_trusted, Reverse((running.process.started as u64, running.process.pid)))
    };
    found.sort_by_key(|(_, running)| rank(running));
    found.into_iter().collect()
}

fn read(pid: u32, booted: f64) -> Option<(Daemon, Running)> {
    let daemon = match fs::read_to_string(format!("/proc/{pid}/comm")).ok()?.split(['\n', '.', '-']).next()? {
        "munged" => Daemon::Munge,
        "slurmd" => Daemon::Slurmd,
        "slurmctld" => Daemon::Slurmctld,
        "slurmdbd" => Daemon::Slurmdbd,
        "mariadbd" | "mysqld" => Daemon::Database,
        "nfsd" => Daemon::Nfs,
        _ => return None,
    };
    let (state, started) =
        parse_stat(&text(format!("/proc/{pid}/stat"))).filter(|(state, _)| *state != 'Z')?;
    // Jobs may stay in slurmd's unit, so only its owner speaks for it.
    let is_service = daemon != Daemon::Slurmd
        && text(format!("/proc/{pid}/cgroup")).contains(&format!(":/system.slice/{}.service", daemon.unit()));
    let process = Process {
        pid,
        is_stopped: matches!(state, 'T' | 't'),
        started: booted + started / TICKS_A_SECOND,
        memlock: limits(pid).get(MEMLOCK).and_then(|(soft, _)| soft.parse().ok()),
    };
    let is_roots = fs::metadata(format!("/proc/{pid}")).ok()?.uid() == 0;
    // A user can give a setuid program any name, through a link.
    let program = fs::read_link(format!("/proc/{pid}/exe")).unwrap_or_default();
    let is_genuine = crate::probe::files::name(&program).starts_with(daemon.unit());
    Some((daemon, Running { process, is_trusted: is_genuine && (is_roots || is_service) }))
}

/// The state, and the tick at which it started.
fn parse_stat(stat: &str) -> Option<(char, f64)> {
    let mut fields = stat.rsplit_once(") ")?.1.split(' ');
    Some((fields.next()?.chars().next()?, fields.nth(18)?.parse().ok()?))
}

/// Soft and hard, by the kernel's name for each.
pub fn limits(pid: u32) -> BTreeMap<String, (String, String)> {
    parse_limits(&text(format!("/proc/{pid}/limits")))
}

fn parse_limits(table: &str) -> BTreeMap<String, (String, String)> {
    const NAME_WIDTH: usize = 26;
    let row = |line: &str| {
        let (name, figures) = line.split_at_checked(NAME_WIDTH)?;
        let mut figures = figures.split_whitespace().map(str::to_owned);
        Some((name.trim().to_owned(), (figures.next()?, figures.next()?)))
    };
    table.lines().skip(1).filter_map(row).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn this_process_is_read_from_the_kernels_own_files() {
        let (_, started) = parse_stat(&text("/proc/self/stat")).unwrap();
        let uptime: f64 = text("/proc/uptime").split(' ').next().unwrap().parse().unwrap();
        assert!((-1.0..3600.0).contains(&(uptime - started / TICKS_A_SECOND)));
        let (soft, _) = nix::sys::resource::getrlimit(nix::sys::resource::Resource::RLIMIT_NOFILE).unwrap();
        assert_eq!(limits(std::process::id())["Max open files"].0, soft.to_string());
    }

    proptest! {
        #![proptest_config(crate::probe::seeded())]

        #[test]
        fn a_name_cannot_pose_as_fields(name in r"[) (Zé0-9]{0,15}") {
            let stat = format!("7 ({name}) S {}4200 9 9", "1 ".repeat(18));
            prop_assert_eq!(parse_stat(&stat), Some(('S', 4200.0)));
            let table = format!("head\n{name}");
            prop_assert!(parse_limits(&table).is_empty());
        }
    }
}
