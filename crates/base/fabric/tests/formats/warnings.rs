use fabric::formats::{dump, parse_dump};

const TIMEOUTS: &str = include_str!("../data/with-timeouts.txt");
const SILENT: &str =
    "MF0;leaf1:MQM9700/U1 port 3 has a link, but the device at its other end does not answer";

fn gaps(text: &str) -> Vec<String> {
    let topology = parse_dump(text).unwrap();
    assert_eq!(parse_dump(&dump(&topology)).unwrap().gaps, topology.gaps);
    topology.gaps.iter().map(|&gap| topology.describe_gap(gap)).collect()
}

fn with_warning(warning: &str) -> Vec<String> {
    gaps(&format!("{warning}\n{}", TIMEOUTS.split_once('\n').unwrap().1))
}

#[test]
fn each_wording_of_a_timeout_names_the_silent_port() {
    assert_eq!(gaps(TIMEOUTS), [SILENT]);
    assert_eq!(gaps(&TIMEOUTS.lines().map(|line| format!("n1: {line}\r\n")).collect::<String>()), [SILENT]);
    for warning in [
        "./libibnetdisc/query_smp.c:186; mad (DR path slid 0; dlid 0; 0,1,3 Attr 0x11:0) bad status 0x1c",
        "ibwarn: [12] process_one_recv: umad (DR path slid 65535; dlid 65535; 0,1,3 Attr 0x11:0) bad st\natus 110",
        "src/ibnetdisc.c:402; Query remote node (DR path slid 0; dlid 0; 0,1,3) failed, skipping port",
        "ibwarn: [12] mad_rpc: _do_madrpc failed; dport (DR path slid 0; dlid 0; 0,1,3)\n\
         ibwarn: [12] handle_port: NodeInfo on DR path 0,1,3 failed, skipping port",
        "ibwarn: [12] handle_port: NodeInfo on DR path [0][1][3] port 3 failed, skipping port",
    ] {
        assert_eq!(with_warning(warning), [SILENT], "{warning}");
    }
}

#[test]
fn other_warnings_mean_what_they_say() {
    let timeout = |request| with_warning(&format!("umad (DR path slid 0; dlid 0; {request}) bad status 110"));
    assert_eq!(timeout("0,1,2 Attr 0x15:1"), ["n2 mlx5_0 answered only some requests"]);
    assert_eq!(
        with_warning("can't reach node DR path 0,1 port 7"),
        ["MF0;leaf1:MQM9700/U1 answered only some requests"]
    );
    assert_eq!(timeout("0,1,9,3 Attr 0x11:0"), ["a device did not answer, and the dump does not show which"]);
    assert_eq!(timeout("0,1 Attr 0xff90:3"), [""; 0]);
    assert_eq!(timeout("0,1,2 Attr 0x11:0"), [""; 0]);
    assert_eq!(
        with_warning("DR path slid 0; dlid 0; 0,1,3 -> new Switch {0002} portnum 0 \"failed\""),
        [""; 0]
    );
    assert!(gaps(&TIMEOUTS.replace("Initiated", ""))[0].contains("does not show which"));
}
