//! A small Slurm: a queue, drained nodes and a saved state. A job dies where Slurm 22.05 would lose it.
//!
//! These rules are written apart from `slurm::impact` on purpose, since the guard is tested against them.

use std::{collections::BTreeMap, time::Duration};

use plan::{
    derived::munge::MUNGE,
    services::slurm::{SLURMCTLD, SLURMD},
};
use protocol::Bytes;
use slurm::Conf;

use super::{Fleet, HEAD, NAMES};

const JOB_STATE: &str = "/var/lib/slurm/slurmctld/job_state";
const JOB_TIME: Duration = Duration::from_secs(5 * 60);

#[derive(Clone, Default)]
pub struct Slurm {
    /// Also those that go on running while slurmctld is down.
    pub jobs: Vec<Job>,
    pub last_job: u32,
    /// Reasons by node.
    pub drained: BTreeMap<String, String>,
    /// What slurmctld runs with.
    pub conf: Option<Conf>,
    pub saved: Option<Saved>,
    pub losses: Vec<Loss>,
}

#[derive(Clone)]
pub struct Saved {
    pub time: Duration,
    pub last_job: u32,
    pub bytes: usize,
}

#[derive(Debug, Clone)]
pub struct Job {
    pub id: u32,
    pub user: String,
    pub partition: String,
    pub nodes: Vec<usize>,
    /// `None` while it waits for those nodes.
    pub start: Option<Start>,
    /// The shares that it works in, by node.
    pub mounts: Vec<(usize, String)>,
}

#[derive(Debug, Clone)]
pub struct Start {
    pub time: Duration,
    key: Option<Bytes>,
    slurmd_port: Option<String>,
}

#[derive(Debug, Clone)]
pub struct Loss {
    pub job: Job,
    pub cause: Cause,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Cause {
    Cancelled,
    /// slurmctld's saved state does not have it.
    Forgotten,
    NodeRemoved,
    NodeWentDown,
    OtherKey,
    OtherPort,
    PartitionRemoved,
    SlurmdStopped,
    Unexported,
    Unmounted,
}

impl Job {
    pub fn runs_on(&self, node: usize) -> bool {
        self.start.is_some() && self.nodes.contains(&node)
    }
}

fn parse(conf: &[u8]) -> Conf {
    Conf::parse("slurm.conf", &String::from_utf8_lossy(conf), &mut |_| Ok(String::new())).unwrap()
}

fn lists(conf: &Conf, node: &str) -> bool {
    conf.nodes().iter().any(|listed| listed.name == node)
}

pub fn is_listed(conf: &[u8], node: &str) -> bool {
    lists(&parse(conf), node)
}

/// Slurm's parser accepts `JobSubmitPlugins=no_such`, and slurmctld then dies for want of the plugin.
pub fn starts(daemon: &str, node: &str, conf: &Bytes) -> bool {
    let conf = parse(conf);
    if daemon == SLURMD {
        lists(&conf, node)
    } else {
        conf.get("JobSubmitPlugins").is_none_or(|list| list == "lua")
    }
}

impl Fleet {
    pub fn kill_jobs(&mut self, cause: Cause, dies: impl Fn(&Job) -> bool) {
        let Slurm { jobs, losses, .. } = &mut self.slurm;
        losses.extend(jobs.extract_if(.., |job| dies(job)).map(|job| Loss { job, cause }));
    }

    /// Whether Slurm's commands get an answer.
    pub fn slurm_answers(&self) -> bool {
        self.slurm.conf.is_some() && self.nodes[HEAD].runs(MUNGE)
    }

    pub fn has_registered(&self, at: usize) -> bool {
        let (node, head) = (&self.nodes[at], &self.nodes[HEAD]);
        let port = |conf: &Bytes| {
            conf.text().lines().find(|line| line.starts_with("SlurmdPort=")).map(str::to_owned)
        };
        self.slurm.conf.as_ref().is_some_and(|conf| lists(conf, node.name()))
            && node.loaded_by(SLURMD).map(port) == head.loaded_by(SLURMCTLD).map(port)
            && node.runs(MUNGE)
            && node.loaded_by(MUNGE) == head.loaded_by(MUNGE)
    }

