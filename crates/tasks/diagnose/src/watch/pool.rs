//! Connections to nodes that last from one look to the next, and are made anew when they break.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, PoisonError},
};

use checks::cluster::Evidence;
use connection::{Access, Console, Error, Plan, target, unreadable_self};
use fleet::{Answers, Fault, Fleet, Operator};
use nodeset::NodeName;
use protocol::{Problem, wire::Call};
use spec::{Cluster, Node};

use super::in_words;
use crate::check;

/// How `serve` reaches the nodes of a cluster.
#[derive(Clone)]
pub struct ClusterAccess {
    pub cluster: Arc<Cluster>,
    /// With the monitor's key, in place of the admin's login.
    pub has_key: bool,
    pub(super) login: Access,
    console: Arc<Unattended>,
}

impl ClusterAccess {
    pub fn new(cluster: Arc<Cluster>, access: Access, has_key: bool) -> Self {
        let console = Arc::new(Unattended {
            terminal: access.console,
            password: Mutex::default(),
            turn: Mutex::default(),
        });
        Self { cluster, has_key, login: Access { console: console.clone(), ..access }, console }
    }
}

/// Asks for sudo's password once in its life, and shows no progress.
struct Unattended {
    terminal: Arc<dyn Console>,
    password: Mutex<Option<Result<String, String>>>,
    /// Held while logging in, so that a wrong password is found out before the next source tries it.
    turn: Mutex<()>,
}

impl Operator for Unattended {
    fn sudo_password(&self, node: &NodeName) -> Result<String, String> {
        let mut password = self.password.lock().unwrap_or_else(PoisonError::into_inner);
        password.get_or_insert_with(|| self.terminal.sudo_password(node)).clone()
    }

    fn note(&self, _: &NodeName, _: &str) {}
}

impl Console for Unattended {
    fn progress(&self, _: &str) {}

    fn confirm(&self, _: &Plan) -> Result<(), Error> {
        Err(Error::failed("`serve` changes no node"))
    }
}

pub struct ConnectionPool {
    pub access: ClusterAccess,
    fleet: Option<Fleet>,
}

impl ConnectionPool {
    pub fn new(access: ClusterAccess) -> Self {
        Self { access, fleet: None }
    }

    /// With the nodes that could not be reached.
    fn reach(&mut self, nodes: &[&Node]) -> Result<(&mut Fleet, HashMap<NodeName, Fault>), Problem> {
        let access = &self.access;
        let fleet = match self.fleet.take() {
            Some(fleet) => fleet,
            None => access.login.fleet_of(&access.cluster).map_err(in_words)?,
        };
        let fleet = self.fleet.insert(fleet);
        let absent = nodes.iter().filter(|node| !fleet.is_connected(&node.name));
        let targets: Vec<_> = absent.map(|node| target(&access.cluster, node)).collect();
        let needs_sudo = !access.has_key && !targets.is_empty();
        let _turn = needs_sudo.then(|| access.console.turn.lock());
        let faults = if !needs_sudo {
            fleet.attach(&targets).into_iter().map(|(node, fault)| (node, of_the_key(fault))).collect()
        } else {
            fleet.connect(&targets).map_err(|error| in_words(unreadable_self(error)))?
        };
        fleet.forget_program();
        // Trying it at every sweep would lock the admin's account.
        if faults.iter().any(|(_, fault)| *fault == Fault::WrongPassword) {
            let refused = Err("the one that `serve` was given has been refused".to_owned());
            *access.console.password.lock().unwrap_or_else(PoisonError::into_inner) = Some(refused);
        }
        match faults.iter().find(|(_, fault)| matches!(fault, Fault::NoSsh(_))) {
            Some((_, fault)) => Err(fault.into()),
            None => Ok((fleet, faults.into_iter().collect())),
        }
    }

    pub fn ask<C: Call + Clone>(&mut self, nodes: &[&Node], call: C) -> Result<Answers<C::Reply>, Problem> {
        let (fleet, mut faults) = self.reach(nodes)?;
        let mut answers = fleet.call_each(nodes.iter().map(|node| (node.name.clone(), call.clone())));
        for (node, answer) in &mut answers {
            if let Some(fault) = faults.remove(node) {
                *answer = Err(fault);
            } else if answer.as_ref().is_err_and(|fault| !matches!(fault, Fault::Agent(_))) {
                fleet.disconnect(node);
            }
        }
        // A fleet keeps the first answer to sudo, right or wrong.
        if answers.iter().any(|(_, answer)| matches!(answer, Err(Fault::WrongPassword))) {
            self.fleet = None;
        }
        Ok(answers)
    }

    pub fn holds(&self, node: &NodeName) -> bool {
        self.fleet.as_ref().is_some_and(|fleet| fleet.is_connected(node))
    }

    pub fn let_go(&mut self, node: &NodeName) {
        self.fleet.iter_mut().for_each(|fleet| fleet.disconnect(node));
    }

    /// The evidence of `check`, less the fabric's. It ends the connections, and with them the probes' ports.
    pub fn examine(mut self) -> Result<Evidence, Problem> {
        let (cluster, fanout) = (self.access.cluster.clone(), self.access.login.fanout);
        let (fleet, faults) = self.reach(&cluster.nodes.iter().collect::<Vec<_>>())?;
        let positions: Vec<_> = (0..cluster.nodes.len()).collect();
        let nonce = check::nonce().map_err(in_words)?;
        Ok(check::examine(fleet, &cluster, &positions, faults, &nonce, fanout))
    }
}

/// The usual next steps are for an admin's own login.
fn of_the_key(fault: Fault) -> Fault {
    let cause = match fault {
        Fault::LoginRefused { said, .. } => format!("it refuses the monitor's key: {said}"),
        Fault::HostKeyUnknown(_) | Fault::HostKeyChanged { .. } => {
            "its SSH host key is not the known one".to_owned()
        }
        Fault::Ended(said) if said.contains("sudo") => format!("its agent does not start: {said}"),
        other => return other,
    };
    let account = plan::services::monitor::NAME;
    Fault::Agent(Problem::new(
        cause,
        format!("run `beowright apply`, and let {account} through any AllowUsers of its sshd"),
    ))
}
