//! One command's connections to the fleet, and the mishap that strikes while it runs.

use std::{
    sync::{
        Arc, Mutex, MutexGuard,
        atomic::{AtomicBool, Ordering},
    },
    time::{Duration, Instant},
};

use connection::{Access, Console, Error, Plan};
use fleet::{Fault, Operator, SimulatedAgent, Simulation, Target, Transport};
use nodeset::NodeName;
use protocol::wire::Request;
use serde_json::Value;

use super::{Fleet, NAMES, Trouble, agent};

/// No command waits that long for anything but itself.
const LONGEST_COMMAND: Duration = Duration::from_secs(3 * 60 * 60);

/// Requests are counted from the admin's yes, and steps within the request.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Mishap {
    Killed {
        request: usize,
        step: usize,
    },
    Struck {
        request: usize,
        step: usize,
        by: Trouble,
    },
    /// alice submits one to this node, while the admin reads the plan.
    JobWhileAsking(usize),
    /// The same while packages are installed or removed.
    JobDuringPackages(usize),
}

pub struct Progress {
    pub fleet: Fleet,
    /// Until it has struck.
    pub mishap: Option<Mishap>,
    pub is_killed: bool,
    /// Each one that the admin was shown.
    pub plans: Vec<Plan>,
    /// The node that was asked last, in a stage that has changed packages.
    pub in_long_stage: Option<usize>,
    request: usize,
    step: usize,
    deadline: Duration,
}

impl Progress {
    /// Before each step on a node, and with `usize::MAX` steps once a request is done.
    pub fn advance(&mut self, steps: usize) {
        self.step = self.step.saturating_add(steps);
        let is_due = |request, step| !self.plans.is_empty() && (self.request, self.step) > (request, step);
        match self.mishap {
            Some(Mishap::Killed { request, step }) if is_due(request, step) => self.is_killed = true,
            Some(Mishap::Struck { request, step, by }) if is_due(request, step) => self.fleet.suffer(by),
            _ => return,
        }
        self.mishap = None;
    }

    /// The nodes of a stage work at once, and are asked here one after the other. So time passes only after the last.
    fn end_long_stage(&mut self, node: usize, request: &Request) {
        let is_same_stage =
            |last| node > last && matches!(request, Request::Converge(_) | Request::Revert(_));
        let Some(last) = self.in_long_stage.take() else { return };
        if is_same_stage(last) {
            self.in_long_stage = Some(node);
        } else if let Some(Mishap::JobDuringPackages(node)) = self.mishap {
            self.submit_late_job(node);
        }
    }

    fn submit_late_job(&mut self, node: usize) {
        self.fleet.submit("alice", "all", &[node]);
        self.mishap = None;
    }

    pub fn is_cut_off(&self, node: usize) -> bool {
        self.is_killed || !self.fleet.nodes[node].answers()
    }
}

#[derive(Clone)]
pub struct Connections {
    progress: Arc<Mutex<Progress>>,
    epoch: Instant,
}

impl Connections {
    pub fn to(fleet: Fleet, mishap: Option<Mishap>) -> Self {
        let deadline = fleet.clock + LONGEST_COMMAND;
        let progress = Progress {
            fleet,
            mishap,
            is_killed: false,
            plans: Vec::new(),
            in_long_stage: None,
            request: 0,
            step: 0,
            deadline,
        };
        Self { progress: Arc::new(Mutex::new(progress)), epoch: Instant::now() }
    }

    /// Its admin says yes to every plan.
    pub fn access(&self) -> Access {
        Access {
            console: Arc::new(self.clone()),
            transport: Transport::Simulated(Arc::new(self.clone())),
            timeout: Duration::from_secs(10),
            fanout: NAMES.len(),
            accept_new_host_keys: false,
            admin: "admin".to_owned(),
        }
    }

    pub fn progress_so_far(&self) -> MutexGuard<'_, Progress> {
        self.progress.lock().unwrap()
    }
}

impl Simulation for Connections {
    fn connect(&self, target: &Target) -> Result<Box<dyn SimulatedAgent>, Fault> {
        let node = NAMES.iter().position(|name| *name == target.name.as_str()).unwrap();
        let progress = self.progress_so_far();
        if progress.is_cut_off(node) {
            return Err(Fault::Unreachable("No route to host".to_owned()));
        }
        let boots = progress.fleet.nodes[node].boots;
        Ok(Box::new(Connection { all: self.clone(), node, boots, has_lock: AtomicBool::new(false) }))
    }

    fn now(&self) -> Instant {
        self.epoch + self.progress_so_far().fleet.clock
    }

    fn sleep(&self, duration: Duration) {
        let mut progress = self.progress_so_far();
        progress.fleet.pass(duration);
        assert!(progress.fleet.clock < progress.deadline, "the command waits for ever");
    }
}

struct Connection {
    all: Connections,
    node: usize,
    boots: u32,
    has_lock: AtomicBool,
}

impl SimulatedAgent for Connection {
    /// A command that was killed runs on to its end, but reaches no node any more.
    fn answer(&self, request: Request) -> Result<Value, Fault> {
        let progress = &mut *self.all.progress_so_far();
        let check = |progress: &Progress| {
            let is_over =
                progress.is_cut_off(self.node) || progress.fleet.nodes[self.node].boots != self.boots;
            if is_over { Err(Fault::Ended("Connection reset by peer".to_owned())) } else { Ok(()) }
        };
        match request {
            Request::Lock(_) => self.has_lock.store(true, Ordering::SeqCst),
            Request::Converge(_) | Request::Revert(_) | Request::PutBack(_) | Request::Upgrade(_) => {
                assert!(
                    self.has_lock.load(Ordering::SeqCst),
                    "{} is changed without its lock",
                    NAMES[self.node]
                );
            }
            _ => {}
        }
        progress.end_long_stage(self.node, &request);
        progress.step = 0;
        progress.advance(1);
        check(progress)?;
        let reply = agent::answer(progress, self.node, request);
        progress.fleet.schedule();
        progress.advance(usize::MAX);
        progress.request += usize::from(!progress.plans.is_empty());
        check(progress)?;
        reply.map_err(Fault::Agent)
    }
}

impl Operator for Connections {
    fn sudo_password(&self, _: &NodeName) -> Result<String, String> {
        Err("nobody is there".to_owned())
    }

    fn note(&self, _: &NodeName, _: &str) {}
}

impl Console for Connections {
    fn progress(&self, _: &str) {}

    fn confirm(&self, plan: &Plan) -> Result<(), Error> {
        let mut progress = self.progress_so_far();
        progress.plans.push(plan.clone());
        if let Some(Mishap::JobWhileAsking(node)) = progress.mishap {
            progress.submit_late_job(node);
        }
        Ok(())
    }
}
