//! Searches for better settings on a history's earlier part, and tries the winner on the later part.
//!
//! Each candidate is the user's own file with some edits, read anew. So what is replayed is what the diff gives.

mod candidates;
mod diff;
mod edit_conf;
mod edit_toml;

use rayon::prelude::*;
use serde::Serialize;

pub use self::candidates::DEFAULT_LEAST_CPUS_PER_GPU;
use self::candidates::Edit;
use crate::{
    Change, Error,
    calendar::DAY,
    policy::{Policy, PolicyFile, Syntax, is_linear},
    replay::{Fidelity, Figures, Outcome, Schedule, Scheduler, Workload, caveats},
    stats::Estimate,
};

/// The share of the jobs on which it chooses.
const EARLIER_SHARE: f64 = 2.0 / 3.0;
const FEWEST_JOBS: usize = 30;
/// A mean wait differs from another only by more than this share of it, and more than `NOTICEABLE_SECONDS`.
const NOTICEABLE_SHARE: f64 = 0.05;
const NOTICEABLE_SECONDS: f64 = 30.0;

#[derive(Debug, Clone, Serialize)]
pub struct Trial {
    /// Empty for today's settings.
    pub changes: Vec<String>,
    pub earlier: Figures,
    pub later: Figures,
    /// On the earlier part, no other is as good in wait, starved jobs and cores per GPU, and better in one.
    pub is_frontier: bool,
}

#[derive(Debug, Clone, Serialize)]
pub struct Tuning {
    pub policy: String,
    /// When the later part begins.
    pub split: i64,
    pub today: Trial,
    /// The best on the earlier part, if any beat today's settings there.
    pub choice: Option<Trial>,
    /// Whether it does on the later part too. Only then is there a diff.
    pub beats_today: bool,
    /// From today's settings to the choice, on the later part.
    pub mean_wait_seconds: Option<Change>,
    pub diff: Option<String>,
    /// By wait on the earlier part.
    pub trials: Vec<Trial>,
    pub fidelity: Option<Fidelity>,
    pub assumptions: Vec<String>,
    pub skipped_rows: u64,
    pub notes: Vec<String>,
}

#[derive(Clone)]
struct Tried {
    edits: Vec<Edit>,
    policy: Policy,
    earlier: Figures,
}

fn wait(figures: &Figures) -> f64 {
    figures.wait_seconds.mean.unwrap_or(f64::MAX)
}

fn is_shorter(a: &Figures, b: &Figures) -> bool {
    wait(b) - wait(a) > (NOTICEABLE_SHARE * wait(b)).max(NOTICEABLE_SECONDS)
}

/// Better in waits or in starved jobs, and worse in nothing.
fn beats(new: &Figures, old: &Figures) -> bool {
    let is_no_worse =
        new.rejected <= old.rejected && new.starved_gpu_jobs <= old.starved_gpu_jobs && !is_shorter(old, new);
    is_no_worse && (is_shorter(new, old) || new.starved_gpu_jobs < old.starved_gpu_jobs)
}

fn edited(file: &PolicyFile, edits: &[Edit]) -> Option<PolicyFile> {
    let apply = match file.syntax {
        Syntax::ClusterFile => edit_toml::apply,
        Syntax::SlurmConf => edit_conf::apply,
    };
    edits.iter().try_fold(file.clone(), |mut file, edit| apply(&mut file, edit).map(|()| file))
}

struct Search<'a> {
    workload: &'a Workload<'a>,
    file: &'a PolicyFile,
    /// The number of jobs in the earlier part.
    cut: usize,
    /// Today's settings come first.
    tried: Vec<Tried>,
}

