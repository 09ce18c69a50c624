//! What guests are told, with feeds that are made up.

use std::{
    thread,
    time::{Duration, Instant},
};

use axum::{body::to_bytes, extract::State, response::IntoResponse};
use serde_json::{Value, json};

use super::{cluster, overview};
use crate::{
    Feed, Feeds, Monitor, Privacy, Service, Settings,
    api::{AlertKind, EventQuery},
    feed::{Gpu, Gpus, Job, Node, Slurm},
    metrics, now,
    service::Role,
};

/// n1 is down. n2 was drained, and is in service again.
async fn guest(privacy: Privacy) -> (Service, Monitor, tempfile::TempDir) {
    let node = |name: &str, state: &str| Node { name: name.into(), state: state.into(), ..Node::default() };
    let mut drained =
        Some(Node { flags: vec!["drain".into()], reason: Some("PAST".into()), ..node("n2", "idle") });
    let job = Job { id: "7".into(), state: "running".into(), nodes: vec!["n2".into()], ..Job::default() };
    let slurm = move || {
        let nodes = vec![node("n1", "down"), drained.take().unwrap_or(node("n2", "mixed"))];
        Ok(Slurm { nodes, jobs: vec![job.clone()], privacy })
    };
    let gpu = Gpu { node: "n2".into(), temperature_celsius: Some(93.0), ..Gpu::default() };
    let often = Duration::from_millis(20);
    let feeds = Feeds {
        slurm: Some(Feed::new(often, slurm)),
        gpus: Some(Feed::new(often, move || Ok(Gpus { gpus: vec![gpu.clone()], ..Gpus::default() }))),
        ..Feeds::default()
    };
    let folder = tempfile::tempdir().unwrap();
    let monitor = Monitor::start(Settings::new(folder.path().into()), feeds, Box::new(|_| {})).unwrap();
    let (admin, started) = (monitor.service(), Instant::now());
    while admin.resolved_alerts(1).await.unwrap().is_empty() || admin.status().gpus.is_none() {
        assert!(started.elapsed() < Duration::from_secs(60));
        thread::sleep(often);
    }
    (admin.for_role(Role::Guest), monitor, folder)
}

async fn body(answer: impl IntoResponse) -> Value {
    serde_json::from_slice(&to_bytes(answer.into_response().into_body(), usize::MAX).await.unwrap()).unwrap()
}

fn run(test: impl Future<Output = ()>) {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(test);
}

#[test]
fn private_jobs_leave_the_nodes_public() {
    run(async {
        let (guest, _monitor, _folder) = guest(Privacy { jobs: true, ..Privacy::default() }).await;
        let nodes = &body(cluster::nodes(State(guest)).await).await["nodes"];
        assert_eq!([&nodes[0]["slurm"]["state"], &nodes[0]["health"]], ["down", "error"]);
        assert_eq!([&nodes[1]["slurm"]["state"], &nodes[1]["jobs"]], [&json!("mixed"), &json!([])]);
    });
}

#[test]
fn private_nodes_leave_the_health_unknown_and_the_gpus_measured() {
    run(async {
        let (guest, _monitor, _folder) = guest(Privacy::ALL).await;
        let scraped = String::from_utf8(metrics::render(&guest, now()).flatten().collect()).unwrap();
        assert!(
            scraped.contains("beowright_gpu_temperature_celsius{") && !scraped.contains("slurm_node_down{")
        );
        assert_eq!(body(overview::overview(State(guest)).await).await["health"], "unknown");
    });
}

#[test]
fn private_events_hide_past_reasons_and_not_the_present() {
    run(async {
        for events in [false, true] {
            let (guest, _monitor, _folder) = guest(Privacy { events, ..Privacy::default() }).await;
            let logged = json!(guest.events(EventQuery::default()).await.unwrap());
            let resolved = json!(guest.resolved_alerts(10).await.unwrap());
            assert_eq!([logged, resolved].map(|shown| shown.to_string().contains("PAST")), [!events; 2]);
            assert_eq!(guest.status().alerts[0].kind, AlertKind::NodeDown);
        }
    });
}
