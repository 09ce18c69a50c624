//! Waits for what `check` should say.

use serde_json::Value;

use crate::harness::{Lab, eventually};

fn findings(lab: &Lab, options: &[&str]) -> Vec<Value> {
    let report = lab.run(&[&["check", "--json"], options].concat()).json();
    // A rule that could not look would pass every step that expects silence.
    let skipped = report["skipped"].to_string();
    assert!(
        ["roce-port-blocked", "queue-pair-error"].iter().all(|rule| !skipped.contains(rule)),
        "{skipped}"
    );
    // An emulated link's speed swings with the host's load.
    let is_of_speed = |finding: &&Value| finding["rule"].as_str().unwrap().starts_with("link-");
    report["findings"].as_array().unwrap().iter().filter(|finding| !is_of_speed(finding)).cloned().collect()
}

/// Emulated machines are slow enough for a probe to time out, so the check is repeated until it fits.
fn check_until(lab: &Lab, options: &[&str], what: &str, fits: impl Fn(&[Value]) -> bool) {
    eventually(what, || {
        let found = findings(lab, options);
        let is_it = fits(&found);
        if !is_it {
            eprintln!("waiting until {what}: {}", Value::from(found));
        }
        is_it
    });
}

pub fn is_silent(lab: &Lab, options: &[&str]) {
    check_until(lab, options, "check is silent", <[Value]>::is_empty);
}

pub fn finds(lab: &Lab, options: &[&str], (rule, node, words): (&str, &str, &str)) {
    check_until(lab, options, &format!("{rule} is the one finding"), |found| {
        matches!(found, [only] if only["rule"] == rule
            && only["nodes"].as_array().unwrap().contains(&node.into())
            && only.to_string().contains(words))
    });
}
