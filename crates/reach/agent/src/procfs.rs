//! Processes, as `/proc` shows them. One that has ended meanwhile reads as empty files.

use std::{
    collections::BTreeMap,
    fs, io,
    path::{Path, PathBuf},
};

use crate::files::text;

pub const PROC: &str = "/proc";
/// The unit of times in `/proc`, on every processor that Slurm runs on.
const TICKS_A_SECOND: f64 = 100.0;

/// Seconds since the boot.
pub fn uptime() -> f64 {
    text("/proc/uptime").split(' ').next().and_then(|word| word.parse().ok()).unwrap_or(0.0)
}

/// Those of this node.
pub fn all() -> Vec<Process> {
    list(Path::new(PROC)).unwrap_or_default()
}

/// `proc` is [`PROC`], or a made-up tree.
pub fn list(proc: &Path) -> io::Result<Vec<Process>> {
    let process = |entry: fs::DirEntry| {
        Some(Process { pid: entry.file_name().to_str()?.parse().ok()?, folder: entry.path() })
    };
    Ok(fs::read_dir(proc)?.flatten().filter_map(process).collect())
}

#[derive(Debug, Clone)]
pub struct Process {
    pub pid: u32,
    folder: PathBuf,
}

impl Process {
    pub fn of(pid: u32) -> Self {
        Self { pid, folder: Path::new(PROC).join(pid.to_string()) }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.join(name)
    }

    pub fn file(&self, name: &str) -> String {
        text(self.path(name))
    }

    /// Of `cmdline` or `environ`.
    pub fn words(&self, file: &str) -> Vec<String> {
        self.file(file).split('\0').map(str::to_owned).collect()
    }

    /// The `slurm.conf` that a daemon was told to read.
    pub fn slurm_conf(&self) -> Option<PathBuf> {
        let arguments = self.words("cmdline");
        let given = arguments.windows(2).find(|pair| pair[0] == "-f").map(|pair| pair[1].clone());
        let inherited =
            || self.words("environ").iter().find_map(|pair| Some(pair.strip_prefix("SLURM_CONF=")?.into()));
        given.or_else(inherited).map(PathBuf::from)
    }

    /// The kernel cuts it to 15 bytes.
    pub fn name(&self) -> String {
        self.file("comm").trim_end_matches('\n').to_owned()
    }

    pub fn stat(&self) -> Option<Stat> {
        Stat::parse(&self.file("stat"))
    }

    pub fn status(&self) -> Status {
        Status(self.file("status"))
    }

    /// Soft and hard, by the kernel's name for each.
    pub fn limits(&self) -> BTreeMap<String, (String, String)> {
        parse_limits(&self.file("limits"))
    }

    /// The job and the step, if it is a step's slurmstepd. Any user can give a process such a title, but not
    /// run it as root.
    pub fn job_step(&self) -> Option<(String, String)> {
        let title = self.file("cmdline");
        let (job, step) = parse_title(&title)?;
        (self.status().uid() == Some(0)).then(|| (job.to_owned(), step.to_owned()))
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct Stat {
    pub pid: u32,
    pub parent: u32,
    pub name: String,
    pub state: char,
    pub cpu_seconds: f64,
    /// Seconds after the boot.
    pub started: f64,
}

impl Stat {
    pub fn process(&self) -> Process {
        Process::of(self.pid)
    }

    fn parse(stat: &str) -> Option<Self> {
        // The program's name may hold anything, so the fields are found from the end.
        let (head, rest) = stat.rsplit_once(") ")?;
        let (pid, name) = head.split_once(" (")?;
        let fields: Vec<_> = rest.split(' ').collect();
        let seconds = |field: usize| Some(fields.get(field)?.parse::<f64>().ok()? / TICKS_A_SECOND);
        Some(Self {
            pid: pid.parse().ok()?,
            parent: fields.get(1)?.parse().ok()?,
            name: name.to_owned(),
            state: rest.chars().next()?,
            cpu_seconds: seconds(11)? + seconds(12)?,
            started: seconds(19)?,
        })
    }
}

pub struct Status(String);

impl Status {
    pub fn field(&self, key: &str) -> Option<&str> {
        self.0.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix(':')).map(str::trim)
    }

    /// The real one, which a setuid program leaves as it is.
    pub fn uid(&self) -> Option<u32> {
        self.field("Uid")?.split_whitespace().next()?.parse().ok()
    }
}

/// Such as `slurmstepd: [12.batch]`. With cgroup v2, one slurmstepd without a job always runs.
fn parse_title(title: &str) -> Option<(&str, &str)> {
    title.strip_prefix("slurmstepd: [")?.split([']', ' ']).next()?.split_once('.')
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
        let own = all().into_iter().find(|process| process.pid == std::process::id()).unwrap();
        assert!((-1.0..3600.0).contains(&(uptime() - own.stat().unwrap().started)));
        assert_eq!(own.status().uid(), Some(nix::unistd::getuid().as_raw()));
        let (soft, _) = nix::sys::resource::getrlimit(nix::sys::resource::Resource::RLIMIT_NOFILE).unwrap();
        assert_eq!(own.limits()["Max open files"].0, soft.to_string());
    }

    #[test]
    fn the_slurmstepd_that_always_runs_is_no_job() {
        assert_eq!(parse_title("slurmstepd: [12.batch]\0"), Some(("12", "batch")));
        assert_eq!(parse_title("slurmstepd: [12.extern stepmgr]\0"), Some(("12", "extern")));
        assert_eq!(parse_title("/usr/sbin/slurmstepd\0infinity\0"), None);
        assert_eq!(parse_title("slurmstepd: [infinity]\0"), None);
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_name_cannot_pose_as_fields(name in r"[) (Zé0-9]{0,15}") {
            let table = format!("head\n{name}");
            prop_assert!(parse_limits(&table).is_empty());
            let line = format!("7 ({name}) R 3 {}150 50 {}4200 9", "1 ".repeat(9), "1 ".repeat(6));
            let stat = Stat { pid: 7, parent: 3, name, state: 'R', cpu_seconds: 2.0, started: 42.0 };
            prop_assert_eq!(Stat::parse(&line), Some(stat));
        }
    }
}
