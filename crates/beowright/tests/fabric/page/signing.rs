//! A guest, the link that signs in, and a wrong token or password.

use std::fs;

use super::{browser::Browser, site::Site};
use crate::harness::{Sim, assert_has};

#[test]
fn a_guest_reads_and_the_link_or_the_token_lets_one_change() {
    let (mut site, mut browser) = (Site::start(Sim::new("fat-tree"), "--interval 0.5"), Browser::start());
    site.client.sweeps(1);
    site.sim.run("lab break cable node16", 0);
    browser.open(&format!("{}/#/alerts", site.url));
    browser.read("header.top", &["Sign in"]);
    browser.click("main button", "Silence…");
    browser.read("dialog", &["Sign in", "state/link"]);
    browser.type_in("wrong");
    browser.press("Enter");
    browser.read("dialog", &["not this monitor's token"]);
    browser.eval("document.querySelector('dialog input').select()");
    browser.type_in(&site.client.token().unwrap());
    browser.press("Enter");
    browser.click("header.top button", "Sign out");
    browser.read("header.top", &["Sign in"]);

    browser.open(fs::read_to_string(site.sim.path("state/link")).unwrap().trim());
    browser.read("header.top", &["Sign out"]);
    assert_eq!(browser.eval("location.hash + document.cookie"), "#/");
    browser.click("main button", "Silence…");
    browser.click("dialog button", "Silence");
    browser.read("main", &["silenced"]);
    site.stop();

    site.sim.write("password", "sesame");
    let site = Site::start(site.sim, "--password-file password");
    let locked = site.client.ask_as_guest("GET /", &["Accept: text/html", "Authorization: Basic YTpi"], "");
    assert_has(&locked.head, &["401", "text/html", "Basic realm"]);
    assert_has(&locked.body, &["<h1>Sign in", "missing or wrong", "Try again"]);
}
