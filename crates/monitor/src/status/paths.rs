//! Which jobs cross which links: each of a job's nodes is taken to talk to each other one.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    sync::Arc,
};

use fabric::{End, tables::Tables};

use super::Layout;
use crate::feed::{Job, Slurm};

/// The forwarding tables, with the layout in which they were read.
pub(crate) struct Routes {
    layout: Arc<Layout>,
    tables: Tables,
    /// By place in `layout.seen`, and port.
    hops: Vec<Vec<Option<Hop>>>,
}

#[derive(Clone, Copy)]
struct Hop {
    link: u32,
    /// The place of the switch at the other end.
    switch: Option<u32>,
}

#[derive(Clone)]
struct Trace {
    links: Arc<[u32]>,
    /// Whether each path could be followed to its end.
    is_whole: bool,
}

impl Routes {
    pub fn new(layout: Arc<Layout>, tables: Tables) -> Self {
        let seen = &layout.seen;
        let hop = |end| {
            let far = seen.peer(end)?.guid;
            let switch = seen.place(far).filter(|_| seen.is_switch(far)).map(|place| place as u32);
            Some(Hop { link: layout.link_at(end)? as u32, switch })
        };
        let of_node = |node: &fabric::Node| {
            (0..=node.port_count()).take_while(|_| node.is_switch()).map(|port| hop(node.end(port))).collect()
        };
        Self { hops: seen.nodes().iter().map(of_node).collect(), layout, tables }
    }

    /// Routes to one LID merge, so each switch is visited at most once for it, however many nodes send.
    /// `None` if there are several nodes, and no two of them have an adapter that is known to be theirs.
    fn trace(&self, nodes: &[String]) -> Option<Trace> {
        let (layout, seen) = (&self.layout, &self.layout.seen);
        let hosts = nodes.iter().map(|node| layout.ports_of_host(node)).filter(|ports| !ports.is_empty());
        let hosts: Vec<_> = hosts.collect();
        if hosts.len() < 2 {
            return (nodes.len() < 2).then(|| Trace { links: Arc::default(), is_whole: true });
        }
        let ports =
            || hosts.iter().enumerate().flat_map(|(host, ports)| ports.iter().map(move |&end| (host, end)));
        let (mut crossed, mut is_whole) = (vec![false; layout.links.len()], true);
        // Each switch at which packets enter, with the one host that sends there unless several do.
        let mut entries = BTreeMap::new();
        for (host, end) in ports() {
            if let Some(link) = layout.link_at(end) {
                crossed[link] = true;
                is_whole &= !layout.hides(link);
            }
            if let Some(switch) = seen.peer(end).and_then(|far| seen.place(far.guid)) {
                entries
                    .entry(switch)
                    .and_modify(|only: &mut Option<_>| *only = only.filter(|&other| other == host))
                    .or_insert(Some(host));
            }
        }
        let entries: Vec<_> = entries.into_iter().collect();
        let mut last_lid = vec![0; self.hops.len()];
        for (host, end) in ports() {
            for lid in seen.port(end).into_iter().flat_map(|port| port.lids()) {
                for &(entry, _) in entries.iter().filter(|(_, only)| *only != Some(host)) {
                    let mut at = Some(entry);
                    while let Some(switch) = at.filter(|&switch| last_lid[switch] != lid) {
                        last_lid[switch] = lid;
                        let hop = self.hop(switch, lid);
                        is_whole &= hop.is_some();
                        hop.into_iter().for_each(|hop| crossed[hop.link as usize] = true);
                        at = hop.and_then(|hop| hop.switch).map(|place| place as usize);
                    }
                }
            }
        }
        let links = (0..).zip(crossed).filter_map(|(link, is_crossed)| is_crossed.then_some(link));
        Some(Trace { links: links.collect(), is_whole })
    }

    /// The cables of adapters that bear the name of none of Slurm's nodes. Any of them may be a node's all the same.
    fn stray_links(&self, slurm: &Slurm) -> Vec<usize> {
        let layout = &self.layout;
        let claimed: HashSet<End> =
            slurm.nodes.iter().flat_map(|node| layout.ports_of_host(&node.name)).copied().collect();
        let is_stray = |end: &End| !layout.known.is_switch(end.guid) && !claimed.contains(end);
        (0..layout.links.len()).filter(|&link| layout.links[link].ends.iter().any(is_stray)).collect()
    }

    fn hop(&self, switch: usize, lid: u16) -> Option<Hop> {
        *self.hops[switch].get(usize::from(self.tables.port(switch, lid)?))?
    }
}

