//! Some lines of a file whose other lines belong to others.

use std::{
    fs,
    path::{Path, PathBuf},
};

use protocol::{Action, Bytes, Effect, FileState, Permissions, Place};
use serde::{Deserialize, Serialize};

use super::{
    Context, Kind, Sides, Step,
    file::{self, content, text_diff},
    words::presence,
};
use crate::{
    error::{At, Result},
    files,
    part::{self, Part},
};

pub enum Lines<'a> {
    Block(Place, &'a Bytes),
    /// With the node's own names.
    OffLoopback(&'a [String]),
    /// The stanzas of this interface.
    SetAside(&'a str),
}

/// Both sides are whole files, though only `part` differs.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct PartEdit {
    path: PathBuf,
    part: Part,
    file: Sides<Option<FileState>>,
}

impl PartEdit {
    fn by(
        path: &Path,
        part: &Part,
        node: &Context,
        edit: impl FnOnce(&Option<FileState>) -> Option<FileState>,
    ) -> Result<Option<Self>> {
        // The file is not ours, so a link to it stays a link.
        let path =
            if path.is_symlink() { fs::canonicalize(path).at("follow", path)? } else { path.to_owned() };
        let before = file::observe(&path, node)?;
        let after = edit(&before);
        let differs = part.extract(content(&before)) != part.extract(content(&after));
        Ok(differs.then_some(Self { path, part: part.clone(), file: Sides { before, after } }))
    }
}

impl Kind for PartEdit {
    type Wanted<'a> = (&'a str, Lines<'a>);

    fn towards((path, lines): Self::Wanted<'_>, node: &Context) -> Result<Option<Self>> {
        let part = match lines {
            Lines::Block(place, _) => Part::Block(place),
            Lines::OffLoopback(_) => Part::Loopback,
            Lines::SetAside(interface) => Part::Stanza(interface.to_owned()),
        };
        Self::by(path.as_ref(), &part, node, |found| {
            let text = match lines {
                Lines::Block(_, body) => part.splice(content(found), &protocol::marked(body)),
                Lines::OffLoopback(own_names) => part::off_loopback(content(found), own_names),
                Lines::SetAside(interface) => part::set_aside(content(found), interface),
            };
            rewritten(found, text)
        })
    }

    fn back(&self, _: &Step, node: &mut Context) -> Result<Option<Self>> {
        let Self { path, part, file } = self;
        Self::by(path, part, node, |found| {
            if *found == file.after {
                return file.before.clone();
            }
            // Others have edited the file since, and their lines stay.
            let text = part.splice(content(found), &part.extract(content(&file.before)));
            if text.is_empty() && file.before.is_none() { None } else { rewritten(found, text) }
        })
    }

    fn describe(&self) -> (Action, String) {
        let [before, after] =
            [&self.file.before, &self.file.after].map(|side| self.part.extract(content(side)));
        let action = match self.part {
            Part::Block(_) => presence(!before.is_empty(), !after.is_empty()),
            Part::Loopback | Part::Stanza(_) => Action::Update,
        };
        (action, text_diff(&before, &after))
    }

    fn effects(&self) -> Vec<Effect> {
        Vec::new()
    }

    fn make(&self, node: &mut Context) -> Result<()> {
        file::write(&self.path, &self.file.after, node)
    }

    fn presumed((path, lines): Self::Wanted<'_>, node: &Context) -> Result<Option<Self>> {
        let Lines::Block(place, _) = lines else { return Ok(None) };
        let path = fs::canonicalize(path).unwrap_or_else(|_| path.into());
        let (part, after) = (Part::Block(place), file::observe(&path, node)?);
        let before = rewritten(&after, part.splice(content(&after), b""));
        let has_block = !part.extract(content(&after)).is_empty();
        Ok(has_block.then_some(Self { path, part, file: Sides { before, after } }))
    }

    fn new_folders(&self) -> Vec<PathBuf> {
        files::missing_parents(&self.path)
    }
}

/// The same file with other content. A new one belongs to root.
fn rewritten(found: &Option<FileState>, text: Vec<u8>) -> Option<FileState> {
    let permissions = match found {
        Some(FileState::Regular { permissions, .. }) => permissions.clone(),
        _ => Permissions::of("root", 0o644),
    };
    Some(FileState::Regular { content: text.into(), permissions })
}
