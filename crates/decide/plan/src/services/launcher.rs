//! Scripts that start the build which applied last.

use askama::Template;
use protocol::{STATE_DIR, expected::HealthSettings};

use crate::template::{managed_script, render};

/// The build's folder stays out of the script, so that admins with different builds see the same plan.
pub fn script(argument: &str) -> String {
    managed_script(&render(Script { argument, launcher: path() }))
}

pub fn path() -> String {
    format!("{STATE_DIR}/{}", HealthSettings::LAUNCHER)
}

#[derive(Template)]
#[template(path = "etc/beowright/LAUNCHING-SCRIPT", escape = "none")]
struct Script<'a> {
    argument: &'a str,
    launcher: String,
}
