//! Fetches the live cluster's job history: from the accounting database, or else from the job completion log.

use connection::{Access, Connection, Error, ledger::Ledger};
use jobs::{OWN_JOB_NAMES, Period, ReadOptions, Reader, SACCT_COLUMNS, Zone};
use plan::Roster;
use protocol::{
    Problem, Subject,
    wire::{Exec, Look, Output},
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

/// Where the history is asked for.
enum Place<'a> {
    Controller(Box<Connection<'a>>),
    Here,
}

impl Place<'_> {
    fn exec(&self, exec: Exec) -> Result<Output, Error> {
        match self {
            Self::Controller(connection) => connection.ask_controller(exec),
            Self::Here => agent::probe::run(&Exec { env: [local_environment(), exec.env].concat(), ..exec })
                .map_err(Error::failed),
        }
    }

    /// The inner error is the command's complaint.
    fn stdout(&self, argv: &[&str]) -> Result<Result<String, String>, Error> {
        let output = self.exec(Exec::new(argv, 60))?;
        Ok(if output.succeeded() { Ok(output.stdout) } else { Err(output.complaint()) })
    }
}

pub struct LiveJobs<'a> {
    place: Place<'a>,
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
        let settings = connection
            .slurm(&["scontrol", "show", "config"])?
            .or_else(|why| applied.ok_or(why))
            .map_err(|why| {
            let message = Problem::new(
                format!("Slurm does not answer: {why}"),
                "`beowright apply` sets it up and starts it",
            );
            Error::on(&connection.controller, Subject::Slurm, message)
        })?;
        let path = connection.slurm(&["readlink", "-f", LOCALTIME])?.unwrap_or_default().trim().to_owned();
        let sight = connection.ask_controller(Look { stat: Vec::new(), read: vec![path.clone()] })?;
        let zone = zone(&path, sight.content(&path).map(|rules| &**rules));
        Ok(Self {
            zone,
            roster: ledger.roster().cloned(),
            settings,
            place: Place::Controller(connection.into()),
        })
    }

    /// Through this machine's own Slurm commands.
    pub(crate) fn here() -> Result<Self, Error> {
        let silent = |why| {
            Error::Failed(Problem::new(
                format!("Slurm does not answer: {why}"),
                "`beowright check` names the cause",
            ))
        };
        let settings = Place::Here.stdout(&["scontrol", "show", "config"])?.map_err(silent)?;
        let path = std::fs::canonicalize(LOCALTIME).unwrap_or_default();
        let zone = zone(&path.to_string_lossy(), std::fs::read(&path).ok().as_deref());
        Ok(Self { zone, roster: connection::ledger::local_roster(), settings, place: Place::Here })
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
        match &self.place {
            Place::Controller(connection) => Error::on(&connection.controller, Subject::Slurm, message),
            Place::Here => Error::failed(message),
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
            let named =
                self.sacct(since, until, &["-n", "--name", &OWN_JOB_NAMES.join(","), "-o", "JobID"])?;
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
        let name = match &self.place {
            Place::Controller(connection) => format!("{}:{name}", connection.controller),
            Place::Here => name,
        };
        let added = if text.is_empty() { Ok(()) } else { reader.add(&name, text.as_bytes()) };
        let mut history = added.and_then(|()| reader.finish()).map_err(|error| self.failure(error))?;
        history.zone = shown_zone;
        history.notes.extend(note);
        // A job that spans two pieces is in both, which is nothing to tell of.
        history.repeated_records = 0;
        Ok(history)
    }

    fn sacct(&self, since: i64, until: i64, flags: &[&str]) -> Result<String, Error> {
        let utc =
            |second| jiff::Timestamp::from_second(second).unwrap_or_default().strftime("%FT%T").to_string();
        // Without the last, sacct cuts a list of waiting tasks at 64 bytes.
        let env = [("TZ", "UTC"), ("SLURM_TIME_FORMAT", "%s"), ("SLURM_BITSTR_LEN", "0")]
            .map(|(name, value)| (name.to_owned(), value.to_owned()));
        let sacct =
            Exec::new([&["sacct", "-aXDP", "-S", &utc(since), "-E", &utc(until)], flags].concat(), 600);
        let output = self.place.exec(Exec { env: env.into(), ..sacct })?;
        if !output.succeeded() {
            return Err(self.failure(Problem::new(
                format!("sacct failed: {}", output.complaint()),
                "see `systemctl status slurmdbd` on the primary controller",
            )));
        }
        Ok(output.stdout)
    }

    /// A span with too many jobs is fetched in halves.
    fn accounted(&self, since: i64, until: i64) -> Result<String, Error> {
        let text = self.sacct(since, until, &["-o", SACCT_COLUMNS])?;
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
            let read = self.place.stdout(&["dd", "bs=1M", "status=none", &words[0], &words[1], &words[2]])?;
            let read = read.map_err(|why| {
                let next = match self.place {
                    Place::Controller(_) => "check JobCompLoc",
                    Place::Here => {
                        "only the controller has that log; with accounting = true, any node has the history"
                    }
                };
                self.failure(Problem::new(format!("cannot read the job completion log: {why}"), next))
            })?;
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
