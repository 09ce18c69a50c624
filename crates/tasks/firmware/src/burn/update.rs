//! One node, from its drain to its return.

use std::{
    slice, thread,
    time::{Duration, Instant},
};

use connection::{
    Slurm, SlurmError,
    drain::{self, Rollout, Standing},
    reboot,
};
use fleet::Fault;
use nodeset::NodeName;
use protocol::{
    Bytes, Problem,
    hca::{Burn, BurnState, CardBurn, Cards, Depth, ForgetBurn, Image, Phase, StartBurn, WatchBurn},
    wire::Lock,
};

use super::{Status, choice::Work, service};
use crate::hosts::Hosts;

const POLL: Duration = Duration::from_millis(250);
/// Between two looks at the drain while a burn runs.
const DRAIN_POLL: Duration = Duration::from_secs(5);
/// For a node whose only link is being reset.
const SILENCE_LIMIT: Duration = Duration::from_secs(15 * 60);

pub struct Update<'a> {
    pub work: &'a Work,
    pub image: &'a Image,
    pub content: &'a Bytes,
    /// For the links to come back.
    pub link_limit: Duration,
    /// As it was last seen.
    pub state: Option<BurnState>,
    /// Another run is at work on the node, and may count on its drain.
    pub is_contested: bool,
    pub warnings: Vec<String>,
}

enum Stop {
    /// It is the machine that the command runs on.
    NeedsReboot,
    Failed(Problem),
}

impl From<Problem> for Stop {
    fn from(problem: Problem) -> Self {
        Self::Failed(problem)
    }
}

impl From<SlurmError> for Stop {
    fn from(error: SlurmError) -> Self {
        Self::Failed(error.problem)
    }
}

/// An update as the rolling drain sees it. Its one batch is its node.
struct Steps<'s, 'u, 'r> {
    update: &'s mut Update<'u>,
    hosts: &'s mut Hosts<'r>,
}

impl drain::Work for Steps<'_, '_, '_> {
    type Stop = Stop;

    fn slurm(&self) -> Slurm<'_> {
        self.hosts.slurm()
    }

    fn act(&mut self, rollout: &mut Rollout, idle: &[NodeName]) -> Result<Vec<NodeName>, Stop> {
        let Self { update, hosts } = self;
        let node = &update.work.node;
        if !update.work.cards.is_empty() {
            update.burn(hosts, rollout)?;
        }
        let why_reboot =
            update.state.iter().flat_map(|state| &state.burn.cards).find_map(|card| card.why_reboot.clone());
        if let Some(why) = why_reboot {
            hosts.progress(node, &format!("it needs a reboot: {why}"));
            if !update.reboot(hosts, rollout)? {
                rollout.note(&hosts.slurm(), node, "reboot it, and run `beowright hca firmware` again");
                return Err(Stop::NeedsReboot);
            }
        }
        update.verify(hosts).map_err(Problem::from)?;
        update.refuse_anothers_burn(hosts)?;
        Ok(idle.to_vec())
    }

    fn prove(&mut self, rollout: &Rollout, nodes: &[NodeName]) -> Result<(), Stop> {
        let node = &self.update.work.node;
        if let Some(Standing::KeptOut(reason)) = rollout.standing(node) {
            self.update.warnings.push(format!("{node}: it stays drained for another reason: {reason}"));
        }
        rollout.wait_for_slurmd(&self.slurm(), nodes)?;
        Ok(self.hosts.call(node, ForgetBurn).map_err(Problem::from)?)
    }
}

