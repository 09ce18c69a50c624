//! A site from its installer's addresses to its own, through each network manager.

use crate::harness::{Lab, eventually};

const WORKERS: [&str; 3] = ["rympha", "ignis", "vespa"];
const NETWORK: &str = "for link in eno1 eno2 enp111s0; do
        ip -4 -o address show dev $link 2>/dev/null | awk '{print $2, $4}'; cat /sys/class/net/$link/mtu 2>/dev/null || true
    done; ip -4 route show default | cut -d' ' -f3; grep -s ^nameserver /etc/resolv.conf || true";

#[test]
#[ignore = "slow: scripts/test --slow runs it"]
fn from_a_fresh_site_and_back() {
    let lab = Lab::up(include_str!("network.toml"), "debian-12");
    give_each_worker_another_manager(&lab);
    let state = || ["aura", "rympha", "ignis", "vespa"].map(|node| lab.root(node, NETWORK));
    let before = state();
    missing_interfaces_are_named(&lab);
    let first = lab.run(&["apply", "--yes", "--diff"]).exits(0).says("An MPI job ran on rympha,ignis,vespa");
    first.says("through netplan").says("through ifupdown").says("through NetworkManager");
    lab.assert_settled();
    all_is_as_declared(&lab);
    a_guest_gets_a_lease(&lab);
    backfill_fills_the_gap(&lab);
    a_change_that_cuts_ssh_goes_back(&lab);
    a_node_moves_and_undo_follows_it(&lab);
    a_firewall_keeps_its_rules(&lab);
    all_survives_a_power_cut(&lab);
    leaving_interface_out_changes_nothing(&lab);
    while !lab.undo().exits(0).json()["run"].is_null() {}
    assert_eq!(state(), before);
}

/// Each keeps its installer's address, and loses the way to packages that it borrows here.
fn give_each_worker_another_manager(lab: &Lab) {
    let masquerade = "add table t; add chain t out { type nat hook postrouting priority 100; }; add rule t out oifname enp111s0 masquerade";
    lab.root("aura", &format!("ip address add 192.168.0.1/24 dev eno1; ip link set eno1 up; sysctl net.ipv4.ip_forward=1; nft '{masquerade}'"));
    let install = |node, packages: &str, then: &str| {
        let script = format!(
            "ip route add default via 192.168.0.1; apt-get install -qqy --no-install-recommends {packages} >/dev/null
            ip route delete default;             rm /etc/systemd/network/50-lab-*\n{then}"
        );
        lab.root(node, &script);
    };
    let off = "systemctl disable --now systemd-networkd{.socket,}; ip address flush dev eno1";
    std::thread::scope(|scope| {
        let yaml = "network: {version: 2, ethernets: {eno1: {addresses: [192.168.0.52/24]}}}";
        let netplan =
            format!("echo '{yaml}' >/etc/netplan/50-installer.yaml; netplan generate; networkctl reload");
        scope.spawn(move || install("rympha", "netplan.io", &netplan));
        let stanza = r"auto eno1\niface eno1 inet static\n  address 192.168.0.53/24\n";
        let ifupdown = format!("{off}; printf '{stanza}' >/etc/network/interfaces; ifup eno1");
        scope.spawn(move || install("ignis", "ifupdown busybox", &ifupdown));
        let profile = "type ethernet ifname eno1 ipv4.method manual ipv4.addresses 192.168.0.54/24";
        let manager = format!(
            "{off}; printf '[main]\\nno-auto-default=*\\n[device]\\nmanaged=1\\n' >/etc/NetworkManager/conf.d/lab.conf
            systemctl restart dbus NetworkManager; nmcli connection add con-name installer {profile}; nmcli connection up installer"
        );
        install("vespa", "network-manager", &manager);
    });
    lab.root(
        "aura",
        "ip address flush dev eno1; ip link set eno1 down; sysctl net.ipv4.ip_forward=0; nft flush ruleset",
    );
}

