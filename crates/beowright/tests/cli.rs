//! What the command line does without any node.

use std::{
    fs,
    os::unix::fs::{MetadataExt, PermissionsExt},
    path::Path,
    process::{Command, Stdio},
};

use tempfile::TempDir;

const MINIMAL: &str = include_str!("../../../examples/minimal.toml");

/// A folder with a cluster file, and an `ssh` that only records that it was called.
struct Desk(TempDir);

impl Desk {
    fn with(file: &str) -> Self {
        let desk = Self(tempfile::tempdir().unwrap());
        desk.write("cluster.toml", file);
        desk.write("ssh_config", "");
        desk.write(
            "ssh",
            "#!/bin/sh\n: >called\necho 'ssh: connect to host x port 22: Connection refused' >&2\nexit 255\n",
        );
        fs::set_permissions(desk.path().join("ssh"), fs::Permissions::from_mode(0o755)).unwrap();
        desk
    }

    fn path(&self) -> &Path {
        self.0.path()
    }

    fn write(&self, name: &str, text: &str) {
        fs::write(self.path().join(name), text).unwrap();
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path().join(name)).unwrap()
    }

    fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_beowright"));
        command.args(line.split(' ')).current_dir(self.path()).env_clear().env("PATH", self.path());
        command
    }

    /// Standard output, then standard error.
    #[track_caller]
    fn run(&self, line: &str, code: i32) -> (String, String) {
        let output = self.command(line).output().unwrap();
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        assert_eq!(output.status.code(), Some(code), "{line}\n{stdout}{stderr}");
        (stdout, stderr)
    }
}

#[test]
fn a_wrong_file_is_refused_with_its_place_before_any_connection() {
    let cases = [
        ("subnet =", "subnte =", "cluster.toml:9:1", "subnet"),
        ("\"vox-machines\"", "“vox-machines”", "cluster.toml:2:8", "quote"),
        ("[2-3]", "[1-2]", "cluster.toml:19:", "192.168.0.1"),
        ("192.168.0.[2-3]", "192.168.1.[2-3]", "cluster.toml:19:", "192.168.0.0/24"),
        ("[2-3]", "[2-4]", "cluster.toml:19:", "3"),
        ("\"controller\", ", "", "cluster.toml:", "controller"),
        ("nodes = \"aura,rympha,ignis\"", "nodes = \"aura,rympa\"", "cluster.toml:33:", "rympha"),
        ("\"rympha,ignis\"", "\"rympha,ig\\nnis\"", "cluster.toml:18:", "name"),
        ("\"rympha,ignis\"", "\"rympha,$(reboot)\"", "cluster.toml:18:", "name"),
        ("\"rympha,ignis\"", "\"n[1-1000000000]\"", "cluster.toml:18:", "100"),
        ("[users.alice]", "[users.alice]\n[alert]", "cluster.toml:26:2", "did you mean `alerts`"),
    ];
    for (old, new, place, hint) in cases {
        let desk = Desk::with(&MINIMAL.replace(old, new));
        let (stdout, stderr) = desk.run("apply --yes", 2);
        assert!(
            stdout.is_empty() && stderr.contains(place) && stderr.contains(hint) && stderr.contains("help:"),
            "{stderr}"
        );
        assert!(!desk.path().join("called").exists());
    }
}

#[test]
fn bad_usage_touches_nothing() {
    let desk = Desk::with(MINIMAL);
    for (line, hint) in [
        ("apply -w nobody", "choose among aura,rympha,ignis"),
        ("-w a[1- run -- true", "node set"),
        ("undo -w aura", "leave -w out"),
        ("node drain", "no node is named"),
        ("-f missing.toml plan", "beowright init"),
        ("-f new.toml init", "--from-slurm-conf"),
        ("-f new.toml init a;b", "no host name"),
        ("render . --assume debian-12", "empty folder"),
        ("render out --assume debian-99", "debian-13"),
    ] {
        assert!(desk.run(line, 2).1.contains(hint), "{line}");
    }
    assert!(!desk.path().join("called").exists());
}

#[test]
fn json_keeps_its_shape_when_nothing_answers() {
    let desk = Desk::with(MINIMAL);
    let json = |line| serde_json::from_str::<serde_json::Value>(&desk.run(line, 1).0).unwrap();
    let plan = json("--json plan");
    assert_eq!(
        (&plan["changes"], &plan["unreachable"]),
        (&serde_json::json!([]), &serde_json::json!(["aura", "rympha", "ignis"]))
    );
    let apply = json("apply --json --yes");
    assert!(
        apply["run"].is_null()
            && apply["failures"][2]["node"] == "ignis"
            && apply["failures"][2]["resource"] == "connection"
    );
}

