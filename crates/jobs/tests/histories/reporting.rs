use jobs::{
    render,
    report::{By, Options, Report},
};

use crate::{GPU_IB, policy, read};

const HEADER: &str = "JobID|User|Partition|Submit|Start|End|NodeList|AllocTRES\n";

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
