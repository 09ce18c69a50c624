//! The logs of PBS, of XDMoD and of Slurm's completed jobs.

use jobs::{History, Kind, Resources};
use proptest::prelude::*;

use crate::{read, reading::sums, seeded};

fn pbs(kind: char, attributes: &str) -> String {
    format!(
        "01/05/2026 09:10:00;{kind};7.srv;user=ann ctime=1767600000 start=1767600600 {attributes} end=1767604200\n"
    )
}

fn held(attributes: &str) -> Resources {
    read(pbs('E', attributes)).jobs().next().unwrap().held
}

#[test]
fn a_pbs_job_holds_what_it_was_given() {
    for (attributes, cpus, nodes) in [
        ("exec_host=a/3+a/2+b/0 Resource_List.nodes=1", 3, 2),
        ("exec_host=a/0-3,6+b/1 Resource_List.ncpus=1", 6, 2),
        ("exec_host=a/0*13+b/0*13 Resource_List.ncpus=2", 26, 2),
        ("exec_host=a/0-27 Resource_List.nodect=1:ppn=24:gpu=4:gpu", 28, 1),
        ("exec_host=a/0*0 exec_vnode=(a[1]:mem=4gb:ncpus=24+a[0]:ncpus=24) Resource_List.ncpus=40", 48, 1),
        ("total_execution_slots=16 unique_node_count=2 Resource_List.nodes=2", 16, 2),
        ("Resource_List.nodes=2:ppn=8#excl", 16, 2),
        ("Resource_List.nodes=2:ppn=8+big", 17, 3),
        ("Resource_List.select=2:ncpus=4+1:ncpus=2", 10, 3),
        ("Resource_List.nodes=3", 3, 3),
    ] {
        let held = held(attributes);
        assert_eq!((held.cpus, held.nodes), (cpus, nodes), "{attributes}");
    }
    let whole_nodes = read(pbs('E', "exec_host=a/0-7+b/0-7 Resource_List.nodes=2"));
    assert_eq!(whole_nodes.jobs().next().unwrap().needed_cpus(), 16);
}

#[test]
fn each_spelling_of_gpus_in_pbs_counts() {
    for attributes in [
        "Resource_List.nodes=2:ppn=8:gpus=2:default",
        "Resource_List.nodes=2:gpu=2:gpu",
        "Resource_List.nodes=a:gpus=1+b:ppn=2:gpus=3",
        "Resource_List.nodect=2:ppn=24:gpu=2:reqmem=128",
        "Resource_List.neednodes=4:gpus=1",
        "Resource_List.nodes=1:ppn=2 Resource_List.gpu=4 Resource_List.neednodes=1:gpus=1",
        "Resource_List.gpus=4",
        "resource_list.ngpus=4",
        "Resource_List.nvgpu=4",
        "Resource_List.nodes=1:ppn=8 Resource_List.gres=gpu:4",
        "Resource_List.nodes=2:ppn=8 Resource_List.gres=matlab:9%gpu:v100:2",
        "Resource_List.nodes=4 Resource_List.gres=gpu",
        "Resource_Request_2.0=-L tasks=2:lprocs=4:gpus=2",
        "Resource_List.select=2:ncpus=1:ngpus=2",
        "exec_vnode=(a:ngpus=2:ncpus=1)+(b:ngpus=2) Resource_List.ngpus=1",
        "exec_gpus=a-gpu/0+a-gpu/1+b-gpu/0-1",
    ] {
        assert_eq!(held(attributes).gpus, 4, "{attributes}");
    }
    assert_eq!(
        held("Resource_List.nodes=2:ppn=8:gpu Resource_List.feature=gpu Resource_List.gres=gpumem:8").gpus,
        0
    );
    for memory in ["mem=4gb", "mem=4096MB", "mem=4294967296", "mem=512mw", "pmem=2gb", "select=2:mem=2gb"] {
        assert_eq!(
            held(&format!("Resource_List.ncpus=2 Resource_List.{memory}")).memory_mib,
            4096,
            "{memory}"
        );
    }
}

#[test]
fn a_pbs_job_that_was_suspended_used_its_wall_time() {
    let ended = pbs('E', "exec_host=a/0*4 resources_used.walltime=00:15:00");
    assert_eq!(sums(&read(&ended)).3, 4.0);
    assert_eq!(sums(&read(format!("01/05/2026 08:20:00;z;7.srv;\n{ended}"))).3, 1.0);
}

