use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use slurm::{Dialect, Setting};

use super::{
    Notes, Subject,
    mark::brief,
    subject::{gres_count, node_lines, resources},
};
use crate::Rule;

pub const RULE: Rule = Rule {
    id: "gres-mismatch",
    summary: "The description of GPUs or other generic resources does not add up",
    effect: "slurmd or slurmctld refuses to start, the resource is ignored, or the node is drained for \
        having less of it than configured.",
    detection: "`GresTypes`, each node's `Gres` and the lines of `gres.conf` are compared. Counts are \
        compared for the nodes that `gres.conf` names, unless it has `AutoDetect`.",
    fix: "List the resource in `GresTypes`, and make its count, type and files agree.",
};

/// Past this many files of nodes in all, the rest of `gres.conf` is not compared.
const MOST_DEVICES: usize = 2_000_000;

/// What the lines of `gres.conf` give one node of one resource.
#[derive(Default)]
struct Stock {
    count: u64,
    files: HashSet<String>,
    is_typed: Option<bool>,
}

/// By node, which is empty for lines that name none, and by resource.
type Stocks = HashMap<(String, String), Stock>;

pub fn check(subject: &Subject, notes: &mut Notes) {
    let stocks = take_stock(subject, notes);
    if !subject.is_whole() {
        return;
    }
    let types: Vec<_> = subject.conf().get("GresTypes").unwrap_or_default().split(',').collect();
    for node in node_lines(subject.conf()) {
        let Some(setting) = node.settings.find("Gres") else { continue };
        let typed: HashSet<_> = resources(node).map(|item| (item.name, item.model.is_some())).collect();
        if let Some(item) = resources(node).find(|item| !types.contains(&item.name)) {
            let name = brief(item.name);
            let finding = RULE.warning(format!("Slurm ignores {name}, which GresTypes does not list"));
            notes.on(setting, finding.fix(format!("add {name} to GresTypes")));
        } else if typed.iter().any(|&(name, is_typed)| typed.contains(&(name, !is_typed))) {
            notes
                .on(setting, RULE.error("some of these have a type and some do not").fix("give each a type"));
        }
    }
    let detects = |setting: &Setting| setting.is("AutoDetect") && !setting.value.eq_ignore_ascii_case("off");
    if subject.survey(Dialect::Gres).is_some_and(|gres| !gres.conf.written().any(detects)) {
        compare_counts(subject, &stocks, notes);
    }
}

fn take_stock(subject: &Subject, notes: &mut Notes) -> Stocks {
    let (mut stocks, mut devices) = (Stocks::new(), 0);
    for line in subject.survey(Dialect::Gres).iter().flat_map(|gres| gres.lines()) {
        let find = |key| line.iter().map(Arc::as_ref).rfind(|setting| setting.is(key));
        let expand = |setting: &Setting| nodeset::expand(&setting.value).unwrap_or_default();
        let Some(name) = find("Name") else { continue };
        let is_shared = ["mps", "shard"].contains(&name.value.as_str());
        let files = find("File").or(find("Files")).map(expand).unwrap_or_default();
        let count = find("Count").and_then(|count| gres_count(&count.value));
        if let Some(count) =
            count.filter(|&count| !is_shared && !files.is_empty() && count != files.len() as u64)
        {
            let finding = RULE.error(format!("Count is {count}, but File names {}", files.len()));
            notes.on(find("Count").unwrap_or(name), finding.fix("remove Count"));
        }
        let nodes = find("NodeName").map_or_else(|| vec![String::new()], expand);
        devices += nodes.len() * files.len().max(1);
        if devices > MOST_DEVICES {
            notes.skip(&RULE, &format!("gres.conf names over {MOST_DEVICES} devices"));
            return Stocks::new();
        }
        let (mut mixes_types, mut repeats_file) = (false, false);
        for node in nodes {
            let stock = stocks.entry((node, name.value.clone())).or_default();
            stock.count = stock.count.saturating_add(count.unwrap_or(files.len().max(1) as u64));
            mixes_types |= *stock.is_typed.get_or_insert(find("Type").is_some()) != find("Type").is_some();
            files.iter().for_each(|file| repeats_file |= !stock.files.insert(file.clone()));
        }
        if mixes_types {
            notes.on(
                name,
                RULE.error("some lines of this resource have a Type and some do not").fix("give each one"),
            );
        } else if repeats_file && !is_shared {
            let finding =
                RULE.warning("an earlier line names this device already, so two jobs may be given it");
            notes.on(find("File").unwrap_or(name), finding.fix("name each device once"));
        }
    }
    stocks
}

fn compare_counts(subject: &Subject, stocks: &Stocks, notes: &mut Notes) {
    let mut reported = HashSet::new();
    for node in subject.conf().nodes() {
        let Some(setting) = node.settings.find("Gres") else { continue };
        let mut wanted: HashMap<&str, u64> = HashMap::new();
        for item in resources(node) {
            let count = wanted.entry(item.name).or_default();
            *count = count.saturating_add(item.count);
        }
        for (name, wanted) in wanted {
            let count = |node: &str| stocks.get(&(node.to_owned(), name.to_owned())).map(|stock| stock.count);
            let found = count(&node.name).map(|own| own.saturating_add(count("").unwrap_or(0)));
            if let Some(found) = found.filter(|&found| found < wanted && reported.insert(setting.index)) {
                let message =
                    format!("{} is to have {wanted} of {name}, but gres.conf gives it {found}", node.name);
                notes.on(setting, RULE.warning(message).fix("make the two agree, or Slurm drains the node"));
            }
        }
    }
}
