//! `top` and `counters --interval`.

use std::{
    fs::File,
    io::{BufRead, BufReader, Read, Write},
    process::Stdio,
};

use nix::{
    pty::{Winsize, openpty},
    sys::{
        signal::{Signal, kill},
        termios::{LocalFlags, tcgetattr},
    },
    unistd::Pid,
};
use serde_json::Value;

use crate::harness::{Sim, assert_has};

#[test]
fn rates_survive_a_reset_and_are_unknown_at_saturation() {
    let sim = Sim::new("fat-tree");
    let set = |settings: &[&str]| {
        let lines: Vec<_> =
            settings.iter().map(|setting| format!("PerformanceSet {{leaf2}}[9] {setting}")).collect();
        sim.console(&lines.iter().map(String::as_str).collect::<Vec<_>>());
    };
    set(&["PortCountersExtended.PortXmitData=9000000"]);
    let mut child =
        sim.command("fabric counters leaf2 9 --interval 0.1 --json").stdout(Stdio::piped()).spawn().unwrap();
    let lines = BufReader::new(child.stdout.take().unwrap()).lines();
    let mut ports = lines
        .map(|line| serde_json::from_str::<Value>(&line.unwrap()).unwrap()["ports"][0].clone())
        .take(300);
    assert_eq!(ports.next().unwrap()["per_second"]["xmit_bytes"], 0.0);

    set(&["PortCounters.SymbolErrorCounter=65535", "PortCountersExtended.PortXmitData=250"]);
    let port = ports.find(|port| port["counters"]["xmit_bytes"] == 1000).unwrap();
    let bytes = port["per_second"]["xmit_bytes"].as_f64().unwrap() * port["seconds"].as_f64().unwrap();
    assert_eq!(bytes.round(), 1000.0);
    assert_eq!(ports.next().unwrap()["per_second"]["symbol_error"], Value::Null);

    // It ends by itself once nobody reads.
    drop(ports);
    assert!(child.wait().unwrap().success());
}

#[test]
fn the_local_port_streams_without_a_discovery() {
    let said = Sim::new("fat-tree").umad("fabric counters --local --interval 0.05 --count 3 --stats", 0);
    assert_eq!(
        said.out.lines().filter(|line| line.contains("Z node01 mlx5_0 port 1: xmit_bytes/s=")).count(),
        3
    );
    assert_has(&said.err, &["discovery: 3 MADs"]);
}

#[test]
fn an_interrupted_stream_gives_its_place_in_the_simulator_back() {
    let sim = Sim::new("pair");
    for _ in 0..11 {
        let mut child = sim.command("fabric top --interval 0.01").stdout(Stdio::piped()).spawn().unwrap();
        child.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
        kill(Pid::from_raw(child.id() as i32), Signal::SIGINT).unwrap();
        assert!(child.wait_with_output().unwrap().status.success());
    }
}

#[test]
fn top_shows_the_busiest_and_the_sickest_and_restores_the_terminal() {
    let sim = Sim::new("fat-tree");
    sim.run("lab break traffic node09", 0);
    sim.run("lab break errors node05", 0);
    let terminal = openpty(&Winsize { ws_row: 12, ws_col: 100, ws_xpixel: 0, ws_ypixel: 0 }, None).unwrap();
    let side = || terminal.slave.try_clone().unwrap();
    let mut child = sim.command("fabric top --refresh 0.3").stdin(side()).stdout(side()).spawn().unwrap();
    let mut keyboard = File::from(terminal.master);
    let mut screen = BufReader::new(keyboard.try_clone().unwrap());
    let mut lines = screen.by_ref().lines().map(Result::unwrap).take(1000);
    assert!(lines.any(|line| line.starts_with("node05 mlx5_0 port 1 <-> leaf2 port 1  symbol_error=+")));
    let mut previous = String::new();
    assert!(
        lines.any(|line| std::mem::replace(&mut previous, line.clone()).starts_with("LOAD")
            && line.contains("node09"))
    );
    keyboard.write_all(b"q").unwrap();
    assert!(child.wait().unwrap().success());
    assert!(tcgetattr(&terminal.slave).unwrap().local_flags.contains(LocalFlags::ECHO));
}