impl Update<'_> {
    pub fn cards(&self) -> impl Iterator<Item = &CardBurn> {
        self.state.as_ref().map_or(&self.work.cards, |state| &state.burn.cards).iter().chain(&self.work.done)
    }

    /// The error says what failed, what is on each card, and what to do.
    pub fn run(&mut self, hosts: &mut Hosts, rollout: &mut Rollout) -> Result<Status, Problem> {
        let node = &self.work.node;
        let outcome = service::drain(hosts, rollout, node)
            .map_err(Stop::Failed)
            .and_then(|_| rollout.run([vec![node.clone()]], &mut Steps { update: self, hosts }));
        let cause = match outcome {
            Ok(()) => return Ok(Status::Updated),
            Err(Stop::NeedsReboot) => return Ok(Status::NeedsReboot),
            Err(Stop::Failed(cause)) => cause.to_string(),
        };
        let is_running = self.state.as_ref().is_some_and(|state| state.is_running);
        let is_touched =
            self.work.record.is_some() || is_running || self.cards().any(|card| card.phase >= Phase::Burning);
        if self.is_contested {
            return Err(Problem::new(
                format!("{cause}\n  node: {}", service::standing_in_words(rollout, node)),
                format!(
                    "let the other run end. Then run this again, or `beowright node resume {}` \
                 if the node is up to date and still drained",
                    self.work.node
                ),
            ));
        }
        let (slurm, nodes) = (hosts.slurm(), slice::from_ref(node));
        if is_touched {
            rollout.note(&slurm, node, "it failed; see `beowright hca list`");
        } else if self.refuse_anothers_burn(hosts).is_ok()
            && rollout.resume(&slurm, nodes).is_ok()
            && rollout.wait_for_slurmd(&slurm, nodes).is_ok()
        {
            let _ = hosts.call(&self.work.node, ForgetBurn);
        }
        let mut lines = vec![cause];
        lines.extend(
            self.cards().map(|card| format!("card {}", card.in_words(&self.image.version, is_running))),
        );
        lines.push(format!("node: {}", service::standing_in_words(rollout, node)));
        let mut next = vec!["remove the cause and run this again, which goes on from here".to_owned()];
        next.extend(
            self.ways_back(hosts).iter().map(|command| format!("to go back, on the node: {command}")),
        );
        Err(Problem::new(lines.join("\n  "), next.join("\n  ")))
    }

    /// What mstflint needs depends on whether the new image waits on the flash or runs, so the cards are asked.
    fn ways_back(&self, hosts: &Hosts) -> Vec<String> {
        let node = &self.work.node;
        let has_a_way = self.cards().any(|card| card.way_back(self.image, None).is_some());
        let found =
            has_a_way.then(|| hosts.call(node, hosts.list_call(node, Depth::Settings)).ok()).flatten();
        let flash =
            |address: &str| found.as_ref()?.physical().find(|card| card.address == address)?.flash.as_ref();
        self.cards().filter_map(|card| card.way_back(self.image, flash(&card.address))).collect()
    }

    /// A record stays until its run has resumed the node, so it also tells of a reboot that is still to come.
    fn refuse_anothers_burn(&mut self, hosts: &Hosts) -> Result<(), Problem> {
        let found = hosts.call(&self.work.node, WatchBurn)?;
        let known = [self.work.record, self.state.as_ref().map(|state| state.burn.started)];
        match found.filter(|found| found.is_running || !known.contains(&Some(found.burn.started))) {
            Some(other) => {
                self.is_contested = true;
                Err(format!("another run, by {}, has begun a burn there", other.burn.by).into())
            }
            None => Ok(()),
        }
    }

    /// The lock is not held while jobs are waited for, since that would keep `apply` out for hours.
    fn lock_when_idle(&mut self, hosts: &mut Hosts, rollout: &mut Rollout) -> Result<(), Problem> {
        let node = &self.work.node;
        loop {
            if let Some((_, connection)) = &hosts.remote {
                let lock = Lock { holder: format!("hca firmware by {}", hosts.access.admin) };
                let answer = connection.fleet.call(node, lock);
                self.is_contested = matches!(answer, Err(Fault::Agent(_)));
                answer?;
            }
            self.refuse_anothers_burn(hosts)?;
            if !rollout.idle(&hosts.slurm(), slice::from_ref(node))?.is_empty() {
                return Ok(());
            }
            hosts.redial(node);
            service::drain_and_wait(hosts, rollout, &self.work.node)?;
        }
    }

    fn burn(&mut self, hosts: &mut Hosts, rollout: &mut Rollout) -> Result<(), Problem> {
        self.lock_when_idle(hosts, rollout)?;
        let (node, by) = (&self.work.node, hosts.access.admin.clone());
        let (image, cards, started) =
            (self.image.clone(), self.work.cards.clone(), jiff::Timestamp::now().as_second());
        let burn = Burn { by, started, image, cards, has_begun: false, failure: None };
        hosts.progress(
            node,
            "starting the burn. It goes on if this command is cut off; run it again to finish",
        );
        match hosts.call(node, StartBurn { burn: burn.clone(), content: self.content.clone() }) {
            Err(Fault::Agent(why)) => return Err(why),
            // Without an answer, it may have begun all the same.
            _ => self.state = Some(BurnState { burn, is_running: true }),
        }
        follow(hosts, node, &mut self.state, Some(rollout))?;
        hosts.redial(node);
        let state = self.state.as_ref().filter(|state| state.burn.started == started);
        state.ok_or("the image never reached the node")?.failure().map_or(Ok(()), |why| Err(why.into()))
    }

    /// Whether it did. It never takes down the machine that this command runs on.
    fn reboot(&mut self, hosts: &mut Hosts, rollout: &mut Rollout) -> Result<bool, Problem> {
        service::drain_and_wait(hosts, rollout, &self.work.node)?;
        let is_this_machine = self.work.boot_id == agent::hca::boot_id();
        let Some((cluster, connection)) = hosts.remote.as_mut().filter(|_| !is_this_machine) else {
            return Ok(false);
        };
        let back = reboot::cycle(connection, cluster, vec![self.work.node.clone()]);
        match (connection.failures.iter().find(|failed| failed.node == self.work.node), back) {
            (Some(failed), _) => Err(failed.failure.message.clone()),
            (None, back) => back.map(|_| true).map_err(|error| error.to_string().into()),
        }
    }

    fn verify(&self, hosts: &mut Hosts) -> Result<(), String> {
        let (node, began, mut has_told) = (&self.work.node, Instant::now(), false);
        loop {
            let found =
                hosts.call(node, hosts.list_call(node, Depth::Settings)).map_err(|fault| fault.to_string());
            let Err(why) = found.as_ref().map_err(String::clone).and_then(|found| self.check(found)) else {
                return Ok(());
            };
            if began.elapsed() >= self.link_limit {
                return Err(why);
            }
            if !std::mem::replace(&mut has_told, true) {
                hosts.progress(node, &format!("waiting up to {} s, since {why}", self.link_limit.as_secs()));
            }
            thread::sleep(4 * POLL);
            if found.is_err() {
                hosts.redial(node);
            }
        }
    }

    fn check(&self, found: &Cards) -> Result<(), String> {
        for CardBurn { address, active_ports, .. } in self.cards() {
            let card = found.physical().find(|card| card.address == *address);
            let card = card.ok_or_else(|| format!("{address} is not on the PCI bus"))?;
            if !card.runs(self.image) {
                let runs = card.running_version().map_or("no firmware that can be read", |version| version);
                return Err(format!("{address} runs {runs}, and not the image; it may need its power cut"));
            }
            let is_back =
                |number: &&u8| card.ports.iter().any(|port| port.number == **number && port.is_active());
            if let Some(number) = active_ports.iter().find(|number| !is_back(number)) {
                return Err(format!("port {number} of {address} was active before, and is not now"));
            }
        }
        Ok(())
    }
}

