use monitor::api::{EventKind, Findings, Health, Links, Map, PortHistory, Silence, Silences, SourceState};

use super::{receiver::Receiver, running::Serve};
use crate::harness::{Sim, assert_has, eventually};

fn fired(serve: &Serve) -> Vec<String> {
    serve
        .events()
        .into_iter()
        .filter(|event| event.kind == EventKind::Fired)
        .map(|event| event.message)
        .collect()
}

#[test]
fn a_dead_switch_is_one_alert_that_survives_a_kill_and_resolves() {
    let (sim, receiver) = (Sim::new("fat-tree"), Receiver::new());
    sim.write("hook", receiver.url());
    let serve = Serve::start(&sim, "--webhook-file hook");
    sim.run("lab break power leaf3", 0);
    let alert = serve.firing(&["switch-down"]).remove(0);
    assert_eq!(alert.summary, "the switch leaf3 is down; 4 hosts cut off");
    assert_eq!(alert.nodes, ["node09", "node10", "node11", "node12"]);
    receiver.wait_for(1);
    eventually("the delivery is noted", || serve.source("webhook").successes == 1);
    drop(serve);

    let serve = Serve::start(&sim, "--webhook-file hook");
    serve.sweeps(5);
    assert_eq!(
        serve.alerts().iter().map(|alert| (alert.id, alert.started)).collect::<Vec<_>>(),
        [(alert.id, alert.started)]
    );
    let map: Map = serve.get("/map");
    assert_eq!((map.devices.len(), map.devices.iter().filter(|device| !device.present).count()), (24, 5));
    assert_eq!(serve.get::<Links>("/links?sick=true").total, 8);

    sim.run("lab break power spine2", 0);
    assert_eq!(serve.firing(&["switch-down", "switch-down"])[1].summary, "the switch spine2 is down");
    sim.console(&["ReLink {spine2}", "ReLink {leaf3}"]);
    serve.firing(&[]);
    receiver.wait_for(4);
    assert_eq!(
        receiver.news(),
        ["firing switch-down", "firing switch-down", "resolved switch-down", "resolved switch-down"]
    );
}

#[test]
fn each_fault_of_a_link_has_its_alert() {
    let sim = Sim::new("fat-tree");
    sim.run("lab break old-errors node03", 0);
    let serve = Serve::start(&sim, "");
    let errors = |count: u32| {
        sim.console(&[&format!("PerformanceSet {{node05}}[1] PortCounters.SymbolErrorCounter={count}")])
    };
    errors(100);
    serve.sweeps(4);
    assert_eq!(fired(&serve), [""; 0]);
    errors(101);
    eventually("the threshold", || !fired(&serve).is_empty());
    assert_eq!(
        fired(&serve),
        [
            "leaf2 port 1 <-> node05 mlx5_0 port 1 has had 101 symbol errors within an hour, over the limit of 100"
        ]
    );
    let link = serve.get::<Links>("/links?sort=errors&limit=1").links.remove(0);
    let history: PortHistory = serve.get(&format!("/ports/{}/1/history", link.b.at.guid));
    assert_eq!(
        (link.errors, history.points.iter().map(|point| point.rise["symbol_error"]).sum::<u64>()),
        (Some(101), 101)
    );
    serve.firing(&[]);

    sim.run("lab break narrow node06", 0);
    assert_has(&serve.firing(&["link-degraded"])[0].summary, &["node06", "runs at 1x HDR, not 4x HDR"]);
    assert_eq!(serve.get::<Links>("/links?search=NODE06").links[0].health, Health::Warning);
    let findings = serve.get::<Findings>("/findings").findings;
    assert!(
        findings.iter().any(|finding| finding.rule == "ib-link-degraded" && finding.fix.contains("width 4x"))
    );
    sim.run("lab break hole node16", 0);
    assert_eq!(serve.firing(&["link-degraded", "finding"])[1].rule.as_deref(), Some("ib-route-hole"));
}

