//! Has Slurm hold the nodes, so that no job meets a measurement.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    thread,
    time::{Duration, Instant},
};

use connection::{Error, SlurmErrorKind, SlurmResult, proof_job};
use nodeset::NodeName;
use protocol::{Problem, Subject, bench::Hold, wire::Exec};
use slurm::nodes::NodeStatus;

use super::site::Site;

pub struct Job {
    pub id: String,
    /// `None` is root.
    pub user: Option<String>,
    /// What `salloc` gives its command, from which `srun` and `mpirun` know the job.
    pub env: Vec<(String, String)>,
}

/// Slurm's view of the idle nodes, and where each may be asked for.
pub struct Offer {
    pub statuses: HashMap<String, NodeStatus>,
    /// The open ones, with their longest time in minutes.
    partitions: BTreeMap<String, Option<u32>>,
}

impl Offer {
    fn partition_of(&self, node: &NodeName) -> impl Iterator<Item = &String> {
        let listed = self.statuses.get(node.as_str()).into_iter().flat_map(|status| &status.partitions);
        listed.filter(|name| self.partitions.contains_key(*name))
    }

    /// The partition that has most of `nodes`, and those.
    fn largest_group(&self, nodes: &[NodeName]) -> Option<(String, Vec<NodeName>)> {
        let mut groups: BTreeMap<&String, Vec<NodeName>> = BTreeMap::new();
        for node in nodes {
            self.partition_of(node).for_each(|name| groups.entry(name).or_default().push(node.clone()));
        }
        groups
            .into_iter()
            .rev()
            .max_by_key(|(_, nodes)| nodes.len())
            .map(|(name, nodes)| (name.clone(), nodes))
    }
}

fn has_work(status: &NodeStatus) -> bool {
    status.cpus_allocated > 0 || status.flags.iter().any(|flag| flag == "completing")
}