/// Tells of each phase until the burn ends, over as many connections as it takes. Up to the reset, it keeps
/// the drain of `rollout` standing.
pub fn follow(
    hosts: &mut Hosts,
    node: &NodeName,
    seen: &mut Option<BurnState>,
    rollout: Option<&Rollout>,
) -> Result<(), String> {
    let (mut heard, mut looked, mut told) = (Instant::now(), Instant::now(), Vec::new());
    loop {
        let lines = match hosts.call(node, WatchBurn) {
            Ok(state) => {
                (heard, *seen) = (Instant::now(), state);
                let Some(state) = seen.as_ref().filter(|state| state.is_running) else { return Ok(()) };
                let is_due = looked.elapsed() >= DRAIN_POLL
                    && state.burn.cards.iter().all(|card| card.phase < Phase::Resetting);
                if let Some(rollout) = rollout.filter(|_| is_due) {
                    // The burn cannot stop for a silent controller, and resets no card under a job.
                    let _ = rollout.renew(&hosts.slurm(), slice::from_ref(node));
                    looked = Instant::now();
                }
                let at_work = state.burn.cards.iter().filter(|card| card.phase != Phase::Waiting);
                at_work.map(|card| card.in_words(&state.burn.image.version, true)).collect()
            }
            Err(Fault::Agent(why)) => return Err(why.to_string()),
            Err(_) if heard.elapsed() > SILENCE_LIMIT => {
                let minutes = SILENCE_LIMIT.as_secs() / 60;
                return Err(format!(
                    "it has not answered for {minutes} minutes. Look at its console before you cut its power"
                ));
            }
            Err(_) => {
                thread::sleep(4 * POLL);
                hosts.redial(node);
                vec!["the connection was lost, and the burn goes on; logging in again".to_owned()]
            }
        };
        for line in lines {
            if !told.contains(&line) {
                hosts.progress(node, &line);
                told.push(line);
            }
        }
        thread::sleep(POLL);
    }
}