fn missing_interfaces_are_named(lab: &Lab) {
    let file = lab.file();
    lab.edit("enp111s0", "wan0");
    let refused = lab
        .apply()
        .exits(1)
        .says("aura: it has no uplink interface wan0; it has eno1, enp111s0, thunderbolt0");
    assert_eq!(refused.changes(), [""; 0]);
    lab.write_file(&file.replace("\"eno1\"", "\"eth7\""));
    lab.apply().exits(1).says("has no interface eth7; it has eno1, ");
    lab.write_file(&file);
}

fn all_is_as_declared(lab: &Lab) {
    for (number, node) in (2..).zip(WORKERS) {
        let wanted = format!(
            "eno1 192.168.0.{number}/24\n1500\neno2 10.10.0.{number}/24\n9000\n192.168.0.1\nnameserver 192.0.2.53"
        );
        eventually(&format!("{node} has {wanted}"), || lab.root(node, NETWORK).starts_with(&wanted));
        eventually("NAT works", || lab.try_as("root", node, "ping -c1 -W2 198.51.100.1").code == 0);
    }
    assert!(
        lab.root("aura", NETWORK)
            .starts_with("eno1 192.168.0.1/24\n1500\nenp111s0 198.51.100.2/24\n1500\n198.51.100.1")
    );
    lab.root(
        "rympha",
        "ping -c1 -Mdo -s8972 vespa-fast; ping -c1 aura-cable; systemctl is-enabled beowright-thunderbolt",
    );
    lab.root("ignis", "grep -x 'btl_tcp_if_include = 10.10.0.0/24' /etc/openmpi/openmpi-mca-params.conf");
}

fn a_guest_gets_a_lease(lab: &Lab) {
    let ask = r#"printf '#!/bin/sh\necho $1 $ip $router $dns\n' >/tmp/show; chmod +x /tmp/show
        busybox udhcpc -qnf -t5 -T2 -s /tmp/show -i eno1 2>/dev/null | grep bound"#;
    let lease = lab.root("ignis", ask);
    assert!(lease.starts_with("bound 192.168.0.1") && lease.ends_with(" 192.168.0.1 192.0.2.53"), "{lease}");
    assert_eq!(
        lab.root("aura", "ss -Huln '( sport = 67 or sport = 53 )' | awk '{print $4}'"),
        "0.0.0.0%eno1:67"
    );
}

fn backfill_fills_the_gap(lab: &Lab) {
    lab.sleeper("-n 16 -t 2:00:00", "RUNNING");
    let waiting = lab.sleeper("-n 8 -t 6:00:00", "PENDING");
    let long = lab.sleeper("-n 2 -t 12:00:00", "RUNNING");
    let times = |id: &str, format| -> Vec<i64> {
        let said = lab.root("aura", &format!("SLURM_TIME_FORMAT=%s squeue -h {id} -o '{format}'"));
        said.split_whitespace().map(|time| time.parse().unwrap()).collect()
    };
    // The interval is 30 s, and Slurm counts in whole seconds.
    let [submitted, started] = times(&format!("-j {long}"), "%V %S")[..] else { panic!() };
    assert!(started - submitted <= 33, "{} s", started - submitted);
    let first_end = times("-t R -S e", "%e")[0];
    assert!(times(&format!("-j {waiting}"), "%S")[0] <= first_end + 60);
    lab.root("aura", "scancel $(squeue -h -t R -S e -o %i | head -1)");
    eventually("the waiting job starts beside the long one", || lab.job_state(&waiting) == "RUNNING");
    assert_eq!(lab.job_state(&long), "RUNNING");
    lab.cancel_all();
    assert!(lab.root("aura", &format!("sacct -c -n -j {long} -o state")).contains("CANCELLED"));
}

