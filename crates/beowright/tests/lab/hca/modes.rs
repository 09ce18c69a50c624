use serde_json::json;

use super::{CARD, FOLDER, on_the_node};
use crate::harness::Lab;

const RULES: &str = "cat /etc/udev/rules.d/*beowright* 2>/dev/null || true";

fn stored(lab: &Lab, node: &str) -> String {
    lab.root(node, &format!("echo $(cat {FOLDER}/P?)"))
}

pub fn by_command(lab: &Lab) {
    let second_port = ["hca", "set-mode", "eth", "-w", "aura", "--device", "mlx5_1"];
    lab.run(&second_port).exits(2).says("it takes effect after a reboot, or `mstfwreset").says("pass --yes");
    assert_eq!(stored(lab, "aura"), "1 1");
    let set = lab.run(&[&second_port[..], &["--yes", "--json"]].concat()).exits(0);
    assert_eq!(set.changes(), [format!("aura update mode of port 2 of {CARD}")]);
    assert_eq!((stored(lab, "aura"), &set.json()["restart"]), ("1 2".into(), &json!(["aura"])));
    lab.run(&second_port).exits(0).says("No changes").says("beowright node reboot aura");

    // One refusal keeps every node as it is.
    lab.run(&["hca", "set-mode", "ib", "--yes"]).exits(1).says("ignis: port 2").says("(eno1) carries SSH");
    lab.run(&["hca", "set-mode", "vpi", "--yes", "-w", "aura"]).exits(1).says("has no mode vpi");
    lab.run(&["hca", "set-mode", "ib", "--port", "3"]).exits(2).says("no card has such a port");
    assert_eq!([stored(lab, "aura"), stored(lab, "ignis")], ["1 2", "1 2"]);

    // Without a cluster file, and behind sudo.
    // A lab's logins come through loopback, so this shell stands in for one over the cable.
    let login = format!(
        "SSH_CONNECTION='192.168.0.1 4000 192.168.0.3 22' sh -c 'sudo sh -c \"$0\"; exit $?' '{}'",
        on_the_node("hca set-mode ib --yes")
    );
    lab.try_as("root", "ignis", &login).exits(1).says("carries SSH");
    lab.try_as("root", "aura", &on_the_node("hca set-mode ib --yes")).exits(0).says("it runs so already");
    assert_eq!(stored(lab, "aura"), "1 1");
}

pub fn by_file(lab: &Lab) {
    let plain = lab.file();
    let declare = |modes: &str| {
        lab.write_file(&plain.replace("[[nodes]]\n", &format!("[[nodes]]\nport_modes = {modes}\n")))
    };
    declare("[\"ib\", \"eth\"]");
    lab.run(&["plan", "--diff"]).exits(0).says("update mode of port 2 of 0000:13:00.0 on aura,rympha");
    declare("{ mlx5_0 = \"ib\" }");
    lab.apply().exits(0).says("ignis: `port_modes` names mlx5_0, which is no ConnectX card there");
    declare("\"ib\"");
    lab.run(&["plan"]).exits(1).says("ignis: mode of port 2").says("carries SSH");

    // As with Debian 13's mstconfig.
    lab.root("ignis", &format!("touch {FOLDER}/unsupported"));
    declare("{ mlx5_0 = \"eth\", mlx4_0 = [\"vpi\", \"eth\"] }");
    lab.apply().exits(0).says("port 1 of 0000:13:00.0 runs as eth only after");
    assert_eq!(stored(lab, "rympha"), "2 1");
    assert!(lab.root("ignis", RULES).contains("echo auto >/sys%p/mlx4_port1"));
    lab.assert_settled();

    lab.undo().exits(0).says("the mode of port 2 of 0000:13:00.0 stays");
    assert_eq!(stored(lab, "rympha"), "1 1");
    assert!(!lab.root("ignis", RULES).contains("mlx4_port1"));
    lab.write_file(&plain);
}
