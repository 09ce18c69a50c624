//! Which jobs and which hours count.

use jobs::{
    History, Period, ReadOptions, Reader,
    policy::Policy,
    replay::Workload,
    report::{By, Options, Report},
};

use crate::{logs::completed, read, reading::sums, report, try_read};

const MARCH_1: i64 = 1_709_251_200;

#[test]
fn time_for_which_a_job_was_suspended_is_no_use() {
    let history = |column: &str, cell: &str| {
        read(format!(
            "JobID|User|Submit|Start|End|AllocTRES|{column}\n\
             1|ada|2024-03-04T22:00:00|2024-03-04T22:00:00|2024-03-05T06:00:00|cpu=4,gres/gpu=1|{cell}\n"
        ))
    };
    for (column, cell) in [
        ("Elapsed", "02:00:00"),
        ("ElapsedRaw", "7200"),
        ("Suspended", "06:00:00"),
        ("CPUTimeRAW", "28800"),
        ("CPUTime", "08:00:00"),
    ] {
        let history = history(column, cell);
        let report = Report::new(&history, &Options { by: vec![By::Day], ..Options::default() }).unwrap();
        assert_eq!((report.all.core_hours, report.all.gpu_hours), (Some(8.0), Some(2.0)), "{column}");
        assert_eq!(report.users[0].core_hours, Some(8.0));
        assert_eq!(
            report.groups.iter().map(|day| day.sums.core_hours.unwrap()).collect::<Vec<_>>(),
            [2.0, 6.0]
        );
        assert_eq!(
            Workload::new(&history, Period::default(), &Policy::flat(4)).unwrap().demands[0].run,
            7200
        );
    }
    for mangled in ["8:00", "1:00:00 PM", "0.33", "07:59:31", ""] {
        assert_eq!(sums(&history("Elapsed", mangled)).3, 32.0, "{mangled}");
    }
}

#[test]
fn a_running_job_uses_nothing_while_it_is_suspended() {
    for (column, cells, core_hours) in [
        ("Suspended", ["02:00:00", "00:00:00"], 16.0),
        ("Suspended", ["09:00:00", "00:00:00"], 12.0),
        ("CPUTimeRAW", ["14400", "43200"], 16.0),
    ] {
        let [running, ended] = cells;
        let history = read(format!(
            "JobID|User|Submit|Start|End|{column}|State|NCPUS\n\
             1|ada|2026-01-05T01:00:00|2026-01-05T01:00:00|Unknown|{running}|RUNNING|4\n\
             2|bo|2026-01-05T01:00:00|2026-01-05T01:00:00|2026-01-05T04:00:00|{ended}|COMPLETED|4\n"
        ));
        assert_eq!(sums(&history).3, core_hours, "{column} {running}");
    }
}

#[test]
fn a_change_of_clocks_changes_no_use() {
    for (day, column, cell, core_hours) in [
        ("10-25", "Elapsed", "04:00:00", 16.0),
        ("10-25", "Elapsed", "03:30:00", 14.0),
        ("10-25", "CPUTimeRAW", "57600", 16.0),
        ("03-29", "Elapsed", "02:00:00", 8.0),
    ] {
        let history = read(format!(
            "JobID|Submit|Start|End|{column}|NCPUS\n\
             1|2026-{day}T01:00:00|2026-{day}T01:00:00|2026-{day}T04:00:00|{cell}|4\n"
        ));
        assert_eq!(sums(&history).3, core_hours, "{day} {cell}");
    }
}

/// Each row is an id, a user, and the hours of its start and end.
fn export(id_column: &str, rows: &[(&str, &str, Option<i64>, Option<i64>)]) -> String {
    let time =
        |hour: Option<i64>| hour.map_or("Unknown".to_owned(), |hour| (MARCH_1 + hour * 3600).to_string());
    rows.iter().fold(format!("{id_column}|User|Submit|Start|End|NCPUS\n"), |text, &(id, user, start, end)| {
        format!("{text}{id}|{user}|{MARCH_1}|{}|{}|1\n", time(start), time(end))
    })
}

