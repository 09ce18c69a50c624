//! The map of 2,000 hosts. It prints the figures of docs/benchmarks.md, and asserts none of them.

use super::{
    browser::Browser,
    site::{Site, click_on_colour},
};
use crate::harness::Sim;

/// Milliseconds from each of 21 such events until the frame after it has been drawn: the median and the longest.
fn timed(browser: &mut Browser, action: &str) -> String {
    let times = browser.eval(&format!(
        "(async () => {{
            const canvas = document.querySelector('canvas'), box = document.querySelector('input'), times = [];
            const frame = () => new Promise(done => requestAnimationFrame(() => setTimeout(done)));
            for (let turn = 0; turn < 21; turn++) {{
                await frame();
                const start = performance.now();
                {action};
                await Promise.resolve();
                await frame();
                times.push(Math.round(performance.now() - start));
            }}
            return times.sort((a, b) => a - b);
        }})()"
    ));
    format!("{} ms, at most {} ms", times[10], times[20])
}

#[test]
#[ignore = "slow: scripts/test --slow runs it"]
fn one_bad_cable_shows_among_2000_hosts() {
    let sim = Sim::new("fat-tree:2000");
    sim.run("lab break narrow node1234", 0);
    let (site, mut browser) = (Site::start(sim, "--interval 30"), Browser::start());
    site.open(&mut browser, "");
    browser.read("main", &["2,000 adapters", "node1234"]);

    site.open(&mut browser, "map");
    let drawn =
        browser.until("document.querySelector('canvas')?.width > 300 && Math.round(performance.now())");
    println!("from the address to the map: {drawn} ms");
    let wheel = "canvas.dispatchEvent(new WheelEvent('wheel', {deltaY: turn % 2 ? 40 : -40, clientX: 400}))";
    println!("a step of zoom, with all in view: {}", timed(&mut browser, wheel));
    let typing = "box.value = 'node' + turn; box.dispatchEvent(new Event('input'))";
    println!("a key of a search: {}", timed(&mut browser, typing));

    site.open(&mut browser, "map");
    browser.read(".panel", &["Links with faults", "node1234"]);
    click_on_colour(&mut browser, &["error", "warning"]);
    browser.read(".panel", &["Cable", "node1234 mlx5_0", "1x HDR"]);
    browser.press("/");
    browser.type_in("node0777");
    browser.press("Enter");
    browser.read(".panel h2", &["node0777 mlx5_0"]);
    site.assert_tidy(&mut browser);
}