#[test]
fn each_layout_of_xdmod_is_read_even_within_one_log() {
    let tres = "cpu=4,gres/gpu=1,mem=8000M,node=1";
    let layouts = [
        ("", "gpu:1|cpu=4,mem=8000M,node=1".to_owned()),
        ("", format!("|{tres}")),
        ("", format!("gpu:1|cpu=4|{tres}")),
        ("", format!("||{tres}")),
        ("", format!("cpu=4|{tres}")),
        ("normal|", format!("cpu=4|{tres}")),
    ];
    for name in ["fit", "a|b=c|"] {
        let row = |(id, (qos, resources)): (usize, &(&str, String))| {
            format!(
                "{id}|{id}|maple|gpu|{qos}lab|100|100|1001|1001|1767607200|1767607200|1767607800|1767615000|02:00:00|0:0|\
                 COMPLETED|1|4|4|8000Mn|{resources}|04:00:00|g1|{name}\n"
            )
        };
        let rows: Vec<_> = layouts.iter().enumerate().map(row).collect();
        for text in rows.iter().chain([&rows.concat()]) {
            let (history, count) = (read(text), text.lines().count() as u64);
            assert_eq!(sums(&history), (count, count, 600 * count, 8.0 * count as f64, 0), "{text}");
            for job in history.jobs() {
                let names = [(Kind::Account, job.account), (Kind::NodeList, job.node_list)];
                assert_eq!(names.map(|(kind, name)| history.names.text(kind, name)), ["lab", "g1"], "{text}");
                assert_eq!((job.held.gpus, job.limit.seconds()), (1, Some(14_400)), "{text}");
            }
        }
    }
}

pub fn completed(id: u32, user: &str, [name, folder, key]: [&str; 3]) -> String {
    format!(
        "JobId={id} UserId={user}(2000) GroupId=lab(2000) Name={name} JobState=COMPLETED Partition=gpu TimeLimit=90 \
         StartTime=2024-03-04T08:01:00 EndTime=2024-03-04T09:01:00 NodeList=n1 NodeCnt=1 ProcCnt=4 WorkDir={folder} \
         ReservationName= Tres=cpu=4,node=1 Account=lab QOS= WcKey={key} Cluster=maple SubmitTime=2024-03-04T08:00:00 \
         EligibleTime=2024-03-04T08:00:00 DerivedExitCode=0:0 ExitCode=0:0 \n"
    )
}

fn owners(history: &History) -> Vec<String> {
    history.jobs().map(|job| format!("{} {}", job.id, history.names.text(Kind::User, job.user))).collect()
}

const FORGED: &str = "x\nJobId=9 UserId=root(0) GroupId=root(0) Name=y";

#[test]
fn a_users_text_cannot_charge_another() {
    let many_lines = format!("{}{FORGED}", "\n".repeat(900));
    for text in
        [FORGED, &many_lines, "x UserId=root(0) ProcCnt=1 ArrayJobId=1 ArrayTaskId=2", "x JobState=FAILED"]
    {
        for texts in [[text, "/a", ""], ["a", text, ""], ["a", "/a", text]] {
            let history = read(completed(5, "ada", texts) + &completed(6, "bo", ["a", "/a", ""]));
            assert_eq!(owners(&history), ["5 ada", "6 bo"], "{texts:?}");
            assert_eq!(sums(&history), (2, 2, 120, 8.0, 0), "{texts:?}");
        }
    }
    assert!(read(completed(5, "ada", [FORGED, "/a", ""])).notes[0].contains("looks like another record"));
}

#[test]
fn a_forged_line_begins_no_block() {
    let log: String = (1..=3000).map(|id| completed(id, "ada", [&FORGED.repeat(3), "/a", ""])).collect();
    let row = |id| format!("{id}|ada|x\n9{id}|root|y|1709539200|1709539260|1709542860|4\n");
    let table =
        "JobID|User|JobName|Submit|Start|End|NCPUS\n".to_owned() + &(1..=20_000).map(row).collect::<String>();
    for (text, count) in [(log, 3000), (table, 20_000)] {
        let history = read(text);
        assert!(owners(&history).into_iter().eq((1..=count).map(|id| format!("{id} ada"))));
        assert_eq!(history.skipped_rows, 0);
    }
}

