use super::*;
use crate::Severity;

const NODES: [&str; 4] = ["a", "b", "c", "d"];
const GEN4_X16: f64 = 31.5e9;

fn hdr(node: &str) -> RdmaPort {
    RdmaPort {
        node: node.to_owned(),
        rail: 1,
        adapter: "mlx5_0".to_owned(),
        port: 1,
        link: "4x HDR".to_owned(),
        link_speed: Some(25e9),
        pcie: Some("PCIe 4.0 x16".to_owned()),
        pcie_speed: Some(GEN4_X16),
        expected_latency: Some(1.5e-6),
        gpu: Some("0000:41:00.0".to_owned()),
        gpu_pcie_speed: Some(GEN4_X16),
    }
}

/// All tests of all pairs, at the expected figures until `spoil` has had its way.
fn flows(ports: &[RdmaPort], spoil: impl Fn(&mut RdmaFlow)) -> Vec<RdmaFlow> {
    let mut flows = Vec::new();
    for (from, to) in ports.iter().flat_map(|a| ports.iter().map(move |b| (a, b))).filter(|(a, b)| a != b) {
        for (verb, memory) in
            Verb::ALL.into_iter().flat_map(|verb| [(verb, Memory::Host), (verb, Memory::Gpu)])
        {
            let mut flow = RdmaFlow::new(from, to, verb, memory, 0.0);
            (flow.bandwidth, flow.latency) = (flow.expected_bandwidth.unwrap_or(1e8), flow.expected_latency);
            spoil(&mut flow);
            flows.push(flow);
        }
    }
    flows
}

#[track_caller]
fn only_finding(ports: &[RdmaPort], spoil: impl Fn(&mut RdmaFlow)) -> Finding {
    let mut findings = judge(ports, &flows(ports, spoil), &[], &|_| None);
    assert_eq!(findings.len(), 1, "{findings:#?}");
    findings.remove(0)
}

fn has(flow: &RdmaFlow, node: &str) -> bool {
    flow.from == node || flow.to == node
}

#[test]
fn hdr_should_give_24_gigabytes_and_just_over_half_is_fine() {
    let ports = NODES.map(hdr);
    let flow = RdmaFlow::new(&ports[0], &ports[1], Verb::Write, Memory::Host, 0.0);
    assert_eq!((flow.expected_bandwidth, flow.expected_latency), (Some(24e9), Some(1.5e-6)));
    assert_eq!(judge(&ports, &flows(&ports, |flow| flow.bandwidth = 12.1e9), &[], &|_| Some(25e9)), []);
    let finding = only_finding(&ports, |flow| flow.bandwidth = 11.9e9);
    assert!(finding.message.starts_with("every pair gets under half"), "{finding:#?}");
}

#[test]
fn a_node_is_blamed_once_whichever_tests_show_it() {
    let finding = only_finding(&NODES.map(hdr), |flow| {
        if flow.from == "c" && (flow.verb != Verb::Send || flow.to == "a") {
            flow.bandwidth = 5e9;
        }
    });
    assert_eq!((finding.rule.as_str(), &finding.nodes[..]), ("rdma-node-slow", &["c".to_owned()][..]));
    assert!(finding.message.starts_with("c (mlx5_0:1)") && finding.message.contains("when it sends"));
}

#[test]
fn a_path_is_blamed_only_where_others_clear_its_ends() {
    let spoil =
        |flow: &mut RdmaFlow| flow.bandwidth /= if has(flow, "a") && has(flow, "b") { 4.0 } else { 1.0 };
    let finding = only_finding(&NODES.map(hdr), spoil);
    assert_eq!(finding.rule, "rdma-path-slow");
    assert!(finding.message.ends_with("both do well with other nodes") && finding.fix.contains("route a b"));
    assert!(only_finding(&["a", "b"].map(hdr), spoil).message.contains("it takes a third node"));
}

#[test]
fn latency_and_gpu_memory_have_causes_of_their_own() {
    let late = only_finding(&NODES.map(hdr), |flow| {
        flow.latency = flow.latency.map(|time| if has(flow, "b") { time * 2.1 } else { time * 1.9 });
    });
    assert_eq!((late.severity, &late.nodes[..]), (Severity::Warning, &["b".to_owned()][..]));
    let far = only_finding(&NODES.map(hdr), |flow| {
        flow.bandwidth /= if flow.memory == Memory::Gpu && has(flow, "d") { 8.0 } else { 1.0 };
    });
    assert!(far.message.contains("from GPU memory") && far.fix.contains("ACS"), "{far:#?}");
}

#[test]
fn a_narrow_slot_or_link_is_named_and_its_figures_are_not_blamed() {
    let mut ports = NODES.map(hdr);
    (ports[1].pcie, ports[1].pcie_speed) = (Some("PCIe 3.0 x8".to_owned()), Some(GEN4_X16 / 4.0));
    let finding = only_finding(&ports, |_| {});
    assert_eq!((finding.rule.as_str(), finding.severity), ("rdma-port-limited", Severity::Warning));
    assert!(finding.evidence.starts_with("mlx5_0:1 on b: PCIe 3.0 x8 allows 53.5 Gbit/s"), "{finding:#?}");

    let ports = NODES.map(|node| RdmaPort { link_speed: Some(12.5e9), ..hdr(node) });
    let judged = |declared: Option<f64>| judge(&ports, &flows(&ports, |_| {}), &[], &|_| declared);
    assert_eq!((judged(None).len(), judged(Some(25e9))[0].nodes.len()), (0, 4));
}

#[test]
fn software_is_held_to_its_fastest_pair() {
    let ports = NODES.map(|node| RdmaPort { link_speed: None, expected_latency: None, ..hdr(node) });
    assert_eq!(judge(&ports, &flows(&ports, |flow| flow.latency = Some(1e-3)), &[], &|_| None), []);
    assert_eq!(
        only_finding(&ports, |flow| flow.bandwidth /= if has(flow, "a") { 9.0 } else { 1.0 }).nodes,
        ["a"]
    );
}

#[test]
fn slow_nccl_is_a_symptom_where_perftest_is_slow_too() {
    let ports = NODES.map(hdr);
    let nodes = NODES.map(String::from).to_vec();
    let runs =
        [NcclRun { nodes, gpus: 8, bytes: 1 << 28, bus_bandwidth: 3e9, expected_bandwidth: Some(24e9) }];
    assert_eq!(judge(&ports, &flows(&ports, |_| {}), &runs, &|_| None)[0].rule, "nccl-slow");
    let sick = flows(&ports, |flow| flow.bandwidth /= if has(flow, "a") { 8.0 } else { 1.0 });
    let findings = judge(&ports, &sick, &runs, &|_| None);
    assert_eq!((findings.len(), findings[0].symptoms.len()), (1, 1));
}
