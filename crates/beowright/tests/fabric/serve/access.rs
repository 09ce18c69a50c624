use std::{
    io::{BufRead, BufReader, Read, Write},
    process::Command,
    time::Instant,
};

use monitor::api::{Link, Links, Silences, Update};
use serde_json::Value;

use super::running::{Serve, command};
use crate::harness::{Sim, assert_has, finish};

/// Writes `ca.pem`, and `server.pem` and `server.key` for these names.
pub fn make_certificate(sim: &Sim, names: &str) {
    let common = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2";
    let server =
        format!("-CA ca.pem -CAkey ca.key -addext basicConstraints=CA:FALSE -addext subjectAltName={names}");
    for (name, more) in [("ca", ""), ("server", server.as_str())] {
        let mut openssl = Command::new("openssl");
        openssl.args(
            format!("{common} -subj /CN={name} -out {name}.pem -keyout {name}.key {more}").split_whitespace(),
        );
        openssl.current_dir(sim.path(""));
        finish(openssl, &[0]);
    }
}

#[test]
fn off_loopback_every_route_but_the_probe_needs_a_secret() {
    let sim = Sim::new("pair");
    sim.write("token", "t0ken\n");
    sim.write("password", "pass:word\r\n");
    sim.write("empty", "\n");
    for (flags, cause) in [
        ("--listen 0.0.0.0:0", "needs a token or a password"),
        ("--listen 0.0.0.0:0 --token-file empty", "it is empty"),
        ("--tls-certificate token --tls-key token", "token holds no certificate"),
        ("--from token", "token"),
        ("--alertmanager localhost:9093", "is no URL"),
        ("--interval 0", "from 0.01"),
    ] {
        assert_has(&finish(command(&sim, flags), &[2]).err, &[cause]);
        assert!(!sim.path("state").exists());
    }

    let serve = Serve::of(command(&sim, "--listen 0.0.0.0:0 --token-file token --password-file password"));
    let status =
        |line: &str, secret: &str| serve.ask(line, &[&format!("Authorization: {secret}")], "").status;
    for route in [
        "/",
        "/metrics",
        "/api/v1/live",
        "/api/v1/openapi.json",
        "/ufmRest/app/events",
        "/none",
        "/healthz/../metrics",
    ] {
        assert_eq!(serve.ask(&format!("GET {route}"), &[], "").status, 401, "{route}");
    }
    assert_eq!((serve.post("/silences", "{}").status, serve.ask("GET /healthz", &[], "").status), (401, 200));
    // `u:t0ken` and `admin:pass:word`; then `t0ken:`.
    for secret in ["Bearer t0ken", "Basic t0ken", "Basic dTp0MGtlbg==", "basic YWRtaW46cGFzczp3b3Jk"] {
        assert_eq!(status("GET /metrics", secret), 200, "{secret}");
    }
    for secret in ["Bearer t0ke", "Bearer", "Bearer pass:word", "Basic dDBrZW46"] {
        assert_eq!(status("GET /metrics", secret), 401, "{secret}");
    }
}

#[test]
fn it_speaks_tls() {
    let sim = Sim::new("pair");
    make_certificate(&sim, "IP:127.0.0.1");
    assert_has(
        &finish(command(&sim, "--tls-certificate server.pem --tls-key ca.key"), &[2]).err,
        &["the key that belongs to it"],
    );
    let serve = Serve::of(command(&sim, "--tls-certificate server.pem --tls-key server.key"));
    let mut curl = Command::new("curl");
    curl.args(["-sSf", "--noproxy", "*", "--cacert"])
        .arg(sim.path("ca.pem"))
        .arg(format!("https://{}/metrics", serve.0));
    assert_has(&finish(curl, &[0]).out, &["beowright_build_info"]);
}

