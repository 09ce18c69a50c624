use std::{
    fs,
    io::Write,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    thread,
    time::{Duration, Instant, SystemTime},
};

use serde_json::Value;
use tempfile::TempDir;

pub const PROGRAM: &str = env!("CARGO_BIN_EXE_beowright");

/// The hosts of `fat-tree`, which has four on each of four leaves, under four spines.
const CLUSTER: &str = "name = 'c'\nnetworks.lan.subnet = '10.0.0.0/24'\n\
                       [[nodes]]\nnames = 'node01'\naddresses.lan = '10.0.0.1'\nroles = ['controller']\n\
                       [[nodes]]\nnames = 'node[02-16]'\naddresses.lan = '10.0.0.[2-16]'\n";

/// A simulated fabric of the lab, which ends with the test.
pub struct Sim {
    folder: TempDir,
    pub name: String,
}

pub struct Said {
    pub out: String,
    pub err: String,
}

impl Said {
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.out).unwrap_or_else(|error| panic!("{error}\n{}{}", self.out, self.err))
    }
}

#[track_caller]
pub fn finish(mut command: Command, codes: &[i32]) -> Said {
    let output = command.output().unwrap();
    let [out, err] = [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    assert!(
        output.status.code().is_some_and(|code| codes.contains(&code)),
        "{command:?}: {}\n{out}{err}",
        output.status
    );
    Said { out, err }
}

#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let started = Instant::now();
    while !holds() {
        assert!(started.elapsed() < Duration::from_secs(30), "timed out: {what}");
        thread::sleep(Duration::from_millis(50));
    }
}

impl Sim {
    pub fn new(shape: &str) -> Self {
        Self::with_files(shape, &[])
    }

    pub fn with_files(shape: &str, files: &[(&str, &[u8])]) -> Self {
        let mut sim = Self { folder: tempfile::tempdir().unwrap(), name: String::new() };
        files.iter().for_each(|(name, content)| sim.write(name, content));
        sim.name =
            sim.run(&format!("lab up --json --fabric {shape}"), 0).json()["sim"].as_str().unwrap().to_owned();
        sim
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::write(self.path(name), content).unwrap();
    }

    /// Writes `site.toml`: all hosts, the first as controller, and then `more`.
    pub fn declare(&self, more: &str) {
        self.write("site.toml", format!("{CLUSTER}{more}"));
    }

    fn started(&self, program: &str, line: &str) -> Command {
        let mut command = Command::new(program);
        command.args(line.split_whitespace()).current_dir(self.folder.path()).stdin(Stdio::null());
        command.env_remove("BEOWRIGHT_SIM").env_remove("BEOWRIGHT_FILE");
        command
    }

    /// Through the simulator's socket.
    pub fn command(&self, line: &str) -> Command {
        let mut command = self.started(PROGRAM, line);
        command.env("BEOWRIGHT_SIM", &self.name);
        command
    }

    /// A program that believes it has a umad device.
    pub fn preloaded(&self, program: &str, line: &str) -> Command {
        let folders = fs::read_dir("/usr/lib").unwrap().map(|entry| entry.unwrap().path());
        let library = folders.map(|folder| folder.join("umad2sim/libumad2sim.so")).find(|file| file.exists());
        let mut command = self.started(program, line);
        command.env("LD_PRELOAD", library.expect("install libumad2sim0")).env("IBSIM_SOCKNAME", &self.name);
        command
    }

    #[track_caller]
    pub fn run(&self, line: &str, code: i32) -> Said {
        finish(self.command(line), &[code])
    }

    /// Through the code that real hardware uses.
    #[track_caller]
    pub fn umad(&self, line: &str, code: i32) -> Said {
        finish(self.preloaded(PROGRAM, line), &[code])
    }

    /// One of infiniband-diags.
    #[track_caller]
    pub fn tool(&self, line: &str) -> String {
        let (name, rest) = line.split_once(' ').unwrap_or((line, ""));
        let program = format!("/usr/sbin/{name}");
        assert!(Path::new(&program).exists(), "install infiniband-diags");
        finish(self.preloaded(&program, rest), &[0]).out
    }

    /// ibsim's id of the device whose name starts so.
    pub fn id(&self, name: &str) -> String {
        let net = fs::read_to_string(self.path("lab/fabric/fabric.net")).unwrap();
        let heading =
            net.lines().find(|line| !line.starts_with('[') && line.contains(&format!("# \"{name}")));
        heading.unwrap().split('"').nth(1).unwrap().to_owned()
    }

    /// Types at ibsim's console, where `{NAME}` stands for a device's id, and waits until that is done.
    pub fn console(&self, lines: &[&str]) {
        let id = |name: &str| format!("\"{}\"", self.id(name));
        let mut console = fs::File::options().write(true).open(self.path("lab/fabric/console")).unwrap();
        let token = format!("#typed {:?}", SystemTime::UNIX_EPOCH.elapsed().unwrap());
        for line in lines.iter().copied().chain([token.as_str()]) {
            let line =
                match line.split_once('{').and_then(|(start, rest)| Some((start, rest.split_once('}')?))) {
                    Some((start, (name, end))) => format!("{start}{}{end}", id(name)),
                    None => line.to_owned(),
                };
            console.write_all(format!("{line}\n").as_bytes()).unwrap();
        }
        eventually("the console", || {
            fs::read_to_string(self.path("lab/fabric/ibsim.log")).unwrap().contains(&token)
        });
    }

    /// Waits until the master has dealt with all that has happened.
    pub fn settle(&self) {
        self.settle_while_asked(0.0);
    }

    /// The master also counts as activity each answer to a monitor, which asks this often in a second.
    pub fn settle_while_asked(&self, rate: f64) {
        let activity =
            || finish(self.command("fabric sm --json"), &[0, 1]).json()["managers"][0]["activity"].as_u64();
        let mut last = None;
        eventually("a quiet master", || {
            let (asked, now) = (Instant::now(), activity());
            let is_quiet = last.zip(now).is_some_and(|((since, last), now): ((Instant, u64), u64)| {
                now <= last + 2 + (since.elapsed().as_secs_f64() * rate) as u64
            });
            last = now.map(|now| (asked, now));
            is_quiet
        });
    }

    /// Of `fabric check`, each as `severity rule: message`, with all its other texts.
    #[track_caller]
    pub fn findings(&self, flags: &str) -> Vec<String> {
        let said = finish(self.command(&format!("fabric check --json {flags}")), &[0, 1]);
        let text = |finding: &Value| {
            let [severity, rule] = ["severity", "rule"].map(|key| finding[key].as_str().unwrap());
            assert_ne!(finding["fix"], "");
            format!(
                "{severity} {rule}: {} {}",
                finding["message"],
                ["nodes", "evidence", "symptoms", "fix"].map(|key| finding[key].to_string()).join(" ")
            )
        };
        said.json()["findings"].as_array().unwrap().iter().map(text).collect()
    }
}

impl Drop for Sim {
    fn drop(&mut self) {
        let _ = self.command("lab down").output();
    }
}

/// The value in a line such as `SymbolErrorCounter:....12`, the last of that name.
pub fn field<'a>(text: &'a str, name: &str) -> &'a str {
    let line = text.lines().rev().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'));
    line.unwrap_or_else(|| panic!("no {name} in\n{text}")).trim_start_matches('.')
}

#[track_caller]
pub fn assert_has(text: &str, words: &[&str]) {
    for word in words {
        assert!(text.contains(word), "{word:?} is not in\n{text}");
    }
}
