//! The node as one request sees it: finds the step towards a resource, the step back, and makes either.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::{Path, PathBuf},
    sync::atomic::{AtomicBool, Ordering},
};

use protocol::{
    AccountKind, FileState, Item, Link, Packages, Permissions, Resource, Service, UnitState, Wanted,
};

use crate::{
    accounting::Database,
    accounts::{Accounts, Standing},
    error::{At, Error, Result},
    facts, files, groups, hangup,
    hca::modes,
    journal::{Claims, Journal},
    link, mounts,
    package_manager::{self, Transaction},
    part::{self, Part},
    secrets, state_move,
    step::{Edit, Sides, Step, content},
    systemd, volume,
};

/// Names of due work that is no unit's restart.
pub const MANAGER: &str = "systemd";
const INSTALLATION: &str = "dpkg";

pub struct Machine<'a> {
    pub journal: Journal,
    pub claims: Claims,
    /// What this request could not take back.
    pub kept: Vec<String>,
    due: BTreeSet<String>,
    accounts: Accounts,
    units: BTreeMap<String, UnitState>,
    database: Database,
    note: &'a dyn Fn(String),
    abandoned: &'a AtomicBool,
}

impl<'a> Machine<'a> {
    pub fn new(journal: Journal, note: &'a dyn Fn(String), abandoned: &'a AtomicBool) -> Result<Self> {
        let (claims, due, accounts) = (journal.claims()?, journal.due()?, Accounts::local()?);
        Ok(Self {
            journal,
            claims,
            kept: Vec::new(),
            due,
            accounts,
            units: BTreeMap::new(),
            database: Database::default(),
            note,
            abandoned,
        })
    }

    pub fn is_abandoned(&self) -> bool {
        self.abandoned.load(Ordering::SeqCst)
    }

    pub fn is_due(&self, name: &str) -> bool {
        self.due.contains(name)
    }

    /// Saves one call to systemd for each service.
    pub fn observe_units(&mut self, items: &[Item]) -> Result<()> {
        let units = items.iter().filter_map(|item| match &item.resource {
            Resource::Service(service) => Some(service.unit.as_str()),
            _ => None,
        });
        self.units = systemd::observe(&units.collect::<Vec<_>>())?;
        Ok(())
    }

    /// `None` where the node has the item already.
    pub fn step_to(&self, item: &Item) -> Result<Option<Step>> {
        let edit = match &item.resource {
            Resource::File { path, state, secret } => {
                self.file_edit(path.as_ref(), state.clone(), *secret)?
            }
            Resource::Block { path, place, body } => {
                let part = Part::Block(*place);
                self.part_edit(path.as_ref(), &part, |found| {
                    rewritten(found, part.splice(content(found), &protocol::marked(body)))
                })?
            }
            Resource::OffLoopback { path, own_names } => {
                self.part_edit(path.as_ref(), &Part::Loopback, |found| {
                    rewritten(found, part::off_loopback(content(found), own_names))
                })?
            }
            Resource::SetAside { path, interface } => {
                self.part_edit(path.as_ref(), &Part::Stanza(interface.clone()), |found| {
                    rewritten(found, part::set_aside(content(found), interface))
                })?
            }
            Resource::Group { name, gid } => groups::edit_to_have(name, *gid)?,
            Resource::Membership { user, group } => {
                groups::edit_membership(&self.accounts, user, group, true)?
            }
            Resource::Link(wanted) => {
                let first = self.claims.steps.get(&item.resource.id()).map(|first| &first.edit);
                link::edit_to(wanted, self.is_due(&Link::reader(&wanted.name)), first)?
            }
            Resource::PortMode(wanted) => modes::change_to(wanted)?.map(Edit::PortMode),
            Resource::Volume(wanted) => volume::edit_to(wanted)?,
            Resource::MountLimits { path, limits } => mounts::edit_limits(path, *limits),
            Resource::StateMove(wanted) => Some(Edit::StateMove(wanted.clone())),
            Resource::Accounting(row, figures) => self.database.edit(row, Some(figures)),
            Resource::Directory(wanted) => match files::observe_folder(wanted.path.as_ref(), &self.accounts)?
            {
                Some(found) if found.in_use && wanted.only_if_unused => None,
                found => folder_edit(wanted.path.as_ref(), found, Some(wanted.permissions.clone())),
            },
            Resource::Hostname(name) => {
                Sides::if_different(facts::hostname()?, name.clone()).map(Edit::Hostname)
            }
            Resource::Packages(wanted) => {
                let leaving = self
                    .claims
                    .packages
                    .iter()
                    .filter(|name| !wanted.names.contains(name) && !wanted.spared.contains(name));
                self.packages_edit(&wanted.names, &leaving.cloned().collect::<Vec<_>>(), wanted)?
            }
            Resource::Account(account) => {
                Sides::if_different(self.accounts.standing(account)?, Standing::Open)
                    .map(|standing| Edit::Account { account: account.clone(), standing })
            }
            Resource::Service(service) => self.service_edit(service, |found| match service.wanted {
                Wanted::On => UnitState { enabled: true, running: true },
                Wanted::Off => UnitState::default(),
                Wanted::AtBoot => UnitState { enabled: true, ..found },
                // One that should run may have died of the very file that changed.
                Wanted::Current => UnitState {
                    running: found.running || found.enabled && self.is_due(&service.unit),
                    ..found
                },
            })?,
        };
        Ok(edit.map(|edit| {
            let new_folders = match &edit {
                Edit::File { path, .. } | Edit::Part { path, .. } => files::missing_parents(path),
                _ => Vec::new(),
            };
            Step {
                id: item.resource.id(),
                edit,
                restarts: item.restarts.clone(),
                new_folders,
                topic: item.topic.clone(),
            }
        }))
    }

