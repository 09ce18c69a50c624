//! `fabric port` and `fabric diff`.

use std::{io::Write, process::Stdio};

use crate::harness::{Sim, assert_has, field};

fn port_info(sim: &Sim, port: u8) -> String {
    sim.tool(&format!("smpquery -D portinfo 0,1 {port}"))
}

#[test]
fn a_port_changes_only_after_a_yes() {
    let sim = Sim::new("fat-tree");
    let answer = |line: &str, text: &str| {
        let mut child = sim
            .command(line)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        child.stdin.take().unwrap().write_all(text.as_bytes()).unwrap();
        String::from_utf8(child.wait_with_output().unwrap().stderr).unwrap()
    };
    assert_has(
        &answer("fabric port leaf1 3 disable", "n\n"),
        &["It cuts off node03.", "nothing was changed"],
    );
    sim.run("fabric port leaf1 3 disable", 2);
    assert_has(&sim.run("fabric port leaf1 3 enable", 0).err, &["enabled already"]);
    assert_eq!(field(&port_info(&sim, 3), "PhysLinkState"), "LinkUp");

    answer("fabric port leaf1 3 disable", "y\n");
    assert_eq!(field(&port_info(&sim, 3), "PhysLinkState"), "Disabled");
    sim.umad("fabric port leaf1 3 enable --yes", 0);
    assert_eq!(field(&port_info(&sim, 3), "PhysLinkState"), "Polling");

    // A host's cable is reset at the switch, from where the reply still finds its way.
    assert_eq!(sim.umad("fabric port node04 reset --yes --json", 0).json()["cut_off"][0], "node04");
    assert_eq!(field(&port_info(&sim, 4), "PhysLinkState"), "Polling");
}

#[test]
fn width_and_speed_are_set_and_nothing_else() {
    let sim = Sim::new("fat-tree");
    let before = port_info(&sim, 20);
    sim.umad("fabric port leaf1 20 width 1x --yes", 0);
    sim.run("fabric port leaf1 20 speed edr --yes", 0);
    let after = port_info(&sim, 20);
    assert_eq!(field(&after, "LinkWidthEnabled"), "1X");
    assert_eq!(field(&after, "LinkSpeedExtEnabled"), "14.0625 Gbps or 25.78125 Gbps");
    let changed = before
        .lines()
        .zip(after.lines())
        .filter(|(old, new)| old != new)
        .map(|(old, _)| old.split(':').next().unwrap());
    assert_eq!(
        changed.collect::<Vec<_>>(),
        ["LinkWidthEnabled", "LinkWidthActive", "LinkSpeedExtActive", "LinkSpeedExtEnabled"]
    );
    assert_has(&sim.run("fabric port leaf1 20 speed NDR --yes", 2).err, &["does not support NDR"]);
    assert_has(&sim.run("fabric port leaf1 37", 2).err, &["has no port 37"]);
}

#[test]
fn our_only_path_is_never_cut() {
    let sim = Sim::new("fat-tree");
    for line in ["leaf1 1 disable", "node01 disable", "leaf1 1 reset"] {
        assert_has(&sim.run(&format!("fabric port {line} --yes"), 2).err, &["only path"]);
    }
    assert_has(&sim.run("fabric port node09 disable --yes", 2).err, &["the other end, leaf3 port 1"]);
    assert_has(&sim.run("fabric port leaf1 19 disable", 2).err, &["No host is cut off"]);
    sim.console(&["Unlink {spine2}", "Unlink {spine3}", "Unlink {spine4}"]);
    assert_has(&sim.run("fabric port leaf1 19 disable --yes", 2).err, &["only path"]);
    assert_has(&sim.run("fabric port spine1 3 disable", 2).err, &["It cuts off node[09-12]."]);
    assert_eq!([1, 19].map(|port| field(&port_info(&sim, port), "PhysLinkState") == "LinkUp"), [true; 2]);
}

#[test]
fn a_diff_names_each_change_once_and_ignores_lids() {
    let sim = Sim::new("fat-tree");
    sim.run("fabric discover --save before", 0);
    sim.console(&["Baselid {node05}[1] 900"]);
    assert_eq!(sim.run("fabric port node05 --json", 0).json()["lid"], 900);
    sim.run("fabric diff before", 0);

    let leaf2 =
        format!("\"S-{}\"", &sim.run("fabric port leaf2 --json", 0).json()["guid"].as_str().unwrap()[2..]);
    let (moved, added) =
        (format!("Link {{node16}}[1] {leaf2}[3]"), format!("Link {{spine1}}[30] {leaf2}[30]"));
    sim.console(&["Unlink {node16}[1]", "Unlink {node07}", &moved, &added, "Unlink {leaf3}[22]"]);
    sim.settle();
    sim.run("lab break narrow node03", 0);
    let lines: Vec<_> = sim
        .run("fabric diff before", 1)
        .out
        .lines()
        .map(|line| line.split_whitespace().collect::<Vec<_>>().join(" "))
        .collect();
    let wanted = [
        "lost host node07 mlx5_0 (0x0002c9030000000e), at leaf2 port 3",
        "lost cable leaf3 port 22 <-> spine4 port 3",
        "degraded cable leaf1 port 3 <-> node03 mlx5_0 port 1: from 4x HDR to 1x HDR",
        "moved cable node16 mlx5_0 port 1: from leaf4 port 4 to leaf2 port 3",
        "added cable leaf2 port 30 <-> spine1 port 30",
    ];
    assert_eq!(lines, wanted);
}
