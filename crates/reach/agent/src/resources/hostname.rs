//! The kernel's host name. This is the shortest kind, and a good one to start a new kind from.

use protocol::{Action, Effect};
use serde::{Deserialize, Serialize};

use super::{Context, Kind, Sides, Step, words::swap};
use crate::{
    error::{At, Result},
    host,
};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct HostnameEdit(Sides<String>);

impl Kind for HostnameEdit {
    type Wanted<'a> = &'a str;

    fn towards(name: &str, _: &Context) -> Result<Option<Self>> {
        Ok(Sides::if_different(host::hostname()?, name.to_owned()).map(Self))
    }

    fn back(&self, _: &Step, node: &mut Context) -> Result<Option<Self>> {
        Self::towards(&self.0.before, node)
    }

    fn describe(&self) -> (Action, String) {
        (Action::Update, swap(Some(self.0.before.clone()), Some(self.0.after.clone())))
    }

    fn effects(&self) -> Vec<Effect> {
        Vec::new()
    }

    fn make(&self, _: &mut Context) -> Result<()> {
        nix::unistd::sethostname(&self.0.after).at("set", "the host name")
    }
}
