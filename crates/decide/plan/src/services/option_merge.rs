//! Lays the file's pass-through options over our own words for a line of one of Slurm's files.

use slurm::{
    options::{self, Section},
    quote,
};
use spec::SlurmOption;

/// Of each group, Slurm takes only one. So a user's choice replaces ours, even inside a merged list.
const RIVAL_KEYS: [&[&str]; 2] = [
    &["PropagateResourceLimits", "PropagateResourceLimitsExcept"],
    &["DefMemPerCPU", "DefMemPerNode", "DefMemPerGPU"],
];
const LISTS_WITH_RIVALS: [&str; 3] = ["SelectTypeParameters", "TaskPlugin", "Gres"];
const RIVAL_ITEMS: [&[&str]; 3] = [
    &["CR_CPU", "CR_CPU_Memory", "CR_Core", "CR_Core_Memory", "CR_Socket", "CR_Socket_Memory", "CR_Memory"],
    &["task/affinity", "task/none"],
    &["task/cgroup", "task/none"],
];

pub type Words = Vec<(String, String)>;

pub fn words<const N: usize>(pairs: [(&str, &dyn ToString); N]) -> Words {
    pairs.into_iter().map(|(key, value)| (key.to_owned(), value.to_string())).collect()
}

fn are_rivals(groups: &[&[&str]], ours: &str, theirs: &str) -> bool {
    let holds = |group: &[&str], word: &str| group.iter().any(|member| member.eq_ignore_ascii_case(word));
    ours.eq_ignore_ascii_case(theirs) || groups.iter().any(|group| holds(group, ours) && holds(group, theirs))
}

fn merged_list(ours: &str, theirs: &str) -> String {
    let name = |item: &str| item.split('=').next().unwrap_or_default().trim().to_owned();
    let replaced =
        |item: &&str| theirs.split(',').any(|other| are_rivals(&RIVAL_ITEMS, &name(item), &name(other)));
    ours.split(',')
        .filter(|item| !replaced(item))
        .chain(theirs.split(','))
        .filter(|item| !item.is_empty())
        .collect::<Vec<_>>()
        .join(",")
}

pub fn with_options(mut ours: Words, options: &[SlurmOption], section: impl Into<Section>) -> Vec<String> {
    let section = section.into();
    let defaults = ours.len();
    for SlurmOption { key, value } in options {
        let is_list = LISTS_WITH_RIVALS.contains(&key.as_str())
            || options::lookup(section, key).is_some_and(|known| known.list);
        let is_list = is_list && !value.is_empty();
        match ours[..defaults].iter_mut().find(|(our_key, _)| are_rivals(&RIVAL_KEYS, our_key, key)) {
            Some((our_key, our_value)) if our_key == key && is_list => {
                *our_value = merged_list(our_value, value)
            }
            Some(word) if !options.iter().any(|other| other.key == word.0 && other.key != *key) => {
                *word = (key.clone(), value.clone())
            }
            _ => ours.push((key.clone(), value.clone())),
        }
    }
    ours.iter().map(|(key, value)| format!("{key}={}", quote(value))).collect()
}

/// A line that the file gives whole.
pub fn line(words: &[SlurmOption]) -> String {
    words.iter().map(|word| format!("{}={}", word.key, quote(&word.value))).collect::<Vec<_>>().join(" ")
}
