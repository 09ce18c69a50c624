//! Runs perftest's servers and clients on the pairs of one rail, and keeps the figures.

use std::collections::{BTreeMap, BTreeSet};

use checks::{
    Finding,
    bench::{
        bench_failed,
        rdma::{Memory, RdmaFlow, Verb, slow_pairs},
    },
};
use protocol::{
    bench::{StartServer, StopServer, Timed},
    wire::Exec,
};

use super::{
    RdmaOptions,
    ends::End,
    perftest::{self, Cause, Test},
};
use crate::{meter::MOST_RETRIES, site::Site};

/// Beside a test's own time: for the start, the greeting, and the round trips of a slow link.
const SLACK_SECONDS: u32 = 60;
/// For a run whose clock was disturbed.
const ATTEMPTS: usize = 4;

/// The places of two ends on the rail.
type Pair = (usize, usize);

pub struct Rail<'a> {
    site: &'a Site<'a>,
    ends: &'a [End<'a>],
    options: &'a RdmaOptions,
    /// The best so far, by sender and receiver.
    flows: BTreeMap<(Memory, Verb, Pair), RdmaFlow>,
    /// A pair that has failed gets no further test in that memory.
    failures: BTreeMap<(Memory, Pair), String>,
}

fn ordered((a, b): Pair) -> Pair {
    (a.min(b), a.max(b))
}

