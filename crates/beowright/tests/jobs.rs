//! The study in docs/tuning.md, on the synthetic month.

use std::{
    fs::File,
    io::Read,
    os::fd::OwnedFd,
    process::{Command, Stdio},
};

use nix::pty::{Winsize, openpty};
use serde_json::Value;

fn jobs(line: &str) -> Result<Value, String> {
    let mut command = Command::new(env!("CARGO_BIN_EXE_beowright"));
    command.args(["jobs", "--json"]).args(line.split(' ')).env_clear();
    let output =
        command.current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples")).output().unwrap();
    match output.status.code() {
        Some(0) => Ok(serde_json::from_slice(&output.stdout).unwrap()),
        Some(2) => Err(String::from_utf8(output.stderr).unwrap()),
        _ => panic!("{line}: {output:?}"),
    }
}

#[test]
fn the_report_shows_what_sharing_did() {
    let report =
        jobs("report gpu-ib-synthetic-month.txt -f gpu-ib.toml --by day --split 2024-03-11").unwrap();
    assert_eq!(report["groups"][0]["capacity_core_hours"], 6912.0);
    assert!(report["split"]["mean_wait_seconds"]["interval"][1].as_f64().unwrap() < 0.0);
    assert_eq!(report["split"]["load_changed"], false);
    assert!(report["notes"][0].as_str().unwrap().contains("synthetic"));
}

#[test]
fn the_last_days_replay_as_they_were_made() {
    let replay = jobs("replay gpu-ib-synthetic-month.txt -f gpu-ib.toml --since 2024-03-21").unwrap();
    assert_eq!((&replay["fidelity"]["same_resources"], &replay["rejected"]), (&replay["jobs"], &0.into()));
}

#[test]
fn what_is_missing_is_named() {
    assert!(jobs("report").unwrap_err().contains("sacct -aXDP"));
    assert!(jobs("replay gpu-ib-synthetic-month.txt").unwrap_err().contains("--cores N"));
    assert!(jobs("tune gpu-ib-synthetic-month.txt").unwrap_err().contains("--policy"));
}

#[test]
fn the_cluster_file_is_the_recorded_policy_wherever_it_is_named() {
    let other = "../crates/decide/jobs/tests/recorded/exclusive.toml";
    for policies in [&[other][..], &[other, "gpu-ib.toml"], &["gpu-ib.toml", other]] {
        let flags = policies.join(" --policy ");
        let replay = jobs(&format!(
            "replay gpu-ib-synthetic-month.txt -f gpu-ib.toml --since 2024-03-28 --policy {flags}"
        ))
        .unwrap();
        assert_eq!([&replay["fidelity"]["policy"], &replay["policy"]], ["gpu-ib.toml", policies[0]]);
        assert_eq!(replay["policies"].as_array().unwrap().len(), 2);
    }
}

#[test]
fn a_slurm_conf_is_read_as_by_the_release_that_lint_takes() {
    let folder = tempfile::tempdir().unwrap();
    let conf = folder.path().join("slurm.conf");
    std::fs::write(&conf, "NodeName=n[1-4] CPUs=32 Gres=gpu:8\nPartitionName=p Nodes=ALL\n").unwrap();
    let said = |flags: &str| {
        let line = format!(
            "replay gpu-ib-synthetic-month.txt --since 2024-03-28 --policy {}{flags}",
            conf.display()
        );
        jobs(&line).unwrap()["assumptions"].to_string()
    };
    let lint = Command::new(env!("CARGO_BIN_EXE_beowright")).arg("lint").arg(&conf).output().unwrap();
    let lint = String::from_utf8(lint.stderr).unwrap();
    let release = &lint.split_once("for Slurm ").unwrap().1[..5];
    assert!(said("").contains(&format!("Slurm {release}, and its nodes are shared")));
    assert!(said(" --slurm-version 22.05").contains("Slurm 22.05, and its nodes are exclusive"));
}

/// `jobs tune`, with its standard error on a terminal of 100 columns or in a pipe.
fn tune_showing(flags: &[&str], on_terminal: bool) -> (Value, String) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_beowright"));
    command.args("jobs tune --json gpu-ib-synthetic-month.txt -f gpu-ib.toml --since 2024-03-27".split(' '));
    command.args(flags).env_clear().env("TERM", "xterm").stdout(Stdio::piped());
    command.current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples"));
    let (mut screen, stderr): (File, OwnedFd) = if on_terminal {
        let pty = openpty(&Winsize { ws_row: 24, ws_col: 100, ws_xpixel: 0, ws_ypixel: 0 }, None).unwrap();
        (pty.master.into(), pty.slave)
    } else {
        let (reader, writer) = std::io::pipe().unwrap();
        (OwnedFd::from(reader).into(), writer.into())
    };
    let child = command.stderr(stderr).spawn().unwrap();
    drop(command);
    let reading = std::thread::spawn(move || {
        let mut shown = Vec::new();
        // A terminal whose program has ended answers with an error.
        let _ = screen.read_to_end(&mut shown);
        String::from_utf8(shown).unwrap()
    });
    let output = child.wait_with_output().unwrap();
    let shown = reading.join().unwrap();
    assert!(output.status.success(), "{shown}");
    (serde_json::from_slice(&output.stdout).unwrap(), shown)
}

#[test]
fn progress_shows_only_on_a_terminal_and_leaves_the_log_whole() {
    const ERASE: &str = "\r\x1b[2K";
    let (result, piped) = tune_showing(&[], false);
    assert_eq!(piped, "");

    let (same, shown) = tune_showing(&["-v"], true);
    assert_eq!(same, result);
    let drawn: Vec<_> = shown.split(ERASE).filter_map(|part| part.rsplit('\n').next()).collect();
    assert!(drawn.iter().any(|line| line.contains(" 0:00 reading the history")), "{shown:?}");
    let counts = |line: &&str| line.contains(" trying settings: ") && line.contains(" candidates");
    assert!(drawn.iter().any(counts), "{shown:?}");
    // What stays on the screen is the log, and nothing else.
    let left: Vec<_> = shown.split("\r\n").map(|line| line.rsplit(ERASE).next().unwrap()).collect();
    let (last, lines) = left.split_last().unwrap();
    let is_logged = |line: &&str| line.starts_with(char::is_numeric) && line.ends_with(" s)");
    assert!(last.is_empty() && lines.iter().all(is_logged), "{left:#?}");
    assert!(lines.iter().any(|line| line.contains(" read gpu-ib-synthetic-month.txt (")), "{left:#?}");
}
