//! Tries what a job does, as a user and without Slurm, so that it works on a full or a drained node.
//!
//! The agent starts a copy of itself for each user. That copy takes on what a job inherits from slurmd,
//! becomes the user, and goes through the steps. A second copy runs the login scripts and programs under an account
//! that is no person's, since they may do anything in that account's name.

mod actor;
mod commands;
mod places;
mod script;

pub use actor::rehearse;
use protocol::{
    Account,
    evidence::{Daemon, Need, Probed, Rehearsal, StepOutcome},
    expected::Expected,
    wire::Exec,
};

use self::script::{Part, Role, SECONDS, Stage, User, step};
use crate::probe::{
    background::Pending,
    conf,
    installation::{Installation, run},
    munge, network,
    setting::Setting,
};

/// The first gets all steps, and the others those that depend on the account.
const MOST_USERS: usize = 4;
/// For asking a directory about the user.
const LOOK_UP_SECONDS: u64 = 12;

/// The result is a function that waits for them.
pub fn start(expected: &Expected, setting: &Setting) -> impl FnOnce() -> Probed<Vec<Rehearsal>> + use<> {
    let slurmd = setting.processes.get(&Daemon::Slurmd).filter(|running| running.is_trusted);
    let slurmd = slurmd.map(|running| running.process.pid);
    let start = |(position, name): (usize, String)| {
        let (own, shares) =
            (setting.clone(), expected.shares.iter().map(|share| share.path.clone()).collect());
        Pending::start(SECONDS + LOOK_UP_SECONDS, move || {
            // An account that is missing has its own rule.
            let user = look_up(&own.installation, &name)?;
            let node = (position == 0).then(|| stage(&own));
            Some(perform_both(&own.installation, Part { role: Role::Person, user, slurmd, shares, node }))
        })
    };
    let pending: Vec<_> = users(expected).into_iter().enumerate().map(start).collect();
    || pending.into_iter().filter_map(|pending| pending.wait().transpose()).map(Result::flatten).collect()
}

/// The file's first few, else the admin's own account.
fn users(expected: &Expected) -> Vec<String> {
    let listed: Vec<_> = expected.users.iter().take(MOST_USERS).map(|(name, _)| name.clone()).collect();
    let login = || crate::host::login().filter(|name| name != "root").unwrap_or_else(|| "nobody".to_owned());
    if listed.is_empty() { vec![login()] } else { listed }
}

fn look_up(installation: &Installation, name: &str) -> Option<User> {
    let entry = installation.stdout(&["getent", "passwd", "--", name]).ok()?;
    let [_, _, uid, gid, _, home, shell] = entry.trim_end().split(':').collect::<Vec<_>>()[..] else {
        return None;
    };
    // `id` fails for a group without a name, but still prints its number.
    let list = |flags| run(&installation.exec(&["id", flags, "--", name])).map(|output| output.stdout);
    let (names, gids) = (list("-Gnz").ok()?, list("-Gz").ok()?);
    let gids = gids.split_terminator('\0').filter_map(|gid| gid.parse().ok());
    Some(User {
        name: name.to_owned(),
        uid: uid.parse().ok()?,
        gid: gid.parse().ok()?,
        groups: names.split_terminator('\0').map(str::to_owned).zip(gids).collect(),
        home: home.to_owned(),
        shell: if shell.is_empty() { "/bin/sh" } else { shell }.to_owned(),
    })
}

fn stage(setting: &Setting) -> Stage {
    let conf = setting.conf.as_ref().ok();
    let controller = conf.and_then(|conf| conf.get("SlurmctldHost").or(conf.get("ControlMachine")));
    let controller = controller.and_then(|host| host.split(['(', ',']).next());
    let resolves =
        |name: &&str| network::resolve(&setting.installation, name).is_ok_and(|found| !found.is_empty());
    let hosts = ["localhost", &setting.hostname].into_iter().chain(controller).filter(resolves);
    let spool = conf.and_then(|conf| conf::path_of(conf, "SlurmdSpoolDir", &setting.hostname));
    let munge =
        || ["--no-input", "--restrict-uid=0"].map(str::to_owned).into_iter().chain(munge::socket(conf));
    Stage {
        environment: setting.installation.environment(),
        conf: conf.map(|conf| conf.path.clone()),
        spool: spool.filter(|_| setting.daemons.contains(&Daemon::Slurmd)),
        munge: setting.daemons.contains(&Daemon::Munge).then(|| munge().collect()),
        hosts: hosts.map(str::to_owned).collect(),
    }
}

fn perform_both(installation: &Installation, part: Part) -> Probed<Rehearsal> {
    let account = [Account::PROOF, "nobody"].into_iter().find_map(|name| look_up(installation, name));
    let second =
        part.for_stand_in(account.ok_or_else(|| "it has no user nobody to run programs as".to_owned())?);
    let programs = Pending::start(SECONDS + LOOK_UP_SECONDS, move || perform(&second));
    let (own, programs) = (perform(&part), programs.wait());
    let (mut rehearsal, programs) = (own?, programs??);
    rehearsal.steps.extend(programs.steps);
    rehearsal.surroundings.extend(programs.surroundings);
    Ok(rehearsal)
}

fn perform(part: &Part) -> Probed<Rehearsal> {
    // The agent may have been started through a loader of its own.
    let own = crate::files::text("/proc/self/cmdline");
    let mut argv: Vec<_> = own.split_terminator('\0').collect();
    argv.pop();
    argv.push("agent-rehearse");
    let stdin = serde_json::to_string(part).map_err(|error| error.to_string())?;
    let output = run(&Exec { stdin: stdin.as_str().into(), ..Exec::new(argv, SECONDS) })?;
    match serde_json::from_str(&output.stdout) {
        Ok(rehearsal) => Ok(rehearsal),
        Err(_) if output.timed_out => Err(output.complaint()),
        Err(_) => {
            let outcome = StepOutcome::Failed(output.complaint());
            let steps = vec![step("run a program within slurmd's limits", Need::LikePeers, outcome)];
            let User { name, groups, .. } = part.user.clone();
            Ok(Rehearsal { user: name, groups, steps, ..Rehearsal::default() })
        }
    }
}
