//! Edits a `slurm.conf` word by word, in whichever of its files a setting stands.

use slurm::Setting;

use super::candidates::{Edit, with_parameter};
use crate::policy::{self, Exclusive, PolicyFile, is_cons_res};

pub fn apply(file: &mut PolicyFile, edit: &Edit) -> Option<()> {
    let conf = file.conf().ok()?;
    let is_linear = policy::is_linear(&conf, file.slurm_version);
    match edit {
        Edit::Sharing { is_exclusive } if is_linear && *is_exclusive => Some(()),
        Edit::Sharing { is_exclusive } => {
            if is_linear {
                set_global(file, "SelectType", "select/cons_tres")?;
                set_global(file, "SelectTypeParameters", "CR_Core_Memory")?;
            }
            for partition in conf.partitions() {
                let (key, exclusive) = match Exclusive::of(partition).ok()? {
                    // No replay knows the topology, so none can say what sharing would do there.
                    Some(Exclusive::Topo) => continue,
                    Some(Exclusive::No | Exclusive::Node) => ("Exclusive", "NODE"),
                    Some(Exclusive::User) | None => ("OverSubscribe", "EXCLUSIVE"),
                };
                if policy::is_exclusive(partition).ok()? != *is_exclusive {
                    set_in(file, &partition.name, &[key], if *is_exclusive { exclusive } else { "NO" })?;
                }
            }
            Some(())
        }
        Edit::CpusPerGpu { partition, cpus } => {
            if is_cons_res(&conf) {
                set_global(file, "SelectType", "select/cons_tres")?;
            }
            set_in(file, partition, &["DefCpuPerGPU"], &cpus.to_string())
        }
        Edit::MemoryPerCpu { partition, mib } => {
            set_in(file, partition, &["DefMemPerCPU", "DefMemPerNode", "DefMemPerGPU"], &mib.to_string())
        }
        Edit::Backfill => set_global(file, "SchedulerType", "sched/backfill"),
        Edit::Parameter(key, value) => {
            let list = with_parameter(conf.get("SchedulerParameters").unwrap_or_default(), key, *value);
            set_global(file, "SchedulerParameters", &list)
        }
    }
}

fn set_global(file: &mut PolicyFile, key: &str, value: &str) -> Option<()> {
    let word = format!("{key}={value}");
    if let Some(setting) = file.conf().ok()?.setting(key) {
        return rewrite(file, setting, |_| word);
    }
    let text = &mut file.texts[0].text;
    *text += if text.is_empty() || text.ends_with('\n') { "" } else { "\n" };
    *text += &(word + "\n");
    Some(())
}

/// Sets the first of `keys`, in place of any of them.
fn set_in(file: &mut PolicyFile, partition: &str, keys: &[&str], value: &str) -> Option<()> {
    let (conf, word) = (file.conf().ok()?, format!("{}={value}", keys[0]));
    let line = &conf.partitions().iter().find(|known| known.name == partition)?.settings;
    // What stands above the line comes from `PartitionName=DEFAULT`, which others share.
    let own = || line.iter().filter(|setting| setting.index > line.head().index);
    match own().find(|setting| keys.iter().any(|key| setting.is(key))) {
        Some(setting) => rewrite(file, setting, |_| word),
        None => rewrite(file, own().last().unwrap_or(line.head()), |last| format!("{last} {word}")),
    }
}

/// Replaces a setting's `Key=Value` by what `change` makes of it.
fn rewrite(file: &mut PolicyFile, setting: &Setting, change: impl FnOnce(&str) -> String) -> Option<()> {
    let text = &mut file.texts.iter_mut().find(|text| *text.name() == *setting.place.file)?.text;
    let line_start: usize = text.split_inclusive('\n').take(setting.place.line - 1).map(str::len).sum();
    let line = text[line_start..].lines().next()?;
    let word_length = |start: usize| {
        let value = line[start + setting.key.len()..].trim_start().strip_prefix('=')?.trim_start();
        let length = match value.strip_prefix('"') {
            Some(quoted) => quoted.find('"')? + 2,
            None => value.find([' ', '\t', '#', '\\']).unwrap_or(value.len()),
        };
        Some(line.len() - value.len() + length - start)
    };
    let starts = line.match_indices(&setting.key).map(|(start, _)| start);
    let mut starts =
        starts.filter(|&start| line[..start].chars().next_back().is_none_or(char::is_whitespace));
    let word = starts.find_map(|start| Some(line_start + start..line_start + start + word_length(start)?))?;
    let new = change(&text[word.clone()]);
    text.replace_range(word, &new);
    Some(())
}
