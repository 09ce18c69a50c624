//! One admin's day with the page. BEOWRIGHT_PICTURE=docs/page.png also saves the README's picture.

use std::{env, fs, path::Path};

use super::{
    browser::Browser,
    site::{Site, click_on_colour, go_to},
    slurm::{self, Job},
};
use crate::harness::Sim;

/// Only the first crosses the cable of node07.
const JOBS: [Job; 4] = [
    (4101, "climate", "alice", "node[01-03,06-07,10]"),
    (4102, "folding", "bob", "node[13-14]"),
    (4103, "lattice", "carol", "node[11,15]"),
    (4104, "sweep", "bob", ""),
];

const CABLE: &str = "leaf2 port 3 ↔ node07 mlx5_0 port 1";

#[test]
fn an_admin_follows_a_bad_cable_to_the_job_that_it_hurts() {
    let sim = Sim::new("fat-tree");
    slurm::install(&sim, 16, &JOBS);
    let (mut site, mut browser) =
        (Site::start(sim, "--interval 1 --symbol-errors-per-hour 5"), Browser::start());
    browser.prefer("light");

    a_fault_arrives_while_the_user_types(&site, &mut browser);
    from_the_overview_to_the_job(&mut browser);
    every_view_can_be_linked_to(&site, &mut browser);
    the_keyboard_is_enough(&mut browser);
    themes(&site, &mut browser);
    a_phone_needs_no_sideways_scrolling(&mut browser);
    silencing(&mut browser);
    a_pulled_cable_is_accepted(&site, &mut browser);
    a_failing_source_shows(&site, &mut browser);
    site.assert_tidy(&mut browser);
    a_lost_connection_shows_and_heals(&mut site, &mut browser);
}

fn a_fault_arrives_while_the_user_types(site: &Site, browser: &mut Browser) {
    site.open(browser, "");
    browser.read("main", &["Nothing is wrong", "16 adapters, 8 switches", "3 running, 1 pending"]);
    browser.click("nav a", "Links");
    browser.read("main", &[CABLE]);
    browser.press("/");
    browser.type_in("ea");
    browser.press("ArrowLeft");
    browser.press("ArrowLeft");
    browser.type_in("l");
    browser.until("document.querySelectorAll('tbody tr').length > 30 && (scrollTo(0, 60), scrollY == 60)");
    assert!(!browser.text("main").contains("Faulty"));

    site.sim.run("lab break errors node07", 0);
    site.sim.run("lab break traffic node13", 0);
    browser.read("tbody tr", &["Faulty", CABLE]);
    let box_state = "[document.activeElement.value, document.activeElement.selectionStart, scrollY].join()";
    assert_eq!(browser.eval(box_state), "lea,1,60");
    browser.until("document.title.startsWith('(1) Links')");
}

fn from_the_overview_to_the_job(browser: &mut Browser) {
    browser.click("nav a", "Overview");
    browser.read(".verdict", &["1 problem needs attention", "1 job of alice"]);
    browser.read(".problem", &["Link errors", "node07", "Reseat", "4101 climate alice"]);
    browser.click("nav a", "Map");
    browser.read(".panel", &["Links with faults", CABLE]);
    click_on_colour(browser, &["error", "warning"]);
    browser.read(".panel", &["Cable", CABLE, "Faulty", "climate", "approximate", "Physical errors a minute"]);
    assert!(!browser.text(".panel").contains("folding"));
    if let Some(file) = env::var_os("BEOWRIGHT_PICTURE") {
        browser.save_picture(&Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(file));
    }
    browser.click(".panel .chip", "climate");
    browser.read(".panel", &["Job 4101", "alice", "1 of"]);
    browser.read(".panel .rows a", &[CABLE, "errors"]);
    browser.eval("history.back()");
    browser.click(".panel a", "Trends and counters");
    browser.read("main", &[CABLE, "Dropped packets", "symbol_error"]);
    browser.until("document.querySelector('.faults .stroke').getTotalLength() > 0");
}

fn every_view_can_be_linked_to(site: &Site, browser: &mut Browser) {
    let trends = browser.eval("location.hash.slice(2)");
    site.open(browser, trends.as_str().unwrap());
    browser.read("main", &[CABLE, "symbol_error"]);
    site.open(browser, "map?job=4102");
    browser.read(".panel", &["Job 4102", "2 links", "node14 mlx5_0"]);
    let views: [(&str, &[&str]); 8] = [
        ("map?colour=load", &["Busiest links", "node13 mlx5_0"]),
        ("nodes?q=node07", &["allocated", "32 of 32", "1 job"]),
        ("gpus", &["node01 GPU 0", "93%", "71 °C", "unknown"]),
        ("jobs?show=pending", &["4104", "Resources"]),
        ("findings", &["ib-link-degraded", "Reseat"]),
        ("events?q=node07", &["Fired", "node07"]),
        ("report", &["40", "wait"]),
        ("nowhere", &["There is no such view"]),
    ];
    for (view, words) in views {
        go_to(browser, view);
        browser.read("main", words);
        if view == "gpus" {
            assert!(!browser.text("main").contains("0 W"), "its power is unknown");
        }
    }
}

