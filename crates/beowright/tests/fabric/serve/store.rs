use std::{
    fs,
    process::Command,
    sync::atomic::{AtomicBool, Ordering},
    thread,
    time::Duration,
};

use monitor::api::{Event, Silence, Silences, SourceState};

use super::{
    receiver::Receiver,
    running::{Client, Serve, command},
};
use crate::harness::{Sim, assert_has, eventually, finish};

fn assert_sound(path: &std::path::Path) {
    let mut sqlite = Command::new("sqlite3");
    sqlite.arg(path).arg("PRAGMA integrity_check; PRAGMA foreign_key_check");
    assert_eq!(finish(sqlite, &[0]).out, "ok\n");
}

/// `None` once the server is gone.
fn silence(client: Client) -> Option<u64> {
    let headers = [&format!("Authorization: Bearer {}", client.token()?), "Content-Type: application/json"];
    let answer =
        client.send("POST /api/v1/silences", &headers, r#"{"device": "node01", "seconds": 600}"#).ok()?;
    Some(serde_json::from_reader::<_, Silence>(answer.into_body().into_reader()).ok()?.id)
}

#[test]
fn a_kill_in_the_midst_of_writing_loses_no_event_that_was_confirmed() {
    let (sim, mut confirmed) = (Sim::new("fat-tree"), Vec::new());
    for round in 0..6 {
        let serve = Serve::start(&sim, "--interval 0.01");
        let ids: Vec<_> = serve.events().iter().map(|event| event.id).collect();
        assert!(ids.iter().copied().eq(1..=ids.len() as u64) && confirmed.iter().all(|id| ids.contains(id)));
        let (client, has_begun) = (*serve, AtomicBool::new(false));
        thread::scope(|scope| {
            let writing =
                std::iter::from_fn(|| silence(client).inspect(|_| has_begun.store(true, Ordering::Relaxed)));
            let writer = scope.spawn(|| writing.take(150).collect::<Vec<_>>());
            eventually("a write", || has_begun.load(Ordering::Relaxed));
            thread::sleep(Duration::from_millis(7 * round));
            drop(serve);
            confirmed.extend(writer.join().unwrap());
        });
    }
    assert_sound(&sim.path("state/monitor.db"));
}

/// On a small file system, in a mount namespace that ends with the test.
#[test]
fn a_full_disk_stops_the_history_but_neither_events_nor_alerts() {
    let (sim, receiver) = (Sim::new("fat-tree"), Receiver::new());
    fs::create_dir(sim.path("disk")).unwrap();
    sim.write("hook", receiver.url());
    let mut holder = Command::new("unshare");
    holder.args([
        "--mount",
        "sh",
        "-c",
        "mount -t tmpfs -o size=6m none disk && echo $$ >pid.new && mv pid.new pid && exec sleep 600",
    ]);
    holder.current_dir(sim.path(""));
    let _holder = super::delivery::Process::start(holder);
    eventually("a small disk, which takes root", || sim.path("pid").exists());
    let pid = fs::read_to_string(sim.path("pid")).unwrap().trim().to_owned();
    let disk = std::path::PathBuf::from(format!("/proc/{pid}/cwd/disk"));
    let inside = |inner: Command| {
        let mut outer = Command::new("/usr/bin/nsenter");
        outer
            .args(["--mount", "--wd", "--target", &pid])
            .arg(inner.get_program())
            .args(inner.get_args())
            .current_dir(sim.path(""));
        outer.env_clear().envs(inner.get_envs().filter_map(|(name, value)| Some((name, value?))));
        outer
    };
    let start = || Serve::of(inside(command(&sim, "--state disk/state --webhook-file hook --interval 0.02")));
    let fill = |name: &str| assert!(fs::write(disk.join(name), vec![1; 7 << 20]).is_err());

    let serve = start();
    serve.sweeps(1);
    fill("first");
    eventually("the store fails", || serve.source("store").state == SourceState::Failing);
    assert_has(&serve.source("store").error.unwrap().to_string(), &["full", "next: free some space"]);
    sim.run("lab break cable node16", 0);
    serve.firing(&["link-down", "source-failing"]);
    receiver.wait_for(2);
    let stored: Vec<Event> = serve.events();
    drop(serve);

    // The reserve took those events. Now even that is gone.
    let serve = start();
    assert!(serve.events().starts_with(&stored));
    // A silence may name only devices that a sweep has found.
    serve.sweeps(0);
    fill("second");
    // The log has some room of its own.
    let long =
        format!(r#"{{"device": "node01", "seconds": 600, "comment": "{}"}}"#, "\u{1f4be}".repeat(1000));
    let made = (0..900).take_while(|_| serve.post("/silences", &long).status == 201).count();
    assert_has(&serve.post("/silences", &long).body, &["nothing was changed", "free some space"]);
    let lost = serve.firing(&["link-down", "source-failing"]).remove(0);
    let is_accepted = serve.post(&format!("/alerts/{}/accept", lost.id), "").status == 204;
    sim.run("lab break cable node15", 0);
    sim.run("lab break cable node05", 0);
    let id_of = |serve: &Serve, node: &str| {
        serve.alerts().iter().find(|alert| alert.nodes == [node]).map(|alert| alert.id)
    };
    eventually("two more alerts", || id_of(&serve, "node15").and(id_of(&serve, "node05")).is_some());
    let newest = serve.events().pop().unwrap().id;
    drop(serve);

    sim.run("lab break cable node09", 0);
    let serve = start();
    eventually("another alert", || id_of(&serve, "node09").is_some());
    assert!(id_of(&serve, "node09").unwrap() > newest);
    assert_eq!(
        (serve.get::<Silences>("/silences").silences.len(), id_of(&serve, "node16").is_none()),
        (made, is_accepted)
    );
    ["first", "second"].into_iter().for_each(|name| fs::remove_file(disk.join(name)).unwrap());
    eventually("the store works", || serve.alerts().iter().all(|alert| alert.subnet.is_some()));
    let all = serve.events();
    drop(serve);
    let serve = start();
    assert!(serve.events().starts_with(&all));
    serve.stop();
    fs::copy(disk.join("state/monitor.db"), sim.path("copy.db")).unwrap();
    assert_sound(&sim.path("copy.db"));
}

#[test]
fn a_damaged_table_is_an_alert() {
    let sim = Sim::new("pair");
    let serve = Serve::start(&sim, "");
    let mut sqlite = Command::new("sqlite3");
    sqlite.args(["-cmd", ".timeout 20000"]).arg(sim.path("state/monitor.db")).arg("DROP TABLE shards");
    finish(sqlite, &[0]);
    assert_has(&serve.firing(&["source-failing"])[0].summary, &["monitor.db is damaged"]);
    serve.sweeps(10);
    assert_eq!(serve.source("store").state, SourceState::Failing);
}
