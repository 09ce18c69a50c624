//! GPUs that are lost or in error.

use std::collections::{BTreeMap, HashMap, HashSet};

use serde::{Deserialize, Serialize};
use text::words::counted;

use super::{Condition, Evaluation};
use crate::{
    api::{Alert, AlertKind, Severity},
    feed::{Gpu, GpuListing, Gpus, Slurm},
    status::GPUS,
};

const FELL_OFF_THE_BUS: u32 = 79;

/// What is known of how many GPUs each node should have.
#[derive(Clone, Copy)]
pub enum Wanted<'a> {
    NoSlurm,
    NotYetKnown,
    By(&'a Slurm),
}

impl Wanted<'_> {
    /// By node.
    fn counts(&self) -> HashMap<&str, Option<usize>> {
        let Self::By(slurm) = self else { return HashMap::new() };
        slurm.nodes.iter().map(|node| (node.name.as_str(), node.gpus.map(|count| count as usize))).collect()
    }
}

/// By node: how many cards it has at least when none is lost. With MIG, only they can be counted. It is stored.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct FullSets(BTreeMap<String, FullSet>);

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
struct FullSet {
    cards: usize,
    /// Slurm's count, for which that holds.
    wanted: usize,
}

impl FullSets {
    pub fn learn(&mut self, gpus: &Gpus, wanted: Wanted) {
        let (counts, cards) = (wanted.counts(), cards(gpus));
        let needing_reset: HashSet<_> =
            gpus.gpus.iter().filter(|gpu| gpu.needs_reset).map(|gpu| gpu.node.as_str()).collect();
        for listing in &gpus.listings {
            let node = listing.node.as_str();
            let Some(&Some(wanted)) = counts.get(node) else { continue };
            let earlier = self.0.get(node).filter(|set| set.wanted == wanted).map_or(0, |set| set.cards);
            let (all, to_reset) = (cards.get(node).copied().unwrap_or(0), needing_reset.contains(node));
            // A split card that fails is taken for a whole one, so the count falls short with no card missing.
            let lacks_a_card =
                lost(listing, Some(wanted)).is_some() && listing.failures.is_empty() && !to_reset;
            let least = all + usize::from(lacks_a_card);
            self.0.insert(node.to_owned(), FullSet { cards: earlier.max(least), wanted });
        }
    }
}

/// By node, of those that list any.
fn cards(gpus: &Gpus) -> HashMap<&str, usize> {
    let mut cards = HashMap::new();
    gpus.gpus.iter().for_each(|gpu| *cards.entry(gpu.node.as_str()).or_default() += 1);
    cards
}

/// By GPU: how many remapped rows were accepted as normal. A card keeps that count for life. It is stored.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct NormalRows(BTreeMap<String, u64>);

impl NormalRows {
    /// Records the present counts of the GPUs that these alerts are about.
    pub fn accept(&mut self, gpus: &Gpus, accepted: &[Alert]) {
        for gpu in &gpus.gpus {
            let is_meant = |worn: Condition| accepted.iter().any(|alert| alert.key == worn.alert.key);
            if self.worn(gpu).is_some_and(is_meant) {
                self.0.extend(gpu.uncorrectable_remapped_rows.map(|rows| (card(gpu), rows)));
            }
        }
    }

    /// With its default counters, DCGM's exporter reports no memory errors, but it reports the rows remapped after them.
    fn worn(&self, gpu: &Gpu) -> Option<Condition> {
        let normal = self.0.get(&card(gpu)).copied().unwrap_or(0);
        let rows = gpu.uncorrectable_remapped_rows.filter(|&rows| rows > normal)?;
        let what = format!("has remapped {} after uncorrected memory errors", counted(rows as usize, "row"));
        let mut condition = of_gpu(gpu, "/rows", &what)
            .fix("reboot the node, unless that was done since. Then accept this, and only a further row is an alert");
        (condition.alert.severity, condition.alert.acceptable) = (Severity::Warning, true);
        Some(condition)
    }
}

fn card(gpu: &Gpu) -> String {
    gpu.uuid.clone().unwrap_or_else(|| format!("{}/{}", gpu.node, gpu.index))
}

fn of_gpu(gpu: &Gpu, topic: &str, what: &str) -> Condition {
    let Gpu { node, index, .. } = gpu;
    let summary = format!("GPU {index} of {node} {what}");
    Condition::new(GPUS, AlertKind::GpuError, &format!("{node}/{index}{topic}"), node.clone(), summary)
        .seen(gpu.model.iter().chain(&gpu.uuid).cloned())
        .on([node])
}

/// Those that mean a fault of the card, and not of a program.
fn meaning_of_xid(xid: u32) -> Option<&'static str> {
    Some(match xid {
        48 | 95 | 140 => "has had an uncorrected memory error",
        62 => "has a halted controller",
        64 => "could not set bad memory aside",
        74 => "has had an error of NVLink",
        FELL_OFF_THE_BUS => "has fallen off the bus",
        119 | 120 => "has had an error of its GSP",
        _ => return None,
    })
}

