//! Settles what the cluster file leaves open, from the facts and from what the controller remembers.

mod fitness;
mod hardware;
pub(crate) mod ids;
mod state;

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    fmt,
};

use model::{Account, Bytes, Facts, Failure, Hardware, Sight};
use nodeset::NodeName;
use slurm::{Conf, Version};
use spec::Cluster;

pub use self::state::state_folder_in_use;
use crate::{Member, Release, Roster, services, survey};

/// Why nothing may be changed.
#[derive(Debug, Clone, PartialEq, Eq, serde::Serialize)]
pub struct Refusal {
    pub cause: String,
    pub next: String,
}

impl Refusal {
    pub fn new(cause: impl Into<String>, next: impl Into<String>) -> Self {
        Self { cause: cause.into(), next: next.into() }
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}\n  next: {}", self.cause, self.next)
    }
}

pub struct Observed<'a> {
    pub controller: &'a Facts,
    /// Of every node that answered, the controller too.
    pub facts: &'a HashMap<NodeName, Facts>,
    pub roster: Option<&'a Roster>,
    /// The controller's present `slurm.conf`.
    pub conf: Option<&'a Conf>,
    /// The answer to [`survey::state_look`].
    pub state: &'a Sight,
    /// The key of earlier runs.
    pub munge_key: Option<&'a Bytes>,
    /// Used only if no node has a key.
    pub fresh_munge_key: Bytes,
}

/// A node that can be worked on.
#[derive(Debug, Clone)]
pub struct Machine {
    pub release: &'static Release,
    pub slurm: Version,
    pub can_set_clock: bool,
    pub has_cloud_init: bool,
    pub has_hosts_template: bool,
    /// Beyond [`Site::people`]: the system's, and local twins of a directory's users.
    pub own_accounts: Vec<Account>,
}

#[derive(Debug)]
pub struct Site {
    pub controller: Machine,
    /// By position in the cluster file. `None` for a node that did not answer or is unfit.
    pub machines: Vec<Option<Machine>>,
    /// By position: what `slurm.conf` says of each node.
    pub hardware: Vec<Option<Hardware>>,
    /// Compute nodes that have lost cores or memory since they were first seen.
    pub shrunk: Vec<NodeName>,
    pub roster: Roster,
    /// Those that we create. A directory's users are only checked.
    pub people: Vec<Account>,
    pub munge_key: Bytes,
    pub has_pmix: bool,
    /// Tasks can be bound to the cores that `slurm.conf` lists.
    pub cores_are_real: bool,
    pub unfit: Vec<(NodeName, Failure)>,
    pub refusals: Vec<Refusal>,
    pub warnings: Vec<String>,
}

impl Site {
    /// Fails only where the controller is unfit, since nothing can be planned then.
    pub fn settle(cluster: &Cluster, seen: &Observed) -> Result<Self, Refusal> {
        let head = cluster.controller();
        let controller = fitness::examine(cluster, head, seen.controller, None)
            .map_err(|why| Refusal::new(format!("it {}", why.cause), why.next))?;

        let (mut refusals, mut warnings, mut unfit) = (Vec::new(), Vec::new(), Vec::new());
        let mut fit = Vec::new();
        for node in &cluster.nodes {
            let Some(facts) = seen.facts.get(&node.name) else { continue };
            match fitness::examine(cluster, node, facts, Some(controller.slurm)) {
                Ok(machine) => fit.push((node, facts, machine)),
                Err(why) => unfit.push((node.name.clone(), Failure::new("node", format!("it {why}")))),
            }
        }
        let known: Vec<_> = fit.iter().map(|(node, facts, _)| (&node.name, *facts)).collect();
        refusals.extend(fitness::foreign_slurm(&known));
        // On a node that is ours already, another name in slurm.conf is a hand edit to repair.
        let ours: HashSet<_> =
            seen.roster.iter().flat_map(|roster| &roster.members).map(|member| member.address).collect();
        let newcomers = fit.iter().filter(|(node, ..)| !ours.contains(&node.address));
        let newcomers: Vec<_> = newcomers.map(|(node, facts, _)| (&node.name, *facts)).collect();
        refusals.extend(state::other_controller(cluster, seen.controller, &newcomers));
        let ids = ids::settle(cluster, &known, seen.roster, &mut refusals);
        let (state_dir, spool_dir) =
            state::settle(cluster, seen, &controller, ids.slurm_uid(), &mut refusals, &mut warnings);
        let hardware::Settled { members, hardware, shrunk } =
            hardware::settle(cluster, &known, seen.roster, &mut refusals, &mut warnings);
        warnings.extend(fitness::warnings(cluster, &known, &controller));

        let munge_key = seen
            .munge_key
            .or_else(|| adopted_key(seen.controller, &known))
            .unwrap_or(&seen.fresh_munge_key)
            .clone();
        let installed = seen.controller.packages.contains_key(survey::SLURM_PLUGINS);
        let has_pmix = !installed || seen.controller.sight.exists(&survey::pmix_plugin());
        if !has_pmix {
            warnings.push(
                "this build of Slurm has no PMIx plugin, so MPI programs start with mpirun, not with srun"
                    .into(),
            );
        }
        let mut by_name: HashMap<_, _> = fit
            .into_iter()
            .map(|(node, facts, machine)| {
                (&node.name, Machine { own_accounts: ids.own_accounts(Some(facts)), ..machine })
            })
            .collect();
        let machines = cluster.nodes.iter().map(|node| by_name.remove(&node.name)).collect();
        let cores_are_real = hardware::cores_are_real(cluster, &members);
        let roster = Roster {
            name: cluster.name.clone(),
            members,
            ids: ids.all,
            directory_users: ids.directory.into_iter().map(|user| user.name).collect(),
            state_dir,
            spool_dir,
        };
        let site = Self {
            controller,
            machines,
            hardware,
            shrunk,
            roster,
            people: ids.people,
            munge_key,
            has_pmix,
            cores_are_real,
            unfit,
            refusals,
            warnings,
        };
        Ok(site.with_options_checked(cluster))
    }

