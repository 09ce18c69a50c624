//! Groups and their members. A group is never deleted, and a directory's is only checked.

use std::slice;

use crate::{
    accounts::Accounts,
    error::{Error, Result},
    process::run,
    step::{Edit, Sides},
};

pub fn edit_to_have(name: &String, gid: u32) -> Result<Option<Edit>> {
    let known = Accounts::with_directory(slice::from_ref(name))?;
    Ok(known.group(name).is_none().then(|| Edit::Group { name: name.clone(), gid }))
}

pub fn create(name: &str, gid: u32) -> Result<()> {
    run(&["groupadd", "--gid", &gid.to_string(), name]).map(drop)
}

pub fn edit_membership(local: &Accounts, user: &String, group: &str, wanted: bool) -> Result<Option<Edit>> {
    let is_member = local.group(group).is_some_and(|found| found.members.contains(user));
    if is_member && !wanted && group == "sudo" && crate::facts::login().as_ref() == Some(user) {
        return Err(Error::InUse(format!("{user} stays in the group sudo, since this run logs in with it")));
    }
    let edit = |is_member| Edit::Membership { user: user.clone(), group: group.to_owned(), is_member };
    Ok(Sides::if_different(is_member, wanted).map(edit))
}

pub fn set_member(user: &str, group: &str, is_member: bool) -> Result<()> {
    run(&["gpasswd", if is_member { "--add" } else { "--delete" }, user, group]).map(drop)
}
