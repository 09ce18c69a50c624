//! Fetches the live cluster's job history: from the accounting database, or else from the job completion log.

use connection::{Access, Connection, Error, Place, Slurm, SlurmResult, ledger::Ledger};
use jobs::{OWN_JOB_NAMES, Period, ReadOptions, Reader, SACCT_COLUMNS, Zone};
use plan::Roster;
use protocol::{
    Problem, Subject,
    wire::{Exec, Look},
};
use spec::Cluster;

const DAY: i64 = 86_400;
const LOCALTIME: &str = "/etc/localtime";
const DEFAULT_DAYS: i64 = 30;
/// The agent returns no more than 64 MiB of a command's output.
const PIECE_MIB: usize = 32;

/// What Slurm's commands need of this process's environment. Other variables would change what they list.
pub fn local_environment() -> Vec<(String, String)> {
    let names = ["PATH", "LD_LIBRARY_PATH", "SLURM_CONF", "SLURM_CONF_SERVER"];
    names.into_iter().filter_map(|name| Some((name.to_owned(), std::env::var(name).ok()?))).collect()
}

/// This machine's own Slurm commands.
pub(crate) fn local_slurm() -> Slurm<'static> {
    Slurm::at(Place::Here).with_env(local_environment())
}

pub struct LiveJobs<'a> {
    /// `None` where this machine's own commands are asked.
    connection: Option<Connection<'a>>,
    /// The controller's.
    pub zone: Zone,
    /// What it remembers of the nodes' hardware.
    pub roster: Option<Roster>,
    /// Slurm's settings, one `Key=Value` a line.
    settings: String,
}

impl<'a> LiveJobs<'a> {
    pub fn connect(cluster: &Cluster, access: &'a Access) -> Result<Self, Error> {
        let connection = Connection::to_slurm(cluster, access)?;
        let ledger = Ledger::load(&connection)?;
        // The history can be read while slurmctld is down.
        let applied = ledger.slurm_conf().map(|conf| conf.text().into_owned());
        let settings = match (connection.slurm().settings(), applied) {
            (Err(error), Some(applied)) => error.complaint().map(|_| applied)?,
            (answer, _) => {
                answer.explain(|why| silent(&why, "`beowright apply` sets it up and starts it"))?
            }
        };
        let link =
            connection.fleet.call(&connection.controller, Exec::new(["readlink", "-f", LOCALTIME], 60));
        let path = link.map(|output| output.stdout.trim().to_owned()).unwrap_or_default();
        let paths = connection.ask_controller(Look { stat: Vec::new(), read: vec![path.clone()] })?;
        let zone = zone(&path, paths.content(&path).map(|rules| &**rules));
        Ok(Self { zone, roster: ledger.roster().cloned(), settings, connection: Some(connection) })
    }

    /// Through this machine's own Slurm commands.
    pub(crate) fn here() -> Result<Self, Error> {
        let settings =
            local_slurm().settings().explain(|why| silent(&why, "`beowright check` names the cause"))?;
        let path = std::fs::canonicalize(LOCALTIME).unwrap_or_default();
        let zone = zone(&path.to_string_lossy(), std::fs::read(&path).ok().as_deref());
        Ok(Self { zone, roster: connection::ledger::local_roster(), settings, connection: None })
    }

