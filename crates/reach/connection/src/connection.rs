//! The connections to one cluster, and which of its nodes have dropped out.

use std::{
    collections::{HashMap, HashSet},
    path::PathBuf,
    sync::Arc,
    time::Duration,
};

use fleet::{Fault, Fleet, Operator, Settings, Stopwatch, Target, Transport};
use nodeset::NodeName;
use plan::Member;
use protocol::{
    Problem, Subject,
    wire::{Call, Lock},
};
use spec::{Cluster, Node};

use crate::{Error, NodeFailure, Place, Plan, Slurm};

/// The person at the terminal.
pub trait Console: Operator {
    fn progress(&self, text: &str);

    /// Shows the plan. An error ends the operation before anything is changed.
    fn confirm(&self, plan: &Plan) -> Result<(), Error>;
}

/// How to reach nodes, beyond what the cluster file says.
#[derive(Clone)]
pub struct Access {
    pub console: Arc<dyn Console>,
    pub transport: Transport,
    pub timeout: Duration,
    pub fanout: usize,
    pub accept_new_host_keys: bool,
    /// Who is at work, for the lock and the history.
    pub admin: String,
}

impl Access {
    pub fn fleet(
        &self,
        user: Option<String>,
        config: Option<PathBuf>,
        jump: Option<Target>,
    ) -> Result<Fleet, Error> {
        if let Some(Err(error)) = config.as_ref().map(std::fs::File::open) {
            let path = config.unwrap_or_default();
            let next = "correct its path; `beowright lab up` writes one for a practice cluster";
            return Err(Error::Usage(Problem::new(
                format!("cannot read the SSH configuration {}: {error}", path.display()),
                next,
            )));
        }
        let Self { timeout, fanout, accept_new_host_keys, .. } = *self;
        let settings = Settings { user, config, jump, timeout, fanout, accept_new_host_keys };
        Fleet::new(self.transport.clone(), settings, self.console.clone())
            .map_err(|error| Error::failed(format!("cannot start: {error}")))
    }

    pub fn fleet_of(&self, cluster: &Cluster) -> Result<Fleet, Error> {
        let jump = cluster.nodes.iter().find(|node| Some(&node.name) == cluster.ssh.jump.as_ref());
        self.fleet(
            cluster.ssh.user.clone(),
            cluster.ssh.config.clone(),
            jump.map(|node| target(cluster, node)),
        )
    }
}

/// The nodes that `-w` names, or all.
#[derive(Debug, Clone, Default)]
pub struct Selection(Option<HashSet<NodeName>>);

impl Selection {
    pub fn parse(range: Option<&str>, cluster: &Cluster) -> Result<Self, Error> {
        let Some(range) = range else { return Ok(Self(None)) };
        let nodes = cluster.select(range).map_err(Error::Usage)?;
        Ok(Self::of(nodes.into_iter().map(|node| node.name.clone())))
    }

    pub fn of(nodes: impl IntoIterator<Item = NodeName>) -> Self {
        Self(Some(nodes.into_iter().collect()))
    }

    pub fn is_all(&self) -> bool {
        self.0.is_none()
    }

    pub fn has(&self, name: &str) -> bool {
        self.0.as_ref().is_none_or(|names| names.contains(name))
    }

    pub fn nodes<'a>(&self, cluster: &'a Cluster) -> impl Iterator<Item = &'a Node> {
        cluster.nodes.iter().filter(|node| self.has(node.name.as_str()))
    }
}

/// `ssh_host` may be an address that the node lost when it was given its own.
pub fn target(cluster: &Cluster, node: &Node) -> Target {
    let is_managed = cluster.ports(node).next().is_some_and(|port| port.interface.is_some());
    Target {
        name: node.name.clone(),
        host: node.ssh_host.clone().unwrap_or_else(|| node.address.to_string()),
        elsewhere: node.ssh_host.as_ref().filter(|_| is_managed).map(|_| node.address),
    }
}

pub fn member_target(member: &Member) -> Target {
    Target {
        name: member.name.clone(),
        host: member.ssh_host.clone().unwrap_or_else(|| member.address.to_string()),
        elsewhere: member.ssh_host.as_ref().map(|_| member.address).or(member.former),
    }
}

pub fn unreadable_self(error: std::io::Error) -> Error {
    Error::failed(format!("cannot read this program, to copy it to the nodes: {error}"))
}

pub struct Connection<'a> {
    pub fleet: Fleet,
    pub access: &'a Access,
    pub controller: NodeName,
    pub failures: Vec<NodeFailure>,
    pub unreachable: Vec<NodeName>,
    dropped: HashSet<NodeName>,
    locked: HashSet<NodeName>,
    /// How each node was asked for last.
    targets: HashMap<NodeName, Target>,
}

