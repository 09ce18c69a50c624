//! Volumes, NFS exports and mounts. Mounts are systemd's units, so `/etc/fstab` stays as it is.

use std::borrow::Cow;

use askama::Template;
use platform::Software;
use protocol::{MountLimits, Permissions, Resource, ResourceId, Topic, Wanted};
use spec::{Export, Share};

use super::exports;
use crate::{
    NodePlan, Stage,
    context::Context,
    derived::shares::{EXPORTS_FOLDER, exports_file, volume},
    node_plan::Daemon,
    template::{managed, render},
};

pub(crate) const NFS_SERVER: &str = "nfs-server";
const SERVER: Daemon = Daemon {
    unit: Cow::Borrowed(NFS_SERVER),
    stage: Stage::Exports,
    reloads: true,
    port: Some(2049),
    log_file: None,
};
/// Whoever may write to a share could otherwise leave a way to another user's rights there.
const LIMITS: MountLimits = MountLimits::CLOSED;

/// As `systemd-escape --path` gives it.
pub(super) fn unit_name(path: &str) -> String {
    let escape = |(index, byte): (usize, u8)| match byte {
        b'/' => "-".to_owned(),
        b'.' if index > 0 => ".".to_owned(),
        _ if byte.is_ascii_alphanumeric() || byte == b'_' => char::from(byte).to_string(),
        _ => format!("\\x{byte:02x}"),
    };
    path.trim_matches('/').bytes().enumerate().map(escape).collect()
}

pub fn is_export(resource: &ResourceId) -> bool {
    matches!(resource, ResourceId::File(path) if path.starts_with(EXPORTS_FOLDER))
}

pub(crate) fn plan(plan: &mut NodePlan, at: &Context) {
    let mut nfs_server = None;
    for share in &at.cluster.shares {
        match &share.export {
            Some(export) if export.server == at.position => {
                serve(plan, at, share, export);
                nfs_server = Some(Wanted::On);
            }
            Some(export) => mount(plan, at, share, export),
            None => {
                let topics =
                    [Topic::Volume, Topic::Export, Topic::Mount].map(|topic| topic(share.name.clone()));
                topics.into_iter().for_each(|topic| plan.spare(topic));
                plan.spare_packages(at.platform, &[Software::NfsServer, Software::NfsClient]);
                if at.facts().is_some_and(|facts| Topic::Export(share.name.clone()).is_claimed(facts)) {
                    nfs_server.get_or_insert(Wanted::Current);
                    if let Some(text) = exports::without_former_nodes(at, share) {
                        plan.section(Stage::Exports, Topic::Export(share.name.clone()), |plan| {
                            plan.file(exports_file(share), text).restarts(&[NFS_SERVER]);
                        });
                    }
                }
            }
        }
    }
    if let Some(wanted) = nfs_server {
        plan.service(&SERVER, wanted).about(Topic::FileServer);
    }
}

fn serve(plan: &mut NodePlan, at: &Context, share: &Share, export: &Export) {
    let path = &share.path;
    if let Some(volume) = export.lvm.as_ref().map(volume) {
        let device = volume.device();
        plan.section(Stage::Volumes, Topic::Volume(share.name.clone()), |plan| {
            plan.add(Resource::Volume(volume));
            mount_unit(plan, MountUnit { share, source: device, is_nfs: false });
            plan.service(&Daemon::named(&format!("{}.mount", unit_name(path))), Wanted::On);
            limit_live_mount(plan, share);
        });
    }
    // Without `lvm`, a volume that holds the share's files stays mounted.
    let keeps_volume = export.lvm.is_none()
        && at.facts().is_some_and(|facts| {
            Topic::Volume(share.name.clone()).is_claimed(facts) && facts.mount_at(path).is_some()
        });
    if keeps_volume {
        plan.spare(Topic::Volume(share.name.clone()));
    }
    plan.install(at.platform, &[Software::NfsServer]).held_units.push(NFS_SERVER.to_owned());
    plan.section(Stage::Exports, Topic::Export(share.name.clone()), |plan| {
        let is_undeclared = export.owner.is_none() && export.group.is_none() && export.mode.is_none();
        plan.folder(path, permissions(at, share, export), is_undeclared);
        // Without its volume, clients would write to the empty folder beneath.
        let only_mounted = export.lvm.is_some() || keeps_volume;
        let lines = exports::lines(at, path, export, only_mounted);
        plan.file(exports_file(share), managed(&lines)).restarts(&[NFS_SERVER]);
    });
}

