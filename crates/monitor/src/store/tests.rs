use std::{fs, io::Read, path::Path, sync::Arc};

use fabric::{
    End, Guid,
    counters::{Change, Counter, Counters, Reading},
};

use super::*;
use crate::{
    HOUR, Settings, Time,
    alerts::AlertLog,
    api::{AlertKind, EventKind, EventQuery},
    watch::Watcher,
};

const MIB: u64 = 1 << 20;
/// On the hour.
const START: Time = 1_800_000_000.0;

fn port(number: u64) -> End {
    End { guid: Guid(0x0002_c903_0000_0000 + number), port: 1 }
}

/// Each port makes one symbol error.
fn sweep(store: &Store, time: Time, seconds: f64, ports: u64) {
    let samples = (0..ports).filter_map(|number| {
        let mut rise = Counters::default();
        rise.record(Counter::SymbolError, 1, u64::MAX);
        rise.record(Counter::XmitBytes, (number + time as u64) << 20, u64::MAX);
        Sample::of(&Change {
            now: Reading { end: port(number), time, counters: rise, failure: None },
            seconds,
            rise,
        })
    });
    store.record_sweep("ib", time, ports as usize, samples);
}

fn note(store: &Store, alert_log: &mut AlertLog, message: &str) {
    alert_log.note(EventKind::Started, String::new(), message.to_owned(), START);
    store.commit(alert_log.take_effects().writes);
}

fn event_ids(store: &Store) -> Vec<u64> {
    store
        .events(&EventQuery { limit: Some(10_000), ..EventQuery::default() })
        .unwrap()
        .iter()
        .map(|event| event.id)
        .collect()
}

fn folder_bytes(folder: &Path) -> u64 {
    fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().metadata().unwrap().len()).sum()
}

fn without_waiting_for_the_disk(store: Store) -> Store {
    lock(&store.writer).execute_batch("PRAGMA synchronous = OFF").unwrap();
    store
}

#[test]
fn downsampling_keeps_every_error_once_and_a_gap_stays_a_gap() {
    let folder = tempfile::tempdir().unwrap();
    let store = without_waiting_for_the_disk(Store::open(folder.path(), 100 * MIB).unwrap());
    let is_watched = |&minute: &u32| !(120..240).contains(&minute);
    let minutes: Vec<_> = (1..=9 * 24 * 60 + 7).step_by(2).filter(is_watched).collect();
    let now = START + f64::from(*minutes.last().unwrap()) * 60.0;
    for &minute in &minutes {
        sweep(&store, START + f64::from(minute) * 60.0, 120.0, 2);
    }
    store.trim(now);
    let history = |seconds: f64| store.history("ib", port(1), now - seconds).unwrap();
    let errors = |seconds| history(seconds).iter().map(|point| point.rise["symbol_error"]).sum::<u64>();
    assert_eq!((history(HOUR).len(), errors(HOUR)), (30, 30));
    assert_eq!(errors(30.0 * 24.0 * HOUR), minutes.len() as u64);
    assert!(errors(24.0 * HOUR).abs_diff(720) <= 3, "{}", errors(24.0 * HOUR));
    let all = history(30.0 * 24.0 * HOUR);
    assert!(all.len() < 1000 && all.is_sorted_by_key(|point| point.time));
    assert_eq!(all[..3].iter().map(|point| (point.time - START) / HOUR).collect::<Vec<_>>(), [1.0, 2.0, 5.0]);
    assert!(all.iter().all(|point| !point.rise.contains_key("link_downed")));
    assert_eq!(store.history("other", port(1), 0.0).unwrap(), []);
}

#[test]
fn the_bound_costs_old_history_and_no_event() {
    let folder = tempfile::tempdir().unwrap();
    let (mut alert_log, mut time) = (AlertLog::default(), START);
    for (bound, sweeps) in [(12 * MIB, 200), (8 * MIB, 10)] {
        let store = without_waiting_for_the_disk(Store::open(folder.path(), bound).unwrap());
        for _ in 0..sweeps {
            time += 1.0;
            note(&store, &mut alert_log, "a");
            sweep(&store, time, 1.0, 4000);
            store.trim_if_large(time);
            assert!(folder_bytes(folder.path()) <= 12 * MIB);
        }
        assert!(folder_bytes(folder.path()) <= bound, "{}", folder_bytes(folder.path()));
        let points = store.history("ib", port(3999), 0.0).unwrap();
        assert!((50..190).contains(&points.len()) && points.last().unwrap().time == time, "{}", points.len());
        assert_eq!(event_ids(&store).len() as u64, alert_log.last_event);
    }
}

