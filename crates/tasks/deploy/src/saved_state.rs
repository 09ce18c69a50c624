//! Refuses a start of slurmctld that would cost jobs: it kills each job that its saved state does not hold.

use std::collections::{BTreeMap, BTreeSet};

use connection::{Connection, Error};
use nodeset::NodeName;
use plan::{Refusal, services::slurm::SLURMCTLD};
use protocol::{
    evidence::IsRunning,
    wire::{Exec, JobStep, ListJobSteps},
};
use slurm::queue::Job;

use crate::{Consent, guard::listed};

/// A saved queue has a header of about 40 bytes, and any job takes several hundred.
pub const EMPTY_QUEUE_BYTES: u64 = 128;
/// slurmctld saves within seconds of a step's start. A long prolog may come between the two.
const SAVE_LAG_SECONDS: u64 = 600;

/// slurmctld writes each file anew beside the old one, and its queue may have grown since the last time.
const TRY_TO_SAVE: &str = r#"cd "$1" || exit
kib=$(du -ck -- *_state 2>/dev/null | tail -n 1 | cut -f 1)
trap 'rm -f .beowright-probe.$$' EXIT
dd if=/dev/zero of=.beowright-probe.$$ bs=64k count=$((kib / 32 + 2)) conv=fsync status=none"#;

/// Prints the time, the size of the saved queue and its first bytes. slurmctld too falls back on the older file.
const READ_HEADER: &str = r#"for file in "$1"/job_state "$1"/job_state.old; do
    [ -s "$file" ] && date +%s && stat -c %s "$file" && exec od -An -v -tu1 -N35 "$file"
done"#;

/// What the header of `job_state` tells.
#[derive(Debug, PartialEq)]
struct SavedQueue {
    age_seconds: u64,
    is_empty: bool,
    last_job: u32,
    release: slurm::Version,
}

impl SavedQueue {
    fn parse(printed: &str) -> Option<Self> {
        let numbers: Vec<u64> =
            printed.split_whitespace().map(|word| word.parse().ok()).collect::<Option<_>>()?;
        let ([now, size], bytes) = numbers.split_first_chunk()?;
        let bytes: Vec<_> = bytes.iter().map(|&byte| byte as u8).collect();
        let header = slurm::StateHeader::parse(&bytes)?;
        Some(Self {
            age_seconds: now.saturating_sub(header.saved),
            is_empty: *size < EMPTY_QUEUE_BYTES,
            last_job: header.next_job_id,
            release: header.release,
        })
    }

    fn holds(&self, step: &JobStep) -> bool {
        let is_later = step.job.parse().is_ok_and(|id: u32| id > self.last_job)
            || step.seconds + SAVE_LAG_SECONDS < self.age_seconds;
        !self.is_empty && !is_later
    }
}

/// A start or restart of the primary slurmctld that a run is about to make.
#[derive(Clone)]
pub struct ControllerStart {
    /// The state folder before the run, and after it.
    pub from: String,
    pub to: String,
    /// The run copies the state from the one to the other.
    pub moves_state: bool,
    /// Whom slurmctld runs as.
    pub user: String,
    pub standby: Option<NodeName>,
    /// The compute nodes that may run jobs of this cluster.
    pub workers: Vec<NodeName>,
    pub consent: Consent,
}

impl ControllerStart {
    pub fn refusal(&self, connection: &Connection) -> Result<Option<Refusal>, Error> {
        let is_held =
            [&connection.controller].into_iter().chain(&self.standby).any(|node| runs(connection, node));
        if !is_held && let Some(refusal) = self.forgotten_jobs(connection)? {
            return Ok(Some(refusal));
        }
        let folder = if runs(connection, &connection.controller) { &self.from } else { &self.to };
        Ok(self.cannot_save(connection, folder))
    }

    fn in_folder(&self, script: &str, folder: &str) -> Exec {
        Exec { user: Some(self.user.clone()), ..Exec::new(["sh", "-c", script, "sh", folder], 30) }
    }

    fn cannot_save(&self, connection: &Connection, folder: &str) -> Option<Refusal> {
        let why = match connection.fleet.call(&connection.controller, self.in_folder(TRY_TO_SAVE, folder)) {
            Ok(output) if output.succeeded() => return None,
            Ok(output) => output.complaint(),
            Err(fault) => fault.to_string(),
        };
        let why = why.rsplit(": ").next().unwrap_or_default();
        Some(Refusal::new(
            format!(
                "slurmctld cannot save its queue in {folder} on {} ({why}), so starting it anew would lose jobs",
                connection.controller
            ),
            format!(
                "make room there, or let the user {} write there; leave slurmctld running meanwhile",
                self.user
            ),
        ))
    }

    /// As root where the account is yet to be made.
    fn saved_queue(&self, connection: &Connection, folder: &str) -> Option<SavedQueue> {
        let (head, read) = (&connection.controller, self.in_folder(READ_HEADER, folder));
        let output = connection.fleet.call(head, read.clone());
        SavedQueue::parse(
            &output.or_else(|_| connection.fleet.call(head, Exec { user: None, ..read })).ok()?.stdout,
        )
    }

