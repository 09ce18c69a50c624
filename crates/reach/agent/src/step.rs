//! A change with both of its sides, so that the journal can hold it and undo can turn it round.
//!
//! These types are part of the journal's format.

use std::path::PathBuf;

use protocol::{
    Account, Figures, FileState, LinkManager, LinkState, Packages, Permissions, ResourceId, Row, Service,
    Topic, UnitState, Volume,
};
use serde::{Deserialize, Serialize};

use crate::{accounts::Standing, part::Part, volume::VolumeState};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Step {
    pub id: ResourceId,
    pub edit: Edit,
    pub restarts: Vec<String>,
    /// Folders that the step creates on its way, deepest first.
    pub new_folders: Vec<PathBuf>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub topic: Option<Topic>,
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
    /// It only ever creates one.
    Group {
        name: String,
        gid: u32,
    },
    Membership {
        user: String,
        group: String,
        is_member: Sides<bool>,
    },
    /// Has the manager read its files anew. Going back, it also restores what was set by hand.
    Link {
        name: String,
        manager: LinkManager,
        state: Sides<LinkState>,
        goes_back: bool,
    },
    /// It only ever creates, formats or grows one.
    Volume {
        volume: Volume,
        before: Option<VolumeState>,
    },
    MountLimits {
        path: String,
        limits: Sides<protocol::MountLimits>,
    },
    StateMove(protocol::StateMove),
    Accounting {
        row: Row,
        figures: Sides<Option<Figures>>,
    },
    /// It stays when the file no longer declares it.
    PortMode(protocol::hca::ModeChange),
}

impl Step {
    /// Whether we give the resource back when it is no longer wanted. Packages have claims of their own.
    pub fn claims(&self) -> bool {
        match self.edit {
            Edit::Packages { .. } | Edit::Folder { .. } | Edit::Group { .. } | Edit::Volume { .. } => false,
            Edit::PortMode(_) | Edit::MountLimits { .. } | Edit::StateMove(_) => false,
            Edit::Service { .. } => self.topic.is_some(),
            _ => true,
        }
    }

    /// Then it goes back only once those are back.
    pub fn takes_up_files(&self) -> bool {
        match &self.edit {
            Edit::Service { state, .. } => state.before.running,
            Edit::Link { .. } => true,
            _ => false,
        }
    }

    /// A daemon's state must be back before the file that names its folder is.
    pub fn goes_back_first(&self) -> bool {
        matches!(self.edit, Edit::StateMove(_))
    }

    /// Claims have no order of their own, so what rests on others goes first.
    pub fn turn_to_go_back(&self) -> u8 {
        match &self.edit {
            _ if self.takes_up_files() => 4,
            Edit::Accounting { row: Row::Association { .. } | Row::Limits(_), .. } => 0,
            Edit::Accounting { .. } => 1,
            Edit::Service { .. } => 2,
            _ => 3,
        }
    }
}

pub fn content(file: &Option<FileState>) -> &[u8] {
    match file {
        Some(FileState::Regular { content, .. }) => content,
        _ => &[],
    }
}
