//! A network interface whose manager has taken up its files.

use std::{
    thread,
    time::{Duration, Instant},
};

use protocol::{Action, Effect, Link, LinkManager, LinkState, ResourceId, rdma::IpoibMode};
use serde::{Deserialize, Serialize};

use super::{Context, Edit, Kind, Sides, Step, Turn, words::changed_lines};
use crate::{
    error::{At, Error, Result},
    files::text,
    link::{mode_file, observe},
    link_manager,
    process::run,
};

const SETTLE_LIMIT: Duration = Duration::from_secs(15);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct LinkEdit {
    name: String,
    manager: LinkManager,
    state: Sides<LinkState>,
    /// Then it also restores what was set by hand.
    goes_back: bool,
}

/// It has no `presumed`, since nobody knows any more which address the interface had before us.
impl Kind for LinkEdit {
    type Wanted<'a> = &'a Link;

    fn towards(link: &Link, node: &Context) -> Result<Option<Self>> {
        let (name, files_changed) = (link.name.clone(), node.pending.has(&Link::reader(&link.name)));
        let found = observe(&name)?;
        let before = found.clone().unwrap_or_default();
        // Our first step on it knows the MTU to return to.
        let usual_mtu =
            match node.claims.steps.get(&ResourceId::Interface(name.clone())).map(|step| &step.edit) {
                Some(Edit::Link(first)) if files_changed && first.state.before.mtu > 0 => {
                    first.state.before.mtu
                }
                _ => before.mtu,
            };
        let mtu = link.mtu.unwrap_or(usual_mtu);
        let mode = before.mode.map(|found| link.mode.unwrap_or(found));
        let after =
            LinkState { mtu, mode, fixed: vec![link.address], leased: Vec::new(), gateway: link.gateway };
        let has_drifted = found.is_some() && !has(&before, &after) && !is_unplugged(&name);
        let edit = Self { name, manager: link.manager, state: Sides { before, after }, goes_back: false };
        Ok((files_changed || has_drifted).then_some(edit))
    }

    fn back(&self, _: &Step, _: &mut Context) -> Result<Option<Self>> {
        let state =
            Sides { before: observe(&self.name)?.unwrap_or_default(), after: self.state.before.clone() };
        Ok(Some(Self { name: self.name.clone(), manager: self.manager, state, goes_back: true }))
    }

    fn describe(&self) -> (Action, String) {
        let changed = changed_lines(&lines(&self.state.before), &lines(&self.state.after));
        (Action::Restart, format!("through {}\n{changed}", self.manager))
    }

    /// A lease that becomes a fixed address is lost for a moment too.
    fn effects(&self) -> Vec<Effect> {
        let Sides { before, after } = &self.state;
        let fixed = before.fixed.iter().filter(|address| !after.fixed.contains(address));
        let leased = before.leased.iter().filter(|address| !after.leased.contains(address));
        let lost = fixed.chain(leased).copied().map(Effect::RemovesAddress);
        [Effect::ResetsInterface(self.name.clone())].into_iter().chain(lost).collect()
    }

    fn make(&self, node: &mut Context) -> Result<()> {
        set(&self.name, self.manager, &self.state.after, self.goes_back)?;
        node.pending.clear(&Link::reader(&self.name))
    }

    fn turn(&self) -> Turn {
        Turn::Readers { is_automount: false }
    }
}

fn lines(state: &LinkState) -> Vec<String> {
    let fixed = state.fixed.iter().map(|address| format!("address {address}"));
    let leased = state.leased.iter().map(|address| format!("address {address}, from DHCP"));
    let gateway = state.gateway.map(|gateway| format!("gateway {gateway}"));
    fixed
        .chain(leased)
        .chain(gateway)
        .chain(state.mode.map(|mode| format!("{mode} mode")))
        .chain([format!("mtu {}", state.mtu)])
        .collect()
}

