//! A user's place in a local group.

use protocol::{Action, Effect};
use serde::{Deserialize, Serialize};

use super::{Context, Kind, Sides, Step, words::presence};
use crate::{
    error::{Error, Result},
    host,
    process::run,
};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct MembershipEdit {
    user: String,
    group: String,
    is_member: Sides<bool>,
}

impl MembershipEdit {
    fn between(user: &str, group: &str, before: bool, after: bool) -> Option<Self> {
        let is_member = Sides::if_different(before, after)?;
        Some(Self { user: user.to_owned(), group: group.to_owned(), is_member })
    }
}

impl Kind for MembershipEdit {
    /// The user and the group.
    type Wanted<'a> = (&'a str, &'a str);

    fn towards((user, group): (&str, &str), node: &Context) -> Result<Option<Self>> {
        Ok(Self::between(user, group, is_member(user, group, node), true))
    }

    fn back(&self, _: &Step, node: &mut Context) -> Result<Option<Self>> {
        let (user, group) = (&self.user, &self.group);
        let (found, earlier) = (is_member(user, group, node), self.is_member.before);
        if found && !earlier && group == "sudo" && host::login().as_ref() == Some(user) {
            return Err(Error::InUse(format!(
                "{user} stays in the group sudo, since this run logs in with it"
            )));
        }
        Ok(Self::between(user, group, found, earlier))
    }

    fn describe(&self) -> (Action, String) {
        (presence(self.is_member.before, self.is_member.after), String::new())
    }

    fn effects(&self) -> Vec<Effect> {
        Vec::new()
    }

    fn make(&self, node: &mut Context) -> Result<()> {
        run(&["gpasswd", if self.is_member.after { "--add" } else { "--delete" }, &self.user, &self.group])?;
        node.reread_accounts()
    }

    fn presumed((user, group): (&str, &str), _: &Context) -> Result<Option<Self>> {
        Ok(Self::between(user, group, false, true))
    }
}

fn is_member(user: &str, group: &str, node: &Context) -> bool {
    node.accounts.group(group).is_some_and(|found| found.members.iter().any(|member| member == user))
}
