//! `[services.UNIT]`, and the units of `restart`.

use std::collections::HashMap;

use super::Reader;
use crate::{
    Mention, ServiceEntry,
    fault::{Fault, Faults, gather},
    field::{Field, Table, Text},
    values::Word,
};

const UNIT: Word = Word { what: "a unit's name", punctuation: "-_.:@\\", max_length: 200 };
/// To start one of these, or its `systemd-` service, takes the node down.
const ENDINGS: [&str; 15] = [
    "ctrl-alt-del",
    "emergency",
    "exit",
    "final",
    "halt",
    "hibernate",
    "hybrid-sleep",
    "kexec",
    "poweroff",
    "reboot",
    "rescue",
    "shutdown",
    "soft-reboot",
    "suspend",
    "umount",
];

/// Without the ending `.service`, so that each unit has one spelling.
fn unit(text: &Text) -> Result<String, Fault> {
    let written = UNIT.check(text)?;
    let name = written.strip_suffix(".service").unwrap_or(&written);
    let stem = name.trim_start_matches("systemd-").trim_end_matches(".target");
    let refuse = |why, help| Err(Fault::new(&text.span, format!("{} {why}", text.quoted()), help));
    if ENDINGS.contains(&stem) || ["runlevel0", "runlevel1", "runlevel6"].contains(&stem) {
        refuse("would take the node down", "use `beowright node reboot`, which waits for jobs")
    } else if ["systemd", "daemon-reload", "dpkg"].contains(&name) {
        refuse("is no unit", "leave it out: systemd rereads its unit files after each change to one")
    } else if name.ends_with('@') || name.contains("@.") {
        refuse("is a template", "name an instance after the @")
    } else {
        Ok(name.to_owned())
    }
}

pub fn restarted(table: &Table) -> Result<Vec<String>, Fault> {
    let written = table.optional("restart", Field::texts)?.unwrap_or_default();
    let mut units = written.iter().map(unit).collect::<Result<Vec<_>, _>>()?;
    units.sort();
    units.dedup();
    Ok(units)
}

pub(super) fn services(root: &Table, reader: &Reader) -> Result<Vec<ServiceEntry>, Faults> {
    let mut seen = HashMap::new();
    gather(root.fields_of("services")?.iter().map(|field| {
        let (unit, span) = (unit(&field.key)?, &field.key.span);
        if let Some(first) = seen.insert(unit.clone(), span.clone()) {
            return Err(
                Fault::new(span, format!("two entries name the unit `{unit}`"), "keep one").against(&first)
            );
        }
        Ok(ServiceEntry { at: Mention(span.clone()), unit, nodes: reader.nodes(&field.table()?)? })
    }))
}