    fn place(&self) -> Place<'_> {
        self.connection.as_ref().map_or(Place::Here, Connection::on_controller)
    }

    fn slurm(&self) -> Slurm<'_> {
        self.connection.as_ref().map_or_else(|| local_slurm(), Connection::slurm)
    }

    fn setting(&self, key: &str) -> &str {
        let mut pairs = self.settings.lines().filter_map(|line| line.split_once('='));
        pairs.find(|(name, _)| name.trim() == key).map_or("", |(_, value)| value.trim())
    }

    /// `None` while slurmctld is down.
    pub fn slurm_version(&self) -> Option<slurm::Version> {
        self.setting("SLURM_VERSION").parse().ok()
    }

    fn failure(&self, message: impl Into<Problem>) -> Error {
        match self.place().node() {
            Some(node) => Error::on(node, Subject::Slurm, message),
            None => Error::failed(message),
        }
    }

    fn has_accounting(&self) -> bool {
        self.setting("AccountingStorageType").ends_with("slurmdbd")
    }

    fn has_log(&self) -> bool {
        self.setting("JobCompType").ends_with("filetxt")
    }

    /// Slurm keeps no history, or only a log that this machine or this user lacks.
    pub(crate) fn is_out_of_reach_here(&self) -> bool {
        let can_read = || std::fs::File::open(self.setting("JobCompLoc")).is_ok();
        !(self.has_accounting() || self.has_log() && can_read())
    }

    /// The time that `read` covers. It also finds older jobs, if they still waited or ran then.
    pub fn covered(&self, period: Period) -> Period {
        let since = self.has_accounting().then(|| since(period, jiff::Timestamp::now().as_second()));
        Period { since: since.or(period.since), ..period }
    }

    pub fn read(&self, period: Period, options: ReadOptions) -> Result<jobs::History, Error> {
        let shown_zone = options.zone.clone();
        let mut reader = Reader::new(ReadOptions { zone: self.zone.clone(), ..options });
        let (name, text, note) = if self.has_accounting() {
            let now = jiff::Timestamp::now().as_second();
            let (since, until) = (since(period, now), period.until.unwrap_or(i64::MAX).min(now + DAY));
            let note = period
                .since
                .is_none()
                .then(|| format!("This is the last {DEFAULT_DAYS} days; --since reaches further back."));
            let until = until.max(since + 1);
            // sacct escapes nothing, so a job's name could forge a row. The history is fetched without names.
            let named = self.slurm().history_named([since, until], &OWN_JOB_NAMES).explain(sacct_failed)?;
            reader.add_ids_named_like_ours(named.lines().filter_map(|id| id.parse().ok()));
            ("sacct".to_owned(), self.accounted(since, until)?, note)
        } else if self.has_log() {
            let note = note_on_the_log(self.setting("PreemptMode"));
            (self.setting("JobCompLoc").to_owned(), self.logged()?, Some(note))
        } else {
            let next = "under [slurm], set accounting = true, and apply. For a plain log, apply with Beowright's \
                        defaults, or set JobCompType = \"jobcomp/filetxt\" under [slurm.options]";
            return Err(self.failure(Problem::new("Slurm keeps no job history here", next)));
        };
        let name = self.place().node().map(|node| format!("{node}:{name}")).unwrap_or(name);
        let added = if text.is_empty() { Ok(()) } else { reader.add(&name, text.as_bytes()) };
        let mut history = added.and_then(|()| reader.finish()).map_err(|error| self.failure(error))?;
        history.zone = shown_zone;
        history.notes.extend(note);
        // A job that spans two pieces is in both, which is nothing to tell of.
        history.repeated_records = 0;
        Ok(history)
    }

    /// A span with too many jobs is fetched in halves.
    fn accounted(&self, since: i64, until: i64) -> Result<String, Error> {
        let text = self.slurm().history([since, until], SACCT_COLUMNS).explain(sacct_failed)?;
        if text.len() <= PIECE_MIB << 20 || until - since < 2 {
            return Ok(text);
        }
        let middle = since.midpoint(until);
        Ok(self.accounted(since, middle)? + &self.accounted(middle, until)?)
    }

    fn logged(&self) -> Result<String, Error> {
        let (path, mut text) = (self.setting("JobCompLoc"), String::new());
        for piece in 0.. {
            let words =
                [format!("if={path}"), format!("skip={}", piece * PIECE_MIB), format!("count={PIECE_MIB}")];
            let dd = Exec::new(["dd", "bs=1M", "status=none", &words[0], &words[1], &words[2]], 60);
            let output = self.place().call(dd).map_err(|fault| self.failure(fault))?;
            if !output.succeeded() {
                let next = match self.place() {
                    Place::Node(..) => "check JobCompLoc",
                    Place::Here => {
                        "only the controller has that log; with accounting = true, any node has the history"
                    }
                };
                let cause = format!("cannot read the job completion log: {}", output.complaint());
                return Err(self.failure(Problem::new(cause, next)));
            }
            let read = output.stdout;
            text += &read;
            if read.len() < PIECE_MIB << 20 {
                break;
            }
        }
        Ok(text)
    }
}

fn note_on_the_log(preempt_mode: &str) -> String {
    let note = "Without accounting, the history has only jobs that have ended, and Slurm records no GPUs.";
    let suspends = |mode: &str| ["gang", "suspend"].iter().any(|word| mode.trim().eq_ignore_ascii_case(word));
    if !preempt_mode.split(',').any(suspends) {
        return note.to_owned();
    }
    format!(
        "{note} With PreemptMode={preempt_mode}, Slurm suspends jobs by itself, so the hours may be far too high. \
         Set accounting = true under [slurm]."
    )
}

fn silent(why: &Problem, next: &str) -> Problem {
    Problem::new(format!("Slurm does not answer: {why}"), next)
}

fn sacct_failed(why: Problem) -> Problem {
    why.context("sacct failed").or_next("see `systemctl status slurmdbd` on the primary controller")
}

fn since(period: Period, now: i64) -> i64 {
    period.since.unwrap_or(period.until.unwrap_or(now).min(now) - DEFAULT_DAYS * DAY)
}

/// By its own rules, which this machine may lack.
fn zone(path: &str, rules: Option<&[u8]>) -> Zone {
    let name = path
        .split_once("zoneinfo/")
        .map_or("the controller's local time", |(_, name)| name.trim_start_matches("Etc/"));
    // Without that file, the C library takes UTC too.
    rules.and_then(|rules| Zone::from_tzif(name, rules)).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cluster_that_suspends_jobs_is_told_that_its_log_overstates_use() {
        let warns = |mode| note_on_the_log(mode).contains("far too high");
        assert_eq!(
            ["OFF", "", "REQUEUE", "GANG", "GANG,SUSPEND"].map(warns),
            [false, false, false, true, true]
        );
    }
}
