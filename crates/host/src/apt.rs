//! Installs and removes Debian packages.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs, thread,
    time::{Duration, Instant},
};

use model::{
    Packages,
    wire::{Exec, Output},
};
use nix::{
    fcntl::{FcntlArg, fcntl},
    libc,
    sys::statvfs::statvfs,
};

use crate::{
    error::{Error, Result},
    process::{execute, run},
    systemd,
};

const LOCKS: [&str; 4] = [
    "/var/lib/dpkg/lock-frontend",
    "/var/lib/dpkg/lock",
    "/var/lib/apt/lists/lock",
    "/var/cache/apt/archives/lock",
];
const LOCK_PATIENCE: Duration = Duration::from_secs(45);
const UPDATE_SECONDS: u64 = 10 * 60;
const INSTALL_SECONDS: u64 = 90 * 60;
/// With less than this, dpkg could not even write its own records.
const LEAST_FREE_BYTES: u64 = 16 << 20;

#[derive(Default)]
pub struct Installed {
    pub versions: BTreeMap<String, String>,
    provided: BTreeSet<String>,
    /// Cut off while they were being unpacked.
    half_unpacked: Vec<String>,
}

impl Installed {
    pub fn read() -> Result<Self> {
        let format =
            "--showformat=${Package}\t${db:Status-Abbrev}\t${Version}\t${Provides}\t${Architecture}\n";
        Ok(Self::parse(&run(&["dpkg-query", "--show", format])?))
    }

    fn parse(listing: &str) -> Self {
        let mut all = Self::default();
        for line in listing.lines() {
            let [name, status, version, provides, architecture] = line.split('\t').collect::<Vec<_>>()[..]
            else {
                continue;
            };
            match status.as_bytes() {
                [_, b'H', ..] | [_, _, b'R'] => all.half_unpacked.push(name.to_owned()),
                [_, b'i' | b'W' | b't', ..] => {
                    all.versions.insert(name.to_owned(), version.to_owned());
                    all.provided.insert(format!("{name}:{architecture}"));
                    let names = provides.split(',').filter_map(|entry| entry.split_whitespace().next());
                    all.provided.extend(names.map(str::to_owned));
                }
                _ => {}
            }
        }
        all
    }

    pub fn has(&self, name: &str) -> bool {
        self.versions.contains_key(name) || self.provided.contains(name)
    }
}

/// Removes, then installs. Returns the packages that stay because others need them.
///
/// Beyond `remove`, only packages of `pulled_in` go: those that came in as dependencies of ours.
/// `announce` is told the new packages before dpkg starts.
pub fn transact(
    install: &[String],
    remove: &[String],
    pulled_in: &BTreeSet<String>,
    announce: &mut dyn FnMut(BTreeSet<String>) -> Result<()>,
    rules: &Packages,
    note: &dyn Fn(String),
) -> Result<Vec<String>> {
    for folder in ["/var/lib/dpkg", "/var/cache/apt", "/usr"] {
        let free = statvfs(folder)
            .map_or(u64::MAX, |found| found.blocks_free().saturating_mul(found.fragment_size()));
        if free < LEAST_FREE_BYTES {
            return Err(Error::DiskFull(folder.into()));
        }
    }
    wait_for_locks(note)?;
    let held: Vec<_> = rules.held_units.iter().map(String::as_str).collect();
    let replaced = |name: &&String| {
        let mut pairs = rules.replaces.iter().flat_map(|(one, other)| [(one, other), (other, one)]);
        pairs.any(|(coming, going)| going == *name && install.contains(coming))
    };
    let (replaced, dropped): (Vec<_>, Vec<_>) = remove.iter().partition(replaced);
    if dropped.is_empty() {
        return holding(&held, || {
            finish_interrupted().and_then(|()| add(install, &replaced, announce, rules))
        })
        .map(|()| Vec::new());
    }
    holding(&held, finish_interrupted)?;
    // A package's script may fail to stop a unit that is held.
    let kept = drop_unneeded(&dropped, pulled_in)?;
    holding(&held, || add(install, &replaced, announce, rules))?;
    Ok(kept)
}

fn holding(units: &[&str], work: impl FnOnce() -> Result<()>) -> Result<()> {
    systemd::hold(units)?;
    let outcome = work();
    outcome.and(systemd::release(units))
}