fn reboot(node: &str) -> String {
    format!("run `beowright node reboot {node}`; if it comes back, the card or its power supply needs repair")
}

fn in_error(gpu: &Gpu, failure: Option<&String>) -> Option<Condition> {
    let errors = gpu.uncorrected_ecc_errors.filter(|&count| count > 0);
    let signs = [
        gpu.last_xid.and_then(|xid| Some(format!("{} (Xid {xid})", meaning_of_xid(xid)?))),
        errors.map(|count| format!("has had {}", counted(count as usize, "uncorrected memory error"))),
        (gpu.row_remap_failed == Some(true)).then(|| "cannot remap a bad row of its memory".to_owned()),
        gpu.needs_reset.then(|| "needs a reset".to_owned()),
        failure.map(|words| format!("cannot be read: nvidia-smi says {words}")),
    ];
    let signs: Vec<_> = signs.into_iter().flatten().collect();
    (!signs.is_empty()).then(|| of_gpu(gpu, "", &signs.join(", and ")).fix(reboot(&gpu.node)))
}

fn lost(
    GpuListing { node, devices, losses, complaint, .. }: &GpuListing,
    wanted: Option<usize>,
) -> Option<Condition> {
    let lack = devices.zip(wanted).filter(|(devices, wanted)| devices < wanted);
    let summary = match (lack, losses.len()) {
        (Some((devices, wanted)), _) => {
            format!("{node} shows {devices} of the {} that Slurm gives it", counted(wanted, "GPU"))
        }
        (None, 0) => return None,
        (None, count) => format!("{node} has lost {}", counted(count, "GPU")),
    };
    let condition = Condition::new(GPUS, AlertKind::GpuLost, node, node.clone(), summary)
        .seen(losses.iter().chain(complaint).map(|line| format!("nvidia-smi: {line}")))
        .fix(reboot(node))
        .on([node]);
    // An exporter that has just started may not list them all.
    Some(Condition { patience: if losses.is_empty() { 2 } else { 1 }, ..condition })
}

pub fn evaluate_gpus(gpus: &Gpus, wanted: Wanted, normal: &NormalRows, full: &FullSets) -> Evaluation {
    let (counts, cards) = (wanted.counts(), cards(gpus));
    let count = |node: &str| *counts.get(node)?;
    let listings: HashMap<_, _> = gpus.listings.iter().map(|listing| (&listing.node, listing)).collect();
    let mut conditions: Vec<_> = gpus.listings.iter().filter_map(|own| lost(own, count(&own.node))).collect();
    let lacking: HashSet<_> = conditions.iter().map(|condition| condition.alert.subject.clone()).collect();
    // The driver keeps only its last Xid, so a program's may have taken the place of the card's.
    let mut masked = HashSet::new();
    for gpu in &gpus.gpus {
        let has_gone = gpu.last_xid == Some(FELL_OFF_THE_BUS) && lacking.contains(&gpu.node);
        let failure = listings.get(&gpu.node).and_then(|listing| listing.failures.get(&gpu.index));
        let error = in_error(gpu, failure).map(|error| error.explained_if(has_gone));
        conditions.extend(normal.worn(gpu).map(|worn| worn.explained_if(error.is_some())));
        conditions.extend(error);
        masked.extend((gpu.last_xid > Some(0)).then(|| of_gpu(gpu, "", "").alert.key));
    }
    let listed: HashSet<_> = gpus.listings.iter().map(|listing| listing.node.clone()).collect();
    // One that Slurm no longer knows has left the cluster.
    let known: Option<HashSet<_>> = matches!(wanted, Wanted::By(_)).then(|| {
        let unreachable = gpus.unreachable.iter().map(|own| own.node.as_str());
        counts.keys().copied().chain(unreachable).map(str::to_owned).collect()
    });
    let may_lack_some = |GpuListing { node, devices, .. }: &&GpuListing| {
        let cards = cards.get(node.as_str()).copied().unwrap_or(0);
        match count(node) {
            Some(wanted) => {
                devices.is_none() && cards < wanted && full.0.get(node).is_none_or(|set| cards < set.cards)
            }
            None => cards == 0,
        }
    };
    let doubtful: HashSet<_> =
        gpus.listings.iter().filter(may_lack_some).map(|own| own.node.clone()).collect();
    let is_count_unknown = matches!(wanted, Wanted::NotYetKnown);
    Evaluation::new(GPUS, conditions).with_unobserved(move |alert| match alert.kind {
        _ if !listed.contains(&alert.subject) => {
            known.as_ref().is_none_or(|known| known.contains(&alert.subject))
        }
        _ if doubtful.contains(&alert.subject) => true,
        AlertKind::GpuLost => is_count_unknown,
        _ => lacking.contains(&alert.subject) || masked.contains(&alert.key),
    })
}
