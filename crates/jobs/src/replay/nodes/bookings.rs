//! The reservations of one plan.

use super::{Bits, state::Share};
use crate::replay::machine::FOREVER;

pub struct Bookings {
    pub booked: Bits,
    /// By node: from and until when, in order.
    spans: Vec<Vec<(i64, i64)>>,
    /// By node: what EASY's reservation leaves to others.
    pub spare: Vec<Share>,
    /// Whether the plan is EASY's.
    pub leaves_spare: bool,
    nodes: Vec<u32>,
}

impl Bookings {
    pub fn new(nodes: usize) -> Self {
        let spare = vec![Share::default(); nodes];
        Self {
            booked: Bits::of(nodes, []),
            spans: vec![Vec::new(); nodes],
            spare,
            leaves_spare: false,
            nodes: Vec::new(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.nodes.is_empty()
    }

    pub fn clear(&mut self) {
        for node in self.nodes.drain(..) {
            self.spans[node as usize].clear();
            self.booked.set(node as usize, false);
        }
        self.leaves_spare = false;
    }

    pub fn book(&mut self, node: usize, from: i64, until: i64) {
        let spans = &mut self.spans[node];
        if spans.is_empty() {
            self.nodes.push(node as u32);
            self.booked.set(node, true);
        }
        spans.insert(spans.partition_point(|span| span.0 <= from), (from, until));
    }

    /// When its first reservation begins.
    pub fn taken_from(&self, node: usize) -> i64 {
        self.spans[node].first().map_or(FOREVER, |span| span.0)
    }

    /// The first time from `earliest` on with no reservation for so long.
    pub fn first_gap(&self, node: usize, mut earliest: i64, length: i64) -> i64 {
        if self.booked.has(node) {
            for &(from, until) in &self.spans[node] {
                if earliest + length <= from {
                    break;
                }
                earliest = earliest.max(until);
            }
        }
        earliest
    }
}
