//! A pool of processors, as in the literature.

use super::{
    admit::Shape,
    machine::{FOREVER, Machine},
};
use crate::{Resources, policy::Policy};

pub struct Flat {
    now: i64,
    free: i64,
    /// When limits run out, and how many processors that frees, the latest first.
    running: Vec<(i64, i64)>,
    /// From when on how many are free, given the reservations. Empty without any.
    profile: Vec<(i64, i64)>,
    revision: u64,
}

impl Flat {
    pub fn new(policy: &Policy) -> Self {
        Self { now: 0, free: policy.cpus() as i64, running: Vec::new(), profile: Vec::new(), revision: 0 }
    }

    fn without_reservations(running: &[(i64, i64)], mut free: i64) -> impl Iterator<Item = (i64, i64)> {
        running.iter().rev().map(move |&(due, count)| {
            free += count;
            (due, free)
        })
    }

    /// Takes processors from the profile's step at `first` until a time.
    fn take(&mut self, first: usize, until: i64, count: i64) {
        self.revision += 1;
        let end = first + self.profile[first..].partition_point(|step| step.0 < until);
        if self.profile.get(end).is_none_or(|step| step.0 > until) {
            self.profile.insert(end, (until, self.profile[end - 1].1));
        }
        self.profile[first..end].iter_mut().for_each(|step| step.1 -= count);
    }

    fn position(&self, due: i64) -> Result<usize, usize> {
        self.running.binary_search_by(|entry| due.cmp(&entry.0))
    }
}

impl Machine for Flat {
    fn free_cpus(&self) -> u64 {
        self.free as u64
    }

    fn new_plan(&mut self, now: i64) {
        self.now = now;
        self.profile.clear();
    }

    fn revision(&self) -> u64 {
        self.revision
    }

    /// There is no other partition to keep off.
    fn fence(&mut self, _: usize) {}

    fn fits(&self, shape: &Shape) -> bool {
        i64::from(shape.cpus) <= self.free
    }

    fn room(&mut self, shape: &Shape) -> i64 {
        if !self.fits(shape) {
            return 0;
        }
        self.profile.iter().find(|step| step.1 < shape.cpus.into()).map_or(FOREVER, |step| step.0 - self.now)
    }

    fn reserve_first(&mut self, shape: &Shape) {
        let needed = i64::from(shape.cpus);
        let shadow = Self::without_reservations(&self.running, self.free).find(|step| step.1 >= needed);
        self.profile.push((self.now, self.free));
        self.profile.extend(shadow.map(|(time, free)| (time, free - needed)));
    }

    fn reserve(&mut self, shape: &Shape, limit: i64, horizon: i64) -> Option<i64> {
        if self.profile.is_empty() {
            self.profile.push((self.now, self.free));
            self.profile.extend(Self::without_reservations(&self.running, self.free));
        }
        let (needed, mut first) = (i64::from(shape.cpus), 0);
        let from = loop {
            first += self.profile[first..]
                .iter()
                .take_while(|step| step.0 <= horizon)
                .position(|step| step.1 >= needed)?;
            let from = self.profile[first].0;
            match self.profile[first..]
                .iter()
                .take_while(|step| step.0 < from + limit)
                .position(|step| step.1 < needed)
            {
                Some(gap) => first += gap,
                None => break from,
            }
        };
        self.take(first, from + limit, needed);
        Some(from)
    }

    fn start(&mut self, _: u32, shape: &Shape, limit: i64, _: &mut Vec<u32>) -> Resources {
        let (due, count) = (self.now + limit, i64::from(shape.cpus));
        self.free -= count;
        match self.position(due) {
            Ok(at) => self.running[at].1 += count,
            Err(at) => self.running.insert(at, (due, count)),
        }
        if !self.profile.is_empty() {
            self.take(0, due, count);
        }
        Resources { cpus: shape.cpus, ..Resources::default() }
    }

    fn finish(&mut self, _: u32, shape: &Shape, due: i64, _: &[u32]) {
        self.free += i64::from(shape.cpus);
        let Ok(at) = self.position(due) else { return };
        self.running[at].1 -= i64::from(shape.cpus);
        if self.running[at].1 == 0 {
            self.running.remove(at);
        }
    }
}
