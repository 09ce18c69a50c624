use std::path::Path;

use jobs::{DateOrder, History, Kind, ReadOptions, Zone};
use proptest::prelude::*;

use crate::{corpus, read, report, sample, seeded, try_read};

const HEADER: &str = "JobID|JobName|User|Submit|Start|End|NCPUS\n";
const ROW: &str = "1|x|ada|2024-03-04T08:00:00|2024-03-04T08:01:00|2024-03-04T09:01:00|4\n";

/// Jobs, started jobs, seconds of wait, core-hours and skipped rows.
pub fn sums(history: &History) -> (u64, u64, u64, f64, u64) {
    let all = report(history).all;
    (all.jobs, all.started, all.wait_seconds.total, all.core_hours.unwrap(), history.skipped_rows)
}

fn assert_listed_values(folder: &Path, list: &str) {
    for line in std::fs::read_to_string(folder.join(list)).unwrap().lines().skip(1) {
        let cells: Vec<_> = line.split('\t').collect();
        let bytes = std::fs::read(folder.join(cells[0])).unwrap();
        for copies in [1, 2] {
            let history = try_read(&vec![&bytes[..]; copies], ReadOptions::default()).unwrap();
            let (jobs, started, wait, core_hours, skipped) = sums(&history);
            let found = [jobs as f64, started as f64, wait as f64, (core_hours * 100.0).round() / 100.0];
            let listed = [1, 2, 3, 4].map(|at| cells[at].parse().unwrap());
            assert_eq!(
                (found, report(&history).all.gpu_hours, skipped),
                (listed, cells[5].parse().ok(), 0),
                "{copies} of {line}"
            );
        }
    }
}