    /// Nothing happens where `sbatch` would refuse.
    pub fn submit(&mut self, user: &str, partition: &str, nodes: &[usize]) {
        let Some(conf) = self.slurm.conf.as_ref().filter(|_| self.slurm_answers()) else { return };
        if self.nodes[HEAD].can_log_in(user)
            && conf.partitions().iter().any(|known| known.name == partition)
            && nodes.iter().all(|&node| lists(conf, NAMES[node]))
        {
            self.slurm.last_job += 1;
            let (id, user, partition) = (self.slurm.last_job, user.into(), partition.into());
            self.slurm.jobs.push(Job {
                id,
                user,
                partition,
                nodes: nodes.into(),
                start: None,
                mounts: Vec::new(),
            });
            self.schedule();
        }
    }

    /// Ends the jobs whose time is up, starts those that can start, and saves the queue.
    pub fn schedule(&mut self) {
        let now = self.clock;
        self.slurm.jobs.retain(|job| job.start.as_ref().is_none_or(|start| now < start.time + JOB_TIME));
        let mut jobs = std::mem::take(&mut self.slurm.jobs);
        let is_open =
            |&node: &usize| self.has_registered(node) && !self.slurm.drained.contains_key(NAMES[node]);
        for job in jobs.iter_mut().filter(|job| job.start.is_none() && job.nodes.iter().all(is_open)) {
            let slurmd_port =
                self.slurm.conf.as_ref().and_then(|conf| conf.get("SlurmdPort")).map(str::to_owned);
            job.start =
                Some(Start { time: now, key: self.nodes[HEAD].loaded_by(MUNGE).cloned(), slurmd_port });
            let mounts = |&node: &usize| self.nodes[node].mounts().into_iter().map(move |path| (node, path));
            job.mounts = job.nodes.iter().flat_map(mounts).collect();
        }
        self.slurm.jobs = jobs;
        self.save_state();
    }

    pub fn save_state(&mut self) {
        if self.slurm.conf.is_some() && !self.nodes[HEAD].is_full {
            let bytes = 43 + 500 * self.slurm.jobs.len();
            self.nodes[HEAD].write(JOB_STATE, vec![0; bytes], "slurm", 0o600);
            self.slurm.saved = Some(Saved { time: self.clock, last_job: self.slurm.last_job, bytes });
        }
    }

    pub fn lose_state(&mut self) {
        self.nodes[HEAD].files.remove(JOB_STATE);
        self.slurm.saved = None;
        self.slurm.drained.clear();
        self.forget_waiting_jobs();
    }

    /// At once, without saving.
    pub fn stop_controller(&mut self) {
        self.slurm.conf = None;
        self.nodes[HEAD].loaded.remove(SLURMCTLD);
        self.nodes[HEAD].units.entry(SLURMCTLD.to_owned()).or_default().running = false;
        self.forget_waiting_jobs();
    }

    fn last_saved_job(&self) -> u32 {
        self.slurm.saved.as_ref().map_or(0, |saved| saved.last_job)
    }

    fn forget_waiting_jobs(&mut self) {
        let last_saved = self.last_saved_job();
        self.kill_jobs(Cause::Forgotten, |job| job.id > last_saved && job.start.is_none());
    }

    pub fn controller_has_started(&mut self) {
        let (conf, last_saved) = (parse(&self.nodes[HEAD].loaded[SLURMCTLD][0]), self.last_saved_job());
        self.kill_jobs(Cause::Forgotten, |job| job.id > last_saved);
        self.kill_jobs(Cause::NodeRemoved, |job| job.nodes.iter().any(|&node| !lists(&conf, NAMES[node])));
        self.kill_jobs(Cause::PartitionRemoved, |job| {
            conf.partitions().iter().all(|kept| kept.name != job.partition)
        });
        self.kill_jobs_that_are_cut_off(HEAD, SLURMCTLD);
        self.slurm.drained.retain(|node, _| lists(&conf, node));
        self.slurm.conf = Some(conf);
    }

    /// A daemon has started with a key or a port that running jobs do not have.
    pub fn kill_jobs_that_are_cut_off(&mut self, at: usize, daemon: &str) {
        let loaded = self.nodes[at].loaded[daemon][0].clone();
        let port = (daemon != MUNGE).then(|| parse(&loaded).get("SlurmdPort").map(str::to_owned));
        let differs = |start: &Start| match &port {
            Some(port) => start.slurmd_port != *port,
            None => start.key.as_ref() != Some(&loaded),
        };
        let serves_all = at == HEAD && daemon != SLURMD;
        self.kill_jobs(if daemon == MUNGE { Cause::OtherKey } else { Cause::OtherPort }, |job| {
            (serves_all || job.runs_on(at)) && job.start.as_ref().is_some_and(differs)
        });
    }
}
