//! Reads and resets counters, with as few requests as each device allows.

use std::{
    collections::HashMap,
    ops::Range,
    time::{Instant, SystemTime},
};

use super::{
    Counter, Counters, Reading, Sweep,
    abilities::{Abilities, Page},
};
use crate::{
    End, Error, Failure, Guid, Session, Topology,
    mad::{Request, attribute},
    session::{Job, Queue},
};

const ALL_PORTS: u8 = 0xff;

/// Every port of each switch, and each adapter's ports on this subnet.
pub fn all_ports(topology: &Topology) -> Vec<End> {
    let ports = topology.nodes().iter().flat_map(|node| {
        node.outer_ports()
            .filter(|(_, port)| node.is_switch() || port.peer.is_some() || port.status.is_some())
    });
    ports.map(|(end, _)| end).collect()
}

/// Remembers what each device can do, so keep it from sweep to sweep.
pub struct Sweeper {
    abilities: HashMap<Guid, Abilities>,
    /// The wall clock is read once, so that a step of it cannot spoil a rate.
    started: (Instant, f64),
}

impl Default for Sweeper {
    fn default() -> Self {
        let since_1970 = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        Self { abilities: HashMap::new(), started: (Instant::now(), since_1970.as_secs_f64()) }
    }
}

impl Sweeper {
    /// Changes nothing. The readings are in the order of `ports`, where a switch's ports should be together.
    pub fn sweep(
        &mut self,
        session: &mut Session,
        topology: &Topology,
        ports: &[End],
    ) -> Result<Sweep, Error> {
        let blank = |&end| Reading { end, time: self.now(), counters: Counters::default(), failure: None };
        let readings = ports.iter().map(blank).collect();
        let mut job = Reader { sweeper: self, agents: Vec::new(), readings };
        let (mut queue, lids, mut start) = (Queue::default(), Lids::new(topology), 0);
        for together in ports.chunk_by(|a, b| a.guid == b.guid && topology.is_switch(a.guid)) {
            let readings = start..start + together.len();
            start = readings.end;
            match lids.of(together[0]) {
                Ok(lid) => {
                    job.agents.push(Agent { guid: together[0].guid, lid, readings });
                    job.start(job.agents.len() - 1, &mut queue);
                }
                Err(failure) => job.fail(readings, failure),
            }
        }
        session.run(&mut job, queue)?;
        Ok(Sweep { readings: job.readings })
    }

    /// Resets the chosen counters of the ports in a sweep of this sweeper, and returns where that failed.
    pub fn reset(
        &self,
        session: &mut Session,
        topology: &Topology,
        sweep: &Sweep,
        is_chosen: impl Fn(&Reading, Counter) -> bool,
    ) -> Result<Vec<(End, Failure)>, Error> {
        let (lids, mut failures, mut tasks) = (Lids::new(topology), Vec::new(), Vec::new());
        for reading in &sweep.readings {
            let end = reading.end;
            if !Counter::all().any(|counter| is_chosen(reading, counter)) {
                continue;
            }
            let abilities = self.abilities.get(&end.guid).ok_or(Failure::NoAnswer);
            match lids.of(end).and_then(|lid| Ok((lid, abilities?))) {
                Err(failure) => failures.push((end, failure)),
                Ok((lid, abilities)) => {
                    tasks.extend([Page::Basic, Page::Extended].into_iter().filter_map(|page| {
                        let data = abilities.reset(page, end.port, |counter| is_chosen(reading, counter))?;
                        Some((topology.place(end.guid)?, (end, lid, page, data)))
                    }))
                }
            }
        }
        session.ask_all(
            tasks,
            |(end, lid, page, data)| Request::performance(*lid, page.attribute(), end.port).setting(data),
            |(end, ..), reply| failures.extend(reply.err().map(|failure| (end, failure))),
        )?;
        failures.sort();
        failures.dedup_by_key(|(end, _)| *end);
        Ok(failures)
    }

    fn now(&self) -> f64 {
        self.started.1 + self.started.0.elapsed().as_secs_f64()
    }
}

/// Counters are reached by LID, so only through what a subnet manager has set up.
struct Lids<'a> {
    topology: &'a Topology,
    holders: Vec<u8>,
    is_origin_active: bool,
}

