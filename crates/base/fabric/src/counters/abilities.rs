//! Which counters a performance agent has, and where they are in its attributes.

use super::{Counter, Counter::*, Counters};
use crate::mad::{Field, attribute};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Page {
    /// PortCounters: 4 to 32 bits each.
    Basic,
    /// PortCountersExtended: 64 bits each.
    Extended,
}

/// A counter, where it is, and the bit that selects it for a reset.
type Place = (Counter, Field, Field);

const fn basic(counter: Counter, offset: usize, width: usize) -> Place {
    let bit = counter as usize;
    (counter, Field::at(offset, width), Field::at(if bit < 16 { 31 - bit } else { 151 - (bit - 16) }, 1))
}

const fn traffic(counter: Counter, index: usize) -> Place {
    (counter, Field::at(64 + 64 * index, 64), Field::at(31 - index, 1))
}

const fn wide_error(counter: Counter, index: usize) -> Place {
    (counter, Field::at(576 + 64 * index, 64), Field::at(63 - index, 1))
}

const BASIC: &[Place] = &[
    basic(SymbolError, 32, 16),
    basic(LinkErrorRecovery, 48, 8),
    basic(LinkDowned, 56, 8),
    basic(RcvErrors, 64, 16),
    basic(RcvRemotePhysicalErrors, 80, 16),
    basic(RcvSwitchRelayErrors, 96, 16),
    basic(XmitDiscards, 112, 16),
    basic(XmitConstraintErrors, 128, 8),
    basic(RcvConstraintErrors, 136, 8),
    basic(LocalLinkIntegrityErrors, 152, 4),
    basic(ExcessiveBufferOverrunErrors, 156, 4),
    basic(Qp1Dropped, 160, 16),
    basic(Vl15Dropped, 176, 16),
    basic(XmitBytes, 192, 32),
    basic(RcvBytes, 224, 32),
    basic(XmitPackets, 256, 32),
    basic(RcvPackets, 288, 32),
    basic(XmitWait, 320, 32),
];

const EXTENDED: &[Place] = &[
    traffic(XmitBytes, 0),
    traffic(RcvBytes, 1),
    traffic(XmitPackets, 2),
    traffic(RcvPackets, 3),
    traffic(UnicastXmitPackets, 4),
    traffic(UnicastRcvPackets, 5),
    traffic(MulticastXmitPackets, 6),
    traffic(MulticastRcvPackets, 7),
    wide_error(SymbolError, 0),
    wide_error(LinkErrorRecovery, 1),
    wide_error(LinkDowned, 2),
    wide_error(RcvErrors, 3),
    wide_error(RcvRemotePhysicalErrors, 4),
    wide_error(RcvSwitchRelayErrors, 5),
    wide_error(XmitDiscards, 6),
    wide_error(XmitConstraintErrors, 7),
    wide_error(RcvConstraintErrors, 8),
    wide_error(LocalLinkIntegrityErrors, 9),
    wide_error(ExcessiveBufferOverrunErrors, 10),
    wide_error(Vl15Dropped, 11),
    wide_error(XmitWait, 12),
    wide_error(Qp1Dropped, 13),
];

impl Page {
    pub fn attribute(self) -> u16 {
        match self {
            Self::Basic => attribute::PORT_COUNTERS,
            Self::Extended => attribute::PORT_COUNTERS_EXTENDED,
        }
    }

    fn places(self) -> &'static [Place] {
        match self {
            Self::Basic => BASIC,
            Self::Extended => EXTENDED,
        }
    }
}

/// The default is what every agent has.
#[derive(Debug, Clone, Copy, Default)]
pub struct Abilities {
    /// It can add up all ports in one reply.
    pub sums: bool,
    pub wide_traffic: bool,
    pub wide_errors: bool,
    casts: bool,
    xmit_wait: bool,
    qp1_dropped: bool,
}

impl Abilities {
    /// From ClassPortInfo.
    pub fn read(data: &[u8]) -> Self {
        let has = |bit: u8| Field::at(16, 16).get(data) >> bit & 1 == 1;
        let wide_traffic = has(9) || has(10);
        Self {
            sums: has(8),
            wide_traffic,
            wide_errors: wide_traffic && Field::at(32, 27).get(data) & 2 != 0,
            casts: has(9),
            xmit_wait: has(12),
            qp1_dropped: has(15),
        }
    }

    /// For an agent that refuses the extended counters which it has announced.
    pub fn narrowed(self) -> Self {
        Self { wide_traffic: false, wide_errors: false, casts: false, ..self }
    }

    /// The page with the widest form of a counter.
    fn source(self, counter: Counter) -> Option<Page> {
        let widest = |is_wide| Some(if is_wide { Page::Extended } else { Page::Basic });
        match counter {
            XmitWait if !self.xmit_wait => None,
            Qp1Dropped if !self.qp1_dropped => None,
            XmitBytes | RcvBytes | XmitPackets | RcvPackets => widest(self.wide_traffic),
            UnicastXmitPackets | UnicastRcvPackets | MulticastXmitPackets | MulticastRcvPackets => {
                self.casts.then_some(Page::Extended)
            }
            _ => widest(self.wide_errors),
        }
    }

    pub fn record(self, page: Page, data: &[u8], counters: &mut Counters) {
        for &(counter, field, _) in page.places().iter().filter(|place| self.source(place.0) == Some(page)) {
            counters.record(counter, field.get(data), field.max());
        }
    }

    /// Whether all that we would take from this basic page is zero.
    pub fn is_blank(self, data: &[u8]) -> bool {
        BASIC
            .iter()
            .all(|&(counter, field, _)| self.source(counter) != Some(Page::Basic) || field.get(data) == 0)
    }

    /// The Set that resets the chosen counters on this page; `None` if it has none of them.
    ///
    /// A counter's narrow form is reset with its wide one, so that the standard tools agree with us.
    pub fn reset(self, page: Page, port: u8, is_chosen: impl Fn(Counter) -> bool) -> Option<[u8; 64]> {
        let mut data = [0; 64];
        for &(counter, _, select) in page.places() {
            let exists = self.source(counter).is_some_and(|source| source == page || page == Page::Basic);
            select.set(&mut data, (exists && is_chosen(counter)).into());
        }
        let selects_any = data != [0; 64];
        data[1] = port;
        selects_any.then_some(data)
    }
}
