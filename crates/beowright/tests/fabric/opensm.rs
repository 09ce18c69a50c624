//! The files that `render` writes for the GPU example, in real OpenSM.

use std::{
    fs,
    process::{Child, Stdio},
    time::{Duration, Instant},
};

use crate::harness::{Sim, assert_has, eventually};

const MORE: &str =
    "\n[infiniband.qos.bulk]\nservice_level = 9\nweight = 16\n\n[infiniband.partitions.all]\npkey = 0x10\n";

struct Manager(Child);

impl Drop for Manager {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

fn start(sim: &Sim, node: &str) -> Manager {
    let etc = format!("files/{node}/etc/opensm");
    let flags =
        format!("-F {etc}/opensm.conf -P {etc}/partitions.conf -Y {etc}/qos-policy.conf -f {node}.log");
    let mut command = sim.preloaded("/usr/sbin/opensm", &flags);
    fs::create_dir(sim.path(node)).unwrap();
    command.envs([("OSM_CACHE_DIR", sim.path(node)), ("OSM_TMP_DIR", sim.path(node))]);
    Manager(command.env("SIM_HOST", sim.id(node)).stdout(Stdio::null()).spawn().unwrap())
}

#[test]
fn the_policy_reaches_the_ports_and_the_standby_takes_over() {
    let file = include_str!("../../../../examples/gpu-ib.toml").to_owned() + MORE;
    let sim = Sim::with_files("cluster", &[("cluster.toml", file.as_bytes())]);
    sim.run("render files --assume debian-12", 0);
    sim.run("lab break no-sm", 0);
    let log = |node| fs::read_to_string(sim.path(&format!("{node}.log"))).unwrap_or_default();
    let standby = start(&sim, "head2");
    eventually("the subnet is up", || log("head2").contains("SUBNET UP"));
    let master = start(&sim, "head1");
    await_master(&sim, 14);
    eventually("the master has swept", || log("head1").contains("SUBNET UP"));
    assert_has(&log("head1"), &["ftree tables configured on all switches"]);
    assert!(!log("head1").contains("ERR AC") && !log("head1").contains("PARSE ERROR"), "{}", log("head1"));
    all_is_as_declared(&sim);

    drop(master);
    await_master(&sim, 13);
    all_is_as_declared(&sim);
    drop(standby);
}

fn await_master(sim: &Sim, priority: u8) {
    let began = Instant::now();
    loop {
        let listed = crate::harness::finish(sim.command("fabric sm --json"), &[0, 1]).json();
        let masters = listed["managers"].as_array().unwrap().iter().filter(|one| one["state"] == "master");
        if masters.map(|master| master["priority"].as_u64()).eq([Some(priority.into())]) {
            return;
        }
        assert!(began.elapsed() < Duration::from_secs(180), "{listed}");
        std::thread::sleep(Duration::from_secs(1));
    }
}

fn all_is_as_declared(sim: &Sim) {
    let hosts = sim.run("fabric hosts --json", 0).json();
    let lid = |name: &str| {
        let mut all = hosts["hosts"].as_array().unwrap().iter();
        all.find(|host| host["name"].as_str().unwrap().starts_with(name)).unwrap()["lid"].to_string()
    };
    let gpu = lid("gpu08");
    for port in [gpu.as_str(), "-D 0,1 2"] {
        assert_has(
            &sim.tool(&format!("smpquery vlarb {port}")),
            &["VL    : |0x0 |0x1 |0x2 |", "WEIGHT: |0x40|0xC0|0x10|"],
        );
        assert_has(&sim.tool(&format!("smpquery sl2vl {port}")), &["| 0| 1| 0| 0| 0| 0| 0| 0| 0| 2| 0|"]);
    }
    assert_has(&sim.tool(&format!("smpquery pkeys {gpu}")), &["0xffff 0x8010"]);
    for (from, level) in [("gpu01", "0x1"), ("head1", "0x9")] {
        let ask = || {
            crate::harness::finish(
                sim.preloaded("/usr/sbin/saquery", &format!("--src-to-dst {}:{gpu}", lid(from))),
                &[0, 1, 110, 255],
            )
            .out
        };
        eventually(&format!("the path from {from} has the level {level}"), || {
            ask().lines().any(|line| line.trim().starts_with("sl.") && line.ends_with(level))
        });
    }
}
