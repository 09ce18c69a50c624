//! Puts back those of our files that a package replaces. The package manager spares only its configuration files.

use std::{
    fs::{self, Metadata},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use protocol::{BLOCK_BEGIN, ResourceId};

use crate::{
    error::{At, Result, if_present},
    files::{self, Access},
    process::run,
    resources::Claims,
    systemd,
};

const LARGEST: u64 = 1 << 20;

/// The copies are on disk, so that they outlast a power cut.
pub struct KeptFiles {
    folder: PathBuf,
    files: Vec<Kept>,
}

struct Kept {
    path: PathBuf,
    copy: PathBuf,
    /// Only some of its lines are ours.
    is_block: bool,
    readers: Vec<String>,
}

fn access(found: &Metadata) -> Option<Access> {
    Some(Access { uid: found.uid(), gid: found.gid(), mode: found.mode() & 0o7777 })
}

fn clear(folder: &Path) -> Result<()> {
    if_present(fs::remove_dir_all(folder)).map(drop).at("remove", folder)
}

impl KeptFiles {
    /// Copies from an update that was cut off stay, unless a later run has changed what is ours.
    pub fn copy(state: &Path, claims: &Claims) -> Result<Self> {
        let (folder, changed) =
            (state.join("update/files"), |path: &Path| fs::metadata(path).ok()?.modified().ok());
        let journals = fs::read_dir(state.join("journal")).into_iter().flatten().flatten();
        if journals.map(|entry| changed(&entry.path())).max().flatten() > changed(&folder) {
            clear(&folder)?;
        }
        let mut files = Vec::new();
        for (id, step) in &claims.steps {
            let (ResourceId::File(path) | ResourceId::Block(path)) = id else { continue };
            let (path, copy) = (PathBuf::from(path), folder.join(path.trim_start_matches('/')));
            // No secret is copied, since a node that leaves must not keep one.
            let is_plain =
                |found: &Metadata| found.is_file() && found.len() <= LARGEST && found.mode() & 0o004 != 0;
            if let Some(found) =
                fs::symlink_metadata(&path).ok().filter(|found| is_plain(found) && !copy.exists())
            {
                files::make_parents(&copy, 0o700)?;
                files::replace(&copy, &fs::read(&path).at("read", &path)?, access(&found))?;
            }
            let is_block = matches!(id, ResourceId::Block(_));
            files.extend(copy.exists().then(|| Kept {
                path,
                copy,
                is_block,
                readers: step.restarts.clone(),
            }));
        }
        Ok(Self { folder, files })
    }

    /// Returns the paths that were put back.
    pub fn restore(self) -> Result<Vec<String>> {
        let mut restored = Vec::new();
        for Kept { path, copy, is_block, readers } in &self.files {
            let (ours, now) = (fs::read(copy).at("read", copy)?, fs::read(path).ok());
            let has_block = |text: &[u8]| String::from_utf8_lossy(text).contains(BLOCK_BEGIN);
            if now.is_some_and(|now| now == ours || *is_block && has_block(&now) >= has_block(&ours)) {
                continue;
            }
            files::make_parents(path, 0o755)?;
            files::replace(path, &ours, access(&fs::metadata(copy).at("read", copy)?))?;
            systemd::reload_manager()?;
            for unit in readers {
                // The node may lack the unit, and the check that follows finds one that has failed.
                let _ = run(&["systemctl", "try-restart", unit]);
            }
            restored.push(path.display().to_string());
        }
        clear(&self.folder).map(|()| restored)
    }
}
