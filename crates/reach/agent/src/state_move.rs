//! Copies a daemon's state to another folder while the daemon is stopped.
//!
//! The old folder is never changed, and the witness arrives last. So wherever this is cut off, the folder that the
//! daemon's settings name holds its whole state, and the next try copies again only if that is needed.

use std::{fs, os::unix::fs::MetadataExt, time::SystemTime};

use protocol::{StateMove, UserEntry, wire::Exec};

use crate::{
    accounts::Accounts,
    error::{Error, Result},
    machine::Machine,
    process::{execute, run},
    systemd,
};

/// Of a queue with very many scripts, to a file server.
const COPY_SECONDS: u64 = 3600;

/// The due work that says that we have stopped this unit for a moment. Until then it counts as running, so that
/// the journal knows how it was, and the next step on it starts it.
pub fn pause(unit: &str) -> String {
    format!("paused {unit}")
}

pub fn make(machine: &mut Machine, moved: &StateMove) -> Result<()> {
    let (unit, accounts) =
        (moved.unit.as_str(), Accounts::with_directory(std::slice::from_ref(&moved.owner))?);
    let owner = accounts
        .user(&moved.owner)
        .ok_or_else(|| Error::refused(format!("there is no user {}", moved.owner), "apply again"))?;
    let saved_at = last_saved(moved);
    if systemd::observe(&[unit])?.values().any(|state| state.running) {
        machine.set_due(&pause(unit), true)?;
    }
    // Also where it does not run: it may be waiting for its next start.
    if systemd::exists(unit)? {
        run(&["systemctl", "stop", unit])?;
    }
    let copied = copy(moved, owner, last_saved(moved) != saved_at);
    if copied.is_err() && machine.is_due(&pause(unit)) && run(&["systemctl", "start", unit]).is_ok() {
        machine.set_due(&pause(unit), false)?;
    }
    copied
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
