use serde::{Deserialize, Serialize};

/// The order is that of PortCounters' select bits, and is stored in snapshots.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Counter {
    SymbolError,
    LinkErrorRecovery,
    LinkDowned,
    RcvErrors,
    RcvRemotePhysicalErrors,
    RcvSwitchRelayErrors,
    XmitDiscards,
    XmitConstraintErrors,
    RcvConstraintErrors,
    LocalLinkIntegrityErrors,
    ExcessiveBufferOverrunErrors,
    Vl15Dropped,
    XmitBytes,
    RcvBytes,
    XmitPackets,
    RcvPackets,
    XmitWait,
    Qp1Dropped,
    UnicastXmitPackets,
    UnicastRcvPackets,
    MulticastXmitPackets,
    MulticastRcvPackets,
}

use Counter::*;

const COUNT: usize = 22;
const NAMES: [(Counter, &str); COUNT] = [
    (SymbolError, "symbol_error"),
    (LinkErrorRecovery, "link_error_recovery"),
    (LinkDowned, "link_downed"),
    (RcvErrors, "rcv_errors"),
    (RcvRemotePhysicalErrors, "rcv_remote_physical_errors"),
    (RcvSwitchRelayErrors, "rcv_switch_relay_errors"),
    (XmitDiscards, "xmit_discards"),
    (XmitConstraintErrors, "xmit_constraint_errors"),
    (RcvConstraintErrors, "rcv_constraint_errors"),
    (LocalLinkIntegrityErrors, "local_link_integrity_errors"),
    (ExcessiveBufferOverrunErrors, "excessive_buffer_overrun_errors"),
    (Vl15Dropped, "vl15_dropped"),
    (XmitBytes, "xmit_bytes"),
    (RcvBytes, "rcv_bytes"),
    (XmitPackets, "xmit_packets"),
    (RcvPackets, "rcv_packets"),
    (XmitWait, "xmit_wait"),
    (Qp1Dropped, "qp1_dropped"),
    (UnicastXmitPackets, "unicast_xmit_packets"),
    (UnicastRcvPackets, "unicast_rcv_packets"),
    (MulticastXmitPackets, "multicast_xmit_packets"),
    (MulticastRcvPackets, "multicast_rcv_packets"),
];

impl Counter {
    pub fn all() -> impl Iterator<Item = Self> {
        NAMES.iter().map(|&(counter, _)| counter)
    }

    pub fn name(self) -> &'static str {
        NAMES[self as usize].1
    }

    pub fn is_error(self) -> bool {
        self as usize <= Vl15Dropped as usize || self == Qp1Dropped
    }

    /// Whether it counts faults of the very cable at its port.
    pub fn is_physical(self) -> bool {
        matches!(
            self,
            SymbolError
                | LinkErrorRecovery
                | LinkDowned
                | RcvErrors
                | LocalLinkIntegrityErrors
                | ExcessiveBufferOverrunErrors
        )
    }

    /// The devices count data in words of four bytes.
    fn unit(self) -> u128 {
        if matches!(self, XmitBytes | RcvBytes) { 4 } else { 1 }
    }

    fn bit(self) -> u32 {
        1 << self as u32
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Counters {
    /// As the device counts.
    values: [u64; COUNT],
    known: u32,
    saturated: u32,
}

impl Counters {
    /// Data is in bytes. `None` where the port lacks the counter or did not answer.
    pub fn get(&self, counter: Counter) -> Option<u128> {
        (self.known & counter.bit() != 0).then(|| u128::from(self.values[counter as usize]) * counter.unit())
    }

    /// A counter stops at its highest value, and tells nothing more until it is reset.
    pub fn is_saturated(&self, counter: Counter) -> bool {
        self.saturated & counter.bit() != 0
    }

    pub fn saturated(&self) -> impl Iterator<Item = Counter> {
        Counter::all().filter(|&counter| self.is_saturated(counter))
    }

    /// The error counters that are above zero.
    pub fn errors(&self) -> impl Iterator<Item = (Counter, u128)> {
        let errors = Counter::all().filter(|counter| counter.is_error());
        errors.filter_map(|counter| Some((counter, self.get(counter).filter(|&count| count > 0)?)))
    }

    /// Whether the port has had a link since its counters were reset.
    pub fn shows_a_link(&self) -> bool {
        [LinkDowned, RcvPackets].into_iter().any(|counter| self.get(counter) > Some(0))
    }

    /// Takes the device's own value, in a field whose highest is `most`.
    pub fn record(&mut self, counter: Counter, value: u64, most: u64) {
        self.values[counter as usize] = value;
        self.known |= counter.bit();
        self.saturated = self.saturated & !counter.bit() | if value == most { counter.bit() } else { 0 };
    }

    /// Takes the error counts that it lacks from `earlier`.
    pub fn fill_errors_from(&mut self, earlier: &Self) {
        let lacking = earlier.known & !self.known;
        for counter in Counter::all().filter(|counter| counter.is_error() && lacking & counter.bit() != 0) {
            self.values[counter as usize] = earlier.values[counter as usize];
            self.known |= counter.bit();
        }
    }

    /// How much a counter rose until it stopped, where it has done so since `earlier`.
    pub fn rise_to_saturation(&self, earlier: &Self, counter: Counter) -> Option<u128> {
        self.get(counter).filter(|_| self.is_saturated(counter))?.checked_sub(earlier.get(counter)?)
    }

    /// Counters never wrap, so one that fell was reset, and all that it holds is new.
    pub fn since(&self, earlier: &Self) -> Self {
        let rise = |at: usize| self.values[at].checked_sub(earlier.values[at]).unwrap_or(self.values[at]);
        Self {
            values: std::array::from_fn(rise),
            known: self.known & earlier.known & !self.saturated,
            saturated: 0,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with(counter: Counter, value: u64, most: u64) -> Counters {
        let mut counters = Counters::default();
        counters.record(counter, value, most);
        counters
    }

    #[test]
    fn a_rise_survives_a_reset_and_is_unknown_at_saturation() {
        let rise = |before, after| with(SymbolError, after, 65535).since(&with(SymbolError, before, 65535));
        assert_eq!(rise(10, 25).get(SymbolError), Some(15));
        assert_eq!(rise(9000, 7).get(SymbolError), Some(7));
        assert_eq!(rise(65535, 7).get(SymbolError), Some(7));
        assert_eq!(rise(65000, 65535).get(SymbolError), None);
        assert_eq!(rise(10, 25).get(LinkDowned), None);
    }

    #[test]
    fn bytes_may_pass_64_bits() {
        assert_eq!(with(XmitBytes, 1 << 63, u64::MAX).get(XmitBytes), Some(1 << 65));
        assert!(Counter::all().zip(0..).all(|(counter, at)| counter as usize == at));
    }
}
