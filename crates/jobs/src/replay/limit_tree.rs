//! Waiting jobs in order, where the first with a short enough limit is found without passing the others.

const FAN: usize = 16;
const GONE: u32 = u32::MAX;

#[derive(Default)]
pub struct LimitTree {
    jobs: Vec<u32>,
    /// The first has each job's limit. Each next one has the least of every `FAN` before, and the last only one.
    levels: Vec<Vec<u32>>,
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

    pub fn shortest(&self) -> u32 {
        self.levels.last().and_then(|top| top.first()).copied().unwrap_or(GONE)
    }

    pub fn push(&mut self, job: u32, limit: u32) {
        let (mut position, shortest) = (self.jobs.len(), self.shortest());
        self.jobs.push(job);
        for level in &mut self.levels {
            match level.get_mut(position) {
                Some(least) => *least = limit.min(*least),
                None => level.push(limit),
            }
            position /= FAN;
        }
        if self.levels.last().is_none_or(|top| top.len() > 1) {
            self.levels.push(vec![shortest.min(limit)]);
        }
    }

    pub fn first_within(&self, room: i64) -> Option<usize> {
        let room = room.min((GONE - 1).into()) as u32;
        let mut position = 0;
        for level in self.levels.iter().rev() {
            position *= FAN;
            position += level[position..].iter().take(FAN).position(|&least| least <= room)?;
        }
        (!self.is_empty()).then_some(position)
    }

    pub fn remove(&mut self, mut position: usize) {
        let mut least = GONE;
        for level in &mut self.levels {
            if std::mem::replace(&mut level[position], least) == least {
                break;
            }
            position /= FAN;
            least = level[position * FAN..].iter().take(FAN).fold(GONE, |least, &limit| least.min(limit));
        }
        self.first += self.levels[0][self.first..].iter().take_while(|&&limit| limit == GONE).count();
        if self.first == self.jobs.len() {
            self.first = 0;
            self.jobs.clear();
            self.levels.truncate(2);
            self.levels.iter_mut().for_each(Vec::clear);
        }
    }
}
