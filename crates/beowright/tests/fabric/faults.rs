//! Each fault gives one finding, of its own rule.

use crate::harness::{Sim, assert_has, eventually};

const QUICK: &str = "--interval 0";

fn broken(fault: &str) -> Sim {
    let sim = Sim::new("fat-tree");
    sim.declare("");
    sim.run("fabric counters --save before", 0);
    sim.run(&format!("lab break {fault}"), 0);
    sim.settle();
    sim
}

#[track_caller]
fn assert_only(sim: &Sim, flags: &str, words: &[&str]) {
    let findings = sim.findings(flags);
    assert_eq!(findings.len(), 1, "{flags}: {findings:#?}");
    assert_has(&findings[0], words);
}

/// Whether or not a cluster file or a snapshot says what to expect.
#[track_caller]
fn assert_always(fault: &str, words: &[&str]) {
    let sim = broken(fault);
    for flags in ["", "-f site.toml", "--against before"] {
        assert_only(&sim, &format!("{QUICK} {flags}"), words);
    }
}

#[test]
fn a_healthy_fabric_has_no_findings() {
    let sim = Sim::new("fat-tree");
    sim.declare("[infiniband]\nlink = '4x HDR'\n");
    sim.run("lab break traffic", 0);
    let report = sim.umad("fabric check --json --interval 0.2 -f site.toml", 0).json();
    assert_eq!(report, serde_json::json!({ "findings": [], "skipped": [] }));
    assert_eq!(Sim::new("pair").findings(QUICK), [""; 0]);
}

#[test]
fn narrow_and_slow_links() {
    assert_always(
        "narrow",
        &[
            "warning ib-link-degraded",
            "leaf4 port 4 <-> node16 mlx5_0 port 1 runs at 1x HDR, not 4x HDR",
            "[\"node16\"]",
        ],
    );
    assert_always(
        "slow leaf2 20",
        &["ib-link-degraded", "leaf2 port 20 <-> spine2 port 2 runs at 4x FDR", "speed HDR"],
    );
}

#[test]
fn the_cluster_file_says_what_a_link_should_be() {
    let sim = Sim::new("fat-tree");
    for (more, links) in [
        ("[infiniband]\nlink = '4x EDR'", 0),
        ("[infiniband]\nlink = '4x NDR'\nswitch_link = '4x HDR'", 16),
        ("[infiniband]\nswitch_link = '4x NDR'\nrouting = 'ftree'", 16),
        ("link = '4x NDR'\n[infiniband]\nlink = '4x HDR'", 15),
    ] {
        sim.declare(more);
        let findings = sim.findings("--interval 0 -f site.toml");
        assert_eq!(findings.len(), links, "{more}: {findings:#?}");
        findings
            .iter()
            .for_each(|finding| assert_has(finding, &["ib-link-degraded", "the cluster file says 4x NDR"]));
    }
}

#[test]
fn rising_errors_are_told_from_old_ones() {
    let sim = broken("old-errors");
    assert_only(&sim, QUICK, &["info ib-old-errors", "symbol_error 1234"]);
    sim.run("fabric check --interval 0", 0);
    assert_only(
        &sim,
        "--interval 0 --against before",
        &["error ib-link-degraded", "symbol_error rose by 1234"],
    );

    // Errors at both ends and a lost lane are still one cable.
    for fault in ["errors node16", "errors leaf4 4", "narrow node16"] {
        sim.run(&format!("lab break {fault}"), 0);
    }
    eventually("errors at both ends", || {
        sim.findings("--interval 0.3").concat().matches("symbol_error rose").count() == 2
    });
    eventually(
        "one finding",
        || matches!(&sim.findings("--interval 0.3")[..], [only] if only.contains("1x HDR, not 4x HDR, and has rising errors")),
    );
}

#[test]
fn a_saturated_counter() {
    assert_always(
        "saturated",
        &["warning ib-counter-saturated", "node16 mlx5_0 port 1 <-> leaf4 port 4", "rate is unknown"],
    );
}

#[test]
fn congestion() {
    let sim = broken("congestion");
    eventually(
        "congestion",
        || matches!(&sim.findings("--interval 0.4")[..], [only] if only.contains("ib-congestion: \"leaf4 port 4 <-> node16 mlx5_0 port 1")),
    );
}

#[test]
fn a_pulled_host_cable() {
    let sim = broken("cable node07");
    assert_only(&sim, QUICK, &["ib-port-down", "leaf2 port 3 had a link"]);
    assert_only(
        &sim,
        "--interval 0 -f site.toml",
        &["error ib-node-missing", "node07 is not", "leaf2 port 3", "[\"node07\"]"],
    );
    assert_only(
        &sim,
        "--interval 0 -f site.toml --against before",
        &["error ib-port-down", "leaf2 port 3 <-> node07 mlx5_0 port 1"],
    );
}

