//! Those who have no token, where `serve` was given none.

use std::{
    fs,
    os::unix::fs::PermissionsExt,
    sync::{Arc, Mutex},
    thread,
    time::Duration,
};

use monitor::{
    Feed, Feeds, Monitor, Privacy, Settings,
    api::{Jobs, Link, Links, Silences},
    feed::{Health, Job, JobReport, Node, Slurm},
    http::Server,
    settings::{Origin, Subnet},
};
use serde_json::{Value, json};

use super::running::{Client, Serve};
use crate::harness::{Sim, assert_has, eventually};

const JSON: &str = "Content-Type: application/json";

#[test]
fn a_change_needs_the_token_that_only_the_admin_can_read() {
    let sim = Sim::new("fat-tree");
    let serve = Serve::start(&sim, "");
    let token = serve.token().unwrap();
    let link = fs::read_to_string(sim.path("state/link")).unwrap();
    assert_eq!(link, format!("http://{}/#token={token}\n", serve.0));
    for file in ["state/token", "state/link"] {
        assert_eq!(sim.path(file).metadata().unwrap().permissions().mode() & 0o777, 0o600);
    }
    sim.run("lab break cable node16", 0);
    let alert = serve.firing(&["link-down"]).remove(0);
    let silence = r#"{"kind": "link-errors", "seconds": 60}"#;
    assert_eq!(serve.post("/silences", silence).status, 201);
    let made = serve.get::<Silences>("/silences").silences;
    for line in [
        "POST /api/v1/silences".to_owned(),
        format!("POST /api/v1/alerts/{}/accept", alert.id),
        format!("DELETE /api/v1/silences/{}", made[0].id),
    ] {
        for headers in [&[JSON][..], &[JSON, "Authorization: Bearer wrong"]] {
            let answer = serve.ask_as_guest(&line, headers, silence);
            assert!(answer.status == 401 && answer.body.contains("state/token"), "{line}: {}", answer.body);
        }
    }
    assert_eq!((serve.get::<Silences>("/silences").silences, serve.alerts().len()), (made, 1));
    for route in ["/", "/metrics", "/api/v1/alerts", "/ufmRest/resources/links"] {
        let answer = serve.ask_as_guest(&format!("GET {route}"), &["Authorization: Basic YTpi"], "");
        assert!(answer.status == 200 && !answer.body.contains(&token), "{route}");
    }
    assert_ne!(serve.ask_as_guest("POST /ufmRest/monitoring/snapshot", &[JSON], "{}").status, 401);
    assert!(serve.log().contains("state/link") && !serve.log().contains(&token));
    serve.stop();

    assert_eq!(Serve::start(&sim, "").token().unwrap(), token);
    fs::set_permissions(sim.path("state/token"), fs::Permissions::from_mode(0o644)).unwrap();
    assert_ne!(Serve::start(&sim, "").token().unwrap(), token);
}

/// Returns a client that is signed in.
pub fn start_here(sim: &Sim, feeds: Feeds, adjust: impl FnOnce(&mut Settings)) -> (Monitor, Client) {
    let mut settings = Settings::new(sim.path("state"));
    let origin = Origin::Live(fabric::Access { simulator: Some(sim.name.clone()), ..Default::default() });
    settings.subnets = vec![Subnet { name: "ib".into(), origin }];
    settings.interval = Duration::from_millis(200);
    settings.http.listen.set_port(0);
    adjust(&mut settings);
    let server = Server::bind(&settings.http).unwrap();
    let client = Client(server.url()["http://".len()..].parse().unwrap());
    let monitor = Monitor::start(settings, feeds, Box::new(|line| println!("{line}"))).unwrap();
    let service = monitor.service().clone();
    client.sign_in(service.own_token());
    thread::spawn(move || server.run(service, || {}));
    (monitor, client)
}

/// What every route of the OpenAPI document tells a guest.
fn all_that_a_guest_reads(client: Client) -> String {
    let Link { a, .. } = client.get::<Links>("/links?search=node09").links.remove(0);
    let document: Value = client.get("/openapi.json");
    let paths = document["paths"].as_object().unwrap().keys().map(String::as_str);
    let paths = paths.filter(|path| !path.ends_with("/live") && !path.ends_with("/openapi.json"));
    let read = |path: &str| {
        let path = path.replace("{guid}", &a.at.guid.to_string()).replace("{port}", &a.at.port.to_string());
        let path = path.replace("{id}", "7").replace(['{', '}'], "");
        format!("{path}: {}\n", client.ask_as_guest(&format!("GET {path}"), &[], "").body)
    };
    paths.chain(["/api/v1/alerts?resolved=true", "/web/report"]).map(read).collect()
}

