//! Measurements as people read them.

use bench::{AllReduce, MpiResults, NetResults, Outcome, ScaleResults};
use checks::bench::{Flow, PingPong, Step, Unit, below_baseline::Compared};
use text::{table, words::counted};

use crate::output::{PLAIN, paint};

/// Of a longer table, the worst rows are shown. The JSON has them all.
const MOST_ROWS: usize = 60;
const CHART_WIDTH: f64 = 50.0;
/// From this share of the time without a CPU, a figure says more of the load than of the hardware.
const HINDERED: f64 = 0.25;

pub fn rate(value: f64) -> String {
    Unit::BytesPerSecond.show(value)
}

pub fn time(value: f64) -> String {
    Unit::Seconds.show(value)
}

fn percent(share: f64) -> String {
    format!("{:.0}%", share * 100.0)
}

fn hindrance(cpu_wait: f64) -> Option<String> {
    (cpu_wait >= HINDERED).then(|| "waited for a CPU".to_owned())
}

/// The link's speed, and how much of it was reached.
pub fn against(link_speed: Option<f64>, bandwidth: f64) -> [String; 2] {
    link_speed.map_or(["-", "-"].map(String::from), |speed| [rate(speed), percent(bandwidth / speed)])
}

pub fn worst<T>(rows: &[T], merit: impl Fn(&T) -> f64) -> (Vec<&T>, String) {
    let mut shown: Vec<_> = rows.iter().collect();
    if shown.len() <= MOST_ROWS {
        return (shown, String::new());
    }
    shown.sort_by(|a, b| merit(a).total_cmp(&merit(b)));
    shown.truncate(MOST_ROWS);
    (shown, format!("These are the worst {MOST_ROWS} of {}; --json has all.\n", rows.len()))
}

pub fn heading<R>(outcome: &Outcome<R>) -> String {
    let way = match &outcome.jobs[..] {
        [] => "over SSH".to_owned(),
        jobs => format!("in Slurm job {}", jobs.join(", ")),
    };
    paint(PLAIN, &format!("Measured on {}, {way}.", nodeset::fold(&outcome.nodes)))
}

pub fn net(results: &NetResults) -> String {
    let row = |flow: &Flow| {
        let [link, share] = against(flow.link_speed, flow.bandwidth);
        let note = hindrance(flow.cpu_wait).unwrap_or_default();
        [flow.from.clone(), flow.to.clone(), rate(flow.bandwidth), link, share, time(flow.latency), note]
    };
    let (flows, cut) = worst(&results.pairs, |flow| flow.bandwidth);
    let which =
        if results.sampled { "each node with its neighbours; --all-pairs takes all" } else { "all pairs" };
    let rows =
        table(["FROM", "TO", "BANDWIDTH", "LINK", "OF LINK", "LATENCY", ""], flows.into_iter().map(row));
    format!("Network {}, {which}.\n\n{rows}{cut}", results.network)
}

pub fn mpi(results: &MpiResults) -> String {
    let pair = |pair: &PingPong| {
        let between = if pair.from == pair.to {
            format!("within {}", pair.from)
        } else {
            format!("{}, {}", pair.from, pair.to)
        };
        let device = pair.device.as_ref().map(|device| format!(" on {device}")).unwrap_or_default();
        let [link, share] = against(pair.link_speed, pair.bandwidth);
        let note = hindrance(pair.cpu_wait).unwrap_or_default();
        [
            between,
            format!("{}{device}", pair.transport),
            time(pair.latency),
            rate(pair.bandwidth),
            link,
            share,
            note,
        ]
    };
    let sum = |sum: &AllReduce| {
        [
            text::size::in_words(sum.bytes),
            sum.ranks.to_string(),
            sum.nodes.to_string(),
            time(sum.seconds),
            hindrance(sum.cpu_wait).unwrap_or_default(),
        ]
    };
    let (pairs, cut) = worst(&results.ping_pong, |pair| pair.bandwidth);
    format!(
        "{}, started with {}.\n\n{}{cut}\n{}",
        paint(PLAIN, results.library.as_deref().unwrap_or("MPI")),
        results.launcher,
        table(
            ["PING-PONG", "TRANSPORT", "LATENCY", "BANDWIDTH", "LINK", "OF LINK", ""],
            pairs.into_iter().map(pair)
        ),
        table(["ALL-REDUCE", "RANKS", "NODES", "TIME", ""], results.all_reduce.iter().map(sum)),
    )
}

fn marks(step: &Step) -> String {
    let marks = [
        step.first_off_node.then(|| "first leaves the node".to_owned()),
        step.exceeds_cores.then(|| format!("exceeds the {}", counted(step.cores as usize, "physical core"))),
        step.cpu_wait.and_then(hindrance).filter(|_| !step.exceeds_cores),
    ];
    marks.into_iter().flatten().collect::<Vec<_>>().join("; ")
}

pub fn scale(results: &ScaleResults) -> String {
    let what = match &results.program {
        Some(program) => format!("`{}`, with its start-up", program.join(" ")),
        None => "The built-in kernel, with its result checked".to_owned(),
    };
    let row = |step: &Step| {
        let Step { ranks, nodes, seconds, speedup, efficiency, .. } = *step;
        [
            ranks.to_string(),
            nodes.to_string(),
            time(seconds),
            format!("{speedup:.2}"),
            percent(efficiency),
            marks(step),
        ]
    };
    let rows = table(["RANKS", "NODES", "TIME", "SPEED-UP", "EFFICIENCY", ""], results.steps.iter().map(row));
    format!(
        "{}; started with {}.\n\n{rows}\n{}",
        paint(PLAIN, &what),
        results.launcher,
        chart(&results.steps)
    )
}

fn chart(steps: &[Step]) -> String {
    let widest = steps.iter().map(|step| step.speedup.max(step.ranks.into())).fold(1.0, f64::max);
    let length = |speedup: f64| ((speedup / widest * CHART_WIDTH).round() as usize).max(1);
    let bar = |step: &Step| {
        let (reached, ideal) = (length(step.speedup), length(step.ranks.into()));
        let bar = "#".repeat(reached) + &".".repeat(ideal.saturating_sub(reached));
        format!("{:>5} |{bar} {:.2}  {}", step.ranks, step.speedup, marks(step)).trim_end().to_owned() + "\n"
    };
    format!("Speed-up by ranks (# measured, . ideal)\n{}", steps.iter().map(bar).collect::<String>())
}

pub fn comparison(compared: &[Compared]) -> String {
    let row = |Compared { now, baseline, ratio }: &Compared| {
        [now.name.clone(), now.unit.show(now.value), now.unit.show(*baseline), percent(*ratio)]
    };
    let (shown, cut) = worst(compared, |one| one.ratio);
    table(["FIGURE", "NOW", "BASELINE", "AS GOOD"], shown.into_iter().map(row)) + &cut
}