impl<'a> Lids<'a> {
    fn new(topology: &'a Topology) -> Self {
        let mut holders = vec![0u8; 1 << 16];
        for lid in topology
            .addressable_ports()
            .filter(|(_, port)| port.is_active())
            .flat_map(|(_, port)| port.lids())
        {
            holders[usize::from(lid)] = holders[usize::from(lid)].saturating_add(1);
        }
        let origin = topology.origin.and_then(|origin| topology.port(origin));
        Self { topology, holders, is_origin_active: origin.is_some_and(|port| port.is_active()) }
    }

    fn of(&self, end: End) -> Result<u16, Failure> {
        let is_active =
            self.topology.is_switch(end.guid) || self.topology.port(end).is_some_and(|port| port.is_active());
        let lid =
            self.topology.lid(end).filter(|_| is_active && self.is_origin_active).ok_or(Failure::NoLid)?;
        if self.holders[usize::from(lid)] > 1 { Err(Failure::SharedLid) } else { Ok(lid) }
    }
}

/// A switch, or one port of an adapter.
struct Agent {
    guid: Guid,
    lid: u16,
    readings: Range<usize>,
}

struct Reader<'a> {
    sweeper: &'a mut Sweeper,
    agents: Vec<Agent>,
    readings: Vec<Reading>,
}

#[derive(Clone, Copy)]
enum Step {
    Abilities,
    /// The basic page, added up over a switch's ports. If that is blank, so is each port's.
    Sum,
    Port(usize, Page),
}

type Task = (usize, Step);

impl Reader<'_> {
    fn start(&self, agent: usize, queue: &mut Queue<Task>) {
        let Agent { guid, readings, .. } = &self.agents[agent];
        let Some(abilities) = self.sweeper.abilities.get(guid) else {
            return queue.push(agent, (agent, Step::Abilities));
        };
        if !abilities.wide_errors && abilities.wide_traffic && abilities.sums && readings.len() > 2 {
            queue.push(agent, (agent, Step::Sum));
        } else if !abilities.wide_errors {
            self.read_each(agent, Page::Basic, queue);
        }
        if abilities.wide_traffic {
            self.read_each(agent, Page::Extended, queue);
        }
    }

    fn read_each(&self, agent: usize, page: Page, queue: &mut Queue<Task>) {
        self.agents[agent].readings.clone().for_each(|at| queue.push(agent, (agent, Step::Port(at, page))));
    }

    fn fail(&mut self, readings: Range<usize>, failure: Failure) {
        self.readings[readings].iter_mut().for_each(|reading| reading.failure = Some(failure));
    }
}

impl Job<Task> for Reader<'_> {
    fn request(&mut self, &(agent, step): &Task) -> Option<Request> {
        let lid = self.agents[agent].lid;
        Some(match step {
            Step::Abilities => Request::performance(lid, attribute::CLASS_PORT_INFO, 0),
            Step::Sum => Request::performance(lid, attribute::PORT_COUNTERS, ALL_PORTS),
            Step::Port(at, page) => Request::performance(lid, page.attribute(), self.readings[at].end.port),
        })
    }

    fn finish(&mut self, (agent, step): Task, reply: Result<&[u8], Failure>, queue: &mut Queue<Task>) {
        let Agent { guid, ref readings, .. } = self.agents[agent];
        let abilities = self.sweeper.abilities.get(&guid).copied().unwrap_or_default();
        match (step, reply) {
            (Step::Abilities, Err(failure)) if !failure.is_unsupported() => {
                self.fail(readings.clone(), failure)
            }
            (Step::Abilities, reply) => {
                self.sweeper.abilities.insert(guid, reply.map(Abilities::read).unwrap_or_default());
                self.start(agent, queue);
            }
            (Step::Sum, Ok(data)) if abilities.wide_traffic && abilities.is_blank(data) => {
                for reading in &mut self.readings[readings.clone()] {
                    abilities.record(Page::Basic, data, &mut reading.counters);
                }
            }
            (Step::Sum, _) => self.read_each(agent, Page::Basic, queue),
            (Step::Port(at, page), Ok(data)) => {
                abilities.record(page, data, &mut self.readings[at].counters);
                // Rates of traffic need the time most.
                if page == Page::Extended || !abilities.wide_traffic {
                    self.readings[at].time = self.sweeper.now();
                }
            }
            (Step::Port(at, Page::Extended), Err(failure)) if failure.is_unsupported() => {
                self.sweeper.abilities.insert(guid, abilities.narrowed());
                queue.push(agent, (agent, Step::Port(at, Page::Basic)));
            }
            (Step::Port(at, _), Err(failure)) => self.fail(at..at + 1, failure),
        }
    }
}
