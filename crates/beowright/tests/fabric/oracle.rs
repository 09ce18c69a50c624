//! We must see what the standard tools see, through the socket and through umad alike.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::harness::{Sim, assert_has, field};

const MIXED: &[u8] = include_bytes!("../../../base/fabric/tests/data/mixed.txt");

/// Each device's record, whatever their order and blanks.
fn records(dump: &str) -> BTreeSet<Vec<String>> {
    let words = |record: &str| record.split_whitespace().map(str::to_owned).collect();
    dump.split("\n\n").filter(|record| record.starts_with("vendid")).map(words).collect()
}

#[test]
fn discovery_gives_the_dump_of_ibnetdiscover() {
    for (shape, devices) in [("pair", 2), ("fat-tree:40", 54), ("mixed.txt", 8)] {
        let sim = Sim::with_files(shape, &[("mixed.txt", MIXED)]);
        let theirs = sim.tool("ibnetdiscover");
        assert_eq!(records(&theirs).len(), devices);
        assert_eq!(records(&sim.run("fabric discover --format ibnetdiscover", 0).out), records(&theirs));
        assert_eq!(records(&sim.umad("fabric discover --format ibnetdiscover", 0).out), records(&theirs));
        sim.write("theirs", &theirs);
        assert_has(&sim.umad("fabric diff theirs", 0).out, &["No differences"]);
        for (ours, tool) in [("hosts", "ibhosts"), ("switches", "ibswitches")] {
            let listed = sim.run(&format!("fabric {ours} --json"), 0).json();
            let names: BTreeSet<_> = listed[ours]
                .as_array()
                .unwrap()
                .iter()
                .map(|node| node["name"].as_str().unwrap().to_owned())
                .collect();
            let wanted =
                sim.tool(tool).lines().map(|line| line.split('"').nth(1).unwrap().to_owned()).collect();
            assert_eq!(names, wanted);
        }
        if shape == "mixed.txt" {
            assert_has(&theirs, &["4xFDR10", "4xQDR", "1xSDR", "4xDDR", "2xHDR", "4xEDR", "4xFDR\n"]);
        }
    }
}

#[test]
fn discovery_needs_no_subnet_manager() {
    let sim = Sim::new("fat-tree");
    sim.run("lab break no-sm", 0);
    sim.console(&["Clear {leaf1}", "ReLink {leaf1}"]);
    let seen = sim.umad("fabric discover --json", 0).json();
    assert_eq!(["switches", "hosts", "links"].map(|key| seen[key].as_array().unwrap().len()), [8, 16, 32]);
    assert_eq!(seen["links"].as_array().unwrap().iter().filter(|link| link["state"] == "Init").count(), 8);
    let counters = sim.run("fabric counters --json node16", 1);
    assert_eq!(counters.json()["ports"][0]["counters"]["symbol_error"], Value::Null);
    assert_has(&counters.err, &["no subnet manager"]);
    assert_has(&sim.run("fabric sm", 1).err, &["no subnet manager is master"]);
    let findings = sim.findings("--interval 0");
    assert_eq!(findings.len(), 1, "{findings:#?}");
    assert_has(&findings[0], &["error sm-missing", "stuck in Init: 8 links"]);
}

/// Our names and perfquery's.
const BASIC: [(&str, &str); 13] = [
    ("symbol_error", "SymbolErrorCounter"),
    ("link_error_recovery", "LinkErrorRecoveryCounter"),
    ("link_downed", "LinkDownedCounter"),
    ("rcv_errors", "PortRcvErrors"),
    ("rcv_remote_physical_errors", "PortRcvRemotePhysicalErrors"),
    ("rcv_switch_relay_errors", "PortRcvSwitchRelayErrors"),
    ("xmit_discards", "PortXmitDiscards"),
    ("xmit_constraint_errors", "PortXmitConstraintErrors"),
    ("rcv_constraint_errors", "PortRcvConstraintErrors"),
    ("local_link_integrity_errors", "LocalLinkIntegrityErrors"),
    ("excessive_buffer_overrun_errors", "ExcessiveBufferOverrunErrors"),
    ("vl15_dropped", "VL15Dropped"),
    ("xmit_wait", "PortXmitWait"),
];
const EXTENDED: [(&str, &str); 8] = [
    ("xmit_bytes", "PortXmitData"),
    ("rcv_bytes", "PortRcvData"),
    ("xmit_packets", "PortXmitPkts"),
    ("rcv_packets", "PortRcvPkts"),
    ("unicast_xmit_packets", "PortUnicastXmitPkts"),
    ("unicast_rcv_packets", "PortUnicastRcvPkts"),
    ("multicast_xmit_packets", "PortMulticastXmitPkts"),
    ("multicast_rcv_packets", "PortMulticastRcvPkts"),
];

/// Gives each counter of a port without a cable, where no request adds to them, a value of its own.
fn fill(sim: &Sim) -> String {
    let basic = BASIC.iter().zip(1u64..).map(|((_, name), value)| format!("PortCounters.{name}={value}"));
    let wide = EXTENDED
        .iter()
        .zip(5u64..)
        .map(|((_, name), value)| format!("PortCountersExtended.{name}={}", value << 40));
    let lines: Vec<_> =
        basic.chain(wide).map(|setting| format!("PerformanceSet {{leaf3}}[9] {setting}")).collect();
    sim.console(&lines.iter().map(String::as_str).collect::<Vec<_>>());
    sim.run("fabric port leaf3 9 --json", 0).json()["lid"].to_string()
}

