//! The GPUs that Slurm hands out: as declared, else as found, else as remembered.

use std::collections::HashMap;

use protocol::{Gpu, rdma::Stack};
use spec::{Cluster, GpuGroup, Node};

use super::{Known, Notes};
use crate::{
    Member,
    derived::{
        gpus::{awaits_gpu_driver, keeps_own_gres},
        options::{names_own_gpus, option},
    },
};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Card {
    pub minor: u32,
    /// What jobs name in `--gres=gpu:KIND:N`. A node's cards all have one, or none has.
    pub kind: Option<String>,
}

/// By position.
pub fn settle(cluster: &Cluster, known: &Known, members: &[Member], notes: &mut Notes) -> Vec<Vec<Card>> {
    let facts: HashMap<_, _> = known.iter().copied().collect();
    let (mut all, mut warnings, mut overclaims) = (Vec::new(), Vec::new(), Vec::new());
    for (node, member) in cluster.nodes.iter().zip(members) {
        if !node.roles.compute || (node.gpus.is_none() && names_own_gpus(node)) {
            all.push(Vec::new());
            continue;
        }
        let facts = facts.get(&node.name);
        let cards = match &node.gpus {
            Some(groups) => declared(
                groups,
                facts.map(|facts| &facts.gpus).filter(|found| !found.is_empty()).unwrap_or(&member.gpus),
            ),
            None => discovered(&member.gpus),
        };
        let cards = listed(node).filter(|listed| kinds(listed) == kinds(&cards)).unwrap_or(cards);
        // The site's own file may name slices of cards, or another maker's.
        let facts = facts.filter(|facts| !keeps_own_gres(cluster, node, facts));
        if let Some(facts) = facts.filter(|facts| !awaits_gpu_driver(cluster, node, facts)) {
            let (wanted, found) = (cards.len(), facts.gpus.len());
            let idle = (facts.gpu_cards as usize).saturating_sub(found);
            let driverless = if idle > 0 {
                format!(" ({idle} of its NVIDIA cards have no driver)")
            } else {
                String::new()
            };
            if wanted > member.gpus.len() {
                overclaims.push((
                    &node.name,
                    format!("the file gives it {wanted} GPUs, and it has {found}{driverless}"),
                ));
            } else if wanted > found {
                let advice = "Repair it, or declare its `gpus` to accept the loss";
                warnings.push((
                    &node.name,
                    format!("it had {wanted} GPUs, and now has {found}{driverless}. {advice}"),
                ));
            } else if idle > 0 && node.gpus.is_none() {
                warnings.push((
                    &node.name,
                    format!("Slurm gets {found} GPUs{driverless}; `gpus` in `hardware` settles that"),
                ));
            }
        }
        all.push(cards);
    }
    notes.warn(warnings);
    notes.warn_each(known, |facts| {
        let Stack { nvidia: Some(driver), cuda: Some(cuda), .. } = &facts.rdma.stack else { return None };
        let needed = facts.rdma.stack.driver_needed_by_cuda()?;
        Some(format!("CUDA {cuda} needs NVIDIA's driver {needed} or later, and it runs {}", driver.version))
    });
    notes.refuse(overclaims, "install NVIDIA's driver, as `packages` can, and reboot if it is there already; or correct `gpus`: slurmd would not start");
    all
}

/// The cards that the node's `gres` lines name, if they name only whole NVIDIA cards.
fn listed(node: &Node) -> Option<Vec<Card>> {
    let mut cards = Vec::new();
    for line in node.gres.as_deref()?.iter().filter(|line| option(line, "Name") == Some("gpu")) {
        let minors = slurm::gres::nvidia_minors(option(line, "File").or(option(line, "Files"))?)?;
        let kind = option(line, "Type").map(str::to_owned);
        cards.extend(minors.into_iter().map(|minor| Card { minor, kind: kind.clone() }));
    }
    cards.sort_by_key(|card| card.minor);
    Some(cards)
}