impl Search<'_> {
    /// One that the file's own rules refuse is left out, and so is one that comes to the same as another.
    fn try_all(&mut self, candidates: Vec<Vec<Edit>>) {
        let read = |edits: Vec<Edit>| Some((edited(self.file, &edits)?.policy().ok()?, edits));
        let mut new: Vec<(Policy, Vec<Edit>)> = Vec::new();
        for (policy, edits) in candidates.into_par_iter().filter_map(read).collect::<Vec<_>>() {
            if self
                .tried
                .iter()
                .map(|tried| &tried.policy)
                .chain(new.iter().map(|new| &new.0))
                .all(|known| *known != policy)
            {
                new.push((policy, edits));
            }
        }
        let (workload, cut) = (self.workload, self.cut);
        let batch = activity::Batch::of(new.len(), "candidate");
        self.tried.par_extend(new.into_par_iter().map(|(policy, edits)| {
            let schedule = Schedule::of(workload, cut, &policy, Scheduler::Slurm);
            batch.advance(1);
            Tried { earlier: Figures::of(workload, &policy, &schedule, 0..cut), edits, policy }
        }));
    }

    /// Among those with about the shortest wait: the fewest starved jobs, and then the fewest changes.
    fn best(&self) -> Option<usize> {
        let winners =
            (1..self.tried.len()).filter(|&index| beats(&self.tried[index].earlier, &self.tried[0].earlier));
        let shortest = winners
            .clone()
            .map(|index| &self.tried[index].earlier)
            .min_by(|a, b| wait(a).total_cmp(&wait(b)))?;
        winners.filter(|&index| !is_shorter(shortest, &self.tried[index].earlier)).min_by_key(|&index| {
            let Tried { earlier, edits, .. } = &self.tried[index];
            (earlier.starved_gpu_jobs, edits.len(), wait(earlier) as u64)
        })
    }

    fn leader(&self) -> Vec<Edit> {
        self.tried[self.best().unwrap_or(0)].edits.clone()
    }

    fn whole_schedule(&self, tried: &Tried) -> Schedule {
        Schedule::of(self.workload, self.workload.demands.len(), &tried.policy, Scheduler::Slurm)
    }

    /// The later jobs meet the queue that the earlier ones left.
    fn trial(&self, tried: &Tried) -> Trial {
        let merits = |figures: &Figures| {
            [
                -wait(figures),
                -(figures.starved_gpu_jobs as f64),
                -(figures.rejected as f64),
                figures.cores_per_gpu.unwrap_or(0.0),
            ]
        };
        let own = merits(&tried.earlier);
        let outdoes =
            |other: [f64; 4]| other != own && other.iter().zip(own).all(|(theirs, ours)| *theirs >= ours);
        Trial {
            changes: tried.edits.iter().map(|edit| edit.words(self.file.syntax)).collect(),
            earlier: tried.earlier.clone(),
            later: Figures::of(
                self.workload,
                &tried.policy,
                &self.whole_schedule(tried),
                self.cut..self.workload.demands.len(),
            ),
            is_frontier: !self.tried.iter().any(|other| outdoes(merits(&other.earlier))),
        }
    }

    /// Both replays have the same jobs, so the days' differences are compared, and not the days.
    fn interval(&self, today: &Schedule, chosen: &Schedule) -> Option<[f64; 2]> {
        let later = &self.workload.demands[self.cut..];
        let (first, length) = (later[0].release, later[later.len() - 1].release + 1 - later[0].release);
        let count = (length / DAY).max(8);
        let mut batches = vec![(0.0, 0.0); count as usize];
        for (demand, outcomes) in later.iter().zip(today.outcomes.iter().zip(&chosen.outcomes).skip(self.cut))
        {
            if let (Outcome::Ran(old), Outcome::Ran(new)) = outcomes {
                let batch = &mut batches[((demand.release - first) * count / length) as usize];
                *batch = (batch.0 + (new.start - old.start) as f64, batch.1 + 1.0);
            }
        }
        Estimate::of(batches)?.interval()
    }
}

