use std::path::{Path, PathBuf};

use super::nodes::Nodes;
use crate::{
    Ssh,
    fault::{Fault, Faults},
    field::{Field, Table, Text},
    values::{self, Word},
};

/// Directory accounts may be called `name@domain`.
const USER: Word = Word { what: "an SSH user", punctuation: "-_.@", max_length: 64 };

pub fn read(root: &Table, file: &Path, nodes: &Nodes) -> Result<Ssh, Faults> {
    let Some(table) = root.optional("ssh", Field::table)? else { return Ok(Ssh::default()) };
    let mut faults = Faults::default();
    let user = faults.keep(table.optional("user", |field| USER.check(&field.text()?)));
    let config = faults.keep(table.optional("config", |field| config(&field.text()?, file)));
    let jump = faults.keep(table.optional("jump", |field| nodes.find(&field.text()?)));
    let assemble =
        || Some(Ssh { user: user?, config: config?, jump: jump?.map(|index| nodes.all[index].name.clone()) });
    assemble().ok_or(faults)
}

fn config(text: &Text, file: &Path) -> Result<PathBuf, Fault> {
    let fault = |why: &str, help| Fault::new(&text.span, format!("the path {} {why}", text.quoted()), help);
    if text.value.is_empty() {
        return Err(fault("is empty", "remove `config` to use your own SSH settings"));
    }
    // ssh puts this path into a shell command when it goes through a jump host.
    if let Some(c) = text.value.chars().find(|&c| "`$;&|<>()[]{}*?!\"'\\".contains(c)) {
        return Err(fault(&format!("holds {c:?}"), "use a plain path, without shell syntax"));
    }
    values::local_path(text, file)
}
