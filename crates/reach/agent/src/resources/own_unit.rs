//! A unit that the cluster file names. Unlike our daemons, it may be one that cannot be enabled, or that runs once.

use std::{thread, time::Duration};

use protocol::{
    Action, Effect, Service, UnitState, Wanted,
    own::{Difference, OwnUnit, UnitWish},
};
use serde::{Deserialize, Serialize};

use super::{Context, Kind, Sides, Step, Turn, WhenUnwanted, service::ServiceEdit};
use crate::{
    error::{Error, Result},
    process::run,
    systemd,
};

const ON: UnitState = UnitState { enabled: true, running: true };
/// Most programs that refuse their settings have ended by then.
const FIRST_MOMENT: Duration = Duration::from_millis(300);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct OwnUnitEdit {
    unit: OwnUnit,
    state: Sides<UnitState>,
    /// Its files have changed.
    stale: bool,
}

/// What systemd says of a unit.
struct Shown(String);

impl Shown {
    fn of(unit: &str) -> Result<Self> {
        let properties = "--property=LoadState,ActiveState,UnitFileState,Type,ConditionResult";
        run(&["systemctl", "show", properties, "--", unit]).map(Self)
    }

    fn is(&self, key: &str, values: &[&str]) -> bool {
        self.0
            .lines()
            .filter_map(|line| line.split_once('='))
            .any(|(name, value)| name == key && values.contains(&value))
    }

    fn is_missing(&self) -> bool {
        self.is("LoadState", &["not-found"])
    }

    fn is_active(&self) -> bool {
        self.is("ActiveState", &["active", "reloading"])
    }

    /// It is of the kind that runs once, and has not failed.
    fn is_done(&self) -> bool {
        self.is("Type", &["oneshot"]) && self.is("ActiveState", &["inactive"])
    }

    fn is_enabled(&self) -> bool {
        self.is("UnitFileState", &["enabled", "alias"])
    }

    /// One that cannot be enabled counts as enabled. One that runs once counts as running when it has been started.
    fn state(&self, was_started: bool) -> UnitState {
        UnitState {
            enabled: self.is_enabled()
                || self.is("UnitFileState", &["static", "generated", "indirect", "transient"]),
            running: self.is_active() || self.is_done() && (was_started || self.is_enabled()),
        }
    }
}

impl OwnUnitEdit {
    fn between(unit: &OwnUnit, before: UnitState, after: UnitState, node: &Context) -> Option<Self> {
        let stale = node.pending.has(&unit.unit);
        let is_needed = before != after || after.running && stale;
        is_needed.then(|| Self { unit: unit.clone(), state: Sides { before, after }, stale })
    }

    fn service(&self) -> Service {
        Service {
            unit: self.unit.unit.clone(),
            wanted: Wanted::On,
            reloads: false,
            port: None,
            log_file: None,
        }
    }

    fn as_service(&self) -> ServiceEdit {
        ServiceEdit::between(self.service(), self.state.clone(), self.stale)
    }

    fn start(&self) -> Result<()> {
        let (unit, service) = (self.unit.unit.as_str(), self.service());
        let _ = run(&["systemctl", "reset-failed", "--", unit]);
        run(&["systemctl", "restart", "--", unit])
            .map_err(|_| systemd::failure(&service, "failed to start"))?;
        thread::sleep(FIRST_MOMENT);
        let shown = Shown::of(unit)?;
        if shown.is_active() || shown.is_done() {
            Ok(())
        } else if shown.is("ConditionResult", &["no"]) && shown.is("ActiveState", &["inactive"]) {
            Err(systemd::failure(&service, "does not start, since a condition in its unit file is not met"))
        } else {
            Err(systemd::death(unit, None))
        }
    }

    pub fn difference(wanted: &OwnUnit) -> Result<Option<Difference>> {
        let shown = Shown::of(&wanted.unit)?;
        Ok(match shown.state(true) {
            _ if shown.is_missing() => Some(Difference::Missing),
            UnitState { running: false, .. } => {
                Some(Difference::Stopped(systemd::last_words(&wanted.unit, None)))
            }
            UnitState { enabled: false, .. } => Some(Difference::NotAtBoot),
            _ => None,
        })
    }
}

impl Kind for OwnUnitEdit {
    type Wanted<'a> = &'a OwnUnit;

