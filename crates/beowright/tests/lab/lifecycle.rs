//! The lab itself.

use std::{fs, process::Command, thread, time::Duration};

use crate::harness::{Lab, MINIMAL, Ran, eventually};

fn host_network() -> Vec<u8> {
    Command::new("sh").args(["-c", "ip -br link; ip -br addr; ip route"]).output().unwrap().stdout
}

/// The processes that the lab started: each of its own has the lab's state folder among its arguments.
fn own_processes(state: &str) -> Vec<i32> {
    let processes = fs::read_dir("/proc").unwrap().flatten();
    let is_own = |entry: &fs::DirEntry| {
        fs::read(entry.path().join("cmdline"))
            .is_ok_and(|line| String::from_utf8_lossy(&line).contains(state))
    };
    processes.filter(is_own).filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect()
}

pub fn state_folder(lab: &Lab) -> String {
    let config = fs::read_to_string(lab.path("lab/ssh_config")).unwrap();
    let start = config.find("/var/lib/beowright-lab/").unwrap();
    config[start..].split('/').take(5).collect::<Vec<_>>().join("/")
}

#[track_caller]
fn assert_gone(lab: &Lab, state: &str) {
    let id = state.rsplit('/').next().unwrap();
    assert_eq!(own_processes(state), [0; 0]);
    assert!(!fs::exists(state).unwrap() && !lab.path("lab").exists());
    assert!(!fs::read_to_string("/proc/mounts").unwrap().contains(id));
    let cgroups = Command::new("find")
        .args(["/sys/fs/cgroup", "-maxdepth", "4", "-name", &format!("*{id}*")])
        .output()
        .unwrap();
    assert_eq!(String::from_utf8_lossy(&cgroups.stdout), "");
}

#[test]
fn down_leaves_nothing_behind_even_after_a_crash() {
    let network = host_network();
    let lab = Lab::up(MINIMAL, "debian-13");
    assert_eq!(host_network(), network);
    assert_eq!(
        lab.root("ignis", "cat /proc/1/comm; command -v python3 gcc munged slurmd || true"),
        "systemd"
    );
    let state = state_folder(&lab);

    let processes = own_processes(&state);
    assert!(!processes.is_empty());
    for process in processes {
        let _ = nix::sys::signal::kill(nix::unistd::Pid::from_raw(process), nix::sys::signal::SIGKILL);
    }
    lab.run(&["lab", "down"]).exits(0);
    assert_gone(&lab, &state);

    let mut up = lab.command(&["-f", "real.toml", "lab", "up", "--release", "debian-13"]).spawn().unwrap();
    eventually("the lab starts", || !own_processes(&state).is_empty());
    thread::sleep(Duration::from_millis(300));
    up.kill().unwrap();
    up.wait().unwrap();
    lab.run(&["lab", "down"]).exits(0);
    assert_gone(&lab, &state);
    lab.run(&["lab", "down"]).exits(0).says("There is no lab");
}

#[test]
#[ignore = "slow: scripts/test --slow runs it"]
fn a_site_starts_as_its_machines_would_after_an_installation() {
    let file = include_str!("../../../../examples/three-pc.toml").to_owned() + MOVER;
    let lab = Lab::up(&file, "debian-13");
    lab.run(&["-f", "real.toml", "lab", "up"]).exits(0).says("Left out: shares.data.server");
    for kept in ["dhcp = ", "ssh_host = \"198.51.100.2\"", "ssh_host = \"192.168.0.253\""] {
        assert!(lab.file().contains(kept), "no {kept} in\n{}", lab.file());
    }
    assert_eq!(lab.root("aura", "cat /sys/class/net/eno1/{operstate,mtu}"), "down\n1500");
    assert_eq!(lab.root("vespa", "stat -c '%t %T %a' /dev/nvidia*"), "c3 0 666\nc3 1 666");
    over_the_network(&lab, "198.51.100.2").exits(0);
    over_the_network(&lab, "192.168.0.2").exits(0).says("192.168.0.254 ");

    packages_come_only_through_nat(&lab);
    a_node_that_moved_is_left_alone(&lab);

    lab.root("rympha", "ip link set eno1 mtu 9000");
    lab.root("ignis", "ip link set eno1 mtu 9000; ping -c1 -Mdo -s8972 192.168.0.2; ip link set eno1 down");
    over_the_network(&lab, "192.168.0.3").exits(255);
    assert_eq!(lab.root("ignis", "hostname"), "ignis");
}

const MOVER: &str = r#"
[[nodes]]
names = "vespa"
ssh_host = "vespa.example.org"
addresses = { cluster = "192.168.0.4" }
hardware = { sockets = 1, cores_per_socket = 2, threads = 1, memory = "2G", gpus = "v100:2" }
"#;

fn over_the_network(lab: &Lab, address: &str) -> Ran {
    let mut ssh = Command::new("ssh");
    ssh.arg("-F").arg(lab.path("lab/ssh_config"));
    ssh.args(["-oStrictHostKeyChecking=accept-new", address, "echo $SSH_CLIENT"]).output().unwrap().into()
}

fn packages_come_only_through_nat(lab: &Lab) {
    let fetch = "cd /tmp; apt-get -o Acquire::Retries=0 -o Acquire::http::Timeout=2 download hello";
    lab.try_as("root", "rympha", fetch).exits(100).says("198.51.100.1");
    lab.root(
        "aura",
        "ip addr add 192.168.0.1/24 dev eno1; ip link set eno1 up; sysctl net.ipv4.ip_forward=1",
    );
    lab.root("rympha", "ip route add default via 192.168.0.1; ping -c1 192.168.0.1");
    lab.try_as("root", "rympha", "ping -c1 -W1 198.51.100.1").exits(1);
    lab.root(
        "aura",
        "nft 'add table nat; add chain nat out { type nat hook postrouting priority 100; }; add rule nat out oif enp111s0 masquerade'",
    );
    lab.root("rympha", fetch);
    let look_up = "echo nameserver 192.0.2.53 >/etc/resolv.conf; timeout 4 getent hosts a.invalid";
    lab.try_as("root", "rympha", look_up).exits(2);
}

fn a_node_that_moved_is_left_alone(lab: &Lab) {
    let known_hosts = || fs::read_to_string(lab.path("lab/known_hosts")).unwrap();
    assert!(!known_hosts().contains("192.168.0.4"));
    lab.root("vespa", "ip -4 addr flush dev eno1; ip addr add 192.168.0.44/24 dev eno1");
    over_the_network(lab, "192.168.0.44").exits(0);
    lab.edit("192.168.0.4\"", "192.168.0.44\"");
    lab.run(&["lab", "up"]).exits(0);
    assert!(known_hosts().contains("192.168.0.44"));
    lab.edit("ssh_host = \"192.168.0.253\"", "");
    assert_eq!(lab.run(&["lab", "up"]).exits(0).stderr, "");
    over_the_network(lab, "192.168.0.44").exits(0);
}
