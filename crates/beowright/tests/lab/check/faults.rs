//! One real fault for each rule.

use serde_json::json;

use super::{RESTART_SLURMD, check_until, fault, finds, is_silent, rules};
use crate::harness::{ALL, Lab};

pub const STEPS: &[fn(&Lab)] = &[
    names_and_accounts,
    munge_keys,
    the_network,
    shares,
    disks,
    daemons,
    configuration,
    hardware,
    mpi,
    odd_ones_out,
    slurms_state,
    dead_nodes,
    the_fabric,
    bundles_and_silences,
];

fn everywhere(lab: &Lab, script: &str) {
    lab.run(&["run", "--sudo", "--", script]).exits(0);
}

fn names_and_accounts(lab: &Lab) {
    let (first_line, undo) = (|line: &str| format!("sed -i '1i {line}' /etc/hosts"), "sed -i 1d /etc/hosts");
    fault(lab, "ignis", &first_line("127.0.1.1 ignis"), ("hostname-on-loopback", "127.0.1.1"), undo);
    fault(lab, "ignis", &first_line("192.168.0.77 aura"), ("name-misresolved", "192.168.0.77"), undo);
    fault(lab, "rympha", "usermod -u 2999 alice", ("uid-mismatch", "uid 2999"), "usermod -u 2001 alice");
}

fn munge_keys(lab: &Lab) {
    let swap =
        "cd /etc/munge; cp -p munge.key /root; head -c 128 /dev/urandom >munge.key; systemctl restart munge";
    let (restore, restart) = ("cp -p /root/munge.key /etc/munge", "systemctl restart munge");
    fault(lab, "ignis", &format!("{swap}; {restore}"), ("munge-key-mismatch", "has not read it"), restart);
    // The controller is not right by being the controller.
    fault(
        lab,
        "aura",
        swap,
        ("munge-key-mismatch", "differs from that of rympha"),
        &format!("{restore}; {restart}"),
    );
}

fn the_network(lab: &Lab) {
    fault(
        lab,
        "ignis",
        "ip link set eno1 mtu 1200",
        ("mtu-mismatch", "is lost"),
        "ip link set eno1 mtu 1500",
    );
    let drop = |what: &str| {
        format!(
            "nft add table ip t; nft add chain ip t c '{{type filter hook input priority 0;}}'; nft add rule ip t c {what}"
        )
    };
    for (node, what, found) in [
        ("rympha", "ip protocol icmp meta length gt 1400 drop", ("mtu-mismatch", "large packets are lost")),
        ("ignis", "tcp dport 6818 reject", ("port-blocked", "192.168.0.3:6818")),
        ("aura", "tcp dport gt 32000 tcp flags == syn reject", ("port-blocked", "srun and MPI")),
        ("ignis", "ip saddr 192.168.0.0/29 numgen random mod 10 0 drop", ("packet-loss", "got no answer")),
        ("rympha", "ip saddr { 192.168.0.1, 192.168.0.3 } drop", ("network-cut", "neither a ping")),
    ] {
        fault(lab, node, &drop(what), found, "nft delete table ip t");
    }
    let note = "/var/lib/beowright/trial/reverted";
    let revert = format!("mkdir -p $(dirname {note}); echo no new connection arrived >{note}");
    fault(lab, "ignis", &revert, ("network-change-unconfirmed", "no new connection"), &format!("rm {note}"));

    let file = lab.file();
    lab.edit(
        "addresses = { cluster = \"192.168.0.1\" }",
        "addresses = { cluster = \"192.168.0.9\" }\nssh_host = \"192.168.0.1\"",
    );
    finds(lab, "address-missing", &["aura"], "192.168.0.9");
    lab.write_file(&file);
}