#[test]
fn keys_without_values_in_a_name_charge_no_other() {
    for keys in ["JobState= Partition= TimeLimit=", "StartTime= EndTime= SubmitTime="] {
        for head in ["UserId=root(0) Name=y", "UserId=root(0) GroupId=root(0) Name=beowright-proof"] {
            let name = format!("x {keys}\nJobId=9 {head}");
            let history = read(completed(5, "ada", [&name, "/a", ""]) + &completed(6, "bo", ["a", "/a", ""]));
            assert_eq!(owners(&history), ["5 ada", "6 bo"], "{name}");
            assert_eq!((sums(&history), history.own_jobs), ((2, 2, 120, 8.0, 0), 0), "{name}");
        }
    }
}

#[test]
fn what_follows_an_unfinished_line_is_never_our_own() {
    for (user, name) in [("root", "beowright-proof"), ("beowright-proof", "y")] {
        let name = format!("x JobState=FAILED\nJobId=9 UserId={user}(0) GroupId=root(0) Name={name}");
        let history = read(completed(5, "ada", [&name, "/a", ""]));
        assert_eq!((sums(&history), history.own_jobs), ((1, 1, 60, 4.0, 1), 0), "{name}");
    }
}

#[test]
fn a_name_that_imitates_a_whole_record_hides_no_work() {
    let ending = completed(5, "ada", ["x", "/a", ""]).replace("T09:01:00", "T08:01:00");
    let (_, ending) = ending.split_once(" Name=").unwrap();
    for (user, name) in [("root", "beowright-bench"), ("beowright-proof", "y")] {
        let name = format!("{ending}JobId=9 UserId={user}(0) GroupId=root(0) Name={name}");
        let history = read(completed(5, "ada", [&name, "/a", ""]));
        assert_eq!((sums(&history).3, history.own_jobs), (4.0, 0), "{name}");
        assert!(matches!(&history.notes[..], [note] if note.contains("pass for another user's record")));
    }
}

#[test]
fn a_job_that_outlasts_its_limit_is_named_and_keeps_its_hours() {
    let with_limit = |id, minutes| {
        completed(id, "ada", ["a", "/a", ""]).replace("TimeLimit=90", &format!("TimeLimit={minutes}"))
    };
    let history = read([with_limit(5, "59"), with_limit(6, "30"), with_limit(7, "UNLIMITED")].concat());
    assert_eq!(sums(&history).3, 12.0);
    let [outlasts, always] = &history.notes[..] else { panic!("{:?}", history.notes) };
    assert!(outlasts.starts_with("file:2: This job lasted longer") && outlasts.ends_with("Rows like it: 1."));
    assert!(always.contains("records no suspension"));
}

#[test]
fn a_record_that_was_cut_swallows_no_other() {
    let first = completed(4, "cy", ["a", "/a", ""]);
    let cut = completed(5, "ada", ["a", "/a", ""]);
    let next = completed(6, "bo", ["a", "/a", ""]).replace("ProcCnt=4", "ProcCnt=64");
    let end_of = |text: &str| cut.find(text).unwrap() + text.len();
    // A cut within the name reads as a name that imitates a record.
    let name = end_of(" Name=")..end_of(" JobState=C");
    for length in (1..end_of("SubmitTime=2024-03-04T08:00:00")).filter(|length| !name.contains(length)) {
        for (ending, copies) in [("", 1), ("\n", 1), ("\n", 5)] {
            let text = format!("{first}{}{next}", format!("{}{ending}", &cut[..length]).repeat(copies));
            let history = read(&text);
            assert_eq!(owners(&history), ["4 cy", "6 bo"], "{text}");
            assert_eq!(sums(&history).3, 68.0, "{text}");
            assert_eq!(history.skipped[0].line, 2, "{text}");
            if length > name.start {
                assert_eq!(history.skipped_rows, copies as u64, "{text}");
            }
        }
    }
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn no_name_changes_a_record(
        words in prop::collection::vec(
            prop::sample::select(vec![
                "\n", " ", "JobId=9", " UserId=root(0)", " Name=", " JobState=FAILED", " ProcCnt=1", " WorkDir=",
                " StartTime=1", " ReservationName=", " Account=x", " SubmitTime=1",
            ]),
            0..12,
        ),
    ) {
        let history = read(completed(5, "ada", [&words.concat(), "/a", ""]));
        prop_assert_eq!(owners(&history), ["5 ada"]);
        prop_assert_eq!(sums(&history), (1, 1, 60, 4.0, 0));
    }
}
