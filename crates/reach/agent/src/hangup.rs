//! Reloads a daemon whose unit knows no way to.
//!
//! logind rereads its files on SIGHUP, but its unit says so only from systemd 253 on. A restart would end the
//! sessions of a desktop.

use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use protocol::{Service, UnitState};

use crate::{
    error::{At, Result},
    process::run,
    step::Sides,
};

/// Returns whether it has reloaded the daemon, so that systemd need not.
pub fn reloads(service: &Service, state: &Sides<UnitState>) -> Result<bool> {
    if !(service.reloads && state.before.running && state.after.running) {
        return Ok(false);
    }
    let shown = run(&["systemctl", "show", "--property=CanReload,MainPID", "--", &service.unit])?;
    let pid = shown.lines().find_map(|line| line.strip_prefix("MainPID=")?.parse().ok());
    match pid.filter(|&pid| pid > 1 && shown.lines().any(|line| line == "CanReload=no")) {
        Some(pid) => kill(Pid::from_raw(pid), Signal::SIGHUP).at("signal", &service.unit).map(|()| true),
        None => Ok(false),
    }
}
