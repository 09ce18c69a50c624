use std::collections::HashMap;

use super::{
    exports::{self, Volumes},
    nodes::Nodes,
    notes::Notes,
};
use crate::{
    Share,
    fault::{Fault, Faults, Span, gather},
    field::{Field, Table},
    values::{Word, folder},
};

const NAME: Word = Word { what: "a share's name", punctuation: "-_.", max_length: 63 };

struct Written {
    share: Share,
    path_span: Span,
    homes: Option<(bool, Span)>,
}

pub fn read(root: &Table, nodes: &Nodes, notes: &mut Notes) -> Result<Vec<Share>, Faults> {
    let mut volumes = Volumes::default();
    let all = gather(root.fields_of("shares")?.iter().map(|field| share(field, nodes, &mut volumes, notes)))?;
    keep_apart(&all)?;
    let homes = homes_index(&all)?;
    let settled = |(index, written): (usize, Written)| Share { homes: homes == Some(index), ..written.share };
    Ok(all.into_iter().enumerate().map(settled).collect())
}

fn share(field: &Field, nodes: &Nodes, volumes: &mut Volumes, notes: &mut Notes) -> Result<Written, Fault> {
    let name = NAME.check(&field.key)?;
    let table = field.table()?;
    let written = table.require("path", "\"/srv/shared\"")?.text()?;
    let path = folder(&written)?;
    let export = exports::read(&table, &field.key, nodes, volumes)?;
    match export {
        Some(_) => exports::check_path(&path, &written.span)?,
        None => notes.unmanaged(
            &format!("[shares.{name}]"),
            "`server`",
            &table,
            &["owner", "group", "mode", "lvm", "quota", "guests"],
        ),
    }
    let homes = table.located("homes", Field::flag)?;
    Ok(Written { share: Share { name, path, export, homes: false }, path_span: written.span, homes })
}

/// A mount inside another hides part of it, and depends on the order of mounting.
fn keep_apart(all: &[Written]) -> Result<(), Faults> {
    let mut by_path = HashMap::new();
    gather(all.iter().map(|one| match by_path.insert(one.share.path.as_str(), one) {
        Some(first) => {
            let message = format!("two shares have the path `{}`", one.share.path);
            Err(Fault::new(&one.path_span, message, "remove one of them").against(&first.path_span))
        }
        None => Ok(()),
    }))?;
    gather(all.iter().map(|Written { share, path_span, .. }| {
        let mut outer = share.path.match_indices('/').filter_map(|(at, _)| by_path.get(&share.path[..at]));
        let Some(outer) = outer.find(|outer| share.export.is_some() || outer.share.export.is_some()) else {
            return Ok(());
        };
        let message = format!("the share `{}` lies inside the share `{}`", share.name, outer.share.name);
        let help = "move one of them: a share with a `server` cannot hold another, or lie in one";
        Err(Fault::new(path_span, message, help).against(&outer.path_span))
    }))
    .map(drop)
}

/// The share that claims the homes, else one at /home that does not decline.
fn homes_index(all: &[Written]) -> Result<Option<usize>, Fault> {
    let mut claims = all.iter().enumerate().filter_map(|(index, one)| match &one.homes {
        Some((true, span)) => Some((index, span)),
        _ => None,
    });
    match (claims.next(), claims.next()) {
        (Some((_, first)), Some((_, second))) => {
            Err(Fault::new(second, "two shares hold the homes", "set homes = true in only one")
                .against(first))
        }
        (Some((index, _)), None) => Ok(Some(index)),
        _ => Ok(all.iter().position(|one| one.share.path == "/home" && one.homes.is_none())),
    }
}