#[test]
fn a_link_that_keeps_going_down_is_flapping() {
    let sim = Sim::new("fat-tree");
    let serve = Serve::start(&sim, "--interval 0.2");
    for _ in 0..4 {
        for line in ["Unlink {node16}[1]", "ReLink {node16}[1]"] {
            sim.console(&[line]);
            serve.sweeps(1);
        }
    }
    serve.firing(&[]);
    let fired = serve.events().into_iter().filter(|event| event.kind == EventKind::Fired);
    assert_eq!(
        fired.map(|event| event.alert_kind.unwrap().name()).collect::<Vec<_>>(),
        ["link-down", "link-down", "link-flapping"]
    );
}

#[test]
fn a_lost_link_can_be_silenced_or_accepted_and_a_moved_one_is_a_change() {
    let (sim, receiver) = (Sim::new("fat-tree"), Receiver::new());
    sim.write("hook", receiver.url());
    let serve = Serve::start(&sim, "--webhook-file hook");
    let made =
        serve.post("/silences", r#"{"device": "node[15-16]", "seconds": 3600, "comment": "new cable"}"#);
    let silence: Silence = serde_json::from_str(&made.body).unwrap();
    for bad in [
        r#"{"seconds": 5}"#,
        r#"{"device": "a", "seconds": 5, "nodes": "b"}"#,
        r#"{"kind": "link", "seconds": 5}"#,
        r#"{"device": "ndoe15", "seconds": 5}"#,
        r#"{"key": "fabric:x/link-down", "seconds": 5}"#,
        "{",
    ] {
        assert_eq!(serve.post("/silences", bad).status, 400, "{bad}");
    }
    serve.stop();

    // What happens while nobody watches is found too.
    sim.run("lab break cable node16", 0);
    let serve = Serve::start(&sim, "--webhook-file hook");
    let alert = serve.firing(&["link-down"]).remove(0);
    assert_eq!((alert.silenced_by, receiver.news().len()), (Some(silence.id), 0));
    assert_eq!(serve.ask(&format!("DELETE /api/v1/silences/{}", silence.id), &[], "").status, 204);
    assert_eq!(serve.get::<Silences>("/silences").silences, []);
    receiver.wait_for(1);
    assert_eq!(serve.post(&format!("/alerts/{}/accept", alert.id), "").status, 204);
    serve.firing(&[]);
    serve.sweeps(4);
    assert_eq!((serve.get::<Links>("/links").total, fired(&serve).len()), (31, 1));
    serve.stop();

    sim.console(&["Unlink {node12}[1]", r#"Link {node12}[1] "S-0002c90200000028"[9]"#]);
    sim.settle();
    let serve = Serve::start(&sim, "--interval 0.3");
    assert_has(
        &serve.firing(&["topology-changed"])[0].summary,
        &["node12 mlx5_0 port 1: from leaf3 port 4 to leaf4 port 9"],
    );
}

#[test]
fn the_subnet_manager_is_missed_and_its_successor_named() {
    let sim = Sim::new("fat-tree");
    let serve = Serve::start(&sim, "--interval 0.2");
    sim.run("lab break no-sm", 0);
    serve.firing(&["sm-lost"]);
    let mut manager = sim.preloaded("/usr/sbin/opensm", "-f other.log -d2");
    manager
        .env("SIM_HOST", "node07 mlx5_0")
        .env("OSM_CACHE_DIR", sim.path(""))
        .env("OSM_TMP_DIR", sim.path(""));
    let _manager = super::delivery::Process::start(manager);
    eventually("a new master", || {
        fired(&serve).iter().any(|message| message.ends_with("from node01 mlx5_0 to node07 mlx5_0"))
    });
    serve.firing(&[]);
}

#[test]
fn a_failing_subnet_shows_as_such_while_the_others_go_on() {
    let (sim, other) = (Sim::new("pair"), Sim::new("fat-tree"));
    other.run("fabric discover --save saved", 0);
    let serve = Serve::start(
        &sim,
        &format!("--sim {} --sim {} --from {}", sim.name, other.name, other.path("saved").display()),
    );
    let series = |subnet: &str| format!("infiniband_hca_info{{subnet=\"{subnet}\",");
    eventually("all three", || {
        [&sim.name, &other.name, "saved"].iter().all(|name| serve.metrics().contains(&series(name)))
    });
    super::metrics::promtool(&serve.metrics());

    other.run("lab break cable", 0);
    serve.firing(&["link-down"]);
    other.run("lab down", 0);
    eventually("its alert", || {
        serve.alerts().iter().any(|alert| alert.summary.contains("no simulator runs"))
    });
    assert!(serve.alerts().iter().any(|alert| alert.kind.name() == "link-down"));
    assert_eq!(serve.source(&format!("fabric:{}", other.name)).state, SourceState::Failing);
    let metrics = serve.metrics();
    assert_has(
        &metrics,
        &[&format!("beowright_source_up{{source=\"fabric:{}\"}} 0", other.name), &series(&sim.name)],
    );
    let left = metrics.lines().filter(|line| line.contains(&format!("subnet=\"{}\"", other.name)));
    assert!(left.clone().count() > 0 && left.clone().all(|line| line.starts_with("infiniband_exporter_")));
    let map: Map = serve.get(&format!("/map?subnet={}", other.name));
    assert!(
        map.links
            .iter()
            .all(|link| link.load.is_none() && link.errors.is_none() && link.health != Health::Ok)
    );
    serve.sweeps(2);
}

#[test]
fn without_its_own_cable_it_knows_nothing_of_the_rest() {
    let sim = Sim::new("fat-tree");
    let serve = Serve::start(&sim, "");
    sim.run("lab break cable node01", 0);
    assert_has(&serve.firing(&["link-down"])[0].summary, &["the monitor sees nothing else"]);
    serve.sweeps(1);
    let metrics = serve.metrics();
    assert!(
        ["switches", "hosts", "managers"].iter().all(|name| !metrics.contains(&format!("fabric_{name}")))
    );
    let links = serve.ask("GET /ufmRest/resources/links", &[], "");
    assert_eq!(links.status, 503);
    assert_has(&links.body, &["the monitor's own cable is down"]);
}

/// Sweeps follow each other without a pause, so each cut falls into one, and each at another point.
#[test]
fn a_switch_that_dies_during_a_sweep_is_one_alert() {
    let sim = Sim::new("fat-tree");
    let serve = Serve::start(&sim, "--interval 0.01");
    let cuts = 20;
    for _ in 0..cuts {
        sim.console(&["Unlink {spine3}"]);
        serve.firing(&["switch-down"]);
        sim.console(&["ReLink {spine3}"]);
        serve.firing(&[]);
        sim.settle_while_asked(100.0);
    }
    assert_eq!(fired(&serve), vec!["the switch spine3 is down"; cuts]);
}

#[test]
fn an_uplink_that_is_accepted_while_its_source_fails_stays_normal() {
    let sim = Sim::new("fat-tree");
    let save = || {
        sim.run("fabric discover --save new", 0);
        std::fs::rename(sim.path("new"), sim.path("saved")).unwrap();
    };
    save();
    let serve = Serve::start(&sim, "--from saved");
    sim.run("lab break cable leaf2 19", 0);
    sim.settle();
    save();
    let alert = serve.firing(&["link-down"]).remove(0);
    sim.write("saved", "garbage");
    serve.firing(&["link-down", "source-failing"]);
    assert_eq!(serve.post(&format!("/alerts/{}/accept", alert.id), "").status, 204);
    drop(serve);

    save();
    let serve = Serve::start(&sim, "--from saved");
    serve.sweeps(5);
    serve.firing(&[]);
    assert!(serve.get::<Findings>("/findings").findings.iter().all(|finding| finding.ports.is_empty()));
}
