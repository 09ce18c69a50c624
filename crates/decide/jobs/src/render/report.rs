//! A report in words.

use super::{
    Block, Chart, Document, Table,
    chart::Mark,
    words::{amount, count, difference, duration, or_unknown, percent},
};
use crate::{
    Change, Zone,
    calendar::DAY,
    report::{By, Capacity, Count, Group, Report, Split, Usage, Waste},
    stats::ratio,
};

const MOST_BARS_BY_NAME: usize = 10;
const MOST_ROWS_OF_USAGE: usize = 25;

/// `days` are the same jobs' groups by day, for the charts. It may be empty.
pub fn report_document(report: &Report, days: &[Group], zone: &Zone) -> Document {
    let mut blocks = vec![Block::Paragraph(origin(report, zone))];
    let is_empty = report.all.jobs == 0 && report.all.core_hours.unwrap_or(0.0) == 0.0;
    blocks.push(match (is_empty, report.since) {
        (true, None) => Block::Paragraph("The history has no jobs yet.".to_owned()),
        (true, Some(_)) => {
            Block::Paragraph("No job was submitted or ran in the time that was asked for.".to_owned())
        }
        (false, _) => Block::Facts(facts(report)),
    });
    blocks.extend(charts_by_day(report, days).into_iter().map(Block::Chart));
    if !report.groups.is_empty() {
        let names: Vec<_> = report.by.iter().map(|by| by.word()).collect();
        blocks.push(Block::Heading(format!("By {}", names.join(" and "))));
        blocks.extend(chart_by_name(report).map(Block::Chart));
        let figures = [
            "jobs",
            "started",
            "total wait",
            "mean",
            "median",
            "p95",
            "core-hours",
            "GPU-hours",
            "cores/job",
            "use",
            "GPU use",
        ];
        let rows = report.groups.iter().map(|group| group_row(&report.by, group)).collect();
        blocks.push(Table::block(names.iter().chain(&figures), names.len(), rows));
    }
    for (by, heading, usage) in
        [(By::User, "Users", &report.users), (By::Account, "Accounts", &report.accounts)]
    {
        if report.by != [by] && !usage.is_empty() {
            blocks.push(Block::Heading(heading.to_owned()));
            blocks.extend(usage_blocks(by, usage, report.all.core_hours));
        }
    }
    blocks.extend(report.split.iter().flat_map(|split| split_blocks(split, zone)));
    if report.all.started > 0 {
        blocks.extend(waste_blocks(&report.waste));
    }
    if !report.skipped.is_empty() {
        blocks.push(Block::Heading(format!("Unreadable rows: {}", count(report.skipped_rows))));
        let row = |row: &crate::Skipped| {
            format!(
                "{}:{}: {}{}",
                row.file,
                row.line,
                row.reason,
                row.text.as_ref().map(|text| format!(": {text}")).unwrap_or_default()
            )
        };
        blocks.push(Block::List(report.skipped.iter().take(20).map(row).collect()));
    }
    blocks.extend(section("Notes", &report.notes));
    Document { title: "Job report".to_owned(), blocks }
}

pub(super) fn section(heading: &str, items: &[String]) -> Vec<Block> {
    if items.is_empty() {
        Vec::new()
    } else {
        vec![Block::Heading(heading.to_owned()), Block::List(items.to_vec())]
    }
}

fn origin(report: &Report, zone: &Zone) -> String {
    let mut text = match &report.sources[..] {
        [] => "From Slurm".to_owned(),
        [one] => format!("From {} ({})", one.file, one.format),
        all => format!("From {} files", all.len()),
    };
    if let Some((since, until)) = report.since.zip(report.until).filter(|(since, until)| since <= until) {
        text += &format!(", {} to {}", zone.minute(since), zone.minute(until));
    }
    text += &format!(". Times are {}.", report.timezone);
    if report.repeated_records > 0 {
        text += &format!(" Repeated records left out: {}.", count(report.repeated_records));
    }
    if report.own_jobs > 0 {
        text += &format!(" Beowright's own trial jobs left out: {}.", count(report.own_jobs));
    }
    text
}

fn usage_blocks(by: By, usage: &[Usage], all_core_hours: Option<f64>) -> Vec<Block> {
    let (shown, others) = usage.split_at(usage.len().min(MOST_ROWS_OF_USAGE));
    let row = |usage: &Usage| {
        let share = usage.core_hours.zip(all_core_hours).and_then(|(own, all)| ratio(own, all));
        vec![
            if usage.name.is_empty() { "(none)".to_owned() } else { usage.name.clone() },
            count(usage.jobs),
            or_unknown(usage.mean_wait_seconds, duration),
            or_unknown(usage.core_hours, amount),
            or_unknown(share, percent),
            or_unknown(usage.gpu_hours, amount),
        ]
    };
    let header = [by.word(), "jobs", "mean wait", "core-hours", "share", "GPU-hours"];
    let mut blocks = vec![Table::block(header, 1, shown.iter().map(row).collect())];
    if !others.is_empty() {
        let (others, word) = (count(others.len() as u64), by.word());
        blocks.push(Block::Paragraph(format!(
            "And {others} more. `beowright jobs report --by {word}` lists all."
        )));
    }
    blocks
}

