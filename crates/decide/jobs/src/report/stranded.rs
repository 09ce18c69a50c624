//! GPUs that stood idle while a job waited for them, because their node's cores or memory were taken.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;
use serde::Serialize;

use super::Options;
use crate::{History, Job, Kind, Second, policy::Policy};

/// With more events times nodes than this, the cluster is looked at in even steps and not at each event.
const MOST_LOOKS: i64 = 20_000_000;

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize)]
pub struct Stranded {
    pub gpu_hours: f64,
    /// These two add up to it.
    pub for_cores: f64,
    pub for_memory: f64,
}

/// GPUs, cores and MiB on one node.
type Amounts = [i64; 3];

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Event {
    Waits,
    StopsWaiting,
    Starts,
    Ends,
}

fn on_each(job: &Job, nodes: usize) -> Amounts {
    let memory = if job.held.memory_mib > 0 { job.held.memory_mib } else { job.asked.memory_mib };
    let (cores, nodes) = match job.start {
        Some(_) => (job.held.cpus, nodes as u32),
        None => (job.asked.cpus, job.asked.nodes),
    };
    [job.needed_gpus(), cores, memory].map(|total| i64::from(total.div_ceil(nodes.max(1))))
}

/// Of a job that was cancelled or still waits. One that is held, or waits for another, is not eligible.
fn wait_in_vain(job: &Job, last: i64) -> Option<(i64, i64)> {
    let (from, until) = (job.release(), job.end.map_or(last, Second::get));
    (job.start.is_none() && job.eligible.is_some() && job.needed_gpus() > 0 && from < until)
        .then_some((from, until))
}

impl Stranded {
    pub(super) fn of(history: &History, options: &Options) -> Result<Self, String> {
        let Some(cluster) = options.cluster.filter(|cluster| cluster.has_gpus()) else {
            return Err("Stranded GPUs need the nodes' sizes: name a cluster file or a slurm.conf with -f."
                .to_owned());
        };
        let positions: HashMap<_, _> =
            cluster.nodes.iter().enumerate().map(|(index, node)| (node.name.as_str(), index)).collect();
        let known = |list: &String| {
            nodeset::expand(list)
                .ok()?
                .iter()
                .map(|name| positions.get(name.as_str()).copied())
                .collect::<Option<Vec<_>>>()
        };
        let lists: Vec<Vec<usize>> =
            history.names.all(Kind::NodeList).iter().map(|list| known(list).unwrap_or_default()).collect();
        if lists.iter().all(Vec::is_empty) {
            return Err(format!(
                "Stranded GPUs need the column NodeList, with the nodes of {}.",
                cluster.name
            ));
        }
        let partitions: Vec<_> = history
            .names
            .all(Kind::Partition)
            .iter()
            .map(|name| cluster.partition_named(name).unwrap_or(cluster.default_partition))
            .collect();

        let size = |node: &crate::policy::Node| {
            [
                node.gpu_count(),
                node.cpus,
                node.memory_mib.filter(|_| cluster.counts_memory).unwrap_or(u32::MAX),
            ]
            .map(i64::from)
        };
        let sizes: Vec<BTreeSet<Amounts>> = cluster
            .partitions
            .iter()
            .map(|partition| cluster.nodes_of(partition).map(size).collect())
            .collect();
        let fits_an_idle_node = |job: &Job| {
            let needs = on_each(job, 0);
            sizes[partitions[job.partition.index()]].iter().any(|size| (0..3).all(|at| needs[at] <= size[at]))
        };

        let (first, last) = history.span.unwrap_or_default();
        let mut events = Vec::new();
        for job in history.jobs().filter(|job| !lists[job.node_list.index()].is_empty()) {
            let Some((start, end)) = job.run() else { continue };
            events.extend([(start, Event::Starts, job), (end, Event::Ends, job)]);
            if job.needed_gpus() > 0 && job.release() < start {
                events.extend([(job.release(), Event::Waits, job), (start, Event::StopsWaiting, job)]);
            }
        }
        for job in history.jobs() {
            if let Some((from, until)) = wait_in_vain(job, last).filter(|_| fits_an_idle_node(job)) {
                events.extend([(from, Event::Waits, job), (until, Event::StopsWaiting, job)]);
            }
        }
        events.sort_unstable_by_key(|event| (event.0, event.1));
        let looks = MOST_LOOKS / cluster.nodes.len() as i64;
        let step = if events.len() as i64 > looks { (last - first) / looks + 1 } else { 1 };

        let mut free: Vec<Amounts> = cluster.nodes.iter().map(size).collect();
        let mut waiting = vec![BTreeMap::<Amounts, u32>::new(); cluster.partitions.len()];
        let mut found = Self::default();
        for (position, &(time, event, job)) in events.iter().enumerate() {
            let nodes = &lists[job.node_list.index()];
            let (amounts, needs) =
                (on_each(job, nodes.len()), &mut waiting[partitions[job.partition.index()]]);
            let mut add = |sign: i64| {
                nodes.iter().for_each(|&node| {
                    free[node] = std::array::from_fn(|at| free[node][at] + sign * amounts[at])
                })
            };
            match event {
                Event::Starts => add(-1),
                Event::Ends => add(1),
                Event::Waits => *needs.entry(amounts).or_default() += 1,
                Event::StopsWaiting => match needs.get_mut(&amounts) {
                    Some(count @ 2..) => *count -= 1,
                    _ => _ = needs.remove(&amounts),
                },
            }
            let (from, until) =
                options.period.clip(time, events.get(position + 1).map_or(time, |next| next.0));
            let hours = ((until / step - from / step) * step) as f64 / 3600.0;
            if hours > 0.0 {
                found.add(cluster, &free, &waiting, hours);
            }
        }
        Ok(found)
    }

    /// A node's free GPUs count if some waiting job would fit them, and none of those would fit the node.
    fn add(&mut self, cluster: &Policy, free: &[Amounts], waiting: &[BTreeMap<Amounts, u32>], hours: f64) {
        let mut counted = vec![false; free.len()];
        for (partition, needs) in
            cluster.partitions.iter().zip(waiting).filter(|(_, needs)| !needs.is_empty())
        {
            for &node in &partition.nodes {
                let [gpus, cores, memory] = free[node];
                let mut suited = needs.keys().take_while(|need| need[0] <= gpus).peekable();
                if counted[node] || cores == i64::from(cluster.nodes[node].cpus) || suited.peek().is_none() {
                    continue;
                }
                let mut with_cores = suited.filter(|need| need[1] <= cores).peekable();
                let cause =
                    if with_cores.peek().is_some() { &mut self.for_memory } else { &mut self.for_cores };
                if with_cores.all(|need| need[2] > memory) {
                    *cause += gpus as f64 * hours;
                    self.gpu_hours += gpus as f64 * hours;
                    counted[node] = true;
                }
            }
        }
    }
}
