//! Whether the programs that `slurm.conf` names can be started here. None of them is run.

use std::{
    fs::{self, File},
    io::{self, Read},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use nix::sys::statvfs::{FsFlags, statvfs};
use protocol::{
    evidence::{Daemon, NamedProgram, SlurmConf, Stake},
    expected::Duties,
};
use slurm::Conf;

use crate::probe::{background::Pending, daemons, installation::Installation, setting::Setting};

const FAILURES_KEPT: usize = 12;

/// Who starts a program, and so where it must be.
#[derive(Clone, Copy, PartialEq)]
enum Starter {
    Slurmd,
    /// As the job's owner.
    Task,
    Srun,
    Slurmctld,
}

const OPTIONS: [(&str, Starter, Stake); 19] = [
    ("Prolog", Starter::Slurmd, Stake::Start),
    ("Epilog", Starter::Slurmd, Stake::Node),
    ("HealthCheckProgram", Starter::Slurmd, Stake::OwnWork),
    ("UnkillableStepProgram", Starter::Slurmd, Stake::OwnWork),
    (REBOOT, Starter::Slurmd, Stake::OwnWork),
    ("TaskProlog", Starter::Task, Stake::Start),
    ("TaskEpilog", Starter::Task, Stake::OwnWork),
    ("SrunProlog", Starter::Srun, Stake::OwnWork),
    ("SrunEpilog", Starter::Srun, Stake::OwnWork),
    ("PrologSlurmctld", Starter::Slurmctld, Stake::Start),
    ("EpilogSlurmctld", Starter::Slurmctld, Stake::OwnWork),
    ("MailProg", Starter::Slurmctld, Stake::OwnWork),
    ("ResumeProgram", Starter::Slurmctld, Stake::OwnWork),
    ("ResumeFailProgram", Starter::Slurmctld, Stake::OwnWork),
    ("SuspendProgram", Starter::Slurmctld, Stake::OwnWork),
    ("ResvProlog", Starter::Slurmctld, Stake::OwnWork),
    ("ResvEpilog", Starter::Slurmctld, Stake::OwnWork),
    ("SlurmctldPrimaryOnProg", Starter::Slurmctld, Stake::OwnWork),
    ("SlurmctldPrimaryOffProg", Starter::Slurmctld, Stake::OwnWork),
];
/// The one that may have arguments, and that the controller may run in slurmd's place.
const REBOOT: &str = "RebootProgram";

/// The result is a function that waits for them. One on a hung mount is left out.
pub fn start(setting: &Setting, duties: Duties) -> impl FnOnce() -> Vec<NamedProgram> + use<> {
    let mut wanted = setting.conf.as_ref().map(|conf| named(conf, duties)).unwrap_or_default();
    // slurmd looks for it beside itself.
    let slurmd =
        setting.processes.get(&Daemon::Slurmd).filter(|running| running.is_trusted && duties.compute);
    let stepd = slurmd.and_then(|running| fs::read_link(running.file("exe")).ok());
    wanted.extend(stepd.map(|path| Wanted {
        option: "slurmstepd",
        // Debian's older packages give both this ending.
        path: path.with_file_name(if path.ends_with("slurmd-wlm") { "slurmstepd-wlm" } else { "slurmstepd" }),
        stake: Stake::Start,
        is_roots: true,
    }));
    let pending: Vec<_> = wanted.into_iter().map(|wanted| Pending::of_files(move || wanted.look())).collect();
    || pending.into_iter().flat_map(|pending| pending.wait().unwrap_or_default()).collect()
}

struct Wanted {
    option: &'static str,
    path: PathBuf,
    stake: Stake,
    is_roots: bool,
}

fn named(conf: &SlurmConf, duties: Duties) -> Vec<Wanted> {
    // The text has its includes in it. Newer releases run every `Prolog` and `Epilog` line.
    let Ok(parsed) = Conf::parse(&conf.path, &conf.text, &mut |_| Ok(String::new())) else {
        return Vec::new();
    };
    let folder = Path::new(&conf.path).parent().unwrap_or(Path::new("/"));
    let mut all = Vec::new();
    for (option, mut starter, stake) in OPTIONS {
        if option == REBOOT && conf.has("SlurmctldParameters", "reboot_from_controller") {
            starter = Starter::Slurmctld;
        }
        let (is_here, is_roots) = match starter {
            Starter::Slurmd => (duties.compute, true),
            Starter::Task => (duties.compute, false),
            Starter::Srun => (duties.compute || duties.login, false),
            Starter::Slurmctld => (duties.controller, conf.slurm_user() == "root"),
        };
        for setting in parsed.globals().filter(|setting| is_here && setting.key.eq_ignore_ascii_case(option))
        {
            let value = setting.value.as_str();
            let value = if option == REBOOT { value.split(' ').next().unwrap_or_default() } else { value };
            if !value.is_empty() && !value.eq_ignore_ascii_case("none") {
                all.push(Wanted { option, path: folder.join(value), stake, is_roots });
            }
        }
    }
    all
}

impl Wanted {
    fn look(self) -> Vec<NamedProgram> {
        let program = |path: String| NamedProgram {
            option: self.option.to_owned(),
            stake: self.stake,
            fault: fault(Path::new(&path), self.is_roots),
            path,
        };
        matches(&self.path.to_string_lossy()).into_iter().map(program).collect()
    }
}

/// A pattern that matches nothing stays as it is, and fails in Slurm like a missing file.
fn matches(pattern: &str) -> Vec<String> {
    if !pattern.contains(['*', '?', '[']) {
        return vec![pattern.to_owned()];
    }
    let listed = Installation::default().stdout(&["sh", "-c", r#"IFS=; printf '%s\0' $0"#, pattern]);
    listed.unwrap_or_default().split_terminator('\0').map(str::to_owned).collect()
}

fn fault(path: &Path, is_roots: bool) -> Option<String> {
    let mut head = Vec::new();
    let read = fs::metadata(path).and_then(|found| {
        if found.is_file() {
            File::open(path)?.take(256).read_to_end(&mut head)?;
        }
        Ok(found)
    });
    let found = match read {
        Ok(found) => found,
        // A share may refuse root what it allows the program's own user.
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied && !is_roots => return None,
        Err(error) => return Some(error.to_string()),
    };
    let mode = found.mode() & 0o7777;
    if !found.is_file() {
        return Some("it is not a file".to_owned());
    } else if mode & 0o111 == 0 {
        return Some(format!("it is not executable: its mode is {mode:o}"));
    } else if statvfs(path).is_ok_and(|mount| mount.flags().contains(FsFlags::ST_NOEXEC)) {
        return Some("its file system is mounted with noexec".to_owned());
    } else if let Some(closed) = path.ancestors().find(|part| !is_roots && is_only_roots(part)) {
        return Some(format!("only root may use {}, and another user runs it", closed.display()));
    }
    let Some(line) = head.strip_prefix(b"#!") else {
        return (!head.starts_with(b"\x7fELF")).then(|| "it does not start with a #! line".to_owned());
    };
    let line = String::from_utf8_lossy(line);
    let interpreter = line.trim_start_matches([' ', '\t']).split([' ', '\t', '\n']).next()?;
    fs::metadata(interpreter).err().map(|error| format!("its interpreter {interpreter:?}: {error}"))
}

fn is_only_roots(path: &Path) -> bool {
    fs::metadata(path).is_ok_and(|found| {
        let needed = if found.is_dir() { 0o001 } else { 0o005 };
        (found.uid(), found.gid()) == (0, 0) && found.mode() & needed != needed
    })
}

pub fn failures(setting: &Setting) -> Vec<String> {
    let is_failure = |text: &String| {
        let text = text.to_ascii_lowercase();
        text.contains("error") && (text.contains("prolog") || text.contains("epilog"))
    };
    let log = daemons::slurmd_log_since_start(setting).into_iter().map(|line| line.text);
    let mut lines: Vec<_> = log.rev().filter(is_failure).take(FAILURES_KEPT).collect();
    lines.reverse();
    lines
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    #[test]
    fn each_way_in_which_a_script_cannot_start_is_told() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("prolog");
        assert!(fault(&path, true).unwrap().contains("No such file"));
        for (text, mode, words) in [
            ("#!/bin/sh\n", 0o644, Some("its mode is 644")),
            ("#!/bin/sh\r\n", 0o755, Some(r#""/bin/sh\r": No such file"#)),
            ("true\n", 0o755, Some("#! line")),
            ("#! /bin/sh -e\n", 0o700, None),
        ] {
            fs::write(&path, text).unwrap();
            fs::set_permissions(&path, fs::Permissions::from_mode(mode)).unwrap();
            let said = fault(&path, true);
            assert_eq!(said.is_some(), words.is_some(), "{said:?}");
            assert!(said.unwrap_or_default().contains(words.unwrap_or_default()));
        }
    }

    #[test]
    fn a_node_needs_the_programs_of_its_own_duties() {
        let folder = tempfile::tempdir().unwrap();
        let mut installation = Installation::default();
        let text =
            "Prolog=p.d/*\nprolog=/b\nRebootProgram=\"/sbin/shutdown -r\"\nMailProg=/m\nSrunProlog=none\n";
        fs::write(installation.conf.insert(folder.path().join("slurm.conf")), text).unwrap();
        let conf = crate::probe::conf::read(&installation, ["a", "a"], "").unwrap();
        let paths = |duties| -> Vec<_> {
            named(&conf, duties).into_iter().flat_map(Wanted::look).map(|program| program.path).collect()
        };
        assert_eq!(paths(Duties { controller: true, ..Duties::default() }), ["/m"]);
        let (compute, inside) = (Duties { compute: true, ..Duties::default() }, folder.path().join("p.d"));
        assert_eq!(paths(compute), [&format!("{}/*", inside.display()), "/b", "/sbin/shutdown"]);
        fs::create_dir(&inside).unwrap();
        fs::write(inside.join("a b"), "").unwrap();
        assert_eq!(paths(compute)[0], format!("{}/a b", inside.display()));
    }
}
