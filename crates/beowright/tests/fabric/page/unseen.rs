//! What is unknown, old or out of sight never reads as a fact.

use std::{fs, thread, time::Duration};

use monitor::api::{Count, Found, JobDetail, Links};

use super::{
    browser::Browser,
    site::{Site, go_to},
    slurm::{self, Job},
};
use crate::harness::{Sim, eventually};

const JOBS: [Job; 3] = [
    (4101, "climate", "alice", "node[06,10]"),
    (4102, "folding", "bob", "node[03,15]"),
    (4103, "lattice", "carol", "node[11-12]"),
];

/// The legend of each chart, as lines such as `Sent leaf1 port 1: 0 B/s node01 mlx5_0 port 1: unknown`.
const LEGENDS: &str = "[...document.querySelectorAll('figcaption')].map(each => each.innerText.replace(/\\s+/g, ' ')).join('\\n')";

fn start() -> (Site, Browser) {
    let sim = Sim::new("fat-tree");
    slurm::install(&sim, 16, &JOBS);
    let (site, mut browser) = (Site::start(sim, "--interval 0.5"), Browser::start());
    site.client.sweeps(2);
    site.open(&mut browser, "jobs");
    browser.read("tbody", &["4 links", "2 links"]);
    (site, browser)
}

fn guid(site: &Site, name: &str) -> String {
    site.client.get::<Found>(&format!("/search?q={name}")).devices[0].guid.to_string()
}

/// A cable between switches that the job crosses: as `lab break` names it, and its address on the map.
fn uplink(site: &Site, job: u32) -> (String, String) {
    let links = site.client.get::<JobDetail>(&format!("/jobs/{job}")).links;
    let end = links.into_iter().find(|link| link.a.at.name.starts_with("spine")).unwrap().b;
    (format!("{} {}", end.at.name, end.at.port), format!("map?device={}&port={}", end.at.guid, end.at.port))
}

#[test]
fn a_loss_names_what_it_hit_and_leaves_the_rest_unknown() {
    let (mut site, mut browser) = start();
    a_pulled_cable_keeps_its_jobs_until_they_end(&site, &mut browser);
    a_dead_switch_stands_for_its_cables(&site, &mut browser);
    without_its_own_cable_the_monitor_knows_only_the_past(&mut site, &mut browser);
}

fn a_pulled_cable_keeps_its_jobs_until_they_end(site: &Site, browser: &mut Browser) {
    let (cable, on_the_map) = uplink(site, 4102);
    site.sim.run(&format!("lab break cable {cable}"), 0);
    go_to(browser, &on_the_map);
    browser.read(".panel", &["None while it is down"]);
    browser.read(".panel .problem", &["4102 folding bob"]);
    go_to(browser, "");
    browser.read(".verdict", &["1 job of bob may be hurt."]);

    slurm::set_queue(&site.sim, &[JOBS[0], JOBS[2]]);
    browser.read(".problem", &["4102 folding bob (ended)"]);
    browser.miss(".verdict", &["may be hurt"]);
}

fn a_dead_switch_stands_for_its_cables(site: &Site, browser: &mut Browser) {
    site.sim.run("lab break power leaf4", 0);
    go_to(browser, "map");
    browser.read(".panel section", &["Switches that are down", "leaf4", "gone"]);
    browser.miss(".panel", &["leaf4 port"]);
    browser.click(".panel .rows a", "leaf4");
    browser.read(".panel .facts", &["Gone", "Last seen"]);
    go_to(browser, &format!("map?device={}&port=1", guid(site, "node16")));
    browser.read(".panel .facts", &["Unknown", "Last seen"]);
}

fn without_its_own_cable_the_monitor_knows_only_the_past(site: &mut Site, browser: &mut Browser) {
    let (cable, on_the_map) = uplink(site, 4101);
    site.sim.run(&format!("lab break narrow {cable}"), 0);
    go_to(browser, "jobs");
    browser.read("tbody tr", &["climate", "1 of 4 faulty"]);
    site.sim.run("lab break cable node01", 0);
    browser.read(".notices", &["is out of sight", "own cable"]);
    site.client.sweeps(3);

    go_to(browser, "map");
    browser.read(".panel section", &["Switches that are down", "leaf4", "now out of sight"]);
    go_to(browser, "jobs");
    browser.read("tbody tr", &["climate", "at least 1 faulty"]);
    browser.read("tbody tr:last-child", &["lattice", "unknown"]);
    assert_eq!(browser.eval("document.querySelectorAll('main .mark.ok').length"), 0);
    go_to(browser, "nodes");
    browser.read("tbody", &["node16"]);
    assert_eq!(browser.eval("document.querySelectorAll('main .mark.ok').length"), 0);
    go_to(browser, &on_the_map);
    browser.read(".panel section", &["Jobs that cross it", "climate", "out of sight"]);
    go_to(browser, "");
    browser.read(".tile", &["31 out of sight"]);
    browser.until(&format!("{LEGENDS}.includes('Hosts send unknown')"));
    site.assert_tidy(browser);

    // A new run has no forwarding tables, but remembers when it last saw each device.
    site.stop();
    site.serve();
    site.client.sweeps(1);
    for switch in ["leaf1", "spine2"] {
        go_to(browser, &format!("map?device={}", guid(site, switch)));
        browser.read(".panel h2", &[switch]);
        browser.read(".panel .facts", &["Out of sight", "Last seen", " ago"]);
    }
    go_to(browser, &on_the_map);
    browser.read(".panel", &["Which jobs cross it is unknown", "4101 climate"]);
    let links = site.client.get::<Links>("/links").links;
    assert!(links.iter().all(|link| link.jobs.is_none() && link.errors.is_none()));
}

