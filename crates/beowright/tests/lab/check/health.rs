//! The health check, and the site's own scripts.

use super::{RESTART_SLURMD, finds, is_silent};
use crate::harness::{Lab, eventually};

pub const STEPS: &[fn(&Lab)] = &[it_reports_by_default, it_drains_within_its_share_and_resumes];

const PROGRAM: &str = "/etc/beowright/health-check";

/// Each as `NODE REASON`.
fn drained(lab: &Lab) -> Vec<String> {
    lab.root("aura", "sinfo -hN -t drain -o '%N %E'").lines().map(str::to_owned).collect()
}

fn it_reports_by_default(lab: &Lab) {
    assert_eq!(lab.root("ignis", PROGRAM), "");
    lab.root("ignis", "mount -t tmpfs none /srv/shared");
    lab.try_as("root", "ignis", PROGRAM).exits(1).says("share-not-shared");
    // slurmd runs it when it starts, and must start although it fails.
    lab.root("ignis", RESTART_SLURMD);
    eventually("slurmd has run it", || {
        lab.root("ignis", "journalctl -t beowright-health | grep -c share-not-shared || true") == "2"
    });
    finds(lab, "share-not-shared", &["ignis"], "tmpfs");
    assert_eq!(drained(lab), [""; 0]);
    lab.root("ignis", "umount /srv/shared");
}

fn it_drains_within_its_share_and_resumes(lab: &Lab) {
    let health = "[health]\naction = \"drain\"\nmax_drained_percent = 50\nresume_after = 2\n\n\
        [health.scripts.fan]\nrun = 'if [ -e /run/hot ]; then echo too hot; exit 1; fi'\nfix = \"open a window\"\n";
    let file = lab.file();
    lab.write_file(&format!("{file}\n{health}"));
    lab.apply().exits(0);

    // All fall sick and check at the same moment, and there is one place.
    lab.run(&["run", "--sudo", "--", &format!("touch /run/hot; {PROGRAM}")]);
    lab.run(&["run", "--sudo", "--", PROGRAM]).exits(1).says("which is its limit");
    let found = drained(lab);
    let [line] = &found[..] else { panic!("{found:?}") };
    let (node, reason) = line.split_once(' ').unwrap();
    assert_eq!(reason, "beowright health: site-fan: too hot");
    assert_eq!(lab.root("aura", "scontrol show reservation"), "No reservations in the system");
    finds(lab, "site-fan", &["aura", "rympha", "ignis"], "open a window");

    lab.run(&["run", "--sudo", "--", "rm /run/hot"]).exits(0);
    lab.root(node, PROGRAM);
    assert_eq!(drained(lab).len(), 1);
    lab.try_as("root", node, PROGRAM).exits(0).says("resumed after 2 clean runs");
    assert_eq!(drained(lab), [""; 0]);

    // A person's drain stays, whether it came before ours or over it.
    let sick_then_well = format!("touch /run/hot; ! {PROGRAM}; rm /run/hot; {PROGRAM}; {PROGRAM}; {PROGRAM}");
    lab.root("ignis", &format!("touch /run/hot; ! {PROGRAM}"));
    lab.run(&["node", "drain", "ignis", "--reason", "mine", "--yes"]).exits(0);
    lab.root("ignis", &sick_then_well);
    assert_eq!(drained(lab), ["ignis mine"]);
    lab.run(&["node", "resume", "ignis", "--yes"]).exits(0);
    lab.write_file(&file);
    lab.apply().exits(0);
    is_silent(lab);
}
