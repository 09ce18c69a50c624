//! A model of the agent's resources: the step towards each, the step back, and making either.

use std::collections::{BTreeMap, BTreeSet};

use protocol::{
    Account, AccountKind, Action, Bytes, Change, Effect, FileState, Item, Packages, Permissions, Resource,
    ResourceId, Service, Topic, UnitState, Wanted,
};

use super::{Fleet, Node, node::User};

/// The name under which a reload of systemd itself is due.
pub const MANAGER: &str = "systemd";
const UNIT_FOLDER: &str = "/etc/systemd/system";

#[derive(Clone, Default)]
pub struct Records {
    pub journals: BTreeMap<String, Vec<Entry>>,
    /// The first step on each resource.
    pub claims: BTreeMap<ResourceId, Step>,
    pub packages: BTreeSet<String>,
    /// The units that must restart.
    pub due: BTreeSet<String>,
}

#[derive(Clone)]
pub struct Entry {
    pub step: Step,
    pub claim: Claim,
}

#[derive(Clone)]
pub enum Claim {
    Unchanged,
    Taken,
    GivenBack(Box<Step>),
}

#[derive(Clone)]
pub struct Step {
    pub id: ResourceId,
    pub edit: Edit,
    pub restarts: Vec<String>,
    pub topic: Option<Topic>,
}

/// Each pair is how it was before, and how it is after.
#[derive(Clone)]
pub enum Edit {
    File {
        path: String,
        secret: bool,
        sides: [Option<FileState>; 2],
    },
    Block {
        path: String,
        sides: [Option<Bytes>; 2],
    },
    Folder {
        path: String,
        sides: [Option<Permissions>; 2],
    },
    Hostname([String; 2]),
    Packages {
        install: Vec<String>,
        remove: Vec<String>,
        rules: Packages,
    },
    /// Whether it is locked, if it exists.
    Account {
        account: Account,
        sides: [Option<bool>; 2],
    },
    Service {
        service: Service,
        sides: [UnitState; 2],
        is_stale: bool,
    },
}

impl Records {
    /// Of each file in a step, and whether that is a secret.
    pub fn contents(&mut self) -> impl Iterator<Item = (&mut Bytes, bool)> {
        let journalled = self.journals.values_mut().flatten().flat_map(|Entry { step, claim }| {
            [Some(step), if let Claim::GivenBack(first) = claim { Some(&mut **first) } else { None }]
        });
        let files =
            journalled.flatten().chain(self.claims.values_mut()).filter_map(|step| match &mut step.edit {
                Edit::File { secret, sides, .. } => Some((sides, *secret)),
                _ => None,
            });
        files.flat_map(|(sides, secret)| {
            sides.iter_mut().filter_map(move |side| match side {
                Some(FileState::Regular { content, .. }) => Some((content, secret)),
                _ => None,
            })
        })
    }
}

fn differing<T: PartialEq>(before: T, after: T) -> Option<[T; 2]> {
    (before != after).then_some([before, after])
}

impl Node {
    pub fn step_to(&self, item: &Item) -> Option<Step> {
        let edit = match &item.resource {
            Resource::File { path, state, secret } => self.file_edit(path, state.clone(), *secret),
            Resource::Block { path, body, .. } => self.block_edit(path, Some(body.clone())),
            Resource::Directory(folder) if folder.only_if_unused && self.uses(&folder.path) => None,
            Resource::Directory(folder) => self.folder_edit(&folder.path, Some(folder.permissions.clone())),
            Resource::Hostname(name) => differing(self.hostname.clone(), name.clone()).map(Edit::Hostname),
            Resource::Packages(wanted) => {
                let mut leaving = Vec::from_iter(self.records.packages.iter().cloned());
                leaving.retain(|name| !wanted.names.contains(name) && !wanted.spared.contains(name));
                self.packages_edit(&wanted.names, &leaving, wanted)
            }
            Resource::Account(account) => self.account_edit(account, false),
            Resource::Service(service) => {
                let found = self.unit(&service.unit);
                let is_awaited = found.enabled && self.records.due.contains(&service.unit);
                let wanted = match service.wanted {
                    Wanted::On => UnitState { enabled: true, running: true },
                    Wanted::Off => UnitState::default(),
                    Wanted::AtBoot => UnitState { enabled: true, ..found },
                    Wanted::Current => UnitState { running: found.running || is_awaited, ..found },
                };
                self.service_edit(service, wanted)
            }
            // These machines have no name on a loopback line, and no mount with other options than ours.
            Resource::OffLoopback { .. } | Resource::MountLimits { .. } => None,
            other => panic!("the fleet in memory has no {}", other.id()),
        };
        Some(Step {
            id: item.resource.id(),
            edit: edit?,
            restarts: item.restarts.clone(),
            topic: item.topic.clone(),
        })
    }

