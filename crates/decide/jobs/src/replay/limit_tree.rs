//! Waiting jobs in order, where the first with a short enough limit is found without passing the others.

const FAN: usize = 16;
const GONE: u32 = u32::MAX;

#[derive(Default)]
pub struct LimitTree {
    jobs: Vec<u32>,
    /// The first has each job's limit. Each next one has the least of every `FAN` before, and the last only one.
    /// Blocks are filled up with `GONE`, so that they can be searched without a branch.
    levels: Vec<Vec<[u32; FAN]>>,
    /// All before this position have gone.
    first: usize,
}

impl LimitTree {
    pub fn is_empty(&self) -> bool {
        self.jobs.is_empty()
    }

    pub fn job(&self, position: usize) -> u32 {
        self.jobs[position]
    }

    /// It must not be empty.
    pub fn first(&self) -> usize {
        self.first
    }

    fn shortest(&self) -> u32 {
        self.levels.last().and_then(|top| top.first()).map_or(GONE, |block| block[0])
    }

    pub fn push(&mut self, job: u32, limit: u32) {
        let (mut position, shortest) = (self.jobs.len(), self.shortest());
        self.jobs.push(job);
        let mut needs_new_top = true;
        for level in &mut self.levels {
            if level.len() == position / FAN {
                level.push([GONE; FAN]);
            }
            let least = &mut level[position / FAN][position % FAN];
            *least = limit.min(*least);
            (needs_new_top, position) = (position > 0, position / FAN);
        }
        if needs_new_top {
            let mut top = [GONE; FAN];
            top[0] = shortest.min(limit);
            self.levels.push(vec![top]);
        }
    }

    pub fn first_within(&self, room: i64) -> Option<usize> {
        let room = room.min((GONE - 1).into()) as u32;
        if self.shortest() > room {
            return None;
        }
        let descend = |position: usize, level: &Vec<[u32; FAN]>| {
            let within = (0..FAN).fold(0_u32, |bits, at| bits | u32::from(level[position][at] <= room) << at);
            position * FAN + within.trailing_zeros() as usize
        };
        Some(self.levels.iter().rev().skip(1).fold(0, descend))
    }

    pub fn remove(&mut self, mut position: usize) {
        let mut least = GONE;
        for level in &mut self.levels {
            let block = &mut level[position / FAN];
            let before = std::mem::replace(&mut block[position % FAN], least);
            least = block.iter().fold(GONE, |least, &limit| least.min(limit));
            if least <= before {
                break;
            }
            position /= FAN;
        }
        let limits = &self.levels[0].as_flattened()[self.first..self.jobs.len()];
        self.first += limits.iter().take_while(|&&limit| limit == GONE).count();
        if self.first == self.jobs.len() {
            self.first = 0;
            self.jobs.clear();
            self.levels.truncate(2);
            self.levels.iter_mut().for_each(Vec::clear);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_what_a_plain_search_finds_as_it_fills_and_empties() {
        let (mut chance, mut tree, mut plain) =
            (fastrand::Rng::with_seed(7), LimitTree::default(), Vec::new());
        for job in 0..12_000 {
            if chance.u32(0..10) < if job % 3000 < 1000 { 8 } else { 1 } {
                plain.push((job, chance.u32(1..100)));
                tree.push(job, plain[plain.len() - 1].1);
                continue;
            }
            let room = chance.u32(0..130);
            let (found, expected) =
                (tree.first_within(room.into()), plain.iter().position(|job| job.1 <= room));
            assert_eq!(found.map(|at| tree.job(at)), expected.map(|at| plain.remove(at).0));
            found.into_iter().for_each(|at| tree.remove(at));
            assert_eq!((!tree.is_empty()).then(|| tree.job(tree.first())), plain.first().map(|job| job.0));
        }
    }
}
