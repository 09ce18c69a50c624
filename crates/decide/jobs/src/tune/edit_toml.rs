//! Edits a cluster file, and keeps its comments and layout.

use toml_edit::{DocumentMut, InlineTable, Item, Table, TableLike, Value};

use super::candidates::{Edit, with_parameter};
use crate::policy::PolicyFile;

pub fn apply(file: &mut PolicyFile, edit: &Edit) -> Option<()> {
    let mut files: Vec<DocumentMut> =
        file.texts.iter().map(|text| text.text.parse().ok()).collect::<Option<_>>()?;
    let before: Vec<_> = files.iter().map(DocumentMut::to_string).collect();
    match edit {
        Edit::Sharing { is_exclusive } => {
            let word = if *is_exclusive { "exclusive" } else { "cores" };
            set_at(&mut files, &["slurm"], "sharing", word)?;
            for slurm in tables_at(&mut files, &["slurm"]) {
                if option(slurm, "SelectType").is_some_and(|plugin| plugin.ends_with("linear")) {
                    remove_options(slurm, &["SelectType"]);
                }
            }
            let partitions =
                tables_at(&mut files, &["slurm", "partitions"]).into_iter().flat_map(TableLike::iter_mut);
            for partition in partitions.filter_map(|(_, item)| item.as_table_like_mut()) {
                if partition.contains_key("sharing") {
                    set(partition, "sharing", word);
                }
                remove_options(partition, &["OverSubscribe", "Shared"]);
                let exclusive = option(partition, "Exclusive").map(str::to_ascii_lowercase);
                if matches!(exclusive.as_deref(), Some("no" | "none" | "node")) {
                    remove_options(partition, &["Exclusive"]);
                }
            }
        }
        Edit::CpusPerGpu { partition, cpus } => {
            let path = ["slurm", "partitions", partition];
            set_at(&mut files, &path, "cpus_per_gpu", i64::from(*cpus))?;
            remove_options_at(&mut files, &path, &["DefCpuPerGPU"]);
        }
        Edit::MemoryPerCpu { partition, mib } => {
            let path = ["slurm", "partitions", partition];
            set_at(&mut files, &path, "memory_per_cpu", text::size::of_mebibytes((*mib).into()))?;
            remove_options_at(&mut files, &path, &["DefMemPerCPU", "DefMemPerNode", "DefMemPerGPU"]);
        }
        Edit::Backfill => remove_options_at(&mut files, &["slurm"], &["SchedulerType"]),
        Edit::Parameter(key, value) => {
            let options = owner(&mut files, &["slurm", "options"], "SchedulerParameters")?;
            let name =
                spelling(options, "SchedulerParameters").unwrap_or_else(|| "SchedulerParameters".to_owned());
            if let Some(items) = options.get_mut(&name).and_then(Item::as_array_mut) {
                // Item by item, which keeps their comments.
                let is_key = |item: &str| {
                    item.split('=').next().is_some_and(|word| word.trim().eq_ignore_ascii_case(key))
                };
                let found = items
                    .iter()
                    .position(|item| item.as_str().is_some_and(|list| list.split(',').any(is_key)));
                match found {
                    Some(at) => {
                        drop(items.replace(at, with_parameter(items.get(at)?.as_str()?, key, *value)))
                    }
                    None => items.push(format!("{key}={value}")),
                }
            } else {
                let list = options.get(&name).and_then(Item::as_str).unwrap_or_default().to_owned();
                set(options, &name, with_parameter(&list, key, *value));
            }
        }
    }
    for ((text, before), after) in
        file.texts.iter_mut().zip(before).zip(files.iter().map(DocumentMut::to_string))
    {
        if after != before {
            text.text = after;
        }
    }
    Some(())
}

/// The table at `path` in the file that has `key`, or else in the first that has the most of the path.
fn owner<'a>(files: &'a mut [DocumentMut], path: &[&str], key: &str) -> Option<&'a mut dyn TableLike> {
    let depth = |file: &DocumentMut| {
        let tables = path.iter().scan(file.as_item(), |item, step| {
            *item = item.get(step)?;
            item.as_table_like()
        });
        let tables: Vec<_> = tables.collect();
        (tables.len(), tables.last().is_some_and(|table| spelling(*table, key).is_some()))
    };
    table_at(files.iter_mut().rev().max_by_key(|file| depth(file))?.as_item_mut(), path)
}

fn set_at(files: &mut [DocumentMut], path: &[&str], key: &str, new: impl Into<Value>) -> Option<()> {
    owner(files, path, key).map(|table| set(table, key, new))
}

fn tables_at<'a>(files: &'a mut [DocumentMut], path: &[&str]) -> Vec<&'a mut dyn TableLike> {
    let table = |file: &'a mut DocumentMut| {
        path.iter().try_fold(file.as_table_mut() as &mut dyn TableLike, |table, step| {
            table.get_mut(step)?.as_table_like_mut()
        })
    };
    files.iter_mut().filter_map(table).collect()
}

fn remove_options_at(files: &mut [DocumentMut], path: &[&str], names: &[&str]) {
    tables_at(files, path).into_iter().for_each(|table| remove_options(table, names));
}

/// Makes what is missing of it.
fn table_at<'a>(mut item: &'a mut Item, path: &[&str]) -> Option<&'a mut dyn TableLike> {
    for key in path {
        let mut table = Table::new();
        table.set_implicit(true);
        let new =
            if item.is_inline_table() { Item::Value(InlineTable::new().into()) } else { Item::Table(table) };
        item = item.as_table_like_mut()?.entry(key).or_insert(new);
    }
    item.as_table_like_mut()
}

fn set(table: &mut dyn TableLike, key: &str, new: impl Into<Value>) {
    let mut new = new.into();
    match table.get_mut(key).and_then(Item::as_value_mut) {
        Some(old) => {
            *new.decor_mut() = old.decor().clone();
            *old = new;
        }
        None => _ = table.insert(key, Item::Value(new)),
    }
}

/// Slurm ignores case.
fn spelling(options: &dyn TableLike, name: &str) -> Option<String> {
    options.iter().find(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(key, _)| key.to_owned())
}

fn option<'a>(table: &'a dyn TableLike, key: &str) -> Option<&'a str> {
    let options = table.get("options")?.as_table_like()?;
    options.get(&spelling(options, key)?)?.as_str()
}

fn remove_options(owner: &mut dyn TableLike, names: &[&str]) {
    let Some(options) = owner.get_mut("options").and_then(Item::as_table_like_mut) else { return };
    for name in names {
        spelling(options, name).and_then(|key| options.remove(&key));
    }
}
