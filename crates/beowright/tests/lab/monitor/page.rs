//! The installed monitor's page in Chromium, against real Slurm.

#[allow(dead_code, reason = "the tests in ../fabric use all of it")]
#[path = "../../fabric/page/browser.rs"]
mod browser;

use std::{
    net::{TcpListener, TcpStream},
    process::{Child, Command, Stdio},
};

use browser::Browser;

use super::TOKEN;
use crate::harness::{Lab, eventually};

/// The way of an admin who is not on the cluster's network.
struct Tunnel {
    ssh: Child,
    address: String,
}

impl Tunnel {
    fn to_aura(lab: &Lab) -> Self {
        let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
        let mut ssh = Command::new("ssh");
        ssh.arg("-F").arg(lab.path("lab/ssh_config")).args(["-o", "ExitOnForwardFailure=yes", "-N", "-L"]);
        ssh.args([&format!("{address}:127.0.0.1:9315"), "admin@aura"]).stdin(Stdio::null());
        let tunnel = Self { ssh: ssh.spawn().unwrap(), address };
        eventually("the tunnel listens", || TcpStream::connect(&tunnel.address).is_ok());
        tunnel
    }
}

impl Drop for Tunnel {
    fn drop(&mut self) {
        let _ = self.ssh.kill().and_then(|()| self.ssh.wait());
    }
}

fn go_to(browser: &mut Browser, view: &str) {
    browser.eval(&format!("location.hash = '#/{view}'"));
}

/// `job` runs on all three nodes. The cables of ignis and rympha make errors, and ignis is drained for that.
pub fn it_shows_real_slurm_and_the_paths_of_its_jobs(lab: &Lab, job: &str) {
    let waiting = lab.sleeper("--hold -J later", "PENDING");
    let (tunnel, mut browser) = (Tunnel::to_aura(lab), Browser::start());
    browser.open(&format!("http://anyone:{TOKEN}@{}/", tunnel.address));
    browser.read("main", &["1 job of alice may be hurt", "2 running, 1 pending", "1 unavailable"]);
    // The browser was asked for the password first.
    browser.complaints.clear();
    the_queue_leads_to_a_jobs_links(&mut browser, job, &waiting);
    a_node_has_its_jobs_and_its_reason(lab, &mut browser);
    an_ended_job_is_no_longer_hurt(lab, &mut browser, &waiting);
    go_to(&mut browser, "report");
    browser.read("main article h1", &["Job report"]);
    assert!(browser.complaints.is_empty(), "{:#?}", browser.complaints);
    without_slurmctld_the_queue_is_old(lab, &mut browser);
}

fn the_queue_leads_to_a_jobs_links(browser: &mut Browser, job: &str, waiting: &str) {
    browser.click("nav a", "Queue");
    browser.read("tbody tr", &[job, "<b>a|b 9|root", "alice", "Running", "2 of 7 faulty"]);
    browser.click("tbody a", job);
    browser.read(".panel .rows", &["aura mlx5_0", "rympha mlx5_0", "ignis mlx5_0"]);
    browser.click(".panel .rows a", "ignis");
    browser.read(".panel section", &["Jobs that cross it", &format!("{job} <b>a|b")]);
    go_to(browser, &format!("links?job={job}&show=sick"));
    browser.read("tbody", &["ignis", "rympha"]);
    browser.miss("tbody", &["aura"]);
    go_to(browser, "jobs?q=JobHeldUser");
    browser.read("tbody tr", &[waiting, "later", "Pending", "waits", "JobHeldUser"]);
}

fn a_node_has_its_jobs_and_its_reason(lab: &Lab, browser: &mut Browser) {
    lab.root("aura", "scontrol update NodeName=aura State=DRAIN Reason=$'swap `dimm`\\nticket 7'");
    go_to(browser, "nodes?node=aura");
    browser.read("tbody", &["drain", "swap `dimm`\nticket 7", "Set by root at ", "LID "]);
    eventually("the log has it on one line", || {
        lab.root("aura", "journalctl -u beowright-monitor -o cat").contains("swap `dimm` ticket 7")
    });
    lab.root("aura", "scontrol update NodeName=aura State=RESUME");
    go_to(browser, "nodes?node=ignis");
    browser.click("tbody a", "2 jobs");
    browser.read("main", &["Queue", "On ignis", "of 1 h 30 min"]);
    browser.miss("tbody", &["later"]);
}

fn an_ended_job_is_no_longer_hurt(lab: &Lab, browser: &mut Browser, waiting: &str) {
    let short = lab.sleeper("-N2 -w aura,rympha --mem=100M -J short", "RUNNING");
    go_to(browser, "");
    browser.read(".verdict", &["2 jobs of alice may be hurt"]);
    lab.root("aura", &format!("scancel {short} {waiting}"));
    browser.read("main", &["1 job of alice may be hurt", "short alice (ended)"]);
}

fn without_slurmctld_the_queue_is_old(lab: &Lab, browser: &mut Browser) {
    go_to(browser, "jobs");
    lab.root("aura", "systemctl stop slurmctld");
    browser.read(".notices", &["Slurm is", "Last read at"]);
    browser.read("tr.old", &["alice", "Running", "unknown"]);
    lab.root("aura", "systemctl start slurmctld");
    browser.until("document.querySelector('tbody tr') && !document.querySelector('tr.old')");
}
