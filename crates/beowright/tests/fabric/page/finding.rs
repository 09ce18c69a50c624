//! What people paste finds what they mean, and what they find is whole and in view.

use fabric::{formats::dump, generate::fat_tree};
use monitor::api::{JobDetail, Links};
use serde_json::json;

use super::{
    browser::Browser,
    site::{Site, go_to},
    slurm::{self, Job},
};
use crate::harness::Sim;

const JOBS: [Job; 5] = [
    (4101, "burnin-node12", "alice", "node[11-74]"),
    (4102, "first", "bob", "c1"),
    (4103, "tenth", "bob", "c10"),
    (4104, "c1-copy", "bob", "c11"),
    (4105, "sweep", "carol", ""),
];

/// As scontrol prints one of two lines.
const DRAINED: &str = "NodeName=c1 CoresPerSocket=32\n   CPUAlloc=32 CPUTot=32\n   RealMemory=1024 AllocMem=0\n   \
                       State=ALLOCATED+DRAIN Partitions=main SlurmdStartTime=1\n   \
                       Reason=swap `dimm` a <-> b [dana@1700000000]\n          error: ticket 7\n\n";

#[test]
fn an_admin_finds_what_was_pasted() {
    // LIDs start at 1, so none is the number in its host's name.
    let topology = fat_tree(&nodeset::expand("node[11-74]").unwrap(), "4x HDR".parse().unwrap());
    let sim = Sim::with_files("site.net", &[("site.net", dump(&topology).as_bytes())]);
    slurm::install(&sim, 74, &JOBS);
    slurm::edit(&sim, "nodes", |nodes| nodes + DRAINED);
    let (site, mut browser) = (Site::start(sim, "--interval 2"), Browser::start());
    site.open(&mut browser, "map");

    addresses_find_their_device(&site, &mut browser);
    back_leads_to_the_earlier_selection(&mut browser);
    lists_take_node_sets_and_reasons(&mut browser);
    a_node_has_only_its_own_jobs(&mut browser);
    all_links_of_a_job_are_listed(&site, &mut browser);
    a_reason_stays_as_it_was_written(&site, &mut browser);
    silences_are_told_in_words(&site, &mut browser);
    a_phone_shows_what_was_asked_for(&mut browser);
    site.assert_tidy(&mut browser);
}

fn paste(browser: &mut Browser, text: &str) {
    browser.click("input[type=search]", "");
    browser.eval("document.activeElement.select()");
    browser.call("Input.insertText", json!({ "text": text }));
}

fn select(browser: &mut Browser, text: &str, heading: &str) {
    paste(browser, text);
    browser.press("Enter");
    browser.until("!location.hash.includes('q=')");
    browser.read(".panel header", &[heading]);
}

fn addresses_find_their_device(site: &Site, browser: &mut Browser) {
    site.client.sweeps(0);
    let ends = site.client.get::<Links>("/links").links.into_iter().map(|link| link.b);
    let is_anothers_number =
        |name: &str, lid| (11..=74).contains(&lid) && !name.contains(&format!("node{lid}"));
    let mut hosts = ends.filter(|end| end.at.port_guid.is_some());
    let host =
        hosts.find(|end| end.at.lid.is_some_and(|lid| is_anothers_number(&end.at.name, lid))).unwrap().at;
    let (lid, port_guid) = (host.lid.unwrap(), format!("{:016x}", host.port_guid.unwrap().0));
    let with_colons = [0, 4, 8, 12].map(|at| &port_guid[at..at + 4]).join(":");
    for text in [lid.to_string(), format!("{:#x}", host.guid.0), with_colons.clone()] {
        select(browser, &text, &host.name);
    }
    browser.read(".panel", &[&format!("LID {lid}, GUID {}", host.guid)]);
    select(browser, "leaf2 port 3", "leaf2 port 3 ↔");
    select(browser, "node12", "node12 mlx5_0");
    select(browser, "4101", "Job 4101");
    select(browser, "Resources", "Job 4105");
    paste(browser, "node[11-14]");
    browser.read(".panel", &["4 devices", "node14", "1 job"]);

    for view in ["links", "nodes"] {
        go_to(browser, view);
        paste(browser, &with_colons);
        browser.until("document.querySelectorAll('tbody tr').length == 1");
        browser.read("tbody", &[&host.name[..6]]);
    }
    browser.read("tbody", &[&format!("LID {lid}"), &port_guid]);
    paste(browser, "node");
    browser.until("document.querySelectorAll('tbody tr').length > 1");
    paste(browser, &lid.to_string());
    browser.until("document.querySelectorAll('tbody tr').length == 1");
    browser.read("tbody", &[&host.name[..6]]);
}

