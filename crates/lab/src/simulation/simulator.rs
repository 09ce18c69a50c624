//! Starts ibsim and OpenSM, and types at ibsim's console.

use std::{
    fs::{self, File},
    io::{Read, Write},
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    thread,
    time::{Duration, Instant, SystemTime},
};

use fabric::{
    Access, Depth, Limits, Node, Session, Snapshot, Topology,
    formats::{dump, dump_id},
    managers,
};
use nix::{fcntl::OFlag, sys::stat::Mode};

use super::processes;
use crate::{
    error::{Context, Error},
    home::Home,
    tool,
};

const NET: &str = "fabric.net";
const CONSOLE: &str = "console";
const RISING: &str = "rising";
const IBSIM: &str = "ibsim";
const RAISER: &str = "raiser";
/// A tenth of the pace at which OpenSM brings a large net up.
const NET_BYTES_PER_SECOND: u64 = 10_000;
/// About 4,000 hosts.
const LARGE_NET_BYTES: u64 = 2_000_000;
const SWEPT: &str = "-> SUBNET UP";
const STEPS_PER_SECOND: u64 = 10;

pub struct Simulator {
    pub id: String,
    pub folder: PathBuf,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Manager {
    Master,
    Standby,
    /// Ignores the others, and so becomes a second master.
    Stray,
}

impl Manager {
    pub const ROLES: [&str; 3] = ["master", "standby", "stray"];
}

impl Simulator {
    pub fn of(resolved_dir: &Path) -> Self {
        Self { id: Home::of(resolved_dir).id, folder: resolved_dir.join("fabric") }
    }

    pub fn existing(resolved_dir: &Path) -> Result<Self, Error> {
        Some(Self::of(resolved_dir)).filter(Self::is_ours).ok_or_else(|| {
            Error::input(
                format!("there is no simulated fabric in {}", resolved_dir.display()),
                "run `beowright lab up --fabric fat-tree`, or name the lab's folder with --dir",
            )
        })
    }

    pub fn name(&self) -> String {
        format!("lab-{}", self.id)
    }

    /// An empty file under the simulator's name marks the folder.
    pub fn is_ours(&self) -> bool {
        self.folder.join(self.name()).is_file()
    }

    pub fn net(&self) -> Result<Topology, Error> {
        Ok(Snapshot::read(&self.folder.join(NET))?.topology)
    }

    fn net_bytes(&self) -> u64 {
        fs::metadata(self.folder.join(NET)).map_or(0, |net| net.len())
    }

    pub fn session(&self) -> Result<Session, Error> {
        Ok(Session::open(&Access { simulator: Some(self.name()), ..Access::default() })?)
    }

    pub fn start(&self, topology: &Topology) -> Result<(), Error> {
        tool::replace_file(&self.folder.join(self.name()), "")?;
        tool::replace_file(&self.folder.join(NET), dump(topology))?;
        let path = self.folder.join(CONSOLE);
        nix::unistd::mkfifo(&path, Mode::S_IRUSR | Mode::S_IWUSR).at("create", &path)?;
        // As a writer too, it never reads the end of its console.
        let console = File::options().read(true).write(true).open(&path).at("open", &path)?;
        let nodes = topology.nodes();
        let (switches, ports) =
            (nodes.iter().filter(|node| node.is_switch()), nodes.iter().map(|node| node.ports.len()));
        let mut command = tool::command(IBSIM);
        for (flag, most) in
            [("-N", nodes.len()), ("-S", switches.count()), ("-P", ports.sum()), ("-L", 0xbfff)]
        {
            command.args([flag, &(most + 1).to_string()]);
        }
        command.args(["-s", NET]).env("IBSIM_SOCKNAME", self.name()).stdin(console);
        let mut child = processes::spawn(&mut command, &self.id, IBSIM, &self.folder)?;
        self.type_in(&["#started".to_owned()])?;
        self.await_line(IBSIM, "#started", 1, Some(&mut child))
    }

    /// It sweeps only when told of a change, so that a fault stays until it has been looked at.
    pub fn start_manager(&self, manager: Manager, node: &Node) -> Result<(), Error> {
        let role = Manager::ROLES[manager as usize];
        let (flags, ready): (&[_], _) = match manager {
            Manager::Master => (&["--priority", "14"], SWEPT),
            Manager::Standby => (&["--priority", "8"], "Entering STANDBY state"),
            Manager::Stray => (&["--priority", "1", "-d0"], SWEPT),
        };
        let (folder, log) = (self.folder.join(role), self.folder.join(format!("{role}.log")));
        fs::create_dir_all(&folder).at("create", &folder)?;
        tool::remove(&log)?;
        let mut command = tool::command("opensm");
        command.args(["--config", "/dev/null", "--sweep", "0", "-d2", "--log_file"]).arg(&log).args(flags);
        // The default engine takes minutes over a large tree. OpenSM falls back to it for any other shape.
        if self.net_bytes() > LARGE_NET_BYTES {
            command.args(["--routing_engine", "ftree", "--maxsmps", "32"]);
        }
        command.envs([("OSM_CACHE_DIR", &folder), ("OSM_TMP_DIR", &folder)]).stdin(Stdio::null());
        command.env("IBSIM_SOCKNAME", self.name()).env("SIM_HOST", dump_id(node));
        command.envs(processes::preload_library().map(|library| ("LD_PRELOAD", library)));
        // OpenSM announces itself before it answers, and in ibsim a master that asks too soon waits for ever.
        let paused = processes::Paused::new(&self.id, Manager::ROLES[0]);
        let mut child = processes::spawn(&mut command, &self.id, role, &self.folder)?;
        if manager != Manager::Master {
            self.await_answer(node, &mut child)?;
        }
        drop(paused);
        self.await_line(role, ready, 1, Some(&mut child))?;
        // The master sweeps again when the standby appears.
        if manager == Manager::Standby { self.await_line(Manager::ROLES[0], SWEPT, 2, None) } else { Ok(()) }
    }