    fn towards(wanted: &OwnUnit, node: &Context) -> Result<Option<Self>> {
        let (name, is_restart) = (&wanted.unit, wanted.wanted != UnitWish::Running);
        if is_restart && !node.pending.has(name) {
            return Ok(None);
        }
        let shown = Shown::of(name)?;
        let is_claimed = node.claims.steps.contains_key(&protocol::ResourceId::service(name));
        let found = node.units.get(name).copied().unwrap_or_else(|| shown.state(is_restart || is_claimed));
        let is_gone = node.own.removes_unit(name);
        let (before, after) = match wanted.wanted {
            UnitWish::RestartedIfThere if shown.is_missing() || is_gone => return Ok(None),
            _ if shown.is_missing() && !node.expects_units => {
                let next = "correct its name, or add the package or the unit file that brings it";
                return Err(Error::refused(format!("there is no unit {name}"), next));
            }
            UnitWish::Running if shown.is("LoadState", &["masked"]) => {
                return Err(Error::refused(
                    format!("{name} is masked"),
                    format!("run `systemctl unmask {name}` there"),
                ));
            }
            UnitWish::Running => (found, ON),
            // A package starts its daemon.
            _ if shown.is_missing() && node.own.expects_packages => (ON, ON),
            // One that should run may have died of the very file that changed.
            _ => {
                let should_run = found.enabled && shown.is_enabled() || shown.is("ActiveState", &["failed"]);
                (found, UnitState { running: found.running || should_run, ..found })
            }
        };
        Ok(Self::between(wanted, before, after, node))
    }

    fn back(&self, _: &Step, node: &mut Context) -> Result<Option<Self>> {
        // A restart cannot be taken back. The files that are restored ask for their own.
        if self.unit.wanted != UnitWish::Running || self.state.before == self.state.after {
            return Ok(None);
        }
        let shown = Shown::of(&self.unit.unit)?;
        if shown.is_missing() && !(node.expects_units && self.state.before.running) {
            return Ok(None);
        }
        let found = shown.state(self.state.after.running);
        // One that keeps failing is between two starts, and must be stopped all the same.
        let running =
            found.running || shown.is("ActiveState", &["activating", "failed"]) && !self.state.before.running;
        Ok(Self::between(&self.unit, UnitState { running, ..found }, self.state.before, node))
    }

    fn describe(&self) -> (Action, String) {
        self.as_service().describe()
    }

    fn effects(&self) -> Vec<Effect> {
        self.as_service().effects()
    }

    fn make(&self, node: &mut Context) -> Result<()> {
        let (unit, Sides { before, after }) = (self.unit.unit.as_str(), &self.state);
        node.reload_if_pending()?;
        node.units.remove(unit);
        if !after.running {
            systemd::set(&self.service(), *before, *after, false)?;
            let _ = run(&["systemctl", "reset-failed", "--", unit]);
            return node.pending.clear(unit);
        }
        if before.enabled != after.enabled {
            run(&["systemctl", if after.enabled { "enable" } else { "disable" }, "--", unit])?;
        }
        let started = if self.stale || !before.running { self.start() } else { Ok(()) };
        // The cluster file no longer speaks of it, so it must not fail every later run.
        if started.is_ok() || self.unit.wanted == UnitWish::RestartedIfThere {
            node.pending.clear(unit)?;
        }
        started
    }

    fn when_unwanted(&self) -> WhenUnwanted {
        let changes_state = self.unit.wanted == UnitWish::Running && self.state.before != self.state.after;
        if changes_state { WhenUnwanted::GoesBack } else { WhenUnwanted::Stays }
    }

    fn turn(&self) -> Turn {
        self.as_service().turn()
    }

    fn imagine(&self, node: &mut Context) -> Result<()> {
        self.as_service().imagine(node)
    }

    fn already_so(wanted: &OwnUnit, node: &mut Context) -> Result<()> {
        node.pending.clear(&wanted.unit)
    }

    fn after_undo(&self, node: &mut Context) -> Result<()> {
        if self.unit.wanted == UnitWish::Running { self.as_service().after_undo(node) } else { Ok(()) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_unit_that_runs_once_or_cannot_be_enabled_can_be_as_wanted() {
        let state = |shown: &str, was_started| Shown(shown.replace(' ', "\n")).state(was_started);
        assert_eq!(state("Type=oneshot ActiveState=inactive UnitFileState=enabled", false), ON);
        assert_eq!(state("Type=simple ActiveState=active UnitFileState=static", false), ON);
        assert!(!state("Type=oneshot ActiveState=inactive UnitFileState=static", false).running);
        assert!(!state("Type=oneshot ActiveState=failed UnitFileState=enabled", true).running);
        assert!(!state("Type=simple ActiveState=inactive UnitFileState=enabled", true).running);
    }
}
