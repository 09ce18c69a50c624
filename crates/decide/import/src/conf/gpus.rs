//! A node's `Gres`, with its part of `gres.conf`.

use std::collections::HashSet;

use slurm::{
    Conf, Setting,
    gres::{Resource, nvidia_minors, resources_in},
    options::Scope,
};

use super::{
    gres_conf::{GresConf, Share},
    hosts::Host,
    ledger::Ledger,
};
use crate::{Companions, Error, file::Options, probe};

/// For a node on which Slurm has no GPUs. Discovered ones would be closed to jobs that do not ask for them.
pub const NONE: &str = "0";

#[derive(Default)]
pub struct Resources {
    /// `None` where they are not whole NVIDIA cards, which `option` then names alone.
    pub gpus: Option<String>,
    /// Where `gpus` does not give the node's `Gres` as it was written.
    pub option: Option<(&'static str, String)>,
    pub lines: Vec<Options>,
}

pub struct Reader<'a> {
    /// The `gres.conf` for the nodes whose own was not read.
    shared: Option<GresConf<'a>>,
    /// The controller serves it, so its lines hold for every node, whether they fit or not.
    is_served: bool,
    used_lines: HashSet<usize>,
    /// Without `gpu` in `GresTypes`, Slurm ignores the nodes' GPUs.
    counts_gpus: bool,
    /// Nodes with GPUs that no file describes.
    undescribed: Vec<String>,
    /// Nodes that get lines which name no node, and so may have been meant for one machine.
    presumed: Vec<String>,
}

impl<'a> Reader<'a> {
    pub fn new(conf: &Conf, shared: &'a Companions) -> Result<Self, Error> {
        Ok(Self {
            shared: shared.gres.as_ref().map(GresConf::new).transpose()?,
            is_served: super::configless::is_on(conf),
            used_lines: HashSet::new(),
            counts_gpus: conf
                .get("GresTypes")
                .is_some_and(|types| types.split(',').any(|name| name == "gpu")),
            undescribed: Vec::new(),
            presumed: Vec::new(),
        })
    }

    pub fn of_host(&mut self, host: &Host, ledger: &mut Ledger) -> Result<Resources, Error> {
        let Some(node) = host.node else { return Ok(Resources::default()) };
        let none = Resources { gpus: Some(NONE.to_owned()), ..Resources::default() };
        let Some(setting) = node.settings.find("Gres") else { return Ok(none) };
        let wanted: Vec<_> = resources_in(&setting.value).filter(|item| item.count > 0).collect();
        if setting.value.is_empty() {
            ledger.carry(setting);
            return Ok(none);
        }
        let gpus: Vec<_> = wanted.iter().filter(|item| item.name == "gpu").collect();
        let own_file = host.files.and_then(|files| files.gres.as_ref()).map(GresConf::new).transpose()?;
        let share = match (host.files, &self.shared) {
            (Some(_), _) => Some(own_file.as_ref().map(|file| file.share_of(&node.name)).unwrap_or_default()),
            (None, Some(file)) => Some(narrowed(file.share_of(&node.name), &wanted)).filter(|share| {
                describes(share, &gpus) || (self.is_served && share.gpu_lines().next().is_some())
            }),
            (None, None) => None,
        };
        if let Some(share) = share.as_ref().filter(|_| host.files.is_none()) {
            self.used_lines.extend(share.resources.iter().map(|(position, _)| position));
            if !self.is_served && share.has_unnamed_lines() {
                self.presumed.push(host.name.clone());
            }
        }
        let are_cards = self.counts_gpus && share.as_ref().is_none_or(|share| lists_cards(share, &gpus));
        let declared = match gpus[..] {
            [] => Some(NONE.to_owned()),
            _ => Some(groups(setting)).filter(|groups| are_cards && probe::gpus(groups).is_ok()),
        };
        if share.is_none() && declared.is_some() && !gpus.is_empty() {
            self.undescribed.push(host.name.clone());
        }
        let option = if declared.as_ref().is_some_and(|groups| as_rendered(groups) == setting.value) {
            ledger.carry(setting);
            None
        } else {
            ledger.pass(Scope::Node, setting)
        };
        Ok(Resources {
            gpus: declared,
            option,
            lines: share.map(|share| share.options(ledger)).unwrap_or_default(),
        })
    }

