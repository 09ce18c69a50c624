//! Two admins, each with a copy of a cluster file that is split in parts.

use std::{fs, process::Command};

use crate::harness::{Lab, Ran};

const FILE: &str = r#"name = "shared"

[networks.lan]
subnet = "10.0.0.0/24"

[[nodes]]
names = "aura"
roles = ["controller", "compute"]
addresses = { lan = "10.0.0.1" }
"#;

#[test]
#[ignore = "slow: scripts/test --slow runs it"]
fn a_stale_copy_takes_nothing_back_in_silence() {
    let lab = Lab::up(FILE, "debian-12");
    let by = |admin: &str, arguments: &[&str]| -> Ran {
        lab.command(arguments).env("SUDO_USER", admin).output().unwrap().into()
    };
    let users = |text: &str| fs::write(lab.path("lab/users.toml"), text).unwrap();
    let git = |arguments: &str| {
        let script = format!("git -c user.name=test -c user.email=test@localhost {arguments}");
        let ran: Ran =
            Command::new("sh").args(["-c", &script]).current_dir(lab.path("lab")).output().unwrap().into();
        ran.exits(0).stdout.trim().to_owned()
    };
    let is_locked = || lab.root("aura", "getent shadow eve | cut -d: -f8") != "";
    lab.write_file(&format!("include = 'users.toml'\n{}", lab.file()));
    users("[users.alice]\n[users.eve]\n");
    git("init");
    git("add cluster.toml users.toml");
    git("commit -m first");
    by("one", &["apply", "--yes"]).exits(0);

    users("[users.alice]\n");
    by("two", &["apply", "--yes", "-m", "Eve has left"]).exits(0);
    let runs = by("one", &["history", "--json"]).exits(0).json()["runs"].clone();
    assert_eq!(runs[0]["commit"], serde_json::json!({"id": git("rev-parse HEAD"), "edited": false}));
    assert_eq!(runs[1]["message"], "Eve has left");
    by("one", &["history"]).exits(0).says("+edits").says("Eve has left");
    by("one", &["history", "--last-file"]).exits(0).says("[users.alice]");

    users("[users.alice]\n[users.eve]\n[users.dan]\n");
    by("one", &["plan"]).exits(1).says("users.eve would come back").says("Eve has left");
    by("one", &["apply", "--yes"]).exits(1).says("would take back what two@").says("--take-back");
    assert!(is_locked());
    by("one", &["apply", "--yes", "--take-back"]).exits(0);
    assert!(!is_locked());

    // Back to one's own earlier file, and a colleague's edit of the newest.
    users("[users.alice]\n");
    by("one", &["apply", "--yes"]).exits(0);
    users("[users.alice]\n[users.fay]\n");
    by("two", &["apply", "--yes"]).exits(0);
    lab.assert_settled();
}