impl Site<'_> {
    /// Waits for busy nodes, and leaves out all that would not take a job now. `None` where no Slurm answers.
    ///
    /// With `named_may_be_outside`, a node that `-w` names stays if no job can reach it: a head node, or a drained one.
    pub fn find_idle(&mut self, named_may_be_outside: bool) -> Result<Option<Offer>, Error> {
        let Some(statuses) = self.statuses_after_waiting()? else {
            if let Some(partition) = &self.request.partition {
                return Err(Error::failed(format!(
                    "Slurm does not answer, so there is no partition {partition}"
                )));
            }
            self.connection.progress("Slurm does not answer, so the nodes are used over SSH");
            self.leave_out_those_with_jobs();
            return Ok(None);
        };
        let mut offer = Offer { statuses, partitions: self.open_partitions()? };
        let may_be_outside = named_may_be_outside && !self.request.selection.is_all();
        let is_outside = |status: &NodeStatus| may_be_outside && status.drain && !has_work(status);
        self.leave_out(|node| {
            let reason = match offer.statuses.get(node.name.as_str()) {
                None if may_be_outside => return None,
                None => "unknown to Slurm",
                Some(status) if is_outside(status) => return None,
                Some(status) if has_work(status) => "busy",
                Some(status) if status.drain => "drained",
                Some(status) if !status.is_idle() => {
                    return Some(format!(
                        "Slurm has it as {}",
                        status.flags.first().unwrap_or(&status.state)
                    ));
                }
                Some(_) if offer.partition_of(&node.name).next().is_some() => return None,
                Some(_) => "not in an open partition that may be used",
            };
            Some(reason.to_owned())
        });
        offer.statuses.retain(|_, status| status.is_idle());
        Ok(Some(offer))
    }

    fn statuses_after_waiting(&self) -> Result<Option<HashMap<String, NodeStatus>>, Error> {
        let (began, mut has_told) = (Instant::now(), false);
        loop {
            let all = match self.slurm().nodes() {
                Err(error) if error.kind == SlurmErrorKind::Failed => {
                    // Otherwise a slip in it would look like a cluster without Slurm.
                    let setup = self.run(&self.connection.controller, self.command(["true"], 60))?.output;
                    let failed = || Error::failed(format!("--setup fails: {}", setup.complaint()));
                    return setup.succeeded().then_some(None).ok_or_else(failed);
                }
                answer => answer?,
            };
            let statuses: HashMap<_, _> =
                all.into_iter().map(|status| (status.name.clone(), status)).collect();
            let mut busy = self.names();
            busy.retain(|node| statuses.get(node.as_str()).is_some_and(has_work));
            if busy.is_empty() || began.elapsed() >= self.request.wait {
                return Ok(Some(statuses));
            }
            if !std::mem::replace(&mut has_told, true) {
                let seconds = self.request.wait.as_secs();
                self.connection
                    .progress(&format!("waiting up to {seconds} s for jobs on {}", nodeset::fold(busy)));
            }
            thread::sleep((began.elapsed() / 4).clamp(Duration::from_millis(300), Duration::from_secs(5)));
        }
    }

    fn open_partitions(&self) -> Result<BTreeMap<String, Option<u32>>, Error> {
        let mut open = self.slurm().open_partitions().answered()?.unwrap_or_default();
        if let Some(asked) = &self.request.partition {
            if !open.contains_key(asked) {
                let next = format!("choose among {}", open.keys().cloned().collect::<Vec<_>>().join(", "));
                return Err(Error::Usage(Problem::new(format!("Slurm has no open partition {asked}"), next)));
            }
            open.retain(|name, _| name == asked);
        }
        Ok(open)
    }

    /// One MPI job cannot span partitions.
    pub fn keep_one_partition(&mut self, offer: &Offer) {
        let Some((partition, nodes)) = offer.largest_group(&self.names()) else { return };
        let nodes: HashSet<_> = nodes.into_iter().collect();
        self.leave_out(|node| {
            (!nodes.contains(&node.name)).then(|| format!("not in the partition {partition}"))
        });
    }

    /// Takes the nodes whole, in one job for each partition, as the first of `users` whom Slurm lets in.
    pub fn allocate(&mut self, offer: &Offer, users: &[Option<String>], minutes: u32) -> Result<(), Error> {
        let mut rest = self.names();
        while let Some((partition, nodes)) = offer.largest_group(&rest) {
            let minutes = offer.partitions[&partition].map_or(minutes, |longest| minutes.min(longest));
            let mut answer = Err(String::new());
            for user in users {
                if answer.is_err() {
                    answer = self.hold(&partition, &nodes, user, minutes)?;
                }
            }
            let nodes: HashSet<_> = nodes.into_iter().collect();
            rest.retain(|node| !nodes.contains(node));
            match answer {
                Ok(job) => self.jobs.push(job),
                Err(why) => self.leave_out(|node| {
                    nodes.contains(&node.name).then(|| format!("Slurm gave no job: {why}"))
                }),
            }
        }
        Ok(())
    }

    fn hold(
        &self,
        partition: &str,
        nodes: &[NodeName],
        user: &Option<String>,
        minutes: u32,
    ) -> Result<Result<Job, String>, Error> {
        // `cat` reads from the agent, so the job ends with it, however that ends.
        let holder = format!("env | grep ^SLURM_; echo {}; exec cat", Hold::READY);
        let options = [
            format!("--partition={partition}"),
            format!("--nodelist={}", nodeset::fold(nodes)),
            format!("--nodes={}", nodes.len()),
            format!("--time={minutes}"),
        ];
        let argv = ["salloc", "--exclusive", "--immediate=10", "--job-name=beowright-bench", "--chdir=/"];
        let argv = argv.into_iter().chain(options.iter().map(String::as_str)).chain(["sh", "-c", &holder]);
        let exec = Exec { user: user.clone(), ..self.command(argv, 120) };
        let output = match self.connection.fleet.call(&self.connection.controller, Hold(exec)) {
            Ok(output) => output,
            Err(fleet::Fault::Agent(why)) => {
                return Ok(Err(why.headline().to_owned()));
            }
            Err(fault) => return Err(Error::on(&self.connection.controller, Subject::Connection, fault)),
        };
        let pairs = output.stdout.lines().filter_map(|line| line.split_once('='));
        let env: Vec<_> = pairs.map(|(name, value)| (name.to_owned(), value.to_owned())).collect();
        Ok(match env.iter().find(|(name, _)| name == "SLURM_JOB_ID").filter(|_| output.succeeded()) {
            Some((_, id)) => Ok(Job { id: id.clone(), user: user.clone(), env }),
            None => Err(output.complaint()),
        })
    }

    /// For the jobs of our own programs: the user who was named, or else our own and then root.
    pub fn users(&self) -> Vec<Option<String>> {
        if let Some(named) = &self.request.user {
            return vec![Some(named.clone())];
        }
        let nodes = self.nodes.iter().map(|node| &node.name).chain([&self.connection.controller]);
        vec![Some(proof_job::choose_user(&self.connection.fleet, nodes).to_owned()), None]
    }

    /// Without Slurm, `mpirun` goes from node to node over SSH, which only the file's users may.
    pub fn user_without_job(&self) -> Option<String> {
        self.request.user.clone().or_else(|| Some(self.request.cluster.users.first()?.name.clone()))
    }
}
