//! Waits for other programs that use apt.

use std::{
    fmt, fs,
    sync::atomic::Ordering,
    thread,
    time::{Duration, Instant},
};

use nix::{
    fcntl::{FcntlArg, fcntl},
    libc,
};
use text::words::duration;

use super::Session;
use crate::{
    error::{Error, Result},
    files,
};

const LOCKS: [&str; 4] = [
    "/var/lib/dpkg/lock-frontend",
    "/var/lib/dpkg/lock",
    "/var/lib/apt/lists/lock",
    "/var/cache/apt/archives/lock",
];
/// On a new machine, an automatic update may have months to catch up on.
const FOR_AN_UPDATER: Duration = Duration::from_secs(30 * 60);
/// Anything else may be someone's apt that waits for an answer.
const FOR_OTHERS: Duration = Duration::from_secs(3 * 60);
const REMINDER: Duration = Duration::from_secs(60);
/// As the kernel cuts the name.
const UNATTENDED: &str = "unattended-upgr";
const UPDATERS_UNITS: [&str; 5] =
    ["apt-daily", "apt-daily-upgrade", "unattended-upgrades", "packagekit", "cloud-final"];

struct Holder {
    pid: i32,
    program: String,
    /// The unit of the automatic update that it is a part of.
    unit: Option<&'static str>,
}

impl Holder {
    fn of(path: &str) -> Option<Self> {
        let file = fs::File::open(path).ok()?;
        let mut probe =
            libc::flock { l_type: libc::F_WRLCK as _, l_whence: 0, l_start: 0, l_len: 0, l_pid: 0 };
        fcntl(&file, FcntlArg::F_GETLK(&mut probe)).ok()?;
        let read = |name: &str| files::text(format!("/proc/{}/{name}", probe.l_pid));
        (probe.l_type != libc::F_UNLCK as libc::c_short)
            .then(|| Self::new(probe.l_pid, read("comm").trim(), &read("cgroup")))
    }

    fn new(pid: i32, program: &str, cgroups: &str) -> Self {
        let unit = UPDATERS_UNITS.into_iter().find(|unit| cgroups.contains(&format!("/{unit}.service")));
        Self { pid, program: program.to_owned(), unit }
    }

    fn patience(&self) -> Duration {
        if self.unit.is_some() || self.program == UNATTENDED { FOR_AN_UPDATER } else { FOR_OTHERS }
    }
}

impl fmt::Display for Holder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let program = match self.program.as_str() {
            UNATTENDED => "unattended-upgrades",
            "" => "a program",
            program => program,
        };
        let unit = self.unit.map(|unit| format!(" of {unit}.service")).unwrap_or_default();
        write!(f, "{program} (process {}{unit})", self.pid)
    }
}

impl Session<'_> {
    pub(super) fn wait_for_locks(&self) -> Result<()> {
        let (began, mut patience, mut next_note) = (Instant::now(), Duration::ZERO, Duration::ZERO);
        while let Some(holder) = LOCKS.into_iter().find_map(Holder::of) {
            // A waiting agent holds the node's lock, which the next run needs.
            if self.abandoned.load(Ordering::SeqCst) {
                return Err(Error::refused("the connection was lost", "run this again"));
            }
            patience = patience.max(holder.patience());
            let left = patience.saturating_sub(began.elapsed());
            if left.is_zero() {
                let cause = format!(
                    "apt is locked by {holder}, and stayed so for {}",
                    duration(patience.as_secs_f64())
                );
                return Err(Error::refused(cause, "let that program finish, then run this again"));
            }
            if began.elapsed() >= next_note {
                let left = duration(left.as_secs_f64());
                (self.note)(format!("waiting for apt, which is locked by {holder}, for up to {left}"));
                next_note += REMINDER;
            }
            thread::sleep(Duration::from_millis(250));
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_automatic_update_is_named_and_gets_half_an_hour() {
        let seen = |program, cgroups| {
            let holder = Holder::new(7, program, cgroups);
            (holder.to_string(), holder.patience().as_secs() / 60)
        };
        assert_eq!(seen("unattended-upgr", "0::/"), ("unattended-upgrades (process 7)".to_owned(), 30));
        assert_eq!(
            seen("apt-get", "0::/system.slice/apt-daily.service\n"),
            ("apt-get (process 7 of apt-daily.service)".to_owned(), 30)
        );
        assert_eq!(seen("apt", "0::/user.slice/session-1.scope\n"), ("apt (process 7)".to_owned(), 3));
    }
}
