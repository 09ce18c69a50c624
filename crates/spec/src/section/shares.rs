use std::collections::HashMap;

use crate::{
    Share,
    fault::{Fault, Faults, gather},
    field::Table,
    values::{Word, folder},
};

const NAME: Word = Word { what: "a share's name", punctuation: "-_.", max_length: 63 };

pub fn read(root: &Table) -> Result<Vec<Share>, Faults> {
    let mut paths = HashMap::new();
    gather(root.fields_of("shares")?.iter().map(|field| {
        let name = NAME.check(&field.key)?;
        let written = field.table()?.require("path", "\"/srv/shared\"")?.text()?;
        let path = folder(&written)?;
        if let Some(first) = paths.insert(path.clone(), written.span.clone()) {
            let message = format!("two shares have the path {}", written.quoted());
            return Err(Fault::new(&written.span, message, "remove one of them").against(&first));
        }
        Ok(Share { name, path })
    }))
}
