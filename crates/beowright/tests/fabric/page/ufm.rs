//! The shapes that public clients of UFM read. Comments name those clients.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use super::site::Site;
use crate::harness::{Sim, assert_has, eventually};

const TOKEN: &str = "a-token-for-the-test";

struct Client<'a>(&'a Site);

impl Client<'_> {
    fn send(&self, path: &str, authorization: &str, body: Option<&Value>) -> (u16, Value) {
        let line = format!("{} {path}", if body.is_some() { "POST" } else { "GET" });
        let headers = [&format!("Authorization: {authorization}"), "Content-Type: application/json"];
        let answer = self.0.client.ask(&line, &headers, &body.map(Value::to_string).unwrap_or_default());
        (answer.status, serde_json::from_str(&answer.body).unwrap())
    }

    fn ask(&self, path: &str, body: Option<&Value>) -> (u16, Value) {
        self.send(&format!("/ufmRestV3{path}"), &format!("Basic {TOKEN}"), body)
    }

    #[track_caller]
    fn get(&self, path: &str) -> Value {
        let (status, answer) = self.ask(path, None);
        assert_eq!(status, 200, "{path}: {answer}");
        answer
    }

    #[track_caller]
    fn list(&self, path: &str) -> Vec<Value> {
        serde_json::from_value(self.get(path)).unwrap()
    }

    /// What lies under the one timestamp and the class.
    #[track_caller]
    fn snapshot(&self, request: Value) -> Value {
        let (status, answer) = self.ask("/monitoring/snapshot", Some(&request));
        assert_eq!(status, 200, "{answer}");
        let [(time, classes)] = &answer.as_object().unwrap().iter().collect::<Vec<_>>()[..] else { panic!() };
        assert_is_timestamp(&json!(time));
        classes[request["monitor_object"].as_str().unwrap()].clone()
    }
}

#[track_caller]
fn assert_fields(found: &Value, wanted: Value) {
    for (name, value) in wanted.as_object().unwrap() {
        assert_eq!(found.get(name), Some(value), "{name} of {found:#}");
    }
}