fn the_keyboard_is_enough(browser: &mut Browser) {
    go_to(browser, "");
    browser.read("main", &["Sources"]);
    browser.press("/");
    browser.until("document.activeElement.type == 'search'");
    browser.type_in("node12");
    browser.read(".panel", &["1 device"]);
    browser.press("Enter");
    browser.read(".panel h2", &["leaf3 port 4 ↔ node12"]);

    for _ in 0..20 {
        if browser.eval("document.activeElement.localName") != "canvas" {
            browser.press("Shift+Tab");
        }
    }
    for (key, wanted) in
        [("ArrowLeft", "node11"), ("ArrowUp", "leaf3"), ("ArrowRight", "leaf4"), ("ArrowUp", "spine4")]
    {
        browser.press(key);
        browser.read(".panel h2", &[wanted]);
    }
    browser.press("Escape");
    browser.read(".panel", &["Links with faults"]);
    for key in ["Enter", "Tab", "Enter"] {
        browser.press(key);
    }
    browser.read(".panel h2", &[CABLE]);

    browser.press("?");
    browser.read("dialog", &["Keys", "Along a cable"]);
    browser.press("Escape");
    browser.until("!document.querySelector('dialog')");
    browser.type_in("gq");
    browser.read("main", &["Queue", "climate", "faulty"]);
}

fn themes(site: &Site, browser: &mut Browser) {
    let is_dark = "getComputedStyle(document.body).backgroundColor.match(/\\d+/)[0] < 128";
    let is_light = format!("!({is_dark})");
    browser.until(&is_light);
    browser.prefer("dark");
    browser.until(is_dark);
    browser.press("t");
    browser.until(&is_light);
    site.open(browser, "");
    assert_eq!(browser.eval(&is_light), true, "the choice is kept");
}

fn a_phone_needs_no_sideways_scrolling(browser: &mut Browser) {
    browser.resize(360, 740);
    for view in
        ["Map", "Links", "Nodes", "GPUs", "Queue", "Alerts", "Findings", "Events", "Job report", "Overview"]
    {
        browser.click("nav a", view);
        browser.until(&format!("document.title.includes('{view}') && !document.querySelector('.loading')"));
        let overflow =
            browser.eval("document.documentElement.scrollWidth - document.documentElement.clientWidth");
        assert_eq!(overflow, 0, "{view}");
    }
    browser.resize(1280, 800);
}

fn silencing(browser: &mut Browser) {
    go_to(browser, "");
    browser.click(".problem button", "Silence");
    browser.click("dialog input", "");
    browser.type_in("cable ordered");
    browser.press("Enter");
    browser.read(".verdict", &["Nothing new is wrong", "1 alert is silenced"]);

    go_to(browser, "alerts?show=silences");
    browser.read("tbody", &["node07", "cable ordered"]);
    browser.click("tbody button", "End");
    browser.click("dialog button", "End it");
    browser.read("main", &["Nothing is silenced"]);
    browser.until("document.title.startsWith('(1) ')");
}

fn a_pulled_cable_is_accepted(site: &Site, browser: &mut Browser) {
    browser.click("button", "Silence nodes");
    browser.read("dialog", &["these nodes"]);
    browser.type_in("node[05-08]");
    browser.press("Enter");
    browser.read("tbody", &["node[05-08]"]);

    go_to(browser, "alerts?q=node16");
    site.sim.run("lab break cable node16", 0);
    browser.click(".problem button", "Accept as normal");
    browser.click("dialog button", "Accept");
    browser.until("!document.querySelector('dialog') && !document.body.innerText.includes('Link down')");
    go_to(browser, "alerts?show=ended");
    browser.read("main", &["Link down", "node16"]);
}

fn a_failing_source_shows(site: &Site, browser: &mut Browser) {
    let switch = site.sim.path(slurm::FOLDER).join("down");
    go_to(browser, "jobs");
    fs::write(&switch, "").unwrap();
    browser.read(".notices", &["Slurm is failing", "Last read", "Unable to contact slurm controller"]);
    browser.read("body", &["Live", "climate"]);
    fs::remove_file(switch).unwrap();
    browser.until("document.querySelector('.notices').innerText == ''");
}

fn a_lost_connection_shows_and_heals(site: &mut Site, browser: &mut Browser) {
    browser.click("nav a", "Overview");
    browser.read("main", &["Sources"]);
    site.stop();
    browser.read("body", &["No connection to the monitor", "Offline", "The present state is unknown"]);
    site.serve();
    browser.until("document.querySelector('.notices').innerText == ''");
    browser.read("body", &["Live", "15 adapters"]);
}
