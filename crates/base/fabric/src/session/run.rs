//! Keeps the window full, and deals with silence, busy replies and redirection.

use std::time::{Duration, Instant};

use super::{Failure, Queue, Session, broken, pace::Departure};
use crate::{
    Error,
    mad::{self, Mad, Request, Verdict},
    transport::Arrival,
};

/// The kernel reports a timeout itself. Ours is for when it does not.
const GRACE: Duration = Duration::from_millis(50);
const FIRST_REST: Duration = Duration::from_millis(10);
const MOST_RESTS: u8 = 7;
const MOST_REDIRECTIONS: u8 = 3;
/// A request that was lost so often has met a silent device, and is taken to fill no buffer.
const LOSSES_OF_SILENCE: u8 = 2;
/// Once nothing at all has answered for so many requests' whole patience, the rest is not sent.
const SILENT_ROUNDS: u32 = 8;

pub trait Job<T> {
    /// Asked at the last moment. `None` drops a task that has become needless.
    fn request(&mut self, task: &T) -> Option<Request>;

    fn finish(&mut self, task: T, reply: Result<&[u8], Failure>, queue: &mut Queue<T>);

    /// Whether the request only passes through its device, which is then not to blame for silence.
    fn passes_through(&self, _task: &T) -> bool {
        false
    }
}

struct Flight<T> {
    task: T,
    device: usize,
    request: Request,
    /// The LID that the request was made for, before any redirection.
    lid: u16,
    deadline: Instant,
    /// The device was busy, so the deadline is that of the next try.
    is_resting: bool,
    /// `None` for a request for counters, whose lane has flow control.
    departure: Option<Departure>,
    losses: u8,
    rests: u8,
    redirections: u8,
}

struct Run<'a, T, J> {
    session: &'a mut Session,
    job: &'a mut J,
    queue: Queue<T>,
    /// A transaction's lowest byte is its place here.
    flights: Vec<Option<Flight<T>>>,
    free: Vec<usize>,
    last_answer: Instant,
}

impl Session {
    /// Ends when every task has been finished, one way or the other.
    pub(crate) fn run<T>(&mut self, job: &mut impl Job<T>, queue: Queue<T>) -> Result<(), Error> {
        let (window, sent) = (usize::from(self.limits.window.max(1)), self.sent);
        let (flights, free) = ((0..window).map(|_| None).collect(), (0..window).collect());
        let mut run = Run { session: self, job, queue, flights, free, last_answer: Instant::now() };
        let mut reply = [0; 256];
        loop {
            run.fill()?;
            let Some(deadline) = run.flights.iter().flatten().map(|flight| flight.deadline).min() else {
                activity::detail(format_args!("fabric: {} MADs sent", run.session.sent - sent));
                return Ok(());
            };
            let wait = deadline.saturating_duration_since(Instant::now());
            // What has arrived goes first, so that a pause of this process loses nothing.
            match run.session.transport.receive(&mut reply, wait).map_err(broken)? {
                Arrival::Nothing => run.expire()?,
                arrival => run.arrive(arrival, &reply)?,
            }
        }
    }

    /// Partitions do not apply to subnet management.
    fn silence(&self, request: &Request) -> Failure {
        let is_limited = request.is_for_counters() && self.transport.is_limited_member();
        if is_limited { Failure::LimitedMember } else { Failure::NoAnswer }
    }
}

/// The subnet management requests that may be in some switch's buffer.
fn crowding<T>(flights: &[Option<Flight<T>>]) -> impl Iterator<Item = Departure> {
    let recent = flights.iter().flatten().filter(|flight| flight.losses < LOSSES_OF_SILENCE);
    recent.filter_map(|flight| flight.departure)
}