#[test]
fn a_failing_store_gives_back_the_room_of_what_is_too_old() {
    let folder = tempfile::tempdir().unwrap();
    let store = without_waiting_for_the_disk(Store::open(folder.path(), 100 * MIB).unwrap());
    (1..=40).for_each(|second| sweep(&store, START + f64::from(second), 1.0, 4000));
    lock(&store.writer).execute_batch("PRAGMA wal_checkpoint(RESTART)").unwrap();
    *lock(&store.failure) = Some("the disk is full".into());
    let left_at = |now| {
        (0..200).for_each(|_| store.trim(now));
        (
            store.history("ib", port(1), 0.0).unwrap().len(),
            folder.path().join(open::FILE).metadata().unwrap().len(),
        )
    };
    assert!(matches!(left_at(START + HOUR), (40, bytes) if bytes > MIB));
    assert!(matches!(left_at(START + 7.0 * HOUR), (0, bytes) if bytes < MIB / 2));
}

#[test]
fn events_wait_in_memory_while_nothing_can_be_written() {
    let folder = tempfile::tempdir().unwrap();
    let (store, mut alert_log) = (Store::open(folder.path(), 100 * MIB).unwrap(), AlertLog::default());
    let limit = |pages: u32| lock(&store.writer).pragma_update(None, "max_page_count", pages).unwrap();
    note(&store, &mut alert_log, "a");
    limit(1);
    (0..3).for_each(|_| note(&store, &mut alert_log, &"b".repeat(9000)));
    store.recover();
    assert!(store.failure().unwrap().to_string().contains("free some space"));
    assert_eq!((event_ids(&store), store.recovered().unwrap().last_event), (vec![4, 3, 2, 1], 1));
    limit(1000);
    store.recover();
    assert_eq!((store.failure(), store.recovered().unwrap().last_event), (None, 4));
}

#[test]
fn a_store_of_version_1_opens() {
    let (folder, mut bytes) = (tempfile::tempdir().unwrap(), Vec::new());
    flate2::read::GzDecoder::new(&include_bytes!("../../tests/formats/monitor-1.db.gz")[..])
        .read_to_end(&mut bytes)
        .unwrap();
    fs::write(folder.path().join(open::FILE), bytes).unwrap();
    let store = Store::open(folder.path(), 100 * MIB).unwrap();
    let Recovered { last_event, firing, silences, notifications } = store.recovered().unwrap();
    let kinds: Vec<_> = firing.iter().map(|entry| entry.alert.kind).collect();
    assert_eq!(kinds, [AlertKind::SwitchDown, AlertKind::LinkErrors, AlertKind::SourceFailing]);
    assert_eq!((last_event, event_ids(&store).len(), notifications.len()), (5, 5, 2));
    assert_eq!(silences[0].comment, "new cable");

    let (subnet, sick) = (firing[1].alert.subnet.as_deref().unwrap(), &firing[1].alert.ports[1]);
    let points = store.history(subnet, End { guid: sick.guid, port: sick.port }, 0.0).unwrap();
    assert!(points.len() == 7 && points.iter().map(|point| point.rise["symbol_error"]).sum::<u64>() > 23);
    assert!(!store.trends(0.0, 1e10, |_| 30.0).unwrap()[0].points.is_empty());
    let topology: fabric::Topology = store.load_state(&format!("fabric:{subnet}/topology")).unwrap().unwrap();
    assert_eq!(topology.cables().count(), 32);
    Watcher::new(subnet, Arc::new(Settings::new(folder.path().into())), Default::default(), &store, START)
        .unwrap();
}

