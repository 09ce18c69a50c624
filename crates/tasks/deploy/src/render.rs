//! Writes each node's files into a folder, for review.

use std::{
    collections::HashMap,
    fs, io,
    os::unix::fs::{PermissionsExt, symlink},
    path::{Path, PathBuf},
};

use connection::{Access, Connection, Error, NodeFailure};
use plan::{Blueprint, Site};
use platform::Platform;
use protocol::{
    Bytes, FileState, Problem, Resource, Warnings,
    content::Blob,
    own::{Form, OwnFile},
};
use serde::Serialize;
use slurm::Version;

use crate::{Task, inspect};

/// Marks a folder as ours to fill anew.
const MARK: &str = ".beowright-render";
const SECRET: &str = "The real content is secret, and is never rendered.\n";

#[derive(Debug, Default, Serialize)]
pub struct Rendered {
    pub nodes: usize,
    pub files: usize,
    pub failures: Vec<NodeFailure>,
    pub warnings: Warnings,
}

pub fn render(task: &Task, folder: &Path, access: &Access) -> Result<Rendered, Error> {
    check_folder(folder)?;
    plan::services::own::managed::refuse_clashes(task.cluster).map_err(crate::own::bad_file)?;
    let mut connection = Connection::to_all(task.cluster, access)?;
    let found = inspect::gather(&mut connection, task, None)?;
    let mut rendered = write(task, &found.site, folder)?;
    rendered.warnings.extend(inspect::excuse_bystanders(&mut connection, task, &found.leavers));
    rendered
        .warnings
        .extend(found.site.refusals.iter().map(|refusal| refusal.clone().context("apply would refuse")));
    Ok(Rendered { failures: connection.failures, ..rendered })
}

pub fn render_assumed(
    task: &Task,
    folder: &Path,
    platform: &'static Platform,
    slurm: Option<Version>,
) -> Result<Rendered, Error> {
    check_folder(folder)?;
    connection::content::identify(&task.cluster.named_files.large, connection::Place::Here)?;
    let usual = match (crate::slurm_supply::read(task.cluster)?, &task.cluster.slurm.source) {
        (Some(supply), _) => supply.version().parse().ok(),
        (None, spec::SlurmSource::Installed(_)) => Some(Version::USUAL),
        (None, _) => None,
    };
    let slurm = slurm.or(usual);
    let mut site = Site::assume(task.cluster, platform, slurm.unwrap_or(platform.slurm));
    site.carried = crate::inspect::carried(task, None)?;
    if !site.refusals.is_empty() {
        return Err(Error::usage(
            site.refusals.iter().map(ToString::to_string).collect::<Vec<_>>().join("\n"),
        ));
    }
    write(task, &site, folder)
}

fn check_folder(folder: &Path) -> Result<(), Error> {
    let is_free = match fs::read_dir(folder) {
        Ok(mut entries) => entries.next().is_none() || folder.join(MARK).exists(),
        Err(error) => error.kind() == io::ErrorKind::NotFound,
    };
    let cause = format!("{} holds something that `render` did not write", folder.display());
    if is_free { Ok(()) } else { Err(Error::Usage(Problem::new(cause, "name a new or an empty folder"))) }
}

fn write(task: &Task, site: &Site, folder: &Path) -> Result<Rendered, Error> {
    let failed = |error: io::Error| Error::failed(format!("cannot write into {}: {error}", folder.display()));
    let blueprint = Blueprint::new(task.cluster, site);
    let selected =
        task.cluster.nodes.iter().enumerate().filter(|(_, node)| task.selection.has(node.name.as_str()));
    let names: Vec<_> = selected.clone().map(|(_, node)| node.name.as_str()).collect();
    clear(folder, &names).map_err(failed)?;

    let (mut writer, mut rendered) =
        (Writer::new(task.cluster), Rendered { warnings: site.warnings.clone(), ..Rendered::default() });
    for (position, node) in selected {
        let Some(plan) = blueprint.node(position) else { continue };
        plan.clash(task.cluster).map_err(crate::own::bad_file)?;
        for item in plan.with_all_content().items() {
            if let (Resource::Repository(signed), Some(profile)) = (&item.resource, &site.profiles[position])
            {
                let both =
                    (profile.platform.packaging.repositories.files)(signed, profile.platform.codename, "");
                for file in [both.key, both.source] {
                    let file = Resource::File { state: Some(file.state()), path: file.path, secret: false };
                    rendered.files +=
                        usize::from(writer.write(&folder.join(node.name.as_str()), file).map_err(failed)?);
                }
            }
            rendered.files +=
                usize::from(writer.write(&folder.join(node.name.as_str()), item.resource).map_err(failed)?);
        }
        rendered.nodes += 1;
    }
    Ok(rendered)
}

