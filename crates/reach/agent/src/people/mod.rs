//! Follows groups between two applies: a timer makes newcomers' homes, and gives and takes Slurm accounts.

pub mod associations;
mod census;
pub mod homes;

use protocol::{
    people::{GroupAccount, PeopleSettings},
    stored,
};

use self::associations::{Account, Moves, Record};
pub use self::census::Census;
use crate::{
    error::{At, Error, Result},
    files, ldap,
};

/// One run of the timer. `log` gets what was done, and what has to wait.
///
/// A directory or a database that is down is no failure of this unit: `check` names those themselves.
pub fn follow(log: &dyn Fn(&str)) -> Result<()> {
    let _lock = Record::lock()?;
    let path = PeopleSettings::PATH;
    let json = files::read_bounded(path.as_ref()).at("read", path)?;
    let settings: PeopleSettings =
        stored::decode(PeopleSettings::VERSION, &json).map_err(|why| Error::Record(path.into(), why))?;
    let server = ldap::server_of_sssd().filter(|_| settings.asks_ldap);
    if settings.asks_ldap && server.is_none() {
        return Err(Error::refused(
            "SSSD's settings are not those of the cluster file",
            "run `beowright apply`",
        ));
    }
    let mut record = Record::load()?;
    let homes = settings.homes.clone().unwrap_or_default();
    let groups = homes.groups.iter().chain(settings.accounts.iter().map(|account| &account.group));
    let recorded = settings.accounts.iter().flat_map(|wanted| record.names(&wanted.account));
    let users: Vec<_> = recorded.chain(homes.users.iter().cloned()).collect();
    let census = Census::take(server.as_ref(), &groups.cloned().collect::<Vec<_>>(), &users)?;
    if let Err(fault) = &census.listing {
        log(&format!("{fault}; nobody is removed"));
    }

    let homes_made = homes::missing(&homes, &census).and_then(|missing| {
        missing.iter().for_each(|person| log(&format!("making the home of {}", person.name)));
        homes::make(&missing)
    });
    for wanted in &settings.accounts {
        match follow_account(wanted, &mut record, &census, log) {
            Err(error @ Error::Command { .. }) => log(&error.to_string()),
            other => other?,
        }
    }
    homes_made
}

fn follow_account(
    wanted: &GroupAccount,
    record: &mut Record,
    census: &Census,
    log: &dyn Fn(&str),
) -> Result<()> {
    // Only an apply starts to follow a group, so that its journal knows.
    if record.accounts.get(&wanted.account).is_none_or(|followed| followed.group != wanted.group) {
        return Ok(());
    }
    let account = Account { cluster: &wanted.cluster, name: &wanted.account };
    let found = census.membership(&wanted.group, &record.names(&wanted.account));
    let moves = Moves::between(wanted, record, &account.users()?, &found);
    moves.joining.iter().for_each(|(name, _)| log(&format!("{name} joins the account {}", wanted.account)));
    moves.leaving.iter().for_each(|name| log(&format!("{name} leaves the account {}", wanted.account)));
    let waiting = account.carry_out(record, &wanted.group, &moves)?;
    waiting.iter().filter(|_| moves != Moves::default()).for_each(|line| log(line));
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_settings_of_version_1_open() {
        let settings: PeopleSettings =
            stored::decode(1, include_bytes!("../../tests/formats/people-1.json")).unwrap();
        assert!(settings.homes.unwrap().makes("/home/erin") && settings.accounts[0].barred == ["twin"]);
    }
}
