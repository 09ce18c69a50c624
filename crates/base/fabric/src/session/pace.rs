//! How many subnet management requests may be in flight. Their lane has no flow control, and all of them cross the
//! first switch, which drops what it has no room for.

/// OpenSM's default.
const START: usize = 4;
/// libibnetdisc's.
const LEAST: usize = 2;
/// So many answers earn one more place.
const ANSWERS_PER_STEP: u32 = 64;

pub(super) struct Pace {
    width: usize,
    /// It only falls, so that a session that lives long does not cause the same drops in each sweep.
    ceiling: usize,
    answers: u32,
    /// Counts the changes of `width`.
    step: u64,
}

/// The pace at which a request first left.
#[derive(Clone, Copy)]
pub(super) struct Departure {
    width: usize,
    step: u64,
}

impl Pace {
    pub fn new(window: u8) -> Self {
        let ceiling = usize::from(window.max(1));
        Self { width: START.min(ceiling), ceiling, answers: 0, step: 0 }
    }

    pub fn width(&self) -> usize {
        self.width
    }

    pub fn departure(&self) -> Departure {
        Departure { width: self.width, step: self.step }
    }

    /// A loss shows only after its timeout, so nothing widens while a request of an earlier step is `open`.
    pub fn answered(&mut self, mut open: impl Iterator<Item = Departure>) {
        self.answers = self.answers.saturating_add(1);
        if self.answers >= ANSWERS_PER_STEP
            && self.width < self.ceiling
            && open.all(|one| one.step == self.step)
        {
            self.set(self.width + 1);
        }
    }

    /// It was dropped, or its device is silent.
    pub fn lost(&mut self, departure: Departure) {
        self.set(self.width.min((departure.width / 2).max(START)));
    }

    /// A repeat was answered, so the device is there and the fabric had dropped the request.
    pub fn dropped(&mut self, departure: Departure) {
        self.ceiling = self.ceiling.min((departure.width / 2).max(LEAST));
        self.set(self.width.min(self.ceiling));
    }

    fn set(&mut self, width: usize) {
        (self.width, self.answers, self.step) = (width, 0, self.step + 1);
    }
}
