use std::{fs, io::Write, path::Path};

use fabric::{
    Error, Kind, NameMap, Snapshot, Topology,
    counters::Counter,
    formats::{Listing, parse_dump},
};
use proptest::prelude::*;

use crate::{MIXED, mixed, seeded};

fn read(bytes: impl AsRef<[u8]>) -> Result<Snapshot, Error> {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, bytes).unwrap();
    Snapshot::read(file.path())
}

fn counts(topology: &Topology) -> [usize; 3] {
    [topology.of_kind(Kind::Switch).count(), topology.of_kind(Kind::Host).count(), topology.cables().count()]
}

#[test]
fn a_dump_gives_names_lids_and_rates() {
    let topology = mixed();
    assert_eq!(counts(&topology), [2, 6, 9]);
    let second = topology.find_port("ada", Some(2)).unwrap();
    assert_eq!(topology.cable_label(second), "ada mlx4_0 port 2 <-> MF0;new-sw:MQM8700/U1 port 1");
    assert_eq!(["11", "0x2c90300000012"].map(|text| topology.find_port(text, None).unwrap()), [second; 2]);
    assert_eq!(topology.port(topology.origin.unwrap()).unwrap().rate.unwrap().to_string(), "4x FDR10");
    assert_eq!(topology.find("new-sw").unwrap().0.lid(), Some(2));
    assert!(topology.find("cyd").unwrap_err().to_string().contains("fits 2 devices"));
}

#[test]
fn only_a_unicast_lid_is_an_address() {
    for (lid, wanted) in [(0, None), (0xbfff, Some(0xbfff)), (0xc000, None), (65535, None)] {
        let own = format!("lid {lid} lmc");
        let topology = parse_dump(&MIXED.replace("lid 2 lmc", &own).replace("lid 12 lmc", &own)).unwrap();
        assert_eq!(["new-sw", "bob"].map(|name| topology.find(name).unwrap().0.lid()), [wanted; 2]);
    }
}

