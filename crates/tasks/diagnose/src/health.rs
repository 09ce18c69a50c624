//! The health check that Slurm runs on each compute node.

use std::{fs, os::unix::net::UnixDatagram, path::Path, thread, time::Duration};

use checks::{
    Report,
    cluster::{
        self, Record,
        health::{self, Standing},
    },
};
use connection::{Error, Place, Slurm};
use protocol::{
    Problem,
    expected::{HealthPolicy, HealthSettings},
    stored,
};
use slurm::nodes::NodeStatus;

/// Holds the clean runs in a row, or `settled` once the node is known not to be drained by us. A healthy
/// node then asks Slurm nothing. It is in memory, so a full disk does not stop it and a reboot forgets it.
const STATE: &str = "/run/beowright-health";
const SETTLED: &str = "settled";
const LOCK: &str = "beowright-health-lock";
const LOCK_TRIES: u32 = 20;
const SECOND_LOOK: Duration = Duration::from_secs(5);
const SLURM_SECONDS: u64 = 5;

/// With what it did in Slurm, or why it did nothing.
pub fn check_health() -> Result<(Report, Option<String>), Error> {
    let path = HealthSettings::PATH;
    let unread = |why: Problem| Error::failed(why.map_cause(|why| format!("{path} {why}")));
    let bytes = fs::read(path).map_err(|error| {
        unread(Problem::new(format!("cannot be read: {error}"), "`beowright apply` writes it"))
    })?;
    let HealthSettings { policy, node } =
        stored::decode(HealthSettings::VERSION, &bytes).map_err(|error| unread(Problem::from(&error)))?;
    let found = agent::probe::examine_locally(&node);
    let conf = found.conf.as_ref().ok().cloned();
    let name = conf
        .as_ref()
        .and_then(|conf| conf.own_line.as_ref())
        .map_or(node.name.to_string(), |line| line.name.clone());
    let judge = |found| {
        cluster::judge_locally(Record { expected: node.clone(), found: Ok(found), clock: None, cross: None })
    };
    let mut report = judge(found);
    if policy.max_drained > 0 && health::may_pass(&report) {
        thread::sleep(SECOND_LOOK);
        report = judge(agent::probe::examine_locally(&node));
    }

    let env = conf.map(|conf| conf.environment).unwrap_or_default();
    let slurm = Slurm::at(Place::Here).with_env(env).within(SLURM_SECONDS);
    let this = CheckedNode { slurm: &slurm, name: &name };
    let deed = match health::reason(&report) {
        Some(reason) => this.drain(policy, &reason),
        None => this.resume(policy),
    };
    let deed = deed.unwrap_or_else(|why| Some(format!("Slurm cannot be asked: {why}")));
    let lines = report
        .findings
        .iter()
        .map(|finding| format!("{}: {}; fix: {}", finding.rule, finding.message, finding.fix));
    lines.chain(deed.clone()).for_each(|line| log(&line));
    Ok((report, deed))
}

fn log(line: &str) {
    const DAEMON_WARNING: u8 = 28;
    let message = format!("<{DAEMON_WARNING}>beowright-health: {}", text::printable(line));
    // A log that is stuck must not hold up the check.
    let _ = UnixDatagram::unbound().and_then(|socket| {
        socket.set_nonblocking(true).and_then(|()| socket.send_to(message.as_bytes(), "/dev/log"))
    });
}