/// Removes the nodes of the last rendering, which the mark lists, and nothing else.
fn clear(folder: &Path, nodes: &[&str]) -> io::Result<()> {
    fs::create_dir_all(folder)?;
    let earlier = fs::read_to_string(folder.join(MARK)).unwrap_or_default();
    for node in earlier.lines().filter_map(|line| line.parse::<nodeset::NodeName>().ok()) {
        match fs::remove_dir_all(folder.join(node.as_str())) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
            _ => {}
        }
    }
    fs::write(folder.join(MARK), nodes.join("\n"))
}

/// A file that many nodes share is written once, and linked from the others.
struct Writer {
    /// For each large own file: its source, or its first copy.
    large: HashMap<Blob, (PathBuf, Option<(PathBuf, u32)>)>,
    /// For each path on a node: the content that it last had, and where that was written.
    written: HashMap<String, (Bytes, PathBuf)>,
}

impl Writer {
    fn new(cluster: &spec::Cluster) -> Self {
        let large = cluster
            .named_files
            .large
            .iter()
            .filter_map(|file| Some((file.blob()?.clone(), (file.path().to_owned(), None))));
        Self { large: large.collect(), written: HashMap::new() }
    }

    fn write_own(&mut self, root: &Path, OwnFile { path, form, secret, .. }: OwnFile) -> io::Result<bool> {
        let file = root.join(path.trim_start_matches('/'));
        let state = match form {
            Form::Folder { .. } => return fs::create_dir_all(file).map(|()| false),
            Form::Link { target } => FileState::Link { target },
            Form::File { content: Some(content), mode, .. } => {
                FileState::Regular { content, permissions: protocol::Permissions::of("root", mode & 0o777) }
            }
            Form::File { blob, content: None, mode } => {
                let Some((source, first)) = self.large.get_mut(&blob) else { return Ok(false) };
                file.parent().map(fs::create_dir_all).transpose()?;
                if first
                    .as_ref()
                    .is_none_or(|(first, its_mode)| *its_mode != mode || fs::hard_link(first, &file).is_err())
                {
                    fs::copy(source, &file)?;
                    fs::set_permissions(&file, fs::Permissions::from_mode(mode & 0o777))?;
                    *first = Some((file, mode));
                }
                return Ok(true);
            }
        };
        self.write(root, Resource::File { path, state: Some(state), secret })
    }

    fn write(&mut self, root: &Path, resource: Resource) -> io::Result<bool> {
        let is_block = matches!(resource, Resource::Block { .. });
        let (path, state) = match resource {
            Resource::File { path, state: Some(FileState::Regular { permissions, .. }), secret: true } => {
                (path, FileState::Regular { content: SECRET.into(), permissions })
            }
            Resource::File { path, state: Some(state), .. } => (path, state),
            Resource::Block { path, body, .. } => (
                path,
                FileState::Regular { content: body, permissions: protocol::Permissions::of("root", 0o644) },
            ),
            Resource::OwnFile(file) => return self.write_own(root, file),
            _ => return Ok(false),
        };
        let file = root.join(path.trim_start_matches('/'));
        file.parent().map(fs::create_dir_all).transpose()?;
        match state {
            FileState::Link { target } => symlink(target, &file)?,
            FileState::Regular { content, permissions } => {
                // The test of addresses spares comparing a long file once for each node.
                let is_same = |known: &Bytes| std::ptr::eq(&**known, &*content) || *known == content;
                let twin = self.written.get(&path).filter(|(known, _)| is_same(known));
                // A file system may allow no links, or only so many.
                if twin.is_none_or(|(_, first)| fs::hard_link(first, &file).is_err()) {
                    fs::write(&file, if is_block { protocol::marked(&content) } else { content.to_vec() })?;
                    fs::set_permissions(&file, fs::Permissions::from_mode(permissions.mode))?;
                    self.written.insert(path, (content, file));
                }
            }
        }
        Ok(true)
    }
}
