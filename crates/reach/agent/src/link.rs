//! An interface's live state, and the step that brings it in line with its files.

use std::{
    net::Ipv4Addr,
    path::Path,
    thread,
    time::{Duration, Instant},
};

use ipnet::Ipv4Net;
use protocol::{Link, LinkManager, LinkState, rdma::IpoibMode};
use serde::{Deserialize, de::DeserializeOwned};

use crate::{
    error::{At, Error, Result},
    facts::text,
    link_manager,
    process::run,
    step::{Edit, Sides},
};

const SETTLE_LIMIT: Duration = Duration::from_secs(15);

fn ip<T: DeserializeOwned>(arguments: &[&str]) -> Result<Vec<T>> {
    let argv = [&["ip", "-json"], arguments].concat();
    serde_json::from_str(&run(&argv)?)
        .map_err(|error| Error::Command { command: argv.join(" "), complaint: error.to_string() })
}

/// `None` while the interface is absent, as Thunderbolt's is until the other end is on.
fn observe(name: &str) -> Result<Option<LinkState>> {
    #[derive(Deserialize)]
    struct Interface {
        mtu: u32,
        addr_info: Vec<Address>,
    }
    #[derive(Deserialize)]
    struct Address {
        local: String,
        prefixlen: u8,
        #[serde(default)]
        dynamic: bool,
    }
    #[derive(Deserialize)]
    struct Route {
        gateway: Option<Ipv4Addr>,
    }
    if !Path::new("/sys/class/net").join(name).exists() {
        return Ok(None);
    }
    let Some(found) = ip::<Interface>(&["address", "show", "dev", name])?.pop() else { return Ok(None) };
    let addresses = |dynamic: bool| {
        let of_kind = found.addr_info.iter().filter(|address| address.dynamic == dynamic);
        of_kind
            .filter_map(|address| Ipv4Net::new(address.local.parse().ok()?, address.prefixlen).ok())
            .collect()
    };
    let gateway =
        ip::<Route>(&["-4", "route", "show", "default", "dev", name])?.iter().find_map(|route| route.gateway);
    let mode = match text(mode_file(name)).trim() {
        "connected" => Some(IpoibMode::Connected),
        "datagram" => Some(IpoibMode::Datagram),
        _ => None,
    };
    Ok(Some(LinkState { mtu: found.mtu, mode, fixed: addresses(false), leased: addresses(true), gateway }))
}

pub fn has_lease(name: &str) -> bool {
    observe(name).is_ok_and(|found| found.is_some_and(|found| !found.leased.is_empty()))
}

fn mode_file(name: &str) -> String {
    format!("/sys/class/net/{name}/mode")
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

/// `first` is our first step on it, which knows the MTU to return to.
pub fn edit_to(link: &Link, files_changed: bool, first: Option<&Edit>) -> Result<Option<Edit>> {
    let found = observe(&link.name)?;
    let before = found.clone().unwrap_or_default();
    let usual_mtu = match first {
        Some(Edit::Link { state, .. }) if files_changed && state.before.mtu > 0 => state.before.mtu,
        _ => before.mtu,
    };
    let mtu = link.mtu.unwrap_or(usual_mtu);
    let mode = before.mode.map(|found| link.mode.unwrap_or(found));
    let after = LinkState { mtu, mode, fixed: vec![link.address], leased: Vec::new(), gateway: link.gateway };
    let has_drifted = found.is_some() && !has(&before, &after) && !is_unplugged(&link.name);
    let (name, manager) = (link.name.clone(), link.manager);
    Ok((files_changed || has_drifted).then_some(Edit::Link {
        name,
        manager,
        state: Sides { before, after },
        goes_back: false,
    }))
}

pub fn edit_back(name: &str, manager: LinkManager, earlier: &LinkState) -> Result<Option<Edit>> {
    let state = Sides { before: observe(name)?.unwrap_or_default(), after: earlier.clone() };
    Ok(Some(Edit::Link { name: name.to_owned(), manager, state, goes_back: true }))
}

pub fn set(name: &str, manager: LinkManager, state: &Sides<LinkState>, goes_back: bool) -> Result<()> {
    let wanted = &state.after;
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
