//! `hca firmware`: one node at a time, up to the first failure.

mod choice;
mod file;
mod service;
mod update;

use std::{path::PathBuf, time::Duration};

use connection::{Access, Error, NodeFailure, Plan, drain::Rollout, folded_lines, reboot};
use nodeset::NodeName;
use protocol::{
    Bytes, Problem, ResourceId, Subject, Warnings,
    hca::{CardBurn, Cards, Depth, Image, InspectImage},
};
use serde::Serialize;

use self::{
    choice::{Work, choose},
    service::FIRMWARE,
    update::{Update, follow},
};
use super::{Scope, hosts::Hosts, no_card};

pub struct FirmwareOptions {
    pub image: PathBuf,
    /// The cards' PSID and the image's.
    pub psid_change: Option<(String, String)>,
    /// Goes on where secure firmware allows none.
    pub without_backup: bool,
    /// For a card's links to come back.
    pub link_limit: Duration,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Status {
    Current,
    Updated,
    /// It is the machine that the command runs on.
    NeedsReboot,
    Failed,
    /// An earlier node stopped the run.
    NotStarted,
}

#[derive(Debug, Serialize)]
pub struct Updates {
    pub version: String,
    pub psid: String,
    pub nodes: Vec<NodeUpdate>,
    pub failures: Vec<NodeFailure>,
    pub warnings: Warnings,
}

#[derive(Debug, Serialize)]
pub struct NodeUpdate {
    pub node: NodeName,
    pub status: Status,
    /// This run has left it out of service.
    pub drained: bool,
    pub cards: Vec<CardUpdate>,
}

#[derive(Debug, Serialize)]
pub struct CardUpdate {
    pub address: String,
    pub old_version: String,
    pub old_psid: String,
    /// Its path on the node.
    pub backup: Option<String>,
}

pub fn firmware(scope: Scope, options: &FirmwareOptions, access: &Access) -> Result<Updates, Error> {
    let content = file::read(&options.image)?;
    scope.need_root()?;
    let mut hosts = Hosts::open(scope, access, true)?;
    let found = settled_cards(&mut hosts)?;
    let image = inspect(&hosts, &found, &content, options)?;
    let mut choice = choose(&found, &image, options)?;

    // Those that others rest on go last, the primary controller last of all.
    let missed =
        |work: &Work| hosts.declared(&work.node).and_then(|(cluster, node)| reboot::missed(cluster, node));
    let is_primary = |work: &Work| {
        hosts.declared(&work.node).is_some_and(|(cluster, node)| cluster.controller().name == node.name)
    };
    choice.work.sort_by_key(|work| (missed(work).is_some(), is_primary(work)));
    let mut plan = Plan::default();
    for work in choice.work.iter().filter(|work| work.is_needed()) {
        plan.add_changes(&work.node, &work.changes(&image));
        choice.warnings.extend(
            missed(work).map(|what| (work.node.clone(), format!("while it resets or reboots, {what}"))),
        );
    }
    plan.warnings = folded_lines(&choice.warnings).collect();
    if !plan.changes.is_empty() {
        access.console.confirm(&plan)?;
    }

    let (version, psid) = (image.version.clone(), image.psid.clone());
    let mut updates =
        Updates { version, psid, nodes: Vec::new(), failures: Vec::new(), warnings: plan.warnings };
    let mut rollout = Rollout::new(FIRMWARE, access);
    for work in &choice.work {
        let mut update = Update {
            work,
            image: &image,
            content: &content,
            link_limit: options.link_limit,
            state: None,
            is_contested: false,
            warnings: Vec::new(),
        };
        let has_stopped = updates
            .nodes
            .iter()
            .any(|earlier| matches!(earlier.status, Status::Failed | Status::NeedsReboot));
        let status = match (work.is_needed(), has_stopped) {
            (false, _) => Status::Current,
            (true, true) => Status::NotStarted,
            (true, false) => update.run(&mut hosts, &mut rollout).unwrap_or_else(|why| {
                updates.failures.push(NodeFailure::new(&work.node, ResourceId::AllFirmware, why));
                Status::Failed
            }),
        };
        let card = |card: &CardBurn| CardUpdate {
            address: card.address.clone(),
            old_version: card.before.version.clone(),
            old_psid: card.before.psid.clone(),
            backup: card.backup.clone(),
        };
        let (cards, drained) =
            (update.cards().map(card).collect(), service::is_drained(&rollout, &work.node));
        updates.nodes.push(NodeUpdate { node: work.node.clone(), status, drained, cards });
        updates.warnings.extend(update.warnings);
    }
    Ok(updates)
}

/// Each node's cards, once no burn of an earlier run is at work.
fn settled_cards(hosts: &mut Hosts) -> Result<Vec<(NodeName, Cards)>, Error> {
    loop {
        let (found, failures) = hosts.cards(Depth::Settings);
        if !failures.is_empty() {
            return Err(Error::Nodes { failures, unreachable: Vec::new() });
        }
        let is_burning = |cards: &Cards| cards.burn.as_ref().is_some_and(|state| state.is_running);
        let Some((node, _)) = found.iter().find(|(_, cards)| is_burning(cards)) else { return Ok(found) };
        hosts.progress(node, "waiting for the burn that an earlier run began");
        follow(hosts, node, &mut None, None).map_err(|why| Error::on(node, ResourceId::AllFirmware, why))?;
    }
}

/// The admin's machine need not have mstflint, so a node does it.
fn inspect(
    hosts: &Hosts,
    found: &[(NodeName, Cards)],
    content: &Bytes,
    options: &FirmwareOptions,
) -> Result<Image, Error> {
    let with_card = found.iter().find(|(_, cards)| cards.physical().next().is_some());
    let (node, _) = with_card.ok_or_else(|| no_card(found))?;
    let verdict = hosts
        .call(node, InspectImage(content.clone()))
        .map_err(|fault| Error::on(node, Subject::Node, fault))?;
    verdict.map_err(|why| {
        let next = "download the .bin for the card's PSID again, and compare its checksum";
        Error::Usage(Problem::new(
            format!("{} is no sound firmware image: {why}", options.image.display()),
            next,
        ))
    })
}