#[track_caller]
fn assert_is_timestamp(value: &Value) {
    let time = jiff::Timestamp::strptime("%F %T %z", format!("{} +0000", text(value))).unwrap();
    let age = time.duration_until(jiff::Timestamp::now());
    assert!((0..600).contains(&age.as_secs()), "{value}");
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

#[test]
fn ufms_clients_find_what_they_read() {
    let sim = Sim::with_files("fat-tree", &[("token", TOKEN.as_bytes())]);
    sim.run("lab break old-errors node05", 0);
    let mut site = Site::start(sim, "--interval 0.3 --token-file token");
    let ufm = Client(&site);
    eventually("a sweep", || ufm.ask("/resources/systems", None).0 == 200);
    let guid = |name: &str| text(&ufm.list(&format!("/resources/systems/{name}"))[0]["guid"]).to_owned();
    let (leaf, host) = (guid("leaf2"), guid("node05"));

    authentication(&ufm);
    inventory(&ufm, &leaf, &host);
    paging(&ufm);
    counters(&ufm, &host);
    the_document_lists_every_route(&ufm);
    let last_event = a_pulled_cable(&ufm, &leaf);

    site.stop();
    site.serve();
    let ufm = Client(&site);
    eventually("a later event", || ufm.list("/app/events?limit=1")[0]["id"].as_u64() > Some(last_event));
    site.sim.run("lab down", 0);
    eventually("a refusal, not old counters", || ufm.ask("/monitoring/session/0/data", None).0 == 503);
}

fn authentication(ufm: &Client) {
    let login = |password: &str| format!("Basic {}", BASE64_STANDARD.encode(format!("admin:{password}")));
    // ib-kubernetes and the Slurm plugin take this for a sign of life.
    let (status, version) = ufm.send("/ufmRest/app/ufm_version", &login(TOKEN), None);
    assert_eq!((status, &text(&version["ufm_release_version"])[..2]), (200, "6."));
    assert_eq!(ufm.send("/ufmRest/app/ufm_version", &login("123456"), None).0, 401);
    assert_eq!(ufm.send("/ufmRestV3/app/ufm_version", "Basic another-token", None).0, 401);
}

fn inventory(ufm: &Client, leaf: &str, host: &str) {
    let discovered = ufm.0.sim.run("fabric discover --json", 0).json();
    let switches = ufm.list("/resources/systems?type=switch");
    let guids: Vec<_> = switches.iter().map(|switch| format!("0x{}", text(&switch["guid"]))).collect();
    assert!(
        guids.iter().eq(discovered["switches"].as_array().unwrap().iter().map(|each| text(&each["guid"])))
    );
    assert_eq!(ufm.list("/resources/systems").len(), 24);
    // The SDK's topology script, and its SNMP plugin.
    assert_fields(
        &ufm.list(&format!("/resources/systems/{leaf}"))[0],
        json!({"system_name": "leaf2", "type": "switch", "ip": "0.0.0.0", "severity": "Info", "technology": "HDR"}),
    );

    // The PDR plugin, which puts a blank before the name, and Cacti's.
    assert_fields(
        &ufm.list(&format!("/resources/ports/%20{host}_1"))[0],
        json!({
            "name": format!("{host}_1"), "systemID": host, "guid": host, "system_name": "node05", "number": 1,
            "external_number": 1, "description": "Computer IB Port", "peer": format!("{leaf}_1"),
            "peer_node_guid": leaf, "active_speed": "HDR", "active_width": "4x", "logical_state": "Active",
        }),
    );
    assert_fields(
        &ufm.list(&format!("/resources/ports/{leaf}_10"))[0],
        json!({
            "description": "Switch IB Port", "peer": "N/A", "logical_state": "Down", "physical_state": "Polling",
            "active_speed": null, "active_width": null, "enabled_speed": [], "enabled_width": [],
        }),
    );
    let cables = discovered["links"].as_array().unwrap().len();
    assert_eq!(ufm.list("/resources/ports?active=True&show_disabled=False").len(), 2 * cables);
    assert_eq!(ufm.list("/resources/ports?sys_type=Switch").len(), 8 * 36);
    assert_eq!(ufm.list(&format!("/resources/ports?system={leaf}&active=false")).len(), 36);

    // The NDT plugin, and the SDK's scripts.
    assert_eq!(ufm.list("/resources/links?cable_info=True&monitoring_counters_info=False").len(), cables);
    let [link] = &ufm.list(&format!("/resources/links?system={host}"))[..] else { panic!() };
    assert_fields(
        link,
        json!({
            "name": format!("{leaf}_1:{host}_1"), "source_guid": leaf, "destination_guid": host, "source_port": "1",
            "destination_port": "1", "source_port_node_description": "leaf2:1",
            "destination_port_node_description": "node05 mlx5_0", "width": "4x", "severity": "Info",
        }),
    );
    for path in ["/resources/systems/nobody", "/resources/ports/1_1", "/app/events/x", "/app/alarms/99999"] {
        assert_eq!(ufm.ask(path, None).0, 404, "{path}");
    }
}

fn paging(ufm: &Client) {
    let all = ufm.list("/resources/links");
    // As the SDK asks.
    assert_eq!(ufm.get("/resources/links?page_number=1&rpp=1000000000")["data"], json!(all));
    assert_fields(
        &ufm.get("/resources/systems?type=host&page_number=2&rpp=10"),
        json!({
            "total_resources": 24, "filtered_resources": 16, "num_of_pages": 2, "first_index": 11, "last_index": 16,
            "data": ufm.list("/resources/systems?type=host")[10..],
        }),
    );
    assert_eq!(ufm.get(&format!("/resources/links?page_number={0}&rpp={0}", u64::MAX))["data"], json!([]));
    for query in ["rpp=0", "page_number=-1", "active=perhaps", "filter=lid%5Beq%5D1"] {
        let (status, refusal) = ufm.ask(&format!("/resources/ports?{query}"), None);
        assert_eq!(status, 400);
        assert_has(text(&refusal["error"]), &[query.split('=').next().unwrap()]);
    }
}

fn counters(ufm: &Client, host: &str) {
    let port = format!("{host}_1");
    let read = ufm.0.sim.run("fabric counters node05 --json", 0).json();
    let errors = &read["ports"][0]["counters"]["symbol_error"];
    assert!(errors.as_u64() > Some(0));

    // As IBM's CAST asks.
    let ports = ufm.snapshot(json!({
        "attributes": ["Infiniband_SymbolErrors", "Infiniband_CBW"], "functions": ["RAW"], "scope_object": "Site",
        "interval": 2, "monitor_object": "Port", "objects": ["Grid.default"],
    }));
    assert_eq!(ports.as_object().unwrap().len(), 8 * 36 + 16);
    assert_eq!(ports[&port]["statistics"], json!({"Infiniband_SymbolErrors": errors}));
    let devices =
        ufm.snapshot(json!({"monitor_object": "Device", "objects": [format!("Grid.default.{host}")]}));
    assert_eq!(devices.as_object().unwrap().keys().collect::<Vec<_>>(), [host]);
    assert_eq!(&devices[host]["statistics"]["Infiniband_SymbolErrors"], errors);
    assert_eq!(ufm.ask("/monitoring/snapshot", Some(&json!({"monitor_object": "Rack"}))).0, 400);

    // Cacti's plugin.
    let session = ufm.get("/monitoring/session/0/data");
    let own = &session.as_object().unwrap().values().next().unwrap()["Port"][&port];
    assert_eq!(&own["statistics"]["Infiniband_SymbolErrors"], errors);
    assert_is_timestamp(&own["last_updated"]);

    let [listed] = &ufm.list("/monitoring/ports/counters?system=node05")[..] else { panic!() };
    assert_eq!((text(&listed["name"]), &listed["statistics"]["Infiniband_SymbolErrors"]), (&*port, errors));
}

fn the_document_lists_every_route(ufm: &Client) {
    let (_, document) = ufm.send("/api/v1/openapi.json", &format!("Bearer {TOKEN}"), None);
    let paths = document["paths"].as_object().unwrap();
    let routes: Vec<_> =
        paths.iter().filter_map(|(path, each)| Some((path.strip_prefix("/ufmRestV3")?, each))).collect();
    assert_eq!(routes.len(), 13);
    for (path, operations) in routes.into_iter().filter(|(path, _)| !path.contains('{')) {
        assert!(paths.contains_key(&format!("/ufmRest{path}")));
        assert_eq!(ufm.ask(path, operations.get("post").map(|_| json!({})).as_ref()).0, 200, "{path}");
    }
    assert!(document["components"]["schemas"]["UfmPort"]["properties"]["systemID"].is_object());
}

/// Returns the newest event's id.
fn a_pulled_cable(ufm: &Client, leaf: &str) -> u64 {
    ufm.0.sim.run("lab break cable node06", 0);
    let port = format!("{leaf}_2");
    let of_port =
        || ufm.list(&format!("/app/events?object_name={port}&category=Fabric%20Topology&group=Switches"));
    eventually("an event", || {
        !of_port().is_empty() && !ufm.list(&format!("/app/alarms?device_id={leaf}")).is_empty()
    });

    let event = &of_port()[0];
    assert_fields(
        event,
        json!({"name": "link-down", "type": "IBPort", "severity": "Critical", "event_type": "554"}),
    );
    assert_has(text(&event["description"]), &["node06"]);
    assert_is_timestamp(&event["timestamp"]);
    assert_eq!(&ufm.get(&format!("/app/events/{}", event["id"])), event);
    assert!(!ufm.list("/app/events?severity=Info").contains(event));

    let alarm = &ufm.list(&format!("/app/alarms?device_id={leaf}"))[0];
    assert_fields(
        alarm,
        json!({"name": "link-down", "type": 554, "event_count": 1, "related_object_name": port}),
    );
    assert_eq!(ufm.get(&format!("/app/alarms/{}", alarm["id"]))["summary"], alarm["summary"]);
    assert_eq!(ufm.list(&format!("/resources/ports/{port}"))[0]["severity"], "Critical");

    // The gRPC plugin keeps only the ids above the last that it saw.
    let ids: Vec<_> = ufm.list("/app/events").iter().map(|event| event["id"].as_u64().unwrap()).collect();
    assert!(ids.len() > 1 && ids.is_sorted());
    let [newest] = &ufm.list("/app/events?limit=1")[..] else { panic!() };
    assert!(newest["id"].as_u64() >= ids.last().copied());
    newest["id"].as_u64().unwrap()
}
