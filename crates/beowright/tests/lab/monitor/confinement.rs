//! What the monitor and its key cannot do.

use protocol::wire::{Exec, Look, Put, Request};
use serde_json::json;

use crate::harness::{Lab, eventually};

pub fn the_units_are_hardened(lab: &Lab) {
    for (unit, most) in [("beowright-monitor.service", 1.8), ("beowright-monitor-slurm@0.service", 2.0)] {
        let report = lab.root("aura", &format!("systemd-analyze security --no-pager {unit}"));
        let exposure =
            report.rsplit(": ").next().and_then(|last| last.split(' ').next()?.parse::<f64>().ok());
        assert!(exposure.is_some_and(|level| level <= most), "{report}");
    }
    let status = lab.root("aura", "cat /proc/$(systemctl show -p MainPID --value beowright-monitor)/status");
    assert!(!status.contains("Uid:\t0\t") && status.contains("CapBnd:\t0000000000000000"), "{status}");
    lab.try_as("alice", "aura", "cat /run/beowright-monitor/token_file").exits(1).says("Permission denied");
    lab.try_as("alice", "aura", "cat /etc/beowright/monitor/key").exits(1).says("Permission denied");
    lab.try_as("alice", "aura", "test -w /run/beowright-monitor-slurm.socket").exits(1);
}

pub fn the_key_can_only_ask_for_health(lab: &Lab) {
    let ssh = "ssh -F /etc/beowright/monitor/ssh_config -oBatchMode=yes -l beowright-monitor";
    let with_key = |rest: &str| lab.try_as("root", "aura", &format!("{ssh} {rest}"));
    with_key("ignis 'touch /tmp/made' </dev/null").exits(0).says("Ready");
    with_key("-s ignis sftp </dev/null").says("Ready");
    with_key("-tt ignis </dev/null").says("PTY allocation request failed");
    with_key("-W 127.0.0.1:22 ignis </dev/null").exits(255).says("administratively prohibited");

    let requests: [Request; 3] = [
        Exec::new(["touch", "/tmp/made"], 5).into(),
        Look { stat: Vec::new(), read: vec!["/etc/munge/munge.key".into()] }.into(),
        Put { name: "made".into(), content: Some("a".into()) }.into(),
    ];
    let mut lines = requests.map(|request| json!(request).to_string()).to_vec();
    let mut expected: serde_json::Value =
        serde_json::from_str(&lab.root("ignis", "cat /etc/beowright/watch.json")).unwrap();
    expected["node"]["scripts"][0]["text"] = json!("touch /tmp/made");
    lines.push(
        json!({ "Examine": { "expected": expected["node"], "nonce": "1", "is_witness": true } }).to_string(),
    );
    // The agent ends with its input, so that stays open until all is answered.
    let talk = format!(
        "ignis >/run/said < <(cat <<'END'\n{}\nEND\nuntil grep -qs Reply.*hostname /run/said; do sleep 0.1; done); cat /run/said",
        lines.join("\n")
    );
    let said = with_key(&talk).exits(0).stdout;
    assert_eq!(said.matches("this key may only ask for the node's health").count(), 3, "{said}");
    assert!(said.contains("\"credential\":null,\"tokens\":[]"), "{said}");
    lab.root("ignis", "test ! -e /tmp/made; test ! -e /var/lib/beowright/made");
    lab.try_as("beowright-monitor", "ignis", "sudo -n id").exits(1);

    // It opens nothing from another node.
    let key = lab.root("aura", "cat /etc/beowright/monitor/key");
    let elsewhere = format!(
        "install -m 600 /dev/stdin /run/key <<'END'\n{key}\nEND\nssh -oBatchMode=yes -i /run/key beowright-monitor@rympha"
    );
    lab.try_as("root", "ignis", &elsewhere).exits(255).says("Permission denied");
}

pub fn by_default_only_root_has_the_link(lab: &Lab) {
    lab.edit("listen = \"0.0.0.0:9315\"\ntoken_file = \"/root/token\"\n", "");
    lab.apply().exits(0);
    let link = lab.root("aura", "cat /var/lib/beowright-monitor/link");
    let token = link.trim().strip_prefix("http://127.0.0.1:9315/#token=").unwrap();
    lab.try_as("alice", "aura", "cat /var/lib/beowright-monitor/link").exits(1).says("Permission denied");
    assert!(!lab.root("aura", "journalctl -t beowright-monitor").contains(token));
    let silence = "curl -s -w ' %{http_code}' 127.0.0.1:9315/api/v1/silences -H 'Content-Type: application/json' \
                   -d '{\"device\": \"aura ignis\", \"seconds\": 60}'";
    lab.try_as("alice", "aura", silence).says(" 401");
    lab.try_as("alice", "aura", &format!("{silence} -H 'Authorization: Bearer {token}'")).says(" 201");
    let since = lab.root("aura", "date +%s");
    let scraped =
        format!("curl -s 127.0.0.1:9090/api/v1/query -d 'query=timestamp(beowright_slurm_nodes)>{since}'");
    eventually("Prometheus scrapes as a guest", || {
        lab.try_as("alice", "aura", &scraped).stdout.contains("idle")
    });
}
