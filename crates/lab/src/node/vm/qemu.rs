//! QEMU's command line.

use std::{
    fs::File,
    path::Path,
    process::{Command, Stdio},
    thread,
};

use super::{cables, disks::Disks};
use crate::{
    image::VmImage,
    layout::{Accelerator, Layout, Node, Vm, VolumeGroup},
    node::Disk,
    state::Lab,
    switch, tool,
};

pub const PROGRAM: &str = "qemu-system-x86_64";

const KERNEL_OPTIONS: [&str; 3] = [
    "console=ttyS0 quiet net.ifnames=0 systemd.unified_cgroup_hierarchy=1",
    // A busy host must not be taken for a broken machine.
    "tsc=reliable no_timer_check nowatchdog rcupdate.rcu_cpu_stall_suppress=1 \
     systemd.default_timeout_start_sec=300",
    // These only save time.
    "mitigations=off cryptomgr.notests init_on_alloc=0 udev.children_max=2 \
     modprobe.blacklist=cfg80211,evdev,iTCO_wdt,lpc_ich,pcspkr,sha1_ssse3,sha256_ssse3,sha512_ssse3",
];
/// The lab's disks need not outlive a crash of the host, and what a node frees or zeroes takes no room.
const DRIVE_OPTIONS: &str = "if=none,cache=unsafe,discard=unmap,detect-zeroes=unmap";
const KVM: [&str; 4] = ["-accel", "kvm", "-cpu", "host"];
const PROBE_SECONDS: &str = "8";

impl Accelerator {
    /// Some hosts have a `/dev/kvm` on which guests fail or crawl, so only a kernel that boots counts.
    pub fn probe(image: &VmImage) -> Self {
        if File::options().read(true).write(true).open("/dev/kvm").is_err() {
            return Self::Tcg;
        }
        // Without a boot script, the initrd switches the machine off.
        let mut qemu = bare_machine(image);
        qemu.args(KVM);
        qemu.args(["-m", "512", "-smp", "2", "-no-reboot"]);
        let mut probe = tool::command("timeout");
        probe.args(["--signal=KILL", PROBE_SECONDS]).arg(qemu.get_program()).args(qemu.get_args());
        match tool::output(&mut probe, "try KVM") {
            Ok(console) if console.contains("Power down") => Self::Kvm,
            _ => Self::Tcg,
        }
    }
}

/// Newer vector instructions than Nehalem's are slower to emulate than the code that does without them.
fn emulation(layout: &Layout) -> [&'static str; 4] {
    let vms = layout.nodes.iter().filter_map(|node| node.machine.vm.as_ref());
    let cpus: usize = vms.map(|vm| vm.cpus.count() as usize).sum();
    // With far more threads than cores, CPUs spend their time waiting for one that is not running.
    let is_crowded = cpus > 2 * thread::available_parallelism().map_or(1, usize::from);
    let accelerator =
        if is_crowded { "tcg,thread=single,tb-size=512" } else { "tcg,thread=multi,tb-size=512" };
    ["-accel", accelerator, "-cpu", "Nehalem"]
}

fn bare_machine(image: &VmImage) -> Command {
    let mut qemu = tool::command(PROGRAM);
    qemu.args(["-nodefaults", "-no-user-config", "-display", "none", "-serial", "stdio"]);
    qemu.args(["-machine", "q35,sata=off,smbus=off,i8042=off"]);
    qemu.arg("-kernel").arg(&image.kernel).arg("-initrd").arg(&image.initrd);
    qemu.args(["-append", &KERNEL_OPTIONS.join(" ")]).stdin(Stdio::null());
    qemu
}

pub fn command(lab: &Lab, node: &Node, vm: &Vm, image: &VmImage) -> Command {
    let home = &lab.home();
    let (mut qemu, disks, cpus) = (bare_machine(image), Disks::of(home, node), vm.cpus);
    qemu.args(if lab.accelerator == Some(Accelerator::Kvm) { KVM } else { emulation(&lab.layout) });
    let mut option = |name: &str, value: String| {
        qemu.arg(name).arg(value);
    };
    option("-smp", format!("sockets={},cores={},threads={}", cpus.sockets, cpus.cores, cpus.threads));
    option("-m", format!("{}M", vm.memory_mib));
    option("-fw_cfg", format!("name=opt/beowright/boot,file={}", disks.boot_script().display()));
    option("-device", "virtio-rng-pci".into());

    let mut drive = |serial: &str, format: &str, file: &Path| {
        option("-drive", format!("id={serial},format={format},{DRIVE_OPTIONS},file={}", file.display()));
        option("-device", format!("virtio-blk-pci,drive={serial},serial={serial},num-queues=1"));
    };
    drive("system", "qcow2", &disks.system());
    vm.volume_groups.iter().for_each(|group| drive(&disk_serial(group), "raw", &disks.of_group(group)));

    let cards =
        node.machine.ports.iter().map(|port| (cables::tap(port), switch::mac(node.number, port.bridge)));
    for (tap, mac) in cards.chain([(cables::CONSOLE_TAP.into(), cables::CONSOLE_MAC.into())]) {
        option("-netdev", format!("tap,id={tap},ifname={tap},script=no,downscript=no"));
        option("-device", format!("virtio-net-pci,netdev={tap},mac={mac},romfile="));
    }
    for path in &node.machine.shares {
        let (tag, folder) = (share_tag(path), Disk::share(home, path));
        option("-fsdev", format!("local,id={tag},security_model=passthrough,path={}", folder.display()));
        option("-device", format!("virtio-9p-pci,fsdev={tag},mount_tag={tag}"));
    }
    qemu
}

pub fn share_tag(mount_point: &str) -> String {
    format!("share-{}", tool::digest(mount_point))
}

pub fn disk_serial(group: &VolumeGroup) -> String {
    format!("group-{}", tool::digest(&group.name))
}
