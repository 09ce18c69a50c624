use std::{
    collections::HashSet,
    io::Write,
    process::{Command, Stdio},
};

use super::running::Serve;
use crate::harness::{Sim, assert_has, field};

/// promtool lets a series stand twice, which would cost Prometheus the scrape.
#[track_caller]
pub fn promtool(metrics: &str) {
    let mut command = Command::new("promtool");
    let mut child =
        command.args(["check", "metrics"]).stdin(Stdio::piped()).spawn().expect("install prometheus");
    child.stdin.take().unwrap().write_all(metrics.as_bytes()).unwrap();
    assert!(child.wait().unwrap().success());
    let mut seen = HashSet::new();
    for line in metrics.lines().filter(|line| !line.starts_with('#')) {
        assert!(seen.insert(line.rsplit_once(' ').unwrap().0), "{line}");
    }
}

#[test]
fn the_metrics_have_the_exporters_names_and_perfquerys_values() {
    let sim = Sim::new("fat-tree");
    sim.write("names", "0x0002c90200000024 a\\\"b} 1\n");
    sim.console(&["PerformanceSet {node05}[1] PortCounters.SymbolErrorCounter=1234"]);
    for fault in ["saturated node06", "cable node16", "silent node15"] {
        sim.run(&format!("lab break {fault}"), 0);
    }
    let lid = sim.run("fabric counters node05 --json", 1).json()["ports"][0]["lid"].clone();
    let words = || field(&sim.tool(&format!("perfquery -x {lid} 1")), "PortXmitData").parse::<u64>().unwrap();
    let before = words();
    let serve = Serve::start(&sim, "--node-name-map names");
    let metrics = serve.metrics();
    promtool(&metrics);

    let node05 = r#"guid="0x0002c9030000000a",port="1""#;
    let sent = metrics.lines().find_map(|line| {
        line.strip_prefix(&format!("infiniband_hca_port_transmit_data_bytes_total{{{node05}}} "))
    });
    assert!((4 * before..=4 * words()).contains(&sent.unwrap().parse().unwrap()));
    assert_has(
        &metrics,
        &[
            &format!("\ninfiniband_hca_port_symbol_error_total{{{node05}}} 1234\n"),
            &format!(
                "\ninfiniband_port_symbol_error_total{{{node05},host=\"node05\",device=\"mlx5_0\"}} 1234\n"
            ),
            &format!("\ninfiniband_port_state{{{node05},host=\"node05\",device=\"mlx5_0\"}} 4\n"),
            r#"infiniband_switch_uplink_info{guid="0x0002c90200000024",port="1",switch="a\\\"b} 1",uplink="node05 mlx5_0",uplink_guid="0x0002c9030000000a",uplink_type="CA",uplink_port="1",uplink_lid="#,
            "infiniband_hca_rate_bytes_per_second{guid=\"0x0002c9030000000a\"} 25000000000\n",
            "\ninfiniband_port_link_down_total{",
            "\nbeowright_source_age_seconds{source=\"fabric:",
        ],
    );
    // A full counter and a silent device have no value, and least of all 0.
    for absent in [
        "infiniband_hca_port_symbol_error_total{guid=\"0x0002c9030000000c\"",
        "_total{guid=\"0x0002c9030000001e\"",
    ] {
        assert!(!metrics.contains(absent), "{absent}");
    }
}
