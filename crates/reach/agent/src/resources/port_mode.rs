//! The mode of a card's port from the next boot on. `hca::modes` drives the card, for `hca set-mode` as well.

use protocol::{
    Action, Effect,
    hca::{ModeChange, PortSetting},
};

use super::{Context, Kind, Step, WhenUnwanted};
use crate::{error::Result, hca::modes};

impl Kind for ModeChange {
    type Wanted<'a> = &'a PortSetting;

    fn towards(wanted: &PortSetting, _: &Context) -> Result<Option<Self>> {
        modes::change_to(wanted)
    }

    fn back(&self, _: &Step, _: &mut Context) -> Result<Option<Self>> {
        modes::change_back(self)
    }

    fn describe(&self) -> (Action, String) {
        let change = ModeChange::describe(self);
        (change.action, change.diff.to_string())
    }

    fn effects(&self) -> Vec<Effect> {
        Vec::new()
    }

    fn make(&self, _: &mut Context) -> Result<()> {
        modes::make(self)
    }

    fn when_unwanted(&self) -> WhenUnwanted {
        WhenUnwanted::Stays
    }
}
