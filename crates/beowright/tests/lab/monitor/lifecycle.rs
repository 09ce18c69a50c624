//! Reboots, new builds, removal and undo.

use std::{fs, process::Command};

use super::{api, list, well};
use crate::harness::{BINARY, Lab, Ran, eventually};

fn remembers_the_cable(lab: &Lab) {
    eventually("it is at work, with its old events", || {
        let events = api(lab, "aura", "events");
        ["slurm", "health"].iter().all(|name| well(&api(lab, "aura", "overview")).contains(name))
            && list(&events["events"])
                .iter()
                .any(|event| event.to_string().contains("limit on drained nodes"))
    });
}

pub fn it_survives_a_reboot(lab: &Lab) {
    lab.cancel_all();
    lab.run(&["lab", "power", "aura", "off"]).exits(0);
    lab.run(&["lab", "power", "aura", "on"]).exits(0);
    remembers_the_cable(lab);
}

pub fn it_follows_a_new_build(lab: &Lab) {
    let running =
        || lab.root("aura", "readlink /proc/$(systemctl show -p MainPID --value beowright-monitor)/exe");
    let (before, newer) = (running(), lab.path("newer"));
    // A copy that this process had open for writing could be busy when it is run.
    let copy =
        Command::new("sh").args(["-c", "cp \"$0\" \"$1\" && echo >>\"$1\"", BINARY]).arg(&newer).status();
    assert!(copy.unwrap().success());
    let apply =
        Command::new(&newer).args(["apply", "-y", "--json", "-f"]).arg(lab.path("lab/cluster.toml")).output();
    let changes = Ran::from(apply.unwrap()).exits(0).changes();
    assert!(changes.contains(&"aura restart service beowright-monitor".to_owned()), "{changes:?}");
    assert_ne!(running(), before);
    remembers_the_cable(lab);
    fs::remove_file(newer).unwrap();
}

pub fn it_leaves_and_comes_back_with_its_store(lab: &Lab) {
    let file = lab.file();
    lab.edit(", \"monitor\"]", "]");
    lab.apply().exits(0);
    lab.assert_settled();
    let left = "ls -d /etc/beowright/{monitor/*,watch/*,watch.json,watch/.ssh/*} /etc/sudoers.d/beowright-* \
        /etc/systemd/system/{,*/}beowright-* /run/beowright-monitor* /usr/bin/prometheus* 2>/dev/null |
        grep -v beowright-backup || true
        ss -Hltn '( sport = 9315 or sport = 9090 or sport = 9100 )'";
    for node in crate::harness::ALL {
        assert_eq!(lab.root(node, left), "", "on {node}");
    }
    assert_ne!(lab.root("aura", "ls /var/lib/beowright-monitor"), "");
    lab.undo().exits(0);
    remembers_the_cable(lab);
    lab.root("aura", "systemctl is-active prometheus; systemctl is-enabled beowright-monitor");
    lab.write_file(&file);
}
