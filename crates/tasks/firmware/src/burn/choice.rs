//! Which cards get the image, and why some must not.

use std::collections::HashSet;

use connection::{Error, folded_problems};
use nodeset::NodeName;
use protocol::{
    Action, Change, Problem, ResourceId,
    hca::{Card, CardBurn, Cards, Image, Kind, Phase},
    rdma::version_numbers,
};

use super::FirmwareOptions;

/// One node that has cards for the image.
pub struct Work {
    pub node: NodeName,
    pub cards: Vec<CardBurn>,
    /// Cards that run the image already, of a burn that was not seen through.
    pub done: Vec<CardBurn>,
    /// When the burn began whose record the node had as the plan was made.
    pub record: Option<i64>,
    pub boot_id: String,
    /// OpenSM runs there.
    pub has_manager: bool,
}

impl Work {
    pub fn is_needed(&self) -> bool {
        !self.cards.is_empty() || self.record.is_some()
    }

    pub fn changes(&self, image: &Image) -> Vec<Change> {
        let change = |card: &CardBurn| {
            let Image { version, psid, is_secure, .. } = &card.before;
            let burn = match (card.before.is_same_as(image), is_secure) {
                (true, _) => format!("{version} is on the flash, and does not run yet\nverify"),
                (false, _) => {
                    let backup = if *is_secure { "no backup, " } else { "back up, " };
                    format!(
                        "-{version} for {psid}\n+{} for {}\n{backup}burn, verify",
                        image.version, image.psid
                    )
                }
            };
            let start = match &card.why_reboot {
                Some(why) => format!("reboot the node, since {why}"),
                None if self.has_manager => {
                    "reset the card with OpenSM stopped meanwhile, or reboot the node if that fails"
                        .to_owned()
                }
                None => "reset the card, or reboot the node if that fails".to_owned(),
            };
            let diff = format!("{burn}, and {start}\n");
            Change::new(ResourceId::Firmware(card.address.clone()), Action::Update, diff)
        };
        let rest = "verify what an earlier run left, and put the node back into service\n";
        let rest = Change::new(ResourceId::AllFirmware, Action::Update, rest);
        self.cards.iter().map(change).chain((self.cards.is_empty()).then_some(rest)).collect()
    }
}

pub struct Choice {
    pub work: Vec<Work>,
    pub warnings: Vec<(NodeName, String)>,
}

pub fn choose(
    found: &[(NodeName, Cards)],
    image: &Image,
    options: &FirmwareOptions,
) -> Result<Choice, Error> {
    let from = match &options.psid_change {
        Some((_, to)) if *to != image.psid => {
            let cause = format!("the image is for the PSID {}, and --to-psid names {to}", image.psid);
            return Err(Error::Usage(Problem::new(cause, "check that this is the right image")));
        }
        change => change.as_ref().map(|(from, _)| from),
    };
    let (mut choice, mut refusals) = (Choice { work: Vec::new(), warnings: Vec::new() }, Vec::new());
    for (node, cards) in found {
        let mut warn = |text: String| choice.warnings.push((node.clone(), text));
        let is_meant =
            |card: &&Card| card.flash_psid().is_some_and(|psid| *psid == image.psid || Some(psid) == from);
        let (mut meant, others): (Vec<_>, Vec<_>) = cards.physical().partition(is_meant);
        if meant.is_empty() {
            refusals.extend(others.iter().map(|card| (node.clone(), mismatch(card, image))));
            if others.is_empty() {
                warn("it has no ConnectX card of its own".to_owned());
            }
            continue;
        }
        for card in &others {
            warn(format!(
                "{} stays as it is: its PSID is {}",
                card.address,
                card.flash_psid().map_or("unknown", |psid| psid)
            ));
        }
        // Finishing here would resume the node, and lose what is known of that card.
        for open in
            cards.burn.iter().flat_map(|state| &state.burn.cards).filter(|open| open.phase >= Phase::Burning)
        {
            if others.iter().any(|card| card.address == open.address) {
                let next = "finish that first, with its new or its old image";
                refusals.push((
                    node.clone(),
                    Problem::new(format!("the burn of {} is unfinished", open.address), next),
                ));
            }
        }
        // A card for two sockets shows in two slots, and has one flash.
        let mut seen = HashSet::new();
        meant.retain(|card| card.guid.as_ref().is_none_or(|guid| seen.insert(guid)));
        let (boot_id, record) = (cards.boot_id.clone(), cards.burn.as_ref().map(|state| state.burn.started));
        let has_manager = !cards.manager_units.is_empty();
        let mut work =
            Work { node: node.clone(), cards: Vec::new(), done: Vec::new(), record, boot_id, has_manager };
        for card in meant {
            let earlier =
                cards.burn.iter().flat_map(|state| &state.burn.cards).find(|one| one.address == card.address);
            match prepare(card, earlier, image, options) {
                Err(why) => refusals.push((node.clone(), why)),
                Ok(_) if card.runs(image) => work.done.extend(earlier.cloned()),
                Ok(burn) => {
                    cautions(card, &burn, image).for_each(&mut warn);
                    work.cards.push(burn);
                }
            }
        }
        choice.work.push(work);
    }
    if refusals.is_empty() {
        return Ok(choice);
    }
    let mut lines: Vec<_> = folded_problems(&refusals).map(|refusal| refusal.to_string()).collect();
    let fit = choice
        .work
        .iter()
        .map(|work| &work.node)
        .filter(|node| refusals.iter().all(|(other, _)| other != *node));
    lines.extend(
        Some(nodeset::fold(fit))
            .filter(|fit| !fit.is_empty())
            .map(|fit| format!("-w {fit} takes only the others")),
    );
    Err(Error::usage(format!("refused, so nothing was changed\n{}", lines.join("\n"))))
}

