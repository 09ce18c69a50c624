//! The rises of many ports, packed: an idle port takes about 7 bytes and a busy one 25.
//!
//! A port is a run of numbers, each in 7-bit groups with the lowest first: its GUID less the one before it, its number,
//! the milliseconds watched, the mask of known counters XOR the one before it, the mask of those that rose, and each
//! of those rises. Bit N of a mask stands for the Nth counter of `Counter::all`. A rise of a counter that is not known is
//! a lower bound.

use fabric::{
    End, Guid,
    counters::{Change, Counter},
};

use crate::api::Count;

/// All but the unicast and multicast ones.
const KEPT: usize = 18;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Sample {
    pub end: End,
    milliseconds: u64,
    known: u32,
    rises: [u64; KEPT],
}

impl Sample {
    /// `None` if no rise is known.
    pub fn of(change: &Change) -> Option<Self> {
        let milliseconds = ((change.seconds * 1000.0).round() as u64).max(1);
        let mut sample = Self { end: change.now.end, milliseconds, known: 0, rises: [0; KEPT] };
        for (at, counter) in Counter::all().take(KEPT).enumerate() {
            if let Some(rise) = change.rise.get(counter) {
                sample.known |= u32::from(!change.rise.is_saturated(counter)) << at;
                sample.rises[at] = rise.try_into().unwrap_or(u64::MAX);
            }
        }
        sample.rises().next().is_some().then_some(sample)
    }

    pub fn seconds(&self) -> f64 {
        self.milliseconds as f64 / 1000.0
    }

    pub fn rises(&self) -> impl Iterator<Item = (Counter, Count)> + use<> {
        let known = self.known;
        let count = move |(counter, rise)| (counter, Count::new(rise, known >> counter as u32 & 1 == 1));
        Counter::all().zip(self.rises).map(count).filter(|&(_, rise)| rise != Count::UNKNOWN)
    }

    pub fn add(&mut self, later: &Self) {
        self.milliseconds = self.milliseconds.saturating_add(later.milliseconds);
        self.known &= later.known;
        self.rises.iter_mut().zip(later.rises).for_each(|(sum, rise)| *sum = sum.saturating_add(rise));
    }
}

/// A device's shard is this, modulo the number of shards.
pub fn scatter(guid: Guid) -> u32 {
    (guid.0.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) as u32
}

#[derive(Default, Clone)]
pub struct Packer {
    pub data: Vec<u8>,
    guid: u64,
    known: u32,
}

impl Packer {
    pub fn push(&mut self, sample: &Sample) {
        let risen = (0..KEPT).filter(|&at| sample.rises[at] > 0);
        self.number(sample.end.guid.0.wrapping_sub(self.guid));
        self.number(sample.end.port.into());
        self.number(sample.milliseconds);
        self.number((sample.known ^ self.known).into());
        self.number(risen.clone().map(|at| 1 << at).sum());
        risen.for_each(|at| self.number(sample.rises[at]));
        (self.guid, self.known) = (sample.end.guid.0, sample.known);
    }

    fn number(&mut self, mut value: u64) {
        while value >= 0x80 {
            self.data.push(value as u8 | 0x80);
            value >>= 7;
        }
        self.data.push(value as u8);
    }
}

/// Ends where the data is damaged.
pub fn unpack(mut data: &[u8]) -> impl Iterator<Item = Sample> {
    let (mut guid, mut known) = (0u64, 0u32);
    std::iter::from_fn(move || {
        guid = guid.wrapping_add(number(&mut data)?);
        let end = End { guid: Guid(guid), port: number(&mut data)?.try_into().ok()? };
        let milliseconds = number(&mut data)?;
        known ^= u32::try_from(number(&mut data)?).ok()?;
        let (risen, mut rises) = (number(&mut data)?, [0; KEPT]);
        for at in (0..KEPT).filter(|at| risen >> at & 1 == 1) {
            rises[at] = number(&mut data)?;
        }
        Some(Sample { end, milliseconds, known, rises })
    })
}

fn number(data: &mut &[u8]) -> Option<u64> {
    let mut value = 0;
    for shift in (0..64).step_by(7) {
        let byte = *data.split_off_first()?;
        value |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(value);
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    fn sample() -> impl Strategy<Value = Sample> {
        let rises = prop::array::uniform18(prop_oneof![Just(0), any::<u64>()]);
        (any::<(u64, u8, u64, u32)>(), rises).prop_map(|((guid, port, milliseconds, known), rises)| Sample {
            end: End { guid: Guid(guid), port },
            milliseconds,
            known,
            rises,
        })
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn samples_read_back_and_a_cut_loses_only_the_rest(samples in prop::collection::vec(sample(), 0..8), cut in 0..900usize) {
            let mut packer = Packer::default();
            samples.iter().for_each(|sample| packer.push(sample));
            prop_assert_eq!(&unpack(&packer.data).collect::<Vec<_>>(), &samples);
            let start: Vec<_> = unpack(&packer.data[..cut.min(packer.data.len())]).collect();
            prop_assert!(samples.starts_with(&start));
        }

        #[test]
        fn any_bytes_end(data in prop::collection::vec(any::<u8>(), 0..200)) {
            prop_assert!(unpack(&data).count() <= data.len() / 5);
        }
    }
}
