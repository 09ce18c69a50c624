//! Results for a spreadsheet. Times are seconds, sizes are bytes, and an empty cell is unknown.

use crate::{
    replay::{Figures, Outcome, Replays, Workload},
    report::{Report, Sums},
    tune::Tuning,
};

/// Quoted where it must be, and never a formula.
fn text(value: &str) -> String {
    let value = text::printable(value);
    let guard = if value.trim_start().starts_with(['=', '+', '-', '@']) || value.starts_with('\t') {
        "'"
    } else {
        ""
    };
    match value.contains([',', '"', '\n', ';', '\t']) {
        true => format!("\"{guard}{}\"", value.replace('"', "\"\"")),
        false => format!("{guard}{value}"),
    }
}

fn numbers<const N: usize>(values: [Option<f64>; N]) -> String {
    values
        .map(|value| value.map(|value| ((value * 1e6).round() / 1e6).to_string()).unwrap_or_default())
        .join(",")
}

/// A row for each group, or one for all jobs.
pub fn report_csv(report: &Report) -> String {
    let row = |key: String, sums: &Sums| {
        let (waits, eligible) = (sums.wait_seconds, sums.eligible_wait_seconds.and_then(|waits| waits.mean));
        let waits = numbers([waits.mean, waits.median, waits.p95, eligible]);
        let used = numbers([
            sums.core_hours,
            sums.gpu_hours,
            sums.mean_cores,
            sums.capacity_core_hours,
            sums.utilization,
            sums.gpu_utilization,
        ]);
        format!("{key},{},{},{},{waits},{used}\n", sums.jobs, sums.started, sums.wait_seconds.total)
    };
    let keys =
        if report.by.is_empty() { vec!["key"] } else { report.by.iter().map(|by| by.word()).collect() };
    let mut csv = keys.join(",")
        + ",jobs,started,wait_seconds_total,wait_seconds_mean,wait_seconds_median,wait_seconds_p95,eligible_wait_seconds_mean,\
           core_hours,gpu_hours,mean_cores,capacity_core_hours,utilization,gpu_utilization\n";
    if report.by.is_empty() {
        csv += &row("all".to_owned(), &report.all);
    }
    for group in &report.groups {
        csv += &row(
            report.by.iter().map(|by| text(&group.values[by])).collect::<Vec<_>>().join(","),
            &group.sums,
        );
    }
    csv
}

/// A row for each job under each policy.
pub fn replay_csv(workload: &Workload, replays: &Replays) -> String {
    let mut csv =
        "policy,job,submit,start,end,wait_seconds,recorded_wait_seconds,nodes,cores,memory,gpus,rejected\n"
            .to_owned();
    for replay in &replays.policies {
        let policy = text(&replay.policy);
        for (demand, outcome) in workload.demands.iter().zip(&replay.schedule.outcomes) {
            let recorded = numbers([demand.recorded_wait.map(f64::from)]);
            let rest = match outcome {
                Outcome::Rejected(reason) => {
                    format!(",,,{recorded},,,,,{}", text(replay.schedule.reason(*reason)))
                }
                Outcome::Ran(run) => {
                    let (start, held, known) =
                        (run.start, run.held, |value: f64| Some(value).filter(|&value| value > 0.0));
                    let sizes = numbers([
                        known(held.nodes.into()),
                        Some(held.cpus.into()),
                        known((u64::from(held.memory_mib) << 20) as f64),
                        Some(held.gpus.into()),
                    ]);
                    format!(
                        "{start},{},{},{recorded},{sizes},",
                        start + i64::from(demand.run),
                        start - demand.submit
                    )
                }
            };
            csv += &format!("{policy},{},{},{rest}\n", demand.id, demand.submit);
        }
    }
    csv
}

/// A row for each trial on each part of the history.
pub fn tuning_csv(tuning: &Tuning) -> String {
    let mut csv = "changes,part,jobs,rejected,starved_gpu_jobs,wait_seconds_mean,wait_seconds_p95,utilization,gpu_utilization,cores_per_gpu\n".to_owned();
    for trial in &tuning.trials {
        for (part, figures) in [("earlier", &trial.earlier), ("later", &trial.later)] {
            let Figures { jobs, rejected, starved_gpu_jobs, wait_seconds: waits, .. } = figures;
            let rest = numbers([
                waits.mean,
                waits.p95,
                figures.utilization,
                figures.gpu_utilization,
                figures.cores_per_gpu,
            ]);
            csv += &format!(
                "{},{part},{jobs},{rejected},{starved_gpu_jobs},{rest}\n",
                text(&trial.changes.join(", "))
            );
        }
    }
    csv
}
