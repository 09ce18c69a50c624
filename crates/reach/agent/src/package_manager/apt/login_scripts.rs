//! dpkg keeps a removed package's files under `/etc`, and a login script among them then fails in every shell.

use std::{
    fs,
    path::{Path, PathBuf},
};

use protocol::{STATE_DIR, wire::Exec};

use super::Session;
use crate::{
    error::{At, Result},
    files,
    presence::move_file,
    process::{execute, run},
};

const FOLDERS: [&str; 7] = [
    "/etc/profile.d",
    "/etc/bash_completion.d",
    "/etc/csh/login.d",
    "/etc/csh/cshrc.d",
    "/etc/fish/conf.d",
    "/etc/update-motd.d",
    "/etc/X11/Xsession.d",
];

struct ConfFile {
    path: PathBuf,
    /// As the package brought it.
    md5: String,
}

impl ConfFile {
    fn of(package: &str) -> Result<Vec<Self>> {
        Ok(Self::parse(&run(&["dpkg-query", "--show", "--showformat=${Conffiles}\n", package])?))
    }

    fn parse(listing: &str) -> Vec<Self> {
        let file = |line: &str| {
            let line = line.trim_end_matches(" remove-on-upgrade").trim_end_matches(" obsolete");
            let (path, md5) = line.strip_prefix(' ')?.rsplit_once(' ')?;
            Some(Self { path: path.into(), md5: md5.to_owned() })
        };
        listing.lines().filter_map(file).collect()
    }

    fn is_login_script(&self) -> bool {
        FOLDERS.iter().any(|folder| self.path.starts_with(folder))
    }

    fn is_untouched(&self) -> Result<bool> {
        let output = execute(&Exec::new(["md5sum", &self.path.to_string_lossy()], 20), None)?;
        Ok(output.stdout.split(' ').next() == Some(&self.md5))
    }

    fn place_aside(&self, package: &str) -> PathBuf {
        folder_aside(package).join(self.path.strip_prefix("/").unwrap_or(&self.path))
    }
}

fn folder_aside(package: &str) -> PathBuf {
    Path::new(STATE_DIR).join("removed").join(package)
}

impl Session<'_> {
    /// Purges the package where that loses nothing, so that anyone who installs it again gets it whole.
    /// Otherwise only its login scripts go, to our own folder.
    pub(super) fn clear_login_scripts(&self, package: &str) -> Result<()> {
        let all = ConfFile::of(package)?;
        let scripts: Vec<_> =
            all.iter().filter(|file| file.is_login_script() && file.path.exists()).collect();
        if scripts.is_empty() {
            return Ok(());
        }
        // Such a script may delete the package's data.
        let mut loses_something =
            run(&["dpkg-query", "--control-list", package])?.lines().any(|name| name == "postrm");
        for file in &all {
            loses_something |= !file.is_untouched()?;
        }
        if !loses_something {
            return self.dpkg(&["--purge", package]);
        }
        for script in scripts {
            let aside = script.place_aside(package);
            files::make_parents(&aside, 0o700)?;
            move_file(&script.path, &aside)?;
        }
        Ok(())
    }
}

/// Before the package is installed again, since dpkg would take the scripts for deleted on purpose.
pub fn bring_back(package: &str) -> Result<()> {
    let folder = folder_aside(package);
    if !folder.exists() {
        return Ok(());
    }
    // dpkg does not know a package that someone has purged since.
    for script in ConfFile::of(package).unwrap_or_default() {
        let aside = script.place_aside(package);
        if aside.exists() && !script.path.exists() {
            files::make_parents(&script.path, 0o755)?;
            move_file(&aside, &script.path)?;
        }
    }
    fs::remove_dir_all(&folder).at("remove", &folder)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn login_scripts_are_found_among_the_configuration_files() {
        let files = ConfFile::parse(" /etc/lmod/modulespath 1a\n /etc/profile.d/my lmod.sh 2b obsolete\n\n");
        let seen: Vec<_> = files
            .iter()
            .map(|file| (file.path.to_str().unwrap(), &*file.md5, file.is_login_script()))
            .collect();
        assert_eq!(seen, [("/etc/lmod/modulespath", "1a", false), ("/etc/profile.d/my lmod.sh", "2b", true)]);
    }
}
