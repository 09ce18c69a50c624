//! The reservations of one plan.

use super::{
    Bits,
    bits::{Group, count_if_any, lowest},
    forecast::Release,
};
use crate::replay::machine::FOREVER;

#[derive(Clone, Copy)]
pub struct Booking {
    pub from: i64,
    until: i64,
    pub nodes: Group,
}

#[derive(Clone, Copy)]
struct End {
    time: i64,
    nodes: Group,
    /// None of the nodes stays clear for longer. Later reservations may have made it less.
    longest_gap: i64,
}

pub struct Bookings {
    pub booked: Bits,
    /// These two are in order of beginning.
    all: Vec<Booking>,
    by_word: Vec<Vec<Booking>>,
    /// In order.
    ends: Vec<End>,
    /// These two belong to `earliest`: the nodes that have room by then, and those that are reserved.
    ready: Vec<u64>,
    taken: Vec<u64>,
}

impl Bookings {
    pub fn new(nodes: usize) -> Self {
        let (booked, words) = (Bits::of(nodes, []), nodes.div_ceil(64));
        Self {
            booked,
            all: Vec::new(),
            by_word: vec![Vec::new(); words],
            ends: Vec::new(),
            ready: vec![0; words],
            taken: vec![0; words],
        }
    }

    /// In order of beginning.
    pub fn all(&self) -> &[Booking] {
        &self.all
    }

    pub fn clear(&mut self) {
        self.ends.clear();
        for Booking { nodes, .. } in self.all.drain(..) {
            self.by_word[nodes.word].clear();
            self.booked.0[nodes.word] = 0;
        }
    }

    pub fn book(&mut self, nodes: Group, from: i64, until: i64) {
        self.booked.0[nodes.word] |= nodes.mask;
        for list in [&mut self.all, &mut self.by_word[nodes.word]] {
            insert_in_order(list, Booking { from, until, nodes }, |booking| booking.from);
        }
        if until < FOREVER {
            insert_in_order(&mut self.ends, End { time: until, nodes, longest_gap: FOREVER }, |end| end.time);
        }
    }

    /// The nodes of a word that are reserved at some moment between two times.
    pub fn taken_between(&self, word: usize, from: i64, until: i64) -> u64 {
        let begun = self.by_word[word].iter().take_while(|booking| booking.from < until);
        begun.fold(0, |taken, booking| taken | if booking.until > from { booking.nodes.mask } else { 0 })
    }

    fn longest_gap(&self, Group { word, mut mask }: Group, time: i64) -> i64 {
        let last_to_begin = self.by_word[word].iter().find(|booking| {
            mask &= if booking.until > time { !booking.nodes.mask } else { !0 };
            mask == 0
        });
        last_to_begin.map_or(FOREVER, |booking| booking.from - time)
    }

    /// The position of the first end from `first` on, and not after `horizon`, that frees a node for so long.
    fn next_useful_end(&mut self, first: usize, length: i64, horizon: i64) -> usize {
        let mut at = first;
        while let Some(&End { time, nodes, longest_gap }) =
            self.ends.get(at).filter(|end| end.time <= horizon)
        {
            if longest_gap >= length {
                self.ends[at].longest_gap = self.longest_gap(nodes, time);
                if self.ends[at].longest_gap >= length {
                    break;
                }
            }
            at += 1;
        }
        at
    }

    /// The first time at which `count` nodes have room and no reservation for `length`. They go into `chosen`.
    ///
    /// It moves from one release or end of a reservation to the next, since only those can add a node.
    pub fn earliest(
        &mut self,
        releases: &[Release],
        (count, length): (u32, i64),
        (mut time, horizon): (i64, i64),
        chosen: &mut Vec<Group>,
    ) -> Option<i64> {
        let mut released = releases.partition_point(|release| release.time <= time);
        let mut begun = self.all.partition_point(|booking| booking.from < time + length);
        let mut open = self.begin_search(&releases[..released], time, time + length);
        let mut ended =
            self.next_useful_end(self.ends.partition_point(|end| end.time <= time), length, horizon);
        while time <= horizon {
            while let Some(&Booking { until, nodes, .. }) =
                self.all.get(begun).filter(|booking| booking.from < time + length)
            {
                if until > time {
                    open -= count_if_any(nodes.mask & self.ready[nodes.word] & !self.taken[nodes.word]);
                    self.taken[nodes.word] |= nodes.mask;
                }
                begun += 1;
            }
            while let Some(word) =
                self.ends.get(ended).filter(|end| end.time <= time).map(|end| end.nodes.word)
            {
                let taken = self.taken_between(word, time, time + length);
                open += count_if_any(self.ready[word] & self.taken[word] & !taken);
                self.taken[word] = taken;
                ended = self.next_useful_end(ended + 1, length, horizon);
            }
            while let Some(&Release { nodes, .. }) = releases.get(released).filter(|next| next.time <= time) {
                self.ready[nodes.word] |= nodes.mask;
                open += count_if_any(nodes.mask & !self.taken[nodes.word]);
                released += 1;
            }
            if open >= count {
                self.choose(&releases[..released], count, chosen);
                return Some(time);
            }
            let next_end = self.ends.get(ended).map_or(FOREVER, |end| end.time);
            // Nothing comes of a release whose nodes are all reserved, as long as no reservation ends.
            while let Some(&Release { nodes, .. }) = releases
                .get(released)
                .filter(|next| next.time < next_end && next.nodes.mask & !self.taken[next.nodes.word] == 0)
            {
                self.ready[nodes.word] |= nodes.mask;
                released += 1;
            }
            time = releases.get(released).map_or(next_end, |next| next.time.min(next_end));
        }
        None
    }