fn kinds(cards: &[Card]) -> Vec<&Option<String>> {
    let mut kinds: Vec<_> = cards.iter().map(|card| &card.kind).collect();
    kinds.sort();
    kinds
}

fn discovered(found: &[Gpu]) -> Vec<Card> {
    let kinds: Option<Vec<_>> = found.iter().map(|gpu| kind_of(gpu.model.as_ref()?)).collect();
    let card = |(index, gpu): (usize, &Gpu)| Card {
        minor: gpu.minor,
        kind: kinds.as_ref().map(|kinds| kinds[index].clone()),
    };
    found.iter().enumerate().map(card).collect()
}

/// Each declared GPU takes a device of its model if there is one, and else the next that is free.
fn declared(groups: &[GpuGroup], found: &[Gpu]) -> Vec<Card> {
    let wanted: Vec<_> = groups.iter().flat_map(|group| (0..group.count).map(|_| &group.model)).collect();
    let mut free = found.to_vec();
    let mut take = |model: &String| {
        let is_it = |gpu: &Gpu| {
            gpu.model
                .as_ref()
                .and_then(|name| kind_of(name))
                .is_some_and(|kind| kind.eq_ignore_ascii_case(model))
        };
        Some(free.remove(free.iter().position(is_it)?).minor)
    };
    let matched: Vec<_> = wanted.iter().map(|model| model.as_ref().and_then(&mut take)).collect();
    let mut rest = free.iter().map(|gpu| gpu.minor).chain(found.last().map_or(0, |gpu| gpu.minor + 1)..);
    let card = |(model, minor): (&Option<String>, Option<u32>)| {
        Some(Card { minor: minor.or_else(|| rest.next())?, kind: model.clone() })
    };
    let mut cards: Vec<_> = wanted.into_iter().zip(matched).filter_map(card).collect();
    cards.sort_by_key(|card| card.minor);
    cards
}

/// The short name that people use: up to the model number, without the brand.
fn kind_of(model: &str) -> Option<String> {
    let lower = model.to_ascii_lowercase();
    let is_telling = |word: &&str| !["", "nvidia", "tesla", "geforce", "quadro"].contains(word);
    let words: Vec<_> = lower.split(|c: char| !c.is_ascii_alphanumeric()).filter(is_telling).collect();
    let number = words
        .iter()
        .position(|word| word.contains(|c: char| c.is_ascii_digit()))
        .map_or(words.len(), |at| at + 1);
    let variants = words[number..].iter().take_while(|word| ["ti", "super", "ada"].contains(word)).count();
    Some(words[..number + variants].concat())
        .filter(|kind| kind.starts_with(|c: char| c.is_ascii_alphabetic()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_model_gets_its_everyday_name() {
        let models = [
            "NVIDIA H100 80GB HBM3",
            "Tesla V100-SXM2-16GB",
            "NVIDIA GeForce GTX 1080 Ti",
            "NVIDIA TITAN V",
            "NVIDIA RTX 6000 Ada Generation",
        ];
        assert_eq!(
            models.map(|model| kind_of(model).unwrap()),
            ["h100", "v100", "gtx1080ti", "titanv", "rtx6000ada"]
        );
        assert_eq!(kind_of("NVIDIA ,=\n"), None);
    }

    #[test]
    fn declared_models_find_their_devices() {
        let gpu = |minor, model: &str| Gpu { minor, model: Some(model.into()) };
        let group = |model: &str| GpuGroup { model: Some(model.into()), count: 1 };
        let cards = declared(&[group("big"), group("t4")], &[gpu(0, "Tesla T4"), gpu(2, "NVIDIA A100")]);
        let cards: Vec<_> = cards.iter().map(|card| (card.minor, card.kind.as_deref().unwrap())).collect();
        assert_eq!(cards, [(0, "t4"), (2, "big")]);
    }
}
