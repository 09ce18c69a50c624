//! Fetches the live cluster's job history: from the accounting database, or else from the job completion log.

use jobs::{Period, ReadOptions, Reader, SACCT_COLUMNS, Zone};
use model::wire::{Exec, Look};
use plan::Roster;
use spec::Cluster;

use crate::{Access, Error, connection::Connection, ledger::Ledger};

const DAY: i64 = 86_400;
const DEFAULT_DAYS: i64 = 30;
/// The agent returns no more than 64 MiB of a command's output.
const PIECE_MIB: usize = 32;

pub struct LiveJobs<'a> {
    connection: Connection<'a>,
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
            let message =
                format!("Slurm does not answer: {why}\n  next: `beowright apply` sets it up and starts it");
            Error::on(&connection.controller, "slurm", message)
        })?;
        Ok(Self { zone: zone(&connection)?, roster: ledger.roster().cloned(), settings, connection })
    }

    fn setting(&self, key: &str) -> &str {
        let mut pairs = self.settings.lines().filter_map(|line| line.split_once('='));
        pairs.find(|(name, _)| name.trim() == key).map_or("", |(_, value)| value.trim())
    }

    fn failure(&self, message: impl ToString) -> Error {
        Error::on(&self.connection.controller, "slurm", message.to_string())
    }

    pub fn read(&self, period: Period, options: ReadOptions) -> Result<jobs::History, Error> {
        let shown_zone = options.zone.clone();
        let (name, text, note) = if self.setting("AccountingStorageType").ends_with("slurmdbd") {
            let until = period.until.unwrap_or(i64::MAX).min(jiff::Timestamp::now().as_second() + DAY);
            let since = period.since.unwrap_or(until - (DEFAULT_DAYS + 1) * DAY);
            let note = period
                .since
                .is_none()
                .then(|| format!("This is the last {DEFAULT_DAYS} days; --since reaches further back."));
            ("sacct".to_owned(), self.accounted(since, until.max(since + 1))?, note)
        } else if self.setting("JobCompType").ends_with("filetxt") {
            let note =
                "Without accounting, the history has only jobs that have ended, and Slurm records no GPUs.";
            (self.setting("JobCompLoc").to_owned(), self.logged()?, Some(note.to_owned()))
        } else {
            return Err(self.failure("Slurm keeps no job history here\n  next: `beowright apply` sets up the log, and accounting = true a database"));
        };
        let mut reader = Reader::new(ReadOptions { zone: self.zone.clone(), ..options });
        let added = if text.is_empty() {
            Ok(())
        } else {
            reader.add(&format!("{}:{name}", self.connection.controller), text.as_bytes())
        };
        let mut history = added.and_then(|()| reader.finish()).map_err(|error| self.failure(error))?;
        history.zone = shown_zone;
        history.notes.extend(note);
        // A job that spans two pieces is in both, which is nothing to tell of.
        history.repeated_records = 0;
        Ok(history)
    }

    /// A span with too many jobs is fetched in halves.
    fn accounted(&self, since: i64, until: i64) -> Result<String, Error> {
        let utc =
            |second| jiff::Timestamp::from_second(second).unwrap_or_default().strftime("%FT%T").to_string();
        let env = [("TZ", "UTC"), ("SLURM_TIME_FORMAT", "%s")]
            .map(|(name, value)| (name.to_owned(), value.to_owned()));
        let sacct =
            Exec::new(["sacct", "-aXDP", "-S", &utc(since), "-E", &utc(until), "-o", SACCT_COLUMNS], 600);
        let output = self.connection.ask_controller(Exec { env: env.into(), ..sacct })?;
        if !output.succeeded() {
            return Err(self.failure(format!(
                "sacct failed: {}\n  next: see `systemctl status slurmdbd` on the primary controller",
                output.complaint()
            )));
        }
        if output.stdout.len() <= PIECE_MIB << 20 || until - since < 2 {
            return Ok(output.stdout);
        }
        let middle = since.midpoint(until);
        Ok(self.accounted(since, middle)? + &self.accounted(middle, until)?)
    }

    fn logged(&self) -> Result<String, Error> {
        let (path, mut text) = (self.setting("JobCompLoc"), String::new());
        for piece in 0.. {
            let words =
                [format!("if={path}"), format!("skip={}", piece * PIECE_MIB), format!("count={PIECE_MIB}")];
            let read =
                self.connection.slurm(&["dd", "bs=1M", "status=none", &words[0], &words[1], &words[2]])?;
            let read = read.map_err(|why| {
                self.failure(format!("cannot read the job completion log: {why}\n  next: check JobCompLoc"))
            })?;
            text += &read;
            if read.len() < PIECE_MIB << 20 {
                break;
            }
        }
        Ok(text)
    }
}

/// By its own rules, which this machine may lack.
fn zone(connection: &Connection) -> Result<Zone, Error> {
    let path = connection.slurm(&["readlink", "-f", "/etc/localtime"])?.unwrap_or_default().trim().to_owned();
    let sight = connection.ask_controller(Look { stat: Vec::new(), read: vec![path.clone()] })?;
    let name = path
        .split_once("zoneinfo/")
        .map_or("the controller's local time", |(_, name)| name.trim_start_matches("Etc/"));
    // Without that file, the C library takes UTC too.
    Ok(sight.content(&path).and_then(|rules| Zone::from_tzif(name, rules)).unwrap_or_default())
}