#[test]
fn counters_are_those_of_perfquery_with_data_in_bytes() {
    let sim = Sim::new("fat-tree");
    let lid = fill(&sim);
    let pages = [
        (&BASIC[..], sim.tool(&format!("perfquery {lid} 9"))),
        (&EXTENDED[..], sim.tool(&format!("perfquery -x {lid} 9"))),
    ];
    for all in [sim.run("fabric counters --json", 0).json(), sim.umad("fabric counters --json", 0).json()] {
        let ports = all["ports"].as_array().unwrap();
        assert_eq!(ports.len(), 8 * 36 + 16);
        let with_errors: Vec<_> = ports.iter().filter(|port| port["counters"]["symbol_error"] != 0).collect();
        let [port] = with_errors[..] else { panic!("{with_errors:?}") };
        assert_eq!((&port["name"], &port["port"]), (&"leaf3".into(), &9.into()));
        for (names, page) in &pages {
            for (ours, theirs) in *names {
                let value =
                    field(page, theirs).parse::<u64>().unwrap() * if ours.ends_with("bytes") { 4 } else { 1 };
                // ibsim returns only the 64 bytes before that one.
                assert!(value > 0 || *ours == "multicast_rcv_packets");
                assert!(port["counters"][ours] == value, "{ours}: {value}\n{port}");
            }
        }
    }
}

#[test]
fn only_a_request_resets_counters() {
    let sim = Sim::new("fat-tree");
    let lid = fill(&sim);
    sim.console(&["PerformanceSet {leaf3}[9] PortCounters.LinkDownedCounter=255"]);
    let values = || {
        let page = sim.tool(&format!("perfquery {lid} 9")) + &sim.tool(&format!("perfquery -x {lid} 9"));
        ["SymbolErrorCounter", "LinkDownedCounter", "PortXmitWait", "PortRcvData"]
            .map(|name| field(&page, name) != "0")
    };
    assert_eq!(
        sim.run("fabric counters leaf3 9 --json", 0).json()["ports"][0]["saturated"][0],
        "link_downed"
    );
    sim.run("fabric check --interval 0", 1);
    sim.run("fabric top --interval 0 --count 1", 0);
    assert_has(&sim.run("fabric counters --reset", 2).err, &["pass --yes"]);
    sim.run("fabric counters leaf2 --reset --yes", 0);
    assert_eq!(values(), [true; 4]);
    sim.umad("fabric counters --reset-saturated", 0);
    assert_eq!(values(), [true, false, true, true]);
    assert_has(&sim.umad("fabric counters --reset --yes", 0).out, &["symbol_error=1 "]);
    assert_eq!(values(), [false; 4]);
}

#[test]
fn a_route_is_that_of_ibtracert() {
    let sim = Sim::new("fat-tree");
    let lid = |name: &str| sim.run(&format!("fabric port {name} --json"), 0).json()["lid"].to_string();
    for (from, to) in [("node01", "node16"), ("node15", "node06"), ("node05", "node06"), ("node09", "leaf1")]
    {
        let route = sim.umad(&format!("fabric route {from} {to} --json"), 0).json();
        let hop = |hop: &Value| (hop["a"]["port"].to_string(), hop["b"]["name"].as_str().unwrap().to_owned());
        let ours: Vec<_> = route["hops"].as_array().unwrap().iter().map(hop).collect();
        let trace = sim.tool(&format!("ibtracert {} {}", lid(from), lid(to)));
        let hop = |line: &str| {
            Some((line.strip_prefix('[')?.split_once(']')?.0.to_owned(), line.split('"').nth(1)?.to_owned()))
        };
        assert_eq!(ours, trace.lines().filter_map(hop).collect::<Vec<_>>());
        assert!(ours.len() >= 2);
    }
    sim.run("lab break narrow node16", 0);
    sim.run("lab break old-errors node01", 0);
    assert_has(
        &sim.run("fabric route node01 node16", 1).out,
        &["SICK: could run at 4x HDR", "ok: counted at node01 mlx5_0: symbol_error=1234"],
    );
    sim.run("lab break hole node12", 0);
    assert_has(&sim.run("fabric route node01 node12", 1).err, &["leaf3 has no entry"]);
    sim.run("lab break loop node11", 0);
    assert_has(&sim.run("fabric route node01 node11", 1).err, &["forwards in a loop"]);
}

#[test]
fn managers_are_those_of_sminfo_and_a_sweep_reaches_the_master() {
    let sim = Sim::new("fat-tree");
    let all = sim.umad("fabric sm --json", 0).json();
    for (manager, words) in
        all["managers"].as_array().unwrap().iter().zip(["priority 14 state 3", "priority 8 state 2"])
    {
        assert_has(
            &sim.tool(&format!("sminfo {}", manager["lid"])),
            &[words, &format!("priority {}", manager["priority"])],
        );
    }
    assert_eq!([&all["managers"][0]["state"], &all["managers"][1]["state"]], ["master", "standby"]);

    // Only a heavy sweep gives the port its own LID back.
    sim.run("lab break duplicate-lid", 0);
    assert_has(&sim.findings("--interval 0")[0], &["ib-duplicate-lid"]);
    assert_has(&sim.umad("fabric sm --sweep", 0).out, &["is sweeping"]);
    assert_has(&sim.run("fabric sm --sweep --adapter H-0002c90300000010", 0).out, &["is sweeping"]);
    sim.settle();
    assert_eq!(sim.findings("--interval 0"), [""; 0]);
}