/// Takes a node out of service for the monitor, within the limit that it shares with the health check.
pub(crate) fn drain_for_alert(slurm: &Slurm, node: &str, reason: &str, limit: u32) -> Result<bool, Problem> {
    let checked = CheckedNode { slurm, name: node };
    let is_due = || {
        let statuses = slurm.nodes()?;
        match checked.standing(&statuses).map_err(|_| format!("Slurm gives {node} no jobs"))? {
            Standing::InService if health::drained(&statuses) >= limit as usize => Err(Problem::new(
                format!("the limit on drained nodes, {limit}, is reached"),
                "resume one, or raise `max_drained_percent` in [health]",
            )),
            standing => Ok(standing == Standing::InService),
        }
    };
    for _ in 0..LOCK_TRIES {
        if !is_due()? {
            return Ok(false);
        }
        match slurm.try_lock(LOCK, node)? {
            Some(_lock) if is_due()? => {
                slurm.drain(&[node], &health::alert_reason(reason))?;
                return Ok(true);
            }
            _ => thread::sleep(Duration::from_millis(200)),
        }
    }
    Err("health checks held the lock all the while".into())
}

struct CheckedNode<'a> {
    slurm: &'a Slurm<'a>,
    name: &'a str,
}

impl CheckedNode<'_> {
    fn standing(&self, statuses: &[NodeStatus]) -> Result<Standing, Problem> {
        let own = statuses.iter().find(|status| status.name == self.name);
        own.map(health::standing).ok_or_else(|| format!("it does not know {}", self.name).into())
    }

    fn drain(&self, policy: HealthPolicy, reason: &str) -> Result<Option<String>, Problem> {
        let is_settled = fs::read_to_string(STATE).is_ok_and(|state| state == SETTLED);
        if policy.max_drained > 0 || !is_settled {
            let _ = fs::write(STATE, "0");
        }
        if policy.max_drained == 0 {
            return Ok(None);
        }
        let set_drain = || self.slurm.drain(&[self.name], reason).map_err(Problem::from);
        let is_full = |statuses: &[NodeStatus]| health::drained(statuses) >= policy.max_drained as usize;
        let at_limit = Some(format!(
            "not drained: the health check holds {} already, which is its limit",
            policy.max_drained
        ));
        for _ in 0..LOCK_TRIES {
            let statuses = self.slurm.nodes()?;
            match self.standing(&statuses)? {
                Standing::HeldByOthers => return Ok(None),
                Standing::DrainedByUs(standing) if standing == reason => return Ok(None),
                Standing::DrainedByUs(_) => {
                    return set_drain().map(|()| Some(format!("still drained, now for {reason}")));
                }
                Standing::InService if is_full(&statuses) => return Ok(at_limit),
                Standing::InService => {}
            }
            // All nodes check at the same moment, and must not each take the last place.
            let Some(_lock) = self.slurm.try_lock(LOCK, self.name)? else {
                thread::sleep(Duration::from_millis(200));
                continue;
            };
            let statuses = self.slurm.nodes()?;
            if !is_full(&statuses) && self.standing(&statuses)? == Standing::InService {
                return set_drain().map(|()| Some(format!("drained for {reason}")));
            }
        }
        Ok(Some("not drained: other nodes held the lock; the next run tries again".to_owned()))
    }

    /// Also with `action = "report"`, so that no drain outlives the setting that made it.
    fn resume(&self, policy: HealthPolicy) -> Result<Option<String>, Problem> {
        let state = fs::read_to_string(Path::new(STATE)).unwrap_or_default();
        if state == SETTLED {
            return Ok(None);
        }
        let clean_runs = state.parse::<u32>().unwrap_or(0).saturating_add(1);
        let _ = fs::write(STATE, clean_runs.to_string());
        // slurmd runs the check when it starts, and a controller that is away should not delay that.
        if clean_runs < policy.resume_after {
            return Ok(None);
        }
        let statuses = self.slurm.nodes_named(self.name)?;
        let is_ours = matches!(self.standing(&statuses)?, Standing::DrainedByUs(_));
        if is_ours {
            self.slurm.resume(&[self.name])?;
        }
        // Our drain may stand under a reboot that is called off later.
        if is_ours || health::drained(&statuses) == 0 {
            let _ = fs::write(STATE, SETTLED);
        }
        Ok(is_ours.then(|| format!("resumed after {clean_runs} clean runs")))
    }
}
