use std::collections::HashSet;

use checks::cluster::Evidence;
use connection::{Error, Selection};
use diagnose::check::{Bundle, Options};

use super::{Done, Loaded, any_names, bad_input};
use crate::{
    cli::{Check, Global},
    findings,
    output::{self, Ending},
    show, terminal,
};

pub fn check(global: &Global, check: Check) -> Done {
    let (mut evidence, bundle, chosen) = match &check.from {
        Some(folder) => {
            let chosen = global.nodes.as_deref().map(|set| chosen_of_saved(global, set)).transpose()?;
            (saved(folder)?, None, chosen)
        }
        None => {
            // A source that this machine lacks must not keep anyone from finding a fault.
            let loaded = Loaded::whole(global).or_else(|_| Loaded::new(global))?;
            checks::check_silences(&loaded.cluster, &check.ignore).map_err(Error::Usage)?;
            let bundle = check.bundle.as_deref().map(Bundle::prepare).transpose()?;
            let options = Options { deep: check.deep, job: check.job, simulator: check.sim };
            (
                diagnose::check::gather(
                    &loaded.cluster,
                    &loaded.selection,
                    &options,
                    &terminal::access(global)?,
                )?,
                bundle,
                global.nodes.is_some().then_some(loaded.selection),
            )
        }
    };
    for record in &mut evidence.nodes {
        record.expected.silenced.extend(check.ignore.iter().cloned());
    }
    let mut report = checks::cluster::judge(&evidence);
    let saved = bundle.map(|bundle| bundle.write(&evidence, &report));
    if let Some(chosen) = &chosen {
        keep_to(&mut report, &evidence, chosen);
    }
    let ending = findings::conclude(&report, global.json);
    saved.transpose()?;
    if let Some(folder) = check.bundle {
        output::tell(&format!(
            "The evidence is in {0}; `beowright check --from {0}` reads it.",
            folder.display()
        ));
    }
    Ok(ending)
}

fn saved(folder: &std::path::Path) -> Result<Evidence, Error> {
    let evidence = diagnose::check::read_bundle(folder)?;
    output::tell(&format!("The cluster {} at {}.", evidence.cluster, show::time(evidence.taken)));
    Ok(evidence)
}

/// A bundle is read without the cluster file, unless the set names a group.
fn chosen_of_saved(global: &Global, set: &str) -> Result<Selection, Error> {
    let cluster =
        set.contains('@').then(|| spec::read(&global.file)?.parse()).transpose().map_err(bad_input)?;
    Ok(Selection::of(any_names(set, cluster.as_ref())?.iter().filter_map(|name| name.parse().ok())))
}

/// Other nodes were examined only to compare with. A controller's error bears on every node, and stays.
fn keep_to(report: &mut checks::Report, evidence: &Evidence, chosen: &Selection) {
    let heads = evidence.nodes.iter().filter(|record| record.expected.duties.controller);
    let heads: HashSet<_> = heads.map(|record| record.expected.name.as_str()).collect();
    report.findings.retain(|finding| {
        let is_error = finding.severity == checks::Severity::Error;
        finding.nodes.is_empty()
            || finding.touched().any(|node| chosen.has(node) || is_error && heads.contains(node.as_str()))
    });
}

/// What Slurm runs on a node. It is silent on a healthy one.
pub fn health() -> Done {
    let (report, deed) = diagnose::check_health()?;
    if !report.findings.is_empty() {
        findings::print(&checks::Report { skipped: Vec::new(), ..report.clone() });
    }
    deed.iter().for_each(|deed| output::tell(deed));
    Ok(Ending::fine_if(report.is_fine()))
}
