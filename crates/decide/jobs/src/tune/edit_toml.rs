//! Edits a cluster file, and keeps its comments and layout.

use toml_edit::{DocumentMut, InlineTable, Item, Table, TableLike, Value};

use super::candidates::{Edit, with_parameter};
use crate::policy::PolicyFile;

pub fn apply(file: &mut PolicyFile, edit: &Edit) -> Option<()> {
    let mut document: DocumentMut = file.texts[0].text.parse().ok()?;
    let root = document.as_item_mut();
    match edit {
        Edit::Sharing { is_exclusive } => {
            let (slurm, word) =
                (table_at(root, &["slurm"])?, if *is_exclusive { "exclusive" } else { "cores" });
            set(slurm, "sharing", word);
            if option(slurm, "SelectType").is_some_and(|plugin| plugin.ends_with("linear")) {
                remove_options(slurm, &["SelectType"]);
            }
            let partitions = slurm.get_mut("partitions").and_then(Item::as_table_like_mut);
            for partition in partitions
                .into_iter()
                .flat_map(TableLike::iter_mut)
                .filter_map(|(_, item)| item.as_table_like_mut())
            {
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
            let partition = table_at(root, &["slurm", "partitions", partition])?;
            set(partition, "cpus_per_gpu", i64::from(*cpus));
            remove_options(partition, &["DefCpuPerGPU"]);
        }
        Edit::MemoryPerCpu { partition, mib } => {
            let partition = table_at(root, &["slurm", "partitions", partition])?;
            set(partition, "memory_per_cpu", text::size::of_mebibytes((*mib).into()));
            remove_options(partition, &["DefMemPerCPU", "DefMemPerNode", "DefMemPerGPU"]);
        }
        Edit::Backfill => remove_options(table_at(root, &["slurm"])?, &["SchedulerType"]),
        Edit::Parameter(key, value) => {
            let options = table_at(root, &["slurm", "options"])?;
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
    file.texts[0].text = document.to_string();
    Some(())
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
