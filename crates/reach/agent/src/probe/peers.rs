//! The second round, in which a node tries its peers.

use std::{net::Ipv4Addr, time::Duration};

use protocol::evidence::{
    Connection, CrossEvidence, CrossExamine, Decoded, Loss, Peer, PeerEvidence, Ping, Probed, RocePing,
    TokenRead,
};

use crate::probe::{
    background::{Job, Pending, in_pool},
    installation::Installation,
    loss, munge, network, ping, roce, shares,
};

/// Enough for a controller that tries a few thousand nodes.
const LIMIT: Duration = Duration::from_secs(30);

enum Outcome {
    Credential(Decoded),
    Name(Probed<Vec<Ipv4Addr>>),
    Ping(Option<Ping>),
    Connection(Connection),
    Roce(RocePing),
    Loss(Option<Loss>),
}

pub fn cross_examine(
    call: &CrossExamine,
    installation: &Installation,
    munge_socket: Option<&str>,
) -> CrossEvidence {
    let start = |token: protocol::evidence::Token| {
        (token.share.clone(), token.writer.clone(), Pending::of_files(move || shares::sees(&token)))
    };
    let reads: Vec<_> = call.tokens.iter().cloned().map(start).collect();
    let numbered = |(index, peer)| {
        let trials = trials(peer, installation, munge_socket).into_iter();
        trials.map(move |trial| Box::new(move || (index, trial())) as Job<(usize, Outcome)>)
    };
    let jobs: Vec<_> = call.peers.iter().enumerate().flat_map(numbered).collect();
    let asked = jobs.len();
    let outcomes = in_pool(jobs, LIMIT);

    let blank = |peer: &Peer| PeerEvidence {
        name: peer.name.clone(),
        credential: None,
        resolves_to: None,
        pings: Vec::new(),
        connections: Vec::new(),
        roce_pings: Vec::new(),
        losses: Vec::new(),
    };
    let mut peers: Vec<_> = call.peers.iter().map(blank).collect();
    let unfinished = asked - outcomes.len();
    for (index, outcome) in outcomes {
        let peer = &mut peers[index];
        match outcome {
            Outcome::Credential(decoded) => peer.credential = Some(decoded),
            Outcome::Name(addresses) => peer.resolves_to = Some(addresses),
            Outcome::Ping(ping) => peer.pings.extend(ping),
            Outcome::Connection(connection) => peer.connections.push(connection),
            Outcome::Roce(ping) => peer.roce_pings.push(ping),
            Outcome::Loss(loss) => peer.losses.extend(loss),
        }
    }
    let tokens = reads.into_iter().map(|(share, writer, read)| TokenRead {
        share,
        writer,
        is_seen: read.wait().flatten(),
    });
    CrossEvidence { peers, tokens: tokens.collect(), unfinished }
}

fn trials(peer: &Peer, installation: &Installation, munge_socket: Option<&str>) -> Vec<Job<Outcome>> {
    let mut jobs: Vec<Job<Outcome>> = Vec::new();
    if let Some(credential) = peer.credential.clone() {
        let (installation, socket) = (installation.clone(), munge_socket.map(str::to_owned));
        jobs.push(Box::new(move || {
            Outcome::Credential(munge::decode(&installation, socket.as_deref(), &credential))
        }));
    }
    let (installation, name) = (installation.clone(), peer.name.clone());
    jobs.push(Box::new(move || Outcome::Name(network::resolve(&installation, name.as_str()))));
    for &(address, mtu) in &peer.addresses {
        jobs.push(Box::new(move || Outcome::Ping(ping::ping(address, mtu).ok())));
    }
    for &(service, address) in &peer.ports {
        jobs.push(Box::new(move || {
            Outcome::Connection(Connection { service, address, failure: network::connect(address).err() })
        }));
    }
    for &listener in &peer.loss_ports {
        jobs.push(Box::new(move || Outcome::Loss(loss::count(listener))));
    }
    for &(own, address) in &peer.roce {
        jobs.push(Box::new(move || {
            Outcome::Roce(RocePing { address, is_answered: roce::is_answered(own, address) })
        }));
    }
    jobs
}
