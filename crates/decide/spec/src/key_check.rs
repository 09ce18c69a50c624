//! Refuses every key and role that nothing would read.

use crate::{
    fault::{Fault, Faults, gather},
    field::{Field, Table, Text},
    layout::{Layout, ROLES, ROOT, Shape},
    suggest::{choose, did_you_mean, nearest, one_of},
};

pub fn check(root: &Table) -> Result<(), Faults> {
    check_table(root, &ROOT)
}

fn check_table(table: &Table, layout: &Layout) -> Result<(), Faults> {
    gather(table.fields().map(|field| check_field(&field, layout))).map(drop)
}

fn check_field(field: &Field, layout: &Layout) -> Result<(), Faults> {
    let key = layout.key(field.key.value).ok_or_else(|| unknown_key(&field.key, layout))?;
    match key.shape {
        Shape::Table(inner) => check_table(&field.table()?, inner),
        Shape::TextOrTable(inner) => field.table().map_or(Ok(()), |table| check_table(&table, inner)),
        Shape::Groups(inner) => {
            gather(field.tables()?.iter().map(|group| check_table(group, inner))).map(drop)
        }
        Shape::Named(inner) => {
            let check_entry = |entry| check_table(&named_table(&entry, inner)?, inner);
            gather(named_table(field, inner)?.fields().map(check_entry)).map(drop)
        }
        Shape::Roles => gather(field.texts()?.iter().map(check_role)).map(drop),
        _ => Ok(()),
    }
}

fn named_table<'a>(field: &Field<'a>, layout: &Layout) -> Result<Table<'a>, Fault> {
    let help = || format!("give each its own header, {}, with a name in place of NAME", layout.title);
    field.table().map_err(|fault| Fault { help: help(), ..fault })
}

fn check_role(role: &Text) -> Result<(), Fault> {
    if ROLES.contains(&role.value) {
        Ok(())
    } else if role.value.contains(',') {
        Err(role.malformed("each role needs its own quotes", r#"write ["controller", "compute"]"#))
    } else {
        Err(role.malformed(format!("unknown role {}", role.quoted()), choose(role.value, ROLES)))
    }
}

fn unknown_key(key: &Text, layout: &Layout) -> Fault {
    let supported = || layout.keys.iter().map(|key| key.name);
    let spelling = nearest(key.value, supported()).map(did_you_mean);
    let hints: Vec<_> =
        spelling.into_iter().chain(home(key.value)).chain(as_option(key.value, layout)).collect();
    let help = if hints.is_empty() { one_of(supported()) } else { hints.join(" ") };
    key.malformed(format!("unknown key {} in {}", key.quoted(), layout.title), help)
}

/// Says which tables have a key of this name.
pub fn home(name: &str) -> Option<String> {
    let has_it = |layout: &&Layout| layout.key(name).is_some();
    let homes: Vec<_> = ROOT.tree().into_iter().filter(has_it).map(|layout| layout.title).collect();
    let above = if homes == [ROOT.title] { ", above the first [table]" } else { "" };
    (!homes.is_empty()).then(|| format!("`{name}` belongs in {}{above}", homes.join(" or ")))
}

fn as_option(name: &str, layout: &Layout) -> Option<String> {
    let Shape::Options(scope) = layout.key("options")?.shape else { return None };
    let known = slurm::options::lookup(scope, name)?;
    Some(format!("Slurm's own `{}` goes under `options`", known.name))
}