impl<'a> Rail<'a> {
    pub fn new(site: &'a Site<'a>, ends: &'a [End<'a>], options: &'a RdmaOptions) -> Self {
        Self { site, ends, options, flows: BTreeMap::new(), failures: BTreeMap::new() }
    }

    pub fn flows(&self) -> Vec<RdmaFlow> {
        self.flows.values().cloned().collect()
    }

    pub fn measure(&mut self, round: &[Pair]) {
        let back: Vec<_> = round.iter().map(|&(a, b)| (b, a)).collect();
        for memory in [Memory::Host, Memory::Gpu] {
            for &verb in &self.options.verbs {
                for pairs in [round, &back] {
                    for ((client, server), bandwidth) in self.run(Test::Bandwidth(verb), memory, pairs) {
                        let (from, to) = if verb == Verb::Read { (server, client) } else { (client, server) };
                        let new = RdmaFlow::new(
                            &self.ends[from].port,
                            &self.ends[to].port,
                            verb,
                            memory,
                            bandwidth,
                        );
                        let flow = self.flows.entry((memory, verb, (from, to))).or_insert(new);
                        flow.bandwidth = flow.bandwidth.max(bandwidth);
                    }
                }
                // perftest times a write by watching the memory, which it cannot do on a GPU.
                let timed = if memory == Memory::Host { round } else { &[] };
                for ((a, b), latency) in self.run(Test::Latency(verb), memory, timed) {
                    for pair in [(a, b), (b, a)] {
                        let flow = self.flows.entry((memory, verb, pair));
                        flow.and_modify(|flow| {
                            flow.latency = Some(flow.latency.map_or(latency, |best| best.min(latency)))
                        });
                    }
                }
            }
        }
    }

    /// `timeout` ends it even if the agent is killed. The TCP port is still to be added.
    fn command(&self, test: Test, memory: Memory, end: &End) -> Exec {
        let limit = self.options.seconds + SLACK_SECONDS;
        let is_software = self.ends.iter().any(|end| end.port.expected_latency.is_none());
        let line = format!(
            "timeout --kill-after=2 {limit} {} {}",
            test.program(),
            test.options(self.options.seconds, is_software)
        );
        let gpu = end.gpu_options.iter().flatten().filter(|_| memory == Memory::Gpu);
        let words = line.split(' ').chain(end.options.iter().chain(gpu).map(String::as_str)).chain(["-p"]);
        self.site.command(words, u64::from(limit + SLACK_SECONDS))
    }

    /// Each pair is client and server. Only so many clients run at once, and a server does not wait long for its own.
    fn run(&mut self, test: Test, memory: Memory, pairs: &[Pair]) -> Vec<(Pair, f64)> {
        let batches = pairs.chunks(self.site.request.access.fanout.max(1));
        batches.flat_map(|batch| self.run_at_once(test, memory, batch)).collect()
    }

    fn run_at_once(&mut self, test: Test, memory: Memory, pairs: &[Pair]) -> Vec<(Pair, f64)> {
        let mut figures = self.attempt(test, memory, pairs);
        for _ in 1..ATTEMPTS {
            let is_this_test =
                |line: &String| line.starts_with(&test.program()) && line.contains(perftest::NO_CLOCK);
            let was_disturbed =
                |pair: &Pair| self.failures.get(&(memory, ordered(*pair))).is_some_and(is_this_test);
            let again: Vec<_> = pairs.iter().copied().filter(was_disturbed).collect();
            self.failures.retain(|&(kind, (a, b)), _| {
                kind != memory || !(again.contains(&(a, b)) || again.contains(&(b, a)))
            });
            figures.extend(self.attempt(test, memory, &again));
        }
        figures
    }

    fn attempt(&mut self, test: Test, memory: Memory, pairs: &[Pair]) -> Vec<(Pair, f64)> {
        let (ends, fleet) = (self.ends, &self.site.connection.fleet);
        let name = |place: usize| ends[place].node.name.clone();
        let can_run = |&(a, b): &Pair| {
            (memory == Memory::Host || ends[a].gpu_options.is_some() && ends[b].gpu_options.is_some())
                && [Memory::Host, memory]
                    .iter()
                    .all(|&memory| !self.failures.contains_key(&(memory, ordered((a, b)))))
        };
        let pairs: Vec<_> = pairs.iter().copied().filter(can_run).collect();
        let server = |&(_, server): &Pair| {
            (
                name(server),
                StartServer { exec: self.command(test, memory, &ends[server]), port: self.options.port },
            )
        };
        let (mut clients, mut failures) = (Vec::new(), Vec::new());
        for (&pair, (node, started)) in pairs.iter().zip(fleet.call_each(pairs.iter().map(server))) {
            match started {
                Ok(Ok(port)) => {
                    let mut exec = self.command(test, memory, &ends[pair.0]);
                    exec.argv.extend([port.to_string(), ends[pair.1].node.address.to_string()]);
                    clients.push((pair, exec));
                }
                Ok(Err(output)) => failures.push((pair, format!("{node}: {}", perftest::complaint(&output)))),
                Err(fault) => failures.push((pair, format!("{node}: {fault}"))),
            }
        }
        let ran = fleet.call_each(clients.iter().map(|(pair, exec)| (name(pair.0), Timed(exec.clone()))));
        let stopped = fleet.call_each(clients.iter().map(|(pair, _)| (name(pair.1), StopServer)));
        let mut figures = Vec::new();
        for (((pair, _), (client, ran)), (server, stopped)) in clients.into_iter().zip(ran).zip(stopped) {
            let why = match ran.map(|timing| (test.figure(&timing.output.stdout), timing.output)) {
                Ok((Some(Ok(figure)), _)) => {
                    figures.push((pair, figure));
                    continue;
                }
                Ok((Some(Err(why)), _)) => why.to_owned(),
                Ok((None, output)) if output.succeeded() => "it printed no figure".to_owned(),
                Ok((None, output)) => perftest::complaint(&output),
                Err(fault) => fault.to_string(),
            };
            let theirs = stopped
                .ok()
                .flatten()
                .filter(|output| output.code.is_some() && !output.stderr.trim().is_empty());
            let theirs = theirs.map(|output| format!("; {server}: {}", perftest::complaint(&output)));
            failures.push((pair, format!("{client}: {why}{}", theirs.unwrap_or_default())));
        }
        for (pair, why) in failures {
            let line = format!(
                "{} from {} to {}: {}",
                test.program(),
                name(pair.0),
                name(pair.1),
                why.replace("\n ", ";")
            );
            self.failures.insert((memory, ordered(pair)), line);
        }
        figures
    }

    /// So that a shared uplink or a hiccup blames nobody. Returns how many were beyond the limit.
    pub fn repeat_slow_pairs(&mut self) -> usize {
        let place = |node: &String| self.ends.iter().position(|end| end.port.node == *node);
        let slow = slow_pairs(&self.flows());
        let slow: Vec<_> =
            slow.iter().filter_map(|(_, a, b)| Some(ordered((place(a)?, place(b)?)))).collect();
        for &(a, b) in slow.iter().take(MOST_RETRIES) {
            let [first, second] = [a, b].map(|place| &self.ends[place].node.name);
            self.site.connection.progress(&format!("measuring {first} and {second} again, alone"));
            self.measure(&[(a, b)]);
        }
        slow.len().saturating_sub(MOST_RETRIES)
    }

    pub fn failures(&self) -> Vec<Finding> {
        [Memory::Host, Memory::Gpu].into_iter().filter_map(|memory| self.failure(memory)).collect()
    }

    fn failure(&self, memory: Memory) -> Option<Finding> {
        let failed: BTreeMap<_, _> = self
            .failures
            .iter()
            .filter(|(key, _)| key.0 == memory)
            .map(|(key, line)| (key.1, line))
            .collect();
        let cause = failed.values().map(|line| Cause::of(line)).min()?;
        let sound = self
            .flows
            .keys()
            .filter(|(kind, _, pair)| *kind == memory && !failed.contains_key(&ordered(*pair)));
        let has_worked: BTreeSet<_> = sound.map(|(_, _, (from, _))| *from).collect();
        let involved: BTreeSet<_> = failed.keys().flat_map(|&(a, b)| [a, b]).collect();
        let names = |places: &BTreeSet<usize>| {
            places.iter().map(|&place| &self.ends[place].node.name).collect::<Vec<_>>()
        };
        let from = if memory == Memory::Gpu { " from GPU memory" } else { "" };
        let (nodes, what) = match names(&(&involved - &has_worked)) {
            nodes if nodes.is_empty() => {
                let nodes = names(&involved);
                let what = format!(
                    "RDMA{from} fails on a path among {}, though each works with others",
                    nodeset::fold(&nodes)
                );
                (nodes, what)
            }
            nodes => {
                let what = format!("RDMA{from} fails on {}, with every partner", nodeset::fold(&nodes));
                (nodes, what)
            }
        };
        let lines: Vec<_> = failed.values().take(8).map(|line| line.as_str()).collect();
        Some(bench_failed::finding(&what, nodes, &lines.join("\n")).fix(cause.fix()))
    }
}
