use std::{marker::PhantomData, ops::Range};

use serde::{Deserialize, Serialize};

use crate::{Guid, Physical, PortState, Rate, Speed, Width};

/// Any other LID means that a port has none yet.
pub(crate) const UNICAST_LIDS: Range<u16> = 1..0xc000;

/// A port, by its device's GUID and its number.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct End {
    pub guid: Guid,
    pub port: u8,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Port {
    /// This and the LID belong to an adapter's ports, and to a switch's port 0.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub guid: Option<Guid>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lid: Option<u16>,
    /// The port has 2 to the power of this many LIDs.
    pub lmc: u8,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub peer: Option<End>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rate: Option<Rate>,
    /// `None` where it was not read, as in a dump.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub status: Option<Status>,
}

impl Port {
    pub fn lids(&self) -> impl Iterator<Item = u16> + use<> {
        let more = (1 << self.lmc.min(7)) - 1;
        self.lid.into_iter().flat_map(move |lid| lid..=lid.saturating_add(more))
    }

    pub fn is_active(&self) -> bool {
        self.status.is_some_and(|status| status.state == PortState::Active && status.has_link())
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Status {
    pub state: PortState,
    pub physical: Physical,
    pub widths_supported: Widths,
    pub widths_enabled: Widths,
    pub speeds_supported: Speeds,
    pub speeds_enabled: Speeds,
    /// In bytes, as the subnet manager has set it for this link.
    pub mtu: Option<u16>,
    pub mtu_supported: Option<u16>,
    pub manager_lid: Option<u16>,
    pub runs_manager: bool,
}

impl Status {
    pub fn has_link(&self) -> bool {
        self.physical == Physical::LinkUp
    }

    /// Such as `Active`, or `Down (Polling)`.
    pub fn summary(&self) -> String {
        if self.has_link() { self.state.name().to_owned() } else { format!("Down ({:?})", self.physical) }
    }
}

/// Stored as a mask whose bits are the members in rising order.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent, bound = "")]
pub struct Set<T> {
    mask: u16,
    #[serde(skip)]
    members: PhantomData<T>,
}

pub type Widths = Set<Width>;
pub type Speeds = Set<Speed>;

impl<T> Set<T> {
    fn of(mask: u16) -> Self {
        Self { mask, members: PhantomData }
    }

    pub fn and(self, other: Self) -> Self {
        Self::of(self.mask & other.mask)
    }

    pub fn or(self, other: Self) -> Self {
        Self::of(self.mask | other.mask)
    }
}

macro_rules! set_of {
    ($member:ty) => {
        impl Set<$member> {
            pub fn contains(self, member: $member) -> bool {
                self.mask >> member as u16 & 1 == 1
            }

            /// In rising order.
            pub fn iter(self) -> impl DoubleEndedIterator<Item = $member> {
                <$member>::ALL.into_iter().filter(move |&member| self.contains(member))
            }

            pub fn best(self) -> Option<$member> {
                self.iter().next_back()
            }
        }

        impl FromIterator<$member> for Set<$member> {
            fn from_iter<I: IntoIterator<Item = $member>>(members: I) -> Self {
                Self::of(members.into_iter().fold(0, |mask, member| mask | 1 << member as u16))
            }
        }
    };
}

set_of!(Width);
set_of!(Speed);