fn a_change_that_cuts_ssh_goes_back(lab: &Lab) {
    let (file, before) = (lab.file(), lab.root("rympha", NETWORK));
    // At its new address, nobody can reach it.
    lab.root("rympha", "nft 'add table ip t; add chain ip t in { type filter hook input priority 0; }; add rule ip t in ip daddr 192.168.0.22 drop'");
    lab.edit("ssh_host = \"192.168.0.52\"\n", "");
    lab.edit("\"192.168.0.2\"", "\"192.168.0.22\"");
    let apply = ["apply", "--yes", "--timeout", "7"];
    lab.run(&apply).exits(1).says("it took the change back by itself: no new SSH connection");
    assert_eq!(lab.root("rympha", NETWORK), before);

    let mut doomed = lab.command(&apply).spawn().unwrap();
    eventually("the node has moved", || lab.root("rympha", NETWORK).contains("192.168.0.22"));
    doomed.kill().unwrap();
    doomed.wait().unwrap();
    eventually("it is back", || {
        lab.try_as("root", "rympha", "test -e /var/lib/beowright/trial/reverted").code == 0
    });
    assert_eq!(lab.root("rympha", NETWORK), before);
    lab.write_file(&file);
    lab.apply().exits(0).says("rympha: it took its last network change back");
    lab.root("rympha", "nft delete table ip t");
}

fn a_node_moves_and_undo_follows_it(lab: &Lab) {
    let (file, before) = (lab.file(), WORKERS.map(|node| lab.root(node, NETWORK)));
    lab.edit("ssh_host = \"192.168.0.52\"\n", "");
    lab.edit("\"192.168.0.2\"", "\"192.168.0.22\"");
    lab.edit("mtu = 9000", "mtu = 4000");
    lab.apply().exits(0);
    lab.run(&["run", "-w", "rympha", "--", "hostname -I"]).exits(0).says("192.168.0.22");
    assert_eq!(WORKERS.map(|node| lab.root(node, "cat /sys/class/net/eno2/mtu")), ["4000"; 3]);
    lab.undo().exits(0);
    assert_eq!(WORKERS.map(|node| lab.root(node, NETWORK)), before);
    lab.write_file(&file);
    lab.assert_settled();
}

/// As Docker and ufw leave it: what no rule accepts is dropped.
fn a_firewall_keeps_its_rules(lab: &Lab) {
    lab.root(
        "aura",
        "apt-get install -qqy iptables; iptables -P FORWARD DROP; iptables -A FORWARD -s 192.168.0.3 -j REJECT
        systemctl restart beowright-nat",
    );
    let ping = |node| lab.try_as("root", node, "ping -c1 -W2 198.51.100.1").code;
    assert_eq!([ping("rympha"), ping("ignis")], [0, 1]);
    let rules = lab.root("aura", "systemctl stop beowright-nat; iptables -S FORWARD");
    assert!(
        rules.starts_with("-P FORWARD DROP\n-A FORWARD -s 192.168.0.3/32 -j REJECT")
            && rules.lines().count() == 2,
        "{rules}"
    );
}

fn all_survives_a_power_cut(lab: &Lab) {
    for state in ["off", "on"] {
        for node in WORKERS.into_iter().chain(["aura"]) {
            lab.run(&["lab", "power", node, state]).exits(0);
        }
    }
    all_is_as_declared(lab);
    eventually("all nodes take jobs", || lab.try_as("alice", "aura", "srun -I5 -N3 true").code == 0);
    lab.cancel_all();
}

fn leaving_interface_out_changes_nothing(lab: &Lab) {
    let file = lab.file();
    lab.write_file(
        &file
            .lines()
            .filter(|line| !line.starts_with("interface") && !line.contains("192.168.0.5"))
            .collect::<Vec<_>>()
            .join("\n"),
    );
    assert_eq!(lab.run(&["plan", "--json"]).exits(0).changes(), [""; 0]);
    lab.write_file(&file);
}
