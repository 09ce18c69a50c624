//! Gathers what `import` needs to write a first cluster file.

mod installed;

use std::{collections::HashMap, net::Ipv4Addr, path::PathBuf, process::Command};

use connection::{Access, Error, unreadable_self};
use fleet::Target;
use import::{Draft, Machine, SshSettings};
use plan::services::slurm::{SLURMCTLD, SLURMD};
use protocol::{Facts, Problem, wire::Survey};

const PEOPLE: std::ops::Range<u32> = 1000..60_000;

/// Every host must answer: a file with one missing would look complete.
pub fn from_machines(
    name: &str,
    hosts: &[String],
    ssh: &SshSettings,
    access: &Access,
) -> Result<Draft, Error> {
    let is_host = |host: &&String| {
        !host.starts_with('-') && host.chars().all(|c| c.is_ascii_alphanumeric() || "._-@".contains(c))
    };
    if let Some(host) = hosts.iter().find(|host| !is_host(host)) {
        return Err(Error::usage(format!("{host:?} is no host name or IPv4 address")));
    }
    // The machines' own names are not known yet.
    let target = |(index, host): (usize, &String)| {
        Some(Target { name: format!("host{index}").parse().ok()?, host: host.clone(), elsewhere: None })
    };
    let targets: Vec<_> = hosts.iter().enumerate().filter_map(target).collect();
    let mut fleet = access.fleet(ssh.user.clone(), ssh.config.clone().map(PathBuf::from), None)?;
    let mut faults: HashMap<_, _> = fleet.connect(&targets).map_err(unreadable_self)?.into_iter().collect();
    let survey = Survey { units: [SLURMCTLD, SLURMD].map(str::to_owned).into(), ..installed::survey() };
    let answers = fleet.call_each(targets.iter().map(|target| (target.name.clone(), survey.clone())));

    let (mut answered, mut failures) = (Vec::new(), Vec::new());
    for (target, (name, answer)) in targets.iter().zip(answers) {
        match faults.remove(&name).map_or(answer, Err) {
            Ok(facts) => answered.push((target, facts)),
            Err(fault) => failures.push(Problem::from(fault).context(&target.host)),
        }
    }
    if let Some(problem) = Problem::join(failures) {
        return Err(Error::failed(problem));
    }
    let draft = installed::carry_over(&fleet, &answered, ssh).unwrap_or_else(|| {
        let machines: Vec<_> = answered.iter().map(|(target, facts)| machine(&target.host, facts)).collect();
        import::from_machines(name, &machines, ssh)
    });
    draft.map_err(|error| Error::failed(error.to_string()))
}

fn machine(host: &str, facts: &Facts) -> Machine {
    let people = facts
        .users
        .iter()
        .filter(|user| PEOPLE.contains(&user.uid) && Some(&user.name) != facts.login.as_ref());
    Machine {
        ssh_host: host.to_owned(),
        users: people.map(|user| (user.name.clone(), user.uid)).collect(),
        runs_controller: facts.runs(SLURMCTLD),
        runs_worker: facts.runs(SLURMD),
        slurm_prefix: (facts.slurms.first())
            .filter(|slurm| slurm.origin != protocol::SlurmOrigin::Distribution)
            .map(|slurm| slurm.prefix.clone()),
        hostname: facts.hostname.clone(),
        addresses: facts.addresses.clone(),
        hardware: facts.hardware,
        shared_mounts: facts
            .mounts
            .iter()
            .filter(|mount| mount.is_remote())
            .map(|mount| mount.path.clone())
            .collect(),
    }
}

/// Finds addresses in the text of a hosts file or, without one, as this machine does.
pub fn resolver(hosts_file: Option<&str>) -> impl Fn(&str) -> Option<Ipv4Addr> + use<> {
    let listed = hosts_file.map(parse_hosts);
    let ask = by_getent(|argv| {
        let output = Command::new(argv[0]).args(&argv[1..]).output().ok()?;
        Some(String::from_utf8_lossy(&output.stdout).into_owned())
    });
    move |name| match &listed {
        Some(listed) => listed.get(&name.to_ascii_lowercase()).copied(),
        None => ask(name),
    }
}

/// `run` returns what a command prints, on the machine whose view counts.
fn by_getent(run: impl Fn(&[&str]) -> Option<String>) -> impl Fn(&str) -> Option<Ipv4Addr> {
    // A dead name server would cost its time limit once for each node.
    let gave_up = std::cell::Cell::new(false);
    move |name| {
        if gave_up.get() {
            return None;
        }
        let began = std::time::Instant::now();
        let text = run(&["getent", "ahostsv4", "--", name]).unwrap_or_default();
        gave_up.set(text.is_empty() && began.elapsed().as_secs() >= 2);
        text.split_whitespace()
            .filter_map(|word| word.parse::<Ipv4Addr>().ok())
            .find(|address| !address.is_loopback())
    }
}

/// The first line for a name wins, as in the resolver. A full name also stands for its short one.
fn parse_hosts(text: &str) -> HashMap<String, Ipv4Addr> {
    let mut listed = HashMap::new();
    for line in text.split(['\n', '\r']) {
        let mut words = line.split('#').next().unwrap_or_default().split_whitespace();
        let Some(address) = words
            .next()
            .and_then(|word| word.parse::<Ipv4Addr>().ok())
            .filter(|address| !address.is_loopback())
        else {
            continue;
        };
        for name in words.flat_map(|name| [name, name.split('.').next().unwrap_or(name)]) {
            listed.entry(name.to_ascii_lowercase()).or_insert(address);
        }
    }
    listed
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hosts_file_gives_the_first_real_address() {
        let find =
            resolver(Some("127.0.1.1 aura\r\n10.0.0.1\tAura.example.org # rympha\r\n10.0.0.9 aura\r\n"));
        assert_eq!((find("aura"), find("rympha")), (Some(Ipv4Addr::new(10, 0, 0, 1)), None));
    }
}
