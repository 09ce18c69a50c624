//! The earlier content of large files, which is too large for the journal.

use std::{
    collections::HashSet,
    fs::{self, File, OpenOptions},
    io,
    os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt, fchown},
    path::{Path, PathBuf},
};

use protocol::content::Blob;

use super::need_room;
use crate::{
    error::Result,
    files::{self, Access},
};

/// Beyond this the oldest goes, and an undo that far back leaves its file as it is.
const MOST_BYTES: u64 = 4 << 30;

/// The node's folder of content.
pub struct Store(pub PathBuf);

impl Store {
    fn kept(&self, blob: &Blob) -> PathBuf {
        self.0.join("kept").join(&blob.sha256)
    }

    /// Where content lies that has arrived or was kept.
    pub fn find(&self, blob: &Blob) -> Option<PathBuf> {
        [self.0.join("incoming").join(&blob.sha256), self.kept(blob)].into_iter().find(|path| path.is_file())
    }

    /// For a file that is about to be replaced or removed, so a second name for it is as good as a copy.
    pub fn keep(&self, path: &Path, blob: &Blob) -> Result<()> {
        let kept = self.kept(blob);
        files::make_parents(&kept, 0o700)?;
        files::remove(&kept)?;
        if path.metadata().is_ok_and(|found| found.nlink() == 1) && fs::hard_link(path, &kept).is_ok() {
            return files::sync_parent(&kept);
        }
        copy(path, &kept, blob, None)
    }

    /// `needed` is what claims and the present run rest on.
    pub fn trim(&self, needed: &HashSet<&str>) -> Result<()> {
        let entries = fs::read_dir(self.0.join("kept")).into_iter().flatten().flatten();
        let mut all: Vec<_> = entries.filter_map(|entry| Some((entry.metadata().ok()?, entry))).collect();
        all.retain(|(_, entry)| !needed.contains(&*entry.file_name().to_string_lossy()));
        all.sort_by_key(|(found, _)| std::cmp::Reverse(found.ctime()));
        let mut bytes = 0;
        for (found, entry) in all {
            bytes += found.len();
            if bytes > MOST_BYTES {
                files::remove(&entry.path())?;
            }
        }
        Ok(())
    }
}

/// `to` is replaced in one step, and only by the right content.
pub fn copy(from: &Path, to: &Path, blob: &Blob, access: Option<Access>) -> Result<()> {
    need_room(to, blob.size)?;
    files::swap_in(to, |draft| {
        let file = OpenOptions::new().write(true).create_new(true).mode(0o600).open(draft)?;
        if Blob::of_copy(File::open(from)?, &file)? != *blob {
            return Err(io::Error::other(format!("{} has changed meanwhile", from.display())));
        }
        if let Some(access) = access {
            give(&file, access)?;
        }
        file.sync_all()
    })
}

pub fn give(file: &File, access: Access) -> io::Result<()> {
    fchown(file, Some(access.uid), Some(access.gid))?;
    file.set_permissions(fs::Permissions::from_mode(access.mode))
}
