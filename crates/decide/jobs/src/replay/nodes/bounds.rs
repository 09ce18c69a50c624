//! What earlier searches of one plan say of the next.
//!
//! A plan only ever loses room. So a job begins no sooner than an earlier one of its slot that needed no more.

#[derive(Clone, Copy)]
pub struct Bound {
    pub nodes: u32,
    pub length: i64,
    pub time: i64,
}

impl Bound {
    fn needs_no_more_than(&self, other: &Self) -> bool {
        self.nodes <= other.nodes && self.length <= other.length
    }
}

pub struct Bounds {
    by_slot: Vec<Vec<Bound>>,
    /// Those that have any.
    slots: Vec<u32>,
}

impl Bounds {
    pub fn new(slots: usize) -> Self {
        Self { by_slot: vec![Vec::new(); slots], slots: Vec::new() }
    }

    pub fn clear(&mut self) {
        self.slots.drain(..).for_each(|slot| self.by_slot[slot as usize].clear());
    }

    /// The search's own time, or a later one before which it can find nothing.
    pub fn tighten(&self, slot: u32, search: &Bound) -> i64 {
        let smaller = self.by_slot[slot as usize].iter().filter(|known| known.needs_no_more_than(search));
        smaller.fold(search.time, |time, known| time.max(known.time))
    }

    pub fn add(&mut self, slot: u32, bound: Bound) {
        let known = &mut self.by_slot[slot as usize];
        if known.is_empty() {
            self.slots.push(slot);
        }
        known.retain(|known| known.time > bound.time || !bound.needs_no_more_than(known));
        known.push(bound);
    }
}