/// OFED's driver refuses this while the interface is up.
fn set_mode(name: &str, mode: IpoibMode) -> Result<()> {
    let write = || std::fs::write(mode_file(name), format!("{mode}\n")).at("write", mode_file(name));
    write().or_else(|_| {
        run(&["ip", "link", "set", "dev", name, "down"])?;
        write().and(run(&["ip", "link", "set", "dev", name, "up"]).map(drop))
    })
}

/// Up, but with no cable or no peer. Some managers hold the address back until there is one.
fn is_unplugged(name: &str) -> bool {
    text(format!("/sys/class/net/{name}/carrier")).trim() == "0"
}

fn has(found: &LinkState, wanted: &LinkState) -> bool {
    wanted.fixed.iter().all(|address| found.fixed.contains(address))
        && wanted.gateway.is_none_or(|gateway| found.gateway == Some(gateway))
        && found.mtu == wanted.mtu
        && found.mode == wanted.mode
}

fn set(name: &str, manager: LinkManager, wanted: &LinkState, goes_back: bool) -> Result<()> {
    let Some(found) = observe(name)? else { return link_manager::reload(manager) };
    for address in found.fixed.iter().rev().filter(|address| !wanted.fixed.contains(address)) {
        run(&["ip", "address", "delete", &address.to_string(), "dev", name])?;
    }
    let new_mode = wanted.mode.filter(|&mode| found.mode.is_some_and(|found| found != mode));
    new_mode.map_or(Ok(()), |mode| set_mode(name, mode))?;
    if (wanted.mtu != found.mtu || new_mode.is_some()) && wanted.mtu > 0 {
        run(&["ip", "link", "set", "dev", name, "mtu", &wanted.mtu.to_string()])?;
    }
    let activated = link_manager::activate(manager, name);
    let is_settled =
        |found: &LinkState| has(found, wanted) && found.leased.is_empty() == wanted.leased.is_empty();
    let began = Instant::now();
    let now = loop {
        // A manager first takes everything away, and needs a moment even for that.
        thread::sleep(Duration::from_millis(500));
        let now = observe(name)?.unwrap_or_default();
        if is_settled(&now) || began.elapsed() > SETTLE_LIMIT || activated.is_err() && !goes_back {
            break now;
        }
    };
    if goes_back {
        return restore_by_hand(name, &now, wanted);
    }
    match activated {
        _ if is_unplugged(name) => Ok(()),
        Ok(()) if !has(&now, wanted) => Err(Error::refused(
            format!("{manager} did not give {name} its address, gateway and MTU"),
            "read its log with `journalctl -b`; another of its files may outrank ours",
        )),
        other => other,
    }
}

/// An address that was typed in with `ip` is in no manager's files, and may be the only way in.
fn restore_by_hand(name: &str, now: &LinkState, earlier: &LinkState) -> Result<()> {
    for address in earlier.fixed.iter().filter(|address| !now.fixed.contains(address)) {
        run(&["ip", "link", "set", "dev", name, "up"])?;
        run(&["ip", "address", "replace", &address.to_string(), "dev", name])?;
    }
    if let Some(gateway) = earlier.gateway.filter(|_| now.gateway.is_none() && earlier.leased.is_empty()) {
        run(&["ip", "route", "append", "default", "via", &gateway.to_string(), "dev", name])?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_address_that_goes_is_lost() {
        let [old, leased, kept] =
            ["10.0.0.1/24", "10.0.0.2/24", "10.0.0.3/24"].map(|text| text.parse().unwrap());
        let before =
            LinkState { mtu: 1500, fixed: vec![old, kept], leased: vec![leased], ..LinkState::default() };
        let after = LinkState { mtu: 9000, fixed: vec![kept], ..LinkState::default() };
        let state = Sides { before, after };
        let edit = LinkEdit { name: "eno1".into(), manager: LinkManager::Networkd, state, goes_back: false };
        assert_eq!(edit.effects()[1..], [old, leased].map(Effect::RemovesAddress));
    }
}
