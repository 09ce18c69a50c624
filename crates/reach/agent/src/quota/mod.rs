//! User quotas on a file system of a share's server, through the quota tools.
//!
//! ext4 has no default limit. So the share's limit is kept as that of a uid which nobody has, and `keeper` copies it
//! to each user who appears. A user with any other limit was given that by hand, and keeps it.

mod keeper;
mod table;

use std::{fs, os::unix::fs::MetadataExt, path::Path};

use protocol::{evidence::MountPoint, wire::Exec};
use serde::{Deserialize, Serialize};

pub use self::{
    keeper::keep,
    table::{Table, lock},
};
use crate::{
    error::{At, Error, Result},
    files,
    mounts::parse_with_options,
    process::{execute, run, run_for},
};

const QUOTAON: &str = "/usr/sbin/quotaon";
const FILE: &str = "aquota.user";
const COUNT_SECONDS: u64 = 100 * 60;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Mode {
    Off,
    /// The file system itself counts what each user stores, and holds nobody to a limit.
    Counting,
    Enforced,
}

fn mount_point(path: &str) -> Option<MountPoint> {
    parse_with_options(&files::text("/proc/mounts")).into_iter().rfind(|point| point.mount.path == path)
}

fn has_option(point: &MountPoint, names: &[&str]) -> bool {
    point.options.iter().any(|option| names.contains(&option.split('=').next().unwrap_or_default()))
}

/// It is off too where the tools or the mount are yet to come.
pub fn mode(path: &str) -> Result<Mode> {
    if !Path::new(QUOTAON).exists() || mount_point(path).is_none() {
        return Ok(Mode::Off);
    }
    // Its exit status counts the quotas that are on.
    let output = execute(&Exec::new([QUOTAON, "--print-state", "--verbose", "--user", path], 60), None)?;
    match output.stdout.trim_end().rsplit_once(" is ").map(|(_, state)| state) {
        Some("on (accounting)") => Ok(Mode::Counting),
        Some("on (enforced)" | "on") => Ok(Mode::Enforced),
        _ if output.code.is_some() => Ok(Mode::Off),
        _ => Err(Error::Command { command: "quotaon".to_owned(), complaint: output.complaint() }),
    }
}

/// Refuses where quotas that are off could not be turned on.
pub fn check_support(path: &str) -> Result<()> {
    if let Some(point) = mount_point(path).filter(|point| point.mount.kind == "xfs") {
        let cause = format!("{path} is XFS, which can start quotas only as it is mounted");
        let next = "add `uquota` to its mount options and reboot the server, or remove `quota`";
        return has_option(&point, &["usrquota", "uqnoenforce"])
            .then_some(())
            .ok_or_else(|| Error::refused(cause, next));
    }
    let has_format =
        Path::new("/sys/module/quota_v2").exists() || run(&["modprobe", "--dry-run", "quota_v2"]).is_ok();
    has_format.then_some(()).ok_or_else(|| {
        let next = "install the kernel's extra modules, or another kernel; or remove `quota`";
        Error::refused(format!("its kernel lacks the module quota_v2, which the quota of {path} needs"), next)
    })
}

/// Nothing is unmounted for it. `counts` reads the whole file system first, as is needed after a time without quotas.
pub fn enforce(path: &str, counts: bool) -> Result<()> {
    let point = mount_point(path).ok_or_else(|| {
        Error::refused(
            format!("nothing is mounted at {path}, so it can have no quota"),
            "mount the share's file system",
        )
    })?;
    match mode(path)? {
        Mode::Enforced => return Ok(()),
        Mode::Counting => {}
        Mode::Off => {
            check_support(path)?;
            if !has_option(&point, &["usrjquota", "usrquota", "quota"]) {
                remount(path, &format!("usrjquota={FILE},jqfmt=vfsv1"))?;
            }
            let is_new = !has_own_file(path)?;
            if counts || is_new {
                // It does not see what is still waiting in memory to be written.
                run_for(&["sync", "--file-system", path], COUNT_SECONDS)?;
                let argv = ["quotacheck", "--user", "--no-remount", "--format=vfsv1"].into_iter();
                run_for(
                    &Vec::from_iter(argv.chain(is_new.then_some("--create-files")).chain([path])),
                    COUNT_SECONDS,
                )?;
            }
        }
    }
    run(&[QUOTAON, "--user", path]).map(drop)
}

/// Users may write in a share's top folder. What one of them has left under that name is moved aside.
fn has_own_file(path: &str) -> Result<bool> {
    let file = Path::new(path).join(FILE);
    let Ok(found) = fs::symlink_metadata(&file) else { return Ok(false) };
    let is_own = found.is_file() && found.uid() == 0 && found.nlink() == 1;
    if !is_own {
        fs::rename(&file, file.with_extension(format!("user.{}", found.ino()))).at("move", &file)?;
    }
    Ok(is_own)
}

/// The file of quotas goes too, unless it `holds_limits`.
pub fn stop_enforcing(path: &str, holds_limits: bool) -> Result<()> {
    if mode(path)? == Mode::Enforced {
        run(&["quotaoff", "--user", path])?;
    }
    if holds_limits || !mount_point(path).is_some_and(|point| has_option(&point, &["usrjquota"])) {
        return Ok(());
    }
    files::remove(&Path::new(path).join(FILE))?;
    remount(path, "usrjquota=")
}

/// On top of the options that it has now, whatever `/etc/fstab` says.
fn remount(path: &str, options: &str) -> Result<()> {
    run(&["mount", "--options-source=mtab", "--options", &format!("remount,{options}"), path]).map(drop)
}