impl<'a> Connection<'a> {
    /// To the controller alone.
    pub fn to_controller(cluster: &Cluster, access: &'a Access) -> Result<Self, Error> {
        Self::open(cluster, access, cluster.controller(), [cluster.controller()])
    }

    /// For Slurm's own commands, which the standby serves while the primary is away.
    pub fn to_slurm(cluster: &Cluster, access: &'a Access) -> Result<Self, Error> {
        Self::to_controller(cluster, access).or_else(|error| match cluster.standby() {
            Some(standby) => Self::open(cluster, access, standby, [standby]).map_err(|_| error),
            None => Err(error),
        })
    }

    pub fn to_all(cluster: &Cluster, access: &'a Access) -> Result<Self, Error> {
        Self::open(cluster, access, cluster.controller(), &cluster.nodes)
    }

    fn open<'n>(
        cluster: &Cluster,
        access: &'a Access,
        head: &Node,
        nodes: impl IntoIterator<Item = &'n Node>,
    ) -> Result<Self, Error> {
        let mut connection = Self::to_none(cluster, access, head)?;
        connection.reach(&nodes.into_iter().map(|node| target(cluster, node)).collect::<Vec<_>>())?;
        connection.need_controller()?;
        Ok(connection)
    }

    /// For work that can do without the controller.
    pub fn to_none(cluster: &Cluster, access: &'a Access, head: &Node) -> Result<Self, Error> {
        Ok(Self {
            fleet: access.fleet_of(cluster)?,
            access,
            controller: head.name.clone(),
            failures: Vec::new(),
            unreachable: Vec::new(),
            dropped: HashSet::new(),
            locked: HashSet::new(),
            targets: HashMap::new(),
        })
    }

    pub fn reach(&mut self, targets: &[Target]) -> Result<(), Error> {
        let targets: Vec<_> = targets.iter().filter(|target| self.is_in(&target.name)).cloned().collect();
        self.targets.extend(targets.iter().map(|target| (target.name.clone(), target.clone())));
        for (node, fault) in self.fleet.connect(&targets).map_err(unreadable_self)? {
            self.drop_for(&node, fault);
        }
        Ok(())
    }

    /// Logs in anew, and so without the locks. Returns those that do not answer, and leaves them in.
    pub fn redial(&mut self, nodes: &[NodeName]) -> Result<Vec<(NodeName, Fault)>, Error> {
        for node in nodes {
            self.fleet.disconnect(node);
            self.locked.remove(node);
        }
        let targets: Vec<_> = nodes.iter().filter_map(|node| self.targets.get(node)).cloned().collect();
        self.fleet.connect(&targets).map_err(unreadable_self)
    }

    /// Gives unreachable nodes another chance. Returns whether any answers now.
    pub fn retry(&mut self, targets: impl IntoIterator<Item = Target>) -> Result<bool, Error> {
        let unreachable: HashSet<_> = self.unreachable.iter().collect();
        let mut targets: Vec<_> =
            targets.into_iter().filter(|target| unreachable.contains(&target.name)).collect();
        targets.iter().for_each(|target| self.fleet.disconnect(&target.name));
        let silent: HashMap<_, _> =
            self.fleet.connect(&targets).map_err(unreadable_self)?.into_iter().collect();
        targets.retain(|target| !silent.contains_key(&target.name));
        // What answers there and refuses us says more than the silence elsewhere.
        for failed in &mut self.failures {
            if let Some(fault) = silent
                .get(&failed.node)
                .filter(|fault| !matches!(fault, Fault::Unreachable(_) | Fault::Hangs { .. }))
            {
                failed.failure.message = fault.into();
            }
        }
        let back: HashSet<_> = targets.iter().map(|target| target.name.clone()).collect();
        self.excuse(|node| back.contains(node));
        self.dropped.retain(|node| !back.contains(node));
        self.locked.retain(|node| !back.contains(node));
        self.targets.extend(targets.into_iter().map(|target| (target.name.clone(), target)));
        Ok(!back.is_empty())
    }

    /// Those that have been asked for, and have not dropped out.
    pub fn nodes(&self) -> Vec<NodeName> {
        self.targets.keys().filter(|node| self.is_in(node)).cloned().collect()
    }

    pub fn holds_lock_of(&self, node: &NodeName) -> bool {
        self.locked.contains(node)
    }

    /// The controller holds the lock and the records, so nothing goes on without it.
    pub fn need_controller(&self) -> Result<(), Error> {
        if self.is_in(&self.controller) {
            return Ok(());
        }
        Err(Error::Nodes { failures: self.failures.clone(), unreachable: self.unreachable.clone() })
    }

    pub fn is_in(&self, node: &NodeName) -> bool {
        !self.dropped.contains(node)
    }

    /// The node gets no further request.
    pub fn drop_out(&mut self, failure: NodeFailure) {
        if self.dropped.insert(failure.node.clone()) {
            self.failures.push(failure);
        }
    }

    /// The same for a failure that explains the node's others: it comes first, and replaces one of its resource.
    pub fn blame(&mut self, cause: NodeFailure) {
        self.failures
            .retain(|known| (&known.node, &known.failure.resource) != (&cause.node, &cause.failure.resource));
        self.dropped.insert(cause.node.clone());
        self.failures.insert(0, cause);
    }

    /// Takes the nodes that failed but still answer back in, to mend something. [`Self::expel`] ends that.
    pub fn readmit(&mut self) -> Vec<NodeFailure> {
        let is_back = |node: &NodeName| self.locked.contains(node) && !self.unreachable.contains(node);
        self.dropped.retain(|node| !is_back(node));
        self.failures.extract_if(.., |failed| is_back(&failed.node)).collect()
    }

    pub fn expel(&mut self, failures: Vec<NodeFailure>) {
        self.dropped.extend(failures.iter().map(|failed| failed.node.clone()));
        self.failures.splice(..0, failures);
    }

    pub fn drop_for(&mut self, node: &NodeName, fault: Fault) {
        let answers = matches!(fault, Fault::Agent(_));
        if !answers {
            self.unreachable.push(node.clone());
        }
        self.drop_out(NodeFailure::new(
            node,
            if answers { Subject::Node } else { Subject::Connection },
            fault,
        ));
    }

    /// Takes these nodes' failures off the list, for the caller to tell more mildly.
    pub fn excuse(&mut self, is_excused: impl Fn(&NodeName) -> bool) -> Vec<NodeFailure> {
        self.unreachable.retain(|node| !is_excused(node));
        self.failures.extract_if(.., |failure| is_excused(&failure.node)).collect()
    }

    /// Asks the nodes that are still in. One that cannot answer drops out.
    pub fn ask_each<C: Call>(
        &mut self,
        calls: impl IntoIterator<Item = (NodeName, C)>,
    ) -> Vec<(NodeName, C::Reply)> {
        let answers = self.fleet.call_each(calls.into_iter().filter(|(node, _)| self.is_in(node)));
        let mut replies = Vec::new();
        for (node, answer) in answers {
            match answer {
                Ok(reply) => replies.push((node, reply)),
                Err(fault) => self.drop_for(&node, fault),
            }
        }
        replies
    }

    pub fn ask_controller<C: Call>(&self, call: C) -> Result<C::Reply, Error> {
        self.fleet
            .call(&self.controller, call)
            .map_err(|fault| Error::on(&self.controller, Subject::Controller, fault))
    }

    pub fn on_controller(&self) -> Place<'_> {
        Place::Node(&self.fleet, &self.controller)
    }

    pub fn slurm(&self) -> Slurm<'_> {
        Slurm::at(self.on_controller())
    }

    /// The controller's lock comes first, so two runs cannot each hold a part of the cluster.
    pub fn lock(&mut self, verb: &str, nodes: impl IntoIterator<Item = NodeName>) -> Result<(), Error> {
        let lock = Lock { holder: format!("{verb} by {} since {}", self.access.admin, crate::ledger::now()) };
        if !self.locked.contains(&self.controller) {
            self.fleet
                .call(&self.controller, lock.clone())
                .map_err(|fault| Error::on(&self.controller, Subject::Lock, fault))?;
            self.locked.insert(self.controller.clone());
        }
        let others: Vec<_> = nodes.into_iter().filter(|node| self.locked.insert(node.clone())).collect();
        self.ask_each(others.into_iter().map(|node| (node, lock.clone())));
        Ok(())
    }

    /// With [`Self::sleep`], for every wait for nodes, so that a simulated fleet need not really wait.
    pub fn stopwatch(&self) -> Stopwatch {
        self.access.transport.stopwatch()
    }

    pub fn sleep(&self, duration: Duration) {
        self.access.transport.sleep(duration);
    }

    pub fn progress(&self, text: &str) {
        self.access.console.progress(text);
    }
}

pub fn all_failures(connection: &Connection, error: Option<Error>) -> Result<Vec<NodeFailure>, Error> {
    let more = match error {
        Some(Error::Nodes { failures, .. }) => failures,
        Some(other) => return Err(other),
        None => Vec::new(),
    };
    let mut seen = HashSet::new();
    Ok(connection
        .failures
        .iter()
        .cloned()
        .chain(more)
        .filter(|new| seen.insert((new.node.clone(), new.failure.clone())))
        .collect())
}
