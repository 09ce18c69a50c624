use std::path::{Path, PathBuf};

use checks::{Report, lint::File};
use connection::Error;
use protocol::Problem;
use slurm::{Dialect, Version};

use super::{Done, bad_input, copied};
use crate::{
    cli::{ConfKind, Global, Lint},
    findings, output,
};

const COMPANIONS: [(Dialect, &str); 2] = [(Dialect::Cgroup, "cgroup.conf"), (Dialect::Gres, "gres.conf")];
/// Slurm's other files, whose every line would be a finding.
const NOT_READ: [&str; 5] = ["slurmdbd.", "topology.", "plugstack.", "acct_gather.", "job_container."];

pub fn lint(global: &Global, asked: &Lint) -> Done {
    let version = version(asked.slurm_version)?;
    let mut report = Report::default();
    for path in &asked.paths {
        let path = if path.is_dir() { path.join("slurm.conf") } else { path.clone() };
        let mut more = lint_file(&path, dialect(&path, asked.kind)?, version)?;
        // A cgroup.conf may be named, and be found beside its slurm.conf too.
        more.findings.retain(|finding| !report.findings.contains(finding));
        report.extend(more);
    }
    Ok(findings::conclude(&report, global.json))
}

fn version(asked: Option<Version>) -> Result<Version, Error> {
    let Some(version) = asked else {
        let usual = Version::USUAL;
        output::tell(&format!("Judging for Slurm {usual}; --slurm-version names another release."));
        return Ok(usual);
    };
    let (oldest, newest) = (Version::OLDEST, Version::NEWEST);
    if version < oldest {
        let next = format!("name a release from {oldest} to {newest}");
        return Err(Error::Usage(Problem::new(
            format!("the options of Slurm {version} are not known"),
            next,
        )));
    }
    if version > newest {
        output::warn(&format!("options that came after Slurm {newest} will be reported as unknown"));
    }
    Ok(version)
}

fn dialect(path: &Path, kind: Option<ConfKind>) -> Result<Dialect, Error> {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let is_named = |word: &str| name.starts_with(word) || name.contains(&format!("{word}.conf"));
    Ok(match kind {
        Some(ConfKind::Slurm) => Dialect::Slurm,
        Some(ConfKind::Cgroup) => Dialect::Cgroup,
        Some(ConfKind::Gres) => Dialect::Gres,
        None if NOT_READ.iter().any(|other| name.starts_with(other)) || name.ends_with(".toml") => {
            return Err(Error::Usage(Problem::new(
                format!("{}: lint reads slurm.conf, cgroup.conf and gres.conf", path.display()),
                "if it is one of them, pass --kind",
            )));
        }
        None if name.contains("slurm.conf") => Dialect::Slurm,
        None if is_named("cgroup") => Dialect::Cgroup,
        None if is_named("gres") => Dialect::Gres,
        None => Dialect::Slurm,
    })
}

fn lint_file(path: &Path, dialect: Dialect, version: Version) -> Result<Report, Error> {
    let mut paths: Vec<(Dialect, PathBuf)> = vec![(dialect, path.to_owned())];
    if dialect == Dialect::Slurm && path != Path::new("-") {
        let beside = COMPANIONS.map(|(dialect, name)| (dialect, path.with_file_name(name)));
        paths.extend(beside.into_iter().filter(|(_, other)| other.is_file() && other != path));
    }
    let load = |(dialect, path): (Dialect, PathBuf)| {
        let text = spec::read_verbatim(&path).map_err(bad_input)?;
        Ok(File { dialect, path: path.to_string_lossy().into_owned(), text })
    };
    let files = paths.into_iter().map(load).collect::<Result<Vec<_>, Error>>()?;

    // A pipe or a device could keep us waiting for ever.
    let read = |path: &Path| match path.metadata() {
        Ok(found) if !found.is_file() => Err("it is not a file".to_owned()),
        _ => spec::read_verbatim(&Path::new(".").join(path)).map_err(|error| error.message().to_owned()),
    };
    let mut include = |included: &str| {
        let included = Path::new(included);
        read(included).or_else(|why| {
            copied::places(path, included).iter().find_map(|place| read(place.as_path()).ok()).ok_or(why)
        })
    };
    checks::lint::lint(&files, version, &mut include).map_err(bad_input)
}
