//! The lines of `slurm.conf` that are neither options, nodes nor partitions.

use std::collections::HashMap;

use slurm::{Conf, Dialect, Setting, Settings, options::Section};

use super::{hosts::Host, ledger::Ledger};
use crate::file::Options;

type NewNames<'a> = HashMap<&'a str, &'a str>;

pub fn convert(conf: &Conf, hosts: &[Host], ledger: &mut Ledger) -> Vec<Options> {
    let workers = hosts.iter().filter(|host| host.node.is_some());
    let names: NewNames = workers.map(|host| (host.old_name, host.name.as_str())).collect();
    conf.other_lines().iter().filter_map(|line| convert_line(line, &names, ledger)).collect()
}

fn convert_line(line: &Settings, names: &NewNames, ledger: &mut Ledger) -> Option<Options> {
    let head = line.head();
    let Some(section) =
        Dialect::Slurm.section_after(&head.key).filter(|&section| section != Section::Frontend)
    else {
        ledger.list_line(line, "front-end nodes are not supported");
        return None;
    };
    let first = match section {
        Section::DownNodes => nodes("DownNodes", head, names, ledger),
        _ => ledger.pass(Section::Global, head),
    };
    let Some(first) = first else {
        line.iter().for_each(|setting| ledger.list(setting, "its line is left out"));
        return None;
    };
    let rest = line.iter().filter_map(|setting| match section {
        Section::NodeSet if setting.is("Nodes") => nodes("Nodes", setting, names, ledger),
        _ => ledger.pass(section, setting),
    });
    Some([first].into_iter().chain(rest).collect())
}

/// A list of nodes, by their new names.
fn nodes(
    key: &'static str,
    setting: &Setting,
    names: &NewNames,
    ledger: &mut Ledger,
) -> Option<(&'static str, String)> {
    if setting.value.eq_ignore_ascii_case("ALL") {
        ledger.carry(setting);
        return Some((key, setting.value.clone()));
    }
    let words = setting.value.split_whitespace().map(|word| word.trim_matches(','));
    let written: Vec<_> = words.flat_map(|word| nodeset::expand(word).unwrap_or_default()).collect();
    let known: Vec<_> = written.iter().filter_map(|name| names.get(name.as_str())).collect();
    if known.is_empty() || known.len() < written.len() {
        ledger.list(setting, "only the nodes that a NodeName line defines are carried over");
    } else {
        ledger.carry(setting);
    }
    (!known.is_empty()).then(|| (key, nodeset::fold(known)))
}