#[test]
fn rendering_follows_the_release_and_shares_equal_files() {
    let desk = Desk::with(MINIMAL);
    desk.run("render out --assume ubuntu-22.04", 2);
    desk.run("render out --assume ubuntu-22.04 --slurm-version 23.02", 0);
    assert!(desk.read("out/ignis/etc/slurm/cgroup.conf").contains("CgroupAutomount=yes\n"));
    desk.write("out/ignis/stale", "");

    desk.write("out/notes", "mine");
    desk.run("render out --assume debian-13 --slurm-version 25.05", 0);
    assert!(!desk.read("out/ignis/etc/slurm/cgroup.conf").contains("CgroupAutomount"));
    assert!(!desk.path().join("out/ignis/stale").exists());
    assert_eq!([desk.read("out/notes"), desk.read("out/ignis/etc/hostname")], ["mine", "ignis\n"]);
    assert!(desk.read("out/aura/etc/munge/munge.key").contains("never rendered"));
    assert_eq!(desk.path().join("out/aura/etc/slurm/slurm.conf").metadata().unwrap().nlink(), 3);
    assert!(!desk.path().join("called").exists());
}

#[test]
fn a_slurm_conf_becomes_a_file_that_renders() {
    let desk = Desk::with("");
    desk.write("nodes.conf", "NodeName=n[1-2] NodeAddr=10.0.0.[1-2] CPUs=4 RealMemory=7000\r\n");
    desk.write("slurm.conf", "\u{feff}ClusterName=old\r\nSlurmctldHost=n1\r\nKillWait=7\r\nInclude /etc/none/nodes.conf\r\nPartitionName=p Nodes=ALL\r\n");
    desk.run("init --from-slurm-conf slurm.conf --force", 0);
    desk.run("render out --assume debian-12", 0);
    let conf = desk.read("out/n2/etc/slurm/slurm.conf");
    assert!(
        conf.contains("KillWait=7\n") && conf.contains("RealMemory=7000") && !conf.contains("DefMemPerCPU"),
        "{conf}"
    );
}

#[test]
fn references_come_from_the_code() {
    let desk = Desk::with("");
    for shell in ["bash", "zsh", "fish"] {
        assert!(desk.run(&format!("completions {shell}"), 0).0.contains("assume-no-jobs"));
    }
    desk.run("man pages", 0);
    assert!(desk.read("pages/beowright-node-drain.1").contains("reason"));
    let schema: serde_json::Value = serde_json::from_str(&desk.run("schema", 0).0).unwrap();
    assert_eq!(schema["additionalProperties"], false);
}

#[test]
fn a_closed_pipe_is_silent() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let output = Desk::with("").command("schema").stdout(writer).stderr(Stdio::piped()).output().unwrap();
    assert_eq!((output.status.code(), output.stderr), (Some(0), Vec::new()));
}

#[test]
fn the_manual_of_rules_is_what_explain_says() {
    let desk = Desk::with(MINIMAL);
    let manual = include_str!("../../../docs/rules.md");
    assert!(
        desk.run("explain --markdown", 0).0 == manual,
        "run `beowright explain --markdown >docs/rules.md`"
    );
    let mut ids: Vec<_> = manual.lines().filter_map(|line| line.strip_prefix("### ")).collect();
    ids.sort_unstable();
    assert!(ids.windows(2).all(|pair| pair[0] != pair[1]), "{ids:?}");
    assert!(desk.run("explain clock-skew", 0).0.contains("chronyc makestep"));
    assert!(desk.run("explain clock-skw", 2).1.contains("did you mean `clock-skew`"));
}

#[test]
fn check_refuses_bad_input_before_any_connection() {
    let desk = Desk::with(MINIMAL);
    desk.write("evidence.json", "{\"version\": 1, \"nodes\": [");
    for (line, words) in [
        ("check --job 1;2", "not a job's id"),
        ("check --ignore disk-ful", "did you mean `disk-full`"),
        ("check --bundle .", "is not of a bundle"),
        ("check --from .", "line 1 column"),
        ("check --from nowhere", "cannot be read"),
    ] {
        assert!(desk.run(line, 2).1.contains(words), "{line}");
    }
    desk.write("cluster.toml", &format!("{MINIMAL}[health]\nignore = [\"disk-ful:ignis\"]"));
    assert!(["check", "plan"].iter().all(|line| desk.run(line, 2).1.contains("[health] names `disk-ful`")));
    assert!(!desk.path().join("called").exists());
}

#[test]
fn nodes_that_are_all_away_are_one_finding() {
    let report: serde_json::Value =
        serde_json::from_str(&Desk::with(MINIMAL).run("check --json", 1).0).unwrap();
    let [finding] = &report["findings"].as_array().unwrap()[..] else { panic!("{report}") };
    assert_eq!(
        (&finding["rule"], finding["nodes"].as_array().unwrap().len()),
        (&"node-unreachable".into(), 3)
    );
    assert!(report["skipped"].to_string().contains("clock-skew"));
}