#[test]
fn another_origin_can_neither_read_nor_change_and_slow_clients_are_cut_off() {
    let sim = Sim::new("pair");
    let serve = Serve::start(&sim, "--url https://watch.example");
    let (started, mut slow_head, mut slow_body) = (Instant::now(), serve.connect(), serve.connect());
    slow_head.write_all(b"GET /metrics HTTP/1.1\r\nHost: local").unwrap();
    slow_body
        .write_all(b"POST /api/v1/silences HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\n{")
        .unwrap();

    let silence = r#"{"kind": "link-down", "seconds": 60}"#;
    let (own, json) = ("Host: localhost:1", "Content-Type: application/json");
    for foreign in [
        &["Host: rebound.example"][..],
        &["Host: localhost.rebound.example:1", "Origin: http://localhost.rebound.example:1"],
        &[own, "Origin: http://localhost:2"],
        &[own, "Origin: null"],
        &[own, "Sec-Fetch-Site: cross-site", "Sec-Fetch-Dest: script"],
        &[own, "Sec-Fetch-Site: same-site", "Sec-Fetch-Dest: iframe"],
    ] {
        for line in ["GET /metrics", "OPTIONS /api/v1/silences", "POST /api/v1/silences"] {
            let answer = serve.ask(line, &[foreign, &[json]].concat(), silence);
            assert!(answer.status == 403 && !answer.head.contains("access-control"), "{line} {foreign:?}");
        }
    }
    assert_eq!(serve.ask("POST /api/v1/silences", &["Content-Type: text/plain"], silence).status, 415);
    assert_eq!(serve.get::<Silences>("/silences").silences, []);
    for ours in
        [[own, "Origin: http://localhost:1"], ["Host: watch.example", "Origin: https://watch.example"]]
    {
        assert_eq!(serve.ask("POST /api/v1/silences", &[ours[0], ours[1], json], silence).status, 201);
    }
    let by_link =
        serve.ask("GET /metrics", &[own, "Sec-Fetch-Site: cross-site", "Sec-Fetch-Dest: document"], "");
    assert_has(&by_link.head, &["200 OK", "frame-ancestors 'none'", "nosniff"]);

    // The server refuses these, and closes the connection, before they are sent in full.
    for (header, status) in
        [("Content-Length: 70000".to_owned(), "413"), (format!("Cookie: {}", "a".repeat(40_000)), "431")]
    {
        let mut stream = serve.connect();
        let _ = stream
            .write_all(format!("POST /api/v1/silences HTTP/1.1\r\n{own}\r\n{header}\r\n\r\n").as_bytes());
        assert_has(&BufReader::new(stream).lines().next().unwrap().unwrap(), &[status]);
    }
    let mut said = String::new();
    slow_body.read_to_string(&mut said).unwrap();
    assert_has(&said, &["408"]);
    slow_head.read_to_string(&mut said).unwrap();
    assert!(started.elapsed().as_secs() < 50);
}

#[test]
fn every_route_of_the_openapi_document_answers() {
    let sim = Sim::new("pair");
    let serve = Serve::start(&sim, "");
    let document: Value = serve.get("/openapi.json");
    let text = document.to_string();
    for reference in text.split("\"$ref\":\"#").skip(1).map(|rest| rest.split('"').next().unwrap()) {
        assert!(document.pointer(reference).is_some(), "{reference}");
    }
    for (path, item) in document["paths"].as_object().unwrap() {
        for operation in item.as_object().unwrap().values() {
            let parameters = operation["parameters"].as_array().into_iter().flatten();
            let in_path = parameters.filter(|parameter| parameter["in"] == "path");
            assert_eq!(in_path.count(), path.matches('{').count(), "{path}");
            assert!(
                operation["responses"].as_object().unwrap().keys().any(|code| code.starts_with('2')),
                "{path}"
            );
        }
    }
    let silence =
        &document["paths"]["/api/v1/silences"]["post"]["requestBody"]["content"]["application/json"];
    assert_eq!(silence["schema"]["required"], serde_json::json!(["seconds"]));
    let Link { a, .. } = serve.get::<Links>("/links").links.remove(0);
    let paths = document["paths"]
        .as_object()
        .unwrap()
        .iter()
        .filter(|(path, item)| path.starts_with("/api/") && item["get"].is_object());
    for (path, item) in paths.filter(|(path, _)| !path.ends_with("/live") && !path.ends_with("{id}")) {
        let route = path["/api/v1".len()..].replace("{guid}", &a.at.guid.to_string()).replace("{port}", "1");
        let answer: Value = serve.get(&route.replace("/search", "/search?q=node"));
        let reference =
            item["get"]["responses"]["200"]["content"]["application/json"]["schema"]["$ref"].as_str();
        if let Some(schema) = reference.and_then(|reference| document.pointer(&reference[1..])) {
            let [sent, promised] = [&answer, &schema["properties"]]
                .map(|object| object.as_object().unwrap().keys().collect::<std::collections::BTreeSet<_>>());
            assert_eq!(sent, promised, "{path}");
        }
    }
    for (route, status) in [
        ("/links?limit=-1", 400),
        ("/links?limt=1", 400),
        ("/search", 400),
        ("/map?subnet=x", 404),
        ("/devices/x", 400),
        ("/jobs/1", 404),
    ] {
        let answer = serve.ask(&format!("GET /api/v1{route}"), &[], "");
        assert!(
            answer.status == status && answer.body.starts_with("{\"error\":"),
            "{route}: {}",
            answer.body
        );
    }

    let live = serve.send("GET /api/v1/live", &[], "").unwrap().into_body().into_reader();
    let data = BufReader::new(live)
        .lines()
        .filter_map(|line| serde_json::from_str::<Update>(line.unwrap().strip_prefix("data: ")?).ok());
    let updates: Vec<_> = data.take(4).collect();
    assert!(updates[0].fabric < updates[3].fabric);
}
