//! Holds `lint` against real Slurm: it must find an error in just those configurations that a daemon refuses.
//!
//! BEOWRIGHT_LINT_FILES may name a folder of more: a folder for each, with `slurm.conf` and what belongs to it.

#[path = "../lint/cases.rs"]
#[allow(dead_code, reason = "the expected findings are for the quick test")]
mod cases;

use std::{fs, path::Path, process::Command};

use slurm::options::{self, Scope};

use crate::harness::{Lab, Ran};

const ONE_NODE: &str = r#"name = "judge"
networks.cluster.subnet = "192.168.0.0/24"
[[nodes]]
names = "judge"
roles = ["controller", "compute"]
addresses = { cluster = "192.168.0.1" }
"#;

/// Whether a word is right for these depends on what is installed, or the judge sets them itself.
const OF_THE_MACHINE: [&str; 14] = [
    "AuthInfo",
    "CertmgrType",
    "CoreSpecPlugin",
    "CryptoType",
    "EpilogSlurmctld",
    "ExtSensorsType",
    "FrontendName",
    "JobSubmitPlugins",
    "NodeFeaturesPlugins",
    "PowerPlugin",
    "PrEpPlugins",
    "PrioritySiteFactorPlugin",
    "PrologSlurmctld",
    "SlurmctldPlugstack",
];

#[test]
#[ignore = "slow: scripts/test --slow runs it"]
fn agrees_with_slurm_22_05() {
    compare("debian-12", "22.05");
}

#[test]
#[ignore = "slow: scripts/test --slow runs it"]
fn agrees_with_slurm_24_11() {
    compare("debian-13", "24.11");
}

fn compare(release: &str, version: &str) {
    let lab = Lab::up(ONE_NODE, release);
    let folder = lab.path("configurations");
    write_configurations(&folder);
    lab.root(
        "judge",
        "apt-get update; apt-get install -y --no-install-recommends slurmctld slurmd slurm-client",
    );
    let archive = lab.path("configurations.tar");
    succeed(Command::new("tar").arg("cf").arg(&archive).arg("-C").arg(&folder).arg("."));
    succeed(
        lab.command(&["lab", "ssh", "judge", "--", "sudo mkdir /srv/files && sudo tar x -C /srv/files"])
            .stdin(fs::File::open(archive).unwrap()),
    );
    let script =
        format!("cat >/run/judge.sh <<'END'\n{}END\nbash /run/judge.sh /srv/files", include_str!("judge.sh"));

    let (mut judged, mut wrong) = (0, Vec::new());
    for line in lab.root("judge", &script).lines() {
        let fields: Vec<_> = line.splitn(3, '\t').collect();
        let linted = lab.run(&["lint", &format!("configurations/{}", fields[0]), "--slurm-version", version]);
        if fields[1] == "unjudged" {
            println!("{line}");
            continue;
        }
        judged += 1;
        if (linted.code == 2 || linted.stdout.contains("error[")) != (fields[1] == "refused") {
            wrong.push(format!("{line}\n{}{}", linted.stdout, linted.stderr));
        }
    }
    let all = fs::read_dir(folder).unwrap().count();
    println!("Slurm {version} judged {judged} of {all} configurations; lint differs on {}", wrong.len());
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
    assert!(judged > all * 9 / 10);
}

fn succeed(command: &mut Command) {
    Ran::from(command.output().unwrap()).exits(0);
}

/// The cases, every key with a word of nonsense for its value, and the files from outside.
fn write_configurations(folder: &Path) {
    let write = |name: String, files: &[(&str, String)]| {
        fs::create_dir_all(folder.join(&name)).unwrap();
        files.iter().for_each(|(file, text)| fs::write(folder.join(&name).join(file), text).unwrap());
    };
    let cases = cases::all();
    cases.iter().for_each(|case| write(format!("case-{}", case.line), &case.files));
    let base = &cases[0].files[0].1;
    write("byte-order-mark".to_owned(), &[("slurm.conf", format!("\u{feff}{base}"))]);
    write(
        "crlf".to_owned(),
        &[("slurm.conf", format!("{base}NodeName=m \\\n CPUs=2\n").replace('\n', "\r\n"))],
    );
    for (scope, start) in
        [(Scope::Global, ""), (Scope::Node, "NodeName=m "), (Scope::Partition, "PartitionName=q ")]
    {
        for key in options::names(scope).filter(|key| !OF_THE_MACHINE.contains(key)) {
            write(format!("{scope:?}-{key}"), &[("slurm.conf", format!("{base}{start}{key}=bogus\n"))]);
        }
    }
    match std::env::var("BEOWRIGHT_LINT_FILES") {
        Ok(more) => succeed(Command::new("cp").arg("-rT").arg(more).arg(folder)),
        Err(_) => println!("BEOWRIGHT_LINT_FILES is not set, so no files from outside were compared"),
    }
}
