//! Reads `sites.txt`, and takes a site through `init` and `render`.

use std::{
    fs,
    path::{Path, PathBuf},
    process::{Command, Output},
};

use slurm::Conf;

pub const BASE: &str =
    "ClusterName=c\nSlurmctldHost=head\nSlurmUser=slurm\nStateSaveLocation=/var/spool/state\n";

pub struct Site {
    pub name: &'static str,
    /// The settings that change.
    pub changes: Vec<&'static str>,
    /// Names and texts, `slurm.conf` first.
    pub files: Vec<(&'static str, String)>,
}

pub fn all() -> Vec<Site> {
    let mut sites: Vec<Site> = Vec::new();
    for line in include_str!("sites.txt").lines() {
        if let Some(heading) = line.strip_prefix("--- ") {
            let mut words = heading.split(' ');
            let (name, files) = (words.next().unwrap(), vec![("slurm.conf", BASE.to_owned())]);
            sites.push(Site { name, changes: words.collect(), files });
        } else if let Some(Site { files, .. }) = sites.last_mut() {
            match line.strip_prefix('@') {
                Some(name) => files.push((name, String::new())),
                None => files.last_mut().unwrap().1 += &format!("{line}\n"),
            }
        }
    }
    sites
}

/// A folder with a site's files in `before`, and what `render` makes of them in `after`.
pub struct Folder(pub PathBuf);

impl Folder {
    pub fn with(path: &Path, files: &[(&str, String)]) -> Self {
        fs::create_dir_all(path.join("before")).unwrap();
        files.iter().for_each(|(name, text)| fs::write(path.join("before").join(name), text).unwrap());
        Self(path.to_owned())
    }

    pub fn run(&self, line: &str) -> Output {
        let mut command = Command::new(env!("CARGO_BIN_EXE_beowright"));
        command.args(line.split_whitespace()).current_dir(&self.0).env_clear().output().unwrap()
    }

    pub fn conf(&self, folder: &str) -> Conf {
        let path = self.0.join(folder).join("slurm.conf");
        let mut read = |path: &str| fs::read_to_string(path).map_err(|error| error.to_string());
        Conf::parse(&path.to_string_lossy(), &fs::read_to_string(&path).unwrap(), &mut read).unwrap()
    }

    /// Gives each host an address, and returns the notes of `init`.
    pub fn init(&self, flags: &str) -> String {
        let conf = self.conf("before");
        let nodes = conf.nodes().iter().map(|node| node.name.as_str());
        let hosts = conf.controllers().into_iter().chain(nodes).zip(1..);
        let lines: String = hosts.map(|(name, n)| format!("10.0.{}.{} {name}\n", n / 250, n % 250)).collect();
        fs::write(self.0.join("hosts"), lines).unwrap();
        let init =
            self.run(&format!("init --from-slurm-conf before/slurm.conf --hosts-file hosts --force {flags}"));
        assert!(init.status.success(), "{init:?}");
        String::from_utf8(init.stderr).unwrap()
    }

    #[track_caller]
    pub fn render(&self, flags: &str) {
        let render = self.run(&format!("render after --assume {flags}"));
        assert!(render.status.success(), "{}: {}", self.0.display(), String::from_utf8_lossy(&render.stderr));
    }
}
