//! Reservations: maintenance windows, and a lock among nodes.

use serde::Serialize;

use super::{Slurm, SlurmError};

const SHOW: &[&str] = &["scontrol", "--oneliner", "show", "reservation"];

/// A reservation into which Slurm lets no job reach.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Window {
    pub name: String,
    /// As a range.
    pub nodes: String,
    /// Seconds since 1970.
    pub start: i64,
    pub end: i64,
}

impl Slurm<'_> {
    /// One a line, as `scontrol` prints them.
    pub fn reservations(&self) -> Result<String, SlurmError> {
        self.stdout(SHOW)
    }

    pub fn windows(&self) -> Result<Vec<Window>, SlurmError> {
        Ok(self.stdout_in_seconds(SHOW)?.lines().filter_map(window).collect())
    }

    pub fn create_window(
        &self,
        name: &str,
        range: &str,
        start: jiff::Timestamp,
        minutes: u32,
    ) -> Result<(), SlurmError> {
        // scontrol reads a time in the zone of its environment, and before 23.02 not as seconds.
        let command =
            ["TZ=UTC", "scontrol", "create", "reservation", "Users=root", "Flags=MAINT,IGNORE_JOBS"];
        let words: [&str; 4] = [
            &format!("ReservationName={name}"),
            &format!("StartTime={}", start.strftime("%Y-%m-%dT%H:%M:%S")),
            &format!("Duration={minutes}"),
            &format!("Nodes={range}"),
        ];
        self.stdout_in_seconds(&[&command[..], &words].concat()).map(drop)
    }

    pub fn delete_window(&self, name: &str) -> Result<(), SlurmError> {
        self.stdout_in_seconds(&["scontrol", "delete", &format!("ReservationName={name}")]).map(drop)
    }

    /// Keeps other users' jobs from starting on these nodes, whatever else is reserved there. It ends by itself,
    /// so a command that is killed blocks nothing for long.
    pub fn reserve(&self, name: &str, range: &str, users: &str, minutes: u64) -> Result<(), SlurmError> {
        self.unreserve(name)?;
        // Only a job in a reservation for maintenance may start inside a maintenance window.
        let flags = if range == "ALL" { "Flags=OVERLAP,IGNORE_JOBS" } else { "Flags=MAINT,IGNORE_JOBS" };
        let (name, nodes) = (format!("ReservationName={name}"), format!("Nodes={range}"));
        let (users, duration) = (format!("Users={users}"), format!("Duration={minutes}"));
        self.stdout([
            "scontrol",
            "create",
            "reservation",
            &name,
            &nodes,
            &users,
            &duration,
            "StartTime=now",
            flags,
        ])
        .map(drop)
        .map_err(|error| error.context(&format!("cannot reserve {range}")))
    }

    /// It need not exist.
    pub fn unreserve(&self, name: &str) -> Result<(), SlurmError> {
        let start = format!("ReservationName={name} ");
        if self.reservations()?.lines().any(|line| line.starts_with(&start)) {
            self.delete_window(name)
        } else {
            Ok(())
        }
    }

    /// A reservation's name is unique in slurmctld and this one ends after a minute, so it serves as a lock
    /// among nodes. `None` while another has it.
    pub fn try_lock(&self, name: &str, node: &str) -> Result<Option<Lock<'_>>, SlurmError> {
        let (name, node) = (format!("ReservationName={name}"), format!("Nodes={node}"));
        let terms = ["StartTime=now", "Duration=1", "Users=root", "Flags=OVERLAP,IGNORE_JOBS"];
        match self.stdout(["scontrol", "create", "reservation", &name, &node].into_iter().chain(terms)) {
            Ok(_) => Ok(Some(Lock { slurm: self, name })),
            Err(error) if error.problem.cause.contains("Duplicate reservation name") => Ok(None),
            Err(error) => Err(error),
        }
    }
}

/// Dropping it frees the lock.
pub struct Lock<'a> {
    slurm: &'a Slurm<'a>,
    name: String,
}

impl Drop for Lock<'_> {
    fn drop(&mut self) {
        let _ = self.slurm.stdout(["scontrol", "delete", &self.name]);
    }
}

fn window(line: &str) -> Option<Window> {
    let value = |key: &str| line.split(' ').find_map(|word| word.strip_prefix(key)?.strip_prefix('='));
    value("Flags")?.split(',').find(|flag| *flag == "MAINT")?;
    Some(Window {
        name: value("ReservationName")?.to_owned(),
        nodes: value("Nodes")?.to_owned(),
        start: value("StartTime")?.parse().ok()?,
        end: value("EndTime")?.parse().ok()?,
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::client::tests::printed;

    #[test]
    fn only_maintenance_reservations_are_windows() {
        let line = |flags| {
            format!(
                "ReservationName=a StartTime=10 EndTime=70 Duration=00:01:00 Nodes=n[1-2] Flags={flags} TRES=cpu=2\n"
            )
        };
        let shown = line("MAINT,IGNORE_JOBS") + &line("DAILY") + "No reservations in the system\n";
        let window = Window { name: "a".into(), nodes: "n[1-2]".into(), start: 10, end: 70 };
        assert_eq!(Slurm::through(None, |_| printed(0, &shown)).windows().unwrap(), [window]);
    }
}