fn back_leads_to_the_earlier_selection(browser: &mut Browser) {
    go_to(browser, "map");
    select(browser, "spine1", "spine1");
    browser.press("/");
    browser.type_in("node2");
    browser.read(".panel", &["10 devices"]);
    browser.eval("history.back()");
    browser.read(".panel header", &["spine1"]);
    select(browser, "leaf1", "leaf1");
    browser.eval("history.back()");
    browser.read(".panel header", &["spine1"]);
}

fn lists_take_node_sets_and_reasons(browser: &mut Browser) {
    let cases = [
        ("nodes", "node[01-04,10]", 5, "node10"),
        ("links", "node[11-14]", 4, "node14"),
        ("links", "leaf2 port 3", 1, "leaf2 port 3"),
        ("jobs", "(Resources)", 1, "sweep"),
        ("nodes", "node13 node14", 2, "node14"),
        ("jobs", "c[10-11]", 2, "tenth"),
        ("nodes", "node12.example.org", 1, "node12"),
        ("jobs", "JobId=4101", 1, "burnin"),
        ("jobs", "job 4103", 1, "tenth"),
    ];
    for (view, text, count, word) in cases {
        go_to(browser, view);
        paste(browser, text);
        browser.until(&format!("document.querySelectorAll('tbody tr').length == {count}"));
        browser.read("tbody", &[word]);
    }
    // It is idle, and its name starts those of busy nodes.
    paste(browser, "node1");
    browser.read("main", &["No job fits"]);
}

fn a_node_has_only_its_own_jobs(browser: &mut Browser) {
    go_to(browser, "nodes?q=c1");
    browser.click("tbody a", "1 job");
    browser.read("main", &["Queue", "first"]);
    assert_eq!(browser.eval("document.querySelectorAll('tbody tr').length"), 1);
    browser.click(".tools a", "On c1");
    browser.read("tbody", &["first", "tenth"]);
}

fn all_links_of_a_job_are_listed(site: &Site, browser: &mut Browser) {
    go_to(browser, "map?job=4101");
    browser.click(".panel .note a", "more");
    let count = site.client.get::<JobDetail>("/jobs/4101").links.len();
    assert!(count > 64);
    browser.read("main", &["Links", "Job 4101"]);
    browser.until(&format!("document.querySelectorAll('tbody tr').length == {}", count.min(100)));
    assert_eq!(site.client.get::<Links>("/links?job=4101").total, count);
    assert_eq!(site.client.get::<Links>("/links?job=4102").total, 0);
}

fn a_reason_stays_as_it_was_written(site: &Site, browser: &mut Browser) {
    go_to(browser, "nodes?node=c1");
    browser.read("tbody", &["swap `dimm` a <-> b\nerror: ticket 7", "by dana", "Nov"]);
    for view in ["alerts?q=c1", "events?q=c1"] {
        go_to(browser, view);
        browser.read("main", &["swap `dimm` a <-> b error: ticket 7", "dana"]);
    }
    let log = site.log();
    assert!(log.lines().any(|line| line.contains("swap") && line.contains("ticket 7")), "{log}");
}

fn silences_are_told_in_words(site: &Site, browser: &mut Browser) {
    site.sim.run("lab break cable node64", 0);
    go_to(browser, "alerts?q=node64");
    browser.click(".problem button", "Silence");
    browser.click("dialog input", "");
    browser.press("Enter");
    browser.read(".problem", &["silenced"]);
    site.sim.console(&["ReLink {node64}[1]"]);
    browser.miss("main", &["Link down"]);
    for view in ["alerts?show=silences", "events?q=silenced"] {
        go_to(browser, view);
        browser.read("tbody", &["node64 mlx5_0"]);
        browser.miss("tbody", &["/link-down", "0x", "3600"]);
    }
}

fn a_phone_shows_what_was_asked_for(browser: &mut Browser) {
    browser.resize(360, 740);
    go_to(browser, "jobs?show=pending");
    browser.see("td", "Resources");
    go_to(browser, "map");
    paste(browser, "node17");
    browser.see(".panel .rows a", "node17");
    browser.press("Enter");
    browser.see(".panel h2", "node17");
    browser.see(".panel dd", "Active");
}
