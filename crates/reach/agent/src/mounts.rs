//! What is mounted, with which limits, and what a mount would hide.

use std::{collections::BTreeMap, fs};

use nix::mount::{MsFlags, mount};
use protocol::{FoundFolder, Mount, MountLimits, evidence::MountPoint};

use crate::{
    accounts::Accounts,
    error::{At, Result},
    facts::text,
    files,
    process::patiently,
    step::{Edit, Sides},
};

const ENTRIES_NAMED: usize = 3;

pub fn parse(table: &str) -> Vec<Mount> {
    parse_with_options(table).into_iter().map(|point| point.mount).collect()
}

pub fn parse_with_options(table: &str) -> Vec<MountPoint> {
    let mount = |line: &str| {
        let mut words = line.split(' ').map(|word| word.replace("\\040", " "));
        let mount = Mount { source: words.next()?, path: words.next()?, kind: words.next()? };
        Some(MountPoint { mount, options: words.next()?.split(',').map(str::to_owned).collect() })
    };
    table.lines().filter_map(mount).collect()
}

/// `None` where nothing is mounted there, or only a trigger.
fn options_at(path: &str) -> Option<Vec<String>> {
    let mut points = parse_with_options(&text("/proc/thread-self/mounts")).into_iter();
    let top = points.rfind(|point| point.mount.path == path)?;
    (!top.mount.is_trigger()).then_some(top.options)
}

pub fn edit_limits(path: &str, wanted: MountLimits) -> Option<Edit> {
    let options = options_at(path)?;
    let has = |word: &str| options.iter().any(|option| option == word);
    let limits = Sides::if_different(MountLimits { nosuid: has("nosuid"), nodev: has("nodev") }, wanted)?;
    Some(Edit::MountLimits { path: path.to_owned(), limits })
}

/// A remount with `MS_BIND` changes the mount point alone, so the file system and its open files notice nothing.
/// It clears each flag that it is not given, but for those about access times.
pub fn set_limits(path: &str, limits: MountLimits) -> Result<()> {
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

/// A remote folder is not looked into, since its server may be down.
pub fn local_folders(paths: &[String], mounts: &[Mount]) -> BTreeMap<String, FoundFolder> {
    let is_remote = |path: &&String| {
        mounts.iter().any(|mount| mount.path == **path && (mount.is_remote() || mount.is_trigger()))
    };
    let look = |path: &String| {
        let owned = path.clone();
        let (found, mut entries) = patiently(move || {
            let names =
                fs::read_dir(&owned)?.flatten().map(|entry| entry.file_name().to_string_lossy().into_owned());
            Ok((fs::metadata(&owned)?, names.take(ENTRIES_NAMED).collect::<Vec<_>>()))
        })
        .ok()?;
        entries.sort();
        Some((
            path.clone(),
            FoundFolder { permissions: files::permissions(&found, &Accounts::local().ok()?), entries },
        ))
    };
    paths.iter().filter(|path| !is_remote(path)).filter_map(look).collect()
}

#[cfg(test)]
mod tests {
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
            let Some(Edit::MountLimits { limits, .. }) = edit_limits(path, MountLimits::CLOSED) else {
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

    #[test]
    fn a_space_in_a_path_is_read_back() {
        let mounts = parse("/dev/a / ext4 rw 0 0\nh:/d /mnt/my\\040data nfs4 rw 0 0\nshort\n");
        let remote: Vec<_> =
            mounts.iter().filter(|mount| mount.is_remote()).map(|mount| &mount.path).collect();
        assert_eq!((mounts.len(), remote), (2, vec![&"/mnt/my data".to_owned()]));
    }
}
