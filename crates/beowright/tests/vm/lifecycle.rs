//! The lab itself.

use std::{fs, process::Command};

use crate::harness::{Lab, Ran, eventually};

const SITE: &str = r#"
name = "site"

[networks.cluster]
subnet = "192.168.0.0/24"
interface = "eth1"
gateway = { node = "aura", uplink = "eth0" }

[[nodes]]
names = "aura"
roles = ["controller", "compute"]
ssh_host = "aura.example.org"
addresses = { cluster = "192.168.0.1" }

[[nodes]]
names = "ignis"
addresses = { cluster = "192.168.0.2" }
hardware = { sockets = 2, cores_per_socket = 1, threads = 2, memory = "1G", gpus = "v100:2" }

[shares.data]
path = "/mnt/data"
server = "aura"
lvm = { group = "ubuntu-vg", size = "1.5T" }

[shares.given]
path = "/srv/given"
"#;

#[test]
fn virtual_machines_have_what_the_file_takes_for_granted() {
    let lab = Lab::up_vm(SITE, "debian-12");
    assert!(lab.file().contains("lvm = "), "{}", lab.file());
    let hardware = "nproc; stat -fc %T /sys/fs/cgroup; ls /sys/class/net; systemctl is-system-running --wait";
    assert_eq!(lab.root("aura", hardware), "6\ncgroup2fs\neth0\neth1\nlo\nrunning");
    assert_eq!(lab.root("ignis", hardware), "4\ncgroup2fs\neth1\nlo\nrunning");
    assert_eq!(lab.root("ignis", "stat -c '%t %T' /dev/nvidia*"), "c3 0\nc3 1");
    let programs = "command -v mpicc munged slurmd slurmctld exportfs mariadbd chronyd || true";
    assert_eq!(lab.root("ignis", programs), "/usr/bin/mpicc");
    lab.root("aura", "echo seen >/srv/given/note");
    assert_eq!(lab.root("ignis", "cat /srv/given/note"), "seen");
    over_the_network(&lab, "198.51.100.2").exits(0).says("aura");

    the_network_carries_nat_and_jumbo_frames(&lab);
    a_large_volume_is_served_over_nfs(&lab);
    nodes_come_back(&lab);

    let config = fs::read_to_string(lab.path("lab/ssh_config")).unwrap();
    let state = config.split_whitespace().find_map(|word| word.strip_suffix("/beowright")).unwrap();
    lab.run(&["lab", "down"]).exits(0);
    let lines = fs::read_dir("/proc").unwrap().flatten().flat_map(|one| fs::read(one.path().join("cmdline")));
    assert_eq!(lines.filter(|line| String::from_utf8_lossy(line).contains(state)).count(), 0);
    assert!(!fs::exists(state).unwrap());
}

fn over_the_network(lab: &Lab, address: &str) -> Ran {
    let mut ssh = Command::new("ssh");
    ssh.arg("-F").arg(lab.path("lab/ssh_config")).args([address, "hostname"]).output().unwrap().into()
}

fn the_network_carries_nat_and_jumbo_frames(lab: &Lab) {
    lab.root(
        "aura",
        "ip addr add 192.168.0.1/24 dev eth1; ip link set eth1 mtu 9000 up; sysctl net.ipv4.ip_forward=1
         nft 'add table nat; add chain nat out { type nat hook postrouting priority 100; }'
         nft add rule nat out oif eth0 masquerade",
    );
    lab.root("ignis", "ip link set eth1 mtu 9000; ping -c1 -w20 -Mdo -s8972 192.168.0.1");
    lab.root("ignis", "ip route add default via 192.168.0.1");
}

fn a_large_volume_is_served_over_nfs(lab: &Lab) {
    let install = "DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends";
    lab.root("ignis", &format!("{install} nfs-common"));
    lab.root("aura", &format!("{install} nfs-kernel-server"));
    lab.root(
        "aura",
        "lvcreate -L 1.5T -n data ubuntu-vg; mkfs.ext4 -q /dev/ubuntu-vg/data; lvextend -L +1T ubuntu-vg/data
         mkdir /mnt/data; mount /dev/ubuntu-vg/data /mnt/data; exportfs -o rw,no_root_squash 192.168.0.2:/mnt/data
         echo kept >/mnt/data/note; sync",
    );
    assert_eq!(
        lab.root("ignis", "mount -t nfs4 192.168.0.1:/mnt/data /mnt; cat /mnt/note; umount /mnt"),
        "kept"
    );
}

fn nodes_come_back(lab: &Lab) {
    let boot = || lab.try_as("root", "ignis", "cat /proc/sys/kernel/random/boot_id");
    lab.root("ignis", "ip link set eth1 down");
    over_the_network(lab, "192.168.0.2").exits(255);
    let before = boot().exits(0).stdout;
    lab.root("ignis", "systemd-run --on-active=1 --timer-property=AccuracySec=1 systemctl reboot");
    eventually("ignis has rebooted", || matches!(boot(), now if now.code == 0 && now.stdout != before));
    eventually("ignis is on its network", || over_the_network(lab, "192.168.0.2").code == 0);
    assert_eq!(lab.root("ignis", "cat /srv/given/note"), "seen");

    lab.run(&["lab", "power", "aura", "off"]).exits(0);
    lab.try_as("root", "aura", "true").exits(255).says("No route to host");
    // Without --vm, a lab stays what it is. The volume outgrows its disk, which grows with it.
    lab.edit("1.5T", "4T");
    lab.run(&["lab", "up"]).exits(0);
    let volume = "udevadm wait -t 60 /dev/ubuntu-vg/data; lvextend -qq -L 4T ubuntu-vg/data
                  mount /dev/ubuntu-vg/data /mnt/data; cat /mnt/data/note";
    assert_eq!(lab.root("aura", volume), "kept");
}
