//! One Debian 12 machine: what it holds, and what it tells of itself.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::Ipv4Addr,
    time::Duration,
};

use protocol::{
    Bytes, Facts, FileState, FoundFolder, FoundPaths, GroupEntry, Mount, PathInfo, Permissions, ResourceId,
    STATE_DIR, SlurmOrigin, UnitState, UserEntry,
    stored::PENDING_DIR,
    wire::{Look, Survey},
};

use super::{HEAD, NAMES, steps::Records};

#[derive(Clone, Default)]
pub struct Node {
    pub number: usize,
    pub is_on: bool,
    pub has_ssh: bool,
    pub is_full: bool,
    pub boots: u32,
    /// While it reboots.
    pub boots_at: Option<Duration>,
    pub hostname: String,
    pub files: BTreeMap<String, FileState>,
    /// Our lines in the files of others.
    pub blocks: BTreeMap<String, Bytes>,
    pub folders: BTreeMap<String, Permissions>,
    pub users: BTreeMap<String, User>,
    pub packages: BTreeSet<String>,
    pub units: BTreeMap<String, UnitState>,
    /// The files as each running daemon read them.
    pub loaded: BTreeMap<String, Vec<Bytes>>,
    pub records: Records,
    pub updates: super::updates::Package,
    /// Only in a preview: a step would have brought a unit file or a package.
    pub expects_units: bool,
}

#[derive(Clone)]
pub struct User {
    pub uid: u32,
    pub is_locked: bool,
}

pub fn address(node: usize) -> Ipv4Addr {
    Ipv4Addr::new(10, 0, 0, node as u8 + 1)
}

impl Node {
    pub fn new(number: usize) -> Self {
        let on = UnitState { enabled: true, running: true };
        Self {
            number,
            is_on: true,
            has_ssh: true,
            hostname: "debian".into(),
            users: [("root".into(), User { uid: 0, is_locked: false })].into(),
            units: ["ssh", "systemd-logind"].map(|unit| (unit.into(), on)).into(),
            ..Self::default()
        }
    }

    pub fn name(&self) -> &'static str {
        NAMES[self.number]
    }

    pub fn answers(&self) -> bool {
        self.is_on && self.has_ssh
    }

    pub fn unit(&self, unit: &str) -> UnitState {
        self.units.get(unit).copied().unwrap_or_default()
    }

    pub fn runs(&self, unit: &str) -> bool {
        self.unit(unit).running
    }

    /// The one file that this daemon runs on.
    pub fn loaded_by(&self, unit: &str) -> Option<&Bytes> {
        self.loaded.get(unit)?.first()
    }

    pub fn read(&self, path: &str) -> Option<&Bytes> {
        match self.files.get(path)? {
            FileState::Regular { content, .. } => Some(content),
            FileState::Link { .. } => None,
        }
    }

    pub fn write(&mut self, path: &str, content: impl Into<Bytes>, owner: &str, mode: u32) {
        let permissions = Permissions::of(owner, mode);
        self.files.insert(path.into(), FileState::Regular { content: content.into(), permissions });
    }

    pub fn entries(&self, folder: &str) -> Vec<String> {
        let prefix = format!("{folder}/");
        self.files.keys().filter_map(|path| path.strip_prefix(&prefix)).map(str::to_owned).collect()
    }

    pub fn can_log_in(&self, user: &str) -> bool {
        self.users.get(user).is_some_and(|user| !user.is_locked)
    }

    pub fn mounts(&self) -> Vec<String> {
        let running = self.units.iter().filter(|(_, state)| state.running);
        running.filter_map(|(unit, _)| mount_point(unit)).collect()
    }

    /// In a file, or in the journal and the claims.
    pub fn holds(&self, secret: &Bytes) -> bool {
        self.files.keys().any(|path| self.read(path) == Some(secret))
            || self.records.clone().contents().any(|(content, _)| content == secret)
    }

    pub fn look(&self, asked: &Look) -> FoundPaths {
        let pending = format!("{STATE_DIR}/{PENDING_DIR}/");
        let at = |path: &String, is_read: bool| match self.files.get(path) {
            Some(FileState::Regular { content, permissions }) => PathInfo::File {
                uid: self.users[&permissions.owner].uid,
                size: content.len() as u64,
                content: is_read.then(|| content.clone()),
            },
            _ if path.strip_prefix(&pending).is_some_and(|unit| self.records.due.contains(unit)) => {
                PathInfo::File { uid: 0, size: 0, content: None }
            }
            _ if self.folders.contains_key(path) => PathInfo::Folder,
            _ => PathInfo::Missing,
        };
        let paths =
            asked.stat.iter().map(|path| (path, false)).chain(asked.read.iter().map(|path| (path, true)));
        FoundPaths(paths.map(|(path, is_read)| (path.clone(), at(path, is_read))).collect())
    }

    pub fn facts(&self, asked: &Survey) -> Facts {
        let user = |(name, &User { uid, .. }): (&String, &User)| UserEntry {
            name: name.clone(),
            uid,
            gid: uid,
            home: format!("/home/{name}"),
            local: true,
        };
        let group = |(name, user): (&String, &User)| GroupEntry {
            name: name.clone(),
            gid: user.uid,
            members: Vec::new(),
            local: true,
        };
        let folder = |path: &String| {
            let permissions = self.folders.get(path)?.clone();
            Some((path.clone(), FoundFolder { permissions, entries: self.entries(path) }))
        };
        let triggers = self.units.iter().filter(|(_, state)| state.running).filter_map(|(unit, _)| {
            let path = mount_point(&format!("{}.mount", unit.strip_suffix(".automount")?))?;
            Some(Mount { source: "systemd-1".into(), path, kind: "autofs".into() })
        });
        let mount = |path| Mount { source: format!("{}:{path}", address(HEAD)), path, kind: "nfs4".into() };
        let slurm = fixtures::slurm("22.05.8-4", SlurmOrigin::Distribution);
        Facts {
            hostname: self.hostname.clone(),
            host_key: Some(format!("ssh-ed25519 AAAA{}", self.name())),
            users: self.users.iter().map(user).collect(),
            groups: self.users.iter().map(group).collect(),
            slurms: self.packages.contains("slurm-client").then_some(slurm).into_iter().collect(),
            units: asked.units.iter().map(|unit| (unit.clone(), self.unit(unit))).collect(),
            mounts: triggers.chain(self.mounts().into_iter().map(mount)).collect(),
            folders: asked.folders.iter().filter_map(folder).collect(),
            topics: self.records.claims.values().filter_map(|step| step.topic.clone()).collect(),
            full_folders: asked.room.iter().take(usize::from(self.is_full)).cloned().collect(),
            paths: self.look(&asked.look),
            ..fixtures::fresh_node(address(self.number))
        }
    }
}

pub fn mount_point(unit: &str) -> Option<String> {
    Some(ResourceId::service(unit).mount_point()?.display().to_string())
}