#[test]
fn a_guest_reads_no_more_than_slurm_shows_everyone() {
    let sim = Sim::new("fat-tree");
    let names = nodeset::expand("node[09-10]").unwrap();
    let node = |name: &String| Node { name: name.clone(), state: "allocated".into(), ..Node::default() };
    let mut nodes: Vec<_> = names.iter().map(node).collect();
    (nodes[1].flags, nodes[1].reason) = (vec!["drain".into()], Some("NODE-SECRET".into()));
    let [id, name, user, state] = ["7", "JOB-SECRET", "JOB-SECRET", "running"].map(str::to_owned);
    let jobs = vec![Job { id, name, user, state, nodes: names, ..Job::default() }];
    let slurm = Arc::new(Mutex::new(Ok(Slurm { nodes, jobs, ..Slurm::default() })));
    let (read, often) = (slurm.clone(), Duration::from_millis(100));
    let finding = checks::Finding::new("disk-full", checks::Severity::Error, "JOB-SECRET").on(["node09"]);
    let health = Health {
        report: checks::Report { findings: vec![finding], skipped: Vec::new() },
        ..Health::default()
    };
    let html = Some("<article>PAST-SECRET</article></body>".to_owned());
    let report = JobReport { json: json!("PAST-SECRET"), html, is_public: true };
    let feeds = Feeds {
        slurm: Some(Feed::new(often, move || read.lock().unwrap().clone())),
        health: Some(Feed::new(often, move || Ok(health.clone()))),
        job_report: Some(Feed::new(often, move || Ok(report.clone()))),
        ..Feeds::default()
    };
    let (_monitor, client) = start_here(&sim, feeds, |_| {});
    eventually("the paths", || {
        client.get::<Jobs>("/jobs").jobs.first().is_some_and(|job| job.link_count.is_some())
    });
    sim.run("lab break narrow node10", 0);
    client.firing(&["link-degraded", "node-drained", "finding"]);
    sim.run("lab break cable node09", 0);
    eventually("an alert", || {
        client.alerts().iter().any(|alert| alert.kind.name() == "link-down" && !alert.jobs.is_empty())
    });
    sim.console(&["ReLink {node09}[1]"]);
    client.firing(&["link-degraded", "node-drained", "finding"]);
    client.post("/silences", r#"{"kind": "sm-lost", "seconds": 600, "comment": "JOB-SECRET"}"#);

    let (history, jobs) =
        (Privacy { history: true, ..Privacy::default() }, Privacy { nodes: false, ..Privacy::ALL });
    let secrets = ["PAST-SECRET", "JOB-SECRET", "NODE-SECRET"];
    for (hidden, privacy) in [Privacy::default(), history, jobs, Privacy::ALL].into_iter().enumerate() {
        slurm.lock().unwrap().as_mut().unwrap().privacy = privacy;
        let before = client.source("slurm").successes;
        eventually("the new settings", || client.source("slurm").successes > before + 1);
        let all = all_that_a_guest_reads(client);
        assert_has(&all, &[&secrets[hidden..], &["runs at 1x", "infiniband_switch_info"]].concat());
        let leaks: Vec<_> =
            all.lines().filter(|line| secrets[..hidden].iter().any(|word| line.contains(word))).collect();
        assert!(leaks.is_empty(), "{privacy:?}: {leaks:#?}");
        assert_eq!([all.contains("job_id="), all.contains("slurm_node_drained{")], [hidden < 2, hidden < 3]);
        assert_eq!(client.ask("GET /metrics?view=guest", &[], "").body.contains("job_id="), hidden < 2);
        for route in ["jobs", "links?job=7", "links?search=job+7"] {
            let status = client.ask_as_guest(&format!("GET /api/v1/{route}"), &[], "").status;
            assert_eq!(status, if hidden < 2 { 200 } else { 401 }, "{route}");
        }
        assert_eq!(client.get::<Jobs>("/jobs").jobs[0].job.user, "JOB-SECRET");
    }
    *slurm.lock().unwrap() = Err("squeue printed JOB-SECRET".into());
    eventually("its alert", || client.alerts().iter().any(|alert| alert.summary.contains("squeue printed")));
    assert!(!all_that_a_guest_reads(client).contains("SECRET"));
}