    /// For fresh machines of one release with the declared hardware. It needs no node.
    pub fn assume(cluster: &Cluster, release: &'static Release, slurm: Version) -> Self {
        let (mut refusals, mut warnings) = (Vec::new(), Vec::new());
        let ids = ids::settle(cluster, &[], None, &mut refusals);
        let own_accounts = ids.own_accounts(None);
        let controller = Machine {
            release,
            slurm,
            can_set_clock: true,
            has_cloud_init: false,
            has_hosts_template: false,
            own_accounts,
        };
        let hardware::Settled { members, hardware, shrunk } =
            hardware::settle(cluster, &[], None, &mut refusals, &mut warnings);
        let (state_dir, spool_dir) = state::usual_folders(cluster, release);
        let site = Self {
            machines: vec![Some(controller.clone()); cluster.nodes.len()],
            cores_are_real: hardware::cores_are_real(cluster, &members),
            controller,
            hardware,
            shrunk,
            roster: Roster {
                name: cluster.name.clone(),
                members,
                ids: ids.all,
                directory_users: ids.directory.into_iter().map(|user| user.name).collect(),
                state_dir,
                spool_dir,
            },
            people: ids.people,
            munge_key: Bytes::default(),
            has_pmix: true,
            unfit: Vec::new(),
            refusals,
            warnings,
        };
        site.with_options_checked(cluster)
    }

    fn with_options_checked(mut self, cluster: &Cluster) -> Self {
        let mut versions: Vec<_> = self.machines.iter().flatten().map(|machine| machine.slurm).collect();
        versions.sort();
        versions.dedup();
        self.refusals.extend(
            versions.into_iter().flat_map(|version| services::slurm_conf::refusals(cluster, version)),
        );
        self
    }

    pub(crate) fn members(&self) -> &[Member] {
        &self.roster.members
    }
}

/// The controller's key, or else the one that most nodes have. munge refuses keys under 32 bytes.
fn adopted_key<'a>(controller: &'a Facts, known: &Known<'a>) -> Option<&'a Bytes> {
    let key = |facts: &'a Facts| facts.sight.content(services::munge::KEY).filter(|key| key.len() >= 32);
    key(controller).or_else(|| {
        let mut votes: BTreeMap<&[u8], (usize, &Bytes)> = BTreeMap::new();
        known
            .iter()
            .filter_map(|(_, facts)| key(facts))
            .for_each(|key| votes.entry(key).or_insert((0, key)).0 += 1);
        votes.into_values().max_by_key(|(count, _)| *count).map(|(_, key)| key)
    })
}

/// The fit nodes with their facts, in written order.
type Known<'a> = [(&'a NodeName, &'a Facts)];

/// Groups nodes by a text, so that one cause is told once.
fn grouped<'a>(findings: impl IntoIterator<Item = (&'a NodeName, String)>) -> Vec<(String, String)> {
    let mut groups: BTreeMap<String, Vec<&NodeName>> = BTreeMap::new();
    findings.into_iter().for_each(|(node, text)| groups.entry(text).or_default().push(node));
    groups.into_iter().map(|(text, nodes)| (nodeset::fold(nodes), text)).collect()
}