#[test]
fn a_pulled_uplink() {
    let sim = broken("cable leaf3 21");
    assert_only(
        &sim,
        "--interval 0 -f site.toml",
        &["ib-uplinks-uneven", "leaf3 has 3 uplinks", "leaf3 port 21 <-> spine3 port 3"],
    );
    assert_only(&sim, "--interval 0 --against before", &["ib-port-down", "leaf3 port 21 <-> spine3 port 3"]);
}

#[test]
fn a_dead_switch_is_one_finding() {
    assert_always("power spine2", &["ib-port-down", "leaf4 port 20"]);
    assert_always("power leaf3", &["ib-port-down", "spine1 port 3"]);
    assert_only(&broken("power leaf3"), "--interval 0 -f site.toml", &["node[09-12]"]);
}

#[test]
fn a_hung_device_is_one_finding() {
    assert_always("silent spine2", &["error ib-device-silent", "leaf1 port 20", "leaf4 port 20"]);
    assert_always("silent leaf3", &["error ib-device-silent", "spine1 port 3"]);
    assert_always("silent node07", &["error ib-device-silent", "leaf2 port 3"]);
}

#[test]
fn a_disabled_port() {
    for (port, words) in [("leaf2 3", "leaf2 port 3"), ("leaf2 21", "leaf2 port 21 <-> spine3 port 2")] {
        let sim = broken("traffic");
        sim.run(&format!("fabric port {port} disable --yes"), 0);
        assert_only(&sim, "--interval 0 -f site.toml", &["ib-port-down", "disabled", words]);
    }
}

#[test]
fn a_link_stuck_in_init() {
    let sim = Sim::new("fat-tree");
    // The master sweeps only when it is told, and nothing tells it of this.
    sim.tool("ibportstate -D 0,1 3 down");
    assert_only(
        &sim,
        QUICK,
        &["error ib-port-inactive", "stuck in Init: leaf1 port 3 <-> node03 mlx5_0 port 1"],
    );
}

#[test]
fn subnet_managers() {
    assert_always("no-standby", &["info sm-no-standby"]);
    assert_always("second-sm", &["error sm-duplicate", "node01 mlx5_0 and node16 mlx5_0"]);
    let sim = Sim::new("fat-tree");
    sim.run("lab break no-sm", 0);
    assert_only(&sim, QUICK, &["error sm-missing", "the last master was at node01"]);
}

#[test]
fn duplicates() {
    assert_always("duplicate-guid", &["error ib-duplicate-guid", "leaf4 port 3", "leaf4 port 4"]);
    assert_always(
        "duplicate-lid",
        &["error ib-duplicate-lid", "node15 mlx5_0 port 1 and node16 mlx5_0 port 1"],
    );
    let sim = Sim::new("fat-tree");
    let guid = sim.run("fabric port spine1 --json", 0).json()["guid"].as_str().unwrap().to_owned();
    sim.console(&[&format!("Guid {{spine3}} {guid}")]);
    assert_only(&sim, QUICK, &["ib-duplicate-guid", &guid]);
}

#[test]
fn forwarding_tables() {
    assert_always("hole", &["error ib-route-hole", "for node16 mlx5_0 port 1, leaf4 has no entry"]);
    assert_always("loop", &["error ib-route-loop", "node16", "leaf4, spine1"]);
}

#[test]
fn our_own_cable() {
    let sim = Sim::new("fat-tree");
    sim.run("lab break cable node01", 0);
    assert_only(&sim, QUICK, &["error ib-port-down", "own port"]);
    assert_has(&sim.run("fabric discover", 1).err, &["has no link"]);
}

#[test]
fn lost_requests_give_a_partial_result_and_never_a_zero() {
    let sim = Sim::new("fat-tree");
    sim.console(&["PerformanceSet {leaf4}[2] PortCounters.SymbolErrorCounter=7", "Error {leaf4} 100 18"]);
    let said = sim.umad("fabric counters --json", 1);
    assert_has(
        &said.err,
        &["leaf4 answered only some requests", "cannot read the counters of leaf4: no answer"],
    );
    for port in said.json()["ports"].as_array().unwrap() {
        assert_eq!(port["counters"]["symbol_error"].is_null(), port["name"] == "leaf4", "{port}");
    }
    // One in ten is made up for by repeating it.
    sim.console(&["Error {leaf4} 10"]);
    assert_eq!(
        sim.run("fabric discover --json --retries 20", 0).json()["links"].as_array().unwrap().len(),
        32
    );
}