fn facts(report: &Report) -> Vec<(String, String)> {
    let (all, waits) = (&report.all, report.all.wait_seconds);
    let used = |hours: Option<f64>, share: Option<f64>| {
        let share = share.map(|share| format!(" ({} of capacity)", percent(share)));
        Some(hours.map_or("unknown".to_owned(), amount) + &share.unwrap_or_default())
    };
    let capacity = report.capacity.as_ref().map(|capacity| {
        format!("{} core-hours a day ({})", count(capacity.core_hours_per_day), capacity.source)
    });
    let facts = [
        ("Jobs", Some(format!("{} ({} started)", count(all.jobs), count(all.started)))),
        ("Total wait", waits.mean.map(|_| duration(waits.total as f64))),
        ("Mean wait", waits.mean.map(duration)),
        ("Median wait", waits.median.map(duration)),
        ("95th percentile of wait", waits.p95.map(duration)),
        ("Mean wait once eligible", all.eligible_wait_seconds.and_then(|waits| waits.mean).map(duration)),
        ("Core-hours", used(all.core_hours, all.utilization)),
        ("GPU-hours", used(all.gpu_hours, all.gpu_utilization)),
        ("Mean cores per job", all.mean_cores.map(amount)),
        ("Capacity", capacity),
    ];
    facts.into_iter().filter_map(|(name, figure)| Some((name.to_owned(), figure?))).collect()
}

fn group_row(by: &[By], Group { values, sums, .. }: &Group) -> Vec<String> {
    let waits = sums.wait_seconds;
    let mut row: Vec<_> =
        by.iter().map(|by| values[by].clone()).chain([sums.jobs, sums.started].map(count)).collect();
    row.extend(
        [waits.mean.map(|_| waits.total as f64), waits.mean, waits.median, waits.p95]
            .map(|wait| or_unknown(wait, duration)),
    );
    row.extend([sums.core_hours, sums.gpu_hours, sums.mean_cores].map(|figure| or_unknown(figure, amount)));
    row.extend([sums.utilization, sums.gpu_utilization].map(|share| or_unknown(share, percent)));
    row
}

fn charts_by_day(report: &Report, days: &[Group]) -> Vec<Chart> {
    let Some(first) = days.first().and_then(|day| day.begins) else { return Vec::new() };
    let number = |second: i64| (second - first + DAY / 2) / DAY;
    let chart = |title: &str, unit, figure: fn(&Group) -> Option<f64>, guide| {
        let bar = |day: &Group| Some((number(day.begins?), day.key.clone(), figure(day)?));
        Some(Chart { guide, ..Chart::bars(title, ["", unit], days.iter().filter_map(bar)) })
            .filter(|chart| !chart.marks.is_empty())
    };
    let level = |hours: u64| [(f64::MIN, hours as f64), (f64::MAX, hours as f64)];
    let split = report
        .split
        .as_ref()
        .map(|split| (split.at - first) as f64 / DAY as f64 - 0.5)
        .map(|x| [(x, 0.0), (x, f64::MAX)]);
    let chart_of_use = |title: &str, unit, figure, per_day: fn(&Capacity) -> u64| match report
        .capacity
        .as_ref()
        .map(per_day)
        .filter(|&hours| hours > 0)
    {
        Some(hours) => chart(&format!("{title}, and capacity"), unit, figure, Some(level(hours))),
        None => chart(title, unit, figure, None),
    };
    let charts = [
        chart(
            "Total wait of the jobs submitted each day",
            "hours",
            |day| Some(day.sums.wait_seconds.total as f64 / 3600.0),
            split,
        ),
        chart_of_use(
            "Core-hours used each day",
            "core-hours",
            |day| day.sums.core_hours,
            |capacity| capacity.core_hours_per_day,
        ),
        chart_of_use(
            "GPU-hours used each day",
            "GPU-hours",
            |day| day.sums.gpu_hours,
            |capacity| capacity.gpu_hours_per_day,
        ),
        chart("Mean cores per job", "cores", |day| day.sums.mean_cores, split),
    ];
    charts.into_iter().flatten().collect()
}

fn chart_by_name(report: &Report) -> Option<Chart> {
    let [by @ (By::User | By::Account | By::Partition | By::Size)] = report.by[..] else { return None };
    let mut bars: Vec<_> = report
        .groups
        .iter()
        .filter_map(|group| Some((&group.key, group.sums.wait_seconds.mean? / 60.0)))
        .collect();
    if by != By::Size {
        bars.sort_by(|a, b| b.1.total_cmp(&a.1));
        bars.truncate(MOST_BARS_BY_NAME);
    }
    let bars = (0..).zip(bars).map(|(number, (key, minutes))| (number, key.clone(), minutes));
    Some(Chart::bars("Mean wait", [by.word(), "minutes"], bars))
}