#[test]
fn what_is_not_ours_to_open_is_refused_and_left_alone() {
    let folder = tempfile::tempdir().unwrap();
    let refusal = || Store::open(folder.path(), 100 * MIB).err().unwrap().to_string();
    let store = Store::open(folder.path(), 100 * MIB).unwrap();
    assert!(refusal().contains("another `beowright serve` uses"));
    lock(&store.writer).execute_batch("PRAGMA user_version = 2").unwrap();
    drop(store);
    assert!(refusal().contains("has format 2, and this release reads 1"));
    fs::write(folder.path().join(open::FILE), "notes\n".repeat(100)).unwrap();
    assert!(refusal().contains("is not a sound store"));
    assert_eq!(fs::read_to_string(folder.path().join(open::FILE)).unwrap(), "notes\n".repeat(100));
}

#[test]
fn what_is_refused_is_not_stored_later_and_the_next_run_knows_that_ids_were_lost() {
    let folder = tempfile::tempdir().unwrap();
    let open = || Store::open(folder.path(), 100 * MIB).unwrap();
    let (store, mut alert_log) = (open(), AlertLog::default());
    note(&store, &mut alert_log, "a");
    drop(store);
    let store = open();
    assert!(!store.may_lack_ids);
    lock(&store.writer).pragma_update(None, "max_page_count", 1).unwrap();
    alert_log.note(EventKind::Silenced, String::new(), "b".repeat(9000), START);
    assert!(
        store.commit_or_refuse(&alert_log.take_effects().writes).unwrap_err().contains("free some space")
    );
    assert_eq!(event_ids(&store), [1]);
    drop(store);
    assert!(open().may_lack_ids);

    let store = open();
    assert!(store.may_lack_ids);
    alert_log.skip_ids(START);
    note(&store, &mut alert_log, "c");
    store.recover();
    store.trim(START);
    assert_eq!(event_ids(&store), [1_800_000_000_001, 1]);
    drop(store);
    assert!(!open().may_lack_ids);
}

#[test]
fn damage_shows_wherever_it_is_met_and_does_not_pass() {
    let meetings: [fn(&Store); 3] = [
        |store| assert!(store.history("ib", port(1), 0.0).is_err()),
        |store| sweep(store, START, 1.0, 2),
        Store::verify,
    ];
    for meet in meetings {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::open(folder.path(), 100 * MIB).unwrap();
        store.verify();
        assert_eq!(store.fault(), None);
        lock(&store.writer).execute_batch("DROP TABLE shards").unwrap();
        meet(&store);
        store.recover();
        assert!(store.fault().unwrap().to_string().contains("is damaged: no such table: shards"));
        note(&store, &mut AlertLog::default(), "a");
        assert_eq!(store.recovered().unwrap().last_event, 1);
    }
}

/// It runs itself once more, in a process that may not write a single byte to a file.
#[test]
fn a_store_opens_on_a_full_disk_without_its_reserve() {
    const FOLDER: &str = "BEOWRIGHT_TEST_FULL_STORE";
    if let Some(folder) = std::env::var_os(FOLDER).map(PathBuf::from) {
        assert!(Store::has_state(&folder, "kept"));
        let store = Store::open(&folder, 100 * MIB).unwrap();
        note(&store, &mut AlertLog::new(&store.recovered().unwrap()), "b");
        store.verify();
        assert_eq!(event_ids(&store), [2, 1]);
        assert!(store.fault().unwrap().cause.starts_with("cannot write to"));
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    let store = Store::open(folder.path(), 100 * MIB).unwrap();
    note(&store, &mut AlertLog::default(), "a");
    store.commit(vec![Write::state("kept".to_owned(), &1)]);
    drop(store);
    open::give_up_reserve(folder.path());
    let mut again = std::process::Command::new("sh");
    again.args(["-c", "trap '' XFSZ; ulimit -f 0; exec \"$0\" opens_on_a_full_disk"]);
    let output = again.arg(std::env::current_exe().unwrap()).env(FOLDER, folder.path()).output().unwrap();
    let said = String::from_utf8_lossy(&output.stdout);
    assert!(said.contains("ok. 1 passed"), "{said}");
    assert_eq!(event_ids(&Store::open(folder.path(), 100 * MIB).unwrap()), [1]);
}
