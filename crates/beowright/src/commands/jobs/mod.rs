mod input;
mod print;

use connection::Error;
use jobs::{
    policy::{FairShare, Policy},
    render::{self, Document},
    replay::{Replays, Scheduler, Workload},
    report::{By, Options, Report},
    tune::Tuning,
};
use protocol::Problem;

use self::input::{Input, cluster_file, moment, policy_file};
use super::{Done, bad_input};
use crate::{
    cli::{
        Global,
        jobs::{self as cli, Format, Jobs},
    },
    output::{self, Ending},
    progress,
};

pub fn jobs(global: &Global, action: &Jobs) -> Done {
    let (Jobs::Report(cli::Report { histories, .. })
    | Jobs::Replay(cli::Replay { histories, .. })
    | Jobs::Tune(cli::Tune { histories, .. })) = action;
    let format = match (histories.format, action) {
        (Format::Table | Format::Json, _) if global.json => Format::Json,
        _ if global.json => {
            return Err(Error::Usage(Problem::new("--json contradicts --format", "give one of them")));
        }
        (Format::Diff, Jobs::Report(_) | Jobs::Replay(_)) => {
            return Err(Error::Usage(Problem::new(
                "only `jobs tune` makes a diff",
                "choose another --format",
            )));
        }
        (format, _) => format,
    };
    match action {
        Jobs::Report(asked) => report(global, asked, format),
        Jobs::Replay(asked) => replay(global, asked, format),
        Jobs::Tune(asked) => tune(global, asked, format),
    }?;
    Ok(Ending::Fine)
}

fn print(
    format: Format,
    result: &impl serde::Serialize,
    csv: impl FnOnce() -> String,
    document: impl FnOnce() -> Document,
) {
    match format {
        Format::Json => output::print_json(result),
        Format::Csv => output::print_raw(csv().as_bytes()),
        Format::Html => output::print_raw(render::html_page(&document()).as_bytes()),
        Format::Table | Format::Diff => output::print(&print::for_terminal(&document())),
    }
}

fn report(global: &Global, asked: &cli::Report, format: Format) -> Result<(), Error> {
    let named = asked.policy.as_deref().map(policy_file).transpose()?;
    let at_hand = if named.is_none() && asked.cores.is_none() { cluster_file(global)? } else { None };
    let input = Input::read(global, &asked.histories, named.is_some() || at_hand.is_some())?;
    let cluster = match named {
        Some(file) => Some(input.knowing_the_cluster(file).policy().map_err(bad_input)?),
        None => input.optional_policy(global, at_hand)?.or(asked.cores.map(Policy::flat)),
    };
    let (history, mut by) = (&input.history, Vec::new());
    for &word in &asked.by {
        let each = [By::Day, By::Week, By::User, By::Account, By::Partition, By::Size][word as usize];
        by.extend(Some(each).filter(|each| !by.contains(each)));
    }
    let split = moment("--split", asked.split.as_ref(), &history.zone)?;
    let options = Options { by, period: input.period, split, cluster: cluster.as_ref() };
    progress::meanwhile("summing up");
    let report = Report::new(history, &options).map_err(bad_input)?;
    if format != Format::Table {
        input.warn_of_skipped_rows();
    }
    if format == Format::Csv {
        report.notes.iter().for_each(|note| output::tell(&format!("note: {note}")));
    }
    let days = || if format == Format::Html { jobs::report::days(history, &options) } else { Vec::new() };
    print(
        format,
        &report,
        || render::report_csv(&report),
        || render::report_document(&report, &days(), &history.zone),
    );
    Ok(())
}

fn replay(global: &Global, asked: &cli::Replay, format: Format) -> Result<(), Error> {
    let mut named: Vec<_> = asked.policy.iter().map(|path| policy_file(path)).collect::<Result<_, _>>()?;
    let cluster_path = global.file.canonicalize().ok();
    let named_at = asked
        .policy
        .iter()
        .position(|path| cluster_path.is_some() && path.canonicalize().ok() == cluster_path);
    // The cluster file is the recorded policy, which comes first.
    if let Some(position) = named_at {
        named[..=position].rotate_right(1);
    }
    let today = if asked.cores.is_some() || named_at.is_some() { None } else { cluster_file(global)? };
    let input = Input::read(global, &asked.histories, false)?;
    let policy_of = |file| input.knowing_the_cluster(file).policy().map_err(bad_input);

    let mut policies = Vec::from_iter(match today {
        Some(file) if named.is_empty() => Some(policy_of(file)?),
        today => input.optional_policy(global, today)?,
    });
    let subject = match named_at {
        Some(position) => usize::from(position > 0),
        None if named.is_empty() => 0,
        None => policies.len(),
    };
    policies.extend(named.into_iter().map(policy_of).collect::<Result<Vec<_>, _>>()?);
    if policies.is_empty() {
        let next = "name a cluster file or a slurm.conf with --policy, or give --cores N";
        let processors = asked.cores.or(input.history.processors);
        policies.push(Policy::flat(
            processors.ok_or_else(|| Error::Usage(Problem::new("there is no cluster to replay on", next)))?,
        ));
    }
    for policy in &mut policies {
        match asked.priority {
            Some(cli::Priority::Fifo) => policy.fair_share = None,
            Some(cli::Priority::FairShare) => _ = policy.fair_share.get_or_insert_with(FairShare::default),
            None => {}
        }
    }
    let scheduler = match asked.scheduler {
        cli::Scheduler::Fcfs => Scheduler::Fcfs,
        cli::Scheduler::Easy => Scheduler::Easy,
        cli::Scheduler::Slurm => Scheduler::Slurm,
    };
    input.warn_of_skipped_rows();
    progress::meanwhile("replaying");
    let workload = Workload::new(&input.history, input.period, &policies[0]).map_err(bad_input)?;
    let replays = Replays::of(&workload, &policies, subject, scheduler);
    print(format, &replays, || render::replay_csv(&workload, &replays), || render::replay_document(&replays));
    Ok(())
}

fn tune(global: &Global, asked: &cli::Tune, format: Format) -> Result<(), Error> {
    let file = match &asked.policy {
        Some(path) => policy_file(path)?,
        None => cluster_file(global)?.ok_or_else(|| {
            Error::Usage(Problem::new(
                "there are no settings to tune",
                "name a cluster file or a slurm.conf with --policy",
            ))
        })?,
    };
    let input = Input::read(global, &asked.histories, false)?;
    input.warn_of_skipped_rows();
    let file = input.knowing_the_cluster(file);
    progress::meanwhile("trying settings");
    let workload = file
        .policy()
        .and_then(|policy| Workload::new(&input.history, input.period, &policy))
        .map_err(bad_input)?;
    let tuning = Tuning::new(&workload, &file, asked.min_cpus_per_gpu).map_err(bad_input)?;
    match (format, &tuning.diff) {
        (Format::Diff, Some(diff)) => output::print_raw(diff.as_bytes()),
        (Format::Diff, None) => output::tell("Nothing beats today's settings."),
        _ => print(
            format,
            &tuning,
            || render::tuning_csv(&tuning),
            || render::tuning_document(&tuning, &input.history.zone),
        ),
    }
    Ok(())
}
