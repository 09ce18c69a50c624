//! Replays and tunings in words.

use super::{
    Block, Chart, Document, Table,
    chart::Mark,
    report::{interval, section},
    words::{UNKNOWN, amount, count, difference, duration, or_unknown, percent},
};
use crate::{
    Zone,
    replay::{Fidelity, Figures, Replay, Replays, Scheduler},
    tune::{Trial, Tuning},
};

const MOST_REASONS: usize = 10;
const MOST_JOBS_NAMED: usize = 8;
const MOST_TRIALS: usize = 12;
/// Past this error of the mean wait, a reader is told to be careful.
const POOR_FIDELITY: f64 = 0.25;

fn figure_rows(figures: &Figures) -> [(&'static str, String); 10] {
    let waits = figures.wait_seconds;
    [
        ("Jobs that ran", count(figures.started as u64)),
        ("Jobs that could never run", count(figures.rejected as u64)),
        ("Mean wait", or_unknown(waits.mean, duration)),
        ("Median wait", or_unknown(waits.median, duration)),
        ("95th percentile of wait", or_unknown(waits.p95, duration)),
        ("Mean bounded slowdown", or_unknown(figures.bounded_slowdown.mean, |mean| format!("{mean:.2}"))),
        ("Use of cores", or_unknown(figures.utilization, percent)),
        ("Use of GPUs", or_unknown(figures.gpu_utilization, percent)),
        ("Cores per GPU", or_unknown(figures.cores_per_gpu, amount)),
        (
            "Jobs with fewer cores than GPUs",
            or_unknown(figures.cores_per_gpu, |_| count(figures.starved_gpu_jobs as u64)),
        ),
    ]
}

fn side_by_side(columns: &[(&str, &Figures)]) -> Block {
    let figures: Vec<_> = columns.iter().map(|(_, figures)| figure_rows(figures)).collect();
    let row = |at: usize| {
        [figures[0][at].0.to_owned()]
            .into_iter()
            .chain(figures.iter().map(|column| column[at].1.clone()))
            .collect::<Vec<_>>()
    };
    let rows =
        (0..figures[0].len()).map(row).filter(|row| row[1..].iter().any(|cell| cell != UNKNOWN)).collect();
    Table::block([""].into_iter().chain(columns.iter().map(|column| column.0)), 1, rows)
}

fn fidelity_blocks(fidelity: Option<&Fidelity>) -> Vec<Block> {
    let Some(fidelity) = fidelity else { return Vec::new() };
    let row = |name: &str, waits: crate::Waits| {
        [name.to_owned()]
            .into_iter()
            .chain([waits.mean, waits.median, waits.p95].map(|wait| or_unknown(wait, duration)))
            .collect()
    };
    let mut text = format!(
        "{} of {} jobs got the cores, memory and GPUs that the history shows.",
        count(fidelity.same_resources as u64),
        count(fidelity.jobs as u64)
    );
    if let Some(error) = fidelity.mean_wait_error {
        text += &format!(" The mean wait is off by {}.", difference(error, percent));
    }
    if let Some(correlation) = fidelity.daily_correlation {
        text += &format!(" Daily mean waits correlate at {correlation:.2}.");
    }
    if fidelity.mean_wait_error.is_some_and(|error| error.abs() > POOR_FIDELITY) {
        text += " That is far off. If the policy was another for part of the history, choose a part with --since. Else outages, reservations or limits are missing here, so trust differences between policies more than their figures.";
    }
    vec![
        Block::Heading(format!(
            "Against the recorded waits, taking {} for the recorded policy",
            fidelity.policy
        )),
        Table::block(
            ["", "mean wait", "median", "p95"],
            1,
            vec![
                row("Recorded", fidelity.recorded_wait_seconds),
                row("Replayed", fidelity.replayed_wait_seconds),
            ],
        ),
        Block::Paragraph(text),
    ]
}

fn rejections(replay: &Replay) -> Vec<Block> {
    let mut by_reason = std::collections::BTreeMap::<_, Vec<_>>::new();
    replay
        .rejected_jobs
        .iter()
        .for_each(|job| by_reason.entry(&job.reason).or_default().push(job.job.as_str()));
    let mut reasons: Vec<_> = by_reason.into_iter().collect();
    reasons.sort_by_key(|(_, jobs)| std::cmp::Reverse(jobs.len()));
    let item = |(reason, jobs): &(&String, Vec<&str>)| match jobs.split_at_checked(MOST_JOBS_NAMED) {
        Some((named, rest @ [_, ..])) => {
            format!("{} and {} more: {reason}", named.join(", "), count(rest.len() as u64))
        }
        _ => format!("{}: {reason}", jobs.join(", ")),
    };
    let mut items: Vec<_> = reasons.iter().take(MOST_REASONS).map(item).collect();
    items.extend((reasons.len() > MOST_REASONS).then(|| "--json and --format csv list them all.".to_owned()));
    section(&format!("Jobs that could never run under {}", replay.policy), &items)
}

pub fn replay_document(replays: &Replays) -> Document {
    let columns: Vec<_> =
        replays.policies.iter().map(|replay| (replay.policy.as_str(), &replay.figures)).collect();
    let mut blocks = vec![side_by_side(&columns)];
    if columns.len() > 1 {
        let bars = (0..).zip(&columns).map(|(number, (name, figures))| {
            (number, (*name).to_owned(), figures.wait_seconds.mean.unwrap_or(0.0) / 60.0)
        });
        blocks.push(Block::Chart(Chart::bars("Mean wait", ["", "minutes"], bars)));
    }
    blocks.extend(fidelity_blocks(replays.fidelity.as_ref()));
    blocks.extend(replays.policies.iter().flat_map(rejections));
    blocks.extend(
        section("Assumptions", &replays.assumptions).into_iter().chain(section("Notes", &replays.notes)),
    );
    let scheduler = match replays.scheduler {
        Scheduler::Fcfs => "first come, first served",
        Scheduler::Easy => "EASY backfilling",
        Scheduler::Slurm => "Slurm's schedulers",
    };
    Document {
        title: format!("Replay of {} jobs with {scheduler}", count(replays.subject.figures.jobs as u64)),
        blocks,
    }
}

fn trial_name(trial: &Trial) -> String {
    if trial.changes.is_empty() { "today's settings".to_owned() } else { trial.changes.join(", ") }
}

fn trade_blocks(tuning: &Tuning) -> [Block; 3] {
    let is_named = |trial: &Trial| {
        trial.changes.is_empty()
            || tuning.choice.as_ref().is_some_and(|choice| choice.changes == trial.changes)
    };
    let mut shown: Vec<&Trial> = Vec::new();
    for trial in &tuning.trials {
        let is_new = || shown.iter().all(|other| other.earlier != trial.earlier);
        if is_named(trial) || (trial.is_frontier && shown.len() < MOST_TRIALS && is_new()) {
            shown.push(trial);
        }
    }
    let row = |trial: &Trial| {
        let [_, rejected, mean, _, p95, _, cores, gpus, per_gpu, starved] =
            figure_rows(&trial.later).map(|figure| figure.1);
        vec![
            trial_name(trial),
            or_unknown(trial.earlier.wait_seconds.mean, duration),
            mean,
            p95,
            cores,
            gpus,
            per_gpu,
            starved,
            rejected,
        ]
    };
    let header = [
        "changes",
        "earlier wait",
        "later wait",
        "p95",
        "use",
        "GPU use",
        "cores/GPU",
        "starved",
        "never run",
    ];
    let dot = |trial: &Trial| Mark {
        x: trial.later.utilization.unwrap_or(0.0) * 100.0,
        y: trial.later.wait_seconds.mean.unwrap_or(0.0) / 60.0,
        label: format!("{}; {} starved", trial_name(trial), trial.later.starved_gpu_jobs),
        weight: 1.0 + trial.later.starved_gpu_jobs as f64,
        stands_out: is_named(trial),
    };
    let title = "Each trial on the later part; larger dots starve more jobs, and today's settings and the choice are marked";
    [
        Block::Heading("The trade between wait, use and starved GPU jobs".to_owned()),
        Table::block(header, 1, shown.into_iter().map(row).collect()),
        Block::Chart(Chart::dots(
            title,
            ["use of cores, %", "mean wait, minutes"],
            tuning.trials.iter().map(dot).collect(),
        )),
    ]
}

pub fn tuning_document(tuning: &Tuning, zone: &Zone) -> Document {
    let [earlier, later] =
        [&tuning.today.earlier, &tuning.today.later].map(|figures| count(figures.jobs as u64));
    let (tried, split) = (tuning.trials.len(), zone.minute(tuning.split));
    let mut blocks = vec![Block::Paragraph(format!(
        "Tried {tried} settings. It chose on the {earlier} jobs before {split} {}, and reports on the {later} from then on.",
        zone.name()
    ))];
    blocks.extend(trade_blocks(tuning));
    blocks.extend(fidelity_blocks(tuning.fidelity.as_ref()));
    blocks.extend(
        section("Assumptions", &tuning.assumptions).into_iter().chain(section("Notes", &tuning.notes)),
    );
    blocks.push(Block::Heading("Result".to_owned()));
    blocks.extend(
        tuning
            .choice
            .iter()
            .map(|choice| side_by_side(&[("today", &tuning.today.later), ("choice", &choice.later)])),
    );
    let change = tuning.mean_wait_seconds.map(|change| {
        let noise = if change.exceeds_noise == Some(true) { "" } else { ", which may be noise" };
        format!(
            " The mean wait changes by {} (95% interval {}){noise}.",
            difference(change.difference, duration),
            interval(&change, duration)
        )
    });
    let change = change.unwrap_or_default();
    blocks.push(Block::Paragraph(match (&tuning.choice, tuning.beats_today) {
        (None, _) => "Nothing beats today's settings.".to_owned(),
        (Some(choice), false) => format!("Nothing beats today's settings. The best on the earlier part ({}) did not hold on the later part.{change}", trial_name(choice)),
        (Some(choice), true) => format!("The winner is: {}.{change} A replay cannot see whether jobs slow down on fewer cores, or fail on less memory.", trial_name(choice)),
    }));
    blocks.extend(tuning.diff.clone().map(Block::Diff));
    Document { title: format!("Tuning of {}", tuning.policy), blocks }
}
