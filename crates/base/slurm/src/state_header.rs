//! The first bytes of slurmctld's `job_state`, which are the same in all releases.

use crate::Version;

/// The text `PROTOCOL_VERSION` with its length. That version follows, then the time and a job id.
const START: &[u8] = b"\0\0\0\x11PROTOCOL_VERSION\0";
const TIME_AT: usize = START.len() + 2;
const ID_AT: usize = TIME_AT + 8;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct StateHeader {
    /// Seconds since 1970.
    pub saved: u64,
    /// Where slurmctld goes on counting.
    pub next_job_id: u32,
    /// Of the slurmctld that wrote it.
    pub release: Version,
}

impl StateHeader {
    pub fn parse(state: &[u8]) -> Option<Self> {
        state.starts_with(START).then_some(())?;
        Some(Self {
            release: Version::of_protocol(u16::from_be_bytes(*state.get(START.len()..)?.first_chunk()?)),
            saved: u64::from_be_bytes(*state.get(TIME_AT..)?.first_chunk()?),
            next_job_id: u32::from_be_bytes(*state.get(ID_AT..)?.first_chunk()?),
        })
    }

    /// Makes slurmctld give no id below this one. The file has no checksum.
    pub fn skip_to(state: &mut [u8], job_id: u32) {
        if Self::parse(state).is_some_and(|header| header.next_job_id < job_id) {
            state[ID_AT..ID_AT + 4].copy_from_slice(&job_id.to_be_bytes());
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn ids_only_go_up_and_nothing_else_changes(saved: u64, old: u32, new: u32, rest: Vec<u8>) {
            let state = |id: u32| [START, &[38, 0], &saved.to_be_bytes(), &id.to_be_bytes(), &rest].concat();
            let mut changed = state(old);
            StateHeader::skip_to(&mut changed, new);
            prop_assert_eq!(&changed, &state(old.max(new)));
            prop_assert_eq!(StateHeader::parse(&changed), Some(StateHeader { saved, next_job_id: old.max(new), release: Version::new(22, 5) }));
        }
    }
}
