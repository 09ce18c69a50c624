//! Keeps one record of each job, however the exports overlap.

use foldhash::HashSet;
use rayon::prelude::*;

use crate::{Job, Kind, Name, Names, Stage};

/// No more jobs than this share an id and a second of submission, even over many clusters.
const MOST_NAMESAKES: usize = 64;

/// A job's block, and its place there.
type Place = (usize, usize);

/// Returns how many records it dropped.
pub fn drop_repeats(blocks: &mut [Vec<Job>], names: &Names) -> u64 {
    let repeated = repeated_ids(blocks);
    if repeated.is_empty() {
        return 0;
    }
    let mut suspects: Vec<Place> = Vec::new();
    for (number, block) in blocks.iter().enumerate() {
        let places = (0..block.len()).filter(|&at| repeated.contains(&block[at].id.as_key()));
        suspects.extend(places.map(|at| (number, at)));
    }
    let job = |&(block, at): &Place| &blocks[block][at];
    // The record that saw the most comes first.
    suspects.par_sort_unstable_by_key(|place| {
        let job = job(place);
        let detail = (job.stage, job.end, job.suspended, job.held.gpus, job.held.memory_mib, job.asked.cpus);
        (job.id, job.submit, std::cmp::Reverse(detail), *place)
    });
    let mut dropped: Vec<Place> = Vec::new();
    for namesakes in suspects.chunk_by(|a, b| job(a).id == job(b).id) {
        let has_full_record = namesakes.iter().any(|place| job(place).stage != Stage::Mentioned);
        let mut kept: Vec<&Job> = Vec::new();
        for place in namesakes {
            let record = job(place);
            let is_repeat = match record.stage {
                Stage::Mentioned => has_full_record || !kept.is_empty(),
                _ => kept.iter().rev().take(MOST_NAMESAKES).any(|other| is_same_job(other, record, names)),
            };
            if is_repeat { dropped.push(*place) } else { kept.push(record) }
        }
    }
    dropped.sort_unstable();
    for of_block in dropped.chunk_by(|a, b| a.0 == b.0) {
        let (mut places, mut at) = (of_block.iter().map(|place| place.1).peekable(), 0..);
        blocks[of_block[0].0].retain(|_| at.next().is_some_and(|at| places.next_if_eq(&at).is_none()));
    }
    dropped.len() as u64
}

fn repeated_ids(blocks: &[Vec<Job>]) -> HashSet<u64> {
    let ids_of = |block: &Vec<Job>| {
        let mut ids: Vec<_> =
            block.iter().filter(|job| job.id.is_whole()).map(|job| job.id.as_key()).collect();
        ids.sort_unstable();
        ids
    };
    // Exports are nearly in the order of ids, and a stable sort makes use of that.
    let mut ids = blocks.par_iter().map(ids_of).collect::<Vec<_>>().concat();
    ids.sort();
    ids.windows(2).filter(|pair| pair[0] == pair[1]).map(|pair| pair[0]).collect()
}

/// An id is used again after a requeue, after years, and on other clusters.
fn is_same_job(a: &Job, b: &Job, names: &Names) -> bool {
    a.submit == b.submit
        && (a.start == b.start || a.start.is_none() || b.start.is_none())
        && may_have_one_owner(a, b, names)
}

/// Whether they are of one user on one cluster, as far as both records say.
pub fn may_have_one_owner(a: &Job, b: &Job, names: &Names) -> bool {
    let may_agree = |kind, a: Name, b: Name| {
        a == b || [a, b].iter().any(|&name| name == Name::NONE || names.text(kind, name).ends_with('+'))
    };
    may_agree(Kind::Cluster, a.cluster, b.cluster) && may_agree(Kind::User, a.user, b.user)
}
