//! Name servers in a plain `resolv.conf`, where a DHCP client on another interface must not erase them.

use askama::Template;
use protocol::{BLOCK_BEGIN, BLOCK_END, Place};

use crate::{
    NodePlan,
    context::Context,
    template::{managed, render},
};

const RESOLV_CONF: &str = "/etc/resolv.conf";
/// dhcpcd puts this file before the lines of its leases. Our hook makes dhclient do so with our block in it.
const HEAD: &str = "/etc/resolv.conf.head";
const DHCPCD_CONF: &str = "/etc/dhcpcd.conf";
/// Other packages fill the folder of hooks too, so the folder does not show that dhclient is there.
const DHCLIENT: &str = "/sbin/dhclient";
pub const SIGNS_OF_DHCP_CLIENTS: [&str; 2] = [DHCPCD_CONF, DHCLIENT];

pub fn plan(plan: &mut NodePlan, at: &Context, lines: String) {
    let has = |path| at.facts().is_some_and(|facts| facts.paths.exists(path));
    plan.block(RESOLV_CONF, Place::First, lines.clone());
    // After that block, so that an undo removes them first and no lease brings the block back.
    if SIGNS_OF_DHCP_CLIENTS.into_iter().any(has) {
        plan.block(HEAD, Place::First, lines);
    }
    if has(DHCLIENT) {
        plan.file("/etc/dhcp/dhclient-exit-hooks.d/beowright", managed(&render(DhclientHook {})));
    }
}

#[derive(Template)]
#[template(path = "etc/dhcp/dhclient-exit-hooks.d/beowright", escape = "none")]
struct DhclientHook {}