pub(super) fn interval(change: &Change, words: fn(f64) -> String) -> String {
    or_unknown(change.interval, |[low, high]| {
        format!("{} to {}", difference(low, words), difference(high, words))
    })
}

fn split_blocks(split: &Split, zone: &Zone) -> [Block; 3] {
    let row = |name: &str, change: Option<Change>, words: fn(f64) -> String| {
        let change = change?;
        let verdict =
            or_unknown(change.exceeds_noise, |exceeds| if exceeds { "yes" } else { "no" }.to_owned());
        Some(vec![
            name.to_owned(),
            words(change.before),
            words(change.after),
            difference(change.difference, words),
            interval(&change, words),
            verdict,
        ])
    };
    let rows = [
        row("Mean wait", split.mean_wait_seconds, duration),
        row("Mean cores per job", split.mean_cores, amount),
        row("GPU jobs with fewer cores than GPUs", split.starved_share, percent),
        row("Load: jobs a day", split.jobs_per_day, amount),
        row("Load: core-hours asked a day", split.asked_core_hours_per_day, amount),
        row("Load: GPU-hours asked a day", split.asked_gpu_hours_per_day, amount),
    ];
    let wait = match split
        .mean_wait_seconds
        .and_then(|change| Some((change.exceeds_noise?, change.difference < 0.0)))
    {
        Some((true, true)) => "Waits fell by more than noise.",
        Some((true, false)) => "Waits rose by more than noise.",
        Some((false, _)) => "The change in waits is within noise.",
        None => "A side is too short to tell a change in waits from noise.",
    };
    let load = match split.load_changed {
        Some(true) => " The load changed, which may explain a change in waits.",
        Some(false) if split.lacks_requests => {
            " The load did not change by more than noise, as far as the history shows it."
        }
        Some(false) => " The load did not change by more than noise.",
        None => "",
    };
    [
        Block::Heading(format!("Before and after {}", zone.minute(split.at))),
        Table::block(
            ["", "before", "after", "change", "95% interval", "exceeds noise"],
            1,
            rows.into_iter().flatten().collect(),
        ),
        Block::Paragraph(format!(
            "{} jobs before and {} after. {wait}{load}",
            count(split.jobs_before),
            count(split.jobs_after)
        )),
    ]
}

fn most_of(users: &[Count]) -> String {
    let names: Vec<_> = users.iter().map(|user| format!("{} ({})", user.user, count(user.jobs))).collect();
    if names.is_empty() { String::new() } else { format!(" Most are of {}.", names.join(", ")) }
}

fn waste_blocks(waste: &Waste) -> Vec<Block> {
    let (mut items, mut charts) = (Vec::new(), Vec::new());
    if let Some(starved) = &waste.fewer_cores_than_gpus {
        let (jobs, all, hours) = (count(starved.jobs), count(starved.gpu_jobs), amount(starved.gpu_hours));
        items.push(format!(
            "{jobs} of {all} GPU jobs had fewer cores than GPUs, for {hours} GPU-hours.{}",
            most_of(&starved.users)
        ));
        let dot = |pair: &crate::report::Pairing| Mark {
            x: pair.cores.into(),
            y: pair.gpus.into(),
            label: format!("{} cores, {} GPUs: {} jobs", pair.cores, pair.gpus, count(pair.jobs)),
            weight: pair.jobs as f64,
            stands_out: pair.cores < pair.gpus,
        };
        let pairs = &starved.cores_against_gpus;
        let most = pairs
            .iter()
            .map(|pair| pair.gpus)
            .max()
            .min(pairs.iter().map(|pair| pair.cores).max())
            .map_or(1.0, f64::from);
        let title = "Cores against GPUs; left of the line, jobs have fewer cores than GPUs";
        charts.push(Chart {
            guide: Some([(0.0, 0.0), (most, most)]),
            ..Chart::dots(title, ["cores", "GPUs"], pairs.iter().map(dot).collect())
        });
    }
    if let Some(stranded) = waste.stranded_gpus {
        let [all, cores, memory] = [stranded.gpu_hours, stranded.for_cores, stranded.for_memory].map(amount);
        items.push(format!("{all} GPU-hours were stranded while jobs waited: {cores} because their node's cores were taken, and {memory} because its memory was."));
    }
    if let Some(limits) = &waste.time_limits {
        let (far, all, median) =
            (count(limits.far_above_run_time), count(limits.jobs), limits.median_share_used * 100.0);
        items.push(format!("The median job used {median:.0}% of its time limit. {far} of {all} had a limit far above their run time, which holds up backfill.{}", most_of(&limits.users)));
        let bars = (0..)
            .zip(limits.jobs_by_tenth_used)
            .map(|(tenth, jobs)| (tenth, format!("{}-{}%", tenth * 10, tenth * 10 + 10), jobs as f64));
        charts.push(Chart::bars("How much of their time limit jobs used", ["", "jobs"], bars));
    }
    items.extend(waste.unknown.iter().cloned());
    section("Waste", &items).into_iter().chain(charts.into_iter().map(Block::Chart)).collect()
}
