use fabric::{
    Kind, Topology,
    diff::diff,
    formats::{adopt_guids, parse_dump},
};
use proptest::prelude::*;

use crate::{mixed, seeded};

/// What the tools print for `MIXED` on ibsim, less the ports without a link.
const PORTS: &str = include_str!("../data/mixed-ports.txt");
const LINK_INFO: &str = include_str!("../data/mixed-link-info.txt");
const LINK_LINES: &str = include_str!("../data/mixed-link-lines.txt");

fn only(text: &str, keeps: fn(&str) -> bool) -> String {
    text.lines().filter(|line| keeps(line)).map(|line| format!("{line}\n")).collect()
}

fn cables(topology: &Topology) -> Vec<String> {
    let words = |cable: fabric::Cable| {
        format!(
            "{} {:?} {:?}",
            topology.cable_label(cable.ends[0]),
            cable.rate(),
            cable.ends.map(|end| topology.lid(end))
        )
    };
    topology.cables().map(words).collect()
}

#[test]
fn a_list_of_ports_gives_its_devices_and_cables() {
    let topology = parse_dump(include_str!("../data/port-lists.txt")).unwrap();
    let counts = [Kind::Switch, Kind::Host].map(|kind| topology.of_kind(kind).count());
    assert_eq!((counts, topology.cables().count(), topology.nodes()[0].port_count()), ([1, 2], 2, 4));
}

#[test]
fn each_list_shows_the_fabric_of_the_dump() {
    let switches_only = only(LINK_LINES, |line| line.starts_with("0x0002c902"));
    for list in [PORTS, LINK_INFO, LINK_LINES, &switches_only] {
        let with_margin = list.lines().map(|line| format!("head1: {line}\r\n")).collect();
        let as_prose = list.replace('\'', "’").replace('"', "”").replace(" - ", " – ").replace(' ', "\u{a0}");
        for text in [list.to_owned(), with_margin, as_prose, format!("# iblinkinfo\n{}", list.trim_end())] {
            let mut topology = parse_dump(&text).unwrap();
            assert_eq!(cables(&topology), cables(&mixed()), "{text}");
            adopt_guids(&mut topology, &mixed());
            assert_eq!(diff(&mixed(), &topology), [], "{text}");
        }
    }
}

#[test]
fn an_old_iblinkinfo_knows_hosts_from_their_switches() {
    let text = only(LINK_INFO, |line| !line.starts_with("CA") && !line.trim_start().starts_with("0x"));
    let topology = parse_dump(&text.replace("Switch: ", "Switch ")).unwrap();
    assert_eq!(cables(&topology), cables(&mixed()));
    assert_eq!(topology.of_kind(Kind::Host).count(), 6);
}

#[test]
fn iblinkinfo_shows_states_and_what_a_link_could_be() {
    let topology = parse_dump(LINK_INFO).unwrap();
    let shortfall = |name| topology.cable(topology.find_port(name, Some(1)).unwrap()).unwrap().shortfall();
    assert_eq!([shortfall("dee"), shortfall("bob")], ["4x QDR".parse().ok(), None]);
    let topology = parse_dump(&LINK_INFO.replace("Active/", "Initialize/")).unwrap();
    assert!(topology.cables().all(|cable| cable.state() == Some(fabric::PortState::Init)));
}

#[test]
fn a_list_that_lacks_a_line_or_is_there_twice_is_refused() {
    for list in [PORTS, LINK_INFO, LINK_LINES] {
        let start = &list[..list.trim_end().rfind('\n').unwrap()];
        assert!(parse_dump(start).unwrap_err().cause.contains("cut off or filtered"), "{start}");
        assert!(parse_dump(&list.repeat(2)).unwrap_err().cause.contains("a second time"));
    }
}

#[test]
fn a_switch_that_the_list_lacks_is_no_host() {
    let list = |peers: &[(u16, u8, &str)]| {
        let row = |(own, (lid, port, name)): (u8, &(u16, u8, &str))| {
            format!(
                "  1 {own}[  ] ==( 4X 25.78125 Gbps Active/  LinkUp)==> {lid} {port}[  ] \"{name}\" ( )\n"
            )
        };
        let rows: String = (1..).zip([(2, 1, "n1 mlx5_0")].iter().chain(peers)).map(row).collect();
        parse_dump(&format!("Switch: 0x0002c90300200001 leaf1:\n{rows}"))
    };
    let managed = "MF0;spine1:MSB7800/U1";
    for peers in [
        &[(7, 1, "spine1")][..],
        &[(7, 1, "ibs1")],
        &[(7, 2, "Quantum Mellanox Technologies")],
        &[(7, 1, managed), (7, 2, managed)],
        &[(7, 1, "rack1 ibs1"), (7, 2, "rack1 ibs1")],
    ] {
        let error = list(peers).unwrap_err();
        assert!(error.cause.contains("cut off or filtered") && error.cause.contains(peers[0].2), "{peers:?}");
        assert_eq!(error.line, 3);
    }
    // Two hosts with one LID are a fault of the fabric, and not of the list.
    for peers in [[(7, 1, "n2 ibp1s0"), (7, 1, "n3 HCA-1")], [(0, 1, "n2 mlx4_0"), (0, 2, "n2 mlx4_0")]] {
        assert_eq!(list(&peers).unwrap().cables().count(), 3, "{peers:?}");
    }
}

proptest! {
    #![proptest_config(seeded(400))]

    #[test]
    fn no_edit_of_a_list_panics(
        list in prop::sample::select(vec![PORTS, LINK_INFO, LINK_LINES]),
        at in any::<prop::sample::Index>(),
        length in 0..60usize,
        text in "[\\[\\]()\"'/=x0-9é\n -]{0,8}|\nmad \\(DR path [0-9,]{0,9}\\)\n",
    ) {
        let at = at.index(list.len());
        if let Ok(mut topology) = parse_dump(&format!("{}{text}{}", &list[..at], &list[(at + length).min(list.len())..])) {
            adopt_guids(&mut topology, &mixed());
            prop_assert!(topology.cables().all(|cable| topology.peer(cable.ends[1]) == Some(cable.ends[0])));
            fabric::formats::svg(&topology);
        }
    }
}
