//! The `nosuid` and `nodev` of a live mount.

use nix::mount::{MsFlags, mount};
use protocol::{Action, Effect, MountLimits};
use serde::{Deserialize, Serialize};

use super::{Context, Kind, Sides, Step, WhenUnwanted, words::swap};
use crate::{
    error::{At, Result},
    files::text,
    mounts::parse_with_options,
    process::patiently,
};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct MountLimitsEdit {
    path: String,
    limits: Sides<MountLimits>,
}

impl Kind for MountLimitsEdit {
    type Wanted<'a> = (&'a str, MountLimits);

    fn towards((path, limits): Self::Wanted<'_>, _: &Context) -> Result<Option<Self>> {
        Ok(edit_limits(path, limits))
    }

    fn back(&self, _: &Step, _: &mut Context) -> Result<Option<Self>> {
        Ok(edit_limits(&self.path, self.limits.before))
    }

    fn describe(&self) -> (Action, String) {
        (Action::Update, swap(Some(self.limits.before.to_string()), Some(self.limits.after.to_string())))
    }

    fn effects(&self) -> Vec<Effect> {
        Vec::new()
    }

    fn make(&self, _: &mut Context) -> Result<()> {
        set_limits(&self.path, self.limits.after)
    }

    fn when_unwanted(&self) -> WhenUnwanted {
        WhenUnwanted::Stays
    }
}

/// `None` where nothing is mounted there, or only a trigger.
fn options_at(path: &str) -> Option<Vec<String>> {
    let mut points = parse_with_options(&text("/proc/thread-self/mounts")).into_iter();
    let top = points.rfind(|point| point.mount.path == path)?;
    (!top.mount.is_trigger()).then_some(top.options)
}

fn edit_limits(path: &str, wanted: MountLimits) -> Option<MountLimitsEdit> {
    let options = options_at(path)?;
    let has = |word: &str| options.iter().any(|option| option == word);
    let limits = Sides::if_different(MountLimits { nosuid: has("nosuid"), nodev: has("nodev") }, wanted)?;
    Some(MountLimitsEdit { path: path.to_owned(), limits })
}

/// A remount with `MS_BIND` changes the mount point alone, so the file system and its open files notice nothing.
/// It clears each flag that it is not given, but for those about access times.
fn set_limits(path: &str, limits: MountLimits) -> Result<()> {
    const NOSYMFOLLOW: MsFlags = MsFlags::from_bits_retain(256);
    let options = options_at(path).unwrap_or_default();
    let has = |word: &str| options.iter().any(|option| option == word);
    let mut flags = MsFlags::MS_REMOUNT | MsFlags::MS_BIND;
    flags.set(MsFlags::MS_NOSUID, limits.nosuid);
    flags.set(MsFlags::MS_NODEV, limits.nodev);
    flags.set(MsFlags::MS_RDONLY, has("ro"));
    flags.set(MsFlags::MS_NOEXEC, has("noexec"));
    flags.set(NOSYMFOLLOW, has("nosymfollow"));
    let point = path.to_owned();
    patiently(move || Ok(mount(None::<&str>, point.as_str(), None::<&str>, flags, None::<&str>)?))
        .at("change the options of", path)
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    #[ignore = "needs root: scripts/test --slow runs it"]
    fn limits_change_beneath_an_open_file_and_other_options_stay() {
        use std::io::Write;
        let folder = tempfile::tempdir().unwrap();
        let (path, none) = (folder.path().to_str().unwrap(), None::<&str>);
        let in_own_namespace = || {
            nix::sched::unshare(nix::sched::CloneFlags::CLONE_NEWNS).unwrap();
            mount(none, "/", none, MsFlags::MS_REC | MsFlags::MS_PRIVATE, none).unwrap();
            assert_eq!(edit_limits(path, MountLimits::CLOSED), None);
            mount(Some("share"), path, Some("tmpfs"), MsFlags::MS_NOEXEC | MsFlags::MS_NOATIME, none)
                .unwrap();
            let (before, mut open) = (options_at(path), fs::File::create(format!("{path}/log")).unwrap());
            let Some(MountLimitsEdit { limits, .. }) = edit_limits(path, MountLimits::CLOSED) else {
                panic!()
            };
            set_limits(path, limits.after).unwrap();
            assert_eq!(options_at(path).unwrap()[..5], ["rw", "nosuid", "nodev", "noexec", "noatime"]);
            assert_eq!(edit_limits(path, MountLimits::CLOSED), None);
            open.write_all(b"goes on").unwrap();
            assert_eq!(text(format!("{path}/log")), "goes on");
            set_limits(path, limits.before).unwrap();
            assert_eq!(options_at(path), before);
        };
        std::thread::scope(|scope| scope.spawn(in_own_namespace).join().unwrap());
    }
}
