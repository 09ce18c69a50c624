use super::*;

const GIGABIT: f64 = 125e6;

/// Every pair of `nodes`, at full speed but for the `slow` ones, written as `ab` for a to b.
fn flows(nodes: &str, slow: &str) -> Vec<Flow> {
    let pairs = nodes.chars().flat_map(|a| nodes.chars().filter(move |&b| a != b).map(move |b| (a, b)));
    let flow = |(a, b): (char, char)| Flow {
        from: a.into(),
        to: b.into(),
        bandwidth: GIGABIT * if slow.contains(&format!("{a}{b}")) { 0.49 } else { 0.51 },
        latency: 1e-4,
        link_speed: Some(GIGABIT),
        cpu_wait: 0.0,
    };
    pairs.map(flow).collect()
}

fn verdict(findings: &[Finding]) -> String {
    let words = findings.iter().map(|finding| format!("{} {}", finding.rule, finding.nodes.join(",")));
    words.collect::<Vec<_>>().join("; ")
}

#[test]
fn the_end_that_is_slow_with_every_partner_is_blamed() {
    for (nodes, slow, expected) in [
        ("abc", "", ""),
        ("abc", "ca cb", "link-asymmetric c"),
        ("abc", "ac bc", "link-asymmetric c"),
        ("abc", "ac bc ca cb", "link-slow c"),
        ("abc", "ab ac ba bc", "link-asymmetric a; link-asymmetric b"),
        ("abc", "ba ca ab cb", "link-asymmetric a; link-asymmetric b"),
        ("abcd", "ab", "link-asymmetric a,b"),
        ("abcd", "ab ba", "link-slow a,b"),
        ("ab", "ba", "link-asymmetric b,a"),
        ("abc", "ab ac ba bc ca cb", "link-slow "),
    ] {
        assert_eq!(verdict(&judge_links(&flows(nodes, slow), &[])), expected, "{slow}");
    }
    assert!(judge_links(&flows("abc", "ac bc"), &[])[0].message.contains("c receives"));
}

#[test]
fn a_busy_cpu_is_not_a_slow_link() {
    let busy: Vec<_> = flows("abc", "ca cb").into_iter().map(|flow| Flow { cpu_wait: 0.5, ..flow }).collect();
    assert_eq!(judge_links(&busy, &[]), []);
}

#[test]
fn without_a_link_speed_the_fastest_pair_is_the_measure() {
    let unrated =
        |flow: Flow| Flow { link_speed: None, bandwidth: if flow.from == "c" { 1e6 } else { 1e8 }, ..flow };
    let flows: Vec<_> = flows("abc", "").into_iter().map(unrated).collect();
    assert_eq!(verdict(&judge_links(&flows, &[])), "link-asymmetric c");
}

#[test]
fn a_link_that_came_up_slower_than_most_is_named() {
    let port = |(node, speed): (&str, f64)| NodePort {
        node: node.into(),
        interface: "eno1".into(),
        link_speed: Some(speed),
    };
    assert_eq!(verdict(&judge_links(&[], &[("a", 1e9), ("b", 1e9), ("c", 1e8)].map(port))), "link-slow c");
    assert_eq!(judge_links(&[], &[("a", 1e9), ("b", 1e8), ("c", 1e8)].map(port)), []);
}

fn over_tcp(address: &str) -> PingPong {
    PingPong {
        from: "a".into(),
        to: "b".into(),
        latency: 1e-5,
        bandwidth: GIGABIT * 0.9,
        cpu_wait: 0.0,
        transport: Transport::Tcp,
        device: Some("eno1".into()),
        address: address.parse().ok(),
        link_speed: Some(GIGABIT),
        idle_port: None,
    }
}

#[test]
fn mpi_must_take_the_fast_network_and_fill_half_of_it() {
    let wrong =
        |pair| verdict(&mpi_wrong_transport::check(&[pair], "fast", |address| address.octets()[0] == 10));
    assert_eq!(wrong(over_tcp("10.0.0.1")), "");
    assert_eq!(wrong(over_tcp("172.17.0.1")), "mpi-wrong-transport a");
    assert_eq!(
        wrong(PingPong { idle_port: Some("mlx5_0:1".into()), ..over_tcp("10.0.0.1") }),
        "mpi-wrong-transport a"
    );
    assert_eq!(mpi_slow::check(&[over_tcp("10.0.0.1")]), []);
    assert_eq!(
        verdict(&mpi_slow::check(&[PingPong { bandwidth: 1e6, ..over_tcp("10.0.0.1") }])),
        "mpi-slow a,b"
    );
}

