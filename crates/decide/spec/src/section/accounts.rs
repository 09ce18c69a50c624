//! Slurm's accounts: those of `[slurm.accounts]`, and those that users name.

use std::collections::{HashMap, HashSet};

use super::{notes::Notes, policy};
use crate::{
    Accounting, SlurmAccount, User,
    fault::{Fault, Faults, gather},
    field::{Table, Text},
    layout::SHARES,
    values::{Word, login_name},
};

const NAME: Word = Word { what: "an account's name", punctuation: "-_.", max_length: 63 };

/// In lower case, as Slurm keeps it.
pub fn name(text: &Text) -> Result<String, Fault> {
    let name = NAME.check(text)?.to_ascii_lowercase();
    if name == "root" {
        let message = "Slurm reserves the account `root` as the parent of all others";
        return Err(Fault::new(&text.span, message, "choose another name, such as that of a team"));
    }
    Ok(name)
}

pub fn declared(slurm: &Table, has_database: bool) -> Result<Vec<SlurmAccount>, Faults> {
    let mut seen = HashMap::new();
    gather(slurm.fields_of("accounts")?.iter().map(|field| {
        let name = name(&field.key)?;
        if let Some(first) = seen.insert(name.clone(), field.key.span.clone()) {
            let message = format!("the account `{name}` is given twice");
            return Err(Fault::new(&field.key.span, message, "keep one; Slurm ignores case").against(&first));
        }
        let shares = field.table()?.optional("shares", |field| field.number(&SHARES))?;
        let budget = policy::budget(&field.table()?, has_database)?;
        let group = field.table()?.optional("group", |field| login_name(&field.text()?, "a group's name"))?;
        Ok(SlurmAccount { name, shares: shares.unwrap_or(1), budget, group })
    }))
}

pub fn with_those_of_users(mut accounts: Vec<SlurmAccount>, users: &mut [User]) -> Accounting {
    // The general account would be a way around the budget of their group's.
    for user in users.iter_mut().filter(|user| user.accounts.is_empty()) {
        let own = accounts
            .iter()
            .filter(|account| account.group.as_ref().is_some_and(|group| user.groups.contains(group)));
        user.accounts = own.map(|account| account.name.clone()).collect();
    }
    let mut known: HashSet<_> = accounts.iter().map(|account| account.name.clone()).collect();
    let named = users.iter().flat_map(User::slurm_accounts).map(str::to_owned);
    accounts.extend(named.filter(|name| known.insert(name.clone())).map(|name| SlurmAccount {
        name,
        shares: 1,
        budget: None,
        group: None,
    }));
    Accounting { accounts }
}

/// For a file without accounting.
pub fn set_aside(declared: &[SlurmAccount], users: &mut [User], notes: &mut Notes) {
    let named = users.iter_mut().flat_map(|user| std::mem::take(&mut user.accounts)).count();
    let idle = [(named > 0, "`account` in [users.NAME]"), (!declared.is_empty(), "[slurm.accounts]")];
    let idle: Vec<_> = idle.into_iter().filter(|(given, _)| *given).map(|(_, key)| key.to_owned()).collect();
    notes.no_effect("[slurm] has no `accounting = true`, so there are no accounts", &idle);
}