/// A container shares the host's clock, so munged and whatever sudo starts are told another time.
pub fn clocks(lab: &Lab) {
    let (unit, sudoers) = ("/run/systemd/system/munge.service.d", "/etc/sudoers.d/skew");
    let restart = "systemctl daemon-reload; systemctl restart munge";
    let skew = format!(
        "printf 'FAKETIME=+10m\nFAKETIME_DONT_FAKE_MONOTONIC=1\nLD_PRELOAD=%s\n' /usr/lib/*/faketime/libfaketimeMT.so.1 >/run/skew
        mkdir -p {unit}; printf '[Service]\nEnvironmentFile=/run/skew\n' >{unit}/skew.conf
        {restart}; echo 'Defaults env_file=/run/skew' >{sudoers}"
    );
    let repair = format!("rm -r {unit} {sudoers}; {restart}");
    fault(lab, "ignis", &skew, ("clock-skew", "credential"), &repair);
}

fn shares(lab: &Lab) {
    for node in ["ignis", "aura"] {
        fault(
            lab,
            node,
            "mount -t tmpfs none /srv/shared",
            ("share-not-shared", "tmpfs"),
            "umount /srv/shared",
        );
    }
    // It looks like the share in every way, but is another folder.
    let other = "mkdir -p /srv/shared/other; mount --bind /srv/shared/other /srv/shared";
    fault(
        lab,
        "rympha",
        other,
        ("share-not-shared", "does not appear"),
        "umount /srv/shared; rmdir /srv/shared/other",
    );
    let remount = |how| format!("mount -o remount,bind,{how} /srv/shared");
    fault(lab, "ignis", &remount("ro"), ("folder-unwritable", "read-only"), &remount("rw"));

    // A FUSE mount whose server never answers blocks as a dead NFS server does.
    let hang = "[ -e /dev/fuse ] || mknod /dev/fuse c 10 229
        systemd-run --quiet --unit=hang sh -c 'exec 3<>/dev/fuse; mount -ic -t fuse -o fd=3,rootmode=40000,user_id=0,group_id=0,allow_other none /srv/shared; exec sleep 999'
        until grep -q '/srv/shared fuse' /proc/mounts; do sleep 0.1; done";
    fault(
        lab,
        "ignis",
        hang,
        ("mount-hung", "no answer within"),
        "systemctl stop hang; umount -lc /srv/shared",
    );
}

fn disks(lab: &Lab) {
    let spool = "/var/lib/slurm/slurmd";
    let fill = format!("mount -t tmpfs -o size=1m none {spool}; ! cat /dev/zero >{spool}/x");
    fault(lab, "ignis", &fill, ("disk-full", "SlurmdSpoolDir"), &format!("umount {spool}"));
    let no_inodes = format!("mount -t tmpfs -o nr_inodes=2 none {spool}; touch {spool}/x");
    fault(lab, "rympha", &no_inodes, ("disk-full", "no inodes"), &format!("umount {spool}"));
    let owner = |user| format!("chown {user} /var/lib/slurm/slurmctld");
    fault(lab, "aura", &owner("root"), ("folder-unwritable", "StateSaveLocation"), &owner("slurm"));
}

