//! The simulation's processes. Each bears a mark in its environment, by which it is found even if its folder is gone.

use std::{
    fs::{self, File},
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::{Child, Command},
    thread,
    time::{Duration, Instant},
};

use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};

use crate::{
    error::{Context, Error},
    tool,
};

const MARK: &str = "BEOWRIGHT_LAB_FABRIC";

pub fn preload_library() -> Option<PathBuf> {
    let folders = tool::entries(Path::new("/usr/lib")).map(|entry| entry.path());
    let folders = ["/usr/lib", "/usr/lib64", "/usr/local/lib"].into_iter().map(PathBuf::from).chain(folders);
    folders.map(|folder| folder.join("umad2sim/libumad2sim.so")).find(|file| file.is_file())
}

pub fn require() -> Result<(), Error> {
    if tool::find("ibsim").is_some() && tool::find("opensm").is_some() && preload_library().is_some() {
        return Ok(());
    }
    let next = "run `apt-get install ibsim-utils libumad2sim0 opensm`";
    Err(Error::failed("a simulated fabric needs ibsim, its preload library and OpenSM", next))
}

/// Starts a process that outlives this one, in `folder`, with its output in `ROLE.log` there.
pub fn spawn(command: &mut Command, id: &str, role: &str, folder: &Path) -> Result<Child, Error> {
    let path = folder.join(format!("{role}.log"));
    let log = File::options().create(true).append(true).open(&path).at("write", &path)?;
    command.stdout(log.try_clone().at("write", &path)?).stderr(log);
    command
        .env(MARK, format!("{id}:{role}"))
        .current_dir(folder)
        .process_group(0)
        .spawn()
        .doing(&format!("start the {role}"))
}

/// With their roles.
pub fn running(id: &str) -> Vec<(Pid, String)> {
    let prefix = format!("{MARK}={id}:");
    let marked = tool::entries(Path::new("/proc")).filter_map(|entry| {
        let pid = entry.file_name().to_str()?.parse().ok()?;
        let environment = fs::read(entry.path().join("environ")).ok()?;
        let role =
            environment.split(|&byte| byte == 0).find_map(|entry| entry.strip_prefix(prefix.as_bytes()))?;
        Some((Pid::from_raw(pid), String::from_utf8_lossy(role).into_owned()))
    });
    marked.collect()
}

/// Holds the processes of a role still, until it is dropped.
pub struct Paused(Vec<Pid>);

impl Paused {
    pub fn new(id: &str, role: &str) -> Self {
        let pids = running(id).into_iter().filter(|(_, own)| own == role).map(|(pid, _)| pid);
        Self(pids.filter(|&pid| kill(pid, Signal::SIGSTOP).is_ok()).collect())
    }
}

impl Drop for Paused {
    fn drop(&mut self) {
        self.0.iter().for_each(|&pid| _ = kill(pid, Signal::SIGCONT));
    }
}

/// Returns whether there were any, once they have ended.
pub fn stop(id: &str, is_meant: impl Fn(&str) -> bool) -> Result<bool, Error> {
    let pids: Vec<_> =
        running(id).into_iter().filter(|(_, role)| is_meant(role)).map(|(pid, _)| pid).collect();
    for &pid in &pids {
        // They hold nothing worth saving, and OpenSM takes ten seconds over a polite request.
        let _ = kill(pid, Signal::SIGKILL);
    }
    // A process loses its environment before it closes its sockets.
    let holds_files = |pid: &Pid| tool::entries(Path::new(&format!("/proc/{pid}/fd"))).next().is_some();
    let started = Instant::now();
    while let Some(pid) = pids.iter().find(|pid| holds_files(pid)) {
        if started.elapsed() > Duration::from_secs(10) {
            return Err(Error::failed(
                format!("process {pid} of the simulated fabric does not end"),
                "end it by hand",
            ));
        }
        thread::sleep(Duration::from_millis(10));
    }
    Ok(!pids.is_empty())
}
