//! Prologs and epilogs. Before 24.05 Slurm takes one of each, so `slurm.conf` names a runner of ours.
//!
//! Scripts then come and go without a change to `slurm.conf`, and nodes may differ in them.

use std::path::Path;

use askama::Template;
use protocol::{
    Resource, Topic,
    content::Blob,
    own::{Care, Form, OwnFile},
};
use spec::{Cluster, JobScript, SlurmOption};

use crate::{
    NodePlan, Stage,
    context::Context,
    template::{managed_script, render},
};

fn kinds(cluster: &Cluster) -> impl Iterator<Item = JobScript> {
    JobScript::ALL.into_iter().filter(|kind| cluster.own.has_scripts(*kind))
}

/// The options of `[slurm.options]` that a runner runs in Slurm's place.
pub fn taken_over(cluster: &Cluster) -> Vec<&SlurmOption> {
    let keys: Vec<_> = kinds(cluster).map(JobScript::option).collect();
    cluster.slurm.options.iter().filter(|option| keys.contains(&option.key.as_str())).collect()
}

/// `[slurm.options]`, with the runners.
pub(crate) fn options(cluster: &Cluster) -> Vec<SlurmOption> {
    let theirs = taken_over(cluster);
    let runner =
        |kind: JobScript| SlurmOption { key: kind.option().to_owned(), value: kind.runner().to_owned() };
    let others = cluster.slurm.options.iter().filter(|option| !theirs.contains(option)).cloned();
    others.chain(kinds(cluster).map(runner)).collect()
}

/// Whether the value of such an option, which may be a pattern, could mean this file.
pub fn could_name(value: &str, path: &str) -> bool {
    let value = spec::real_path(value);
    match value.find(['*', '?', '[']) {
        Some(at) => path.starts_with(&value[..at]),
        None => value == path,
    }
}

/// The option by which Slurm runs this file.
pub(super) fn option_that_names<'a>(at: &Context<'a>, path: &str) -> Option<&'a str> {
    let folder = at.platform.slurm_conf_folder();
    let runs = |key: &str| ["Prolog", "Epilog", "Prog"].iter().any(|word| key.contains(word));
    let names = |option: &&SlurmOption| {
        runs(&option.key) && could_name(&Path::new(&folder).join(&option.value).to_string_lossy(), path)
    };
    at.cluster.slurm.options.iter().find(names).map(|option| option.key.as_str())
}

pub(super) fn plan_runners(plan: &mut NodePlan, at: &Context) {
    for kind in kinds(at.cluster).filter(|_| at.node.roles.compute) {
        let theirs = taken_over(at.cluster)
            .into_iter()
            .filter(|own| own.key == kind.option() && !own.value.is_empty());
        let whole = |option: &SlurmOption| Path::new(&at.platform.slurm_conf_folder()).join(&option.value);
        let text = managed_script(&render(Runner {
            option: kind.option(),
            folder: format!("{}.d", kind.runner()),
            stops_at_failure: kind == JobScript::Prolog,
            patterns: theirs
                .map(|own| format!("'{}'", whole(own).to_string_lossy().replace('\'', r"'\''")))
                .collect(),
        }));
        let runner = OwnFile {
            path: kind.runner().to_owned(),
            form: Form::File { blob: Blob::of(text.as_bytes()), content: Some(text.into()), mode: 0o755 },
            owner: "root".to_owned(),
            group: None,
            secret: false,
            care: Care::default(),
        };
        plan.add(Resource::OwnFile(runner))
            .in_stage(Stage::OwnPrograms)
            .about(Topic::OwnPrograms)
            .bears_on_jobs();
    }
}

#[derive(Template)]
#[template(path = "etc/beowright/JOB-SCRIPT-RUNNER", escape = "none")]
struct Runner {
    option: &'static str,
    folder: String,
    /// Every epilog has something to clean up, whatever became of the others.
    stops_at_failure: bool,
    /// Each as one word for the shell.
    patterns: Vec<String>,
}
