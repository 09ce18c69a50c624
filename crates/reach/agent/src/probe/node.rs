//! The first round: all that a node can tell by itself.

use std::path::Path;

use protocol::{
    evidence::{Daemon, Examine, NodeEvidence, Probed, SlurmConf},
    expected::Expected,
};

use crate::probe::{
    background::Pending,
    conf, daemons, equipment, files, folders,
    installation::Installation,
    inventory, jobs, mounts, network,
    processes::{self, Processes},
    scripts,
    shares::{self, Exports, TokenFile},
    units::Units,
};

/// What most probes need to know first.
#[derive(Clone)]
pub struct Setting {
    /// Without a domain, as Slurm uses it.
    pub hostname: String,
    pub is_primary: bool,
    pub processes: Processes,
    pub installation: Installation,
    pub conf: Probed<SlurmConf>,
    /// Those that should run here.
    pub daemons: Vec<Daemon>,
}

impl Setting {
    fn find(expected: &Expected, hostname: &str, nonce: &str, exports: &Exports) -> Self {
        let hostname = hostname.split('.').next().unwrap_or_default().to_owned();
        let processes = processes::find();
        let own = (processes.clone(), expected.name.to_string(), hostname.clone(), nonce.to_owned());
        // Slurm and its file may lie on a share.
        let located = Pending::of_files(move || {
            let (processes, name, hostname, nonce) = own;
            let installation = Installation::locate(&processes);
            let conf = conf::read(&installation, [&name, &hostname], &nonce);
            (installation, conf)
        });
        let unread = |why| (Installation::default(), Err(format!("Slurm's files cannot be read: {why}")));
        let (installation, conf) = located.wait().unwrap_or_else(unread);
        let is_primary = expected.duties.primary;
        let mut setting = Self { hostname, is_primary, processes, installation, conf, daemons: Vec::new() };
        setting.daemons = daemons::wanted(expected, &setting, exports);
        setting
    }
}

pub struct Found {
    pub evidence: NodeEvidence,
    pub credential: Option<String>,
    pub tokens: Vec<TokenFile>,
    pub installation: Installation,
}

/// Without a `call`, it gathers only what the health check needs.
pub fn examine(expected: &Expected, call: Option<&Examine>) -> Found {
    let hostname = crate::tools::hostname().unwrap_or_default();
    let own_name = hostname.clone();
    let own_addresses = Pending::of_command(move || network::resolve(&Installation::default(), &own_name));
    let hung_mounts = mounts::find_hung();
    let exports = Exports::read();
    let shares = shares::probe(expected, call, &exports);
    let setting = Setting::find(expected, &hostname, call.map_or("", |call| &call.nonce), &exports);
    let folders = folders::probe(&setting);
    let equipment = equipment::start(expected, &setting, call.is_some());
    let scripts = scripts::start(expected, &setting.installation);
    let jobs = jobs::start(expected, &setting, call);

    let (daemons, inventory, credential) = match call {
        None => (daemons::glance(&setting), None, None),
        Some(call) => {
            let installation = setting.installation.clone();
            let units =
                Pending::of_command(move || Units::read(&installation).map(|units| (units.of_note(), units)));
            let daemons = daemons::question(&setting);
            let mut inventory = inventory::start(expected, &setting, &call.nonce)();
            let units = units.wait().flatten();
            let (daemons, answers) = daemons(units.as_ref().ok().map(|(_, all)| all));
            inventory.units = units.map(|(of_note, _)| of_note);
            inventory.view = answers.view;
            (daemons, Some(inventory), answers.credential)
        }
    };
    // The mounts are listed after the shares have woken theirs.
    let (shares, tokens) = shares();
    let (devices, gres) = equipment();
    let exists = |path: &str| Path::new(path).exists();
    let evidence = NodeEvidence {
        hostname,
        interfaces: network::interfaces(),
        hardware: crate::tools::discover_hardware(Path::new("/")).map_err(|error| error.to_string()),
        logical_cpus: logical_cpus(),
        exports: exports.0.to_vec(),
        live_exports: call.and_then(|_| shares::live_exports()),
        is_container: exists("/run/systemd/container") || exists("/.dockerenv"),
        has_rdma: !files::entries("/sys/class/infiniband").is_empty(),
        memlock_ceiling: processes::limits(1).get(processes::MEMLOCK).and_then(|(_, hard)| hard.parse().ok()),
        has_cgroup_v2: exists("/sys/fs/cgroup/cgroup.controllers"),
        has_dbus: exists("/run/dbus/system_bus_socket"),
        mounts: mounts::list(),
        reverted: crate::tools::reverted(),
        own_addresses: own_addresses.wait().flatten(),
        hung_mounts: hung_mounts(),
        folders: folders(),
        scripts: scripts(),
        jobs: Some(jobs()),
        shares,
        conf: setting.conf,
        daemons,
        devices,
        gres,
        inventory,
    };
    Found { evidence, credential, tokens, installation: setting.installation }
}

/// Those that are online have a topology.
fn logical_cpus() -> u32 {
    let entries = files::entries("/sys/devices/system/cpu");
    entries.iter().filter(|entry| entry.join("topology/thread_siblings_list").exists()).count() as u32
}
