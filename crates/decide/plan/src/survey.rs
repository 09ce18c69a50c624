//! What to ask each node before planning.

use platform::{PLATFORMS, Platform, Software};
use protocol::{
    Facts,
    stored::Copied,
    wire::{Exec, Look, Survey},
};
use spec::{Cluster, NodeAccess};

use crate::{
    Roster,
    services::{
        accounting,
        slurm::{SLURMCTLD, SLURMD},
    },
    site::{groups, ids},
};

pub const CLOUD_INIT: &str = "/etc/cloud/cloud.cfg.d";
pub const SSHD_CONFIG: &str = "/etc/ssh/sshd_config";

pub const SSHD: &str = "/usr/sbin/sshd";
pub const PAM_SSHD: &str = "/etc/pam.d/sshd";
pub const PACKET_FILTERS: [&str; 3] = ["/usr/sbin/iptables", "/sbin/iptables", "/usr/sbin/nft"];

/// Those of the file that may bring NVIDIA's driver.
pub(crate) fn nvidia_packages(cluster: &Cluster) -> impl Iterator<Item = &str> {
    cluster
        .packages
        .iter()
        .map(String::as_str)
        .filter(|name| name.starts_with("nvidia-") || name.starts_with("cuda"))
}

/// It has GPUs without a driver, and the file's packages may yet bring one.
pub fn awaits_gpu_driver(cluster: &Cluster, facts: &Facts) -> bool {
    facts.gpu_cards as usize > facts.gpus.len()
        && nvidia_packages(cluster).any(|name| !facts.packages.contains_key(name))
}

pub fn survey(cluster: &Cluster, roster: Option<&Roster>) -> Survey {
    let mut stat: Vec<_> = cluster.shares.iter().map(|share| share.path.clone()).collect();
    stat.push(CLOUD_INIT.to_owned());
    stat.extend(Platform::distinct(|platform| platform.paths.hosts_template.to_owned()));
    stat.extend([Copied::Claims, Copied::Ledger].into_iter().flat_map(Copied::paths));
    stat.push(crate::services::rdma::fabric_manager::PROGRAM.to_owned());
    stat.extend(crate::services::resolver::SIGNS_OF_DHCP_CLIENTS.map(str::to_owned));
    stat.extend(PACKET_FILTERS.map(str::to_owned));
    stat.extend(Platform::distinct(|platform| platform.slurm_file(accounting::CONF)));
    let mut read: Vec<_> = PLATFORMS.iter().map(Platform::slurm_conf).collect();
    if cluster.slurm.defaults == spec::SlurmDefaults::Slurm {
        read.extend(
            PLATFORMS.iter().map(|platform| platform.slurm_file(crate::services::confinement::GRES_CONF)),
        );
    }
    for name in crate::site::served::files(cluster) {
        read.extend(PLATFORMS.iter().map(|platform| platform.slurm_file(name)));
    }
    if cluster.slurm.node_access == NodeAccess::Jobs {
        read.push(PAM_SSHD.to_owned());
        read.extend(Platform::distinct(|platform| platform.paths.pam_session.to_owned()));
    }
    let exports = || cluster.shares.iter().filter_map(|share| Some((share, share.export.as_ref()?)));
    let has_keys = cluster.users.iter().any(|user| !user.ssh_keys.is_empty());
    read.extend([crate::services::munge::KEY, SSHD_CONFIG].map(str::to_owned));
    if crate::services::monitor::nodes(cluster).next().is_some() {
        let secrets = cluster.access_files().chain(cluster.webhook_files());
        read.extend(secrets.map(|file| file.path.to_string_lossy().into_owned()));
        read.extend(
            cluster.monitor.prometheus.map(|_| crate::services::monitor::prometheus::CONF.to_owned()),
        );
    }
    read.extend(cluster.shares.iter().map(crate::services::exports::file));
    read.extend(crate::services::interfaces::files_to_read(cluster));
    read.sort();
    read.dedup();
    let slurms =
        roster.into_iter().flat_map(|roster| [&roster.state_dir, &roster.spool_dir]).map(String::as_str);
    Survey {
        room: ["/", "/tmp", "/var/lib", "/var/log"].into_iter().chain(slurms).map(str::to_owned).collect(),
        accounts: [ids::keys_to_look_up(cluster, roster), groups::keys_to_look_up(cluster)].concat(),
        packages: nvidia_packages(cluster)
            .chain(Platform::distinct(|platform| platform.packages(Software::OpenSm)).concat())
            .map(str::to_owned)
            .collect(),
        slurms: true,
        units: [SLURMCTLD, SLURMD].map(str::to_owned).into(),
        folders: exports().map(|(share, _)| share.path.clone()).collect(),
        networking: cluster.networks.iter().any(|network| network.interface.is_some())
            || cluster.nodes.iter().any(|node| !node.interfaces.is_empty()),
        volumes: exports().any(|(_, export)| export.lvm.is_some()),
        probes: has_keys.then(|| Exec::new([SSHD, "-T"], 20)).into_iter().collect(),
        look: Look { stat, read },
    }
}

/// The files by which a folder shows that it holds a controller's state, and whose.
pub fn state_files(folder: &str) -> [String; 2] {
    ["clustername", "job_state"].map(|file| format!("{folder}/{file}"))
}

/// Where the scripts of queued jobs are. A copy of the state without them makes those jobs fail.
pub(crate) fn script_folders(folder: &str) -> impl Iterator<Item = String> {
    (0..10).map(move |digit| format!("{folder}/hash.{digit}"))
}

/// For the controller: the folder that Slurm uses now, and the one that it is to use.
pub fn state_look<'a>(folders: impl IntoIterator<Item = &'a str>) -> Look {
    let mut look = Look::default();
    for folder in folders {
        let [name, jobs] = state_files(folder);
        look.read.push(name);
        look.stat.extend(script_folders(folder).chain([jobs]));
    }
    look
}
