//! A cluster file or a `slurm.conf`, kept as text so that a change to it can be tried and shown.

use std::path::{Path, PathBuf};

use plan::{Roster, Site, services};
use slurm::{Conf, Version};
use spec::{Cluster, Source};

use super::{Policy, conf};
use crate::Error;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Syntax {
    ClusterFile,
    SlurmConf,
}

#[derive(Debug, Clone)]
pub(crate) struct Text {
    pub path: PathBuf,
    /// As the `Include` line has it.
    pub included_as: Option<String>,
    /// With `\n` line ends, and no byte order mark.
    pub text: String,
    /// As it is on disk, if that is UTF-8.
    pub saved: Option<String>,
}

impl Text {
    fn read(path: &Path) -> Result<Self, spec::Error> {
        let text = spec::read_text(path)?;
        let saved = path.is_file().then(|| std::fs::read_to_string(path).ok()).flatten();
        Ok(Self { path: path.to_owned(), included_as: None, text, saved })
    }

    fn part(&self) -> spec::Part {
        spec::Part { path: self.path.clone(), text: self.text.clone() }
    }

    /// What Slurm's places call it.
    pub fn name(&self) -> String {
        self.included_as.clone().unwrap_or_else(|| self.path.to_string_lossy().into_owned())
    }
}

#[derive(Debug, Clone)]
pub struct PolicyFile {
    pub syntax: Syntax,
    /// The file, then those that it includes.
    pub(crate) texts: Vec<Text>,
    /// What the live controller remembers of the nodes' hardware.
    pub roster: Option<Roster>,
    /// The release whose defaults hold for what a `slurm.conf` leaves out.
    pub slurm_version: Version,
}

impl PolicyFile {
    pub fn read(path: &Path) -> Result<Self, Error> {
        let mut file = Self::of_text(Text::read(path)?);
        if file.syntax == Syntax::ClusterFile {
            for part in file.texts[0].part().read_included()? {
                file.texts.push(Text::read(&part.path)?);
            }
            return Ok(file);
        }
        let mut included = Vec::new();
        let mut include = |name: &str| {
            // A copied slurm.conf still names its includes by their place on the cluster.
            let beside = path.with_file_name(Path::new(name).file_name().unwrap_or_default());
            let found = Text::read(name.as_ref())
                .or_else(|why| Text::read(&beside).map_err(|_| why.message().to_owned()))?;
            included.push(Text { included_as: Some(name.to_owned()), ..found.clone() });
            Ok(found.text)
        };
        Conf::parse(&file.name(), &file.texts[0].text, &mut include).map_err(conf_error)?;
        file.texts.extend(included);
        Ok(file)
    }

    /// It can include no other file.
    pub fn new(name: &str, text: &str) -> Self {
        Self::of_text(Text { path: name.into(), included_as: None, text: text.to_owned(), saved: None })
    }

    fn of_text(text: Text) -> Self {
        let opens_table = |line: &str| line.trim_start().starts_with('[');
        let is_toml = text.path.extension().is_some_and(|ending| ending == "toml")
            || text.text.lines().any(opens_table);
        Self {
            syntax: if is_toml { Syntax::ClusterFile } else { Syntax::SlurmConf },
            texts: vec![text],
            roster: None,
            slurm_version: Version::USUAL,
        }
    }

    pub fn name(&self) -> String {
        self.texts[0].name()
    }

    /// Less what this release cannot set up, which has no bearing on scheduling.
    pub fn cluster(&self) -> Result<Cluster, Error> {
        let included = self.texts[1..].iter().map(Text::part).collect();
        Ok(Source::joined(self.texts[0].part(), included)?.parse()?)
    }

    pub(crate) fn conf(&self) -> Result<Conf, Error> {
        let mut include = |name: &str| {
            let found = self.texts.iter().find(|text| text.included_as.as_deref() == Some(name));
            found.map(|found| found.text.clone()).ok_or_else(|| "no such file".to_owned())
        };
        Conf::parse(&self.name(), &self.texts[0].text, &mut include).map_err(conf_error)
    }

    pub fn policy(&self) -> Result<Policy, Error> {
        match self.syntax {
            Syntax::SlurmConf => conf::policy(&self.name(), &self.conf()?, self.slurm_version),
            Syntax::ClusterFile => Policy::of_cluster(self.name(), &self.cluster()?, self.roster.as_ref()),
        }
    }
}

impl Policy {
    /// As `apply` would set it up. `name` is what messages call it.
    pub fn of_cluster(name: String, cluster: &Cluster, roster: Option<&Roster>) -> Result<Self, Error> {
        let platform = &platform::PLATFORMS[0];
        let site = Site::assume_remembering(cluster, platform, platform.slurm, roster);
        let is_unknown =
            |(node, hardware): &(&spec::Node, &Option<_>)| node.roles.compute && hardware.is_none();
        let unknown: Vec<_> =
            cluster.nodes.iter().zip(&site.hardware).filter(is_unknown).map(|(node, _)| &node.name).collect();
        if !unknown.is_empty() {
            let next =
                "declare their `hardware`, or give a copy of the controller's slurm.conf with --policy";
            return Err(Error::new(
                format!("{name} does not say what {} have", nodeset::fold(unknown)),
                next,
            ));
        }
        if let Some(refusal) = plan::partition_refusals(cluster, &site).first() {
            return Err(Error(refusal.clone().context(name)));
        }
        let written = services::slurm_conf::render(cluster, &site);
        let conf = Conf::parse(&format!("the slurm.conf of {name}"), &written, &mut |_| Err(String::new()));
        let mut policy = conf::policy(&name, &conf.map_err(conf_error)?, platform.slurm)?;

        // These live in the accounting database.
        for partition in &mut policy.partitions {
            let declared = cluster.slurm.partitions.iter().find(|declared| declared.name == partition.name);
            partition.per_user = declared.and_then(|declared| declared.per_user);
        }
        if policy.partitions.iter().any(|partition| partition.per_user.is_some()) {
            policy.unmodelled.retain(|key| key != "QOS");
        }
        // Our own submit script only turns away jobs that could never start.
        if plan::derived::options::option(&cluster.slurm.options, "JobSubmitPlugins").is_none() {
            policy.unmodelled.retain(|key| key != "JobSubmitPlugins");
        }
        let preemptible = cluster.slurm.partitions.iter().filter(|partition| partition.preemptible);
        let preemptible: Vec<_> = preemptible.map(|partition| partition.name.as_str()).collect();
        if !preemptible.is_empty() {
            policy.unmodelled.retain(|key| key != "PreemptType");
            let names = preemptible.join(" and ");
            policy.unmodelled.push(format!("`preemptible` (jobs in {names} go last, but are never stopped)"));
        }
        if cluster.has_budgets() {
            policy.unmodelled.push("`gpu_hours` and `core_hours` (no job waits for a budget)".to_owned());
        }
        if let Some((fair_share, accounting)) =
            policy.fair_share.as_mut().zip(cluster.slurm.accounting.as_ref())
        {
            fair_share.shares =
                accounting.accounts.iter().map(|account| (account.name.clone(), account.shares)).collect();
        }
        Ok(policy)
    }
}

fn conf_error(error: slurm::Error) -> Error {
    Error::new(error, "correct it; a policy is a cluster file or a slurm.conf")
}
