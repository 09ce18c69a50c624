//! What can happen in a history, and how a seed chooses one. Any event is possible at any time.

use fastrand::Rng;

use crate::{
    cluster_file::{ClusterFile, Part},
    machines::{HEAD, Mishap, NAMES, Trouble},
};

const ROUNDS: usize = 5;
pub const USERS: [&str; 3] = ["alice", "bob", "carol"];

/// A failure prints these as code, ready for a test of its own.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Event {
    Add(Part),
    Remove(Part),
    /// A user, a partition and a node.
    Submit(&'static str, &'static str, usize),
    JobsEnd,
    Suffer(Trouble),
    Repair(usize),
    Run(Command, Flag, Option<Mishap>),
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Command {
    Apply,
    ApplyNewKey,
    Undo,
    Reboot(usize),
    RebootAll,
    /// After the sources have got a newer package, which needs a reboot.
    Update,
}

/// The admin's consent.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Flag {
    Plain,
    Evict,
    AssumeNoJobs,
    AbandonJobs,
}

/// Each round has some life on the cluster, some edits and then a command.
pub fn history(seed: u64) -> Vec<Event> {
    let (rng, mut file, mut events) = (&mut Rng::with_seed(seed), ClusterFile::new(), Vec::new());
    for _ in 0..ROUNDS {
        for _ in 0..rng.usize(..4) {
            events.push(life(rng));
        }
        let command = command(rng);
        let edits = if command == Command::Apply { rng.usize(..3) } else { 0 };
        for _ in 0..edits {
            let part = part(rng);
            events.push(if file.has(part) { Event::Remove(part) } else { Event::Add(part) });
            file.set(part, !file.has(part));
        }
        let flag = if rng.u8(..4) == 0 {
            pick(rng, [Flag::Evict, Flag::AssumeNoJobs, Flag::AbandonJobs])
        } else {
            Flag::Plain
        };
        events.push(Event::Run(command, flag, rng.bool().then(|| mishap(rng))));
        if file.has(Part::FatalOption) && rng.bool() {
            file.set(Part::FatalOption, false);
            events.push(Event::Remove(Part::FatalOption));
        }
    }
    events
}

fn pick<T, const N: usize>(rng: &mut Rng, choices: [T; N]) -> T {
    rng.choice(choices).unwrap()
}

fn node(rng: &mut Rng) -> usize {
    rng.usize(..NAMES.len())
}

fn life(rng: &mut Rng) -> Event {
    match rng.u8(..10) {
        0..5 => Event::Submit(pick(rng, USERS), pick(rng, ["all", "short", "long"]), node(rng)),
        5 => Event::JobsEnd,
        6..8 => Event::Suffer(trouble(rng)),
        _ => Event::Repair(node(rng)),
    }
}

fn trouble(rng: &mut Rng) -> Trouble {
    let (any, worker) = (node(rng), rng.usize(HEAD + 1..NAMES.len()));
    match rng.u8(..9) {
        0 => Trouble::PowerCut(any),
        1..3 => Trouble::PowerCut(worker),
        3..5 => Trouble::SshDies(worker),
        5..7 => Trouble::DiskFills(any),
        7 => Trouble::ControllerCrashes,
        _ => Trouble::StateLost,
    }
}

fn part(rng: &mut Rng) -> Part {
    match rng.u8(..12) {
        0..4 => Part::Node(rng.usize(HEAD + 1..NAMES.len())),
        4..6 => Part::User(pick(rng, USERS)),
        6..8 => Part::Share(pick(rng, ["data", "scratch"])),
        8 => Part::Partition(pick(rng, ["short", "long"])),
        _ => pick(rng, [Part::HarmlessOption, Part::OtherPort, Part::FatalOption]),
    }
}

fn command(rng: &mut Rng) -> Command {
    match rng.u8(..23) {
        20.. => Command::Update,
        0..12 => Command::Apply,
        12 => Command::ApplyNewKey,
        13..18 => Command::Undo,
        18 => Command::Reboot(node(rng)),
        _ => Command::RebootAll,
    }
}

fn mishap(rng: &mut Rng) -> Mishap {
    let (request, step) = (rng.usize(..40), pick(rng, [0, 0, 1, 2, 3, 5, 10, 20]));
    match rng.u8(..10) {
        0..5 => Mishap::Killed { request, step },
        5..8 => Mishap::Struck { request, step, by: trouble(rng) },
        8 => Mishap::JobWhileAsking(node(rng)),
        _ => Mishap::JobDuringPackages(node(rng)),
    }
}
