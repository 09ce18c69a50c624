//! Copies a daemon's state to another folder while the daemon is stopped.
//!
//! The old folder is never changed, and the witness arrives last. So wherever this is cut off, the folder that the
//! daemon's settings name holds its whole state, and the next try copies again only if that is needed.

use std::{fs, os::unix::fs::MetadataExt, time::SystemTime};

use protocol::{Action, Effect, StateMove, UserEntry, wire::Exec};

use super::{Context, Kind, Step, Turn, WhenUnwanted, service::pause, words::swap};
use crate::{
    accounts::Accounts,
    error::{Error, Result},
    process::{execute, run},
    systemd,
};

/// Of a queue with very many scripts, to a file server.
const COPY_SECONDS: u64 = 3600;

impl Kind for StateMove {
    type Wanted<'a> = &'a Self;

    /// It is wanted only while the daemon's settings name the old folder.
    fn towards(wanted: &Self, _: &Context) -> Result<Option<Self>> {
        Ok(Some(wanted.clone()))
    }

    fn back(&self, _: &Step, _: &mut Context) -> Result<Option<Self>> {
        Ok(Some(self.reversed()))
    }

    fn describe(&self) -> (Action, String) {
        (Action::Update, swap(Some(self.from.clone()), Some(self.to.clone())))
    }

    fn effects(&self) -> Vec<Effect> {
        vec![Effect::MovesState(self.unit.clone())]
    }

    fn make(&self, node: &mut Context) -> Result<()> {
        let (unit, accounts) =
            (self.unit.as_str(), Accounts::with_directory(std::slice::from_ref(&self.owner))?);
        let owner = accounts
            .user(&self.owner)
            .ok_or_else(|| Error::refused(format!("there is no user {}", self.owner), "apply again"))?;
        let saved_at = last_saved(self);
        if systemd::observe(&[unit])?.values().any(|state| state.running) {
            node.pending.add(&pause(unit))?;
        }
        // Also where it does not run: it may be waiting for its next start.
        if systemd::exists(unit)? {
            run(&["systemctl", "stop", unit])?;
        }
        let copied = copy(self, owner, last_saved(self) != saved_at);
        if copied.is_err() && node.pending.has(&pause(unit)) && run(&["systemctl", "start", unit]).is_ok() {
            node.pending.clear(&pause(unit))?;
        }
        copied
    }

    fn when_unwanted(&self) -> WhenUnwanted {
        WhenUnwanted::Stays
    }

    fn turn(&self) -> Turn {
        Turn::State
    }

    fn goes_back_for_reader(&self) -> bool {
        true
    }
}

fn last_saved(moved: &StateMove) -> Option<SystemTime> {
    fs::metadata(format!("{}/{}", moved.from, moved.witness)).and_then(|found| found.modified()).ok()
}

/// As the owner, since root is nobody on a share, and must follow no link that a user has laid in `/tmp`.
fn copy(moved: &StateMove, owner: &UserEntry, has_just_saved: bool) -> Result<()> {
    let StateMove { from, to, witness, names, .. } = moved;
    let as_owner = |argv: &[&str]| {
        let output = execute(&Exec::new(argv, COPY_SECONDS), (owner.uid != own_uid()).then_some(owner))?;
        let cause = format!("cannot copy the state from {from} to {to}: {}", output.complaint());
        let next =
            format!("see that {} can write there and has room; nothing was taken from {from}", owner.name);
        if output.succeeded() { Ok(()) } else { Err(Error::refused(cause, next)) }
    };
    // Where root may not look, no stranger can have written either.
    let is_theirs = |name: &str| match fs::symlink_metadata(format!("{from}/{name}")) {
        Ok(found) => found.uid() == owner.uid,
        Err(_) => as_owner(&["test", "-e", &format!("{from}/{name}")]).is_ok(),
    };
    let [old, new] = [from, to].map(|folder| format!("{folder}/{witness}"));
    if !is_theirs(witness) || !has_just_saved && as_owner(&["test", &old, "-nt", &new]).is_err() {
        return Ok(());
    }
    as_owner(&["mkdir", "-p", "--", to])?;
    as_owner(&["rm", "-f", "--", &new])?;
    for name in names.iter().filter(|name| is_theirs(name)) {
        let target = format!("{to}/{name}");
        as_owner(&["rm", "-rf", "--", &target])?;
        as_owner(&["cp", "-aT", "--", &format!("{from}/{name}"), &target])?;
    }
    let draft = format!("{new}.beowright~");
    as_owner(&["cp", "-aT", "--remove-destination", "--", &old, &draft])?;
    as_owner(&["sync", "--file-system", "--", &draft])?;
    as_owner(&["mv", "-T", "--", &draft, &new])?;
    as_owner(&["sync", "--", to])
}

fn own_uid() -> u32 {
    nix::unistd::geteuid().as_raw()
}

#[cfg(test)]
mod tests {
    use std::{path::Path, time::Duration};

    use super::*;

    fn write(path: &Path, text: &str, second: u64) {
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
        let time = SystemTime::UNIX_EPOCH + Duration::from_secs(second);
        fs::File::open(path).unwrap().set_modified(time).unwrap();
    }

    #[test]
    fn the_folder_that_was_used_last_wins_in_both_directions() {
        let top = tempfile::tempdir().unwrap();
        let at = |name: &str| top.path().join(name);
        let read = |name: &str| fs::read_to_string(at(name)).unwrap_or_default();
        let owner = UserEntry { name: "me".into(), uid: own_uid(), gid: 0, home: "/".into(), local: true };
        let [from, to] = ["old", "new"].map(|name| at(name).display().to_string());
        let names = vec!["hash.1".into(), "absent".into()];
        let moved =
            StateMove { unit: "d".into(), owner: "me".into(), from, to, witness: "jobs".into(), names };
        write(&at("old/jobs"), "one job", 100);
        write(&at("old/hash.1/job.1/script"), "first", 100);
        write(&at("old/thesis"), "not the daemon's", 100);
        // What a try that was cut off has left.
        write(&at("new/hash.1/job.0/script"), "ended since", 50);
        write(&at("new/jobs.beowright~"), "half", 50);
        copy(&moved, &owner, false).unwrap();
        let now =
            || ["new/jobs", "new/hash.1/job.1/script", "new/hash.1/job.0/script", "new/thesis"].map(read);
        assert_eq!(now(), ["one job", "first", "", ""]);

        write(&at("new/jobs"), "two jobs", 200);
        copy(&moved, &owner, false).unwrap();
        assert_eq!([read("old/jobs"), read("new/jobs")], ["one job", "two jobs"]);
        copy(&moved.reversed(), &owner, false).unwrap();
        assert_eq!(read("old/jobs"), "two jobs");

        // The clock was set back, and the daemon has just written to the old folder.
        write(&at("old/jobs"), "three jobs", 10);
        copy(&moved, &owner, true).unwrap();
        assert_eq!(read("new/jobs"), "three jobs");
    }
}
