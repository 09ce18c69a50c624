//! Every process of a lab is in a cgroup named after the lab. That name, and no recorded pid, finds them again.
//!
//! A node's group has two children: `keeper`, and `machine` for the container.

use std::{
    fs,
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::{self, Command},
    thread,
    time::{Duration, Instant},
};

use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};

use crate::{
    error::{Context, Error},
    home::Home,
    tool,
};

const ROOT: &str = "/sys/fs/cgroup";
const PREFIX: &str = "beowright-lab-";
const PATIENCE: Duration = Duration::from_secs(60);

/// The name of one group, or the start of the names of all groups of a lab.
pub struct Group(String);

impl Group {
    pub fn all_of(home: &Home) -> Self {
        Self(format!("{PREFIX}{}-", home.id))
    }

    pub fn of_node(home: &Home, number: u16) -> Self {
        Self(format!("{PREFIX}{}-{number:05}", home.id))
    }

    pub fn of_image_build(home: &Home) -> Self {
        Self(format!("{PREFIX}{}-image", home.id))
    }

    /// Where systemd owns the one cgroup tree, it must be asked for a part of it.
    pub fn delegated(&self, command: Command) -> Command {
        if !(is_unified() && Path::new("/run/systemd/system").exists()) {
            return command;
        }
        let mut scope = tool::command("systemd-run");
        scope.args(["--scope", "--quiet", "--collect", "--slice=machine.slice"]);
        scope.args(["--property=Delegate=yes", "--property=TasksMax=infinity"]);
        // systemd forgets an ended scope only some time later, so the next boot needs another name.
        let nonce = tool::digest(format!("{:?}", std::time::SystemTime::now()));
        scope.arg(format!("--unit={}-{nonce}", self.0));
        scope.arg(command.get_program()).args(command.get_args()).current_dir("/");
        scope
    }

    /// Moves this process to the group's `keeper`, in every hierarchy.
    pub fn join_as_keeper(&self) -> Result<(), Error> {
        for own in own_cgroups()? {
            let joined = own.path.ancestors().find(|path| self.names(path));
            // Below the caller, the limits set on the caller hold. But a hierarchy that tracks processes would
            // end the lab with the caller's login session, and v2 has no room below a group with processes.
            let parent = if own.tracks_processes { &own.mount } else { &own.path };
            let group = joined.map_or_else(|| parent.join(&self.0), Path::to_owned);
            create(&group)?;
            join(&group.join("keeper"))?;
            if is_unified() {
                group.parent().filter(|_| joined.is_none()).into_iter().for_each(hand_down_controllers);
                hand_down_controllers(&group);
            }
        }
        Ok(())
    }

    pub fn exists(&self) -> bool {
        !self.find_below(Path::new(ROOT)).is_empty()
    }

    /// Kills the group's processes and removes it.
    pub fn destroy(&self) -> Result<(), Error> {
        // A process that was just joining may have added a hierarchy since the search.
        while self.exists() {
            self.remove(&self.find_below(Path::new(ROOT)))?;
        }
        Ok(())
    }

    /// Killed processes stay listed until the host's init collects them, which some do late and some never.
    pub fn await_reaping(&self) {
        let deadline = Instant::now() + Duration::from_secs(5);
        let is_member = |process: fs::DirEntry| read(&process.path(), "cgroup").contains(&self.0);
        while Instant::now() < deadline && tool::entries(Path::new("/proc")).any(is_member) {
            thread::sleep(Duration::from_millis(50));
        }
    }

    /// Removes what the container left, so that the next boot starts clean.
    pub fn destroy_machine(&self) -> Result<(), Error> {
        let machines: Vec<_> = own_cgroups()?.iter().map(OwnCgroup::machine).collect();
        self.remove(&machines)
    }

    fn names(&self, path: &Path) -> bool {
        path.file_name().is_some_and(|name| name.to_string_lossy().starts_with(&self.0))
    }

    fn find_below(&self, folder: &Path) -> Vec<PathBuf> {
        let search = |child: PathBuf| match child.to_string_lossy() {
            _ if self.names(&child) => vec![child.clone()],
            path if path.contains(PREFIX) => Vec::new(),
            _ => self.find_below(&child),
        };
        children(folder).flat_map(search).collect()
    }

    fn remove(&self, groups: &[PathBuf]) -> Result<(), Error> {
        let deadline = Instant::now() + PATIENCE;
        loop {
            groups.iter().for_each(|group| self.kill_and_prune(group));
            let Some(left) = groups.iter().find(|group| group.exists()) else { return Ok(()) };
            if Instant::now() > deadline {
                return Err(Error::failed(
                    format!("processes in {} do not end", left.display()),
                    "look for hung I/O with `ps -eo pid,stat,cgroup,cmd`, then run `beowright lab down`",
                ));
            }
            thread::sleep(Duration::from_millis(20));
        }
    }

    /// One attempt. Any step may fail because a process or a group is just ending.
    fn kill_and_prune(&self, group: &Path) {
        if set(group, "cgroup.kill", "1").is_err() {
            for pid in read(group, "cgroup.procs").lines().filter_map(|line| line.parse().ok()) {
                // The process may have ended, and its pid been reused, since the list was read.
                if pid > 1 && read(Path::new("/proc"), &format!("{pid}/cgroup")).contains(&self.0) {
                    let _ = kill(Pid::from_raw(pid), Signal::SIGKILL);
                }
            }
        }
        // On v1, a frozen process does not die, and Slurm freezes jobs.
        let _ = set(group, "freezer.state", "THAWED");
        children(group).for_each(|child| self.kill_and_prune(&child));
        let _ = fs::remove_dir(group);
    }
}