#[test]
fn a_dump_reads_alike_however_it_was_saved() {
    let log = format!(
        "Script started on 2027-01-04\n\x1b]0;root@a\x07[root@a ~]# ibnetdiscover\n\x1b[?2004l\ribwarn: [4] mad_rpc: failed\n{}\n[1]+  Done  \"x\"\n[root@a ~]# exit",
        MIXED.replace("Switch", "\x1b[1mSwitch\x1b[0m").replace("\nCa\t2", "\n--More--\r        \rCa\t2")
    );
    let grouped =
        MIXED.replace("\nvendid", "\nNon-Chassis Nodes\n\nvendid").replace("[35]\t\"", "[35][ext 7]\t\"");
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gzip.write_all(MIXED.as_bytes()).unwrap();
    let texts = [
        MIXED.replace('\n', "\r\n"),
        MIXED.replace('\n', "\r"),
        MIXED.replace('\t', "    "),
        MIXED.replace('\t', ""),
        MIXED.replace('\t', "\u{a0}"),
        MIXED.replace("\n\n", "\n").replace('\n', " \n\n  "),
        MIXED.trim_end().to_owned(),
        format!("\u{feff}{MIXED}"),
        log.replace('\n', "\r\r\n"),
        grouped,
    ];
    let utf16 = format!("\u{feff}{MIXED}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for (at, bytes) in
        texts.map(String::into_bytes).into_iter().chain([utf16, gzip.finish().unwrap()]).enumerate()
    {
        assert_eq!(read(bytes).map(|snapshot| snapshot.topology), Ok(mixed()), "{at}");
    }
}

#[test]
fn a_dump_that_a_terminal_has_wrapped_reads_alike_beside_longer_lines() {
    let spaced = MIXED.replace('\t', "    ");
    let wrapped = |whole: &str| -> String {
        let wrap = |line: &str| match line.split_at_checked(80) {
            Some((start, rest)) if !rest.is_empty() && !line.contains(whole) => format!("{start}\n{rest}\n"),
            _ => format!("{line}\n"),
        };
        spaced.lines().map(wrap).collect()
    };
    let commented = format!("# {}\n{}", "saved before the recabling ".repeat(5), wrapped("no line"));
    let warned = spaced.replace("\"bob HCA-1\"\n", "\"bob HCA-1\"\nibwarn: \"x\" failed\n");
    for text in [wrapped("no line"), commented, wrapped("lid 15 4xDDR"), warned] {
        assert_ne!(text, spaced);
        assert_eq!(parse_dump(&text), Ok(mixed()), "{text}");
    }
}

#[test]
fn a_break_within_a_rate_does_not_change_it() {
    let line = MIXED.lines().find(|line| line.ends_with("4xFDR10")).unwrap().replace('\t', " ");
    let text =
        MIXED.replace('\t', " ").replace(&line, &line.replace("lid", &format!("{}lid", " ".repeat(60))));
    let broken = text.replacen("4xFDR10\n", "4xFDR\n10\n", 1);
    assert_ne!(broken, text);
    assert_eq!(parse_dump(&broken), Ok(mixed()));
}

#[test]
fn a_dump_with_a_margin_is_read_and_its_cut_is_found() {
    let start = |lines| MIXED.lines().take(lines).map(|line| format!("head1: {line}\n")).collect::<String>();
    assert_eq!(parse_dump(&start(usize::MAX)), Ok(mixed()));
    let bad = parse_dump(&start(25)).unwrap_err();
    assert!(bad.cause.contains("cut off") && bad.line == 25, "{bad:?}");
}

#[test]
fn a_dump_that_is_cut_off_anywhere_is_an_error_with_its_last_line() {
    let first_cable = MIXED.find("\n[2]").unwrap();
    for length in first_cable..MIXED.trim_end().len() {
        let text = &MIXED[..length];
        let bad = parse_dump(text).expect_err(text);
        assert!(bad.cause.contains("cut off") && bad.line == text.lines().count(), "{bad:?}\n{text}");
    }
    for length in 0..first_cable {
        assert!(parse_dump(&MIXED[..length]).is_err(), "{}", &MIXED[..length]);
    }
}

#[test]
fn other_damage_is_named() {
    let without = |start: &str| {
        MIXED
            .lines()
            .filter(|line| !line.starts_with(start))
            .map(|line| format!("{line}\n"))
            .collect::<String>()
    };
    for (text, words) in [
        (MIXED.repeat(2), "a second time, after line 10"),
        (without("[35]"), "does not list the cable"),
        (without("Ca\t2"), "follows no `Switch` or `Ca` line"),
        (MIXED.replace("Switch\t36", "Switch\t8"), ":15: MF0;old-sw:SX6036/U1 has no port 35"),
        ("hello".to_owned(), "neither a snapshot nor a dump"),
        ("{\"version\": 2}".to_owned(), "use a newer Beowright"),
        ("{\"version\": 1, \"topo".to_owned(), "cut off"),
    ] {
        let error = read(text).unwrap_err();
        assert!(matches!(error, Error::Input(_)) && error.to_string().contains(words), "{words}: {error}");
    }
}

#[test]
fn a_net_file_of_ibsim_needs_no_guids() {
    let topology = parse_dump("Switch 8 \"sw\"\n[1] \"a\"[1]\n\nHca 2 \"a\"\n[1] \"sw\"[1]\n").unwrap();
    assert_eq!(topology.cable_label(topology.find_port("a", None).unwrap()), "a port 1 <-> sw port 1");
}

#[test]
fn snapshots_and_listings_read_back() {
    let file = tempfile::NamedTempFile::new().unwrap();
    Snapshot::save(file.path(), &mixed(), None).unwrap();
    assert_eq!(Snapshot::read(file.path()).unwrap().topology, mixed());
    let listed = read(serde_json::to_vec(&Listing::new(&mixed())).unwrap()).unwrap();
    assert_eq!(fabric::diff::diff(&mixed(), &listed.topology), []);
}

#[test]
fn a_snapshot_of_format_1_keeps_opening() {
    let Snapshot { topology, counters } = read(include_bytes!("../data/snapshot-1.json")).unwrap();
    assert_eq!(topology.cables().next().unwrap().potential().unwrap().to_string(), "4x HDR");
    assert_eq!(counters.unwrap().readings[1].counters.get(Counter::SymbolError), Some(1234));
}

#[test]
fn a_node_name_map_renames() {
    let mut topology = mixed();
    NameMap::parse("# ours\r\n0x0002c90300000050\t\"eve HCA-1\" # new\r\n\n0x2c90200000100 edge\n")
        .unwrap()
        .apply(&mut topology);
    assert_eq!(
        topology.cable_label(topology.find_port("eve", None).unwrap()),
        "eve HCA-1 port 1 <-> edge port 3"
    );
    assert_eq!(NameMap::parse("0x1 \"a\"\nleaf 0x2\n").unwrap_err().line, 2);
}

#[test]
#[ignore = "needs the files of BEOWRIGHT_CORPUS: scripts/test runs it where that is set"]
fn every_dump_of_the_corpus_gives_its_listed_counts() {
    let corpus = std::env::var_os("BEOWRIGHT_CORPUS").expect("BEOWRIGHT_CORPUS names no folder");
    let folder = Path::new(&corpus).join("fabric");
    let sources = fs::read_to_string(folder.join("SOURCES.tsv")).unwrap();
    assert!(sources.lines().count() > 1);
    for row in sources.lines().skip(1).map(|line| line.split('\t').collect::<Vec<_>>()) {
        let topology = Snapshot::read(&folder.join(row[0])).unwrap().topology;
        assert_eq!(counts(&topology).map(|count| count.to_string()), row[1..4], "{}", row[0]);
    }
}

proptest! {
    #![proptest_config(seeded(400))]

    #[test]
    fn no_edit_of_a_dump_panics(at in 0..MIXED.len(), length in 0..60usize, text in "[\\[\\]()\"#=x0-9é\n\r\x1b\x08 ]{0,8}") {
        let edited = format!("{}{text}{}", &MIXED[..at], &MIXED[(at + length).min(MIXED.len())..]);
        if let Ok(topology) = parse_dump(&edited) {
            prop_assert!(topology.cables().all(|cable| topology.peer(cable.ends[1]) == Some(cable.ends[0])));
            fabric::formats::svg(&topology);
        }
        let _ = NameMap::parse(&edited[at..]);
    }
}
