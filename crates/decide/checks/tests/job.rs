//! `check --job` for states that a lab does not reach quickly, on the evidence of a healthy one.

use checks::{
    Finding, Severity,
    cluster::{Evidence, judge},
};
use serde_json::{Value, json};

const NOW: i64 = 1_798_226_281;

/// Of a job with these `KEY=VALUE`s, while ignis is drained.
fn explained(fields: &str, more: Value) -> Finding {
    judge(&of_job(fields, more)).findings.pop().unwrap()
}

fn of_job(fields: &str, more: Value) -> Evidence {
    let mut evidence: Evidence =
        protocol::stored::decode(1, include_bytes!("formats/bundle-1.json")).unwrap();
    let inventory = evidence.nodes[0].found.as_mut().unwrap().inventory.as_mut().unwrap();
    let view = inventory.view.as_mut().unwrap().as_mut().unwrap();
    let (before, after) = view.nodes.split_once("NodeName=ignis").unwrap();
    view.nodes = format!("{before}NodeName=ignis{}", after.replacen("State=IDLE", "State=IDLE+DRAIN", 1));

    let all =
        format!("JobId=7 JobState=PENDING Partition=vox NumNodes=1 TimeLimit=01:00:00 Priority=9 {fields}");
    let fields = Value::from_iter(all.split(' ').map(|field| field.split_once('=').unwrap()));
    let mut job = json!({"fields": fields, "queue": [], "reservations": "", "limits": [], "log": []});
    job.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    evidence.job = serde_json::from_value(job).unwrap();
    evidence
}

#[track_caller]
fn says(fields: &str, more: Value, words: &str) -> Finding {
    let finding = explained(fields, more);
    assert!(finding.message.contains(words), "{finding:?}");
    finding
}

fn reserved(nodes: &str, from_now: i64) -> Value {
    let (start, end) = (NOW + from_now, NOW + 7200);
    json!({"reservations": format!("ReservationName=course StartTime={start} EndTime={end} Nodes={nodes}")})
}

#[test]
fn a_job_that_slurm_holds_is_not_told_to_wait() {
    let deleted =
        says("Reason=Reservation_course_was_deleted Priority=0", json!({}), "reservation was deleted");
    assert_eq!(deleted.severity, Severity::Error);
    assert!(says("Reason=Prolog_failed Priority=0", json!({}), "Slurm holds it").fix.contains("release 7"));
    says("Reason=BurstBufferStageIn", json!({}), "other than free nodes");
    says("Reason=Constraints", json!({}), "features");
}

#[test]
fn a_drained_node_is_blamed_only_where_the_job_needs_it() {
    let required = "Reason=Nodes_required_for_job_are_DOWN,_DRAINED_or_reserved";
    for fields in [
        &format!("{required} ReqNodeList=ignis"),
        required,
        "Reason=ReqNodeNotAvail,_UnavailableNodes:ignis",
        "Reason=Resources NumNodes=3",
    ] {
        says(fields, json!({}), "out of service: ignis");
    }
    for fields in
        [&format!("{required} ReqNodeList=rympha"), "Reason=ReqNodeNotAvail,_May_be_reserved_for_other_job"]
    {
        says(fields, json!({}), "other jobs hold");
    }
}

#[test]
fn a_reservation_that_has_begun_is_not_called_a_future_one() {
    let maintenance = "Reason=ReqNodeNotAvail,_Reserved_for_maintenance";
    says(maintenance, reserved("aura,rympha", 600), "would not end before the reservation course");
    says(maintenance, reserved("aura,rympha", -600), "in the reservation course, which ends in");
    let own = "Reason=Reservation Reservation=course";
    says(own, reserved("aura", 600), "course opens in");
    says(own, reserved("aura", -600), "course has no room");
}

#[test]
fn only_slurms_own_words_make_a_failure_one_of_memory() {
    let failed = "JobState=FAILED ExitCode=1:0 NodeList=rympha";
    says(failed, json!({"log": ["check the locked memory limit (ulimit -l)"]}), "exited with status 1");
    says(failed, json!({"log": ["error: Exceeded job memory limit"]}), "more memory");
}

#[test]
fn a_preemption_is_told_in_each_of_its_modes() {
    let log = |lines: &[&str]| json!({"controller_log": lines});
    let killed = "preempted JobId=7 has been killed to reclaim resources for JobId=9";
    says("JobState=PREEMPTED NodeList=rympha", log(&[killed]), "to make room for job 9");
    let late = killed.replace("=9", "=Invalid");
    says("JobState=PREEMPTED NodeList=rympha", log(&[&late]), "for a job of higher priority");
    let in_grace = "NodeList=rympha PreemptTime=1798226200";
    says(&format!("JobState=RUNNING {in_grace}"), log(&[]), "grace time");
    says(&format!("JobState=FAILED ExitCode=0:15 {in_grace}"), log(&[]), "was preempted");
    says(&format!("JobState=FAILED ExitCode=3:0 {in_grace} SuspendTime=1798226210"), log(&[]), "status 3");

    let requeued = "preempted JobId=7 has been requeued to reclaim resources for JobId=8_1(9)";
    let (waits, again) = ("Reason=BeginTime Restarts=1", "Requeuing JobId=7");
    says(waits, log(&[requeued, again]), "preempted by job 8_1 and requeued");
    assert!(!explained(waits, log(&[requeued, again, again])).message.contains("preempted"));
    assert!(!explained("Reason=BeginTime Restarts=0", log(&[requeued])).message.contains("preempted"));

    says("JobState=SUSPENDED NodeList=rympha", log(&[]), "preempted by a job of higher priority");
    says("JobState=SUSPENDED NodeList=rympha Priority=0", log(&[]), "an administrator");
}

#[test]
fn a_failed_prolog_is_no_signal() {
    says("JobState=FAILED ExitCode=0:54 NodeList=rympha", json!({}), "Prolog failed on rympha");
    let log = json!({"log": ["error: [job 7] prolog failed status=1:0"]});
    assert_eq!(says("JobState=CANCELLED NodeList=rympha", log, "Prolog").severity, Severity::Error);
    let log = json!({"log": ["error: TaskProlog failed status=1"]});
    says("JobState=FAILED ExitCode=1:0 NodeList=rympha", log, "TaskProlog /etc/beowright/task-prolog failed");
}

#[test]
fn a_prolog_that_failed_before_a_requeue_is_not_the_cause() {
    let line = "error: [job 7] prolog failed status=1:0";
    let told = |fields: &str| {
        let mut evidence = of_job(fields, json!({}));
        let jobs = protocol::evidence::JobConditions {
            script_failures: vec![line.to_owned()],
            ..Default::default()
        };
        evidence.nodes[0].found.as_mut().unwrap().jobs = Some(jobs);
        judge(&evidence).findings.pop().unwrap().message
    };
    for place in ["NodeList=rympha", "NodeList=aura Restarts=1"] {
        assert!(told(&format!("JobState=FAILED ExitCode=3:0 {place}")).contains("status 3"), "{place}");
    }
    assert!(told("JobState=CANCELLED NodeList=aura").contains("failed on aura"));
    assert!(told("Reason=launch_failed_requeued_held Restarts=1").contains("failed on aura"));
    says("JobState=FAILED ExitCode=3:0 NodeList=rympha Restarts=1", json!({"log": [line]}), "status 3");
}