    /// From how the node is now to how it was before `step`.
    pub fn step_back(&mut self, step: &Step) -> Result<Option<Step>> {
        let edit = match &step.edit {
            Edit::File { path, secret, file } => self.file_edit(path, file.before.clone(), *secret)?,
            Edit::Part { path, part, file } => self.part_edit(path, part, |found| {
                if *found == file.after {
                    return file.before.clone();
                }
                // Others have edited the file since, and their lines stay.
                let text = part.splice(content(found), &part.extract(content(&file.before)));
                if text.is_empty() && file.before.is_none() { None } else { rewritten(found, text) }
            })?,
            Edit::Folder { path, permissions } => match files::observe_folder(path, &self.accounts)? {
                Some(found) if found.in_use && permissions.before.is_none() => {
                    self.kept.push(format!("{} stays, with the files in it", path.display()));
                    None
                }
                found => folder_edit(path, found, permissions.before.clone()),
            },
            Edit::Hostname(name) => {
                Sides::if_different(facts::hostname()?, name.before.clone()).map(Edit::Hostname)
            }
            Edit::Packages { install, remove, rules } => self.packages_edit(remove, install, rules)?,
            Edit::Account { account, standing } => {
                match (standing.before, self.accounts.standing(account)?) {
                    (_, Standing::Absent)
                    | (Standing::Open | Standing::Homeless, Standing::Open | Standing::Homeless) => None,
                    _ if account.kind != AccountKind::Person => {
                        self.kept
                            .push(format!("the system user {} stays, since it owns files", account.name));
                        None
                    }
                    _ if facts::login().as_ref() == Some(&account.name) => {
                        self.kept.push(format!(
                            "the user {} stays open, since this run logs in with it",
                            account.name
                        ));
                        None
                    }
                    (earlier, found) => {
                        if earlier == Standing::Absent {
                            self.kept.push(format!(
                                "the user {} is locked, not deleted, and its home stays",
                                account.name
                            ));
                        }
                        let open = matches!(earlier, Standing::Open | Standing::Homeless);
                        Sides::if_different(found, if open { Standing::Open } else { Standing::Locked })
                            .map(|standing| Edit::Account { account: account.clone(), standing })
                    }
                }
            }
            // A restart cannot be taken back. The files that are restored ask for their own.
            Edit::Service { state, .. } if state.before == state.after && step.topic.is_none() => None,
            Edit::Service { service, .. } if step.topic.is_some() && !systemd::exists(&service.unit)? => None,
            Edit::Service { service, state, .. } => self.service_edit(service, |_| state.before)?,
            Edit::Group { name, .. } => {
                self.kept.push(format!("the group {name} stays, since it may own files"));
                None
            }
            Edit::Membership { user, group, is_member } => {
                groups::edit_membership(&self.accounts, user, group, is_member.before)?
            }
            Edit::Link { name, manager, state, .. } => link::edit_back(name, *manager, &state.before)?,
            Edit::PortMode(change) => modes::change_back(change)?.map(Edit::PortMode),
            Edit::Volume { volume, .. } => {
                self.kept.push(format!("the volume {} stays, with its size and its files", volume.device()));
                None
            }
            Edit::MountLimits { path, limits } => mounts::edit_limits(path, limits.before),
            Edit::StateMove(moved) => Some(Edit::StateMove(moved.reversed())),
            Edit::Accounting { row, figures } => self.database.edit(row, figures.before.as_ref()),
        };
        Ok(edit.map(|edit| Step {
            id: step.id.clone(),
            edit,
            restarts: step.restarts.clone(),
            new_folders: Vec::new(),
            topic: step.topic.clone(),
        }))
    }

