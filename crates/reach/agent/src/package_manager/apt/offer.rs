//! Asks whether packages exist, and leaves apt's lists, caches and logs as they are.

use std::{
    fs::{self, Permissions},
    os::unix::fs::PermissionsExt,
    path::Path,
};

use super::{Status, UPDATE_SECONDS, apt_errors, packager};
use crate::error::{At, Result};

pub fn not_on_offer(names: &[String]) -> Result<std::result::Result<Vec<String>, String>> {
    let installed = Status::read()?.installed;
    let names: Vec<_> = names.iter().filter(|name| !installed.has(name)).cloned().collect();
    if names.is_empty() {
        return Ok(Ok(names));
    }
    let scratch =
        tempfile::Builder::new().prefix("beowright-apt.").tempdir().at("create", "a folder in /tmp")?;
    let folder = scratch.path();
    // apt downloads as a user of its own.
    fs::set_permissions(folder, Permissions::from_mode(0o755)).at("open up", folder)?;
    let settings = folder.join("apt.conf");
    let write = |more: &str| fs::write(&settings, leaving_no_trace(folder) + more).at("write", &settings);

    write("")?;
    let doubtful = unknown(&settings, &names)?;
    if doubtful.is_empty() {
        return Ok(Ok(doubtful));
    }
    // The node's own lists may be old or empty.
    let lists = folder.join("lists");
    fs::create_dir_all(lists.join("partial")).at("create", &lists)?;
    write(&format!("Dir::State::Lists \"{}\";\n", lists.display()))?;
    let update =
        packager(&["apt-get", "--quiet", "-c", &settings.to_string_lossy(), "update"], UPDATE_SECONDS)?;
    let (missing, errors) = (unknown(&settings, &doubtful)?, apt_errors(&update));
    Ok(match (missing.is_empty(), errors.is_empty()) {
        (false, false) => Err(errors),
        (false, true) if !update.succeeded() => Err(update.complaint()),
        _ => Ok(missing),
    })
}

/// The hooks would note an update that the node has not had.
fn leaving_no_trace(folder: &Path) -> String {
    format!(
        "#clear APT::Update::Pre-Invoke;\n#clear APT::Update::Post-Invoke;\n#clear APT::Update::Post-Invoke-Success;\n\
         Dir::Cache \"{0}\";\nDir::Log \"{0}\";\nAPT::Cmd::Pattern-Only \"true\";\n\
         Acquire::Languages \"none\";\nAcquire::Retries \"0\";\nAcquire::http::Timeout \"10\";\n",
        folder.display()
    )
}

fn unknown(settings: &Path, names: &[String]) -> Result<Vec<String>> {
    let settings = settings.to_string_lossy();
    let argv = ["apt-get", "--quiet", "-c", &settings, "--simulate", "--no-install-recommends", "install"];
    let argv: Vec<_> = argv.into_iter().chain(names.iter().map(String::as_str)).collect();
    let said = packager(&argv, 120)?.stderr;
    Ok(names.iter().filter(|name| is_refused(&said, name)).cloned().collect())
}

fn is_refused(said: &str, name: &str) -> bool {
    let endings = [
        format!("Unable to locate package {name}"),
        format!("Package '{name}' has no installation candidate"),
    ];
    said.lines().any(|line| endings.iter().any(|ending| line.ends_with(ending)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_names_that_apt_lacks_are_blamed() {
        let said = "E: Unable to locate package htop2\nE: Package 'python' has no installation candidate\n";
        assert_eq!(["htop", "htop2", "python"].map(|name| is_refused(said, name)), [false, true, true]);
    }
}
