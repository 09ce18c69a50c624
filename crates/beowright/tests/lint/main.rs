//! `lint`, without Slurm. The slow test in `lab/lint.rs` holds the same cases against the real one.

mod cases;

use std::{
    collections::BTreeSet,
    fs,
    path::Path,
    process::{Command, Output},
};

use checks::{Report, Severity, lint::File};
use proptest::prelude::*;
use slurm::Dialect;

fn lint(files: &[(&str, String)], release: &str) -> Result<Report, slurm::Error> {
    let kinds =
        [("slurm.conf", Dialect::Slurm), ("cgroup.conf", Dialect::Cgroup), ("gres.conf", Dialect::Gres)];
    let text = |name: &str| files.iter().find(|file| file.0 == name).map(|file| file.1.clone());
    let file = |(name, dialect): (&str, _)| Some(File { dialect, path: name.to_owned(), text: text(name)? });
    let given: Vec<_> = kinds.into_iter().filter_map(file).collect();
    checks::lint::lint(&given, release.parse().unwrap(), &mut |name| text(name).ok_or("no such file".into()))
}

#[test]
fn each_case_has_its_findings_and_each_rule_a_case() {
    let (mut wrong, mut seen) = (Vec::new(), BTreeSet::new());
    for case in cases::all() {
        for (release, expected) in cases::RELEASES.into_iter().zip(case.expected) {
            let findings = lint(&case.files, release).unwrap().findings;
            let word = |finding: &checks::Finding| {
                assert!(finding.evidence.contains('^') && !finding.fix.is_empty(), "{finding:?}");
                format!("{}{}", if finding.severity == Severity::Error { "!" } else { "" }, finding.rule)
            };
            let found = findings.iter().map(word).collect::<Vec<_>>().join(" ");
            if found != expected.trim_start_matches("ok") {
                wrong.push(format!("cases.txt:{}, {release}: expected {expected}, found {found}", case.line));
            }
            seen.extend(findings.into_iter().map(|finding| finding.rule));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
    let family = checks::families().into_iter().find(|family| family.command == "lint").unwrap();
    let unseen: Vec<_> = family.rules.iter().map(|rule| rule.id).filter(|id| !seen.contains(*id)).collect();
    assert_eq!(unseen, ["byte-order-mark"], "which `a_file_is_judged_as_it_was_saved` covers");
}

fn beowright(folder: &Path, line: &str) -> Output {
    Command::new(env!("CARGO_BIN_EXE_beowright")).args(line.split(' ')).current_dir(folder).output().unwrap()
}

#[test]
fn the_line_is_marked_and_named_in_json() {
    let folder = tempfile::tempdir().unwrap();
    let base = &cases::all()[0].files[0].1;
    fs::write(folder.path().join("slurm.conf"), format!("{base}Include /etc/beowright-none/more.conf\n"))
        .unwrap();
    fs::write(folder.path().join("more.conf"), "\nNodeName=a CPUs=2 \\\nNodeName=b\n").unwrap();
    let shown = beowright(folder.path(), "lint slurm.conf");
    assert_eq!(shown.status.code(), Some(1));
    let marked = "evidence: 2 | NodeName=a CPUs=2 \\\n              |                   ^\n";
    assert!(String::from_utf8_lossy(&shown.stdout).contains(marked), "{shown:?}");
    let json: serde_json::Value =
        serde_json::from_slice(&beowright(folder.path(), "lint . --json").stdout).unwrap();
    assert_eq!(json["findings"][0]["line"], 2);
    assert!(json["findings"][0]["file"].as_str().unwrap().ends_with("more.conf"));
    for bad in ["lint none.conf", "lint slurmdbd.conf", "lint slurm.conf --slurm-version 17.11"] {
        assert_eq!(beowright(folder.path(), bad).status.code(), Some(2), "{bad}");
    }
}

#[test]
fn a_file_is_judged_as_it_was_saved() {
    let folder = tempfile::tempdir().unwrap();
    let base = &cases::all()[0].files[0].1;
    let rules = |bytes: &[u8]| {
        fs::write(folder.path().join("slurm.conf"), bytes).unwrap();
        let report: Report =
            serde_json::from_slice(&beowright(folder.path(), "lint . --json").stdout).unwrap();
        report.findings.into_iter().map(|finding| finding.rule).collect::<Vec<_>>().join(" ")
    };
    assert_eq!(rules(base.replace('\n', "\r\n").as_bytes()), "");
    assert_eq!(rules(&[b"# caf\xe9\n", base.as_bytes()].concat()), "");
    let with_mark = format!("\u{feff}{base}");
    assert_eq!(rules(with_mark.as_bytes()), "byte-order-mark");
    assert_eq!(
        rules(&with_mark.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>()),
        "byte-order-mark"
    );
}

#[test]
fn what_render_writes_has_no_findings() {
    let gpus = "[[nodes]]\nnames = \"gpu1\"\naddresses = { cluster = \"192.168.0.9\" }\n\
        hardware = { cores_per_socket = 16, memory = \"64G\", gpus = \"v100:4\" }\n\
        [slurm.partitions.gpu]\nnodes = \"gpu1\"\n";
    let minimal = include_str!("../../../../examples/minimal.toml");
    let three_pc = include_str!("../../../../examples/three-pc.toml");
    for file in [minimal, three_pc, &format!("{minimal}{gpus}")] {
        for (release, slurm) in [("debian-12", "22.05"), ("debian-13", "24.11"), ("ubuntu-24.04", "23.11")] {
            let folder = tempfile::tempdir().unwrap();
            fs::write(folder.path().join("cluster.toml"), file).unwrap();
            let rendered = beowright(folder.path(), &format!("render out --assume {release}"));
            assert!(rendered.status.success(), "{rendered:?}");
            let nodes = fs::read_dir(folder.path().join("out")).unwrap().map(|node| node.unwrap().path());
            let folders: Vec<_> = nodes.filter(|node| node.is_dir()).collect();
            assert!(folders.len() >= 3);
            for node in folders {
                let linted = beowright(&node, &format!("lint etc/slurm --slurm-version {slurm}"));
                assert_eq!(String::from_utf8_lossy(&linted.stdout), "No findings.\n", "{linted:?}");
            }
        }
    }
}

const PIECES: &str = r#"(NodeName=|PartitionName=|Nodes=|Gres=|Name=|File=|Count=|CPUs=|Include |Pass=|GresTypes=gpu\n|SelectTypeParameters=|gpu|no_consume|n\[1-2\]|9{20}|[0-9:,=#"é\\\n \t(]|\\\n){0,40}"#;

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: proptest::test_runner::RngSeed::Fixed(6817),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_text_gives_findings_on_its_own_lines(conf in PIECES, gres in PIECES) {
        let files = [("slurm.conf", conf), ("gres.conf", gres)];
        for finding in lint(&files, "24.11").unwrap().findings {
            let place = finding.place.unwrap();
            let (_, text) = files.iter().find(|file| file.0 == place.file).unwrap();
            prop_assert!((1..=text.lines().count().max(1)).contains(&place.line));
        }
    }
}