/// Turns this child of a keeper into `program`, in the node's `machine` group.
pub fn exec_in_machine(program: &str, args: &[&str]) -> Result<(), Error> {
    for own in own_cgroups()? {
        if !own.path.ends_with("keeper") {
            return Err("only the lab itself does that").doing("start a container");
        }
        join(&own.machine())?;
    }
    Err(Command::new(program).args(args).exec()).doing(&format!("run {program}"))
}

#[derive(Debug, PartialEq)]
struct OwnCgroup {
    mount: PathBuf,
    path: PathBuf,
    tracks_processes: bool,
}

impl OwnCgroup {
    fn machine(&self) -> PathBuf {
        self.path.with_file_name("machine")
    }
}

fn own_cgroups() -> Result<Vec<OwnCgroup>, Error> {
    let listing = fs::read_to_string("/proc/self/cgroup").doing("read /proc/self/cgroup")?;
    let mut found = parse_own_cgroups(&listing, is_unified());
    found.retain(|own| own.mount.join("cgroup.procs").exists());
    if found.is_empty() {
        return Err("no hierarchy is mounted there").at("use the cgroups in", Path::new(ROOT));
    }
    // Inside a container without a cgroup namespace, the mount is our group and the listed path is the host's.
    for own in found.iter_mut().filter(|own| !own.path.exists()) {
        own.path = own.mount.clone();
    }
    Ok(found)
}

fn parse_own_cgroups(listing: &str, is_unified: bool) -> Vec<OwnCgroup> {
    let parse = |line: &str| {
        let (controllers, path) = line.split_once(':')?.1.split_once(':')?;
        let mount = Path::new(ROOT).join(match controllers {
            "" if is_unified => "",
            "" => "unified",
            _ => controllers.trim_start_matches("name="),
        });
        let tracks_processes = matches!(controllers, "" | "name=systemd");
        Some(OwnCgroup { path: mount.join(path.trim_start_matches('/')), mount, tracks_processes })
    };
    listing.lines().filter_map(parse).collect()
}

fn is_unified() -> bool {
    Path::new(ROOT).join("cgroup.controllers").exists()
}

fn create(group: &Path) -> Result<(), Error> {
    tool::create_dir(group, 0o755)?;
    // A new v1 cpuset has no CPUs and admits no process.
    for file in ["cpuset.cpus", "cpuset.mems"] {
        if !is_unified() && group.join(file).exists() && read(group, file).trim().is_empty() {
            set(group, file, &read(&group.join(".."), file)).at("set up the cgroup", group)?;
        }
    }
    Ok(())
}

fn join(group: &Path) -> Result<(), Error> {
    create(group)?;
    set(group, "cgroup.procs", &process::id().to_string()).at("join the cgroup", group)
}

/// A node boots without any of them; Slurm says which one it misses.
fn hand_down_controllers(group: &Path) {
    for controller in ["+cpu", "+cpuset", "+memory", "+pids"] {
        let _ = set(group, "cgroup.subtree_control", controller);
    }
}

fn children(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let is_folder = |entry: &fs::DirEntry| entry.file_type().is_ok_and(|kind| kind.is_dir());
    tool::entries(folder).filter(is_folder).map(|entry| entry.path())
}

fn read(group: &Path, file: &str) -> String {
    fs::read_to_string(group.join(file)).unwrap_or_default()
}

fn set(group: &Path, file: &str, value: &str) -> std::io::Result<()> {
    use std::io::Write;
    fs::OpenOptions::new().write(true).open(group.join(file))?.write_all(value.as_bytes())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn paths(listing: &str, is_unified: bool) -> Vec<(String, bool)> {
        let describe = |own: OwnCgroup| (own.path.display().to_string(), own.tracks_processes);
        parse_own_cgroups(listing, is_unified).into_iter().map(describe).collect()
    }

    #[test]
    fn each_hierarchy_is_found_at_its_mount() {
        let expected = [
            ("/sys/fs/cgroup/cpu,cpuacct/a:b".into(), false),
            ("/sys/fs/cgroup/systemd/c".into(), true),
            ("/sys/fs/cgroup/unified/c".into(), true),
        ];
        assert_eq!(paths("2:cpu,cpuacct:/a:b\n1:name=systemd:/c\n0::/c\n", false), expected);
        assert_eq!(paths("0::/c\n", true), [("/sys/fs/cgroup/c".into(), true)]);
    }

    #[test]
    fn a_group_names_no_other_nodes_and_no_other_labs() {
        let (home, other) = (Home::of(Path::new("/a")), Home::of(Path::new("/b")));
        let names = |group: Group, member: Group| group.names(Path::new(&member.0));
        assert!(names(Group::all_of(&home), Group::of_node(&home, 1)));
        assert!(!names(Group::all_of(&home), Group::of_node(&other, 1)));
        assert!(!names(Group::of_node(&home, 1), Group::of_node(&home, 10)));
    }
}
