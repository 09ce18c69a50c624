//! The files that give a node a signed repository.

use protocol::{
    Bytes, FileState, MANAGED_NOTICE, Permissions,
    repository::{Login, Repository, SignedRepository},
};

/// Each function takes the folder that stands for the node's root: empty, or a scratch folder for a trial.
#[derive(Debug)]
pub struct RepositoryFormat {
    /// With the codename of the node's release.
    pub files: fn(&SignedRepository, &str, &str) -> RepositoryFiles,
    pub login: fn(&Repository, &Login, &str) -> SettingsFile,
}

pub struct RepositoryFiles {
    pub key: SettingsFile,
    pub source: SettingsFile,
}

pub struct SettingsFile {
    pub path: String,
    pub content: Bytes,
    pub mode: u32,
}

impl SettingsFile {
    pub fn state(&self) -> FileState {
        FileState::Regular { content: self.content.clone(), permissions: Permissions::of("root", self.mode) }
    }
}

pub const APT: RepositoryFormat = RepositoryFormat { files: apt_files, login: apt_login };

/// The key counts for this repository alone.
fn apt_files(signed: &SignedRepository, codename: &str, root: &str) -> RepositoryFiles {
    let Repository { name, url, suite, components } = &signed.repository;
    let key = format!("{root}/etc/apt/keyrings/beowright-{name}.gpg");
    let suite = suite.as_deref().unwrap_or(codename);
    let components =
        if components.is_empty() { String::new() } else { format!("Components: {}\n", components.join(" ")) };
    let text =
        format!("{MANAGED_NOTICE}\nTypes: deb\nURIs: {url}\nSuites: {suite}\n{components}Signed-By: {key}\n");
    let path = format!("{root}/etc/apt/sources.list.d/beowright-{name}.sources");
    RepositoryFiles {
        source: SettingsFile { path, content: text.into(), mode: 0o644 },
        key: SettingsFile { path: key, content: signed.key.clone(), mode: 0o644 },
    }
}

fn apt_login(repository: &Repository, login: &Login, root: &str) -> SettingsFile {
    let mut text = format!("machine {}\nlogin {}\n", repository.url, login.user.text());
    if !login.password.is_empty() {
        text += &format!("password {}\n", login.password.text());
    }
    let path = format!("{root}/etc/apt/auth.conf.d/beowright-{}.conf", repository.name);
    SettingsFile { path, content: text.into(), mode: 0o600 }
}