    /// Returns how many nodes are ready and not taken.
    fn begin_search(&mut self, released: &[Release], from: i64, until: i64) -> u32 {
        self.ready.fill(0);
        released.iter().for_each(|release| self.ready[release.nodes.word] |= release.nodes.mask);
        let mut open = 0;
        for word in 0..self.ready.len() {
            self.taken[word] = self.taken_between(word, from, until);
            open += count_if_any(self.ready[word] & !self.taken[word]);
        }
        open
    }

    /// Where more than enough are ready, those that are ready last leave the others free until then.
    fn choose(&self, releases: &[Release], mut missing: u32, chosen: &mut Vec<Group>) {
        chosen.clear();
        for &Release { nodes: Group { word, mask }, .. } in releases.iter().rev() {
            let open = mask & !self.taken[word];
            if open == 0 {
                continue;
            }
            let mask = lowest(open, missing);
            match chosen.iter_mut().find(|group| group.word == word) {
                Some(group) => group.mask |= mask,
                None => chosen.push(Group { word, mask }),
            }
            missing -= mask.count_ones();
            if missing == 0 {
                return;
            }
        }
    }
}

/// After its equals.
fn insert_in_order<T>(list: &mut Vec<T>, item: T, key: impl Fn(&T) -> i64) {
    match list.last() {
        Some(last) if key(last) > key(&item) => {
            list.insert(list.partition_point(|other| key(other) <= key(&item)), item);
        }
        _ => list.push(item),
    }
}

#[cfg(test)]
mod tests {
    use super::{super::bits::members, *};

    #[test]
    fn finds_the_time_and_nodes_that_trying_every_second_finds() {
        let (mut chance, mut chosen) = (fastrand::Rng::with_seed(7), Vec::new());
        let nodes = [0, 1, 2, 63, 64, 65, 130, 131];
        for _ in 0..200 {
            let mut ready = nodes.map(|node| (chance.i64(0..40), node));
            ready.sort_by_key(|&(time, node)| (time, std::cmp::Reverse(node)));
            let releases = ready.map(|(time, node)| Release { time, nodes: Group::of(node) });
            let (mut bookings, mut spans) = (Bookings::new(132), Vec::new());
            for _ in 0..20 {
                let (count, length, horizon) = (chance.usize(1..6), chance.i64(1..30), chance.i64(0..200));
                let open_at = |time: i64| {
                    let is_clear = |node| {
                        !spans
                            .iter()
                            .any(|&(of, from, until)| of == node && from < time + length && until > time)
                    };
                    let open = ready.iter().rev().filter(|&&(from, node)| from <= time && is_clear(node));
                    open.map(|open| open.1).take(count).collect::<Vec<_>>()
                };
                let expected = (0..=horizon).find(|&time| open_at(time).len() == count);
                let found = bookings.earliest(&releases, (count as u32, length), (0, horizon), &mut chosen);
                assert_eq!(found, expected);
                let Some(time) = found else { continue };
                let taken: Vec<_> = chosen.iter().flat_map(|group| members(group.word, group.mask)).collect();
                assert_eq!(Bits::of(132, taken.clone()), Bits::of(132, open_at(time)));
                let (from, until) = (time / 5 * 5 - 1, (time + length) / 5 * 5);
                chosen.iter().for_each(|&group| bookings.book(group, from, until));
                spans.extend(taken.into_iter().map(|node| (node, from, until)));
            }
        }
    }
}