fn finish_interrupted() -> Result<()> {
    // It fails while something is half unpacked, which the next lines repair.
    let configured = packager(&["dpkg", "--force-confold", "--configure", "--pending"], INSTALL_SECONDS)?;
    let broken = Installed::read()?.half_unpacked;
    if !configured.succeeded() || !broken.is_empty() {
        apt_get(&["install", "--fix-broken", "--no-remove", "--reinstall"], &broken)?;
    }
    Ok(())
}

fn add(
    names: &[String],
    replaced: &[&String],
    announce: &mut dyn FnMut(BTreeSet<String>) -> Result<()>,
    rules: &Packages,
) -> Result<()> {
    if names.is_empty() {
        return Ok(());
    }
    // One dead third-party source must not stop us, but it may explain a missing package.
    let update = packager(&["apt-get", "--quiet", "update"], UPDATE_SECONDS)?;
    let with_update = |error| match error {
        Error::Command { command, complaint } if !apt_errors(&update).is_empty() => Error::Command {
            command,
            complaint: format!("{complaint}\n  apt-get update: {}", apt_errors(&update)),
        },
        other => other,
    };
    let trial = Trial::parse(&apt_get(&["install", "--simulate"], names).map_err(with_update)?);
    let frozen = |name: &&String| rules.frozen.iter().any(|prefix| name.starts_with(prefix));
    if let Some(name) = trial.upgraded.iter().find(frozen) {
        let cause = format!("installing {} would upgrade {name} on the way", names.join(" "));
        return Err(Error::refused(
            cause,
            format!("upgrade {name} yourself when it suits you, then apply again"),
        ));
    }
    if let Some(name) = trial.removed.iter().find(|name| !replaced.contains(name)) {
        let cause = format!("installing {} would remove {name}", names.join(" "));
        return Err(Error::refused(cause, format!("remove {name} yourself if it can go, then apply again")));
    }
    announce(trial.new)?;
    apt_get(&["install"], names).map(drop).map_err(with_update)
}

fn drop_unneeded(names: &[&String], pulled_in: &BTreeSet<String>) -> Result<Vec<String>> {
    if names.is_empty() {
        return Ok(Vec::new());
    }
    run(&["apt-mark", "auto"].into_iter().chain(names.iter().map(|name| name.as_str())).collect::<Vec<_>>())?;
    // Nearly every compiler is suggested by something, so at first only real dependencies count as a need.
    let strict =
        ["-oAPT::AutoRemove::SuggestsImportant=false", "-oAPT::AutoRemove::RecommendsImportant=false"];
    let mut gone = Vec::new();
    for options in [&strict[..], &[]] {
        let unneeded =
            Trial::parse(&apt_get(&[&["autoremove", "--simulate"], options].concat(), &[])?).removed;
        let going: Vec<_> =
            unneeded.into_iter().filter(|name| pulled_in.contains(name) || names.contains(&name)).collect();
        if Trial::parse(&apt_get(&["remove", "--simulate"], &going)?).removed.iter().eq(&going) {
            apt_get(&["remove"], &going)?;
            gone = going;
            break;
        }
    }
    Ok(names.iter().filter(|name| !gone.contains(name)).map(|&name| name.clone()).collect())
}

/// What apt says it would do.
#[derive(Default)]
struct Trial {
    new: BTreeSet<String>,
    upgraded: BTreeSet<String>,
    removed: BTreeSet<String>,
}

impl Trial {
    fn parse(simulation: &str) -> Self {
        let mut trial = Self::default();
        for line in simulation.lines() {
            match line.split_whitespace().collect::<Vec<_>>()[..] {
                ["Inst", name, old, ..] if old.starts_with('[') => trial.upgraded.insert(name.to_owned()),
                ["Inst", name, ..] => trial.new.insert(name.to_owned()),
                ["Remv", name, ..] => trial.removed.insert(name.to_owned()),
                _ => false,
            };
        }
        trial
    }
}

fn packager(argv: &[&str], seconds: u64) -> Result<Output> {
    let quiet =
        [("DEBIAN_FRONTEND", "noninteractive"), ("NEEDRESTART_SUSPEND", "1"), ("UCF_FORCE_CONFFOLD", "1")];
    let env = quiet.map(|(name, value)| (name.to_owned(), value.to_owned())).into();
    execute(&Exec { env, ..Exec::new(argv, seconds) }, None)
}

