//! The homes of a directory's users. They hold people's files, so they are never taken away.

use protocol::{
    Action, Effect, UserEntry,
    ldap::{Fault, Server},
    people::Homes,
};
use serde::{Deserialize, Serialize};

use super::{Context, Kind, Step, WhenUnwanted};
use crate::{
    error::{Error, Result},
    people::homes,
};

/// Empty on a node that cannot ask the directory until it has its packages.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct HomesEdit(Vec<UserEntry>);

impl Kind for HomesEdit {
    type Wanted<'a> = (&'a Homes, Option<&'a Server>);

    fn towards((wanted, server): Self::Wanted<'_>, node: &Context) -> Result<Option<Self>> {
        let census = node.census(server, &wanted.groups, &wanted.users)?;
        let missing = homes::missing(wanted, &census)?;
        Ok((!missing.is_empty() || census.listing == Err(Fault::NoClient)).then_some(Self(missing)))
    }

    fn back(&self, _: &Step, node: &mut Context) -> Result<Option<Self>> {
        node.kept.push("the homes of the directory's users stay".to_owned());
        Ok(None)
    }

    fn describe(&self) -> (Action, String) {
        let lines = self.0.iter().map(|person| format!("+{}, for {}\n", person.home, person.name));
        (
            Action::Create,
            if self.0.is_empty() { "+those that are missing\n".to_owned() } else { lines.collect() },
        )
    }

    fn effects(&self) -> Vec<Effect> {
        Vec::new()
    }

    /// The node is of use to everybody else, so the run goes on.
    fn make(&self, _: &mut Context) -> Result<()> {
        homes::make(&self.0).map_err(|error| Error::InUse(format!("a home is still missing: {error}")))
    }

    fn when_unwanted(&self) -> WhenUnwanted {
        WhenUnwanted::Stays
    }
}
