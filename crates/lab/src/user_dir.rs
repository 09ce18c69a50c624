//! The folder that the user names. A mark in each file tells the lab's files from the user's.

use std::{
    fs,
    path::{Component, Path, PathBuf},
};

use crate::{
    error::{Context, Error},
    home::Home,
    tool,
};

pub const SSH_CONFIG: &str = "ssh_config";
pub const KNOWN_HOSTS: &str = "known_hosts";
pub const CLUSTER_FILE: &str = "cluster.toml";
const FILES: [&str; 3] = [CLUSTER_FILE, KNOWN_HOSTS, SSH_CONFIG];
const MARK: &str = "# Written by `beowright lab up`, removed by `beowright lab down`. Lab ";

/// One spelling for a folder, whether or not it exists.
pub fn resolve(dir: &Path) -> Result<PathBuf, Error> {
    let absolute = std::path::absolute(dir).map_err(|error| {
        Error::input(format!("cannot find the folder {dir:?}: {error}"), "name another with --dir")
    })?;
    let mut resolved = PathBuf::new();
    for part in absolute.components() {
        match part {
            Component::ParentDir => drop(resolved.pop()),
            _ => resolved.push(part),
        }
        resolved = fs::canonicalize(&resolved).unwrap_or(resolved);
    }
    Ok(resolved)
}

/// Refuses a folder that ssh cannot name, or where the lab would overwrite a file that it did not write.
///
/// `rereads_own_copy` says that the cluster file being read is the one in `dir`, and uses the lab's SSH
/// settings. It is then the lab's even if an edit dropped the mark.
pub fn check_usable(dir: &Path, rereads_own_copy: bool) -> Result<(), Error> {
    let refuse = |cause: String| Err(Error::input(cause, "name another folder with --dir"));
    if dir.to_str().is_none_or(|text| text.contains("${") || text.contains(char::is_control)) {
        return refuse(format!("the path {dir:?} cannot be written in an ssh_config"));
    }
    if let Some(file) = dir.ancestors().find(|path| path.exists()).filter(|path| !path.is_dir()) {
        return refuse(format!("{} is not a folder", file.display()));
    }
    for name in FILES {
        let is_edited_copy = name == CLUSTER_FILE && rereads_own_copy && is_ours(dir, SSH_CONFIG);
        let path = dir.join(name);
        if path.symlink_metadata().is_ok() && !is_ours(dir, name) && !is_edited_copy {
            return refuse(format!("{} was not written by this lab, which would replace it", path.display()));
        }
    }
    Ok(())
}

pub fn write(dir: &Path, name: &str, text: &str) -> Result<(), Error> {
    write_as(dir, name, text, 0o666)
}

/// The umask applies to `mode`.
pub fn write_as(dir: &Path, name: &str, text: &str, mode: u32) -> Result<(), Error> {
    fs::create_dir_all(dir).at("create", dir)?;
    let body: String = text.split_inclusive('\n').filter(|line| !line.starts_with(MARK)).collect();
    tool::replace_file_as(&dir.join(name), format!("{}\n{body}", mark(dir)), mode)
}

/// Removes the lab's files, and the folder if nothing else is in it.
pub fn clear(dir: &Path) -> Result<(), Error> {
    for name in FILES {
        tool::remove(&tool::draft_of(&dir.join(name)))?;
        if is_ours(dir, name) {
            tool::remove(&dir.join(name))?;
        }
    }
    let _ = fs::remove_dir(dir);
    Ok(())
}

pub fn has_lab_files(dir: &Path) -> bool {
    FILES.iter().any(|name| is_ours(dir, name))
}

/// The mark names the lab, so a copy that the user keeps in another folder is the user's.
fn mark(dir: &Path) -> String {
    format!("{MARK}{}.", Home::of(dir).id)
}

fn is_ours(dir: &Path, name: &str) -> bool {
    let (path, mark) = (dir.join(name), mark(dir));
    path.symlink_metadata().is_ok_and(|found| found.is_file())
        && fs::read(path).is_ok_and(|text| String::from_utf8_lossy(&text).lines().any(|line| line == mark))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_users_file_is_neither_replaced_nor_removed() {
        for name in FILES {
            let dir = tempfile::tempdir().unwrap();
            fs::write(dir.path().join(name), "mine").unwrap();
            assert!(check_usable(dir.path(), true).unwrap_err().is_bad_input());
            clear(dir.path()).unwrap();
            assert_eq!(fs::read_to_string(dir.path().join(name)).unwrap(), "mine");
        }
    }

    #[test]
    fn the_labs_file_is_marked_once_and_a_copy_elsewhere_is_the_users() {
        let parent = tempfile::tempdir().unwrap();
        let dir = parent.path().join("lab");
        write(&dir, CLUSTER_FILE, "a = 1\n").unwrap();
        let text = fs::read_to_string(dir.join(CLUSTER_FILE)).unwrap();
        write(&dir, CLUSTER_FILE, &text).unwrap();
        assert_eq!(fs::read_to_string(dir.join(CLUSTER_FILE)).unwrap(), text);
        check_usable(&dir, false).unwrap();

        fs::write(parent.path().join(CLUSTER_FILE), text).unwrap();
        assert!(check_usable(parent.path(), true).is_err());
        clear(&dir).unwrap();
        assert!(!dir.exists());
    }

    #[test]
    fn a_folder_keeps_its_spelling_when_it_is_deleted() {
        let parent = tempfile::tempdir().unwrap();
        fs::create_dir_all(parent.path().join("real/lab")).unwrap();
        std::os::unix::fs::symlink("real", parent.path().join("link")).unwrap();
        let before = resolve(&parent.path().join("real/lab")).unwrap();
        fs::remove_dir(&before).unwrap();
        assert_eq!(resolve(&parent.path().join("link/./lab/../lab/")).unwrap(), before);
    }
}