fn apt_get(arguments: &[&str], names: &[String]) -> Result<String> {
    let mut argv = vec!["apt-get", "--quiet", "--yes", "--no-install-recommends", "-oDpkg::Use-Pty=false"];
    // Without `Pattern-Only`, apt reads an unknown name that holds a dot as a regular expression.
    argv.extend([
        "-oAPT::Cmd::Pattern-Only=true",
        "-oDpkg::Options::=--force-confold",
        "-oDPkg::Lock::Timeout=45",
    ]);
    argv.extend(arguments.iter().copied().chain(names.iter().map(String::as_str)));
    let output = packager(&argv, INSTALL_SECONDS)?;
    if output.succeeded() {
        return Ok(output.stdout);
    }
    let said = |words: &str| output.stderr.contains(words) || output.stdout.contains(words);
    if said("No space left on device") || said("don't have enough free space") {
        return Err(Error::DiskFull("the packages".into()));
    }
    let errors = apt_errors(&output);
    let complaint = if errors.is_empty() { output.complaint() } else { errors };
    Err(Error::Command { command: format!("apt-get {}", arguments[0]), complaint })
}

fn apt_errors(output: &Output) -> String {
    let telling = ["E: ", "Error: ", "W: Failed", "dpkg: error"];
    let lines = output.stdout.lines().chain(output.stderr.lines());
    let errors = lines
        .filter(|line| telling.iter().any(|start| line.starts_with(start)) || line.contains(" Depends: "));
    errors.map(str::trim).take(3).collect::<Vec<_>>().join("; ")
}

fn wait_for_locks(note: &dyn Fn(String)) -> Result<()> {
    let began = Instant::now();
    let mut told = false;
    while let Some(holder) = LOCKS.iter().find_map(|path| lock_holder(path)) {
        if began.elapsed() > LOCK_PATIENCE {
            let cause = format!("apt is locked by {holder}, and stayed so for {} s", LOCK_PATIENCE.as_secs());
            return Err(Error::refused(cause, "let that program finish, then apply again"));
        }
        if !std::mem::replace(&mut told, true) {
            note(format!("waiting for apt, which is locked by {holder}"));
        }
        thread::sleep(Duration::from_millis(250));
    }
    Ok(())
}

fn lock_holder(path: &str) -> Option<String> {
    let file = fs::File::open(path).ok()?;
    let mut probe = libc::flock { l_type: libc::F_WRLCK as _, l_whence: 0, l_start: 0, l_len: 0, l_pid: 0 };
    fcntl(&file, FcntlArg::F_GETLK(&mut probe)).ok()?;
    (probe.l_type != libc::F_UNLCK as libc::c_short).then(|| {
        let program =
            fs::read_to_string(format!("/proc/{}/comm", probe.l_pid)).unwrap_or_else(|_| "a program".into());
        format!("{} (process {})", program.trim(), probe.l_pid)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_configured_packages_and_what_they_provide_count() {
        let installed = Installed::parse(
            "gcc\tii \t4:12\tc-compiler, cc (= 1)\tamd64\nmunge\trc \t0.5\t\tamd64\n\
             make\tiU \t4.3\t\tamd64\ng++\tiHR\t12\t\tamd64\nheld\thi \t1\t\tall\n",
        );
        let had: Vec<_> =
            ["gcc", "gcc:amd64", "cc", "munge", "make", "g++", "held"].map(|name| installed.has(name)).into();
        assert_eq!(had, [true, true, true, false, false, false, true]);
        assert_eq!(installed.half_unpacked, ["g++"]);
    }

    #[test]
    fn a_simulation_tells_upgrades_from_new_packages() {
        let trial = Trial::parse(
            "Remv ntp [1]\nInst slurmd [22.05.8-4] (22.05.8-5 Debian [amd64])\nInst sl (5 Debian [amd64])\n",
        );
        assert_eq!(
            (Vec::from_iter(trial.upgraded), Vec::from_iter(trial.removed)),
            (vec!["slurmd".into()], vec!["ntp".into()])
        );
    }
}
