//! Where the controller stands, and which steps from there Slurm does not survive.

use connection::ledger::UpgradeRecord;
use plan::Refusal;
use protocol::backup::Shelf;
use slurm::{Conf, Step, Version};

use crate::guard::listed;

/// What the controller tells of the release that the cluster runs.
#[derive(Debug, Clone, Copy)]
pub struct Releases {
    /// Of the slurmctld that last saved the queue.
    pub saved: Option<Version>,
    /// `None` also where no slurmctld has ever run, since nothing can be lost then.
    pub installed: Option<Version>,
    /// A conversion of the database has begun, and slurmdbd has not started since.
    pub is_converting: bool,
}

/// How far the controller has got.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ControllerState {
    /// All of the old Slurm is in place, so its daemons can be restarted.
    Old,
    /// A run was cut off, or someone has replaced the programs. No daemon may start before its turn.
    Between,
    New,
}

impl Releases {
    pub fn in_use(self) -> Option<Version> {
        self.saved.or(self.installed)
    }

    pub fn judge(self, to: Version) -> Result<ControllerState, Refusal> {
        let Some(from) = self.in_use() else {
            return Ok(if self.is_converting { ControllerState::Between } else { ControllerState::New });
        };
        // An installed slurmdbd may have converted the database, unless that was too old for it.
        let may_have_run = self.installed.filter(|&installed| from.step_to(installed) == Step::Up);
        match (from.step_to(to), may_have_run.filter(|&installed| installed > to)) {
            (_, Some(newer)) => Err(step_down(newer, to)),
            (Step::Down, _) => Err(step_down(from, to)),
            (Step::TooFar { via }, _) => Err(Refusal::new(
                format!(
                    "the cluster runs Slurm {from}, and {to} reads no queue or database older than {}",
                    to.oldest_accepted()
                ),
                format!(
                    "upgrade in steps, {}: name a Slurm {} in `source` under [slurm], and apply",
                    Step::path(from, &via, to),
                    via[0]
                ),
            )),
            _ if self.is_converting => Ok(ControllerState::Between),
            (Step::Same, _) => Ok(ControllerState::New),
            (Step::Up, _) if self.installed == Some(from) => Ok(ControllerState::Old),
            (Step::Up, _) => Ok(ControllerState::Between),
        }
    }
}

fn way_back() -> String {
    format!(
        "the only way back is to install the controller anew and `restore` the copy from before the upgrade \
         (in {} there), which loses all that has happened since",
        Shelf::Saved.folder()
    )
}

fn step_down(from: Version, to: Version) -> Refusal {
    Refusal::new(
        format!(
            "the cluster runs Slurm {from} and would get {to}, which cannot read its queue or its database"
        ),
        format!("name Slurm {from} or a later one in `source` under [slurm]; {}", way_back()),
    )
}

pub fn undo_refusal(upgrades: &[UpgradeRecord], run: &str) -> Option<Refusal> {
    let UpgradeRecord { from, to, .. } =
        upgrades.iter().find(|upgrade| upgrade.runs.iter().any(|own| own == run))?;
    Some(Refusal::new(
        format!("run {run} took Slurm from {from} to {to}, and {from} cannot read what {to} has written"),
        format!("to take back its other changes, edit the cluster file and apply; {}", way_back()),
    ))
}

/// The earlier upgrades whose jobs `to` would not understand.
pub fn outgrown(upgrades: &[UpgradeRecord], to: Version) -> impl Iterator<Item = &UpgradeRecord> {
    upgrades.iter().filter(move |upgrade| upgrade.from < to.oldest_accepted())
}

/// A job keeps the slurmstepd that it started with. `starts` has the id and the start of each that runs.
pub fn old_jobs(upgrades: &[UpgradeRecord], starts: &[(String, i64)], to: Version) -> Option<Refusal> {
    let last = outgrown(upgrades, to).max_by_key(|upgrade| upgrade.old_jobs_until)?;
    let old = starts.iter().filter(|(_, start)| *start <= last.old_jobs_until);
    let old: Vec<_> = old.map(|(id, _)| format!("job {id}")).collect();
    (!old.is_empty()).then(|| {
        Refusal::new(
            format!(
                "Slurm {to} would kill what still runs from before the upgrade from {} to {}: {}",
                last.from,
                last.to,
                listed(old.into_iter())
            ),
            "wait for those jobs, or cancel them",
        )
    })
}

/// Slurm's default changed with 23.11, and slurmctld cannot read a queue that the other plugin has saved.
pub fn other_default(conf: &Conf, from: Version, to: Version) -> Option<Refusal> {
    let change = Version::new(23, 11);
    (from < change && to >= change && conf.get("SelectType").is_none()).then(|| {
        Refusal::new(
            format!("SelectType is left to Slurm's default, which is another in {to} than in {from}"),
            "set SelectType = \"select/linear\" under [slurm.options]",
        )
    })
}

#[cfg(test)]
mod tests {
    use ControllerState::{Between, New, Old};

    use super::*;

    fn judged(saved: &str, installed: &str, to: &str) -> Result<ControllerState, String> {
        let releases =
            Releases { saved: saved.parse().ok(), installed: installed.parse().ok(), is_converting: false };
        releases.judge(to.parse().unwrap()).map_err(|refusal| refusal.to_string())
    }

    #[test]
    fn the_saved_queue_tells_how_far_the_controller_is() {
        assert_eq!(judged("24.11", "24.11", "26.05"), Ok(Old));
        assert_eq!(judged("24.11", "26.05", "26.05"), Ok(Between));
        assert_eq!(judged("24.11", "half installed", "26.05"), Ok(Between));
        assert_eq!(judged("26.05", "26.05", "26.05"), Ok(New));
        assert_eq!(judged("", "", "26.05"), Ok(New));
        // A controller that was installed anew, with its state on a share.
        assert_eq!(judged("26.05", "24.11", "26.05"), Ok(New));
        let to = Version::new(24, 11);
        assert_eq!(
            Releases { saved: Some(to), installed: Some(to), is_converting: true }.judge(to),
            Ok(Between)
        );
    }

    #[test]
    fn no_step_goes_down() {
        for (saved, installed) in [("26.05", "26.05"), ("26.05", ""), ("24.11", "26.05"), ("", "26.05")] {
            assert!(
                judged(saved, installed, "24.11").unwrap_err().contains("name Slurm 26.05 or a later one")
            );
        }
    }

    #[test]
    fn the_path_that_a_refusal_names_is_open_after_debian_12_became_13() {
        assert!(judged("22.05", "24.11", "24.11").unwrap_err().contains("22.05 to 23.11 to 24.11"));
        assert_eq!(judged("22.05", "24.11", "23.11"), Ok(Between));
    }

    #[test]
    fn jobs_from_before_an_upgrade_hold_up_only_a_step_that_they_would_not_survive() {
        let (from, to) = (Version::new(23, 11), Version::new(24, 11));
        let upgrades = [UpgradeRecord { from, to, runs: vec!["r1".into()], old_jobs_until: 100 }];
        let starts = [("7".to_owned(), 90), ("8".to_owned(), 101)];
        assert_eq!(old_jobs(&upgrades, &starts, Version::new(25, 5)), None);
        assert!(old_jobs(&upgrades, &starts, Version::new(26, 5)).unwrap().cause.ends_with(": job 7"));
        assert_eq!(old_jobs(&upgrades, &starts[1..], Version::new(26, 5)), None);
        assert!(undo_refusal(&upgrades, "r1").is_some() && undo_refusal(&upgrades, "r2").is_none());
    }
}
