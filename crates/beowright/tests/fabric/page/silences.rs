//! Setting and ending silences that overlap.

use super::{
    browser::Browser,
    site::{Site, go_to},
};
use crate::harness::{Sim, eventually};

#[test]
fn the_page_says_what_ending_a_silence_does_and_shows_no_raw_key() {
    let (site, mut browser) = (Site::start(Sim::new("fat-tree"), "--interval 0.5"), Browser::start());
    site.client.sweeps(1);
    site.sim.run("lab break cable node13", 0);
    site.sim.run("lab break cable node14", 0);
    site.client.firing(&["link-down", "link-down"]);
    site.open(&mut browser, "alerts?q=node13");
    browser.click(".problem button", "Silence…");
    browser.click("dialog button", "Silence");
    browser.read("main", &["silenced"]);
    browser.click("button", "Silence nodes");
    browser.read("dialog", &["these nodes"]);
    browser.type_in("node13 ndoe14");
    browser.press("Enter");
    browser.read("dialog", &["did you mean node14"]);
    browser.eval("document.querySelector('dialog input').select()");
    browser.type_in("node13 node14");
    browser.press("Enter");
    browser.until("!document.querySelector('dialog')");

    go_to(&mut browser, "alerts?show=silences");
    browser.read("tbody", &["link-down of leaf4 port 1", "every alert of node13,node14"]);
    browser.click("tbody tr:last-child button", "End");
    browser.until("/No longer silenced:[^:]*node14[^:]*another silence:[^:]*node13/.test(document.querySelector('dialog').innerText)");
    browser.press("Escape");

    go_to(&mut browser, "alerts?q=node13");
    browser.click(".problem button", "End the silence");
    browser.click("dialog button", "End it");
    eventually("only node14 is silenced", || {
        site.client.alerts().iter().all(|alert| alert.silenced_by.is_some() == (alert.nodes == ["node14"]))
    });
    assert!(
        site.client
            .events()
            .iter()
            .all(|event| !(event.message.clone() + &event.subject).contains("fabric:"))
    );
}