impl<T, J: Job<T>> Run<'_, T, J> {
    fn fill(&mut self) -> Result<(), Error> {
        let limits = self.session.limits;
        let patience = (limits.timeout + GRACE) * (u32::from(limits.retries) + 1);
        let is_hopeless = self.last_answer.elapsed() > patience * SILENT_ROUNDS;
        while let Some(&slot) = self.free.last()
            && crowding(&self.flights).count() < self.session.pace.width()
            && let Some((device, task)) = self.queue.take(limits.per_device.max(1))
        {
            let Some(mut request) = self.job.request(&task) else {
                self.queue.land(device);
                continue;
            };
            if is_hopeless || self.queue.is_given_up(device) {
                self.job.finish(task, Err(self.session.silence(&request)), &mut self.queue);
                self.queue.land(device);
                continue;
            }
            let lid = request.to.lid;
            if request.is_for_counters() {
                request.to = self.session.redirections.get(&lid).copied().unwrap_or(request.to);
            }
            let deadline = self.last_answer;
            let departure = (!request.is_for_counters()).then(|| self.session.pace.departure());
            self.free.pop();
            self.flights[slot] = Some(Flight {
                task,
                device,
                request,
                lid,
                deadline,
                is_resting: false,
                departure,
                losses: 0,
                rests: 0,
                redirections: 0,
            });
            self.send(slot)?;
        }
        Ok(())
    }

    /// Each try is a transaction of its own, so a late reply matches nothing.
    fn send(&mut self, slot: usize) -> Result<(), Error> {
        let (Some(flight), session) = (&mut self.flights[slot], &mut *self.session) else { return Ok(()) };
        session.sent += 1;
        flight.request.stamp((session.sent as u32) << 8 | slot as u32, session.m_key);
        flight.deadline = Instant::now() + session.limits.timeout + GRACE;
        flight.is_resting = false;
        session.transport.send(flight.request.to, &flight.request.mad, session.limits.timeout).map_err(broken)
    }

    fn arrive(&mut self, arrival: Arrival, reply: &Mad) -> Result<(), Error> {
        let transaction = mad::transaction(reply);
        let slot = (transaction & 0xff) as usize;
        let awaits = |flight: &&mut Flight<T>| {
            !flight.is_resting && mad::transaction(&flight.request.mad) == transaction
        };
        let Some(flight) = self.flights.get_mut(slot).and_then(Option::as_mut).filter(awaits) else {
            return self.expire();
        };
        if arrival == Arrival::Lost {
            return self.lose(slot);
        }
        let Some(verdict) = flight.request.judge(reply) else { return self.expire() };
        self.last_answer = Instant::now();
        let (departure, was_lost) = (flight.departure, flight.losses > 0);
        match verdict {
            Verdict::Answered => self.finish(slot, Ok(mad::data(reply))),
            Verdict::Refused(status) => self.finish(slot, Err(Failure::Refused(status))),
            Verdict::Busy if flight.rests == MOST_RESTS => self.finish(slot, Err(Failure::Busy)),
            Verdict::Busy => {
                flight.deadline = self.last_answer + FIRST_REST * (1 << flight.rests);
                flight.is_resting = true;
                flight.rests += 1;
            }
            Verdict::Redirected(_) if flight.redirections == MOST_REDIRECTIONS => {
                self.finish(slot, Err(Failure::Refused(2)));
            }
            Verdict::Redirected(to) => {
                flight.redirections += 1;
                flight.request.to = to;
                self.session.redirections.insert(flight.lid, to);
                self.send(slot)?;
            }
        }
        match departure {
            Some(departure) if was_lost => self.session.pace.dropped(departure),
            Some(_) => self.session.pace.answered(crowding(&self.flights)),
            None => {}
        }
        Ok(())
    }

    fn expire(&mut self) -> Result<(), Error> {
        let now = Instant::now();
        for slot in 0..self.flights.len() {
            match &self.flights[slot] {
                Some(flight) if flight.deadline <= now && flight.is_resting => self.send(slot)?,
                Some(flight) if flight.deadline <= now => self.lose(slot)?,
                _ => {}
            }
        }
        Ok(())
    }

    fn lose(&mut self, slot: usize) -> Result<(), Error> {
        let Some(flight) = &mut self.flights[slot] else { return Ok(()) };
        if let Some(departure) = flight.departure {
            self.session.pace.lost(departure);
        }
        if flight.losses < self.session.limits.retries {
            flight.losses += 1;
            return self.send(slot);
        }
        self.session.redirections.remove(&flight.lid);
        let failure = self.session.silence(&flight.request);
        self.finish(slot, Err(failure));
        Ok(())
    }

    fn finish(&mut self, slot: usize, reply: Result<&[u8], Failure>) {
        let Some(Flight { task, device, .. }) = self.flights[slot].take() else { return };
        let answered = !matches!(reply, Err(Failure::NoAnswer | Failure::LimitedMember | Failure::Busy));
        if answered || !self.job.passes_through(&task) {
            self.queue.record(device, answered);
        }
        self.job.finish(task, reply, &mut self.queue);
        self.queue.land(device);
        self.free.push(slot);
    }
}