pub struct Paths {
    routes: Arc<Routes>,
    slurm: Arc<Slurm>,
    /// By the id of each running job whose paths are known: its position in `slurm.jobs`, and its links.
    links: HashMap<String, (usize, Trace)>,
    /// By link: positions in `slurm.jobs`.
    jobs: Vec<Vec<u32>>,
    are_whole: bool,
    /// The ids of the jobs on several nodes, one of which has no known adapter in any subnet.
    unplaced: HashSet<String>,
    /// The adapters' cables that such a job may cross, though it is not traced there.
    doubted: HashSet<usize>,
}

impl Paths {
    /// Traces only the jobs that `earlier` has not traced over the same routes. `others` are the other subnets.
    pub(crate) fn new(
        routes: Arc<Routes>,
        slurm: Arc<Slurm>,
        earlier: Option<&Self>,
        others: &[&Layout],
    ) -> Self {
        let earlier = earlier.filter(|earlier| Arc::ptr_eq(&earlier.routes, &routes));
        let (mut links, mut jobs) = (HashMap::new(), vec![Vec::new(); routes.layout.links.len()]);
        for (at, job) in slurm.jobs.iter().enumerate().filter(|(_, job)| job.is_running()) {
            let traced = earlier.and_then(|earlier| {
                let (was_at, links) = earlier.links.get(&job.id)?;
                (earlier.slurm.jobs[*was_at].nodes == job.nodes).then(|| links.clone())
            });
            let Some(own) = traced.or_else(|| routes.trace(&job.nodes)) else { continue };
            own.links.iter().for_each(|&link| jobs[link as usize].push(at as u32));
            links.insert(job.id.clone(), (at, own));
        }
        let (unplaced, doubted) = doubts(&routes, &slurm, others);
        let are_whole = doubted.is_empty() && links.values().all(|(_, trace)| trace.is_whole);
        Self { routes, slurm, links, jobs, are_whole, unplaced, doubted }
    }

    /// Whether no job's paths lead to an unreachable device, or to an adapter that is not known to be its own.
    pub fn are_whole(&self) -> bool {
        self.are_whole
    }

    /// Whether the cable at this port was known when the tables were read, and no job may end there untraced.
    pub fn covers(&self, end: End) -> bool {
        self.routes.layout.link_at(end).is_some_and(|link| !self.doubted.contains(&link))
    }

    /// Those that cross the cable at this port.
    pub fn jobs_at(&self, end: End) -> impl ExactSizeIterator<Item = &Job> {
        let positions = self.routes.layout.link_at(end).map_or(&[][..], |link| &self.jobs[link]);
        positions.iter().map(|&at| &self.slurm.jobs[at as usize])
    }

    /// One end of each cable that a running job crosses, and whether those are all.
    pub fn links_of(&self, job: &str) -> Option<(impl Iterator<Item = End> + use<'_>, bool)> {
        let (_, Trace { links, is_whole }) = self.links.get(job)?;
        let is_all = *is_whole && !self.unplaced.contains(job);
        Some((links.iter().map(|&link| self.routes.layout.links[link as usize].ends[0]), is_all))
    }
}

/// The `unplaced` and `doubted` of `Paths`.
fn doubts(routes: &Routes, slurm: &Slurm, others: &[&Layout]) -> (HashSet<String>, HashSet<usize>) {
    let (layout, strays) = (&*routes.layout, routes.stray_links(slurm));
    let is_on = |layout: &Layout, node: &str| !layout.ports_of_host(node).is_empty();
    let (mut unplaced, mut doubted) = (HashSet::new(), HashSet::new());
    let mut may_use_strays = false;
    for job in slurm.jobs.iter().filter(|job| job.is_running() && job.nodes.len() > 1) {
        let (here, absent): (Vec<&str>, Vec<&str>) =
            job.nodes.iter().map(String::as_str).partition(|&node| is_on(layout, node));
        let unknown = absent.iter().filter(|&&node| !others.iter().any(|&other| is_on(other, node))).count();
        if unknown > 0 {
            unplaced.insert(job.id.clone());
        }
        // Without an adapter that could be its own, a node is off the fabric. A path takes two that are on it.
        let possible = unknown.min(strays.len());
        if possible == 0 || here.len() + possible < 2 {
            continue;
        }
        may_use_strays = true;
        if let [alone] = here[..] {
            doubted.extend(layout.ports_of_host(alone).iter().filter_map(|&end| layout.link_at(end)));
        }
    }
    if may_use_strays {
        doubted.extend(strays);
    }
    (unplaced, doubted)
}
