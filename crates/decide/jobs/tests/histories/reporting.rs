use jobs::{
    Period,
    policy::Policy,
    render,
    replay::Scheduler,
    report::{By, Options, Report},
};

use crate::{GPU_IB, policy, read, replay};

const HEADER: &str = "JobID|User|Partition|Submit|Start|End|NodeList|AllocTRES\n";
const DAY: i64 = 86_400;
/// A Friday in 2024.
const MARCH_1: i64 = 1_709_251_200;

/// A job of an hour in each hour of 30 days. `cores` has those of the two halves.
fn month(column: &str, cores: [u32; 2]) -> String {
    let row = |hour: i64| {
        let start = MARCH_1 + hour * 3600;
        format!("{}|{start}|{start}|{}|{}\n", 100 + hour, start + 3600, cores[hour as usize / 360])
    };
    format!("JobID|Submit|Start|End|{column}\n") + &(0..720).map(row).collect::<String>()
}

/// By week and in halves, on 100 cores.
fn report_of_month(text: &str, period: Period) -> Report {
    let (split, cluster) = (Some(MARCH_1 + 15 * DAY), Policy::flat(100));
    Report::new(&read(text), &Options { by: vec![By::Week], period, split, cluster: Some(&cluster) }).unwrap()
}

fn percent(share: Option<f64>) -> f64 {
    (share.unwrap() * 100.0).round()
}

#[test]
fn hours_fall_on_the_days_that_used_them() {
    let history = read(format!(
        "{HEADER}1|ada|gpu8|2024-03-04T21:00:00|2024-03-04T22:00:00|2024-03-05T03:00:00|gpu01|cpu=2,gres/gpu=4\n"
    ));
    let cluster = policy(GPU_IB);
    let report =
        Report::new(&history, &Options { by: vec![By::Day], cluster: Some(&cluster), ..Options::default() })
            .unwrap();
    let days: Vec<_> = report
        .groups
        .iter()
        .map(|day| (day.key.as_str(), day.sums.jobs, day.sums.gpu_hours, day.sums.capacity_core_hours))
        .collect();
    assert_eq!(
        days,
        [("2024-03-04", 1, Some(8.0), Some(6912.0)), ("2024-03-05", 0, Some(12.0), Some(6912.0))]
    );
    assert_eq!(report.waste.fewer_cores_than_gpus.unwrap().jobs, 1);
}

#[test]
fn gpus_are_stranded_only_while_a_job_waits_for_them() {
    let cluster = policy(GPU_IB);
    for (taken, expected) in
        [("cpu=32,mem=8G", (14.0, 0.0)), ("cpu=1,mem=365G", (0.0, 14.0)), ("cpu=1,mem=8G", (0.0, 0.0))]
    {
        let history = read(format!(
            "{HEADER}1|ada|gpu8|2024-03-04T08:00:00|2024-03-04T08:00:00|2024-03-04T12:00:00|gpu01|{taken},gres/gpu=1\n\
             2|bo|gpu8|2024-03-04T10:00:00|2024-03-04T12:00:00|2024-03-04T13:00:00|gpu01|cpu=4,gres/gpu=1,mem=16G\n"
        ));
        let report =
            Report::new(&history, &Options { cluster: Some(&cluster), ..Options::default() }).unwrap();
        let stranded = report.waste.stranded_gpus.unwrap();
        assert_eq!((stranded.for_cores, stranded.for_memory), expected, "{taken}");
    }
}

#[test]
fn a_split_tells_a_change_in_waits_from_one_in_load() {
    let mut chance = fastrand::Rng::with_seed(1);
    let row = |id: i64| {
        let submit = 1_700_000_000 + id * 3600;
        let start = submit + chance.i64(0..if id < 240 { 7200 } else { 600 });
        format!("{id}|ada|p|{submit}|{start}|{}|n|cpu=1\n", start + 3600)
    };
    let history = read(HEADER.to_owned() + &(0..480).map(row).collect::<String>());
    let split =
        Report::new(&history, &Options { split: Some(1_700_000_000 + 240 * 3600), ..Options::default() })
            .unwrap()
            .split
            .unwrap();
    let [low, high] = split.mean_wait_seconds.unwrap().interval.unwrap();
    assert!(low < -3300.0 && -3300.0 < high && high < 0.0, "{low} {high}");
    assert_eq!(split.load_changed, Some(false));
}

