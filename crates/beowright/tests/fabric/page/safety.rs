//! Outside text stays text, a password is asked for, and a page of another origin gets nothing.

use std::net::TcpListener;

use fabric::{Kind, Rate, Speed, Width, formats::dump, generate::fat_tree};
use serde_json::json;

use super::{
    browser::Browser,
    site::{Site, go_to},
    slurm,
};
use crate::harness::Sim;

const SWITCH: &str = "<script>alert(1)</script><u>leaf</u>";
const JOB: &str = "</td><img src=x onerror=alert(2)><u>job</u>";
const USER: &str = "<u>eve</u>";

#[test]
fn markup_stays_text_and_other_origins_get_nothing() {
    let hosts: Vec<_> = (1..=4).map(|number| format!("node{number:02}")).collect();
    let mut topology = fat_tree(&hosts, Rate { width: Width::X4, speed: Speed::Hdr });
    let host = topology.of_kind(Kind::Host).find(|node| node.host_name() == Some("node02")).unwrap();
    let leaf = host.cabled().next().unwrap().1.guid;
    topology.node_mut(leaf).unwrap().description = SWITCH.to_owned();
    let sim =
        Sim::with_files("odd.net", &[("odd.net", dump(&topology).as_bytes()), ("password", b"sesame\n")]);
    slurm::install(&sim, 4, &[(7, JOB, USER, "node[01-04]")]);
    sim.run("lab break errors node02", 0);
    let (site, mut browser) = (
        Site::start(sim, "--interval 1 --symbol-errors-per-hour 5 --password-file password"),
        Browser::start(),
    );

    signing_in(&site, &mut browser);
    let views: [(&str, &[&str]); 8] = [
        ("", &[SWITCH, JOB, USER]),
        (&format!("map?device={leaf}"), &[SWITCH]),
        ("map?job=7", &[SWITCH, JOB, USER]),
        ("links", &[SWITCH]),
        ("jobs", &[JOB, USER]),
        ("findings", &[SWITCH]),
        ("events", &[SWITCH]),
        ("report", &["wait"]),
    ];
    for (view, words) in views {
        go_to(&mut browser, view);
        browser.read("main", words);
        assert_eq!(browser.eval("document.querySelectorAll('u, body script, main img').length"), 0, "{view}");
    }
    site.assert_tidy(&mut browser);
    let written = browser.eval("try { document.body.innerHTML = '<u>'; 'taken' } catch { 'refused' }");
    assert_eq!(written, "refused");

    another_origin(&site, &mut browser);
}

fn signing_in(site: &Site, browser: &mut Browser) {
    // Headless Chromium has no dialog for a password. It remembers one from an address just the same.
    browser.open(&site.url.replace("://", "://anyone:wrong@"));
    assert!(!browser.text("body").contains("Overview"));
    browser.open(&site.url.replace("://", "://anyone:sesame@"));
    browser.read("body", &["Overview", "Live", "4 adapters"]);
    browser.until("!document.body.innerText.includes('Starting')");
    browser.leave();
    browser.requests.clear();
    browser.complaints.clear();
    site.open(browser, "");
}

/// The browser knows the password by now, and sends it along.
fn another_origin(site: &Site, browser: &mut Browser) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let elsewhere = format!("http://{}/", listener.local_addr().unwrap());
    slurm::answer_all(listener, "text/html", "<!doctype html><body>Another page");
    browser.open(&elsewhere);
    let (url, silence) = (&site.url, json!(json!({"kind": "link-errors", "seconds": 600}).to_string()));
    let outcomes = browser.eval(&format!(
        "const tried = (path, options) =>
             fetch('{url}' + path, {{credentials: 'include', ...options}}).then(() => 'answered', () => 'refused');
         const loaded = (tag, path) => new Promise(done => document.body.append(Object.assign(
             document.createElement(tag),
             {{src: '{url}' + path, onload: () => done('answered'), onerror: () => done('refused')}})));
         Promise.all([
             ...['/', '/api/v1/overview', '/metrics', '/ufmRest/resources/systems'].map(path => tried(path)),
             tried('/api/v1/silences', {{method: 'POST', body: {silence}, headers: {{'Content-Type': 'application/json'}}}}),
             tried('/api/v1/silences', {{method: 'POST', body: {silence}, mode: 'no-cors'}}),
             loaded('script', '/web/early.js'),
             loaded('img', '/web/icon.svg'),
         ])"
    ));
    assert_eq!(outcomes, json!(vec!["refused"; 8]));

    browser.requests.clear();
    browser.eval(&format!(
        "new Promise(done => document.body.append(
             Object.assign(document.createElement('iframe'), {{src: '{url}/', onload: () => done(0)}})))"
    ));
    assert!(!browser.requests.iter().any(|address| address.contains("app.js")), "it was shown in a frame");

    site.open(browser, "alerts?show=silences");
    browser.read("main", &["Nothing is silenced"]);
}