    pub fn step_back(&self, step: &Step) -> Option<Step> {
        let edit = match &step.edit {
            Edit::File { path, secret, sides } => self.file_edit(path, sides[0].clone(), *secret),
            Edit::Block { path, sides } => self.block_edit(path, sides[0].clone()),
            Edit::Folder { path, sides: [None, _] } if self.uses(path) => None,
            Edit::Folder { path, sides } => self.folder_edit(path, sides[0].clone()),
            Edit::Hostname([before, _]) => {
                differing(self.hostname.clone(), before.clone()).map(Edit::Hostname)
            }
            Edit::Packages { install, remove, rules } => self.packages_edit(remove, install, rules),
            Edit::Account { account, .. }
                if account.kind != AccountKind::Person || !self.users.contains_key(&account.name) =>
            {
                None
            }
            Edit::Account { account, sides } => self.account_edit(account, sides[0] != Some(false)),
            Edit::Service { sides: [before, after], .. } if before == after && step.topic.is_none() => None,
            Edit::Service { service, .. }
                if step.topic.is_some() && !self.expects_units && !self.has_unit(&service.unit) =>
            {
                None
            }
            Edit::Service { service, sides, .. } => self.service_edit(service, sides[0]),
        };
        Some(Step { edit: edit?, ..step.clone() })
    }

    fn uses(&self, folder: &str) -> bool {
        self.folders
            .get(folder)
            .is_some_and(|found| found.mode & 0o1000 != 0 || !self.entries(folder).is_empty())
    }

    fn file_edit(&self, path: &str, wanted: Option<FileState>, secret: bool) -> Option<Edit> {
        Some(Edit::File {
            path: path.into(),
            secret,
            sides: differing(self.files.get(path).cloned(), wanted)?,
        })
    }

    fn block_edit(&self, path: &str, wanted: Option<Bytes>) -> Option<Edit> {
        Some(Edit::Block { path: path.into(), sides: differing(self.blocks.get(path).cloned(), wanted)? })
    }

    fn folder_edit(&self, path: &str, wanted: Option<Permissions>) -> Option<Edit> {
        Some(Edit::Folder { path: path.into(), sides: differing(self.folders.get(path).cloned(), wanted)? })
    }

    fn account_edit(&self, account: &Account, is_locked: bool) -> Option<Edit> {
        let found = self.users.get(&account.name).map(|user| user.is_locked);
        Some(Edit::Account { account: account.clone(), sides: differing(found, Some(is_locked))? })
    }

    fn packages_edit(&self, present: &[String], absent: &[String], rules: &Packages) -> Option<Edit> {
        let install: Vec<_> = present.iter().filter(|name| !self.packages.contains(*name)).cloned().collect();
        let remove: Vec<_> = absent.iter().filter(|name| self.packages.contains(*name)).cloned().collect();
        (!install.is_empty() || !remove.is_empty()).then(|| Edit::Packages {
            install,
            remove,
            rules: rules.clone(),
        })
    }

    fn service_edit(&self, service: &Service, wanted: UnitState) -> Option<Edit> {
        let (found, is_stale) = (self.unit(&service.unit), self.records.due.contains(&service.unit));
        (found != wanted || wanted.running && is_stale).then(|| Edit::Service {
            service: service.clone(),
            sides: [found, wanted],
            is_stale,
        })
    }

    /// As much of a step as the agent's preview takes into account.
    pub fn imagine(&mut self, step: &Step) {
        self.records.due.extend(step.restarts.iter().cloned());
        match &step.edit {
            Edit::Service { service, sides, .. } => {
                self.units.insert(service.unit.clone(), sides[1]);
                self.records.due.remove(&service.unit);
            }
            Edit::File { path, sides: [_, Some(_)], .. } => {
                self.expects_units |= path.starts_with(UNIT_FOLDER)
            }
            Edit::Packages { install, .. } => self.expects_units |= !install.is_empty(),
            _ => {}
        }
    }
}

