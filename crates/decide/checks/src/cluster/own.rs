//! What a check knows of the site's own files and units on one node.

use std::path::Path;

use protocol::{
    ResourceId,
    evidence::Probed,
    own::{Difference, Form},
};
use serde::{Deserialize, Serialize};
use spec::{Cluster, Content, MemberShape};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct OwnEvidence {
    pub differences: Probed<Vec<(ResourceId, Difference)>>,
    /// How the names of the traits begin in which the cluster file sets this node apart from others.
    pub declared: Vec<String>,
    /// A `source` could not be read, so no file was compared.
    pub has_unread_sources: bool,
}

/// Files and folders, each with the traits that anything in it may change.
const BEARINGS: [(&str, &str); 6] = [
    ("/etc/systemd/system/slurmd.service.d", "slurmd's "),
    ("/etc/systemd/system.conf.d", "slurmd's "),
    ("/etc/fstab", "mount "),
    ("/etc/localtime", "the time zone"),
    ("/etc/tmpfiles.d", "transparent huge pages"),
    ("/etc/default/grub.d", "transparent huge pages"),
];

pub fn declared_traits(cluster: &Cluster, position: usize) -> Vec<String> {
    let mut traits = Vec::new();
    for entry in &cluster.own.files {
        for member in entry.members_on(position) {
            let is_template = matches!(member.shape, MemberShape::File { content: Content::ByNode(_), .. });
            let Some(file) = entry.file(member, position).filter(|_| entry.nodes.is_some() || is_template)
            else {
                continue;
            };
            let text = match &file.form {
                Form::File { content: Some(content), .. } if !file.secret => content.text(),
                _ => "".into(),
            };
            traits.extend(of_file(Path::new(&file.path), &text));
        }
    }
    for entry in cluster.own.services_on(position).filter(|entry| entry.nodes.is_some()) {
        traits.push(format!("service {}.", entry.unit));
        traits.extend(
            protocol::Mount::point_of(&entry.unit).map(|folder| format!("mount {}", folder.display())),
        );
    }
    traits.sort();
    traits.dedup();
    traits
}

fn of_file(path: &Path, text: &str) -> Vec<String> {
    let is_in = |tops: &[&str]| tops.iter().any(|top| path.starts_with(top));
    let lines = text.lines().map(str::trim).filter(|line| !line.starts_with(['#', ';']));
    if is_in(&["/etc/sysctl.conf", "/etc/sysctl.d", "/usr/lib/sysctl.d"]) {
        let names =
            lines.filter_map(|line| Some(line.split_once('=')?.0.trim())).filter(|name| !name.is_empty());
        names
            .flat_map(|name| {
                [name.trim_start_matches('-').replace('/', "."), format!("sysctl.conf's {name}")]
            })
            .collect()
    } else if is_in(&["/etc/security/limits.conf", "/etc/security/limits.d"]) {
        let limit = |line: &str| match line.split_whitespace().collect::<Vec<_>>()[..] {
            [who, kind, item, ..] => Some(format!("limits.conf's {who} {kind} {item}")),
            _ => None,
        };
        lines.filter_map(limit).collect()
    } else {
        BEARINGS
            .iter()
            .filter(|(top, _)| path.starts_with(top))
            .map(|(_, traits)| (*traits).to_owned())
            .collect()
    }
}
