//! What a job would meet on this node.

mod logind;
mod programs;
mod rehearsal;
mod strays;
mod table;

use protocol::{
    evidence::{Examine, JobConditions},
    expected::Expected,
};
pub use rehearsal::rehearse;

use crate::probe::{background::Pending, setting::Setting};

/// Without a `call`, it looks only at the programs. The result is a function that waits.
pub fn start(
    expected: &Expected,
    setting: &Setting,
    call: Option<&Examine>,
) -> impl FnOnce() -> JobConditions + use<> {
    let duties = expected.duties;
    let programs = programs::start(setting, duties);
    let beside_jobs = (duties.compute && call.is_some()).then(|| {
        let own = setting.clone();
        let logind = Pending::of_command(move || logind::removes_ipc(&own.installation));
        let own = setting.clone();
        let failures = Pending::of_command(move || programs::failures(&own));
        let installation = setting.installation.clone();
        (logind, failures, Pending::of_command(move || strays::find(&installation)))
    });
    let rehearsals = call
        .filter(|call| call.rehearses && (duties.compute || duties.login))
        .map(|_| rehearsal::start(expected, setting));
    move || {
        let mut found = JobConditions { programs: programs(), ..JobConditions::default() };
        if let Some((logind, failures, strays)) = beside_jobs {
            found.removes_ipc = logind.wait().ok().flatten();
            found.script_failures = failures.wait().unwrap_or_default();
            (found.running, found.strays) = strays.wait().unwrap_or_default();
        }
        found.rehearsals = rehearsals.map(|wait| wait());
        found
    }
}
