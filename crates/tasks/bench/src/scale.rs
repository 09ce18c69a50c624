//! `bench scale`: one program on more and more ranks.

use std::{f64::consts::PI, time::Duration};

use checks::bench::{Figure, Step, Unit, bench_failed, scaling_poor, unhindered};
use connection::Error;
use serde::Serialize;

use super::{
    Outcome, Request,
    launch::{Launcher, Needs, Seat},
};

/// Unless nodes or ranks are named, a large cluster keeps the rest for its users.
const USUAL_NODES: usize = 8;
/// About a second of one core's time. The kernel takes this much for every 32 ranks of the largest run.
const STRIPS: u64 = 1 << 30;
const TOLERANCE: f64 = 1e-8;

#[derive(Debug, Clone)]
pub struct ScaleOptions {
    /// Empty for the built-in kernel.
    pub program: Vec<String>,
    /// Where the program starts.
    pub folder: Option<String>,
    /// Empty for 1, 2, 4 and so on.
    pub ranks: Vec<u32>,
    pub max_ranks: Option<u32>,
    /// For each run.
    pub limit: Duration,
}

#[derive(Debug, Clone, Serialize)]
pub struct ScaleResults {
    /// `None` for the built-in kernel.
    pub program: Option<Vec<String>>,
    pub launcher: String,
    pub steps: Vec<Step>,
}

pub fn scale(request: &Request, options: &ScaleOptions) -> Result<Outcome<ScaleResults>, Error> {
    let most = options.ranks.iter().copied().max().or(options.max_ranks);
    let seats = |seats: &[Seat]| match most {
        Some(ranks) => nodes_for(seats, ranks),
        None if request.selection.is_all() => USUAL_NODES,
        None => seats.len(),
    };
    // Someone's program never gets root because Slurm has turned its user away.
    let first_user = request.cluster.users.first().map(|user| user.name.clone());
    let user = request.user.clone().or(first_user).or(request.cluster.ssh.user.clone());
    let users = (!options.program.is_empty()).then(|| vec![user]);
    let runs = if options.ranks.is_empty() { 12 } else { options.ranks.len() as u64 };
    let minutes = u32::try_from(runs * options.limit.as_secs() / 60 + 5).unwrap_or(u32::MAX);
    let mut launcher = Launcher::open(request, Needs { seats: &seats, users, minutes })?;

    let counts = rank_counts(options, launcher.seats.iter().map(|seat| seat.slots).sum());
    let strips = STRIPS * u64::from(counts.last().map_or(1, |most| most.div_ceil(32).min(64)));
    let what = if options.program.is_empty() {
        format!("the kernel of {strips} strips")
    } else {
        options.program.join(" ")
    };
    let (mut steps, mut figures) = (Vec::<Step>::new(), Vec::new());
    for ranks in counts {
        let seats = &launcher.seats[..nodes_for(&launcher.seats, ranks)];
        let names: Vec<_> = seats.iter().map(|seat| seat.node.to_string()).collect();
        let run = format!("{ranks} rank{} on {}", if ranks == 1 { "" } else { "s" }, nodeset::fold(&names));
        launcher.site.connection.progress(&run);
        let (seconds, cpu_wait) = match time(&launcher, options, seats.len(), ranks, strips)? {
            Ok(figures) => figures,
            Err(why) => {
                let mut finding = bench_failed::finding(&format!("{what} fails with {run}"), &names, &why);
                if !options.program.is_empty() {
                    finding = finding.fix("the program must be on every node, and end within --limit");
                }
                launcher.site.report.findings.push(finding);
                break;
            }
        };
        // The first run is taken to scale perfectly from one rank.
        let speedup = steps.first().map_or(f64::from(ranks), |first| first.speedup * first.seconds / seconds);
        let (nodes, cores) = (seats.len(), seats.iter().map(|seat| seat.cores).sum());
        steps.push(Step {
            ranks,
            nodes,
            cores,
            seconds,
            speedup,
            efficiency: speedup / f64::from(ranks),
            exceeds_cores: ranks > cores,
            first_off_node: nodes > 1 && steps.iter().all(|step| step.nodes == 1),
            cpu_wait,
        });
        let at_best = seconds / unhindered(1.0, cpu_wait.unwrap_or(0.0));
        figures.push(Figure {
            name: format!("{what}, {run}"),
            nodes: names,
            unit: Unit::Seconds,
            value: seconds,
            at_best,
        });
    }
    launcher.site.report.findings.extend(scaling_poor::check(&steps));
    let program = Some(options.program.clone()).filter(|program| !program.is_empty());
    let results = ScaleResults { program, launcher: launcher.name(), steps };
    Ok(launcher.site.finish(&scaling_poor::RULE, results, figures))
}

