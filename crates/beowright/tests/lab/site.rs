//! A whole site from one file, in which a blank machine takes the place of a compute node.

use std::fs;

use crate::{
    directory::{log_in, start_server},
    harness::{Lab, eventually},
};

/// What needs the site's servers, which run on the node `ldap`, outside the cluster.
const REST: &str = r#"
[repositories.site]
url = "http://reader:open%2Fsesame@10.0.0.5:8080/debian"
suite = "stable"
key = "../archive.asc"
nodes = "@gpus"

[files."/opt/site"]
source = "../tree"
owner = "carol"
group = "vision"
nodes = "@gpus"

[files."/etc/site/token"]
text = "hunter2\n"
secret = true
nodes = "@compute"
restart = ["site-watch"]

[files."/etc/systemd/system/site-watch.service"]
text = "[Service]\nExecStart=/bin/sleep infinity\n[Install]\nWantedBy=multi-user.target\n"
nodes = "@gpus"

[services.site-watch]
nodes = "@gpus"

[slurm.scripts.note]
when = "prolog"
source = "../note.sh"
nodes = "@gpus"

[slurm.accounts.vision]
group = "vision"
gpu_hours = 1

[directory]
ldap = "ldaps://10.0.0.5"
base = "ou=nested,dc=lab"
ca = "../ca.pem"
bind_dn = "cn=reader,dc=lab"
bind_password_file = "../password"
groups = ["vision"]

[mail]
relay = "10.0.0.5:2525"
domain = "example.org"
"#;

const START_RELAY: &str = "apt-get install -qq --no-install-recommends python3-aiosmtpd >/dev/null
    systemd-run -u relay python3 -m aiosmtpd -n -l 10.0.0.5:2525 -c aiosmtpd.handlers.Mailbox /run/inbox";

/// Packages, units, accounts, and each file under `/etc` and `/opt`, but for what names the machine or a moment.
const PORTRAIT: &str = r#"dpkg-query -Wf '${db:Status-Abbrev}${Package} ${Version}\n'
    systemctl list-unit-files --state=enabled --no-legend
    systemctl is-active slurmd munge sssd site-watch
    sort /etc/passwd /etc/group
    find /etc /opt -printf '%p %y %u:%g %m %l\n' | sort
    find /etc /opt -type f ! -name '*-' ! -name '*shadow' ! -name 'ssh_host_*' ! -name machine-id ! -name hostname \
        ! -name hosts ! -name health.json ! -name passwd ! -name group ! -path '/etc/systemd/network/*' \
        -exec md5sum {} + | sort -k2"#;

#[test]
#[ignore = "slow: scripts/test --slow runs it"]
fn a_blank_node_becomes_its_twin_and_runs_a_directory_users_job() {
    let lab = Lab::up(include_str!("site.toml"), "debian-12");
    start_server(&lab);
    lab.root("ldap", include_str!("repository.sh"));
    lab.root("ldap", START_RELAY);
    fs::write(lab.path("archive.asc"), lab.root("ldap", "cat /srv/repo/right.asc")).unwrap();
    fs::create_dir_all(lab.path("tree/share")).unwrap();
    fs::write(lab.path("tree/share/model"), "weights\n").unwrap();
    fs::write(lab.path("note.sh"), "#!/bin/sh\necho \"$SLURM_JOB_USER\" >/run/last-user\n").unwrap();
    lab.write_file(&(lab.file() + REST));
    lab.apply().exits(0);
    lab.assert_settled();

    lab.run(&["lab", "power", "gpu2", "off"]).exits(0);
    fs::remove_dir_all(format!("{}/nodes/gpu2", crate::lifecycle::state_folder(&lab))).unwrap();
    lab.run(&["lab", "power", "gpu2", "on"]).exits(0);
    assert_eq!(lab.root("gpu2", "find /etc/beowright /etc/sssd /opt/site 2>/dev/null || true"), "");
    let applied = lab.apply().exits(0);
    let report = applied.json();
    assert!(report["proven"].as_array().unwrap().contains(&"gpu2".into()), "{report}");
    lab.assert_settled();
    let [old, new] = ["gpu1", "gpu2"].map(|node| lab.root(node, PORTRAIT));

    let submit = |minutes: u32| {
        let job = "echo $(id -un) $SLURM_JOB_ACCOUNT $(hostname) $(cat /opt/site/share/model /run/last-user)";
        let options = format!("-W -w gpu2 --gres=gpu:1 -t {minutes} -J twin -o out --mail-type=END");
        log_in(&lab, "carol", "aura", &format!("sbatch {options} --wrap '{job}' && cat ~/out"))
    };
    submit(61).exits(1).says("QOSGrpGRESMinutes");
    submit(5).exits(0).says("carol vision gpu2 weights carol");
    let inbox = || lab.try_as("root", "ldap", "cat /run/inbox/new/*").stdout;
    eventually("her mail arrives", || inbox().contains("Name=twin Ended"));
    assert!(inbox().contains("X-RcptTo: carol@example.org"), "{}", inbox());

    assert!(new.contains("ii site-tool 1") && new.contains("/opt/site/share/model f carol:vision"), "{new}");
    let report = lab.run(&["check", "--json"]).json();
    let findings = report["findings"].as_array().unwrap().iter();
    let faults: Vec<_> = findings.filter(|finding| finding["severity"] != "info").collect();
    let differences = text::unified_diff(&old, &new);
    assert!(differences.is_empty() && faults.is_empty(), "{differences}\n{faults:#?}");
    applied.went_as_planned();
}
