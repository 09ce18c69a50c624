use std::path::{Path, PathBuf};

use protocol::{Action, Effect};
use serde::{Deserialize, Serialize};

use super::{Context, Step};
use crate::error::Result;

/// A change to one kind of resource. It holds both sides, so that the journal can keep it and undo can turn it
/// round. A new kind needs the first five functions; the rest are for kinds that differ from the usual.
pub trait Kind {
    /// What the plan asks for.
    type Wanted<'a>
    where
        Self: Sized;

    /// Looks at the node, and finds the change to what is wanted. `None` where it is so already.
    fn towards(wanted: Self::Wanted<'_>, node: &Context) -> Result<Option<Self>>
    where
        Self: Sized;

    /// Looks at the node, and finds the change to how it was before this one, which `step` holds.
    /// What cannot go back is told in `node.kept`.
    fn back(&self, step: &Step, node: &mut Context) -> Result<Option<Self>>
    where
        Self: Sized;

    /// The verb and the diff that a plan shows. No secret may be in them.
    fn describe(&self) -> (Action, String);

    /// What it does to those who use the node, for the guard to judge.
    fn effects(&self) -> Vec<Effect>;

    fn make(&self, node: &mut Context) -> Result<()>;

    fn when_unwanted(&self) -> WhenUnwanted {
        WhenUnwanted::GoesBack
    }

    /// For a node that has lost its claims: the change that first made the resource, if it shows itself to be ours.
    fn presumed(_wanted: Self::Wanted<'_>, _node: &Context) -> Result<Option<Self>>
    where
        Self: Sized,
    {
        Ok(None)
    }

    fn turn(&self) -> Turn {
        Turn::Usual
    }

    /// In a preview, in the place of `make`: notes what later resources would find.
    fn imagine(&self, _node: &mut Context) -> Result<()> {
        Ok(())
    }

    /// In the place of `make`, where `towards` has found nothing to change.
    fn already_so(_wanted: Self::Wanted<'_>, _node: &mut Context) -> Result<()>
    where
        Self: Sized,
    {
        Ok(())
    }

    /// Once all of the run that made this change is undone.
    fn after_undo(&self, _node: &mut Context) -> Result<()> {
        Ok(())
    }

    /// Whether a run's second change to the resource adds to its first. Otherwise the first knows how things were.
    fn adds_up(&self) -> bool {
        false
    }

    /// Whether it is taken back in mid-run when a daemon cannot start with it.
    fn goes_back_for_reader(&self) -> bool {
        false
    }

    /// The folders that `make` would create on its way, deepest first.
    fn new_folders(&self) -> Vec<PathBuf> {
        Vec::new()
    }

    /// The path and the new content, if it is about a whole file.
    fn written(&self) -> Option<(&Path, &[u8])> {
        None
    }

    /// For the spare copy of the claims.
    fn forget_secrets(&mut self) {}
}

/// What becomes of a resource that leaves the cluster file.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum WhenUnwanted {
    /// To how it was before our first change.
    GoesBack,
    /// Only if it served one part of the file, such as a share.
    GoesBackWithTopic,
    Stays,
}

/// The order in which resources that leave the file go back: what rests on others goes first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Turn {
    /// A daemon's state must be back before the file that names its folder is.
    State,
    /// Accounting rows that name other rows.
    DependentRows,
    Rows,
    /// Units that stop. A mount fails to stop while it is in use, and its automount would detach it all the same.
    Units {
        is_automount: bool,
    },
    Usual,
    /// A folder after what it holds.
    Folders(std::cmp::Reverse<usize>),
    /// What takes up files goes back only once those are back.
    Readers {
        is_automount: bool,
    },
}

impl Turn {
    /// An undo has the journal's order to go by, and departs from it only for the first and the last turn.
    pub fn in_undo(self) -> Self {
        match self {
            Self::State => self,
            Self::DependentRows | Self::Rows | Self::Units { .. } | Self::Usual | Self::Folders(_) => {
                Self::Usual
            }
            Self::Readers { .. } => Self::Readers { is_automount: false },
        }
    }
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
