//! An interface's live state.

use std::{net::Ipv4Addr, path::Path};

use ipnet::Ipv4Net;
use protocol::{LinkState, rdma::IpoibMode};
use serde::{Deserialize, de::DeserializeOwned};

use crate::{
    error::{Error, Result},
    files::text,
    process::run,
};

fn ip<T: DeserializeOwned>(arguments: &[&str]) -> Result<Vec<T>> {
    let argv = [&["ip", "-json"], arguments].concat();
    serde_json::from_str(&run(&argv)?)
        .map_err(|error| Error::Command { command: argv.join(" "), complaint: error.to_string() })
}

/// `None` while the interface is absent, as Thunderbolt's is until the other end is on.
pub fn observe(name: &str) -> Result<Option<LinkState>> {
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

pub fn mode_file(name: &str) -> String {
    format!("/sys/class/net/{name}/mode")
}
