//! The process that is a node's power supply: it runs the container, serves its packages and reboots it.

use std::{
    os::{fd::AsRawFd, unix::process::CommandExt},
    path::Path,
    process::{self, Command, ExitStatus, Stdio},
};

use nix::{
    mount::{MntFlags, MsFlags, mount, umount2},
    sys::stat::{Mode, umask},
    unistd,
};

use super::Disk;
use crate::{
    cgroup::Group,
    error::{Context, Error},
    layout::{Node, Port},
    namespace,
    packages::relay,
    ssh,
    state::Home,
    switch, tool,
};

/// How `systemd-nspawn --keep-unit` says that the container asked for a reboot.
const REBOOT_STATUS: i32 = 133;

pub fn keep(home: &Home, name: &str) -> Result<(), Error> {
    detach();
    let lab = home.load_existing()?;
    let node = lab.node(name)?;
    let image = lab.image.as_deref().ok_or("`lab up` did not finish").doing("find the lab's image")?;
    let group = Group::of_node(home, node.number);
    group.join_as_keeper()?;

    let network = relay::serve_in_new_network(&lab.mirror)?;
    let network_path = format!("/proc/{}/fd/{}", process::id(), network.as_raw_fd());
    switch::plug(home, node, &network_path)?;
    let machine = Machine { home, node, disk: Disk::of(home, node), group, network: network_path };
    let status = namespace::on_own_thread(|| machine.run(image));
    switch::unplug(home, node);

    match status?.code() {
        // Starting afresh gives the node a new network namespace, without the last boot's routes and rules.
        Some(REBOOT_STATUS) => Err(home.internal("keep").args([&home.id, name]).exec()).doing("reboot"),
        _ => Ok(()),
    }
}

/// Lets go of the caller's terminal and of any pipe that it is waiting on.
fn detach() {
    // After a reboot this process leads its session already.
    let _ = unistd::setsid();
    umask(Mode::from_bits_truncate(0o022));
    let open: Vec<i32> = tool::entries(Path::new("/proc/self/fd"))
        .filter_map(|entry| entry.file_name().to_str()?.parse().ok())
        .collect();
    for descriptor in open.into_iter().filter(|descriptor| *descriptor > 2) {
        let _ = unistd::close(descriptor);
    }
}

struct Machine<'a> {
    home: &'a Home,
    node: &'a Node,
    disk: Disk,
    group: Group,
    network: String,
}

impl Machine<'_> {
    fn run(&self, image: &Path) -> Result<ExitStatus, Error> {
        namespace::enter_private_mounts()?;
        // nspawn keeps files in /run, and would leave them on the host when it is killed.
        mount(Some("tmpfs"), "/run", Some("tmpfs"), MsFlags::empty(), Some("mode=755"))
            .doing("mount /run")?;
        self.disk.mount(image)?;
        if !self.disk.is_installed(self.node) {
            self.install()?;
        }
        let mut boot = self.nspawn();
        // systemd 256 and 257 boot on a cgroup v1 host only when told to.
        boot.args(["--console=read-only", "--boot", "--", "SYSTEMD_CGROUP_ENABLE_LEGACY_FORCE=1"]);
        let status = boot.status().doing("run systemd-nspawn")?;
        self.group.destroy_machine()?;
        umount2(&self.disk.root(), MntFlags::MNT_DETACH).at("unmount", &self.disk.root())?;
        Ok(status)
    }

    /// Runs inside the container, where no link on the node's disk can lead to the host's files.
    fn install(&self) -> Result<(), Error> {
        let Node { name, login, ports, .. } = self.node;
        let mut install = self.nspawn();
        install.args(["--console=pipe", "--", "/bin/sh", "-euc", include_str!("install.sh"), "install"]);
        install.args([name, &login.name, &login.uid.to_string(), ssh::public_key(self.home)?.trim()]);
        for port in ports {
            install.arg(&port.interface).arg(network_unit(port));
        }
        tool::output(&mut install, &format!("set up the disk of {name}"))?;
        self.group.destroy_machine()?;
        self.disk.record_installed(self.node)
    }

    fn nspawn(&self) -> Command {
        let mut nspawn = self.home.internal("in-machine-cgroup");
        nspawn.arg(tool::command("systemd-nspawn").get_program());
        nspawn.stdin(Stdio::null()).env_clear().envs([
            ("PATH", tool::SYSTEM_PATH),
            ("SYSTEMD_NSPAWN_API_VFS_WRITABLE", "network"),
            ("SYSTEMD_NSPAWN_LOCK", "0"),
        ]);
        nspawn.arg("--directory").arg(self.disk.root());
        nspawn.arg(format!("--network-namespace-path={}", self.network));
        nspawn.args([
            "--quiet",
            "--machine=node",
            "--register=no",
            "--keep-unit",
            "--settings=no",
            "--resolv-conf=off",
            "--timezone=off",
            "--link-journal=no",
            "--capability=CAP_NET_ADMIN,CAP_IPC_LOCK",
            "--drop-capability=CAP_SYS_TIME,CAP_SYS_MODULE,CAP_SYS_RAWIO,CAP_WAKE_ALARM",
            // Where root may not raise limits, the node could never get back above nspawn's low defaults.
            "--rlimit=RLIMIT_NOFILE=1024:524288",
            "--rlimit=RLIMIT_MEMLOCK=8M:infinity",
        ]);
        for path in &self.node.shares {
            let escaped = path.replace('\\', "\\\\").replace(':', "\\:");
            nspawn.arg(format!("--bind={}:{escaped}", Disk::share(self.home, path).display()));
        }
        nspawn
    }
}

fn network_unit(Port { network, interface, address }: &Port) -> String {
    let admin = switch::admin_address(*network);
    format!(
        "[Match]\nName={interface}\n\n[Network]\nAddress={address}\nLinkLocalAddressing=no\nIPv6AcceptRA=no\n\n\
         [Route]\nDestination={admin}/32\nScope=link\n"
    )
}