    /// `is_alone` where no machine's own file was read.
    pub fn close(self, is_alone: bool, ledger: &mut Ledger) {
        if !self.undescribed.is_empty() {
            ledger.note(format!(
                "no gres.conf that was read describes the GPUs of {}, so they are taken for whole NVIDIA cards; \
                 a node that has a gres.conf keeps it, and `beowright init HOSTS` reads each node's",
                nodeset::fold(&self.undescribed)
            ));
        }
        if !self.presumed.is_empty() {
            ledger.note(format!(
                "the lines of gres.conf without a NodeName go to {}; if a node's own file differs, \
                 use `beowright init HOSTS`, which reads each",
                nodeset::fold(&self.presumed)
            ));
        }
        let lines = self.shared.iter().filter(|_| is_alone).flat_map(|file| file.lines.iter().enumerate());
        for (_, line) in lines.filter(|(position, _)| !self.used_lines.contains(position)) {
            if line.get("Name").is_some() || line.get("AutoDetect").is_none() {
                ledger.list_beside(line.first(), "this line fits the Gres of no node");
            }
        }
    }
}

/// slurmd does not start with a line for a device that its machine lacks.
fn narrowed<'f, 'a>(mut share: Share<'f, 'a>, wanted: &[Resource]) -> Share<'f, 'a> {
    share.resources.retain(|(_, line)| wanted.iter().any(|item| line.get("Name") == Some(item.name)));
    share.detection = share.detection.filter(|_| wanted.iter().any(|item| item.name == "gpu"));
    share
}

fn total(gpus: &[&Resource]) -> u64 {
    gpus.iter().fold(0, |sum, item| sum.saturating_add(item.count))
}

/// False for lines that were written for another machine.
fn describes(share: &Share, gpus: &[&Resource]) -> bool {
    let is_wanted = |model: &str| {
        gpus.iter().any(|item| item.model.is_none_or(|wanted| wanted.eq_ignore_ascii_case(model)))
    };
    let count = share.gpu_lines().fold(0, |sum: u64, line| sum.saturating_add(line.count()));
    share.detects()
        || share.gpu_lines().any(|line| line.get("NodeName").is_some())
        || (count == total(gpus) && share.gpu_lines().all(|line| line.get("Type").is_none_or(is_wanted)))
}

/// Whether each GPU is one NVIDIA card: no slice of one, and none of another maker.
fn lists_cards(share: &Share, gpus: &[&Resource]) -> bool {
    let minors: Option<Vec<_>> = share.gpu_lines().map(|line| nvidia_minors(line.files()?)).collect();
    minors
        .is_some_and(|minors| minors.concat().into_iter().collect::<HashSet<_>>().len() as u64 == total(gpus))
}

/// The GPUs of a `Gres`, as `gpus` takes them. Slurm counts one where the last field does not start with a digit.
fn groups(gres: &Setting) -> String {
    let group = |entry: &str| {
        let Some(rest) = entry.strip_prefix("gpu:") else { return "1".to_owned() };
        let has_count =
            rest.rsplit(':').next().is_some_and(|last| last.starts_with(|c: char| c.is_ascii_digit()));
        if has_count { rest.to_owned() } else { format!("{rest}:1") }
    };
    let entries = gres.value.split(',').filter(|entry| entry.split(':').next() == Some("gpu"));
    entries.map(group).collect::<Vec<_>>().join(",")
}

/// The `Gres` that these `gpus` become.
fn as_rendered(groups: &str) -> String {
    let mut groups: Vec<_> = groups.split(',').collect();
    groups.sort_by_key(|group| group.split(':').next());
    groups.iter().map(|group| format!("gpu:{group}")).collect::<Vec<_>>().join(",")
}
