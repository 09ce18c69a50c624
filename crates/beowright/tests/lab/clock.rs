//! Containers may not set the clock, so `apply` leaves chrony out there. Its files are tried all the same.

use std::fs;

use crate::harness::{Lab, MINIMAL, eventually};

#[test]
fn a_node_follows_the_controllers_time() {
    let lab = Lab::up(MINIMAL, "debian-12");
    assert!(!lab.run(&["plan", "--diff"]).exits(0).stdout.contains("chrony"));
    lab.run(&["render", "files", "--assume", "debian-12"]).exits(0);
    for node in ["aura", "ignis"] {
        let settings =
            fs::read_to_string(lab.path(&format!("files/{node}/etc/chrony/conf.d/beowright.conf"))).unwrap();
        // `-x` keeps chronyd's hands off the clock. The package's own pool is out of a lab's reach.
        lab.root(
            node,
            &format!(
                "systemctl mask --runtime chrony; apt-get -qy install chrony; sed -i /^pool/d /etc/chrony/chrony.conf
                cat >/etc/chrony/conf.d/beowright.conf <<'END'\n{settings}END\nsystemd-run chronyd -d -x"
            ),
        );
    }
    eventually("ignis is in sync", || {
        lab.try_as("root", "ignis", "chronyc -n sources").stdout.contains("^* 192.168.0.1")
    });
}