fn daemons(lab: &Lab) {
    for (node, unit) in [("ignis", "slurmd"), ("rympha", "munge"), ("aura", "slurmctld")] {
        let [stop, start] = ["stop", "start"].map(|verb| format!("systemctl {verb} {unit}"));
        fault(lab, node, &stop, ("service-down", &format!("Stopped {unit}")), &start);
    }
    fault(lab, "ignis", "pkill -STOP -x slurmd", ("service-down", "frozen"), "pkill -CONT -x slurmd");
    fault(lab, "ignis", "systemctl disable slurmd", ("service-down", "next boot"), "systemctl enable slurmd");
    let key_mode = |mode| {
        format!(
            "chmod {mode} /etc/munge/munge.key; systemctl reset-failed munge; systemctl restart munge || true"
        )
    };
    fault(lab, "ignis", &key_mode("644"), ("service-down", "Keyfile is insecure"), &key_mode("400"));

    let failing = "systemd-run --quiet --unit=backup sh -c 'echo cannot reach the tape; sleep 0.2; exit 3'";
    fault(lab, "rympha", failing, ("unit-failed", "cannot reach the tape"), "systemctl reset-failed backup");

    let unit = "/etc/systemd/system/slurmd.service.d/z.conf";
    let set = |line: &str| {
        format!("printf '[Service]\n{line}\n' >{unit}; systemctl daemon-reload; {RESTART_SLURMD}")
    };
    let unset = format!("rm {unit}; systemctl daemon-reload; {RESTART_SLURMD}");
    fault(lab, "ignis", &set("LimitMEMLOCK=65536"), ("memlock-limit", "65536 bytes"), &unset);
    fault(lab, "ignis", &set("LimitNOFILE=999"), ("limits-differ", "open files"), &unset);
    fault(lab, "ignis", &set("Nice=15"), ("limits-differ", "Nice: 15"), &unset);
}

fn configuration(lab: &Lab) {
    let conf = "/etc/slurm/slurm.conf";
    let (append, cut) = (format!("echo MaxJobCount=9999 >>{conf}"), format!("sed -i '$d' {conf}"));
    lab.root("ignis", &format!("{append}; {RESTART_SLURMD}"));
    finds(lab, "slurm-conf-differs", &["ignis"], "+MaxJobCount=9999");
    fault(lab, "ignis", &cut, ("slurm-conf-differs", "slurmd has not loaded"), RESTART_SLURMD);
    everywhere(lab, &append);
    finds(lab, "slurm-conf-differs", &["aura"], "slurmctld has not loaded");
    everywhere(lab, &cut);

    let other = "$([ -e /sys/fs/cgroup/cgroup.controllers ] && echo v1 || echo v2)";
    let wrong = format!(
        "cd /etc/slurm; cp cgroup.conf /root; echo CgroupPlugin=cgroup/{other} >cgroup.conf; {RESTART_SLURMD} || true"
    );
    fault(
        lab,
        "ignis",
        &wrong,
        ("cgroup-unusable", "CgroupPlugin"),
        &format!("cp /root/cgroup.conf /etc/slurm; {RESTART_SLURMD}"),
    );

    // A lab has one release, so the program file only claims another.
    let upgrade = "cd /usr/sbin; mv slurmd slurmd.old; printf '#!/bin/sh\necho slurm 99.11.1\n' >slurmd; chmod +x slurmd";
    fault(
        lab,
        "ignis",
        upgrade,
        ("slurm-version-skew", "99.11.1"),
        "mv /usr/sbin/slurmd.old /usr/sbin/slurmd",
    );
}

fn hardware(lab: &Lab) {
    let file = lab.file();
    lab.write_file(&file.lines().filter(|line| !line.starts_with("hardware")).collect::<Vec<_>>().join("\n"));
    let honest = "NodeName=aura,rympha NodeAddr=192.168.0.[1-2] RealMemory=1536\\nNodeName=ignis NodeAddr=192.168.0.3 RealMemory=99999999";
    let restart = format!("[ $(hostname) != aura ] || systemctl restart slurmctld; {RESTART_SLURMD}");
    everywhere(
        lab,
        &format!(
            "cd /etc/slurm; cp slurm.conf /root; sed -i '/config_overrides/d; s/^NodeName.*/{honest}/' slurm.conf"
        ),
    );
    ALL.iter().for_each(|node| drop(lab.root(node, &restart)));
    let finding = finds(lab, "node-hardware-mismatch", &["ignis"], "Low RealMemory");
    assert!(finding["evidence"].as_str().unwrap().contains("RealMemory=99999999"), "{finding:#}");

    everywhere(lab, "cp /root/slurm.conf /etc/slurm");
    ALL.iter().for_each(|node| drop(lab.root(node, &restart)));
    lab.write_file(&file);
    check_until(lab, &[], |report| rules(report).iter().all(|rule| *rule == "node-left-down"));
    lab.run(&["node", "resume", "ignis", "--yes"]).exits(0);
    is_silent(lab);
}

