//! `hca` and `bench rdma` with real sshd, systemd and Slurm. The cards are made up, and their tools are stand-ins.

mod firmware;
mod modes;
mod rdma;

use protocol::rdma::{Inventory, RoceVersion};
use serde_json::{Value, json};

use crate::harness::{ALL, Lab, MINIMAL};

/// Where each node has its first card.
const CARD: &str = "0000:13:00.0";
const FOLDER: &str = "/var/lib/madeup/cards/0000:13:00.0";

/// A boot starts the firmware that is on the flash.
const AT_BOOT: &str =
    "for card in $(ls /var/lib/madeup/cards); do /usr/local/bin/mstfwreset --boot $card; done";

#[test]
fn cards_are_listed_set_burnt_and_measured() {
    let lab = Lab::up(MINIMAL, "debian-12");
    lab.run(&["hca", "list"]).exits(0).says("There is no ConnectX card or RDMA device on aura,rympha,ignis");
    lab.run(&["bench", "rdma"]).exits(1).says("aura,rympha,ignis: it has no RDMA adapter");
    ALL.iter().for_each(|node| install_stand_ins(&lab, node));
    fit(&lab, "aura", &server(1));
    let mut behind = server(2);
    behind.adapters[0].firmware = Some("20.31.1014".into());
    behind.devices[0].link.as_mut().unwrap().width = 4;
    fit(&lab, "rympha", &behind);
    fit(&lab, "ignis", &second_hand());

    the_list_names_what_is_amiss(&lab);
    modes::by_command(&lab);
    modes::by_file(&lab);
    firmware::story(&lab);
    rdma::story(&lab);
}

/// One ConnectX-6 with two ports, which are two functions and two devices.
fn server(serial: u16) -> Inventory {
    let mut machine = fixtures::gpu_server(serial);
    machine.gpus.clear();
    machine.devices.retain(|device| !device.is_gpu());
    machine.devices[1] =
        protocol::rdma::PciDevice { address: "0000:13:00.1".into(), ..machine.devices[0].clone() };
    machine.adapters[1].pci = Some(machine.devices[1].address.clone());
    machine
}

/// An OEM's ConnectX-3, whose second port is the node's way in.
fn second_hand() -> Inventory {
    let mut machine = fixtures::desktop(3);
    machine.adapters[0].ports[1] = fixtures::roce(2, "eno1", [10, 0, 0, 3].into(), RoceVersion::V1);
    machine.adapters[0].ports[1].megabits = Some(40_000);
    machine
}

fn install_stand_ins(lab: &Lab, node: &str) {
    let (mstflint, perftest) = (include_str!("mstflint.sh"), include_str!("perftest.sh"));
    lab.root(
        node,
        &format!(
            "cd /usr/local/bin; cat >mstflint <<'END'\n{mstflint}END\ncat >ib_write_bw <<'END'\n{perftest}END\n\
             printf '#!/bin/sh\\n%s\\n' '{AT_BOOT}' >madeup-cards; chmod +x *
             for name in mstconfig mstfwreset mstlink lspci setpci; do ln mstflint $name; done
             for name in ib_{{read,send}}_bw ib_{{write,read,send}}_lat all_reduce_perf; do ln ib_write_bw $name; done"
        ),
    );
}

fn fit(lab: &Lab, node: &str, machine: &Inventory) {
    let mut script = "mkdir -p /var/lib/madeup; cd /var/lib/madeup; rm -rf cards\n".to_owned();
    for card in protocol::hca::Card::all(machine) {
        let format = if card.kind == protocol::hca::Kind::Mlx4 { "FS2" } else { "FS4" };
        let (folder, version, psid) =
            (format!("cards/{}", card.address), card.firmware.unwrap(), card.psid.unwrap());
        script += &format!("mkdir -p {folder}; echo {format} {version} {psid} >{folder}/flash\n");
        for port in card.ports {
            script += &format!("echo {} >{folder}/P{}\n", port.mode.unwrap() as u8 + 1, port.number);
        }
    }
    lab.root(node, &script);
    lab.fit(node, machine);
}

fn column<'a>(rows: &'a Value, key: &str) -> Vec<&'a Value> {
    rows.as_array().unwrap().iter().map(|row| &row[key]).collect()
}

fn the_list_names_what_is_amiss(lab: &Lab) {
    let listing = lab.run(&["hca", "list", "--json"]).exits(0).json();
    let cards = &listing["adapters"];
    assert_eq!(column(cards, "model"), ["ConnectX-6", "ConnectX-6", "ConnectX-3"], "{listing:#}");
    assert_eq!(column(cards, "oem"), [false, false, true]);
    assert_eq!(column(cards, "behind_peers"), [false, true, false]);
    assert_eq!(column(cards, "behind_last_release"), [&Value::Null, &Value::Null, &json!(true)]);
    assert_eq!(column(cards, "roce_versions"), [&json!([1, 2]), &json!([1, 2]), &json!([1])]);
    assert_eq!([0, 1, 2].map(|card| &cards[card]["pcie"]["enough"]), [true, false, true]);
    assert_eq!(column(&cards[0]["ports"], "device"), ["mlx5_0", "mlx5_1"]);
    assert_eq!(cards[0]["ports"][1]["cable"]["part"], "MCP1650-H002E26");
    assert_eq!(column(&cards[2]["ports"], "rate"), ["4x FDR", "40 Gb/s"]);
    assert_eq!(column(&cards[2]["ports"], "carries_ssh"), [false, true]);
    lab.run(&["hca", "list"])
        .exits(0)
        .says("rympha 0000:13:00.0: PCIe 4.0 x4 carries 63.0 Gbit/s, and its link needs 200");
}

/// A line for a node's shell that starts the build that the agent is.
fn on_the_node(arguments: &str) -> String {
    format!(
        "agent=$(ls -d /var/lib/beowright/agent/* | head -1); $(ls $agent/ld-* 2>/dev/null && echo --library-path $agent) \
         $agent/beowright {arguments}"
    )
}
