//! `serve` without a unit.

use std::{
    io::{BufRead, BufReader},
    process::{Child, Command, Stdio},
};

use serde_json::Value;

use super::{both_kinds_of_gpus, gpus, well};
use crate::harness::{BINARY, Lab, eventually};

struct Serving(Child);

impl Drop for Serving {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

fn ask(address: &str, token: &str, route: &str) -> Value {
    let agent = ureq::Agent::config_builder().proxy(None).http_status_as_error(false).build().new_agent();
    let request = agent.get(format!("http://{address}/api/v1/{route}"));
    let answer = request.header("Authorization", format!("Bearer {token}")).call().unwrap();
    serde_json::from_reader(answer.into_body().into_reader()).unwrap_or_default()
}

pub fn beside_the_cluster_file(lab: &Lab, job: &str) {
    // The secrets of [monitor] and [alerts] are on the nodes.
    let file = lab.file();
    let (start, end) = (file.find("[monitor]").unwrap(), file.find("drain = true").unwrap());
    let file = file[..start].to_owned() + &file[end..].replacen("drain = true", "", 1);
    std::fs::write(lab.path("lab/by-hand.toml"), file).unwrap();
    let mut command = Command::new(BINARY);
    command.args([
        "serve",
        "-f",
        "lab/by-hand.toml",
        "--listen",
        "127.0.0.1:0",
        "--state",
        "state",
        "--no-fabric",
    ]);
    let mut serving = Serving(
        command.current_dir(lab.path("")).stdin(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap(),
    );
    let mut lines = BufReader::new(serving.0.stderr.take().unwrap()).lines().map(Result::unwrap);
    let port = |line: String| {
        Some(line.split_once("://127.0.0.1:")?.1.chars().take_while(char::is_ascii_digit).collect())
    };
    let port: String = lines.find_map(port).expect("it names its address");
    let address = format!("127.0.0.1:{port}");
    let token = std::fs::read_to_string(lab.path("state/token")).unwrap();
    let get = |route: &str| ask(&address, token.trim(), route);

    eventually("every source is well", || {
        let overview = get("overview");
        ["slurm", "health", "gpus", "job-report"].iter().all(|name| well(&overview).contains(name))
    });
    assert_eq!(get(&format!("jobs/{job}"))["job"]["user"], "alice");
    assert_eq!(gpus(&get("nodes")), both_kinds_of_gpus());
    assert!(get("findings")["findings"].to_string().contains("site-fan"));
    // The proof job of `apply` has ended, and is no part of the figures.
    assert!(get("report")["report"]["own_jobs"].as_u64().unwrap() >= 1);
}

pub fn on_a_node_without_a_file(lab: &Lab, job: &str) {
    let serve =
        "/bin/sh /var/lib/beowright/health/launcher serve --listen 127.0.0.1:9316 --state /run/by-hand";
    lab.root("rympha", &format!("systemd-run --unit by-hand {serve}"));
    let get = |route: &str| -> Value {
        let token = "-H \"Authorization: Bearer $(cat /run/by-hand/token)\"";
        let answer = lab.try_as("root", "rympha", &format!("curl -sf {token} 127.0.0.1:9316/api/v1/{route}"));
        serde_json::from_str(&answer.stdout).unwrap_or_default()
    };
    eventually("it has the job", || get(&format!("jobs/{job}"))["job"]["user"] == "alice");
    eventually("it has the GPUs", || gpus(&get("nodes")) == both_kinds_of_gpus());
    // Only the controller has the log of jobs, which is no failure here.
    assert_eq!(get("report"), serde_json::json!({ "source": null, "report": null }));

    // Slurm keeps jobs private here, and its nodes public.
    let as_alice = |rest: &str| lab.try_as("alice", "rympha", &format!("curl -s 127.0.0.1:9316/{rest}"));
    as_alice("api/v1/jobs").says("does not show its whole queue");
    as_alice("metrics").says("beowright_slurm_node_cpus");
    as_alice("api/v1/silences -d {}").says("a change needs the token");
    lab.try_as("alice", "rympha", "cat /run/by-hand/link").exits(1);
    lab.root("rympha", "systemctl stop by-hand");
}
