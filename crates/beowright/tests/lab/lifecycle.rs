//! The lab itself.

use std::{fs, process::Command, thread, time::Duration};

use crate::harness::{Lab, MINIMAL, eventually};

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

fn state_folder(lab: &Lab) -> String {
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
    let lab = Lab::up(MINIMAL, "debian-12");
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

    let mut up = lab.command(&["-f", "real.toml", "lab", "up"]).spawn().unwrap();
    eventually("the lab starts", || !own_processes(&state).is_empty());
    thread::sleep(Duration::from_millis(300));
    up.kill().unwrap();
    up.wait().unwrap();
    lab.run(&["lab", "down"]).exits(0);
    assert_gone(&lab, &state);
    lab.run(&["lab", "down"]).exits(0).says("There is no lab");
}

#[test]
fn a_file_with_keys_of_later_releases_boots_without_them() {
    let lab = Lab::up(include_str!("../../../spec/tests/data/three-pc.toml"), "debian-13");
    lab.run(&["-f", "real.toml", "lab", "up"]).exits(0).says("Left out: ").says("dhcp");
    lab.run(&["plan"]).exits(0).says("gnuplot-nox").says("+uid 2000, group alice (2000)");
}
