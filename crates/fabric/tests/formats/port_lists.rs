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
    assert!(topology.cables().all(|cable| cable.state() == Some(fabric::State::Init)));
}

#[test]
fn a_list_that_lacks_a_line_or_is_there_twice_is_refused() {
    for list in [PORTS, LINK_INFO, LINK_LINES] {
        let start = &list[..list.trim_end().rfind('\n').unwrap()];
        assert!(parse_dump(start).unwrap_err().cause.contains("cut off or filtered"), "{start}");
        assert!(parse_dump(&list.repeat(2)).unwrap_err().cause.contains("a second time"));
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