fn mpi(lab: &Lab) {
    let hide =
        "for f in $(find /usr/lib -name 'libpmix.so*'); do mv $f $(dirname $f)/hidden-$(basename $f); done";
    let restore = "for f in $(find /usr/lib -name 'hidden-libpmix*'); do mv $f ${f/hidden-/}; done";
    let [hide, restore] = [hide, restore].map(|step| format!("{step}; {RESTART_SLURMD} || true"));
    fault(lab, "ignis", &hide, ("pmix-missing", "cannot open"), &restore);

    let parameters = "/etc/openmpi/openmpi-mca-params.conf";
    let docker = "ip link add docker0 type veth peer name peer0; ip addr add 172.17.0.1/16 dev docker0; ip link set docker0 up; ip link set peer0 up";
    ["rympha", "ignis"].iter().for_each(|node| drop(lab.root(node, docker)));
    is_silent(lab);
    everywhere(lab, &format!("sed -i 's/^btl_tcp_if_include/#&/' {parameters}"));
    finds(lab, "mpi-wrong-interface", &["rympha", "ignis"], "172.17.0.1");
    everywhere(
        lab,
        &format!(
            "sed -i 's/^#btl_tcp_if_include/btl_tcp_if_include/' {parameters}; ip link del docker0 || true"
        ),
    );

    // No rule foresees this, and only a job shows it.
    let prolog = "/etc/beowright/task-prolog";
    lab.root("rympha", &format!("sed -i '1a exit 1' {prolog}"));
    is_silent(lab);
    let report = lab.run(&["check", "--deep", "--json"]).exits(1).json();
    assert_eq!(
        (rules(&report), &report["findings"][0]["nodes"]),
        (vec!["mpi-job-fails"], &json!(["rympha"])),
        "{report:#}"
    );
    lab.root("rympha", &format!("sed -i 2d {prolog}"));
}

fn odd_ones_out(lab: &Lab) {
    let cover = |file: &str, edit: &str| {
        (
            format!("sed '{edit}' {file} >/root/cover; mount --bind /root/cover {file}"),
            format!("umount {file}"),
        )
    };
    let packages = |edit: &str| {
        (
            format!("cd /var/lib/dpkg; cp status /root; sed -i '{edit}' status"),
            "cp /root/status /var/lib/dpkg".to_owned(),
        )
    };
    let range = |last| format!("echo 32768 {last} >/proc/sys/net/ipv4/ip_local_port_range");
    for (node, (inject, repair), found) in [
        ("ignis", cover("/proc/sys/kernel/osrelease", "s/.*/4.4.0-old/"), ("kernel-differs", "4.4.0-old")),
        (
            "aura",
            cover("/proc/meminfo", "s/^MemTotal.*/MemTotal: 1048576 kB/"),
            ("hardware-differs", "memory"),
        ),
        (
            "aura",
            packages("/^Package: less$/,/^$/s/^Version: .*/Version: 1/"),
            ("packages-differ", "package less: 1,"),
        ),
        ("ignis", packages("/^Package: libfaketime$/,/^$/d"), ("package-missing", "libfaketime")),
        (
            "rympha",
            ("mount -t tmpfs none /opt".to_owned(), "umount /opt".to_owned()),
            ("mounts-differ", "/opt"),
        ),
        ("rympha", (range(50000), range(60999)), ("settings-differ", "ip_local_port_range")),
    ] {
        fault(lab, node, &inject, found, &repair);
    }
}

