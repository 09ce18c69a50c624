//! What the own files of one request share.

use std::{
    cell::{OnceCell, RefCell, RefMut},
    collections::{BTreeSet, HashMap, HashSet},
    path::{Path, PathBuf},
};

use protocol::{
    Item, Permissions, Resource,
    content::Blob,
    own::{Checker, OwnFile},
};

use super::{super::Context, checkers};
use crate::{
    accounts::Accounts,
    content::{hashes::Hashes, kept::Store},
    error::{Error, Result},
    process::run,
};

pub struct OwnState {
    pub store: Store,
    /// `false` for a copy, which nobody can undo.
    pub keeps_earlier: bool,
    /// In a preview: the content that a run would have to bring.
    pub lacks: BTreeSet<Blob>,
    /// In a preview: what earlier steps would have removed.
    pub(super) gone: HashSet<PathBuf>,
    /// In a preview: the accounts and the own files that the plan has.
    pub(super) planned: HashSet<String>,
    /// In a preview: an earlier step would have installed packages, which bring accounts and programs.
    pub expects_packages: bool,
    /// The hashes of what this request has put aside.
    pub(super) kept: HashSet<String>,
    pub(super) due_checkers: BTreeSet<Checker>,
    pub(super) due_restarts: BTreeSet<String>,
    hashes: OnceCell<RefCell<Hashes>>,
    owners: RefCell<HashMap<(String, Option<String>), Permissions>>,
}

impl OwnState {
    /// `folder` holds the node's content.
    pub fn at(folder: PathBuf) -> Self {
        Self {
            store: Store(folder),
            keeps_earlier: true,
            lacks: BTreeSet::new(),
            gone: HashSet::new(),
            planned: HashSet::new(),
            expects_packages: false,
            kept: HashSet::new(),
            due_checkers: BTreeSet::new(),
            due_restarts: BTreeSet::new(),
            hashes: OnceCell::new(),
            owners: RefCell::default(),
        }
    }

    pub fn look_ahead(&mut self, items: &[Item]) {
        self.planned.extend(items.iter().flat_map(|item| match &item.resource {
            Resource::Account(account) => vec![account.name.clone(), account.group.clone()],
            Resource::Group { name, .. } | Resource::OwnFile(OwnFile { path: name, .. }) => {
                vec![name.clone()]
            }
            _ => Vec::new(),
        }));
    }

    pub(super) fn is_gone(&self, path: &Path) -> bool {
        !self.gone.is_empty() && path.ancestors().any(|part| self.gone.contains(part))
    }

    /// In a preview: whether an earlier step would have removed the unit's file.
    pub fn removes_unit(&self, unit: &str) -> bool {
        let names = [unit.to_owned(), format!("{unit}.service")];
        super::UNIT_FOLDERS
            .iter()
            .any(|folder| names.iter().any(|name| self.gone.contains(&Path::new(folder).join(name))))
    }

    pub(super) fn hashes(&self) -> RefMut<'_, Hashes> {
        self.hashes.get_or_init(|| Hashes::at(self.store.0.join("hashes.json")).into()).borrow_mut()
    }

    /// Without them, the next run only takes longer.
    pub fn save_hashes(&mut self) {
        let _ = self.hashes.get_mut().map(|hashes| hashes.get_mut().save());
    }

    /// Once all files of a request are in place: checks the whole, and has the daemons take it up.
    pub fn take_up_logins(&mut self) -> Result<()> {
        std::mem::take(&mut self.due_checkers).into_iter().try_for_each(checkers::check_installed)?;
        let restart = |unit: String| run(&["systemctl", "try-restart", "--", &unit]).map(drop);
        std::mem::take(&mut self.due_restarts).into_iter().try_for_each(restart)
    }
}

/// In the words in which the node's files are observed, so that the two compare.
pub fn permissions(file: &OwnFile, mode: u32, node: &Context) -> Result<Permissions> {
    let key = (file.owner.clone(), file.group.clone());
    if let Some(known) = node.own.owners.borrow().get(&key) {
        return Ok(Permissions { mode, ..known.clone() });
    }
    let all = Accounts::with_directory(&Vec::from_iter(
        [file.owner.clone()].into_iter().chain(file.group.clone()),
    ))?;
    let awaited = |what: &str, name: &str| {
        if node.own.expects_packages || node.own.planned.contains(name) {
            return Ok(name.to_owned());
        }
        let next = "correct it in the cluster file, or add the user or the package that brings it";
        Err(Error::refused(format!("there is no {what} {name}"), next))
    };
    let user = all.user(&file.owner);
    let owner =
        user.map_or_else(|| awaited("user", &file.owner), |user| Ok(node.accounts.user_name(user.uid)))?;
    let group = match &file.group {
        Some(name) => all
            .group(name)
            .map_or_else(|| awaited("group", name), |group| Ok(node.accounts.group_name(group.gid)))?,
        None => user.map_or_else(|| owner.clone(), |user| node.accounts.group_name(user.gid)),
    };
    let permissions = Permissions { owner, group, mode };
    node.own.owners.borrow_mut().insert(key, permissions.clone());
    Ok(permissions)
}