#[test]
fn names_stay_text_and_can_be_hidden() {
    let mut history =
        read(format!("{HEADER}1|=<b>ada|p|1709539200|1709539200|1709539260|n|cpu=1\n2|ada|cut\n"));
    let outputs = |history: &jobs::History| {
        let report = Report::new(history, &Options { by: vec![By::User], ..Options::default() }).unwrap();
        let page = render::html_page(&render::report_document(&report, &[], &history.zone));
        [page, render::report_csv(&report), serde_json::to_string(&report).unwrap()]
    };
    let [page, csv, _] = outputs(&history);
    assert!(page.contains("=&lt;b&gt;ada") && !page.contains("<b>") && csv.contains("\n'=<b>ada,1,"));
    history.anonymize();
    assert!(
        outputs(&history)
            .iter()
            .all(|text| text.contains("user1") && !text.contains(">ada") && !text.contains("|ada"))
    );
}

#[test]
fn a_job_that_waited_since_long_before_changes_neither_use_nor_load() {
    let text = month("ReqCPUS", [80, 80])
        + &format!("7|{}|{}|{}|1\n", MARCH_1 - 90 * DAY, MARCH_1 + 100, MARCH_1 + 160);
    let report = report_of_month(&text, Period::default());
    assert_eq!((report.all.jobs, percent(report.all.utilization)), (721, 80.0));
    assert_eq!(report.split.unwrap().load_changed, Some(false));
    assert!(matches!(&report.notes[..], [note] if note.contains("the first start, at 2024-03-01 00:00")));
    let replayed = replay(&read(text), &Policy::flat(100), Scheduler::Easy).subject.figures;
    assert_eq!(percent(replayed.utilization), 80.0);
}

#[test]
fn a_job_that_ran_since_long_before_calls_for_since() {
    let text = month("ReqCPUS", [80, 80]) + &format!("7|{0}|{0}|{1}|1\n", MARCH_1 - 14 * DAY, MARCH_1 + 60);
    assert!(
        report_of_month(&text, Period::default()).notes[0].starts_with("No job ends before 2024-03-01 00:01")
    );
    let report = report_of_month(&text, Period { since: Some(MARCH_1), until: None });
    assert_eq!((percent(report.all.utilization), report.notes), (80.0, vec![]));
}

#[test]
fn the_first_and_last_weeks_count_as_far_as_the_history_goes() {
    let weeks = report_of_month(&month("ReqCPUS", [80, 80]), Period::default()).groups;
    assert_eq!(weeks.iter().map(|week| percent(week.sums.utilization)).collect::<Vec<_>>(), [80.0; 5]);
}

#[test]
fn cores_held_are_no_part_of_the_load() {
    for (column, is_load) in [("ReqCPUS", true), ("NCPUS", false)] {
        let Report { split, notes, .. } = report_of_month(&month(column, [32, 4]), Period::default());
        let split = split.unwrap();
        assert_eq!((split.load_changed, split.asked_core_hours_per_day.is_some()), (Some(is_load), is_load));
        assert_eq!(notes.iter().any(|note| note.contains("has no ReqTRES")), !is_load);
    }
}

#[test]
fn a_job_that_never_starts_strands_gpus_while_it_is_eligible() {
    let cluster = policy(GPU_IB);
    let at =
        |time: &str| time.parse().map_or(time.to_owned(), |hour: i64| (MARCH_1 + hour * 3600).to_string());
    let all_cores = "cpu=128,gres/gpu=4,mem=16G,node=4";
    for (eligible, end, state, cores, hours) in [
        ("0", "9", "CANCELLED", 4, 9.0),
        ("0", "Unknown", "PENDING", 4, 10.0),
        ("6", "9", "CANCELLED", 4, 3.0),
        ("Unknown", "9", "CANCELLED", 4, 0.0),
        ("Unknown", "Unknown", "PENDING", 4, 0.0),
        ("24", "Unknown", "PENDING", 4, 0.0),
        ("0", "9", "CANCELLED", 33, 0.0),
    ] {
        let [begin, later, eligible, end] = ["0", "10", eligible, end].map(at);
        let history = read(format!(
            "JobID|Partition|Submit|Eligible|Start|End|State|NodeList|ReqTRES\n\
             1|gpu8|{begin}|{begin}|{begin}|{later}|COMPLETED|gpu[01-04]|{all_cores}\n\
             2|gpu8|{begin}|{eligible}|None|{end}|{state}|None assigned|cpu={cores},gres/gpu=1,mem=16G,node=1\n"
        ));
        let report =
            Report::new(&history, &Options { cluster: Some(&cluster), ..Options::default() }).unwrap();
        assert_eq!(report.waste.stranded_gpus.unwrap().for_cores, 28.0 * hours, "{eligible} {end} {cores}");
    }
}

