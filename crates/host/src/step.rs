//! A change with both of its sides, so that the journal can hold it and undo can turn it round.
//!
//! These types are part of the journal's format.

use std::path::PathBuf;

use model::{Account, FileState, Packages, Permissions, Service, UnitState};
use serde::{Deserialize, Serialize};

use crate::{accounts::Standing, part::Part};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Step {
    pub id: String,
    pub edit: Edit,
    pub restarts: Vec<String>,
    /// Folders that the step creates on its way, deepest first.
    pub new_folders: Vec<PathBuf>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Sides<T> {
    pub before: T,
    pub after: T,
}

impl<T: PartialEq> Sides<T> {
    pub fn if_different(before: T, after: T) -> Option<Self> {
        (before != after).then_some(Self { before, after })
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Edit {
    File {
        path: PathBuf,
        secret: bool,
        file: Sides<Option<FileState>>,
    },
    /// Both sides are whole files, though only `part` differs.
    Part {
        path: PathBuf,
        part: Part,
        file: Sides<Option<FileState>>,
    },
    Folder {
        path: PathBuf,
        permissions: Sides<Option<Permissions>>,
    },
    Hostname(Sides<String>),
    Packages {
        install: Vec<String>,
        remove: Vec<String>,
        rules: Packages,
    },
    Account {
        account: Account,
        standing: Sides<Standing>,
    },
    /// `stale` restarts a unit that runs on both sides.
    Service {
        service: Service,
        state: Sides<UnitState>,
        stale: bool,
    },
}

pub fn content(file: &Option<FileState>) -> &[u8] {
    match file {
        Some(FileState::Regular { content, .. }) => content,
        _ => &[],
    }
}