    /// While no slurmctld runs, only the nodes know what is running.
    pub fn forgotten_jobs(&self, connection: &Connection) -> Result<Option<Refusal>, Error> {
        if self.workers.is_empty() || self.consent.abandon_jobs {
            return Ok(None);
        }
        let mut folders = [&self.to].into_iter().chain(self.moves_state.then_some(&self.from));
        let saved = folders.find_map(|folder| self.saved_queue(connection, folder));
        let asked = self.workers.iter().filter(|node| connection.fleet.is_connected(node));
        let answers = connection.fleet.call_each(asked.map(|node| (node.clone(), ListJobSteps)));
        let mut silent: BTreeSet<_> = self.workers.iter().cloned().collect();
        let mut jobs = BTreeMap::<_, BTreeSet<_>>::new();
        for (node, steps) in answers.into_iter().filter_map(|(node, steps)| Some((node, steps.ok()?))) {
            silent.remove(&node);
            for step in
                steps.into_iter().filter(|step| !saved.as_ref().is_some_and(|saved| saved.holds(step)))
            {
                jobs.entry((step.job.len(), step.job, step.user)).or_default().insert(node.clone());
            }
        }
        let (head, folder) = (&connection.controller, &self.to);
        let state = match saved {
            Some(_) => {
                format!("the queue that is saved in {folder} on {head} is older than some running jobs")
            }
            None => format!("{head} has no saved queue in {folder}"),
        };
        let copy = "bring the queue back with `beowright restore`";
        if !jobs.is_empty() {
            let named = jobs
                .iter()
                .map(|((_, id, user), nodes)| format!("job {id} ({user}, on {})", nodeset::fold(nodes)));
            return Ok(Some(Refusal::new(
                format!("{state}, so starting slurmctld would kill {}", listed(named)),
                format!(
                    "wait until those jobs have ended, and apply again; or {copy}; or pass --abandon-jobs to kill them"
                ),
            )));
        }
        Ok((saved.is_none() && !silent.is_empty() && !self.consent.assume_no_jobs).then(|| {
            Refusal::new(
                format!(
                    "{state}, and {} cannot be asked whether starting slurmctld would kill jobs",
                    nodeset::fold(&silent)
                ),
                format!("bring those nodes within reach; or {copy}; or pass --assume-no-jobs"),
            )
        }))
    }
}

/// Of the slurmctld that last saved its queue in this folder. On a share, only its owner may be able to read it.
pub fn release(connection: &Connection, folder: &str) -> Option<slurm::Version> {
    [Some("slurm".to_owned()), None].into_iter().find_map(|user| {
        let read = Exec { user, ..Exec::new(["sh", "-c", READ_HEADER, "sh", folder], 30) };
        Some(SavedQueue::parse(&connection.ask_controller(read).ok()?.stdout)?.release)
    })
}

/// What the nodes run, for when neither slurmctld nor its saved state knows of a job.
pub fn jobs_on_nodes(connection: &Connection) -> Vec<Job> {
    let answers = connection.fleet.call_each(connection.nodes().into_iter().map(|node| (node, ListJobSteps)));
    let mut jobs = BTreeMap::new();
    for (node, steps) in answers {
        for JobStep { job: id, user, .. } in steps.unwrap_or_default() {
            let job = Job { id: id.clone(), user, state: "RUNNING".to_owned(), ..Job::default() };
            jobs.entry(id).or_insert(job).nodes.push(node.to_string());
        }
    }
    jobs.into_values().collect()
}

pub fn runs(connection: &Connection, node: &NodeName) -> bool {
    connection.fleet.call(node, IsRunning { unit: SLURMCTLD.to_owned() }).unwrap_or(false)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const HEADER: &str =
        "0 0 0 17 80 82 79 84 79 67 79 76 95 86 69 82\n83 73 79 78 0 42 0 0 0 0 0 0 0 3 232 0 0 1 2";

    #[test]
    fn a_saved_queue_holds_only_what_started_before_it() {
        let saved = SavedQueue::parse(&format!("4600\n9000\n{HEADER}")).unwrap();
        assert_eq!(
            saved,
            SavedQueue {
                age_seconds: 3600,
                is_empty: false,
                last_job: 258,
                release: slurm::Version::new(24, 11)
            }
        );
        let step = |job: &str, seconds| JobStep { job: job.into(), user: "alice".into(), seconds };
        assert!(saved.holds(&step("258", 3600)));
        assert!(!saved.holds(&step("259", 3600)) && !saved.holds(&step("7", 60)));
        assert!(!SavedQueue::parse(&format!("4600\n43\n{HEADER}")).unwrap().holds(&step("7", 9999)));
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: proptest::test_runner::RngSeed::Fixed(6817),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn a_header_that_is_cut_short_is_no_queue(kept in 0..35usize) {
            let cut: Vec<_> = HEADER.split_whitespace().take(kept).collect();
            prop_assert_eq!(SavedQueue::parse(&format!("1 2 {}", cut.join(" "))), None);
        }
    }
}
