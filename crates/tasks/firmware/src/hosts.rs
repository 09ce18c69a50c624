//! The machines of one `hca` command: a cluster's nodes through their agents, or this machine without one.

use std::net::IpAddr;

use connection::{Access, Connection, Error, LocalCall, NodeFailure, Place, Slurm, target};
use fleet::{Answers, Fault};
use nodeset::NodeName;
use protocol::{
    Subject,
    hca::{Cards, Depth, ListCards},
};
use spec::{Cluster, Node};

use super::Scope;

pub struct Hosts<'a> {
    pub access: &'a Access,
    /// `None` on this machine alone.
    pub remote: Option<(&'a Cluster, Connection<'a>)>,
    /// Those that were asked for, in the order of the cluster file.
    pub nodes: Vec<NodeName>,
}

impl<'a> Hosts<'a> {
    pub fn open(scope: Scope<'a>, access: &'a Access, needs_slurm: bool) -> Result<Self, Error> {
        let Scope::Cluster(cluster, selection) = scope else {
            let hostname = agent::hostname().unwrap_or_default();
            let name =
                hostname.split('.').next().and_then(|name| name.parse().ok()).or("localhost".parse().ok());
            return Ok(Self { access, remote: None, nodes: name.into_iter().collect() });
        };
        let mut connection = if needs_slurm {
            Connection::to_slurm(cluster, access)?
        } else {
            Connection::to_none(cluster, access, cluster.controller())?
        };
        connection.reach(&selection.nodes(cluster).map(|node| target(cluster, node)).collect::<Vec<_>>())?;
        let nodes = selection.nodes(cluster).map(|node| node.name.clone()).collect();
        Ok(Self { access, remote: Some((cluster, connection)), nodes })
    }

    pub fn declared(&self, name: &NodeName) -> Option<(&'a Cluster, &'a Node)> {
        let (cluster, _) = self.remote.as_ref()?;
        Some((cluster, cluster.nodes.iter().find(|node| node.name == *name)?))
    }

    /// Other nodes, and later runs, come in at these.
    pub fn ssh_addresses(&self, node: &NodeName) -> Vec<IpAddr> {
        self.declared(node).map(|(_, node)| node.address.into()).into_iter().collect()
    }

    pub fn call_each<C: LocalCall>(&self, calls: Vec<(NodeName, C)>) -> Answers<C::Reply> {
        match &self.remote {
            Some((_, connection)) => connection.fleet.call_each(calls),
            None => calls.into_iter().map(|(node, call)| (node, Place::Here.call(call))).collect(),
        }
    }

    pub fn call<C: LocalCall>(&self, node: &NodeName, call: C) -> Result<C::Reply, Fault> {
        self.remote
            .as_ref()
            .map_or(Place::Here, |(_, connection)| Place::Node(&connection.fleet, node))
            .call(call)
    }

    pub fn list_call(&self, node: &NodeName, depth: Depth) -> ListCards {
        ListCards { depth, ssh_addresses: self.ssh_addresses(node) }
    }

    /// Of the nodes that answer, and why the others do not.
    pub fn cards(&self, depth: Depth) -> (Vec<(NodeName, Cards)>, Vec<NodeFailure>) {
        let mut failures =
            self.remote.as_ref().map(|(_, connection)| connection.failures.clone()).unwrap_or_default();
        let answering = self.nodes.iter().filter(|node| failures.iter().all(|failed| failed.node != **node));
        let calls = answering.map(|node| (node.clone(), self.list_call(node, depth))).collect();
        let mut found = Vec::new();
        for (node, answer) in self.call_each(calls) {
            match answer {
                Ok(cards) => found.push((node, cards)),
                Err(fault) => failures.push(NodeFailure::new(&node, Subject::Node, fault)),
            }
        }
        (found, failures)
    }

    pub fn slurm(&self) -> Slurm<'_> {
        match &self.remote {
            Some((_, connection)) => connection.slurm(),
            None => Slurm::at(Place::Here).with_env([("PATH", agent::hca::search_path())]),
        }
    }

    /// Logs in anew, which frees the node's lock. A jump node takes all other connections with it.
    pub fn redial(&mut self, node: &NodeName) {
        let Some((cluster, connection)) = &mut self.remote else { return };
        let nodes =
            if cluster.ssh.jump.as_ref() == Some(node) { connection.nodes() } else { vec![node.clone()] };
        // A node that does not answer says so at the next call.
        let _ = connection.redial(&nodes);
    }

    pub fn progress(&self, node: &NodeName, text: &str) {
        self.access.console.progress(&format!("{node}: {text}"));
    }
}
