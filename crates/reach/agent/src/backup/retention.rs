//! Which automatic copies stay.

use std::collections::HashSet;

use protocol::backup::{Listed, Manifest};

const DAY: i64 = 24 * 60 * 60;
/// How long a copy of an earlier generation stays, and one that cannot be read.
const GRACE: i64 = 30 * DAY;

pub struct Limits {
    pub bytes: u64,
    /// The newest whole copies of the present generation, and beside them the last of each of so many days.
    pub newest: usize,
    pub days: usize,
    pub earlier_generations: usize,
}

impl Limits {
    pub fn of_holder(bytes: u64) -> Self {
        Self { bytes, newest: 2, days: 3, earlier_generations: 3 }
    }

    pub fn of_controller(bytes: u64) -> Self {
        Self { bytes, newest: 1, days: 0, earlier_generations: 1 }
    }
}

/// `listed` has the newest first. `present` is the whole copy that the controller builds on, which always stays. Where
/// room is short, the last copies of earlier generations come before older ones of the present.
pub fn kept(listed: &[Listed], present: &str, limits: &Limits, now: i64) -> Vec<String> {
    let readable = || listed.iter().filter_map(|copy| Some((copy, copy.manifest.as_ref().ok()?)));
    let wholes = || readable().filter(|(_, manifest)| manifest.base.is_none());
    let Some((first, Manifest { generation, .. })) = wholes().find(|(copy, _)| copy.file.name == present)
    else {
        return listed.iter().map(|copy| copy.file.name.clone()).collect();
    };
    let mut generations = HashSet::from([*generation]);
    let earlier = wholes().filter(|(_, manifest)| generations.insert(manifest.generation));
    // Its time runs from when it was superseded, so a controller that was off for long costs nothing.
    let earlier = earlier.take(if now - generation / 1000 < GRACE { limits.earlier_generations } else { 0 });
    let own = || wholes().filter(|(_, manifest)| manifest.generation == *generation);
    let mut days = HashSet::new();
    let daily = own().filter(|(_, manifest)| days.insert(manifest.second() / DAY)).take(limits.days);
    let wanted = earlier.chain(own().take(limits.newest)).chain(daily).map(|(copy, _)| copy);
    let unreadable = listed.iter().filter(|copy| copy.manifest.is_err() && now - copy.written < GRACE);

    let (mut kept, mut bytes) = (Vec::new(), 0);
    let mut keep = |copies: &[&Listed]| {
        let new: Vec<_> = copies.iter().filter(|copy| !kept.contains(&copy.file.name)).collect();
        let more: u64 = new.iter().map(|copy| copy.bytes).sum();
        if kept.is_empty() || bytes + more <= limits.bytes {
            kept.extend(new.iter().map(|copy| copy.file.name.clone()));
            bytes += more;
        }
    };
    let with_supplements = |whole: &'_ Listed, count: usize| -> Vec<&Listed> {
        let name = &whole.file.name;
        let supplements = readable().filter(|(_, manifest)| manifest.base.as_ref() == Some(name));
        let whole = listed.iter().filter(|copy| copy.file.name == *name);
        whole.chain(supplements.map(|(copy, _)| copy).take(count)).collect()
    };
    [first].into_iter().chain(wanted).for_each(|whole| keep(&with_supplements(whole, 1)));
    keep(&with_supplements(first, 2));
    unreadable.for_each(|copy| keep(&[copy]));
    kept
}
