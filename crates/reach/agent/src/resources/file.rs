//! A whole file, a link, or the absence of either.

use std::{
    fs,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
};

use protocol::{Action, Effect, FileState, MANAGED_NOTICE, secrets::is_stand_in};
use serde::{Deserialize, Serialize};
use text::unified_diff;

use super::{
    Context, Kind, Sides, Step,
    words::{ownership, presence, swap},
};
use crate::{
    error::{At, Error, Result, if_present},
    files,
};

const UNIT_FOLDER: &str = "/etc/systemd/system";

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct FileEdit {
    path: PathBuf,
    secret: bool,
    file: Sides<Option<FileState>>,
}

impl FileEdit {
    fn to(path: &Path, wanted: &Option<FileState>, secret: bool, node: &Context) -> Result<Option<Self>> {
        let sides = Sides::if_different(observe(path, node)?, wanted.clone());
        Ok(sides.map(|file| Self { path: path.to_owned(), secret, file }))
    }
}

impl Kind for FileEdit {
    /// The path, the state, and whether the content is secret.
    type Wanted<'a> = (&'a str, &'a Option<FileState>, bool);

    fn towards((path, state, secret): Self::Wanted<'_>, node: &Context) -> Result<Option<Self>> {
        Self::to(path.as_ref(), state, secret, node)
    }

    fn back(&self, _: &Step, node: &mut Context) -> Result<Option<Self>> {
        Self::to(&self.path, &self.file.before, self.secret, node)
    }

    fn describe(&self) -> (Action, String) {
        (presence(self.file.before.is_some(), self.file.after.is_some()), file_diff(&self.file, self.secret))
    }

    fn effects(&self) -> Vec<Effect> {
        Vec::new()
    }

    fn make(&self, node: &mut Context) -> Result<()> {
        write(&self.path, &self.file.after, node)
    }

    fn presumed((path, _, secret): Self::Wanted<'_>, node: &Context) -> Result<Option<Self>> {
        let found = observe(path.as_ref(), node)?;
        let has_notice = String::from_utf8_lossy(content(&found)).contains(MANAGED_NOTICE);
        let is_ours = found.is_some() && (has_notice || path.contains("beowright"));
        let file = Sides { before: None, after: found.filter(|_| !secret) };
        Ok(is_ours.then(|| Self { path: path.into(), secret, file }))
    }

    fn imagine(&self, node: &mut Context) -> Result<()> {
        node.expects_units |= self.path.starts_with(UNIT_FOLDER) && self.file.after.is_some();
        Ok(())
    }

    fn goes_back_for_reader(&self) -> bool {
        !self.secret
    }

    fn new_folders(&self) -> Vec<PathBuf> {
        files::missing_parents(&self.path)
    }

    fn written(&self) -> Option<(&Path, &[u8])> {
        Some((&self.path, content(&self.file.after)))
    }

    /// From such a claim, the file is given back by deleting it.
    fn forget_secrets(&mut self) {
        if self.secret {
            self.file = Sides { before: None, after: None };
        }
    }
}

pub fn content(file: &Option<FileState>) -> &[u8] {
    match file {
        Some(FileState::Regular { content, .. }) => content,
        _ => &[],
    }
}

pub fn observe(path: &Path, node: &Context) -> Result<Option<FileState>> {
    let Some(found) = if_present(fs::symlink_metadata(path)).at("look at", path)? else { return Ok(None) };
    if found.is_symlink() {
        let target = fs::read_link(path).at("read", path)?.to_string_lossy().into_owned();
        return Ok(Some(FileState::Link { target }));
    }
    if !found.is_file() {
        return Err(Error::refused(format!("{} is not a plain file", path.display()), "move it away"));
    }
    let content = files::read_bounded(path).at("read", path)?;
    Ok(Some(FileState::Regular { content, permissions: node.accounts.permissions(&found) }))
}

pub fn write(path: &Path, state: &Option<FileState>, node: &mut Context) -> Result<()> {
    refuse_stand_in(path, content(state))?;
    if path.starts_with(UNIT_FOLDER) {
        node.unit_file_changes()?;
    }
    let Some(state) = state else { return files::remove(path) };
    files::make_parents(path, 0o755)?;
    match state {
        FileState::Regular { content, permissions } => {
            files::replace(path, content, Some(node.accounts.access(permissions)?))
        }
        FileState::Link { target } => files::swap_in(path, |draft| symlink(target, draft)),
    }
}

/// A stand-in must never become a key.
fn refuse_stand_in(path: &Path, content: &[u8]) -> Result<()> {
    if !is_stand_in(content) {
        return Ok(());
    }
    let cause = format!(
        "the earlier content of {} was withdrawn when this node left, and the controller no longer has it",
        path.display()
    );
    Err(Error::refused(cause, "put the node back into the cluster file, and apply"))
}

fn file_diff(file: &Sides<Option<FileState>>, secret: bool) -> String {
    let heading = |state: &FileState| match state {
        FileState::Regular { permissions, .. } => ownership(permissions),
        FileState::Link { target } => format!("link to {target}"),
    };
    let (before, after) = (content(&file.before), content(&file.after));
    let body = match secret {
        _ if before == after => String::new(),
        true => "(the content is secret)\n".to_owned(),
        false => text_diff(before, after),
    };
    swap(file.before.as_ref().map(heading), file.after.as_ref().map(heading)) + &body
}

/// A file that someone else wrote may hold a password, such as `AccountingStoragePass=`.
pub fn text_diff(before: &[u8], after: &[u8]) -> String {
    let diff = unified_diff(&String::from_utf8_lossy(before), &String::from_utf8_lossy(after));
    let hide = |line: &str| {
        let lower = line.to_ascii_lowercase().replace('\t', " ");
        let starts = ["pass", "password", "secret", "token", "authtok"].into_iter().flat_map(|word| {
            let ends: Vec<_> = lower.match_indices(word).map(|(at, _)| at + word.len()).collect();
            ends.into_iter().filter(|&end| lower[end..].trim_start().starts_with('='))
        });
        match starts.min() {
            Some(end) => format!("{}=(hidden)\n", &line[..end]),
            None => format!("{line}\n"),
        }
    };
    diff.split_terminator('\n').map(hide).collect()
}

#[cfg(test)]
mod tests {
    use protocol::{Permissions, secrets::stand_in};

    use super::*;

    fn file(text: &str, mode: u32) -> Option<FileState> {
        Some(FileState::Regular { content: text.into(), permissions: Permissions::of("munge", mode) })
    }

    #[test]
    fn a_secret_shows_its_mode_but_not_its_content() {
        let diff = file_diff(&Sides { before: file("old key", 0o644), after: file("new key", 0o400) }, true);
        assert_eq!(
            diff,
            "-owner munge:munge, mode 0644\n+owner munge:munge, mode 0400\n(the content is secret)\n"
        );
    }

    #[test]
    fn a_stand_in_is_never_written() {
        assert!(refuse_stand_in("key".as_ref(), &stand_in(0)).is_err());
    }

    #[test]
    fn passwords_in_a_foreign_file_are_hidden() {
        let diff = text_diff(b"A=1\nAccountingStoragePass=hunter2\n#jobcomppass = x\n", b"A=1\n");
        assert_eq!(diff, "@@ -1,3 +1 @@\n A=1\n-AccountingStoragePass=(hidden)\n-#jobcomppass=(hidden)\n");
    }
}