/// What the file leaves out stays as it is on a folder that holds files.
fn permissions(at: &Context, share: &Share, export: &Export) -> Permissions {
    let is_state = share.path == at.site.roster.state_dir;
    let owner = export.owner.as_deref().unwrap_or(if is_state { "slurm" } else { "root" });
    let person = at.site.people.iter().find(|person| person.name == owner).map(|person| person.group.clone());
    let known = || {
        Some(at.facts()?.user(owner)?.gid)
            .and_then(|gid| at.facts()?.groups.iter().find(|group| group.gid == gid))
    };
    let group =
        person.or_else(|| known().map(|group| group.name.clone())).unwrap_or_else(|| owner.to_owned());
    let mode = match (&export.owner, &export.group) {
        (None, None) if share.homes || is_state => 0o755,
        (None, None) => 0o1777,
        _ => 0o2775,
    };
    let found = at.facts().and_then(|facts| facts.folders.get(&share.path));
    let found = found.filter(|folder| folder.entries.iter().any(|name| name != "lost+found"));
    let usual = found
        .map_or(Permissions { owner: owner.to_owned(), group, mode }, |folder| folder.permissions.clone());
    Permissions {
        owner: export.owner.clone().unwrap_or(usual.owner),
        group: export.group.clone().unwrap_or(usual.group),
        mode: export.mode.unwrap_or(usual.mode),
    }
}

fn mount(plan: &mut NodePlan, at: &Context, share: &Share, export: &Export) {
    plan.install(at.platform, &[Software::NfsClient]);
    let (path, name) = (&share.path, unit_name(&share.path));
    let found: Vec<_> =
        at.facts().iter().flat_map(|facts| &facts.mounts).filter(|mount| mount.path == *path).collect();

    let server = at.cluster.nodes[export.server].address;
    plan.section(Stage::Mounts, Topic::Mount(share.name.clone()), |plan| {
        mount_unit(plan, MountUnit { share, source: format!("{server}:{path}"), is_nfs: true });
        // After a boot without the server, the next access mounts it. Meanwhile nobody can write beneath it.
        let trigger = format!("{name}.automount");
        let text = render(AutomountUnit { path });
        plan.file(format!("/etc/systemd/system/{trigger}"), managed(&text));
        // A trigger cannot be laid under a mount that is there already.
        let is_covered = !found.is_empty() && !found.iter().any(|mount| mount.is_trigger());
        plan.service(&Daemon::named(&trigger), if is_covered { Wanted::AtBoot } else { Wanted::On });
        plan.service(&Daemon::named(&format!("{name}.mount")), Wanted::On).bears_on_jobs();
        limit_live_mount(plan, share);
    });
}

/// A unit's options count only when it mounts, and a mount that is there already may be in use.
fn limit_live_mount(plan: &mut NodePlan, share: &Share) {
    plan.add(Resource::MountLimits { path: share.path.clone(), limits: LIMITS });
}

/// It asks for no restart: a mount is never swapped beneath its users, and `site` refuses one of another source.
fn mount_unit(plan: &mut NodePlan, unit: MountUnit) {
    plan.file(format!("/etc/systemd/system/{}.mount", unit_name(&unit.share.path)), managed(&render(unit)));
}

#[derive(Template)]
#[template(path = "etc/systemd/system/FOLDER.mount", escape = "none")]
struct MountUnit<'a> {
    share: &'a Share,
    source: String,
    is_nfs: bool,
}

#[derive(Template)]
#[template(path = "etc/systemd/system/FOLDER.automount", escape = "none")]
struct AutomountUnit<'a> {
    path: &'a str,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_unit_is_named_after_its_path() {
        assert_eq!(
            ["/mnt/data-aura", "/.a/b.c/é_+"].map(unit_name),
            [r"mnt-data\x2daura", r"\x2ea-b.c-\xc3\xa9_\x2b"]
        );
    }
}