/// Seconds and the share of them without a CPU, or why the run does not count.
fn time(
    launcher: &Launcher,
    options: &ScaleOptions,
    nodes: usize,
    ranks: u32,
    strips: u64,
) -> Result<Result<(f64, Option<f64>), String>, Error> {
    let (is_builtin, limit) = (options.program.is_empty(), options.limit.as_secs());
    let timing = if is_builtin {
        launcher.run_builtin(nodes, ranks, &["kernel", &strips.to_string()], limit)?
    } else {
        launcher.run(nodes, ranks, &options.program, options.folder.as_deref().unwrap_or("/tmp"), limit)?
    };
    Ok(match timing.output.succeeded() {
        false => Err(timing.output.complaint()),
        true if is_builtin => checked(&timing.output.stdout, ranks),
        true => Ok((timing.seconds, None)),
    })
}

fn checked(stdout: &str, ranks: u32) -> Result<(f64, Option<f64>), String> {
    let line = stdout.lines().find_map(|line| line.strip_prefix("kernel ")).unwrap_or_default();
    match line.split(' ').map_while(|word| word.parse().ok()).collect::<Vec<f64>>()[..] {
        [found, ..] if found != f64::from(ranks) => {
            Err(format!("only {found} of its ranks found each other"))
        }
        [_, seconds, cpu_wait, pi] if (pi - PI).abs() < TOLERANCE => Ok((seconds, Some(cpu_wait))),
        [_, _, _, pi] => Err(format!("its result is {pi}, and should be {PI}")),
        _ => Err("it printed no result".to_owned()),
    }
}

fn rank_counts(options: &ScaleOptions, slots: u32) -> Vec<u32> {
    let most = options.max_ranks.unwrap_or(slots);
    let mut counts = options.ranks.clone();
    if counts.is_empty() {
        counts.extend((0..32).map(|power| 1 << power).take_while(|&count| count < most).chain([most]));
    }
    counts.sort_unstable();
    counts.dedup();
    counts
}

/// The fewest nodes that give each rank a core of its own, or else all.
fn nodes_for(seats: &[Seat], ranks: u32) -> usize {
    let mut room = 0;
    let is_enough = |seat: &Seat| {
        room += seat.cores.min(seat.slots);
        room >= ranks
    };
    seats.iter().position(is_enough).map_or(seats.len(), |last| last + 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wrong_result_has_no_time() {
        assert_eq!(checked("ranks 2\nkernel 2 0.5 0.1 3.141592653589790\n", 2), Ok((0.5, Some(0.1))));
        assert!(checked("kernel 2 0.5 0.1 3.14159\n", 2).unwrap_err().contains("should be"));
        assert!(checked("kernel 2 0.5 0.1 nan\n", 2).is_err());
        assert!(checked("kernel 1 0.5 0.1 3.141592653589790\n", 2).unwrap_err().contains("only 1"));
    }

    #[test]
    fn cores_are_filled_before_threads() {
        let seats = vec![Seat { node: "a".parse().unwrap(), cores: 6, slots: 12 }; 3];
        assert_eq!([1, 6, 8, 16, 32].map(|ranks| nodes_for(&seats, ranks)), [1, 1, 2, 3, 3]);
    }
}