    fn file_edit(&self, path: &Path, wanted: Option<FileState>, secret: bool) -> Result<Option<Edit>> {
        let sides = Sides::if_different(files::observe(path, &self.accounts)?, wanted);
        Ok(sides.map(|file| Edit::File { path: path.to_owned(), secret, file }))
    }

    fn part_edit(
        &self,
        path: &Path,
        part: &Part,
        edit: impl FnOnce(&Option<FileState>) -> Option<FileState>,
    ) -> Result<Option<Edit>> {
        // The file is not ours, so a link to it stays a link.
        let path: PathBuf =
            if path.is_symlink() { fs::canonicalize(path).at("follow", path)? } else { path.to_owned() };
        let before = files::observe(&path, &self.accounts)?;
        let after = edit(&before);
        let differs = part.extract(content(&before)) != part.extract(content(&after));
        Ok(differs.then_some(Edit::Part { path, part: part.clone(), file: Sides { before, after } }))
    }

    fn packages_edit(&self, present: &[String], absent: &[String], rules: &Packages) -> Result<Option<Edit>> {
        let installed = package_manager::require()?.installed()?;
        let install: Vec<_> = present.iter().filter(|name| !installed.has(name)).cloned().collect();
        let rivals = rules.replaces.iter().filter(|(new, _)| install.contains(new)).map(|(_, old)| old);
        let remove: Vec<_> =
            absent.iter().chain(rivals).filter(|name| installed.has_files_of(name)).cloned().collect();
        let was_cut_off = self.is_due(INSTALLATION)
            || installed.half_done.iter().any(|name| self.claims.pulled_in.contains(name));
        let needed = !install.is_empty() || !remove.is_empty() || was_cut_off;
        Ok(needed.then(|| Edit::Packages { install, remove, rules: rules.clone() }))
    }

    fn service_edit(
        &self,
        service: &Service,
        wanted: impl FnOnce(UnitState) -> UnitState,
    ) -> Result<Option<Edit>> {
        let before = match self.units.get(&service.unit) {
            Some(&state) => state,
            None => systemd::observe(&[&service.unit])?.into_values().next().unwrap_or_default(),
        };
        let before =
            UnitState { running: before.running || self.is_due(&state_move::pause(&service.unit)), ..before };
        let (after, stale) = (wanted(before), self.is_due(&service.unit));
        let needed = before != after || after.running && stale;
        Ok(needed.then(|| Edit::Service { service: service.clone(), state: Sides { before, after }, stale }))
    }

    /// Lets a preview see what would follow from `step`.
    pub fn imagine(&mut self, step: &Step) {
        self.due.extend(step.restarts.iter().cloned());
        if let Edit::Service { service, state, .. } = &step.edit {
            self.units.insert(service.unit.clone(), state.after);
            self.imagine_settled(&service.unit);
        }
    }

    pub fn imagine_settled(&mut self, unit: &str) {
        self.due.remove(unit);
    }

    pub fn set_due(&mut self, name: &str, due: bool) -> Result<()> {
        let changed = if due { self.due.insert(name.to_owned()) } else { self.due.remove(name) };
        if changed { self.journal.set_due(name, due) } else { Ok(()) }
    }

    pub fn reload_manager_if_due(&mut self) -> Result<()> {
        if self.is_due(MANAGER) {
            systemd::reload_manager()?;
        }
        self.set_due(MANAGER, false)
    }

