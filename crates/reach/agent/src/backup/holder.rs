//! What the controller's key can do on another node: hand in one copy. It can read nothing.

use std::{
    io::{self, Read},
    path::Path,
};

use protocol::{
    Problem,
    backup::{HolderSettings, Shelf},
    wire::FRAME_PREFIX,
};
use serde::{Deserialize, Serialize};
use tempfile::Builder;

use super::{
    archive, now,
    retention::{self, Limits},
    settings,
    shelf::{self, Sparing},
};
use crate::{
    error::{At, Error, Result},
    files,
};

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub enum Receipt {
    Stored,
    /// The supplement's base is missing or damaged here.
    NeedsBase,
    Refused(Problem),
}

/// Takes a copy from standard input, and answers on standard output.
pub fn receive() -> std::result::Result<(), Problem> {
    let receipt = store().unwrap_or_else(|error| Receipt::Refused(error.into()));
    println!("\n{FRAME_PREFIX}{}", serde_json::to_string(&receipt).map_err(|error| error.to_string())?);
    Ok(())
}

fn store() -> Result<Receipt> {
    let own: HolderSettings = settings(HolderSettings::PATH)?;
    let folder = shelf::open(Shelf::Held)?;
    let copies: Vec<_> = shelf::list(Shelf::Held)?.into_iter().map(|listed| listed.file.name).collect();
    shelf::keep_only(Shelf::Held, &copies)?;
    let Some(present) = take_in(io::stdin().lock(), &folder, &own)? else { return Ok(Receipt::NeedsBase) };
    let limits = Limits::of_holder(own.max_bytes);
    shelf::keep_only(
        Shelf::Held,
        &retention::kept(&shelf::list(Shelf::Held)?, &present, &limits, now() / 1000),
    )?;
    Ok(Receipt::Stored)
}

/// Returns the name of the whole copy that the new one is or builds on, unless that is not here. No older copy is
/// touched until the new one is whole and on the disk.
pub(super) fn take_in(sent: impl Read, folder: &Path, own: &HolderSettings) -> Result<Option<String>> {
    let draft = Builder::new().prefix(".").suffix("~").tempfile_in(folder).at("write", folder)?;
    let mut sent = sent.take(own.max_bytes + 1);
    if io::copy(&mut sent, &mut Sparing::new(draft.as_file())).at("write", folder)? > own.max_bytes {
        return Err(too_large(own.max_bytes));
    }
    let manifest = archive::verify(draft.path())
        .map_err(|problem| Error::Refused(problem.map_cause(|why| format!("the copy that arrived {why}"))))?;
    if manifest.cluster != own.cluster {
        let cause = format!("the copy is of the cluster {}, not of {}", manifest.cluster, own.cluster);
        return Err(Error::refused(cause, "run `beowright apply`"));
    } else if archive::glance(draft.path()).is_err() {
        return Ok(None);
    }
    let name = archive::name_of(&manifest);
    let path = folder.join(&name);
    draft.as_file().sync_all().at("write", &path)?;
    draft.persist(&path).map_err(|error| error.error).at("write", &path)?;
    files::sync_parent(&path)?;
    Ok(Some(manifest.base.unwrap_or(name)))
}

pub(super) fn too_large(max_bytes: u64) -> Error {
    let cause =
        format!("the copy is larger than the {} that a node may hold", text::size::in_words(max_bytes));
    Error::refused(cause, "raise `max_size` in [backup], and apply")
}