#[test]
fn each_case_gives_its_values_once_or_twice_over() {
    assert_listed_values(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/cases"), "CASES.tsv");
}

#[test]
#[ignore = "needs the files of BEOWRIGHT_CORPUS: scripts/test runs it where that is set"]
fn every_history_of_the_corpus_gives_its_values() {
    assert_listed_values(&corpus(), "SOURCES.tsv");
}

#[test]
fn a_table_reads_alike_however_it_was_saved() {
    let plain = format!("{HEADER}{ROW}");
    let utf16: Vec<_> = [0xfeff].into_iter().chain(plain.encode_utf16()).flat_map(u16::to_le_bytes).collect();
    let mut forms = Vec::from(["\t", ";", ",", " | ", "@@"].map(|separator| plain.replace('|', separator)));
    forms.extend(["\r\n", "\r", "|\n"].map(|end| plain.replace('\n', end)));
    forms.extend(
        ["2024/03/04 ", "04.03.2024 ", "4 Mar 2024 ", "03/24/2024 "]
            .map(|date| plain.replace("2024-03-04T", date)),
    );
    forms.extend([
        format!("Jobs in March\n\n{plain}"),
        plain.repeat(2),
        plain.replace("\n1|", "\n1.0|"),
        plain.trim_end().to_owned(),
    ]);
    for form in forms.into_iter().map(String::into_bytes).chain([utf16]) {
        assert_eq!(sums(&read(&form)), (1, 1, 60, 4.0, 0), "{}", String::from_utf8_lossy(&form));
    }
}

#[test]
fn a_count_with_an_exponent_is_read_unless_it_was_rounded() {
    let cores = |cell: &str| {
        let text = format!("JobID|Submit|Start|End|NCPUS\n1|1709539200|1709539200|1709542800|{cell}\n");
        try_read(&[text.as_bytes()], ReadOptions::default()).ok().map(|history| sums(&history).3)
    };
    assert_eq!(["4E+00", "1.60E+01", "1,28E+02"].map(cores), [4.0, 16.0, 128.0].map(Some));
    assert_eq!(["1E+02", "1.55E+01", "E+"].map(cores), [None; 3]);
}

#[test]
fn what_cannot_be_known_is_asked_for() {
    let refusal = |text: &str| try_read(&[text.as_bytes()], ReadOptions::default()).unwrap_err().to_string();
    assert!(
        refusal("JobID|Start|End\n")
            .contains("the column Submit is missing\n  next: SLURM_BITSTR_LEN=0 sacct -")
    );
    let ambiguous = format!("{HEADER}{ROW}").replace("2024-03-04T", "03/04/2024 ");
    assert!(refusal(&ambiguous).starts_with("file:2: in \"03/04/2024 08:00:00\""));
    let options = ReadOptions { date_order: Some(DateOrder::MonthFirst), ..ReadOptions::default() };
    assert_eq!(try_read(&[ambiguous.as_bytes()], options).unwrap().span.unwrap().0, 1_709_539_200);
}

#[test]
fn a_cut_row_keeps_its_line_across_blocks_and_swallows_no_other() {
    let row = |id: u32| {
        if id == 7000 {
            "7000|cut|ada|2024\n".to_owned()
        } else {
            format!("{id}{}", ROW[1..].replace('x', "a\nb|c"))
        }
    };
    let history = read(HEADER.to_owned() + &(1..=9000).map(row).collect::<String>());
    assert_eq!((sums(&history).0, history.skipped_rows, history.skipped[0].line), (8999, 1, 14_000));
}

#[test]
fn a_later_export_replaces_waiting_tasks() {
    let earlier = format!("{HEADER}1_[1-3]|x|ada|2024-03-04T08:00:00|Unknown|Unknown|4\n");
    let later = format!("{HEADER}1_2{}", &ROW[1..]);
    assert_eq!(
        sums(&try_read(&[earlier.as_bytes(), later.as_bytes()], ReadOptions::default()).unwrap()),
        (3, 1, 60, 4.0, 0)
    );
}

#[test]
fn the_repeated_hour_is_read_so_that_time_runs_forward() {
    let text = format!("{HEADER}1|x|ada|2024-10-27T02:50:00|2024-10-27T02:10:00|2024-10-27T03:10:00|4\n");
    let options = ReadOptions { zone: Zone::named("Europe/Berlin").unwrap(), ..ReadOptions::default() };
    assert_eq!(sums(&try_read(&[text.as_bytes()], options).unwrap()), (1, 1, 1200, 4.0, 0));
}

#[test]
fn json_and_logs_are_told_apart() {
    assert_eq!(sums(&read(sample("recorded/sacct-22.05.json"))), (1, 1, 0, 4.0 / 3600.0, 0));
    let newer = r#"{"jobs":[{"job_id":9,"array":{"job_id":0,"task_id":{"set":false,"number":0},"task":""},"state":{"current":["COMPLETED"]},
        "time":{"submission":1709539200,"start":1709539260,"end":1709542860,"limit":{"set":true,"infinite":false,"number":90}},
        "tres":{"allocated":[{"type":"cpu","name":"","count":4}]}}]}"#;
    let log = "JobId=5 UserId=ada(2000) GroupId=ada(2000) Name=my ProcCnt=9 JobState=COMPLETED Partition=gpu TimeLimit=90 \
        StartTime=2024-03-04T08:01:00 EndTime=2024-03-04T09:01:00 NodeList=n1 NodeCnt=1 ProcCnt=4 WorkDir=/a NodeCnt=x \
        ReservationName= Tres=cpu=3,mem=2G,node=1 Account= Cluster=unknown SubmitTime=2024-03-04T08:00:00 EligibleTime=unknown \n";
    let pbs = "03/04/2024 17:00:00;Q;7.head;queue=batch\n03/04/2024 18:01:00;E;7.head;user=ada queue=batch ctime=1709539200 \
        start=1709539260 Resource_List.nodes=2:ppn=2 end=1709542860\n";
    for text in [newer, log, pbs] {
        assert_eq!(sums(&read(text)), (1, 1, 60, 4.0, 0), "{text}");
    }
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn damage_never_panics(
        file in prop::sample::select(vec!["cases/02-fixed-width.txt", "cases/03-spreadsheet.csv", "cases/06-newline-in-name.txt", "cases/09-gpu-typed.txt", "cases/11-arrays.txt", "cases/17-pbs-held-cores.log", "cases/18-pbs-gpu-spelling.log", "cases/19-xdmod-older-columns.log", "recorded/sacct-22.05.json"]),
        changes in prop::collection::vec((any::<prop::sample::Index>(), prop::sample::select(b"|,\"\n 09-+[:\xff".to_vec())), 1..6),
    ) {
        let mut bytes = sample(file);
        changes.into_iter().for_each(|(place, byte)| *place.get_mut(&mut bytes) = byte);
        if let Ok(history) = try_read(&[&bytes], ReadOptions::default()) {
            prop_assert_eq!(report(&history).all.jobs, history.jobs().count() as u64);
        }
    }
}

#[test]
fn no_row_is_miscounted_in_silence() {
    let row = |id: &str| ROW.replacen('1', id, 1);
    let history = read([HEADER, &row("1.234.567"), &row("1.23457E+07"), &row("6_[1,3,45,")].concat());
    assert_eq!((sums(&history).0, history.skipped_rows), (2, 1));
    assert!(history.notes.iter().any(|note| note.contains("SLURM_BITSTR_LEN")), "{:?}", history.notes);
}