fn set<T: Clone>(map: &mut BTreeMap<String, T>, key: &str, value: &Option<T>) {
    match value {
        Some(value) => map.insert(key.to_owned(), value.clone()),
        None => map.remove(key),
    };
}

impl Fleet {
    pub fn make(&mut self, at: usize, step: &Step) -> Result<(), String> {
        let node = &mut self.nodes[at];
        node.records.due.extend(step.restarts.iter().cloned());
        match &step.edit {
            Edit::File { sides: [_, Some(FileState::Regular { content, .. })], .. }
                if protocol::secrets::is_stand_in(content) =>
            {
                return Err("its content was withdrawn".to_owned());
            }
            Edit::File { path, sides, .. } => {
                node.records.due.extend(path.starts_with(UNIT_FOLDER).then(|| MANAGER.to_owned()));
                set(&mut node.files, path, &sides[1]);
            }
            Edit::Block { path, sides } => set(&mut node.blocks, path, &sides[1]),
            Edit::Folder { path, sides } => set(&mut node.folders, path, &sides[1]),
            Edit::Hostname([_, name]) => node.hostname.clone_from(name),
            Edit::Account { account, sides } => {
                set(
                    &mut node.users,
                    &account.name,
                    &sides[1].map(|is_locked| User { uid: account.uid, is_locked }),
                );
            }
            Edit::Packages { install, remove, rules } => {
                node.records.packages.extend(install.iter().cloned());
                node.records.packages.retain(|name| !remove.contains(name));
                remove.iter().for_each(|name| self.uninstall(at, name));
                install.iter().for_each(|name| self.install(at, name, &rules.held_units));
            }
            Edit::Service { service: Service { unit, .. }, sides: [before, after], is_stale } => {
                node.records.due.remove(MANAGER);
                node.units.entry(unit.clone()).or_default().enabled = after.enabled;
                if !after.running {
                    self.stop(at, unit);
                } else if !before.running || *is_stale {
                    self.start(at, unit)?;
                }
                self.nodes[at].records.due.remove(unit);
            }
        }
        Ok(())
    }
}

impl Step {
    pub fn is_claimed(&self) -> bool {
        match self.edit {
            Edit::Packages { .. } | Edit::Folder { .. } => false,
            Edit::Service { .. } => self.topic.is_some(),
            _ => true,
        }
    }

    /// A service that ran before goes back only once its files have.
    pub fn takes_up_files(&self) -> bool {
        matches!(&self.edit, Edit::Service { sides, .. } if sides[0].running)
    }

    /// Without its diff, on which nothing may be decided.
    pub fn describe(&self) -> Change {
        fn presence<T>(sides: &[Option<T>; 2]) -> Action {
            match sides {
                [None, _] => Action::Create,
                [_, None] => Action::Remove,
                _ => Action::Update,
            }
        }
        let action = match &self.edit {
            Edit::File { sides, .. } => presence(sides),
            Edit::Block { sides, .. } => presence(sides),
            Edit::Folder { sides, .. } => presence(sides),
            Edit::Hostname(_) => Action::Update,
            Edit::Packages { install, .. } if install.is_empty() => Action::Remove,
            Edit::Packages { .. } => Action::Install,
            Edit::Account { sides: [_, Some(true)], .. } => Action::Lock,
            Edit::Account { sides, .. } => presence(sides),
            Edit::Service { service, sides, is_stale } => match sides.map(|side| side.running) {
                [false, true] => Action::Start,
                [true, false] => Action::Stop,
                [true, true] if *is_stale && service.reloads => Action::Reload,
                [true, true] if *is_stale => Action::Restart,
                _ => Action::Update,
            },
        };
        let effect = match (self.id.clone(), action, self.id.mount_point()) {
            (_, Action::Start, Some(folder)) => Some(Effect::Mounts(folder)),
            (_, Action::Stop, Some(folder)) => Some(Effect::Unmounts(folder)),
            (ResourceId::Service(unit), Action::Start, _) => Some(Effect::Starts(unit)),
            (ResourceId::Service(unit), Action::Restart, _) => Some(Effect::Restarts(unit)),
            (ResourceId::Service(unit), Action::Stop, _) => Some(Effect::Stops(unit)),
            (ResourceId::User(name), Action::Lock, _) => Some(Effect::LocksUser(name)),
            _ => None,
        };
        Change { effects: effect.into_iter().collect(), ..Change::new(self.id.clone(), action, "") }
    }
}