#[test]
fn an_outage_counts_where_the_period_says_that_it_was_seen() {
    let row = |day: i64| {
        format!(
            "{day}|{}|{}|{}|10\n",
            MARCH_1 + day * DAY,
            MARCH_1 + (day + 4) * DAY,
            MARCH_1 + (day + 5) * DAY
        )
    };
    let history = read("JobID|Submit|Start|End|NCPUS\n".to_owned() + &(0..3).map(row).collect::<String>());
    let cluster = Policy::flat(10);
    let used = |since, until, split| {
        let options =
            Options { by: Vec::new(), period: Period { since, until }, split, cluster: Some(&cluster) };
        percent(Report::new(&history, &options).unwrap().all.utilization)
    };
    assert_eq!(used(None, None, None), 100.0);
    assert_eq!(used(Some(MARCH_1), None, Some(MARCH_1 + DAY)), 43.0);
    assert_eq!(used(None, Some(MARCH_1 + 3 * DAY), None), 0.0);
}

fn page(text: &str, options: &Options) -> String {
    let history = read(text);
    let (report, days) = (Report::new(&history, options).unwrap(), jobs::report::days(&history, options));
    render::html_page(&render::report_document(&report, &days, &history.zone))
}

#[test]
fn users_and_accounts_are_listed_by_their_use() {
    let row =
        |id: i64| format!("{id}|u{id}|a{}|{MARCH_1}|{}|{}|{id}\n", id % 2, MARCH_1 + 60, MARCH_1 + 3660);
    let text =
        "JobID|User|Account|Submit|Start|End|NCPUS\n".to_owned() + &(1..=30).map(row).collect::<String>();
    let report = Report::new(&read(&text), &Options::default()).unwrap();
    let accounts: Vec<_> = report
        .accounts
        .iter()
        .map(|it| (it.name.as_str(), it.jobs, it.mean_wait_seconds, it.core_hours))
        .collect();
    assert_eq!(accounts, [("a0", 15, Some(60.0), Some(240.0)), ("a1", 15, Some(60.0), Some(225.0))]);
    assert_eq!((report.users.len(), report.users[0].name.as_str()), (30, "u30"));
    let page = page(&text, &Options::default());
    for words in ["<h2>Users", ">u30<", "And 5 more", "<h2>Accounts", ">51.6%<"] {
        assert!(page.contains(words), "{words}: {page}");
    }
}

#[test]
fn a_chart_names_capacity_only_if_it_draws_it() {
    let text = format!("{HEADER}1|ada|gpu8|{MARCH_1}|{MARCH_1}|{}|gpu01|cpu=2,gres/gpu=1\n", MARCH_1 + 60);
    for (cluster, count) in [(None, 0), (Some(&Policy::flat(4)), 1), (Some(&policy(GPU_IB)), 2)] {
        let page = page(&text, &Options { cluster, ..Options::default() });
        let figures: Vec<_> =
            page.split("<figure>").filter(|figure| figure.contains("used each day")).collect();
        let with = |words| figures.iter().filter(|figure| figure.contains(words)).count();
        assert_eq!((figures.len(), with("and capacity"), with("\"guide\"")), (2, count, count));
    }
}

#[test]
fn columns_are_blamed_only_where_they_are_missing() {
    let all_columns = "JobID|Submit|Start|End|Timelimit|AllocTRES\n";
    let ended = format!("1|{MARCH_1}|{MARCH_1}|{}", MARCH_1 + 60);
    let later = Options { period: Period { since: Some(MARCH_1 + DAY), until: None }, ..Options::default() };
    for (rows, options, words) in [
        (String::new(), &Options::default(), "The history has no jobs yet."),
        (format!("{ended}|5|cpu=1\n"), &later, "No job was submitted or ran"),
        (format!("1|{MARCH_1}|None|Unknown|5|\n"), &Options::default(), "1 (0 started)"),
        (format!("{ended}|UNLIMITED|cpu=1\n"), &Options::default(), "No record names a GPU."),
    ] {
        let page = page(&format!("{all_columns}{rows}"), options);
        assert!(page.contains(words) && !page.contains("the column"), "{page}");
    }
    let page = page(&format!("JobID|Submit|Start|End|NCPUS\n{ended}|1\n"), &Options::default());
    assert!(page.contains("the column AllocTRES") && page.contains("the column Timelimit"), "{page}");
}
