//! Sets of nodes, 64 to a word.

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Bits(pub Vec<u64>);

impl Bits {
    pub fn of(size: usize, members: impl IntoIterator<Item = usize>) -> Self {
        let mut bits = Self(vec![0; size.div_ceil(64)]);
        members.into_iter().for_each(|member| bits.set(member, true));
        bits
    }

    pub fn set(&mut self, member: usize, is_in: bool) {
        let (word, bit) = (&mut self.0[member / 64], member % 64);
        *word = *word & !(1 << bit) | u64::from(is_in) << bit;
    }

    pub fn has(&self, member: usize) -> bool {
        self.0[member / 64] >> (member % 64) & 1 == 1
    }
}

/// The members in the word of this number.
pub fn members(number: usize, mut word: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let bit = (word != 0).then(|| word.trailing_zeros() as usize)?;
        word &= word - 1;
        Some(number * 64 + bit)
    })
}

/// For a few amounts of one resource, the nodes that have at least that much free.
pub struct Levels {
    /// Rising, from 0.
    amounts: Vec<u32>,
    sets: Vec<Bits>,
    /// By node: the highest level that it reaches.
    reached: Vec<usize>,
}

impl Levels {
    /// Each costs time whenever a node crosses it.
    const MOST: usize = 12;

    /// No node has anything free yet.
    pub fn new(nodes: usize, needs: impl Iterator<Item = u32>) -> Self {
        let mut amounts: Vec<_> = needs.filter(|&amount| amount > 0).collect();
        amounts.sort_unstable();
        amounts.dedup();
        let step = amounts.len().div_ceil(Self::MOST).max(1);
        let amounts: Vec<_> = [0].into_iter().chain(amounts.into_iter().step_by(step)).collect();
        let sets =
            amounts.iter().map(|&amount| Bits::of(nodes, 0..if amount == 0 { nodes } else { 0 })).collect();
        Self { amounts, sets, reached: vec![0; nodes] }
    }

    /// That of the highest amount which is not above this one.
    pub fn level(&self, amount: u32) -> usize {
        self.amounts.partition_point(|&other| other <= amount) - 1
    }

    pub fn nodes(&self, level: usize) -> &[u64] {
        &self.sets[level].0
    }

    pub fn update(&mut self, node: usize, free: u32) {
        let reached = &mut self.reached[node];
        while self.amounts[*reached] > free {
            self.sets[*reached].set(node, false);
            *reached -= 1;
        }
        while self.amounts.get(*reached + 1).is_some_and(|&amount| amount <= free) {
            *reached += 1;
            self.sets[*reached].set(node, true);
        }
    }
}
