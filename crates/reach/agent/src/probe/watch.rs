//! The agent behind the monitor's key. It runs as root for a caller who is not, and tells only of this node's health.

use std::{fs, net::Ipv4Addr, path::Path};

use protocol::{
    evidence::{CrossExamine, Examine, MonitorState, Probed},
    expected::{Expected, WatchSettings},
    stored,
    wire::Request,
};

use crate::{probe::prober::Prober, systemd};

const REFUSAL: &str = "this key may only ask for the node's health";

/// The probes that such a caller gets, and what this node should be.
pub fn settings() -> Probed<(Prober, Expected)> {
    let path = WatchSettings::PATH;
    let bytes = fs::read(path).map_err(|error| format!("cannot read {path}: {error}"))?;
    let WatchSettings { node, admin } =
        stored::decode(WatchSettings::VERSION, &bytes).map_err(|error| format!("{path} {error}"))?;
    Ok((Prober::for_the_monitor(admin), node))
}

pub(crate) fn monitor_state() -> crate::error::Result<MonitorState> {
    let is_running = systemd::observe(&[WatchSettings::MONITOR])?.values().all(|state| state.running);
    Ok(MonitorState { is_running, working_receivers: working_receivers(MonitorState::RECEIVERS_FOLDER) })
}

/// The receivers that this node's monitor has marked as working. If the folder cannot be read, none counts as working.
pub fn working_receivers(folder: impl AsRef<Path>) -> Vec<String> {
    let markers = fs::read_dir(folder).into_iter().flatten().flatten();
    markers.filter_map(|marker| marker.file_name().into_string().ok()).collect()
}

/// The caller names no script, file or account, and no address outside the cluster's networks.
pub fn narrow(request: Request, node: &Expected) -> Probed<Request> {
    match request {
        Request::ReadClock(_) | Request::ReadGpus(_) | Request::ReadMonitor(_) | Request::Tidy(_) => {
            Ok(request)
        }
        Request::Examine(Examine { nonce, .. }) => {
            Ok(Examine { expected: node.clone(), nonce, is_witness: false, rehearses: false }.into())
        }
        Request::CrossExamine(CrossExamine { mut peers, .. }) => {
            let is_ours = |address: &Ipv4Addr| node.ports.iter().any(|port| port.address.contains(address));
            for peer in &mut peers {
                peer.credential = None;
                peer.addresses.retain(|(address, mtu)| is_ours(address) && (576..=65_536).contains(mtu));
                peer.ports.retain(|(_, address)| is_ours(address.ip()));
                peer.loss_ports.clear();
                peer.roce.retain(|(from, to)| is_ours(from) && is_ours(to));
            }
            Ok(CrossExamine { peers, tokens: Vec::new() }.into())
        }
        _ => Err(REFUSAL.to_owned()),
    }
}

#[cfg(test)]
mod tests {
    use protocol::{
        evidence::{IsRunning, Peer, Service, Token},
        expected::SiteScript,
        wire::{Exec, Lock, Look, Put, Survey},
    };
    use serde_json::json;

    use super::*;

    fn node() -> Expected {
        let ports = json!([{ "network": "lan", "address": "10.0.0.1/24" }]);
        serde_json::from_value(json!({
            "name": "n1", "duties": {}, "is_alone": false, "ports": ports,
            "shares": [], "users": [], "packages": [], "scripts": [], "silenced": [],
        }))
        .unwrap()
    }

    #[test]
    fn nothing_is_run_read_or_written_for_the_caller() {
        let requests: [Request; 6] = [
            Exec::new(["id"], 1).into(),
            Look::default().into(),
            Survey::default().into(),
            Put { name: "a".into(), content: None }.into(),
            Lock { holder: "a".into() }.into(),
            IsRunning { unit: "ssh".into() }.into(),
        ];
        for request in requests {
            assert_eq!(narrow(request, &node()).unwrap_err(), REFUSAL);
        }
    }

    #[test]
    fn the_node_is_examined_by_its_own_file() {
        let script =
            SiteScript { name: "a".into(), text: "id".into(), seconds: 1, only_warns: false, fix: None };
        let expected = Expected { scripts: vec![script], ..node() };
        let asked = Examine { expected, nonce: "1".into(), is_witness: true, rehearses: true };
        let Ok(Request::Examine(call)) = narrow(asked.into(), &node()) else { panic!() };
        assert_eq!((call.expected, call.is_witness, call.rehearses), (node(), false, false));
    }

    #[test]
    fn only_the_clusters_addresses_are_tried() {
        let [inside, outside] = [[10, 0, 0, 2], [192, 0, 2, 1]].map(Ipv4Addr::from);
        let peer = Peer {
            name: node().name,
            credential: Some("MUNGE:".into()),
            addresses: vec![(inside, 1500), (outside, 1500)],
            ports: [inside, outside].map(|ip| (Service::Ssh, std::net::SocketAddrV4::new(ip, 22))).into(),
            roce: vec![(inside, outside)],
            loss_ports: vec![std::net::SocketAddrV4::new(inside, 22)],
        };
        let token = Token { share: "/".into(), writer: node().name, path: "/root/a".into(), uid: 0, gid: 0 };
        let asked = CrossExamine { peers: vec![peer], tokens: vec![token] };
        let Ok(Request::CrossExamine(call)) = narrow(asked.into(), &node()) else { panic!() };
        let peer = &call.peers[0];
        assert_eq!((&peer.addresses[..], peer.ports.len()), (&[(inside, 1500)][..], 1));
        assert!(call.tokens.is_empty() && peer.credential.is_none() && peer.roce.is_empty());
        assert!(peer.loss_ports.is_empty());
    }
}