#[test]
fn a_task_counts_once_under_both_of_its_ids() {
    let (begun, done) = (Some(0), Some(1));
    let by_id = export(
        "JobID",
        &[
            ("7_0", "ada", begun, done),
            ("7_1", "ada", begun, done),
            ("7_2", "ada", done, Some(3)),
            ("20", "ada", begun, done),
        ],
    );
    let early_by_id = export("JobID", &[("7_0", "ada", begun, None), ("7_[1-2]", "ada", None, None)]);
    let raw = export(
        "JobIDRaw",
        &[
            ("8", "ada", begun, done),
            ("9", "ada", begun, done),
            ("7", "ada", done, Some(3)),
            ("20", "ada", begun, done),
        ],
    );
    let early_raw = export("JobIDRaw", &[("8", "ada", begun, None), ("7", "ada", None, None)]);
    let together = |files: &[&String]| {
        sums(
            &try_read(&files.iter().map(|text| text.as_bytes()).collect::<Vec<_>>(), ReadOptions::default())
                .unwrap(),
        )
    };
    for files in [
        &[&by_id, &raw][..],
        &[&raw, &by_id],
        &[&early_by_id, &raw],
        &[&by_id, &early_raw],
        &[&raw, &early_raw, &by_id],
    ] {
        assert_eq!(together(files), (4, 4, 3600, 5.0, 0), "{files:?}");
    }
    let others = export(
        "JobIDRaw",
        &[("8", "bo", begun, done), ("9", "ada", begun, Some(2)), ("6", "ada", begun, done)],
    );
    assert_eq!(together(&[&by_id, &others]).0, 7);
}

/// Each row is a user, a job's name, the seconds that it ran and what it asked for.
fn named(rows: &[(&str, &str, i64, &str)]) -> History {
    let row = |(id, (user, name, seconds, asked)): (i64, &(&str, &str, i64, &str))| {
        format!("{id}|{user}|{name}|{0}|{0}|{1}|8|{asked}\n", MARCH_1 + id, MARCH_1 + id + seconds)
    };
    read(
        "JobID|User|JobName|Submit|Start|End|NCPUS|ReqTRES\n".to_owned()
            + &(1..).zip(rows).map(row).collect::<String>(),
    )
}

#[test]
fn our_own_trials_are_left_out() {
    let history = named(&[
        ("beowright-proof", "any", 9000, "cpu=8,node=1"),
        ("beowrigh+", "any", 3, "cpu=2,node=2"),
        ("ada", "beowright-proof", 3, "cpu=2,node=2"),
        ("ada", "beowright-check", 75, "cpu=2,node=2"),
        ("root", "beowright-bench", 900, "cpu=2,node=2"),
        ("bo", "fit", 3600, "cpu=8,node=1"),
    ]);
    let found = report(&history);
    assert_eq!((found.all.jobs, found.own_jobs, found.all.core_hours), (1, 5, Some(8.0)));
    assert_eq!((found.since, found.until, found.users.len()), (Some(MARCH_1 + 6), Some(MARCH_1 + 3606), 1));
    assert_eq!(Workload::new(&history, Period::default(), &Policy::flat(8)).unwrap().demands.len(), 1);

    let short = completed(1, "ada", ["beowright-proof", "/tmp", ""]).replace("T09:01:00", "T08:01:02");
    assert_eq!(read(short.replace("cpu=4", "cpu=1")).own_jobs, 1);

    let mut reader = Reader::new(ReadOptions::default());
    reader.add_ids_named_like_ours([1, 2]);
    let (begun, done) = (Some(0), Some(1));
    let text =
        export("JobID", &[("1", "ada", begun, begun), ("2", "ada", begun, done), ("3", "ada", begun, begun)]);
    reader.add("sacct", text.as_bytes()).unwrap();
    assert_eq!(reader.finish().unwrap().jobs().map(|job| job.id.to_string()).collect::<Vec<_>>(), ["2", "3"]);
}

#[test]
fn a_name_hides_no_work() {
    let name = "beowright-proof";
    let many = [("ada", name, 100, "cpu=1,node=1"); 20];
    for rows in [
        &[("ada", name, 3600, "cpu=1,node=1")][..],
        &[("ada", name, 60, "cpu=64,node=1")],
        &[("ada", name, 60, "cpu=1,gres/gpu=8,node=1")],
        &many,
    ] {
        assert_eq!(named(rows).jobs().count(), rows.len(), "{rows:?}");
    }
}
