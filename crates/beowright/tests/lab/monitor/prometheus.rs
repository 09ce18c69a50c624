//! Debian's Prometheus, as `apply` has set it up.

use std::fs;

use serde_json::Value;

use super::list;
use crate::harness::{Lab, eventually};

/// What operators' guides have their readers type.
const CUSTOMARY_QUERIES: [&str; 9] = [
    r#"infiniband_port_state{port="1",device="mlx5_0"} == 4"#,
    "infiniband_port_transmit_data_bytes_total",
    "infiniband_port_receive_data_bytes_total",
    "infiniband_port_symbol_error_total",
    "infiniband_port_link_error_recovery_total",
    "infiniband_port_link_down_total",
    "rate(infiniband_port_transmit_data_bytes_total[5m])",
    "rate(infiniband_port_receive_data_bytes_total[5m])",
    "rate(infiniband_port_symbol_error_total[5m]) > 0",
];
const OF_THE_SET_UP: [&str; 3] = [
    r#"count(up{job="node"} == 1) == 3"#,
    r#"ALERTS{alertname="BeowrightAlert", alertstate="firing", kind="link-errors"}"#,
    "node_filesystem_avail_bytes / node_filesystem_size_bytes",
];
const OF_JOBS: [&str; 3] = ["beowright_slurm_job", "beowright_slurm_oldest_pending", "beowright_link_jobs"];

fn queries_of_the_dashboards(lab: &Lab) -> Vec<String> {
    lab.run(&["dashboards", "dashboards"]).exits(0);
    let paths = fs::read_dir(lab.path("dashboards")).unwrap().map(|entry| entry.unwrap().path());
    let mut queries = Vec::new();
    for path in paths.filter(|path| path.extension().is_some_and(|ending| ending == "json")) {
        let dashboard: Value = serde_json::from_slice(&fs::read(path).unwrap()).unwrap();
        let targets = list(&dashboard["panels"]).iter().flat_map(|panel| list(&panel["targets"]));
        let filled = |target: &Value| {
            target["expr"].as_str().unwrap().replace("$monitor", "aura").replace("$__rate_interval", "1m")
        };
        queries.extend(targets.map(filled));
    }
    assert!(queries.len() > 30, "{queries:?}");
    queries
}

/// Those that find nothing.
fn empty(lab: &Lab, queries: Vec<String>) -> Vec<String> {
    let ask = |query: &String| {
        format!("curl -s 127.0.0.1:9090/api/v1/query --data-urlencode 'query={query}'; echo\n")
    };
    let answers = lab.root("aura", &queries.iter().map(ask).collect::<String>());
    let answers: Vec<Value> = answers.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(
        answers.len() == queries.len() && answers.iter().all(|answer| answer["status"] == "success"),
        "{answers:?}"
    );
    let is_a_number = |series: &Value| series["value"][1] != "NaN";
    let found = answers.iter().map(|answer| list(&answer["data"]["result"]).iter().any(is_a_number));
    queries.into_iter().zip(found).filter(|(_, found)| !found).map(|(query, _)| query).collect()
}

pub fn every_query_finds_data(lab: &Lab) {
    lab.sleeper("-N3 --exclusive", "PENDING");
    let mut queries = queries_of_the_dashboards(lab);
    // This cluster keeps its jobs private.
    let of_jobs =
        Vec::from_iter(queries.extract_if(.., |query| OF_JOBS.iter().any(|name| query.contains(name))));
    queries.extend(CUSTOMARY_QUERIES.into_iter().chain(OF_THE_SET_UP).map(str::to_owned));
    // Every metric that a rule names exists, but for the one that the stand-ins lack.
    let rules = plan::services::monitor::prometheus::RULES;
    let words = rules.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    queries.extend(
        words.filter(|word| word.starts_with("beowright_") && !word.contains("ecc")).map(str::to_owned),
    );
    eventually("every query finds data", || {
        queries = empty(lab, std::mem::take(&mut queries));
        eprintln!("still without data: {queries:?}");
        queries.is_empty()
    });
    assert_eq!(empty(lab, of_jobs.clone()), of_jobs);
    let everything = "curl -sfg '127.0.0.1:9090/api/v1/series?match[]={job=\"beowright\"}'";
    let series = lab.try_as("alice", "aura", everything).exits(0).stdout;
    assert!(
        series.contains("beowright_slurm_node_cpus")
            && !series.contains("alice")
            && !series.contains("job_id")
    );

    let tests = include_str!("../../../../../examples/prometheus/beowright-rules-test.yml");
    let checks = format!(
        "promtool check config /etc/prometheus/prometheus.yml
        cd $(mktemp -d); cp /etc/prometheus/beowright-rules.yml .; cat >tests.yml <<'END'\n{tests}END
        promtool test rules tests.yml"
    );
    lab.root("aura", &checks);
    lab.try_as("root", "ignis", "curl -s http://aura:9090/").exits(7);
}

pub fn it_follows_tls_and_a_password(lab: &Lab) {
    let make = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=aura \
                -addext subjectAltName=DNS:aura -keyout /root/key.pem -out /root/certificate.pem";
    ["aura", "rympha"].iter().for_each(|node| drop(lab.root(node, make)));
    lab.edit(
        "token_file",
        "tls_certificate_file = '/root/certificate.pem'\ntls_key_file = '/root/key.pem'\npassword_file",
    );
    lab.edit("drain = true", "alertmanager = 'http://192.168.0.3:9400/am'");
    lab.apply().exits(0);
    lab.root(
        "aura",
        "curl -sf --cacert /root/certificate.pem -u me:$(cat /root/token) https://aura:9315/metrics",
    );
    let since = lab.root("aura", "date +%s");
    let scraped = format!("timestamp(beowright_build_info) > {since}");
    eventually("Prometheus is let in", || {
        lab.try_as("root", "aura", "curl -sf 127.0.0.1:9090/-/ready").code == 0
            && empty(lab, vec![scraped.clone()]).is_empty()
    });
    eventually("Prometheus knows Alertmanager", || {
        lab.root("aura", "curl -s 127.0.0.1:9090/api/v1/alertmanagers")
            .contains("http://192.168.0.3:9400/am/api/v2/alerts")
    });
}