#[test]
fn time_that_was_not_watched_is_a_gap_and_old_data_keeps_its_age() {
    let (mut site, mut browser) = start();
    a_full_counter_is_a_burst_and_then_unknown(&site, &mut browser);
    a_dead_link_has_no_present_rate(&site, &mut browser);
    errors_count_though_serve_was_off(&mut site, &mut browser);
    a_failed_slurm_outlasts_the_connection(&mut site, &mut browser);
}

fn a_full_counter_is_a_burst_and_then_unknown(site: &Site, browser: &mut Browser) {
    go_to(browser, &format!("ports/{}/1", guid(site, "node05")));
    browser.until(&format!("/errors a minute.*node05 mlx5_0 port 1: 0/.test({LEGENDS})"));
    site.sim.run("lab break saturated node05", 0);
    browser.read(".strip", &["at least 65,535"]);
    browser.until("document.querySelector('.faults .stroke').getBBox().height > 400");
    browser.until(&format!("/errors a minute.*node05 mlx5_0 port 1: unknown/.test({LEGENDS})"));
}

fn a_dead_link_has_no_present_rate(site: &Site, browser: &mut Browser) {
    site.sim.run("lab break traffic node13", 0);
    go_to(browser, &format!("ports/{}/1", guid(site, "node13")));
    browser.until(&format!("/Sent.*node13 mlx5_0 port 1: [\\d.]+ GB/.test({LEGENDS})"));
    site.sim.run("lab break cable node13", 0);
    browser.read(".strip", &["Down"]);
    browser.until(&format!("/Sent.*node13 mlx5_0 port 1: unknown/.test({LEGENDS})"));
}

fn errors_count_though_serve_was_off(site: &mut Site, browser: &mut Browser) {
    go_to(browser, &format!("ports/{}/1", guid(site, "node08")));
    browser.read(".strip", &["Errors, last hour\n0"]);
    for fault in ["old-errors node08", "congestion node16"] {
        site.stop();
        site.sim.run(&format!("lab break {fault}"), 0);
        thread::sleep(Duration::from_secs(1));
        site.serve();
        site.client.sweeps(2);
    }
    browser.read(".strip", &["Faulty", "Errors, last hour\n1,234"]);
    browser.until("document.querySelector('.chart .stroke').getAttribute('d').match(/M/g).length >= 3");
    let link = || site.client.get::<Links>("/links?search=node08").links.remove(0);
    eventually("the count is whole", || link().error_count == Count::Exactly(1234));
}

fn a_failed_slurm_outlasts_the_connection(site: &mut Site, browser: &mut Browser) {
    const CLOCK: &str = "td[data-title=Time]";
    let now = monitor::now() as u64;
    let started = |line: &str| {
        let mut fields: Vec<_> = line.split('¦').map(str::to_owned).collect();
        fields[11] = now.to_string();
        fields.join("¦") + "\n"
    };
    slurm::edit(&site.sim, "queue", |queue| queue.lines().map(started).collect());
    go_to(browser, "jobs");
    browser.read(CLOCK, &[" s of 4 h"]);
    assert_eq!(browser.eval("document.querySelectorAll('tr.old').length"), 0);

    fs::write(site.sim.path(slurm::FOLDER).join("down"), "").unwrap();
    browser.read(".notices", &["Slurm is failing"]);
    browser.until("getComputedStyle(document.querySelector('tbody tr')).opacity < 0.8");
    let time_in = |browser: &mut Browser, selector: &str| {
        browser.text(selector).split_once(" at ").unwrap().1.split(',').next().unwrap().to_owned()
    };
    let (clock, read_at) = (browser.text(CLOCK), time_in(browser, ".age"));
    site.client.sweeps(3);
    site.stop();
    browser.read(".notices", &["No connection", "Slurm was failing", &format!("Last read at {read_at}")]);
    assert_eq!((browser.text(CLOCK), time_in(browser, ".age")), (clock, read_at));

    browser.resize(360, 400);
    browser.until("scrollTo(0, 5000), scrollY > 200");
    browser.see(".notice b", "No connection");
}
