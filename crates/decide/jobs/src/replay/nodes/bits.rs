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

/// Some of the nodes of one word.
#[derive(Debug, Clone, Copy)]
pub struct Group {
    pub word: usize,
    pub mask: u64,
}

impl Group {
    pub fn of(node: usize) -> Self {
        Self { word: node / 64, mask: 1 << (node % 64) }
    }
}

/// Each run of nodes that share a word.
pub fn groups(nodes: &[u32]) -> impl Iterator<Item = Group> {
    nodes.chunk_by(|a, b| a / 64 == b / 64).map(|run| Group {
        word: run[0] as usize / 64,
        mask: run.iter().fold(0, |mask, node| mask | 1 << (node % 64)),
    })
}

/// Most words are empty, and not every x86-64 has an instruction that counts.
pub fn count_if_any(word: u64) -> u32 {
    if word == 0 { 0 } else { word.count_ones() }
}

/// At most so many of a word's members.
pub fn lowest(word: u64, count: u32) -> u64 {
    if word.count_ones() <= count {
        return word;
    }
    word ^ (0..count).fold(word, |rest, _| rest & (rest - 1))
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
}

impl Levels {
    /// Each costs time whenever a node changes.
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
        Self { amounts, sets }
    }

    /// That of the highest amount which is not above this one.
    pub fn level(&self, amount: u32) -> usize {
        self.amounts.partition_point(|&other| other <= amount) - 1
    }

    pub fn has_level_at(&self, amount: u32) -> bool {
        self.amounts[self.level(amount)] == amount
    }

    pub fn nodes(&self, level: usize) -> &[u64] {
        &self.sets[level].0
    }

    /// The nodes with the least amount above 0 that any job needs.
    pub fn lowest(&self) -> Option<&[u64]> {
        self.sets.get(1).map(|set| &set.0[..])
    }

    pub fn update(&mut self, nodes: Group, free: u32) {
        for (&amount, set) in self.amounts.iter().zip(&mut self.sets).skip(1) {
            let word = &mut set.0[nodes.word];
            *word = *word & !nodes.mask | if amount <= free { nodes.mask } else { 0 };
        }
    }
}