    /// A manager that never answers is reported by the wait for its log, which follows.
    fn await_answer(&self, node: &Node, child: &mut Child) -> Result<(), Error> {
        let topology = fabric::discover(&mut self.session()?, Depth::Cables)?;
        let limits = Limits { timeout: Duration::from_millis(50), retries: 0, ..Limits::DEFAULT };
        let mut session =
            Session::open(&Access { simulator: Some(self.name()), limits, ..Access::default() })?;
        let (end, started) = (node.end(u8::from(!node.is_switch())), Instant::now());
        while managers::ask(&mut session, &topology, end)?.is_none()
            && matches!(child.try_wait(), Ok(None))
            && started.elapsed() < Duration::from_secs(60)
        {
            thread::sleep(Duration::from_millis(10));
        }
        Ok(())
    }

    /// Returns once ibsim has carried them out.
    pub fn command(&self, lines: &[String]) -> Result<(), Error> {
        let token = format!("#done {:?}", SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default());
        self.type_in(&[lines, std::slice::from_ref(&token)].concat())?;
        self.await_line(IBSIM, &token, 1, None)
    }

    fn type_in(&self, lines: &[String]) -> Result<(), Error> {
        let console = File::options()
            .write(true)
            .custom_flags(OFlag::O_NONBLOCK.bits())
            .open(self.folder.join(CONSOLE));
        let written = console.and_then(|mut console| {
            lines.iter().try_for_each(|line| console.write_all(format!("{line}\n").as_bytes()))
        });
        written.map_err(|error| {
            Error::failed(format!("the simulator is not running: {error}"), "run `beowright lab mend`")
        })
    }

    /// Waits until the log of `role` has `words` so many times.
    fn await_line(
        &self,
        role: &str,
        words: &str,
        times: usize,
        mut child: Option<&mut Child>,
    ) -> Result<(), Error> {
        let path = self.folder.join(format!("{role}.log"));
        let (mut file, mut log, started) = (File::open(&path).at("read", &path)?, Vec::new(), Instant::now());
        let patience = Duration::from_secs(60 + self.net_bytes() / NET_BYTES_PER_SECOND);
        loop {
            let has_ended = child.as_mut().is_some_and(|child| !matches!(child.try_wait(), Ok(None)));
            file.read_to_end(&mut log).at("read", &path)?;
            if String::from_utf8_lossy(&log).matches(words).count() >= times {
                return Ok(());
            }
            if has_ended || started.elapsed() > patience {
                let cause =
                    format!("the simulated fabric's {role} did not get ready{}", tool::end_of_log(&path));
                return Err(Error::failed(cause, format!("read {}", path.display())));
            }
            thread::sleep(Duration::from_millis(10));
        }
    }

    /// From now on, `PerformanceSet TARGET=VALUE` is typed again and again, with a value that rises.
    pub fn raise(&self, targets: &[(String, u64)]) -> Result<(), Error> {
        let path = self.folder.join(RISING);
        let lines: String =
            targets.iter().map(|(target, per_second)| format!("{per_second} {target}\n")).collect();
        tool::replace_file(&path, fs::read_to_string(&path).unwrap_or_default() + &lines)?;
        if !processes::running(&self.id).iter().any(|(_, role)| role == RAISER) {
            let mut command = Command::new(std::env::current_exe().doing("find this program")?);
            command.args(["lab-internal", "raise-counters", &self.id]).stdin(Stdio::null());
            processes::spawn(&mut command, &self.id, RAISER, &self.folder)?;
        }
        Ok(())
    }
}

/// Runs in the simulation's folder until the simulator ends.
pub fn raise_counters(id: &str) -> Result<(), Error> {
    let (simulator, mut values) = (Simulator { id: id.to_owned(), folder: ".".into() }, Vec::new());
    loop {
        let text = fs::read_to_string(RISING).at("read", Path::new(RISING))?;
        let targets: Vec<_> = text.lines().filter_map(|line| line.split_once(' ')).collect();
        values.resize(targets.len(), 0);
        let step = |((per_second, target), value): (&(&str, &str), &mut u64)| {
            *value += per_second.parse().unwrap_or(0) / STEPS_PER_SECOND;
            format!("PerformanceSet {target}={value}")
        };
        simulator.type_in(&targets.iter().zip(&mut values).map(step).collect::<Vec<_>>())?;
        thread::sleep(Duration::from_millis(1000 / STEPS_PER_SECOND));
    }
}
