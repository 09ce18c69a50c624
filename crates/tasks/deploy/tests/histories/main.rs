//! Runs the real `apply`, `undo`, `update` and `node reboot` on machines in memory, through random histories of edits, jobs,
//! kills, lost nodes and full disks. `BEOWRIGHT_SEEDS=500` plays more of them, and `BEOWRIGHT_SEEDS=17..18` one.

mod cluster_file;
mod events;
mod invariants;
mod machines;
mod regressions;
mod story;

use std::{
    ops::Range,
    panic::{AssertUnwindSafe, catch_unwind},
};

use crate::{events::Event, story::Story};

const USUAL_SEEDS: Range<u64> = 0..24;

fn seeds() -> Range<u64> {
    let Ok(asked) = std::env::var("BEOWRIGHT_SEEDS") else { return USUAL_SEEDS };
    let (first, end) = asked.split_once("..").unwrap_or(("0", &asked));
    let number = |text: &str| text.parse().expect("BEOWRIGHT_SEEDS is a count, or a range such as 17..18");
    number(first)..number(end)
}

/// Why the history fails, and what each command came to.
fn failure(start: &Story, events: &[Event]) -> Option<(String, Vec<String>)> {
    let mut story = start.clone();
    let verdict = catch_unwind(AssertUnwindSafe(|| story.play(events).and_then(|()| story.converges())));
    Some((verdict.unwrap_or_else(|_| Err("it panics".to_owned())).err()?, story.log))
}

/// Leaves out each event without which it still fails.
fn shorten(start: &Story, mut events: Vec<Event>) -> Vec<Event> {
    for position in (0..events.len()).rev() {
        let left_out = events.remove(position);
        if failure(start, &events).is_none() {
            events.insert(position, left_out);
        }
    }
    events
}

#[test]
fn random_histories_keep_the_invariants() {
    let mut failed = Vec::new();
    for seed in seeds() {
        let (start, place) = match seed % 8 {
            0 => (Story::on_bare_machines(), "bare machines"),
            _ => (Story::on_a_working_cluster(), "a working cluster"),
        };
        let events = events::history(seed);
        let Some(whole) = failure(&start, &events) else { continue };
        let events = shorten(&start, events);
        let (why, log) = failure(&start, &events).unwrap_or(whole);
        println!("seed {seed} on {place}: {why}\n  {events:?}\n  {}\n", log.join("\n  "));
        failed.push(seed);
    }
    assert!(failed.is_empty(), "these seeds fail, as told above: {failed:?}");
}
