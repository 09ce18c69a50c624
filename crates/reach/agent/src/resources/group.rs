//! A group. It is never deleted, and one from LDAP or SSSD is only checked.

use protocol::{Action, Effect};
use serde::{Deserialize, Serialize};

use super::{Context, Kind, Step, WhenUnwanted};
use crate::{accounts::Accounts, error::Result, process::run};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct GroupEdit {
    name: String,
    gid: u32,
}

impl Kind for GroupEdit {
    type Wanted<'a> = (&'a str, u32);

    fn towards((name, gid): (&str, u32), _: &Context) -> Result<Option<Self>> {
        let known = Accounts::with_directory(&[name.to_owned()])?;
        Ok(known.group(name).is_none().then(|| Self { name: name.to_owned(), gid }))
    }

    fn back(&self, _: &Step, node: &mut Context) -> Result<Option<Self>> {
        node.kept.push(format!("the group {} stays, since it may own files", self.name));
        Ok(None)
    }

    fn describe(&self) -> (Action, String) {
        (Action::Create, format!("+gid {}\n", self.gid))
    }

    fn effects(&self) -> Vec<Effect> {
        Vec::new()
    }

    fn make(&self, node: &mut Context) -> Result<()> {
        run(&["groupadd", "--gid", &self.gid.to_string(), &self.name])?;
        node.reread_accounts()
    }

    fn when_unwanted(&self) -> WhenUnwanted {
        WhenUnwanted::Stays
    }
}