fn slurms_state(lab: &Lab) {
    lab.root("aura", "scontrol update nodename=ignis state=down reason=test");
    finds(lab, "node-left-down", &["ignis"], "set by root");
    lab.root("aura", "scontrol update nodename=ignis state=resume");
    let partition = |words| format!("scontrol update PartitionName=vox {words}");
    fault(lab, "aura", &partition("State=DOWN"), ("partition-closed", "vox is DOWN"), &partition("State=UP"));
    lab.root("aura", &partition("Nodes=aura,rympha"));
    finds(lab, "node-not-in-slurm", &["ignis"], "no partition");
    lab.root("aura", &partition("Nodes=aura,rympha,ignis"));
    is_silent(lab);
}

fn dead_nodes(lab: &Lab) {
    lab.run(&["lab", "power", "ignis", "off"]).exits(0);
    lab.root("aura", "scontrol update nodename=ignis state=down reason='Not responding'");
    let finding = finds(lab, "node-unreachable", &["ignis"], "from aura: it does not answer pings");
    assert!(finding["symptoms"][0].as_str().unwrap().contains("Slurm has it as down"), "{finding:#}");

    // Without the controller the others are still examined.
    lab.run(&["lab", "power", "ignis", "on"]).exits(0);
    lab.run(&["node", "resume", "ignis", "--yes"]);
    lab.root("aura", "systemd-run --quiet sh -c 'sleep 0.3; nft add table ip t; nft add chain ip t c \"{type filter hook input priority 0;}\"; nft add rule ip t c iif eno1 tcp dport 22 reject'");
    let report = check_until(lab, &[], |report| rules(report) == ["node-unreachable"]);
    assert!(
        report["findings"][0]["message"].as_str().unwrap().contains("aura: it answers its peers' pings"),
        "{report:#}"
    );
    assert!(report["skipped"].to_string().contains("munge-key-mismatch"), "{report:#}");
    lab.root("aura", "nft delete table ip t");
    is_silent(lab);
}

fn the_fabric(lab: &Lab) {
    let up = lab.run(&["lab", "up", "--json", "--fabric", "fat-tree"]).exits(0).json();
    let sim = ["--sim", up["sim"].as_str().unwrap()];
    check_until(lab, &sim, |report| rules(report).is_empty());
    lab.run(&["lab", "break", "errors", "node07"]).exits(0);
    check_until(lab, &sim, |report| rules(report) == ["ib-link-degraded"]);
}

fn bundles_and_silences(lab: &Lab) {
    lab.root("ignis", "echo JobCompPass=hunter2 >>/etc/slurm/slurm.conf");
    lab.root("rympha", "usermod -u 2999 alice");
    let live = lab.run(&["check", "--json", "--bundle", "saved"]).exits(1).json();
    assert_eq!(rules(&live), ["uid-mismatch", "slurm-conf-differs"]);
    assert_eq!(lab.run(&["-f", "none.toml", "check", "--json", "--from", "saved"]).exits(1).json(), live);
    let saved = ["evidence", "report"]
        .map(|name| std::fs::read_to_string(lab.path(&format!("saved/{name}.json"))).unwrap());
    assert!(saved.iter().all(|text| !text.contains("hunter2") && !text.contains("MUNGE:")));
    assert_eq!(rules(&lab.run(&["check", "--json", "-w", "ignis"]).exits(1).json()), ["slurm-conf-differs"]);

    let file = lab.file();
    lab.write_file(&format!(
        "{file}\n[health]\nignore = [\"uid-mismatch:rympha\", \"slurm-conf-differs:aura\"]\n"
    ));
    lab.run(&["check"]).exits(1).says("skipped uid-mismatch: rympha: its finding is silenced");
    lab.run(&["check", "--ignore", "slurm-conf-differs"]).exits(0);
    lab.run(&["check", "--ignore", "slurm-conf-differ"]).exits(2).says("did you mean `slurm-conf-differs`");
    lab.write_file(&file);
    lab.root("ignis", "sed -i '$d' /etc/slurm/slurm.conf");
    lab.root("rympha", "usermod -u 2001 alice");
}
