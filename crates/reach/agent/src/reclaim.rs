//! Gives a node its claims back after it has lost them. Without a claim, nothing is taken away when it
//! leaves the cluster file.

use protocol::{AccountKind, Item, MANAGED_NOTICE, Resource, UnitState, wire::Reclaim};

use crate::{
    accounts::{Accounts, Standing},
    error::Result,
    files,
    machine::{Machine, rewritten},
    part::Part,
    step::{Edit, Sides, Step, content},
};

/// Writes the claims and their copy anew, after adding one for each item that shows itself to be ours.
pub fn reclaim(machine: &mut Machine, call: &Reclaim) -> Result<()> {
    let accounts = Accounts::local()?;
    for item in &call.items {
        if let Some(edit) = presumed_edit(item, &accounts)? {
            let (id, restarts, topic) = (item.resource.id(), item.restarts.clone(), item.topic.clone());
            let step = Step { id: id.clone(), edit, restarts, new_folders: Vec::new(), topic };
            machine.claims.steps.entry(id).or_insert(step);
        }
    }
    machine.journal.save_claims(&machine.claims)?;
    machine.journal.copy_claims(&machine.claims)
}

/// The step that first made the item, if it was not there before us. An interface keeps its address, since
/// nobody knows any more which one it had before.
fn presumed_edit(item: &Item, accounts: &Accounts) -> Result<Option<Edit>> {
    Ok(match &item.resource {
        Resource::File { path, secret, .. } => {
            let found = files::observe(path.as_ref(), accounts)?;
            let has_notice = String::from_utf8_lossy(content(&found)).contains(MANAGED_NOTICE);
            let is_ours = found.is_some() && (has_notice || path.contains("beowright"));
            let file = Sides { before: None, after: found.filter(|_| !secret) };
            is_ours.then(|| Edit::File { path: path.into(), secret: *secret, file })
        }
        Resource::Block { path, place, .. } => {
            let path = std::fs::canonicalize(path).unwrap_or_else(|_| path.into());
            let (part, after) = (Part::Block(*place), files::observe(&path, accounts)?);
            let before = rewritten(&after, part.splice(content(&after), b""));
            let has_block = !part.extract(content(&after)).is_empty();
            has_block.then_some(Edit::Part { path, part, file: Sides { before, after } })
        }
        Resource::Account(account) if account.kind == AccountKind::Person => {
            let standing = Sides { before: Standing::Absent, after: Standing::Open };
            accounts.user(&account.name).map(|_| Edit::Account { account: account.clone(), standing })
        }
        Resource::Membership { user, group } => Some(Edit::Membership {
            user: user.clone(),
            group: group.clone(),
            is_member: Sides { before: false, after: true },
        }),
        Resource::Service(service) if item.topic.is_some() => {
            let state =
                Sides { before: UnitState::default(), after: UnitState { enabled: true, running: true } };
            Some(Edit::Service { service: service.clone(), state, stale: false })
        }
        Resource::Accounting(row, figures) => Some(Edit::Accounting {
            row: row.clone(),
            figures: Sides { before: None, after: Some(figures.clone()) },
        }),
        _ => None,
    })
}