#[test]
fn poor_scaling_counts_only_on_cores_of_ones_own() {
    let step = Step {
        ranks: 4,
        nodes: 1,
        cores: 4,
        seconds: 1.0,
        speedup: 1.6,
        efficiency: 0.4,
        exceeds_cores: false,
        first_off_node: false,
        cpu_wait: Some(0.0),
    };
    let severity = |step: Step| scaling_poor::check(&[step]).map(|finding| finding.severity);
    assert_eq!(severity(step.clone()), Some(crate::Severity::Warning));
    assert_eq!(severity(Step { cpu_wait: Some(0.6), ..step.clone() }), Some(crate::Severity::Info));
    assert_eq!(severity(Step { exceeds_cores: true, ..step.clone() }), None);
    assert_eq!(severity(Step { cpu_wait: None, ..step }), None);
}

#[test]
fn half_the_rate_or_twice_the_time_is_below_the_baseline() {
    let figure = |name: &str, unit, value| Figure {
        name: name.into(),
        nodes: name.chars().map(String::from).collect(),
        unit,
        value,
        at_best: value,
    };
    let both = |rate, time| [figure("ab", Unit::BytesPerSecond, rate), figure("bc", Unit::Seconds, time)];
    let judged = |now: [Figure; 2]| {
        let mut findings = Vec::new();
        below_baseline::check(&below_baseline::compare(&now, &both(100.0, 1.0)), &mut findings);
        verdict(&findings)
    };
    assert_eq!(judged(both(51.0, 1.9)), "");
    assert_eq!(judged(both(49.0, 0.1)), "below-baseline a,b");
    assert_eq!(judged(both(49.0, 2.1)), "below-baseline b");
}

#[test]
fn figures_have_three_digits() {
    assert_eq!([117.7e6, 1.25e9].map(rate), ["942 Mbit/s", "10.0 Gbit/s"]);
    assert_eq!(
        [1.5e-6, 0.9996e-3, 1234.0].map(|time| Unit::Seconds.show(time)),
        ["1.50 µs", "1.00 ms", "1234 s"]
    );
}

/// Each of `flows` sends 400 packets, and loses as many as `lost` says of its two ends.
fn counts(flows: &[Flow], lost: impl Fn(&str) -> u32, was_busy: bool) -> Vec<packet_loss::Count<'_>> {
    let mut counts = Vec::new();
    for Flow { from, to, .. } in flows {
        let (address, lost) = (Ipv4Addr::LOCALHOST, lost(&format!("{}{}", from.min(to), from.max(to))));
        let loss = protocol::evidence::Loss { address, sent: 400, lost, is_of_large: false, was_busy };
        counts.push(packet_loss::Count { from, to, loss });
    }
    counts
}

#[test]
fn a_node_that_loses_packets_comes_first_and_accounts_for_its_slow_flows() {
    let flows = flows("abc", "ac ca bc");
    let found =
        judge_network(&counts(&flows, |pair| if pair.contains('c') { 20 } else { 0 }, false), &flows, &[]);
    assert_eq!((verdict(&found).as_str(), found[0].symptoms.len()), ("packet-loss c", 3));
}

#[test]
fn loss_is_laid_on_one_node_only_where_its_partners_agree() {
    let flows = flows("abcd", "");
    let judged = |lossy: &str, lost, was_busy| {
        let counts = counts(&flows, |pair| if lossy.contains(pair) { lost } else { 0 }, was_busy);
        verdict(&judge_network(&counts, &flows, &[]))
    };
    assert_eq!(judged("ab ac", 4, false), "packet-loss a");
    assert_eq!(judged("ab", 4, false), "packet-loss a,b");
    assert_eq!(judged("ab ac ad bc bd", 4, false), "packet-loss a; packet-loss b");
    assert_eq!(judged("ab ac ad", 1, false), "");
    assert_eq!(judged("ab ac ad", 4, true), "");
    assert_eq!(judged("ab ac ad", 40, true), "packet-loss a");
}
