//! Reads files and folders, and replaces them atomically.

use std::{
    fs::{self, DirBuilder, File, Metadata, OpenOptions},
    io::{self, Read, Write},
    os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt, chown, fchown, symlink},
    path::{Path, PathBuf},
};

use protocol::{Bytes, FileState, Permissions};

use crate::{
    accounts::Accounts,
    error::{At, Error, Result, if_present},
    process::patiently,
};

const LARGEST_FILE: u64 = 64 << 20;

/// Numeric owner, group and mode.
#[derive(Clone, Copy)]
pub struct Access {
    pub uid: u32,
    pub gid: u32,
    pub mode: u32,
}

pub fn read_bounded(path: &Path) -> io::Result<Bytes> {
    let mut content = Vec::new();
    File::open(path)?.take(LARGEST_FILE + 1).read_to_end(&mut content)?;
    if content.len() as u64 > LARGEST_FILE {
        return Err(io::Error::other("it is larger than 64 MiB"));
    }
    Ok(content.into())
}

pub fn observe(path: &Path, accounts: &Accounts) -> Result<Option<FileState>> {
    let Some(found) = if_present(fs::symlink_metadata(path)).at("look at", path)? else { return Ok(None) };
    if found.is_symlink() {
        let target = fs::read_link(path).at("read", path)?.to_string_lossy().into_owned();
        return Ok(Some(FileState::Link { target }));
    }
    if !found.is_file() {
        return Err(Error::refused(format!("{} is not a plain file", path.display()), "move it away"));
    }
    let content = read_bounded(path).at("read", path)?;
    Ok(Some(FileState::Regular { content, permissions: permissions(&found, accounts) }))
}

pub fn permissions(found: &Metadata, accounts: &Accounts) -> Permissions {
    Permissions {
        owner: accounts.user_name(found.uid()),
        group: accounts.group_name(found.gid()),
        mode: found.mode() & 0o7777,
    }
}

pub fn set(path: &Path, state: Option<&FileState>, accounts: &Accounts) -> Result<()> {
    let Some(state) = state else { return remove(path) };
    make_parents(path, 0o755)?;
    match state {
        FileState::Regular { content, permissions } => {
            replace(path, content, Some(accounts.access(permissions)?))
        }
        FileState::Link { target } => swap_in(path, |draft| symlink(target, draft)),
    }
}

pub fn remove(path: &Path) -> Result<()> {
    if_present(fs::remove_file(path)).map(drop).at("remove", path)
}

pub fn make_parents(path: &Path, mode: u32) -> Result<()> {
    let Some(parent) = path.parent() else { return Ok(()) };
    DirBuilder::new().recursive(true).mode(mode).create(parent).at("create", parent)
}

/// The folders that writing `path` would create, deepest first.
pub fn missing_parents(path: &Path) -> Vec<PathBuf> {
    path.ancestors().skip(1).take_while(|parent| !parent.exists()).map(Path::to_owned).collect()
}

/// Without `access`, only we can read the file.
pub fn replace(path: &Path, content: &[u8], access: Option<Access>) -> Result<()> {
    swap_in(path, |draft| {
        let mut file = OpenOptions::new().write(true).create_new(true).mode(0o600).open(draft)?;
        file.write_all(content)?;
        if let Some(access) = access {
            fchown(&file, Some(access.uid), Some(access.gid))?;
            file.set_permissions(fs::Permissions::from_mode(access.mode))?;
        }
        file.sync_all()
    })
}

/// Writes one of our own records, for root alone, unless it is there already.
pub fn keep_record(path: &Path, content: &[u8]) -> Result<()> {
    if fs::read(path).is_ok_and(|found| found == content) {
        return Ok(());
    }
    make_parents(path, 0o700)?;
    replace(path, content, None)
}

/// The draft has a fixed name, so the next run clears away what a killed one left.
pub fn draft_of(path: &Path) -> PathBuf {
    path.with_file_name(format!(".{}.beowright~", path.file_name().unwrap_or_default().to_string_lossy()))
}

fn swap_in(path: &Path, write_draft: impl FnOnce(&Path) -> io::Result<()>) -> Result<()> {
    let draft = draft_of(path);
    remove(&draft)?;
    let swapped = write_draft(&draft).and_then(|()| fs::rename(&draft, path));
    if swapped.is_err() {
        let _ = fs::remove_file(&draft);
    }
    swapped.at("write", path)?;
    sync_parent(path)
}

pub fn sync_parent(path: &Path) -> Result<()> {
    let Some(parent) = path.parent() else { return Ok(()) };
    File::open(parent).and_then(|folder| folder.sync_all()).at("write", parent)
}

pub struct Folder {
    pub permissions: Permissions,
    /// It holds something, or is open to all like `/tmp`.
    pub in_use: bool,
}

pub fn observe_folder(path: &Path, accounts: &Accounts) -> Result<Option<Folder>> {
    let owned = path.to_owned();
    let is_content = |entry: fs::DirEntry| entry.file_name() != "lost+found";
    let look = move || Ok((fs::metadata(&owned)?, fs::read_dir(&owned)?.flatten().any(is_content)));
    let found = if_present(patiently(look)).at("look into", path)?;
    Ok(found.map(|(found, holds_files)| Folder {
        permissions: permissions(&found, accounts),
        in_use: holds_files || found.mode() & 0o1000 != 0,
    }))
}

/// Removes a folder only if it is empty.
pub fn set_folder(path: &Path, permissions: Option<&Permissions>, accounts: &Accounts) -> Result<()> {
    let Some(permissions) = permissions else {
        return if_present(fs::remove_dir(path)).map(drop).at("remove", path);
    };
    let access = accounts.access(permissions)?;
    fs::create_dir_all(path).at("create", path)?;
    chown(path, Some(access.uid), Some(access.gid)).at("change the owner of", path)?;
    fs::set_permissions(path, fs::Permissions::from_mode(access.mode)).at("change the mode of", path)
}