fn mismatch(card: &Card, image: &Image) -> Problem {
    let (name, new) = (card.name(), &image.psid);
    let Some(psid) = card.flash_psid() else { return unreadable(card).into() };
    let next = match card.flash.as_ref().and_then(|flash| never_takes(flash, image)) {
        Some(why) => format!("get the image for {psid}; {why}"),
        None => format!(
            "get the image for {psid}. If you know that it is the same board, pass --from-psid {psid} --to-psid {new}; \
             the wrong board's image ruins a card"
        ),
    };
    Problem::new(format!("PSID mismatch: {name} has {psid}, and the image is for {new}"), next)
}

fn unreadable(card: &Card) -> String {
    format!("the flash of {} cannot be read: {}", card.name(), card.unreadable.first().map_or("", |why| why))
}

/// The first number of a version names the chip.
fn never_takes(flash: &Image, image: &Image) -> Option<&'static str> {
    let chip = |image: &Image| (version_numbers(&image.version).first().copied(), image.device_id);
    if chip(flash) != chip(image) {
        return Some("this image is for another chip");
    }
    (flash.is_secure && flash.psid != image.psid).then_some("secure firmware takes no other PSID")
}

fn prepare(
    card: &Card,
    earlier: Option<&CardBurn>,
    image: &Image,
    options: &FirmwareOptions,
) -> Result<CardBurn, Problem> {
    let before = card.flash.clone().ok_or_else(|| unreadable(card))?;
    if let Some(why) = never_takes(&before, image) {
        return Err(Problem::new(
            format!("{} cannot take the image: {why}", card.name()),
            format!("get the image for {}", before.psid),
        ));
    }
    if before.is_secure && !before.is_same_as(image) && !options.without_backup {
        return Err(Problem::new(
            format!("{} has secure firmware, which cannot be read for a backup", card.name()),
            format!(
                "keep its maker's image of {} at hand, \
             and pass --without-backup",
                before.version
            ),
        ));
    }
    let why_reboot = match card.kind {
        Kind::Mlx4 => Some("a ConnectX-3 cannot be reset".to_owned()),
        _ if [Some(&before.psid), card.psid.as_ref()]
            .into_iter()
            .flatten()
            .any(|psid| *psid != image.psid) =>
        {
            Some("the PSID changes".to_owned())
        }
        _ => card.no_reset.map(|why| why.to_string()),
    };
    let active = card.ports.iter().filter(|port| port.is_active()).map(|port| port.number);
    Ok(CardBurn {
        address: card.address.clone(),
        before,
        active_ports: earlier.map_or_else(|| active.collect(), |earlier| earlier.active_ports.clone()),
        phase: Phase::Waiting,
        backup: earlier.and_then(|earlier| earlier.backup.clone()),
        backup_psid: earlier.and_then(|earlier| earlier.backup_psid.clone()),
        why_reboot,
    })
}

fn cautions(card: &Card, burn: &CardBurn, image: &Image) -> impl Iterator<Item = String> {
    let (address, old) = (&card.address, &burn.before);
    let is_older = version_numbers(&image.version) < version_numbers(&old.version);
    let pending = card.ports.iter().any(|port| port.pending_mode().is_some());
    let carries = card.ports.iter().any(|port| port.carries_ssh) && burn.why_reboot.is_none();
    let cautions = [
        (is_older, format!("{address} goes back from {} to an older version", old.version)),
        (
            old.psid != image.psid,
            format!("{address} gets another board's firmware, which ruins it unless the boards are the same"),
        ),
        (pending, format!("{address} has a new port mode pending, which starts with the firmware")),
        (
            carries,
            format!(
                "{address} carries this connection, which its reset interrupts; the burn does not depend on it"
            ),
        ),
    ];
    cautions.into_iter().filter_map(|(holds, text)| holds.then_some(text))
}
