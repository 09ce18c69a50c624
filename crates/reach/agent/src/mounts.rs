//! What is mounted, with which options, and what a mount would hide.

use std::{collections::BTreeMap, fs};

use protocol::{FoundFolder, Mount, evidence::MountPoint};

use crate::{accounts::Accounts, process::patiently};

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
            FoundFolder { permissions: Accounts::local().ok()?.permissions(&found), entries },
        ))
    };
    paths.iter().filter(|path| !is_remote(path)).filter_map(look).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_space_in_a_path_is_read_back() {
        let mounts = parse("/dev/a / ext4 rw 0 0\nh:/d /mnt/my\\040data nfs4 rw 0 0\nshort\n");
        let remote: Vec<_> =
            mounts.iter().filter(|mount| mount.is_remote()).map(|mount| &mount.path).collect();
        assert_eq!((mounts.len(), remote), (2, vec![&"/mnt/my data".to_owned()]));
    }
}
