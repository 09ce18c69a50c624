//! Reads the Slurm that machines have already.

use connection::{Place, Slurm};
use fleet::{Fleet, Target};
use import::{Companions, Draft, Error, SlurmFiles, SlurmMachine, SshSettings};
use plan::services::{
    budgets::PERIODS,
    slurm::{SLURMCTLD, SLURMD},
};
use platform::Platform;
use protocol::{
    Facts, FoundPaths, PathInfo,
    wire::{Exec, Look, Survey},
};
use slurm::Conf;

use super::{by_getent, machine};

const FILES: [&str; 3] = ["slurm.conf", "cgroup.conf", "gres.conf"];

/// Those of the distributions, and where a build from source usually has it.
fn folders() -> impl Iterator<Item = String> {
    Platform::distinct(Platform::slurm_conf_folder)
        .into_iter()
        .chain(["/usr/local/etc", "/opt/slurm/etc"].map(str::to_owned))
}

pub fn survey() -> Survey {
    let read = folders().flat_map(|folder| FILES.map(|file| format!("{folder}/{file}"))).collect();
    Survey { look: Look { stat: Vec::new(), read }, slurms: true, ..Survey::default() }
}

/// `None` where no machine has a `slurm.conf` that is in use.
pub fn carry_over(
    fleet: &Fleet,
    answered: &[(&Target, Facts)],
    ssh: &SshSettings,
) -> Option<Result<Draft, Error>> {
    let with_conf =
        || answered.iter().filter_map(|(target, facts)| Some((*target, facts, slurm_conf(facts)?)));
    let (target, facts, path) = (with_conf().find(|(_, facts, _)| facts.runs(SLURMCTLD)))
        .or_else(|| with_conf().find(|(_, facts, path)| is_its_controller(facts, path)))
        .or_else(|| with_conf().find(|(_, facts, _)| facts.runs(SLURMD)))?;
    let run = |argv: &[&str]| Some(fleet.call(&target.name, Exec::new(argv, 30)).ok()?.stdout);
    let text = facts.paths.content(&path)?.text();
    let draft = || {
        let version = facts.slurms.first().and_then(plan::installed_slurm::version);
        let mut files = SlurmFiles::read(&path, &text, version, &mut |path| read(fleet, target, facts, path))
            .map_err(|error| on(target, error))?;
        let name = files.conf.get("ClusterName").filter(|_| slurm::impact::has_database(&files.conf));
        let slurm = Slurm::at(Place::Node(fleet, &target.name)).with_env([("SLURM_CONF", path.as_str())]);
        let (database, unread) = match name.map(|name| slurm.database(&name.to_ascii_lowercase())) {
            Some(Err(error)) => (None, Some(error.problem)),
            answer => (answer.and_then(Result::ok), None),
        };
        files.database = database;
        files.periods = read(fleet, target, facts, PERIODS).ok().flatten().unwrap_or_default();
        let visit = |(target, facts): &(&Target, Facts)| {
            let own = slurm_conf(facts).unwrap_or_else(|| path.clone());
            let files = Companions::beside(&own, &mut |path| read(fleet, target, facts, path));
            Ok(SlurmMachine {
                machine: machine(&target.host, facts),
                files: files.map_err(|error| on(target, error))?,
            })
        };
        let visited = answered.iter().map(visit).collect::<Result<Vec<_>, Error>>()?;
        let mut draft = import::from_slurm_machines(&files, &visited, ssh, &by_getent(run))?;
        if let Some(why) = unread {
            draft.note(&format!(
                "Slurm's database did not answer, so none of its limits are here: {}",
                why.headline()
            ));
        }
        let differs = |(_, facts, path): &(_, &Facts, String)| {
            facts.paths.content(path).is_some_and(|own| own.text() != text)
        };
        let others = nodeset::fold(with_conf().filter(differs).map(|(target, ..)| &target.host));
        if !others.is_empty() {
            draft.note(&format!(
                "slurm.conf on {others} differs from that on {}, which they will get",
                target.host
            ));
        }
        Ok(draft)
    };
    Some(draft())
}

fn slurm_conf(facts: &Facts) -> Option<String> {
    let in_use = plan::installed_slurm::file_in_use(facts, "slurm.conf");
    in_use
        .into_iter()
        .chain(folders().map(|folder| format!("{folder}/slurm.conf")))
        .find(|path| facts.paths.content(path).is_some())
}

/// Slurm may only be stopped for now. A machine that has another cluster's file lying about is a fresh one.
fn is_its_controller(facts: &Facts, path: &str) -> bool {
    let parse = |text: &protocol::Bytes| Conf::parse(path, &text.text(), &mut |_| Ok(String::new())).ok();
    let short = |host: &str| host.split('.').next().map(str::to_ascii_lowercase);
    let conf = facts.paths.content(path).and_then(parse);
    conf.is_some_and(|conf| {
        conf.controllers()
            .first()
            .is_some_and(|&host| host == "localhost" || short(host) == short(&facts.hostname))
    })
}

/// What the survey has not brought is an included file.
fn read(fleet: &Fleet, target: &Target, facts: &Facts, path: &str) -> Result<Option<String>, String> {
    let text = |paths: &FoundPaths| match paths.get(path) {
        PathInfo::Missing => Ok(None),
        PathInfo::File { content: Some(content), .. } => Ok(Some(content.text().into_owned())),
        PathInfo::Unknown(why) => Err(why.clone()),
        PathInfo::Folder | PathInfo::File { .. } => Err("it cannot be read as a file".to_owned()),
    };
    if facts.paths.0.contains_key(path) {
        return text(&facts.paths);
    }
    let look = Look { stat: Vec::new(), read: vec![path.to_owned()] };
    text(&fleet.call(&target.name, look).map_err(|fault| fault.to_string())?)
}

fn on(target: &Target, error: Error) -> Error {
    Error::Input(format!("{}: {error}", target.host))
}