#[test]
fn a_requeued_run_in_the_completion_log_has_run() {
    let record = |state: &str, nodes: &str, [submit, start, end]: [&str; 3]| {
        format!(
            "JobId=5 UserId=ada(2000) Name=a JobState={state} StartTime=2024-03-04T{start}:00 EndTime=2024-03-04T{end}:00 \
             NodeList={nodes} ProcCnt=8 WorkDir=/x ReservationName= SubmitTime=2024-03-04T{submit}:00\n"
        )
    };
    let log = record("PENDING", "n1", ["08:00", "08:10", "13:10"])
        + &record("COMPLETED", "n1", ["13:10", "13:20", "14:20"]);
    assert_eq!(sums(&read(log)), (2, 2, 1200, 48.0, 0));
    assert_eq!(sums(&read(record("PENDING", "(null)", ["08:00", "08:10", "08:10"]))).1, 0);
}

#[test]
fn steps_with_cut_ids_are_told_from_tasks_without_a_user() {
    let row = |id: &str, name: &str, submit: &str| {
        format!("{id:12} {name:>7} 2024-03-04T{submit}:00 2024-03-04T09:00:00 2024-03-04T10:00:00     4\n")
    };
    let header = "JobID        JobName              Submit               Start                 End NCPUS\n\
                  ------------ ------- ------------------- ------------------- ------------------- -----\n";
    let task = |id: &str| {
        let steps = ["batch", "extern", "python"].map(|name| row(&format!("{}+", &id[..11]), name, "09:00"));
        row(id, "run", "08:00") + &steps.concat()
    };
    assert_eq!(sums(&read([header, &task("12345678_10")].concat())), (1, 1, 3600, 4.0, 0));
    let two_tasks = read([header, &task("12345678_10"), &task("12345678_10+")].concat());
    assert_eq!((sums(&two_tasks).0, two_tasks.notes), (2, vec![]));
    let across_blocks: String = (0..9000).map(|array| task(&format!("{}_10", 12_340_000 + array))).collect();
    assert_eq!(sums(&read([header, &across_blocks].concat())).0, 9000);

    let at_once =
        [header, &row("12345678_10", "run", "09:00"), &row("12345678_10+", "python", "09:00")].concat();
    assert!(read(at_once).notes[0].contains("may be a step"));
}

#[test]
fn an_id_with_one_dot_is_a_step_only_of_its_job() {
    let table = |header: &str, ids: &[&str]| {
        let history = read(ids.iter().fold(header.to_owned(), |text, id| text + &ROW.replacen('1', id, 1)));
        (history.jobs().map(|job| job.id.to_string()).collect::<Vec<_>>().join(" "), history.skipped_rows)
    };
    for header in [HEADER, &HEADER.replace("User", "Partition"), &HEADER.replace("User", "Account")] {
        let ids = ["999", "999.0", "999.100", "1.000", "123.456", "5.batch"];
        assert_eq!(table(header, &ids), ("999 1000 123456".to_owned(), 0), "{header}");
    }
    assert_eq!(table(HEADER, &["999", "123.45", "1234.567"]), ("999".to_owned(), 2));
}

#[test]
fn a_pipe_goes_to_constraints_and_a_doubt_is_told() {
    for (columns, cells, is_doubtful) in [
        ("JobName|User|Partition|Constraints", "train|ada|gpu|a100|v100", true),
        ("Constraints|User|Account|Partition", "a100|ada|phys|gpu|", true),
        ("Constraints|User|Partition|Comment", "a100|v100|ada|gpu|", true),
        ("JobName|User|Partition|Comment", "a|b|ada|gpu|c", true),
        ("JobName|NNodes|User|Partition|Constraints", "a|b|1|ada|gpu|a100", false),
        ("User|Partition|JobName|Constraints", "ada|gpu|a|b|a100|v100", false),
    ] {
        let history =
            read(format!("JobID|Submit|Start|End|{columns}\n1|1709539200|1709539200|1709539260|{cells}\n"));
        let (job, names) = (history.jobs().next().unwrap(), &history.names);
        assert_eq!(
            [names.text(Kind::User, job.user), names.text(Kind::Partition, job.partition)],
            ["ada", "gpu"],
            "{cells}"
        );
        assert_eq!(
            history.notes.iter().any(|note| note.contains("a separator too many")),
            is_doubtful,
            "{cells}"
        );
    }
}