/// With jobs that need no GPUs, a node seems to hold many more of them than it does, and any advice is wrong.
fn check_gpus(workload: &Workload, policy: &Policy, cut: usize) -> Result<(), Error> {
    let first_with_gpus = workload
        .demands
        .iter()
        .position(|demand| demand.recorded.gpus > 0 || workload.needed_gpus(demand) > 0);
    let (jobs, next) = match first_with_gpus {
        _ if !policy.has_gpus() => return Ok(()),
        Some(position) if position < cut => return Ok(()),
        Some(position) => {
            let first = workload.history.zone.minute(workload.demands[position].release);
            ("the earlier jobs, on which settings are chosen,", format!("begin at the first that does: --since '{first}'"))
        }
        None => (
            "the history's jobs",
            "Slurm records GPUs only with accounting = true, or AccountingStorageTRES=gres/gpu in a slurm.conf; tune \
             on jobs from then on, with the columns ReqTRES and AllocTRES"
                .to_owned(),
        ),
    };
    Err(Error::new(format!("{} has GPUs, but none of {jobs} names one", policy.name), next))
}

impl Tuning {
    pub fn new(workload: &Workload, file: &PolicyFile, least_cpus_per_gpu: u32) -> Result<Self, Error> {
        let (policy, count) = (file.policy()?, workload.demands.len());
        if count < FEWEST_JOBS {
            return Err(Error::new(
                format!("{count} started jobs are too few to choose by"),
                format!("name a history with at least {FEWEST_JOBS}"),
            ));
        }
        let cut = (count as f64 * EARLIER_SHARE) as usize;
        check_gpus(workload, &policy, cut)?;
        let mut search = Search { workload, file, cut, tried: Vec::new() };
        search.try_all(
            [Vec::new()].into_iter().chain(candidates::allocations(&policy, least_cpus_per_gpu)).collect(),
        );
        let leader = search.leader();
        search.try_all(
            candidates::backfills(&policy).into_iter().map(|more| [leader.clone(), more].concat()).collect(),
        );
        let leader = search.leader();
        search.try_all(
            (0..leader.len())
                .map(|needless| [&leader[..needless], &leader[needless + 1..]].concat())
                .collect(),
        );

        let batch = activity::Batch::of(search.tried.len(), "full replay");
        let trials = search.tried.par_iter().map(|tried| search.trial(tried));
        let mut trials: Vec<_> = trials.inspect(|_| batch.advance(1)).collect();
        let (best, today, baseline) =
            (search.best(), trials[0].clone(), search.whole_schedule(&search.tried[0]));
        let choice = best.map(|index| trials[index].clone());
        let winner =
            best.filter(|&index| beats(&trials[index].later, &today.later)).map(|index| &search.tried[index]);
        let change = |index: usize| {
            let interval = search.interval(&baseline, &search.whole_schedule(&search.tried[index]));
            Some(Change::new(
                today.later.wait_seconds.mean?,
                trials[index].later.wait_seconds.mean?,
                interval,
            ))
        };
        let mean_wait_seconds = best.and_then(change);
        trials.sort_by(|a, b| wait(&a.earlier).total_cmp(&wait(&b.earlier)));
        let diff = winner.and_then(|winner| edited(file, &winner.edits)).map(|new| diff::between(file, &new));

        let mut notes = workload.history.notes.clone();
        // Jobs survive the step from cons_res to cons_tres.
        if diff.as_ref().is_some_and(|diff| diff.contains("+SelectType="))
            && is_linear(&file.conf()?, file.slurm_version)
        {
            notes.push(
                "Slurm loses its running and waiting jobs when SelectType changes. Drain the cluster first."
                    .to_owned(),
            );
        }
        Ok(Self {
            policy: policy.name.clone(),
            split: workload.demands[search.cut].release,
            today,
            choice,
            beats_today: diff.is_some(),
            mean_wait_seconds,
            diff,
            trials,
            fidelity: Fidelity::of(workload, &policy, &baseline),
            assumptions: [workload.assumptions.clone(), caveats(&policy, &baseline)].concat(),
            skipped_rows: workload.history.skipped_rows,
            notes,
        })
    }
}
