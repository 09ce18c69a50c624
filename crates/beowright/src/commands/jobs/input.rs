//! The history and the policies that a command line names.

use std::path::Path;

use connection::Error;
use diagnose::LiveJobs;
use jobs::{
    History, Period, ReadOptions, Reader, Zone,
    policy::{Policy, PolicyFile, Syntax},
};
use plan::Roster;
use protocol::Problem;

use crate::{
    cli::{
        Global,
        jobs::{DateOrder, Histories},
    },
    commands::bad_input,
    output, progress, terminal,
};

const MOST_ROWS_SHOWN: usize = 20;

pub struct Input {
    pub history: History,
    pub period: Period,
    /// What the live controller remembers of hardware that a cluster file leaves out.
    roster: Option<Roster>,
    slurm_version: Option<slurm::Version>,
}

impl Input {
    pub fn read(global: &Global, asked: &Histories, keeps_node_lists: bool) -> Result<Self, Error> {
        let given_zone = asked.timezone.as_deref().map(Zone::named).transpose().map_err(bad_input)?;
        let date_order = asked.date_order.map(|order| match order {
            DateOrder::Dmy => jobs::DateOrder::DayFirst,
            DateOrder::Mdy => jobs::DateOrder::MonthFirst,
        });
        let options =
            ReadOptions { zone: given_zone.clone().unwrap_or_default(), date_order, keeps_node_lists };
        let period_in_files = period(asked, &options.zone)?;
        progress::meanwhile("reading the history");
        let mut input = if asked.files.is_empty() {
            let (cluster, access) = (live_cluster(global)?, terminal::access(global)?);
            let live = LiveJobs::connect(&cluster, &access)?;
            let zone = given_zone.unwrap_or_else(|| live.zone.clone());
            let period = period(asked, &zone)?;
            let history = live.read(period, ReadOptions { zone, ..options })?;
            let slurm_version = asked.slurm_version.or(live.slurm_version());
            Self { history, period: live.covered(period), roster: live.roster, slurm_version }
        } else {
            let mut reader = Reader::new(options);
            for file in &asked.files {
                let _step = activity::Step::begin(format_args!("read {}", file.display()));
                reader.add_file(file).map_err(bad_input)?;
            }
            Self {
                history: reader.finish().map_err(bad_input)?,
                period: period_in_files,
                roster: None,
                slurm_version: asked.slurm_version,
            }
        };
        if asked.anonymize {
            input.history.anonymize();
        }
        Ok(input)
    }

    pub fn knowing_the_cluster(&self, mut file: PolicyFile) -> PolicyFile {
        file.roster = self.roster.clone();
        file.slurm_version = self.slurm_version.unwrap_or(file.slurm_version);
        file
    }

    /// A cluster file that merely lies in the folder is no reason to fail.
    pub fn optional_policy(
        &self,
        global: &Global,
        file: Option<PolicyFile>,
    ) -> Result<Option<Policy>, Error> {
        match file.map(|file| self.knowing_the_cluster(file).policy()).transpose() {
            Err(error) if is_default(global) => {
                output::warn(&format!("going on without the cluster file: {error}"));
                Ok(None)
            }
            policy => policy.map_err(bad_input),
        }
    }

    /// For output that has no place for them.
    pub fn warn_of_skipped_rows(&self) {
        let History { skipped, skipped_rows, .. } = &self.history;
        for row in skipped.iter().take(MOST_ROWS_SHOWN) {
            let text = row.text.as_ref().map(|text| format!(": {text}")).unwrap_or_default();
            output::warn(&format!("{}:{}: skipped, since {}{text}", row.file, row.line, row.reason));
        }
        if *skipped_rows > MOST_ROWS_SHOWN as u64 {
            output::warn(&format!("{skipped_rows} rows were skipped in all"));
        }
    }
}

fn is_default(global: &Global) -> bool {
    global.file == Path::new("cluster.toml")
}

pub fn policy_file(path: &Path) -> Result<PolicyFile, Error> {
    PolicyFile::read(path).map_err(bad_input)
}

/// `None` if none was named and none is in this folder.
pub fn cluster_file(global: &Global) -> Result<Option<PolicyFile>, Error> {
    (!is_default(global) || global.file.exists()).then(|| policy_file(&global.file)).transpose()
}

fn live_cluster(global: &Global) -> Result<spec::Cluster, Error> {
    match cluster_file(global)? {
        Some(file) if file.syntax == Syntax::ClusterFile => file.cluster().map_err(bad_input),
        _ => Err(Error::Usage(Problem::new(
            "no history is named, and there is no cluster file to reach the live cluster by",
            format!("name one with -f, or save a history: {}", jobs::sacct_command()),
        ))),
    }
}

pub fn moment(flag: &str, text: Option<&String>, zone: &Zone) -> Result<Option<i64>, Error> {
    text.map(|text| jobs::parse_moment(text, zone))
        .transpose()
        .map_err(|error| bad_input(format!("{flag}: {error}")))
}

fn period(asked: &Histories, zone: &Zone) -> Result<Period, Error> {
    let period = Period {
        since: moment("--since", asked.since.as_ref(), zone)?,
        until: moment("--until", asked.until.as_ref(), zone)?,
    };
    match period.since.zip(period.until) {
        Some((since, until)) if since >= until => Err(Error::Usage(Problem::new(
            "--since is not before --until",
            "--until names the first moment that is left out",
        ))),
        _ => Ok(period),
    }
}
