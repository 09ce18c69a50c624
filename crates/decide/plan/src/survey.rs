//! What to ask each node before planning.

use protocol::{
    Facts,
    stored::Copied,
    wire::{Exec, Look, Survey},
};
use spec::{Cluster, NodeAccess};

use crate::{
    RELEASES, Release, Roster,
    services::{
        accounting,
        slurm::{SLURMCTLD, SLURMD},
    },
    site::{groups, ids},
};

/// Every Slurm package of the distribution depends on this one.
pub const SLURM_PLUGINS: &str = "slurm-wlm-basic-plugins";
/// It is there as soon as dpkg has unpacked the package, so also after an installation that was cut off.
pub const SLURM_PLUGINS_RECORD: &str = "/var/lib/dpkg/info/slurm-wlm-basic-plugins.list";
/// SchedMD's own packages.
pub const FOREIGN_SLURM_PACKAGE: &str = "slurm-smd";
pub const SLURM_PROGRAMS: [&str; 3] = ["sbin/slurmctld", "sbin/slurmd", "bin/sinfo"];
pub const FOREIGN_PREFIXES: [&str; 3] = ["/usr/local", "/opt/slurm", "/usr/local/slurm"];
pub const CLOUD_INIT: &str = "/etc/cloud/cloud.cfg.d";
pub const HOSTS_TEMPLATE: &str = "/etc/cloud/templates/hosts.debian.tmpl";
pub const SSHD_CONFIG: &str = "/etc/ssh/sshd_config";

pub const SSHD: &str = "/usr/sbin/sshd";
pub const PAM_SSHD: &str = "/etc/pam.d/sshd";
pub const PAM_SESSION: &str = "/etc/pam.d/common-session";
pub const PACKET_FILTERS: [&str; 3] = ["/usr/sbin/iptables", "/sbin/iptables", "/usr/sbin/nft"];

pub fn pmix_plugin() -> String {
    format!(
        "/usr/lib/{}-linux-gnu/slurm-wlm/mpi_pmix.so",
        std::env::consts::ARCH.replace("powerpc64", "powerpc64le")
    )
}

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
    for prefix in FOREIGN_PREFIXES.into_iter().chain(["/usr"]) {
        stat.extend(SLURM_PROGRAMS.map(|program| format!("{prefix}/{program}")));
    }
    stat.extend([
        CLOUD_INIT.to_owned(),
        HOSTS_TEMPLATE.to_owned(),
        SLURM_PLUGINS_RECORD.to_owned(),
        pmix_plugin(),
    ]);
    stat.extend([Copied::Claims, Copied::Ledger].into_iter().flat_map(Copied::paths));
    stat.push(crate::services::rdma::fabric_manager::PROGRAM.to_owned());
    stat.extend(PACKET_FILTERS.map(str::to_owned));
    stat.extend(RELEASES.iter().map(|release| release.slurm_file(accounting::CONF)));
    let mut read: Vec<_> = RELEASES.iter().map(Release::slurm_conf).collect();
    if cluster.slurm.defaults == spec::SlurmDefaults::Slurm {
        read.extend(
            RELEASES.iter().map(|release| release.slurm_file(crate::services::confinement::GRES_CONF)),
        );
    }
    for name in crate::site::served::files(cluster) {
        read.extend(RELEASES.iter().map(|release| release.slurm_file(name)));
    }
    if cluster.slurm.node_access == NodeAccess::Jobs {
        read.extend([PAM_SSHD, PAM_SESSION].map(str::to_owned));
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
        packages: [SLURM_PLUGINS, FOREIGN_SLURM_PACKAGE]
            .into_iter()
            .chain(nvidia_packages(cluster))
            .chain([crate::services::opensm::PACKAGE])
            .map(str::to_owned)
            .collect(),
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
