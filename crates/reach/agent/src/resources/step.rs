use std::path::PathBuf;

use protocol::{Change, Item, ResourceId, Topic};
use serde::{Deserialize, Serialize};

use super::{Context, Edit, WhenUnwanted};
use crate::error::Result;

/// An edit, with what all kinds have alike. It is part of the journal's format.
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

impl Step {
    fn of(item: &Item, new_folders: Vec<PathBuf>, edit: Edit) -> Self {
        Self {
            id: item.resource.id(),
            edit,
            restarts: item.restarts.clone(),
            new_folders,
            topic: item.topic.clone(),
        }
    }

    /// `None` where the node has the item already.
    pub fn towards(item: &Item, node: &Context) -> Result<Option<Self>> {
        Ok(Edit::towards(&item.resource, node)?.map(|edit| Self::of(item, edit.kind().new_folders(), edit)))
    }

    /// The step that first made the item, if it shows itself to be ours and would go back.
    pub fn presumed(item: &Item, node: &Context) -> Result<Option<Self>> {
        let step = Edit::presumed(&item.resource, node)?.map(|edit| Self::of(item, Vec::new(), edit));
        Ok(step.filter(Self::claims))
    }

    /// From how the node is now to how it was before this step.
    pub fn back(&self, node: &mut Context) -> Result<Option<Self>> {
        Ok(self.edit.back(self, node)?.map(|edit| Self {
            id: self.id.clone(),
            edit,
            restarts: self.restarts.clone(),
            new_folders: Vec::new(),
            topic: self.topic.clone(),
        }))
    }

    /// Whether we give the resource back when it is no longer wanted.
    pub fn claims(&self) -> bool {
        match self.edit.kind().when_unwanted() {
            WhenUnwanted::GoesBack => true,
            WhenUnwanted::GoesBackWithTopic => self.topic.is_some(),
            WhenUnwanted::Stays => false,
        }
    }

    pub fn change(&self) -> Change {
        let (action, diff) = self.edit.kind().describe();
        Change { effects: self.edit.kind().effects(), ..Change::new(self.id.clone(), action, diff) }
    }
}
