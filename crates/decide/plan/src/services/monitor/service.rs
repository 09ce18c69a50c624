//! The units of a monitor node. `serve` has no privileges; a second unit asks Slurm for it.

use protocol::{FileState, Permissions, Resource, Topic, Wanted};
use spec::{MonitorPlaces, Source};

use super::{NAME, fingerprint, launcher, launching, managed};
use crate::{NodePlan, Stage, blueprint::Context, node_plan::Daemon};

pub const CLUSTER_FILE: &str = "/etc/beowright/monitor/cluster.toml";
pub const SLURM_SOCKET: &str = "/run/beowright-monitor-slurm.socket";
const FOLDER: &str = "/etc/beowright/monitor";
/// systemd makes it anew for each start.
const RUNTIME: &str = "/run/beowright-monitor";
const SANDBOX: &str = include_str!("sandbox.conf");
const UDEV_RULE: &str =
    "SUBSYSTEM==\"infiniband_mad\", KERNEL==\"umad*\", GROUP=\"beowright-monitor\", MODE=\"0660\"\n";

pub fn plan(plan: &mut NodePlan, at: &Context, private_key: &str) {
    let [ssh_config, key, node_name_map] =
        ["ssh_config", "key", "node-name-map"].map(|name| format!("{FOLDER}/{name}"));
    let places = MonitorPlaces {
        ssh_user: NAME,
        ssh_config: &ssh_config,
        secrets: RUNTIME,
        node_name_map: &node_name_map,
    };
    let copy = Source::new(CLUSTER_FILE, &at.site.carried.text).for_monitor(at.cluster, &places);
    let unit = include_str!("monitor.service").replace("@NODE@", at.node.name.as_str());
    let unit = unit.replace("@SANDBOX@\n", SANDBOX);
    let for_service = Permissions { owner: "root".to_owned(), ..Permissions::of(NAME, 0o640) };
    let [readable, runnable] = [0o644, 0o755].map(|mode| Permissions::of("root", mode));
    let units = "/etc/systemd/system";
    let files = [
        (CLUSTER_FILE.to_owned(), managed(&copy), for_service),
        (ssh_config.clone(), managed(&client_settings(at, &key)), readable.clone()),
        (format!("{FOLDER}/prepare"), preparation(at), runnable.clone()),
        (format!("{FOLDER}/slurm"), launching("agent-slurm"), runnable),
        (format!("/etc/udev/rules.d/90-{NAME}.rules"), managed(UDEV_RULE), readable.clone()),
        (format!("{units}/{NAME}-slurm.socket"), managed(include_str!("slurm.socket")), readable.clone()),
        (
            format!("{units}/{NAME}-slurm@.service"),
            managed(include_str!("slurm.service")) + SANDBOX,
            readable.clone(),
        ),
        (format!("{units}/{NAME}.service"), managed(&unit), readable),
    ];
    plan.section(Stage::Monitor, Topic::Monitor, |plan| {
        let state =
            FileState::Regular { content: private_key.into(), permissions: Permissions::of(NAME, 0o400) };
        plan.add(Resource::File { path: key.clone(), state: Some(state), secret: true }).restarts(&[NAME]);
        if let Some(names) = &at.site.carried.node_name_map {
            plan.file(&node_name_map, names.clone()).restarts(&[NAME]);
        }
        for (path, content, permissions) in files {
            plan.file_as(path, content, permissions).restarts(&[NAME]);
        }
        let port = Some(at.cluster.monitor.listen.port());
        plan.service(&Daemon { port, ..Daemon::new(NAME, Stage::Monitor) }, Wanted::On);
    });
}

/// The first value of a setting counts, so the site's own file may add a port but loosen nothing.
fn client_settings(at: &Context, key: &str) -> String {
    format!(
        "IdentityFile {key}\nIdentitiesOnly yes\nPreferredAuthentications publickey\nBindAddress {}\n\
         StrictHostKeyChecking yes\nUserKnownHostsFile /dev/null\nUpdateHostKeys no\nControlPath none\n\
         Include /etc/ssh/ssh_config\n",
        at.node.address
    )
}

/// Root runs this before each start, to hand the service what it could not read itself.
fn preparation(at: &Context) -> String {
    let mut script = include_str!("prepare.sh").replace("@LAUNCHER@", &launcher());
    let mut program = at.site.carried.program.iter().flat_map(|words| words.rsplit('/').nth(1));
    script += &format!(
        "\n# Another build restarts the service. This one is {}.\n",
        program.next().unwrap_or("unknown")
    );
    for file in at.cluster.access_files().chain(at.cluster.webhook_files()) {
        script += &format!("hand_over {} {} # {}\n", file.path.display(), file.key, fingerprint(at, file));
    }
    format!("#!/bin/sh\n{}", managed(&script))
}
