//! Gathers each service's resources for a node.

use model::{Bytes, Directory, FileState, Item, Packages, Permissions, Place, Resource, Service, Wanted};
use spec::{Cluster, Node};

use crate::{
    Machine, Release, Site,
    services::{clock, hosts, mpi, munge, power, slurm, slurm_conf, ssh_trust},
};

/// All nodes finish one stage before any starts the next.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    /// Names, accounts and packages: slow, and of no consequence to a running Slurm.
    Base,
    /// Quick, so that nodes differ in `slurm.conf` only for a moment.
    Files,
    Controller,
    Workers,
}

impl Stage {
    pub const ALL: [Self; 4] = [Self::Base, Self::Files, Self::Controller, Self::Workers];
}

#[derive(Debug, Clone)]
pub(crate) struct Planned {
    stage: Stage,
    item: Item,
    bears_on_jobs: bool,
}

impl Planned {
    pub fn restarts(&mut self, units: &[&str]) -> &mut Self {
        self.item.restarts.extend(units.iter().map(|&unit| unit.to_owned()));
        self
    }

    pub fn in_stage(&mut self, stage: Stage) -> &mut Self {
        self.stage = stage;
        self
    }

    /// A change to it calls for the proof job.
    pub fn bears_on_jobs(&mut self) -> &mut Self {
        self.bears_on_jobs = true;
        self
    }
}

#[derive(Debug, Clone, Default)]
pub struct NodePlan {
    planned: Vec<Planned>,
    packages: Packages,
}

impl NodePlan {
    /// In the order in which they are made.
    pub fn items(&self) -> Vec<Item> {
        Stage::ALL.into_iter().flat_map(|stage| self.items_of(stage)).collect()
    }

    pub fn items_of(&self, stage: Stage) -> Vec<Item> {
        self.planned
            .iter()
            .filter(|planned| planned.stage == stage)
            .map(|planned| planned.item.clone())
            .collect()
    }

    pub fn bears_on_jobs(&self, resource: &str) -> bool {
        self.planned.iter().any(|planned| planned.bears_on_jobs && planned.item.resource.id() == resource)
    }

    /// For a node that leaves. All else that we put there goes back to how it was; the packages stay.
    pub fn retirement(release: &Release) -> Self {
        let mut plan = Self::default();
        slurm::retire(&mut plan, release);
        munge::retire(&mut plan);
        plan.refresh(&[clock::SERVICE, ssh_trust::SERVICE]);
        plan
    }

    /// After an undo: restarts whatever reads a file that was restored.
    pub fn refreshment() -> Self {
        let mut plan = Self::default();
        plan.refresh(&[clock::SERVICE, ssh_trust::SERVICE, munge::SERVICE, slurm::CONTROLLER, slurm::WORKER]);
        plan
    }

    fn refresh(&mut self, daemons: &[Daemon]) {
        for daemon in daemons {
            self.service(daemon, Wanted::Current);
        }
    }

    pub(crate) fn add(&mut self, resource: Resource) -> &mut Planned {
        let (position, item) = (self.planned.len(), Item { resource, restarts: Vec::new() });
        self.planned.push(Planned { stage: Stage::Files, item, bears_on_jobs: false });
        &mut self.planned[position]
    }

    pub(crate) fn file(&mut self, path: impl Into<String>, content: impl Into<Bytes>) -> &mut Planned {
        self.file_as(path, content, Permissions::of("root", 0o644))
    }

    pub(crate) fn file_as(
        &mut self,
        path: impl Into<String>,
        content: impl Into<Bytes>,
        permissions: Permissions,
    ) -> &mut Planned {
        let state = Some(FileState::Regular { content: content.into(), permissions });
        self.add(Resource::File { path: path.into(), state, secret: false })
    }

    pub(crate) fn block(&mut self, path: &str, place: Place, body: impl Into<Bytes>) -> &mut Planned {
        self.add(Resource::Block { path: path.to_owned(), place, body: body.into() })
    }

    pub(crate) fn folder(
        &mut self,
        path: &str,
        permissions: Permissions,
        only_if_unused: bool,
    ) -> &mut Planned {
        self.add(Resource::Directory(Directory { path: path.to_owned(), permissions, only_if_unused }))
    }

    pub(crate) fn service(&mut self, daemon: &Daemon, wanted: Wanted) -> &mut Planned {
        let service = Service {
            unit: daemon.unit.to_owned(),
            wanted,
            reloads: daemon.reloads,
            port: daemon.port,
            log_file: daemon.log_file.clone(),
        };
        self.add(Resource::Service(service)).in_stage(daemon.stage)
    }

    /// Each node gets all of its packages in one transaction.
    pub(crate) fn install(&mut self, names: &[&str]) -> &mut Packages {
        for &name in names {
            if !self.packages.names.iter().any(|known| known == name) {
                self.packages.names.push(name.to_owned());
            }
        }
        &mut self.packages
    }
}

#[derive(Debug, Clone)]
pub(crate) struct Daemon {
    pub unit: &'static str,
    pub stage: Stage,
    pub reloads: bool,
    pub port: Option<u16>,
    pub log_file: Option<String>,
}

impl Daemon {
    pub const fn new(unit: &'static str, stage: Stage) -> Self {
        Self { unit, stage, reloads: false, port: None, log_file: None }
    }
}

/// What a service needs to know to plan one node.
pub(crate) struct Context<'a> {
    pub cluster: &'a Cluster,
    pub site: &'a Site,
    pub node: &'a Node,
    pub machine: &'a Machine,
}

/// Holds the files that list all nodes. Each is made once, and shared by every node's plan.
pub struct Blueprint<'a> {
    cluster: &'a Cluster,
    site: &'a Site,
    pub slurm_conf: Bytes,
    hosts: Bytes,
    machinefile: Bytes,
    trust: ssh_trust::Files,
}

impl<'a> Blueprint<'a> {
    pub fn new(cluster: &'a Cluster, site: &'a Site) -> Self {
        Self {
            cluster,
            site,
            slurm_conf: slurm_conf::render(cluster, site).into(),
            hosts: hosts::lines(cluster).into(),
            machinefile: mpi::machinefile(cluster, site).into(),
            trust: ssh_trust::Files::new(cluster, site),
        }
    }

    /// `None` for a node that cannot be worked on.
    pub fn node(&self, position: usize) -> Option<NodePlan> {
        let (cluster, site) = (self.cluster, self.site);
        let at = Context {
            cluster,
            site,
            node: cluster.nodes.get(position)?,
            machine: site.machines.get(position)?.as_ref()?,
        };
        let mut plan = NodePlan::default();
        hosts::plan(&mut plan, &at, &self.hosts);
        for account in at.machine.own_accounts.iter().chain(&site.people) {
            plan.add(Resource::Account(account.clone())).in_stage(Stage::Base);
        }
        power::plan(&mut plan);
        clock::plan(&mut plan, &at);
        ssh_trust::plan(&mut plan, &at, &self.trust);
        mpi::plan(&mut plan, &at, &self.machinefile);
        munge::plan(&mut plan, &at);
        slurm::plan(&mut plan, &at, &self.slurm_conf);
        plan.install(&cluster.packages.iter().map(String::as_str).collect::<Vec<_>>());
        let packages = std::mem::take(&mut plan.packages);
        plan.add(Resource::Packages(packages)).in_stage(Stage::Base).bears_on_jobs();
        Some(plan)
    }
}
