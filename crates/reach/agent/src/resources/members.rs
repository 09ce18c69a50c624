//! A Slurm account that follows a Unix group. Between applies, the timer of `people` does the same.

use protocol::{Action, Effect, ResourceId, RowId, ldap::Server, people::GroupAccount};
use serde::{Deserialize, Serialize};

use super::{
    Context, Kind, Sides, Step, Turn,
    words::{presence, swap},
};
use crate::{
    error::{Error, Result},
    people::associations::{Account, Moves, Record},
};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct MembersEdit {
    cluster: String,
    account: String,
    group: Sides<Option<String>>,
    moves: Moves,
}

fn followed_group(record: &Record, account: &str) -> Option<String> {
    record.accounts.get(account).map(|followed| followed.group.clone())
}

impl Kind for MembersEdit {
    type Wanted<'a> = (&'a GroupAccount, Option<&'a Server>);

    fn towards((wanted, server): Self::Wanted<'_>, node: &Context) -> Result<Option<Self>> {
        let GroupAccount { cluster, account, group, .. } = wanted.clone();
        let record = Record::load()?;
        let recorded = record.names(&account);
        let found =
            node.census(server, std::slice::from_ref(&group), &recorded)?.membership(&group, &recorded);
        // In a plan, the database may be still to come.
        let associated = Account { cluster: &cluster, name: &account }.users().unwrap_or_default();
        let moves = Moves::between(wanted, &record, &associated, &found);
        let group = Sides { before: followed_group(&record, &account), after: Some(group) };
        let differs = group.before != group.after || !moves.joining.is_empty() || !moves.leaving.is_empty();
        Ok(differs.then_some(Self { cluster, account, group, moves }))
    }

    /// Who is in a group is the directory's business, so only the choice of the group goes back.
    fn back(&self, _: &Step, node: &mut Context) -> Result<Option<Self>> {
        let record = Record::load()?;
        let mut moves = Moves::default();
        if let (None, Some(followed)) = (&self.group.before, record.accounts.get(&self.account)) {
            let ours = followed.members.iter().filter(|(_, member)| !member.was_there || member.is_leaving);
            let association = |user: &String| {
                ResourceId::Accounting(RowId::Association(user.clone(), self.account.clone()))
            };
            moves.leaving =
                ours.map(|(name, _)| name.clone()).filter(|name| !node.keeps(&association(name))).collect();
        }
        let group = Sides::if_different(followed_group(&record, &self.account), self.group.before.clone());
        Ok(group.map(|group| Self { group, moves, ..self.clone() }))
    }

    fn describe(&self) -> (Action, String) {
        let Sides { before, after } = &self.group;
        let follows = |group: &Option<String>| {
            group.as_ref().filter(|group| !group.is_empty()).map(|group| format!("follows the group {group}"))
        };
        let leaving = self.moves.leaving.iter().map(|name| format!("-{name}\n"));
        let users: String =
            leaving.chain(self.moves.joining.iter().map(|(name, _)| format!("+{name}\n"))).collect();
        (presence(before.is_some(), after.is_some()), swap(follows(before), follows(after)) + &users)
    }

    /// No job ends: whoever leaves only cannot submit.
    fn effects(&self) -> Vec<Effect> {
        Vec::new()
    }

    fn make(&self, node: &mut Context) -> Result<()> {
        let _lock = Record::lock()?;
        let (mut record, account) =
            (Record::load()?, Account { cluster: &self.cluster, name: &self.account });
        // Without a group, the timer leaves the account alone.
        let waiting =
            account.carry_out(&mut record, self.group.after.as_deref().unwrap_or_default(), &self.moves);
        node.database = Default::default();
        match (&self.group.after, waiting?) {
            (Some(_), waiting) => node.kept.extend(waiting),
            (None, waiting) if waiting.is_empty() => account.forget(&mut record)?,
            (None, waiting) => return Err(Error::InUse(format!("{}; apply again then", waiting.join("; ")))),
        }
        Ok(())
    }

    fn presumed((wanted, _): Self::Wanted<'_>, _: &Context) -> Result<Option<Self>> {
        let GroupAccount { cluster, account, group, .. } = wanted.clone();
        let group = Sides { before: None, after: Some(group) };
        Ok(Some(Self { cluster, account, group, moves: Moves::default() }))
    }

    fn turn(&self) -> Turn {
        Turn::DependentRows
    }
}
