//! What lies beyond a gateway node's uplink: one router, which serves packages and refuses everything else.
//!
//! It has a namespace of its own, so that it knows no way back into the cluster and only NAT gets an answer.

use std::{fs::File, net::Ipv4Addr};

use crate::{
    error::Error,
    home::Home,
    layout::{Node, Outside, Port},
    namespace::{self, ip},
    packages::{Mirror, relay},
    switch,
};

/// The outside lasts as long as the returned file.
pub fn start(
    home: &Home,
    node: &Node,
    uplink: &Port,
    outside: Outside,
    mirror: &Mirror,
) -> Result<File, Error> {
    let network = namespace::new_network()?;
    switch::plug_router(home, node, uplink, &namespace::path_of(&network))?;
    let (router, link) = (outside.router(), switch::ROUTER_LINK);
    namespace::in_network(&network, || {
        namespace::act_as_plain_host();
        ip(&format!("address add {router} dev {link}"))?;
        ip(&format!("link set dev {link} up"))?;
        // Every other address counts as its own, so a lookup or a connection is refused at once.
        ip(&format!("route add {} dev {link} table local", router.trunc()))?;
        ip(&format!("route add local {}/0 dev lo table local", Ipv4Addr::UNSPECIFIED))
    })?;
    relay::serve(&network, router.addr(), mirror)?;
    Ok(network)
}