    pub fn make(&mut self, step: &Step) -> Result<()> {
        for unit in &step.restarts {
            self.set_due(unit, true)?;
        }
        match &step.edit {
            Edit::File { path, file, .. } | Edit::Part { path, file, .. } => {
                secrets::refuse_stand_in(path, content(&file.after))?;
                if path.starts_with("/etc/systemd/system") {
                    self.set_due(MANAGER, true)?;
                }
                files::set(path, file.after.as_ref(), &self.accounts)
            }
            Edit::Folder { path, permissions } => {
                files::set_folder(path, permissions.after.as_ref(), &self.accounts)
            }
            Edit::Hostname(name) => nix::unistd::sethostname(&name.after).at("set", "the host name"),
            Edit::Packages { install, remove, rules } => self.change_packages(install, remove, rules),
            Edit::Account { account, standing } => {
                self.accounts.set(account, standing.before, standing.after)?;
                self.reread_accounts()
            }
            Edit::Service { service, state, stale } => {
                self.reload_manager_if_due()?;
                self.units.remove(&service.unit);
                let stale = *stale && !hangup::reloads(service, state)?;
                systemd::set(service, state.before, state.after, stale)?;
                self.set_due(&state_move::pause(&service.unit), false)?;
                self.database = Database::default();
                self.set_due(&service.unit, false)
            }
            Edit::Group { name, gid } => groups::create(name, *gid).and_then(|()| self.reread_accounts()),
            Edit::Membership { user, group, is_member } => {
                groups::set_member(user, group, is_member.after).and_then(|()| self.reread_accounts())
            }
            Edit::Link { name, manager, state, goes_back } => {
                link::set(name, *manager, state, *goes_back)?;
                self.set_due(&Link::reader(name), false)
            }
            Edit::PortMode(change) => modes::make(change),
            Edit::Volume { volume, before } => volume::make(volume, before.as_ref()),
            Edit::MountLimits { path, limits } => mounts::set_limits(path, limits.after),
            Edit::StateMove(moved) => state_move::make(self, moved),
            Edit::Accounting { row, figures } => self.database.set(row, figures),
        }
    }

    fn reread_accounts(&mut self) -> Result<()> {
        self.accounts = Accounts::local()?;
        Ok(())
    }

    fn change_packages(&mut self, install: &[String], remove: &[String], rules: &Packages) -> Result<()> {
        let manager = package_manager::require()?;
        let (was_cut_off, claimed) = (self.is_due(INSTALLATION), self.claims.packages.clone());
        self.set_due(INSTALLATION, true)?;
        // A rival that comes back with an undo was there before us.
        let ours = install.iter().filter(|name| !rules.replaces.iter().any(|(_, rival)| rival == *name));
        self.claims.packages.extend(ours.cloned());
        self.journal.save_claims(&self.claims)?;
        let ours = &self.claims.pulled_in | &self.claims.packages;
        let pulled_in = self.claims.pulled_in.clone();
        let mut announce = |new: BTreeSet<String>| {
            self.claims.pulled_in.extend(new.into_iter().filter(|name| !install.contains(name)));
            self.journal.save_claims(&self.claims)
        };
        let change = Transaction {
            install,
            remove,
            ours: &ours,
            pulled_in: &pulled_in,
            rules,
            note: self.note,
            abandoned: self.abandoned,
        };
        let outcome = manager.transact(&change, &mut announce);
        if outcome.is_ok() || !was_cut_off {
            self.set_due(INSTALLATION, false)?;
        }
        let installed = manager.installed()?;
        self.claims.pulled_in.retain(|name| outcome.is_err() || installed.has(name));
        self.claims.packages.retain(|name| {
            if outcome.is_err() {
                claimed.contains(name) || installed.has_files_of(name)
            } else {
                installed.has(name) && !remove.contains(name)
            }
        });
        self.journal.save_claims(&self.claims)?;
        self.kept
            .extend(outcome?.iter().map(|name| format!("the package {name} stays, since others need it")));
        self.reread_accounts()?;
        self.units.clear();
        match install.iter().find(|name| !installed.has(name)) {
            Some(name) => Err(Error::refused(
                format!("{} did not install {name}", manager.name()),
                "use the package's real name",
            )),
            None => Ok(()),
        }
    }
}

/// The same file with other content. A new one belongs to root.
pub fn rewritten(found: &Option<FileState>, text: Vec<u8>) -> Option<FileState> {
    let permissions = match found {
        Some(FileState::Regular { permissions, .. }) => permissions.clone(),
        _ => Permissions::of("root", 0o644),
    };
    Some(FileState::Regular { content: text.into(), permissions })
}

fn folder_edit(path: &Path, found: Option<files::Folder>, wanted: Option<Permissions>) -> Option<Edit> {
    let sides = Sides::if_different(found.map(|folder| folder.permissions), wanted);
    sides.map(|permissions| Edit::Folder { path: path.to_owned(), permissions })
}
